"""A table: its columns by name, the places of its rows, and its values as numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.tables.cells import OTHER_MARK, listed, shown, values_of
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.grid import Grid
from invariantc.errors import DataError

Names = str | Iterable[object] | None

_IS_UNNAMED = re.compile(r"[#\s]*|Unnamed: \d+|\.\.\.\d+").fullmatch  # the last two: pandas, readr


class NotANumberError(DataError):
    """A cell in a column of values holds no finite number."""


def title_of(cell: object) -> str:
    """The name that a header's cell gives to its column; empty if it gives none."""
    return "" if cell is None or _IS_UNNAMED(str(cell)) else str(cell).strip()


@dataclass(eq=False)
class Table:
    """Columns of one length.

    Attributes
    ----------
    numbering, row_word
        What messages call a row, given its position: ``line 7``, say.
    marks
        The decimal marks that numbers may have. Of two, the first is usual in such a file.
    skipped
        In words, what the source has beside the table.
    check_end
        Given the coordinates of the entries, raises if the source seems to break off.
    may_list_nodes
        Whether its rows can also be read as hyperedges.
    """

    columns: list[Column]
    has_header: bool
    numbering: Callable[[int], object]
    row_word: str = "line"
    marks: str = ".,"
    skipped: list[str] = field(default_factory=list)
    check_end: Callable[[Grid], None] = lambda grid: None
    may_list_nodes: bool = True
    _grids: dict[tuple[Column, ...], Grid] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def grid(self, columns: Iterable[Column]) -> Grid:
        """The coordinates that these columns give to the rows."""
        key = tuple(columns)
        return self._grids.setdefault(key, Grid(key, len(self)))

    def is_key(self, columns: Iterable[Column]) -> bool:
        """Whether these columns together tell the rows apart."""
        return self.grid(sorted(columns, key=lambda column: column.position)).is_key

    def place(self, row: int, column: Column | None = None) -> str:
        """The location of a row or a cell, for a message."""
        place = f"{self.row_word} {self.numbering(row)}"
        return f"{place}, column {shown(column.name)}," if column else place

    def find(self, names: Names, option: str) -> list[Column] | None:
        """Columns by their names, in a list or with commas. ``a:c`` is those from a to c."""
        if names is None:
            return None
        if isinstance(names, str):
            names = [names] if self._called(names) else names.split(",")
        found: list[Column] = []
        for name in filter(str.strip, map(str, names if isinstance(names, Iterable) else [names])):
            ends = [self._called(end) for end in name.split(":")]
            if len(matches := self._called(name)) == 1:
                found += matches
            elif list(map(len, ends)) == [1, 1] and ends[0][0].position < ends[1][0].position:
                first, last = (self.columns.index(end) for (end,) in ends)
                found += self.columns[first : last + 1]
            else:
                raise DataError(
                    f"{option} must name columns, each of which is there once, but it has "
                    f"{shown(name)}. The columns are {listed([c.name for c in self.columns])}."
                )
        return found

    def spelled(self, columns: Sequence[Column]) -> str:
        """The text for which :meth:`find` gives these columns."""
        names = [
            column.name
            if self._called(column.name) == [column] and not re.search("[,:]", column.name)
            else f"column{column.position + 1}"
            for column in columns
        ]
        if len(columns) > 4:
            start = self.columns.index(columns[0])
            if self.columns[start : start + len(columns)] == list(columns):
                return f"{names[0]}:{names[-1]}"
        return ",".join(names)

    @cached_property
    def _by_name(self) -> list[dict[str, list[Column]]]:
        """As written, in any letter case, and by position."""
        tables: list[dict[str, list[Column]]] = [{}, {}, {}]
        for column in self.columns:
            keys = column.name, column.name.casefold(), f"column{column.position + 1}"
            for table, key in zip(tables, keys):
                table.setdefault(key, []).append(column)
        return tables

    def _called(self, name: str) -> list[Column]:
        exact, folded, by_position = self._by_name
        key = name.strip().casefold()
        return exact.get(name.strip()) or folded.get(key) or by_position.get(key, [])

    def numbers(self, columns: Sequence[Column]) -> NDArray[np.float64]:
        """A matrix of the values in these columns, with NaN for the missing ones."""
        ready = {c: c.digits() if c.is_text else c.cells for c in columns}
        parsed = self._parsed([column for column in columns if ready[column] is None])
        for column in columns:
            if not column.is_text and not column.holds_numbers:
                raise self._no_number(column, 0)
        parts = [
            parsed[c][c.codes] if c in parsed else np.asarray(ready[c], float) for c in columns
        ]
        matrix = parts[0][:, None] if len(parts) == 1 else np.array(parts).T
        if (wrong := np.isinf(matrix)).any():
            row, at = np.argwhere(wrong)[0]
            raise self._no_number(columns[at], row)
        return matrix

    def _parsed(self, columns: list[Column]) -> dict[Column, NDArray[np.float64]]:
        """The value of each label, with the one decimal mark that reads them all."""
        labels = [label for column in columns for label in column.labels]
        ends = np.cumsum([column.size for column in columns], dtype=int)

        def cell(at: int | np.intp) -> str:
            column = columns[which := int(np.searchsorted(ends, at, "right"))]
            row = column.first_row(int(at - ends[which]) + column.size)
            return f"{self.place(row, column)} has {shown(labels[at])}"

        usual, other = self.marks[0], OTHER_MARK[self.marks[0]]
        values = values_of(labels, usual)
        if other in self.marks and other in "".join(labels):
            other_values = values_of(labels, other)
            fails, other_fails = np.isinf(values), np.isinf(other_values)
            if (fails > other_fails).any() and (other_fails > fails).any():
                raise DataError(
                    f"{cell(np.argmax(other_fails > fails))} and "
                    f"{cell(np.argmax(fails > other_fails))}, so decimals follow both a point and "
                    "a comma. Write them all one way."
                )
            if not fails.any() and not other_fails.any():
                raise DataError(
                    f"{cell(next(at for at, label in enumerate(labels) if other in label))}, where "
                    f"{other!r} may mark decimals or thousands. Give decimal={other!r} for the "
                    f"first, or decimal={usual!r} for the second."
                )
            values = other_values if (fails > other_fails).any() else values
        return dict(zip(columns, np.split(values, ends[:-1])))

    def _no_number(self, column: Column, row: int) -> DataError:
        cell = str(column.as_typed.labels[column.as_typed.codes[row]])
        has_other_mark = len(self.marks) == 1 and OTHER_MARK[self.marks] in cell
        return NotANumberError(
            f"{self.place(row, column)} has {shown(cell)}, which is not a finite number"
            + f" with the decimal mark {self.marks!r}" * has_other_mark
            + ". Write a plain number, or nothing or NA for a missing one. If the column holds "
            "labels, or if you do not want it, choose the columns with index and value."
        )
