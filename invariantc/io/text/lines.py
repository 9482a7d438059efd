"""The lines of a text file, and the checks that all readers make of them."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from math import prod
from os import PathLike
from pathlib import Path
from typing import TextIO

import numpy as np

from invariantc.errors import FileError
from invariantc.runtime.patterns import Groups, Integers, Pattern

FilePath = str | PathLike[str]

LAST_NUMBERS = 20
"""How many of a file's last numbers show how they are all written."""

_BATCH_CHARACTERS = 2**18
_SEEMS_CUT = "so the file seems truncated. If it is whole, add a final line break."


class Lines:
    """The lines of a file, to be read once. Those of ``head`` are at hand beforehand."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.head = [file.readline().removeprefix("\ufeff"), *file.readlines(_BATCH_CHARACTERS)]
        self._last = self.head[-1]

    def batches(self) -> Iterator[list[str]]:
        """All the lines, many at a time."""
        yield self.head
        while batch := self._file.readlines(_BATCH_CHARACTERS):
            self._last = batch[-1]
            yield batch

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.batches())

    def check_end(self, numbers: Sequence[str], line: int) -> None:
        """Refuse a file that stops inside the last of these numbers, if their format shows it."""
        *others, last = (number.strip().replace(",", ".") for number in numbers)
        if self._last.endswith("\n") or len(others) < 5 or not all(others) or last.isalpha():
            return
        lengths = {len(number.partition(".")[2]) for number in others}
        is_fixed = len(lengths) == 1 and min(lengths) > max(len(last.partition(".")[2]), 2)
        # Written in full, a number lacks three of its digits only once in a thousand times.
        is_short = min(map(_digits, others)) >= max(_digits(last) + 3, 8)
        if not last or is_fixed or is_short:
            raise FileError(
                f"line {line} ends in {shown(numbers[-1])}, which is shorter than the numbers "
                f"above it, {_SEEMS_CUT}"
            )

    def check_grid(self, pattern: Pattern, line: int) -> None:
        """Refuse a file that goes through all coordinates in order, and breaks off in a line."""
        count = pattern.count
        if self._last.endswith("\n") or not LAST_NUMBERS < count < prod(pattern.shape) < 2 * count:
            return
        for order in "C", "F":
            places = np.ravel_multi_index(pattern.columns, pattern.shape, order=order)
            if np.array_equal(places, np.arange(count)):
                raise FileError(
                    f"it lists every entry in turn, but stops at line {line}, after {count} of "
                    f"{prod(pattern.shape)}, {_SEEMS_CUT}"
                )


def _digits(number: str) -> int:
    return len(number.lower().partition("e")[0].replace(".", "").lstrip("+-0"))


@contextmanager
def opened(path: FilePath, encoding: str) -> Iterator[Lines]:
    """Open a file. Whatever goes wrong while it is open becomes a ``FileError`` that names it."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        "".encode(encoding)
    except (LookupError, TypeError) as error:
        raise FileError(f"{encoding!r} is not an encoding, as 'cp1252' or 'utf-16' is.") from error
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield Lines(file)
    except FileError as error:
        raise FileError(f"{path}: {error}") from None
    except UnicodeError as error:
        raise FileError(
            f"{path} is not text in the encoding {encoding}. Save it as UTF-8, or give its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise FileError(f"{path} is truncated, damaged or not gzipped ({error}).") from error
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}.") from error


def shown(text: str) -> str:
    """A piece of a file, quoted and short enough for a message."""
    text = text.strip()
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(map(shown, names[:12])) + ", ..." * (len(names) > 12)


def grouped(pattern: Pattern) -> Groups:
    """The entries that agree in all their coordinates."""
    return Groups(pattern, tuple(range(len(pattern.shape))))


def first_repeat(groups: Groups) -> Integers | None:
    """Two entries that have the same coordinates, if there are any."""
    if groups.count == len(groups.order):
        return None
    group = np.argmax(np.diff(groups.starts) > 1)
    return np.sort(groups.order[groups.starts[group] : groups.starts[group + 1]])[:2]
