"""Alternating minimisation of an objective over the blocks of a Tucker or CP tensor."""

from dataclasses import replace

from invariantc.arrays import Floats
from invariantc.solvers.descents.descent import repeated, with_momentum
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective

_PLAIN_SWEEPS = 6  # momentum only slows down a descent that needs no more than these


def blockwise_descent(
    objective: Objective, start: LowRank, max_iter: int, tol: float
) -> Descent[LowRank]:
    """Alternating minimisation: replace each block in turn by the best one given the others.

    It stops after ``max_iter`` sweeps, or at one that gains less than the part ``tol`` of the
    misfit. From the seventh sweep on it uses momentum.
    """

    def swept(point: LowRank) -> Iterate[LowRank]:
        for block in range(len(point.blocks)):
            point = point.with_block(block, objective.best_block(point, block)).normalised(block)
        return objective.at(point)

    def from_blocks(blocks: list[Floats]) -> tuple[list[Floats], Iterate[LowRank]]:
        reached = swept(start.with_blocks(blocks).normalised())
        return reached.point.blocks, reached

    floor, plain = objective.floor, min(max_iter, _PLAIN_SWEEPS)
    first = objective.at(start.normalised())
    found = repeated(lambda at: swept(at.point), first, floor, plain, tol)
    if found.converged or max_iter == plain:
        return found
    found = with_momentum(from_blocks, found.last.point.blocks, floor, max_iter - plain, tol)
    return replace(found, iterations=plain + found.iterations)
