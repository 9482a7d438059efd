"""Samples that belong to no cluster of a fitted mixture."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, fdtri

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.solvers.clustering.covariances import LEAST_OWN_SAMPLES
from invariantc.solvers.clustering.gaps import LEAST_MEMBERS

MOST_TRIMMED = 0.1  # of the samples; more are part of what is to be modelled
_SMALL_COMPONENT = 0.02  # of the samples; a heavier one is a cluster, however widely it is spread
_FALSE_OUTLIER = 1e-3  # the chance of any among samples that follow the mixture
_FAR_RADII = 10  # times a cluster's median radius; nearer samples are left to Student's t
_REMOTE_RADII = 100  # a handful of samples so far off is likelier a code, such as -9999
_SCATTERED_RADII = 3  # times that of the widest large cluster, which outliers of all sides exceed
_MEDIAN_OF = 50  # members at least, which give a radius to within a sixth


def far_outliers(
    distances: Floats, labels: NDArray[np.intp], size: int, degrees: float
) -> NDArray[np.bool_]:
    """Those far beyond the tails of every cluster, or beyond them and in a component of strays.

    Strays are too few to have a spread, or few and either remote or more scattered than a cluster.

    Parameters
    ----------
    distances
        Squared, in ``size`` dimensions, from each component (a row) to each sample.
    degrees
        Of freedom of the components.

    Examples
    --------
    >>> x = np.append(np.linspace(-2, 2, 40), 9)
    >>> np.flatnonzero(far_outliers((x - [[0], [9]]) ** 2, (x > 5) * 1, 1, math.inf))
    array([40])
    """
    count, length = distances.shape
    sizes = np.bincount(labels, minlength=count)
    step = max(sizes.min() // _MEDIAN_OF, 1)
    members = labels[::step] == np.arange(count)[:, None]
    if not members.any(axis=1).all():  # the order of the samples may have a period
        step, members = 1, labels == np.arange(count)[:, None]
    ordered = np.sort(np.where(members, distances[:, ::step], np.inf))
    medians = np.maximum(ordered[np.arange(count), members.sum(axis=1) // 2], FIT_ROUNDING)
    ratios = distances / medians[:, None]

    few = min(max(LEAST_MEMBERS, _SMALL_COMPONENT * length), MOST_TRIMMED * length, sizes.max())
    is_stray = sizes < few
    if is_stray.any():
        nearest = np.where(members, ratios[~is_stray, ::step].min(axis=0), np.inf).min(axis=1)
        is_remote = (sizes < LEAST_MEMBERS) & (nearest > _REMOTE_RADII**2)
        is_scattered = medians > _SCATTERED_RADII**2 * medians[~is_stray].max()
        is_stray &= (sizes < LEAST_OWN_SAMPLES) | is_remote | is_scattered
        ratios[is_stray] = np.inf

    chance = _FALSE_OUTLIER / length
    tail = gaussian = chdtri(size, chance) / chdtri(size, 0.5)
    if math.isfinite(degrees):
        tail = fdtri(size, degrees, 1 - chance) / fdtri(size, degrees, 0.5)
    bounds = np.where(is_stray, gaussian, max(tail, _FAR_RADII**2))
    found: NDArray[np.bool_] = ratios.min(axis=0) > bounds[labels]
    return found
