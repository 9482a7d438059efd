"""Dropping the empty slices of a sparse tensor's long modes, which add nothing to any product."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from invariantc.arrays import Floats, Source, SparseTensor
from invariantc.arrays.patterns import Integers, Pattern

_LONG = 2**16  # slices; vectors up to this length cost little
_FEWEST_SLICES = 2**10  # that a mode keeps, so that every graph has its distinct indices


class Compaction(NamedTuple):
    """The user's ``shape``, and by mode the slices that are kept, where that is not all."""

    shape: tuple[int, ...]
    kept: Mapping[int, Integers]

    def full_shape(self, treated: tuple[int, ...]) -> tuple[int, ...]:
        """The shape that a preprocessed tensor would have had. Differences halve a mode."""
        shape = list(treated)
        for mode, kept in self.kept.items():
            shape[mode] = self.shape[mode] // (len(kept) // treated[mode])
        return tuple(shape)

    def expanded(self, mode: int, vector: Floats) -> Floats:
        """With zeros for the slices that were dropped."""
        if mode not in self.kept:
            return vector
        full = np.zeros(self.shape[mode])
        full[self.kept[mode]] = vector
        return full


def compacted(tensor: Source) -> tuple[Source, Compaction]:
    """A sub-tensor with all the stored entries, in which no long mode is mostly empty."""
    if not isinstance(tensor, SparseTensor) or not (kept := _kept_slices(tensor.pattern)):
        return tensor, Compaction(tensor.shape, {})
    columns, shape = list(tensor.pattern.columns), list(tensor.shape)
    for mode, slices in kept.items():
        columns[mode], shape[mode] = np.searchsorted(slices, columns[mode]), len(slices)
    part = tensor.with_attributes(pattern=Pattern(columns, shape, tensor.pattern.count))
    return part, Compaction(tensor.shape, kept)


def _kept_slices(pattern: Pattern) -> dict[int, Integers]:
    """Modes of one size keep the same slices, and the sizes keep their order.

    So the same graphs apply, and the same symmetries.
    """
    kept: dict[int, Integers] = {}
    previous = max((size for size in pattern.shape if size <= _LONG), default=0)
    for size in sorted({size for size in pattern.shape if size > _LONG}):
        modes = [mode for mode, own in enumerate(pattern.shape) if own == size]
        occupied = np.unique(np.concatenate([pattern.columns[mode] for mode in modes]))
        length = max(len(occupied), _FEWEST_SLICES, previous + 1)
        if 2 * length > size:
            previous = size
            continue
        empty = np.setdiff1d(np.arange(length), occupied, assume_unique=True)
        kept |= dict.fromkeys(modes, np.union1d(occupied, empty[: length - len(occupied)]))
        previous = length
    return kept
