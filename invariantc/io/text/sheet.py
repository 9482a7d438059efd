"""From text to a table: its first rows show the form, and pandas parses the rest."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import FileError
from invariantc.io.text.header import Cells, doubtful_header, find_top, usual_length
from invariantc.io.text.rows import Row, extent_of, rows_of
from invariantc.io.text.source import Source
from invariantc.io.text.truncation import LAST_NUMBERS, check_last_entry, check_last_number
from invariantc.runtime.tables.cells import (
    MISSING,
    OTHER_MARK,
    Kind,
    column_kind,
    is_axis,
    kind_of,
    rough_values,
    shown,
    values_of,
)
from invariantc.runtime.tables.columns import Column
from invariantc.runtime.tables.reading import MOST_MODES
from invariantc.runtime.tables.table import Table, title_of

_HEAD_ROWS, _HEAD_CELLS, _LEAST_HEAD_ROWS = 400, 8000, 20
_WIDEST_BYTES = 64  # longer labels are read as objects
_NA_VALUES = sorted({f(word) for word in MISSING for f in (str, str.upper, str.title)} | {"NaN"})


def head_of(rows: Iterator[Row]) -> list[Row]:
    """The first rows, which show a table's form."""
    head, size = [], 0
    for row in rows:
        head.append(row)
        size += len(row.cells)
        if len(head) >= _HEAD_ROWS or (size >= _HEAD_CELLS and len(head) >= _LEAST_HEAD_ROWS):
            break
    if not head:
        raise FileError("it is empty.")
    return head


def table_of(source: Source, separator: str, header: bool | None, decimal: str | None) -> Table:
    """The table that a text holds."""
    if decimal not in (None, ".", ","):
        raise FileError(f"decimal must be '.' or ','; got {decimal!r}.")
    rows = rows_of(source.lines(), separator)
    head, is_all = head_of(rows), next(rows, None) is None
    head = head[: _above_notes(head)]
    top = find_top(head, header, separator)
    if not (data := [row.cells for row in head[top.start :]]):
        raise FileError(f"it has no rows of data below line {head[-1].line}.")
    if header is None and is_all and top.start > max(len(data), 4):  # more is skipped than read
        raise doubtful_header(head[top.start if top.header is None else top.header])
    if separator == " " and any(cell.startswith("{'") for cell in data[0]):
        raise FileError(
            f"line {head[top.start].line} holds a Python dict. From networkx, save the edges with "
            "write_weighted_edgelist."
        )
    usual = usual_length(data)
    width = extent_of(top.titles) or max(extent_of(row) for row in data if len(row) == usual)
    titles = [*map(title_of, top.titles), *[""] * width][:width]
    skipped = [row.line for at, row in enumerate(head[: top.start]) if at != top.header]

    def body() -> Iterator[Row]:
        return islice(rows_of(source.lines(), separator), top.start, None)

    for row in head[top.start :]:
        _check_width(row, width, separator, top.header is None and row.cells is data[0])
    marks = decimal or (",." if separator == ";" else ".,")
    types, marks = _types([[row[at].strip() for row in data] for at in range(width)], marks)
    read = partial(_Parser, types=types, decimal=marks[0])
    cells = None
    # A long table without any irregular row goes to pandas as it is.
    if not is_all and source.can_skip(head[top.start].line - 1, separator):
        parser = read(source, separator, head[top.start].position, max(map(len, data)))
        cells = parser.cells_if_regular(head[top.start].line)
    if cells is None:
        tidy, notes = _tidied(body(), width, separator)
        parser, skipped = read(tidy, ",", 0, width), skipped + notes
        cells = parser.cells()
    columns = [
        Column(title, at, each, None if each.dtype.kind in "OS" else partial(parser.text, at))
        for at, (title, each) in enumerate(zip(titles, cells))
    ]
    if top.header:
        columns = _unpaired(columns, head[top.header - 1].cells)
    if not (columns := [c for c in columns if c.title or not _is_margin(c, bool(top.titles))]):
        raise FileError("its columns are empty.")

    def line_of(row: int) -> int:
        return next(islice(body(), row, None)).line

    table = Table(columns, bool(top.titles), line_of, "line", marks)
    table.skipped += _in_words(skipped)
    if source.broken_end and max(skipped, default=0) < head[top.start].line:
        last_line = partial(line_of, len(table) - 1)
        table.check_end = lambda grid: check_last_entry(grid.pattern, last_line)
        if columns[-1].kind.is_number:
            last = source.broken_end[-min(LAST_NUMBERS, len(table)) :]
            ends = csv.reader(last, delimiter=separator, skipinitialspace=True)
            check_last_number([row[-1] for row in ends if row], last_line)
    return table


