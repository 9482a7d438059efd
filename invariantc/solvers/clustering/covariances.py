"""The M-step of a mixture with spherical, diagonal or full covariances, in compiled loops.

A covariance is a variance times a shape of determinant 1, as in Banfield and Raftery's models.
Covariances are stacked along axis 0, each as a square matrix, its diagonal in one row, or 1 × 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.runtime.jit import compiled
from invariantc.solvers.clustering.densities import SAMPLE_BLOCK, squared_distances

SHARINGS = "shared", "proportional", "separate"  # compiled code takes a position in this
LEAST_MASS = 1e-10  # in samples; any tiny value keeps an empty component's log-weight finite

SHARED, _PROPORTIONAL, _SEPARATE = range(len(SHARINGS))  # those positions
_SHAPE_ROUNDS = 2  # between variances and their common shape; a third changes next to nothing
_LEAST_RESPONSIBILITY = 1e-5  # left out of a full covariance, where it is far below sampling error
_PRIOR_SAMPLES = 2  # of the common shape in each covariance; too few to bias, but none is singular
_LEAST_VARIANCE_RATIO = 1e-6  # to the pooled variance, so that equal samples make no infinite peak
LEAST_OWN_SAMPLES = 3  # for a variance of a component's own: two lie equally far from their mean


class Axes(NamedTuple):
    """The samples, in the axes that suit one structure of covariance. These keep volumes.

    Attributes
    ----------
    columns
        One for each sample.
    squares
        Their squared entries, or one row with the mean of those. No rows for full covariances.
    floors
        The least variance along each axis, or one for all, which only guards against rounding.
    blur
        The covariance of the values that a sample stands for, if it has ties. It is a stack of one.
    """

    columns: Floats
    squares: Floats
    floors: Floats
    blur: Floats


@compiled
def row_sums(weights: Floats) -> Floats:
    """The mass of each component, which is never quite zero."""
    masses: Floats = np.dot(weights, np.ones(weights.shape[1]))
    for k in range(len(masses)):
        masses[k] = max(masses[k], LEAST_MASS)
    return masses


@compiled
def _averages(columns: Floats, weights: Floats, masses: Floats) -> Floats:
    sums: Floats = np.dot(weights, columns.T)
    for k in range(len(sums)):
        for j in range(len(columns)):
            sums[k, j] /= masses[k]
    return sums


@compiled
def _add_scatter(total: Floats, columns: Floats, weights: Floats, mean: Floats, by: float) -> None:
    """Add ``by`` times the weighted sum of the outer products of the columns less ``mean``."""
    size, length = columns.shape
    near, roots, filled = np.empty(SAMPLE_BLOCK, np.uintp), np.empty(SAMPLE_BLOCK), 0
    for s in range(length):
        near[filled], roots[filled] = s, weights[s]
        filled += weights[s] > _LEAST_RESPONSIBILITY
        if filled == SAMPLE_BLOCK or (filled and s == length - 1):
            offsets = np.empty((size, filled))
            for t in range(filled):
                roots[t] = math.sqrt(roots[t])
            for j in range(size):
                at = mean[j]
                for t in range(filled):
                    offsets[j, t] = (columns[j, near[t]] - at) * roots[t]
            products, filled = np.dot(offsets, offsets.T), 0
            for i in range(size):
                for j in range(size):
                    total[i, j] += by * products[i, j]


@compiled
def sample_moments(axes: Axes, weights: Floats, sharing: int) -> tuple[Floats, Floats, Floats]:
    """Each component's mass, mean and sample covariance. One shared full matrix is pooled."""
    columns, count, size = axes.columns, len(weights), len(axes.columns)
    masses = row_sums(weights)
    means = _averages(columns, weights, masses)
    width = len(axes.squares)
    if width:
        squares, scatters = _averages(axes.squares, weights, masses), np.empty((count, 1, width))
        for k in range(count):
            for j in range(size):
                squares[k, j % width] -= means[k, j] * means[k, j] * width / size
            for j in range(width):
                scatters[k, 0, j] = max(squares[k, j], 0.0)
    elif sharing == SHARED:  # the total less that between the means
        scatters, origin, share = np.zeros((1, size, size)), np.zeros(size), 1 / masses.sum()
        _add_scatter(scatters[0], columns, np.dot(np.ones(count), weights), origin, share)
        _add_scatter(scatters[0], np.dot(np.eye(size), means.T), masses, origin, -share)
    else:
        scatters = np.zeros((count, size, size))
        for k in range(count):
            _add_scatter(scatters[k], columns, weights[k], means[k], 1 / masses[k])
    for k in range(len(scatters)):
        _blend(scatters[k], 1.0, axes.blur[0], 1.0)
    return masses, means, scatters


@compiled
def guarded_variances(variances: Floats, masses: Floats, is_shared: bool) -> Floats:
    """The components' variances, with the pooled one for those that cannot have their own."""
    pooled = max(np.dot(variances, masses) / masses.sum(), STEP_ROUNDING)
    guarded = np.empty(len(masses))
    for k in range(len(masses)):
        own = max(variances[k], _LEAST_VARIANCE_RATIO * pooled, STEP_ROUNDING)
        guarded[k] = pooled if is_shared or masses[k] < LEAST_OWN_SAMPLES else own
    return guarded


