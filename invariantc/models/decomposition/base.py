"""What ``Tucker``, ``CP`` and ``ODECO`` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import sqrt
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, Source, as_source, is_sparse, is_stored
from invariantc.arrays.labels import data_and_gaps
from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.models.base import ContractionEstimator, RandomState, SomeModes
from invariantc.models.decomposition.fits import LowRankFit
from invariantc.models.decomposition.problem import DecompositionProblem, in_safe_unit, problem_of
from invariantc.models.decomposition.ranks import RankPath, Solve
from invariantc.models.figures.decompositions import DecompositionFigures
from invariantc.models.influence import InfluenceMixin
from invariantc.models.real_data import sample_array, sample_weights
from invariantc.models.repeats import past_repeats, taken
from invariantc.models.state import Declarations, optional
from invariantc.models.validation import checked_tensor
from invariantc.runtime.context import Context
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.rows import exact_rows
from invariantc.solvers.slices import slice_energies

_CLEARLY = 1e-6  # of the loss: a fall that is more than two runs to one minimum differ by
_INCONSISTENT = -1000  # a core consistency at which interactions are thrice the components
_BENDING = 0.25  # of a residual's sum of squares; one entry that holds more has bent the fit


Result = TypeVar("Result", bound=LowRankFit)


class Decomposition(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    InfluenceMixin,
    DecompositionFigures,
    ContractionEstimator,
    ABC,
    Generic[Result],
):
    """A low-rank fit of one tensor. Its slices along axis 0 count as samples."""

    rank: Any
    nonnegative: SomeModes = False
    heavy_tails: bool | None
    max_iter: int
    tol: float
    random_state: RandomState
    factors_: list[Floats]
    rank_: int | tuple[int, ...]
    _takes_zero_tol = True
    _stored: Declarations = (
        "n_features_in_",
        # A model from from_tensorly has none of these.
        *optional(
            "relative_error_", "noise_", "angle_errors_", "heavy_tails_", "n_iter_", "converged_"
        ),
    )

    @abstractmethod
    def _checked_rank(self, problem: DecompositionProblem) -> Any:
        """The rank, or ``None`` for ``"auto"``, once all options have been checked."""

    @abstractmethod
    def _solve(
        self,
        problem: DecompositionProblem,
        rank: Any,
        start: Sequence[Floats] | None = None,
        delete_diagonal: bool = False,
    ) -> Result:
        """The fit of one rank: from ``start``, or from its own, perhaps by diagonal deletion."""

    @abstractmethod
    def _path(self, solve: Solve[Result], problem: DecompositionProblem) -> RankPath[Result]:
        """Its fits at different ranks."""

    @abstractmethod
    def _set_attributes(self, fit: Result) -> list[str]:
        """Set the model's own attributes, and say if the fit has columns to spare."""

    @abstractmethod
    def _with_scores(self, scores: Floats, context: Context) -> LowRank:
        """The slices that have these coordinates."""

    @abstractmethod
    def _fitted_scores(self) -> Floats:
        """The coordinates of the fit's own slices."""

    @abstractmethod
    def reconstruct(self) -> Floats:
        """The fitted tensor."""

    @property
    def _is_plain(self) -> bool:
        """Whether the fit is by least squares without constraints."""
        given = self.nonnegative
        return not (given if isinstance(given, bool | np.bool_ | None) else np.size(given))

    @property
    def _takes_caps(self) -> bool:
        """Whether huge entries may be outliers."""
        return True

    def _usable(self, X: Any) -> Any:
        if isinstance(X, Source) and X.is_sparse:  # it has been through here, and knows its gaps
            return X
        if is_sparse(data_and_gaps(X, "X")[0]):
            return as_source(X, "X", allow_absent=True)
        return super()._usable(X)

    def _problem(self, X: Any, context: Context) -> DecompositionProblem:
        """The tensor of a fit."""
        return problem_of(numeric(X), context, self._streams)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Decompose the tensor ``X``, of any order from 2. ``y`` is ignored.

        NaN and masked entries are missing, and so are the rows that a long table lacks. The absent
        entries of a sparse tensor are zeros.
        """
        if not isinstance(self.heavy_tails, bool | np.bool_ | None):
            raise InvariantError(
                f"heavy_tails must be True, False or None; got {self.heavy_tails!r}."
            )
        given = self._problem(X, context := self._fit_context())
        given.check_slices(range(len(given.shape)))
        rank = self._checked_rank(given := in_safe_unit(given))
        fit = self._chosen_fit(given, rank or self._rank_past_repeats(given))

        spare = self._set_attributes(fit)
        is_own = fit.problem is given and self._is_plain
        loss = fit.loss if is_own else self._slice_errors(given, fit.form).sum()
        self.relative_error_, self.noise_ = sqrt(loss / given.energy), fit.deviation * given.unit
        self.weighted_, self.programs_ = fit.weighted_errors is not None, context.programs
        self.angle_errors_ = fit.weighted_errors if self.weighted_ else fit.least_squares_errors
        self.n_iter_, self.converged_ = fit.iterations, bool(fit.converged)
        self.heavy_tails_, self.n_features_in_ = fit.problem.is_capped, given.shape[1]
        self._evidence = fit.evidence() | {"has_spare": bool(spare)}
        for diagnostic in spare + _diagnostics(fit):
            self._warn(diagnostic)
        return self

    def _rank_past_repeats(self, given: DecompositionProblem) -> Any:
        """The automatic rank of the tensor without its zero and repeated slices, if it has any."""
        context, modes = given.context.unlisted(), range(len(given.shape))
        if not (self._is_plain and given.is_whole):
            return None
        if not (takes := past_repeats(given.tensor, modes, context)):
            return None
        # With default options, since others may not suit that shape, and without a user's subclass.
        solver = next(each for each in type(self).__mro__ if "_solve" in vars(each))
        problem = replace(given, tensor=taken(given.tensor, takes, context), context=context)
        return solver(heavy_tails=self.heavy_tails)._chosen_fit(problem, None).rank

    def _fitted(self, problem: DecompositionProblem, rank: Any) -> Result:
        solve: Solve[Result] = partial(self._solve, delete_diagonal=problem.is_capped)
        if rank is None:
            return self._path(solve, problem).best()
        fit = solve(problem, rank)
        if self._is_plain and problem.is_whole and not problem.is_capped and fit.may_be_misled:
            again = self._solve(problem, rank, delete_diagonal=True)
            fit = again if again.loss < fit.loss * (1 - _CLEARLY) else fit
        return self._path(solve, problem).rescued(fit)

    def _chosen_fit(self, given: DecompositionProblem, rank: Any) -> Result:
        """The fit of the tensor as it is, unless outliers bend that and hide a signal."""
        if self.heavy_tails:
            if not (capped := given.capped()).energy:
                raise DataError("the tensor has only isolated entries. Use heavy_tails=False.")
            return self._fitted(capped, rank)
        fit = self._fitted(given, rank)
        if self.heavy_tails is False or not self._takes_caps:
            return fit
        can_ignore = fit.deviation and (fit.weighted_errors is not None or not self._is_plain)
        is_bent = can_ignore and not given.is_sparse and fit.residual_tails()[1] > _BENDING
        if (is_bent or fit.rests_on_entries) and not given.is_rare:
            least = min([_BENDING * fit.loss, *(part.strength**2 / 2 for part in fit.parts)])
            if 0 < (capped := given.capped()).energy < given.energy - least:
                robust = self._fitted(capped, rank)
                if not robust.weak_part and not robust.rests_on_entries:
                    return robust
        return fit

    def _new_problem(self, X: ArrayLike) -> DecompositionProblem:
        """Slices for a fitted model."""
        check_is_fitted(self)
        problem = problem_of(numeric(X), Context(self._limit()), self._streams)
        given, shape = problem.shape, tuple(len(factor) for factor in self.factors_[1:])
        if given[1:] != shape:
            raise ShapeError(
                f"X has {given[1]} features, but {type(self).__name__} is expecting "
                f"{shape[0]} features as input."
                if len(given) == 2 and len(shape) == 1
                else f"the slices along axis 0 have shape {given[1:]}, but the model was "
                f"fitted to slices of shape {shape}."
            )
        problem.check_slices(range(1))
        return problem

    @property
    def _n_features_out(self) -> int:
        return int(self.factors_[0].shape[1])

    def _scores(self, problem: DecompositionProblem) -> Floats:
        """The best coordinates of its slices."""
        zeros = np.zeros((problem.shape[0], self._n_features_out))
        form, observed = self._with_scores(zeros, problem.context), problem.observed
        normal = form.metric(0) if observed is None else form.normal_matrices(observed, 0)
        is_nonnegative = 0 in self._checked_modes("nonnegative", len(problem.shape))
        return exact_rows(normal, form.gradient(problem.tensor, 0), is_nonnegative)

    def _slice_errors(self, problem: DecompositionProblem, form: LowRank) -> Floats:
        """The sum of squares of each slice less its expected value."""
        return form.slice_errors(problem.tensor, problem.observed, 0)

    def transform(self, X: ArrayLike) -> Floats:
        """A row of coordinates for each slice of ``X`` along axis 0, from its observed entries.

        Each coordinate multiplies a pattern of norm 1 in the other modes.
        """
        problem = self._new_problem(X)
        problem = in_safe_unit(problem) if problem.energy else problem
        return self._scores(problem) * problem.unit

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The slices that have the rows of ``X`` as coordinates."""
        check_is_fitted(self)
        scores, width = checked_tensor(X, "the matrix of coordinates"), self._n_features_out
        if scores.shape[1:] != (width,):
            raise ShapeError(f"give {width} coordinates a row; the shape is {scores.shape}.")
        return self._expected(self._with_scores(scores, Context()).form())

    def _expected(self, fitted: Floats) -> Floats:
        """The expected entries, where the decomposition has these values."""
        return fitted

    def _scores_and_errors(self, X: Any) -> tuple[Floats, Floats, Floats]:
        problem = self._new_problem(X)
        scores = self._scores(problem)
        errors = self._slice_errors(problem, self._with_scores(scores, problem.context))
        return scores, errors, problem.slice_counts[0]

    def _for_samples(self) -> Self | None:
        twin: Self = clone(self).set_params(rank=self.rank_)
        return twin

    def _score_products(self) -> Floats:
        scores = self._fitted_scores()
        return scores.T @ scores

    def _mean_square_error(self) -> float:
        return float(getattr(self, "noise_", np.inf)) ** 2

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The part of the sum of squares of these slices that the model's patterns explain."""
        problem = in_safe_unit(self._new_problem(X))
        weights = sample_weights(sample_weight, problem.shape[0])
        errors = self._slice_errors(
            problem, self._with_scores(self._scores(problem), problem.context)
        )
        if weights is None:
            return float(1 - errors.sum() / problem.energy)
        if not (total := weights @ slice_energies(problem.tensor, problem.context)[0]):
            raise DataError("the slices that have any weight are zero everywhere.")
        return float(1 - weights @ errors / total)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "factors_")

    def _summary_rows(self) -> dict[str, Any]:
        return {
            "rank": self.rank_,
            "relative error": getattr(self, "relative_error_", None),
            "noise": getattr(self, "noise_", None),
            "fitted with": [
                *["huge entries capped"] * bool(getattr(self, "heavy_tails_", False)),
                *["the noise's covariance"] * bool(getattr(self, "weighted_", False)),
            ],
        }


