"""Sums over distinct indices, as sums of ordinary contractions."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from invariantc.errors import GraphError, LimitError
from invariantc.graph.canonical import Mark, Symmetry, components, joined_modes
from invariantc.graph.expression import (
    Algebraic,
    Expression,
    Term,
    collect,
    operand_orders,
    terms_of,
)

MAX_TERMS = 5000  # contractions; each is planned and run, so more would take too long to evaluate
_FEW_STATES = 16  # that are cheaper to carry along than to compare


def distinct(what: Algebraic, symmetric: bool = False) -> Expression:
    """Restrict a graph or an expression to indices that all differ.

    Indices must differ when they run over the same mode, or over modes that the graph joins.
    Open legs count too, so the distinct form of a cut has a zero diagonal.

    Parameters
    ----------
    what
        A graph or an expression.
    symmetric
        Treat all modes as one, as is right for a symmetric tensor.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.distinct(ic.Graph.parse("ab,cb,cd,ad"))
    T[a,b]*T[c,b]*T[c,d]*T[a,d] - T[a,b]*T[c,b]*T[c,b]*T[a,b]
    - T[a,b]*T[a,b]*T[a,d]*T[a,d] + T[a,b]*T[a,b]*T[a,b]*T[a,b]
    """
    if not isinstance(symmetric, bool):
        raise GraphError(f"symmetric must be True or False; got {symmetric!r}.")
    terms = terms_of(what)
    classes = {
        name: joined_modes(order, [range(order)] if symmetric else [])
        for name, order in operand_orders(terms).items()
    }
    expanded = [part for term in terms for part in expand_distinct(term, classes)]
    return Expression(expanded or terms)


def index_classes(term: Term, classes: Mapping[str, Symmetry]) -> list[list[str]]:
    """Group the labels that run over the same mode, given the modes that count as one."""
    modes: dict[str, list[tuple[str, int]]] = {label: [] for label in term.labels}
    for factor in term.factors:
        for label, mode in zip(factor.labels, classes[factor.operand]):
            modes[label].append((factor.operand, mode))
    names = list(modes)
    return [[names[member] for member in members] for members in components(list(modes.values()))]


def expand_distinct(
    term: Term,
    classes: Mapping[str, Symmetry],
    symmetries: Mapping[str, Symmetry] | None = None,
    diagonal_deleted: bool = False,
) -> list[Term]:
    """Möbius inversion over the partitions of each class of labels.

    A block of b merged labels weighs (-1)^(b-1) (b-1)!. That is built up a label at a time:
    each stays alone, or joins a block with weight minus the block's size. Isomorphic states are
    added up along the way, so the partitions themselves are never listed.

    Parameters
    ----------
    classes
        For each operand, the modes whose indices must differ from each other.
    symmetries
        For each operand, the modes in which it is symmetric.
    delete_diagonal
        The operands are zero wherever two indices of a class agree, so such terms are dropped.
    """
    terms = [term]
    groups = index_classes(term, classes)
    for position, group in enumerate(groups):
        if len(group) == 1:
            continue
        waiting = {
            label: (-later,)
            for later, labels in enumerate(groups[position:], start=1)
            for label in labels
        }
        terms = _partition(terms, group, waiting, symmetries, diagonal_deleted)
    return list(collect(terms, symmetries).values())


def _partition(
    terms: Iterable[Term],
    group: Sequence[str],
    waiting: Mapping[str, Mark],
    symmetries: Mapping[str, Symmetry] | None,
    diagonal_deleted: bool,
) -> list[Term]:
    states: list[tuple[Term, dict[str, int]]] = [(term, {}) for term in terms]
    for label in group:
        like: dict[Hashable, tuple[Term, dict[str, int]]] = {}
        is_crowded = label != group[0] and len(states) > _FEW_STATES
        for term, blocks in states:
            choices = [(term, {**blocks, label: 1})]
            for block, size in blocks.items():
                if not (
                    diagonal_deleted and any({label, block} <= set(f.labels) for f in term.factors)
                ):
                    merged = replace(term, coefficient=-size * term.coefficient)
                    choices.append((merged.renamed({label: block}), {**blocks, block: size + 1}))
            for choice, sizes in choices:
                marks = {**waiting, **{block: (size,) for block, size in sizes.items()}}
                key = choice.form(symmetries, marks).codes if is_crowded else len(like)
                if key in like:
                    known, sizes = like[key]
                    choice = replace(known, coefficient=known.coefficient + choice.coefficient)
                like[key] = choice, sizes
            if len(like) > MAX_TERMS:
                raise LimitError(
                    f"the sum over distinct indices expands into more than {MAX_TERMS} "
                    "contractions. Use a graph with fewer edges."
                )
        states = list(like.values())
    return [term for term, _ in states]
