"""The test against independent entries of mean zero, whatever their distributions.

A graph summed over distinct indices is a sum of products of different entries. So its mean is
zero, and its variance, given the entries' magnitudes, is the same sum on their squares.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from invariantc.arrays import Floats, Slices, Source
from invariantc.arrays.compaction import Compaction
from invariantc.errors import GraphError
from invariantc.graph.canonical import Symmetry, components, mode_groups
from invariantc.graph.distinct import distinct, expand_distinct
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Expression, Term, collect, degree_of
from invariantc.pca.detect.calibration import (
    Evidence,
    TailProbability,
    evidence_of,
    gamma_tail,
    polynomial_tail,
    simulated_tail,
)
from invariantc.pca.detect.families import assignments, quartic_graphs, repeats_an_entry, spec_of
from invariantc.pca.noise.flips import flipped_values
from invariantc.pca.noise.preprocessing import reads_a_fibre_twice, recognise
from invariantc.pca.noise.scales import clipped
from invariantc.runtime.context import Context
from invariantc.solvers.slices import slice_totals
from invariantc.theory.law import upper_tail

_CLEAR_VARIANCE = 1e-10  # of its largest term; it then keeps five digits after they cancel
_CLIP_STEP = 30  # lowers an outlier's eighth power, which the variance holds, by twelve digits
_SLICES_PER_VERTEX = 3  # from which the statistic's skewness is at most about a third
_MANY_PRODUCTS = 1000  # of like size in the sum, from which the central limit theorem is trusted
_QUICK_FLIP = 2e8  # flops of one draw; a thousand of them then take a few seconds
_INSTANT_FLIP = 2e7  # flops of one draw; a thousand of them then take as long as planning does
_DOUBT = 0.1  # of alpha; a p-value below it decides, even if other tests have a share of alpha
_MANY_TERMS = 50  # from which planning a sum takes over a tenth of a second
_MOSTLY_SHARED = 0.8  # of the contractions; a sum that has them may as well evaluate the rest
_FLIP_FLOPS_PER_ENTRY = 200  # what hashing and signing an entry cost, in flops of a product
_FLIP_FLOPS_PER_TERM = 4e5  # what dispatching a term's steps costs, likewise
_CHI_SQUARE_SKEWNESS = math.sqrt(8)  # with one degree of freedom


def independence_test(
    data: Source,
    compaction: Compaction,
    named: Sequence[Term] | None,
    alpha: float,
    context: Context,
) -> tuple[Evidence, int]:
    """The evidence, and the number of missing entries."""
    graphs = _undo_distinct(tuple(named or ()))
    tensor, preprocessing, statistic = recognise(
        data,
        graphs,
        lambda t: _statistic(
            graphs, compaction.full_shape(t.shape), t.symmetry, t.classes, t.correlated
        ),
        context,
    )
    name, symmetry = statistic.graphs[0].factors[0].name, preprocessing.symmetry
    specs = {name: spec_of(preprocessing.shape, symmetry)}
    tensor = preprocessing.apply(tensor, statistic.is_diagonal_deleted, context)
    sums = statistic.total, statistic.variance
    program, of_squares = context.reserve([(each.parts, specs) for each in sums])
    tensor, profile, variance = _resolve(
        tensor,
        lambda t: statistic.variance.of(of_squares.run({name: context.map(np.square, t)})),
        statistic,
        context,
    )

    def are_flips_within(most: float) -> bool:
        """A sparse tensor is calibrated as the formed one would be."""
        cost = _FLIP_FLOPS_PER_ENTRY * math.prod(compaction.full_shape(tensor.shape))
        if (left := most - cost - _FLIP_FLOPS_PER_TERM * statistic.total.terms) <= 0:
            return False
        return Context(context.limit).reserve([(statistic.total.parts, specs)])[0].flops < left

    tail = TailProbability(
        0.0, 1.0, "none: every product in the statistic has a zero in it", None, ()
    )
    if variance:
        z = statistic.total.of(program.run({name: tensor})) / math.sqrt(variance)
        skewness = _safe_skewness(statistic, profile, variance, z, alpha, are_flips_within)
        if skewness is not None:
            tail = gamma_tail(z, skewness, "a shifted gamma, conservatively skewed")
        else:
            values = flipped_values(program, tensor, symmetry, context)
            draws = (statistic.total.of(parts) / math.sqrt(variance) for parts in values)
            tail = simulated_tail(
                z, draws, alpha, statistic.tail_bound(z), "random sign flips", context
            )
    names = tuple(graph.einsum for graph in statistic.graphs)
    return evidence_of(tail, names, symmetry, preprocessing.centred), preprocessing.missing


@dataclass(frozen=True)
class _WeightedSum:
    """Of some expressions, which have this many terms. Sums of the same parts share one plan."""

    parts: list[Expression]
    weights: Floats
    terms: int

    def of(self, values: Sequence[Floats]) -> float:
        return float(self.weights @ np.array(values))


def _weighted_sums(terms: Iterable[tuple[Term, Fraction]]) -> tuple[_WeightedSum, _WeightedSum]:
    """The sum of the terms, and that of each times its number. Some cancel in each."""
    factors: dict[Hashable, tuple[Factor, ...]] = {}
    rows = defaultdict[Hashable, list[Fraction]](lambda: [Fraction(0)] * 2)
    for term, number in terms:
        factors.setdefault(key := term.form().codes, term.factors)
        rows[key][0] += term.coefficient
        rows[key][1] += term.coefficient * number
    columns = list(zip(*rows.values()))
    sums = [[Term(c, own) for c, own in zip(each, factors.values()) if c] for each in columns]
    if len(rows) > _MANY_TERMS and min(map(len, sums)) > _MOSTLY_SHARED * len(rows):
        parts = [Expression([Term(Fraction(1), own)]) for own in factors.values()]
        first, second = (_WeightedSum(parts, np.array(c, float), len(parts)) for c in columns)
    else:
        first, second = (_WeightedSum([Expression(own)], np.ones(1), len(own)) for own in sums)
    return first, second


@dataclass(frozen=True)
class _DistinctSum:
    """Weighted graphs, none isomorphic to another, and their sum over distinct indices."""

    graphs: tuple[Term, ...]
    total: _WeightedSum
    variance: _WeightedSum
    """To be evaluated on the squared entries."""
    is_diagonal_deleted: bool
    """Whether no graph has a loop, so that the tensor's diagonals can be set to zero."""

    @property
    def degree(self) -> int:
        return degree_of(self.graphs)

    @property
    def is_connected(self) -> bool:
        return all(len(components([f.labels for f in g.factors])) == 1 for g in self.graphs)

    def tail_bound(self, z: float) -> float:
        """Up to degree 4, a connected graph is at its most skewed as the square of one Gaussian."""
        if self.is_connected and self.degree <= 4:
            return upper_tail(z, _CHI_SQUARE_SKEWNESS)
        return polynomial_tail(z, self.degree)


