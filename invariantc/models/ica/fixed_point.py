"""The fixed-point iteration of the log-cosh contrast: a power iteration that resists outliers.

Its steps are too long to be sure of converging. That lets it escape from the poor local optima
that few samples create, so it comes before a search that only ever goes downhill.
"""

import numpy as np

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import contract
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import mode_products
from invariantc.solvers.outer_products import column_products
from invariantc.solvers.power import nearest_orthonormal

_SETTLED = 1e-4  # of the cosine by which a column turns
_PROGRESS = 1.002
_PATIENCE = 40

s, i, r = indices("s i r")
_T, _H = Tensor(2), Tensor(2, name="H")
_SUMS = contract(_T[s, i] * _H[s, r], out=(i, r)), contract(_H[s, r] * _H[s, r], out=r)


def log_cosh_iteration(white: Floats, start: Floats, context: Context, max_iter: int) -> Floats:
    """The orthonormal basis at which the iteration settles, or else the best that it passes."""
    shapes = {"T": white.shape, "U1": start.shape}
    project = context.compile("sources", mode_products(2, (1,)), shapes)
    means = context.compile(
        "log-cosh iteration",
        [each / len(white) for each in _SUMS],
        dict.fromkeys("TH", white.shape),
    )
    basis, best, highest, last_progress = start, start, 0.0, 0
    for iteration in range(max_iter):
        [sources] = project.run({"T": white, "U1": basis})
        pulled, squares = means.run({"T": white, "H": np.tanh(sources, out=sources)})
        pulled -= basis * (1 - squares)
        height = float(np.abs(column_products(pulled, basis)).sum())
        if height > _PROGRESS * highest:
            best, highest, last_progress = basis, height, iteration
        elif iteration - last_progress > _PATIENCE:
            break
        basis, previous = nearest_orthonormal(pulled), basis
        if np.abs(column_products(basis, previous)).min() > 1 - _SETTLED:
            return basis
    return best
