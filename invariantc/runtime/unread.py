"""The data of an xarray ``Variable``, without loading a file.

xarray has no public way to ask whether a variable is still in its file, or how it lies there.
"""

import sys
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.compiler.grain import contiguous_chunk


@dataclass(frozen=True, eq=False)
class UnreadArray:
    """A variable that stays in its file while blocks are read, and then turned to ``dims``."""

    variable: Any
    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def order(self) -> str:
        """Whether the last index runs fastest in the file ("C"), or the first ("F")."""
        return "F" if self.ndim > 1 and self.variable.dims[-1:] == self.dims[:1] else "C"

    def __getitem__(self, block: tuple[slice, ...]) -> NDArray[Any]:
        part = self.variable.isel(dict(zip(self.dims, block)), missing_dims="ignore")
        return np.asarray(part.load().set_dims(self.dims).values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[(slice(None),) * self.ndim], dtype)


def data_of(variable: Any) -> Any:
    """The array that the variable holds, or an ``UnreadArray``."""
    is_lazy = isinstance(variable._data, sys.modules["xarray"].core.indexing.ExplicitlyIndexed)
    if variable._in_memory or not is_lazy or not variable.size:
        return variable.data
    stored = type(variable)(*_as_stored(variable._data, variable.dims))
    hint = variable.encoding.get("preferred_chunks", {})
    if not hint.keys() >= set(stored.dims):  # it is not kept up when modes are renamed
        widths = hint.values() if len(hint) == stored.ndim else contiguous_chunk(stored.shape)
        hint = dict(zip(stored.dims, widths))
    chunks = tuple(min(hint.get(dim, 1), size) for dim, size in zip(variable.dims, variable.shape))
    return UnreadArray(stored, variable.dims, variable.shape, variable.dtype, chunks)


def _as_stored(data: Any, dims: Sequence[Hashable]) -> tuple[Sequence[Hashable], Any]:
    """The modes of a lazy array in the file's order, and the array in that order.

    xarray reads a transposed one through an index for each entry, in ten times the memory.
    """
    indexing = sys.modules["xarray"].core.indexing
    inner = None if hasattr(data, "key") else getattr(data, "array", None)
    if isinstance(inner, indexing.ExplicitlyIndexed) and inner.shape == data.shape:
        decoder = copy(data)  # of each entry by itself: a scale, a fill value or the byte order
        dims, decoder.array = _as_stored(inner, dims)
        return dims, decoder
    if not isinstance(data, indexing.LazilyVectorizedIndexedArray):
        return dims, data
    keys = data.key.tuple
    along = [dim for key in keys for dim, size in zip(dims, key.shape) if size > 1]
    if not len(set(along)) == len(along) == sum(key.size > 1 for key in keys):
        return dims, data  # its entries were picked one by one
    picks = indexing.OuterIndexer(tuple(_simplest(key.ravel()) for key in keys))
    return along, indexing.LazilyIndexedArray(data.array, picks)


def _simplest(positions: NDArray[np.intp]) -> int | slice | NDArray[np.intp]:
    if len(positions) == 1:
        return int(positions[0])
    is_stretch = (np.diff(positions) == 1).all() and positions[0] >= 0
    return slice(positions[0], positions[-1] + 1) if is_stretch else positions
