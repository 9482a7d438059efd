"""The geometry of blocks: a slice for each mode, and the grids of them that cover a tensor."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from invariantc.arrays.patterns import Pattern
from invariantc.compiler.cost.chunks import Shape, tile_of

Floats = NDArray[np.float64]
Slices = tuple[slice, ...]
Item = TypeVar("Item")

_LARGEST_BLOCK = 2**16  # entries; half a megabyte, so a few temporaries stay in the L2 cache
SMALLEST_BLOCK = 2**6  # entries; below this a NumPy call costs far more than its arithmetic
BYTES_PER_SCANNED_ENTRY = 64  # a block and up to seven temporaries of its size, in float64
SCAN_BYTES = _LARGEST_BLOCK * BYTES_PER_SCANNED_ENTRY
"""The most that working through one of :func:`small_blocks` takes."""


class Stored(tuple[slice, ...]):
    """The block that is all the stored entries of a pattern, as a list."""

    pattern: Pattern

    def __new__(cls, pattern: Pattern) -> Self:
        block = super().__new__(cls, (slice(0, size) for size in pattern.shape))
        block.pattern = pattern
        return block


def whole(shape: Sequence[int]) -> Slices:
    """The block that is all of a tensor."""
    return tuple(slice(0, size) for size in shape)


def extents(block: Slices) -> tuple[int, ...]:
    """The shape of a block."""
    return tuple([cut.stop - cut.start for cut in block])


def positions(block: Slices) -> tuple[NDArray[np.intp], ...]:
    """The index along each mode of the entries of a block, shaped to broadcast."""
    if isinstance(block, Stored):
        return block.pattern.columns
    return np.ix_(*(np.arange(cut.start, cut.stop) for cut in block))


def shifted(block: Slices, origin: Slices, sign: int = 1) -> Slices:
    """A block of the block ``origin``, as one of the tensor; with ``sign=-1``, the other way."""
    starts = [sign * cut.start for cut in origin]
    return tuple([slice(cut.start + by, cut.stop + by) for cut, by in zip(block, starts)])


def swapped(items: tuple[Item, ...], first: int, second: int) -> tuple[Item, ...]:
    """A shape or a block, with two modes exchanged."""
    moved = {first: second, second: first}
    return tuple([items[moved.get(mode, mode)] for mode in range(len(items))])


def block_entries(limit: int) -> int:
    """The size of blocks of which a few fit in ``limit`` bytes, and in cache."""
    return min(max(limit // BYTES_PER_SCANNED_ENTRY, SMALLEST_BLOCK), _LARGEST_BLOCK)


def small_blocks(shape: Sequence[int], limit: int) -> Iterator[Slices]:
    """Cover a tensor in memory order, with such blocks."""
    room, cuts = block_entries(limit), []
    for size in reversed(shape):
        width = min(size, room)
        room //= width
        cuts.append([slice(start, min(start + width, size)) for start in range(0, size, width)])
    return product(*reversed(cuts))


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


def strip(shape: Sequence[int], chunk: Sequence[int], modes: Sequence[int], entries: int) -> Shape:
    """A tile that is whole along these modes, and has at most so many entries across them."""
    across, units = zip(
        *((1, 1) if k in modes else pair for k, pair in enumerate(zip(shape, chunk)))
    )
    tile = tile_of(across, units, entries)
    return tuple(size if mode in modes else tile[mode] for mode, size in enumerate(shape))


def add_by_slice(sums: Sequence[Floats], block: Slices, values: Floats) -> None:
    """Add the values of a block to the sums of their slices, which are given by mode."""
    if isinstance(block, Stored):
        for total, column in zip(sums, block.pattern.columns):
            total += np.bincount(column, values, len(total))
        return
    for total, cut in zip(sums, block):
        total[cut] += values.reshape(len(values), -1).sum(1)
        values = values.sum(0)


def outer_product(vectors: Sequence[Floats], block: Slices) -> Floats:
    """The entries in a block of the outer product of a vector for each mode."""
    return np.asarray(reduce(np.multiply, (v[at] for v, at in zip(vectors, positions(block)))))


def energy_of(values: Floats) -> float:
    """The sum of squares, in one quick pass. It is infinite if it overflows."""
    entries = values.ravel(order="K")
    with np.errstate(all="ignore"):
        return float(np.vdot(entries, entries))


def zero_filled(values: Floats) -> Floats:
    """A copy with zero for NaN."""
    return np.where(np.isnan(values), 0.0, values)


def native(array: NDArray[Any], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An array as BLAS can read it, copied only if it must be."""
    found = np.asanyarray(array, dtype, "C")
    return found if found.flags.aligned else found.copy()
