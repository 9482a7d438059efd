"""What the descents share: the loop, the line search, and conjugate directions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.alternating import alternate
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective, Point
from invariantc.solvers.rows import least_squares_columns

Solver = Callable[[Objective, Point, int, float], Descent[Point]]
"""Takes an objective, a start, the most iterations, and the relative fall at which to stop."""

Step = Callable[[Iterate[LowRank]], Iterate[LowRank]]
Direction = list[Floats]
"""A change of each block of a point."""

_LINE_TRIALS = 12  # each may shorten the step tenfold, after which only rounding is left
_NEAR_VERTEX = 0.3  # of the length; a step this near a parabola's vertex gains over 80% of its fall
_MOST_RESCALING = 10  # of the length by one parabola, which is a poor model further away


def repeated(
    step: Step, first: Iterate[LowRank], floor: float, max_iter: int, tol: float
) -> Descent[LowRank]:
    """Take steps until one lowers the loss by less than the part ``tol`` of the misfit."""
    current = first
    for iteration in range(1, max_iter + 1):
        before, after = current, step(current)
        current = after if after.loss <= before.loss else before
        if not before.loss - current.loss > tol * current.misfit + floor:
            return Descent(current, iteration, True)
    return Descent(current, max_iter, False)


def with_momentum(
    sweep: Callable[[list[Floats]], tuple[list[Floats], Iterate[Point]]],
    start: Sequence[Floats],
    floor: float,
    max_iter: int,
    tol: float,
) -> Descent[Point]:
    """The same with Nesterov's momentum, which is restarted whenever the loss stops falling."""
    best: list[Iterate[Point]] = []

    def tracked(blocks: list[Floats]) -> tuple[list[Floats], float]:
        blocks, reached = sweep(blocks)
        if not best or reached.loss < best[0].loss:
            best[:] = [reached]
        return blocks, reached.loss

    found = alternate(tracked, start, max_iter, tol, floor, True, lambda: best[0].misfit)
    return Descent(best[0], found.iterations, found.converged)


class LineSearch:
    """A line search by quadratic interpolation, which begins with the last length it accepted."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._length = 1 / (objective.typical_curvature() + objective.alpha)

    def __call__(
        self, origin: Iterate[LowRank], move: Callable[[float], LowRank], fall: float
    ) -> Iterate[LowRank]:
        """The best point found on a curve along which the loss first falls at the rate ``fall``."""
        best, length = origin, self._length
        for trial in range(_LINE_TRIALS if fall > 0 else 0):
            reached = self._objective.at(move(length))
            bend = reached.loss - origin.loss + fall * length
            vertex = fall * length / (2 * bend) if bend > 0 else np.inf
            ratio = np.clip(vertex, 1 / _MOST_RESCALING, _MOST_RESCALING)
            if reached.loss < best.loss:
                best, self._length = reached, length
            if best is not origin and (trial or abs(ratio - 1) < _NEAR_VERTEX):
                break
            length *= float(ratio)
        return best


def derivative_along(partials: Sequence[Floats], direction: Direction) -> float:
    """The derivative along a direction."""
    return sum(float(np.vdot(first, second)) for first, second in zip(partials, direction))


def scaled_gradient(point: LowRank, partials: Sequence[Floats]) -> Direction:
    """The gradient in the metric in which a block's change has the norm of the tensor's change.

    Weak components then move as fast as strong ones. For Tucker this is the projection on the
    tangent space: the core takes what lies within the subspaces, and they only turn.
    """
    direction = list(partials)
    for mode, factor in enumerate(point.factors):
        own = partials[mode]
        if point.layout.has_core:
            own = own - factor @ (factor.T @ own)
        direction[mode] = least_squares_columns(own, point.metric(mode), np.zeros_like(own))
    return direction


@dataclass(frozen=True)
class Geometry:
    """The two operations that a descent on a manifold needs. A direction is an array a block.

    Parameters
    ----------
    retract
        ``retract(point, direction, length)`` is the point that such a step leads to.
    transport
        ``transport(origin, direction, point)`` is a direction at ``origin`` as one at ``point``.
    """

    retract: Callable[[LowRank, Direction, float], LowRank]
    transport: Callable[[LowRank, Direction, LowRank], Direction]


def conjugate_descent(
    geometry: Geometry, objective: Objective, start: LowRank, max_iter: int, tol: float
) -> Descent[LowRank]:
    """Nonlinear conjugate gradients on a manifold, with Polak and Ribière's coefficient.

    It stops after ``max_iter`` steps, or when one gains under the part ``tol`` of the misfit.
    """
    search = LineSearch(objective)
    previous: tuple[LowRank, Direction, Direction, float] | None = None

    def step(current: Iterate[LowRank]) -> Iterate[LowRank]:
        nonlocal previous
        point, partials = current.point, objective.partials(current)
        direction = gradient = scaled_gradient(point, partials)
        squared_norm = derivative_along(partials, gradient)
        if previous:
            origin, old_gradient, old_direction, old_squared_norm = previous
            with_old = derivative_along(partials, geometry.transport(origin, old_gradient, point))
            beta = max(squared_norm - with_old, 0) / old_squared_norm
            transported = geometry.transport(origin, old_direction, point)
            conjugate = [new + beta * old for new, old in zip(gradient, transported)]
            if derivative_along(partials, conjugate) > squared_norm / 2:
                direction = conjugate
        previous = point, gradient, direction, squared_norm
        fall = derivative_along(partials, direction)
        return search(current, lambda length: geometry.retract(point, direction, -length), fall)

    return repeated(step, objective.at(start.normalised()), objective.floor, max_iter, tol)
