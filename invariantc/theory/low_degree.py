"""The space of all invariants up to a degree: what it can detect, and what it has twice."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from math import factorial, gcd, lcm, prod
from typing import Any

import sympy
from sympy.polys.matrices import DomainMatrix

from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import GraphError, LimitError, ShapeError, whole_number
from invariantc.graph.enumeration.counting import count_graphs
from invariantc.graph.enumeration.listing import enumerate_graphs
from invariantc.graph.expression import Expression, Term, multiply
from invariantc.runtime.progress import progress
from invariantc.theory.ensembles import NoiseLike, noise_symmetry
from invariantc.theory.model import SpikedModel, Statistic
from invariantc.theory.symbols import beta, symbolic_shape

MAX_COMBINED_GRAPHS = 160  # every pair needs an exact moment: 12,880 of them at this limit
_HIGHEST_DEGREE = 1000  # of a low-degree norm, whose coefficients then have thousands of digits


def low_degree_norm(
    order: int, degree: int, shape: Sequence[Any] | None = None, noise: NoiseLike = "iid"
) -> Any:
    """The squared norm of the spiked model's likelihood ratio, projected on degrees up to this.

    While it stays near 1, no polynomial of that degree tells the spike from noise. It is the sum
    over d of E⟨S, S'⟩^d / d!, for two independent spikes (Kunisky, Wein and Bandeira, 2019).

    Parameters
    ----------
    shape
        Integers or symbols; by default every dimension is ``ic.n``.
    noise
        Gaussian noise that is iid, symmetric or partly symmetric.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.low_degree_norm(3, 4, (10, 10, 10))
    beta**8/1536000 + beta**4/2000 + 1
    """
    sizes = symbolic_shape(shape, order := whole_number(order, "order", 2, GraphError))
    check_order(sizes, order)
    if (degree := whole_number(degree, "degree", 0, GraphError)) > _HIGHEST_DEGREE:
        raise LimitError(f"the degree is limited to {_HIGHEST_DEGREE}; got {degree}.")
    symmetry = noise_symmetry(noise, order)
    if any(size != sizes[mode] for size, mode in zip(sizes, symmetry)):
        raise ShapeError(f"symmetric noise needs equal dimensions; got {sizes}.")

    def overlap_moment(size: Any, power: int) -> Any:
        """Of the inner product of two independent unit vectors."""
        return 0 if power % 2 else prod((k + 1) / (size + k) for k in range(0, power, 2))

    vectors = Counter(symmetry).items()
    return sympy.Add(
        *(
            beta ** (2 * d)
            / factorial(d)
            * prod(overlap_moment(sizes[k], d * uses) for k, uses in vectors)
            for d in range(degree + 1)
        )
    )


def relations(order: int, degree: int, shape: Sequence[int]) -> list[Expression]:
    """A basis of the sums of colored graphs of one degree that vanish on every tensor of a shape.

    The graphs may be disconnected, and the coefficients are integers. A sum vanishes exactly if its
    mean square does in Gaussian noise, so these are the null vectors of the second moments.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.relations(2, 4, (1, 5))
    [T[a,b]*T[a,b]*T[c,d]*T[c,d] - T[a,b]*T[a,c]*T[d,b]*T[d,c]]
    >>> len(ic.relations(3, 6, (2, 2, 2)))
    10
    """
    sizes, degree = checked_shape(shape), whole_number(degree, "degree", 1, GraphError)
    check_order(sizes, whole_number(order, "order", 2, GraphError))
    # The pairings of d indices are independent from size d/2 on.
    if 2 * min(sizes) >= degree or degree % 2:
        return []
    check_graph_count(count_graphs(order, degree, connected=False), f"of degree {degree}")
    statistics = [graph.terms for graph in enumerate_graphs(order, degree, connected=False)]
    moments = second_moments(SpikedModel(statistics, sizes, "iid"), statistics)
    matrix = DomainMatrix.from_list([[int(each) for each in row] for row in moments], sympy.ZZ)
    sums = []
    for vector in matrix.to_field().nullspace().to_Matrix().tolist():
        scale = sympy.Rational(gcd(*(w.p for w in vector)), lcm(*(w.q for w in vector)))
        weighted = zip(reversed(vector), reversed(statistics))
        sums.append(Expression(Term(Fraction(int(w / scale)), t.factors) for w, [t] in weighted))
    return sums


def check_graph_count(count: int, which: str) -> None:
    """Refuse more graphs than the moments of all pairs can be found for."""
    if count > MAX_COMBINED_GRAPHS:
        raise LimitError(
            f"there are {count:,} graphs {which}, "
            f"past the limit of {MAX_COMBINED_GRAPHS} for combining them."
        )


def second_moments(null: SpikedModel, graphs: Sequence[Statistic]) -> list[list[Fraction]]:
    """The mean of the product of each two graphs, at a numeric shape."""
    matrix = [[Fraction(0)] * len(graphs) for _ in graphs]
    pairs = list(combinations_with_replacement(range(len(graphs)), 2))
    with progress(f"Covariances of {len(graphs)} graphs", len(pairs)) as tick:
        for i, j in pairs:
            joint = null.expectation([multiply(graphs[i][0], graphs[j][0])])
            matrix[i][j] = matrix[j][i] = null.in_beta(joint)[0]
            tick(1)
    return matrix


def check_order(sizes: Sequence[Any], order: int) -> None:
    """Refuse a shape of another order."""
    if len(sizes) != order:
        raise ShapeError(f"the shape {sizes} has order {len(sizes)}, not {order}.")
