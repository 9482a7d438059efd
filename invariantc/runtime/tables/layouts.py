"""Which layout a table has, and which of its columns hold labels and which values.

Each function gives the one reading that the structure leaves, or raises a ``Doubt``.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from invariantc.errors import DataError
from invariantc.runtime.tables.cells import Kind, is_count, is_monotone, listed, shown
from invariantc.runtime.tables.columns import Column
from invariantc.runtime.tables.nodes import (
    MOST_MODES,
    are_text,
    common_labels,
    edge_readings,
    has_gaps,
    loops,
)
from invariantc.runtime.tables.reading import ROLES, Doubt, Options, Reading, declared, without
from invariantc.runtime.tables.table import Table

Columns = tuple[Column, ...]

_UNCLEAR = "its layout is not clear"
_WHICH_VALUES = "several columns may hold the values"
_ROWS_FOR_AN_ORDER = 6  # so many numbers are sorted by chance once in 360 times


def reading_of(table: Table, options: Options) -> Reading:
    """The one that agrees with the options and with the table's structure."""
    index, values = table.find(options.index, "index"), table.find(options.value, "value")
    dropped = table.find(options.drop, "drop") or []
    named = [*(index or ()), *(values or ())]
    if len({*named, *dropped}) < len(named) + len(dropped):
        raise DataError("index, value and drop must name different columns.")
    if not (columns := without(table.columns, *dropped)):
        raise DataError("drop leaves no column.")
    while len(columns) > 1 and columns[0] not in named and _numbers_rows(table, columns[0]):
        columns = columns[1:]
    if columns[-1] not in named and _holds_remarks(columns):
        columns = columns[:-1]
    layout = options.layout
    if layout is None and index is not None:
        layout = "long" if len(index) > 1 else "samples"
    if layout is None and values:
        layout = "long" if len(values) == 1 and len(columns) > 1 else "samples"
    if layout == "samples":
        return _samples(table, columns, index, values)
    if layout == "long":
        return _long(table, columns, index, values)
    if layout == "edges":
        return _edges(table, _without_row_names(table, columns, named), index, values)
    return _any_layout(table, columns)


def _numbers_rows(table: Table, column: Column) -> bool:
    """R and pandas write the numbers of the rows first, without a name."""
    return (
        table.has_header and not column.title and column.kind.is_number and is_count(column.rough)
    )


def _holds_remarks(columns: Columns) -> bool:
    """Whether the last one follows the numbers with text that is all the same, or mostly blank."""
    if len(columns) < 4 or not (last := columns[-1]).title or declared([last], *ROLES):
        return False
    if last.holds_numbers or not last.is_text or not columns[-2].holds_numbers:
        return False
    return last.size == 1 or bool(np.mean((last.labels == "")[last.codes]) >= 1 / 2)


def _without_row_names(table: Table, columns: Columns, named: Sequence[Column] = ()) -> Columns:
    """Less a first column that has no name, or that counts, and differs in every row."""
    first = columns[0]
    is_counted = first.kind is Kind.WHOLE and len(table) >= _ROWS_FOR_AN_ORDER and len(columns) > 3
    is_spare = table.has_header and (not first.title or (is_counted and is_count(first.rough)))
    return columns[is_spare and len(columns) > 2 and first not in named and first.is_distinct :]


def _any_layout(table: Table, columns: Columns) -> Reading:
    text = [column for column in columns if not column.holds_numbers]
    entries = _without_row_names(table, columns)
    designed = designed_readings(table, entries)
    if designed and table.grid(designed[0].index).fill == 1:
        return _long(table, entries, None, None)
    others = [each for each in _sample_readings(table, columns) if len(text) < 2 or _is_named(each)]
    if all(column.kind is not Kind.REAL for column in _outer(columns)):
        others += [Reading("hyperedges")] * (len(text) in (0, len(columns)))
    if edges := _edges_if_nodes(table, entries):
        is_stated = declared(entries, "layer") or declared(entries, "weight")
        pair = edges[0].index[0], edges[0].index[1]
        is_clear = len(edges) == 1 and (are_text(pair) or not loops(pair))
        is_bare = len(text) == len(entries) == 3 and _has_own_labels(edges[0].index)
        if is_clear and (is_stated or is_bare):
            return edges[0]
        longs = designed or _keyed(table, _long_readings(entries))
        longs = longs if len(longs) == 1 else _with_several_values(table, entries)[-1:] or longs
        raise Doubt("it may list the edges of a network", [*edges, *longs[:2], *others])
    if designed:
        return _long(table, entries, None, None)
    if several := _with_several_values(table, entries):
        raise _which_values(entries, several, others)
    possible = [each for each in _long_readings(entries) if _is_plausible(table, each)]
    if len(entries) < 3 and any(column.kind is not Kind.WHOLE for column in entries):
        possible = []  # a vector is no tensor, but two whole numbers may be an edge
    if any(declared(each.values, "value") for each in possible) or (possible and len(text) > 1):
        return _long(table, entries, None, None)
    has_names = text[0].is_distinct if text else columns[0].is_axis
    is_matrix = has_names or not (possible or text or _may_be_padded(columns))
    if is_matrix and len(text) < len(columns):
        return _samples(table, columns, None, None)
    edges = edge_readings(table, entries, (), None)[: len(entries) < 6]
    edges = [each for each in edges if common_labels((each.index[0], each.index[1]))]
    raise Doubt(_UNCLEAR, [*_keyed(table, possible), *others, *edges])


