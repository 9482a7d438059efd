"""The number of outer products, by fitting one more at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import factorial, prod, sqrt

from invariantc.models.decomposition.component_fit import ComponentFit
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.decomposition.ranks import RankPath, Solve
from invariantc.models.decomposition.spectra import (
    MOST_NOTABLE,
    least_notable,
)
from invariantc.models.decomposition.spikes import Spikes
from invariantc.pca.recover.whitening import BEYOND_NOISE
from invariantc.solvers.outer_products import SAME, Components, congruence
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.theory.edge import noise_edge

_PATIENCE = 2  # ranks that are not sound; too few components can be as unsound as too many
_MOST_HIDDEN = 8  # ranks beyond the last sound one, each of which costs a fit to try
EDGE_DEVIATIONS = 2  # above the noise edge, which is itself an upper bound
_MASKING = 0.25  # of the loss; a component that explains more may have others hidden behind it


class ComponentPath(RankPath[ComponentFit]):
    """Up to the rank ``most``. A ``trial`` is a fit with fewer sweeps, which may be continued."""

    def __init__(
        self,
        solve: Solve[ComponentFit],
        problem: DecompositionProblem,
        most: int,
        trial: Solve[ComponentFit] | None = None,
        can_weigh: bool = True,
        symmetric: bool | None = None,
    ) -> None:
        super().__init__(solve, problem, can_weigh, symmetric)
        self._most, self._fits = most, dict[int, ComponentFit]()
        self._trial, self._continued = trial, set[int]()

    def _fit(self, rank: int) -> ComponentFit:
        if rank not in self._fits:
            is_exact = self.spectra.beyond == "rounding"
            fit = (self.solve if is_exact else self._trial or self.solve)(self.problem, rank)
            # Noise has countless maxima, and a component of it creeps on for hundreds of sweeps.
            is_creeping = not fit.converged and fit.noise.is_white and fit.weak_part
            self._fits[rank] = self._settled(fit) if fit.is_sound and not is_creeping else fit
        return self._fits[rank]

    def best(self) -> ComponentFit:
        fit = super().best()
        is_trial = fit is self._fits.get(fit.rank) and fit.rank not in self._continued
        return self._settled(fit) if is_trial else fit

    def _settled(self, fit: ComponentFit) -> ComponentFit:
        if fit.converged or not self._trial:
            return fit
        self._continued.add(fit.rank)
        return replace(self.solve(self.problem, fit.rank, fit.form.blocks), agreement=fit.agreement)

    def _gain(self, rank: int) -> float:
        """What the last component adds. Under another loss, each fit has its own working tensor."""
        fit = self._fit(rank)
        if rank == 1:
            return fit.problem.energy - fit.loss
        less = self._fit(rank - 1)
        return (less if less.problem is fit.problem else less.on(fit.problem)).loss - fit.loss

    def _is_sound(self, rank: int) -> bool:
        fit, problem = self._fit(rank), self.problem
        if not fit.deviation:
            return bool(fit.weights.all())
        level = noise_edge(fit.freedoms, EDGE_DEVIATIONS)
        if problem.count - fit.parameters < level**2 / 2 or not fit.is_sound:
            return False
        # Unless a fit allows for it, noise that repeats its entries has that much more to give.
        is_free = sum(fit.freedoms) >= sum(problem.shape) - len(problem.shape)
        copies = prod(map(factorial, Counter(problem.symmetry).values())) if is_free else 1
        least = copies * (fit.deviation * level) ** 2
        if self.spectra.beyond == "background" or not fit.noise.is_white:
            first = fit.problem.energy - self._fit(1).on(fit.problem).loss
            notable = least_notable(fit.problem.energy, first)
            is_apart = self.spectra.beyond != "background" and fit.is_clear
            least = least if is_apart else max(least, notable)
        return self._gain(rank) > least

    def _candidates(self, first: int) -> Iterator[Candidate[int]]:
        sound, is_background = first - 1, self.spectra.beyond == "background"
        last = max(first + _MOST_HIDDEN, MOST_NOTABLE) if not is_background else MOST_NOTABLE
        # Outer products that share their subspaces can be more than any unfolding shows.
        sides = self.spectra.ranks
        bound = 1 if is_background else prod(sides) // max(*sides, 1)
        for rank in range(first, min(last, self._most) + 1):
            fit, sound = self._fit(rank), rank if self._is_sound(rank) else sound
            gain = self._gain(rank) if fit.deviation else 0
            is_open = rank < bound if bound else not fit.degeneracy
            yield Candidate(rank, sound == rank, is_open and gain >= _MASKING * fit.loss)
            is_noise = sqrt(max(gain, 0)) < fit.deviation * noise_edge(fit.freedoms)
            if not fit.deviation or rank >= sound + _MOST_HIDDEN:
                return
            if is_noise and gain < _MASKING * fit.loss:
                return

    def highest(self) -> ComponentFit:
        spectra = self.spectra
        seen = min(max(*spectra.ranks, 1), self._most)
        if self.problem.is_matrix and self.problem.is_whole:
            return self._fit(seen)
        first = 1 if spectra.beyond == "background" else seen
        rank = forward_selection(0, self._candidates(first), _PATIENCE)
        lower = (each for each in range(first - 1, 1, -1) if self._is_sound(each))
        fit = self._fit(rank or next(lower, 1))
        return fit if fit.weights.all() else self._fit(max(int((fit.weights != 0).sum()), 1))

    def is_settled(self, highest: ComponentFit) -> bool:
        """It is, too, if one more component is far above the noise, and yet not sound."""
        more = self._fits.get(highest.rank + 1)
        is_limited = bool(more and more.is_clear and not more.is_sound and highest.is_clear)
        return (is_limited and highest.share > BEYOND_NOISE) or super().is_settled(highest)

    def clear(self, highest: ComponentFit) -> ComponentFit | None:
        for rank in range(highest.rank, 0, -1):
            fit = self._fit(rank)
            if (fit.is_clear or fit.is_in_even_noise) and self._is_sound(rank):
                return fit
        return None

    def up_to(self, spikes: Spikes, clear: ComponentFit | None) -> ComponentFit:
        found, least = spikes.fit, clear.rank if clear else 0
        is_residual = bool(clear and clear.leaves_white_noise)
        if clear and is_residual:
            found = Components(clear.weights, clear.factors).joined(found)
        count = min(found.rank, self._most)
        if count <= least:
            return clear or self._fit(1)
        if not is_residual and (weighted := self.weighted(spikes, count)):
            return weighted
        if self._can_weigh:  # the search for spikes is the more thorough one
            found = found.taken(range(count))
            start = [found.factors[0] * found.weights, *found.factors[1:]]
            own, near = self._fit(count), self.solve(self.problem, count, start)
            is_same = congruence(own.factors, near.factors) >= SAME
            if not is_same and (near.loss < own.loss or self.problem.is_noise):
                self._fits[count] = near
        for rank in range(count, least, -1):
            fit = self._fit(rank)
            level = fit.deviation * noise_edge(fit.freedoms)
            # Where a fit was slow to converge, what it still missed may have passed for a spike.
            is_needed = not clear or self._gain(rank) > level**2
            if is_needed and (fit.is_sound if self._can_weigh else self._is_sound(rank)):
                return fit
        return clear or self._fit(1)
