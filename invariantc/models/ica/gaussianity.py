"""How far sources are from Gaussian, and how many are no further than a search makes them look."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray

from invariantc.arrays import Floats

_NODES = 120


def _features(values: Floats) -> Iterator[Floats]:
    """Functions that see skewness, the peak and the tails, and grow at most linearly."""
    squashed = np.tanh(values)
    yield squashed
    yield squashed * squashed
    yield np.abs(values) - np.log1p(np.abs(squashed))  # log cosh


@cache
def _under_gaussian() -> tuple[Floats, Floats]:
    """The features' means, and their covariance once the mean and the variance are fixed."""
    nodes, weights = hermegauss(_NODES)
    weights /= weights.sum()
    features = np.column_stack(list(_features(nodes)))
    hermite = np.column_stack([np.ones(_NODES), nodes, (nodes**2 - 1) / np.sqrt(2)])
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
    gaps = np.array([np.average(each, 0, weights) for each in _features(sources)]) - means[:, None]
    distances: Floats = (gaps * np.linalg.solve(covariance, gaps)).sum(axis=0) / 2
    return distances


def look_gaussian(departures: Floats, length: int) -> NDArray[np.bool]:
    """Which of the sources that ICA found, by their negentropies over ``length`` samples.

    Among g Gaussian sources, the search itself raises the chi-squared statistics to about 2g on
    average and 3g at most (by simulation, for g up to 50). The answer is the largest set of the
    weakest sources that stays within those bounds, with a margin for chance.
    """
    order = np.argsort(departures)
    statistics, counts = 2 * length * departures[order], np.arange(1, len(order) + 1)
    is_within = np.cumsum(statistics) / counts < 2.2 * counts + 6 + 12 / counts
    is_within &= statistics < 4 * counts + 20
    return np.isin(np.arange(len(order)), order[: counts[is_within].max(initial=0)])
