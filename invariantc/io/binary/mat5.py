"""The elements of a Level 5 MAT-file, which MATLAB writes up to v7.

SciPy's reader is not used: it crashes on damaged elements, stops at the first variable that it
cannot read, and gives arrays either in the type that stores them or without imaginary parts.
"""

import math
import os
import struct
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.io.binary.mat_tree import KIND, Cells, Node, Struct, opaque, sparse_matrix, text
from invariantc.io.binary.variables import Variable, array_variable, attempt, check_fits

# The types of elements, and the classes of arrays, as MathWorks' "MAT-File Format" numbers them.
_MATRIX, _COMPRESSED = 14, 15
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBER_TYPES |= {12: "i8", 13: "u8"}
_TEXT_TYPES = {16: "utf-8", 17: "utf-16", 18: "utf-32"}
# MxCELL_CLASS and so on; the last two are undocumented, and numbered as in SciPy.
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_NUMBER_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 6))
_LOGICAL, _COMPLEX = 0x200, 0x800  # bits of the array flags

_FILE_HEADER = 128  # bytes
_HEAD = 2**13  # bytes that hold the class, shape and name of any variable
_INFLATE_BYTES = 2**14  # compressed bytes, which inflate at most 1032 times
_NUMPY_MAX_DIMS = 64  # NumPy's limit


class _Element(NamedTuple):
    kind: int
    data: memoryview


class _Header(NamedTuple):
    """``kind`` is the class, and ``flags`` the word that holds it."""

    kind: int = 6
    flags: int = 0
    shape: tuple[int, ...] = (0, 0)
    name: str = ""
    class_name: str = ""
    parts: int = 0  # the elements with its numbers, which follow

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.flags & _COMPLEX:
            return np.dtype(np.complex64 if _NUMBER_CLASSES.get(self.kind) == "f4" else complex)
        return np.dtype(bool if self.flags & _LOGICAL else _NUMBER_CLASSES.get(self.kind, "f8"))


@dataclass
class _Cursor:
    """A position in the bytes of one variable.

    Arrays are stepped over by their elements, as in SciPy, which also ignores their lengths.
    """

    data: memoryview
    order: str
    at: int = 0

    def tag(self) -> tuple[int, int]:
        self.at += 8
        if self.at > len(self.data):
            raise EOFError("it is cut short")
        return struct.unpack_from(f"{self.order}II", self.data, self.at - 8)

    def element(self) -> _Element:
        kind, length = self.tag()
        start = self.at
        if kind >> 16:  # a small element, whose length and data are within its tag
            kind, length, start = kind & 0xFFFF, kind >> 16, start - 4
        else:
            self.at += length + -length % 8
        is_known = kind in _NUMBER_TYPES or kind in _TEXT_TYPES
        if not is_known or start + length > min(self.at, len(self.data)):
            raise ValueError(f"its element at byte {start} is damaged or cut short")
        return _Element(kind, self.data[start : start + length])

    def numbers(self, element: _Element) -> NDArray[Any]:
        if element.kind not in _NUMBER_TYPES:
            raise ValueError("it has text in place of numbers")
        return np.frombuffer(element.data, self.order + _NUMBER_TYPES[element.kind])

    def word(self) -> str:
        return str(self.element().data, "latin-1")

    def header(self) -> _Header:
        kind, length = self.tag()
        if kind != _MATRIX:
            raise ValueError(f"its array at byte {self.at - 8} is damaged")
        if not length:
            return _Header()
        (flags,) = struct.unpack_from(f"{self.order}I", self.element().data)
        if (kind := flags & 0xFF) == _OPAQUE:
            name, _, class_name = self.word(), self.word(), self.word()
            return _Header(kind, flags, (1, 1), name, class_name)
        sizes = self.numbers(self.element())
        shape, name = tuple(map(int, sizes[:_NUMPY_MAX_DIMS].tolist())), self.word()
        is_shape = 0 < len(sizes) <= _NUMPY_MAX_DIMS and 0 <= min(shape) <= max(shape) < 2**31
        if not is_shape or not 0 < kind < _OPAQUE:
            raise ValueError(f"the class or the shape of {name!r} is damaged")
        class_name = self.word() if kind == _OBJECT else ""
        has_numbers = _CHAR <= kind < _FUNCTION
        parts = (1 + 2 * (kind == _SPARSE) + bool(flags & _COMPLEX)) * has_numbers
        return _Header(kind, flags, shape, name, class_name, parts)

    def field_names(self) -> list[str]:
        width, names = int(self.numbers(self.element())[0]), self.word()
        if width < 1 and names:
            raise ValueError("the names of its fields are damaged")
        return [names[at : at + width].split("\0")[0] for at in range(0, len(names), width or 1)]

    def check_ended(self) -> None:
        if len(self.data) - self.at >= 8:
            raise ValueError("it has more elements than its class and shape call for")

    def skip_contents(self, header: _Header) -> None:
        pending = 0
        while True:
            for _ in range(header.parts):
                self.element()
            if header.kind in (_STRUCT, _OBJECT):
                pending += len(self.field_names()) * math.prod(header.shape)
            elif header.kind == _CELL:
                pending += math.prod(header.shape)
            elif header.kind in (_FUNCTION, _OPAQUE):
                pending += 1
            if not pending:
                return
            header, pending = self.header(), pending - 1