def _is_margin(column: Column, has_header: bool) -> bool:
    return column.is_blank and (has_header or column.position == 0)


def _in_words(lines: list[int]) -> list[str]:
    if len(lines) > 3:
        return [f"skipped {len(lines)} lines, from {lines[0]} to {lines[-1]}"]
    return [f"skipped line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"] * bool(lines)


def _is_note(cells: Cells, width: int) -> bool:
    is_alone = extent_of(cells) == 1 < width and kind_of(cells[0]) is Kind.TEXT
    return is_alone or len(cells) < width


def _above_notes(rows: list[Row]) -> int:
    """How many rows there are up to the notes that follow a table, after a blank row."""
    widest = max(extent_of(row.cells) for row in rows)
    end = max(at for at, row in enumerate(rows) if not _is_note(row.cells, widest)) + 1
    is_apart = 2 < end < len(rows) and rows[end].position > rows[end - 1].position + 1
    return end if is_apart and rows[end - 1].position == rows[end - 2].position + 1 else len(rows)


def _check_width(row: Row, width: int, separator: str, is_first: bool) -> None:
    cells = row.cells
    if len(cells) < width or any(map(str.strip, cells[width:])):
        cause = "Is the file truncated, or is that line a note, to be deleted?"
        if len(cells) > width or is_first:
            cause = (
                "A header names every column, and a cell that holds the separator, such as a "
                "decimal comma, needs quotation marks."
            )
        raise FileError(
            f"the table has {width} columns, but line {row.line}, {shown(separator.join(cells))}, "
            f"has {len(cells)}. {cause} For a list of hyperedges, give layout='hyperedges'."
        )


def _tidied(rows: Iterator[Row], width: int, separator: str) -> tuple[Source, list[int]]:
    """The rows as plain CSV of one width, and the lines of any notes below them."""
    text, held, last = io.StringIO(), list[Row](), list[Row]()
    writer = csv.writer(text)
    for row in chain(rows, [None]):
        if row and _is_note(row.cells, width):
            held.append(row)
            continue
        if not row and len(last) == 3 and _above_notes([*last, *held]) == 3:
            return Source(text.getvalue().encode()), [note.line for note in held]
        for each in [*held, row] if row else held:
            _check_width(each, width, separator, False)
            writer.writerow(each.cells[:width])
            last = [*last[-2:], each]
        held.clear()
    return Source(text.getvalue().encode()), []


def _types(head: list[Cells], marks: str) -> tuple[list[str], str]:
    """How to hold each column, and the decimal marks that are left once the first rows are seen.

    Values are parsed fastest as numbers, and labels as bytes. A wrong guess only costs time.
    """
    kinds = list(map(column_kind, head))
    numeric = [at for at, kind in enumerate(kinds) if kind.is_number]
    measured = [at for at in numeric if kinds[at] is Kind.REAL and _are_varied(head[at])]
    varied = sorted(
        {*(measured or numeric[-1:]), *(numeric[1:] if len(head) > MOST_MODES + 1 else ())}
    )
    cells = [cell for at in varied for cell in head[at]]
    if (other := OTHER_MARK[marks[0]]) in marks and other in "".join(cells):
        mark = other if not np.isinf(values_of(cells, other)).any() else marks[0]
        marks = mark if np.isinf(values_of(cells, marks[0])).any() and mark == other else marks
    is_plain = re.compile(rf"[-+0-9eE{marks[0]}]*").fullmatch
    parsed = {at for at in varied if all(is_plain(c) or c.lower() in MISSING for c in head[at])}
    if any(marks[0] in cell for at in parsed for cell in head[at]):
        marks = marks[0]
    return [
        "float64" if at in parsed else _bytes_for(max(len(cell.encode()) for cell in column) + 3)
        for at, column in enumerate(head)
    ], marks


