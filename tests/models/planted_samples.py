"""Samples of tensors with a known truth, made without the compiler."""

from functools import reduce

import numpy as np
from scipy.optimize import linear_sum_assignment


def bases(rng, shape, ranks):
    return [np.linalg.qr(rng.standard_normal((d, r)))[0] for d, r in zip(shape, ranks)]


def times(samples, matrix, mode):
    """Each sample multiplied by the matrix in one of its modes."""
    return np.moveaxis(np.tensordot(samples, matrix, (mode + 1, 1)), -1, mode + 1)


def expanded(cores, factors):
    for mode, factor in enumerate(factors):
        cores = times(cores, factor, mode)
    return cores


def outer_products(factors):
    return np.array(
        [reduce(np.multiply.outer, vectors) for vectors in zip(*(f.T for f in factors))]
    )


def spiked(rng, shape, sigmas, n, noise=1.0, heavy=False):
    """The spiked covariance model. Heavy noise is Student's, with one scale for a whole sample."""
    factors = bases(rng, shape, [len(sigmas)] * len(shape))
    signal = np.tensordot(
        rng.standard_normal((n, len(sigmas))) * sigmas, outer_products(factors), 1
    )
    if heavy:
        noise = noise * np.sqrt(4 / rng.chisquare(6, (n,) + (1,) * len(shape)))
    return signal + noise * rng.standard_normal(signal.shape), factors


def matched(planted, fitted):
    """The planted columns, in the order and with the signs of the fitted ones."""
    overlaps = np.prod([abs(f.T @ p) for f, p in zip(fitted, planted)], axis=0)
    order = linear_sum_assignment(-overlaps)[1]
    return [p[:, order] * np.sign((p[:, order] * f).sum(axis=0)) for p, f in zip(planted, fitted)]


def mode_wise(rng, shape, ranks, n, kind="white", noise=1.0):
    """A term for each mode, white or with two strong directions in the others; or a core alone."""
    factors, X = bases(rng, shape, ranks), noise * rng.standard_normal((n, *shape))
    if kind == "core":
        return X + expanded(3 * rng.standard_normal((n, *ranks)), factors), factors
    for mode, factor in enumerate(factors):
        stretches = [np.eye(d) for d in shape]
        if kind == "lopsided":
            stretches = [q * np.r_[8, 6, np.ones(len(q) - 2)] for q in bases(rng, shape, shape)]
        stretches[mode] = factor
        X += expanded(rng.standard_normal((n, *(s.shape[1] for s in stretches))), stretches)
    return X, factors


def largest_sine(fitted, planted):
    return max(np.linalg.norm(f - p @ (p.T @ f), 2) for f, p in zip(fitted, planted) if p.size)


def unfolding_vectors(X, ranks):
    """The HOSVD of the centred samples."""
    centred = X - X.mean(axis=0)
    rows = (np.moveaxis(centred, k, 0).reshape(X.shape[k], -1) for k in range(1, X.ndim))
    return [np.linalg.svd(each, full_matrices=False)[0][:, :r] for each, r in zip(rows, ranks)]


def clustered(rng, shape, count, rank, n, norm):
    """Centres that are sums of equal orthogonal outer products, in unit noise."""
    ranks, labels = [rank] * len(shape), rng.integers(count, size=n)
    centres = np.array([outer_products(bases(rng, shape, ranks)).sum(axis=0) for _ in range(count)])
    centres *= norm / np.sqrt(rank)
    return centres[labels] + rng.standard_normal((n, *shape)), centres, labels
