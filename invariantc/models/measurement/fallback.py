"""Stacking a fit of low rank with ridge regression, which is the model of full rank."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, cast

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.measurement.held_out import FOLD_TOLERANCE, Folds, Trial
from invariantc.models.measurement.responses import RegressionObjective
from invariantc.models.measurement.ridge import PrincipalFeatures
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective, formed

_FIRST_PENALTY = 100  # times the largest curvature, which leaves 1% of any coefficient
_LAST_PENALTY = 1e-4  # of the least curvature; classes that separate still gain that far down
_RIDGE_RATIO = 2  # between penalties; near the best, such a step changes the error by about 1%
_PAST_THE_BEST = 1.5  # times the least error; less may come before a weak direction's gain
_SEPARATED = 2e-3  # of a constant's misfit; from there a weaker penalty only scales the log-odds
_FOLD_STEPS = 10  # of Newton's method, which starts at the last penalty's fit and needs about two
_TEMPERING = 2 ** -np.arange(0, 6, 0.5)  # factors of log-odds; the last leaves next to nothing
_WEIGHT_STEPS = 20  # from 0 to 1; held-out samples cannot tell finer ones apart
_TOLERATED_RISE = 0.02  # of the error, for the few parameters of a low rank; chance gives as much

_error = attrgetter("error")


@dataclass(frozen=True)
class RidgeTrial:
    """Ridge regression at one penalty, with its predictor in each fold and their held-out error.

    Attributes
    ----------
    scale
        What the fitted predictor is multiplied by. With many entries, the weak penalty that best
        separates classes is far too sure of them, and the deviance would reject it for that alone.
        This temperature scaling mends the probabilities and changes no predicted class.
    """

    features: PrincipalFeatures
    alpha: float
    scale: float
    predictors: list[Floats]
    error: float

    @classmethod
    def best(cls, folds: Folds, alpha: float | None) -> RidgeTrial:
        """At the penalty ``alpha``, or without one at the penalty and scale that predict best."""
        whole = cast(RegressionObjective, folds.whole)
        features = PrincipalFeatures.of(whole, whole.samples.reshape(len(whole.samples), -1))
        parts = [
            PrincipalFeatures.of(cast(RegressionObjective, each), features.scores)
            for each in folds.objectives
        ]
        curvature = np.max(whole.curvatures(whole.at_constant().predictor).sum(axis=0))
        ends = curvature * features.variances[[-1, 0]] * [_FIRST_PENALTY, _LAST_PENALTY]
        path = np.exp(np.arange(np.log(ends[0]), np.log(ends[1]), -np.log(_RIDGE_RATIO)))
        if alpha is not None:
            path = np.append(path[path > alpha], alpha)
        scales = _TEMPERING if whole.family.is_categorical and alpha is None else [1.0]
        points, trials = [part.zero() for part in parts], list[RidgeTrial]()
        for penalty in map(float, path):
            fits = [
                part.fitted(point, penalty, _FOLD_STEPS, FOLD_TOLERANCE).last
                for part, point in zip(parts, points)
            ]
            points, tempered = [fit.point for fit in fits], []
            for scale in map(float, scales):
                predictors = [scale * fit.predictor for fit in fits]
                tempered.append(cls(features, penalty, scale, predictors, folds.error(predictors)))
            trials.append(min(tempered, key=_error))
            is_overfitted = trials[-1].error > _PAST_THE_BEST * min(map(_error, trials))
            is_separated = max(fit.misfit for fit in fits) < _SEPARATED * folds.baseline
            if alpha is None and (is_overfitted or (is_separated and whole.family.is_categorical)):
                break
        return min(trials, key=_error) if alpha is None else trials[-1]

    def refitted(self, max_iter: int, tol: float) -> Descent[Floats]:
        """The fit to all samples."""
        features, whole = self.features, self.features.objective
        found = features.fitted(features.zero(), self.alpha, max_iter, tol)
        tensor = (features.axes @ found.last.point).T.reshape(whole.shape)
        last = whole.assess(tensor, whole.measure_dense(tensor), 0.0)
        return _combined(whole, [(self.scale, Descent(last, found.iterations, found.converged))])


def _ridge_weight(folds: Folds, low_rank: list[Floats], ridge: list[Floats]) -> tuple[float, float]:
    """The weight of ridge regression in the mean of two fits, and the held-out error with it.

    It is the weight that predicts best, unless the heavier fit alone is within a standard error
    of that. The search for a rank flatters the held-out error, so the fit of low rank can be the
    heavier only if it is surely no worse than the other.
    """

    def mixed(weight: float) -> list[Floats]:
        return [(1 - weight) * first + weight * second for first, second in zip(low_rank, ridge)]

    is_sound = folds.sure_gain(low_rank, ridge) > -_TOLERATED_RISE
    steps = range(0 if is_sound else _WEIGHT_STEPS // 2, _WEIGHT_STEPS + 1)
    best = min((step / _WEIGHT_STEPS for step in steps), key=lambda w: folds.error(mixed(w)))
    alone = float(best > 1 / 2)
    if (alone or is_sound) and folds.sure_gain(mixed(best), mixed(alone)) <= 0:
        best = alone
    return best, folds.error(mixed(best))


def _combined(objective: Objective, terms: list[tuple[float, Descent[Any]]]) -> Descent[Floats]:
    """A weighted sum of fits, intercepts included, with the iterations of the first."""
    tensor = np.asarray(sum(weight * formed(fit.last.point) for weight, fit in terms))
    predictor = np.asarray(sum(weight * fit.last.predictor for weight, fit in terms))
    intercept = sum(weight * fit.last.intercept for weight, fit in terms)
    misfit = objective.misfit(predictor)
    last = Iterate(tensor, predictor, intercept, misfit, misfit)
    return Descent(last, terms[0][1].iterations, all(fit.converged for _, fit in terms))


class Fallback:
    """Ridge regression on some folds, to be mixed with a fit of low rank to the same ones.

    Attributes
    ----------
    weight
        That of ridge regression in the last mixture.
    """

    def __init__(self, folds: Folds, alpha: float | None, max_iter: int, tol: float) -> None:
        self._folds, self._stopping = folds, (max_iter, tol)
        self.ridge, self.weight = RidgeTrial.best(folds, alpha), 0.0

    def stacked(
        self, trial: Trial[LowRank], refit: Callable[[], Descent[LowRank]]
    ) -> tuple[Trial[LowRank], Descent[Any]]:
        """The trial with the mixture's error, and the mixture of the fits to all samples."""
        folds, ridge = self._folds, self.ridge
        self.weight, error = _ridge_weight(folds, folds.predictors(trial.points), ridge.predictors)
        if not self.weight:
            return trial, refit()
        found = ridge.refitted(*self._stopping)
        if self.weight == 1:
            return replace(trial, alpha=ridge.alpha, error=error), found
        found = _combined(folds.whole, [(1 - self.weight, refit()), (self.weight, found)])
        return replace(trial, error=error), found
