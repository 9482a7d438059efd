"""The best rows of one mode's matrix given the others, from their normal equations.

Each row solves ``row @ normal = products``. If every entry counts alike, all rows share one normal
matrix. Otherwise each slice has its own. Several fits at once have one more axis in front.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import FIT_ROUNDING, Floats, TensorLike
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor

_INNER_PASSES = 10  # of coordinate descent in a sweep; more cost more than the sweeps they save
_EXACT_PASSES = 10_000  # the most for the best row itself, which takes few unless columns are alike
_SLICE_DAMPING = 1e-10  # of the mean diagonal: far above rounding, and far below any signal
_NOISE_DAMPING = 5  # times what a column explains of noise; more slows weak components too


@cache
def _pairs_of(rank: int) -> tuple[NDArray[np.intp], ...]:
    """The two columns of each pair, and the number of the pair at each entry of a matrix."""
    rows, columns = np.tril_indices(rank)
    numbers = np.empty((rank, rank), np.intp)
    numbers[rows, columns] = numbers[columns, rows] = range(len(rows))
    return rows, columns, numbers


@cache
def _ridge(rank: int) -> Floats:
    return FIT_ROUNDING * np.eye(rank)


class NormalMatrices:
    """Of a sum of outer products, where each entry's squared error has a weight, such as 0 or 1.

    They are the MTTKRP of the weights with the products of all pairs of columns.
    """

    def __init__(self, weights: TensorLike, context: Context) -> None:
        self._weights = ImplicitTensor.of(weights, context, title="normal matrices").stackable()
        self._pairs: dict[int, tuple[Floats, Floats]] = {}

    def __call__(self, mode: int, factors: Sequence[Floats]) -> Floats:
        """A matrix for each slice of this mode."""
        rows, columns, numbers = _pairs_of(factors[0].shape[-1])
        for k, factor in enumerate(factors):  # a dimension tree knows a matrix by its identity
            if k not in self._pairs or self._pairs[k][0] is not factor:
                self._pairs[k] = factor, factor.take(rows, axis=-1) * factor.take(columns, axis=-1)
        packed = self._weights.apply(mode, [pairs for _, pairs in self._pairs.values()])
        return packed.take(numbers, axis=-1)


def times_normal(rows: Floats, normal: Floats) -> Floats:
    """Each row times its normal matrix."""
    if normal.ndim == rows.ndim:
        return rows @ normal
    return (rows[..., np.newaxis, :] @ normal)[..., 0, :]


def least_squares_columns(products: Floats, grams: Floats, old: Floats) -> Floats:
    """Solve ``columns @ grams = products``. What that leaves open stays as it was in ``old``."""
    lengths = np.sqrt(grams.diagonal(0, -2, -1))[..., np.newaxis]
    if not lengths.all():
        lengths[lengths == 0] = 1
    scales = lengths * lengths.mT
    inverse = np.linalg.inv(grams / scales + _ridge(grams.shape[-1])) / scales
    columns: Floats = old + (products - old @ grams) @ inverse
    return columns


def best_rows(
    normal: Floats,
    products: Floats,
    old: Floats,
    variance: float | Floats = 0.0,
    nonnegative: bool = False,
    passes: int = _INNER_PASSES,
) -> Floats:
    """A step of damped least squares from ``old``, whose fixed points are those of plain ones.

    With normal matrices of their own, needless columns would soon gather on a few rows and fit
    single entries, with wild values between them. So a column moves slowly while it explains no
    more than noise of this ``variance`` would. What a slice's entries leave open stays as it was.
    """
    if by_slices := normal.ndim > old.ndim:
        lengths = np.maximum(np.vecdot(old.mT, old.mT), np.finfo(float).tiny ** 0.5)
        typical = np.maximum(normal.diagonal(0, -2, -1).sum(axis=-2) / old.shape[-2], 0)
        largest = typical.max(axis=-1, keepdims=True)
        damping = _SLICE_DAMPING * (typical + _SLICE_DAMPING * largest) + (largest == 0)
        damping += _NOISE_DAMPING * old.shape[-2] * np.asarray(variance)[..., np.newaxis] / lengths
        damping = damping[..., np.newaxis, :]
        normal = normal + damping[..., np.newaxis] * np.eye(old.shape[-1])
        products = products + damping * old
    if nonnegative:
        from invariantc.solvers.nonnegative import nonnegative_rows  # Numba is slow to import

        return nonnegative_rows(normal, products, old, passes)
    if not by_slices:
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
