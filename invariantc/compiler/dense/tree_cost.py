"""The cost of a contraction tree: its rough time on one core, after sharing and symmetry."""

from collections.abc import Container, Hashable, Iterable

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.network import Network, Node, involved

# A symmetry halves the flops, but the blocks on the diagonal and narrow products take some back.
_SYMMETRIC_COST = 0.6

Work = dict[Hashable, float]
"""The seconds that each value takes, by key, so that a value needed twice counts once."""


def new_work(network: Network, tree: Node, known: Container[Hashable]) -> Work:
    """The work of the values of ``tree`` that are not ``known``."""
    if not tree.children or network.identify(tree).key in known:
        return {}
    below: Work = {}
    for child in tree.children:
        if network.identify(child).key not in below:
            below |= new_work(network, child, known)
    return with_step(network, tree, below)


def with_step(network: Network, node: Node, below: Work) -> Work:
    """The work of a node, given that of its children."""
    work = dict(below)
    groups = network.exchangeable(node)
    large = {network.identify(c).key for c in node.children if network.size(c.legs) > machine.TILE}
    if len(large & below.keys()) > 1:
        groups = []  # a triangular loop would recompute one of the two
    work[network.identify(node).key] = _seconds(network, node, groups)
    for child in node.children if groups else ():
        # Fused into a symmetric step, a heavier child is needed on one triangle only. A larger
        # value fused into that child may have its own triangle, and there is room for just one.
        key = network.identify(child).key
        if key in work and is_heavier(network, child, node):
            larger = [c for c in child.children if network.size(c.legs) > network.size(child.legs)]
            own = [network.exchangeable(part) for part in larger if part.children]
            usable = [group for group in groups if all(not each or group in each for each in own)]
            work[key] = min(work[key], _seconds(network, child, usable))
    return work


def is_heavier(network: Network, node: Node, other: Node) -> bool:
    """Whether the last step of ``node`` has more products than that of ``other``."""
    return network.size(involved(node.children)) > network.size(involved(other.children))


def _seconds(network: Network, node: Node, groups: Iterable[frozenset[str]]) -> float:
    labels = involved(node.children)
    seconds = 2 * machine.FLOP * network.size(labels)
    seconds += machine.READ * sum([network.size(part.legs) for part in (node, *node.children)])
    if len(labels) == len(node.legs) and len(node.children) == 2:  # entrywise, so not for BLAS
        seconds += (
            network.size(labels) * machine.EINSUM_ROW / network.size(node.children[1].legs[-1:])
        )
    symmetric = {k for group in groups if len(group.intersection(labels)) > 1 for k in group}
    if symmetric:
        seconds *= _SYMMETRIC_COST
    for child in node.children:
        if len(child.members) == 1 and network.operand(child) not in network.symmetries:
            kept = [label in node.legs for label in child.legs]
            is_matrix = kept in (sorted(kept), sorted(kept, reverse=True))
            cuts_rows = len(node.members) > 2 and not symmetric.isdisjoint(child.legs[-1:])
            seconds += machine.READ * network.size(child.legs) * (2 * (not is_matrix) + cuts_rows)
    return machine.STEP + seconds
