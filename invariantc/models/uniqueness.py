"""Kruskal's condition for a CP decomposition to be the only one of its rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import ArrayLike

from invariantc.arrays import Floats
from invariantc.errors import ShapeError, number_between
from invariantc.models.validation import checked_tensor
from invariantc.solvers.outer_products import unit_columns
from invariantc.summaries.summary import Record

_MOST_ENTRIES = 4_000_000  # in all the subsets of one size


@dataclass(frozen=True)
class Uniqueness(Record):
    """The outcome of Kruskal's check. It is true if the condition holds.

    Attributes
    ----------
    kruskal_ranks
        For each mode, the largest k such that any k columns are independent. Where the subsets
        of columns are too many to try, it is a lower bound.
    needed
        The sum of those that proves uniqueness: 2·rank + order − 1.
    is_unique
        Whether it is proved, up to the order and scale of the components. The condition is
        sufficient but not necessary, so ``False`` leaves the question open.
    """

    kruskal_ranks: tuple[int, ...]
    needed: int
    is_unique: bool

    def __bool__(self) -> bool:
        return self.is_unique


def _kruskal_rank(matrix: Floats, tol: float) -> int:
    peaks = np.abs(matrix).max(axis=0)
    if not peaks.all():
        return 0
    columns, count = np.linalg.qr(unit_columns(matrix / peaks)).R, matrix.shape[1]

    def are_independent(size: int) -> bool:
        if comb(count, size) * size * len(columns) > _MOST_ENTRIES:
            return False
        subsets = columns.T[list(combinations(range(count), size))]
        return bool(np.linalg.svd(subsets, compute_uv=False).min() > tol)

    most = int(np.linalg.matrix_rank(columns, tol))
    if are_independent(most):
        return most
    return next(
        (size - 1 for size in range(2, most) if not are_independent(size)), max(most - 1, 1)
    )


def kruskal_check(factors: Sequence[ArrayLike], tol: float = 1e-6) -> Uniqueness:
    """Whether these factor matrices, one a mode, meet Kruskal's condition.

    Unit columns count as independent if their least singular value is above ``tol``.

    Examples
    --------
    >>> kruskal_check([np.eye(2)] * 3)
    Uniqueness(kruskal_ranks=(2, 2, 2), needed=6, is_unique=True)
    >>> kruskal_check([np.eye(2), np.eye(2), np.ones((2, 2))])
    Uniqueness(kruskal_ranks=(2, 2, 1), needed=6, is_unique=False)
    """
    matrices = checked_factors(factors)
    tol = number_between(tol, "tol", 0, 1)
    ranks, rank = tuple(_kruskal_rank(each, tol) for each in matrices), matrices[0].shape[1]
    needed = 2 * rank + len(ranks) - 1
    # One outer product is always unique, although it can never meet the condition.
    return Uniqueness(ranks, needed, min(ranks) > 0 and (rank == 1 or sum(ranks) >= needed))


def checked_factors(factors: Sequence[ArrayLike]) -> list[Floats]:
    """Two or more matrices with the same number of columns."""
    matrices = [checked_tensor(each, f"factor {mode}") for mode, each in enumerate(factors)]
    shapes = [matrix.shape for matrix in matrices]
    if len(shapes) < 2 or any(shape[1:] != (shapes[0][1],) for shape in shapes):
        raise ShapeError(
            "the factors must be a matrix for each of two or more modes, all with a column for "
            f"each component; their shapes are {shapes}."
        )
    return matrices
