"""The weighted sum of invariants that sees the weakest spike.

The most powerful test is on the logarithm of the likelihood ratio, in which products of invariants
cancel. So each connected graph is first made uncorrelated with every graph of lower degree, and
with the products of its own degree. What is left of it is weighted by the shift of its mean over
its variance, at the weakest spike that the sum detects.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal, localcontext
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from invariantc.compiler.ir.spec import TensorSpec, checked_shape
from invariantc.errors import GraphError, whole_number
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.enumeration.counting import count_graphs
from invariantc.graph.enumeration.listing import enumerate_graphs
from invariantc.graph.expression import Expression, Term
from invariantc.graph.graph import Graph, from_term
from invariantc.graph.named import melon
from invariantc.runtime.program import Program, compile
from invariantc.summaries.summary import Summarised, Summary
from invariantc.summaries.tables import Table
from invariantc.summaries.text import format_shape
from invariantc.theory.ensembles import Ensemble, NoiseLike, noise_symmetry, order_count
from invariantc.theory.law import at, checked_chances, first_crossing, upper_quantile
from invariantc.theory.low_degree import check_graph_count, check_order, second_moments
from invariantc.theory.model import SpikedModel
from invariantc.theory.power import PowerCurve
from invariantc.theory.thresholds import Threshold, growing_model
from invariantc.theory.wick.effort import check_moves

_SPARE_DIGITS = 60  # beyond those lost to cancellation, so that rounding stays far below _DEPENDENT
# A residual variance below this is rounding: the graph is a sum of earlier ones.
_DEPENDENT = Decimal("1e-20")


class BestInvariant(Expression, Summarised):
    """The result of :func:`best_invariant`: a sum of graphs, accepted wherever a graph is.

    It has variance 1 in pure noise of size 1. Its graphs differ in degree, so evaluate it on the
    tensor divided by sigma.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        degree: int,
        shape: tuple[int, ...],
        noise: NoiseLike,
        alpha: float,
        power: float,
    ) -> None:
        super().__init__(terms)
        self.degree = degree
        self.shape, self.noise, self.alpha, self.power = shape, noise, alpha, power

    @property
    def weights(self) -> dict[Graph, float]:
        """The coefficient of each graph."""
        return {from_term(term): float(term.coefficient) for term in self.terms}

    @cached_property
    def threshold(self) -> Threshold:
        """The weakest spike that it detects. In the leading order, the weights follow the size."""
        symmetry = noise_symmetry(self.noise, len(self.shape))
        model = SpikedModel([self.terms], self.shape, self.noise, spike=True)
        test = PowerCurve(model, self.terms, self.alpha)
        sizes = growing_model(model, self.terms).shape
        constant = _leading_constant(
            invariants_up_to(self.degree, symmetry),
            symmetry,
            _required_shift(self.alpha, self.power),
        )
        leading = constant * prod(size ** sympy.Rational(1, 4) for size in sizes)
        return Threshold(leading, test.method, test.strength(self.power))

    def summary(self) -> Summary:
        """The goal, the threshold, the cost and the weights."""
        rows = {
            "shape": format_shape(self.shape),
            "goal": f"{self.noise} noise, alpha = {self.alpha:g}, power = {self.power:g}",
            **self.threshold.summary().rows,
            "flops": f"{self.program.flops:.3g}",
        }
        return Summary.of(None, rows, [self._table()])

    def to_frame(self) -> Any:
        """A pandas table with the degree and the weight of each graph."""
        return self._table().to_frame()

    def _table(self) -> Table:
        weights = self.weights.items()
        records = [{"graph": g.einsum, "degree": g.degree, "weight": w} for g, w in weights]
        return Table.of_records("weights", records, most=None)

    @cached_property
    def program(self) -> Program:
        """The sum, compiled for its shape."""
        return compile(
            self, TensorSpec(self.shape, mode_groups(noise_symmetry(self.noise, len(self.shape))))
        )


def best_invariant(
    order: int,
    degree: int,
    shape: Sequence[int],
    noise: NoiseLike = "iid",
    alpha: float = 0.01,
    power: float = 0.9,
) -> BestInvariant:
    """The sum of all graphs up to a degree that detects the weakest spike.

    The graphs are the colored ones for iid noise, and the symmetric ones for symmetric noise.
    Only even degrees are used, so that a spike of either sign is seen. On a small tensor the
    highest are left out if that does better. ``shape`` must be numeric; it and the
    arguments after it are those of :func:`threshold`.

    Examples
    --------
    >>> import invariantc as ic
    >>> best = ic.best_invariant(3, 4, (100, 100, 100))
    >>> len(best.weights), round(best.threshold.beta, 1)
    (6, 43.5)
    """
    degree = whole_number(degree, "degree", 2, GraphError)
    sizes = checked_shape(shape)
    check_order(sizes, whole_number(order, "order", 2, GraphError))
    alpha, power = checked_chances(alpha, power)
    symmetry = noise_symmetry(noise, order)
    graphs = invariants_up_to(degree, symmetry)

    def up_to(highest: int) -> BestInvariant:
        terms = best_sum([g for g in graphs if g.degree <= highest], sizes, symmetry, alpha, power)
        return BestInvariant(terms, degree, sizes, noise, alpha, power)

    # The weights are best for a normal law. On a small tensor the highest degrees are too skewed:
    # degree 6 overtakes degree 4 at about 200 entries.
    if prod(sizes) >= degree**4:
        return up_to(degree)
    return min(map(up_to, range(degree - degree % 2, 0, -2)), key=lambda each: each.threshold.beta)


