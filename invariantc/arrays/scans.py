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
from typing import Any, TypeVar

import numpy as np

from invariantc.arrays.conversion import (
    Floats,
    LazyTensor,
    Slices,
    Source,
    block_entries,
    blocks,
    cover,
    extents,
    grain_of,
    read,
    remote_of,
    shifted,
    tile_within,
    unmasked,
    whole,
)
from invariantc.arrays.sparse import SparseTensor, Stored
from invariantc.arrays.system.dask_tasks import TaskGraph
from invariantc.arrays.system.threads import BLAS, Team
from invariantc.compiler.cost.chunks import MAPPED_TILE, ChunkLayout
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import MemoryLimitError

Summary = TypeVar("Summary")
Scanned = tuple[Slices, Sequence[Floats]]
"""A block, and the entries that each of the tensors has there. They must not be written to."""

_USUAL_TILE = 2**20
_CHUNKS_HELD = 6  # one as stored and as decoded, beside parts of it and of its mirror image
_CHUNKS_IN_A_SHARE = 2.5
_NEGLIGIBLE_CHUNK = 2**12


@dataclass(frozen=True, eq=False)
class Derived(LazyTensor):
    """A tensor whose entries in a small block are ``compute(block, *the sources' entries)``."""

    sources: tuple[Source, ...] = ()
    compute: Callable[..., Floats] = np.asarray


def common_grain(tensors: Sequence[Source]) -> ChunkLayout | None:
    """For reading the same blocks of several tensors, one after another."""
    layouts = [layout for layout in map(grain_of, tensors) if layout]
    if not layouts:
        return None
    chunk = tuple(map(max, zip(*(layout.chunk for layout in layouts))))
    copies = len(layouts) - 1 + max(layout.copies for layout in layouts)
    decoded = max(layout.decoded for layout in layouts)
    is_mapped = all(layout.is_mapped for layout in layouts)
    return layouts[0]._replace(is_mapped=is_mapped, chunk=chunk, copies=copies, decoded=decoded)


def scan_bytes(tensor: Source) -> int:
    """The least limit within which the tensor can be scanned, if its chunks set one."""
    decoded = layout.decoded if (layout := grain_of(tensor)) else 0
    return _CHUNKS_HELD * ENTRY_BYTES * decoded if decoded > _NEGLIGIBLE_CHUNK else 0


def check_chunks(tensor: Source, limit: int) -> None:
    """Refuse, before anything is read, a file whose chunks are too large to scan."""
    if (least := scan_bytes(tensor)) > limit:
        raise MemoryLimitError(limit, least)


def copied(tensor: Source, limit: int) -> Floats:
    """A copy that BLAS can read, made with ``limit`` bytes beside it."""
    if not isinstance(tensor, LazyTensor):
        return np.array(tensor, np.float64, order="C")
    return assembled(tensor, whole(tensor.shape), limit)


def assembled(tensor: Source, region: Slices, limit: int) -> Floats:
    """A block as a new array, made with ``limit`` bytes beside it."""
    result = np.empty(extents(region))
    for block, [values] in scanned([tensor], limit, region):
        result[shifted(block, region, -1)] = values
    return result


def scanned(
    tensors: Sequence[Source], limit: int, region: Slices | None = None, in_tiles: bool = False
) -> Iterator[Scanned]:
    """The small blocks of tensors of one shape, in this process.

    Sparse tensors, of one pattern, are one block of their stored entries. With ``in_tiles``, the
    tiles of a streamed tensor are not cut further.
    """
    first, layout = tensors[0], common_grain(tensors)
    region = region or whole(first.shape)
    if isinstance(first, SparseTensor):
        if len(first.values):
            yield Stored(first.pattern), [read(t, Stored(first.pattern)) for t in tensors]
    elif isinstance(first, Derived) and len(tensors) == 1:
        for block, values in scanned(first.sources, limit, region):
            yield block, [first.compute(block, *values)]
    elif not layout:
        for part in blocks(extents(region), limit):
            block = shifted(part, region)
            yield block, [read(tensor, block) for tensor in tensors]
    else:
        for block in _tiles(region, layout, len(tensors), limit):
            yield from _small_blocks(block, [t[block] for t in tensors], limit // 2, in_tiles)


def _tiles(region: Slices, layout: ChunkLayout, tensors: int, limit: int) -> Iterator[Slices]:
    room = limit // _bytes_per_entry(layout, tensors)
    room = min(room, max(MAPPED_TILE if layout.is_mapped else _USUAL_TILE, prod(layout.chunk)))
    # A part of a chunk costs all of it, so a scan's third of the limit is stretched to hold one.
    is_tight = limit < _CHUNKS_IN_A_SHARE * ENTRY_BYTES * layout.decoded
    room = max(room, block_entries(limit // 4), layout.decoded // (4 if is_tight else 1))
    return cover(region, tile_within(region, layout.chunk, room), layout.is_reversed)


def _bytes_per_entry(layout: ChunkLayout, tensors: int) -> int:
    """A reader may still hold a view of each tensor's last tile. Half is for the small blocks."""
    return 2 * ENTRY_BYTES * (layout.copies + tensors) if not layout.is_mapped else ENTRY_BYTES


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

    Each tile of a streamed tensor is summarised apart, and ``merge`` joins those in order. It must
    leave its arguments as they are. Once the summary ``is_enough``, the rest may stay unread.
    """
    region, layout = region or whole(tensors[0].shape), common_grain(tensors)
    if not layout:
        return summarise(scanned(tensors, limit, region))
    if layout.workers:
        task = partial(_of_chunk, summarise, limit, in_tiles)
        return _on_cluster(task, merge, list(map(remote_of, tensors)), region, is_enough)

    def of_tile(tile: Slices) -> Summary:
        return summarise(scanned(tensors, limit, tile, in_tiles))

    tiles = _tiles(region, layout, len(tensors), limit)
    summary = of_tile(first := next(tiles))
    if first == region or (is_enough and is_enough(summary)):
        return summary
    each = _bytes_per_entry(layout, len(tensors)) * max(prod(extents(first)), layout.decoded)
    with Team(max(min(BLAS.threads(), limit // each), 1)) as team:
        for part in team.map(of_tile, tiles):
            summary = merge(summary, part)
            if is_enough and is_enough(summary):
                break
    return summary


def _on_cluster(
    of_chunk: Callable[..., Summary],
    merge: Callable[[Summary, Summary], Summary],
    arrays: Sequence[Any],
    region: Slices,
    is_enough: Callable[[Summary], bool] | None,
) -> Summary:
    lead, graph = arrays[0][region], TaskGraph("scan")
    chunks = [graph.chunks(array[region].rechunk(lead.chunks)) for array in arrays]
    cuts = [list(pairwise(accumulate(sizes, initial=0))) for sizes in lead.chunks]

    tasks, function = [], graph.constant(of_chunk)
    for numbers in product(*map(range, lead.numblocks)):
        tile = shifted(tuple([slice(*own[k]) for own, k in zip(cuts, numbers)]), region)
        tasks.append(graph.call(operator.call, function, tile, *(of(numbers) for of in chunks)))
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


def map_reduce(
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
