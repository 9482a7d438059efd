"""The gaps between a mixture's clusters, as the samples show them."""

import sys

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.clustering.covariances import LEAST_MASS
from invariantc.solvers.clustering.spherical_em import MixtureFit, SphericalMixture

# In standard deviations. The halves of a Gaussian are 2.65 apart, and those of a flat density 3.46.
GAP_BETWEEN = 3.6
LEAST_MEMBERS = 10  # of a cluster, to measure its spread within a quarter
_GAP_MEMBERS = 200  # of the least cluster, which give a gap to within 5%


def are_all_apart(columns: Floats, fit: MixtureFit) -> bool:
    """Whether every two clusters are further apart than the parts of one could be."""
    if (least := fit.mixture.weights.min() * columns.shape[1]) < LEAST_MEMBERS:
        return False
    step = max(int(least) // _GAP_MEMBERS, 1)
    columns = columns if step == 1 else columns[:, ::step].copy()
    gaps = cluster_gaps(columns, fit.responsibilities[:, ::step] * step, fit.mixture)
    return bool(gaps.min() > GAP_BETWEEN)


def cluster_gaps(
    columns: Floats, weights: Floats, mixture: SphericalMixture, freedom: float | None = None
) -> Floats:
    """For each two clusters, their distance along Fisher's discriminant in standard deviations.

    The ``mixture`` only sets that direction. The rest comes from the samples, which are columns,
    and their responsibilities. What sampling error adds is taken off. That grows with a
    mean's degrees of ``freedom``, which are by default its entries. The diagonal is infinite.

    Examples
    --------
    >>> columns = np.tile([[-4.0, -2, 2, 4]], 100)
    >>> mixture = SphericalMixture(np.full(2, 0.5), np.array([[-1.0, 1]]), np.ones(2))
    >>> cluster_gaps(columns, np.vstack([columns < 0, columns > 0]) * 1.0, mixture)[0].round(6)
    array([inf, 5.9])
    """
    whitener, means = mixture.whiteners.mean(axis=0), mixture.means
    masses = weights.sum(axis=1, keepdims=True) + LEAST_MASS
    directions = means.T @ whitener @ whitener.T if len(whitener) > 1 else means.T * whitener**2
    scores = directions @ columns
    averages = weights @ scores.T / masses
    products = (weights * scores) @ scores.T / masses
    squares = weights @ np.square(scores, out=scores).T / masses
    leads = averages.diagonal()[:, None] - averages  # a cluster's own score over each other one
    spreads = np.abs(squares.diagonal()[:, None] - 2 * products + squares - leads**2)
    gaps: Floats = (leads + leads.T) / np.sqrt((spreads + spreads.T) / 2 + sys.float_info.min)
    gaps -= np.sqrt((freedom or len(columns)) * (1 / masses + 1 / masses.T))
    np.fill_diagonal(gaps, np.inf)
    return gaps
