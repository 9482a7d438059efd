"""Projected gradient descent: a step among all tensors, and then back to low rank."""

from invariantc.solvers.descents.descent import (
    LineSearch,
    derivative_along,
    repeated,
    scaled_gradient,
)
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective


def projected_descent(
    objective: Objective, start: LowRank, max_iter: int, tol: float
) -> Descent[LowRank]:
    """Projected gradient descent, by the HOSVD for Tucker and by a few sweeps of ALS for CP.

    Each step forms the whole tensor. It stops as :func:`conjugate_descent` does.
    """
    search = LineSearch(objective)

    def step(current: Iterate[LowRank]) -> Iterate[LowRank]:
        point, tensor = current.point, current.point.form()
        gradient = objective.dense_adjoint(objective.slopes(current.predictor))
        gradient = gradient + objective.alpha * (tensor - objective.anchor)
        partials = [point.gradient(gradient, block) for block in range(len(point.blocks))]
        fall = derivative_along(partials, scaled_gradient(point, partials))
        return search(current, lambda length: point.nearest_to(tensor - length * gradient), fall)

    return repeated(step, objective.at(start.normalised()), objective.floor, max_iter, tol)
