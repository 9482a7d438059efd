"""A decomposition's problem and its fit, and the signs that a fit is not to be trusted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Slices, TensorLike, energy_of
from invariantc.models.validation import Rank
from invariantc.runtime.context import Context
from invariantc.solvers.outliers import capped_outliers
from invariantc.solvers.slices import slice_energies

CONCENTRATED = 0.5  # the leverage from which one index holds more of a column than all the others
_HEAVY_KURTOSIS = 5  # the Gaussian's is 3, and that of Student's t with 7 degrees of freedom 5
_FAR_OUT = 7  # standard deviations, which Gaussian noise passes about once in 10¹¹ entries
_LONG_MODE = 10  # in a shorter one, a random column is often concentrated by chance


@dataclass(frozen=True)
class DecompositionProblem:
    """A checked tensor in a safe unit, its energy, its type's relative error, and a rank.

    The tensor is an array, or for an estimator that streams perhaps a streamed ``Source``.
    """

    tensor: Any
    energy: float
    exact: float
    rank: Rank
    context: Context
    is_capped: bool = False


@dataclass(frozen=True)
class LowRankFit(ABC):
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
    def residual(self, tensor: Any, context: Context) -> TensorLike:
        """What the fit leaves of a problem's tensor. Inner products would lose a small one."""

    @abstractmethod
    def weak_part(self, noise: float) -> str | None:
        """In words, a part of the fit that noise of this size could have made."""

    def leverages(self) -> Floats:
        """For each mode, the most that one index holds of one column."""
        return np.array([np.square(factor).max() for factor in self.factors])


def noise_of(fit: LowRankFit, problem: DecompositionProblem) -> float:
    """The standard deviation that the residual suggests; zero if rounding explains it."""
    if fit.loss <= problem.exact**2 * problem.energy:
        return 0.0
    return sqrt(fit.loss / max(problem.tensor.size - fit.parameters, 1))


def with_caps(problem: DecompositionProblem) -> DecompositionProblem:
    """With the isolated outliers of its tensor capped."""
    tensor = capped_outliers(problem.tensor, problem.context)
    return replace(problem, tensor=tensor, energy=problem.context.energy(tensor), is_capped=True)


def weak_part_of(fit: LowRankFit, problem: DecompositionProblem) -> str | None:
    """In words, a part of the fit that noise of the residual's size could have made."""
    noise = noise_of(fit, problem)
    if noise and fit.loss > problem.energy / 2:
        # The tensor then shows each slice's noise, and the last component may sit in the worst.
        variance = 1.0
        for by_slice, factor in zip(slice_energies(problem.tensor, problem.context), fit.factors):
            own = by_slice - (problem.energy - fit.loss) * np.square(factor).mean(axis=1)
            variance *= max(own @ factor[:, -1] ** 2 / own.mean(), 1)
        noise *= sqrt(variance)
    return fit.weak_part(noise) if noise else None


def follows_outliers(fit: LowRankFit, problem: DecompositionProblem) -> bool:
    """Whether the fit rests on single entries, and leaves a residual with heavy tails."""
    if not noise_of(fit, problem) or fit.leverages().min() < CONCENTRATED:
        return False
    size, residual = problem.tensor.size, fit.residual(problem.tensor, problem.context)
    variance = fit.loss / size

    def moments(_: Slices, values: Floats) -> tuple[float, float]:
        squares = np.square(values) / variance
        return energy_of(squares), float(squares.max())

    fourth, peak = problem.context.map_reduce(
        moments, residual, (0.0, 0.0), lambda a, b: (a[0] + b[0], max(a[1], b[1]))
    )
    return fourth / size > _HEAVY_KURTOSIS and peak > _FAR_OUT**2


def may_be_misled(fit: LowRankFit, problem: DecompositionProblem) -> bool:
    """Noise of unequal sizes draws a spectral start to single slices, or to nothing at all."""
    noise, is_long = noise_of(fit, problem), np.array(problem.tensor.shape) >= _LONG_MODE
    if not noise or problem.tensor.ndim < 3 or not is_long.any():
        return False
    return bool(fit.weak_part(noise) or fit.leverages()[is_long].max() > CONCENTRATED)
