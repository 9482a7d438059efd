"""What users do to their data, written apart from the package's own recipes."""

from itertools import permutations


def symmetrize(tensor):
    orders = list(permutations(range(tensor.ndim)))
    return sum(tensor.transpose(order) for order in orders) / len(orders)


def partly_symmetric(rng, shape):
    noise = rng.standard_normal(shape)
    return (noise + noise.swapaxes(0, 1)) / 2


def centre(tensor, mode):
    return tensor - tensor.mean(mode, keepdims=True)
