"""Tensors whose decomposition is known, built with NumPy alone."""

from itertools import permutations

import numpy as np


def outer_sum(weights, factors):
    operands = [x for mode, factor in enumerate(factors) for x in (factor, [mode + 1, 0])]
    out = range(1, len(factors) + 1)
    return np.einsum(np.asarray(weights, float), [0], *operands, list(out), optimize=True)


def orthonormal(shape, rank, rng):
    return [np.linalg.qr(rng.standard_normal((size, rank)))[0] for size in shape]


def oblique(shape, rank, rng):
    factors = [rng.standard_normal((size, rank)) for size in shape]
    return [factor / np.linalg.norm(factor, axis=0) for factor in factors]


def symmetrised(tensor):
    return np.mean([tensor.transpose(axes) for axes in permutations(range(tensor.ndim))], axis=0)


def sin_theta(estimate, truth):
    """How far the worst direction of orthonormal ``truth`` is from the estimate's span."""
    return np.linalg.norm(truth - estimate @ np.linalg.lstsq(estimate, truth)[0], 2)


def column_sines(estimates, truths):
    """For each mode, the sine from each estimated column to the nearest true one."""
    cosines = np.array([abs(e.T @ t).max(axis=1) for e, t in zip(estimates, truths)])
    return np.sqrt(np.maximum(1 - cosines**2, 0))


def relative_error(tensor, fitted):
    return np.linalg.norm(tensor - fitted) / np.linalg.norm(tensor)
