"""Going through all entries in small blocks, wherever the tensor is.

A streamed tensor is read in tiles of whole chunks. On a cluster each chunk is a task, and only
summaries travel.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from invariantc.compiler.grain import Grain, tile_of
from invariantc.compiler.machine import ENTRY_BYTES
from invariantc.errors import DataError
from invariantc.runtime.arrays import (
    Floats,
    LazyTensor,
    Slices,
    Source,
    block_entries,
    blocks,
    extents,
    grain_of,
    read,
    remote_of,
    shifted,
    unmasked,
    whole,
)
from invariantc.runtime.graphs import TaskGraph
from invariantc.runtime.sparse import SparseTensor, Stored

Summary = TypeVar("Summary")
Scanned = tuple[Slices, Sequence[Floats]]
"""A block, and the entries that each of the tensors has there. They must not be written to."""

_USUAL_TILE = 2**20


@dataclass(frozen=True, eq=False)
class Derived(LazyTensor):
    """A tensor whose entries in a small block are ``compute(block, *the sources' entries)``."""

    sources: tuple[Source, ...] = ()
    compute: Callable[..., Floats] = np.asarray


def common_grain(tensors: Sequence[Source]) -> Grain | None:
    """For reading the same blocks of several tensors, one after another."""
    grains = [grain for grain in map(grain_of, tensors) if grain]
    if not grains:
        return None
    chunk = tuple(map(max, zip(*(grain.chunk for grain in grains))))
    copies = len(grains) - 1 + max(grain.copies for grain in grains)
    decoded = max(grain.decoded for grain in grains)
    return grains[0]._replace(chunk=chunk, copies=copies, decoded=decoded)


def cover(region: Slices, tile: Sequence[int], is_reversed: bool = False) -> Iterator[Slices]:
    """The parts of a region within each cell of a grid of tiles."""
    cuts = [
        [
            slice(max(start, cut.start), min(start + width, cut.stop))
            for start in range(cut.start - cut.start % width, cut.stop, width)
        ]
        for cut, width in zip(region, tile)
    ]
    step = -1 if is_reversed else 1
    return (block[::step] for block in product(*cuts[::step]))


def tile_within(region: Slices, chunk: tuple[int, ...], room: int) -> list[int]:
    """A grid that goes with the chunks, and cuts a region into parts within ``room`` entries."""
    shape = extents(region)
    widths = tile_of(shape, chunk, room)
    return [width if width < size else cut.stop for width, size, cut in zip(widths, shape, region)]


def scanned(
    tensors: Sequence[Source], limit: int, region: Slices | None = None, in_tiles: bool = False
) -> Iterator[Scanned]:
    """The small blocks of tensors of one shape, in this process.

    Sparse tensors, of one pattern, are one block of their stored entries. With ``in_tiles``, the
    tiles of a streamed tensor are not cut further.
    """
    first, grain = tensors[0], common_grain(tensors)
    region = region or whole(first.shape)
    if isinstance(first, SparseTensor):
        if len(first.values):
            yield Stored(first.pattern), [read(t, Stored(first.pattern)) for t in tensors]
    elif isinstance(first, Derived) and len(tensors) == 1:
        for block, values in scanned(first.sources, limit, region):
            yield block, [first.compute(block, *values)]
    elif not grain:
        for part in blocks(extents(region), limit):
            block = shifted(part, region)
            yield block, [read(tensor, block) for tensor in tensors]
    else:
        # The caller may still hold a view of each tensor's last tile.
        room = limit // (2 * ENTRY_BYTES * (grain.copies + len(tensors)))
        room = max(min(room, max(_USUAL_TILE, prod(grain.chunk))), block_entries(limit))
        for block in cover(region, tile_within(region, grain.chunk, room), grain.is_reversed):
            yield from _small_blocks(block, [t[block] for t in tensors], limit, in_tiles)


def _small_blocks(
    tile: Slices, arrays: Sequence[Any], limit: int, whole: bool
) -> Iterator[Scanned]:
    """Of arrays that hold a tile, in the order of the first one's memory."""
    if whole:
        yield tile, [np.asarray(array, np.float64) for array in arrays]
        return
    strides = arrays[0].strides
    step = -1 if strides and abs(strides[0]) < abs(strides[-1]) else 1
    for part in blocks(extents(tile)[::step], limit):
        block = part[::step]
        yield shifted(block, tile), [read(array, block) for array in arrays]


def chunk_blocks(
    tile: Slices, chunks: Sequence[Any], limit: int, in_tiles: bool = False
) -> Iterator[Scanned]:
    """The small blocks of chunks that a worker was given."""
    return _small_blocks(tile, list(map(unmasked, chunks)), limit, in_tiles)


def scan(
    summarise: Callable[[Iterable[Scanned]], Summary],
    merge: Callable[[Summary, Summary], Summary],
    tensors: Sequence[Source],
    limit: int,
    region: Slices | None = None,
    is_enough: Callable[[Summary], bool] | None = None,
    in_tiles: bool = False,
) -> Summary:
    """Summarise the blocks of :func:`scanned`.

    On a cluster each chunk is summarised, and ``merge``, which must leave its arguments as they
    are, joins those. If the first chunk's summary ``is_enough``, the others are not read.
    """
    if (lead := remote_of(tensors[0])) is None:
        return summarise(scanned(tensors, limit, region, in_tiles))
    region = region or whole(lead.shape)
    lead, graph = lead[region], TaskGraph("scan")
    arrays = [graph.chunks(remote_of(t)[region].rechunk(lead.chunks)) for t in tensors]
    cuts = [list(pairwise(accumulate(sizes, initial=0))) for sizes in lead.chunks]

    tasks, function = [], graph.constant(partial(_of_chunk, summarise, limit, in_tiles))
    for numbers in product(*map(range, lead.numblocks)):
        tile = shifted(tuple([slice(*own[k]) for own, k in zip(cuts, numbers)]), region)
        tasks.append(graph.call(operator.call, function, tile, *(a(numbers) for a in arrays)))
    summary: Summary = graph.merged(tasks[: 1 if is_enough else None], merge)
    if is_enough and tasks[1:] and not is_enough(summary):
        return merge(summary, graph.merged(tasks[1:], merge))
    return summary


def _of_chunk(
    summarise: Callable[[Iterable[Scanned]], Summary],
    limit: int,
    in_tiles: bool,
    tile: Slices,
    *chunks: Any,
) -> Summary:
    return summarise(chunk_blocks(tile, chunks, limit, in_tiles))


def tally(
    measure: Callable[..., Summary],
    tensors: Sequence[Source],
    limit: int,
    start: Summary,
    merge: Callable[[Summary, Summary], Summary] = operator.add,
    is_enough: Callable[[Summary], bool] | None = None,
) -> Summary:
    """Merge ``measure(block, *entries)`` over the blocks, until the total is enough.

    Merging with ``start`` must change nothing.
    """

    def summarise(parts: Iterable[Scanned]) -> Summary:
        total = start
        for block, values in parts:
            total = merge(total, measure(block, *values))
            if is_enough and is_enough(total):
                break
        return total

    return scan(summarise, merge, tensors, limit, None, is_enough)


class _Survey(NamedTuple):
    largest: float = 0.0
    missing: int = 0
    unusable: tuple[tuple[int, ...], float] | None = None

    def merged(self, other: "_Survey") -> "_Survey":
        largest = max(self.largest, other.largest)
        return _Survey(largest, self.missing + other.missing, self.unusable or other.unusable)


def _surveyed(allow_missing: bool, block: Slices, values: Floats) -> _Survey:
    peak = float(max(values.max(), -values.min()))
    if np.isfinite(peak):
        return _Survey(peak)
    unusable = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if unusable.any():
        offset = np.unravel_index(unusable.argmax(), values.shape)
        if isinstance(block, Stored):
            where = tuple(int(column[offset]) for column in block.pattern.columns)
        else:
            where = tuple(int(cut.start + step) for cut, step in zip(block, offset))
        return _Survey(unusable=(where, float(values[offset])))
    observed = ~np.isnan(values)
    peak = float(np.abs(values).max(where=observed, initial=0.0))
    return _Survey(peak, values.size - int(np.count_nonzero(observed)))


def survey(
    tensor: Source, limit: int, name: str = "the tensor", allow_missing: bool = False
) -> tuple[float, int]:
    """The largest magnitude and the number of NaN. Raises at the first entry that is unusable."""
    has_failed = None if remote_of(tensor) is not None else lambda found: bool(found.unusable)
    measure = partial(_surveyed, allow_missing)
    largest, missing, unusable = tally(
        measure, [tensor], limit, _Survey(), _Survey.merged, has_failed
    )
    if unusable and np.isinf(unusable[1]):
        raise DataError(f"{name} has an infinite entry at {unusable[0]}.")
    if unusable:
        raise DataError(
            f"{name} has a missing entry (NaN) at {unusable[0]}. "
            "Only detect without sigma can leave entries out."
        )
    return largest, missing


def region_sums(
    tensor: Source, regions: Sequence[Slices], limit: int
) -> tuple[Floats, Floats, float | None]:
    """The sum and the sum of squares within each of many small regions.

    Scattered reads of a streamed tensor would decode most chunks, so that is read once in full.
    The sum of all its squares then comes as well.
    """
    bounds = np.array([[(cut.start, cut.stop) for cut in region] for region in regions], int)
    starts, stops = np.moveaxis(bounds.reshape(len(regions), len(tensor.shape), 2), 2, 0)

    def summarise(parts: Iterable[Scanned]) -> Floats:
        totals = np.zeros((2, len(regions) + 1))
        for block, [values] in parts:
            corner = np.array([cut.start for cut in block])
            lows, highs = np.maximum(starts - corner, 0), np.minimum(stops - corner, values.shape)
            for index in np.flatnonzero((lows < highs).all(axis=1)).tolist():
                totals[:, index] += _sums(values[tuple(map(slice, lows[index], highs[index]))])
            totals[1, -1] += _sum_of_squares(values)
        return totals

    if grain_of(tensor):
        sums, squares = scan(summarise, operator.add, [tensor], limit, in_tiles=True)
        return sums[:-1], squares[:-1], float(squares[-1])
    totals = np.zeros((2, len(regions)))
    for index, region in enumerate(regions):
        for _, [values] in scanned([tensor], limit, region):
            totals[:, index] += _sums(values)
    return totals[0], totals[1], None


def _sum_of_squares(values: Floats) -> float:
    entries = values.ravel(order="K")
    with np.errstate(all="ignore"):  # the caller looks at the result
        return float(np.vdot(entries, entries))


def _sums(values: Floats) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        return float(values.sum()), _sum_of_squares(values)
