"""Approximate negentropy, and a test of which sources found by ICA are Gaussian."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from numpy.typing import NDArray
from scipy.fft import dct, irfft, next_fast_len, rfft
from scipy.special import chdtri, factorial

from invariantc.arrays import Floats
from invariantc.models.ica.sources import LOG_COSH, SOURCE, SQUARE, Rows, Sources
from invariantc.runtime.jit import compiled

_HERMITE_NODES = 120  # of the quadrature; tanh has poles near the real axis, so it needs many
_HERMITE_DEGREE = 40  # of the features' expansions, which then hold 99.9% of their variance
_COSINES = 8  # that measure a long-run variance: 4 cycles, so a faster wave adds nothing to it
_SHORT_STRETCHES = 64  # at least, over which those cosines are taken as constant
_SERIES_AT_ONCE = 8  # in a Fourier transform, which fill a vector register; more only take memory
_LEFT_OUT = 0.01  # of an inflation, the most that all lags of weak correlation could add
_UNDERESTIMATE = 0.01  # the chance that the long-run variance is above the bound that they give
_SEARCH_GAIN = 2  # by simulation of up to 40 Gaussian series, from AR(0.8) to random walks
_FEATURES = [1, 2, LOG_COSH]  # their places among the means of `Sources`


def _features(values: Floats) -> Iterator[Floats]:
    """Functions that see skewness, the peak and the tails, and grow at most linearly."""
    tanh = np.tanh(values)
    yield tanh
    yield tanh * tanh
    yield np.abs(values) - np.log1p(np.abs(tanh))  # log cosh


class _GaussianLaw(NamedTuple):
    """The features' coefficients in orthonormal Hermite polynomials, from degree 0, their means.

    ``precision`` is the inverse of their covariance, given a source's mean and variance.
    """

    coefficients: Floats
    precision: Floats


@cache
def _under_gaussian() -> _GaussianLaw:
    nodes, weights = hermegauss(_HERMITE_NODES)
    weights /= weights.sum()
    features = np.column_stack(list(_features(nodes)))
    norms = np.sqrt(factorial(np.arange(_HERMITE_DEGREE + 1)))
    hermite = hermevander(nodes, _HERMITE_DEGREE) / norms
    coefficients = (hermite.T * weights) @ features
    rest = features - hermite[:, :3] @ coefficients[:3]
    return _GaussianLaw(coefficients, np.linalg.inv((rest.T * weights) @ rest))


def _contrasts(means: Floats) -> tuple[Floats, Floats]:
    """From a row of the features' means, their most telling combination, and the negentropy."""
    coefficients, precision = _under_gaussian()
    directions = (excesses := means - coefficients[0]) @ precision
    return directions, np.vecdot(directions, excesses) / 2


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
    means = [np.average(each, 0, weights) for each in _features(sources)]
    return _contrasts(np.transpose(means))[1]


def negentropies_of(sources: Sources) -> Floats:
    """The same for sources in their present basis."""
    return _contrasts(sources.means()[:, _FEATURES])[1]


def are_gaussian(sources: Sources, negentropy: Floats) -> NDArray[np.bool]:
    """As :func:`look_gaussian`, for sources that may be series."""
    lengths = effective_lengths(sources, lambda least: look_gaussian(negentropy, least))
    return look_gaussian(negentropy, lengths)


def effective_lengths(
    sources: Sources, matters: Callable[[Floats], NDArray[np.bool]] = np.isfinite
) -> Floats:
    """For each source, how many independent samples its negentropy is worth.

    In a Gaussian series with autocorrelations r, the mean of the Hermite polynomial of degree j has
    its variance raised by Σrʲ over all lags (Lomnicki, 1961). But a periodic wave stays correlated
    for ever, and yet its contrast is the same in every stretch. So the factor is at most an upper
    confidence bound on the contrast's own long-run variance, from its slowest cosines. That is
    cheap, and given the lengths by it alone, ``matters`` says which sources need more.

    A search over the angles between many series can also line up their few slow excursions, which
    is allowed for in proportion to the number of angles for each independent stretch.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(2, 2000))
    >>> values[1] = np.convolve(values[1], np.full(25, 1 / 5), "same")
    >>> (effective_lengths(Sources(values).turned(np.eye(2))) / 2000).round(1)
    array([1. , 0.1])
    """
    size, length = sources.size, sources.length
    if length <= _COSINES:
        return np.full(size, float(length))

    def lengths(inflations: Floats) -> Floats:
        excess = np.maximum(inflations - 1, 0)
        return np.asarray(length / ((1 + excess) * (1 + _SEARCH_GAIN * size**2 / length * excess)))

    directions = _contrasts(sources.means()[:, _FEATURES])[0]
    hermite = directions @ _under_gaussian().coefficients.T
    by_degree = np.square(hermite[:, 3:])
    variances = by_degree.sum(axis=1) + np.finfo(float).tiny
    # Standardising fixes a contrast's part of degree up to 2.
    weights = np.hstack([directions, hermite[:, 1:3] * (-1, -(0.5**0.5))])
    inflations = _long_run_bounds(sources, weights) / variances
    doubtful = np.flatnonzero(matters(lengths(inflations)) & (inflations > 1))
    for start in range(0, len(doubtful), _SERIES_AT_ONCE):
        rows, padded = doubtful[start : start + _SERIES_AT_ONCE], next_fast_len(2 * length, True)
        spectra = rfft(sources.values[rows], padded)
        spectra *= spectra.conj()
        _lomnicki_sums(irfft(spectra, padded), length, by_degree[rows], sums := np.zeros(len(rows)))
        inflations[rows] = np.minimum(inflations[rows], 1 + 2 * sums / variances[rows])
    return lengths(inflations)


def _long_run_bounds(sources: Sources, weights: Floats) -> Floats:
    """For each source, of a weighted sum of the features, the source and its square."""
    sums = sources.stretch_sums(_SHORT_STRETCHES)
    contrasts = np.vecdot(sums[..., [*_FEATURES, SOURCE, SQUARE]], weights[:, None])
    contrasts -= contrasts.sum(axis=1, keepdims=True) * (sums[0, :, 0] / sources.length)
    slowest = dct(contrasts)[:, 1 : _COSINES + 1]
    energies = np.vecdot(slowest, slowest) / (2 * sources.length)
    return np.asarray(energies / chdtri(_COSINES, 1 - _UNDERESTIMATE))


@compiled
def _lomnicki_sums(products: Rows, length: int, by_degree: Floats, sums: Floats) -> None:
    """Over the lags of each row of autocovariances, a polynomial that begins at degree 3."""
    for row in range(len(sums)):
        least = products[row, 0] * (_LEFT_OUT / 2 / length) ** (1 / 3)
        for lag in range(1, length):
            if abs(products[row, lag]) > least:
                correlation = products[row, lag] / np.float64(products[row, 0])
                power = correlation**3
                for coefficient in by_degree[row]:
                    sums[row] += coefficient * power
                    power *= correlation
                    if abs(power) < _LEFT_OUT / length:
                        break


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
    return np.argsort(order) < int(counts[is_within].max(initial=0))
