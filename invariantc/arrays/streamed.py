"""A tensor that a fit has no room to hold, and what is done alike to it and to an array.

Functions of blocks may be sent to workers, so they must hold no tensor and no estimator.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from math import prod
from typing import Any, TypeVar, final

import numpy as np

from invariantc.arrays import views
from invariantc.arrays.conversion import (
    Floats,
    LazyTensor,
    Slices,
    Source,
    cover,
    remote_of,
    stored_tensor,
    whole,
)
from invariantc.arrays.derived import entrywise
from invariantc.arrays.scans import Scanned, Summary, assembled, map_reduce, scan
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import LimitError

_COPIES = 12  # of its tensor, that a fit in memory may hold
_ROOMS = 8


@final
@dataclass(frozen=True, eq=False)
class Streamed:
    """Read block by block. A program or a scan gets half of ``limit`` bytes.

    Attributes
    ----------
    origin, bases
        If it is a projection: of what, and on which columns.
    """

    source: LazyTensor
    limit: int
    origin: "Streamed | None" = None
    bases: Mapping[int, Floats] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each mode."""
        return self.source.shape

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return self.source.ndim

    @property
    def size(self) -> int:
        """The number of entries."""
        return self.source.size

    @property
    def scan_bytes(self) -> int:
        """What going through its blocks may take."""
        return self.limit // 2

    @property
    def room(self) -> int:
        """The entries of the largest array that can be worked on beside it."""
        return room_in(self.limit)

    @cached_property
    def energy(self) -> float:
        """The sum of squares, from one pass."""
        return summed(lambda _, values: sum_of_squares(values), self, 0.0)

    def holding(self, source: Any) -> "Streamed":
        """Another tensor under the same limit."""
        return Streamed(source, self.limit)

    def reserve(self, entries: int, what: str, advice: str) -> None:
        """Refuse arrays that are larger than the room."""
        if entries > self.room:
            raise LimitError(
                f"{what} would need a memory_limit of {entries * _ROOMS * ENTRY_BYTES:,} bytes, "
                f"but it is {self.limit:,}. Raise it, or {advice}."
            )

    def narrowed(self, widths: Sequence[int], least: Sequence[int]) -> list[int]:
        """The shape of a core, cut back towards ``least`` until it and its bases have room."""
        own = np.maximum(np.minimum(widths, self.room // np.array(self.shape)), least)
        while prod(own.tolist()) > min(self.room, self.size // 4) and (own > least).any():
            own[(own - least).argmax()] -= 1
        return list(map(int, own))

    def scan_whole(
        self,
        modes: Sequence[int],
        summarise: Callable[[Iterable[Scanned]], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """A scan of tiles that are whole along these modes."""
        source, length = self.source, prod(self.shape[mode] for mode in modes)
        if source.remote is not None:
            tile = views.strip(
                source, modes, min(self.room, prod(source.remote.chunksize)) // length
            )
            remote = stored_tensor(source.remote.rechunk(tile))
            return scan(summarise, merge, [remote], self.scan_bytes, in_tiles=True)
        tiles = cover(whole(self.shape), views.strip(source, modes, self.room // (2 * length)))
        return summarise((t, [assembled(source, t, self.scan_bytes)]) for t in tiles)


Data = Floats | Streamed
Alike = TypeVar("Alike", Floats, Data)


def streamed_if_large(source: Source, limit: int) -> Streamed | None:
    """``None`` if a fit has room for the tensor in memory, and it is not on a cluster."""
    if remote_of(source) is None and _COPIES * ENTRY_BYTES * prod(source.shape) <= limit:
        return None
    return Streamed(views.lazy(source), limit)


def room_in(limit: int) -> int:
    """The entries of an array that can be worked on within ``limit`` bytes."""
    return limit // (_ROOMS * ENTRY_BYTES)


def sum_of_squares(values: Floats) -> float:
    """It is infinite if it overflows."""
    entries = values.ravel(order="K")
    with np.errstate(all="ignore"):
        return float(np.vdot(entries, entries))


def energy_of(tensor: Data) -> float:
    """The sum of squares, in one quick pass. It is infinite if it overflows."""
    return tensor.energy if isinstance(tensor, Streamed) else sum_of_squares(tensor)


def held(tensor: Data) -> Floats:
    """As an array, for one that is known to be small."""
    if isinstance(tensor, Streamed):
        return assembled(tensor.source, whole(tensor.shape), tensor.scan_bytes)
    return tensor


def mapped(compute: Callable[[Slices, Floats], Floats], tensor: Alike) -> Alike:
    """The tensor whose blocks are ``compute(block, entries)``. An array is one block."""
    if isinstance(tensor, Streamed):
        return tensor.holding(entrywise(compute, [tensor.source], tensor.scan_bytes))
    return compute(whole(tensor.shape), tensor)


def summed(
    measure: Callable[[Slices, Floats], Summary],
    tensor: Data,
    start: Summary,
    merge: Callable[[Summary, Summary], Summary] = operator.add,
) -> Summary:
    """``measure(block, entries)`` merged over the blocks."""
    if isinstance(tensor, Streamed):
        return map_reduce(measure, [tensor.source], tensor.scan_bytes, start, merge)
    return measure(whole(tensor.shape), tensor)


def sums_onto(
    measure: Callable[[Slices, Floats, tuple[int, ...]], Any],
    tensor: Data,
    groups: Sequence[tuple[int, ...]],
    dtype: Any = np.float64,
) -> list[Any]:
    """For each group of modes, an array to which ``measure(block, entries, group)`` is added."""
    shapes = [[tensor.shape[mode] for mode in group] for group in groups]

    def summarise(parts: Iterable[Scanned]) -> list[Any]:
        totals = [np.zeros(shape, dtype) for shape in shapes]
        for block, [values] in parts:
            for total, group in zip(totals, groups):
                total[tuple(block[mode] for mode in group)] += measure(block, values, group)
        return totals

    if isinstance(tensor, Streamed):
        return scan(summarise, _added, [tensor.source], tensor.scan_bytes)
    return summarise([(whole(tensor.shape), [tensor])])


def _added(first: list[Any], second: list[Any]) -> list[Any]:
    return list(map(operator.add, first, second))


def slice_energies(tensor: Data, modes: Iterable[int]) -> list[Floats]:
    """For each of these modes, the sum of squares of each slice."""

    def measure(_: Slices, values: Floats, kept: tuple[int, ...]) -> Any:
        return np.square(values).sum(tuple(set(range(values.ndim)) - set(kept)))

    return sums_onto(measure, tensor, [(mode,) for mode in modes])


def scaled(tensor: Alike, factors: Sequence[Floats]) -> Alike:
    """With each slice of the first modes times a factor of its own."""
    return mapped(partial(_scaled, list(factors)), tensor) if factors else tensor


def _scaled(factors: Sequence[Floats], block: Slices, values: Floats) -> Floats:
    weights = reduce(np.multiply.outer, (own[cut] for own, cut in zip(factors, block)))
    return values * weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))


def first_fibre(tensor: Data, mode: int) -> Floats:
    """The entries whose other indices are all 0."""
    block = tuple(slice(0, size if k == mode else 1) for k, size in enumerate(tensor.shape))
    entries = tensor.source[block] if isinstance(tensor, Streamed) else tensor[block]
    return np.asarray(entries, np.float64).ravel()
