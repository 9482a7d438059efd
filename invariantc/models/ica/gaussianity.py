"""Approximate negentropy, and a test of which sources found by ICA are Gaussian."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray

from invariantc.arrays import Floats

_HERMITE_NODES = 120  # of the quadrature; tanh has poles near the real axis, so it needs many


def _features(values: Floats) -> Iterator[Floats]:
    """Functions that see skewness, the peak and the tails, and grow at most linearly."""
    tanh = np.tanh(values)
    yield tanh
    yield tanh * tanh
    yield np.abs(values) - np.log1p(np.abs(tanh))  # log cosh


@cache
def _under_gaussian() -> tuple[Floats, Floats]:
    """The features' means, and their covariance once the mean and the variance are fixed."""
    nodes, weights = hermegauss(_HERMITE_NODES)
    weights /= weights.sum()
    features = np.column_stack(list(_features(nodes)))
    hermite = np.column_stack([np.ones(_HERMITE_NODES), nodes, (nodes**2 - 1) / np.sqrt(2)])
    rest = features - hermite @ ((hermite.T * weights) @ features)
    return weights @ features, (rest.T * weights) @ rest


def negentropies(sources: Floats, weights: Floats | None = None) -> Floats:
    """For each standardised column, its negentropy to second order, from three of its means.

    For n Gaussian samples, 2n times this is chi-squared with three degrees of freedom.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> sources = np.column_stack([random.normal(size=9999), random.laplace(size=9999)])
    >>> negentropies((sources - sources.mean(axis=0)) / sources.std(axis=0)).round(2)
    array([0.  , 0.1...])
    """
    means, covariance = _under_gaussian()
    excesses = (
        np.array([np.average(each, 0, weights) for each in _features(sources)]) - means[:, None]
    )
    distances: Floats = (excesses * np.linalg.solve(covariance, excesses)).sum(axis=0) / 2
    return distances


def look_gaussian(negentropy: Floats, length: int) -> NDArray[np.bool]:
    """Which of the sources that ICA found, by their negentropies over ``length`` samples.

    Among g Gaussian sources, the search itself raises the chi-squared statistics to about 2g on
    average and 3g at most (by simulation, for g up to 50). The answer is the largest set of the
    weakest sources that stays within those bounds, with a margin for chance.
    """
    order = np.argsort(negentropy)
    statistics, counts = 2 * length * negentropy[order], np.arange(1, len(order) + 1)
    is_within = np.cumsum(statistics) / counts < 2.2 * counts + 6 + 12 / counts
    is_within &= statistics < 4 * counts + 20
    return np.isin(np.arange(len(order)), order[: counts[is_within].max(initial=0)])
