"""Arrays that show their values only when sliced: variables of netCDF4, h5netcdf and SciPy."""

from dataclasses import dataclass
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.adapters.packing import PACKING_ATTRIBUTES, Packing, with_default_fill
from invariantc.errors import DataError

NETCDF_LOCK = RLock()
"""The NetCDF C library must not run in two threads, even for different files."""


@dataclass(frozen=True, eq=False)
class SlicedArray:
    """An array whose type, and whose missing entries, show only in its slices."""

    variable: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    order: str
    packing: Packing | None
    read_copies: int = 4  # the block as stored, its masks, and its values before and after filling

    def __getitem__(self, block: tuple[slice, ...]) -> NDArray[Any]:
        with NETCDF_LOCK:
            part: NDArray[Any] = self.variable[block]
        # A copy, since SciPy's slices are views of the user's data.
        return self.packing.unpack(np.array(part)) if self.packing else part


def sliced_array(given: Any, name: str = "the tensor") -> SlicedArray | None:
    """``given`` if it is a NetCDF variable, or another stand-in for an array that slices give."""
    kind = type(given)
    # Arrays and data frames in memory have arithmetic. Stand-ins do not.
    if not hasattr(kind, "__getitem__") or hasattr(kind, "__add__"):
        return None
    if kind.__module__.startswith("invariantc."):
        return None
    with NETCDF_LOCK:
        try:
            shape = tuple(map(int, getattr(given, "shape", ())))
            is_netcdf = hasattr(given, "dimensions")
            if not shape or (hasattr(given, "chunks") and not is_netcdf):
                return None
            corner = given[(slice(0, 1),) * len(shape)]
            if not isinstance(corner, np.ndarray) or corner.ndim != len(shape):
                return None
            packing = _packing_left_to_do(given, corner.dtype) if is_netcdf else None
            chunks = given.chunking() if hasattr(given, "chunking") else getattr(given, "chunks", 0)
        except (TypeError, LookupError, NotImplementedError):
            return None  # it takes other indices, so NumPy has to convert it
        except (OSError, RuntimeError, ValueError) as error:
            raise DataError(f"{name} cannot be read ({error}). Is its file still open?") from error
    chunks = tuple(chunks) if isinstance(chunks, list | tuple) else None
    order = "C" if is_netcdf else getattr(given, "order", "C")
    dtype = packing.dtype if packing else corner.dtype
    return SlicedArray(given, shape, dtype, chunks, order, packing)


def _packing_left_to_do(variable: Any, dtype: np.dtype[Any]) -> Packing | None:
    """netCDF4 masks and scales its slices. h5netcdf never does, and SciPy only on request."""
    if hasattr(type(variable), "attrs"):
        attributes = {
            key: variable.attrs[key] for key in PACKING_ATTRIBUTES if key in variable.attrs
        }
    elif not getattr(variable, "maskandscale", True):
        attributes = {k: getattr(variable, k) for k in PACKING_ATTRIBUTES if hasattr(variable, k)}
    else:
        return None
    return Packing.of(dtype, with_default_fill(dtype, attributes))
