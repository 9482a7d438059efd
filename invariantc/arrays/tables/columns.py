"""A column of a table, and what can be learnt of it without going through all its cells."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import gcd, isqrt
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from invariantc.arrays.patterns import Integers
from invariantc.arrays.tables.cells import CellKind, column_kind, is_axis, rough_values
from invariantc.arrays.tables.labels import cleaned

_CELLS_FOR_A_KIND = 400  # sampled cells; a majority among so many is stable, and quick to find
_FACTORIZE_ROWS = 2**17  # per block: 1 MiB of 8-byte codes, which stays in the cache


@dataclass(eq=False, repr=False)
class Column:
    """The cells of one column.

    Attributes
    ----------
    title
        What the header has above it; empty if nothing.
    position
        Its place in the table, from 0.
    cells
        Text, as objects or as UTF-8 padded to whole words of 4 or 8 bytes; or numbers, or dates.
    spell
        Reads the column again as text, if its cells were parsed as numbers.
    ranking
        The labels in their order, if the source has one.
    """

    title: str
    position: int
    cells: NDArray[Any]
    spell: Callable[[], NDArray[Any]] | None = None
    ranking: list[Any] | None = None
    _encoded: tuple[NDArray[Any], Integers | None] | None = field(default=None, init=False)

    @property
    def name(self) -> str:
        """Its title, or else ``column1`` and so on."""
        return self.title or f"column{self.position + 1}"

    @property
    def is_text(self) -> bool:
        """Whether its cells are held as text."""
        return self.cells.dtype.kind in "OS"

    @cached_property
    def as_typed(self) -> Column:
        """The column for use as labels, in which ``1.50`` stays as it is."""
        return Column(self.title, self.position, self.spell()) if self.spell else self

    @cached_property
    def kind(self) -> CellKind:
        """What most of its cells look like."""
        if self.is_text:
            return column_kind(_texts(self._sample[:_CELLS_FOR_A_KIND]))
        if self.cells.dtype.kind not in "biuf":
            return CellKind.TEXT
        known = self._sample[self._sample == self._sample]
        return CellKind.REAL if (known != np.floor(known)).any() else CellKind.WHOLE

    @property
    def holds_numbers(self) -> bool:
        """Whether it can be a column of values."""
        return self.cells.dtype.kind in "biuf" or self.kind is not CellKind.TEXT

    @property
    def is_blank(self) -> bool:
        """Whether all its cells are empty."""
        return self.is_text and self.kind is CellKind.MISSING and self.labels.tolist() == [""]

    @cached_property
    def _sample(self) -> NDArray[Any]:
        return self.cells[_sampled_rows(len(self.cells))]

    @cached_property
    def sample(self) -> Column:
        """Some of its rows, which are the same for all columns: all, up to about 600."""
        return Column(self.title, self.position, self._sample)

    @cached_property
    def sample_codes(self) -> Integers:
        """A number for each different cell, in rows that are the same for all columns."""
        return _factorized(self._sample)[0]

    @cached_property
    def duplicates(self) -> float:
        """An estimate of how many other rows have the same cell as a given one."""
        counts, size = np.bincount(self.sample_codes), len(self._sample)
        return float(counts @ (counts - 1) / max(size * (size - 1), 1) * (len(self.cells) - 1))

    @property
    def recurs(self) -> bool:
        """Whether its cells repeat as a mode's labels do, which have 1 duplicate or more."""
        return self.duplicates >= 3 / 4

    @property
    def is_measured(self) -> bool:
        """Whether it has fractions that seldom repeat, unlike those of any mode."""
        return self.kind is CellKind.REAL and not self.recurs

    @property
    def is_distinct(self) -> bool:
        """Whether it alone tells the sampled rows apart."""
        return not self.duplicates

    @cached_property
    def first_values(self) -> NDArray[np.float64]:
        """The numbers in its first rows, with NaN for other cells."""
        cells = self.cells[: 3 * _CELLS_FOR_A_KIND]
        values = rough_values(_texts(cells)) if self.is_text else cells.astype(float)
        return np.where(np.isinf(values), np.nan, values)

    @property
    def is_axis(self) -> bool:
        """Whether its numbers step along the rows, as times, wavelengths and serial numbers do."""
        return self.kind.is_number and not self.duplicates and is_axis(self.first_values)

    @cached_property
    def cycle(self) -> tuple[int, int] | None:
        """If its labels repeat periodically: the run length of each, and their number."""
        keys = _keys(self.cells)
        run = _first(keys, lambda part: (part != keys[0]).any(axis=1))
        starts = keys[::run]
        size = _first(starts, lambda part: (part == keys[0]).all(axis=1))
        if len(keys) % (run * size) or size == len(keys) or not _is_cyclic(keys, run, size):
            return None
        return (run, size) if len(_factorized(self.cells[: run * size : run])[1]) == size else None

    def encoded(self) -> tuple[NDArray[Any], Integers | None]:
        """Its labels and, unless they cycle, its codes. Threads may do this for several columns."""
        self._encoded = self._encoded or self._encode()  # cached_property would hold a lock
        return self._encoded

    def _encode(self) -> tuple[NDArray[Any], Integers | None]:
        codes = None
        if self.cycle:
            labels = self.cells[: self.cycle[0] * self.cycle[1] : self.cycle[0]]
        else:
            codes, labels = _factorized_in_blocks(self.cells)
        if self.is_text:
            merged, labels = pd.factorize(np.array(list(map(cleaned, _texts(labels))), object))
            if len(labels) < len(merged):
                codes = merged[self._cycled() if codes is None else codes]
        return labels, codes

    @property
    def labels(self) -> NDArray[Any]:
        """Its different cells as they first appear. Text is cleaned."""
        return self.encoded()[0]

    @property
    def size(self) -> int:
        """The number of its labels."""
        return len(self.labels)

    @property
    def run(self) -> int | None:
        """The run length of each label, if the labels repeat periodically."""
        return self.cycle[0] if self.cycle and self.cycle[1] == self.size else None

    @cached_property
    def codes(self) -> Integers:
        """For each row, the position of its label."""
        return self._cycled() if (codes := self.encoded()[1]) is None else codes

    def _cycled(self) -> Integers:
        assert self.cycle
        run, size = self.cycle
        return np.tile(
            np.repeat(np.arange(size, dtype=np.int32), run), len(self.cells) // (run * size)
        )

    def digits(self) -> NDArray[np.float64] | None:
        """The values, if all cells are plain digits, and too varied to be converted by label."""
        if self.cells.dtype.kind != "S" or self.duplicates > 100:
            return None
        characters = self.cells.view(np.uint8)
        if (characters - ord("0") < 10).sum() == np.count_nonzero(characters):
            with suppress(ValueError):  # a cell is empty
                return self.cells.astype(float)
        return None

    def first_row(self, label: int) -> int:
        """Where the label with this place first appears."""
        return int(np.argmax(self.codes == label))


