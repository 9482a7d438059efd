"""Compiled hash tables for the Wick recursion, whose keys are too many for a ``dict``."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from invariantc.runtime.jit import compiled
from invariantc.theory.wick.rewiring import NO_MOVE, ODD, Integers

Words = NDArray[np.uint64]

STATE_BITS = 32
"""A key of :class:`Sums` has a state's number in these low bits of its first word."""

_GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio: Fibonacci hashing
_HALF = np.uint64(STATE_BITS)


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """The array, or a copy with zeros added so that it has at least so many rows."""
    if rows <= len(array):
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Table:
    """Numbers keys, which are rows of words, in their order of arrival."""

    def __init__(self, words: int) -> None:
        self.count = 0
        self.keys: Words = np.zeros((0, words), np.uint64)
        self._slots = np.zeros(1, np.int32)

    def number(self, keys: Words) -> Integers:
        """The number of each key."""
        self._reserve(len(keys))
        numbers = np.empty(len(keys), np.int64)
        self.count = _number(keys, self.keys, self._slots, self.count, numbers)
        return numbers

    def _reserve(self, extra: int) -> None:
        if self.count + extra > len(self.keys):
            self.keys = grown(self.keys, self.count + extra)
            self._slots = np.zeros(1 << (3 * len(self.keys) // 2).bit_length(), np.int32)
            known = self.keys[: self.count]
            _number(known, self.keys, self._slots, 0, np.empty(self.count, np.int64))


class Sums(Table):
    """A row of integers for each key."""

    def __init__(self, words: int, columns: int) -> None:
        super().__init__(words)
        self.values: Integers = np.zeros((0, columns), np.int64)

    def add(
        self, keys: Words, values: Integers, states: Integers, outcomes: Integers, steps: Words
    ) -> None:
        """Add each row of ``values`` once for each entry in its row of ``states``.

        The key is its own, with that state, plus the ``steps`` that the bits of the move's outcome
        name. The lowest bit is the sign.
        """
        self._reserve(states.size)
        self.values = grown(self.values, len(self.keys))
        self.count = _add(
            keys, values, states, outcomes, steps, self.keys, self._slots, self.count, self.values
        )


@njit(inline="always")
def _find(keys: Words, row: int, known: Words, slots: NDArray[np.int32], count: int) -> int:
    """The number of ``keys[row]``, which is ``count`` if it is new. A slot holds that plus one."""
    mixed = _GOLDEN_MULTIPLIER
    for word in range(keys.shape[1]):
        mixed = (mixed ^ keys[row, word]) * _GOLDEN_MULTIPLIER
        mixed ^= mixed >> _HALF
    slot = np.int64(mixed * _GOLDEN_MULTIPLIER >> _HALF) & (len(slots) - 1)
    while slots[slot]:
        word = 0
        while word < keys.shape[1] and known[slots[slot] - 1, word] == keys[row, word]:
            word += 1
        if word == keys.shape[1]:
            break
        slot = (slot + 1) & (len(slots) - 1)
    if not slots[slot]:
        slots[slot] = count + 1
        for word in range(keys.shape[1]):
            known[count, word] = keys[row, word]
    return int(slots[slot] - 1)


@compiled
def _number(
    keys: Words, known: Words, slots: NDArray[np.int32], count: int, numbers: Integers
) -> int:
    for row in range(len(keys)):
        numbers[row] = _find(keys, row, known, slots, count)
        count += numbers[row] == count
    return count


@compiled
def _add(
    keys: Words,
    values: Integers,
    states: Integers,
    outcomes: Integers,
    steps: Words,
    known: Words,
    slots: NDArray[np.int32],
    count: int,
    sums: Integers,
) -> int:
    key = np.empty((1, keys.shape[1]), np.uint64)
    for row in range(len(keys)):
        for move in range(states.shape[1]):
            if states[row, move] == NO_MOVE:
                continue
            for word in range(keys.shape[1]):
                total = keys[row, word]
                for bit in range(len(steps)):
                    total += steps[bit, word] * np.uint64(outcomes[row, move] >> bit + 1 & 1)
                key[0, word] = total
            key[0, 0] = key[0, 0] >> _HALF << _HALF | np.uint64(states[row, move])
            number = _find(key, 0, known, slots, count)
            count += number == count
            sign = 1 - 2 * (outcomes[row, move] & ODD)
            for column in range(values.shape[1]):
                sums[number, column] += sign * values[row, column]
    return count
