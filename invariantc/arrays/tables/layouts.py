"""Which layout a table has, and which of its columns hold labels and which values.

Each layout has a module, whose function gives the only reading or raises ``AmbiguousReadings``.
"""

import numpy as np

from invariantc.arrays.tables.cells import CellKind, is_count
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.edges import (
    are_text,
    choose_edges,
    common_labels,
    declares_edges,
    edge_readings,
    edges_if_nodes,
    loops,
)
from invariantc.arrays.tables.long import (
    choose_long,
    designed_readings,
    is_plausible,
    keyed,
    long_readings,
    which_values,
    with_several_values,
)
from invariantc.arrays.tables.reading import (
    MOST_MODES,
    ROLES,
    AmbiguousReadings,
    Columns,
    Options,
    Reading,
    declared,
    without,
)
from invariantc.arrays.tables.samples import (
    choose_samples,
    has_row_names,
    sample_readings,
    side_columns,
    without_row_names,
)
from invariantc.arrays.tables.table import Table
from invariantc.errors import DataError


def reading_of(table: Table, options: Options) -> Reading:
    """The reading that agrees with the options and with the table's structure."""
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
        return choose_samples(table, columns, index, values)
    if layout == "long":
        return choose_long(table, columns, index, values)
    if layout == "edges":
        return choose_edges(table, without_row_names(table, columns, named), index, values)
    return _any_layout(table, columns)


def _numbers_rows(table: Table, column: Column) -> bool:
    """R and pandas write the numbers of the rows first, without a name."""
    return (
        table.has_header
        and not column.title
        and column.kind.is_number
        and is_count(column.first_values)
    )


def _holds_remarks(columns: Columns) -> bool:
    """Whether the last one follows the numbers with text that is all the same, or mostly blank."""
    if len(columns) < 4 or not (last := columns[-1]).title or declared([last], *ROLES):
        return False
    if last.holds_numbers or not last.is_text or not columns[-2].holds_numbers:
        return False
    return last.size == 1 or bool(np.mean((last.labels == "")[last.codes]) >= 1 / 2)


def _any_layout(table: Table, columns: Columns) -> Reading:
    text = [column for column in columns if not column.holds_numbers]
    entries = without_row_names(table, columns)
    designed = designed_readings(table, entries)
    if designed and table.grid(designed[0].index).fill == 1:
        return choose_long(table, entries, None, None)
    others = [
        each for each in sample_readings(table, columns) if len(text) < 2 or has_row_names(each)
    ]
    if all(column.kind is not CellKind.REAL for column in side_columns(columns)):
        others += [Reading("hyperedges")] * (
            table.may_list_nodes and len(text) in (0, len(columns))
        )
    if edges := edges_if_nodes(table, entries):
        pair = edges[0].ends
        is_clear = len(edges) == 1 and (are_text(pair) or not loops(pair))
        is_bare = len(text) == len(entries) == 3 and _has_own_labels(edges[0].index)
        if is_clear and (declares_edges(entries) or is_bare):
            return edges[0]
        longs = designed or keyed(table, long_readings(entries))
        longs = longs if len(longs) == 1 else with_several_values(table, entries)[-1:] or longs
        raise AmbiguousReadings("it may list the edges of a network", [*edges, *longs[:2], *others])
    if designed:
        return choose_long(table, entries, None, None)
    if several := with_several_values(table, entries):
        raise which_values(entries, several, others)
    possible = [each for each in long_readings(entries) if is_plausible(table, each)]
    if len(entries) < 3 and any(column.kind is not CellKind.WHOLE for column in entries):
        possible = []  # a vector is no tensor, but two whole numbers may be an edge
    if any(declared(each.values, "value") for each in possible) or (possible and len(text) > 1):
        return choose_long(table, entries, None, None)
    has_names = text[0].is_distinct if text else columns[0].is_axis
    is_matrix = has_names or not (possible or text or _may_be_padded(columns))
    if is_matrix and len(text) < len(columns):
        return choose_samples(table, columns, None, None)
    edges = edge_readings(table, entries, (), None)[: 2 * (len(entries) <= MOST_MODES)]
    edges = [each for each in edges if common_labels(each.ends)]
    raise AmbiguousReadings("its layout is not clear", [*keyed(table, possible), *others, *edges])


def _has_own_labels(index: Columns) -> bool:
    """Whether the last column shares none with the others, as the nodes of hyperedges would."""
    return all(set(index[-1].labels).isdisjoint(column.labels) for column in index[:-1])


def _may_be_padded(columns: Columns) -> bool:
    """Whether it may list numbered nodes, with blanks after those of the shorter rows."""
    if any(column.kind is not CellKind.WHOLE for column in (columns[0], columns[-1])):
        return False
    blanks = np.isnan([column.first_values for column in columns])
    return bool(blanks[-1].mean() > 1 / 4 and (blanks[1:] >= blanks[:-1]).all())
