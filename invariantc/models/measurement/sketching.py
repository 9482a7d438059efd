"""Importance sketching (ISLET): regression on the few features that matter near a Tucker tensor."""

import numpy as np

from invariantc.arrays import Floats
from invariantc.errors import InvariantError
from invariantc.models.measurement.responses import RegressionObjective, metric_roots
from invariantc.solvers.descents.descent import repeated
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective
from invariantc.solvers.descents.riemannian import retracted

_SKETCH_HALVINGS = 20  # each costs a retraction, and a millionth of the step would gain nothing


def _sketched_regression(objective: RegressionObjective, point: LowRank) -> list[Floats]:
    """The change of each block that one regression on all their sketches asks for.

    The features are the samples' coordinates in an orthonormal basis of the tangent space: a body
    within all the subspaces, and for each mode an arm that leaves that mode's subspace.
    """
    core, count = point.blocks[-1], len(objective.targets)
    sketches, inverses = [], []
    for mode, basis in enumerate(point.factors):
        inverses.append(metric_roots(point.metric(mode))[1])
        arm = objective.design(point, mode) @ inverses[-1]
        sketches.append(arm - basis @ (basis.T @ arm))
    sketches.append(objective.design(point, core.ndim))
    features = np.hstack([sketch.reshape(count, -1) for sketch in sketches])
    old = np.concatenate([np.zeros(features.shape[1] - core.size), core.ravel()])
    ends = np.cumsum([block.size for block in point.factors])
    *arms, body = np.split(objective.newton_step(features, old) - old, ends)
    turns = []
    for arm, basis, inverse in zip(arms, point.factors, inverses):
        turn = arm.reshape(basis.shape) @ inverse.T
        turns.append(turn - basis @ (basis.T @ turn))
    return [*turns, body.reshape(core.shape)]


def _assembled(point: LowRank, direction: list[Floats]) -> LowRank:
    """The tensor of the point's rank that has the fitted body and, along its sketches, arms."""
    body = point.with_block(len(direction) - 1, point.blocks[-1] + direction[-1])
    factors = []
    for mode, basis in enumerate(point.factors):
        crossed = basis.T @ point.gradient(body, mode)
        factors.append(basis + direction[mode] @ point.metric(mode) @ np.linalg.pinv(crossed))
    return point.with_blocks([*factors, body.blocks[-1]]).normalised()


def importance_sketching(
    objective: Objective, start: LowRank, max_iter: int, tol: float
) -> Descent[LowRank]:
    """One iteration is ISLET with the start's subspaces. The next sketches along its result."""
    if not isinstance(objective, RegressionObjective):
        raise InvariantError("importance sketching is a method for regression.")

    def step(current: Iterate[LowRank]) -> Iterate[LowRank]:
        direction = _sketched_regression(objective, current.point)
        reached = objective.at(_assembled(current.point, direction))
        for halvings in range(1, _SKETCH_HALVINGS):  # poor sketches overshoot
            if reached.loss <= current.loss:
                break
            reached = objective.at(retracted(current.point, direction, 0.5**halvings))
        return reached

    return repeated(step, objective.at(start.normalised()), objective.floor, max_iter, tol)
