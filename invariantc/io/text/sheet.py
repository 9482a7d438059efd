"""From text to a table: its first rows show the form, and pandas parses the rest."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from invariantc.arrays.tables.cells import CellKind, kind_of, shown
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.table import Table, title_of
from invariantc.errors import FileError
from invariantc.io.text.header import Cells, doubtful_header, find_header, usual_length
from invariantc.io.text.parser import Parser, types_of
from invariantc.io.text.rows import Row, extent_of, rows_of
from invariantc.io.text.source import Source
from invariantc.io.text.truncation import LAST_NUMBERS, check_last_entry, check_last_number

# The head is parsed in Python, so it is bounded in rows and in cells; but even a very wide table
# needs a few rows to tell its header from its data.
_HEAD_ROWS, _HEAD_CELLS, _LEAST_HEAD_ROWS = 400, 4000, 10


class Head(NamedTuple):
    """The first rows of a text, which show its form, and whether it has no others."""

    rows: list[Row]
    is_all: bool


def head_of(rows: Iterator[Row]) -> Head:
    """Read the first rows."""
    head, size = [], 0
    for row in rows:
        head.append(row)
        size += len(row.cells)
        if len(head) >= _HEAD_ROWS or (size >= _HEAD_CELLS and len(head) >= _LEAST_HEAD_ROWS):
            break
    if not head:
        raise FileError("it is empty.")
    return Head(head, next(rows, None) is None)


def table_of(
    source: Source, first: Head, separator: str, header: bool | None, decimal: str | None
) -> Table:
    """The table that a text holds."""
    if decimal not in (None, ".", ","):
        raise FileError(f"decimal must be '.' or ','; got {decimal!r}.")
    head, is_all = first.rows[: _above_notes(first.rows)], first.is_all
    top = find_header(head, header, separator)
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
    spread = csv.reader(
        () if is_all else source.spread(), delimiter=separator, skipinitialspace=True
    )
    sample = [*data, *(row for row in spread if len(row) == usual)]
    types, marks = types_of([[row[at].strip() for row in sample] for at in range(width)], marks)
    read = partial(Parser, types=types, decimal=marks[0])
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
    is_alone = extent_of(cells) == 1 < width and kind_of(cells[0]) is CellKind.TEXT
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
        if row and not held and len(row.cells) == width > 1 and row.cells[-1].strip():  # most are
            writer.writerow(row.cells)
            last = [*last[-2:], row]
            continue
        if row and _is_note(row.cells, width):
            held.append(row)
            continue
        if not row and len(last) == 3 and _above_notes([*last, *held]) == 3:
            return _in_memory(text), [note.line for note in held]
        for each in [*held, row] if row else held:
            _check_width(each, width, separator, False)
            writer.writerow(each.cells[:width])
            last = [*last[-2:], each]
        held.clear()
    return _in_memory(text), []


def _in_memory(text: io.StringIO) -> Source:
    """Before 3.1, pandas would end a cell at a zero byte."""
    return Source(text.getvalue().replace("\0", "\ufffd").encode())


def _unpaired(columns: list[Column], above: Cells) -> list[Column]:
    """Some spectrometers repeat the wavelengths before each scan, whose name ends in a number."""
    scales, scans = columns[::2], columns[1::2]
    numbers = [re.search(r"\d+(?:\.\d+)?$", name.strip()) for name in above[::2][: len(scans)]]
    if not len(scales) == len(scans) == len(numbers) > 1 or not all(numbers):
        return columns
    if not all(np.array_equal(scale.first_values, scales[0].first_values) for scale in scales):
        return columns
    for scan, number in zip(scans, filter(None, numbers)):
        scan.title = number[0]
    return [scales[0], *scans]
