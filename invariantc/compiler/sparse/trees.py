"""Choosing how to contract a term that has sparse factors.

The best ways to contract each set of factors are built from those of smaller sets. Sizes are those
of entries scattered at random, which is all that can be known from a shape and a count.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, expm1
from typing import Literal, NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.network import Identity, Network
from invariantc.graph.canonical import canonical_form

_BEAM = 12
_FORMED_WITHIN = 8  # a table is formed freely if that takes at most this many times its entries
_WASTE = 1e-7  # otherwise, the charge in seconds for each entry of the array
_CROWDING = 20  # a join can far outgrow its estimate, which no other step can
_SORTED_ONCE = 0.1  # the share of a sort that is charged to a call, if the pattern keeps it
_WIDEST_CHUNK = 256

Way = Literal["operand", "diagonal", "dense", "form", "join", "sweep"]
Labels = tuple[str, ...]


class Thrift(NamedTuple):
    """Each entry of a value past ``free`` entries is charged ``price`` seconds for its memory."""

    free: int
    price: float


@dataclass(frozen=True, eq=False)
class Part:
    """One way to have the contraction of some factors: a table, or without ``keys`` an array.

    The first child of a sweep is the table at whose entries the others are read.
    """

    way: Way
    members: frozenset[int]
    keys: Labels
    dense: Labels
    entries: int = 1
    children: tuple[Part, ...] = ()
    seconds: float = 0.0
    """Of this step alone."""
    cost: float = 0.0
    """Of all its steps, with the charges for memory and risk."""
    is_fresh: bool = False
    """Whether its pattern is made anew by each call."""

    @property
    def legs(self) -> Labels:
        """The labels of its axes."""
        return self.keys + self.dense


def chunk_width(entries: int, rows: int) -> int:
    """How many entries of a row to sum at once, so that a quarter at most is padding."""
    return min(max(entries // (2 * rows), 1), _WIDEST_CHUNK)


def occupied(entries: float, cells: int) -> int:
    """How many cells the entries fall in."""
    return max(min(ceil(-cells * expm1(-entries / cells)), cells, ceil(entries)), 1)


def is_plain(children: Sequence[Part], dense: Labels) -> bool:
    """Whether a sweep is one product of a sparse matrix, with at most one dense matrix."""
    keys = children[0].keys
    wide = [own for child in children if (own := set(child.dense).difference(keys))]
    return not children[0].dense and wide in ([], [set(dense)])


def identify(network: Network, part: Part) -> Identity:
    """Parts with equal keys have equal values, and the same legs are keys in both."""
    marks = {label: (int(label in part.keys),) for label in part.legs}
    factors = [network.term.factors[member] for member in sorted(part.members)]
    form = canonical_form(factors, marks, network.symmetries)
    return Identity(form.codes, tuple(label for label in form.labels if label in marks))


class Search:
    """For one term, given the count of each sparse factor and the values that others compute.

    A ``carrier`` is a factor on whose entries the result must lie.
    """

    def __init__(
        self,
        network: Network,
        counts: dict[int, int],
        carrier: int | None,
        known: Collection[Hashable],
        thrift: Thrift,
    ) -> None:
        self._network, self._counts, self._carrier = network, counts, carrier
        self._known, self._thrift = known, thrift
        self._factors, self._out = network.term.factors, set(network.term.out)
        self._needed: dict[frozenset[int], set[str]] = {}
        self._keys: dict[Hashable, Hashable] = {}

    def best(self) -> Part:
        """The cheapest part found that has every factor: an array, unless there is a carrier."""
        count = len(self._factors)
        levels = [[], self._kept(p for member in range(count) for p in self._leaves(member))]
        for size in range(2, count + 1):
            pairs = (product(levels[left], levels[size - left]) for left in range(1, size))
            levels.append(self._kept(p for each in pairs for a, b in each for p in self._of(a, b)))
        roots = (
            part
            for part in levels[count]
            if set(part.legs) <= self._out and bool(part.keys) == (self._carrier is not None)
        )
        return min(roots, key=lambda part: part.cost)

    def _kept(self, parts: Iterable[Part]) -> list[Part]:
        """The best of each kind, for the most promising sets of factors."""
        best: dict[Hashable, Part] = {}

        def offer(part: Part) -> None:
            driver = part.children[0].members if part.way == "sweep" else None
            kind = part.members, frozenset(part.keys), len(part.legs), driver
            if kind not in best or part.cost < best[kind].cost:
                best[kind] = part

        for part in parts:
            offer(part)
        for part in list(best.values()):
            if part.keys and self._carrier not in part.members:
                offer(self._formed(part))
        # Sets with few sparse factors are cheap only because the work is still to come.
        rivals: defaultdict[Hashable, list[Part]] = defaultdict(list)
        for part in sorted(best.values(), key=lambda part: part.cost + self._charge(part)):
            sparse = len(part.members & self._counts.keys())
            rivals[sparse, self._carrier in part.members, bool(part.keys)].append(part)
        return [part for group in rivals.values() for part in group[:_BEAM]]

    def _leaves(self, member: int) -> Iterator[Part]:
        labels, members = self._factors[member].labels, frozenset([member])
        distinct = tuple(dict.fromkeys(labels))
        if member not in self._counts:
            part = Part("operand", members, (), labels)
            yield part if self._open(members, labels) == labels else self._dense(part)
            return
        part = Part("operand", members, labels, (), max(self._counts[member], 1))
        if distinct != labels:
            # Data often favour their diagonals, so no fewer entries are expected there.
            entries = min(part.entries, self._network.size(distinct))
            part = self._part("diagonal", (part,), distinct, (), entries, entries * machine.GATHER)
        yield part
        if self._open(members, distinct) != distinct:
            yield self._sweep(part)

    def _of(self, left: Part, right: Part) -> Iterator[Part]:
        if not left.members.isdisjoint(right.members) or self._carrier in right.members:
            return
        if set(left.legs).isdisjoint(right.legs) and not (
            self._out.issuperset(left.legs) or self._out.issuperset(right.legs)
        ):
            return
        is_carried = self._carrier in left.members
        if left.way == "sweep" and set(right.keys) <= set(left.children[0].keys):
            yield self._sweep(*left.children, right)
        is_open = not (is_carried and left.way == "sweep")
        if left.keys and is_open and set(right.keys) <= set(left.keys):
            yield self._sweep(left, right)
        if is_carried or min(left.members) > min(right.members):
            return
        if not left.keys and not right.keys:
            yield self._dense(left, right)
        elif left.keys and right.keys and not left.dense and not right.dense:
            first, second = set(left.keys), set(right.keys)
            if (
                not (first <= second or second <= first)
                and (joined := self._join(left, right)).keys
            ):
                yield joined

    def _open(self, members: frozenset[int], labels: Iterable[str]) -> Labels:
        """Those of the labels that the other factors or the result need."""
        if members not in self._needed:
            others = (f.labels for k, f in enumerate(self._factors) if k not in members)
            self._needed[members] = self._out.union(*others)
        return tuple([label for label in dict.fromkeys(labels) if label in self._needed[members]])

    def _dense(self, *children: Part) -> Part:
        labels = {label: None for child in children for label in child.legs}
        legs, size = self._open(_members(children), labels), self._network.size
        seconds = 2 * size(labels) * machine.FLOP + machine.write_seconds(size(legs))
        seconds += machine.READ * sum(size(child.legs) for child in children)
        return self._part("dense", children, (), legs, 1, seconds)

    def _formed(self, table: Part) -> Part:
        size = self._network.size
        seconds = machine.write_seconds(size(table.legs)) + table.entries * machine.GATHER
        return self._part("form", (table,), (), table.legs, 1, seconds)

    def _join(self, left: Part, right: Part) -> Part:
        keys = self._open(left.members | right.members, left.keys + right.keys)
        pairs = joined_pairs(self._network, left, right)
        entries = occupied(pairs, self._network.size(keys))
        seconds = (pairs + len(keys) * entries) * machine.GATHER
        seconds += sum(
            3 * self._sorting(each) + each.entries * machine.ROW for each in (left, right)
        )
        return self._part("join", (left, right), keys, (), entries, seconds)

    def _sweep(self, *children: Part) -> Part:
        driver, size = children[0], self._network.size
        members = _members(children)
        keys = self._open(members, driver.keys)
        is_summed = keys != driver.keys
        rows = occupied(driver.entries, size(keys)) if is_summed else driver.entries
        dense = self._open(members, _free(children))
        each = sum(machine.GATHER + machine.READ * size(_free([driver, c])) for c in children)
        if is_plain(children, dense):
            each += size(dense) * machine.EINSUM
        else:
            width = chunk_width(driver.entries, rows)
            volumes = chain(self._network, children, dense)
            each += sum(machine.ROW + 6 * volume * machine.FLOP for volume, _ in volumes)
            each += 2 * machine.EINSUM * sum(made for _, made in volumes[:-1])
            each += 4 * machine.EINSUM * size(dense) / width
        seconds = driver.entries * each + machine.write_seconds(rows * size(dense))
        seconds += self._sorting(driver) * bool(keys and is_summed)
        seconds += sum(self._sorting(driver) + self._sorting(c) for c in children[1:] if c.keys)
        return self._part("sweep", children, keys, dense, rows, seconds)

    def _sorting(self, table: Part) -> float:
        return table.entries * machine.SORT * (1 if table.is_fresh else _SORTED_ONCE)

    def _part(
        self,
        way: Way,
        children: tuple[Part, ...],
        keys: Labels,
        dense: Labels,
        entries: int,
        seconds: float,
    ) -> Part:
        members, seconds = _members(children), seconds + 2 * machine.STEP
        cost = seconds * (_CROWDING if way == "join" else 1)
        if way == "form" and self._is_wasteful(children[0]):
            cost += _WASTE * self._network.size(dense)
        # Dense steps are fused and tiled where they are large. Equal children are made once.
        are_twins = len(children) == 2 and self._are_equal(*children)
        for child in children[:1] if are_twins else children:
            cost += child.cost + (0 if way == child.way == "dense" else self._charge(child))
        if self._known and self._key(members, keys, dense) in self._known:
            cost = 0.0
        is_fresh = bool(keys) and (way == "join" or children[0].is_fresh)
        return Part(way, members, keys, dense, entries, children, seconds, cost, is_fresh)

    def _is_wasteful(self, table: Part) -> bool:
        """Whether forming it takes the product of some dimensions, which the result does not."""
        is_thin = self._network.size(table.keys) > _FORMED_WITHIN * table.entries
        is_result = self._carrier is None and self._out.issuperset(table.keys)
        return is_thin and len(table.keys) > 1 and not is_result

    def _are_equal(self, left: Part, right: Part) -> bool:
        return (len(left.members), left.entries) == (len(right.members), right.entries) and (
            self._key(left.members, left.keys, left.dense)
            == self._key(right.members, right.keys, right.dense)
        )

    def _key(self, members: frozenset[int], keys: Labels, dense: Labels) -> Hashable:
        """Equal for equal values, if they have several sparse factors. Others seldom repeat."""
        name = members, frozenset(keys), len(dense)
        if name not in self._keys:
            self._keys[name] = name
            if len(members & self._counts.keys()) > 1:
                self._keys[name] = identify(self._network, Part("dense", members, keys, dense)).key
        return self._keys[name]

    def _charge(self, part: Part) -> float:
        if part.way == "operand":
            return 0.0
        held = part.entries * self._network.size(part.dense)
        return self._thrift.price * max(held - self._thrift.free, 0)


def joined_pairs(network: Network, left: Part, right: Part) -> float:
    """The products in a join. Copies of one tensor also meet entry by entry."""
    shared = network.size(set(left.keys) & set(right.keys))
    return left.entries * right.entries / shared + min(left.entries, right.entries)


def chain(network: Network, children: Sequence[Part], dense: Labels) -> list[tuple[int, int]]:
    """For each entry of a sweep, the work and the size of each product, taken in turn."""
    keys, steps = children[0].keys, []
    held = set(children[0].dense)
    for position, child in enumerate(children[1:], start=2):
        held |= set(child.dense).difference(keys)
        volume = network.size(held)
        held &= set(dense).union(*(later.dense for later in children[position:]))
        steps.append((volume, network.size(held)))
    return steps


def _members(parts: Iterable[Part]) -> frozenset[int]:
    return frozenset().union(*[part.members for part in parts])


def _free(children: Sequence[Part]) -> Labels:
    """The labels of a sweep that its entries do not fix."""
    labels = {label: None for child in children for label in child.dense}
    return tuple([label for label in labels if label not in children[0].keys])
