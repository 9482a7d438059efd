"""Pólya counting of the classes of connected melonic graphs that a ``Twist`` fixes.

Such a graph is a tree of pairs and necklaces; see the module ``melonic``. By the dissymmetry
theorem for trees, the classes number those rooted at a pair, plus those rooted at a necklace, less
those rooted at a link.

Generating functions are in the number of pairs, and the two sides of a graph are distinguished.
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from math import factorial, gcd

from invariantc.graph.enumeration.twists import Cycles, Twist, commuting, cycle_types, power

_Series = tuple[int, ...]


def fixed_melonic_classes(kind: str, twist: Twist, degree: int) -> list[int]:
    """The counts for 0 to ``degree`` vertices."""
    terms = degree // 2 + 1
    pairs = _pairs(kind, twist, terms, planted=False)
    counts = [0] * (degree + 1)
    counts[::2] = pairs
    if sorts := _sorts_of_necklace(kind, twist):
        links = _times(_branches(kind, twist, terms), _chains(kind, twist, terms))
        for size in range(1, terms):
            counts[2 * size] += sorts * (_necklaces(kind, twist, size) - links[size])
    return counts


def _sorts_of_necklace(kind: str, twist: Twist) -> int:
    """In a colored graph a necklace has one colour, which the twist must keep."""
    return twist.colors.count(1) if kind == "colored" else 1


def _strand_moves(kind: str, twist: Twist) -> dict[Cycles, Fraction]:
    """The bare pairs that the twist keeps, by how it moves their strands."""
    colors, order = twist.colors, sum(twist.colors)
    if kind == "colored":
        return {colors: Fraction(1)}
    if kind == "symmetric":
        return {move: Fraction(n, factorial(order)) for move, n in cycle_types(order).items()}
    if not twist.swaps_sides:
        return {colors: Fraction(commuting(colors))}
    square = power(colors, 2)  # done twice, the move must be what the twist does to one side
    return {
        move: Fraction(commuting(square), commuting(move))
        for move in cycle_types(order)
        if power(move, 2) == square
    }


def _pairs(kind: str, twist: Twist, terms: int, planted: bool) -> _Series:
    """A pair with a chain on each strand; if ``planted``, on all but one that stays in place."""
    total = [Fraction(0)] * terms
    for move, weight in _strand_moves(kind, twist).items():
        if planted:
            move, weight = move[:-1], weight * move.count(1)
        if weight and terms > 1:
            for size, count in enumerate(_bundles(kind, twist, move, terms - 1), 1):
                total[size] += weight * count
    return tuple(map(int, total))


@cache
def _bundles(kind: str, twist: Twist, move: Cycles, terms: int) -> _Series:
    """Chains on strands. One chain fixes those on its whole cycle of strands."""
    if not move:
        return (1,) + (0,) * (terms - 1)
    chains = _chains(kind, twist.power(move[0]), (terms - 1) // move[0] + 1)
    return _times(_stretched(chains, move[0], terms), _bundles(kind, twist, move[1:], terms))


@cache
def _branches(kind: str, twist: Twist, terms: int) -> _Series:
    """The trees that can hang on a given necklace."""
    sorts = _sorts_of_necklace(kind, twist)
    return tuple(count // sorts for count in _pairs(kind, twist, terms, planted=True))


@cache
def _chains(kind: str, twist: Twist, terms: int) -> _Series:
    """Sequences of branches. Swapping the sides reverses one, about a middle branch or none."""
    branches = _branches(kind, twist, terms)
    if not twist.swaps_sides:
        return _sequences(branches)
    return _times((1, *branches[1:]), _mirrored(kind, twist, terms))


def _mirrored(kind: str, twist: Twist, terms: int) -> _Series:
    """Two rows of branches that the twist exchanges."""
    return _stretched(_chains(kind, twist.power(2), (terms + 1) // 2), 2, terms)


def _necklaces(kind: str, twist: Twist, size: int) -> int:
    """Branches in a ring, with ``size`` pairs in all."""
    if twist.swaps_sides:  # each of the two ends of a mirror's axis meets a branch or a gap
        ends = (1, *_branches(kind, twist, size + 1)[1:])
        return _times(_times(ends, ends), _mirrored(kind, twist, size + 1))[size] // 2
    total = 0
    for turn in range(size):  # measured in pairs, so that all rings have as many turns
        period = gcd(turn, size)
        repeated = twist.power(size // period)
        first = [n * count for n, count in enumerate(_branches(kind, repeated, period + 1))]
        total += _times(first, _chains(kind, repeated, period + 1))[period]
    return total // size


def _sequences(branches: _Series) -> _Series:
    rows = [1]
    for size in range(1, len(branches)):
        rows.append(sum(branches[first] * rows[size - first] for first in range(1, size + 1)))
    return tuple(rows)


def _stretched(series: _Series, factor: int, terms: int) -> _Series:
    return tuple(0 if size % factor else series[size // factor] for size in range(terms))


def _times(left: Iterable[int], right: _Series) -> _Series:
    product = [0] * len(right)
    for shift, count in enumerate(left):
        if count:
            for size in range(shift, len(right)):
                product[size] += count * right[size - shift]
    return tuple(product)