def invariants_up_to(degree: int, symmetry: Symmetry) -> list[Graph]:
    """The graphs of even degree, connected or not, that suit a tensor with this symmetry."""
    order, kind = len(symmetry), "colored" if any(symmetry) else "symmetric"
    total = 0
    for part in range(2, degree + 1, 2):
        total += count_graphs(order, part, kind, connected=False)
        check_graph_count(total, f"up to degree {part}")
    return [g for d in range(2, degree + 1, 2) for g in enumerate_graphs(order, d, kind, False)]


def best_sum(
    graphs: Sequence[Graph],
    shape: tuple[int, ...],
    symmetry: Symmetry,
    alpha: float = 0.01,
    power: float = 0.9,
) -> list[Term]:
    """The graphs with their best weights, the melon first."""
    first = melon(len(shape))
    graphs = sorted(graphs, key=lambda g: (g.degree, g.is_connected, g != first))
    statistics = [graph.terms for graph in graphs]
    null, spiked = (
        SpikedModel(statistics, shape, Ensemble(symmetry), spike) for spike in (False, True)
    )
    check_moves(spiked.effort((statistics[-1], 2)), 2 * graphs[-1].degree)  # as its threshold will
    means = [spiked.in_beta(spiked.moment((statistic, 1))) for statistic in statistics]
    null_means = np.array([mean[0] for mean in means])
    covariances = np.array(second_moments(null, statistics)) - np.outer(null_means, null_means)
    goal = _required_shift(alpha, power)

    # The parts that matter are differences of huge numbers, and exact fractions grow too long.
    with localcontext(prec=2 * len(str(int(covariances.max()))) + _SPARE_DIGITS):
        parts = _uncorrelated(_decimals(covariances))
        parts = parts[[graph.is_connected for graph in graphs]]

        def shifts(strength: float) -> Any:
            return parts @ _decimals([at(mean, strength) - mean[0] for mean in means])

        best = shifts(first_crossing(lambda b: float((shifts(b) ** 2).sum().sqrt()) - goal))
        weights = best @ parts / (best**2).sum().sqrt()
    return [Term(float(w), term.factors) for w, [term] in zip(weights, statistics) if w]


def _required_shift(alpha: float, power: float) -> float:
    """The shift, in standard deviations, that the normal law needs."""
    return upper_quantile(alpha, 0) - upper_quantile(power, 0)


def _leading_constant(graphs: Iterable[Graph], symmetry: Symmetry, goal: float) -> float:
    """The threshold for large n, over the fourth root of the number of entries N.

    The parts are then normal and independent. That of a graph of degree d shifts by beta^d, and its
    variance is N^(d/2) for each way to pair the graph with a copy that closes every edge.
    """
    variances = []
    for graph in graphs:
        if graph.is_connected:
            loops = sum(edge.first.vertex == edge.second.vertex for edge in graph.edges)
            ways = graph.terms[0].form({graph.operand: symmetry}).automorphisms * 2**loops
            variances.append((graph.degree, ways / order_count(symmetry) ** graph.degree))
    return first_crossing(lambda c: sum(c ** (2 * d) / each for d, each in variances) - goal**2)


def _decimals(fractions: Any) -> Any:
    return np.frompyfunc(lambda f: Decimal(f.numerator) / f.denominator, 1, 1)(fractions)


def _uncorrelated(covariances: NDArray[Any]) -> NDArray[Any]:
    """Gram-Schmidt: in each row, weights that give variance 1 and no correlation with those above.

    On a small tensor a graph may be a sum of earlier ones. Its row is then zero.
    """
    rows = _decimals(np.eye(len(covariances), dtype=int).astype(object))
    for k in range(len(rows)):
        variance = covariances[k, k]
        if variance < _DEPENDENT:
            rows[k] *= 0
            continue
        slopes = covariances[k + 1 :, k] / variance
        covariances[k + 1 :, k:] -= np.outer(slopes, covariances[k, k:])
        rows[k + 1 :, : k + 1] -= np.outer(slopes, rows[k, : k + 1])
        rows[k] /= variance.sqrt()
    return np.asarray(rows)
