"""pandas' ``Series`` and ``DataFrame`` as tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from invariantc.errors import DataError
from invariantc.runtime.labels import LabelledTensor
from invariantc.runtime.tables.assembly import tensor_of
from invariantc.runtime.tables.cells import shown
from invariantc.runtime.tables.columns import Column
from invariantc.runtime.tables.long import designed_readings
from invariantc.runtime.tables.reading import MOST_MODES, Options, without
from invariantc.runtime.tables.table import Table, title_of


def lists_entries(given: Any, numbers_are_a_matrix: bool) -> bool:
    """Whether it is no plain vector or matrix, but has columns or levels of coordinates."""
    if given.ndim == 1:
        return bool(given.index.nlevels > 1)
    if given.empty or any(map(pd.api.types.is_complex_dtype, given.dtypes)):
        return False
    are_numbers = all(map(pd.api.types.is_numeric_dtype, given.dtypes))
    if not are_numbers and not all(column.holds_numbers for column in _columns(given)):
        return True
    if numbers_are_a_matrix or given.shape[1] > MOST_MODES + 1:
        return False
    if given.shape[1] == 1:
        return bool(given.index.nlevels > 1)
    return bool(designed_readings(table := _table(_columns(given)), tuple(table.columns)))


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
    # Whole numbers without a name only count the rows, or did before these were filtered.
    is_count = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    levels = [] if is_count else _levels(frame.index)
    index = [_column(level.name, at, level) for at, level in enumerate(levels)]
    if len(index) > 1:
        index = [replace(c, title=c.title or f"level_{c.position}") for c in index]
    table = _table([*index, *(own := _columns(frame, len(index)))])
    is_open = options.index is None and options.layout != "edges"
    if index and is_open and all(column.holds_numbers for column in own):
        dropped = table.find(options.drop, "drop") or []
        modes, values = (without(part, *dropped) for part in (index, own))
        if len(modes) > 1 or (modes and modes[0].is_distinct):
            options = replace(
                options, index=table.spelled(modes), value=options.value or table.spelled(values)
            )
    return tensor_of(table, options)


def _levels(index: Any) -> list[Any]:
    return [index.get_level_values(level) for level in range(index.nlevels)]


def _table(columns: list[Column]) -> Table:
    return Table(columns, True, lambda row: row, "row")


def _columns(frame: Any, start: int = 0) -> list[Column]:
    return [_column(name, at, cells) for at, (name, cells) in enumerate(frame.items(), start)]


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
    elif cells.dtype.kind in "mM":
        array = cells.to_numpy()
    else:
        codes, labels = pd.factorize(cells)
        array = np.array([*map(str, labels), ""], object)[codes]
    array = array.view()
    array.flags.writeable = False  # so that the tensor is a copy
    return Column(title_of(name), position, array, ranking=ranking)
