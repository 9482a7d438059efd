"""A table: what its columns are called, and what they seem to hold."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from invariantc.errors import FileError
from invariantc.io.text.cells import Cells, Row, Rows, is_filled
from invariantc.io.text.header import extent_of, find_start, is_count, usual_length
from invariantc.io.text.lines import LAST_NUMBERS, listed, shown
from invariantc.io.text.numbers import Numbers, column_kind
from invariantc.runtime.arrays import Floats
from invariantc.runtime.patterns import Integers

Names = str | Sequence[str] | None

_HEAD_ROWS, _HEAD_CELLS, _LEAST_HEAD_ROWS = 1000, 20_000, 20
_IS_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+").fullmatch  # as pandas and readr write it
_IS_NOTE = re.compile(r"notes|comments?|remarks?", re.IGNORECASE).fullmatch


def head_of(cells: Cells) -> tuple[Rows, Iterator[Rows]]:
    """The first rows, from which a table's form is judged, and the others."""
    batches, size = iter(cells), 0
    numbers: list[int] = []
    rows: list[Row] = []
    for batch in batches:
        numbers += batch[0]
        rows += batch[1]
        size += sum(map(len, batch[1]))
        if len(rows) >= _HEAD_ROWS or (size >= _HEAD_CELLS and len(rows) >= _LEAST_HEAD_ROWS):
            break
    if not rows:
        raise FileError("it is empty.")
    return (numbers, rows), batches


class Sheet:
    """A table whose rows can be read once.

    Attributes
    ----------
    names
        The name of each column: ``column1`` and so on where the file has none.
    head, kinds
        The first cells of each column, and what they look like.
    columns
        The positions of those that are not blank, remarks or the numbers of the rows.
    """

    def __init__(self, cells: Cells, head: Rows, rest: Iterator[Rows], header: bool | None) -> None:
        self._cells, (numbers, rows) = cells, head
        start, titles = find_start(numbers, rows, header, cells.separator)
        if start == len(rows):
            raise FileError(f"it has no rows of data below line {numbers[-1]}.")
        self.has_header, self._blank = bool(titles), list[int]()
        usual = usual_length(rows[start:])
        self._width = extent_of(titles) or max(
            extent_of(r) for r in rows[start:] if len(r) == usual
        )
        numbers, rows = numbers[start:], rows[start:]
        self._first_line = None if titles else numbers[0]
        self._check(numbers, rows)
        self._batches = chain([(numbers, rows)], rest)
        self.head = [[row[at].strip() for row in rows] for at in range(self._width)]
        self.kinds = list(map(column_kind, self.head))
        titles = [title.strip() for title in titles or [""] * self._width][: self._width]
        self.is_unnamed = [bool(_IS_UNNAMED(title)) for title in titles]
        self.names = [title or f"column{at + 1}" for at, title in enumerate(titles)]
        self.columns = list(range(self._width))
        for at in range(self._width):
            is_margin = self.has_header or at == self.columns[0]
            if self.is_unnamed[at] and is_margin and not any(self.head[at]):
                self._blank.append(at)
                self.columns.remove(at)
            elif _IS_NOTE(titles[at]) and at and not self.kinds[at].is_number:
                self.columns.remove(at)
        while self.has_header and len(self.columns) > 1 and self._counts_rows(self.columns[0]):
            del self.columns[0]
        if not self.columns:
            raise FileError("its columns are empty.")

    def leave_out(self, dropped: list[int]) -> None:
        """Take these from ``columns``."""
        self.columns = [at for at in self.columns if at not in dropped]
        if not self.columns:
            raise FileError("drop leaves no column.")

    def find(self, names: Names, option: str) -> list[int]:
        """The positions of columns, named in any letter case, in a list or with commas."""
        folded = [name.casefold() for name in self.names]
        if isinstance(names, str):
            names = [names] if names.strip().casefold() in folded else names.split(",")
        found = []
        for name in filter(None, (str(name).strip() for name in names or ())):
            matches = [at for at, each in enumerate(self.names) if each == name]
            matches = matches or [at for at, each in enumerate(folded) if each == name.casefold()]
            if len(matches) != 1 or matches[0] in found:
                raise FileError(
                    f"{option} must name different columns, each of which is there once, but it "
                    f"has {shown(name)}. The columns are {listed(self.names)}."
                )
            found += matches
        return found

    def batches(self) -> Iterator[tuple[Integers, list[Row]]]:
        """The rows of data, each with a cell for every column, and the numbers of their lines."""
        last: deque[str] = deque(maxlen=LAST_NUMBERS)
        for numbers, rows in self._batches:
            self._check(numbers, rows)
            last.extend(row[self._width - 1] for row in rows[-LAST_NUMBERS:])
            yield np.array(numbers), rows
        if self.kinds[-1].is_number:
            self._cells.lines.check_end(last, numbers[-1])

    def numbers(
        self, lines: Integers, rows: list[Row], columns: list[int], numbers: Numbers
    ) -> Floats:
        """The values in some columns of a batch, row after row."""
        width = len(columns)
        cells = [row[at] for row in rows for at in columns]
        return numbers.convert(cells, lambda n: self.place(lines[n // width], columns[n % width]))

    def place(self, line: int, column: int) -> str:
        """A cell's place, for a message."""
        return f"line {line}, column {shown(self.names[column])},"

    def _counts_rows(self, column: int) -> bool:
        is_spare = self.is_unnamed[column] or self.names[column] in ("#", "index")
        return is_spare and is_count(self.head[column])

    def _check(self, numbers: list[int], rows: list[Row]) -> None:
        if not self._blank and set(map(len, rows)) == {self._width}:
            return
        for number, row in zip(numbers, rows):
            if len(row) < self._width or is_filled(row[self._width :]):
                cause = "Is the file truncated, or is that line a note, to be deleted?"
                if len(row) > self._width or number == self._first_line:
                    cause = (
                        "A header names every column, and a cell that holds the separator, such as "
                        "a decimal comma, needs quotation marks."
                    )
                raise FileError(
                    f"the table has {self._width} columns, but line {number}, "
                    f"{shown(self._cells.separator.join(row))}, has {len(row)}. {cause}"
                    + " For a list of hyperedges, give layout='hyperedges'."
                    * (not self.has_header)
                )
            for at in self._blank:
                if row[at].strip():
                    raise FileError(f"{self.place(number, at)} needs a name in a header.")
