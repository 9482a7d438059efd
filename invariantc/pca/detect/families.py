"""The graphs that ``detect`` combines when none is named."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, combinations_with_replacement, product
from math import perm, prod

from invariantc.compiler.ir.spec import TensorSpec
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.distinct import index_classes
from invariantc.graph.dsl import DEFAULT_NAME, Factor
from invariantc.graph.expression import Expression, Term, collect
from invariantc.graph.named import melon, pillow
from invariantc.graph.notation import fresh_labels
from invariantc.runtime.program import compile
from invariantc.theory.ensembles import Ensemble

_GRAPH_FLOPS = 1e11  # that one graph may always cost: a second or two
_TIMES_THE_CHEAPEST = 4  # that a graph may cost on a tensor for which all cost more
_TERM_BUDGET = 600  # contractions in the distinct sums, so that planning takes seconds at most
_AMPLE_MEMORY = 2**34  # bytes; fixed, so that the graphs chosen do not depend on the machine
_LARGEST_ARRAY = 2**36  # entries; half a terabyte, past which a tensor must be sparse
_ALL_GRAPHS_UP_TO = 5  # the order; above it there are over a hundred of degree 4

# The ways for four vertices to agree in one mode: in pairs, three ways, or all together.
_PATTERNS = ((0, 0, 1, 1), (0, 1, 0, 1), (0, 1, 1, 0), (0, 0, 0, 0))


def _flops(term: Term, shape: tuple[int, ...]) -> int:
    if prod(shape) > _LARGEST_ARRAY:  # a sparse tensor, which gets the graphs of a large array
        shape = tuple(min(size, round(_LARGEST_ARRAY ** (1 / len(shape)))) for size in shape)
    return compile(Expression([term]), shape, memory_limit=_AMPLE_MEMORY).flops


def _most_flops(term: Term, shape: tuple[int, ...]) -> int:
    """A bound that needs no plan: no product has more multiplications than the plain sum."""
    sizes = {label: size for factor in term.factors for label, size in zip(factor.labels, shape)}
    return 2 * (len(term.factors) - 1) * prod(sizes.values())


def _budget(flops: Sequence[int]) -> float:
    return max(_GRAPH_FLOPS, _TIMES_THE_CHEAPEST * min(flops, default=0))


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
    kept = kept or [term for *_, term in ranked[:1]]
    if all(_most_flops(term, shape) <= _GRAPH_FLOPS for term in kept):
        return tuple(kept)
    costs = {term: _flops(term, shape) for term in kept}
    budget = _budget(list(costs.values()))
    return tuple(term for term, cost in costs.items() if cost <= budget)


def _mode_patterns(shape: Sequence[int]) -> Iterator[list[tuple[int, ...]]]:
    count = sum(size > 1 for size in shape)
    choices = list(product(_PATTERNS, repeat=count)) if count <= 4 else []
    for run in combinations_with_replacement(_PATTERNS, count) if count > 4 else ():
        choices.extend(run[turn:] + run[:turn] for turn in range(count))
    # Renumbering the vertices permutes the three pairings, and gives the same graph.
    unlike: dict[tuple[int, ...], tuple[tuple[int, ...], ...]] = {}
    for patterns in choices:
        met = list(dict.fromkeys([_PATTERNS[-1], *patterns]))
        unlike.setdefault(tuple(map(met.index, patterns)), patterns)
    for choice in map(iter, unlike.values()):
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
def gaussian_combination(shape: tuple[int, ...], symmetry: Symmetry) -> tuple[Term, ...]:
    """The best invariant of degree 4, the melon first, less the graphs that cost too much.

    All but its part of degree 2 has mean zero in noise of any size, so overstating sigma raises no
    false alarm.
    """
    from invariantc.theory.combination import best_sum, invariants_up_to  # these load SymPy
    from invariantc.theory.model import SpikedModel

    order = len(shape)
    pillows = [pillow(mode, order) for mode in sorted(set(symmetry))]
    choices = [[melon(order), melon(order) * melon(order), *pillows]]
    if order <= _ALL_GRAPHS_UP_TO:
        every = invariants_up_to(4, symmetry)
        choices[:0] = every, [graph for graph in every if graph.degree == 2 or not graph.has_loops]
    budget = _budget([_flops(graph.terms[0], shape) for graph in pillows])
    for graphs in choices:
        kept = [graph for graph in graphs if _flops(graph.terms[0], shape) <= budget]
        terms = [graph.terms[0] for graph in kept]
        if SpikedModel([terms], shape, Ensemble(symmetry)).reaches_skewness(terms):
            return tuple(best_sum(kept, shape, symmetry))
    return melon(order).terms


def spec_of(shape: tuple[int, ...], symmetry: Symmetry) -> TensorSpec:
    """What the compiler is told of the tensor."""
    return TensorSpec(shape, mode_groups(symmetry))
