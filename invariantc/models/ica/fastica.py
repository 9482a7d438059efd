"""Symmetric FastICA with the log-cosh contrast: a power iteration that resists outliers.

A step takes each column w to E[x tanh(wᵀx)] − E[sech²(wᵀx)] w, and then all to their polar factor.
It is too long to be sure of converging. That lets it escape from the poor local optima that few
samples create, so it comes before a search that only ever goes downhill.
"""

import numpy as np

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import contract
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import mode_products
from invariantc.solvers.outer_products import column_products
from invariantc.solvers.power import nearest_orthonormal

_COSINE_TOLERANCE = 1e-4  # on 1 − cos of a column's step, as in scikit-learn's FastICA
_LEAST_RISE = 1.002  # a ratio of contrasts; less is the wandering of sources that are Gaussian
_STALLED_STEPS = 40  # without such a rise; fewer would cut short an escape from a poor optimum

s, i, r = indices("s i r")
_T, _H = Tensor(2), Tensor(2, name="H")
_SUMS = contract(_T[s, i] * _H[s, r], out=(i, r)), contract(_H[s, r] * _H[s, r], out=r)


def fastica(white: Floats, start: Floats, context: Context, max_iter: int) -> Floats:
    """The orthonormal basis at which the iteration settles, or else the best that it passes."""
    shapes = {"T": white.shape, "U1": start.shape}
    project = context.compile("sources", mode_products(2, (1,)), shapes)
    averages = [each / len(white) for each in _SUMS]
    means = context.compile("log-cosh iteration", averages, dict.fromkeys("TH", white.shape))
    basis, best, highest, last_progress = start, start, 0.0, 0
    for iteration in range(max_iter):
        [sources] = project.run({"T": white, "U1": basis})
        update, squares = means.run({"T": white, "H": np.tanh(sources, out=sources)})
        update -= basis * (1 - squares)
        contrast = float(np.abs(column_products(update, basis)).sum())
        if contrast > _LEAST_RISE * highest:
            best, highest, last_progress = basis, contrast, iteration
        elif iteration - last_progress > _STALLED_STEPS:
            break
        basis, previous = nearest_orthonormal(update), basis
        if np.abs(column_products(basis, previous)).min() > 1 - _COSINE_TOLERANCE:
            return basis
    return best
