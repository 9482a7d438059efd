"""Approximate negentropy, and a test of which sources found by ICA are Gaussian."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray
from scipy.fft import dct, irfft, next_fast_len, rfft
from scipy.special import chdtri, factorial

from invariantc.arrays import Floats

_HERMITE_NODES = 120  # of the quadrature; tanh has poles near the real axis, so it needs many
_HERMITE_DEGREE = 40  # of the features' expansions, which then hold 99.9% of their variance
_COSINES = 8  # that measure a long-run variance: 4 cycles, so a faster wave adds nothing to it
_UNDERESTIMATE = 0.01  # the chance that the long-run variance is above the bound that they give
_SEARCH_GAIN = 2  # by simulation of up to 40 Gaussian series, from AR(0.8) to random walks


def _features(values: Floats) -> Iterator[Floats]:
    """Functions that see skewness, the peak and the tails, and grow at most linearly."""
    tanh = np.tanh(values)
    yield tanh
    yield tanh * tanh
    yield np.abs(values) - np.log1p(np.abs(tanh))  # log cosh


@cache
def _under_gaussian() -> tuple[Floats, Floats]:
    """The features' Hermite coefficients, and their covariance given the mean and the variance.

    The polynomials are orthonormal, and the coefficients of degree 0 are the means.
    """
    nodes, weights = hermegauss(_HERMITE_NODES)
    weights /= weights.sum()
    features = np.column_stack(list(_features(nodes)))
    norms = np.sqrt(factorial(np.arange(_HERMITE_DEGREE + 1)))
    hermite = hermevander(nodes, _HERMITE_DEGREE) / norms
    coefficients = (hermite.T * weights) @ features
    rest = features - hermite[:, :3] @ coefficients[:3]
    return coefficients, (rest.T * weights) @ rest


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
    (means, *_), covariance = _under_gaussian()
    excesses = (
        np.array([np.average(each, 0, weights) for each in _features(sources)]) - means[:, None]
    )
    distances: Floats = (excesses * np.linalg.solve(covariance, excesses)).sum(axis=0) / 2
    return distances


def effective_lengths(sources: Floats) -> Floats:
    """For each standardised column, how many independent samples its negentropy is worth.

    A search over the angles between many series can also line up their few slow excursions, which
    is allowed for in proportion to the number of angles for each independent stretch.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(2000, 2))
    >>> values[:, 1] = np.convolve(values[:, 1], np.full(25, 1 / 5), "same")
    >>> (effective_lengths(values) / 2000).round(1)
    array([1. , 0.1])
    """
    length, size = sources.shape
    inflations = np.array([_variance_inflation(source) for source in sources.T])
    gains = 1 + _SEARCH_GAIN * size**2 * (inflations - 1) / length
    return np.asarray(length / (inflations * gains))


def _variance_inflation(source: Floats) -> float:
    """The factor by which serial dependence raises the variance of a negentropy's contrast.

    In a Gaussian series with autocorrelations r, the mean of the Hermite polynomial of degree j has
    its variance raised by Σrʲ over all lags (Lomnicki, 1961). But a periodic wave stays correlated
    for ever, and yet its contrast is the same in every stretch. So the factor is at most an upper
    confidence bound on the contrast's own long-run variance, from its slowest cosines.
    """
    coefficients, covariance = _under_gaussian()
    excesses = np.column_stack(list(_features(source))) - coefficients[0]
    direction = np.linalg.solve(covariance, excesses.mean(axis=0))
    by_degree = np.r_[0, 0, 0, np.square(coefficients[3:] @ direction)]
    if not (variance := by_degree.sum()) or len(source) <= _COSINES:
        return 1.0
    padded = next_fast_len(2 * len(source), real=True)
    products = irfft(np.abs(rfft(source, padded)) ** 2, padded)[: len(source)]
    if_gaussian = 1 + 2 * polyval(products[1:] / products[0], by_degree / variance).sum()

    contrast, quadratic = excesses @ direction, np.vander(source, 3)
    contrast -= quadratic @ np.linalg.lstsq(quadratic, contrast)[0]  # which standardising fixes
    slowest = dct(contrast, norm="ortho")[1 : _COSINES + 1]
    bound = slowest @ slowest / (variance * chdtri(_COSINES, 1 - _UNDERESTIMATE))
    return float(max(min(if_gaussian, bound), 1))


def look_gaussian(negentropy: Floats, length: int | Floats) -> NDArray[np.bool]:
    """Which of the sources that ICA found, by their negentropies over so many independent samples.

    Among g Gaussian sources, the search itself raises the chi-squared statistics to about 2g on
    average and 3g at most (by simulation, for g up to 50). The answer is the largest set of the
    weakest sources that stays within those bounds, with a margin for chance.
    """
    order = np.argsort(statistics := 2 * length * negentropy)
    statistics, counts = statistics[order], np.arange(1, len(order) + 1)
    is_within = np.cumsum(statistics) / counts < 2.2 * counts + 6 + 12 / counts
    is_within &= statistics < 4 * counts + 20
    return np.isin(np.arange(len(order)), order[: counts[is_within].max(initial=0)])
