"""Choosing a contraction tree for a term that has sparse factors.

A beam search builds the best trees of each set of factors from those of smaller sets. Sizes are
estimated for uniformly random coordinates, since only a shape and a count are known.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, expm1
from typing import Literal, NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.kernels import Labels
from invariantc.compiler.ir.network import Identity, Network
from invariantc.graph.canonical import canonical_form

_SPARSE_BEAM = 12  # nodes kept per class at each level; planning time grows with its square
_DENSIFY_WITHIN = 8  # a table may be densified freely to this many times its entries
_DENSIFY_PENALTY = 1e-7  # seconds per entry otherwise: far above a write's cost, so a last resort
_JOIN_RISK = 20  # cost multiplier: on skewed data a join, unlike other steps, outgrows its estimate
_CACHED_SORT = 0.1  # the fraction of a sort charged to one call, if the pattern caches it
_WIDEST_CHUNK = 256  # entries; long enough for BLAS, and small beside a block

Operation = Literal["operand", "diagonal", "dense", "form", "join", "sweep"]


class MemoryPenalty(NamedTuple):
    """Each entry of a value past ``free`` entries is charged ``price`` seconds for its memory."""

    free: int
    price: float


@dataclass(frozen=True, eq=False)
class SparseNode:
    """A node of a sparse contraction tree: a table, or without ``keys`` a dense array.

    The first child of a sweep is the table at whose coordinates the others are gathered.
    """

    operation: Operation
    members: frozenset[int]
    keys: Labels
    dense: Labels
    entries: int = 1
    children: tuple[SparseNode, ...] = ()
    seconds: float = 0.0
    """Of this step alone."""
    cost: float = 0.0
    """Of all its steps, with the charges for memory and risk."""
    is_fresh: bool = False
    """Whether its sparsity pattern is recomputed by each call."""

    @property
    def legs(self) -> Labels:
        """The labels of its axes."""
        return self.keys + self.dense


def chunk_width(entries: int, rows: int) -> int:
    """How many entries of a row to sum at once, so that a quarter at most is padding."""
    return min(max(entries // (2 * rows), 1), _WIDEST_CHUNK)


def occupied(entries: float, cells: int) -> int:
    """The expected number of distinct cells hit by uniform entries: c (1 - exp(-n / c))."""
    return max(min(ceil(-cells * expm1(-entries / cells)), cells, ceil(entries)), 1)


def is_matrix_product(children: Sequence[SparseNode], dense: Labels) -> bool:
    """Whether a sweep is one product of a sparse matrix, with at most one dense matrix."""
    keys = children[0].keys
    wide = [own for child in children if (own := set(child.dense).difference(keys))]
    return not children[0].dense and wide in ([], [set(dense)])


def identify(network: Network, node: SparseNode) -> Identity:
    """A node's canonical key. Equal keys mean equal values, with the same legs sparse."""
    marks = {label: (int(label in node.keys),) for label in node.legs}
    factors = [network.term.factors[member] for member in sorted(node.members)]
    form = canonical_form(factors, marks, network.symmetries)
    return Identity(form.codes, tuple(label for label in form.labels if label in marks))


