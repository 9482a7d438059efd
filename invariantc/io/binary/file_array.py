"""An array that stays in its file."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import FileError, InvariantError
from invariantc.io.binary.variables import check_fits, reading

_WORTH_MAPPING = 2**25  # bytes (32 MiB); a smaller array is cheap to copy into memory
_LEAST_READ = 2**12  # entries, which take about as long to read as a call of a library takes
_MOST_READ = 2**22  # entries (32 MiB) that one read may hold beside the result
_INDICES = (
    "an array in a file takes only integers and slices as indices, and an array of integers or a "
    "boolean mask for one mode. Call numpy.asarray on it first."
)

Pick = range | NDArray[np.intp]


class Decoding(Protocol):
    """How stored numbers become values."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""

    def unpack(self, block: NDArray[Any]) -> NDArray[Any]:
        """The values of a block, which may be overwritten."""


@dataclass(frozen=True)
class ComplexPairs:
    """Complex numbers that are stored as records of two fields, as MATLAB's are."""

    dtype: np.dtype[Any]

    @classmethod
    def of(cls, stored: np.dtype[Any]) -> "ComplexPairs | None":
        """If that is what the type holds."""
        if stored.names != ("real", "imag") or not {stored[0].kind, stored[1].kind} <= set("iuf"):
            return None
        return cls(np.result_type(stored[0], stored[1], np.complex64))

    def unpack(self, block: NDArray[Any]) -> NDArray[Any]:
        values = block["real"].astype(self.dtype)
        values.imag = block["imag"]
        return values


