"""The search for a low-rank fit that predicts held-out data: its starts, and its rank."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf, prod, sqrt
from operator import attrgetter

from invariantc.models.measurement.held_out import Folds, PathOptions, Trial
from invariantc.solvers.descents.completion import SPARE_DIRECTIONS
from invariantc.solvers.descents.growth import grown
from invariantc.solvers.descents.low_rank import CPForm, LowRank, Ranks
from invariantc.solvers.rank_selection import Candidate, forward_selection

_HIGHEST_RANK = 32  # that "auto" tries; a Tucker core of order 3 then has 32,768 entries
CLEAR_GAIN = 0.99  # of the held-out error; a smaller gain does not pay for a rank or a restart
_PRUNING_SLACK = 1.002  # on the held-out error: twice the tolerance to which folds are fitted
_RANK_PATIENCE = 2  # ranks that bring no gain, since a component may need the next to show
_REWIND = 2  # times the last penalty, where a path resumes: new components may need a stronger one
_FIRST_RIDGE = 2  # times curvature * sqrt(load); less may start past the best, more wastes fits
_POOR_FIT = 0.5  # of a constant's held-out error; a fit above it may have missed the signal
_OVERFITTED = 1.5  # times the expected held-out error; less would restart sound fits by chance
_PLAINLY_NEEDED = 2  # times the held-out error, without a direction; below it a refit must tell
_NEARLY_FULL = 0.5  # parameters for each entry; from there a rank can at best halve the variance
_MOST_LOAD = 0.8  # parameters for each target; towards 1 a fit interpolates any data

_error = attrgetter("error")


def first_ridge(curvature: float, load: float) -> float:
    """A ridge at which even a signal that can only just be found is shrunk too much."""
    return _FIRST_RIDGE * curvature * sqrt(min(load, 1))


class RankSearch:
    """Fits of one kind of decomposition to some folds.

    ``rival`` is the held-out error of a fit of full rank that can take the search's place.
    """

    def __init__(
        self, folds: Folds, kind: type[LowRank], options: PathOptions[LowRank], rival: float = inf
    ) -> None:
        self._rival = rival
        self._folds, self._kind, self._options = folds, kind, options
        self._shape, self._curvature = folds.whole.shape, folds.whole.typical_curvature()

    def _load(self, ranks: Ranks) -> float:
        """Parameters for each target."""
        return self._kind.freedom(ranks, self._shape) / self._folds.whole.targets.size

    def _chance(self, lower: Ranks, higher: Ranks) -> float:
        """The relative standard deviation of what needless parameters do to the held-out error."""
        return 2 * sqrt((self._load(higher) - self._load(lower)) / self._folds.held_count)

    def _top(self, ranks: Ranks) -> float:
        return first_ridge(self._curvature, self._load(ranks))

    def _resumed(self, points: list[LowRank], alpha: float) -> Trial[LowRank]:
        top = min(_REWIND * alpha, self._top(points[0].ranks))
        return self._folds.path(self._options, points, top)

    def _grown(self, trial: Trial[LowRank], ranks: Ranks) -> list[LowRank]:
        return [
            grown(objective, self._kind, point, ranks, SPARE_DIRECTIONS)
            for objective, point in zip(self._folds.objectives, trial.points)
        ]

    def _wider(self, ranks: Ranks, more: int) -> Ranks:
        return self._kind.feasible([rank + more for rank in ranks], self._shape)

    def started(self, ranks: Ranks, attempt: int = 0) -> Trial[LowRank]:
        """The path from a spectral start. Later attempts weigh the targets at random for it."""
        starts, top = [], self._top(ranks)
        for objective in self._folds.objectives:
            if attempt:
                draws = objective.context.random.uniform(0, 2, len(objective.weights))
                weights = objective.weights * draws
                objective = replace(objective, weights=weights / weights.sum())
            objective = replace(objective, alpha=top)
            starts.append(grown(objective, self._kind, None, ranks, SPARE_DIRECTIONS + attempt))
        return self._folds.path(self._options, starts, top)

    def _replaced(self, trial: Trial[LowRank], count: int) -> Trial[LowRank]:
        """With the weakest components dropped, and found anew in what the others leave.

        A weak component does not show in the data's spectrum, but does in the residual's.
        """
        ranks = trial.points[0].ranks
        if (lower := self._wider(ranks, -count)) == ranks:
            return trial
        strong = self._resumed([point.truncated(lower) for point in trial.points], trial.alpha)
        return self._resumed(self._grown(strong, ranks), strong.alpha)

    def _challenged(self, trial: Trial[LowRank]) -> Trial[LowRank]:
        """Let a component from the residual compete with those there are; keep the strongest."""
        ranks = trial.points[0].ranks
        if (wider := self._wider(ranks, 1)) == ranks:
            return trial
        wide = self._folds.trial(self._options, self._grown(trial, wider), trial.alpha)
        return self._resumed([point.truncated(ranks) for point in wide.points], trial.alpha)

    def _is_suspect(self, trial: Trial[LowRank]) -> bool:
        """At the right minimum, the parameters explain why held-out errors exceed fitted ones."""
        load = self._load(trial.points[0].ranks)
        is_overfitted = trial.error * (1 - load) ** 2 > _OVERFITTED * trial.training
        return is_overfitted or trial.error > _POOR_FIT * self._folds.baseline

    def is_needed(self, trial: Trial[LowRank]) -> bool:
        """Whether even the weakest directions plainly help to predict."""
        ranks = trial.points[0].ranks
        return all(
            self._folds.error_of([point.truncated(lower) for point in trial.points])
            > _PLAINLY_NEEDED * trial.error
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
            if failures % 3 == 0:
                other = self._replaced(best, 1 + failures // 3)
            else:
                other = self.started(ranks, number) if failures % 3 == 1 else self._challenged(best)
            is_better = other.error < CLEAR_GAIN * best.error
            best, failures = other if is_better else best, failures + (not is_better)
            if failures >= attempts or not (is_better or self._is_suspect(best)):
                break
        return best

    def _narrower(self, ranks: Ranks, mode: int) -> Ranks:
        less = max(1, ranks[mode] // 8)
        lower = [rank - less * (k == mode) for k, rank in enumerate(ranks)]
        return self._kind.feasible(lower, self._shape)

    def _lowered(
        self, best: Trial[LowRank], assess: Callable[[list[LowRank]], Trial[LowRank]], slack: bool
    ) -> Iterator[Trial[LowRank]]:
        """Ever lower ranks that predict no worse, or with ``slack`` no worse than by chance."""
        modes = [0] if self._kind is CPForm else list(range(len(self._shape)))
        least, refused = best.error, set()
        while modes:
            mode, ranks = modes.pop(0), best.points[0].ranks
            if (lower := self._narrower(ranks, mode)) == ranks or lower in refused:
                continue
            other = assess([point.truncated(lower) for point in best.points])
            if other.error > least * (_PRUNING_SLACK + self._chance(lower, ranks) if slack else 1):
                refused.add(lower)
                continue
            best, least = other, min(least, other.error)
            modes.append(mode)
            yield best

    def _trimmed(self, trial: Trial[LowRank], slack: bool) -> Trial[LowRank]:
        """Without the directions whose mere removal does no harm.

        They all go before any new fit, in which those that were left would do harm again.
        """

        def unfitted(points: list[LowRank]) -> Trial[LowRank]:
            return replace(trial, points=points, error=self._folds.error_of(points))

        lower = list(self._lowered(trial, unfitted, slack))
        return self._resumed(lower[-1].points, trial.alpha) if lower else trial

    def pruned(self, trial: Trial[LowRank], once: bool = False) -> Trial[LowRank]:
        """With ranks lowered while that predicts about as well; or no worse, and ``once``."""
        best = self._trimmed(trial, slack=not once)
        if once and best is not trial and best.error <= trial.error:
            return best
        best = trial if once else best
        refit = partial(self._folds.trial, self._options, alpha=best.alpha)
        if not (lower := list(islice(self._lowered(best, refit, not once), 1 if once else None))):
            return best
        return min(lower[-1], self._resumed(lower[-1].points, best.alpha), key=_error)

    def _is_outgrown(self, trial: Trial[LowRank]) -> bool:
        """Whether the rank saves too few parameters to matter, and is no better than the rival."""
        freedom = self._kind.freedom(trial.points[0].ranks, self._shape)
        return freedom > _NEARLY_FULL * prod(self._shape) and trial.error >= self._rival

    def _candidates(
        self, best: Trial[LowRank], attempts: int
    ) -> Iterator[Candidate[Trial[LowRank]]]:
        """Fits of ever higher ranks, each accepted if it predicts clearly better than the best."""
        last = best
        while not (self._folds.is_exact(best) or self._is_outgrown(best)):
            ranks = last.points[0].ranks
            more = [min(rank + 1 + rank // 6, _HIGHEST_RANK) for rank in ranks]
            wider = self._kind.feasible(more, self._shape)
            if wider == ranks or (last is not best and self._load(wider) > _MOST_LOAD):
                return
            last = self._resumed(self._grown(last, wider), last.alpha)
            if last.error > _POOR_FIT * self._folds.baseline and attempts:
                last = min(last, self.started(wider), key=_error)
            leaner = min(last, self._trimmed(last, slack=False), key=_error)
            if is_accepted := leaner.error < CLEAR_GAIN * best.error:
                best = last = leaner
            elif last.error > _OVERFITTED * best.error and not self._is_suspect(best):
                return
            yield Candidate(last, is_accepted)

    def by_auto_rank(self, attempts: int) -> Trial[LowRank]:
        """Forward selection of the ranks, and then backward elimination in each mode."""
        first = self.started((1,) * len(self._shape))
        best = forward_selection(first, self._candidates(first, attempts), _RANK_PATIENCE)
        if self._is_outgrown(best):
            return best
        pruned = self.pruned(best)
        improved = self.improved(pruned, attempts)
        return pruned if improved is pruned else self.pruned(improved)
