"""Cross-validation along a regularisation path, with warm starts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of
from invariantc.solvers.descents.descent import Solver
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.descents.objective import Descent, Iterate, Objective, Point

Indices = NDArray[np.intp]

_MOST_FOLDS = 5  # as is usual in cross-validation; each costs a fit
_ENOUGH_HELD = 1000  # targets over all folds, at which an error is known to sqrt(2/1000), or 4%
_MOST_HELD = 20_000  # targets in one fold, for 1%; more would only be lost to the fit
_FEW_TARGETS = 200  # below this a fold holds a fifth of them, and from it a tenth
_STEADY_FOLD = 20  # targets; a smaller fold's error can be near zero by luck
_EXACT_LOSS = 1e4  # times the loss that rounding explains: two digits of the predictions
FOLD_TOLERANCE = 1e-3  # a fold's fit only has to rank penalties and ranks
_FIRST_BATCH = 2  # iterations before early stopping first looks; later ones add half of all so far
_STILL_LEARNING = 0.98  # of the held-out error before a batch; a smaller gain is not worth the next
_PATH_RATIO = 4  # between penalties; a finer path costs fits, and a coarser one skips the best
_PATH_GAIN = 0.999  # of an error; a change of less than this is within the tolerance of a fold
_PATH_PATIENCE = 2  # penalties that bring no gain, since one may fail by chance
_PATH_DEPTH = 1e-8  # of the first penalty; its squared bias is then at float64's rounding


@dataclass(frozen=True)
class Trial(Generic[Point]):
    """A tensor for each fold at one penalty, and their misfit on held-out and on fitted targets."""

    points: list[Point]
    alpha: float
    error: float
    training: float


@dataclass(frozen=True)
class PathOptions(Generic[Point]):
    """The solver of a regularisation path, and the most iterations for each fit on it.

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


def _shuffled(objective: Objective, groups: Indices | None) -> Indices:
    """The groups, or else the targets, in random order. Classes are put side by side."""
    targets = objective.targets
    order = objective.context.random.permutation(
        len(targets) if groups is None else groups.max() + 1
    )
    if not objective.family.is_categorical:
        return order
    classes = targets if targets.ndim == 1 else targets.argmax(axis=1)
    if groups is not None:
        classes = np.bincount(groups, classes) / np.bincount(groups)
    return order[np.argsort(classes[order], kind="stable")]