@dataclass(frozen=True, eq=False, repr=False)
class FileArray:
    """A read-only array in an HDF5, MATLAB v7.3, NetCDF or Zarr file, from :func:`invariantc.load`.

    Indexing reads only that part, and is safe from several threads. It takes integers, slices and,
    for one mode, an array of integers or a boolean mask, as scikit-learn's splitters give.
    ``numpy.asarray`` reads all of it. The file is open from the first read until the array is
    dropped. A pickled copy holds no entries, and opens the same path when it is read.

    Attributes
    ----------
    path : pathlib.Path
        The absolute path of the file.
    variable : str
        The array's name in the file.
    shape : tuple of int
    dtype : numpy.dtype
        The type of the entries that reading gives.
    chunks : tuple of int or None
        The shape of the pieces that are decoded whole, or None if the entries lie in one run.
    order : {"C", "F"}
        "F" if the first mode varies fastest in the file.
    """

    path: Path
    variable: str
    shape: tuple[int, ...]
    _stored_dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    _open: Callable[[Path, str], Any]
    order: Literal["C", "F"] = "C"
    _packing: Decoding | None = None
    _map: Callable[[Any], NDArray[Any] | None] | None = None
    _length: int = field(init=False)

    def __post_init__(self) -> None:
        length = 0 if self.path.is_dir() else self.path.stat().st_size
        vars(self).update(path=self.path.resolve(), _length=length)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the entries that reading gives."""
        return self._packing.dtype if self._packing else self._stored_dtype

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> NDArray[Any]:
        picks, final_index = _picks(index, self.shape)
        result: NDArray[Any] = self._block(picks)[final_index]
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        check_fits(self.path, self.shape, self.dtype, "Read a part of it, by slicing.")
        return np.asarray(self[...], dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stored"}

    def __repr__(self) -> str:
        return f"<FileArray of shape {self.shape} and type {self.dtype}, in {self.path.name}>"

    @cached_property
    def _stored(self) -> Any:
        stored = self._open(self.path, self.variable)
        shape = self.shape[::-1] if self.order == "F" else self.shape
        if (stored.shape, stored.dtype) != (shape, self._stored_dtype):
            raise changed(self.path)
        return stored

    def _block(self, picks: list[Pick]) -> NDArray[Any]:
        shape = tuple(map(len, picks))
        listed = [mode for mode, pick in enumerate(picks) if isinstance(pick, np.ndarray)]
        if not all(shape):
            return np.empty(shape, self.dtype)
        if not listed:
            return self._read(list(map(_span, picks)))
        check_fits(self.path, shape, self.dtype, "Read fewer positions.")
        block, mode = np.empty(shape, self.dtype), listed[0]
        wanted, before = np.asarray(picks[mode]), (slice(None),) * mode
        # Neighbours share a read, which otherwise would decode a chunk again for each position.
        entries, chunk = block.size // len(wanted), self.chunks[mode] if self.chunks else 1
        width = min(chunk * max(_LEAST_READ // (chunk * entries), 1), _MOST_READ // entries or 1)
        starts = np.flatnonzero(np.diff(wanted // width, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(wanted)]):
            picks[mode] = near = wanted[start:stop]
            part = self._read(list(map(_span, picks)))
            block[(*before, slice(start, stop))] = part.take(near - near[0], mode)
        return block

    def _read(self, slices: list[slice]) -> NDArray[Any]:
        with reading(self.path, "array file"):
            if self.order == "F":
                block = np.asarray(self._stored[tuple(slices[::-1])]).T
            else:
                block = np.asarray(self._stored[tuple(slices)])
            # The libraries give zeros for what has gone since they opened the file.
            if self.path.stat().st_size < self._length:
                raise changed(self.path)
        return self._packing.unpack(block) if self._packing else block

    def _as_operand(self) -> Any:
        """What programs read: a map of the file where that can be had, since it needs no copies."""
        if not self._map or self._packing or self.size * self.dtype.itemsize <= _WORTH_MAPPING:
            return self
        with reading(self.path, "array file"):
            if self.path.stat().st_size < self._length:
                raise changed(self.path)
            mapped = self._map(self._stored)
        return self if mapped is None else mapped.T if self.order == "F" else mapped


def changed(path: Path) -> FileError:
    """The error for a file that is no longer the one that was loaded."""
    return FileError(f"{path} has changed since it was loaded. Load it again.")


def _picks(index: Any, shape: tuple[int, ...]) -> tuple[list[Pick], tuple[Any, ...]]:
    """The rising positions to read in each mode, and the index that makes the result of those."""
    items = list(index) if isinstance(index, tuple) else [index]
    gap = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
    has_ellipsis = gap < len(items)
    del items[gap : gap + 1]
    if len(items) > len(shape):
        raise IndexError(f"{len(items)} indices are too many for the shape {shape}.")
    width = len(shape) - len(items)
    items[gap:gap] = [slice(None)] * width
    pairs = list(map(_pick, items, shape))
    picks, final_index = [pick for pick, _ in pairs], [final for _, final in pairs]
    if (arrays := sum(isinstance(pick, np.ndarray) for pick in picks)) > 1:
        raise InvariantError(_INDICES)
    if arrays and has_ellipsis:  # even an empty one decides where NumPy puts the array's axes
        final_index[gap : gap + width] = [...]
    return picks, tuple(final_index)


def _pick(item: Any, size: int) -> tuple[Pick, Any]:
    """The same, for one mode."""
    if isinstance(item, slice):
        run = range(size)[item]
        final = np.s_[:: -1 if run.step < 0 else 1]  # the libraries read forwards only
        return run[final], final
    if isinstance(item, Integral) and not isinstance(item, bool):
        at = range(size)[int(item)]
        return range(at, at + 1), 0
    array = np.asarray(item)
    if array.dtype == bool and array.ndim == 1:
        if len(array) != size:
            raise IndexError(f"a mask of {len(array)} entries does not suit a mode of size {size}.")
        array = np.flatnonzero(array)
    if array.size and array.dtype.kind not in "iu":
        raise InvariantError(_INDICES)
    if (outside := array[(array < -size) | (array >= size)]).size:
        raise IndexError(f"index {outside[0]} is out of range for a mode of size {size}.")
    wanted, places = np.unique(array.astype(np.intp) % max(size, 1), return_inverse=True)
    return wanted, places.reshape(array.shape)


def _span(pick: Pick) -> slice:
    """The slice from the first position to the last."""
    return slice(int(pick[0]), int(pick[-1]) + 1, pick.step if isinstance(pick, range) else 1)
