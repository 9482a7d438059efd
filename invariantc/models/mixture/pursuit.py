"""Projection pursuit for a hyperplane that cuts one cluster in two, whatever its covariance.

In whitened samples every direction has the same variance, and only higher moments show clusters.
Power iteration on the third moment finds a cluster that lies apart from a larger rest. Two of equal
weight have no third moment; FastICA's iteration finds them from the axes of least kurtosis.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.runtime.jit import compiled
from invariantc.solvers.clustering.covariances import row_sums
from invariantc.solvers.clustering.gaussian_em import EllipticalFit

LEAST_CUT = 4  # samples, so that each side has a spread

_PURSUIT_STARTS = 8  # random starts of each iteration; they share one matrix product
_STEPS = 10  # of each; they converge quadratically once near, and EM corrects a rough cut
_AXIS_STEPS = 8  # of the power method, for a component's longest axis; EM corrects a rough cut
_PURSUED_PER_FEATURE = 200  # samples; more than these hardly turn the direction that is found
_LEAST_CUT_OFF = 0.02  # of the samples, so that a cut does not merely pick off outliers


class Cut(NamedTuple):
    """The side of each sample, and about the log-likelihood gained above a cut of a Gaussian."""

    side: NDArray[np.bool_]
    gain: float


def best_cut(columns: Floats, members: NDArray[np.bool_], random: np.random.Generator) -> Cut:
    """Of the ``members``, which must be over twice as many as the features."""
    own = columns.compress(members, axis=1)
    own -= own.mean(axis=1, keepdims=True)
    size, length = own.shape
    values, axes = np.linalg.eigh(own @ own.T / length)
    forward = (axes / np.sqrt(np.maximum(values, FIT_ROUNDING * values[-1] or 1))).T
    white = forward @ own
    squares = np.square(white).sum(axis=0)
    farthest = white[:, [squares.argmax()]].T  # towards a cluster too rare for the moments to show
    if length > 2 * _PURSUED_PER_FEATURE * size:
        places = random.choice(length, _PURSUED_PER_FEATURE * size, replace=False, shuffle=False)
        white, squares = white.take(places, axis=1), squares[places]

    flattest = np.linalg.eigh(white * squares @ white.T)[1][:, :2].T
    drawn = random.standard_normal((min(_PURSUIT_STARTS, size), size))
    found = _pursued(white, np.concatenate([drawn, flattest, drawn[2:]]), len(drawn))
    return best_threshold(np.concatenate([found, farthest]) @ forward @ columns, members)


@compiled
def _pursued(white: Floats, directions: Floats, skewed: int) -> Floats:
    """The first ``skewed`` rows seek skewness; the rest follow FastICA's contrast √(1 + y²)."""
    slopes = np.zeros(len(directions))
    for _ in range(_STEPS):
        scores = np.dot(_unit_rows(directions), white)
        for r in range(len(scores)):
            row, slope = scores[r], 0.0
            if r < skewed:
                for s in range(len(row)):
                    row[s] *= row[s]
            else:
                for s in range(len(row)):
                    damping = 1 / math.sqrt(1 + row[s] * row[s])
                    row[s], slope = row[s] * damping, slope + damping * damping * damping
            slopes[r] = slope
        moved = np.dot(scores, white.T)
        for r in range(len(scores)):
            for j in range(len(white)):
                directions[r, j] = moved[r, j] - slopes[r] * directions[r, j]
    return _unit_rows(directions)


@compiled
def _unit_rows(rows: Floats) -> Floats:
    """In place. A row of zeros stays so."""
    for r in range(len(rows)):
        length = math.sqrt(np.dot(rows[r], rows[r])) or 1.0
        for j in range(rows.shape[1]):
            rows[r, j] /= length
    return rows


def best_threshold(rows: Floats, members: NDArray[np.bool_]) -> Cut:
    """The best cut of the ``members`` across one row."""
    ordered = rows.compress(members, axis=1)
    ordered.sort()
    length = ordered.shape[1]
    least = max(int(_LEAST_CUT_OFF * length), LEAST_CUT // 2)
    shares = np.arange(least, length - least + 1) / length
    if_gaussian = np.exp(-np.square(ndtri(shares))) / (2 * np.pi * shares * (1 - shares))
    row, threshold, ratio = _best_place(ordered, least, 1 / (1 - if_gaussian))
    return Cut(rows[row] > threshold, -math.log(ratio) * length / 2)


@compiled
def _best_place(ordered: Floats, least: int, scales: Floats) -> tuple[int, float, float]:
    """The row and threshold that leave the least of the variance, times that place's scale."""
    length, best = ordered.shape[1], (0, 0.0, math.inf)
    for r, row in enumerate(ordered):
        mean, energy, below = row.sum() / length, 1e-300, 0.0
        for value in row:
            energy += (value - mean) * (value - mean)
        for left in range(1, length - least + 1):
            below += row[left - 1] - mean
            if left >= least:
                explained = below * below * length / (energy * left * (length - left))
                ratio = max(1 - explained, FIT_ROUNDING) * scales[left - least]
                if ratio < best[2]:
                    best = r, (row[left - 1] + row[left]) / 2, ratio
    return best


def longest_axes(
    columns: Floats, fit: EllipticalFit, random: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """For each component and its longest axis: the samples' offsets, the misfit, and the variance.

    The misfit is the divergence from the component's own Gaussian, by Gram–Charlier for the shape.
    """
    means, variances = fit.mixture.means.T.copy(), fit.mixture.variances
    axes = random.standard_normal(means.shape)
    offsets, moments = _along_axes(columns, fit.responsibilities, means, axes)
    second, third, fourth = moments / np.sqrt(variances) ** np.array([[2], [3], [4]])
    spread = np.maximum(second, 1)
    shape = third**2 / spread**3 / 12 + (fourth / spread**2 - 3) ** 2 / 48
    return offsets, (spread - 1 - np.log(spread)) / 2 + np.minimum(shape, second / 4), moments[0]


@compiled
def _along_axes(
    columns: Floats, weights: Floats, means: Floats, axes: Floats
) -> tuple[Floats, Floats]:
    """By the power method from ``axes``: the offsets, and their moments of order 2 to 4."""
    count, length = weights.shape
    for step in range(_AXIS_STEPS + 1):
        offsets = np.dot(_unit_rows(axes), columns)
        for k in range(count):
            centre = np.dot(axes[k], means[k])
            for s in range(length):
                offsets[k, s] -= centre
            for s in range(length if step < _AXIS_STEPS else 0):
                offsets[k, s] *= weights[k, s]
        if step < _AXIS_STEPS:
            axes, totals = np.dot(offsets, columns.T), np.dot(offsets, np.ones(length))
            for k in range(count):
                for j in range(len(columns)):
                    axes[k, j] -= totals[k] * means[k, j]
    moments, masses = np.zeros((3, count)), row_sums(weights)
    for k in range(count):
        second = third = fourth = 0.0
        for s in range(length):
            term = weights[k, s] * offsets[k, s] ** 2
            second, third = second + term, third + term * offsets[k, s]
            fourth += term * offsets[k, s] ** 2
        moments[0, k], moments[1, k] = second / masses[k], third / masses[k]
        moments[2, k] = fourth / masses[k]
    return offsets, moments
