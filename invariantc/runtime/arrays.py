"""Users' arrays: checking them and reading them block by block, without ever copying one whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy import ma  # now, since loading it in a call would take from the memory limit
from numpy.typing import ArrayLike, NDArray

from invariantc.compiler.spec import checked_shape
from invariantc.errors import DataError
from invariantc.runtime.labels import unlabelled
from invariantc.runtime.sparse import SparseTensor, Stored, is_sparse, mirror_entries, taken

Floats = NDArray[np.float64]
Slices = tuple[slice, ...]

_LARGEST_BLOCK = 2**16
_SMALLEST_BLOCK = 2**6
_BYTES_PER_SCANNED_ENTRY = 64
SCAN_BYTES = _LARGEST_BLOCK * _BYTES_PER_SCANNED_ENTRY
"""The most that working through one of :func:`blocks` takes."""

_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True)
class LazyTensor:
    """A tensor that is computed from another one, a block at a time, when it is read."""

    shape: tuple[int, ...]
    read: Callable[[Slices], NDArray[Any]]
    dtype: np.dtype[Any] = _FLOAT64
    """The type whose rounding the entries have."""

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        return self.read(block)


Source = NDArray[Any] | LazyTensor | SparseTensor


def as_tensor(given: ArrayLike, name: str = "the tensor") -> Source:
    """``given`` as a non-empty array of real numbers, of its own type. Masked entries are NaN."""
    given = unlabelled(given, name)
    if not isinstance(given, np.ndarray) and is_sparse(given):
        raise DataError(
            f"{name} is sparse, but this needs an array. Call its form() or toarray() for one."
        )
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} is not a regular array of numbers: {error}") from error
    if array.dtype.kind == "c":
        raise DataError(f"{name} has complex values; only real tensors are supported.")
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    checked_shape(array.shape)
    if isinstance(given, ma.MaskedArray) and ma.is_masked(given):
        mask = ma.getmaskarray(given)
        return LazyTensor(array.shape, lambda b: np.where(mask[b], np.nan, array[b]), array.dtype)
    return array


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
        tensor = tensor[tuple(slice(0, size) for size in tensor.shape)]
    return np.require(tensor, np.float64, ["C_CONTIGUOUS", "ALIGNED"])


def readable(tensor: Source) -> Source:
    """The same, but a sparse tensor stays as it is."""
    return tensor if isinstance(tensor, SparseTensor) else as_native(tensor)


def snapshot(tensor: Source) -> Floats:
    """A copy that BLAS can read."""
    native = as_native(tensor)
    return native.copy() if is_native(tensor) else native


def members(batch: Source, which: int | slice) -> Source:
    """One or some of the tensors that lie along the first axis."""
    if isinstance(batch, np.ndarray):
        return batch[which, ...]
    part = which if isinstance(which, slice) else slice(which, which + 1)
    values = batch[(part, *(slice(0, size) for size in batch.shape[1:]))]
    return values if part is which else values[0, ...]


def read(tensor: Source, block: Slices) -> Floats:
    """A block in float64. It may be a view, so it must not be written to."""
    return np.asarray(tensor[block], dtype=np.float64)


def entrywise(tensor: Source, compute: Callable[[Slices], Floats]) -> Source:
    """A tensor like this one, whose blocks ``compute`` gives. It must leave zeros as they are."""
    if isinstance(tensor, SparseTensor):
        return tensor.holding(compute(Stored(tensor.pattern)))
    return LazyTensor(tensor.shape, compute)


def zero_filled(values: Floats) -> Floats:
    """A copy with zero for NaN."""
    return np.where(np.isnan(values), 0.0, values)


def blocks(shape: Sequence[int], limit: int) -> Iterator[Slices]:
    """Cover a tensor in memory order, with blocks of which a few fit in ``limit`` bytes."""
    room = min(max(limit // _BYTES_PER_SCANNED_ENTRY, _SMALLEST_BLOCK), _LARGEST_BLOCK)
    cuts = []
    for size in reversed(shape):
        width = min(size, room)
        room //= width
        cuts.append([slice(start, min(start + width, size)) for start in range(0, size, width)])
    return product(*reversed(cuts))


def exchanged(tensor: Source, block: Slices, first: int, second: int) -> Floats:
    """A block of the tensor with two of its modes exchanged."""
    if isinstance(block, Stored):
        return taken(read(tensor, block), mirror_entries(block.pattern, first, second))
    mirrored = list(block)
    mirrored[first], mirrored[second] = block[second], block[first]
    return read(tensor, tuple(mirrored)).swapaxes(first, second)


def positions(block: Slices) -> tuple[NDArray[np.intp], ...]:
    """The index along each mode of the entries of a block, shaped to broadcast."""
    if isinstance(block, Stored):
        return block.pattern.columns
    return np.ix_(*(np.arange(cut.start, cut.stop) for cut in block))


def survey(
    tensor: Source, limit: int, name: str = "the tensor", allow_missing: bool = False
) -> tuple[float, int]:
    """The largest magnitude and the number of NaN. Raises at the first entry that is unusable."""
    largest, missing = 0.0, 0
    entries = tensor.values if isinstance(tensor, SparseTensor) else tensor
    for block in blocks(entries.shape, limit) if all(entries.shape) else ():
        values = read(entries, block)
        peak = max(values.max(), -values.min())
        if not np.isfinite(peak):
            unusable = np.isinf(values) if allow_missing else ~np.isfinite(values)
            if unusable.any():
                offset = np.unravel_index(unusable.argmax(), values.shape)
                where = tuple(int(cut.start + step) for cut, step in zip(block, offset))
                if isinstance(tensor, SparseTensor):
                    where = tuple(int(column[where]) for column in tensor.pattern.columns)
                if np.isinf(values[offset]):
                    raise DataError(f"{name} has an infinite entry at {where}.")
                raise DataError(
                    f"{name} has a missing entry (NaN) at {where}. "
                    "Only detect without sigma can leave entries out."
                )
            observed = ~np.isnan(values)
            missing += values.size - int(np.count_nonzero(observed))
            peak = np.abs(values).max(where=observed, initial=0.0)
        largest = max(largest, float(peak))
    return largest, missing