class Folds:
    """Splits of an objective's targets. The more there are, the smaller the part held out.

    ``groups`` numbers each target's group from 0, and no group is split. Each fold gets its
    share of each class.

    Attributes
    ----------
    objectives
        For each fold, the objective with zero weight on what is held out.
    held_count
        The targets that are held out by some fold, or as many independent ones as they are worth.
    baseline
        The held-out misfit without a tensor.
    """

    def __init__(self, objective: Objective, groups: Indices | None = None) -> None:
        count = len(order := _shuffled(objective, groups))
        parts = max(10, count // _MOST_HELD) if count >= _FEW_TARGETS else min(_MOST_FOLDS, count)
        folds = min(_MOST_FOLDS, parts, ceil(_ENOUGH_HELD * parts / count))
        self.whole, self.objectives, self._groups = objective, [], groups
        self._held = [order[fold::parts].copy() for fold in range(folds)]
        if groups is not None:
            self._held = [np.flatnonzero(np.isin(groups, held)) for held in self._held]
        effect = self._design_effect()
        self.held_count = sum(map(len, self._held)) / effect
        self._is_steady = len(self._held[0]) / effect >= _STEADY_FOLD
        for held in self._held:
            weights = np.full(len(objective.targets), 1 / (len(objective.targets) - len(held)))
            weights[held] = 0
            self.objectives.append(replace(objective, weights=weights))
        constants = [each.at_constant(each.anchor).predictor for each in self.objectives]
        self.baseline = self.error(constants)

    @property
    def has_groups(self) -> bool:
        """Whether some targets are not independent."""
        return self._groups is not None

    def _design_effect(self) -> float:
        """Kish's: the factor by which likeness within groups raises the variance of a mean."""
        if self._groups is None:
            return 1.0
        targets = self.whole.targets.reshape(len(self._groups), -1)
        deviations = targets - targets.mean(axis=0)
        totals = np.array([np.bincount(self._groups, each) for each in deviations.T], float)
        return max(energy_of(totals) / (energy_of(deviations) or 1.0), 1.0)

    def _losses(self, fold: int, predictor: Floats) -> Floats:
        held, whole = self._held[fold], self.whole
        losses = whole.family.losses(whole.targets[held], predictor[held])
        if whole.family.is_categorical:
            # No fit can predict a class that its fold lacks, so every fit counts as a coin's toss.
            rates = self.objectives[fold].weights @ whole.targets
            losses[np.abs(whole.targets[held] - rates) > 1 - FIT_ROUNDING] = np.log(2)
        return losses if losses.ndim == 1 else losses.sum(axis=1)

    def _error(self, fold: int, predictor: Floats) -> float:
        return float(self._losses(fold, predictor).mean())

    def error(self, predictors: Iterable[Floats]) -> float:
        """The held-out misfit of a predictor for each fold."""
        return self._average([self._error(fold, each) for fold, each in enumerate(predictors)])

    def sure_gain(self, first: list[Floats], second: list[Floats]) -> float:
        """The logarithm of the second's error over the first's, less its standard error."""
        relative = []
        for predictors in first, second:
            losses = np.concatenate([self._losses(*pair) for pair in enumerate(predictors)])
            relative.append(losses / (losses.sum() or 1.0))
        differences = relative[0] - relative[1]
        if self._groups is not None:
            differences = np.bincount(self._groups[np.concatenate(self._held)], differences)
        return float(np.log(self.error(second) / self.error(first)) - np.linalg.norm(differences))

    def _average(self, errors: list[float]) -> float:
        least = _EXACT_LOSS * self.whole.floor
        if not (self.whole.family.is_quadratic and self._is_steady):
            return least if np.median(errors) <= least else max(float(np.mean(errors)), least)
        # A fold that is stuck in a poor minimum must not outvote those that found the signal.
        return least if min(errors) <= least else float(np.exp(np.mean(np.log(errors))))

    def predictors(self, points: list[LowRank]) -> list[Floats]:
        """Of all targets, from a tensor for each fold."""
        return [each.at(point).predictor for each, point in zip(self.objectives, points)]

    def is_exact(self, trial: Trial[Point]) -> bool:
        """Whether it predicts held-out targets to within rounding."""
        return trial.error <= _EXACT_LOSS * self.whole.floor

    def error_of(self, points: list[LowRank]) -> float:
        """The held-out misfit of a tensor for each fold, as they are."""
        return self.error(self.predictors(points))

    def _rough_fit(
        self, options: PathOptions[Point], objective: Objective, fold: int, start: Point
    ) -> Iterate[Point]:
        """With early stopping if there is one fold: that is large enough to show overfitting."""
        if len(self._held) > 1 or options.is_convex:
            return options.solver(objective, start, options.iterations, FOLD_TOLERANCE).last
        error, done, batch = np.inf, 0, _FIRST_BATCH
        while True:
            batch = min(batch, options.iterations - done)
            found = options.solver(objective, start, batch, FOLD_TOLERANCE)
            before, error = error, self._error(fold, found.last.predictor)
            start, done = found.last.point, done + batch
            if found.converged or done == options.iterations or error > _STILL_LEARNING * before:
                return found.last
            batch = max(done // 2, 1)

    def trial(self, options: PathOptions[Point], starts: list[Point], alpha: float) -> Trial[Point]:
        """A rough fit of each fold."""
        points, errors, misfits = [], [], []
        for fold, (objective, start) in enumerate(zip(self.objectives, starts)):
            last = self._rough_fit(options, replace(objective, alpha=alpha), fold, start)
            points.append(last.point)
            errors.append(self._error(fold, last.predictor))
            misfits.append(last.misfit)
        return Trial(points, alpha, self._average(errors), self._average(misfits))

    def path(self, options: PathOptions[Point], starts: list[Point], top: float) -> Trial[Point]:
        """The best fit as the penalty falls from ``top``, each begun where the last one ended.

        Even if the penalty is given, a path leads to it: strong ones have fewer poor minima.
        """
        end = options.alpha or 0.0
        can_vanish = self.whole.family.is_quadratic and not options.is_convex
        best = last = self.trial(options, starts, max(top, end))
        ratio, failures = float(_PATH_RATIO), 0
        while last.alpha > end and (options.alpha is not None or failures < _PATH_PATIENCE):
            alpha = max(last.alpha / ratio, end)
            if alpha < _PATH_DEPTH * top or self.is_exact(last):
                if options.alpha is None and not can_vanish:
                    break
                alpha = end
            before, last = last, self.trial(options, last.points, alpha)
            has_gained = last.error < _PATH_GAIN * min(best.error, before.error)
            failures = 0 if has_gained else failures + 1
            if last.training > _PATH_GAIN * before.training:  # the penalty no longer matters
                failures = _PATH_PATIENCE
            if options.alpha is not None or last.error <= best.error:
                best = last
            if can_vanish:  # while the error is nearly all the penalty's bias, take longer steps
                ratio = max(_PATH_RATIO, before.error / last.error)
        return best

    def refitted(
        self, options: PathOptions[Point], trial: Trial[Point], max_iter: int, tol: float
    ) -> Descent[Point]:
        """The fit to all targets, from the most promising fold."""
        objective, start = replace(self.whole, alpha=trial.alpha), trial.points[0]
        if len(trial.points) > 1 and not options.is_convex:
            rough = (
                options.solver(objective, point, options.iterations, FOLD_TOLERANCE).last
                for point in trial.points
            )
            start = min(rough, key=lambda last: last.loss).point
        return options.solver(objective, start, max_iter, tol)
