"""The protocol of a tensor wherever it lies, and the tensors that are computed as they are read."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import tiles
from invariantc.arrays.blocks import (
    Floats,
    Slices,
    cover,
    extents,
    native,
    outer_product,
    shifted,
    small_blocks,
    strip,
    swapped,
    whole,
)
from invariantc.arrays.modes import Modes
from invariantc.arrays.tiles import Scanned, assembled
from invariantc.compiler.cost.chunks import ChunkLayout
from invariantc.compiler.ir.spec import TensorSpec

Summary = TypeVar("Summary")
Merge = Callable[[Summary, Summary], Summary]
Compute = Callable[..., Floats]
"""Takes a small block, and each source's entries there, which it must not write to."""

FLOAT64 = np.dtype(np.float64)
_dense_spec = lru_cache(TensorSpec)  # each call of a program asks for it


class Deflation(NamedTuple):
    """The outer products that were taken from a sparse tensor, and their sum where it is stored."""

    weights: Floats
    factors: list[Floats]
    fitted: Floats


class Source(ABC):
    """A tensor wherever it lies. A new kind needs only ``shape`` and ``__getitem__``.

    Functions of blocks may be sent to workers, so they must hold no tensor and no estimator. A
    ``limit`` is the bytes that a method may use beside its result.

    Attributes
    ----------
    shape, dtype
        The size of each mode, and the type whose rounding the entries have.
    modes
        The names and labels of the modes, if the data had any.
    layout
        The chunks in which a tensor in a file or on a cluster is read. With one the tensor is
        *streamed*: programs sweep it tile by tile.
    absent
        The entries that are missing by not being stored. Other missing entries are NaN.
    backend
        The library whose arrays a program returns for it.
    deflation, projection
        How it was derived, where that gives a better way to contract it. A projection is the
        original tensor, and by mode the columns that it was projected on.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any] = FLOAT64
    modes: Modes = ()
    layout: ChunkLayout | None = None
    absent: int = 0
    backend: str = "numpy"
    deflation: Deflation | None = None
    projection: tuple[Source, Mapping[int, Floats]] | None = None

    is_sparse: bool = False
    """Whether its blocks are lists of stored entries, outside which it is zero or missing."""

    is_lazy: bool = True
    """Whether reading a block fetches or computes it."""

    is_complex: bool = False
    """Whether its entries are read as complex numbers, which only programs can do."""

    is_native: bool = False
    """Whether kernels can read it in place."""

    @abstractmethod
    def __getitem__(self, block: Slices) -> NDArray[Any]:
        """The entries of a block: a slice for each mode, with a start and a stop."""

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries, stored or not."""
        return prod(self.shape)

    @property
    def is_remote(self) -> bool:
        """Whether a cluster computes on it. Reading a block then brings that here."""
        return bool(self.layout and self.layout.workers)

    def with_attributes(self, **attributes: Any) -> Self:
        """A shallow copy that differs in these."""
        other = copy(self)
        vars(other).update(attributes)
        return other

    # As an operand of programs.

    @property
    def spec(self) -> TensorSpec:
        """What :func:`invariantc.compile` takes as this operand's shape."""
        return _dense_spec(self.shape)

    @property
    def stored(self) -> Source:
        """The tensor that schedules read in its place, such as a moment tensor's samples."""
        return self

    @property
    def real_parts(self) -> tuple[Source, ...]:
        """What checks of its entries scan: itself, or its real and its imaginary part."""
        return (self,)

    def operand(self, load: bool = False) -> Any:
        """What kernels read: all of it in float64, unless they ``load`` it block by block."""
        return self if load else self.to_array()

    def to_array(self) -> Floats:
        """All the entries in contiguous float64. It may be the user's own, so never write to it."""
        return native(self[whole(self.shape)])

    def members(self, which: int | slice) -> NDArray[Any]:
        """One or some of the tensors that lie along the first axis."""
        part = which if isinstance(which, slice) else slice(which, which + 1)
        values = self[(part, *whole(self.shape[1:]))]
        return values if part is which else values[0, ...]

    def within(self, limit: int) -> Source:
        """The tensor, but streamed if reading it in any order would take over ``limit`` bytes."""
        return self

    def streamed(self) -> Source:
        """The tensor as programs and scans stream it, even if it is in memory."""
        if self.layout:
            return self
        return LazyTensor(self.shape, self.__getitem__, self.dtype, self.best_layout())

    def best_layout(self) -> ChunkLayout:
        """How it is best read, even if it is not streamed."""
        return self.layout or tiles.contiguous_layout(self.shape, self.dtype)

    # Blocks and reductions.

    def read(self, block: Slices) -> Floats:
        """A block in float64. It may be a view, so never write to it."""
        return np.asarray(self[block], dtype=np.float64)

    def blocks(
        self,
        limit: int,
        region: Slices | None = None,
        others: Sequence[Source] = (),
        in_tiles: bool = False,
    ) -> Iterator[Scanned]:
        """Small blocks, in this process, with its entries and those of ``others`` of its shape.

        With ``in_tiles``, the tiles of a streamed tensor are not cut further.
        """
        tensors, region = [self, *others], region or whole(self.shape)
        if layout := _common_layout(tensors):
            for tile in tiles.tiles_of(region, layout, len(tensors), limit):
                yield from tiles.blocks_of(tile, [t[tile] for t in tensors], limit // 2, in_tiles)
            return
        for part in small_blocks(extents(region), limit):
            block = shifted(part, region)
            yield block, [tensor.read(block) for tensor in tensors]

    def scan(
        self,
        summarise: Callable[[Iterable[Scanned]], Summary],
        merge: Merge[Summary],
        limit: int,
        region: Slices | None = None,
        others: Sequence[Source] = (),
        is_enough: Callable[[Summary], bool] | None = None,
        in_tiles: bool = False,
    ) -> Summary:
        """Summarise its :meth:`blocks`, wherever they are.

        Each tile of a streamed tensor is summarised apart, and ``merge`` joins those in order. It
        must leave its arguments as they are. Once the summary ``is_enough``, the rest may stay
        unread.
        """

        def of_tile(tile: Slices) -> Summary:
            return summarise(self.blocks(limit, tile, others, in_tiles))

        region, layout = region or whole(self.shape), _common_layout([self, *others])
        if not layout:
            return of_tile(region)
        return tiles.merged(of_tile, merge, region, layout, 1 + len(others), limit, is_enough)

    def scan_fibres(
        self,
        modes: Sequence[int],
        summarise: Callable[[Iterable[Scanned]], Summary],
        merge: Merge[Summary],
        entries: int,
        limit: int,
    ) -> Summary:
        """Summarise tiles of at most so many entries that are whole along these modes."""
        length = prod(self.shape[mode] for mode in modes)
        tile = strip(self.shape, self.best_layout().chunk, modes, entries // (2 * length))
        return summarise((t, [self.copied(limit, t)]) for t in cover(whole(self.shape), tile))

    def map_reduce(
        self,
        measure: Callable[..., Summary],
        limit: int,
        start: Summary,
        merge: Merge[Summary] = operator.add,
        others: Sequence[Source] = (),
        is_enough: Callable[[Summary], bool] | None = None,
    ) -> Summary:
        """Merge ``measure(block, *entries)`` over the blocks, from the identity ``start``."""

        def summarise(parts: Iterable[Scanned]) -> Summary:
            total = start
            for block, values in parts:
                total = merge(total, measure(block, *values))
                if is_enough and is_enough(total):
                    break
            return total

        return self.scan(summarise, merge, limit, None, others, is_enough)

    def copied(self, limit: int, region: Slices | None = None) -> Floats:
        """All of it, or a block, as a new array in contiguous float64."""
        region = region or whole(self.shape)
        return assembled(region, lambda _, values: values, self.blocks(limit, region))

    # Views.

    def map_blocks(self, compute: Compute, limit: int, others: Sequence[Source] = ()) -> Source:
        """The tensor whose blocks are ``compute(block, *entries)``, found as they are read.

        For a sparse tensor, ``compute`` must leave zeros as they are.
        """
        return _Mapped(compute, [self, *others], limit)

    def mirrored(self, first: int, second: int) -> Source:
        """With two modes of one size exchanged; if it is sparse, at its own stored entries."""

        def read(block: Slices) -> NDArray[Any]:
            return self[swapped(block, first, second)].swapaxes(first, second)

        layout = self.layout
        layout = layout and layout._replace(chunk=swapped(layout.chunk, first, second))
        return LazyTensor(self.shape, read, self.dtype, layout)

    def less(self, weights: Floats, factors: Sequence[Floats], limit: int) -> Source:
        """The tensor less a weighted sum of the outer products of these columns."""

        def compute(block: Slices, values: Floats) -> Floats:
            for component, weight in enumerate(weights):
                first, *others = (factor[:, component] for factor in factors)
                values = values - outer_product([weight * first, *others], block)
            return values

        return self.map_blocks(compute, limit)


@dataclass(frozen=True, eq=False)
class LazyTensor(Source):
    """A tensor whose blocks a function gives."""

    shape: tuple[int, ...]
    fetch: Callable[[Slices], NDArray[Any]]
    dtype: np.dtype[Any] = FLOAT64
    layout: ChunkLayout | None = None

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        return self.fetch(block)


class _Mapped(Source):
    """A scan of it is a scan of its sources, so a chain of maps assembles no tile on the way."""

    def __init__(self, compute: Compute, sources: Sequence[Source], limit: int) -> None:
        self._compute, self._sources, self._limit = compute, sources, limit
        self.shape = sources[0].shape
        if layout := _common_layout(sources):
            self.layout = layout._replace(copies=layout.copies + len(sources) + 1, is_mapped=False)

    def __getitem__(self, block: Slices) -> Floats:
        parts = self._sources[0].blocks(self._limit, block, self._sources[1:])
        return assembled(block, self._compute, parts, bool(self.layout and self.layout.is_reversed))

    def blocks(
        self,
        limit: int,
        region: Slices | None = None,
        others: Sequence[Source] = (),
        in_tiles: bool = False,
    ) -> Iterator[Scanned]:
        if others:
            return super().blocks(limit, region, others, in_tiles)
        parts = self._sources[0].blocks(limit, region, self._sources[1:])
        return ((block, [self._compute(block, *values)]) for block, values in parts)

    def map_blocks(self, compute: Compute, limit: int, others: Sequence[Source] = ()) -> Source:
        if others:
            return super().map_blocks(compute, limit, others)
        return _Mapped(partial(_composed, compute, self._compute), self._sources, limit)


def _composed(outer: Compute, inner: Compute, block: Slices, *values: Floats) -> Floats:
    return outer(block, inner(block, *values))


def _common_layout(tensors: Sequence[Source]) -> ChunkLayout | None:
    return tiles.common_layout([tensor.layout for tensor in tensors if tensor.layout])
