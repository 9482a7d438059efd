"""What ``Tucker``, ``CP`` and ``ODECO`` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import sqrt
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.errors import DataError, InvariantError, ShapeError, number_between, whole_number
from invariantc.models.base import ContractionEstimator, RandomState, generator_of
from invariantc.models.programs import Programs
from invariantc.models.solvers.outliers import without_spires
from invariantc.models.validation import checked_tensor, energy_of, rescaled
from invariantc.runtime.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_ROUNDING = 1e-12
_CONCENTRATED = 0.5
_HEAVY_KURTOSIS = 5


@dataclass(frozen=True)
class Problem:
    """A checked tensor in a safe unit, its sum of squares, and the relative error of its type."""

    tensor: Floats
    energy: float
    exact: float
    random: np.random.Generator


@dataclass(frozen=True)
class Fit(ABC):
    """A decomposition of a problem, with its squared error and its number of free parameters."""

    factors: list[Floats]
    loss: float
    parameters: int
    iterations: int
    converged: bool

    @abstractmethod
    def tensor(self, programs: Programs) -> Floats:
        """The fitted tensor, as a new array."""

    @abstractmethod
    def weak_part(self, noise: float) -> str | None:
        """In words, a part of the fit that noise of this size could have made."""

    def leverages(self) -> Floats:
        """For each mode, the most that one index holds of one column."""
        return np.array([np.square(factor).max() for factor in self.factors])


Result = TypeVar("Result", bound=Fit)


def squared_error(tensor: Floats, fitted: Floats) -> float:
    """From the residual itself, which overwrites ``fitted``: inner products lose a small one."""
    fitted -= tensor
    return energy_of(fitted)


class Decomposition(TransformerMixin, ContractionEstimator, ABC, Generic[Result]):  # type: ignore[misc]
    """A low-rank fit of one tensor. Its slices along axis 0 count as samples."""

    heavy_tails: bool
    max_iter: int
    tol: float
    random_state: RandomState
    factors_: list[Floats]
    _reads_any_layout = False

    @abstractmethod
    def _solve(self, problem: Problem, hollow: bool) -> Result:
        """The fit, from a start with or without diagonal deletion."""

    @abstractmethod
    def _adopt(self, fit: Result, problem: Problem, noise: float, unit: float) -> list[str]:
        """Set the model's own attributes, and return its own troubles."""

    @abstractmethod
    def _scores(self, slices: Floats) -> Floats:
        """The least-squares coordinates of slices."""

    @abstractmethod
    def _slices(self, scores: Floats) -> Floats:
        """The slices with these coordinates."""

    @abstractmethod
    def reconstruct(self) -> Floats:
        """The fitted tensor."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Decompose the tensor ``X``, of any order from 2. ``y`` is ignored."""
        whole_number(self.max_iter, "max_iter", 1, InvariantError)
        if self.tol != 0:
            number_between(self.tol, "tol", 0)
        if not isinstance(self.heavy_tails, bool | np.bool_):
            raise InvariantError(f"heavy_tails must be True or False; got {self.heavy_tails!r}.")
        any_layout = self._reads_any_layout and not self.heavy_tails
        given, unit = rescaled(checked_tensor(X, any_layout=any_layout))
        self.programs_ = Programs()
        tensor = without_spires(given, self.programs_) if self.heavy_tails else given
        if not (energy := energy_of(tensor)):
            raise DataError("the tensor has only isolated entries. Fit it without heavy_tails.")
        problem = Problem(tensor, energy, _rounding_of(X), generator_of(self.random_state))

        fit = self._solve(problem, hollow=bool(self.heavy_tails))
        if not self.heavy_tails and _may_be_misled(fit, problem):
            again = self._solve(problem, hollow=True)
            fit = again if again.loss < fit.loss * (1 - self.tol) else fit

        noise = _noise(fit, problem)
        troubles = self._adopt(fit, problem, noise, unit) + self._troubles(fit, problem, noise)
        loss = fit.loss
        if self.heavy_tails:
            loss, energy = squared_error(given, fit.tensor(self.programs_)), energy_of(given)
        self.relative_error_, self.noise_ = sqrt(loss / energy), noise * unit
        self.n_iter_, self.converged_ = fit.iterations, bool(fit.converged)
        self.n_features_in_ = tensor.shape[1]
        for trouble in troubles:
            self._warn(trouble)
        return self

    def _troubles(self, fit: Result, problem: Problem, noise: float) -> list[str]:
        troubles = []
        if not fit.converged:
            troubles.append(
                f"the fit had not settled after {fit.iterations} iterations. Raise max_iter, or "
                "lower the rank."
            )
        if not noise:
            return troubles
        if part := fit.weak_part(noise):
            troubles.append(
                f"{part} is no stronger than noise of the residual's size could make it. The rank "
                "may be too high, or the signal too weak to find. Try rank='auto'."
            )
        if not self.heavy_tails and fit.leverages().min() > _CONCENTRATED:
            squares = np.square(fit.tensor(self.programs_) - problem.tensor)
            if energy_of(squares) > _HEAVY_KURTOSIS * fit.loss**2 / squares.size > 0 and (
                squares.max() > _HEAVY_KURTOSIS**2 * squares.mean()
            ):
                troubles.append(
                    "the fit rests on single entries and the residual has heavy tails, so it may "
                    "follow outliers. Try heavy_tails=True."
                )
        return troubles

    def _checked_slices(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        slices, shape = checked_tensor(X), tuple(len(factor) for factor in self.factors_[1:])
        if slices.shape[1:] != shape:
            raise ShapeError(
                f"X has {slices.shape[1]} features, but {type(self).__name__} is expecting "
                f"{shape[0]} features as input."
                if slices.ndim == 2 and len(shape) == 1
                else f"the slices along axis 0 have shape {slices.shape[1:]}, but the model was "
                f"fitted to slices of shape {shape}."
            )
        return slices

    def transform(self, X: ArrayLike) -> Floats:
        """A row of least-squares coordinates for each slice of ``X`` along axis 0.

        Each coordinate multiplies a pattern of norm 1 in the other modes.
        """
        return self._scores(self._checked_slices(X))

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The slices that have the rows of ``X`` as coordinates."""
        check_is_fitted(self)
        scores, width = checked_tensor(X, "the matrix of coordinates"), self.factors_[0].shape[1]
        if scores.shape[1:] != (width,):
            raise ShapeError(f"give {width} coordinates a row; the shape is {scores.shape}.")
        return self._slices(scores)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The part of the sum of squares of these slices that the model's patterns explain."""
        slices, _ = rescaled(self._checked_slices(X))
        return 1 - squared_error(slices, self._slices(self._scores(slices))) / energy_of(slices)

    def plot(self) -> Figure:
        """A matplotlib figure of the factors, with a panel for each mode."""
        from invariantc.plot.factors import factor_figure

        check_is_fitted(self)
        return factor_figure(self.factors_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "factors_")


def _rounding_of(given: Any) -> float:
    dtype = np.asarray(given).dtype
    return max(float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0, _LEAST_ROUNDING)


def _noise(fit: Fit, problem: Problem) -> float:
    """The standard deviation that the residual suggests; zero if rounding explains it."""
    if fit.loss <= problem.exact**2 * problem.energy:
        return 0.0
    return sqrt(fit.loss / max(problem.tensor.size - fit.parameters, 1))


def _may_be_misled(fit: Fit, problem: Problem) -> bool:
    """Noise of unequal sizes draws a spectral start to single slices, or to nothing at all."""
    noise, is_long = _noise(fit, problem), np.array(problem.tensor.shape) >= 10
    if not noise or problem.tensor.ndim < 3 or not is_long.any():
        return False
    return bool(fit.weak_part(noise) or fit.leverages()[is_long].max() > _CONCENTRATED)