@lru_cache(maxsize=1)
def _sampled_rows(count: int) -> Integers:
    """A seeded sample of 20 √n rows: if every cell occurs twice, it holds some 200 pairs."""
    return np.random.default_rng(0).choice(count, min(count, 20 * isqrt(count) + 100), False)


def _texts(cells: NDArray[Any]) -> list[str]:
    texts: list[Any] = cells.tolist()
    return [cell.decode() for cell in texts] if cells.dtype.kind == "S" else texts


def _keys(cells: NDArray[Any]) -> NDArray[Any]:
    """A row for each cell, in a type that compares quickly."""
    column = cells[:, None]
    return column.view(f"u{gcd(cells.itemsize, 8)}") if cells.dtype.kind == "S" else column


def _factorized(cells: NDArray[Any]) -> tuple[Integers, NDArray[Any]]:
    """Integer codes and distinct values in order of appearance, as ``pandas.factorize``."""
    if cells.dtype.kind != "S":
        codes, labels = pd.factorize(cells, use_na_sentinel=False)
        return codes, labels
    first, *later = _keys(cells).T
    codes, words = pd.factorize(first, size_hint=2**12)
    labels = words[:, None]
    for part in filter(np.any, later):
        further, words = pd.factorize(part, size_hint=2**12)
        codes, pairs = pd.factorize(codes * len(words) + further, size_hint=2**12)
        labels = np.column_stack([labels[pairs // len(words)], words[pairs % len(words)]])
    return codes, np.ascontiguousarray(labels).view(f"S{labels.itemsize * labels.shape[1]}")[:, 0]


def _factorized_in_blocks(cells: NDArray[Any]) -> tuple[Integers, NDArray[Any]]:
    """The same in a small type, without any array that outgrows the cache."""
    parts = []
    for block in np.split(cells, range(_FACTORIZE_ROWS, len(cells), _FACTORIZE_ROWS)):
        codes, labels = _factorized(block)
        parts.append((_smallest(codes, len(labels)), labels))
    places, labels = _factorized(np.concatenate([own for _, own in parts]))
    tables = np.split(_smallest(places, len(labels)), np.cumsum([len(own) for _, own in parts]))
    return np.concatenate([table.take(codes) for (codes, _), table in zip(parts, tables)]), labels


def _smallest(codes: Integers, count: int) -> Integers:
    return codes.astype(np.min_scalar_type(-count))


def _first(keys: NDArray[Any], holds: Callable[[NDArray[Any]], Any]) -> int:
    """The first row after row 0 for which something holds, or else the number of rows."""
    start = 1
    while start < len(keys):
        if (found := holds(keys[start : 4 * start + 64])).any():
            return start + int(found.argmax())
        start = 4 * start + 64
    return len(keys)


def _is_cyclic(keys: NDArray[Any], run: int, size: int) -> bool:
    """Whether the keys are periodic, by comparisons of contiguous memory, which are fastest."""
    once = keys[: run * size].reshape(size, -1)
    width = keys.shape[1]
    if not np.array_equal(once[:, width:], once[:, :-width]):
        return False
    rounds = keys.reshape(-1, once.size)
    return bool((rounds[1:2] == rounds[0]).all() and (rounds[2:] == rounds[0]).all())