def _has_own_labels(index: Columns) -> bool:
    """Whether the last column shares none with the others, as the nodes of hyperedges would."""
    return all(set(index[-1].labels).isdisjoint(column.labels) for column in index[:-1])


def _is_named(samples: Reading) -> bool:
    return all(column.is_distinct for column in samples.index)


def _may_be_padded(columns: Columns) -> bool:
    """Whether it may list numbered nodes, with blanks after those of the shorter rows."""
    if any(column.kind is not Kind.WHOLE for column in (columns[0], columns[-1])):
        return False
    blanks = np.isnan([column.rough for column in columns])
    return bool(blanks[-1].mean() > 1 / 4 and (blanks[1:] >= blanks[:-1]).all())


def _long_readings(columns: Columns) -> list[Reading]:
    """One for each column that could hold the values, with all others as modes; likeliest first."""
    if not 1 < len(columns) <= MOST_MODES + 1:
        return []
    numbers = [column for column in reversed(columns) if column.holds_numbers]
    numbers.sort(key=lambda c: (c.kind is not Kind.REAL or bool(c.cycle), bool(c.cycle), c.twins))
    return [Reading("long", without(columns, value), (value,)) for value in numbers]


def _keyed(table: Table, readings: list[Reading]) -> list[Reading]:
    """Those without repeated coordinates; or else the first, whose repeats are worth naming."""
    return [each for each in readings if table.is_key(each.index)] or readings[:1]


def designed_readings(table: Table, columns: Columns) -> list[Reading]:
    """Of the long readings whose modes are such beyond doubt, those with the smallest grid."""
    sizes = {}
    for reading in _long_readings(columns):
        grid, (value,) = table.grid(reading.index), reading.values
        if grid.is_designed:
            # Any other has these values as a mode, and so a larger grid, or one in disorder.
            if value.sample_codes.max() >= max(grid.shape) or (grid.nesting and not value.cycle):
                return [reading]
            sizes[reading] = prod(grid.shape)
    return [reading for reading, size in sizes.items() if size == min(sizes.values())]


def _is_plausible(table: Table, reading: Reading) -> bool:
    """Whether its modes could be such. Fractions are, only if they come near to forming a grid."""
    if any(column.is_measured for column in reading.index):
        return False
    if all(column.kind is not Kind.REAL for column in reading.index):
        return True
    grid = table.grid(reading.index)
    return grid.fill >= 1 / 20 and grid.occupied >= 0.9 * grid.count


def _with_several_values(table: Table, columns: Columns) -> list[Reading]:
    """The long readings of a table in which a few columns are enough to place the rows."""
    text = [column for column in columns if not column.holds_numbers]
    repeating = [c for c in dict.fromkeys([*text, *columns[: MOST_MODES + 1]]) if c.twins >= 3 / 4]
    # The modes mostly come first. Where they do not, text and whole numbers are the likeliest.
    for order in sorted(repeating, key=columns.index), sorted(repeating, key=_as_mode):
        keys = (order[:count] for count in range(2, min(len(order), MOST_MODES) + 1))
        key = next((key for key in keys if table.is_key(key)), [])
        key = [column for column in key if column.size > 1]
        if key and table.grid(key).is_designed:
            index = tuple(sorted(key, key=columns.index))
            numbers = tuple(c for c in without(columns, *index) if c.holds_numbers)
            choices = [*((column,) for column in numbers[:3]), numbers]
            return [Reading("long", index, values) for values in choices if values]
    return []


