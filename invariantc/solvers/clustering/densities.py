"""Densities for samples that are not quite Gaussian: with heavy tails, or with tied values."""

import math

import numpy as np

from invariantc.arrays import Floats

# A factor of √2 apart, which is about their standard error. Above 2, covariances are finite.
_DEGREES = 3 * 2 ** (np.arange(13) / 2)


def log_kernel(distances: Floats, size: int, degrees: float) -> Floats:
    """The log-density of unit scale in ``size`` dimensions, at these squared distances.

    Examples
    --------
    >>> from scipy.stats import t
    >>> bool(np.isclose(log_kernel(np.array(4.0), 1, 5), t(5).logpdf(2)))
    True
    """
    if math.isinf(degrees):
        return -(distances + size * math.log(2 * math.pi)) / 2
    constant = math.lgamma((degrees + size) / 2) - math.lgamma(degrees / 2)
    constant -= size * math.log(degrees * math.pi) / 2
    logs: Floats = constant - (degrees + size) / 2 * np.log1p(distances / degrees)
    return logs


def likeliest_degrees(distances: Floats, size: int) -> float:
    """Degrees of freedom for these squared distances; infinite unless that lowers the BIC."""
    best, most = math.inf, log_kernel(distances, size, math.inf).sum() + np.log(len(distances)) / 2
    last = -math.inf
    for degrees in _DEGREES[::-1]:
        if (likelihood := log_kernel(distances, size, degrees).sum()) < last:
            break
        if (last := likelihood) > most:
            best, most = float(degrees), likelihood
    return best


def sample_weights(distances: Floats, size: int, degrees: float) -> Floats | float:
    """How much each sample counts in the next mean and covariance."""
    return 1.0 if math.isinf(degrees) else (degrees + size) / (degrees + distances)


def resolution(values: Floats) -> float:
    """The width that tied values stand for, or 0 if there are none.

    A component that is narrower would gain likelihood without bound on the ties alone. For rounded
    values it is their step. For a point mass among others, such as zeros, it is the range of the
    nearest that have half its weight.

    Examples
    --------
    >>> resolution(np.array([0.0, 2, 2, 2, 4])), resolution(np.array([0.0] * 8 + [1, 2, 4, 9] * 2))
    (2.0, 3.0)
    """
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) in (1, len(values)):
        return 0.0
    distances = np.sort(np.abs(values - levels[counts.argmax()]))[counts.max() :]
    reach = distances[: counts.max() // 2 + 1][-1] - distances[0]
    return float(max(reach, np.diff(levels).min()))
