"""The tensor that a reading of a table gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from invariantc.arrays.blocks import Floats
from invariantc.arrays.labels import LabelledTensor
from invariantc.arrays.patterns import Integers, Pattern
from invariantc.arrays.sparse import SparseTensor
from invariantc.arrays.tables.cells import listed, shown
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.edges import are_text, common_labels, loops
from invariantc.arrays.tables.grid import Grid, first_repeat, grouped
from invariantc.arrays.tables.labels import (
    as_array,
    cleaned,
    fuzzy_key,
    in_order,
    is_total,
    refuse_alike,
)
from invariantc.arrays.tables.layouts import reading_of
from invariantc.arrays.tables.reading import (
    AmbiguousReadings,
    AmbiguousTableError,
    Options,
    Reading,
    without,
)
from invariantc.arrays.tables.table import Table
from invariantc.errors import DataError

MOST_DENSE_MODES = 32  # the limit of NumPy 1, and still that of some functions in NumPy 2

_ALWAYS_DENSE = 2**22  # entries (32 MiB); so small an array is never worth storing sparsely
_DENSE_ENTRIES_PER_ROW = 16  # up to here an array takes only a few times the table's own memory
_MOST_SUGGESTIONS = 4  # of each layout; each is assembled in full before it is shown


def tensor_of(table: Table, options: Options) -> LabelledTensor | Floats:
    """The tensor of the table's only reading. If it has several, the error lists them."""
    try:
        return assembled(table, reading_of(table, options), options)
    except AmbiguousReadings as ambiguity:
        raise _ambiguity_error(table, ambiguity, options) from None


def _ambiguity_error(table: Table, ambiguity: AmbiguousReadings, options: Options) -> DataError:
    lines, failures, tried = [], [], Counter[str]()
    for reading in ambiguity.readings:
        tried[reading.layout] += 1
        if tried[reading.layout] > _MOST_SUGGESTIONS:
            continue
        try:
            lines.append(_suggestion(table, reading, options))
        except DataError as failure:
            failures.append((reading, failure))
    if failures and not lines:
        return failures[0][1]
    if not lines:
        names = listed([column.name for column in table.columns])
        return DataError(
            f"{ambiguity.cause}. Give layout, index and value. The columns are {names}."
        )
    text = f"{ambiguity.cause}. Give the options of one reading:{''.join(lines)}"
    if failures and failures[0][0] is ambiguity.readings[0]:
        text += f"\nIt has no {failures[0][0].layout} layout as it stands: {failures[0][1]}"
    return AmbiguousTableError(text)


def _suggestion(table: Table, reading: Reading, options: Options) -> str:
    """The options that choose a reading, and what they give."""
    choice, result = reading.options(table), "the nodes of a hyperedge in each row"
    if reading.layout != "hyperedges":
        try:
            tensor = assembled(table, reading, options)
        except AmbiguousTableError:
            choice += ", shared=''"
            tensor = assembled(table, reading, replace(options, shared=""))
        absent = {"long": ", absent entries missing", "edges": ", absent entries zero"}
        result = " x ".join(map(str, tensor.shape)) + absent.get(reading.layout, "")
    return f"\n  {choice}  # {result}"


def assembled(table: Table, reading: Reading, options: Options) -> LabelledTensor | Floats:
    """The tensor, which says how it was read. Samples without any names are a plain array."""
    if options.shared and reading.layout != "long":
        raise DataError(f"shared is for long tables, but the layout is {reading.layout!r}.")
    values = table.numbers(reading.values) if reading.values else np.ones((len(table), 1))
    if np.isnan(values[0]).all() and np.isnan(values).all():
        raise DataError("all its values are missing.")
    build = {"samples": _samples, "long": _long, "edges": _edges}[reading.layout]
    tensor = build(table, reading, values, options)
    if not tensor.coords:
        return np.asarray(tensor.data)
    dropped = without(table.columns, *reading.index, *reading.values)
    remarks = [*tensor.reading, *[f"dropped {_names(dropped)}"] * bool(dropped), *table.skipped]
    return replace(tensor, reading=tuple(remarks))


def _names(columns: Sequence[Column]) -> str:
    if len(columns) > 4:
        return f"{len(columns)} columns, {shown(columns[0].name)} to {shown(columns[-1].name)}"
    return listed([column.name for column in columns])


@dataclass(frozen=True)
class _Mode:
    """A mode's sorted labels, and the position among them of each label of its column."""

    name: str
    labels: NDArray[Any]
    positions: Integers
    is_chronological: bool = True