@compiled
def _blend(shape: Floats, kept: float, other: Floats, added: float) -> None:
    for i in range(shape.shape[0]):
        for j in range(shape.shape[1]):
            shape[i, j] = kept * shape[i, j] + added * other[i, j]


@compiled
def whiten(shape: Floats, floors: Floats, whitener: Floats) -> float:
    """Fill a zero ``whitener`` with the inverse Cholesky factor, scaled to keep volumes.

    Returns the geometric mean of the variances.
    """
    rows, size = shape.shape
    volume = 0.0
    if rows == 1:
        for j in range(size):
            pivot = max(shape[0, j], floors[j])
            volume, whitener[0, j] = volume + math.log(pivot), 1 / math.sqrt(pivot)
    else:  # Gaussian elimination, which is also applied to the identity
        rest, lower, least = np.zeros((size, size)), np.eye(size), 0.0
        _blend(rest, 0.0, shape, 1.0)
        for j in range(size):
            least += STEP_ROUNDING * shape[j, j]
        for j in range(size):
            pivot = max(rest[j, j] + least, floors[j])
            for i in range(j + 1, size if pivot > floors[j] else 0):  # or else it is rounding
                factor, source, target = rest[j, i] / pivot, rest[j, i:], rest[i, i:]
                for t in range(len(target)):
                    target[t] -= factor * source[t]
                for t in range(j + 1):
                    lower[i, t] -= factor * lower[j, t]
            volume, root = volume + math.log(pivot), 1 / math.sqrt(pivot)
            for t in range(j + 1):
                whitener[t, j] = lower[j, t] * root
    variance = math.exp(volume / size)
    _blend(whitener, math.sqrt(variance), whitener, 0.0)
    return variance


@compiled
def _spreads(whiteners: Floats, scatters: Floats) -> Floats:
    """The mean variance of each component after whitening."""
    count, rows, size = scatters.shape
    spreads, precision = np.zeros(count), whiteners[0]
    for k in range(count):
        if k < len(whiteners):
            precision = np.dot(whiteners[k], whiteners[k].T) if rows > 1 else whiteners[k]
        for i in range(rows):
            for j in range(size):
                entry = precision[i, j] if rows > 1 else precision[i, j] * precision[i, j]
                spreads[k] += entry * scatters[k, i, j]
        spreads[k] /= size
    return spreads


@compiled
def likeliest_covariances(
    axes: Axes, masses: Floats, scatters: Floats, sharing: int
) -> tuple[Floats, Floats]:
    """The variances, and the whiteners of the shapes: one for each component, or for all."""
    count, (_, rows, size), total = len(masses), scatters.shape, masses.sum()
    scales, variances = np.ones(count), np.empty(count)
    for left in range(0 if sharing == SHARED else _SHAPE_ROUNDS, -1, -1):
        common, whiteners = np.zeros((rows, size)), np.zeros((1, rows, size))
        for k in range(len(scatters)):
            share = masses[k] / total if len(scatters) == count else 1.0
            _blend(common, 1.0, scatters[k], share / scales[k])
        variance = whiten(common, axes.floors, whiteners[0])
        if left:
            spreads = _spreads(whiteners, scatters)
            for k in range(count):
                spreads[k] /= variance
            scales = guarded_variances(spreads, masses, False)

    if sharing == _SEPARATE:
        whiteners = np.zeros((count, rows, size))
    for k in range(count):
        variances[k] = variance * scales[k]
        if sharing == _SEPARATE:
            shape, own = np.zeros((rows, size)), masses[k] / (masses[k] + _PRIOR_SAMPLES)
            _blend(shape, 0.0, scatters[k], 1.0)
            _blend(shape, own, common, (1 - own) * scales[k])
            variances[k] = whiten(shape, axes.floors, whiteners[k])
    return variances, whiteners


@compiled
def blurred_distances(axes: Axes, means: Floats, whiteners: Floats) -> Floats:
    """The squared distances, on average over the values that each sample stands for."""
    distances, extra = squared_distances(axes.columns, means, whiteners), 0.0
    for k in range(len(means) if axes.blur.any() else 0):
        if k < len(whiteners):
            extra = _spreads(whiteners[k : k + 1], axes.blur)[0] * len(axes.columns)
        for s in range(distances.shape[1]):
            distances[k, s] += extra
    return distances


@compiled
def expected_deviances(axes: Axes, weights: Floats, sharings: NDArray[np.intp]) -> Floats:
    """Minus twice the expected log-likelihood after an M-step of each kind, but for a constant."""
    masses, _, scatters = sample_moments(axes, weights, int(_SEPARATE))
    deviances = np.zeros(len(sharings))
    for place, sharing in enumerate(sharings):
        variances, whiteners = likeliest_covariances(axes, masses, scatters, sharing)
        spreads = _spreads(whiteners, scatters)
        for k, mass in enumerate(masses):
            each = len(axes.columns) * (math.log(variances[k]) + spreads[k] / variances[k])
            deviances[place] += mass * (each - 2 * math.log(mass))
    return deviances
