"""The data of an xarray ``Variable``, without loading a file.

xarray has no public way to ask whether a variable is still in its file, or how it lies there. So
the first is tried on one entry, and the second is taken from the hints in its ``encoding``.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.adapters.netcdf_variables import NETCDF_LOCK
from invariantc.compiler.cost.chunks import contiguous_chunk


@dataclass(frozen=True, eq=False)
class UnreadArray:
    """A variable that stays in its file while blocks are read.

    ``read_copies`` is the memory that reading a block may take, if more than decoding it does.
    """

    variable: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]
    read_copies: int

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    def __getitem__(self, block: tuple[slice, ...]) -> NDArray[Any]:
        return np.asarray(_loaded(self.variable, block))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[(slice(None),) * self.ndim], dtype)


def data_of(variable: Any) -> Any:
    """The array that the variable holds, or an ``UnreadArray``."""
    if variable.chunks is not None or variable.size <= 1 or not _is_in_file(variable):
        return variable.data
    shape, hint = variable.shape, variable.encoding.get("preferred_chunks", {})
    is_as_stored = [dim for dim in hint if dim in variable.dims] == list(variable.dims)
    # xarray reads a transposed variable through arrays of indices, which it sorts. That was
    # measured to take three blocks for each mode, and four more.
    copies = 0 if is_as_stored else 3 * variable.ndim + 5
    chunks = tuple(map(min, _chunks(variable, hint), shape))
    return UnreadArray(variable, shape, variable.dtype, chunks, copies)


def _loaded(variable: Any, block: tuple[slice, ...]) -> Any:
    # Only the engines for NetCDF name a source. Zarr's may run in several threads.
    with NETCDF_LOCK if "source" in variable.encoding else nullcontext():
        return variable[block].data


def _is_in_file(variable: Any) -> bool:
    """Slices of an array in memory are views of it, but each slice of a file is read afresh."""
    if variable.dtype.kind not in "biufc":
        return False
    corner = (slice(0, 1),) * variable.ndim
    first = _loaded(variable, corner)
    return isinstance(first, np.ndarray) and not np.shares_memory(first, _loaded(variable, corner))


def _chunks(variable: Any, hint: dict[Any, int]) -> list[int]:
    """The hint is not kept up when modes are renamed, and a file in one stretch gives none."""
    if hint.keys() >= set(variable.dims):
        return [hint[dim] for dim in variable.dims]
    stored = list(variable.encoding.get("original_shape", ()))
    is_whole = sorted(stored) == sorted(variable.shape)
    stored = stored if is_whole else list(variable.shape)
    widths = hint.values() if len(hint) == variable.ndim else contiguous_chunk(tuple(stored))
    modes = list(zip(stored, widths))
    return [modes.pop([size for size, _ in modes].index(own))[1] for own in variable.shape]