def mat5_tree(path: Path, file: BinaryIO, wanted: str | None) -> Struct:
    """The variables, whose entries are read on demand. If one is ``wanted``, no other is listed."""
    end = file.seek(0, os.SEEK_END)
    file.seek(_FILE_HEADER - 2)
    order, start = "<" if file.read(2) == b"IM" else ">", _FILE_HEADER
    listers = {}
    while start < end:
        file.seek(start)
        kind, length = _Cursor(memoryview(file.read(8)), order).tag()
        if not length or start + 8 + length > end:
            raise ValueError(f"the element at byte {start} is damaged or cut short")
        span = (start + 8, length) if kind == _COMPRESSED else (start, 8 + length)
        stored = _Stored(path, file, order, *span, kind == _COMPRESSED)
        if isinstance(header := attempt(stored.header, KIND), Variable):
            listers[f"(byte {start})"] = stored.node
        elif header.name:  # the one without a name holds the insides of objects
            listers[header.name] = stored.node
        start += 8 + length
    names = [wanted] if wanted is not None and wanted in listers else listers
    return {name: attempt(listers[name], KIND) for name in names}


@dataclass(frozen=True)
class _Stored:
    """One variable in its file."""

    path: Path
    file: BinaryIO
    order: str
    start: int
    length: int
    is_compressed: bool

    def header(self) -> _Header:
        return self._cursor(_HEAD).header()

    def node(self) -> Node:
        """Only a struct has to be read to be listed."""
        if not _is_struct(header := self.header()):
            return _node(self.path, header, cache(self._contents))
        fields = _member(self.path, cursor := self._cursor(None))
        cursor.check_ended()
        return fields

    def _contents(self) -> _Cursor:
        header = (cursor := self._cursor(None)).header()
        (end := replace(cursor)).skip_contents(header)
        end.check_ended()
        return cursor

    def _cursor(self, most: int | None) -> _Cursor:
        self.file.seek(self.start)
        if self.is_compressed:
            return _Cursor(memoryview(self._inflated(most)), self.order)
        length = self.length if most is None else min(most, self.length)
        return _Cursor(np.fromfile(self.file, np.uint8, length).data, self.order)

    def _inflated(self, most: int | None) -> bytearray:
        inflater, data = zlib.decompressobj(), bytearray()
        for at in range(0, self.length, _INFLATE_BYTES):
            piece = self.file.read(min(_INFLATE_BYTES, self.length - at))
            data += inflater.decompress(piece, 0 if most is None else most - len(data))
            if most is not None and len(data) >= most:
                break
            if most is None and len(data) >= 8:
                (stated,) = struct.unpack_from(f"{self.order}I", data, 4)
                check_fits(self.path, (stated,), np.dtype("u1"), "Save it with -v7.3.")
                if len(data) > 8 + stated + -stated % 8:
                    raise ValueError("it is longer than it says")
        return data