def _samples(table: Table, reading: Reading, values: Floats, options: Options) -> LabelledTensor:
    """A matrix whose rows keep their order."""
    rows = next((column.title for column in reading.index if column.title), "sample")
    columns, coords = _value_mode(reading.values, [rows]), {}
    for column in (each.as_typed for each in reading.index):
        if not options.exact:
            _refuse_total(table, column)
        coords[rows] = _as_array(column.labels)[column.codes]
    if table.has_header:
        coords[columns.name] = columns.labels
    remarks = f"values from {_names(reading.values)}"
    missing = int(np.count_nonzero(np.isnan(values)))
    return LabelledTensor(
        np.require(values, None, ["C", "W"]), (rows, columns.name), coords, missing, (remarks,)
    )


def _value_mode(values: Sequence[Column], taken: Sequence[str]) -> _Mode:
    """The mode that runs across several columns of values."""
    name = next(
        name for name in ("column", "variable", "_".join([*taken, ""])) if name not in taken
    )
    return _Mode(name, as_array([cleaned(c.name) for c in values]), np.arange(len(values)))


def _long(table: Table, reading: Reading, values: Floats, options: Options) -> LabelledTensor:
    """A tensor in which absent entries are missing."""
    grid = _checked_grid(table, reading.index)
    table.check_end(grid)
    if (shared := table.find(options.shared, "shared")) is None:
        groups = _shared_by_structure(table, reading.index)
    elif set(shared) <= set(reading.index):
        groups = [[reading.index.index(column) for column in shared]]
    else:
        raise DataError("shared must name index columns.")
    modes = _modes(table, grid, groups, options)
    modes.append(_value_mode(reading.values, [mode.name for mode in modes]))
    size, known = prod(len(mode.labels) for mode in modes), ~np.isnan(values)
    room = max(_ALWAYS_DENSE, _DENSE_ENTRIES_PER_ROW * values.size)
    is_dense = size <= room and len(modes) <= MOST_DENSE_MODES
    data = _dense(grid, modes, values) if is_dense else _sparse(grid, modes, values, known)
    remarks = f"values from {_names(reading.values)}"
    return _labelled(data, modes, size - int(np.count_nonzero(known)), remarks)


