"""Fits to part of the data, judged on the rest, along a path of falling penalties."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import ceil
from typing import Generic

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.descents.descent import Solver
from invariantc.solvers.descents.families import Binomial
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective, Point

_MOST_FOLDS = 5
_ENOUGH_HELD = 1000
_MOST_HELD = 20_000
_FEW_TARGETS = 200  # below this a fold holds a fifth of them, and from it a tenth
_STEADY_FOLD = 20
_EXACT = 1e4  # times the loss that rounding explains
_TRIAL_TOLERANCE = 1e-3
_FIRST_BATCH = 2
_PROGRESS = 0.98
_RATIO = 4
_NOTABLE = 0.999
_PATIENCE = 2
_DEPTH = 1e-8


@dataclass(frozen=True)
class Trial(Generic[Point]):
    """A tensor for each fold at one penalty, and their misfit on held-out and on fitted targets."""

    points: list[Point]
    alpha: float
    error: float
    training: float


@dataclass(frozen=True)
class Schedule(Generic[Point]):
    """How to walk a path.

    Attributes
    ----------
    alpha
        Where the path ends, or ``None`` to choose.
    is_convex
        The penalty is a norm. It must then fall slowly, and never to zero.
    """

    solver: Solver[Point]
    alpha: float | None
    iterations: int
    is_convex: bool = False


class Folds:
    """Splits of an objective's targets. The more there are, the smaller the part held out.

    Attributes
    ----------
    objectives
        For each fold, the objective with zero weight on what is held out.
    held_count
        The targets that are held out by some fold.
    baseline
        The held-out misfit without a tensor.
    """

    def __init__(self, objective: Objective, random: np.random.Generator) -> None:
        count = len(objective.targets)
        parts = max(10, count // _MOST_HELD) if count >= _FEW_TARGETS else min(_MOST_FOLDS, count)
        order = random.permutation(count)
        if isinstance(objective.family, Binomial):  # each fold gets its share of each class
            order = order[np.argsort(objective.targets[order], kind="stable")]
        folds = min(_MOST_FOLDS, parts, ceil(_ENOUGH_HELD * parts / count))
        self.whole, self.objectives = objective, []
        self._held = [order[fold::parts].copy() for fold in range(folds)]
        self.held_count = sum(map(len, self._held))
        for held in self._held:
            weights = np.full(count, 1 / (count - len(held)))
            weights[held] = 0
            self.objectives.append(replace(objective, weights=weights))
        constants = [each.at_constant(each.anchor).predictor for each in self.objectives]
        self.baseline = self._average(list(map(self._error, range(folds), constants)))

    def _error(self, fold: int, predictor: Floats) -> float:
        held, whole = self._held[fold], self.whole
        return float(whole.family.losses(whole.targets[held], predictor[held]).mean())

    def _average(self, errors: list[float]) -> float:
        least = _EXACT * self.whole.floor
        if not self.whole.family.is_quadratic or len(self._held[0]) < _STEADY_FOLD:
            return least if np.median(errors) <= least else max(float(np.mean(errors)), least)
        # A fold that is stuck in a poor minimum must not outvote those that found the signal.
        return least if min(errors) <= least else float(np.exp(np.mean(np.log(errors))))

    def is_exact(self, trial: Trial[Point]) -> bool:
        """Whether it predicts held-out targets to within rounding."""
        return trial.error <= _EXACT * self.whole.floor

    def error_of(self, points: list[LowRank]) -> float:
        """The held-out misfit of a tensor for each fold, as they are."""
        predictors = (each.at(point).predictor for each, point in zip(self.objectives, points))
        return self._average([self._error(fold, each) for fold, each in enumerate(predictors)])

    def _rough_fit(
        self, schedule: Schedule[Point], objective: Objective, fold: int, start: Point
    ) -> Iterate[Point]:
        """One large fold tells surely when further iterations only overfit, and so ends them."""
        if len(self._held) > 1 or schedule.is_convex:
            return schedule.solver(objective, start, schedule.iterations, _TRIAL_TOLERANCE).last
        error, done, batch = np.inf, 0, _FIRST_BATCH
        while True:
            batch = min(batch, schedule.iterations - done)
            found = schedule.solver(objective, start, batch, _TRIAL_TOLERANCE)
            before, error = error, self._error(fold, found.last.predictor)
            start, done = found.last.point, done + batch
            if found.converged or done == schedule.iterations or error > _PROGRESS * before:
                return found.last
            batch = max(done // 2, 1)

    def trial(self, schedule: Schedule[Point], starts: list[Point], alpha: float) -> Trial[Point]:
        """A rough fit of each fold."""
        points, errors, misfits = [], [], []
        for fold, (objective, start) in enumerate(zip(self.objectives, starts)):
            last = self._rough_fit(schedule, replace(objective, alpha=alpha), fold, start)
            points.append(last.point)
            errors.append(self._error(fold, last.predictor))
            misfits.append(last.misfit)
        return Trial(points, alpha, self._average(errors), self._average(misfits))

    def path(self, schedule: Schedule[Point], starts: list[Point], top: float) -> Trial[Point]:
        """The best fit as the penalty falls from ``top``, each begun where the last one ended.

        Even if the penalty is given, a path leads to it: strong ones have fewer poor minima.
        """
        end = schedule.alpha or 0.0
        can_vanish = self.whole.family.is_quadratic and not schedule.is_convex
        best = last = self.trial(schedule, starts, max(top, end))
        ratio, failures = float(_RATIO), 0
        while last.alpha > end and (schedule.alpha is not None or failures < _PATIENCE):
            alpha = max(last.alpha / ratio, end)
            if alpha < _DEPTH * top or self.is_exact(last):
                if schedule.alpha is None and not can_vanish:
                    break
                alpha = end
            before, last = last, self.trial(schedule, last.points, alpha)
            failures = 0 if last.error < _NOTABLE * min(best.error, before.error) else failures + 1
            if last.training > _NOTABLE * before.training:  # the penalty no longer matters
                failures = _PATIENCE
            if schedule.alpha is not None or last.error <= best.error:
                best = last
            if can_vanish:  # while the error is nearly all the penalty's bias, hurry
                ratio = max(_RATIO, before.error / last.error)
        return best

    def refitted(
        self, schedule: Schedule[Point], trial: Trial[Point], most: int, tol: float
    ) -> Descent[Point]:
        """The fit to all targets, from the most promising fold."""
        objective, start = replace(self.whole, alpha=trial.alpha), trial.points[0]
        if len(trial.points) > 1 and not schedule.is_convex:
            rough = (
                schedule.solver(objective, point, schedule.iterations, _TRIAL_TOLERANCE).last
                for point in trial.points
            )
            start = min(rough, key=lambda last: last.loss).point
        return schedule.solver(objective, start, most, tol)