@lru_cache(maxsize=64)
def _statistic(
    named: tuple[Term, ...],
    shape: tuple[int, ...],
    symmetry: Symmetry,
    classes: Symmetry,
    correlated: tuple[int, ...],
) -> _DistinctSum | None:
    """``None`` if the tensor has too few distinct indices."""
    terms = [term for term in named or quartic_graphs(shape, symmetry) if term.factors]
    if not named:
        terms = [term for term in terms if not reads_a_fibre_twice(term, correlated)] or terms
    symmetries = {term.factors[0].name: symmetry for term in terms}
    for term in terms:
        if term.coefficient and repeats_an_entry(term, symmetry):
            hint = "" if term.is_graph else " (detect makes indices distinct by itself)"
            raise GraphError(
                f"the term {term.einsum} multiplies an entry by itself, as the melon does, so its "
                f"mean depends on the size of the noise. Give sigma, or use a plain graph such as "
                f"a pillow{hint}."
            )
    different = collect(terms, symmetries).values()
    if named and not different:
        raise GraphError("this statistic is constant on this tensor, so it can detect nothing.")
    graphs = tuple(term for term in different if assignments(term, shape, classes))
    if not graphs:
        return None
    loopless = all(len(set(f.labels)) == len(shape) for graph in graphs for f in graph.factors)
    largest = max(abs(Fraction(graph.coefficient)) for graph in graphs)
    expanded = []
    for graph in graphs:
        weight = Fraction(graph.coefficient) / largest
        in_variance = weight * graph.form(symmetries).automorphisms
        plain, apart = Term(weight, graph.factors), dict.fromkeys(symmetries, classes)
        expanded += [(t, in_variance) for t in expand_distinct(plain, apart, symmetries, loopless)]
    return _DistinctSum(graphs, *_weighted_sums(expanded), loopless)


