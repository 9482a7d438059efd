"""Riemannian gradient descent on the manifold of tensors of one multilinear rank."""

import numpy as np

from invariantc.solvers.descents.descent import (
    Direction,
    Geometry,
    conjugate_descent,
    scaled_gradient,
)
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Objective


def _tangent(point: LowRank, direction: Direction, length: float = 1, own: float = 0) -> LowRank:
    """``own`` times the point plus ``length`` times the direction: a tensor of twice the rank."""
    ranks, core = point.ranks, point.blocks[-1]
    wide, corner = np.zeros([2 * rank for rank in ranks]), [slice(rank) for rank in ranks]
    wide[tuple(corner)] = own * core + length * direction[-1]
    for mode, rank in enumerate(ranks):
        wide[*corner[:mode], rank:, *corner[mode + 1 :]] = core
    factors = [np.hstack([old, length * turn]) for old, turn in zip(point.factors, direction)]
    return point.with_blocks([*factors, wide])


def retracted(point: LowRank, direction: Direction, length: float) -> LowRank:
    """The HOSVD of the point plus the step, which needs only their small core."""
    return _tangent(point, direction, length, own=1).truncated(point.ranks)


def _transported(origin: LowRank, direction: Direction, point: LowRank) -> Direction:
    tangent = _tangent(origin, direction)
    return scaled_gradient(
        point, [point.gradient(tangent, block) for block in range(len(point.blocks))]
    )


def riemannian_descent(
    objective: Objective, start: LowRank, max_iter: int, tol: float
) -> Descent[LowRank]:
    """Riemannian conjugate gradients for a Tucker tensor, with the HOSVD as the retraction.

    The tensor is never formed. It stops as :func:`conjugate_descent` does.
    """
    return conjugate_descent(Geometry(retracted, _transported), objective, start, max_iter, tol)
