"""An array that stays in its file."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import FileError, InvariantError
from invariantc.io.binary.packing import Packing
from invariantc.io.binary.variables import check_fits, reading

_WORTH_MAPPING = 2**25  # bytes


@dataclass(frozen=True, eq=False, repr=False)
class FileArray:
    """A read-only array in an HDF5, MATLAB v7.3, NetCDF or Zarr file, from :func:`invariantc.load`.

    Indexing with integers and slices reads only that part, and is safe from several threads.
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
    _packing: Packing | None = None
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
        picks = _picks(index, self.shape)
        runs = [range(p, p + 1) if isinstance(p, int) else p for p in picks]
        if all(runs):
            # The libraries read forwards only.
            ends = [sorted((run[0], run[-1])) for run in runs]
            block = self._read([slice(a, b + 1, abs(run.step)) for (a, b), run in zip(ends, runs)])
        else:
            block = np.empty([len(run) for run in runs], self.dtype)
        turns = (0 if isinstance(p, int) else np.s_[:: -1 if p.step < 0 else 1] for p in picks)
        return block[tuple(turns)]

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
            raise self._changed()
        return stored

    def _read(self, cuts: list[slice]) -> NDArray[Any]:
        with reading(self.path, "array file"):
            if self.order == "F":
                block = np.asarray(self._stored[tuple(cuts[::-1])]).T
            else:
                block = np.asarray(self._stored[tuple(cuts)])
            # The libraries give zeros for what has gone since they opened the file.
            if self.path.stat().st_size < self._length:
                raise self._changed()
        return self._packing.unpack(block) if self._packing else block

    def _as_operand(self) -> Any:
        """What programs read: a map of the file where that can be had, since it needs no copies."""
        if not self._map or self._packing or self.size * self.dtype.itemsize <= _WORTH_MAPPING:
            return self
        with reading(self.path, "array file"):
            if self.path.stat().st_size < self._length:
                raise self._changed()
            mapped = self._map(self._stored)
        return self if mapped is None else mapped.T if self.order == "F" else mapped

    def _changed(self) -> FileError:
        return FileError(f"{self.path} has changed since it was loaded. Load it again.")


def _picks(index: Any, shape: tuple[int, ...]) -> list[int | range]:
    """For each mode, the position or the positions that the index picks."""
    items = list(index) if isinstance(index, tuple) else [index]
    gap = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
    del items[gap : gap + 1]
    if any(isinstance(item, bool) or not isinstance(item, Integral | slice) for item in items):
        raise InvariantError(
            "an array in a file takes only integers and slices as indices. "
            "Call numpy.asarray on it first."
        )
    if len(items) > len(shape):
        raise IndexError(f"{len(items)} indices are too many for the shape {shape}.")
    items[gap:gap] = [slice(None)] * (len(shape) - len(items))
    return [range(size)[item] for size, item in zip(shape, items)]
