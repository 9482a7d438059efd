"""Contraction trees, and the keys under which isomorphic subtrees are one value."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from invariantc.compiler.spec import TensorSpec, label_sizes
from invariantc.graph.canonical import Form, Mark, canonical_form
from invariantc.graph.expression import Term

_OPEN = -1


@dataclass(frozen=True, eq=False)
class Node:
    """The contraction of some of a term's factors, with ``legs`` left open.

    A node without children is an operand as given, and its legs are the factor's labels.
    """

    members: frozenset[int]
    legs: tuple[str, ...]
    children: tuple[Node, ...] = ()
    is_load: bool = False
    """Whether this only brings its child into contiguous float64 memory."""


class Identity(NamedTuple):
    """Nodes with equal keys have equal values, once their ``legs`` are paired off in order."""

    key: Hashable
    legs: tuple[str, ...]


class Network:
    """One term with the sizes of its labels. It makes nodes and tells which are the same."""

    def __init__(self, term: Term, specs: Mapping[str, TensorSpec]) -> None:
        self.term = term
        self.sizes = label_sizes(term, {name: spec.shape for name, spec in specs.items()})
        self._symmetries = {name: spec.symmetry for name, spec in specs.items() if spec.symmetric}
        self._holders: dict[str, set[int]] = {label: set() for label in self.sizes}
        for position, factor in enumerate(term.factors):
            for label in factor.labels:
                self._holders[label].add(position)
        self._forms: dict[Hashable, Form[str]] = {}

    def size(self, labels: Iterable[str]) -> int:
        """The number of entries of an array with these axes."""
        return prod(self.sizes[label] for label in labels)

    def operand(self, node: Node) -> str:
        """The name of the operand that a leaf or a load stands for."""
        return self.term.factors[min(node.members)].name

    def leaf(self, position: int, load: bool) -> Node:
        """A factor, with its traces, diagonals and private sums taken."""
        node = Node(frozenset([position]), self.term.factors[position].labels)
        if load:
            node = Node(node.members, node.legs, (node,), is_load=True)
        reduced = self.join(node)
        # A lone factor is still copied, so that no result is a view of the caller's array.
        return reduced if reduced.legs != node.legs or len(self.term.factors) == 1 else node

    def join(self, *children: Node) -> Node:
        """Contract nodes, summing every label that is needed nowhere else."""
        members = frozenset().union(*(child.members for child in children))
        legs = tuple(
            label
            for label in involved(children)
            if label in self.term.out or not self._holders[label] <= members
        )
        return Node(members, legs, children)

    def identify(self, node: Node, loops: Mapping[str, int] | None = None) -> Identity:
        """What ``node`` computes while the labels in ``loops`` are held to one block each."""
        loops = loops or {}
        if node.is_load or not node.children:
            blocks = tuple(loops.get(label) for label in node.legs)
            return Identity((node.is_load, self.operand(node), blocks), node.legs)
        form = self._form(node, dict.fromkeys(node.legs, _OPEN), loops)
        return Identity(form.codes, tuple(label for label in form.labels if label in node.legs))

    def twin_labels(self, node: Node, loops: Mapping[str, int]) -> dict[str, str] | None:
        """If ``node`` multiplies a value by itself, the right child's label for each left one."""
        left, right = node.children
        if len(left.members) != len(right.members) or len(left.legs) != len(right.legs):
            return None
        shared = [label for label in left.legs if label in right.legs]
        roles = {label: role for role, label in enumerate(shared)}
        first, second = (
            self._form(child, {label: roles.get(label, _OPEN) for label in child.legs}, loops)
            for child in node.children
        )
        return dict(zip(first.labels, second.labels)) if first.codes == second.codes else None

    def can_exchange(self, node: Node, loops: Mapping[str, int], first: str, second: str) -> bool:
        """Whether exchanging the blocks of two summed labels leaves the node's value as it is."""
        if first in node.legs or second in node.legs:
            return False
        roles = {label: role for role, label in enumerate(node.legs)}
        exchanged = {**loops, first: loops[second], second: loops[first]}
        return self._form(node, roles, loops).codes == self._form(node, roles, exchanged).codes

    def _form(self, node: Node, roles: Mapping[str, int], loops: Mapping[str, int]) -> Form[str]:
        marks: dict[str, Mark] = {label: (role, _OPEN) for label, role in roles.items()}
        for label, loop in loops.items():
            if self._holders[label] & node.members:
                marks[label] = (roles[label], loop) if label in roles else (loop,)
        key = node.members, frozenset(marks.items())
        if key not in self._forms:
            factors = [self.term.factors[member] for member in sorted(node.members)]
            self._forms[key] = canonical_form(factors, marks, self._symmetries)
        return self._forms[key]


def involved(children: Iterable[Node]) -> list[str]:
    """The labels that a step over these nodes runs through."""
    return list(dict.fromkeys(label for child in children for label in child.legs))
