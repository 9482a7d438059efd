"""A reading of a table, the options that choose it, and the errors for an ambiguous table."""

from collections.abc import Sequence
from dataclasses import dataclass

from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.table import Names, Table
from invariantc.errors import DataError

Columns = tuple[Column, ...]

LAYOUTS = ("long", "samples", "edges", "hyperedges")

ROLES = ("value", "weight", "layer")
"""A column with one of these names declares its role, where the structure allows several."""

MOST_MODES = 8
"""No more columns than this are taken for modes, unless they are named as the index. Few tensors
have more, and each further column multiplies the readings to test.
"""
ROWS_FOR_AN_ORDER = 6
"""So many numbers are monotone by chance once in 360 times: 2 / 6!."""


@dataclass(frozen=True)
class Options:
    """The options of :func:`invariantc.io.text.read_table` that apply to any source."""

    layout: str | None = None
    index: Names = None
    value: Names = None
    drop: Names = None
    shared: Names = None
    sort: bool = True
    exact: bool = False

    def __post_init__(self) -> None:
        if self.layout is not None and self.layout not in LAYOUTS:
            known = ", ".join(map(repr, LAYOUTS))
            raise DataError(f"layout must be one of {known}; got {self.layout!r}.")


@dataclass(frozen=True)
class Reading:
    """A layout, with the columns of labels and those of values. The others are left out."""

    layout: str
    index: tuple[Column, ...] = ()
    values: tuple[Column, ...] = ()

    @property
    def ends(self) -> tuple[Column, Column]:
        """The two columns of nodes, in the layout of edges."""
        return self.index[0], self.index[1]

    def options(self, table: Table) -> str:
        """The keyword arguments that choose this reading, as text."""
        if self.layout == "hyperedges":
            return f"layout='hyperedges', header={table.has_header}"
        index, value = table.spelled(self.index), table.spelled(self.values)
        return f"layout={self.layout!r}, index={index!r}, value={value!r}"


class AmbiguousTableError(DataError):
    """The table can be read in several ways."""


class AmbiguousReadings(Exception):
    """Candidate readings. ``assembly`` tries each, and lists those that work in an error."""

    def __init__(self, cause: str, readings: Sequence[Reading]) -> None:
        self.cause, self.readings = cause, list(dict.fromkeys(readings))


def declared(columns: Sequence[Column], *roles: str) -> Column | None:
    """The one column that is named after one of these roles, if there is one."""
    found = [column for column in columns if column.title.casefold() in roles]
    return found[0] if len(found) == 1 else None


def value_choices(numbers: Columns) -> list[Columns]:
    """The value columns to suggest if several qualify: the first few alone, then all."""
    return [*((column,) for column in numbers[:3]), numbers]


def without(columns: Sequence[Column], *others: Column | None) -> tuple[Column, ...]:
    """The columns, in their order, less some."""
    gone = set(others)
    return tuple(column for column in columns if column not in gone)
