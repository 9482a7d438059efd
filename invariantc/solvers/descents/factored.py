"""Gradient descent on all blocks at once. For Tucker, the subspaces move on Grassmannians."""

from invariantc.solvers.descents.descent import Direction, Geometry, conjugate_descent
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Objective


def _moved(point: LowRank, direction: Direction, length: float) -> LowRank:
    blocks = [block + length * change for block, change in zip(point.blocks, direction)]
    return point.with_blocks(blocks).normalised()


def _carried(origin: LowRank, direction: Direction, point: LowRank) -> Direction:
    """Normalised blocks change smoothly, so a direction keeps its meaning."""
    return direction


def factored_descent(
    objective: Objective, start: LowRank, most: int, tol: float
) -> Descent[LowRank]:
    """Steps in the blocks of a Tucker or CP tensor, which is never formed."""
    return conjugate_descent(Geometry(_moved, _carried), objective, start, most, tol)
