"""What the descents share: the loop, the line search, and conjugate directions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.als import least_squares_columns
from invariantc.solvers.alternating import alternate
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective, Point

Solver = Callable[[Objective, Point, int, float], Descent[Point]]
"""Takes an objective, a start, the most iterations, and the relative fall at which to stop."""

Step = Callable[[Iterate[LowRank]], Iterate[LowRank]]
Direction = list[Floats]
"""A change of each block of a point."""

_TRIALS = 12
_CLOSE = 0.3
_WIDEST = 10


def repeated(
    step: Step, first: Iterate[LowRank], floor: float, most: int, tol: float
) -> Descent[LowRank]:
    """Take steps until one lowers the loss by less than the part ``tol`` of the misfit."""
    current = first
    for iteration in range(1, most + 1):
        before, after = current, step(current)
        current = after if after.loss <= before.loss else before
        if not before.loss - current.loss > tol * current.misfit + floor:
            return Descent(current, iteration, True)
    return Descent(current, most, False)


def with_momentum(
    sweep: Callable[[list[Floats]], tuple[list[Floats], Iterate[Point]]],
    start: Sequence[Floats],
    floor: float,
    most: int,
    tol: float,
) -> Descent[Point]:
    """The same, with each sweep begun further along the last as long as that pays."""
    best: list[Iterate[Point]] = []

    def tracked(blocks: list[Floats]) -> tuple[list[Floats], float]:
        blocks, reached = sweep(blocks)
        if not best or reached.loss < best[0].loss:
            best[:] = [reached]
        return blocks, reached.loss

    found = alternate(tracked, start, most, tol, floor, True, lambda: best[0].misfit)
    return Descent(best[0], found.iterations, found.converged)


class LineSearch:
    """Finds a step's length from parabolas through the loss, beginning with the last length."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._length = 1 / (objective.typical_curvature() + objective.alpha)

    def __call__(
        self, origin: Iterate[LowRank], move: Callable[[float], LowRank], fall: float
    ) -> Iterate[LowRank]:
        """The best point found on a curve along which the loss first sinks at rate ``fall``."""
        best, length = origin, self._length
        for trial in range(_TRIALS if fall > 0 else 0):
            reached = self._objective.at(move(length))
            bend = reached.loss - origin.loss + fall * length
            ratio = (
                np.clip(fall * length / (2 * bend), 1 / _WIDEST, _WIDEST) if bend > 0 else _WIDEST
            )
            if reached.loss < best.loss:
                best, self._length = reached, length
            if best is not origin and (trial or abs(ratio - 1) < _CLOSE):
                break
            length *= float(ratio)
        return best


def paired(partials: Sequence[Floats], direction: Direction) -> float:
    """The derivative along a direction."""
    return sum(float(np.vdot(first, second)) for first, second in zip(partials, direction))


def steepest(point: LowRank, partials: Sequence[Floats]) -> Direction:
    """The gradient, when the length of a change is that of the change in the tensor.

    Weak components then move as fast as strong ones. For Tucker this is the projection on the
    tangent space: the core takes what lies within the subspaces, and they only turn.
    """
    direction = list(partials)
    for mode, factor in enumerate(point.factors):
        pulled = partials[mode]
        if point.layout.has_core:
            pulled = pulled - factor @ (factor.T @ pulled)
        direction[mode] = least_squares_columns(pulled, point.metric(mode), np.zeros_like(pulled))
    return direction


@dataclass(frozen=True)
class Geometry:
    """How to follow a direction for a length, and how to carry one from a point to another."""

    move: Callable[[LowRank, Direction, float], LowRank]
    carry: Callable[[LowRank, Direction, LowRank], Direction]


def conjugate_descent(
    geometry: Geometry, objective: Objective, start: LowRank, most: int, tol: float
) -> Descent[LowRank]:
    """Gradient descent along the conjugate directions of Polak and Ribière."""
    search = LineSearch(objective)
    memory: tuple[LowRank, Direction, Direction, float] | None = None

    def step(current: Iterate[LowRank]) -> Iterate[LowRank]:
        nonlocal memory
        point, partials = current.point, objective.partials(current)
        direction = gradient = steepest(point, partials)
        steepness = paired(partials, gradient)
        if memory:
            origin, old_gradient, old_direction, old_steepness = memory
            repeated_part = paired(partials, geometry.carry(origin, old_gradient, point))
            share = max(steepness - repeated_part, 0) / old_steepness
            carried = geometry.carry(origin, old_direction, point)
            bent = [new + share * old for new, old in zip(gradient, carried)]
            if paired(partials, bent) > steepness / 2:
                direction = bent
        memory = point, gradient, direction, steepness
        fall = paired(partials, direction)
        return search(current, lambda length: geometry.move(point, direction, -length), fall)

    return repeated(step, objective.at(start.normalised()), objective.floor, most, tol)
