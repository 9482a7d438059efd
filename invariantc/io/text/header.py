"""Telling titles, the header and the data apart."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest
from math import prod
from typing import NamedTuple

import numpy as np

from invariantc.arrays.tables.cells import (
    CellKind,
    column_kind,
    is_axis,
    is_count,
    is_monotone,
    kind_of,
    listed,
    rough_values,
)
from invariantc.arrays.tables.reading import ROLES
from invariantc.errors import FileError
from invariantc.io.text.rows import Row, extent_of

Cells = list[str]

_NOVELTY_LEVEL = 0.01  # the conventional 1% level for a row of labels never seen below it
_CELLS_FOR_AN_ORDER = 5  # so many numbers are sorted by chance once in 60 times
_ROWS_COMPARED = 12  # rows below a candidate header that show what data look like; each is parsed


class HeaderPosition(NamedTuple):
    """Among the first rows: the header if there is one, its cells, and the first row of data."""

    header: int | None
    titles: Cells
    start: int


def usual_length(rows: Sequence[Cells]) -> int:
    """The commonest number of cells, in the rows that lie below any title."""
    counts = Counter(map(len, rows[max(len(rows) // 2 - 1, 0) :]))
    return max(counts, key=lambda length: (counts[length], length))


def find_header(head: list[Row], header: bool | None, separator: str) -> HeaderPosition:
    """Above the header may be titles, and below it rows of units."""
    rows = [row.cells for row in head]
    length = usual_length(rows)
    body = [row for row in rows[len(rows) // 2 :] if len(row) == length] or rows[-1:]
    kinds = [column_kind(column) for column in zip(*body)]
    extent = sorted(map(extent_of, body))[len(body) // 2]
    untitled = next((at for at, row in enumerate(rows) if not _is_title(row, extent)), len(rows))
    if header is False:
        return HeaderPosition(None, [], untitled)
    # A header reaches the last column, and a title does not, unless it is split into words.
    top = next(at for at, row in enumerate(rows) if extent_of(row) >= extent)
    while separator == " " and top + 2 < len(rows) and len(rows[top]) != length:
        if _is_data(rows[top], kinds) or _is_data(rows[top + 1], kinds):
            break
        top += 1
    if top and _is_data(rows[top], kinds) and extent_of(rows[top - 1]) == extent - 1 > 1:
        # R's write.table and some instruments leave out the cell above the names of the rows.
        names, above = [row[0] for row in rows[top:]], rows[top - 1][: extent - 1]
        are_words = (
            separator != "," and kinds[0] is not CellKind.REAL and len(set(names)) == len(names)
        )
        are_names = are_words or is_count(firsts := rough_values(names)) or is_axis(firsts)
        is_whole = len(rows[top - 1]) < length and all(map(str.strip, above))
        if are_names and is_whole and (not _is_data(["", *above], kinds) or _is_scale(above)):
            return HeaderPosition(top - 1, ["", *above], top)
    starts_data = top and _is_data(rows[top], kinds) and not _is_data(rows[top - 1], kinds)
    if header and untitled < top and starts_data:
        return HeaderPosition(top - 1, rows[top - 1], top)
    for upper in range(max(top - 1, 0), top + 1) if header is None and rows[top + 2 :] else ():
        _refuse_second_header(head[upper], head[upper + 1])
    is_below_data = any(_is_data(row, kinds) and kind_of(row[0]).is_number for row in rows[:top])
    if is_below_data or not (header or _is_header(head[top], rows[top + 1 :], kinds)):
        return HeaderPosition(None, [], untitled)
    start = top + 1
    while start < len(rows) and _is_units(rows[start], kinds):
        start += 1
    return HeaderPosition(top, rows[top], start)


def _refuse_second_header(first: Row, second: Row) -> None:
    """Raise if neither row names the columns, but the two together do, as in a pivot table."""
    if kind_of(second.cells[0]).is_number or second.cells[0] in second.cells[1:]:
        return  # it does not start with the name of a mode
    last = ""
    upper = [last := cell.strip() or last for cell in first.cells[1:]]  # merged cells are blank
    pairs = [pair for pair in zip(upper, map(str.strip, second.cells[1:])) if all(pair)]
    sizes = [len(set(level)) for level in zip(*pairs)]
    if len(set(pairs)) == len(pairs) > 3 and 1 < min(sizes) <= max(sizes) <= len(pairs) / 2:
        raise FileError(
            f"lines {first.line} and {second.line} seem to be one header, of two modes. Save the "
            "table in long form, or read both rows with pandas, whose header is then [0, 1], and "
            f"load that frame. If line {second.line} holds data, give header=True or header=False."
        )


def _is_title(row: Cells, extent: int) -> bool:
    filled = [cell for cell in row if cell.strip()]
    return extent > 2 and len(filled) == 1 and kind_of(filled[0]) is CellKind.TEXT


def _over_numbers(row: Cells, kinds: list[CellKind]) -> Cells:
    return [cell.strip() for cell, kind in zip(row, kinds) if kind.is_number]


def _is_data(row: Cells, kinds: list[CellKind]) -> bool:
    """Whether the columns of numbers have a number here, and no text."""
    found = set(map(kind_of, _over_numbers(row, kinds)))
    return CellKind.TEXT not in found and any(kind.is_number for kind in found)


def _is_units(row: Cells, kinds: list[CellKind]) -> bool:
    """Whether it has only words, several, over the columns of numbers, and no row name."""
    found = list(map(kind_of, _over_numbers(row, kinds)))
    is_unnamed = kinds[0].is_number or not row[0].strip()
    return (
        is_unnamed and found.count(CellKind.TEXT) > 1 and not any(kind.is_number for kind in found)
    )


def _is_scale(cells: Cells) -> bool:
    return len(cells) >= _CELLS_FOR_AN_ORDER and is_axis(rough_values(cells))


def doubtful_header(row: Row) -> FileError:
    """The error for a first row that could be a header or data."""
    return FileError(
        f"line {row.line}, {listed(row.cells)}, may be a header or data. Give header=True if it "
        "names the columns, or header=False if it holds data."
    )


def _is_header(row: Row, below: list[Cells], kinds: list[CellKind]) -> bool:
    found = list(map(kind_of, _over_numbers(row.cells, kinds)))
    words, numbers = found.count(CellKind.TEXT), sum(kind.is_number for kind in found)
    if words > numbers:
        return True
    if not below:
        return not found
    columns = list(zip_longest(*below, fillvalue=""))
    pairs = zip(row.cells, columns, kinds)
    labels = [(cell.strip(), column) for cell, column, kind in pairs if kind is CellKind.TEXT]
    if not found:
        is_over_blanks = any(
            c.strip() for c, kind in zip(row.cells, kinds) if kind is CellKind.MISSING
        )
        is_header = heads_labels(row.cells, below)
        is_header = True if is_header is None and is_over_blanks else is_header
    else:
        is_header = _heads_numbers(row.cells, below, kinds)
        is_new = prod(_novelty(column) for _, column in labels) < 5 * _NOVELTY_LEVEL
        is_new &= not any(cell in map(str.strip, column) for cell, column in labels)
        if not is_header and (words or is_new):  # words may be data with one mistyped number
            is_header = None
    if is_header is None:
        raise doubtful_header(row)
    return is_header


def _novelty(cells: Sequence[str]) -> float:
    """Good and Turing's estimate of the chance that one more cell is unlike all of these."""
    counts = Counter(filter(None, map(str.strip, cells)))
    return (list(counts.values()).count(1) + 1) / (counts.total() + 1)


