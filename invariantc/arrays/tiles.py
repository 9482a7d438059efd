"""Reading a streamed tensor in tiles of whole chunks, within a limit in bytes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np

from invariantc.arrays.blocks import (
    Floats,
    Slices,
    block_entries,
    cover,
    extents,
    shifted,
    small_blocks,
    tile_within,
)
from invariantc.arrays.system.threads import BLAS, Team
from invariantc.compiler.cost.chunks import MAPPED_TILE, ChunkLayout, contiguous_chunk
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import MemoryLimitError

Total = TypeVar("Total")
Scanned = tuple[Slices, Sequence[Floats]]
"""A block, and the entries that each of the tensors has there. They must not be written to."""

_USUAL_TILE = 2**20  # entries; 8 MB repays a library's call, and a larger tile reads no faster
_CHUNKS_HELD = 6  # one as stored and as decoded, beside parts of it and of its mirror image
_CHUNKS_IN_A_SHARE = 2.5  # one as stored and as decoded, and half of one for the small blocks
_NEGLIGIBLE_CHUNK = 2**12  # entries; 32 kB is within what the interpreter itself allocates


def contiguous_layout(
    shape: tuple[int, ...], dtype: np.dtype[Any], is_reversed: bool = False
) -> ChunkLayout:
    """That of an array which is stored in one stretch."""
    return ChunkLayout(contiguous_chunk(shape, is_reversed), is_reversed, 1 + (dtype != np.float64))


def common_layout(layouts: Sequence[ChunkLayout]) -> ChunkLayout | None:
    """For reading the same blocks of several tensors, one after another."""
    if not layouts:
        return None
    return layouts[0]._replace(
        chunk=tuple(map(max, zip(*(layout.chunk for layout in layouts)))),
        copies=len(layouts) - 1 + max(layout.copies for layout in layouts),
        decoded=max(layout.decoded for layout in layouts),
        is_mapped=all(layout.is_mapped for layout in layouts),
    )


def least_scan_bytes(layout: ChunkLayout | None) -> int:
    """The least limit within which a tensor can be scanned, if its chunks set one."""
    decoded = layout.decoded if layout else 0
    return _CHUNKS_HELD * ENTRY_BYTES * decoded if decoded > _NEGLIGIBLE_CHUNK else 0


def check_chunks(layout: ChunkLayout | None, limit: int) -> None:
    """Refuse, before anything is read, a file whose chunks are too large to scan."""
    if (least := least_scan_bytes(layout)) > limit:
        raise MemoryLimitError(limit, least)


def tiles_of(region: Slices, layout: ChunkLayout, tensors: int, limit: int) -> Iterator[Slices]:
    """The tiles in which so many tensors are read together."""
    room = limit // _bytes_per_entry(layout, tensors)
    room = min(room, max(MAPPED_TILE if layout.is_mapped else _USUAL_TILE, prod(layout.chunk)))
    # A part of a chunk costs all of it, so a scan's third of the limit is stretched to hold one.
    is_tight = limit < _CHUNKS_IN_A_SHARE * ENTRY_BYTES * layout.decoded
    room = max(room, block_entries(limit // 4), layout.decoded // (4 if is_tight else 1))
    return cover(region, tile_within(region, layout.chunk, room), layout.is_reversed)


def _bytes_per_entry(layout: ChunkLayout, tensors: int) -> int:
    """A reader may still hold a view of each tensor's last tile. Half is for the small blocks."""
    return 2 * ENTRY_BYTES * (layout.copies + tensors) if not layout.is_mapped else ENTRY_BYTES


def blocks_of(tile: Slices, arrays: Sequence[Any], limit: int, whole: bool) -> Iterator[Scanned]:
    """The small blocks of arrays that hold a tile, in the order of the first one's memory."""
    if whole:
        yield tile, [np.asarray(array, np.float64) for array in arrays]
        return
    strides = arrays[0].strides
    step = -1 if strides and abs(strides[0]) < abs(strides[-1]) else 1
    for part in small_blocks(extents(tile)[::step], limit):
        block = part[::step]
        yield shifted(block, tile), [np.asarray(array[block], np.float64) for array in arrays]


def assembled(
    tile: Slices,
    compute: Callable[..., Floats],
    parts: Iterable[Scanned],
    is_reversed: bool = False,
) -> Floats:
    """A tile as a new array, from ``compute(block, *entries)`` for each of its small blocks."""
    result = np.empty(extents(tile), order="F" if is_reversed else "C")
    for block, values in parts:
        result[shifted(block, tile, -1)] = compute(block, *values)
    return result


def merged(
    of_tile: Callable[[Slices], Total],
    merge: Callable[[Total, Total], Total],
    region: Slices,
    layout: ChunkLayout,
    tensors: int,
    limit: int,
    is_enough: Callable[[Total], bool] | None,
) -> Total:
    """The summaries of a region's tiles, merged in order, on as many threads as fit the limit."""
    tiles = tiles_of(region, layout, tensors, limit)
    total = of_tile(first := next(tiles))
    if first == region or (is_enough and is_enough(total)):
        return total
    each = _bytes_per_entry(layout, tensors) * max(prod(extents(first)), layout.decoded)
    with Team(max(min(BLAS.threads(), limit // each), 1)) as team:
        for part in team.map(of_tile, tiles):
            total = merge(total, part)
            if is_enough and is_enough(total):
                break
    return total
