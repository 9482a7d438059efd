"""A core and its factors as a fit: how far noise moves it, and how much of it noise can fake."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, energy_of
from invariantc.arrays.views import block_product
from invariantc.models.decomposition.fits import (
    CONCENTRATED,
    LONG_MODE,
    LOSS_LACKS_DIGITS,
    LowRankFit,
    Part,
)
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.solvers.descents.low_rank import TuckerForm
from invariantc.solvers.multilinear import unfolded
from invariantc.solvers.tucker import all_orthogonal
from invariantc.theory.edge import noise_edge


@dataclass(frozen=True, kw_only=True)
class SubspaceFit(LowRankFit):
    """The factors are orthonormal, and the core's slices orthogonal, with the norms ``spectra``.

    Attributes
    ----------
    whole
        The modes that are left whole. Their factors span all that the other modes leave of them.
    nonnegative_blocks
        The same tensor as factors and a core that meet such constraints, if there were any.
    """

    core: Floats
    spectra: list[Floats]
    whole: Collection[int] = ()
    nonnegative_blocks: list[Floats] | None = None

    @property
    def rank(self) -> tuple[int, ...]:
        return self.core.shape

    @property
    def form(self) -> TuckerForm:
        return TuckerForm([*self.factors, self.core], self.problem.context)

    @cached_property
    def _gains(self) -> list[Floats]:
        return [self.noise.covariance(mode, factor) for mode, factor in enumerate(self.factors)]

    @cached_property
    def _across(self) -> list[float]:
        """By mode, the noise outside its subspace, in dimensions."""
        pairs = zip(self.noise.traces, self._gains, self.factors)
        return [max(all_ - own.trace(), 0) * (len(f) > len(own)) for all_, own, f in pairs]

    @cached_property
    def last_directions(self) -> dict[int, Part]:
        """The weakest of each mode that is not left whole."""
        modes = (mode for mode in range(self.core.ndim) if mode not in self.whole)
        return {mode: self._last_direction(mode) for mode in modes}

    @property
    def parts(self) -> list[Part]:
        shape = self.problem.shape
        parts = (part for k, part in self.last_directions.items() if self.rank[k] < shape[k])
        return sorted(parts, key=lambda part: part.strength - part.level)

    def _last_direction(self, mode: int) -> Part:
        """Its slice of the core can turn to fit noise in its own mode and within the core.

        It can also turn as many directions of the other modes as no stronger slice holds in place.
        """
        last, gains = np.zeros_like(self.core), self._gains
        place = (slice(None),) * mode + (-1,)
        last[place] = self.core[place]
        squares, strength = np.square(last), float(self.spectra[mode][-1])

        def gain(without: int | None) -> float:
            weighted = block_product(last, {k: g for k, g in enumerate(gains) if k != without})
            return abs(float(np.vdot(weighted, last))) / strength**2 if strength else 1.0

        within = gains[mode][-1, -1] * np.prod(
            [g.trace() for k, g in enumerate(gains) if k != mode]
        )
        freedoms = [self._across[mode] * gain(mode), max(within - gain(None), 0)]
        for other, values in enumerate(self.spectra):
            if other != mode:
                own = unfolded(squares, other).sum(axis=1)
                share = np.divide(own, values**2, out=np.zeros_like(own), where=values**2 > 0).sum()
                freedoms.append(float(share) * self._across[other] * gain(other))
        level, column = self.noise.sigma * noise_edge(freedoms), self.factors[mode][:, -1]
        is_slice = len(column) >= LONG_MODE and np.square(column).max() > CONCENTRATED
        along = self.noise.sigma * sqrt(gain(None))
        name = f"the last direction of mode {mode}"
        return Part(name, strength, level, level, along, bool(is_slice))

    @property
    def least_squares_errors(self) -> Floats:
        """To first order. In white noise, σ(√(d − r) + √(r − 1))/λ for a mode's least value λ."""
        problem, errors = self.problem, np.zeros(self.core.ndim)
        sigma = self.noise.sigma or problem.exact * sqrt(problem.energy / problem.tensor.size)
        for mode, values in enumerate(self.spectra):
            if mode in self.whole or len(values) == problem.shape[mode]:
                continue
            if values[-1] <= SUM_ROUNDING * values[0]:
                errors[mode] = 1
                continue
            duals = block_product(self.core, {mode: np.diag(values**-2.0)})
            weighted = block_product(duals, {k: g for k, g in enumerate(self._gains) if k != mode})
            largest = np.linalg.eigvalsh(unfolded(weighted, mode) @ unfolded(duals, mode).T)[-1]
            width = sqrt(self._across[mode]) + sqrt(len(values) - 1)
            errors[mode] = sigma * width * sqrt(abs(largest))
        return np.minimum(errors, 1)

    def errors_from(self, factors: list[Floats], errors: Floats) -> Floats:
        sines = []
        for basis, columns, own in zip(self.factors, factors, errors):
            spread = np.linalg.norm(own[:, np.newaxis] * np.linalg.pinv(basis.T @ columns), 2)
            sines.append(min(spread, 1) * (len(basis) > basis.shape[1]))
        return np.array(sines)


def subspace_fit(
    problem: DecompositionProblem,
    form: TuckerForm,
    iterations: int = 1,
    converged: bool = True,
) -> SubspaceFit:
    """From orthonormal factors, and the best core for them."""
    core, factors, spectra = all_orthogonal(form.blocks[-1], form.factors)
    fit = SubspaceFit(
        problem=problem,
        factors=factors,
        loss=problem.energy - energy_of(core),
        parameters=TuckerForm.freedom(core.shape, problem.shape),
        iterations=iterations,
        converged=converged,
        core=core,
        spectra=spectra,
    )
    is_precise = problem.observed is None and fit.loss > LOSS_LACKS_DIGITS * problem.energy
    return fit if is_precise else fit.on(problem)
