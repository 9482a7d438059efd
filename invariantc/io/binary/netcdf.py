"""NetCDF, classic and version 4."""

import math
import os
import posixpath
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, BinaryIO

import numpy as np

from invariantc.errors import require
from invariantc.io.binary.dimensions import Field, field_variables
from invariantc.io.binary.file_array import FileArray
from invariantc.io.binary.packing import Packing
from invariantc.io.binary.variables import Variables, reading

_LOCK = RLock()  # the C library must not run in two threads, even for different files
_CLASSIC_WIDTHS = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))


@contextmanager
def netcdf_variables(path: Path) -> Iterator[Variables]:
    """The variables of all groups, by their paths."""
    with reading(path, "NetCDF file"):
        with path.open("rb") as file:
            # The library would pad a classic file with zeros.
            needed = _classic_length(file) if file.read(3) == b"CDF" else 0
        if (length := path.stat().st_size) < needed:
            raise EOFError(f"it has {length} bytes of the {needed} that its header describes")
        with _LOCK, _opened(path) as dataset:
            yield field_variables(dict(_fields(path, dataset)), "netcdf")


def _library() -> Any:
    return require("netCDF4", "netcdf", "reading NetCDF files")


def _opened(path: Path) -> Any:
    dataset = _library().Dataset(path.absolute())  # so that no name is taken for a URL
    dataset.set_auto_maskandscale(False)
    dataset.set_auto_chartostring(False)
    return dataset


def _fields(path: Path, group: Any) -> Iterator[tuple[str, Field]]:
    for key, variable in group.variables.items():
        name = posixpath.join(group.path, key).lstrip("/")
        dtype = _dtype(variable)
        attributes = dict(vars(variable))
        attributes["coordinates"] = " ".join(
            str(vars(owner).get("coordinates", "")) for owner in (variable, group)
        )
        if dtype.kind in "iuf" and dtype.itemsize > 1 and "_Unsigned" not in attributes:
            # Entries that were never written hold this. Bytes have no value to spare for it.
            default = _library().default_fillvals[dtype.str[1:]]
            attributes.setdefault("_FillValue", dtype.type(default))
        chunking = variable.chunking()
        chunks = tuple(chunking) if isinstance(chunking, list) else None
        packing = Packing.of(dtype, attributes)
        array = FileArray(path, name, variable.shape, dtype, chunks, _Stored, "C", packing)
        yield name, Field(array, variable.dimensions, attributes, lambda v=variable: v[...])  # type: ignore[misc]
    for inner in group.groups.values():
        yield from _fields(path, inner)


def _dtype(variable: Any) -> np.dtype[Any]:
    """A variable of ragged lists reports the type of their elements."""
    is_ragged = variable.dtype is not str and isinstance(variable.datatype, _library().VLType)
    return np.dtype(object if is_ragged else variable.dtype)


class _Stored:
    """A variable that is opened, read and closed under the lock."""

    def __init__(self, path: Path, name: str) -> None:
        with _LOCK:
            dataset = _opened(path)
            weakref.finalize(self, _close, dataset)
            self._variable = dataset[name]
            self.shape, self.dtype = self._variable.shape, _dtype(self._variable)

    def __getitem__(self, block: tuple[slice, ...]) -> Any:
        with _LOCK:
            return self._variable[block or ...]


def _close(dataset: Any) -> None:
    with _LOCK:
        dataset.close()


def _classic_length(file: BinaryIO) -> int:
    """Where the last entry ends, by the header that follows the letters CDF."""

    def number(width: int) -> int:
        if len(digits := file.read(width)) < width:
            raise EOFError("it ends within its header")
        return int.from_bytes(digits, "big")

    def count() -> int:
        return number(8 if version == 5 else 4)

    def skip(length: int) -> None:
        file.seek(_padded(length), os.SEEK_CUR)

    def named_items() -> Iterator[None]:
        number(4)  # what kind of list this is
        for _ in range(count()):
            skip(count())
            yield

    def skip_attributes() -> None:
        for _ in named_items():
            skip(_CLASSIC_WIDTHS[number(4)] * count())

    version = number(1)
    records = count()
    sizes = [count() for _ in named_items()]  # 0 for the dimension that counts the records
    skip_attributes()
    fixed: list[tuple[int, int]] = []
    recorded: list[tuple[int, int]] = []
    for _ in named_items():
        shape = [sizes[count()] for _ in range(count())]
        skip_attributes()
        length = _CLASSIC_WIDTHS[number(4)] * math.prod(filter(None, shape))
        count()  # the length again, which overflows for large variables
        (recorded if 0 in shape else fixed).append((number(4 if version == 1 else 8), length))
    stride = sum(length if len(recorded) == 1 else _padded(length) for _, length in recorded)
    last = [(start + (records - 1) * stride, length) for start, length in recorded if records]
    return max(map(sum, fixed + last), default=0)


def _padded(length: int) -> int:
    return length + -length % 4
