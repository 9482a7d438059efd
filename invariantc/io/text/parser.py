"""The cells of a table's rows as arrays, from pandas.

Values are parsed fastest as numbers, and labels as bytes of a fixed width. The types come from a
sample of the rows, and a wrong choice only costs time.
"""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.tables.cells import (
    MISSING,
    OTHER_MARK,
    CellKind,
    column_kind,
    is_axis,
    rough_values,
    values_of,
)
from invariantc.arrays.tables.reading import MOST_MODES
from invariantc.io.text.source import Source

_FLOAT = "float64"
_WIDTHS = (4, 8, 16, 24, 32, 48, 64)  # bytes; longer labels are read as objects
_LINES_FOR_PADDING = 100  # searched for a space before a quotation mark; a writer pads all or none
_MANY_COLUMNS = 1000  # pandas parses so many faster in one piece
_NA_WORDS = sorted({f(w) for w in MISSING if w for f in (str, str.upper, str.title)} | {"NaN"})
_IS_PLAIN = re.compile(
    rf"[-+]?(?!0\d)(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|{'|'.join(MISSING)}", re.IGNORECASE
).fullmatch


def types_of(sample: list[list[str]], marks: str) -> tuple[list[str], str]:
    """How to hold each column, and the decimal marks that are left once these cells are seen."""
    if len(sample) > MOST_MODES + 1:  # nearly all are values
        varied = [at for at, cells in enumerate(sample) if all(map(_IS_PLAIN, cells))]
        varied = [at for at in varied if at or _are_varied(sample[0])]
    else:
        kinds = list(map(column_kind, sample))
        numeric = [at for at, kind in enumerate(kinds) if kind.is_number]
        measured = [at for at in numeric if kinds[at] is CellKind.REAL and _are_varied(sample[at])]
        varied = [at for at in measured or numeric[-1:] if all(map(_IS_PLAIN, sample[at]))]
    cells = [cell for at in varied for cell in sample[at]]
    if (other := OTHER_MARK[marks[0]]) in marks and other in "".join(cells):
        fails = [np.isinf(values_of(cells, mark)).any() for mark in marks]
        marks = other if fails == [True, False] else marks
    texts = {at: "".join(sample[at]) for at in varied if any(sample[at])}
    parsed = {at for at, text in texts.items() if OTHER_MARK[marks[0]] not in text}
    if any(marks[0] in texts[at] for at in parsed):
        marks = marks[0]
    return [_FLOAT if at in parsed else _bytes_for(cells) for at, cells in enumerate(sample)], marks


def _are_varied(cells: list[str]) -> bool:
    return 2 * len(set(cells)) > len(cells) and not is_axis(rough_values(cells[:20]))


def _bytes_for(cells: list[str]) -> str:
    """With room for longer labels, and a last byte that stays empty unless one is cut."""
    longest = max(cells, key=lambda cell: (len(cell.encode()), cell))
    length = len(longest.encode()) + (longest >= "5" if longest.isdecimal() else 2)
    return next((f"S{width}" for width in _WIDTHS if width > length), "object")


@dataclass(frozen=True)
class Parser:
    """Reads the rows of a source, which have up to ``length`` cells, from row ``skip`` on."""

    source: Source
    separator: str
    skip: int
    length: int
    types: list[str]
    decimal: str
    blank_rows: list[int] = field(default_factory=list)

    def _read(self, types: dict[int, str], **options: Any) -> dict[int, NDArray[Any]]:
        is_spaced = self.separator == " "
        missing = _NA_WORDS + [""] * (not is_spaced)  # between spaces, only a short row has blanks
        lines = islice(self.source.lines(), self.skip + _LINES_FOR_PADDING)
        frame = self.source.read_csv(
            sep=r"\s+" if is_spaced else self.separator,
            skiprows=self.skip,
            names=range(self.length),
            dtype=types,
            # A list is faster, and leaves bytes alone, but not objects.
            na_values={at: missing for at in types if types[at] == _FLOAT}
            if "object" in types.values()
            else missing,
            decimal=self.decimal if self.decimal != self.separator else ".",
            skipinitialspace=not is_spaced and any(' "' in line for line in lines),
            low_memory=self.length < _MANY_COLUMNS,
            **options,
        )
        return {at: np.ascontiguousarray(cells, types[at]) for at, cells in frame.items()}

    def text(self, at: int) -> NDArray[Any]:
        """One column."""
        return np.delete(self._read({at: "object"}, usecols=[at])[at], self.blank_rows)

    def cells(self) -> list[NDArray[Any]]:
        """All columns. Numbers that pandas cannot parse stay text."""
        types = dict(enumerate(self.types + ["S4"] * (self.length - len(self.types))))
        try:
            found = self._read(types)
        except ValueError:
            found = self._read({at: "object" if t == _FLOAT else t for at, t in types.items()})
        for at, cells in found.items():
            if cells.dtype.kind == "S" and _last_bytes(cells).any():
                found[at] = self.text(at)
            found[at].flags.writeable = True  # the frame is gone, so the tensor needs no copy
        return list(found.values())

    def cells_if_regular(self, first_line: int) -> list[NDArray[Any]] | None:
        """Without blank rows. None if a row may be short or long, which pandas pads or refuses."""
        try:
            cells = self.cells()
        except ValueError:
            return None
        cells, beyond = cells[: len(self.types)], cells[len(self.types) :]
        if not all(_are_empty(each).all() for each in beyond):
            return None
        if self.separator == " ":
            return cells if cells[-1].dtype == _FLOAT or not _are_empty(cells[-1]).any() else None
        if not len(rows := np.flatnonzero(_are_empty(cells[-1]))):
            return cells
        above = "".join(islice(self.source.lines(), first_line - 1)).count(self.separator)
        if self.source.count(self.separator) - above != len(cells[0]) * (self.length - 1):
            return None
        for each in cells[1:]:
            rows = rows[_are_empty(each[rows])]
        if len(rows) and (cells[0].dtype == _FLOAT or not _are_empty(cells[0][rows]).all()):
            return None  # these may be notes, or rows of missing values
        self.blank_rows.extend(rows)
        return [np.delete(each, rows) for each in cells] if len(rows) else cells


def _last_bytes(cells: NDArray[Any]) -> NDArray[np.uint8]:
    return cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize]


def _are_empty(cells: NDArray[Any]) -> NDArray[np.bool]:
    if cells.dtype.kind == "S":
        return np.asarray(cells.view(np.uint8)[:: cells.itemsize] == 0)
    return np.asarray(cells == "" if cells.dtype == object else np.isnan(cells))
