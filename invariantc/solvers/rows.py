"""The best rows of one mode's matrix given the others, from their normal equations.

Each row solves ``row @ normal = products``. If every entry counts alike, all rows share one normal
matrix. Otherwise each slice has its own.
"""

from collections.abc import Sequence

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, TensorLike
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import column_products

_INNER_PASSES = 10  # of coordinate descent in a sweep; more cost more than the sweeps they save
_EXACT_PASSES = 10_000  # the most for the best row itself, which takes few unless columns are alike
_SLICE_DAMPING = 1e-10  # of the mean diagonal: far above rounding, and far below any signal
_NOISE_DAMPING = 5  # times what a column explains of noise; more slows weak components too


class NormalMatrices:
    """Of a sum of outer products, where each entry's squared error has a weight, such as 0 or 1.

    They are the MTTKRP of the weights with the products of all pairs of columns.
    """

    def __init__(self, weights: TensorLike, context: Context) -> None:
        self._weights = ImplicitTensor.of(weights, context, title="normal matrices")
        self._pairs: dict[int, tuple[Floats, Floats]] = {}

    def __call__(self, mode: int, factors: Sequence[Floats]) -> Floats:
        """A matrix for each slice of this mode."""
        rank = factors[0].shape[1]
        rows, columns = np.nonzero(np.tri(rank, dtype=bool))
        for k, factor in enumerate(factors):  # a dimension tree knows a matrix by its identity
            if k not in self._pairs or self._pairs[k][0] is not factor:
                self._pairs[k] = factor, factor.take(rows, axis=1) * factor.take(columns, axis=1)
        packed = self._weights.apply(mode, [pairs for _, pairs in self._pairs.values()])
        normal = np.empty((len(packed), rank, rank))
        normal[:, rows, columns] = normal[:, columns, rows] = packed
        return normal


def times_normal(rows: Floats, normal: Floats) -> Floats:
    """Each row times its normal matrix."""
    return rows @ normal if normal.ndim == 2 else (rows[:, np.newaxis] @ normal)[:, 0]


def least_squares_columns(products: Floats, grams: Floats, old: Floats) -> Floats:
    """Solve ``columns @ grams = products``. What that leaves open stays as it was in ``old``."""
    lengths = np.sqrt(grams.diagonal())
    lengths = np.where(lengths > 0, lengths, 1)
    damped = grams / np.outer(lengths, lengths) + FIT_ROUNDING * np.eye(len(lengths))
    step: Floats = ((products - old @ grams) / lengths) @ np.linalg.inv(damped) / lengths
    return old + step


def best_rows(
    normal: Floats,
    products: Floats,
    old: Floats,
    variance: float = 0.0,
    nonnegative: bool = False,
    passes: int = _INNER_PASSES,
) -> Floats:
    """A step of damped least squares from ``old``, whose fixed points are those of plain ones.

    With normal matrices of their own, needless columns would soon gather on a few rows and fit
    single entries, with wild values between them. So a column moves slowly while it explains no
    more than noise of this ``variance`` would. What a slice's entries leave open stays as it was.
    """
    if normal.ndim == 3:
        lengths = np.maximum(column_products(old, old), np.finfo(float).tiny ** 0.5)
        typical = np.maximum(normal.mean(axis=0).diagonal(), 0)
        damping = _SLICE_DAMPING * (typical + _SLICE_DAMPING * typical.max()) + (not typical.any())
        damping += _NOISE_DAMPING * variance * len(old) / lengths
        normal, products = normal + np.diag(damping), products + damping * old
    if nonnegative:
        from invariantc.solvers.nonnegative import nonnegative_rows  # Numba is slow to import

        return nonnegative_rows(normal, products, old, passes)
    if normal.ndim == 2:
        return least_squares_columns(products, normal, old)
    downhill = products - times_normal(old, normal)
    return np.asarray(old + np.linalg.solve(normal, downhill[..., np.newaxis])[..., 0])


def exact_rows(normal: Floats, products: Floats, nonnegative: bool = False) -> Floats:
    """The best rows themselves. What the equations leave open is zero."""
    rows = np.zeros_like(products)
    for _ in range(2):  # the second step mends the damping of the first
        rows = best_rows(normal, products, rows)
    if not nonnegative:
        return rows
    return best_rows(normal, products, np.maximum(rows, 0), nonnegative=True, passes=_EXACT_PASSES)
