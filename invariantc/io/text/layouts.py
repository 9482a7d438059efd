"""Which layout a table has, and which of its columns hold labels and which values."""

import re
from collections.abc import Sequence
from math import prod

from invariantc.errors import FileError
from invariantc.io.text.cells import Row
from invariantc.io.text.header import is_node_name
from invariantc.io.text.lines import listed
from invariantc.io.text.numbers import Kind, kind_of
from invariantc.io.text.sheet import Sheet

Roles = tuple[list[int], list[int]]
"""The columns of labels, and those of values."""

MOST_GUESSED_MODES = 8

_IS_VALUE = re.compile(r"values?|val|entry", re.IGNORECASE).fullmatch
_IS_WEIGHT = re.compile(r"values?|val|weights?|w|counts?", re.IGNORECASE).fullmatch
_IS_LAYER = re.compile(r"layers?(?:[ _.]?(?:id|name))?", re.IGNORECASE).fullmatch
_ROW_NAMES = (
    r"date|datetime|time|timestamp|t|year|month|week|day|period|index|row|sample|subject|name"
    r"|(?:.*[ _.])?id"
)
_IS_DATE = re.compile(r"date|datetime|timestamp", re.IGNORECASE).fullmatch
_IS_ROW_NAME = re.compile(_ROW_NAMES, re.IGNORECASE).fullmatch
_IS_KEY = re.compile(rf"[ijkl]|(?:mode|dim|index)[ _.]?\d|{_ROW_NAMES}", re.IGNORECASE).fullmatch


def ambiguity() -> FileError:
    """For a table that could be read in more than one way."""
    return FileError(
        "its layout is not clear. Give layout='long' if a row holds an entry's coordinates and "
        "its value, 'samples' if a row is a sample, 'edges' if it is an edge of a network, or "
        "'hyperedges' if it lists nodes."
    )