def _diagnostics(fit: LowRankFit) -> list[str]:
    """Why a fit may be bad: whether it has settled, and the gravest of the other causes."""
    unsettled = [
        f"the fit had not settled after {fit.iterations} iterations. Raise max_iter, or lower the "
        "rank."
    ] * (not fit.converged)
    if not fit.problem.is_capped and fit.follows_outliers:
        cause = (
            "the fit rests on single entries and the residual has heavy tails, so it may follow "
            "outliers. Try heavy_tails=True."
        )
    elif fit.degeneracy:
        cause = fit.degeneracy
    elif part := fit.weak_part:
        cause = (
            f"{part.name} is no stronger than noise like the residual could make it. The rank may "
            "be too high, the signal too weak to find, or some slices far noisier than the rest."
        )
    elif fit.deviation and not fit.is_reproduced:
        cause = (
            f"no restart reproduced these components (the nearest has a congruence of "
            f"{fit.agreement:.2f}), so another seed may give others. Raise n_init, or lower "
            "the rank."
        )
    elif not fit.is_sound and fit.core_consistency < _INCONSISTENT:
        cause = (
            f"the core consistency is {fit.core_consistency:.3g}, so the data hardly tell these "
            "components apart, and another seed may give others. Try a lower rank, or Tucker."
        )
    else:
        return unsettled
    return [*unsettled, cause]


def numeric(given: Any) -> Any:
    """By scikit-learn's rules and in its words, but keeping a mask, and reading no file."""
    if isinstance(given, np.ma.MaskedArray | Source) or is_stored(given):
        return given
    return sample_array(given, allow_nd=True)
