"""The search for spikes in correlated noise: on the whitened tensor, and back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Source, energy_of, zero_filled
from invariantc.errors import DataError, MemoryLimitError
from invariantc.pca.beyond import beyond_of
from invariantc.pca.noise.background import is_noise
from invariantc.pca.noise.correlation import is_rare
from invariantc.pca.noise.covariance import row_energies
from invariantc.pca.noise.model import NoiseModel, noise_model
from invariantc.pca.recover.gains import noise_along
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.significance import SIGNIFICANT, Significance, significance_of
from invariantc.runtime.seeds import Seed
from invariantc.solvers.outer_products import Components, congruence

_MOSTLY_SIGNAL = 0.5  # of the energy; a fit that explains more was not bent far by any noise
NEARLY_ALL = 0.75  # of the energy; no other spike can then matter, or be surer
_MARGIN = 0.4  # of noise's best fit; in a cube that asks for a quarter more than it
_MUCH = 0.25  # of the energy; noise has such a fit only if all modes correlate by 0.9 or more
_MINOR = 0.5  # of the least-squares fit's strength; a spike below that is another, weaker one
BEYOND_NOISE = 0.9  # of the energy, which no fit to noise reaches at a correlation of 0.95
_UNRELATED = 0.5  # a congruence; below it, least squares has fitted something else

_NEGLIGIBLE = 2**15  # entries, which take less than a search's vectors and programs do
TOO_SMALL = "the tensor is too small to tell a signal from correlated noise"


class WhitenedProblem:
    """A problem, its noise, and the problem that is left once that is white.

    The options are those of ``recover``, with ``None`` for ``correlated="auto"``.

    Attributes
    ----------
    data, working
        Before and after. They are one if no mode is correlated.
    given, nuisance
        The user's tensor less what ``beyond`` names, and what that was.
    """

    def __init__(
        self,
        tensor: Source,
        correlated: tuple[int, ...] | None,
        beyond: Any,
        symmetric: bool | None,
        rng: Seed,
        limit: int,
    ) -> None:
        self.given, self.nuisance = beyond_of(tensor, beyond, limit)
        self.data = self.working = data = SpikeProblem(self.given, symmetric, rng, limit)
        self.noise, context = NoiseModel.independent(data.tensor), data.context
        if self.nuisance:  # what it takes from every entry would hide that
            data.is_rare = is_rare(context.map_blocks(lambda _, v: zero_filled(v), tensor), context)
        if correlated is None and data.is_rare:
            correlated = ()
        try:
            with context.running():
                self.noise = noise_model(
                    data.tensor.with_attributes(dtype=tensor.dtype),
                    data.observed,
                    correlated if data.largest else (),
                    data.symmetry,
                    data.null_law.symmetry,
                    context,
                    evens_slices=self.nuisance is not None,
                )
        except MemoryLimitError as error:  # the next refusal will allow for the search as well
            context.expect_result(max(error.least, limit + 1), error.cause)
        white, data.noise = self.noise.white, replace(self.noise, white=data.noise.white)
        if self.nuisance:
            data.fitted = self.nuisance.as_spikes(data.shape, is_projected=False)
        if white.maps and white.is_identifiable:
            tensor = white.tensor
            if self.nuisance:
                tensor = self.nuisance.projected_out(tensor, white.maps, context)
            if context.can_copy(tensor.shape) and tensor.size > _NEGLIGIBLE:
                limit -= limit // 4  # for the whitened tensor itself
            self.working = SpikeProblem(tensor, data.symmetric, context.random, limit, self.noise)
            if self.nuisance:
                self.working.fitted = self.nuisance.as_spikes(tensor.shape, is_projected=True)

    @property
    def is_whitened(self) -> bool:
        """Whether the search is on another tensor than the data."""
        return self.working is not self.data

    def emptiness(self) -> DataError:
        """The error for a tensor of zeros."""
        beyond = f" beyond {self.nuisance.description}" if self.nuisance else ""
        return DataError(
            f"every entry of the tensor is zero{beyond}, so it has no spike to recover."
        )

    def strongest(
        self, search: Callable[[SpikeProblem], Significance], is_fit_wanted: bool = True
    ) -> Significance:
        """The spike that ``search`` finds, as one of the data, tested in this noise."""
        data, working = self.data, self.working
        with data.context.running():
            found = search(working)
            if self.is_whitened and found.is_significant and not is_fit_wanted:
                return found
            found = self.in_data(found, working.tensor)
            if not self.is_whitened:
                return found
            plain = self.as_least_squares(search(data), data.tensor, working.tensor)
            if plain.is_significant and not found.is_significant:
                return plain
            if not found.is_significant and self._share(plain.fit) >= NEARLY_ALL:
                self.noise = replace(
                    self.noise, white=replace(self.noise.white, is_identifiable=False)
                )
            return with_verdicts([plain], [found])[0] if self.prefers([plain], [found]) else found

    def prefers(self, plain: Sequence[Significance], white: Sequence[Significance]) -> bool:
        """Whether the least-squares spikes are the answer, and not those of the whitened tensor.

        In measured data, much of what whitening takes for noise is more signal, and what stands out
        of it is a minor detail. So least squares stands if it explains most of the data or far more
        than the others do, unless it may be mere noise and whitening left independent entries.
        """
        data, (own, theirs) = self.data, map(_joined, (plain, white))
        share, whole = self._share(own), data.context.energy(data.tensor)
        significant = sum(each.is_significant for each in white)
        if theirs.energy > whole / _MINOR**2:  # the maps back have blown them up
            return True
        rest = self.working.less(self.working.tensor, self.forward(theirs))
        is_described = is_noise(self.noise.white, rest, self.working.context)
        is_unrelated = congruence(own.factors, theirs.factors) < _UNRELATED
        if is_described and significant and is_unrelated and share < BEYOND_NOISE:
            return False
        if share < _MOSTLY_SIGNAL and not (significant and theirs.energy < _MINOR**2 * own.energy):
            return False
        if share >= NEARLY_ALL or sum(each.is_significant for each in plain) >= significant:
            return True
        return share >= _MUCH and not is_described

    def _share(self, fit: Components) -> float:
        data = self.data
        left, whole = map(data.context.energy, (data.less(data.tensor, fit), data.tensor))
        return 1 - left / whole

    def back(self, fit: Components) -> Components:
        """Spikes of the whitened tensor, as spikes of the data."""
        if not self.is_whitened:
            return fit
        fit = self.noise.white.back(replace(fit, weights=fit.weights * self.working.scale))
        return fit if self.noise.white.is_imputed else self.data.over_observed(fit)

    def forward(self, fit: Components) -> Components:
        """The other way."""
        return self.noise.white.forward(replace(fit, weights=fit.weights / self.working.scale))

    def in_data(self, found: Significance, tensor: Source) -> Significance:
        """A spike of this whitened tensor. Its errors are white there, and go back with it."""
        if not self.is_whitened:
            return found if self.noise.white.is_identifiable else replace(found, p_value=1.0)
        noise = noise_along(self.working, tensor, found.fit, list(self.noise.white.maps))
        gains, spreads = noise.gains, noise.gains.copy()
        for mode, each in self.noise.white.maps.items():
            along = energy_of(each.back @ found.fit.factors[mode])
            total = row_energies(each.back).sum()
            # Whitening shrank the noise along the spike by as much as the spike added there.
            rest = max(total - along, 0) + along * gains[mode]
            spreads[mode] *= along * tensor.shape[mode] / rest
        errors = np.divide(self.working.null_law.errors(noise.in_its_units(found.fit)), spreads)
        return replace(found, fit=self.back(found.fit), overlaps=_overlaps(errors))

    def as_least_squares(
        self, plain: Significance, tensor: Source, white: Source, earlier: int = 0
    ) -> Significance:
        """A least-squares spike of this tensor, tested by its value on the ``white`` one.

        Whitening cannot leave a spike more than a slice's energy, which in a small tensor may not
        be enough. So it is also held against the noise in its residual, which it must far exceed.
        """
        fit = self.working.implicit(white).on(self.forward(plain.fit).factors)
        test = significance_of(self.working, white, fit, earlier=earlier)
        alone = self.against_residual(plain, tensor)
        if alone.p_value < min(test.p_value, SIGNIFICANT):
            return alone
        return replace(alone, p_value=test.p_value, score=test.score)

    def against_residual(
        self, plain: Significance, tensor: Source, others: Components | None = None
    ) -> Significance:
        """The second of those tests by itself, perhaps in what ``others`` have left."""
        data = self.data
        along = noise_along(data, tensor, plain.fit, self.noise.modes, others)
        errors = np.divide(data.null_law.errors(along.in_its_units(plain.fit)), along.gains)
        score = min(plain.score, along.in_its_units(plain.fit, is_cautious=True))
        # The longest mode's own part of the level is nearly certain, and needs no margin.
        score -= _MARGIN * (data.null_law.edge - math.sqrt(max(data.shape) - 1))
        p_value = data.null_law.p_value(score)
        return replace(plain, p_value=p_value, score=score, overlaps=_overlaps(errors))


def with_verdicts(
    plain: Sequence[Significance], white: Sequence[Significance]
) -> list[Significance]:
    """Least-squares spikes that stand in for whitened ones, the strongest for the surest."""
    by_strength = sorted(plain, key=lambda each: -each.fit.strength)
    pairs = zip(by_strength, sorted(white, key=lambda each: each.p_value))
    return [
        own
        if own.p_value <= other.p_value
        else replace(own, p_value=other.p_value, score=other.score)
        for own, other in pairs
    ]


def _joined(spikes: Sequence[Significance]) -> Components:
    return reduce(Components.joined, (each.fit for each in spikes))


def _overlaps(errors: Floats) -> tuple[float, ...]:
    return tuple(np.sqrt(np.maximum(1 - errors, 0)).tolist())
