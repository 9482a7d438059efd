"""What ``Tucker``, ``CP`` and ``ODECO`` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import sqrt
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from invariantc.errors import DataError, InvariantError, ShapeError, number_between, whole_number
from invariantc.models.base import ContractionEstimator, RandomState, generator_of
from invariantc.models.programs import Programs
from invariantc.models.repeats import index_past_repeats
from invariantc.models.solvers.outliers import without_spires
from invariantc.models.tables import own_errors
from invariantc.models.validation import Rank, checked_tensor, energy_of, rescaled
from invariantc.runtime.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_ROUNDING = 1e-12
_CONCENTRATED = 0.5
_HEAVY_KURTOSIS = 5
_FAR_OUT = 7  # standard deviations
_LONG = 10
_CLEARLY = 1e-6


@dataclass(frozen=True)
class Problem:
    """A checked tensor in a safe unit, its energy, its type's relative error, and a rank."""

    tensor: Floats
    energy: float
    exact: float
    rank: Rank
    random: np.random.Generator
    is_capped: bool = False


@dataclass(frozen=True)
class Fit(ABC):
    """A decomposition of a problem, with its squared error and its number of free parameters."""

    factors: list[Floats]
    loss: float
    parameters: int
    iterations: int
    converged: bool

    @property
    @abstractmethod
    def rank(self) -> Rank:
        """As its estimator takes it."""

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

    rank: Rank
    heavy_tails: bool | None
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
        if not isinstance(self.heavy_tails, bool | np.bool_ | None):
            raise InvariantError(
                f"heavy_tails must be True, False or None; got {self.heavy_tails!r}."
            )
        X = _numeric(X)
        tensor, unit = rescaled(checked_tensor(X, any_layout=self._reads_any_layout))
        self.programs_ = programs = Programs()
        random = generator_of(self.random_state)
        given = Problem(tensor, energy_of(tensor), _rounding_of(X), self.rank, random)
        problem, fit = self._chosen_fit(self._with_rank_past_repeats(given))

        noise = _noise(fit, problem)
        troubles = self._adopt(fit, problem, noise, unit) + self._troubles(fit, problem)
        loss = squared_error(tensor, fit.tensor(programs)) if problem.is_capped else fit.loss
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
        rest = np.ascontiguousarray(given.tensor[index])
        plain = type(self)(heavy_tails=self.heavy_tails)  # other options may not suit that shape
        plain.programs_ = Programs()
        _, fit = plain._chosen_fit(replace(given, tensor=rest, energy=energy_of(rest)))
        return replace(given, rank=fit.rank)

    def _chosen_fit(self, given: Problem) -> tuple[Problem, Result]:
        """Least squares, unless that only finds outliers and there is a signal under them."""
        if self.heavy_tails:
            if not (capped := _capped(given, self.programs_)).energy:
                raise DataError("the tensor has only isolated entries. Use heavy_tails=False.")
            return capped, self._solve(capped, hollow=True)
        fit = self._solve(given, hollow=False)
        if self.heavy_tails is None and _follows_outliers(fit, given, self.programs_):
            capped = _capped(given, self.programs_)
            if capped.energy < given.energy:
                robust = self._solve(capped, hollow=True)
                if not _weak_part(robust, capped) and robust.leverages().min() < _CONCENTRATED:
                    return capped, robust
        if not isinstance(given.rank, str) and _may_be_misled(fit, given):
            again = self._solve(given, hollow=True)
            fit = again if again.loss < fit.loss * (1 - _CLEARLY) else fit
        return given, fit

    def _troubles(self, fit: Result, problem: Problem) -> list[str]:
        troubles = []
        if not fit.converged:
            troubles.append(
                f"the fit had not settled after {fit.iterations} iterations. Raise max_iter, or "
                "lower the rank."
            )
        if not problem.is_capped and _follows_outliers(fit, problem, self.programs_):
            troubles.append(
                "the fit rests on single entries and the residual has heavy tails, so it may "
                "follow outliers. Try heavy_tails=True."
            )
        elif part := _weak_part(fit, problem):
            troubles.append(
                f"{part} is no stronger than noise of the residual's size could make it. The rank "
                "may be too high, the signal too weak to find, or some slices far noisier than "
                "the rest."
            )
        return troubles

    def _checked_slices(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        slices, shape = (
            checked_tensor(_numeric(X)),
            tuple(len(factor) for factor in self.factors_[1:]),
        )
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
        check_is_fitted(self)
        return self._figure(self.factors_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "factors_")


def _numeric(given: ArrayLike) -> ArrayLike:
    """By scikit-learn's rules and in its words, but keeping a mask."""
    if isinstance(given, np.ma.MaskedArray):
        return given
    with own_errors():
        array: ArrayLike = check_array(given, allow_nd=True, ensure_all_finite=False)
    return array


def _rounding_of(given: Any) -> float:
    dtype = np.asarray(given).dtype
    return max(float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0, _LEAST_ROUNDING)


def _noise(fit: Fit, problem: Problem) -> float:
    """The standard deviation that the residual suggests; zero if rounding explains it."""
    if fit.loss <= problem.exact**2 * problem.energy:
        return 0.0
    return sqrt(fit.loss / max(problem.tensor.size - fit.parameters, 1))


def _capped(problem: Problem, programs: Programs) -> Problem:
    tensor = without_spires(problem.tensor, programs)
    return replace(problem, tensor=tensor, energy=energy_of(tensor), is_capped=True)


def _weak_part(fit: Fit, problem: Problem) -> str | None:
    noise = _noise(fit, problem)
    if noise and fit.loss > problem.energy / 2:
        # The tensor then shows each slice's noise, and the last component may sit in the worst.
        squares, variance = np.square(problem.tensor), 1.0
        for mode, factor in enumerate(fit.factors):
            by_slice = squares.sum(tuple(set(range(squares.ndim)) - {mode}))
            own = by_slice - (problem.energy - fit.loss) * np.square(factor).mean(axis=1)
            variance *= max(own @ factor[:, -1] ** 2 / own.mean(), 1)
        noise *= sqrt(variance)
    return fit.weak_part(noise) if noise else None


def _follows_outliers(fit: Fit, problem: Problem, programs: Programs) -> bool:
    if not _noise(fit, problem) or fit.leverages().min() < _CONCENTRATED:
        return False
    squares = np.square(fit.tensor(programs) - problem.tensor) * (problem.tensor.size / fit.loss)
    return bool(np.mean(squares**2) > _HEAVY_KURTOSIS and squares.max() > _FAR_OUT**2)


def _may_be_misled(fit: Fit, problem: Problem) -> bool:
    """Noise of unequal sizes draws a spectral start to single slices, or to nothing at all."""
    noise, is_long = _noise(fit, problem), np.array(problem.tensor.shape) >= _LONG
    if not noise or problem.tensor.ndim < 3 or not is_long.any():
        return False
    return bool(fit.weak_part(noise) or fit.leverages()[is_long].max() > _CONCENTRATED)
