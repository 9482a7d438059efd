"""The ``.tns`` files of FROSTT, and those that Tensor Toolbox and pyttb export."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from math import prod
from pathlib import Path

import numpy as np

from invariantc.arrays import Floats, SparseTensor
from invariantc.arrays.patterns import Pattern
from invariantc.arrays.tables.assembly import MOST_DENSE_MODES
from invariantc.arrays.tables.cells import shown
from invariantc.arrays.tables.grid import first_repeat
from invariantc.errors import FileError
from invariantc.io.binary.variables import check_fits
from invariantc.io.text.source import FilePath, Source, opened
from invariantc.io.text.truncation import LAST_NUMBERS, check_last_entry, check_last_number

Line = tuple[int, str]

_LARGEST_INDEX = 2**53 - 1  # all numbers are parsed as floats, which are exact up to here
_NAN = ["nan", "NaN", "NAN", "-nan"]


def read_tns(path: FilePath, *, encoding: str = "utf-8") -> SparseTensor | Floats:
    """Read a tensor whose lines hold coordinates and a value. Absent entries are zeros.

    Coordinates count from 1, or from 0 if any is 0. Without the header ``sptensor``, the size of a
    mode follows from its largest index. The headers ``tensor``, ``matrix`` and ``ktensor`` give an
    array.

    Parameters
    ----------
    path
        The file, which may be compressed.
    encoding
        The text's encoding.
    """
    with opened(path, encoding) as source:
        lines = _content(source)
        if (first := next(lines, None)) is None:
            raise FileError("it has no entries.")
        form = first[1].strip().lower()
        if form == "ttensor":
            raise FileError("it holds a ttensor. Export a tensor, an sptensor or a ktensor.")
        if form not in ("sptensor", "tensor", "matrix", "ktensor"):
            return _sparse(source, 0, max(len(first[1].split()) - 1, 1))
        shape, sizes = _shape(lines)
        if form == "sptensor":
            ((count,), _) = _wholes(lines, 1, 0, "the number of entries")
            return _sparse(source, 4, len(shape), shape, count)
        if len(shape) > MOST_DENSE_MODES:
            raise FileError(f"a dense tensor has at most {MOST_DENSE_MODES} modes.")
        if form == "ktensor":
            check_fits(Path(path), shape, np.dtype(float), "Export its factors as matrices.")
            return _kruskal(lines, shape)
        values = _rows(source, 3, 1, prod(shape))[:, 0]
        # pyttb writes a matrix row by row. MATLAB writes it column by column, and only MATLAB
        # leaves a space after the sizes.
        by_rows = form == "matrix" and not sizes.endswith(" ")
        return np.array(values.reshape(shape, order="C" if by_rows else "F"))


def _content(source: Source) -> Iterator[Line]:
    """The lines that hold more than a comment, with their numbers."""
    for number, line in enumerate(source.lines(), 1):
        if (text := line.partition("#")[0].rstrip("\r\n")).strip():
            yield number, text


def _line(source: Source, skip: int, row: int) -> Line:
    return next(islice(_content(source), skip + row, None))


def _next(lines: Iterator[Line], meaning: str) -> Line:
    if (line := next(lines, None)) is None:
        raise FileError(f"it stops before {meaning}, so it is truncated.")
    return line


def _wholes(
    lines: Iterator[Line], count: int, least: int, meaning: str
) -> tuple[tuple[int, ...], str]:
    number, text = _next(lines, meaning)
    words = text.split()
    found = tuple(int(word) for word in words if word.isdecimal() and len(word) < 19)
    if len(words) == len(found) == count and min(found) >= least:
        return found, text
    raise FileError(f"line {number} must give {meaning}, but it is {shown(text)}.")


def _shape(lines: Iterator[Line]) -> tuple[tuple[int, ...], str]:
    ((order,), _) = _wholes(lines, 1, 1, "the number of modes")
    return _wholes(lines, order, 1, f"the sizes of {order} modes")


def _numbers(line: Line, count: int, wanted: str) -> Floats:
    number, text = line
    row = np.empty(0)
    with suppress(ValueError):
        row = np.loadtxt([text], ndmin=1, comments=None)
    if len(row) != count:
        raise FileError(
            f"line {number} must hold {wanted}, as numbers with spaces between them, but it is "
            f"{shown(text)}." + " Is the file truncated?" * (len(text.split()) < count)
        )
    if np.isinf(row[-1]):
        raise FileError(f"line {number}, {shown(text)}, has an infinite value.")
    return row


def _kruskal(lines: Iterator[Line], shape: tuple[int, ...]) -> Floats:
    """The sum of the components, which are given as weights and a matrix for each mode."""
    ((rank,), _) = _wholes(lines, 1, 1, "the rank")
    weights, factors = _numbers(_next(lines, "the weights"), rank, f"{rank} weights"), []
    for mode, size in enumerate(shape):
        number, word = _next(lines, what := f"the matrix of mode {mode}")
        if word.strip() != "matrix" or _shape(lines)[0] != (size, rank):
            raise FileError(f"line {number} must start {what}, of shape {(size, rank)}.")
        rows = (_next(lines, f"the end of {what}") for _ in range(size))
        factors.append(np.array([_numbers(row, rank, f"{rank} values") for row in rows]))
    if (extra := next(lines, None)) is not None:
        raise FileError(f"line {extra[0]}, {shown(extra[1])}, follows the last matrix.")
    tensor = np.zeros(shape)
    with np.errstate(over="ignore", invalid="ignore"):
        for weight, *vectors in zip(weights, *(factor.T for factor in factors)):
            tensor += reduce(np.multiply.outer, vectors, weight)
    if not np.isfinite(tensor).all():
        raise FileError("its components do not add up to finite numbers.")
    return tensor


def _rows(source: Source, skip: int, width: int, count: int | None) -> Floats:
    """The numbers of all lines after the first ``skip``."""
    start = next(islice(_content(source), skip, None), None)
    rows = np.empty((0, width))
    if start:
        wanted = f"{width - 1} indices and a value" if width > 1 else "one value"
        _numbers(start, width, wanted)
        if (parsed := _parsed(source, start[0] - 1)) is not None:
            rows = parsed
        else:
            kept = list(islice(_content(source), skip, None))
            try:
                rows = np.loadtxt([text for _, text in kept], ndmin=2, comments=None)
            except ValueError:
                rows = np.array([_numbers(line, width, wanted) for line in kept])  # names the line
        if (infinite := np.isinf(rows[:, -1])).any():
            _numbers(_line(source, skip, int(infinite.argmax())), width, wanted)
    ends = [line.partition("#")[0].split()[-1:] for line in source.broken_end]
    last_line = partial(_last_line, source)
    check_last_number(
        [end[0] for end in ends if end][-min(LAST_NUMBERS, len(rows) or 1) :], last_line
    )
    if count is not None and count != len(rows):
        raise FileError(
            f"its header promises {count} entries, but it has {len(rows)}"
            + f", up to line {last_line()}" * bool(len(rows))
            + (". It seems truncated." if count > len(rows) else ". Correct the header.")
        )
    return rows


def _parsed(source: Source, skip: int) -> Floats | None:
    """By pandas, unless there are comments among the entries, or lines that must be named."""
    with suppress(ValueError):
        if source.can_skip(skip, " "):
            options = {"dtype": float, "na_values": _NAN, "quoting": csv.QUOTE_NONE}
            return np.asarray(source.read_csv(sep=r"\s+", skiprows=skip, **options))
    return None


def _last_line(source: Source) -> int:
    return max(_content(source))[0]


def _sparse(
    source: Source, skip: int, order: int, shape: tuple[int, ...] = (), count: int | None = None
) -> SparseTensor:
    rows = _rows(source, skip, order + 1, count)
    indices = rows[:, :-1]
    base = int((indices != 0).all())
    largest = np.minimum(np.add(shape, base - 1) if shape else _LARGEST_INDEX, _LARGEST_INDEX)
    beyond = f"the shape {shape}{', counted from 0 as an index is 0' * (not base)}"
    for wrong, cause in [
        (indices != np.floor(indices), "an index that is not a whole number"),
        (indices < 0, "a negative index"),
        (indices > largest, f"an index beyond {beyond if shape else '2**53'}"),
    ]:
        if wrong.any():
            number, text = _line(source, skip, int(wrong.any(axis=1).argmax()))
            raise FileError(f"line {number}, {shown(text)}, has {cause}.")
    columns = np.ascontiguousarray(indices.T, np.int64)
    columns -= base
    columns.flags.writeable = False
    pattern = Pattern(list(columns), shape or [int(c.max()) + 1 for c in columns], len(rows))
    if count is None and source.broken_end:
        check_last_entry(pattern, partial(_last_line, source))
    if (pair := first_repeat(pattern)) is not None:
        first, second = (_line(source, skip, row)[0] for row in pair)
        raise FileError(
            f"lines {first} and {second} both have the coordinates "
            f"{tuple(int(column[pair[0]]) + base for column in columns)}. Give each entry once."
        )
    return SparseTensor.on(pattern, rows[:, -1].copy())