def _edges(table: Table, reading: Reading, values: Floats, options: Options) -> LabelledTensor:
    """Nodes × nodes × layers, in which absent entries are zeros."""
    is_layered = values.shape[1] > 1  # then a blank says that the edge is not in that layer
    if not is_layered and (unknown := np.isnan(values)).any():
        place = table.place(int(unknown.argmax()))
        raise DataError(f"{place} has no weight. Give one, or delete the {table.row_word}.")
    grid = _checked_grid(table, reading.index)
    modes = _modes(table, grid, [[0, 1], [2, 3]][: len(reading.index) // 2], options)
    kept = np.abs(values) > 0 if is_layered else np.ones(values.shape, bool)
    remarks = ["edges", f"weights from {_names(reading.values)}" if reading.values else "weights 1"]
    if len(reading.index) == 4:
        source, target, layer, other = (m.positions[c.codes] for m, c in zip(modes, grid.columns))
        if not ((layer != other) & (source != target)).any():  # a multiplex
            kept &= (layer == other)[:, None]
            couplings = np.count_nonzero(layer != other)
            remarks += [f"dropped {couplings} couplings of a node to itself"] * bool(couplings)
            grid, modes = table.grid(grid.columns[:3]), modes[:3]
    modes.append(_value_mode(reading.values or reading.index[:1], [mode.name for mode in modes]))
    return _labelled(_sparse(grid, modes, values, kept), modes, 0, *remarks)


def _checked_grid(table: Table, index: Sequence[Column]) -> Grid:
    if len({column.name for column in index}) < len(index):
        raise DataError(f"the index columns need different names: {_names(index)}.")
    grid = table.grid(column.as_typed for column in index)
    for column, _ in zip(grid.columns, grid.shape):  # the shape encodes them all, in threads
        if (blank := column.labels == "" if column.is_text else pd.isna(column.labels)).any():
            raise DataError(
                f"{table.place(column.first_row(int(blank.argmax())), column)} has no label. Fill "
                "it in, delete a row of totals or notes, or leave the column out with drop."
            )
    if not grid.is_key and (pair := first_repeat(grid.pattern)) is not None:
        labels = [column.labels[column.codes[pair[0]]] for column in grid.columns]
        raise DataError(
            f"{table.row_word}s {table.numbering(pair[0])} and {table.numbering(pair[1])} both "
            f"have the coordinates {listed(labels)}. Give each entry once: add up or average its "
            "values."
        )
    return grid


def _shared_by_structure(table: Table, index: Sequence[Column]) -> list[list[int]]:
    """The groups of modes whose labels come from one set, such as origins and destinations."""
    groups = [[at] for at in range(len(index))]
    if table.grid(column.as_typed for column in index).fill == 1:
        return groups
    for first, second in combinations(range(len(index)), 2):
        pair = index[first].as_typed, index[second].as_typed
        common, grid = common_labels(pair), table.grid(pair)
        if not common or groups[first] is groups[second]:
            continue
        is_same = common == max(grid.shape)
        if not are_text(pair) and (is_same or loops(pair)):
            continue
        if not is_same and grid.occupied == prod(grid.shape):
            continue
        if not is_same and not (are_text(pair) and common > 1 and not loops(pair)):
            names = table.spelled([index[first], index[second]])
            raise AmbiguousTableError(
                f"{_names(pair)} have some labels in common. Give shared={names!r} for one list of "
                "labels along both modes, or shared='' for a list each."
            )
        joined = groups[first] + groups[second]
        groups = [joined if at in joined else group for at, group in enumerate(groups)]
    return [group for at, group in enumerate(groups) if group[0] == at]


def _modes(table: Table, grid: Grid, shared: list[list[int]], options: Options) -> list[_Mode]:
    """With the labels in order, and one list of them for each group of ``shared`` modes."""
    alone = [[at] for at in range(len(grid.columns)) if not any(at in group for group in shared)]
    modes = {}
    for group in filter(None, shared + alone):
        columns = [grid.columns[at] for at in group]
        labels, is_chronological = _ordered(columns, options.sort)
        array = _as_array(labels)
        if not options.exact and array.dtype.kind in "OU":
            _refuse_typos(table, grid, columns, labels.tolist())
        for at, column in zip(group, columns):
            positions = pd.Index(labels).get_indexer(column.labels)
            modes[at] = _Mode(column.name, array, positions, is_chronological)
    return [modes[at] for at in sorted(modes)]


def _ordered(columns: list[Column], sort: bool) -> tuple[NDArray[Any], bool]:
    if len({column.is_text for column in columns}) > 1:
        raise DataError(f"{_names(columns)} share their labels, so they need one type.")
    labels: NDArray[Any] = pd.unique(np.concatenate([column.labels for column in columns]))
    if not sort:
        return labels, True
    ranking = pd.Index(columns[0].ranking or [], dtype=object).get_indexer(labels)
    if (ranking >= 0).all():
        return labels[np.argsort(ranking)], True
    if labels.dtype != object:
        return np.sort(labels), True
    ordered, is_chronological = in_order(labels.tolist())
    return np.array(ordered, object), is_chronological


def _as_array(labels: NDArray[Any]) -> NDArray[Any]:
    return as_array(labels.tolist()) if labels.dtype == object else labels


def _refuse_total(table: Table, column: Column) -> None:
    if is_total(label := column.labels[-1]) and column.first_row(column.size - 1) == len(table) - 1:
        raise DataError(
            f"{table.place(len(table) - 1)}, {shown(label)}, seems to sum up the others. Delete "
            "it, or give exact=True to read it as data."
        )


def _refuse_typos(table: Table, grid: Grid, columns: list[Column], labels: list[str]) -> None:
    """Raise at a last row of totals, and at a label that seems to be another one, mistyped."""

    def place_of(label: str) -> str:
        users = ((column, np.flatnonzero(column.labels == label)) for column in columns)
        return table.place(min(column.first_row(at[0]) for column, at in users if len(at)))

    for column in columns:
        _refuse_total(table, column)
    if len(set(map(fuzzy_key, labels))) == len(labels):
        return
    # If two of them occur with the same other coordinates, such differences are meant.
    merged = [
        pd.factorize(np.array(list(map(fuzzy_key, c.labels)), object))[0][c.codes]
        if c in columns
        else c.codes
        for c in grid.columns
    ]
    if first_repeat(Pattern(merged, grid.shape, grid.count)) is None:
        refuse_alike(labels, place_of)


def _dense(grid: Grid, modes: list[_Mode], values: Floats) -> Floats:
    positions, shape = [m.positions for m in modes[:-1]], [len(m.labels) for m in modes[:-1]]
    parts = [grid.filled(column, positions, shape) for column in values.T]
    return np.stack(parts, -1) if parts[1:] else np.require(parts[0], None, ["C", "W"])


def _sparse(grid: Grid, modes: list[_Mode], values: Floats, kept: NDArray[np.bool]) -> SparseTensor:
    """Sorted, so that not even rounding depends on the order of the rows."""
    rows, across = np.nonzero(kept)
    columns = [mode.positions[column.codes[rows]] for mode, column in zip(modes, grid.columns)]
    columns += [across] * (values.shape[1] > 1)
    pattern = Pattern(columns, [len(mode.labels) for mode in modes[: len(columns)]], len(rows))
    order = grouped(pattern).order
    return SparseTensor.on(pattern.along(range(len(columns)), order), values[kept][order])


def _labelled(
    data: Floats | SparseTensor, modes: list[_Mode], missing: int, *remarks: str
) -> LabelledTensor:
    """The last mode, across the columns of values, is there only if they are several."""
    modes = modes[: len(data.shape)]
    coords = {mode.name: mode.labels for mode in modes}
    unordered = tuple(mode.name for mode in modes if not mode.is_chronological)
    return LabelledTensor(data, tuple(coords), coords, missing, remarks, unordered)