def _node(path: Path, header: _Header, contents: Callable[[], _Cursor]) -> Variable:
    """Any array but a single struct. ``contents`` gives the position after its header."""

    def cursor() -> _Cursor:
        return replace(contents())

    if header.kind in (_FUNCTION, _OPAQUE):
        return opaque(header.class_name or "function_handle")
    if header.kind in (_STRUCT, _OBJECT):
        return Cells()
    if header.kind == _CELL:
        return Cells(layout=header.shape, member=lambda at: _cell(path, cursor(), at))
    if header.kind == _CHAR:
        return text(lambda: _code_units(header, cursor()))
    if header.kind == _SPARSE:
        return array_variable(
            header.shape, header.dtype, lambda: _sparse(header, cursor()), is_sparse=True
        )
    return array_variable(header.shape, header.dtype, lambda: _dense(path, header, cursor()))


def _is_struct(header: _Header) -> bool:
    return header.kind in (_STRUCT, _OBJECT) and math.prod(header.shape) == 1


def _member(path: Path, cursor: _Cursor) -> Node:
    """The array at the cursor, which moves past it."""
    if _is_struct(header := cursor.header()):
        return _struct(path, cursor)
    start = replace(cursor)
    cursor.skip_contents(header)
    return _node(path, header, lambda: start)


def _struct(path: Path, cursor: _Cursor) -> Struct:
    fields, seen = {}, Counter[str]()
    for name in cursor.field_names():
        # Old files repeat names. These are the ones that SciPy gives them.
        fields[f"_{seen[name]}_{name}" if seen[name] else name] = _member(path, cursor)
        seen[name] += 1
    return fields


def _cell(path: Path, cursor: _Cursor, at: int) -> Node:
    for _ in range(at):
        cursor.skip_contents(cursor.header())
    return _member(path, cursor)


def _dense(path: Path, header: _Header, cursor: _Cursor) -> NDArray[Any]:
    """MATLAB stores whole numbers in the smallest type that holds them, whatever their class."""
    if not (size := math.prod(header.shape)):
        return np.empty(0, header.dtype)
    numbers, *imaginary = parts = [cursor.numbers(cursor.element()) for _ in range(header.parts)]
    if lengths := set(map(len, parts)) - {size}:
        raise ValueError(f"it has {min(lengths)} entries for the shape {header.shape}")
    check_fits(path, header.shape, header.dtype, "Save it with -v7.3.")
    with np.errstate(invalid="ignore", over="ignore"):
        values = numbers.astype(header.dtype, copy=False)
    if imaginary:
        values.imag = imaginary[0]
    may_differ = values.dtype.kind in "iu" and not np.can_cast(numbers.dtype, values.dtype)
    if may_differ and not np.array_equal(values, numbers):
        raise ValueError(f"its entries do not suit its class, {values.dtype}")
    return values.reshape(header.shape, order="F")


def _sparse(header: _Header, cursor: _Cursor) -> Any:
    rows, starts = cursor.numbers(cursor.element()), cursor.numbers(cursor.element())
    element = cursor.element()
    # MATLAB marks logical values as doubles, but writes a byte for each.
    is_bytes = header.dtype == bool and len(element.data) < 8 * int(starts[-1])
    values = np.frombuffer(element.data, "u1") if is_bytes else cursor.numbers(element)
    return sparse_matrix(header.shape, starts, rows, values.astype(header.dtype))


def _code_units(header: _Header, cursor: _Cursor) -> NDArray[Any]:
    if not len((element := cursor.element()).data):
        return np.empty(0)
    if element.kind not in _TEXT_TYPES:
        return cursor.numbers(element).reshape(header.shape, order="F")
    ending = "" if _TEXT_TYPES[element.kind] == "utf-8" else "-le" if cursor.order == "<" else "-be"
    letters = str(element.data, _TEXT_TYPES[element.kind] + ending, "replace")
    units = np.frombuffer(letters.encode("utf-16-le"), "<u2")
    return units[None] if header.shape[0] == 1 else units.reshape(header.shape, order="F")
