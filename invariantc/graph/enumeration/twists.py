"""Cycle types of permutations, which are all that Burnside's lemma needs."""

from collections import Counter
from functools import cache
from math import factorial, gcd, prod
from typing import NamedTuple

Cycles = tuple[int, ...]
"""The lengths of a permutation's cycles, longest first."""


class Twist(NamedTuple):
    """A symmetry to count up to: a colour permutation, perhaps with a swap of the two sides."""

    colors: Cycles
    swaps_sides: bool = False

    def power(self, exponent: int) -> "Twist":
        return Twist(power(self.colors, exponent), self.swaps_sides and exponent % 2 == 1)


@cache
def cycle_types(size: int) -> dict[Cycles, int]:
    """How many permutations of ``size`` things there are of each type."""
    return {cycles: factorial(size) // commuting(cycles) for cycles in _partitions(size, size)}


def commuting(cycles: Cycles) -> int:
    """The order of the centraliser of a permutation of this cycle type."""
    return prod(length**count * factorial(count) for length, count in Counter(cycles).items())


@cache
def power(cycles: Cycles, exponent: int) -> Cycles:
    """The type of a permutation's power.

    Examples
    --------
    >>> power((4, 3), 2)
    (3, 2, 2)
    """
    pieces = [(length, gcd(length, exponent)) for length in cycles]
    lengths = [length // count for length, count in pieces for _ in range(count)]
    return tuple(sorted(lengths, reverse=True))


def _partitions(size: int, largest: int) -> list[Cycles]:
    if not size:
        return [()]
    firsts = range(min(size, largest), 0, -1)
    return [(first, *rest) for first in firsts for rest in _partitions(size - first, first)]
