"""The E-step of a mixture of Gaussians or of Student's t, in compiled loops.

Arrays have a column for each sample, so that the inner loops run along memory.
"""

import math

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.runtime.jit import compiled, compiled_sums

SAMPLE_BLOCK = 256  # samples that are worked on together, so that they stay in the cache
ROUND = np.ones((1, 1, 1))  # the whiteners of spherical components

# A factor of √2 apart, which is about their standard error. Above 2, covariances are finite.
_DEGREES = 3 * 2 ** (np.arange(12, -1, -1) / 2)
_LEAST_EXPONENT = -37.0  # of a responsibility over the largest; a lower one is lost in their sum
_SQUARINGS = 8  # exp(x) = exp(x/256)²⁵⁶, and there Taylor's series is exact after 11 terms
_TAYLOR = np.array([1 / math.factorial(order) for order in reversed(range(11))])  # of exp
_LARGEST_PRODUCT = 1e100  # times any squared distance, it is still far from overflow


@compiled
def squared_distances(columns: Floats, means: Floats, whiteners: Floats) -> Floats:
    """From each mean (a row) to each column, after that mean's whitener.

    Along axis 0 is a whitener for each mean, or one for all. It is a square matrix that multiplies
    a row from the right, one row of factors, or the number 1.
    """
    size, length = columns.shape
    is_full = whiteners.shape[1] > 1
    distances = np.zeros((len(means), length))
    ones, centres = np.ones(size), np.empty_like(means)
    for k in range(len(means) if is_full else 0):
        np.dot(means[k], whiteners[k % len(whiteners)], centres[k])
    for start in range(0, length, SAMPLE_BLOCK):
        stop = min(start + SAMPLE_BLOCK, length)
        block = white = np.empty((size if is_full else 0, stop - start))
        for j in range(len(block)):
            source, target = columns[j, start:stop], block[j]
            for s in range(len(target)):
                target[s] = source[s]
        for k in range(len(means)):
            own, sums = whiteners[k % len(whiteners)], distances[k, start:stop]
            if not is_full:
                _add_squares(sums, columns, start, means[k], own[0] if own.size > 1 else ones)
                continue
            if k < len(whiteners):
                white = np.dot(own.T, block)
            _add_squares(sums, white, 0, centres[k], ones)
    return distances


@compiled_sums
def _add_squares(sums: Floats, rows: Floats, start: int, mean: Floats, factors: Floats) -> None:
    """Of the scaled offsets of the columns from ``start`` on. Four rows share a pass over sums."""
    first, whole = np.uintp(start), len(rows) - len(rows) % 4
    for j in range(0, whole, 4):
        at = mean[j], mean[j + 1], mean[j + 2], mean[j + 3]
        by = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for s in range(np.uintp(len(sums))):
            total = sums[s]
            for t in range(4):
                total += ((rows[j + t, first + s] - at[t]) * by[t]) ** 2
            sums[s] = total
    for j in range(whole, len(rows)):
        centre, factor = mean[j], factors[j]
        for s in range(np.uintp(len(sums))):
            sums[s] += ((rows[j, first + s] - centre) * factor) ** 2


@compiled
def highest_rows(scores: Floats) -> NDArray[np.intp]:
    """``scores.argmax(axis=0)``, which NumPy would find in a transposed copy."""
    places, peaks = np.zeros(scores.shape[1], np.intp), scores[0].copy()
    for k in range(1, len(scores)):
        for s in range(len(peaks)):
            places[s] = k if scores[k, s] > peaks[s] else places[s]
            peaks[s] = max(peaks[s], scores[k, s])
    return places


@compiled
def _log_constant(size: int, degrees: float) -> float:
    if math.isinf(degrees):
        return -size * math.log(2 * math.pi) / 2
    ratio = math.lgamma((degrees + size) / 2) - math.lgamma(degrees / 2)
    return ratio - size * math.log(degrees * math.pi) / 2


def posterior(
    distances: Floats, weights: Floats, variances: Floats, size: int, degrees: float
) -> tuple[Floats, Floats]:
    """Responsibilities and log-densities, from squared distances in ``size`` dimensions.

    Examples
    --------
    >>> from scipy.stats import t
    >>> density = posterior(np.array([[4.0]]), np.ones(1), np.ones(1), 1, 5.0)[1]
    >>> bool(np.isclose(density[0], t(5).logpdf(2)))
    True
    """
    weights, variances = np.array([weights, variances], float)
    found, peaks, totals = normalised_densities(distances, weights, variances, size, float(degrees))
    return found, peaks + np.log(totals)


