"""The ``Graph`` type."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, overload

from invariantc.errors import GraphError
from invariantc.graph import edge_lists, topology
from invariantc.graph.canonical import CanonicalForm, components
from invariantc.graph.coefficients import Coefficient
from invariantc.graph.dsl import DEFAULT_NAME, DELTA, Factor, Index, Product, labels_of
from invariantc.graph.expression import Algebraic, Term, multiply
from invariantc.graph.files import read_graph_file
from invariantc.graph.notation import STAR, format_einsum, fresh_labels, parse_einsum
from invariantc.graph.validation import validate


class End(NamedTuple):
    """One end of an edge."""

    vertex: int
    slot: int


class Edge(NamedTuple):
    """An index that is summed, and the two slots that it joins."""

    label: str
    first: End
    second: End


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Graph(Algebraic):
    """Copies of one tensor or its conjugate, with each index used twice or left as an open leg.

    A vertex is a copy of the tensor, and its slots are its colours. Graphs are immutable, and
    equal when they differ only in their labels and in the order of their vertices.

    Parameters
    ----------
    product
        Copies of one ``Tensor``, multiplied.
    out
        The open legs, in the order of the result's axes.

    Examples
    --------
    >>> import invariantc as ic
    >>> T = ic.Tensor(order=3)
    >>> a, b, c, d, e, f = ic.indices("a b c d e f")
    >>> g = ic.Graph(T[a, b, c] * T[a, d, e] * T[f, b, e] * T[f, d, c])
    >>> g == ic.tetrahedron(), g.degree, g.automorphism_count
    (True, 4, 4)
    >>> g.cut("a")
    Graph.parse('abc,gde,fbe,fdc->ag')
    """

    vertices: tuple[tuple[str, ...], ...]
    legs: tuple[str, ...]
    operand: str
    conjugated: tuple[bool, ...]

    def __init__(self, product: Product, out: Index | Iterable[Index] = ()) -> None:
        if not isinstance(product, Product):
            raise GraphError(
                f"Graph takes a product such as T[i, j] * T[i, j], not {product!r}. "
                "Read einsum text with Graph.parse(text)."
            )
        (coefficient, factors), *others = product.terms
        names = {factor.operand for factor in factors}
        if others or coefficient != 1 or len(names) > 1 or DELTA in names:
            raise GraphError(
                f"{product!r} is not a plain product of copies of one tensor. Use contract()."
            )
        vertices, legs = tuple(factor.labels for factor in factors), labels_of(out)
        if max(map(len, vertices)) < 2:
            raise GraphError(f"{factors[0]} has order below 2; graphs need order 2 or more.")
        validate(parse_einsum(format_einsum(vertices, legs)))
        vars(self).update(vars(from_term(Term(Fraction(1), factors, legs))))

    @classmethod
    def _of(
        cls,
        vertices: Iterable[Sequence[str]],
        legs: Sequence[str] = (),
        operand: str = DEFAULT_NAME,
        conjugated: Iterable[bool] = (),
    ) -> Graph:
        """Build from parts that are known to be valid."""
        graph = object.__new__(cls)
        rows = tuple(map(tuple, vertices))
        stars = tuple(conjugated) or (False,) * len(rows)
        vars(graph).update(vertices=rows, legs=tuple(legs), operand=operand, conjugated=stars)
        return graph

    @classmethod
    def parse(cls, text: str) -> Graph:
        """Read einsum text: ``"abc,abc"``, ``"ajk,bjk*->ab"`` or ``"i1 j k, i1 j k"``."""
        parsed = parse_einsum(text)
        validate(parsed)
        return cls._of(
            ([token.label for token in tokens] for tokens in parsed.vertices),
            [token.label for token in parsed.legs],
            conjugated=parsed.conjugated,
        )

    @classmethod
    def from_edges(cls, edges: edge_lists.EdgesByColor) -> Graph:
        """Build from pairs of vertices, as a list or a dict by colour.

        A dict key ``(c, d)`` holds edges from slot ``c`` of the first vertex to slot ``d`` of the
        second. Vertices may have any hashable names.

        Examples
        --------
        >>> Graph.from_edges([[(0, 1)], [(0, 1)], [(0, 1)]])
        Graph.parse('abc,abc')
        >>> Graph.from_edges({0: [("u", "v")], (1, 2): [("u", "u"), ("v", "v")]})
        Graph.parse('abb,acc')
        """
        return cls._of(edge_lists.from_colors(edges))

    @classmethod
    def from_permutations(cls, permutations: Iterable[Iterable[int]]) -> Graph:
        """The unitary graph in which colour c joins vertex i to conjugate ``permutations[c][i]``.

        Examples
        --------
        >>> Graph.from_permutations([(1, 0), (0, 1), (0, 1)])
        Graph.parse('abc,def,dbc*,aef*')
        """
        vertices = edge_lists.from_permutations(permutations)
        return cls._of(vertices, conjugated=(2 * k >= len(vertices) for k in range(len(vertices))))

    @classmethod
    def from_networkx(cls, network: Any) -> Graph:
        """Build from a networkx graph whose edges have a ``color``; see :meth:`to_networkx`.

        In a directed graph, ``color=(c, d)`` runs from slot ``c`` of the source to slot ``d``.
        """
        vertices, legs = edge_lists.from_networkx(network)
        stars = [bool(star) for _, star in network.nodes(data="conjugate")]
        return cls.parse(format_einsum(vertices, legs, stars))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Graph:
        """Read a TOML file with the keys ``name``, ``description`` and ``einsum``."""
        text = read_graph_file(path).einsum
        try:
            return cls.parse(text)
        except GraphError as error:
            raise GraphError(f"{os.fspath(path)}: {error}") from None

    def to_networkx(self) -> Any:
        """A ``networkx.MultiGraph`` that :meth:`from_networkx` reads back.

        An edge has a ``label`` and a ``color``, which is a pair if the edge mixes colours. A node
        has its ``indices``, which tell the ends of such an edge apart, and is marked if it is a
        ``conjugate``. The graph has its ``legs``.
        """
        import networkx

        network = networkx.MultiGraph(legs=self.legs)
        for vertex, labels in enumerate(self.vertices):
            marks = {"conjugate": True} if self.conjugated[vertex] else {}
            network.add_node(vertex, indices=labels, **marks)
        for label, first, second in self.edges:
            color = first.slot if first.slot == second.slot else (first.slot, second.slot)
            network.add_edge(first.vertex, second.vertex, label=label, color=color)
        return network

    @property
    def order(self) -> int:
        """The number of slots of each vertex."""
        return len(self.vertices[0])

    @property
    def degree(self) -> int:
        """The number of vertices."""
        return len(self.vertices)

    @property
    def einsum(self) -> str:
        """The graph as text, which :meth:`parse` reads back."""
        return format_einsum(self.vertices, self.legs, self.conjugated)

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """The summed indices, in order of appearance. Open legs are not edges."""
        ends: dict[str, list[End]] = {}
        for vertex, labels in enumerate(self.vertices):
            for slot, label in enumerate(labels):
                ends.setdefault(label, []).append(End(vertex, slot))
        return tuple(Edge(label, *pair) for label, pair in ends.items() if len(pair) == 2)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The graph as the one contraction of an expression."""
        names = (self.operand + STAR * star for star in self.conjugated)
        factors = tuple(map(Factor, names, self.vertices))
        return (Term(Fraction(1), factors, self.legs),)

    @property
    def is_connected(self) -> bool:
        """Whether edges join all vertices."""
        return len(components(self.vertices)) == 1

    @property
    def components(self) -> tuple[Graph, ...]:
        """The connected parts, in the order of their first vertices. Each keeps its open legs."""
        [term], parts = self.terms, []
        for members in components(self.vertices):
            part = Term(term.coefficient, tuple(term.factors[member] for member in members))
            parts.append(replace(part, out=tuple(k for k in self.legs if k in part.labels)))
        return tuple(map(from_term, parts))

    @property
    def is_unitary(self) -> bool:
        """Whether every edge joins a copy of the tensor to one of its conjugate."""
        return self.terms[0].is_unitary

    def conj(self) -> Graph:
        """The complex conjugate."""
        return from_term(self.terms[0].conj())

    @property
    def automorphism_count(self) -> int:
        """The number of permutations of the vertices that keep slots, edges and open legs."""
        return self._form.automorphisms

    @property
    def is_bipartite(self) -> bool:
        """Whether the vertices fall into two sides with every edge between them."""
        return topology.is_bipartite(self.vertices)

    @property
    def has_loops(self) -> bool:
        """Whether an edge joins a vertex to itself."""
        return topology.has_loops(self.vertices)

    @property
    def is_melonic(self) -> bool:
        """Whether removing pairs joined by ``order - 1`` edges, in any slots, leaves melons."""
        return topology.is_melonic(self.vertices)

    @property
    def faces(self) -> dict[tuple[int, int], int] | None:
        """How many cycles alternate colours c < d. ``None`` with open legs or mixed colours."""
        return topology.faces(self.vertices)

    @property
    def gurau_degree(self) -> int | Fraction | None:
        """The sum of the jackets' genera. ``None`` without :attr:`faces`, and at order 2."""
        return topology.gurau_degree(self.vertices)

    @property
    def genus(self) -> int | Fraction | None:
        """At order 3, the genus of the surface that the faces make. A cross-cap counts 1/2."""
        return self.gurau_degree if self.order == 3 else None

    @cached_property
    def _form(self) -> CanonicalForm[str]:
        return self._unnamed().form()

    def _unnamed(self) -> Term:
        return Graph._of(self.vertices, self.legs, DEFAULT_NAME, self.conjugated).terms[0]

    def _with_legs(self, legs: Sequence[str]) -> Graph:
        return Graph._of(self.vertices, legs, self.operand, self.conjugated)

    def canonical(self, symmetric: bool = False) -> Graph:
        """The same graph, written in the one way that all graphs equal to it share.

        With ``symmetric``, slots are not told apart: two graphs then have the same canonical
        form exactly when they agree on every symmetric tensor.
        """
        form = self._unnamed().form({DEFAULT_NAME: (0,) * self.order}) if symmetric else self._form
        names: dict[tuple[int, int], str] = {}
        fresh = fresh_labels()
        vertices, legs, stars = [], [], []
        for part, (rows, _) in enumerate(form.codes):
            for name, numbers in sorted(rows, key=lambda row: not row[0]):
                for number in numbers:
                    if (part, number) not in names:
                        names[part, number] = next(fresh)
                labels = [names[part, number] for number in numbers]
                if name:
                    vertices.append(labels)
                    stars.append(name.endswith(STAR))
                else:
                    legs = labels
        return Graph._of(vertices, legs, self.operand, stars)

    def cut(self, label: str | Index | Edge) -> Graph:
        """Open an edge into two legs: that of its first end, or of its unconjugated one, first."""
        if isinstance(label, Index | Edge):
            label = label.name if isinstance(label, Index) else label.label
        edge = next((edge for edge in self.edges if edge.label == label), None)
        if edge is None:
            raise GraphError(
                f"{self.einsum!r} has no edge {label!r}. "
                f"Its edges are {', '.join(edge.label for edge in self.edges) or 'all open'}."
            )
        fresh = next(fresh_labels(self.terms[0].labels))
        vertices = [list(labels) for labels in self.vertices]
        vertices[edge.second.vertex][edge.second.slot] = fresh
        is_reversed = self.conjugated[edge.first.vertex] > self.conjugated[edge.second.vertex]
        legs = (fresh, edge.label) if is_reversed else (edge.label, fresh)
        return Graph._of(vertices, (*self.legs, *legs), self.operand, self.conjugated)

    def cuts(self) -> list[Graph]:
        """One cut of each kind, up to isomorphism and the swap of the two new legs."""
        found: list[Graph] = []
        seen: set[Graph] = set()
        for edge in self.edges:
            if (cut := self.cut(edge)) not in seen:
                found.append(cut)
                seen |= {cut, cut._with_legs((*self.legs, cut.legs[-1], cut.legs[-2]))}
        return found

    @property
    def T(self) -> Graph:
        """The graph with its open legs reversed, which evaluates to the transpose."""
        return self._with_legs(self.legs[::-1])

    @overload
    def __mul__(self, other: Graph) -> Graph: ...
    @overload
    def __mul__(self, other: Algebraic | Coefficient) -> Algebraic: ...
    def __mul__(self, other: Algebraic | Coefficient) -> Algebraic:
        if not isinstance(other, Graph) or other.operand != self.operand:
            return super().__mul__(other)
        if other.order != self.order:
            raise GraphError(
                f"cannot join a graph of order {self.order} to one of order {other.order}."
            )
        return from_term(multiply(self.terms[0], other.terms[0]))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Graph):
            return NotImplemented
        return self._form.codes == other._form.codes

    def __hash__(self) -> int:
        return hash(self._form.codes)

    def __repr__(self) -> str:
        return f"Graph.parse({self.einsum!r})"

    def __str__(self) -> str:
        return self.einsum

    def draw(self, path: str | os.PathLike[str], *, colored: bool = True) -> None:
        """Write its drawing as ``.svg``, ``.pdf``, ``.png``, or TikZ in ``.tikz`` or ``.tex``.

        A LaTeX document can input either of those, and a ``.tex`` file also compiles alone.
        With ``colored``, each end of an edge has the colour of its slot.
        """
        from invariantc.plot import write_graph

        write_graph(path, self.vertices, self.legs, colored=colored, conjugated=self.conjugated)

    def plot(self, *, colored: bool = True, ax: Any = None) -> Any:
        """Its drawing as a matplotlib figure, or in the axes ``ax``."""
        from invariantc.plot import graph_figure

        stars = self.conjugated
        return graph_figure(self.vertices, self.legs, colored=colored, conjugated=stars, ax=ax)

    def _repr_svg_(self) -> str | None:
        from invariantc.plot.drawing import graph_svg

        return graph_svg(self.vertices, self.legs, conjugated=self.conjugated)


def from_term(term: Term) -> Graph:
    """The graph of a term in one tensor whose labels all have two ends."""
    vertices, stars = zip(*((factor.labels, factor.is_conjugate) for factor in term.factors))
    return Graph._of(vertices, term.out, term.factors[0].operand, stars)


def from_partners(partners: Sequence[int], order: int, conjugated: Iterable[bool] = ()) -> Graph:
    """The closed graph that joins each half-edge ``vertex * order + slot`` to its partner."""
    labels: list[str] = []
    fresh = fresh_labels()
    for half_edge, partner in enumerate(partners):
        labels.append(next(fresh) if partner > half_edge else labels[partner])
    vertices = (labels[start : start + order] for start in range(0, len(labels), order))
    return Graph._of(vertices, conjugated=conjugated)
