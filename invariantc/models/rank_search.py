"""The search for a low-rank fit that predicts held-out data: its starts, and its rank."""

from dataclasses import replace
from math import sqrt

import numpy as np

from invariantc.models.held_out import Folds, Schedule, Trial
from invariantc.models.solvers.growth import grown
from invariantc.models.solvers.low_rank import CPForm, LowRank, Ranks

MOST_RANK = 32

_BETTER = 0.99
_SLACK = 1.002
_PATIENCE = 2
_REWIND = 16
_TOP = 2
_SPARE = 2
_POOR = 0.5
_OVERFITTED = 1.5
_PLAINLY = 2
_MOST_FREEDOM = 0.8  # parameters for each target, where the rank is chosen


class RankSearch:
    """Fits of one kind of decomposition to some folds."""

    def __init__(
        self,
        folds: Folds,
        kind: type[LowRank],
        schedule: Schedule[LowRank],
        random: np.random.Generator,
    ) -> None:
        self._folds, self._kind, self._schedule, self._random = folds, kind, schedule, random
        self._shape, self._curvature = folds.whole.shape, folds.whole.typical_curvature()

    def _load(self, ranks: Ranks) -> float:
        """Parameters for each target."""
        return self._kind.freedom(ranks, self._shape) / len(self._folds.whole.targets)

    def _chance(self, lower: Ranks, higher: Ranks) -> float:
        """The relative standard deviation of what needless parameters do to the held-out error."""
        return 2 * sqrt((self._load(higher) - self._load(lower)) / self._folds.held_count)

    def _top(self, ranks: Ranks) -> float:
        """A ridge at which even a signal that can only just be found is shrunk too much."""
        return _TOP * self._curvature * sqrt(min(self._load(ranks), 1))

    def _resumed(self, points: list[LowRank], alpha: float) -> Trial[LowRank]:
        top = min(_REWIND * alpha, self._top(points[0].ranks))
        return self._folds.path(self._schedule, points, top)

    def _grown(self, trial: Trial[LowRank], ranks: Ranks, spare: int) -> list[LowRank]:
        return [
            grown(objective, self._kind, point, ranks, self._random, spare)
            for objective, point in zip(self._folds.objectives, trial.points)
        ]

    def _wider(self, ranks: Ranks, more: int) -> Ranks:
        return self._kind.feasible([rank + more for rank in ranks], self._shape)

    def started(self, ranks: Ranks, attempt: int = 0) -> Trial[LowRank]:
        """The path from a spectral start. Later attempts weigh the targets at random for it."""
        starts, top = [], self._top(ranks)
        for objective in self._folds.objectives:
            if attempt:
                weights = objective.weights * self._random.uniform(0, 2, len(objective.weights))
                objective = replace(objective, weights=weights / weights.sum())
            objective = replace(objective, alpha=top)
            starts.append(grown(objective, self._kind, None, ranks, self._random, _SPARE + attempt))
        return self._folds.path(self._schedule, starts, top)

    def _renewed(self, trial: Trial[LowRank], more: int) -> Trial[LowRank]:
        """Let components from the residual compete with those there are, and keep the strongest.

        A weak component does not show in the data's spectrum, but does in the residual's.
        """
        ranks = trial.points[0].ranks
        if (wider := self._wider(ranks, more)) == ranks:
            return trial
        alpha = min(_REWIND * trial.alpha, self._top(ranks))
        wide = self._folds.trial(self._schedule, self._grown(trial, wider, _SPARE), alpha)
        return self._resumed([point.truncated(ranks) for point in wide.points], trial.alpha)

    def _is_suspect(self, trial: Trial[LowRank]) -> bool:
        """At the right minimum, the parameters explain why held-out errors exceed fitted ones."""
        load = self._load(trial.points[0].ranks)
        is_overfitted = trial.error * (1 - load) ** 2 > _OVERFITTED * trial.training
        return is_overfitted or trial.error > _POOR * self._folds.baseline

    def is_needed(self, trial: Trial[LowRank]) -> bool:
        """Whether even the weakest directions plainly help to predict."""
        ranks = trial.points[0].ranks
        return all(
            self._folds.error_of([point.truncated(lower) for point in trial.points])
            > _PLAINLY * trial.error
            for lower in {self._narrower(ranks, mode) for mode in range(len(ranks))} - {ranks}
        )

    def _is_settled(self, trial: Trial[LowRank]) -> bool:
        """With the right subspaces Tucker has no poor minimum left, but CP may."""
        if self._folds.is_exact(trial):
            return True
        return self._kind is not CPForm and not self._is_suspect(trial) and self.is_needed(trial)

    def improved(self, best: Trial[LowRank], attempts: int) -> Trial[LowRank]:
        """Try to leave a poor minimum, until that seems needless or fails ``attempts`` times."""
        ranks, failures = best.points[0].ranks, 0
        for number in range(attempts and attempts + max(ranks)):
            if self._is_settled(best):
                break
            if failures % 2:
                other = self.started(ranks, number)
            else:
                other = self._renewed(best, 1 + failures // 2)
            is_better = other.error < _BETTER * best.error
            best, failures = other if is_better else best, failures + (not is_better)
            if failures >= attempts or not (is_better or self._is_suspect(best)):
                break
        return best

    def _narrower(self, ranks: Ranks, mode: int) -> Ranks:
        less = max(1, ranks[mode] // 8)
        lower = [rank - less * (k == mode) for k, rank in enumerate(ranks)]
        return self._kind.feasible(lower, self._shape)

    def pruned(self, best: Trial[LowRank], once: bool = False) -> Trial[LowRank]:
        """With ranks lowered while that predicts about as well; or no worse, and ``once``."""
        modes = [0] if self._kind is CPForm else list(range(len(self._shape)))
        least, refused = best.error, set()
        while modes:
            mode, ranks = modes.pop(0), best.points[0].ranks
            if (lower := self._narrower(ranks, mode)) == ranks or lower in refused:
                continue
            points = [point.truncated(lower) for point in best.points]
            other = self._folds.trial(self._schedule, points, best.alpha)
            if other.error > least * (1 if once else _SLACK + self._chance(lower, ranks)):
                refused.add(lower)
                continue
            if once:
                return other
            best = min(other, self._resumed(other.points, other.alpha), key=lambda t: t.error)
            least = min(least, best.error)
            modes.append(mode)
        return best

    def by_auto_rank(self, attempts: int) -> Trial[LowRank]:
        """Grow all ranks while that predicts better, and then lower each that can be."""
        ranks = (1,) * len(self._shape)
        best = last = self.started(ranks)
        failures = 0
        while failures < _PATIENCE and not self._folds.is_exact(best):
            wider = self._wider(ranks, min(1 + max(ranks) // 4, MOST_RANK - max(ranks)))
            if wider == ranks or (failures and self._load(wider) > _MOST_FREEDOM):
                break
            ranks, last = wider, self._resumed(self._grown(last, wider, _SPARE), last.alpha)
            if last.error > _POOR * self._folds.baseline and attempts:
                last = min(last, self.started(ranks), key=lambda trial: trial.error)
            is_better = last.error < _BETTER * best.error
            best, failures = (last, 0) if is_better else (best, failures + 1)
            if last.error > _OVERFITTED * best.error and not self._is_suspect(best):
                break
        pruned = self.pruned(best)
        improved = self.improved(pruned, attempts)
        return pruned if improved is pruned else self.pruned(improved)
