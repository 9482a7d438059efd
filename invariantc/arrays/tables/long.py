"""The readings of a table as a list of entries: which columns are modes, and which the values."""

from math import prod

from invariantc.arrays.tables.cells import CellKind, listed, shown
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.reading import (
    MOST_MODES,
    ROWS_FOR_AN_ORDER,
    AmbiguousReadings,
    Columns,
    Reading,
    declared,
    value_choices,
    without,
)
from invariantc.arrays.tables.samples import has_row_names, sample_readings, without_row_names
from invariantc.arrays.tables.table import Table
from invariantc.errors import DataError

_WHICH_VALUES = "several columns may hold the values"


def choose_long(
    table: Table, columns: Columns, index: list[Column] | None, values: list[Column] | None
) -> Reading:
    """The one reading as a long table that the options and the structure leave."""
    if index:
        numbers = tuple(values or (c for c in without(columns, *index) if c.holds_numbers))
        if not values and (value := declared(numbers, "value")):
            numbers = (value,)
        if not values and len(numbers) > 1:
            readings = [Reading("long", tuple(index), each) for each in value_choices(numbers)]
            raise AmbiguousReadings(_WHICH_VALUES, readings)
        possible = [Reading("long", tuple(index), numbers)] * bool(numbers)
    elif values:
        modes = without(without_row_names(table, columns, values), *values)
        possible = [Reading("long", modes, tuple(values))] * bool(modes)
    else:
        possible = _likely_long(table, without_row_names(table, columns))
    if not possible:
        raise DataError(
            "a long table has index columns and a column of values. Name them with index and "
            f"value, or give another layout. The columns are {listed([c.name for c in columns])}."
        )
    if len(possible) > 1:
        raise AmbiguousReadings(_WHICH_VALUES, possible)
    return possible[0] if index else _without_spare(table, possible[0])


def _likely_long(table: Table, columns: Columns) -> list[Reading]:
    designed, readings = designed_readings(table, columns), long_readings(columns)
    stated = [each for each in designed or readings if declared(each.values, "value")]
    if len(stated or designed) == 1:
        return stated or designed
    if several := with_several_values(table, columns):
        full = [each for each in designed if table.grid(each.index).fill == 1]
        raise which_values(columns, several, full)
    plausible = [each for each in readings if is_plausible(table, each)]
    return designed or keyed(table, plausible or readings)


def long_readings(columns: Columns) -> list[Reading]:
    """One for each column that could hold the values, with all others as modes; likeliest first."""
    if not 1 < len(columns) <= MOST_MODES + 1:
        return []
    numbers = [column for column in reversed(columns) if column.holds_numbers]
    numbers.sort(
        key=lambda c: (c.kind is not CellKind.REAL or bool(c.cycle), bool(c.cycle), c.duplicates)
    )
    return [Reading("long", without(columns, value), (value,)) for value in numbers]


def keyed(table: Table, readings: list[Reading]) -> list[Reading]:
    """The readings without repeated coordinates; or else the first, for its error message."""
    return [each for each in readings if table.is_key(each.index)] or readings[:1]


def designed_readings(table: Table, columns: Columns) -> list[Reading]:
    """The long readings whose modes form a factorial design, with the smallest grid."""
    sizes = {}
    for reading in long_readings(columns):
        grid, (value,) = table.grid(reading.index), reading.values
        if grid.is_designed:
            # Any other has these values as a mode, and so a larger grid, or one in disorder.
            if value.sample_codes.max() >= max(grid.shape) or (grid.nesting and not value.cycle):
                return [reading]
            sizes[reading] = prod(grid.shape)
    return [reading for reading, size in sizes.items() if size == min(sizes.values())]


