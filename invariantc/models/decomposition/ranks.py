"""``rank="auto"``: the last sound model, among those that stand above the noise that was found."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from invariantc.arrays import Floats, source_of
from invariantc.models.decomposition.fits import LowRankFit, Rank
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.decomposition.spectra import SpectralRanks, spectral_ranks
from invariantc.models.decomposition.spikes import (
    Spikes,
    leaves_plain_noise,
    significant_spikes,
)
from invariantc.pca.recover.spikes import MOST_FOUND
from invariantc.pca.recover.whitening import BEYOND_NOISE, NEARLY_ALL

Fit = TypeVar("Fit", bound=LowRankFit)
Fit_co = TypeVar("Fit_co", bound=LowRankFit, covariant=True)

_MOSTLY = 0.5  # of the energy; a fit that explains more was not bent far by what it leaves
_MOST_BESIDE_CLEAR = 6  # spikes beside a clear fit; as many, in ever weaker structure, have no end
_MORE_SPIKES = 3  # that are sought beyond a fit whose residual is no noise, where there is no end


class Solve(Protocol[Fit_co]):
    """An estimator's fit of one rank, from its own starts or from these factors."""

    def __call__(
        self, problem: DecompositionProblem, rank: Any, start: Sequence[Floats] | None = None
    ) -> Fit_co: ...


class RankPath(ABC, Generic[Fit]):
    """An estimator's fits of one problem at different ranks.

    Parameters
    ----------
    can_weigh
        Whether the estimator may leave least squares for the best fit in the noise that was found.
    symmetric
        As for ``recover_all``.
    """

    def __init__(
        self,
        solve: Solve[Fit],
        problem: DecompositionProblem,
        can_weigh: bool = True,
        symmetric: bool | None = None,
    ) -> None:
        self.solve, self.problem = solve, problem
        self._can_weigh, self._symmetric = can_weigh, symmetric

    @cached_property
    def spectra(self) -> SpectralRanks:
        """What the unfoldings show: nothing, unless the tensor is dense and complete."""
        problem = self.problem
        if not problem.is_whole:
            return SpectralRanks((0,) * len(problem.shape), "noise")
        return spectral_ranks(problem.tensor, problem.exact, problem.context)

    @abstractmethod
    def highest(self) -> Fit:
        """The last sound fit, without asking what correlated noise could fake."""

    @abstractmethod
    def clear(self, highest: Fit) -> Fit | None:
        """The last sound fit whose parts are all far above the noise around them."""

    @abstractmethod
    def up_to(self, spikes: Spikes, clear: Fit | None) -> Fit:
        """The last sound fit that these spikes vouch for."""

    def best(self) -> Fit:
        """The fit that ``"auto"`` gives."""
        highest = self.highest()
        if not highest.deviation or self.problem.is_matrix or self.is_settled(highest):
            return highest
        # A fit of correlated noise leaves a residual that no product of covariances describes.
        clear = self.clear(highest)
        is_noise = bool(clear and clear.leaves_noise) or self.problem.is_noise
        is_compact = highest.parameters < _MOSTLY * self.problem.count
        if (
            not is_noise
            and is_compact
            and highest.share >= _MOSTLY
            and not (clear and clear.noise.is_white)
        ):
            # What is left is more signal, so no test would end. More parts must be worth it.
            highest = self.notable(highest, clear)
            return highest if not clear or highest.loss <= _MOSTLY * clear.loss else clear
        width = highest.width
        most = MOST_FOUND if is_noise else min(width + _MORE_SPIKES, MOST_FOUND)
        if clear and self.spectra.beyond == "background":
            most = min(most, clear.width + _MOST_BESIDE_CLEAR)
        most = min(most, self.problem.tensor.size // max(self.problem.shape))
        spikes = significant_spikes(self.searched(clear), most, self._symmetric, is_noise)
        if spikes.fit.rank == most:
            return clear if clear and (is_noise or clear.noise.is_white) else highest
        if clear and is_noise and spikes.fit.rank <= clear.width and clear.may_be_leading_noise:
            clear = None
        fit = self.up_to(spikes, clear)
        is_lost = clear and clear.share > BEYOND_NOISE and fit.loss > clear.loss
        return clear if clear and is_lost and fit.width > clear.width else fit

    def notable(self, highest: Fit, clear: Fit | None) -> Fit:
        """Without the parts that are neither clear nor explain a notable share."""
        return highest

    def searched(self, clear: Fit | None) -> DecompositionProblem:
        """In white noise, only what a clear fit leaves. Whitening would magnify its errors."""
        problem = self.problem
        if not clear or not clear.leaves_white_noise:
            return problem
        return problem.with_tensor(clear.form.residual(problem.tensor, problem.observed))

    def is_settled(self, highest: Fit) -> bool:
        """Whether a search for spikes could add nothing to it."""
        width = highest.width
        has_room = leaves_plain_noise(highest.parameters, self.problem.shape) and width < MOST_FOUND
        is_background = self.spectra.beyond == "background"
        return highest.shows_no_correlation and (
            highest.noise.is_tested if is_background else not has_room
        )

    def weighted(self, spikes: Spikes, rank: Rank) -> Fit | None:
        """The estimator's fit to the sum of weighted spikes, if it is allowed one."""
        if not (spikes.is_weighted and self._can_weigh):
            return None
        problem, (weights, factors) = self.problem, (spikes.fit.weights, spikes.fit.factors)
        limit = problem.context.scan_bytes
        zeros = source_of(problem.tensor).map_blocks(lambda _, values: 0 * values, limit)
        denoised = replace(problem, observed=None).with_tensor(zeros.less(-weights, factors, limit))
        fit = self.solve(denoised, rank).on(problem)
        errors = fit.errors_from(factors, spikes.errors)
        fit = replace(fit, weighted_errors=errors, agreement=float("nan"))
        return None if fit.degeneracy else fit

    def rescued(self, fit: Fit) -> Fit:
        """A fit of a given rank, or the weighted one if least squares may have fitted noise."""
        problem = self.problem
        can_weigh = self._can_weigh and not (problem.is_matrix or problem.is_sparse)
        if not can_weigh or fit.noise.is_white or fit.is_clear:
            return fit
        if fit.doubtful_energy > NEARLY_ALL / (1 - NEARLY_ALL) * fit.loss:
            return fit
        # Once noisy slices are scaled down, a signal in the quiet ones can pass for a background.
        is_noise = fit.leaves_noise or problem.is_noise
        if not (is_noise or (fit.rests_on_slices and fit.share < _MOSTLY)):
            return fit
        spikes = significant_spikes(problem, min(fit.width, MOST_FOUND), self._symmetric, is_noise)
        weighted = self.weighted(spikes, fit.rank) if spikes.fit.rank == fit.width else None
        return weighted if weighted and (is_noise or weighted.leaves_noise) else fit
