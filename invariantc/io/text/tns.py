"""The ``.tns`` files of FROSTT and of Tensor Toolbox."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, compress
from math import prod

import numpy as np

from invariantc.errors import FileError
from invariantc.io.text.lines import (
    LAST_NUMBERS,
    FilePath,
    Lines,
    first_repeat,
    grouped,
    opened,
    shown,
)
from invariantc.runtime.arrays import Floats
from invariantc.runtime.patterns import Integers, Pattern
from invariantc.runtime.sparse import SparseTensor

_Batch = tuple[Integers, list[str]]
_LARGEST_INDEX = 2**53 - 1  # all numbers are parsed as floats, which are exact up to here
_MOST_DENSE_MODES = 32


def read_tns(path: FilePath, *, encoding: str = "utf-8") -> SparseTensor | Floats:
    """Read a tensor whose lines hold coordinates, counted from 1, and a value.

    Absent entries are zeros. Without Tensor Toolbox's ``sptensor`` header, the size of a mode is
    its largest index. Tensor Toolbox's dense ``tensor`` form gives an array.

    Parameters
    ----------
    path
        The file, which is gzipped if its name ends in ``.gz``.
    encoding
        That of the text.
    """
    with opened(path, encoding) as lines:
        batches = _content(lines)
        numbers, texts = next(batches, (np.zeros(0, np.int64), []))
        if not texts:
            raise FileError("it has no entries.")
        form = texts[0].lower()
        if form in ("ktensor", "ttensor", "matrix"):
            raise FileError(f"it holds a {form}. Export a tensor or an sptensor.")
        size = {"sptensor": 4, "tensor": 3}.get(form, 0)
        shape, count = _header(numbers, texts, size) if size else (None, None)
        order = len(shape) if shape else max(len(texts[0].split()) - 1, 1)
        batches = chain([(numbers[size:], texts[size:])], batches)
        numbers, columns, values = _entries(lines, batches, 0 if form == "tensor" else order, shape)
        if count is not None and count != len(values):
            raise FileError(
                f"its header promises {count} entries, but it has {len(values)}"
                + (f", up to line {numbers[-1]}" if len(values) else "")
                + (". It seems truncated." if count > len(values) else ". Correct the header.")
            )
        if shape and form == "tensor":
            if order > _MOST_DENSE_MODES:
                raise FileError(f"a dense tensor has at most {_MOST_DENSE_MODES} modes.")
            return values.reshape(shape, order="F")
        pattern = Pattern(columns, shape or [int(c.max()) + 1 for c in columns], len(values))
        if count is None:
            lines.check_grid(pattern, numbers[-1])
        if (pair := first_repeat(grouped(pattern))) is not None:
            raise FileError(
                f"lines {numbers[pair[0]]} and {numbers[pair[1]]} both have the coordinates "
                f"{tuple(int(column[pair[0]]) + 1 for column in columns)}. Give each entry once."
            )
        return SparseTensor.on(pattern, values)


def _content(lines: Lines) -> Iterator[_Batch]:
    """The lines that hold more than a comment, with their numbers."""
    start = 1
    for batch in lines.batches():
        texts = [line.partition("#")[0].strip() for line in batch]
        if kept := list(compress(texts, texts)):
            yield start + np.flatnonzero(np.fromiter(map(bool, texts), bool)), kept
        start += len(batch)


def _header(numbers: Integers, texts: list[str], size: int) -> tuple[tuple[int, ...], int]:
    """The shape and the number of entries, from Tensor Toolbox's first ``size`` lines."""
    if len(texts) < size:
        raise FileError(f"it stops at line {numbers[-1]}, inside its header, so it is truncated.")

    def wholes(at: int, count: int, least: int, meaning: str) -> tuple[int, ...]:
        words = texts[at].split()
        if len(words) == count and all(word.isdecimal() and len(word) < 19 for word in words):
            found = tuple(map(int, words))
            if min(found) >= least:
                return found
        raise FileError(f"line {numbers[at]} must give {meaning}, but it is {shown(texts[at])}.")

    (order,) = wholes(1, 1, 1, "the number of modes")
    shape = wholes(2, order, 1, f"the sizes of {order} modes")
    return shape, wholes(3, 1, 0, "the number of entries")[0] if size > 3 else prod(shape)


def _entries(
    lines: Lines, batches: Iterator[_Batch], order: int, shape: tuple[int, ...] | None
) -> tuple[Integers, list[Integers], Floats]:
    """The line, the coordinates from 0 and the value of each entry."""
    numbered, places, values = [np.zeros(0, np.int64)], [np.zeros((order, 0), np.int64)], []
    last: deque[str] = deque(maxlen=LAST_NUMBERS)
    sizes = np.minimum(shape[:order] if shape else _LARGEST_INDEX, _LARGEST_INDEX)
    for numbers, texts in batches:
        if not texts:
            continue
        rows = _parsed(texts, order + 1)
        if rows is None:
            at = next(at for at, text in enumerate(texts) if _parsed([text], order + 1) is None)
            wanted = f"{order} indices and a value" if order else "one value"
            raise FileError(
                f"line {numbers[at]} must hold {wanted}, as numbers with spaces between them, "
                f"but it is {shown(texts[at])}."
                + " Is the file truncated?"
                * (len(texts[at].split()) <= order)
            )
        indices = rows[:, :-1]
        for wrong, cause in [
            (indices != np.floor(indices), "an index that is not a whole number"),
            (indices < 1, "an index below 1. If they count from 0, add 1 to all of them"),
            (indices > sizes, f"an index beyond {f'the shape {shape}' if shape else '2**53'}"),
            (np.isinf(rows[:, -1:]), "an infinite value"),
        ]:
            if wrong.any():
                at = int(wrong.any(axis=1).argmax())
                raise FileError(f"line {numbers[at]}, {shown(texts[at])}, has {cause}.")
        numbered.append(numbers)
        places.append(indices.T.astype(np.int64) - 1)
        values.append(rows[:, -1].copy())
        last.extend(text.split()[-1] for text in texts[-LAST_NUMBERS:])
    if last:
        lines.check_end(last, numbered[-1][-1])
    columns = np.concatenate(places, axis=1, out=np.empty((order, sum(map(len, values))), np.int64))
    columns.flags.writeable = False
    return np.concatenate(numbered), list(columns), np.concatenate([np.zeros(0), *values])


def _parsed(texts: list[str], width: int) -> Floats | None:
    try:
        rows = np.loadtxt(texts, ndmin=2, comments=None)
    except ValueError:
        return None
    return rows if rows.shape[1] == width else None
