"""Contraction trees, and the canonical keys by which isomorphic subtrees are shared."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from invariantc.compiler.ir.spec import TensorSpec, label_sizes
from invariantc.compiler.ir.storage import Group
from invariantc.graph.canonical import CanonicalForm, Mark, canonical_form, components
from invariantc.graph.expression import Term, with_conjugates

_OPEN = -1  # marks an open leg; roles and loops are numbered from 0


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
    """A node's canonical key. Equal keys mean equal values, with ``legs`` matched in order.

    If the two differ in ``is_conjugate``, the values are each other's conjugates.
    """

    key: Hashable
    legs: tuple[str, ...]
    is_conjugate: bool = False


class Twin(NamedTuple):
    """The right child of a value's product with itself: its label for each left one."""

    labels: Mapping[str, str]
    is_conjugate: bool


class _Form(NamedTuple):
    """The lesser canonical form of some factors and of their conjugates, and which that is."""

    form: CanonicalForm[str]
    is_conjugate: bool = False


class Network:
    """The tensor network of one term: builds contraction nodes and their canonical keys.

    Each of ``groups`` holds the factors into which one factor of a moment tensor was expanded.
    """

    def __init__(
        self,
        term: Term,
        specs: Mapping[str, TensorSpec],
        groups: Iterable[Group] = (),
        is_complex: bool = False,
    ) -> None:
        self.term, self.groups, self._is_complex = term, tuple(groups), is_complex
        self.sizes = label_sizes(term, {name: spec.shape for name, spec in specs.items()})
        self.symmetries = with_conjugates(
            {name: spec.symmetry for name, spec in specs.items() if spec.symmetric}
        )
        self._factors_with: dict[str, set[int]] = {label: set() for label in self.sizes}
        for position, factor in enumerate(term.factors):
            for label in factor.labels:
                self._factors_with[label].add(position)
        self._forms: dict[Hashable, _Form] = {}
        self._identities: dict[frozenset[int], Identity] = {}
        self._exchangeable: dict[frozenset[int], list[frozenset[str]]] = {}

    def size(self, labels: Iterable[str]) -> int:
        """The number of entries of an array with these axes."""
        return prod([self.sizes[label] for label in labels])

    def operand(self, node: Node) -> str:
        """The name of the operand that a leaf or a load stands for."""
        return self.term.factors[min(node.members)].operand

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
            if label in self.term.out or not self._factors_with[label] <= members
        )
        return Node(members, legs, children)

    def identify(self, node: Node, loops: Mapping[str, int] | None = None) -> Identity:
        """The canonical key of ``node``, with each label in ``loops`` restricted to one block."""
        loops = loops or {}
        if node.is_load or not node.children:
            blocks = tuple(loops.get(label) for label in node.legs)
            factor = self.term.factors[min(node.members)]
            return Identity((node.is_load, factor.operand, blocks), node.legs, factor.is_conjugate)
        if not loops and node.members in self._identities:
            return self._identities[node.members]
        form, is_conjugate = self._form(node, dict.fromkeys(node.legs, _OPEN), loops)
        identity = Identity(
            _key(form.codes), tuple([k for k in form.labels if k in node.legs]), is_conjugate
        )
        return identity if loops else self._identities.setdefault(node.members, identity)

    def twin(self, node: Node, loops: Mapping[str, int]) -> Twin | None:
        """If ``node`` multiplies a value by itself or by its conjugate."""
        left, right = node.children
        if len(left.members) != len(right.members) or len(left.legs) != len(right.legs):
            return None
        shared = [label for label in left.legs if label in right.legs]
        roles = {label: role for role, label in enumerate(shared)}
        (first, first_star), (second, second_star) = (
            self._form(child, {label: roles.get(label, _OPEN) for label in child.legs}, loops)
            for child in node.children
        )
        if first.codes != second.codes:
            return None
        return Twin(dict(zip(first.labels, second.labels)), first_star != second_star)

    def exchangeable(self, node: Node) -> list[frozenset[str]]:
        """Sets of labels that are permuted by automorphisms which map legs to legs.

        These are the orbits, and the pairs within them that a generator swaps. An automorphism may
        also conjugate every factor.
        """
        if node.is_load or node.members in self._exchangeable:
            return [] if node.is_load else self._exchangeable[node.members]
        form = self._form(node, dict.fromkeys(node.legs, _OPEN), {}).form
        automorphisms = [dict(zip(form.labels, image)) for image in form.images]
        steps = [
            (label, mapping[label])
            for mapping in automorphisms
            for label in mapping
            if label != mapping[label]
        ]
        orbits = [{label for k in part for label in steps[k]} for part in components(steps)]
        swaps = [
            {k, mapping[k]}
            for mapping in automorphisms
            for k in mapping
            if mapping[mapping[k]] == k != mapping[k]
        ]
        found = self._exchangeable[node.members] = list(
            dict.fromkeys(map(frozenset, orbits + swaps))
        )
        return found

    def _form(self, node: Node, roles: Mapping[str, int], loops: Mapping[str, int]) -> _Form:
        marks: dict[str, Mark] = {label: (role, _OPEN) for label, role in roles.items()}
        for label, loop in loops.items():
            if self._factors_with[label] & node.members:
                marks[label] = (roles[label], loop) if label in roles else (loop,)
        key = node.members, frozenset(marks.items())
        if key not in self._forms:
            factors = [self.term.factors[member] for member in sorted(node.members)]
            found = _Form(form := canonical_form(factors, marks, self.symmetries))
            if self._is_complex:
                other = canonical_form([f.conj() for f in factors], marks, self.symmetries)
                if other.codes < form.codes:
                    found = _Form(other, True)
                elif other.codes == form.codes:
                    found = _Form(form._replace(images=(*form.images, other.labels)))
            self._forms[key] = found
        return self._forms[key]


def _key(codes: Hashable) -> Hashable:
    """Wrap codes in a frozen set, which caches its hash where a tuple does not."""
    return frozenset([codes])


def involved(children: Iterable[Node]) -> list[str]:
    """The labels of a step that contracts these nodes."""
    return list(dict.fromkeys(label for child in children for label in child.legs))
