"""The edge-cut matrices of a graph, one for each mode."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

from invariantc.compiler.ir.spec import statistic_shape
from invariantc.errors import GraphError, ShapeError
from invariantc.graph.canonical import components, mode_groups
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Expression, Term
from invariantc.graph.graph import Edge, from_term

TENSOR = "X"


def vector_name(mode: int) -> str:
    """The operand that holds the vector of a mode."""
    return f"u{mode}"


def legs_of(terms: Sequence[Term], shape: Sequence[int]) -> tuple[int, ...]:
    """The sizes of the open legs, which must agree if there are two."""
    legs = statistic_shape(terms, shape)
    if len(legs) == 2 and legs[0] != legs[1]:
        raise ShapeError("the two legs of the cut must have the same size.")
    return legs


def starting_matrices(terms: Sequence[Term], order: int, one_vector: bool) -> dict[int, Expression]:
    """A matrix for each mode, to be solved in this order: later ones may use earlier vectors."""
    matrices = cut_matrices(terms, order, one_vector)
    for mode in () if one_vector else range(order):
        if mode not in matrices:
            matrices[mode] = _gram_given(order, mode, list(matrices))
    return matrices


def has_odd_degree(matrix: Expression) -> bool:
    """Whether the spike's eigenvalue may have either sign.

    At even degree, noise adds a multiple of the identity to a cut on average, which moves no
    eigenvector. At odd degree that multiple is zero.
    """
    return all(sum(factor.name == TENSOR for factor in term.factors) % 2 for term in matrix.terms)


def cut_matrices(terms: Sequence[Term], order: int, one_vector: bool) -> dict[int, Expression]:
    """A cut as it is, or a closed graph cut in each mode that needs it, by the mode of the legs."""
    terms = [
        replace(term, factors=tuple(Factor(TENSOR, factor.labels) for factor in term.factors))
        for term in terms
        if term.factors and term.coefficient
    ]
    if not terms:
        raise GraphError("the expression is zero, so it says nothing of the spike.")
    if len(terms[0].out) not in (0, 2):
        raise GraphError(
            f"this needs a closed graph or a cut with two legs, not {len(terms[0].out)} legs."
        )
    if terms[0].out:
        # A closed component could make the scale negative, and so hide the top of the matrix.
        cuts = [terms if len(terms) > 1 else [terms[0].open_part()]]
    elif not all(term.is_graph for term in terms):
        raise GraphError("only graphs can be cut. Cut first, as in distinct(g.cut('a')).")
    elif one_vector or any(mode_groups(term.joined_modes()) for term in terms):
        cuts = [[_cut(term, None) for term in terms]]
    else:
        cuts = [[_cut(term, mode) for term in terms] for mode in range(order)]
    return {_mode_of(cut): Expression(cut) for cut in cuts}


def _mode_of(cut: Sequence[Term]) -> int:
    for term in cut:
        for factor in term.factors:
            if term.out[0] in factor.labels:
                return factor.labels.index(term.out[0])
    raise GraphError("the first leg of the cut is on no copy of the tensor.")


def _cut(term: Term, mode: int | None) -> Term:
    """Cut the largest component, in ``mode`` if one is given.

    A bridge is best, since it leaves a matrix of rank one, and a loop is worst.
    """
    graph = from_term(term).canonical()
    size = {vertex: len(part) for part in components(graph.vertices) for vertex in part}

    def merit(edge: Edge) -> tuple[int, int, bool]:
        is_loop = edge.first.vertex == edge.second.vertex
        return size[edge.first.vertex], len(components(graph.cut(edge).vertices)), not is_loop

    best = graph.cut(max((e for e in graph.edges if mode in (None, e.first.slot)), key=merit))
    return replace(best.terms[0], coefficient=term.coefficient).open_part()


def contracted(order: int, modes: Iterable[int], suffix: str = "") -> tuple[Factor, ...]:
    """The tensor with a vector on each of ``modes``. Mode m is labelled ``i{m}``."""
    labels = [f"i{mode}" for mode in range(order)]
    vectors = []
    for mode in modes:
        labels[mode] += suffix
        vectors.append(Factor(vector_name(mode), (labels[mode],)))
    return Factor(TENSOR, tuple(labels)), *vectors


def _gram_given(order: int, mode: int, known: Sequence[int]) -> Expression:
    """The melon's cut in ``mode``, after the known vectors are contracted with the tensor."""
    leg = f"i{mode}"
    copy = Term(Fraction(1), contracted(order, known, "'")).renamed({leg: "j"})
    return Expression([Term(Fraction(1), contracted(order, known) + copy.factors, (leg, "j"))])
