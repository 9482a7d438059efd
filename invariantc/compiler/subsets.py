"""The best tree of a small network, by dynamic programming over its connected subsets."""

from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from invariantc.compiler import machine
from invariantc.compiler.network import Network, Node
from invariantc.compiler.work import Work, new_work, with_step


class _Part(NamedTuple):
    """The best way found to contract some factors. ``members`` has a bit for each of them."""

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
    for count in range(2, len(leaves) + 1):
        best: dict[int, _Part] = {}
        for smaller in range(1, count // 2 + 1):
            for left in levels[smaller]:
                for right in levels[count - smaller]:
                    if left.members & right.members or left.legs.isdisjoint(right.legs):
                        continue
                    if 2 * smaller == count and left.members > right.members:
                        continue
                    members = left.members | right.members
                    rival = best[members].seconds if members in best else bound
                    if part := _joined(network, left, right, known, rival):
                        best[members] = part
        levels.append(_alike(network, list(best.values())))
    return levels[-1][0].node if levels[-1] else None


def _joined(
    network: Network, left: _Part, right: _Part, known: Container[Hashable], rival: float
) -> _Part | None:
    step = machine.FLOP * network.size(left.legs | right.legs)
    if step + max(left.seconds, right.seconds) / 2 > rival:
        return None
    node = network.join(left.node, right.node)
    is_known = network.identify(node).key in known
    work = {} if is_known else with_step(network, node, left.work | right.work)
    seconds = sum(work.values())
    if seconds >= rival:
        return None
    return _Part(seconds, left.members | right.members, frozenset(node.legs), node, work)


def _alike(network: Network, parts: Sequence[_Part]) -> list[_Part]:
    """Isomorphic subsets are one value, whichever of their tied trees is used to compute it."""
    first: dict[Hashable, _Part] = {}
    models = [first.setdefault(network.identify(part.node).key, part) for part in parts]
    return [part._replace(seconds=m.seconds, work=m.work) for part, m in zip(parts, models)]
