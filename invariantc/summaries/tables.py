"""The short tables of a summary, and the long one that has a row for each position along a mode."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invariantc.errors import InvariantError
from invariantc.summaries.text import Formula, label_text, printable, shown

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 20  # about a screen of lines; to_frame has them all
_CELL_DIGITS = 4  # as in the tables of a paper

Labels = Sequence[Any] | NDArray[Any]


class Table:
    """Titled columns of one length. Those that are ``None`` are left out.

    The ``most`` rows are shown. The first ``keys`` columns hold labels, which are never rounded.

    Examples
    --------
    >>> print(*Table("parts", {"part": "ab", "size": [1.0, 1 / 3], "none": None}).lines(), sep="|")
    part    size|a          1|b     0.3333
    """

    def __init__(
        self,
        name: str,
        columns: Mapping[str, Any] | Iterable[tuple[str, Any]],
        is_titled: bool = False,
        most: int | None = _SHOWN_ROWS,
        keys: int = 0,
    ) -> None:
        pairs = columns.items() if isinstance(columns, Mapping) else columns
        self.columns = [
            (k, v if isinstance(v, np.ndarray) else list(v)) for k, v in pairs if v is not None
        ]
        self.keys = keys
        self.name, self.title, self.most = name, name if is_titled else None, most

    @classmethod
    def of_records(cls, name: str, records: Sequence[Mapping[str, Any]], **options: Any) -> Table:
        """From a mapping for each row."""
        titles = dict.fromkeys(title for record in records for title in record)
        return cls(name, {k: [record.get(k) for record in records] for k in titles}, **options)

    def visible(self) -> list[tuple[str, list[Any], bool]]:
        """Each column's title, its first cells as text or formulas, and if it holds numbers."""
        found = []
        for at, (title, values) in enumerate(self.columns):
            first = values[: self.most]
            is_number = any(isinstance(v, Number) and not isinstance(v, bool) for v in first)
            first = list(map(label_text, first)) if at < self.keys else first
            cells = [v if isinstance(v, Formula) else shown(v, _CELL_DIGITS) for v in first]
            found += [(printable(title), cells, is_number)] * any(cells)
        return found

    def remainder(self) -> str | None:
        """What is said of the rows that are not shown."""
        left = len(self.columns[0][1]) - self.most if self.most and self.columns else 0
        return f"... and {left:,} more" if left > 0 else None

    def lines(self) -> list[str]:
        """As text, with numbers aligned on the right."""
        padded = []
        for title, cells, is_number in self.visible():
            texts = [title, *map(str, cells)]
            pad, width = str.rjust if is_number else str.ljust, max(map(len, texts))
            padded.append([pad(text, width) for text in texts])
        body = ["  ".join(row).rstrip() for row in zip(*padded)]
        return [
            line
            for line in (body and self.title and printable(self.title), *body, self.remainder())
            if line
        ]

    def to_frame(self, is_indexed: bool = True) -> pd.DataFrame:
        """All rows. The first column becomes the index, unless that is not wanted."""
        import pandas as pd

        rest = self.columns[is_indexed:]
        frame = pd.DataFrame(dict(enumerate(values for _, values in rest)))
        frame.columns = [title for title, _ in rest]
        name, keys = self.columns[0]
        return (
            frame.set_axis(pd.Index(keys, name=name, tupleize_cols=False)) if is_indexed else frame
        )


def entry_table(
    name: str, axes: Sequence[tuple[str, Labels | None]], arrays: Mapping[str, Any]
) -> Table:
    """A row for each entry of arrays of one shape: its label along each axis, and its values."""
    shape = np.shape(next(iter(arrays.values())))
    places = np.indices(shape).reshape(len(shape), -1)
    keys = [(k, at if own is None else np.asarray(own)[at]) for (k, own), at in zip(axes, places)]
    values = [(title, np.ravel(each)) for title, each in arrays.items() if each is not None]
    return Table(name, [*keys, *values], keys=len(keys))