def _which_values(columns: Columns, readings: list[Reading], others: list[Reading]) -> Doubt:
    """If only one column can hold the values, the doubt is whether the other ones are modes."""
    index, values = readings[0].index, readings[0].values
    if len(set(readings)) > 1 or not (spare := without(columns, *index, *values)):
        return Doubt(_WHICH_VALUES, [*readings, *others])
    return _whether_mode(spare[-1], [*readings, Reading("long", without(columns, *values), values)])


def _whether_mode(column: Column, readings: list[Reading]) -> Doubt:
    cause = f"the column {shown(column.name)} may describe the entries, and not be a mode"
    return Doubt(cause, readings)


def _as_mode(column: Column) -> tuple[bool, bool, bool]:
    return not column.cycle, column.holds_numbers, column.kind is Kind.REAL


def _long(
    table: Table, columns: Columns, index: list[Column] | None, values: list[Column] | None
) -> Reading:
    if index:
        numbers = tuple(values or (c for c in without(columns, *index) if c.holds_numbers))
        if not values and (value := declared(numbers, "value")):
            numbers = (value,)
        if not values and len(numbers) > 1:
            choices = [*((column,) for column in numbers[:3]), numbers]
            readings = [Reading("long", tuple(index), choice) for choice in choices]
            raise Doubt(_WHICH_VALUES, readings)
        possible = [Reading("long", tuple(index), numbers)] * bool(numbers)
    elif values:
        modes = without(_without_row_names(table, columns, values), *values)
        possible = [Reading("long", modes, tuple(values))] * bool(modes)
    else:
        possible = _likely_long(table, _without_row_names(table, columns))
    if not possible:
        raise DataError(
            "a long table has index columns and a column of values. Name them with index and "
            f"value, or give another layout. The columns are {listed([c.name for c in columns])}."
        )
    if len(possible) > 1:
        raise Doubt(_WHICH_VALUES, possible)
    return possible[0] if index else _without_spare(table, possible[0])


def _likely_long(table: Table, columns: Columns) -> list[Reading]:
    designed, readings = designed_readings(table, columns), _long_readings(columns)
    stated = [each for each in designed or readings if declared(each.values, "value")]
    if len(stated or designed) == 1:
        return stated or designed
    if several := _with_several_values(table, columns):
        full = [each for each in designed if table.grid(each.index).fill == 1]
        raise _which_values(columns, several, full)
    plausible = [each for each in readings if _is_plausible(table, each)]
    return designed or _keyed(table, plausible or readings)


def _without_spare(table: Table, reading: Reading) -> Reading:
    """The reading, unless one of its modes may only describe entries that the others place."""
    index, rests = reading.index, []
    varying = tuple(column for column in index if column.size > 1)
    if len(varying) > 2 and table.grid(varying).fill < 1:
        fewer = (without(varying, column) for column in reversed(varying))
        rests += [rest for rest in fewer if table.grid(rest).is_designed]
    if len(varying) > 1:
        # What follows the values may be a unit. Measurements and names of rows are no modes.
        remarks = [c for c in index if c.size == 1 and c.position > reading.values[-1].position]
        is_long = len(table) >= _ROWS_FOR_AN_ORDER
        own = [[c] for c in varying if c.is_measured or (is_long and c.is_distinct)]
        rests += [without(index, *spare) for spare in (remarks, *own) if spare]
    if not rests:
        return reading
    readings = [*(Reading("long", rest, reading.values) for rest in rests), reading]
    samples = filter(_is_named, _sample_readings(table, (*index, *reading.values))[:1])
    raise _whether_mode(without(index, *rests[0])[-1], [*readings, *samples])


def _edges_if_nodes(table: Table, columns: Columns) -> list[Reading]:
    """The readings as edges, if two columns look like nodes and no value says "nothing here"."""
    if declared(columns, "value"):
        return []
    is_stated, found = declared(columns, "layer") or declared(columns, "weight"), []
    for reading in edge_readings(table, columns, (), None):
        pair = reading.index[0], reading.index[1]
        values = reading.values or reading.index[2:] * table.is_key(pair)
        if len(values) == 1 and values[0].holds_numbers and has_gaps(values[0]) and not is_stated:
            continue
        if not common_labels(pair):
            are_nodes = bool(is_stated) and not any(column.holds_numbers for column in columns)
        elif are_text(pair):
            are_nodes = True
        else:  # numbers overlap by nature
            grid = table.grid(reading.index)
            is_all = len(columns) <= len(reading.index) + 1 or grid.is_designed
            is_network = is_stated or len(reading.values) > 1 or len(reading.index) == 4
            are_nodes = is_all and (not loops(pair) or bool(is_network and grid.fill < 1 / 2))
        found += [reading] * are_nodes
    return found


