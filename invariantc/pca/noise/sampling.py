"""Symmetry and centring tested on a few entries and fibres, for which one pass is always enough."""

from dataclasses import dataclass
from itertools import combinations
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, Source
from invariantc.arrays.blocks import swapped
from invariantc.arrays.reductions import ALL, sums_at
from invariantc.graph.canonical import Symmetry
from invariantc.pca.noise.centring import (
    BEYOND_CHANCE,
    FibreSums,
    fibres_and_slices,
    fibres_of,
    measure,
)
from invariantc.pca.noise.symmetry import alike_modes, symmetry_tolerance
from invariantc.runtime.context import Context

_SAMPLED_ENTRIES = 128  # noise that is not symmetric differs at nearly all of them
_SAMPLED_FIBRES = 16  # so many sums of noise are all near zero far less than once in a million
_LONG_FIBRE = 8  # centring fibres longer than this times the root of the size changes nothing

_Modes = tuple[int, ...]
_Places = NDArray[np.intp]


@dataclass(frozen=True)
class SpotCheck:
    """What was read of a tensor.

    Attributes
    ----------
    fibres
        For each set of modes over which users take means.
    entries
        Under no modes, some entries; under a pair of modes, their mirror images.
    energy
        The sum of all squares, if the tensor had to be read in full.
    """

    shape: tuple[int, ...]
    fibres: dict[_Modes, FibreSums]
    entries: dict[_Modes, Floats]
    energy: float | None = None

    def centring(self, below: float) -> dict[_Modes, FibreSums]:
        """The least sets of modes whose ratio is below a bound."""
        found: dict[_Modes, FibreSums] = {}
        for summed, fibres in self.fibres.items():
            is_new = not any(set(other) <= set(summed) for other in found)
            if is_new and fibres.are_centred(below, BEYOND_CHANCE):
                found[summed] = fibres
        return found

    def symmetry(self, dtype: np.dtype[Any]) -> Symmetry:
        """The modes that are symmetric to within the rounding of this type."""
        values = self.entries[()]
        tolerance = symmetry_tolerance(dtype) * np.abs(values).max()
        return alike_modes(
            self.shape,
            lambda *modes: bool(0 < tolerance >= np.abs(values - self.entries[modes]).max()),
        )


def spot_check(tensor: Source, context: Context, with_entries: bool = False) -> SpotCheck:
    """Always of the same places. Of a sparse tensor, all fibres and no entries."""
    shape, random = tensor.shape, np.random.default_rng(0)
    lengths = {summed: prod(shape[m] for m in summed) for summed in fibres_and_slices(len(shape))}
    lengths = {k: n for k, n in lengths.items() if 1 < n <= _LONG_FIBRE * sqrt(prod(shape))}
    if tensor.is_sparse:
        return SpotCheck(
            shape, {summed: measure(tensor, summed, context)[0] for summed in lengths}, {}
        )

    entries: dict[_Modes, _Places] = {}
    if with_entries:
        entries[()] = random.integers(shape, size=(_SAMPLED_ENTRIES, len(shape)))
        modes = tuple(range(len(shape)))
        for first, second in combinations(modes, 2):
            if shape[first] == shape[second] > 1:
                entries[first, second] = entries[()][:, swapped(modes, first, second)]
    fibres = {summed: _fibres(shape, summed, random) for summed in lengths}
    groups = [*fibres.values(), *entries.values()]
    if not groups:
        return SpotCheck(shape, {}, {})
    sums, norms, energy = sums_at(tensor, np.vstack(groups), context.scan_bytes)
    parts = np.split(np.array([sums, norms]), np.cumsum([len(own) for own in groups]), axis=1)
    with np.errstate(all="ignore"):  # data that are not finite, or too large, are read again
        return SpotCheck(
            shape,
            {summed: fibres_of(lengths[summed], *part) for summed, part in zip(fibres, parts)},
            {modes: part[0] for modes, part in zip(entries, parts[len(fibres) :])},
            energy,
        )


def _fibres(shape: _Modes, summed: _Modes, random: np.random.Generator) -> _Places:
    counts = [1 if mode in summed else size for mode, size in enumerate(shape)]
    chosen = random.choice(prod(counts), min(_SAMPLED_FIBRES, prod(counts)), replace=False)
    places = np.transpose(np.unravel_index(chosen, counts))
    places[:, summed] = ALL
    return places