def heads_labels(row: Cells, below: Sequence[Sequence[str]]) -> bool | None:
    """Whether a row of text above rows of labels is their header; ``None`` if it may be."""
    names, cells = set(filter(None, map(str.strip, row))), list(chain.from_iterable(below))
    new = names.difference(map(str.strip, cells))
    if any(name.casefold() in ROLES for name in new):
        return True
    if new != names:
        return False
    return True if _novelty(cells) ** len(names) < _NOVELTY_LEVEL else None


def _heads_numbers(row: Cells, below: list[Cells], kinds: list[CellKind]) -> bool | None:
    """Whether numbers above numbers are labels, such as years; ``None`` if they may be."""
    firsts = [other[0].strip() for other in below]
    has_corner = not kinds[0].is_number or not kind_of(row[0]).is_number
    shown = [CellKind.TEXT if has_corner else kinds[0], *kinds[1:]]
    first = rough_values(_over_numbers(row, shown))
    others = [rough_values(_over_numbers(other, shown)) for other in below[:_ROWS_COMPARED]]
    are_named = not kinds[0].is_number or is_axis(rough_values(firsts))
    if not row[0].strip() and all(firsts):
        is_ordered = len(first) > 2 and is_monotone(first)
        return True if are_named or is_ordered or (len(first) and is_count(first)) else None
    if len(first) < 2 or np.isnan(first[1:]).any():
        return False
    are_fractions = all(kind is not CellKind.WHOLE for kind in shown[1:])
    is_apart = are_fractions and (first[1:] == np.floor(first[1:])).all()
    if is_axis(first) and 4 * sum(map(is_axis, others)) <= len(others):
        is_long = len(first) >= _CELLS_FOR_AN_ORDER
        if (has_corner and (is_long or kinds[0].is_number)) or (is_count(first) and is_apart):
            return True
        return None if is_long or has_corner or is_apart or first[0] == 0 else False
    is_distinct = len(set(first)) == len(first)
    are_labels = (first == np.floor(first)).all() or (len(first) > 3 and is_monotone(first))
    if not kinds[0].is_number and is_distinct and are_labels and row[0].strip() not in firsts:
        return None  # as in a crosstab
    rest = first[1 - has_corner :]  # the corner may hold a number too
    # A few measurements are often in order, by a trend, so fractions must be more.
    is_round = has_corner or (np.round(rest % 1, 1) == np.round(rest % 1, 6)).all()
    if len(rest) >= _CELLS_FOR_AN_ORDER * (1 if is_round else 2) and is_monotone(rest):
        are_alike = any(is_monotone(other[1 - has_corner :]) for other in others)
        if is_apart or not are_alike or (is_axis(rest) and not is_axis(others[0][1:])):
            return True if kinds[0].is_number and has_corner else None
    body = np.concatenate(others)
    if len(body := body[~np.isnan(body)] / 32) < 4 or not is_distinct:
        return False
    is_far = np.abs(first / 32 - np.median(body)) > 10 * np.ptp(body)
    return None if is_far.all() or (is_apart and len(below) > 2) else False
