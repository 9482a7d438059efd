"""Symmetry and centring judged by a few entries and fibres, for which one pass is always enough."""

from dataclasses import dataclass
from itertools import combinations
from math import prod, sqrt
from typing import Any

import numpy as np

from invariantc.graph.canonical import Symmetry
from invariantc.pca.centring import BEYOND_CHANCE, Fibres, fibres_and_slices, fibres_of, measure
from invariantc.pca.symmetry import alike_modes, symmetry_tolerance
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import Floats, Slices, Source, swapped
from invariantc.runtime.scans import region_sums
from invariantc.runtime.sparse import SparseTensor

_ENTRIES = 128
_FIBRES = 16
_NEGLIGIBLE = 8  # centring fibres longer than this times the root of the size changes nothing

_Modes = tuple[int, ...]


@dataclass(frozen=True)
class Sample:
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
    fibres: dict[_Modes, Fibres]
    entries: dict[_Modes, Floats]
    energy: float | None = None

    def centring(self, below: float) -> dict[_Modes, Fibres]:
        """The least sets of modes whose ratio is below a bound."""
        found: dict[_Modes, Fibres] = {}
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


def sample_of(tensor: Source, space: Workspace, with_entries: bool = False) -> Sample:
    """Always of the same places. Of a sparse tensor, all fibres and no entries."""
    shape, random = tensor.shape, np.random.default_rng(0)
    lengths = {summed: prod(shape[m] for m in summed) for summed in fibres_and_slices(len(shape))}
    lengths = {k: n for k, n in lengths.items() if 1 < n <= _NEGLIGIBLE * sqrt(prod(shape))}
    if isinstance(tensor, SparseTensor):
        return Sample(shape, {summed: measure(tensor, summed, space)[0] for summed in lengths}, {})

    entries: dict[_Modes, list[Slices]] = {}
    if with_entries:
        places = random.integers(shape, size=(_ENTRIES, len(shape))).tolist()
        entries[()] = [tuple(slice(index, index + 1) for index in place) for place in places]
        for first, second in combinations(range(len(shape)), 2):
            if shape[first] == shape[second] > 1:
                entries[first, second] = [swapped(cell, first, second) for cell in entries[()]]
    fibres = {summed: _fibres(shape, summed, random) for summed in lengths}
    groups = [*fibres.values(), *entries.values()]
    sums, norms, energy = region_sums(tensor, [r for own in groups for r in own], space.scan_bytes)
    parts = np.split(np.array([sums, norms]), np.cumsum([len(own) for own in groups]), axis=1)
    with np.errstate(all="ignore"):  # data that are not finite, or too large, are read again
        return Sample(
            shape,
            {summed: fibres_of(lengths[summed], *part) for summed, part in zip(fibres, parts)},
            {modes: part[0] for modes, part in zip(entries, parts[len(fibres) :])},
            energy,
        )


def _fibres(shape: _Modes, summed: _Modes, random: np.random.Generator) -> list[Slices]:
    one = [size if mode in summed else 1 for mode, size in enumerate(shape)]
    places = [size // length for size, length in zip(shape, one)]
    chosen = random.choice(prod(places), min(_FIBRES, prod(places)), replace=False)
    corners = np.transpose(np.unravel_index(chosen, places)).tolist()
    return [tuple(slice(k, k + n) for k, n in zip(corner, one)) for corner in corners]