def is_ragged(rows: list[Row]) -> bool:
    """Whether rows differ in length more than damage would explain, and hold only names."""
    cells = [[cell for cell in row if cell.strip()] for row in rows]
    kinds = {kind_of(cell) for row in cells for cell in row}
    if kinds not in ({Kind.WHOLE}, {Kind.TEXT}):
        return False
    # In a table of text, the short rows at the top may be titles.
    lengths = [len(row) for row in rows[len(rows) // 3 if Kind.TEXT in kinds else 0 :]]
    odd = len(lengths) - max(map(lengths.count, set(lengths)))
    return odd >= max(2, len(lengths) // 20)


def are_coordinates(sizes: Sequence[int], count: int) -> bool:
    """Whether it is beyond chance that ``count`` rows of so few different numbers all differ."""
    if count == prod(sizes):
        return sum(size > 1 for size in sizes) > 1
    return 2 * max(sizes) <= count and count**2 >= 6 * prod(sizes)


def is_plainly_long(sheet: Sheet, roles: Roles) -> bool:
    """Whether the names or the kinds of the columns rule out a table of samples."""
    index, (value,) = roles
    is_named = bool(_IS_VALUE(sheet.names[value]))
    if reals := [at for at in index if sheet.kinds[at] is Kind.REAL]:
        return is_named and all(_repeat(sheet, at) for at in reals)
    has_text = [Kind.TEXT in map(kind_of, sheet.head[at]) for at in index]
    are_keys = (text or _IS_KEY(sheet.names[at]) for at, text in zip(index, has_text))
    return is_named or any(has_text[1:]) or all(are_keys)


def guessed_layout(sheet: Sheet, index: list[int] | None, values: list[int]) -> str:
    """The layout to try. Its reader still checks the guess against all the rows."""
    if len(values) > 1 or (index is not None and len(index) < 2):
        return "samples"
    if index or values:
        return "long"
    columns = sheet.columns
    ends = [at for at in columns if not _IS_LAYER(sheet.names[at])]
    are_nodes = all(sheet.kinds[at] is Kind.TEXT or is_node_name(sheet.names[at]) for at in ends)
    if are_nodes and (len(ends), len(columns)) == (2, 3):
        return "edges"
    has_value = any(_IS_VALUE(sheet.names[at]) for at in columns)
    if not has_value and not any(sheet.kinds[at].is_number for at in columns):
        raise ambiguity()
    if not 2 < len(columns) <= MOST_GUESSED_MODES + 1:
        return "samples"
    names = [at for at in _row_names(sheet) if _differ(sheet, at)]
    reals = [at for at in columns if sheet.kinds[at] is Kind.REAL]
    if sum(not _repeat(sheet, at) for at in reals) > 1 and not has_value:
        return "samples"
    has_labels = any(sheet.kinds[at] is Kind.TEXT and at not in names for at in columns)
    return "long" if has_value or has_labels or not (names or len(reals) > 1) else "samples"


def sample_roles(sheet: Sheet, index: list[int] | None, values: list[int]) -> Roles:
    """At most one column names the rows."""
    if index is None:
        index = [at for at in _row_names(sheet) if at not in values]
    if not values:
        values = [at for at in sheet.columns if at not in index]
        if words := [sheet.names[at] for at in values if sheet.kinds[at] is Kind.TEXT]:
            raise FileError(
                f"it is read as a table of samples, but has text under {listed(words)}. Leave "
                f"that out with drop={','.join(words)!r}. If it is a long table, name its one "
                f"column of values, as in value={sheet.names[_last_number(sheet)]!r}."
            )
    if len(index) > 1 or not values:
        raise FileError(
            "a table of samples has columns of numbers, and at most one index column, of row "
            f"names. Its columns are {listed(sheet.names)}."
        )
    return index, values


def long_roles(sheet: Sheet, index: list[int] | None, values: list[int]) -> Roles:
    """One column holds the values, and by default all the others are modes."""
    columns = _without_row_names(sheet)
    if not values:
        free = [at for at in columns if at not in (index or ())]
        numeric = [at for at in free if sheet.kinds[at].is_number]
        numeric = [at for at in numeric if not _IS_ROW_NAME(sheet.names[at])] or numeric
        values = [at for at in free if _IS_VALUE(sheet.names[at])] or numeric or free[-1:]
        if len(values) > 1 and index is None and values[-1] == free[-1]:
            reals = [at for at in values[:-1] if sheet.kinds[at] is Kind.REAL]
            is_measured = sheet.kinds[values[-1]] is Kind.REAL
            if all(is_measured and _repeat(sheet, at) for at in reals):
                values = values[-1:]
    index = index or [at for at in columns if at not in values]
    if len(values) != 1 or not index:
        raise FileError(
            "a long table has index columns and one column of values. Name them with index and "
            f"value, or give another layout. The columns are {listed(sheet.names)}."
        )
    return index, values


def edge_roles(sheet: Sheet, index: list[int] | None, values: list[int]) -> Roles:
    """Two columns hold nodes. One more may hold layers, and one weights."""
    free = [at for at in _without_row_names(sheet) if at not in (index or ())]
    weights = [at for at in free if _IS_WEIGHT(sheet.names[at]) or sheet.kinds[at] is Kind.REAL]
    values = values or [at for at in weights if sheet.kinds[at] is not Kind.TEXT]
    is_clear = True
    if not index:
        index = [at for at in free if at not in values]
        index.sort(key=lambda at: bool(_IS_LAYER(sheet.names[at])))
        if len(index) == 3 and not _IS_LAYER(sheet.names[index[2]]):
            first, second, third = (set(sheet.head[at]) for at in index)
            is_clear = sheet.kinds[index[2]] is Kind.TEXT and third.isdisjoint(first | second)
    if not is_clear or len(index) not in (2, 3) or len(values) > 1:
        raise FileError(
            "name the two columns of nodes, and then any column of layers, with index, and any "
            f"column of weights with value. The columns are {listed(sheet.names)}."
        )
    return index, values


def _last_number(sheet: Sheet) -> int:
    return max(sheet.columns, key=lambda at: (sheet.kinds[at].is_number, at))


def _without_row_names(sheet: Sheet) -> list[int]:
    """R and pandas write the old numbers of rows that were filtered or sorted."""
    first = sheet.columns[0]
    is_spare = sheet.has_header and sheet.is_unnamed[first] and sheet.kinds[first] is Kind.WHOLE
    return sheet.columns[is_spare and _differ(sheet, first) :]


def _row_names(sheet: Sheet) -> list[int]:
    """The column that names the rows, if any: the first, or one whose name leaves no doubt."""
    if _names_rows(sheet, sheet.columns[0]):
        return sheet.columns[:1]
    for at in sheet.columns:
        if (_IS_ROW_NAME if sheet.kinds[at] is Kind.TEXT else _IS_DATE)(sheet.names[at]):
            return [at]
    return []


def _names_rows(sheet: Sheet, column: int) -> bool:
    if sheet.kinds[column] is Kind.TEXT or (sheet.has_header and sheet.is_unnamed[column]):
        return True
    if not _IS_ROW_NAME(sheet.names[column]) or not _differ(sheet, column):
        return False
    if sheet.kinds[column] is Kind.WHOLE:
        return True
    try:  # a time that does not run on is a measurement
        times = [float(cell.replace(",", ".")) for cell in sheet.head[column]]
    except ValueError:
        return False
    return times == sorted(times)


def _differ(sheet: Sheet, column: int) -> bool:
    return len(set(sheet.head[column])) == len(sheet.head[column])


def _repeat(sheet: Sheet, column: int) -> bool:
    return 2 * len(set(sheet.head[column])) <= len(sheet.head[column])
