"""Projected gradient descent: a step among all tensors, and then back to low rank."""

from invariantc.solvers.descents.descent import LineSearch, paired, repeated, steepest
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective


def projected_descent(
    objective: Objective, start: LowRank, most: int, tol: float
) -> Descent[LowRank]:
    """The projection is the HOSVD for Tucker, and a few sweeps of ALS for CP.

    Each step forms the whole tensor.
    """
    search = LineSearch(objective)

    def step(current: Iterate[LowRank]) -> Iterate[LowRank]:
        point, tensor = current.point, current.point.form()
        gradient = objective.dense_adjoint(objective.slopes(current.predictor))
        gradient = gradient + objective.alpha * (tensor - objective.anchor)
        partials = [point.pull(gradient, block) for block in range(len(point.blocks))]
        fall = paired(partials, steepest(point, partials))
        return search(current, lambda length: point.nearest_to(tensor - length * gradient), fall)

    return repeated(step, objective.at(start.normalised()), objective.floor, most, tol)
