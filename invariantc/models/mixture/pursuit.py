"""Projection pursuit for a hyperplane that cuts one cluster in two, whatever its covariance.

In whitened samples every direction has the same variance, and only higher moments show clusters.
Power iteration on the third moment finds a cluster that lies apart from a larger rest. Two of equal
weight have no third moment; FastICA's iteration finds them from the axes of least kurtosis.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.solvers.outer_products import unit_columns

LEAST_CUT = 4  # samples, so that each side has a spread

_PURSUIT_STARTS = 8  # random starts of each iteration; they share one matrix product
_STEPS = 15  # of each; they converge quadratically once near, and EM corrects a rough cut
_LEAST_CUT_OFF = 0.02  # of the samples, so that a cut does not merely pick off outliers


class Cut(NamedTuple):
    """The side of each sample, and about the log-likelihood gained above a cut of a Gaussian."""

    side: NDArray[np.bool_]
    gain: float


def best_cut(samples: Floats, members: NDArray[np.bool_], random: np.random.Generator) -> Cut:
    """Of the ``members``, which must be over twice as many as the features."""
    own = samples[members] - (centre := samples[members].mean(axis=0))
    length, size = own.shape
    values, axes = np.linalg.eigh(own.T @ own / length)
    forward = axes / np.sqrt(np.maximum(values, FIT_ROUNDING))
    white = own @ forward

    kurtosis = white.T * np.square(white).sum(axis=1) @ white
    skewed = unit_columns(random.standard_normal((size, _PURSUIT_STARTS)))
    flat = np.hstack([np.linalg.eigh(kurtosis)[1][:, :2], skewed])
    for _ in range(_STEPS):
        skewed = unit_columns(white.T @ np.square(white @ skewed), skewed)
        signs = np.tanh(white @ flat)
        flat = unit_columns(white.T @ signs - flat * (1 - np.square(signs)).sum(axis=0), flat)
    return best_threshold((samples - centre) @ (forward @ np.hstack([skewed, flat])), members)


def best_threshold(columns: Floats, members: NDArray[np.bool_]) -> Cut:
    """The best cut of the ``members`` across one column."""
    ordered = np.sort(columns[members], axis=0)
    scores, length = unit_columns(ordered - ordered.mean(axis=0)), len(ordered)
    least = max(int(_LEAST_CUT_OFF * length), LEAST_CUT // 2)
    lefts = np.arange(least, length - least + 1)
    shares = lefts[:, None] / length
    explained = np.square(scores.cumsum(axis=0)[lefts - 1]) / (length * shares * (1 - shares))
    if_gaussian = np.exp(-np.square(ndtri(shares))) / (2 * np.pi * shares * (1 - shares))
    gains = np.log((1 - if_gaussian) / np.maximum(1 - explained, FIT_ROUNDING)) * length / 2
    place, best = np.unravel_index(gains.argmax(), gains.shape)
    threshold = ordered[lefts[place] - 1 : lefts[place] + 1, best].mean()
    return Cut(columns[:, best] > threshold, float(gains[place, best]))
