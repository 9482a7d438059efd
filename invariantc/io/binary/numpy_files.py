"""NumPy's ``.npy`` and ``.npz``. Nothing is ever unpickled."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from invariantc.io.binary.variables import (
    Variable,
    Variables,
    array_variable,
    attempt,
    check_fits,
    reading,
)

_SMALLEST_MAPPED = 2**24  # bytes (16 MiB); a smaller member is cheap to read into memory
_LOCAL_HEADER = struct.Struct("<26xHH")  # a zip member's, ending in the lengths of what follows


@contextmanager
def npy_variables(path: Path) -> Iterator[Variables]:
    """The one array, which has no name, mapped into memory."""
    with reading(path, ".npy file"), path.open("rb") as file:
        shape, _, dtype = _header(file)
        yield {"": array_variable(shape, dtype, lambda: npy.open_memmap(path, mode="r"))}


@contextmanager
def npz_variables(path: Path) -> Iterator[Variables]:
    """The arrays of an archive, of which only the headers are read."""
    with reading(path, ".npz file"), ZipFile(path) as archive:
        yield {
            member.filename.removesuffix(".npy"): attempt(
                partial(_member, path, archive, member), ".npz file"
            )
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)


def _member(path: Path, archive: ZipFile, member: ZipInfo) -> Variable:
    with archive.open(member) as stream:
        shape, is_fortran, dtype = _header(stream)
        start = stream.tell()

    def read() -> NDArray[Any]:
        if start + np.prod(shape, dtype=float) * dtype.itemsize != member.file_size:
            raise ValueError(f"the length of {member.filename} does not suit its shape")
        with archive.open(member) as stream:
            if member.compress_type != ZIP_STORED or member.file_size < _SMALLEST_MAPPED:
                check_fits(path, shape, dtype, "Save it without compression.")
                return npy.read_array(stream, allow_pickle=False)
            while stream.read(2**20):
                pass  # the checksum is compared at the end
        with path.open("rb") as file:
            file.seek(member.header_offset)
            skipped = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
            offset = file.tell() + skipped + start
        return np.memmap(path, dtype, "r", offset, shape, "F" if is_fortran else "C")

    return array_variable(shape, dtype, read)