def _edges(
    table: Table, columns: Columns, index: list[Column] | None, values: list[Column] | None
) -> Reading:
    readings = edge_readings(table, columns, index or (), values)
    if len(readings) > 1:
        raise Doubt("the columns of nodes, layers and weights are not clear", readings)
    if not readings or not 2 <= len(readings[0].index) <= 4:
        raise DataError(
            "name the two columns of nodes, and then any column of layers, with index, and any "
            f"column of weights with value. The columns are {listed([c.name for c in columns])}."
        )
    return readings[0]


def _sample_readings(table: Table, columns: Columns) -> list[Reading]:
    """With each column that may name the rows, and with none."""
    numbers = tuple(column for column in columns if column.holds_numbers)
    text = without(columns, *numbers)
    serial = [column for column in _outer(numbers) if _may_name_rows(column, numbers, text)]
    serial.sort(key=lambda column: not column.is_axis)
    readings = [Reading("samples", (name,), numbers) for name in text[:2]]
    for name in serial[:2]:
        readings.append(Reading("samples", text[:1] or (name,), without(numbers, name)))
    if len(serial) == 2:
        readings.append(Reading("samples", text[:1] or (serial[0],), without(numbers, *serial)))
    if not text:
        readings.append(Reading("samples", (), numbers))
    return [reading for reading in readings if reading.values]


def _outer(columns: Columns) -> Columns:
    """Those of a wide table that are worth a look, since labels lie at its sides."""
    return columns if len(columns) <= MOST_MODES + 1 else (*columns[:2], columns[-1])


def _may_name_rows(column: Column, numbers: Columns, text: Columns) -> bool:
    """Whether it looks unlike a measurement: in order, or of whole numbers that all differ."""
    if column.twins or np.isnan(column.rough).any():
        return False
    is_long = len(column.rough) >= _ROWS_FOR_AN_ORDER
    if column.is_axis and (is_long or column is numbers[0]):
        return True
    if text:
        return False
    if is_long and is_monotone(column.rough) and column is numbers[0]:
        return True
    has_fractions = any(other.kind is Kind.REAL for other in _outer(numbers))
    is_serial = is_long and np.ptp(column.rough / 2) < len(column.cells)
    return column.kind is Kind.WHOLE and (is_serial or has_fractions) and column.is_distinct


def _samples(
    table: Table, columns: Columns, index: list[Column] | None, values: list[Column] | None
) -> Reading:
    if len(index or ()) > 1:
        raise DataError("a table of samples has at most one index column, of row names.")
    free = without(columns, *(index or ()), *(values or ()))
    if index is None and free and free[0] is columns[0] and _names_rows(table, columns):
        index, free = [free[0]], free[1:]
    text = tuple(column for column in free if not column.holds_numbers)
    if values:
        first = [c for c in free[:1] if c is columns[0] and c.kind is Kind.WHOLE and c.is_distinct]
        return Reading(
            "samples", tuple((*first, *text)[:1] if index is None else index), tuple(values)
        )
    if not (numbers := without(free, *text)):
        table.numbers(free[-1:] or columns[-1:])  # raises at the first cell that is no number
        raise DataError(f"it has no column of numbers, only {listed([c.name for c in columns])}.")
    if index is None:
        readings = _sample_readings(table, free)
        if len(readings) > 1:
            raise Doubt("it is not clear which column names the rows", readings)
        return readings[0]
    if text:
        cause = f"it is read as samples, but has text under {listed([c.name for c in text])}"
        raise Doubt(cause, [Reading("samples", tuple(index), numbers)])
    return Reading("samples", tuple(index), numbers)


def _names_rows(table: Table, columns: Columns) -> bool:
    """Whether the first column, of numbers, is beyond doubt no variable."""
    first, *others = _outer(columns)
    if not table.has_header or not others or not first.holds_numbers:
        return False
    if not first.title:
        return True
    is_apart = len(table) >= _ROWS_FOR_AN_ORDER or all(c.kind is Kind.REAL for c in others)
    is_alone = all(column.holds_numbers for column in columns) and not any(
        column.is_axis and len(table) >= _ROWS_FOR_AN_ORDER for column in others
    )
    return first.is_axis and is_apart and is_alone
