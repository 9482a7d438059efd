"""The number of classes of graphs, connected or not, that a ``Twist`` fixes.

By Burnside's lemma it is the mean, over relabellings, of the number of perfect matchings of the
half-edges that the relabelling and the twist together fix. That depends only on the cycle type of
their action on half-edges. So each cycle of vertices contributes a cycle-index polynomial, with a
variable for each type of half-edge cycle, and a relabelling is a product of those.
"""

from collections import defaultdict
from functools import cache
from math import factorial, gcd, lcm, perm
from typing import Literal, NamedTuple

from invariantc.graph.enumeration.family import Family
from invariantc.graph.enumeration.twists import Cycles, Twist, cycle_types, power

_Polynomial = dict[int, int]
"""Coefficients by monomial. Exponents are packed in one integer, so that monomials just add."""

_BITS = 10  # per exponent, which is at most 360, the highest order times the highest degree
_FIELD = (1 << _BITS) - 1  # the mask of one exponent


class _Orbit(NamedTuple):
    """A type of half-edge cycle. Only cycles of one type can be matched with each other.

    In a bipartite graph a cycle alternates between the sides or stays on one. Those that stay
    are counted on one side, since the other must have as many.
    """

    colors: int
    length: int
    sides: Literal["none", "alternating", "one"]


def fixed_classes(family: Family, twist: Twist, degree: int) -> list[int]:
    """The counts for 0 to ``degree`` vertices. A bipartite graph's sides are told apart."""
    average = _BurnsideSum(family, twist)
    if family.is_bipartite and not twist.swaps_sides:
        counts = [0] * (degree + 1)
        for half, side in enumerate(average.relabellings(degree // 2, join=False)):
            fixed = sum(count**2 * average.matchings(cycles) for cycles, count in side.items())
            counts[2 * half] = fixed // average.group_size(half) ** 2
        return counts
    return [
        total.get(0, 0) // average.group_size(size)
        for size, total in enumerate(average.relabellings(degree, join=True))
    ]


class _BurnsideSum:
    def __init__(self, family: Family, twist: Twist) -> None:
        self.family, self.twist = family, twist
        self.per_vertex = factorial(family.order) if family.kind == "symmetric" else 1
        self.shifts: dict[_Orbit, int] = {}
        self.joined: dict[int, int] = {}

    def group_size(self, degree: int) -> int:
        return int(factorial(degree) * self.per_vertex**degree)

    def relabellings(self, degree: int, join: bool) -> list[_Polynomial]:
        """For each number of vertices, the relabellings by their cycles of half-edges.

        Cycles of vertices are added from the longest down. With ``join``, a sort of half-edge
        cycle is joined up once no more of it can come, which keeps the polynomials short.
        """
        totals: list[_Polynomial] = [{0: 1}, *({} for _ in range(degree))]
        cycles, to_come = [], 0
        for length in range(1, degree + 1):
            cycle = self._vertex_cycle(length)
            cycles.append((length, cycle, to_come if join else -1))
            to_come = (1 << _BITS * len(self.shifts)) - 1
        for length, cycle, kept in reversed(cycles):
            grown: list[_Polynomial] = [defaultdict(int) for _ in totals]
            paired = ~kept & sum(
                1 << shift for orbit, shift in self.shifts.items() if not _matchings(orbit, 1)
            )
            for start, term in enumerate(totals):
                for copies, size in enumerate(range(start, degree + 1, length)):
                    if copies:
                        # The last product is the longest, and most of it could not be joined.
                        product = _multiply(term, cycle, paired if size + length > degree else 0)
                        places, repeats = perm(size, length), length * copies
                        term = {key: n * places // repeats for key, n in product.items() if n}
                    for monomial, count in term.items():
                        if ways := self.matchings(monomial & ~kept):
                            grown[size][monomial & kept] += count * ways
            totals = grown
        return totals

    def matchings(self, monomial: int) -> int:
        """The matchings of these half-edge cycles that the permutation fixes."""
        if monomial not in self.joined:
            ways = 1
            for orbit, shift in self.shifts.items():
                if count := monomial >> shift & _FIELD:
                    ways *= _matchings(orbit, count)
                    if not ways:
                        break
            self.joined[monomial] = ways
        return self.joined[monomial]

    def _vertex_cycle(self, length: int) -> _Polynomial:
        if self.twist.swaps_sides and length % 2:
            return {}
        if self.family.kind == "colored":
            slots = {sum(self._colored(length, *item) for item in enumerate(self.twist.colors)): 1}
        elif self.family.kind == "mixed":
            slots = self._uncolored(length, power(self.twist.colors, length))
        else:
            slots = defaultdict(int)
            for turn, count in cycle_types(self.family.order).items():
                for monomial, sign in self._uncolored(length, turn).items():
                    slots[monomial] += count * sign * self.per_vertex ** (length - 1)
        starting_sides = 2 if self.twist.swaps_sides else 1
        return {monomial: count * starting_sides for monomial, count in slots.items() if count}

    def _colored(self, length: int, colors: int, period: int) -> int:
        """The edges of one colour determine those of its colour cycle, of length ``period``."""
        count, steps = gcd(length, period), lcm(length, period) // period
        if self.twist.swaps_sides and period % 2 == 0:
            return count // 2 * self._variable(_Orbit(colors, steps, "one"))
        return count * self._variable(self._orbit(colors, steps))

    def _uncolored(self, length: int, turn: Cycles) -> _Polynomial:
        """A cycle of vertices whose slots come back permuted by ``turn``.

        Loops go by inclusion and exclusion: a cycle of slots is left for joining later, or with
        a minus sign is made into loops, by itself or with an earlier cycle of the same length.
        """
        product = {0: 1}
        for period in sorted(set(turn)):
            variable = self._variable(self._orbit(0, length * period))
            before: _Polynomial = {}
            for earlier in range(turn.count(period)):
                grown = defaultdict(int, {key + variable: n for key, n in product.items()})
                if self.family.restriction == "loopless":
                    for part, ways in ((product, 1 - period % 2), (before, earlier * period)):
                        for monomial, count in part.items():
                            grown[monomial] -= count * ways
                before, product = product, {key: n for key, n in grown.items() if n}
        return product

    def _orbit(self, colors: int, length: int) -> _Orbit:
        if not self.family.is_bipartite:
            return _Orbit(colors, length, "none")
        return _Orbit(colors, length, "alternating" if self.twist.swaps_sides else "one")

    def _variable(self, orbit: _Orbit) -> int:
        return 1 << self.shifts.setdefault(orbit, _BITS * len(self.shifts))


def _multiply(left: _Polynomial, right: _Polynomial, even: int) -> _Polynomial:
    """The terms of the product in which the variables of ``even`` have even exponents."""
    by_parity = defaultdict(list)
    for monomial, count in right.items():
        by_parity[monomial & even].append((monomial, count))
    product: _Polynomial = defaultdict(int)
    for monomial, count in left.items():
        for other, other_count in by_parity[monomial & even]:
            product[monomial + other] += count * other_count
    return product


@cache
def _matchings(orbit: _Orbit, count: int) -> int:
    """Two cycles are joined at any offset, and one is joined to itself half way round."""
    if orbit.sides == "one":
        return int(factorial(count) * orbit.length**count)
    if orbit.sides == "alternating":  # only odd offsets cross to the other side
        offsets, alone = orbit.length // 2, orbit.length % 4 == 2
    else:
        offsets, alone = orbit.length, orbit.length % 2 == 0
    before, ways = 0, 1
    for earlier in range(count):
        before, ways = ways, alone * ways + earlier * offsets * before
    return ways
