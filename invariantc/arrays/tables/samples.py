"""The readings of a table as samples, and the column that names its rows."""

from collections.abc import Sequence

import numpy as np

from invariantc.arrays.tables.cells import CellKind, is_count, is_monotone, listed
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.reading import (
    MOST_MODES,
    ROWS_FOR_AN_ORDER,
    AmbiguousReadings,
    Columns,
    Reading,
    without,
)
from invariantc.arrays.tables.table import Table
from invariantc.errors import DataError


def choose_samples(
    table: Table, columns: Columns, index: list[Column] | None, values: list[Column] | None
) -> Reading:
    """The one reading as samples that the options and the structure leave."""
    if len(index or ()) > 1:
        raise DataError("a table of samples has at most one index column, of row names.")
    free = without(columns, *(index or ()), *(values or ()))
    if index is None and free and free[0] is columns[0] and _names_rows(table, columns):
        index, free = [free[0]], free[1:]
    text = tuple(column for column in free if not column.holds_numbers)
    if values:
        first = [
            c for c in free[:1] if c is columns[0] and c.kind is CellKind.WHOLE and c.is_distinct
        ]
        return Reading(
            "samples", tuple((*first, *text)[:1] if index is None else index), tuple(values)
        )
    if not (numbers := without(free, *text)):
        table.numbers(free[-1:] or columns[-1:])  # raises at the first cell that is no number
        raise DataError(f"it has no column of numbers, only {listed([c.name for c in columns])}.")
    if index is None:
        readings = sample_readings(table, free)
        if len(readings) > 1:
            raise AmbiguousReadings("it is not clear which column names the rows", readings)
        return readings[0]
    if text:
        cause = f"it is read as samples, but has text under {listed([c.name for c in text])}"
        raise AmbiguousReadings(cause, [Reading("samples", tuple(index), numbers)])
    return Reading("samples", tuple(index), numbers)


def sample_readings(table: Table, columns: Columns) -> list[Reading]:
    """With each column that may name the rows, and with none."""
    numbers = tuple(column for column in columns if column.holds_numbers)
    text = without(columns, *numbers)
    serial = [column for column in side_columns(numbers) if _may_name_rows(column, numbers, text)]
    serial.sort(key=lambda column: not column.is_axis)
    readings = [Reading("samples", (name,), numbers) for name in text[:2]]
    for name in serial[:2]:
        readings.append(Reading("samples", text[:1] or (name,), without(numbers, name)))
    if len(serial) == 2:
        readings.append(Reading("samples", text[:1] or (serial[0],), without(numbers, *serial)))
    if not text:
        readings.append(Reading("samples", (), numbers))
    return [reading for reading in readings if reading.values]


def has_row_names(samples: Reading) -> bool:
    """Whether its index, if it has one, tells the rows apart."""
    return all(column.is_distinct for column in samples.index)


def side_columns(columns: Columns) -> Columns:
    """The columns that may hold labels: in a wide table, the first two and the last."""
    return columns if len(columns) <= MOST_MODES + 1 else (*columns[:2], columns[-1])


def _may_name_rows(column: Column, numbers: Columns, text: Columns) -> bool:
    """Whether it looks unlike a measurement: in order, or of whole numbers that all differ."""
    if column.duplicates or np.isnan(column.first_values).any():
        return False
    is_long = len(column.first_values) >= ROWS_FOR_AN_ORDER
    if column.is_axis and (is_long or column is numbers[0]):
        return True
    is_first = column is numbers[0] and all(column.position < other.position for other in text)
    if is_long and is_first and is_monotone(column.first_values):
        return True
    if column.kind is not CellKind.WHOLE:
        return False
    others = without(side_columns(numbers), column)
    is_serial = is_long and np.ptp(column.first_values / 2) < len(column.cells)
    has_fractions = any(other.kind is CellKind.REAL for other in others)
    is_odd = has_fractions or (is_long and all(other.duplicates for other in others))
    return bool(is_serial or (is_odd and (is_first or not text)))


def _names_rows(table: Table, columns: Columns) -> bool:
    """Whether the first column, of numbers, is beyond doubt no variable."""
    first, *others = side_columns(columns)
    if not table.has_header or not others or not first.holds_numbers:
        return False
    if not first.title:
        return True
    is_apart = len(table) >= ROWS_FOR_AN_ORDER or all(c.kind is CellKind.REAL for c in others)
    is_alone = all(column.holds_numbers for column in columns) and not any(
        column.is_axis and len(table) >= ROWS_FOR_AN_ORDER for column in others
    )
    return first.is_axis and is_apart and is_alone


def without_row_names(table: Table, columns: Columns, named: Sequence[Column] = ()) -> Columns:
    """Less a first column that numbers the rows, or that has no name and differs in every row."""
    first = columns[0]
    if not table.has_header or len(columns) < 3 or first in named:
        return columns
    is_long = first.kind is CellKind.WHOLE and len(table) >= ROWS_FOR_AN_ORDER and len(columns) > 3
    if first.title:
        return columns[is_long and first.is_distinct and is_count(first.first_values) :]
    if first.is_distinct:
        return columns[1:]
    # The numbers start again where tables were joined.
    is_joined = (
        is_long
        and (
            (np.diff(first.first_values) == 1) | (first.first_values[1:] == first.first_values[0])
        ).all()
    )
    return columns[bool(is_joined) and table.is_key(columns[1:-1]) :]
