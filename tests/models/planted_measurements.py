"""Problems of regression and completion whose answer is known, built with NumPy alone."""

import numpy as np

from tests.models.planted import orthonormal


def tucker_tensor(core, factors):
    order = core.ndim
    operands = [x for mode, factor in enumerate(factors) for x in (factor, [order + mode, mode])]
    out = list(range(order, 2 * order))
    return np.einsum(core, list(range(order)), *operands, out, optimize=True)


def random_tucker(shape, ranks, rng):
    """A Gaussian core and random orthonormal factors."""
    core = rng.standard_normal(ranks)
    return core, [orthonormal([size], rank, rng)[0] for size, rank in zip(shape, ranks)]


def diagonal_core(weights, order=3):
    core = np.zeros([len(weights)] * order)
    np.fill_diagonal(core, weights)
    return core


def tucker_entries(core, factors, indices):
    values = []
    for part in np.array_split(indices, len(indices) // 100_000 + 1):
        rows = [x for k, factor in enumerate(factors) for x in (factor[part[:, k]], [20, k])]
        values.append(np.einsum(core, list(range(core.ndim)), *rows, [20], optimize=True))
    return np.concatenate(values)


def random_indices(shape, count, rng):
    """Distinct entries, in random order."""
    flat = rng.choice(np.prod(shape), count, replace=False)
    return np.column_stack(np.unravel_index(flat, shape))


def with_gaps(tensor, observed, rng):
    return np.where(rng.random(tensor.shape) < observed, tensor, np.nan)


def linear_predictor(X, coefficients):
    return X.reshape(len(X), -1) @ coefficients.ravel()
