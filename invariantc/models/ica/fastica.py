"""Symmetric FastICA with the log-cosh contrast: a power iteration that resists outliers.

A step takes each column w to E[x tanh(wᵀx)] − E[sech²(wᵀx)] w, and then all to their polar factor.
It is too long to be sure of converging. That lets it escape from the poor local optima that few
samples create, so it comes before a search that only ever goes downhill.
"""

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.ica.sources import Sources
from invariantc.solvers.power import nearest_orthonormal

_COSINE_TOLERANCE = 1e-4  # on 1 − cos of a column's step, as in scikit-learn's FastICA
_LEAST_RISE = 1.002  # a ratio of contrasts; less is the wandering of sources that are Gaussian
_STALLED_STEPS = 40  # without such a rise; fewer would cut short an escape from a poor optimum


def fastica(sources: Sources, start: Floats, max_iter: int) -> Floats:
    """The orthonormal basis at which the iteration settles, or else the best that it passes."""
    basis, best, highest, last_progress = start, start, 0.0, 0
    for iteration in range(max_iter):
        tanh = sources.turned(basis).tanh
        update = sources.crossed(tanh)  # in the coordinates of the basis
        update.flat[:: len(update) + 1] -= 1 - np.vecdot(tanh, tanh) / sources.length
        contrast = float(np.abs(update.diagonal()).sum())
        if contrast > _LEAST_RISE * highest:
            best, highest, last_progress = basis, contrast, iteration
        elif iteration - last_progress > _STALLED_STEPS:
            break
        basis = basis @ (turn := nearest_orthonormal(update))
        if np.abs(turn.diagonal()).min() > 1 - _COSINE_TOLERANCE:
            return basis
    return best
