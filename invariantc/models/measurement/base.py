"""What ``TensorRegression`` and ``TensorCompletion`` share: a tensor fitted to measurements."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from math import exp
from typing import Any

import numpy as np

from invariantc.arrays import Floats
from invariantc.errors import InvariantError, ShapeError, number_between, one_of
from invariantc.models.base import ContractionEstimator, RandomState
from invariantc.models.decomposition.component_fit import in_standard_form
from invariantc.models.explained import column_shares
from invariantc.models.measurement.direct import direct_fit
from invariantc.models.measurement.fallback import Fallback
from invariantc.models.measurement.held_out import Folds, PathOptions, Trial
from invariantc.models.measurement.rank_search import RankSearch
from invariantc.models.measurement.sketching import importance_sketching
from invariantc.models.state import Declarations, optional, sizes
from invariantc.models.validation import Rank, checked_rank, checked_ranks
from invariantc.runtime.context import Context
from invariantc.solvers.descents.blockwise import blockwise_descent
from invariantc.solvers.descents.descent import Solver
from invariantc.solvers.descents.factored import factored_descent
from invariantc.solvers.descents.low_rank import CPForm, LowRank, Ranks, TuckerForm
from invariantc.solvers.descents.objective import Descent
from invariantc.solvers.descents.projected import projected_descent
from invariantc.solvers.descents.proximal import Penalty, proximal_descent
from invariantc.solvers.descents.riemannian import riemannian_descent
from invariantc.solvers.outer_products import Components
from invariantc.solvers.spectral import compress
from invariantc.solvers.tucker import all_orthogonal
from invariantc.summaries.tables import Table
from invariantc.summaries.text import Share

SOLVERS: dict[str, Solver[LowRank]] = {
    "alternating": blockwise_descent,
    "riemannian": riemannian_descent,
    "factored": factored_descent,
    "projected": projected_descent,
    "islet": importance_sketching,
}
_KINDS: dict[str, type[LowRank]] = {"tucker": TuckerForm, "cp": CPForm}
_ONLY_TUCKER = "riemannian", "islet"

_FOLD_ITERATIONS = 40  # at each penalty of a path, where the next fit carries on from the last
_CONVEX_FOLD_ITERATIONS = 200  # the same for proximal steps, which are cheaper and gain less
_USELESS = 0.98  # of a constant's held-out error; a fit above it is reported at any size
_NO_EVIDENCE = 5  # held-out targets, on which a search can reach any score; by simulation on noise
_ONE_SLICE = 0.99  # the leverage from which a slice all but has a direction to itself
_FAR_BETTER = 0.5  # of a held-out error; only so clear a gain overrules the rank that was given
_NEGLIGIBLE_VALUE = 1e-7  # of a convex fit's top singular value: the root of SUM_ROUNDING


def _may_hide(points: list[LowRank]) -> bool:
    """Whether a direction is a single slice. Such a component can lie where nothing is measured."""
    factors = (factor for point in points for factor in point.factors)
    bases = (np.linalg.qr(factor).Q for factor in factors if len(factor) > factor.shape[1])
    return any(np.square(basis).sum(axis=1).max() > _ONE_SLICE for basis in bases)


@dataclass(frozen=True)
class Units:
    """What the fitted tensor and the penalty's weight are multiplied by, for the user's data."""

    tensor: float
    alpha: float
    slices: Floats | None = None
    """A further factor for each slice of the first mode."""

    def given(self, alpha: float | str) -> float | None:
        """The user's weight of the penalty as the fit's, or ``None`` if it is to be chosen."""
        return None if isinstance(alpha, str) else alpha / self.alpha

    def evened_out(self, point: LowRank | Floats) -> LowRank | Floats:
        """With all its slices in the one unit ``tensor``."""
        if self.slices is None:
            return point
        if isinstance(point, LowRank):
            return point.with_block(0, point.blocks[0] * self.slices[:, None])
        return (point.T * self.slices).T


class LinearMeasurementModel(ContractionEstimator):
    """A tensor of low rank or small norm, with the penalty and rank chosen by cross-validation."""

    rank: Rank
    decomposition: str
    solver: str
    alpha: float | str
    n_init: int
    max_iter: int
    tol: float
    random_state: RandomState
    _solvers: Collection[str] = tuple(SOLVERS)
    _reads_y = True
    _targets: str
    """In words, what is measured."""
    _luck = 4
    """The held-out targets' worth of error that the search can remove by chance."""
    _takes_zero_tol = True
    _stored: Declarations = (
        *("factors_", sizes("rank_"), "alpha_", "validation_score_", "n_iter_", "converged_"),
        *optional("core_", "weights_"),
    )

    def _checked_ranks(self, given: object, shape: tuple[int, ...]) -> Ranks | None:
        kind = _KINDS[self.decomposition]
        if kind is CPForm:
            rank = checked_rank(given)
            most = CPForm.feasible([rank or 1], shape)
            if rank and rank > most[0]:
                raise ShapeError(
                    f"rank {rank} is above {most[0]}, which fits every tensor of shape {shape} "
                    "exactly. Lower the rank."
                )
            return most if rank else None
        ranks = checked_ranks(given, shape)
        return ranks and kind.feasible(ranks, shape)

    def _check_options(self, is_convex: bool) -> None:
        one_of(self.decomposition, "decomposition", _KINDS)
        solver = one_of(self.solver, "solver", self._solvers)
        if solver in _ONLY_TUCKER and self.decomposition == "cp":
            raise InvariantError(
                f"solver={self.solver!r} needs decomposition='tucker'. For CP use 'alternating', "
                "'factored' or 'projected'."
            )
        if isinstance(self.alpha, str):
            one_of(self.alpha, "alpha, unless a number,", ["auto"])
        elif is_convex or self.alpha != 0:
            number_between(self.alpha, "alpha", 0)
        if is_convex and not (isinstance(self.rank, str) and self.rank == "auto"):
            raise InvariantError(
                "a convex penalty takes the place of a rank. Leave rank='auto', or drop it."
            )

    def _solve(
        self,
        folds: Folds,
        penalty: Penalty | None,
        units: Units,
        ranks: Ranks | None,
        fallback: Fallback | None = None,
    ) -> tuple[Descent[Any], list[str]]:
        """Set the attributes that both models have. Returns the fit, and its diagnostics."""
        objective = folds.whole
        alpha = units.given(self.alpha)
        trial: Trial[Any]
        options: PathOptions[Any]
        diagnostics: list[str]
        if penalty:
            solver = partial(proximal_descent, penalty)
            options = PathOptions(solver, alpha, min(self.max_iter, _CONVEX_FOLD_ITERATIONS), True)
            gradient = objective.dense_adjoint(objective.slopes(objective.at_constant().predictor))
            starts = [np.zeros(objective.shape)] * len(folds.objectives)
            trial, diagnostics = folds.path(options, starts, penalty.alpha_max(gradient) or 1.0), []
        else:
            options = PathOptions(SOLVERS[self.solver], alpha, min(self.max_iter, _FOLD_ITERATIONS))
            kind, rival = _KINDS[self.decomposition], fallback.ridge.error if fallback else np.inf
            stopping, attempts = (self.max_iter, self.tol), self.n_init - 1
            if ranks and (direct := direct_fit(folds, kind, ranks, options, attempts, stopping)):
                return direct[0], self._kept(*direct, alpha or 0.0, units, objective.context)
            search = RankSearch(folds, kind, options, rival)
            trial, diagnostics = self._searched(search, folds, ranks)
        refit = partial(folds.refitted, options, trial, self.max_iter, self.tol)
        trial, found = fallback.stacked(trial, refit) if fallback else (trial, refit())

        unexplained = 0.0 if folds.is_exact(trial) else trial.error / folds.baseline
        spare = folds.held_count - _NO_EVIDENCE
        if unexplained > min(_USELESS, exp(-self._luck / spare) if spare > 0 else 0):
            luck = f", but for luck: {folds.held_count:.0f} independent ones can give that score"
            diagnostics = [
                f"the fit predicts held-out {self._targets} no better than a constant does"
                f"{luck * (unexplained < _USELESS)}. There may be too few of them for a tensor of "
                "this shape, or no such tensor behind them."
            ]
        return found, diagnostics + self._kept(
            found, unexplained, trial.alpha, units, objective.context
        )

    def _kept(
        self, found: Descent[Any], unexplained: float, alpha: float, units: Units, context: Context
    ) -> list[str]:
        """Set the attributes of a fit. Returns its diagnostic, if it has not settled."""
        self.alpha_, self.validation_score_ = alpha * units.alpha, 1 - unexplained
        self.n_iter_, self.converged_ = found.iterations, bool(found.converged)
        self._keep_decomposition(units.evened_out(found.last.point), units.tensor, context)
        self.programs_ = context.programs
        unsettled = (
            f"the fit had not settled after {found.iterations} iterations. Raise max_iter or "
            "alpha, or lower the rank."
        )
        return [] if found.converged else [unsettled]

    def _searched(
        self, search: RankSearch, folds: Folds, ranks: Ranks | None
    ) -> tuple[Trial[LowRank], list[str]]:
        if not ranks:
            return search.by_auto_rank(self.n_init - 1), []
        trial = search.improved(search.started(ranks), self.n_init - 1)
        is_exact = folds.is_exact(trial)
        is_doubtful = _may_hide(trial.points) if is_exact else not search.is_needed(trial)
        if not is_doubtful or (lower := search.pruned(trial, once=True)) is trial:
            return trial, []
        # Spare components can keep a fit from ever becoming exact, or hide in one that is.
        if is_replaced := lower.error < _FAR_BETTER * trial.error or folds.is_exact(lower):
            trial = lower = search.pruned(lower)
        found = lower.points[0].ranks[0] if self.decomposition == "cp" else lower.points[0].ranks
        merit = "as well" if is_exact else "far better"
        outcome = f"{merit}, and was used instead" if is_replaced else "at least as well"
        return trial, [
            f"rank {found} predicts held-out {self._targets} {outcome}. Either the rank is too "
            f"high, or there are too few {self._targets} to find the weakest component."
        ]

    def _keep_decomposition(self, point: LowRank | Floats, unit: float, context: Context) -> None:
        for stale in "core_", "weights_":
            self.__dict__.pop(stale, None)
        self.rank_: int | Ranks
        if isinstance(point, CPForm):
            found = Components.of(point.blocks)
            self.weights_, self.factors_ = in_standard_form(found.weights * unit, found.factors)
            self.rank_ = len(self.weights_)
            return
        if isinstance(point, LowRank):
            *factors, core = point.normalised().blocks
        else:
            small = compress(point, point.shape, context, negligible=_NEGLIGIBLE_VALUE)
            factors, core = [basis for basis in small.bases if basis is not None], small.core
        core, self.factors_, _ = all_orthogonal(core, factors)
        self.core_, self.rank_ = core * unit, core.shape

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "factors_")

    def _summary_rows(self) -> dict[str, Any]:
        return {
            "rank": self.rank_,
            "classes": getattr(self, "classes_", None),
            "intercept": getattr(self, "intercept_", None),
            "alpha": self.alpha_,
            "explained, held out": Share(self.validation_score_),
        }

    def _component_columns(self) -> dict[str, Any]:
        weighted = [self.factors_[0] * self.weights_, *self.factors_[1:]]
        return {"weight": self.weights_, **self._outer_product_columns(weighted)}

    def _summary_tables(self) -> list[Table]:
        if not hasattr(self, "core_"):
            return super()._summary_tables()
        shares = column_shares(self.core_, self.factors_)
        return self._subspace_tables({axis: shares[k] for axis, k in self._factor_places().items()})

    def _factor_places(self) -> dict[int, int]:
        """By axis of the data, which of the factors lies along it."""
        return dict(enumerate(range(len(self.factors_))))