@compiled
def normalised_densities(
    distances: Floats, weights: Floats, variances: Floats, size: int, degrees: float
) -> tuple[Floats, Floats, Floats]:
    """The responsibilities; each sample's largest joint log-density; their sum over the largest."""
    count, length = distances.shape
    logs, peaks, totals = np.empty((count, length)), np.empty(length), np.zeros(length)
    for k in range(count):
        level = _log_constant(size, degrees) - size * math.log(variances[k]) / 2
        level, precision = level + math.log(weights[k]), 1 / variances[k]
        if math.isinf(degrees):
            for s in range(length):
                logs[k, s] = level - distances[k, s] * precision / 2
        else:
            power, precision = (degrees + size) / 2, precision / degrees
            for s in range(length):
                logs[k, s] = level - power * math.log(1 + distances[k, s] * precision)
        for s in range(length):
            peaks[s] = max(peaks[s], logs[k, s]) if k else logs[k, s]
    for k in range(count):
        for s in range(length):
            logs[k, s] = _exponential(logs[k, s] - peaks[s])
            totals[s] += logs[k, s]
    inverses = np.reciprocal(totals)
    for k in range(count):
        for s in range(length):
            logs[k, s] *= inverses[s]
    return logs, peaks, totals


@compiled
def _exponential(exponent: float) -> float:
    """Of a number up to 0, to 13 digits. Unlike the C library's, it runs on many values at once."""
    reduced, power = max(exponent, _LEAST_EXPONENT) / 2**_SQUARINGS, 0.0
    for coefficient in _TAYLOR:
        power = power * reduced + coefficient
    for _ in range(_SQUARINGS):
        power *= power
    return power * (exponent > _LEAST_EXPONENT)


@compiled
def sum_of_logs(values: Floats, scale: float, shift: float) -> float:
    """Of ``shift + scale * values``, which are at least 1. Products spare nearly all logarithms."""
    total, product = 0.0, 1.0
    for s in range(len(values)):
        product *= shift + scale * values[s]
        if product > _LARGEST_PRODUCT:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@compiled
def likeliest_degrees(
    distances: Floats, variances: Floats, responsibilities: Floats, size: int
) -> float:
    """Degrees of freedom for these squared distances; infinite unless that lowers the BIC."""
    count, length = distances.shape
    own = np.zeros(length)
    for k in range(count):
        precision = 1 / variances[k]
        for s in range(length):
            own[s] += responsibilities[k, s] * distances[k, s] * precision
    best, last = math.inf, -math.inf
    most = length * _log_constant(size, math.inf) + (math.log(length) - own.sum()) / 2
    for degrees in _DEGREES:
        logs = sum_of_logs(own, 1 / degrees, 1.0)
        likelihood = length * _log_constant(size, degrees) - (degrees + size) / 2 * logs
        if likelihood < last:
            break
        last = likelihood
        if likelihood > most:
            best, most = degrees, likelihood
    return best


@compiled
def robust_weights(
    distances: Floats, variances: Floats, responsibilities: Floats, size: int, degrees: float
) -> Floats:
    """How much each sample counts in each next mean and covariance.

    They are scaled to add up to the number of samples, which makes EM for a t settle sooner.
    """
    if math.isinf(degrees):
        return responsibilities
    count, length = distances.shape
    weights, total = np.empty((count, length)), 0.0
    for k in range(count):
        precision = 1 / variances[k]
        for s in range(length):
            weights[k, s] = responsibilities[k, s] / (degrees + distances[k, s] * precision)
            total += weights[k, s]
    scale = length / total
    for k in range(count):
        for s in range(length):
            weights[k, s] *= scale
    return weights


@compiled
def resolution(ordered: Floats) -> float:
    """The width that tied values stand for, or 0 if there are none. The values must be sorted.

    For rounded values it is their step. For a point mass among others, such as zeros, it is the
    range of the nearest that have half its weight.

    Examples
    --------
    >>> resolution(np.array([0.0, 2, 2, 2, 4])), resolution(np.repeat([0.0, 1, 2, 4], [8, 2, 2, 4]))
    (2.0, 3.0)
    """
    length = len(ordered)
    step, run, ties, last = math.inf, 1, 1, 0
    for s in range(1, length):
        gap = ordered[s] - ordered[s - 1]
        step, run = (min(step, gap), 1) if gap > 0 else (step, run + 1)
        if run > ties:
            ties, last = run, s
    if ties == 1 or ties == length:
        return 0.0
    left, right, nearest, reach = last - ties, last + 1, math.inf, 0.0
    for _ in range(min(ties // 2 + 1, length - ties)):
        below = ordered[last] - ordered[left] if left >= 0 else math.inf
        above = ordered[right] - ordered[last] if right < length else math.inf
        left, right = (left - 1, right) if below < above else (left, right + 1)
        reach = min(below, above)
        nearest = min(nearest, reach)
    return max(reach - nearest, step)
