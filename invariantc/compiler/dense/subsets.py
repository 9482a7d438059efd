"""The best tree of a small network, by dynamic programming over its connected subsets."""

from bisect import insort
from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.tree_cost import Work, new_work, with_step
from invariantc.compiler.ir.network import Network, Node

_TIED = 1.05  # trees within 5% tie; a wider margin keeps more candidates and plans more slowly
_TIE_BREAK = 1e-4  # the weight of work already done elsewhere: small enough only to break ties


class _Subtree(NamedTuple):
    """A contraction tree over some factors. ``members`` has a bit for each of them."""

    seconds: float
    members: int
    legs: frozenset[str]
    node: Node
    work: Work


def best_tree(
    network: Network, leaves: Sequence[Node], known: Container[Hashable], bound: float
) -> Node | None:
    """The tree of least work after sharing, unless it takes more than ``bound`` seconds."""
    levels: list[list[_Subtree]] = [[], []]
    for position, leaf in enumerate(leaves):
        work = new_work(network, leaf, known)
        levels[1].append(
            _Subtree(sum(work.values()), 1 << position, frozenset(leaf.legs), leaf, work)
        )
    # Which of a subset's tied trees is best shows only in a symmetric step above it.
    tied = {part.members: [part] for part in levels[1]}
    for count in range(2, len(leaves) + 1):
        found: dict[int, list[_Subtree]] = {}
        for left, right in _pairs(levels, count):
            members = left.members | right.members
            to_beat = found[members][0].seconds * _TIED if members in found else bound
            step = machine.FLOP * network.size(left.legs | right.legs)
            if step + max(left.seconds, right.seconds) / 2 > to_beat:
                continue
            node = network.join(left.node, right.node)
            parts = [_subtree(network, node, left, right, known)]
            if network.exchangeable(node):
                for pair in product(tied[left.members], tied[right.members]):
                    parts.append(
                        _subtree(network, network.join(pair[0].node, pair[1].node), *pair, known)
                    )
            if (part := min(parts, key=_seconds)).seconds < to_beat:
                insort(found.setdefault(members, []), part, key=_seconds)
        for members, parts in found.items():
            tied[members] = [part for part in parts if part.seconds <= _TIED * parts[0].seconds][:3]
        levels.append(_share_isomorphic(network, [parts[0] for parts in found.values()]))
    return levels[-1][0].node if levels[-1] else None


def _seconds(part: _Subtree) -> float:
    return part.seconds


def _pairs(levels: Sequence[Sequence[_Subtree]], count: int) -> Iterator[tuple[_Subtree, _Subtree]]:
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


def _subtree(
    network: Network, node: Node, left: _Subtree, right: _Subtree, known: Container[Hashable]
) -> _Subtree:
    key, work = network.identify(node).key, with_step(network, node, left.work | right.work)
    if key in known:  # it is free, but this may be the tree by which it is made
        work = {key: _TIE_BREAK * sum(work.values())}
    return _Subtree(
        sum(work.values()), left.members | right.members, frozenset(node.legs), node, work
    )


def _share_isomorphic(network: Network, parts: Sequence[_Subtree]) -> list[_Subtree]:
    """Give isomorphic subsets one cost, since they are one value whichever tree computes it."""
    first: dict[Hashable, _Subtree] = {}
    models = [first.setdefault(network.identify(part.node).key, part) for part in parts]
    return [part._replace(seconds=m.seconds, work=m.work) for part, m in zip(parts, models)]