@dataclass(frozen=True)
class Positions:
    """Named columns of numbers, with an entry for each position along a mode.

    A parameter that lies along no single mode has its name in brackets instead, as ``(core)`` has.
    """

    name: str
    labels: Labels | None
    columns: Mapping[str, NDArray[Any]]

    @classmethod
    def of(cls, name: str, labels: Labels | None, columns: Mapping[str, Any]) -> Positions:
        """A matrix gives the columns ``name_0``, ``name_1`` and so on. ``None`` gives none."""
        vectors: dict[str, NDArray[Any]] = {}
        for title, values in columns.items():
            if (array := np.asarray(values)).ndim == 2:
                vectors |= {f"{title}_{k}": column for k, column in enumerate(array.T)}
            elif values is not None:
                vectors[title] = array
        return cls(name, labels, vectors)

    @classmethod
    def of_entries(
        cls, name: str, values: ArrayLike, labels: Sequence[Labels | None] = (), stem: str = ""
    ) -> Positions:
        """A row for each entry, the last index fastest, labelled by its place in each mode.

        With a ``stem``, axis 0 runs over columns of that name instead.

        Examples
        --------
        >>> core = Positions.of_entries("core", [[1, 2]], [None, "ab"])
        >>> core.name, core.labels, core.columns
        ('(core)', ['[0, a]', '[0, b]'], {'value': array([1, 2])})
        """
        array = np.asarray(values)
        shape = array.shape[bool(stem) :]
        axes = [
            [*map(label_text, range(size) if own is None else own)]
            for size, own in zip(shape, labels or [None] * len(shape))
        ]
        places = [f"[{', '.join(place)}]" for place in product(*axes)] if shape else None
        columns = {stem: array.reshape(len(array), -1).T} if stem else {"value": array.ravel()}
        return cls.of(f"({name})", places, columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def label_column(self) -> Labels:
        """The labels, or else the positions."""
        return range(len(self)) if self.labels is None else self.labels

    def to_frame(self) -> pd.DataFrame:
        """Indexed by label."""
        import pandas as pd

        index = pd.Index(self.label_column(), name=self.name, tupleize_cols=False)
        return pd.DataFrame(dict(self.columns), index)


def stacked_frame(parts: Sequence[Positions]) -> pd.DataFrame:
    """The parts one after another, each row with its mode, position and label."""
    import pandas as pd

    blocks = []
    for part in filter(len, parts):
        own = part.to_frame()
        labels = [None] * len(part) if part.labels is None else own.index.tolist()
        place = {
            "mode": part.name,
            "position": range(len(part)),
            "label": pd.Series(labels, dtype=object),
        }
        block = pd.concat([pd.DataFrame(place), own.reset_index(drop=True)], axis=1)
        blocks.append(block)
    if not blocks:
        return pd.DataFrame(columns=["mode", "position", "label"])
    frame = pd.concat(blocks, ignore_index=True)
    whole = {k for part in parts for k, values in part.columns.items() if values.dtype.kind in "iu"}
    whole -= {k for part in parts for k, values in part.columns.items() if values.dtype.kind == "f"}
    return frame.astype({k: "Int64" for k in whole if k in frame and frame[k].hasnans})


def frame_of(parts: Sequence[Positions], tables: Iterable[Table], name: object) -> pd.DataFrame:
    """The stacked parts, or else the one part or table of this name, whose brackets may be left."""
    if name is None:
        return stacked_frame(parts)
    known: list[Positions | Table] = [*parts, *tables]
    for wanted in name, f"({name})":
        if found := [each for each in known if each.name == wanted]:
            return found[0].to_frame()
    names = ", ".join(dict.fromkeys(repr(each.name) for each in known))
    raise InvariantError(f"there is no table {name!r}. Choose from {names}, or give none for all.")


def record_frame(record: Mapping[str, Any]) -> pd.DataFrame:
    """One row, so that those of several results can be concatenated."""
    import pandas as pd

    return pd.DataFrame([record])
