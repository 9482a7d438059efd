"""pandas' ``Series`` and ``DataFrame`` as tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from invariantc.arrays.labels import LabelledTensor
from invariantc.arrays.tables.assembly import tensor_of
from invariantc.arrays.tables.cells import CellKind, shown
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.long import designed_readings, long_readings
from invariantc.arrays.tables.reading import MOST_MODES, Options, declared, without
from invariantc.arrays.tables.table import Table, title_of
from invariantc.errors import DataError


def lists_entries(given: Any, numbers_are_a_matrix: bool) -> bool:
    """Whether it is no plain vector or matrix, but has columns or levels of coordinates."""
    if given.ndim == 1:
        return bool(given.index.nlevels > 1)
    if given.empty or any(map(pd.api.types.is_complex_dtype, given.dtypes)):
        return False
    are_numbers = all(map(pd.api.types.is_numeric_dtype, given.dtypes))
    if not are_numbers and (text := [c for c in _columns(given) if not c.holds_numbers]):
        return given.shape[1] > 2 and any(column.duplicates and column.size > 1 for column in text)
    if numbers_are_a_matrix or given.shape[1] > MOST_MODES + 1:
        return False
    if given.shape[1] == 1:
        return bool(given.index.nlevels > 1)
    return _is_long(_table(_columns(given)))


def _is_long(table: Table) -> bool:
    """Whether all columns but one form a grid, or are codes that tell measurements apart."""
    columns = tuple(table.columns)
    return bool(designed_readings(table, columns)) or any(
        (each.values[0].is_measured or declared(each.values, "value"))
        and len(each.index) > 1
        and all(column.kind is not CellKind.REAL and column.duplicates for column in each.index)
        and table.is_key(each.index)
        for each in long_readings(columns)
    )


def read_frame(given: Any, options: Options | None = None) -> LabelledTensor | NDArray[np.float64]:
    """The tensor of a table. The levels of a ``MultiIndex`` are modes."""
    options = options or Options()
    if given.empty:
        raise DataError("it is empty.")
    if options.layout == "hyperedges":
        raise DataError("hyperedges need no reading: pass each as a list of its nodes.")
    is_series = given.ndim == 1
    frame = given.to_frame("value" if given.name is None else given.name) if is_series else given
    if frame.columns.nlevels > 1:
        rows, columns = np.divmod(np.arange(frame.size), frame.shape[1])
        levels = [*_levels(frame.index[rows]), *_levels(frame.columns[columns])]
        frame = pd.DataFrame({"value": frame.to_numpy().ravel()}, pd.MultiIndex.from_arrays(levels))
    own = _columns(frame.loc[:, [name is None or name not in frame.index.names for name in frame]])
    if not own:
        raise DataError("it has no columns beside its index.")
    index = _index_columns(frame.index, own)
    table = _table([replace(column, position=at) for at, column in enumerate([*index, *own])])
    dropped = table.find(options.drop, "drop") or []
    modes, values = (
        without(part, *dropped)
        for part in (table.columns[: len(index)], table.columns[len(index) :])
    )
    is_open = options.index is None and options.layout != "edges" and modes and values
    are_values = is_open and all(column.holds_numbers for column in values)
    if are_values and (table.is_key(modes) or len(modes) > 1 == len(values)):
        options = replace(
            options, index=table.spelled(modes), value=options.value or table.spelled(values)
        )
    return tensor_of(table, options)


def _index_columns(index: Any, own: list[Column]) -> list[Column]:
    """Its levels, unless it only numbers or names the rows of a long table."""
    levels = [_column(level.name, at, level) for at, level in enumerate(_levels(index))]
    if len(levels) > 1:
        return [replace(each, title=each.title or f"level_{each.position}") for each in levels]
    # Whole numbers without a name count the rows, or did before these were filtered or joined.
    is_count = not levels[0].title and levels[0].cells.dtype.kind == "i" and not levels[0].is_axis
    is_spare = is_count or (index.equals(pd.RangeIndex(len(index))) and not levels[0].title)
    is_spare |= (levels[0].is_distinct or not levels[0].title) and _is_long(_table(own))
    return [] if is_spare else levels


def _levels(index: Any) -> list[Any]:
    return [index.get_level_values(level) for level in range(index.nlevels)]


def _table(columns: list[Column]) -> Table:
    return Table(columns, True, lambda row: row, "row", may_list_nodes=False)


def _columns(frame: Any) -> list[Column]:
    return [_column(name, at, cells) for at, (name, cells) in enumerate(frame.items())]


def _column(name: object, position: int, given: Any) -> Column:
    """Numbers and dates keep their type, and all else is text."""
    cells, ranking = pd.Series(given.array).infer_objects(), None
    if isinstance(cells.dtype, pd.CategoricalDtype):
        if cells.cat.ordered:
            ranking = _column(name, position, cells.cat.categories).cells.tolist()
        cells = pd.Series(np.asarray(cells))
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_convert(None)
    if pd.api.types.is_complex_dtype(cells):
        raise DataError(f"{shown(name)} has complex values; only real tensors are supported.")
    if pd.api.types.is_numeric_dtype(cells):
        array = cells.to_numpy(float, na_value=np.nan) if cells.hasnans else cells.to_numpy()
        array = array.astype(np.float32) if array.dtype == np.float16 else array  # pandas' least
    elif cells.dtype.kind in "mM":
        array = cells.to_numpy()
    else:
        try:
            codes, labels = pd.factorize(cells)
        except TypeError:
            raise DataError(
                f"{shown(name)} must hold numbers or labels, not lists or arrays."
            ) from None
        array = np.array([*map(str, labels), ""], object)[codes]
    array = array.view()
    array.flags.writeable = False  # so that the tensor is a copy
    return Column(title_of(name), position, array, ranking=ranking)
