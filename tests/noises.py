"""What users do to their data, written apart from the package's own recipes."""

from itertools import permutations

import numpy as np

import invariantc as ic
from invariantc.arrays.views import block_product
from invariantc.experiments.noises import ar_root


def symmetrize(tensor):
    orders = list(permutations(range(tensor.ndim)))
    return sum(tensor.transpose(order) for order in orders) / len(orders)


def partly_symmetric(rng, shape):
    noise = rng.standard_normal(shape)
    return (noise + noise.swapaxes(0, 1)) / 2


def centre(tensor, mode):
    return tensor - tensor.mean(mode, keepdims=True)


def mapped_spikes(shape, betas, seed):
    """Spikes and noise times two AR roots and uneven scales; the maps, and the planted vectors."""
    scales = np.random.default_rng([1, seed]).lognormal(size=shape[2])
    maps = [ar_root(0.5, shape[0]), ar_root(0.9, shape[1]), np.diag(scales)]
    X, planted = ic.spiked_tensor(shape, betas, rng=seed)
    return block_product(X, dict(enumerate(maps))), maps, planted


def unit(vector):
    return vector / np.linalg.norm(vector, axis=0)