def is_plausible(table: Table, reading: Reading) -> bool:
    """Whether its index columns could be modes. Fractions alone must nearly form a grid."""
    if any(column.is_measured for column in reading.index):
        return False
    fractions = [column for column in reading.index if column.kind is CellKind.REAL]
    has_codes = any(column.duplicates for column in without(reading.index, *fractions))
    if not fractions or has_codes or declared(reading.values, "value"):
        return True
    grid = table.grid(reading.index)
    return grid.fill >= 1 / 20 and grid.occupied >= 0.9 * grid.count


def with_several_values(table: Table, columns: Columns) -> list[Reading]:
    """The long readings of a table in which a few columns are enough to place the rows."""
    text = [column for column in columns if not column.holds_numbers]
    repeating = [c for c in dict.fromkeys([*text, *columns[: MOST_MODES + 1]]) if c.recurs]
    # The modes mostly come first. Where they do not, text and whole numbers are the likeliest.
    for order in sorted(repeating, key=columns.index), sorted(repeating, key=_as_mode):
        keys = (order[:count] for count in range(2, min(len(order), MOST_MODES) + 1))
        key = next((key for key in keys if table.is_key(key)), [])
        for column in reversed(key):  # such as a code beside its name
            fewer = list(without(key, column))
            if len(fewer) > 1 and table.is_key(fewer):
                key = fewer
        if key and table.grid(key).is_designed:
            index = tuple(sorted(key, key=columns.index))
            numbers = tuple(c for c in without(columns, *index) if c.holds_numbers)
            return [Reading("long", index, values) for values in value_choices(numbers) if values]
    return []


def _as_mode(column: Column) -> tuple[bool, bool, bool]:
    return not column.cycle, column.holds_numbers, column.kind is CellKind.REAL


def which_values(
    columns: Columns, readings: list[Reading], others: list[Reading]
) -> AmbiguousReadings:
    """The ambiguity: which column has the values or, if just one can, which are modes."""
    index, values = readings[0].index, readings[0].values
    if len(set(readings)) > 1 or not (spare := without(columns, *index, *values)):
        return AmbiguousReadings(_WHICH_VALUES, [*readings, *others])
    return _whether_mode(spare[-1], [*readings, Reading("long", without(columns, *values), values)])


def _without_spare(table: Table, reading: Reading) -> Reading:
    """The reading, unless one of its modes may only describe entries that the others place."""
    index, rests = reading.index, []
    varying = tuple(column for column in index if column.size > 1)
    if len(varying) > 2 and table.grid(varying).fill < 1:
        fewer = (without(varying, column) for column in reversed(varying))
        rests += [rest for rest in fewer if table.grid(rest).is_designed]
    if len(table) >= ROWS_FOR_AN_ORDER and not declared(reading.values, "value"):
        # Numbers beside labels that tell the rows apart may be a second measurement.
        text = tuple(column for column in varying if not column.holds_numbers)
        fewer = (without(varying, c) for c in reversed(varying) if c.holds_numbers and text)
        rests += [
            r for r in fewer if len(r) > 1 and table.grid(varying).fill < 1 and table.is_key(r)
        ]
    if len(varying) > 1:
        # What follows the values may be a unit. Measurements and names of rows are no modes.
        remarks = [c for c in index if c.size == 1 and c.position > reading.values[-1].position]
        is_long = len(table) >= ROWS_FOR_AN_ORDER
        own = [[c] for c in varying if c.is_measured or (is_long and c.is_distinct)]
        rests += [without(index, *spare) for spare in (remarks, *own) if spare]
    if not rests:
        return reading
    readings = [*(Reading("long", rest, reading.values) for rest in rests), reading]
    samples = filter(has_row_names, sample_readings(table, (*index, *reading.values))[:1])
    raise _whether_mode(without(index, *rests[0])[-1], [*readings, *samples])


def _whether_mode(column: Column, readings: list[Reading]) -> AmbiguousReadings:
    cause = f"the column {shown(column.name)} may describe the entries, and not be a mode"
    return AmbiguousReadings(cause, readings)
