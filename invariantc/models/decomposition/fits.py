"""A decomposition's fit, and the evidence on whether it is to be trusted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan, sqrt
from typing import NamedTuple, Self

import numpy as np

from invariantc.arrays import Floats, Slices, energy_of, source_of
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.decomposition.residual_noise import ResidualNoise, residual_noise
from invariantc.pca.noise.background import Kind, kind_of
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.outer_products import SAME

CONCENTRATED = 0.5  # the leverage from which one index holds more of a column than all the others
LONG_MODE = 10  # in a shorter one, a random column is often concentrated by chance
LOSS_LACKS_DIGITS = 1e-4  # below this part of the energy, one from inner products has lost four
_HEAVY_KURTOSIS = 5  # the Gaussian's is 3, and that of Student's t with 7 degrees of freedom 5
_FAR_OUT = 7  # standard deviations, which Gaussian noise passes about once in 10¹¹ entries
_ALONG_DEVIATIONS = 3  # of the noise along a part, which matter if a few directions hold all of it
_LOUD = 3  # times the usual deviation; along random vectors it is seldom twice that
_CLEAR = 0.6  # of a part's strength; fits to correlated noise reach 1.3, and seldom less than 1

Rank = int | tuple[int, ...]


class Part(NamedTuple):
    """A component or a direction, beside the noise around it.

    Attributes
    ----------
    level
        The strength that such noise gives its own best fit.
    inflated
        The same, raised by the collinearity of this part with the others.
    along
        The standard deviation of the noise along the part itself.
    is_concentrated
        Whether it may be a single noisy fibre, of which the residual would tell nothing.
    """

    name: str
    strength: float
    level: float
    inflated: float
    along: float
    is_concentrated: bool

    @property
    def is_clear(self) -> bool:
        """Whether it is too strong to be noise, however roughly that was estimated."""
        reach = self.inflated + _ALONG_DEVIATIONS * self.along
        return reach < _CLEAR * self.strength and not self.is_concentrated


@dataclass(frozen=True, kw_only=True)
class LowRankFit(ABC):
    """A decomposition of a problem.

    Attributes
    ----------
    loss, parameters
        Its squared error, and its number of free parameters.
    agreement
        Its congruence with the nearest fit from another start, or NaN.
    weighted_errors
        If it is the best fit in the noise that was found, and not that of least squares: the sines
        of its errors, which come from there.
    """

    problem: DecompositionProblem
    factors: list[Floats]
    loss: float
    parameters: int
    iterations: int
    converged: bool
    agreement: float = nan
    weighted_errors: Floats | None = None
    assumes_white_noise: bool = False

    @property
    @abstractmethod
    def rank(self) -> Rank:
        """As its estimator takes it."""

    @property
    @abstractmethod
    def form(self) -> LowRank:
        """The fitted tensor."""

    @property
    @abstractmethod
    def parts(self) -> list[Part]:
        """Those that noise might have made."""

    @property
    @abstractmethod
    def least_squares_errors(self) -> Floats:
        """The sines of the angles to the truth."""

    @abstractmethod
    def errors_from(self, factors: list[Floats], errors: Floats) -> Floats:
        """The same, if it was made of outer products with these errors."""

    @property
    def degeneracy(self) -> str | None:
        """In words, how its components cancel or repeat each other, if they do."""
        return None

    @property
    def core_consistency(self) -> float:
        """Bro and Kiers's percentage, or NaN if the model has a core of its own."""
        return nan

    def on(self, problem: DecompositionProblem) -> Self:
        """The same tensor as a fit to another problem."""
        moved = replace(self, problem=problem)
        return replace(moved, loss=moved.form.squared_error(problem.tensor, problem.observed))

    @cached_property
    def deviation(self) -> float:
        """Of the noise, as the residual suggests; zero if rounding explains that."""
        if self.loss <= self.problem.exact**2 * self.problem.energy:
            return 0.0
        return sqrt(self.loss / max(self.problem.count - self.parameters, 1))

    @cached_property
    def noise(self) -> ResidualNoise:
        """Around the factors."""
        return residual_noise(
            self.form, self.problem, self.loss, self.deviation, self.assumes_white_noise
        )

    @property
    def share(self) -> float:
        """Of the sum of squares, that it explains."""
        return 1 - self.loss / self.problem.energy

    @cached_property
    def residual_kind(self) -> Kind:
        """By the model of noise."""
        problem = self.problem
        if problem.is_rare:
            return "background"
        unformed = self.form.residual(source_of(problem.tensor), problem.observed)
        return kind_of(unformed, problem.context)

    @property
    def leaves_noise(self) -> bool:
        """Whether that model describes the residual."""
        return self.residual_kind != "background"

    @property
    def leaves_white_noise(self) -> bool:
        """Whether the residual's entries are independent, and of one size."""
        return self.residual_kind == "independent" and not self.problem.has_symmetry

    @property
    def is_in_even_noise(self) -> bool:
        """Whether the level of white noise holds for its parts."""
        is_spread = not any(part.is_concentrated for part in self.parts)
        return is_spread and not self.problem.has_symmetry and self.shows_no_correlation

    @property
    def shows_no_correlation(self) -> bool:
        """Neither along its factors, which says little in a thin tensor, nor in the residual."""
        is_white = self.noise.is_white
        return is_white and (self.problem.is_matrix or self.residual_kind != "correlated")

    @cached_property
    def weak_part(self) -> Part | None:
        """The first that the noise could have made.

        A background is more signal, so only white noise of its size counts against a part.
        """
        if not self.deviation or self.weighted_errors is not None:
            return None
        most = np.inf if self.noise.is_white else sqrt(self.loss)
        weak = next((part for part in self.parts if part.strength < min(part.level, most)), None)
        is_by_slices = self.problem.is_sparse or self.problem.is_matrix
        if not weak or self.noise.is_white or is_by_slices or self.leaves_noise:
            return weak
        return replace(self, assumes_white_noise=True).weak_part

    @property
    def is_clear(self) -> bool:
        """Whether all its parts are."""
        return not self.deviation or all(part.is_clear for part in self.parts)

    @property
    def width(self) -> int:
        """The most columns that a mode has."""
        return int(max(factor.shape[1] for factor in self.factors))

    @property
    def may_be_leading_noise(self) -> bool:
        """Whether a part lies where the noise is far larger than elsewhere.

        A few directions then hold most of the noise, and tell little of how large it can be.
        """
        return any(part.along > _LOUD * self.deviation for part in self.parts)

    @property
    def doubtful_energy(self) -> float:
        """The sum of squares of what is not clear of it."""
        return self.problem.energy - self.loss

    @property
    def is_reproduced(self) -> bool:
        """Unless no other start has led to it."""
        return not self.agreement < SAME

    @property
    def is_sound(self) -> bool:
        """Whether its components are determined. In white noise, it is enough not to cancel."""
        if not self.deviation:
            return True
        is_determined = self.is_reproduced and not self.core_consistency < 0
        return not self.degeneracy and (
            is_determined or (self.noise.is_white and self.noise.is_tested)
        )

    def evidence(self) -> dict[str, float]:
        """The figures that ``select_rank`` shows."""
        in_white = self if self.noise.is_white else replace(self, assumes_white_noise=True)
        own, white = (
            min((part.strength / part.level for part in fit.parts if part.level), default=np.inf)
            for fit in (self, in_white)
        )
        return {
            "over_noise": own,
            "over_white_noise": white,
            "degenerate": bool(self.degeneracy),
            "core_consistency": self.core_consistency,
            "restarts": self.agreement,
            "determined": self.is_sound,
            "is_signal": not self.weak_part,
        }

    def leverages(self) -> Floats:
        """For each mode, the most that one index holds of one column."""
        return np.array([np.square(factor).max() for factor in self.factors])

    @property
    def rests_on_entries(self) -> bool:
        """Whether it may be a fit of single entries, in a tensor where those are not usual."""
        is_concentrated = self.leverages().min() >= CONCENTRATED
        return bool(self.deviation and is_concentrated and not self.problem.is_rare)

    def residual_tails(self) -> tuple[float, float]:
        """The residual's kurtosis, and the part of its sum of squares that one entry holds."""
        problem, variance = self.problem, self.loss / self.problem.count

        def moments(_: Slices, values: Floats) -> tuple[float, float]:
            squares = np.square(values) / variance
            return energy_of(squares), float(squares.max())

        residual = self.form.residual(problem.tensor, problem.observed)
        fourth, peak = problem.context.map_reduce(
            moments, residual, (0.0, 0.0), lambda a, b: (a[0] + b[0], max(a[1], b[1]))
        )
        return fourth / problem.count, peak / problem.count

    @property
    def follows_outliers(self) -> bool:
        """Whether it rests on single entries, and leaves a residual with heavy tails."""
        if not self.rests_on_entries:
            return False
        kurtosis, peak = self.residual_tails()
        return kurtosis > _HEAVY_KURTOSIS and peak * self.problem.count > _FAR_OUT**2

    @property
    def rests_on_slices(self) -> bool:
        """Whether a column of a long mode is mostly one entry."""
        is_long = np.array(self.problem.shape) >= LONG_MODE
        return bool((self.leverages()[is_long] > CONCENTRATED).any())

    @property
    def may_be_misled(self) -> bool:
        """Noise of unequal sizes draws a spectral start to single slices, or to nothing at all."""
        shape = self.problem.shape
        if not self.deviation or len(shape) < 3 or max(shape) < LONG_MODE:
            return False
        is_weak = any(part.strength < part.level for part in self.parts)
        return (self.share < 1 / 2 or self.noise.is_white) and (is_weak or self.rests_on_slices)
