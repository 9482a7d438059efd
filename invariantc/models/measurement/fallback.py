"""Stacking a fit of low rank with ridge regression, which is the model of full rank."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.measurement.held_out import Folds
from invariantc.models.measurement.responses import RegressionObjective
from invariantc.models.measurement.ridge import PrincipalFeatures
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Objective

_FIRST_PENALTY = 100  # times the largest curvature, which leaves 1% of any coefficient
_LAST_PENALTY = 1e-4  # of the least curvature; classes that separate still gain that far down
_PATH_RATIO = 2  # between penalties; the error changes by about 1% within such a step of the best
_OVERFITTED = 1.5  # times the least error; a smaller rise may come before a weak direction's gain
_FOLD_STEPS, _FOLD_TOLERANCE = (
    10,
    1e-3,
)  # of Newton's method, which starts at the last penalty's fit
_WEIGHTS = np.linspace(0, 1, 21)  # held-out samples cannot tell finer steps apart


@dataclass(frozen=True)
class RidgeTrial:
    """Ridge regression at the penalty that predicts best, and its predictor in each fold."""

    features: PrincipalFeatures
    alpha: float
    predictors: list[Floats]
    error: float

    @classmethod
    def of(cls, folds: Folds, alpha: float | None) -> RidgeTrial:
        """``alpha`` is the penalty, or ``None`` to choose."""
        whole = cast(RegressionObjective, folds.whole)
        features = PrincipalFeatures.of(whole, whole.samples.reshape(len(whole.samples), -1))
        parts = [
            PrincipalFeatures.of(cast(RegressionObjective, each), features.scores)
            for each in folds.objectives
        ]
        curvature = np.max(whole.curvatures(whole.at_constant().predictor).sum(axis=0))
        ends = curvature * features.variances[[-1, 0]] * [_FIRST_PENALTY, _LAST_PENALTY]
        path = np.exp(np.arange(*np.log(ends), -np.log(_PATH_RATIO)))
        if alpha is not None:
            path = np.append(path[path > alpha], alpha)
        points, trials = [part.zero() for part in parts], list[RidgeTrial]()
        for penalty in map(float, path):
            fits = [
                part.fitted(point, penalty, _FOLD_STEPS, _FOLD_TOLERANCE).last
                for part, point in zip(parts, points)
            ]
            points, predictors = [fit.point for fit in fits], [fit.predictor for fit in fits]
            error = folds.error(predictors)
            trials.append(cls(features, penalty, predictors, error))
            if alpha is None and error > _OVERFITTED * min(trial.error for trial in trials):
                break
        return trials[-1] if alpha is not None else min(trials, key=lambda trial: trial.error)

    def refitted(self, max_iter: int, tol: float) -> Descent[Floats]:
        """The fit to all samples."""
        features, whole = self.features, self.features.objective
        found = features.fitted(features.zero(), self.alpha, max_iter, tol)
        tensor = (features.axes @ found.last.point).T.reshape(whole.shape)
        return replace(found, last=whole.penalised(tensor, whole.measure_dense(tensor)))


def ridge_weight(folds: Folds, low_rank: list[Floats], ridge: list[Floats]) -> tuple[float, float]:
    """The weight of ridge regression in the mean of two fits, and the held-out error with it.

    It is the weight that predicts best, unless one fit alone is within a standard error of that.
    Ridge regression is asked first, since the search for a rank flatters the other's error.
    """

    def mixed(weight: float) -> list[Floats]:
        return [(1 - weight) * first + weight * second for first, second in zip(low_rank, ridge)]

    best = float(min(_WEIGHTS, key=lambda weight: folds.error(mixed(weight))))
    for alone in 1.0, 0.0:
        if not folds.is_clearly_better(mixed(best), mixed(alone)):
            return alone, folds.error(mixed(alone))
    return best, folds.error(mixed(best))


def stacked(
    objective: Objective, weight: float, low_rank: Descent[LowRank], ridge: Descent[Floats]
) -> Descent[Floats]:
    """The weighted mean of two fits, with the intercept that suits it."""
    tensor = (1 - weight) * low_rank.last.point.form() + weight * ridge.last.point
    last = objective.assess(tensor, objective.measure_dense(tensor), 0.0)
    return Descent(last, low_rank.iterations, low_rank.converged and ridge.converged)
