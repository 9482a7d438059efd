"""Where a sparse tensor has entries, and the orderings of them that are worth keeping."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from math import prod
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.signedinteger[Any]]
Modes = tuple[int, ...]
Kept = TypeVar("Kept")

ABSENT = -1  # in place of the number of an entry
_LARGEST_CODE = 2**63 - 1  # of int64


class Pattern:
    """A column of coordinates for each mode. It never changes, so what follows from it is kept."""

    def __init__(self, columns: Sequence[Integers], shape: Sequence[int], count: int) -> None:
        self.columns, self.shape, self.count = tuple(columns), tuple(shape), count
        self._kept: WeakKeyDictionary[Pattern, dict[Hashable, Any]] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (self.columns, self.shape, self.count)

    def keep(self, key: Hashable, make: Callable[[], Kept], other: Pattern | None = None) -> Kept:
        """What ``make`` gives, made once for as long as this pattern and ``other`` last."""
        kept = self._kept.setdefault(other or self, {})
        found: Kept = kept[key] if key in kept else kept.setdefault(key, make())
        return found

    def along(self, modes: Sequence[int], chosen: Any = slice(None)) -> Pattern:
        """The coordinates of the ``chosen`` entries in these modes, which may repeat."""
        columns = [self.columns[mode][chosen] for mode in modes]
        count = len(columns[0] if columns else self.columns[0][chosen])
        return Pattern(columns, [self.shape[mode] for mode in modes], count)

    def transposed(self, modes: Modes) -> Pattern:
        """The same entries with the modes in this order."""
        if modes == tuple(range(len(self.shape))):
            return self
        return self.keep(("transposed", modes), lambda: self.along(modes))

    def grouped(self, modes: Modes) -> Groups:
        """The entries that agree in these modes."""
        return self.keep(("grouped", modes), lambda: Groups(self, modes))

    def find(self, modes: Modes, other: Pattern) -> Integers:
        """For each entry, the one of ``other`` that has its coordinates in these modes, if any."""
        # A projection is numbered already, in whatever order its modes were asked for.
        groups = self._kept.get(self, {}).get(("grouped", modes))
        if groups and groups.pattern is other:
            return np.asarray(groups.numbers)
        both = Groups(stacked([other, self.along(modes)]), tuple(range(len(modes))))
        entries = np.full(both.count, ABSENT, index_type(other.count))
        entries[both.numbers[: other.count]] = np.arange(other.count)
        return entries[both.numbers[other.count :]]


class Groups:
    """The entries of a pattern, sorted by their coordinates in some modes.

    Attributes
    ----------
    order
        The entries, group by group.
    starts
        Where each of the ``count`` groups starts in that order, and where the last one ends.
    """

    def __init__(self, pattern: Pattern, modes: Modes) -> None:
        self._keys = pattern.along(modes)
        order, is_first = _sorted(*_codes(self._keys))
        self.order: Integers = order.astype(index_type(pattern.count), copy=False)
        self.starts: Integers = np.flatnonzero(np.append(is_first, True)).astype(self.order.dtype)
        self.count = len(self.starts) - 1

    @cached_property
    def pattern(self) -> Pattern:
        """The coordinates that occur, one entry for each group."""
        firsts, shape = self.order[self.starts[:-1]], self._keys.shape
        columns = [c[firsts].astype(index_type(n)) for c, n in zip(self._keys.columns, shape)]
        return Pattern(columns, shape, self.count)

    @cached_property
    def numbers(self) -> Integers:
        """The group of each entry."""
        numbers = np.empty_like(self.order)
        ranks = np.arange(self.count, dtype=numbers.dtype)
        numbers[self.order] = np.repeat(ranks, np.diff(self.starts))
        return numbers

    def chunk_starts(self, width: int) -> Integers:
        """As ``starts``, in chunks of ``width`` entries of one group."""
        return np.append(0, np.cumsum(-(-np.diff(self.starts) // width)))

    def in_chunks(self, items: Integers | None, width: int) -> Integers:
        """An item for each entry, by default its number, in chunks padded with ``ABSENT``."""
        items = self.order if items is None else items[self.order]
        if width == 1:
            return items
        starts = self.chunk_starts(width) * width
        slots = np.full(starts[-1], ABSENT, items.dtype)
        shifts = np.repeat(starts[:-1] - self.starts[:-1], np.diff(self.starts))
        slots[shifts + np.arange(len(items))] = items
        return slots


def index_type(size: int) -> type[np.signedinteger[Any]]:
    """The smaller type that holds numbers up to ``size``."""
    return np.int32 if size < 2**31 else np.int64


def stacked(patterns: Sequence[Pattern]) -> Pattern:
    """The entries of several patterns of one shape, in turn."""
    columns = [np.concatenate(each) for each in zip(*(pattern.columns for pattern in patterns))]
    return Pattern(columns, patterns[0].shape, sum(pattern.count for pattern in patterns))


def flat_places(columns: Sequence[Integers], shape: Sequence[int], count: int) -> Integers:
    """The place of each entry in an array of this shape, which must have a size."""
    places = np.zeros(count, index_type(prod(shape)))
    for column, size in zip(columns, shape):
        places *= size
        places += column
    return places


def _codes(pattern: Pattern) -> tuple[Integers, int]:
    """A number for each entry that orders them as their coordinates do, and a bound on those."""
    codes, bound = np.zeros(pattern.count, np.int64), 1
    for column, size in zip(pattern.columns, pattern.shape):
        if bound * size > _LARGEST_CODE:
            codes, bound = _ranks(codes, bound)
        if bound * size > _LARGEST_CODE:
            column, size = _ranks(column.astype(np.int64), size)
        codes *= size
        codes += column
        bound *= size
    return codes, bound


def _ranks(codes: Integers, bound: int) -> tuple[Integers, int]:
    order, is_first = _sorted(codes, bound)
    codes[order] = np.cumsum(is_first) - 1
    return codes, max(int(np.count_nonzero(is_first)), 1)


def _sorted(codes: Integers, bound: int) -> tuple[Integers, NDArray[np.bool]]:
    """The order of the codes, which are overwritten, and which are then the first of a value."""
    bits = len(codes).bit_length()
    if bound << bits <= _LARGEST_CODE:  # sorting numbers is several times as fast as ordering them
        codes <<= bits
        codes |= np.arange(len(codes))
        codes.sort()
        order = codes & ((1 << bits) - 1)
        codes >>= bits
    else:
        order = np.argsort(codes)
        codes[:] = codes[order]
    is_first = np.ones(len(codes), bool)
    np.not_equal(codes[1:], codes[:-1], out=is_first[1:])
    return order, is_first
