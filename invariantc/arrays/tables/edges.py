"""Columns that name the nodes of a network, and the readings of a table as its edges."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from invariantc.arrays.tables.cells import CellKind, listed
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.grid import SIGNIFICANT_COLLISIONS
from invariantc.arrays.tables.reading import (
    MOST_MODES,
    AmbiguousReadings,
    Columns,
    Reading,
    declared,
    value_choices,
    without,
)
from invariantc.arrays.tables.table import Table
from invariantc.errors import DataError

Pair = tuple[Column, Column]


def choose_edges(
    table: Table, columns: Columns, index: list[Column] | None, values: list[Column] | None
) -> Reading:
    """The one reading as edges that the options and the structure leave."""
    readings = edge_readings(table, columns, index or (), values)
    if len(readings) > 1:
        raise AmbiguousReadings("the columns of nodes, layers and weights are not clear", readings)
    if not readings or not 2 <= len(readings[0].index) <= 4:
        raise DataError(
            "name the two columns of nodes, and then any column of layers, with index, and any "
            f"column of weights with value. The columns are {listed([c.name for c in columns])}."
        )
    return readings[0]


def declares_edges(columns: Columns) -> bool:
    """Whether a column is named ``layer`` or ``weight``, as only in a list of edges."""
    return bool(declared(columns, "layer") or declared(columns, "weight"))


def edges_if_nodes(table: Table, columns: Columns) -> list[Reading]:
    """The readings as edges, if two columns look like nodes and no weight is zero or blank."""
    if declared(columns, "value"):
        return []
    is_stated, found = declares_edges(columns), []
    for reading in edge_readings(table, columns, (), None):
        pair = reading.ends
        values = reading.values or reading.index[2:] * table.is_key(pair)
        if len(values) == 1 and values[0].holds_numbers and _has_gaps(values[0]) and not is_stated:
            continue
        if not common_labels(pair):
            are_nodes = is_stated and not any(column.holds_numbers for column in columns)
        elif are_text(pair):
            are_nodes = True
        else:  # numbers overlap by nature
            grid = table.grid(reading.index)
            is_all = len(columns) <= len(reading.index) + 1 or grid.is_designed
            is_network = is_stated or len(reading.values) > 1 or len(reading.index) == 4
            are_nodes = is_all and (not loops(pair) or bool(is_network and grid.fill < 1 / 2))
        found += [reading] * are_nodes
    return found


def common_labels(pair: Pair) -> int:
    """How many labels they share, if that is half of the shorter list or more; otherwise 0."""
    first, second = (column.as_typed for column in pair)
    count = len(set(first.labels.tolist()).intersection(second.labels.tolist()))
    return count if 2 * count >= min(first.size, second.size) else 0


def loops(pair: Pair) -> float:
    """The fraction of sampled rows that are self-loops."""
    first, second = (column.as_typed.sample for column in pair)
    places = pd.Index(second.labels).get_indexer(first.labels)
    return float(np.mean(places[first.codes] == second.codes))


def are_text(pair: Pair) -> bool:
    """Whether both columns are text, for which common labels are evidence of common nodes."""
    return not any(column.holds_numbers for column in pair)


def node_pairs(columns: Sequence[Column]) -> list[Pair]:
    """The pairs that may be the two ends of edges. If one stands out, it is alone."""
    labels = [column for column in columns if column.kind is not CellKind.REAL][:MOST_MODES]
    if len(labels) == 2:
        return [(labels[0], labels[1])]
    common = {pair: count for pair in combinations(labels, 2) if (count := common_labels(pair))}
    pairs = sorted(common, key=lambda pair: (-are_text(pair), -common[pair]))
    if len(pairs) > 1:
        first, second = pairs[:2]
        is_clear = are_text(first) > are_text(second) or common[first] >= 3 * common[second] + 3
        if is_clear or [pair for pair in pairs if not loops(pair)] == [first]:
            return [first]
    return pairs


def edge_readings(
    table: Table,
    columns: Sequence[Column],
    index: Sequence[Column],
    values: Sequence[Column] | None,
) -> list[Reading]:
    """Each way to find two columns of nodes, and perhaps layers and weights, among these."""
    free = without(columns, *index, *(values or ()))
    if index:
        return _with_weights(table, tuple(index), free, values)
    if is_extended(free):
        return _with_weights(table, (free[0], free[2], free[1], free[3]), free[4:], values)
    layer = declared(free, "layer")
    ends = without(free, layer, declared(free, "weight", "value"))
    pairs = node_pairs(ends) or node_pairs(ends[:2])
    return [
        reading
        for pair in pairs
        for layers in ([(layer,)] if layer else _layers(table, pair, without(free, *pair), values))
        for reading in _with_weights(table, (*pair, *layers), without(free, *pair, *layers), values)
    ]


def is_extended(columns: Sequence[Column]) -> bool:
    """Whether they are muxViz's node, layer, node, layer and weight, mostly within layers."""
    if len(columns) not in (4, 5) or any(column.kind is CellKind.REAL for column in columns[:4]):
        return False
    nodes, layers = (columns[0], columns[2]), (columns[1], columns[3])
    if not common_labels(nodes) or not common_labels(layers) or loops(nodes) == 1:
        return False
    by_chance = 1 / max(column.size for column in layers)
    is_beyond_chance = (loops(layers) - by_chance) * len(columns[0].cells) >= SIGNIFICANT_COLLISIONS
    return loops(layers) >= 1 / 3 and (len(columns) == 5 or is_beyond_chance)


def _layers(
    table: Table, pair: Pair, rest: Sequence[Column], values: Sequence[Column] | None
) -> list[tuple[Column, ...]]:
    """The columns that may hold the layers, and an empty tuple if there may be none."""
    numbers = [column for column in rest if column.holds_numbers]
    if len(values or ()) > 1 or (_are_layers(numbers) and table.is_key(pair)):
        return [()]
    rest = without(rest, declared(rest, "weight", "value"))
    possible = [c for c in rest[:MOST_MODES] if not c.is_measured and table.is_key((*pair, c))]
    if text := [column for column in possible if not column.holds_numbers]:
        return [(column,) for column in [c for c in text if c.size > 1] or text]
    layers: list[tuple[Column, ...]] = [(column,) for column in possible if column.size > 1]
    if table.is_key(pair):
        return [(), *layers]
    # If no column removes the repeats, the likeliest one is tried, so that the error names them.
    return layers or [tuple(column for column in rest if not column.is_measured)[:1]]


def _with_weights(
    table: Table, index: tuple[Column, ...], rest: Sequence[Column], values: Sequence[Column] | None
) -> list[Reading]:
    numbers = tuple(column for column in rest if column.holds_numbers)
    if values is None and (weight := declared(numbers, "weight", "value")):
        values = [weight]
    if values is not None:
        return [Reading("edges", index, tuple(values))]
    if len(numbers) < 2 or (len(index) == 2 and _are_layers(numbers)):
        return [Reading("edges", index, numbers)]
    # Several columns of weights are layers, so they cannot go with a column of layers.
    choices = [each for each in value_choices(numbers) if len(each) == 1 or len(index) == 2]
    return [Reading("edges", index, choice) for choice in (*choices, ())]


def _are_layers(columns: Sequence[Column]) -> bool:
    """Whether each has the weights of one layer, and so zeros or blanks for the other edges."""
    return len(columns) > 1 and all(_has_gaps(column) for column in columns)


def _has_gaps(column: Column) -> bool:
    """Whether its first rows write out a zero or a missing value."""
    return not (np.abs(column.first_values) > 0).all()