def _are_varied(cells: Cells) -> bool:
    return 2 * len(set(cells)) > len(cells) and not is_axis(rough_values(cells[:20]))


def _bytes_for(length: int) -> str:
    return f"S{length + -length % 8}" if length <= _WIDEST_BYTES else "object"


@dataclass(frozen=True)
class _Parser:
    """Reads the rows of a source, which have up to ``length`` cells, from row ``skip`` on."""

    source: Source
    separator: str
    skip: int
    length: int
    types: list[str]
    decimal: str

    def _read(self, types: dict[int, str], **options: Any) -> dict[int, NDArray[Any]]:
        frame = self.source.read_csv(
            sep=r"\s+" if self.separator == " " else self.separator,
            skiprows=self.skip,
            names=range(self.length),
            dtype=types,
            na_values={at: _NA_VALUES for at, kind in types.items() if kind == "float64"},
            decimal=self.decimal if self.decimal != self.separator else ".",
            skipinitialspace=self.separator != " " and self._is_padded(),
            **options,
        )
        return {at: np.ascontiguousarray(cells, types[at]) for at, cells in frame.items()}

    def _is_padded(self) -> bool:
        return any(' "' in line for line in islice(self.source.lines(), self.skip + _HEAD_ROWS))

    def text(self, at: int) -> NDArray[Any]:
        """One column."""
        return self._read({at: "object"}, usecols=[at])[at]

    def cells(self) -> list[NDArray[Any]]:
        """All columns. Numbers that pandas cannot parse stay text."""
        types = dict(enumerate(self.types + ["S8"] * (self.length - len(self.types))))
        try:
            found = self._read(types)
        except ValueError:
            found = self._read({at: "object" if t == "float64" else t for at, t in types.items()})
        for at, cells in found.items():
            if (
                cells.dtype.kind == "S"
                and cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize].any()
            ):
                found[at] = self.text(at)  # some are too long
            found[at].flags.writeable = True  # the frame is gone, so the tensor needs no copy
        return list(found.values())

    def cells_if_regular(self, first_line: int) -> list[NDArray[Any]] | None:
        """None if some row may be blank, short or long, which pandas would pad or refuse."""
        try:
            cells = self.cells()
        except ValueError:
            return None
        cells, beyond = cells[: len(self.types)], cells[len(self.types) :]
        if not all(_are_empty(each).all() for each in beyond):
            return None
        if not (gaps := _are_empty(cells[-1])).any():
            return cells
        rows = np.flatnonzero(gaps)
        if np.all([_are_empty(each[rows]) for each in cells[-2:]], axis=0).any() and (
            np.all([_are_empty(each[rows]) for each in cells[1:]], axis=0).any()
        ):
            return None
        if self.separator == " " or not self.source.plain_file:
            return None
        above = "".join(islice(self.source.lines(), first_line - 1)).count(self.separator)
        count = _occurrences(self.source.plain_file, self.separator) - above
        return cells if count == len(gaps) * (self.length - 1) else None


def _are_empty(cells: NDArray[Any]) -> NDArray[np.bool]:
    if cells.dtype.kind == "S":
        return np.asarray(cells.view(np.uint8)[:: cells.itemsize] == 0)
    return np.asarray(cells == "" if cells.dtype == object else np.isnan(cells))


def _occurrences(path: Path, character: str) -> int:
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 2**18), b"")
        return sum(
            int(np.count_nonzero(np.frombuffer(b, np.uint8) == ord(character))) for b in blocks
        )


def _unpaired(columns: list[Column], above: Cells) -> list[Column]:
    """Some spectrometers repeat the wavelengths before each scan, whose name ends in a number."""
    scales, scans = columns[::2], columns[1::2]
    numbers = [re.search(r"\d+(?:\.\d+)?$", name.strip()) for name in above[::2][: len(scans)]]
    if not len(scales) == len(scans) == len(numbers) > 1 or not all(numbers):
        return columns
    if not all(np.array_equal(scale.rough, scales[0].rough) for scale in scales):
        return columns
    for scan, number in zip(scans, filter(None, numbers)):
        scan.title = number[0]
    return [scales[0], *scans]
