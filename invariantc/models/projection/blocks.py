"""Samples in coordinates that split each mode into a subspace and the rest.

That cuts a sample into a block for each choice of inside or outside in every mode. The *residual*
is the block that is outside in all of them. Modes are those of one sample, counted from 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from math import prod

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, energy_of
from invariantc.models.projection.jackknife import serial_inflation
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import gram, multiplied
from invariantc.solvers.spectral import mode_svd


@dataclass(frozen=True)
class SlabGram:
    """The Gram matrix of one mode over one block of the others (a slab), and its number of fibres.

    Fitting the other subspaces may have taken ``fitted_freedom`` degrees of freedom from it.
    """

    gram: Floats
    fibres: int
    fitted_freedom: int
    is_outside: bool


@dataclass(frozen=True)
class BlockedSamples:
    """Centred samples in the orthonormal ``bases``, whose first ``ranks`` columns are inside.

    The basis of a long mode leaves out directions in which all the samples are zero. A sum of
    squares below ``floor`` may be rounding. It takes ``inflation`` samples of a series to be worth
    one that is independent.
    """

    rotated: Floats
    bases: tuple[Floats, ...]
    ranks: tuple[int, ...]
    floor: float
    inflation: float
    context: Context

    @classmethod
    def principal(
        cls, centred: Floats, ranks: Sequence[int], context: Context
    ) -> tuple[BlockedSamples, list[Floats]]:
        """In the singular vectors of each mode; and its singular values."""
        spectra = [
            mode_svd(centred, mode, min(size, max(centred.size // size, rank + 1)), context)
            for mode, (size, rank) in enumerate(zip(centred.shape[1:], ranks), 1)
        ]
        bases = tuple(vectors for _, vectors in spectra)
        rotated = multiplied(centred, [None, *bases], context, "rotate every mode")
        floor = SUM_ROUNDING * energy_of(centred)
        blocks = cls(rotated, bases, tuple(ranks), floor, _inflation(rotated, floor), context)
        return blocks, [values for values, _ in spectra]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sample."""
        return tuple(map(len, self.bases))

    @property
    def factors(self) -> list[Floats]:
        """The basis of each subspace."""
        return [basis[:, :rank] for basis, rank in zip(self.bases, self.ranks)]

    @property
    def proper_modes(self) -> list[int]:
        """Those whose subspace is neither empty nor the whole mode."""
        return [mode for mode, count in enumerate(self.parameters) if count]

    @property
    def parameters(self) -> list[int]:
        """The degrees of freedom of each subspace."""
        return [rank * (size - rank) for rank, size in zip(self.ranks, self.shape)]

    @property
    def freedom(self) -> int:
        """The effective number of samples, less one for the mean."""
        return max(round((len(self.rotated) - 1) / self.inflation), 1)

    @property
    def residual_entries(self) -> int:
        """The effective number of entries in the residual."""
        return self.freedom * prod(d - r for d, r in zip(self.shape, self.ranks))

    def with_ranks(self, ranks: Sequence[int]) -> BlockedSamples:
        """The same coordinates, cut elsewhere."""
        return replace(self, ranks=tuple(ranks))

    def with_rotation(self, mode: int, rotation: Floats) -> BlockedSamples:
        """With the columns of ``rotation`` as the new coordinates of one mode."""
        rotated = multiplied(self.rotated, {mode + 1: rotation}, self.context, f"turn mode {mode}")
        bases = (*self.bases[:mode], self.bases[mode] @ rotation, *self.bases[mode + 1 :])
        return replace(self, rotated=rotated, bases=bases)

    def slabs(self, mode: int) -> list[SlabGram]:
        """One for each block of the other modes that is not empty."""
        others = [k for k in range(len(self.bases)) if k != mode]
        choices = product((False, True), repeat=len(others))
        every = (self._slab(mode, set(compress(others, choice))) for choice in choices)
        return [slab for slab in every if slab.fibres]

    def outer_slab(self, mode: int) -> SlabGram:
        """The slab that is outside in all the other modes."""
        return self._slab(mode, set())

    def residual_energy(self) -> float:
        """The sum of squares of the residual."""
        return float(np.square(self.rotated[:, *(slice(r, None) for r in self.ranks)]).sum())

    def _slab(self, mode: int, inside: set[int]) -> SlabGram:
        parts = [slice(r) if k in inside else slice(r, None) for k, r in enumerate(self.ranks)]
        parts[mode] = slice(None)
        sizes = (len(range(d)[part]) for d, part in zip(self.shape, parts))
        fibres = self.freedom * prod(sizes) // self.shape[mode]
        fitted_freedom = sum(self.parameters) - self.parameters[mode]
        block = self.rotated[:, *parts]
        if not block.size:
            return SlabGram(
                np.zeros((block.shape[mode + 1],) * 2), fibres, fitted_freedom, not inside
            )
        title = f"Gram matrix of mode {mode} over a block"
        program = self.context.compile(title, gram(block.ndim, mode + 1), {"T": block.shape})
        return SlabGram(program.run({"T": block})[0], fibres, fitted_freedom, not inside)


def _inflation(rotated: Floats, floor: float) -> float:
    """By serial dependence in the weaker half of each mode, which is mostly noise."""
    rows = rotated[:, *(slice(size // 2, None) for size in rotated.shape[1:])]
    return serial_inflation(rows.reshape(len(rows), -1)) if energy_of(rows) > floor else 1.0
