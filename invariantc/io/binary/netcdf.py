"""NetCDF, classic and version 4.

The HDF5 library shares a variable between all handles of one file. If that variable holds strings,
it points to the handle that used it last, and once that one is closed, opening the file again
crashes the process. So a file with strings is opened as a map in memory, which HDF5 takes for a
file of its own. That keeps these handles apart from each other, and from the user's.
"""

import mmap
import posixpath
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from invariantc.arrays.adapters.netcdf_variables import NETCDF_LOCK
from invariantc.arrays.adapters.packing import PACKING_ATTRIBUTES, Packing, with_default_fill
from invariantc.errors import FileError, require
from invariantc.io.binary.classic_netcdf import check_header
from invariantc.io.binary.dimensions import Field, field_variables
from invariantc.io.binary.file_array import FileArray, changed
from invariantc.io.binary.variables import Variable, Variables, attempt, reading

_KIND = "NetCDF file"
_ATTRIBUTES = (*PACKING_ATTRIBUTES, "units", "calendar", "coordinates", "bounds", "climatology")


@contextmanager
def netcdf_variables(path: Path) -> Iterator[Variables]:
    """The variables of all groups, by their paths."""
    with reading(path, _KIND), NETCDF_LOCK, _opened(path)[0] as dataset:
        listed: dict[str, Field | Variable] = {
            name: attempt(partial(_field, path, name, variable), _KIND)
            for name, variable in _variables(dataset)
        }
        yield field_variables(listed, "netcdf")


def _library() -> Any:
    return require("netCDF4", "netcdf", "reading NetCDF files")


def _opened(path: Path) -> tuple[Any, mmap.mmap | None]:
    """The dataset, and the map that it reads if it has one."""
    library, name = _library(), path.absolute()  # so that no name is taken for a URL
    with path.open("rb") as file:
        if file.read(3) == b"CDF":
            check_header(file)
            return _undecoded(library.Dataset(name)), None
    # Only a map is safe to look into, whatever has happened to other handles of the file.
    with suppress(OSError):  # the ordinary way gives the better error
        mapped = _mapped(path)
        dataset = library.Dataset(name, memory=mapped)
        if _has_strings(dataset):
            return _undecoded(dataset), mapped
        dataset.close()
    dataset = library.Dataset(name)
    if _has_strings(dataset):
        dataset.close()
        raise FileError(
            f"{path} holds strings, and is open for writing or cannot be mapped into memory. The "
            "NetCDF library may crash on such a file. Close it first."
        )
    return _undecoded(dataset), None


def _mapped(path: Path) -> mmap.mmap:
    """A map would lack what a writer has not flushed, so HDF5's lock of a writer is an error."""
    with path.open("rb") as file:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                fcntl.flock(file, fcntl.LOCK_UN)
            except BlockingIOError:
                raise
            except OSError:
                pass  # a file system without locks
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _undecoded(dataset: Any) -> Any:
    dataset.set_auto_maskandscale(False)
    dataset.set_auto_chartostring(False)
    return dataset


def _has_strings(dataset: Any) -> bool:
    """Ragged lists are stored as strings are."""
    return any(isinstance(v.datatype, _library().VLType) for _, v in _variables(dataset))


def _variables(group: Any) -> Iterator[tuple[str, Any]]:
    for key, variable in group.variables.items():
        yield posixpath.join(group.path, key).lstrip("/"), variable
    for inner in group.groups.values():
        yield from _variables(inner)


def _attributes(owner: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """Only those that are needed, since others may be of types that the library cannot read."""
    return {name: owner.getncattr(name) for name in owner.ncattrs() if name in names}


def _field(path: Path, name: str, variable: Any) -> Field:
    dtype, own = _dtype(variable), _attributes(variable, _ATTRIBUTES)
    shared = _attributes(variable.group(), ("coordinates",))
    own["coordinates"] = " ".join(str(each.get("coordinates", "")) for each in (own, shared))
    attributes = with_default_fill(dtype, own)
    chunking = variable.chunking()
    chunks = tuple(chunking) if isinstance(chunking, list) else None
    packing = Packing.of(dtype, attributes)
    array = FileArray(path, name, variable.shape, dtype, chunks, _Stored, "C", packing)
    notes = packing.reading if packing else ()
    return Field(array, variable.dimensions, attributes, lambda: variable[...], notes)


def _dtype(variable: Any) -> np.dtype[Any]:
    """A variable of ragged lists reports the type of their elements."""
    is_ragged = variable.dtype is not str and isinstance(variable.datatype, _library().VLType)
    return np.dtype(object if is_ragged else variable.dtype)


class _Stored:
    """A variable that is opened, read and closed under the lock."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._version = path, _version(path)
        with NETCDF_LOCK:
            dataset, self._mapped = _opened(path)
            weakref.finalize(self, _close, dataset)
            self._variable = dataset[name]
            self.shape, self.dtype = self._variable.shape, _dtype(self._variable)

    def __getitem__(self, block: tuple[slice, ...]) -> Any:
        with NETCDF_LOCK:
            if self._mapped is None:
                return self._variable[block or ...]
            # No lock keeps writers from a mapped file, and reading past its new end would crash.
            if _version(self._path) != self._version:
                raise changed(self._path)
            entries = self._variable[block or ...]
            if sys.platform != "win32":  # its pages would add up to the size of the file
                self._mapped.madvise(mmap.MADV_DONTNEED)
            return entries


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _close(dataset: Any) -> None:
    with NETCDF_LOCK:
        dataset.close()
