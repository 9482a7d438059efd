"""The coordinates that some columns give to the rows of a table."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.patterns import Groups, Integers, Pattern
from invariantc.arrays.system.threads import BLAS
from invariantc.arrays.tables.columns import Column

SIGNIFICANT_COLLISIONS = 5
"""If chance predicts this many collisions, seeing none has probability e⁻⁵ < 1%."""

_SCATTER_ROWS = 2**16  # per block: half a MiB of flat positions, which stays in the cache
_SLOTS_PER_ROW = 16  # up to here, marking every place of the grid is cheaper than sorting


class Grid:
    """The rows of a table as cells of the Cartesian product of some columns' labels."""

    def __init__(self, columns: tuple[Column, ...], count: int) -> None:
        self.columns, self.count = columns, count

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of labels in each column."""
        return tuple(len(labels) for labels, _ in self._map(Column.encoded, self.columns))

    @property
    def fill(self) -> float:
        """The number of rows per cell."""
        return self.count / prod(self.shape)

    @cached_property
    def nesting(self) -> list[int] | None:
        """The columns from the slowest to the fastest, if the rows go through the grid in turn."""
        if self.count != prod(self.shape) or not all(column.run for column in self.columns):
            return None
        axes = sorted(range(len(self.columns)), key=lambda axis: -(self.columns[axis].run or 0))
        run = self.count
        for column in (self.columns[axis] for axis in axes):
            run //= column.size
            if column.size > 1 and column.run != run:
                return None
        return axes

    @cached_property
    def pattern(self) -> Pattern:
        """The coordinates of the rows."""
        return Pattern([column.codes for column in self.columns], self.shape, self.count)

    def _place(self, work: Callable[[slice, Integers], None], offsets: Sequence[Integers]) -> None:
        """Hand each block of rows, which stays in the cache, to ``work`` with their flat places."""
        columns = self.pattern.columns

        def place(rows: slice) -> None:
            places = offsets[0].take(columns[0][rows])
            for own, codes in zip(offsets[1:], columns[1:]):
                places += own.take(codes[rows])
            work(rows, places)

        self._map(
            place, [slice(at, at + _SCATTER_ROWS) for at in range(0, self.count, _SCATTER_ROWS)]
        )

    def _map(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        if self.count <= _SCATTER_ROWS:
            return list(map(work, tasks))
        with ThreadPoolExecutor(BLAS.threads()) as pool:
            return list(pool.map(work, tasks))

    @cached_property
    def occupied(self) -> int:
        """The number of cells that have a row."""
        if self.nesting is not None:
            return self.count
        if prod(self.shape) > _SLOTS_PER_ROW * self.count:
            return grouped(self.pattern).count
        is_taken = np.zeros(prod(self.shape), bool)
        offsets = _offsets(list(map(np.arange, self.shape)), self.shape)
        self._place(lambda _, places: is_taken.__setitem__(places, True), offsets)
        return int(np.count_nonzero(is_taken))

    @cached_property
    def is_key(self) -> bool:
        """Whether no two rows have the same coordinates."""
        codes = [column.sample_codes for column in self.columns]
        sample = Pattern(codes, [len(codes[0])] * len(codes), len(codes[0]))
        return grouped(sample).count == sample.count and self.occupied == self.count

    @property
    def is_designed(self) -> bool:
        """Whether the columns form a factorial design: a key, where chance would collide."""
        if any(not column.duplicates for column in self.columns) or not self.is_key:
            return False
        # Measurements can repeat one value, such as zero, but most labels of a mode repeat.
        if sum(size > 1 for size in self.shape) < 2 or 2 * max(self.shape) > self.count:
            return False
        if self.count == prod(self.shape):  # four rows of numbers fill 2 × 2 once in ten times
            return self.count > 4 or not all(column.holds_numbers for column in self.columns)
        chance = prod(column.duplicates / (self.count - 1) for column in self.columns)
        return chance * self.count * (self.count - 1) / 2 >= SIGNIFICANT_COLLISIONS

    def filled(
        self, values: NDArray[np.float64], positions: Sequence[Integers], shape: Sequence[int]
    ) -> NDArray[np.float64]:
        """An array with the values, and NaN elsewhere. Each column's labels go to its positions."""
        if (axes := self.nesting) is not None and tuple(shape) == self.shape:
            array = values.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
            for axis, own in enumerate(positions):
                array = array.take(np.argsort(own), axis) if (own[1:] < own[:-1]).any() else array
            return array
        flat = np.empty(self.count) if prod(shape) == self.count else np.full(prod(shape), np.nan)
        self._place(lambda rows, at: flat.__setitem__(at, values[rows]), _offsets(positions, shape))
        return flat.reshape(shape)


def _offsets(positions: Sequence[Integers], shape: Sequence[int]) -> list[Integers]:
    return [own * prod(shape[axis + 1 :]) for axis, own in enumerate(positions)]


def grouped(pattern: Pattern) -> Groups:
    """The entries that agree in all their coordinates."""
    return Groups(pattern, tuple(range(len(pattern.shape))))


def first_repeat(pattern: Pattern) -> Integers | None:
    """Two entries that have the same coordinates, if there are any."""
    groups = grouped(pattern)
    if groups.count == pattern.count:
        return None
    group = np.argmax(np.diff(groups.starts) > 1)
    return np.sort(groups.order[groups.starts[group] : groups.starts[group + 1]])[:2]
