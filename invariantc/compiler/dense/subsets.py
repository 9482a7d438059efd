"""The best tree of a small network, by dynamic programming over its connected subsets."""

from bisect import insort
from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.tree_cost import Work, new_work, with_step
from invariantc.compiler.ir.network import Network, Node

_TIED = 1.05
_TIE_BREAK = 1e-4


class _Part(NamedTuple):
    """A way to contract some factors. ``members`` has a bit for each of them."""

    seconds: float
    members: int
    legs: frozenset[str]
    node: Node
    work: Work


def best_tree(
    network: Network, leaves: Sequence[Node], known: Container[Hashable], bound: float
) -> Node | None:
    """The tree of least work after sharing, unless it takes more than ``bound`` seconds."""
    levels: list[list[_Part]] = [[], []]
    for position, leaf in enumerate(leaves):
        work = new_work(network, leaf, known)
        levels[1].append(_Part(sum(work.values()), 1 << position, frozenset(leaf.legs), leaf, work))
    # Which of a subset's tied trees is best shows only in a symmetric step above it.
    tied = {part.members: [part] for part in levels[1]}
    for count in range(2, len(leaves) + 1):
        found: dict[int, list[_Part]] = {}
        for left, right in _pairs(levels, count):
            members = left.members | right.members
            rival = found[members][0].seconds * _TIED if members in found else bound
            step = machine.FLOP * network.size(left.legs | right.legs)
            if step + max(left.seconds, right.seconds) / 2 > rival:
                continue
            node = network.join(left.node, right.node)
            parts = [_part(network, node, left, right, known)]
            if network.exchangeable(node):
                for pair in product(tied[left.members], tied[right.members]):
                    parts.append(
                        _part(network, network.join(pair[0].node, pair[1].node), *pair, known)
                    )
            if (part := min(parts, key=_seconds)).seconds < rival:
                insort(found.setdefault(members, []), part, key=_seconds)
        for members, parts in found.items():
            tied[members] = [part for part in parts if part.seconds <= _TIED * parts[0].seconds][:3]
        levels.append(_alike(network, [parts[0] for parts in found.values()]))
    return levels[-1][0].node if levels[-1] else None


def _seconds(part: _Part) -> float:
    return part.seconds


def _pairs(levels: Sequence[Sequence[_Part]], count: int) -> Iterator[tuple[_Part, _Part]]:
    """The disjoint, adjacent parts that have ``count`` members between them."""
    for smaller in range(1, count // 2 + 1):
        is_even = 2 * smaller == count
        pairs = (
            combinations(levels[smaller], 2)
            if is_even
            else product(levels[smaller], levels[count - smaller])
        )
        for left, right in pairs:
            if not left.members & right.members and not left.legs.isdisjoint(right.legs):
                yield left, right


def _part(
    network: Network, node: Node, left: _Part, right: _Part, known: Container[Hashable]
) -> _Part:
    key, work = network.identify(node).key, with_step(network, node, left.work | right.work)
    if key in known:  # it is free, but this may be the tree by which it is made
        work = {key: _TIE_BREAK * sum(work.values())}
    return _Part(sum(work.values()), left.members | right.members, frozenset(node.legs), node, work)


def _alike(network: Network, parts: Sequence[_Part]) -> list[_Part]:
    """Isomorphic subsets are one value, whichever of their tied trees is used to compute it."""
    first: dict[Hashable, _Part] = {}
    models = [first.setdefault(network.identify(part.node).key, part) for part in parts]
    return [part._replace(seconds=m.seconds, work=m.work) for part, m in zip(parts, models)]
