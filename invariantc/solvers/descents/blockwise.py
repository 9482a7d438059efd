"""Alternating minimisation of an objective over the blocks of a Tucker or CP tensor."""

from dataclasses import replace

from invariantc.arrays import Floats
from invariantc.solvers.descents.descent import repeated, with_momentum
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective

# Momentum only slows down a descent that needs no more sweeps than these.
_PLAIN_SWEEPS = 6


def blockwise_descent(
    objective: Objective, start: LowRank, most: int, tol: float
) -> Descent[LowRank]:
    """Replace each block in turn by the best one given the others."""

    def swept(point: LowRank) -> Iterate[LowRank]:
        point = point.normalised()
        for block in range(len(point.blocks)):
            point = point.with_block(block, objective.best_block(point, block)).normalised(block)
        return objective.at(point)

    def from_blocks(blocks: list[Floats]) -> tuple[list[Floats], Iterate[LowRank]]:
        reached = swept(start.with_blocks(blocks))
        return reached.point.blocks, reached

    floor, plain = objective.floor, min(most, _PLAIN_SWEEPS)
    found = repeated(lambda at: swept(at.point), objective.at(start), floor, plain, tol)
    if found.converged or most == plain:
        return found
    found = with_momentum(from_blocks, found.last.point.blocks, floor, most - plain, tol)
    return replace(found, iterations=plain + found.iterations)
