"""Exact moments of open graphs, as expectations of the graphs that close their legs.

Rotations that keep the spike keep the law of the tensor. So the mean of a vector is a multiple of
the spike's vector v, that of a matrix is a I + theta v v', and a trace and v'Mv determine both.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Generic, TypeVar

from invariantc.errors import GraphError, ShapeError
from invariantc.graph.expression import Term, multiply
from invariantc.theory.model import Polynomial, SpikedModel, Statistic

Value = TypeVar("Value")
Pairs = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class CutMoments(Generic[Value]):
    """The exact parts of a symmetrised edge-cut matrix M = a I + theta v v' + W, where E W = 0.

    Here v is the spike's vector in the mode of the legs, n its size, and P = I - v v'.

    Attributes
    ----------
    identity, spike
        a and theta.
    along
        E (v'Wv)^2, the variance of the spike's own entry.
    across
        E |PWv|^2, which turns the top eigenvector away from v.
    bulk
        E |PWP|^2 / n in the Frobenius norm: the mean square of the other eigenvalues about a.
    """

    identity: Value
    spike: Value
    along: Value
    across: Value
    bulk: Value


def joined(term: Term, pairs: Pairs) -> tuple[Term, int]:
    """The term with pairs of its legs joined, and the number of identities that this traces."""
    loops = 0
    for first, second in pairs:
        loops += term.out[first] == term.out[second]
        term = term.renamed({term.out[second]: term.out[first]})
    used = {leg for pair in pairs for leg in pair}
    return replace(term, out=tuple(k for leg, k in enumerate(term.out) if leg not in used)), loops


class OpenMoments:
    """Moments of vectors, or of square matrices, whose legs all have one size."""

    def __init__(self, model: SpikedModel, statistics: Sequence[Statistic]) -> None:
        counts = {len(statistic[0].out) for statistic in statistics}
        if len(counts) > 1:
            raise GraphError(
                f"one graph has {min(counts)} open legs and the other {max(counts)}; "
                "a covariance needs as many on each."
            )
        [self.legs] = counts
        if self.legs > 2:
            raise GraphError(f"moments are known for up to two open legs, not for {self.legs}.")
        modes = [
            factor.labels.index(leg)
            for statistic in statistics
            for term in statistic
            for factor in term.factors
            for leg in term.out
            if leg in factor.labels
        ]
        if not modes:
            raise ShapeError("no tensor gives a size to the open legs.")
        if len(sizes := list(dict.fromkeys(model.shape[mode] for mode in modes))) > 1:
            raise ShapeError(f"the open legs must have one size; got {sizes[0]} and {sizes[1]}.")
        self.model, self.mode, self.size = model, modes[0], model.size(modes[0])

    def closed(self, statistics: Sequence[Statistic], pairs: Pairs = ()) -> Polynomial:
        """The expectation of a product with some legs joined, and with v on the others."""
        self.model.check_effort(*((statistic, 1) for statistic in statistics))
        products = [Term(Fraction(1), ())]
        for statistic in statistics:
            terms = self.model.collected(statistic)
            products = [multiply(product, term) for product in products for term in terms]
        by_loops = defaultdict(list)
        for term, loops in (joined(product, pairs) for product in products):
            by_loops[loops].append(term)
        parts = (self.model.expectation(terms) * self.size**k for k, terms in by_loops.items())
        return sum(parts, 0 * self.size)

    def mean(self, statistic: Statistic) -> tuple[Polynomial, Polynomial]:
        """a and theta for a matrix; zero and the multiple of v for a vector."""
        along = self.closed([statistic])
        if self.legs == 1:
            return 0 * along, along
        identity = (self.closed([statistic], [(0, 1)]) - along).exquo(self.size - 1)
        return identity, along - identity

    def covariance(self, first: Statistic, second: Statistic) -> Polynomial:
        """The sum of the covariances of corresponding entries."""
        joint = self.closed([first, second], [(leg, leg + self.legs) for leg in range(self.legs)])
        (a, theta), (other_a, other_theta) = self.mean(first), self.mean(second)
        return joint - (self.size - 1) * a * other_a - (a + theta) * (other_a + other_theta)

    def parts(self, cut: Statistic) -> CutMoments[Polynomial]:
        """The parts of the symmetrised matrix, with ``bulk`` not yet divided by n."""
        both = [*cut, *(replace(term, out=term.out[::-1]) for term in cut)]
        twice = self.model.collected(both) or both
        whole, column, corner = (
            self.closed([twice, twice], pairs) / 4 for pairs in ([(0, 2), (1, 3)], [(0, 2)], [])
        )
        a, theta = self.mean(cut)
        bulk = whole - 2 * column + corner - (self.size - 1) * a**2
        return CutMoments(a, theta, corner - (a + theta) ** 2, column - corner, bulk)


def checked_cut(statistic: Statistic) -> Statistic:
    """The statistic, which must be a matrix."""
    if (legs := len(statistic[0].out)) != 2:
        hint = "" if legs else " Open an edge with g.cut(label), or take one of g.cuts()."
        raise GraphError(f"this needs a cut with two open legs, not {legs}.{hint}")
    return statistic
