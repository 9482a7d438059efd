"""Splitting terms into the subexpressions that read a streamed operand, and the rest.

A subexpression is a subtree of a contraction tree whose value is small enough to hold in memory.
Later subexpressions, and the rest, take that value as an operand.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from invariantc.compiler.cost.chunks import Shape
from invariantc.compiler.dense.lowering import Output
from invariantc.compiler.ir.network import Network, Node
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term

Sums = tuple[tuple[Term, ...], ...]


@dataclass(frozen=True)
class Subexpression:
    """The operand ``name``: the value of ``term``, which reads only those of a lower level."""

    name: str
    term: Term
    shape: Shape
    level: int


def split(
    outputs: Sequence[Output], streamed: Collection[str], cap: int
) -> tuple[list[Subexpression], Sums]:
    """The subexpressions, isomorphic ones once, and the sums in terms of them.

    Only a subexpression that is a whole term has more than ``cap`` entries.
    """
    subexpressions: dict[Hashable, Subexpression] = {}
    levels: dict[str, int] = {}

    def factors_of(network: Network, node: Node, parent: Node | None) -> list[Factor]:
        factors = [f for child in node.children for f in factors_of(network, child, node)]
        if not node.children:
            return [network.term.factors[min(node.members)]]
        if all(factor.name not in streamed for factor in factors):
            return factors
        if parent and (network.size(node.legs) > cap or _shrinks(network, node, parent, streamed)):
            return factors
        key, legs, _ = network.identify(node)
        if key not in subexpressions:
            name, shape = f"#{len(subexpressions)}", tuple(network.sizes[label] for label in legs)
            levels[name] = 1 + max(levels.get(factor.name, 0) for factor in factors)
            subexpressions[key] = Subexpression(
                name, Term(Fraction(1), tuple(factors), legs), shape, levels[name]
            )
        return [Factor(subexpressions[key].name, legs)]

    def rest_of(network: Network, tree: Node | None) -> Term:
        factors = factors_of(network, tree, None) if tree else []
        return Term(network.term.coefficient, tuple(factors), network.term.out)

    rest = tuple(tuple(rest_of(*term) for term in output.terms) for output in outputs)
    return list(subexpressions.values()), rest


def _shrinks(network: Network, node: Node, parent: Node, streamed: Collection[str]) -> bool:
    """Whether the next step leaves less to hold, and reads nothing more that is streamed."""
    others = (network.term.factors[member].name for member in parent.members - node.members)
    return network.size(parent.legs) <= network.size(node.legs) and set(streamed).isdisjoint(others)


def value_sizes(outputs: Sequence[Output]) -> set[int]:
    """The sizes, in entries, of the trees' intermediates and results."""

    def below(network: Network, node: Node) -> Iterator[int]:
        for child in node.children:
            yield network.size(node.legs)
            yield from below(network, child)

    trees = ((network, tree) for output in outputs for network, tree in output.terms if tree)
    return {size for network, tree in trees for size in below(network, tree)}
