"""The graphs that ``detect`` combines when none is named."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, combinations_with_replacement, product
from math import perm, prod

from invariantc.compiler.spec import TensorSpec
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.distinct import index_classes
from invariantc.graph.dsl import DEFAULT_NAME, Factor
from invariantc.graph.expression import Algebraic, Expression, Term, collect
from invariantc.graph.named import melon, pillow, tetrahedron
from invariantc.graph.notation import fresh_labels
from invariantc.runtime.program import compile
from invariantc.theory.combination import best_weights
from invariantc.theory.model import Model

_FLOP_BUDGET = 1e11
_TIMES_THE_CHEAPEST = 4
_TERM_BUDGET = 600
_AMPLE_MEMORY = 2**34

# The ways for four vertices to agree in one mode: in pairs, three ways, or all together.
_PATTERNS = ((0, 0, 1, 1), (0, 1, 0, 1), (0, 1, 1, 0), (0, 0, 0, 0))


def _affordable(terms: Sequence[Term], shape: tuple[int, ...]) -> list[Term]:
    flops = [compile(Expression([t]), shape, memory_limit=_AMPLE_MEMORY).flops for t in terms]
    budget = max(_FLOP_BUDGET, _TIMES_THE_CHEAPEST * min(flops, default=0))
    return [term for term, cost in zip(terms, flops) if cost <= budget]


def repeats_an_entry(term: Term, symmetry: Symmetry) -> bool:
    """Whether two vertices read the same entry, however distinct the indices."""
    entries = {tuple(sorted(zip(symmetry, factor.labels))) for factor in term.factors}
    return len(entries) < len(term.factors)


def assignments(term: Term, shape: Sequence[int], classes: Symmetry) -> int:
    """The number of ways to give the labels distinct values."""
    sizes = {label: size for factor in term.factors for label, size in zip(factor.labels, shape)}
    groups = index_classes(term, {term.factors[0].name: classes})
    return prod(perm(sizes[group[0]], len(group)) for group in groups)


@lru_cache(maxsize=64)
def quartic_graphs(shape: tuple[int, ...], symmetry: Symmetry) -> tuple[Term, ...]:
    """The products of four different entries in which every index comes an even number of times.

    These are the lowest-order trace of a spike that no distribution of the noise can imitate.
    Each set of four entries counts as much as a spike with random vectors adds to its product on
    average. Where the graphs are too many or cost too much, those that see the most are kept.
    """
    symmetries = {DEFAULT_NAME: symmetry}
    candidates = (_quartic(patterns) for patterns in _mode_patterns(shape))
    usable = (term for term in candidates if not repeats_an_entry(term, symmetry))
    ranked = []
    for term in collect(usable, symmetries).values():
        paired = len(term.labels) - len(shape)  # the modes with two labels
        signal = 3 ** (len(shape) - paired)  # a Gaussian's fourth moment for each of the others
        weight = Fraction(signal, term.form(symmetries).automorphisms)
        if merit := signal * weight * assignments(term, shape, symmetry):
            ranked.append((merit, 2**paired, Term(weight, term.factors)))
    ranked.sort(key=lambda entry: -entry[0])
    spent = accumulate(contractions for _, contractions, _ in ranked)
    kept = [term for (*_, term), total in zip(ranked, spent) if total <= _TERM_BUDGET]
    return tuple(_affordable(kept or [term for *_, term in ranked[:1]], shape))


def _mode_patterns(shape: Sequence[int]) -> Iterator[list[tuple[int, ...]]]:
    count = sum(size > 1 for size in shape)
    choices = list(product(_PATTERNS, repeat=count)) if count <= 4 else []
    for run in combinations_with_replacement(_PATTERNS, count) if count > 4 else ():
        choices.extend(run[turn:] + run[:turn] for turn in range(count))
    for choice in map(iter, choices):
        yield [next(choice) if size > 1 else _PATTERNS[-1] for size in shape]


def _quartic(patterns: Sequence[tuple[int, ...]]) -> Term:
    fresh = fresh_labels()
    names: dict[tuple[int, int], str] = {}
    factors = []
    for vertex in range(4):
        slots = [(mode, pattern[vertex]) for mode, pattern in enumerate(patterns)]
        names.update({slot: next(fresh) for slot in slots if slot not in names})
        factors.append(Factor(DEFAULT_NAME, tuple(names[slot] for slot in slots)))
    return Term(Fraction(1), tuple(factors))


@lru_cache(maxsize=64)
def gaussian_combination(shape: tuple[int, ...], symmetry: Symmetry) -> Algebraic:
    """The mix of melon, pillows and tetrahedron that sees the weakest spike in Gaussian noise.

    From each graph of degree 4 goes the multiple of the squared melon that has the same mean.
    What is left has mean zero in noise of any size, so overstating sigma raises no false alarm.
    """
    order = len(shape)
    square = melon(order) * melon(order)
    null, spiked = (Model([square.terms], shape, symmetry, spike) for spike in (False, True))
    if not null.reaches_skewness(square.terms):
        return melon(order)

    def null_mean(graph: Algebraic) -> Fraction:
        return null.in_beta(null.moment((graph.terms, 1)))[0]

    graphs = [pillow(mode, order) for mode in sorted(set(symmetry))]
    if order == 3:
        graphs.append(tetrahedron())
    parts: list[Algebraic] = [melon(order)]
    for term in _affordable([graph.terms[0] for graph in graphs], shape):
        graph = Expression([term])
        parts.append(graph - square * (null_mean(graph) / null_mean(square)))

    weights = best_weights([part.terms for part in parts], null, spiked)
    return Expression(
        term for part, weight in zip(parts, weights) for term in (part * weight).terms
    )


def spec_of(shape: tuple[int, ...], symmetry: Symmetry) -> TensorSpec:
    """What the compiler is told of the tensor."""
    return TensorSpec(shape, mode_groups(symmetry))
