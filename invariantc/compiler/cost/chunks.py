"""The chunk layout of an operand that is not in memory, and tiles aligned with it."""

from collections.abc import Iterable, Sequence
from math import ceil, gcd, prod
from typing import NamedTuple

Shape = tuple[int, ...]

MAPPED_TILE = 2**22
"""The largest tile that is read as a view of a mapped file: 32 MiB. A view need not fit in the
cache, and this size amortises the dispatch of a task.
"""

# Reads per tile: with fewer the copies take more memory, with more the calls take longer.
_PARTS = 16
_LEAST_PART = 2**17  # entries (1 MiB); a smaller read is mostly the library's overhead
_RUN = 2**12  # entries; a shorter contiguous run of a file takes about as long to read


class ChunkLayout(NamedTuple):
    """What the compiler knows of a tensor in a file or on a cluster.

    Attributes
    ----------
    chunk
        The shape of a chunk, which is read whole even if only part of it is needed.
    is_reversed
        Whether the first index runs fastest in the blocks that arrive, and not the last.
    copies
        The memory that reading a block takes, in blocks of float64.
    decoded
        The entries that the library decompresses at once to read any one of them.
    is_mapped
        Whether a block of float64 is a view of the file, and so costs nothing to make.
    workers
        The threads of the cluster that reads it; 0 if this process does.
    """

    chunk: Shape
    is_reversed: bool = False
    copies: int = 1
    workers: int = 0
    decoded: int = 0
    is_mapped: bool = False

    def part_entries(self, tile: int) -> int:
        """A tile is read in parts of this size, so that the copies are small beside it."""
        return max(tile // _PARTS, min(tile, _LEAST_PART), self.decoded)

    def spare_entries(self, tile: int) -> int:
        """The memory that reading a tile takes beside the tile."""
        part = self.part_entries(tile)
        if tile < self.decoded:  # beside it, one chunk as stored and as decoded
            return (self.copies - 1) * tile + 2 * self.decoded
        if self.copies == 1 or self.workers or tile <= part:
            return (self.copies - 1) * tile
        return self.copies * part


def contiguous_chunk(shape: Shape, is_reversed: bool = False) -> Shape:
    """The nominal chunk of an array that is stored contiguously.

    Examples
    --------
    >>> contiguous_chunk((500, 600, 1000)), contiguous_chunk((1000, 600, 500), is_reversed=True)
    ((1, 4, 1000), (1000, 4, 1))
    """
    room, widths = _RUN, []
    for size in shape if is_reversed else reversed(shape):
        widths.append(min(size, room))
        room //= widths[-1]
    return tuple(widths if is_reversed else reversed(widths))


def finest_first(shape: Shape, chunk: Shape) -> list[int]:
    """The modes in decreasing number of chunks, so that the cheapest to split is first."""
    return sorted(range(len(shape)), key=lambda mode: (chunk[mode] > 1, chunk[mode] / shape[mode]))


def tile_of(shape: Shape, chunk: Shape, room: int, modes: Iterable[int] | None = None) -> Shape:
    """A tile of at most ``room`` entries, and of whole chunks if one fits.

    Each of ``modes`` is cut only if cutting the earlier ones was not enough.

    Examples
    --------
    >>> tile_of((100, 100, 100), (10, 10, 10), 30_000)
    (10, 30, 100)
    """
    widths = list(shape)
    for mode in finest_first(shape, chunk) if modes is None else modes:
        fitting = room // (prod(widths) // widths[mode])
        if fitting < widths[mode]:
            unit = min(chunk[mode], widths[mode])
            count = ceil(widths[mode] / (max(fitting // unit, 1) * unit))
            widths[mode] = unit * ceil(widths[mode] / count / unit)  # balance the blocks
    while prod(widths) > max(room, 1):
        widest = widths.index(max(widths))
        widths[widest] = ceil(widths[widest] / 2)
    return tuple(widths)


def read_amplification(tile: Sequence[int], shape: Shape, chunk: Shape) -> float:
    """The read amplification: the mean reads of a chunk when tiles cover the tensor once.

    Examples
    --------
    >>> [read_amplification((rows, 100), (100, 100), (10, 10)) for rows in (20, 5)]
    [1.0, 2.0]
    """
    cut = [(w, min(c, size)) for w, size, c in zip(tile, shape, chunk) if w < size]
    return prod([(width + unit - gcd(width, unit)) / width for width, unit in cut], start=1.0)