def _undo_distinct(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    """The graphs of which ``terms`` are the distinct form, if they are one; else ``terms``."""
    graphs = tuple(term for term in terms if term.is_graph)
    if 0 < len(graphs) < len(terms) and any(
        distinct(Expression(graphs), symmetric) == Expression(terms) for symmetric in (False, True)
    ):
        return graphs
    return terms


@dataclass(frozen=True)
class _EnergyProfile:
    """How a tensor's energy is spread over its entries and its slices."""

    squares: float
    fourth_powers: float
    slices: float
    """The effective number of slices of the mode that has the fewest."""

    @classmethod
    def of(cls, tensor: Source, context: Context) -> "_EnergyProfile":
        energies, _, fourth_powers = slice_totals(lambda _, v: np.square(v), tensor, context, True)
        total = float(energies[0].sum())
        spread = max(float(np.square(energy).sum()) for energy in energies if len(energy) > 1)
        return cls(total, fourth_powers, total**2 / spread if spread else 1.0)


def _resolve(
    tensor: Source,
    variance_of: Callable[[Source], float],
    statistic: _DistinctSum,
    context: Context,
) -> tuple[Source, _EnergyProfile, float]:
    """The tensor scaled to entries of at most 1, its profile, and the statistic's variance.

    The sum over distinct indices is a difference of sums in which an outlier meets itself, and
    a large one leaves nothing but rounding. Such outliers are clipped until the variance stands
    clear of it. If it never does, it is zero.
    """
    level = _largest_below(tensor, math.inf, context)
    while level:
        cut = clipped(tensor, level, context, level)
        profile = _EnergyProfile.of(cut, context)
        variance = variance_of(cut)
        level = _largest_below(tensor, level / _CLIP_STEP, context)
        # With nothing left to clip, only a variance that is mere rounding is given up.
        floor = _CLEAR_VARIANCE if level else _CLEAR_VARIANCE / 1000
        if variance > floor * profile.fourth_powers ** (statistic.degree / 2):
            return cut, profile, variance
        del cut
    return tensor, _EnergyProfile(0.0, 0.0, 1.0), 0.0


def _largest_below(tensor: Source, bound: float, context: Context) -> float:
    def peak(_: Slices, values: Floats) -> float:
        magnitudes = np.abs(values)
        return float(magnitudes.max(where=magnitudes < bound, initial=0.0))

    return context.map_reduce(peak, tensor, 0.0, max)


def _safe_skewness(
    statistic: _DistinctSum,
    profile: _EnergyProfile,
    variance: float,
    z: float,
    alpha: float,
    are_flips_within: Callable[[float], bool],
) -> float | None:
    """A skewness that does not understate the upper tail, or ``None`` if signs should be flipped.

    The most skewed colored graph is a ring of melons, such as the pillow: a chi-square with one
    degree of freedom for each pair of slices, of skewness about 4 over their number.
    """
    degree, slices = statistic.degree, profile.slices
    if not statistic.is_connected or any(mode_groups(g.joined_modes()) for g in statistic.graphs):
        return None
    products = variance / (profile.fourth_powers / profile.squares) ** degree
    skewness = _CHI_SQUARE_SKEWNESS
    if products >= _MANY_PRODUCTS and slices > 2:
        skewness = degree / math.sqrt(slices * (slices - 1))
    is_near_normal = products >= _MANY_PRODUCTS and round(slices) >= _SLICES_PER_VERTEX * degree
    if is_near_normal or degree > 4:
        return skewness if is_near_normal else None
    # Flips take longer, and are worth more, where the conservative law may cost the detection.
    is_in_doubt = upper_tail(z, 0.0) <= alpha and upper_tail(z, skewness) > _DOUBT * alpha
    return None if are_flips_within(_QUICK_FLIP if is_in_doubt else _INSTANT_FLIP) else skewness
