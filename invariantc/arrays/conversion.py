"""Users' arrays: checking them and reading them block by block, without ever copying one whole."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from numbers import Real
from textwrap import shorten
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy import ma  # now, since loading it in a call would take from the memory limit
from numpy.typing import ArrayLike, NDArray

from invariantc.arrays.adapters.netcdf_variables import sliced_array
from invariantc.arrays.labels import unlabelled
from invariantc.arrays.sparse import SparseTensor, Stored, is_sparse
from invariantc.arrays.system.dask_tasks import cluster_threads
from invariantc.compiler.cost.chunks import ChunkLayout, contiguous_chunk, tile_of
from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import DataError, ShapeError
from invariantc.runtime.device import is_torch

Floats = NDArray[np.float64]
Slices = tuple[slice, ...]
Item = TypeVar("Item")

_LARGEST_BLOCK = 2**16
_SMALLEST_BLOCK = 2**6
_BYTES_PER_SCANNED_ENTRY = 64
SCAN_BYTES = _LARGEST_BLOCK * _BYTES_PER_SCANNED_ENTRY
"""The most that working through one of :func:`blocks` takes."""

_DECODING_COPIES = 3  # the block, and its chunks as stored and as decoded
_LEAST_DECODED = 2**14  # entries that are worth a call of a library
_ALWAYS_CACHED = 2**25  # bytes of a mapped file
_LONGEST_CAUSE = 120  # characters of a library's message, which may print the array
_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class LazyTensor:
    """A tensor whose blocks are fetched or computed when they are read.

    Attributes
    ----------
    dtype
        The type whose rounding the entries have.
    grain
        If the entries come from a file or a cluster, so that the tensor is *streamed*.
    remote
        The Dask array, if a cluster computes on it. Reading a block then brings it here.
    """

    shape: tuple[int, ...]
    read: Callable[[Slices], NDArray[Any]]
    dtype: np.dtype[Any] = _FLOAT64
    layout: ChunkLayout | None = None
    remote: Any = None

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return prod(self.shape)

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        return self.read(block)


Source = NDArray[Any] | LazyTensor | SparseTensor


def grain_of(tensor: object) -> ChunkLayout | None:
    """``None`` unless the tensor is streamed."""
    return tensor.layout if isinstance(tensor, LazyTensor) else None


def remote_of(tensor: object) -> Any:
    """``None`` unless the tensor is on a cluster."""
    return tensor.remote if isinstance(tensor, LazyTensor) else None


def as_tensor(given: ArrayLike, name: str = "the tensor") -> Source:
    """``given`` as a non-empty array of real numbers, of its own type. Masked entries are NaN.

    An array in a file or on a cluster stays there.
    """
    given = unlabelled(given, name)
    if isinstance(given, LazyTensor):
        return given
    if is_torch(given):
        from invariantc.arrays.pytorch import as_host  # which builds on this module

        return as_host(given, name)
    if not isinstance(given, np.ndarray) and is_sparse(given):
        raise DataError(
            f"{name} is sparse, but this needs an array. Call its form() or toarray() for one."
        )
    if hasattr(given, "_as_operand"):
        given = given._as_operand()
    held: Any = sliced_array(given, name) or given
    if not has_chunks(held):
        held = _converted(held, name)
    array: Any = np.asarray(held) if isinstance(held, np.ndarray) else held
    if array.dtype.kind == "c":
        raise complex_values(name)
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold real numbers, but {_other_contents(array)}.")
    if any(size != size for size in array.shape):
        raise ShapeError(f"the shape of {name} is not known yet. Call its compute_chunk_sizes().")
    checked_shape(array.shape)
    if not isinstance(array, np.ndarray):
        return stored_tensor(array)
    if isinstance(held, ma.MaskedArray) and ma.is_masked(held):
        mask = ma.getmaskarray(held)
        return LazyTensor(array.shape, lambda b: np.where(mask[b], np.nan, array[b]), array.dtype)
    return array


def complex_values(name: str) -> DataError:
    """The error for a tensor that has them."""
    return DataError(
        f"{name} has complex values; only real tensors are supported. Take their real part or "
        "their modulus."
    )


def _converted(given: Any, name: str) -> Any:
    """An array, with its mask if it has one."""
    if isinstance(given, list | tuple) and given and sliced_array(given[0], name):
        given = [unmasked(each[whole(each.shape)]) for each in map(as_tensor, given)]
    try:
        return np.asanyarray(given)
    except (TypeError, ValueError) as error:
        cause = _raggedness(given) or shorten(str(error), _LONGEST_CAUSE)
        raise DataError(f"{name} is not a regular array of numbers: {cause}") from error


class Ragged(NamedTuple):
    """The subscripts, such as ``[2][0]``, and the shapes of two members of one sequence."""

    first: str
    first_shape: tuple[int, ...]
    other: str
    other_shape: tuple[int, ...]


def first_ragged(given: Any, at: str = "") -> Ragged | None:
    """The first two members of nested sequences that differ in shape, if any do."""
    is_nested = isinstance(given, np.ndarray) and given.dtype == object and given.ndim
    shapes: list[tuple[int, ...]] = []
    for place, member in enumerate(given if is_nested or isinstance(given, list | tuple) else ()):
        try:
            shapes.append(np.shape(member))
        except (TypeError, ValueError):
            return first_ragged(member, f"{at}[{place}]") if len(at) < _LONGEST_CAUSE else None
        if shapes[-1] != shapes[0]:
            return Ragged(f"{at}[0]", shapes[0], f"{at}[{place}]", shapes[-1])
    return None


def _raggedness(given: Any) -> str:
    if not (found := first_ragged(given)):
        return ""
    return (
        f"it is ragged, since {found.first} has the shape {found.first_shape} and {found.other} "
        f"has {found.other_shape}. Pad its members with NaN, or cut them to one shape."
    )


def _other_contents(array: Any) -> str:
    if array.dtype.kind in "SUT":
        return f"it holds text: its type is {array.dtype}"
    if array.dtype != object or not isinstance(array, np.ndarray):
        return f"its type is {shorten(str(array.dtype), _LONGEST_CAUSE)}"
    if ragged := _raggedness(array):
        return ragged.removesuffix(".")
    for index, entry in np.ndenumerate(array):
        if not isinstance(entry, Real):
            return f"its type is object, and its entry {index} is a {type(entry).__name__}"
    return "its type is object. Convert it with astype(float)"


def has_chunks(given: object) -> bool:
    """Whether this is an array that is read by slices, and that :func:`as_tensor` leaves so."""
    if sliced_array(given):
        return True
    return hasattr(given, "chunks") and bool(getattr(given, "shape", None))


def stored_tensor(array: Any) -> LazyTensor:
    """An array of h5py, Zarr, Dask or the like, which has ``chunks`` and can be sliced."""
    shape, dtype, chunks = tuple(map(int, array.shape)), np.dtype(array.dtype), array.chunks
    is_reversed, workers = getattr(array, "order", "C") == "F", 0
    if hasattr(array, "__dask_graph__"):
        array = array.rechunk([tuple(filter(None, sizes)) for sizes in chunks])  # none is empty
        chunks, workers = array.chunksize, cluster_threads(array)
    copies = getattr(array, "read_copies", 0)
    if not chunks:
        layout = _plain_grain(shape, dtype, is_reversed)
        layout = layout._replace(copies=max(layout.copies, copies))
        return LazyTensor(shape, partial(_fetch, array), dtype, layout)
    copies = max(_DECODING_COPIES, copies)
    layout = ChunkLayout(tuple(map(min, chunks, shape)), is_reversed, copies, workers)
    if workers:
        return LazyTensor(shape, partial(_fetch, array), dtype, layout, array)
    layout = layout._replace(decoded=prod(layout.chunk))
    return LazyTensor(shape, partial(_decode, array, layout), dtype, layout)


def _plain_grain(shape: tuple[int, ...], dtype: np.dtype[Any], is_reversed: bool) -> ChunkLayout:
    return ChunkLayout(contiguous_chunk(shape, is_reversed), is_reversed, 1 + (dtype != _FLOAT64))


def layout_grain(tensor: Source) -> ChunkLayout:
    """The grain of an array that lies in one stretch, in the order that its strides tell."""
    strides = getattr(tensor, "strides", (0,))
    return _plain_grain(tensor.shape, tensor.dtype, abs(strides[0]) < abs(strides[-1]))


def _fetch(array: Any, block: Slices) -> NDArray[Any]:
    part = array[block]
    return unmasked(part.compute() if hasattr(part, "compute") else part)


def _decode(array: Any, layout: ChunkLayout, block: Slices) -> NDArray[Any]:
    """A library may decode at once all the chunks that a block touches, however thin that is."""
    touched = tuple(
        slice(cut.start - cut.start % unit, min(cut.stop + -cut.stop % unit, size))
        for cut, unit, size in zip(block, layout.chunk, array.shape)
    )
    room = max(prod(extents(block)), layout.decoded, _LEAST_DECODED)
    if prod(extents(touched)) <= room:
        return _fetch(array, block)
    result = np.empty(extents(block), order="F" if layout.is_reversed else "C")
    for part in cover(block, tile_within(touched, layout.chunk, max(room // 2, layout.decoded))):
        result[shifted(part, block, -1)] = _fetch(array, part)
    return result


def unmasked(block: Any) -> NDArray[Any]:
    """A block that a library gave, as a plain array with NaN where it is masked."""
    if is_sparse(block):
        return np.asarray(block.todense())
    return np.where(block.mask, np.nan, block.data) if ma.is_masked(block) else np.asarray(block)


def within(tensor: Source, limit: int) -> Source:
    """The tensor, but streamed if it maps a file that is larger than ``limit`` bytes.

    Steps that read an array in memory go through it in any order, and as often as they like.
    """
    if not isinstance(tensor, np.ndarray) or tensor.nbytes <= max(limit, _ALWAYS_CACHED):
        return tensor
    owner: Any = tensor
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, mmap.mmap):
        return tensor
    with suppress(AttributeError, OSError):  # only Linux takes this advice, to read further ahead
        owner.madvise(mmap.MADV_HUGEPAGE)
    layout = layout_grain(tensor)
    layout = layout._replace(is_mapped=is_native(tensor.T if layout.is_reversed else tensor))
    return LazyTensor(tensor.shape, tensor.__getitem__, tensor.dtype, layout)


def as_source(given: ArrayLike, name: str = "the tensor") -> Source:
    """The same, but a sparse tensor of any kind becomes a ``SparseTensor``."""
    given = unlabelled(given, name)
    if not isinstance(given, np.ndarray) and is_sparse(given):
        return SparseTensor.of(given)
    return as_tensor(given, name)


def is_native(tensor: Source) -> bool:
    """Whether a schedule can read the tensor in place."""
    return isinstance(tensor, SparseTensor) or (
        isinstance(tensor, np.ndarray)
        and tensor.dtype == np.float64
        and tensor.flags.c_contiguous
        and tensor.flags.aligned
    )


def as_native(tensor: Source) -> Floats:
    """All of the tensor as BLAS can read it, copied only if it must be."""
    if isinstance(tensor, LazyTensor):
        tensor = tensor[whole(tensor.shape)]
    return np.require(tensor, np.float64, ["C_CONTIGUOUS", "ALIGNED"])


def readable(tensor: Source) -> Source:
    """The same, but a sparse tensor stays as it is."""
    return tensor if isinstance(tensor, SparseTensor) else as_native(tensor)


def members(batch: Source, which: int | slice) -> Source:
    """One or some of the tensors that lie along the first axis."""
    if isinstance(batch, np.ndarray):
        return batch[which, ...]
    part = which if isinstance(which, slice) else slice(which, which + 1)
    values = batch[(part, *whole(batch.shape[1:]))]
    return values if part is which else values[0, ...]


def read(tensor: Source, block: Slices) -> Floats:
    """A block in float64. It may be a view, so it must not be written to."""
    return np.asarray(tensor[block], dtype=np.float64)


def zero_filled(values: Floats) -> Floats:
    """A copy with zero for NaN."""
    return np.where(np.isnan(values), 0.0, values)


def block_entries(limit: int) -> int:
    """The size of blocks of which a few fit in ``limit`` bytes, and in cache."""
    return min(max(limit // _BYTES_PER_SCANNED_ENTRY, _SMALLEST_BLOCK), _LARGEST_BLOCK)


def blocks(shape: Sequence[int], limit: int) -> Iterator[Slices]:
    """Cover a tensor in memory order, with such blocks."""
    room, cuts = block_entries(limit), []
    for size in reversed(shape):
        width = min(size, room)
        room //= width
        cuts.append([slice(start, min(start + width, size)) for start in range(0, size, width)])
    return product(*reversed(cuts))


def whole(shape: Sequence[int]) -> Slices:
    """The block that is all of a tensor."""
    return tuple(slice(0, size) for size in shape)


def extents(block: Slices) -> tuple[int, ...]:
    """The shape of a block."""
    return tuple([cut.stop - cut.start for cut in block])


def shifted(block: Slices, origin: Slices, sign: int = 1) -> Slices:
    """A block of the block ``origin``, as one of the tensor; with ``sign=-1``, the other way."""
    starts = [sign * cut.start for cut in origin]
    return tuple([slice(cut.start + by, cut.stop + by) for cut, by in zip(block, starts)])


def swapped(items: tuple[Item, ...], first: int, second: int) -> tuple[Item, ...]:
    """A shape or a block, with two modes exchanged."""
    moved = {first: second, second: first}
    return tuple([items[moved.get(mode, mode)] for mode in range(len(items))])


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


def positions(block: Slices) -> tuple[NDArray[np.intp], ...]:
    """The index along each mode of the entries of a block, shaped to broadcast."""
    if isinstance(block, Stored):
        return block.pattern.columns
    return np.ix_(*(np.arange(cut.start, cut.stop) for cut in block))
