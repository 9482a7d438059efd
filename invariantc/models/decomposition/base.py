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

from invariantc.arrays import Floats, energy_of
from invariantc.arrays.streamed import Data
from invariantc.errors import DataError, InvariantError, ShapeError, number_between, whole_number
from invariantc.models.base import ContractionEstimator, RandomState
from invariantc.models.decomposition.fits import (
    CONCENTRATED,
    Fit,
    Problem,
    follows_outliers,
    may_be_misled,
    noise_of,
    weak_part_of,
    with_caps,
)
from invariantc.models.named_data import is_stored
from invariantc.models.real_data import sample_array
from invariantc.models.repeats import index_past_repeats, taken
from invariantc.models.samples import weighted
from invariantc.models.state import Declarations, optional
from invariantc.models.validation import Rank, checked_tensor, rescaled
from invariantc.runtime.context import Context

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_ROUNDING = 1e-12
_CLEARLY = 1e-6


Result = TypeVar("Result", bound=Fit)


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
    _stored: Declarations = (
        "n_features_in_",
        # A model from from_tensorly has none of these.
        *optional(
            "relative_error_", "noise_", "angle_errors_", "heavy_tails_", "n_iter_", "converged_"
        ),
    )

    @abstractmethod
    def _solve(self, problem: Problem, delete_diagonal: bool) -> Result:
        """The fit, from a start with or without diagonal deletion."""

    @abstractmethod
    def _adopt(self, fit: Result, problem: Problem, noise: float, unit: float) -> list[str]:
        """Set the model's own attributes, and return its own troubles."""

    @abstractmethod
    def _scores(self, slices: Any) -> Floats:
        """The least-squares coordinates of slices."""

    @abstractmethod
    def _slices(self, scores: Floats) -> Floats:
        """The slices with these coordinates."""

    @abstractmethod
    def reconstruct(self) -> Floats:
        """The fitted tensor."""

    def _checked(self, X: ArrayLike, is_new: bool) -> Any:
        """The tensor of a fit, or slices that are new to a fitted model."""
        return checked_tensor(X)

    def _context(self) -> Context:
        return Context(self._limit())

    def _unexplained(self, slices: Any, scores: Floats) -> Data:
        fitted = self._slices(scores)
        fitted -= slices
        return fitted

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Decompose the tensor ``X``, of any order from 2. ``y`` is ignored."""
        whole_number(self.max_iter, "max_iter", 1, InvariantError)
        if self.tol != 0:
            number_between(self.tol, "tol", 0)
        if not isinstance(self.heavy_tails, bool | np.bool_ | None):
            raise InvariantError(
                f"heavy_tails must be True, False or None; got {self.heavy_tails!r}."
            )
        X = _numeric(X)
        tensor, unit = rescaled(self._checked(X, is_new=False))
        context = self._start_fit()
        given = Problem(tensor, energy_of(tensor), _rounding_of(X), self.rank, context)
        problem, fit = self._chosen_fit(self._with_rank_past_repeats(given))

        noise = noise_of(fit, problem)
        troubles = self._adopt(fit, problem, noise, unit) + self._troubles(fit, problem)
        loss = energy_of(fit.residual(tensor, context)) if problem.is_capped else fit.loss
        self.relative_error_, self.noise_ = sqrt(loss / given.energy), noise * unit
        self.n_iter_, self.converged_ = fit.iterations, bool(fit.converged)
        self.heavy_tails_, self.n_features_in_ = problem.is_capped, tensor.shape[1]
        for trouble in troubles:
            self._warn(trouble)
        return self

    def _with_rank_past_repeats(self, given: Problem) -> Problem:
        """For ``"auto"``, the rank of the tensor without its zero and repeated slices, if any."""
        is_auto = isinstance(given.rank, str) and given.rank == "auto"
        if not is_auto or not (index := index_past_repeats(given.tensor, range(given.tensor.ndim))):
            return given
        rest = taken(given.tensor, index)
        plain = type(self)(heavy_tails=self.heavy_tails)  # other options may not suit that shape
        _, fit = plain._chosen_fit(
            replace(given, tensor=rest, energy=energy_of(rest), context=given.context.unrecorded())
        )
        return replace(given, rank=fit.rank)

    def _chosen_fit(self, given: Problem) -> tuple[Problem, Result]:
        """Least squares, unless that only finds outliers and there is a signal under them."""
        if self.heavy_tails:
            if not (capped := with_caps(given, given.context)).energy:
                raise DataError("the tensor has only isolated entries. Use heavy_tails=False.")
            return capped, self._solve(capped, delete_diagonal=True)
        fit = self._solve(given, delete_diagonal=False)
        if self.heavy_tails is None and follows_outliers(fit, given, given.context):
            capped = with_caps(given, given.context)
            if capped.energy < given.energy:
                robust = self._solve(capped, delete_diagonal=True)
                if not weak_part_of(robust, capped) and robust.leverages().min() < CONCENTRATED:
                    return capped, robust
        if not isinstance(given.rank, str) and may_be_misled(fit, given):
            again = self._solve(given, delete_diagonal=True)
            fit = again if again.loss < fit.loss * (1 - _CLEARLY) else fit
        return given, fit

    def _troubles(self, fit: Result, problem: Problem) -> list[str]:
        troubles = []
        if not fit.converged:
            troubles.append(
                f"the fit had not settled after {fit.iterations} iterations. Raise max_iter, or "
                "lower the rank."
            )
        if not problem.is_capped and follows_outliers(fit, problem, problem.context):
            troubles.append(
                "the fit rests on single entries and the residual has heavy tails, so it may "
                "follow outliers. Try heavy_tails=True."
            )
        elif part := weak_part_of(fit, problem):
            troubles.append(
                f"{part} is no stronger than noise of the residual's size could make it. The rank "
                "may be too high, the signal too weak to find, or some slices far noisier than "
                "the rest."
            )
        return troubles

    def _checked_slices(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        slices = self._checked(_numeric(X), is_new=True)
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
        return self._scores(self._checked_slices(X))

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
        slices, _ = rescaled(weighted(self._checked_slices(X), sample_weight))
        return 1 - energy_of(self._unexplained(slices, self._scores(slices))) / energy_of(slices)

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


def _numeric(given: ArrayLike) -> ArrayLike:
    """By scikit-learn's rules and in its words, but keeping a mask, and reading no file."""
    if isinstance(given, np.ma.MaskedArray) or is_stored(given):
        return given
    return sample_array(given, allow_nd=True)


def _rounding_of(given: Any) -> float:
    dtype = np.dtype(given.dtype)
    return max(float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0, _LEAST_ROUNDING)