class TreeSearch:
    """The search for one term, given each sparse factor's count and the values already known.

    A ``mask`` is a factor whose sparsity pattern the result must have.
    """

    def __init__(
        self,
        network: Network,
        counts: dict[int, int],
        mask: int | None,
        known: Collection[Hashable],
        penalty: MemoryPenalty,
    ) -> None:
        self._network, self._counts, self._mask = network, counts, mask
        self._known, self._penalty = known, penalty
        self._factors, self._out = network.term.factors, set(network.term.out)
        self._needed: dict[frozenset[int], set[str]] = {}
        self._keys: dict[Hashable, Hashable] = {}

    def best(self) -> SparseNode:
        """The cheapest tree found for all factors: a dense array, unless there is a mask."""
        count = len(self._factors)
        levels = [[], self._pruned(p for member in range(count) for p in self._leaves(member))]
        for size in range(2, count + 1):
            pairs = (product(levels[left], levels[size - left]) for left in range(1, size))
            levels.append(
                self._pruned(p for each in pairs for a, b in each for p in self._contractions(a, b))
            )
        roots = (
            node
            for node in levels[count]
            if set(node.legs) <= self._out and bool(node.keys) == (self._mask is not None)
        )
        return min(roots, key=lambda node: node.cost)

    def _pruned(self, nodes: Iterable[SparseNode]) -> list[SparseNode]:
        """The cheapest node of each kind, for the most promising sets of factors."""
        best: dict[Hashable, SparseNode] = {}

        def offer(node: SparseNode) -> None:
            driver = node.children[0].members if node.operation == "sweep" else None
            kind = node.members, frozenset(node.keys), len(node.legs), driver
            if kind not in best or node.cost < best[kind].cost:
                best[kind] = node

        for node in nodes:
            offer(node)
        for node in list(best.values()):
            if node.keys and self._mask not in node.members:
                offer(self._densified(node))
        # Sets with few sparse factors are cheap only because the work is still to come.
        beams: defaultdict[Hashable, list[SparseNode]] = defaultdict(list)
        for node in sorted(best.values(), key=lambda node: node.cost + self._memory_cost(node)):
            sparse = len(node.members & self._counts.keys())
            beams[sparse, self._mask in node.members, bool(node.keys)].append(node)
        return [node for group in beams.values() for node in group[:_SPARSE_BEAM]]

    def _leaves(self, member: int) -> Iterator[SparseNode]:
        labels, members = self._factors[member].labels, frozenset([member])
        distinct = tuple(dict.fromkeys(labels))
        if member not in self._counts:
            node = SparseNode("operand", members, (), labels)
            yield node if self._open(members, labels) == labels else self._dense(node)
            return
        node = SparseNode("operand", members, labels, (), max(self._counts[member], 1))
        if distinct != labels:
            # Data often favour their diagonals, so no fewer entries are expected there.
            entries = min(node.entries, self._network.size(distinct))
            node = self._node("diagonal", (node,), distinct, (), entries, entries * machine.GATHER)
        yield node
        if self._open(members, distinct) != distinct:
            yield self._sweep(node)

    def _contractions(self, left: SparseNode, right: SparseNode) -> Iterator[SparseNode]:
        if not left.members.isdisjoint(right.members) or self._mask in right.members:
            return
        if set(left.legs).isdisjoint(right.legs) and not (
            self._out.issuperset(left.legs) or self._out.issuperset(right.legs)
        ):
            return
        is_masked = self._mask in left.members
        if left.operation == "sweep" and set(right.keys) <= set(left.children[0].keys):
            yield self._sweep(*left.children, right)
        is_open = not (is_masked and left.operation == "sweep")
        if left.keys and is_open and set(right.keys) <= set(left.keys):
            yield self._sweep(left, right)
        if is_masked or min(left.members) > min(right.members):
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

    def _dense(self, *children: SparseNode) -> SparseNode:
        labels = {label: None for child in children for label in child.legs}
        legs, size = self._open(_members(children), labels), self._network.size
        seconds = 2 * size(labels) * machine.FLOP + machine.write_seconds(size(legs))
        seconds += machine.READ * sum(size(child.legs) for child in children)
        return self._node("dense", children, (), legs, 1, seconds)

    def _densified(self, table: SparseNode) -> SparseNode:
        size = self._network.size
        seconds = machine.write_seconds(size(table.legs)) + table.entries * machine.GATHER
        return self._node("form", (table,), (), table.legs, 1, seconds)

    def _join(self, left: SparseNode, right: SparseNode) -> SparseNode:
        keys = self._open(left.members | right.members, left.keys + right.keys)
        pairs = joined_pairs(self._network, left, right)
        entries = occupied(pairs, self._network.size(keys))
        seconds = (pairs + len(keys) * entries) * machine.GATHER
        seconds += sum(
            3 * self._sorting(each) + each.entries * machine.ROW for each in (left, right)
        )
        return self._node("join", (left, right), keys, (), entries, seconds)

    def _sweep(self, *children: SparseNode) -> SparseNode:
        driver, size = children[0], self._network.size
        members = _members(children)
        keys = self._open(members, driver.keys)
        is_summed = keys != driver.keys
        rows = occupied(driver.entries, size(keys)) if is_summed else driver.entries
        dense = self._open(members, _free(children))
        each = sum(machine.GATHER + machine.READ * size(_free([driver, c])) for c in children)
        if is_matrix_product(children, dense):
            each += size(dense) * machine.EINSUM
        else:
            width = chunk_width(driver.entries, rows)
            volumes = product_chain(self._network, children, dense)
            each += sum(machine.ROW + 6 * volume * machine.FLOP for volume, _ in volumes)
            each += 2 * machine.EINSUM * sum(made for _, made in volumes[:-1])
            each += 4 * machine.EINSUM * size(dense) / width
        seconds = driver.entries * each + machine.write_seconds(rows * size(dense))
        seconds += self._sorting(driver) * bool(keys and is_summed)
        seconds += sum(self._sorting(driver) + self._sorting(c) for c in children[1:] if c.keys)
        return self._node("sweep", children, keys, dense, rows, seconds)

    def _sorting(self, table: SparseNode) -> float:
        return table.entries * machine.SORT * (1 if table.is_fresh else _CACHED_SORT)

    def _node(
        self,
        operation: Operation,
        children: tuple[SparseNode, ...],
        keys: Labels,
        dense: Labels,
        entries: int,
        seconds: float,
    ) -> SparseNode:
        members, seconds = _members(children), seconds + 2 * machine.STEP
        cost = seconds * (_JOIN_RISK if operation == "join" else 1)
        if operation == "form" and self._is_wasteful(children[0]):
            cost += _DENSIFY_PENALTY * self._network.size(dense)
        # Dense steps are fused and tiled where they are large. Equal children are made once.
        is_self_product = len(children) == 2 and self._are_equal(*children)
        for child in children[:1] if is_self_product else children:
            cost += child.cost + (
                0 if operation == child.operation == "dense" else self._memory_cost(child)
            )
        if self._known and self._key(members, keys, dense) in self._known:
            cost = 0.0
        is_fresh = bool(keys) and (operation == "join" or children[0].is_fresh)
        return SparseNode(
            operation, members, keys, dense, entries, children, seconds, cost, is_fresh
        )

    def _is_wasteful(self, table: SparseNode) -> bool:
        """Whether densifying a table makes a mostly empty array that is not part of the result."""
        is_thin = self._network.size(table.keys) > _DENSIFY_WITHIN * table.entries
        is_result = self._mask is None and self._out.issuperset(table.keys)
        return is_thin and len(table.keys) > 1 and not is_result

    def _are_equal(self, left: SparseNode, right: SparseNode) -> bool:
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
                self._keys[name] = identify(
                    self._network, SparseNode("dense", members, keys, dense)
                ).key
        return self._keys[name]

    def _memory_cost(self, node: SparseNode) -> float:
        if node.operation == "operand":
            return 0.0
        held = node.entries * self._network.size(node.dense)
        return self._penalty.price * max(held - self._penalty.free, 0)


def joined_pairs(network: Network, left: SparseNode, right: SparseNode) -> float:
    """The expected multiplications in a join, with matches of a tensor's entry to itself."""
    shared = network.size(set(left.keys) & set(right.keys))
    return left.entries * right.entries / shared + min(left.entries, right.entries)


def product_chain(
    network: Network, children: Sequence[SparseNode], dense: Labels
) -> list[tuple[int, int]]:
    """For each entry of a sweep, the work and the size of each product, taken in turn."""
    keys, steps = children[0].keys, []
    held = set(children[0].dense)
    for position, child in enumerate(children[1:], start=2):
        held |= set(child.dense).difference(keys)
        volume = network.size(held)
        held &= set(dense).union(*(later.dense for later in children[position:]))
        steps.append((volume, network.size(held)))
    return steps


def _members(nodes: Iterable[SparseNode]) -> frozenset[int]:
    return frozenset().union(*[node.members for node in nodes])


def _free(children: Sequence[SparseNode]) -> Labels:
    """The labels of a sweep that its entries do not fix."""
    labels = {label: None for child in children for label in child.dense}
    return tuple([label for label in labels if label not in children[0].keys])
