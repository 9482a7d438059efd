"""Telling titles, the header and the data apart."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from invariantc.errors import FileError
from invariantc.io.text.cells import Row
from invariantc.io.text.lines import listed
from invariantc.io.text.numbers import Kind, column_kind, kind_of

_IS_YEAR = re.compile(r"(?:19|20)\d\d").fullmatch
_ASK_HEADER = "Give header=True if it names the columns, or header=False if it holds data."

is_node_name = re.compile(
    r"(?:node|vertex|member|from|to|source|target|src|dst|u|v|layer)[ _.]?\d?", re.IGNORECASE
).fullmatch


def extent_of(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def usual_length(rows: list[Row]) -> int:
    """The commonest number of cells, in the rows that lie below any title."""
    counts = Counter(map(len, rows[max(len(rows) // 2 - 1, 0) :]))
    return max(counts, key=lambda length: (counts[length], length))


def is_count(cells: Sequence[str]) -> bool:
    """Whether they count from 0 or 1."""
    return any(all(cell.strip() == str(n) for n, cell in enumerate(cells, s)) for s in (0, 1))


def find_start(
    numbers: list[int], rows: list[Row], header: bool | None, separator: str
) -> tuple[int, Row]:
    """The first row of data, and the header if there is one. Above them may be titles."""
    length = usual_length(rows)
    body = [row for row in rows[len(rows) // 2 :] if len(row) == length] or rows[-1:]
    kinds = [column_kind(column) for column in zip(*body)]
    extent = sorted(map(extent_of, body))[len(body) // 2]
    untitled = next((at for at, row in enumerate(rows) if not _is_title(row, extent)), len(rows))
    if header is False:
        return untitled, []
    # A header reaches the last column, and a title does not, unless it is split into words.
    top = next(at for at, row in enumerate(rows) if extent_of(row) >= extent)
    while separator == " " and top + 2 < len(rows) and len(rows[top]) != length:
        if _is_data(rows[top], kinds) or _is_data(rows[top + 1], kinds):
            break
        top += 1
    if top and _is_data(rows[top], kinds) and not _is_data(rows[top - 1], kinds):
        names = [row[0] for row in rows[top:]]
        # R's write.table has no name for its column of row names.
        are_words = separator != "," and kinds[0] is Kind.TEXT and len(set(names)) == len(names)
        if (are_words or is_count(names)) and len(rows[top - 1]) == extent - 1 > 1:
            return top, ["", *rows[top - 1]]
        if header and untitled < top:
            return top, rows[top - 1]
    is_below_data = any(_is_data(row, kinds) and kind_of(row[0]).is_number for row in rows[:top])
    if not is_below_data and (
        header or _is_header(numbers[top], rows[top], rows[top + 1 :], kinds)
    ):
        return top + 1, rows[top]
    return untitled, []


def _is_title(row: Row, extent: int) -> bool:
    filled = [cell for cell in row if cell.strip()]
    return extent > 2 and len(filled) == 1 and kind_of(filled[0]) is Kind.TEXT


def _is_data(row: Row, kinds: list[Kind]) -> bool:
    """Whether the columns of numbers have a number here, and no text."""
    found = {kind_of(cell) for cell, kind in zip(row, kinds) if kind.is_number}
    return Kind.TEXT not in found and any(kind.is_number for kind in found)


def _is_header(line: int, row: Row, below: list[Row], kinds: list[Kind]) -> bool:
    doubt = FileError(f"line {line}, {listed(row)}, may be a header or data. {_ASK_HEADER}")
    cells = [cell.strip() for cell, kind in zip(row, kinds) if kind.is_number]
    found = list(map(kind_of, cells))
    if Kind.TEXT in found:
        if any(kind.is_number for kind in found) and not _are_steps(cells[1:]):
            raise doubt  # it may be data with one mistyped number
        return True
    if not cells:
        names = {cell.strip(): kind for cell, kind in zip(row, kinds) if cell.strip()}
        if any(cell.strip() in names for other in below for cell in other):
            return False
        if not below or any(map(is_node_name, names)) or Kind.MISSING in names.values():
            return True
        raise doubt
    return bool(below) and _names_by_numbers(row, below, kinds, doubt)


def _names_by_numbers(row: Row, below: list[Row], kinds: list[Kind], doubt: FileError) -> bool:
    """Whether a first row of numbers is a header. Years or wavelengths can only be suspected."""
    firsts, has_names = [other[0].strip() for other in below], kinds[0] is Kind.TEXT
    if not row[0].strip() and all(firsts):
        return has_names or is_count(firsts) or is_count(row[1 : extent_of(row)])
    cells, following = (
        [cell.strip() for cell, kind in zip(each, kinds) if kind.is_number]
        for each in (row, below[0])
    )
    if len(cells) < 2:
        return False
    are_real = Kind.WHOLE not in kinds and not any(map(str.isdecimal, following))
    if cells == list(map(str, range(len(cells)))):  # as pandas numbers columns that have no names
        if are_real:
            return True
        if len(cells) > 2 and kinds[-1] is Kind.REAL:
            raise doubt
    is_axis = _are_steps(cells) and not _are_steps(following)
    if all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        rises = all(a < b for a, b in pairwise(map(int, cells)))
        are_years = rises and all(map(_IS_YEAR, cells)) and not all(map(_IS_YEAR, following))
        if are_years or (rises and are_real and (has_names or len(cells) > 2)):
            raise doubt
    if is_axis and (has_names or len(cells) > 4):
        raise doubt
    return False


def _are_steps(cells: Sequence[str]) -> bool:
    """Whether they are three numbers or more, in equal steps."""
    try:
        steps = [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return False
    return len(steps) > 1 and all(abs(s - steps[0]) < abs(s) / 100 for s in steps)
