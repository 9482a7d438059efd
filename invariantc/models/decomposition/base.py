"""What ``Tucker``, ``CP`` and ``ODECO`` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from math import sqrt
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import FIT_ROUNDING, Floats, TensorLike, epsilon, is_stored
from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.models.base import ContractionEstimator, RandomState
from invariantc.models.decomposition.fits import (
    CONCENTRATED,
    DecompositionProblem,
    LowRankFit,
    follows_outliers,
    may_be_misled,
    noise_of,
    weak_part_of,
    with_caps,
)
from invariantc.models.real_data import sample_array
from invariantc.models.repeats import past_repeats, taken
from invariantc.models.samples import weighted
from invariantc.models.state import Declarations, optional
from invariantc.models.validation import Rank, checked_tensor, rescaled
from invariantc.runtime.context import Context

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure

_CLEARLY = 1e-6  # of the loss: a fall that is more than two runs to one minimum differ by


Result = TypeVar("Result", bound=LowRankFit)


class Decomposition(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ContractionEstimator,
    ABC,
    Generic[Result],
):
    """A low-rank fit of one tensor. Its slices along axis 0 count as samples."""

    rank: Rank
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
    def _solve(self, problem: DecompositionProblem, delete_diagonal: bool) -> Result:
        """The fit, from a start with or without diagonal deletion."""

    @abstractmethod
    def _set_attributes(
        self, fit: Result, problem: DecompositionProblem, noise: float, unit: float
    ) -> list[str]:
        """Set the model's own attributes, and return its own diagnostics."""

    @abstractmethod
    def _scores(self, slices: Any, context: Context) -> Floats:
        """The least-squares coordinates of slices."""

    @abstractmethod
    def _slices(self, scores: Floats) -> Floats:
        """The slices with these coordinates."""

    @abstractmethod
    def reconstruct(self) -> Floats:
        """The fitted tensor."""

    def _checked(self, X: ArrayLike, context: Context, is_new: bool) -> Any:
        """The tensor of a fit, or slices that are new to a fitted model."""
        return checked_tensor(X)

    def _unexplained(self, slices: Any, scores: Floats, context: Context) -> TensorLike:
        fitted = self._slices(scores)
        fitted -= slices
        return fitted

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Decompose the tensor ``X``, of any order from 2. ``y`` is ignored."""
        if not isinstance(self.heavy_tails, bool | np.bool_ | None):
            raise InvariantError(
                f"heavy_tails must be True, False or None; got {self.heavy_tails!r}."
            )
        data, context = _numeric(X), self._fit_context()
        tensor, unit = rescaled(self._checked(data, context, is_new=False), context=context)
        exact = max(epsilon(np.dtype(data.dtype)), FIT_ROUNDING)
        given = DecompositionProblem(tensor, context.energy(tensor), exact, self.rank, context)
        problem, fit = self._chosen_fit(self._with_rank_past_repeats(given))

        noise = noise_of(fit, problem)
        diagnostics = self._set_attributes(fit, problem, noise, unit) + self._diagnostics(
            fit, problem
        )
        loss = context.energy(fit.residual(tensor, context)) if problem.is_capped else fit.loss
        self.relative_error_, self.noise_ = sqrt(loss / given.energy), noise * unit
        self.programs_ = context.programs
        self.n_iter_, self.converged_ = fit.iterations, bool(fit.converged)
        self.heavy_tails_, self.n_features_in_ = problem.is_capped, tensor.shape[1]
        for diagnostic in diagnostics:
            self._warn(diagnostic)
        return self

    def _with_rank_past_repeats(self, given: DecompositionProblem) -> DecompositionProblem:
        """For ``"auto"``, the rank of the tensor without its zero and repeated slices, if any."""
        is_auto = isinstance(given.rank, str) and given.rank == "auto"
        context, modes = given.context.unlisted(), range(given.tensor.ndim)
        if not is_auto or not (takes := past_repeats(given.tensor, modes, context)):
            return given
        rest = taken(given.tensor, takes, context)
        # With default options, since others may not suit that shape, and without a user's subclass.
        solver = next(each for each in type(self).__mro__ if "_solve" in vars(each))
        problem = replace(given, tensor=rest, energy=context.energy(rest), context=context)
        _, fit = solver(heavy_tails=self.heavy_tails)._chosen_fit(problem)
        return replace(given, rank=fit.rank)

    def _chosen_fit(self, given: DecompositionProblem) -> tuple[DecompositionProblem, Result]:
        """Least squares, unless that only finds outliers and there is a signal under them."""
        if self.heavy_tails:
            if not (capped := with_caps(given)).energy:
                raise DataError("the tensor has only isolated entries. Use heavy_tails=False.")
            return capped, self._solve(capped, delete_diagonal=True)
        fit = self._solve(given, delete_diagonal=False)
        if self.heavy_tails is None and follows_outliers(fit, given):
            capped = with_caps(given)
            if capped.energy < given.energy:
                robust = self._solve(capped, delete_diagonal=True)
                if not weak_part_of(robust, capped) and robust.leverages().min() < CONCENTRATED:
                    return capped, robust
        if not isinstance(given.rank, str) and may_be_misled(fit, given):
            again = self._solve(given, delete_diagonal=True)
            fit = again if again.loss < fit.loss * (1 - _CLEARLY) else fit
        return given, fit

    def _diagnostics(self, fit: Result, problem: DecompositionProblem) -> list[str]:
        diagnostics = []
        if not fit.converged:
            diagnostics.append(
                f"the fit had not settled after {fit.iterations} iterations. Raise max_iter, or "
                "lower the rank."
            )
        if not problem.is_capped and follows_outliers(fit, problem):
            diagnostics.append(
                "the fit rests on single entries and the residual has heavy tails, so it may "
                "follow outliers. Try heavy_tails=True."
            )
        elif part := weak_part_of(fit, problem):
            diagnostics.append(
                f"{part} is no stronger than noise of the residual's size could make it. The rank "
                "may be too high, the signal too weak to find, or some slices far noisier than "
                "the rest."
            )
        return diagnostics

    def _checked_slices(self, X: ArrayLike, context: Context) -> Any:
        check_is_fitted(self)
        slices = self._checked(_numeric(X), context, is_new=True)
        shape = tuple(len(factor) for factor in self.factors_[1:])
        if slices.shape[1:] != shape:
            raise ShapeError(
                f"X has {slices.shape[1]} features, but {type(self).__name__} is expecting "
                f"{shape[0]} features as input."
                if slices.ndim == 2 and len(shape) == 1
                else f"the slices along axis 0 have shape {slices.shape[1:]}, but the model was "
                f"fitted to slices of shape {shape}."
            )
        return slices

    @property
    def _n_features_out(self) -> int:
        return int(self.factors_[0].shape[1])

    def transform(self, X: ArrayLike) -> Floats:
        """A row of least-squares coordinates for each slice of ``X`` along axis 0.

        Each coordinate multiplies a pattern of norm 1 in the other modes.
        """
        context = Context(self._limit())
        return self._scores(self._checked_slices(X, context), context)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The slices that have the rows of ``X`` as coordinates."""
        check_is_fitted(self)
        scores, width = checked_tensor(X, "the matrix of coordinates"), self._n_features_out
        if scores.shape[1:] != (width,):
            raise ShapeError(f"give {width} coordinates a row; the shape is {scores.shape}.")
        return self._slices(scores)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The part of the sum of squares of these slices that the model's patterns explain."""
        context = Context(self._limit())
        slices = weighted(self._checked_slices(X, context), sample_weight, context)
        slices, _ = rescaled(slices, context=context)
        residual = self._unexplained(slices, self._scores(slices, context), context)
        return 1 - context.energy(residual) / context.energy(slices)

    def plot(self) -> Figure:
        """A matplotlib figure of the factors, with a panel for each mode."""
        check_is_fitted(self)
        return self._figure(self.factors_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "factors_")

    def _summary_rows(self) -> dict[str, Any]:
        return {
            "rank": self.rank_,
            "weights": getattr(self, "weights_", None),
            "relative error": self.relative_error_,
            "noise": self.noise_,
        }


def _numeric(given: Any) -> Any:
    """By scikit-learn's rules and in its words, but keeping a mask, and reading no file."""
    if isinstance(given, np.ma.MaskedArray) or is_stored(given):
        return given
    return sample_array(given, allow_nd=True)
