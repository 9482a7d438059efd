"""Reductions over all entries, wherever the tensor is: the finite check, and sums of fibres."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import (
    Floats,
    Slices,
    Stored,
    block_entries,
    cover,
    extents,
    positions,
    shifted,
    small_blocks,
    whole,
    zero_filled,
)
from invariantc.arrays.dense import Dense
from invariantc.arrays.source import Compute, Source
from invariantc.arrays.sparse import SparseTensor
from invariantc.arrays.tiles import Scanned
from invariantc.compiler.cost.chunks import tile_of
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import DataError, MissingEntriesError

ALL = -1
"""In a place, this stands for every index of a mode."""


Place = tuple[int, ...]

_ENTRIES_A_FIBRE = 16  # in float64, of a streamed tensor's sums as they are merged on its threads


class _Extremes(NamedTuple):
    largest: float = 0.0
    missing: int = 0
    unusable: tuple[Place, float] | None = None

    def merged(self, other: "_Extremes") -> "_Extremes":
        first = min(filter(None, [self.unusable, other.unusable]), default=None)
        return _Extremes(max(self.largest, other.largest), self.missing + other.missing, first)


def _extremes(allow_missing: bool, block: Slices, values: Floats) -> _Extremes:
    peak = float(max(values.max(), -values.min()))
    if np.isfinite(peak):
        return _Extremes(peak)
    unusable = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if unusable.any():
        offset = np.unravel_index(unusable.argmax(), values.shape)
        where = tuple(int(np.broadcast_to(at, values.shape)[offset]) for at in positions(block))
        return _Extremes(unusable=(where, float(values[offset])))
    observed = ~np.isnan(values)
    peak = float(np.abs(values).max(where=observed, initial=0.0))
    return _Extremes(peak, values.size - int(np.count_nonzero(observed)))


def check_finite(
    tensor: Source,
    limit: int,
    name: str = "the tensor",
    allow_missing: bool = False,
    refusal: str = "(NaN) at {}. Only recover, and detect without sigma, can leave entries out.",
    finds_first: bool = False,
) -> tuple[float, int]:
    """The largest magnitude and the number of missing entries. Raises at an unusable entry.

    ``refusal`` ends the message for a missing entry, whose place it is given. With ``finds_first``
    the scan goes on to the end, so that the place does not depend on the chunks.
    """
    has_failed = None if finds_first or tensor.is_remote else lambda found: bool(found.unusable)
    largest, missing, unusable = tensor.map_reduce(
        partial(_extremes, allow_missing), limit, _Extremes(), _Extremes.merged, (), has_failed
    )
    if unusable and np.isinf(unusable[1]):
        raise DataError(f"{name} has an infinite entry at {unusable[0]}.")
    if unusable:
        raise MissingEntriesError(f"{name} has a missing entry {refusal.format(unusable[0])}")
    return largest, missing + tensor.absent


def fibre_sums(
    tensor: Source,
    summed: tuple[int, ...],
    versions: Sequence[Compute],
    most: int,
    limit: int,
) -> Iterator[Floats]:
    """Along some modes, for a batch of fibres at a time. Missing entries count as zero.

    The first row has the sums of squares, and each further one the sums of ``version(block,
    entries)``. A pass over a streamed tensor takes at ``most`` so many fibres. Of a sparse tensor
    come only those that occur.
    """
    kept = tuple(mode for mode in range(tensor.ndim) if mode not in summed)
    if isinstance(tensor, SparseTensor):
        fibres, values = tensor.pattern.grouped(kept).numbers, zero_filled(tensor.values)
        terms = values * values, *(each(Stored(tensor.pattern), values) for each in versions)
        yield np.array([np.bincount(fibres, each) for each in terms], float)
        return

    def summarise(box: Slices, parts: Iterable[Scanned]) -> Floats:
        totals = np.zeros((1 + len(versions), *(extents(box)[mode] for mode in kept)))
        for block, [values] in parts:
            place, values = tuple(shifted(block, box, -1)[m] for m in kept), zero_filled(values)
            totals[0][place] += np.square(values).sum(summed)
            for total, version in zip(totals[1:], versions):
                total[place] += version(block, values).sum(summed)
        return totals.reshape(len(totals), -1)

    counts = tuple(size if mode in kept else 1 for mode, size in enumerate(tensor.shape))
    if tensor.layout:
        room = min(most, limit // (_ENTRIES_A_FIBRE * ENTRY_BYTES * (len(versions) + 1)))
        tile = tile_of(counts, tensor.layout.chunk, room)
    else:
        room = block_entries(limit) // (tensor.size // prod(counts))
        tile = tile_of(counts, (1,) * tensor.ndim, room, range(tensor.ndim))
    for part in cover(whole(counts), tile):
        box = tuple(cut if m in kept else slice(0, tensor.shape[m]) for m, cut in enumerate(part))
        yield tensor.scan(partial(summarise, box), operator.add, limit, box)


def sums_at(
    tensor: Source, places: NDArray[np.intp], limit: int
) -> tuple[Floats, Floats, float | None]:
    """The sum and the sum of squares of some entries, fibres or slices: a row of ``places`` each.

    Scattered reads of a streamed tensor would decode most chunks, so that is read once in full.
    The sum of all its squares then comes as well.
    """
    kinds, kind_of = np.unique(places == ALL, axis=0, return_inverse=True)
    columns, is_free, kind_of = places.T.copy(), places.T == ALL, kind_of.ravel()

    def summarise(parts: Iterable[Scanned]) -> Floats:
        totals = np.zeros((2, len(places) + 1))
        for block, [values] in parts:
            offsets = columns - np.array([[cut.start] for cut in block])
            is_inside = (offsets >= 0) & (offsets < np.array(values.shape)[:, np.newaxis])
            [hits] = (is_inside | is_free).all(axis=0).nonzero()
            for kind in set(kind_of[hits].tolist()):
                own = hits[kind_of[hits] == kind]
                totals[:, own] += _sums_in(values, offsets[:, own], kinds[kind], limit // 2)
            totals[1, -1] += np.vdot(entries := values.ravel(order="K"), entries)
        return totals

    if tensor.layout:
        sums, squares = tensor.scan(_quiet(summarise), _quiet(operator.add), limit, in_tiles=True)
        return sums[:-1], squares[:-1], float(squares[-1])
    totals = np.zeros((2, len(places)))
    if isinstance(tensor, Dense):
        for kind, free in enumerate(kinds):
            totals[:, kind_of == kind] = _sums_in(
                tensor.array, columns[:, kind_of == kind], free, limit
            )
        return totals[0], totals[1], None
    for index, place in enumerate(places.tolist()):
        region = tuple(
            slice(0, n) if k == ALL else slice(k, k + 1) for k, n in zip(place, tensor.shape)
        )
        for _, [values] in tensor.blocks(limit, region):
            totals[:, [index]] += _sums(values.reshape(1, -1))
    return totals[0], totals[1], None


def _sums_in(
    array: NDArray[Any], columns: NDArray[np.intp], is_free: NDArray[np.bool], limit: int
) -> Floats:
    """For places that leave the same modes free, given by a row of indices for each mode."""
    turned, fixed = array.transpose(np.argsort(is_free, kind="stable")), columns[~is_free]
    totals = np.zeros((2, columns.shape[1]))
    for some, *block in small_blocks((columns.shape[1], *turned.shape[len(fixed) :]), limit):
        found = np.asarray(turned[*fixed[:, some], *block], np.float64)
        totals[:, some] += _sums(found.reshape(some.stop - some.start, -1))
    return totals


def _sums(rows: Floats) -> tuple[Floats, Floats]:
    return rows.sum(1), np.vecdot(rows, rows)


def _quiet(function: Callable[..., Floats]) -> Callable[..., Floats]:
    """Wherever it runs, since the caller looks at the result."""

    def call(*arguments: object) -> Floats:
        with np.errstate(all="ignore"):
            return function(*arguments)

    return call
