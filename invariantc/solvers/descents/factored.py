"""Gradient descent on all blocks at once. For Tucker, the subspaces move on Grassmannians."""

from invariantc.solvers.descents.descent import Direction, Geometry, conjugate_descent
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Objective


def _retracted(point: LowRank, direction: Direction, length: float) -> LowRank:
    blocks = [block + length * change for block, change in zip(point.blocks, direction)]
    return point.with_blocks(blocks).normalised()


def _transported(origin: LowRank, direction: Direction, point: LowRank) -> Direction:
    """Normalised blocks change smoothly, so a direction keeps its meaning."""
    return direction


def factored_descent(
    objective: Objective, start: LowRank, max_iter: int, tol: float
) -> Descent[LowRank]:
    """Conjugate gradients on all blocks of a Tucker or CP tensor, which is never formed.

    It stops as :func:`conjugate_descent` does.
    """
    return conjugate_descent(Geometry(_retracted, _transported), objective, start, max_iter, tol)
