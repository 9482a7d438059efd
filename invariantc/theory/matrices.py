"""Exact moments of open graphs, as expectations of the graphs that close their legs.

Rotations that keep the spike keep the law of the tensor. So the mean of a vector is a multiple of
the spike's vector v, that of a matrix is a I + theta v v', and a trace and v'Mv determine both.
Several spikes add such a term for each pair of their vectors.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import Generic, TypeVar

from invariantc.errors import GraphError, InvariantError, ShapeError
from invariantc.graph.expression import Term, multiply
from invariantc.theory.formulas import FormulaRecord
from invariantc.theory.model import SpikedModel, Statistic
from invariantc.theory.polynomials import Polynomial

Value = TypeVar("Value")
Pairs = Sequence[tuple[int, int]]
Spikes = tuple[int, ...]


@dataclass(frozen=True)
class CutMoments(FormulaRecord, Generic[Value]):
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
        sizes = dict.fromkeys(
            model.tensors[factor.operand].shape[factor.labels.index(leg)]
            for statistic in statistics
            for term in statistic
            for factor in term.factors
            for leg in term.out
            if leg in factor.labels
        )
        if not sizes:
            raise ShapeError("no tensor gives a size to the open legs.")
        self.length, *others = sizes
        if others:
            raise ShapeError(
                f"the open legs must have one size; got {self.length} and {others[0]}."
            )
        for _, ensemble in model.tensors.values():
            if ensemble.cumulants and (model.strengths or any(ensemble.cumulants[::2])):
                raise GraphError(
                    "in noise that is not Gaussian, and is skewed or has a spike, the moments of "
                    "an open graph depend on the basis. Use expectation."
                )
            if ensemble.is_complex and model.strengths and not all(map(_is_oriented, statistics)):
                raise GraphError(
                    "with a complex spike, the first leg must be on the tensor, and a second on "
                    "its conjugate."
                )
        self.model, self.size = model, model.algebra["size", self.length]

    def closed(
        self, statistics: Sequence[Statistic], pairs: Pairs = (), spikes: Spikes = ()
    ) -> Polynomial:
        """The mean of a product with some legs joined, and spikes' vectors on the others."""
        self.model.check_size(*((statistic, 1) for statistic in statistics))
        products = [Term(Fraction(1), ())]
        for statistic in statistics:
            terms = self.model.collected(statistic)
            products = [multiply(part, term) for part in products for term in terms]
        by_loops = defaultdict(list)
        for term, loops in (joined(part, pairs) for part in products):
            by_loops[loops].append(term)
        parts = (
            self.model.expectation(terms, spikes) * self.size**k for k, terms in by_loops.items()
        )
        return sum(parts, 0 * self.size)

    def mean(self, statistic: Statistic) -> tuple[Polynomial, dict[Spikes, Polynomial]]:
        """The multiple of I, and that of each spike's vector or of each product of two."""
        spikes = range(max(len(self.model.strengths), 1))
        along = {k: self.closed([statistic], (), k) for k in product(spikes, repeat=self.legs)}
        if self.legs == 1:
            return 0 * self.size, along
        rest = self.closed([statistic], [(0, 1)]) - sum(along[k, k] for k in spikes)
        identity = self.model.algebra.quotient(rest, self.size - len(spikes))
        return identity, {k: value - identity * (k[0] == k[1]) for k, value in along.items()}

    def covariance(self, first: Statistic, second: Statistic) -> Polynomial:
        """The sum of the covariances of corresponding entries."""
        second = self.model.conjugate(second)
        joint = self.closed([first, second], [(leg, leg + self.legs) for leg in range(self.legs)])
        (a, ours), (b, theirs) = self.mean(first), self.mean(second)
        joint -= self.size * a * b + sum(ours[k] * theirs[k] for k in ours)
        return joint - sum(a * theirs[k] + b * ours[k] for k in ours if k[0] == k[-1])

    def parts(self, cut: Statistic) -> CutMoments[Polynomial]:
        """The parts of the symmetrised matrix, with ``bulk`` not yet divided by n."""
        if len(self.model.strengths) > 1:
            raise InvariantError("the parts of a cut are those about one spike, not several.")
        both = [*cut, *(replace(term, out=term.out[::-1]) for term in self.model.conjugate(cut))]
        twice = self.model.collected(both) or both
        whole, column, corner = (
            self.closed([twice, twice], pairs) / 4 for pairs in ([(1, 2), (0, 3)], [(1, 2)], [])
        )
        a, along = self.mean(cut)
        theta = along[0, 0]
        bulk = whole - 2 * column + corner - (self.size - 1) * a**2
        return CutMoments(a, theta, corner - (a + theta) ** 2, column - corner, bulk)


def _is_oriented(statistic: Statistic) -> bool:
    return all(
        factor.is_conjugate == term.out.index(leg)
        for term in statistic
        for factor in term.factors
        for leg in set(term.out) & set(factor.labels)
    )


def checked_cut(statistic: Statistic) -> Statistic:
    """The statistic, which must be a matrix."""
    if (legs := len(statistic[0].out)) != 2:
        hint = "" if legs else " Open an edge with g.cut(label), or take one of g.cuts()."
        raise GraphError(f"this needs a cut with two open legs, not {legs}.{hint}")
    return statistic
