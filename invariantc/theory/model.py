"""Exact moments of statistics under one noise model, as polynomials with rational coefficients."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import combinations_with_replacement, product
from math import comb, factorial, prod
from typing import Any

import sympy

from invariantc.compiler.spec import checked_shape, label_sizes
from invariantc.errors import GraphError, InvariantError, LimitError, ShapeError
from invariantc.graph.canonical import Symmetry
from invariantc.graph.expression import Term, collect, multiply, operand_orders, tensor_order
from invariantc.theory.wick import exponents, recursion

n, beta = sympy.symbols("n beta")

NOISES = ("iid", "symmetric")
MAX_SLOT_ORDERS = 5040

Statistic = Sequence[Term]
Polynomial = Any
"""An element of SymPy's sparse ring in beta, sigma and the size of each mode."""


def noise_symmetry(noise: str, order: int) -> Symmetry:
    """The modes over whose orders a named noise is averaged."""
    if noise not in NOISES:
        raise InvariantError(f"noise must be 'iid' or 'symmetric'; got {noise!r}.")
    return tuple(range(order)) if noise == "iid" else (0,) * order


def symbolic_shape(shape: Any, order: int) -> tuple[Any, ...]:
    """Sizes as SymPy values. ``None`` makes every size ``n``."""
    if shape is None:
        return (n,) * order
    if not isinstance(shape, Sequence) or isinstance(shape, str):
        shape = checked_shape(shape)
    return tuple(map(_symbolic_size, shape))


def _symbolic_size(size: Any) -> Any:
    if isinstance(size, str) and size.isidentifier():
        size = sympy.Symbol(size)
    if not isinstance(size, sympy.Expr) or not size.free_symbols:
        return sympy.Integer(*checked_shape([size]))
    if size.has(beta):
        raise ShapeError("beta is the strength of the spike, so it cannot name a size.")
    return size


class Model:
    """X = beta u_1 ⊗ ... ⊗ u_k + sigma Z, with Z averaged over the orders of some modes.

    ``statistics`` are the closed expressions that will be asked about. They are checked here.
    """

    def __init__(
        self, statistics: Sequence[Statistic], shape: Any, symmetry: Symmetry, spike: bool
    ) -> None:
        terms = [term for statistic in statistics for term in statistic]
        self.order = tensor_order(terms)
        self.shape = symbolic_shape(shape, self.order)
        self.symmetry, self.spike = symmetry, spike
        [self._name] = operand_orders(terms)
        for term in terms:
            label_sizes(term, {self._name: self.shape})
            if term.out:
                raise GraphError("moments need a closed graph, but this one has open legs.")
            if spike and term.coefficient and not term.is_graph:
                raise GraphError(
                    "with a spike, every index must be used exactly twice. Otherwise the moments "
                    "depend on the spike's vectors, and not only on beta."
                )
        if any(self.shape[mode] != self.shape[other] for mode, other in enumerate(symmetry)):
            raise ShapeError(f"symmetric noise needs equal dimensions; got {self.shape}.")
        self._orders = prod(map(factorial, Counter(symmetry).values()))
        if self._orders > MAX_SLOT_ORDERS:
            raise LimitError(f"symmetric noise is limited to order 7; got order {self.order}.")
        self._sizes = tuple(map(self.shape.index, self.shape))
        names = ["beta", "sigma", *(f"n{mode}" for mode in range(self.order))]
        self._ring = sympy.ring(names, sympy.QQ)[0]

    @property
    def max_vertices(self) -> int:
        """The most copies of the tensor in one expectation. The work grows factorially."""
        if self._orders > 24:
            return 8
        if self._orders > 1:
            return max(12, 60 // self.order) if self.order <= 3 else 12
        return max(12, (64 if self.spike else 80) // self.order)

    def reaches_skewness(self, statistic: Statistic) -> bool:
        """Whether the third cumulant takes no more than a few seconds."""
        if self._orders > 24:
            most = 2
        else:
            most = 6 if self._orders == 1 and self.order <= 3 and not self.spike else 4
        return degree_of(statistic) <= most

    def moment(self, *powers: tuple[Statistic, int]) -> Polynomial:
        """The expectation of a product of powers of statistics."""
        vertices = sum(power * degree_of(statistic) for statistic, power in powers)
        if vertices > self.max_vertices:
            raise LimitError(
                f"this moment is an expectation of {vertices} copies of the tensor, past the "
                f"limit of {self.max_vertices} for this order and noise."
            )
        total = self._ring.zero
        for parts in product(*(self._expand(*power) for power in powers)):
            total += self._expectation(reduce(multiply, parts))
        return total

    def covariance(self, first: Statistic, second: Statistic) -> Polynomial:
        """The covariance of two statistics."""
        joint = self.moment((first, 1), (second, 1))
        return joint - self.moment((first, 1)) * self.moment((second, 1))

    def cumulants(self, statistic: Statistic, highest: int) -> list[Polynomial]:
        """The mean, the variance and so on, up to the cumulant of order ``highest``."""
        # The highest moment comes first, so that one past the limit is refused at once.
        moments = {m: self.moment((statistic, m)) for m in range(highest, 0, -1)}
        found: list[Polynomial] = []
        for m in range(1, highest + 1):
            lower = (comb(m - 1, j - 1) * found[j - 1] * moments[m - j] for j in range(1, m))
            found.append(moments[m] - sum(lower, self._ring.zero))
        return found

    def expression(self, polynomial: Polynomial, sigma: Any = 1) -> Any:
        """The polynomial in the user's symbols and numbers."""
        return sympy.expand(polynomial.as_expr(beta, sympy.sympify(sigma), *self.shape))

    def in_beta(self, polynomial: Polynomial) -> dict[int, Fraction]:
        """For a numeric shape and unit noise, the coefficient of each power of beta."""
        powers: dict[int, Fraction] = {0: Fraction(0)}
        for (power, _, *sizes), value in polynomial.items():
            scale = prod(int(size) ** exponent for size, exponent in zip(self.shape, sizes))
            term = Fraction(int(value.numerator) * scale, int(value.denominator))
            powers[power] = powers.get(power, 0) + term
        return powers

    def _expand(self, statistic: Statistic, power: int) -> list[Term]:
        # A float is read as the decimal that it prints as, so 0.1 is 1/10.
        terms = [
            Term(Fraction(str(term.coefficient)), term.factors)
            for term in collect(statistic, {self._name: self.symmetry}).values()
        ]
        expanded = []
        for chosen in combinations_with_replacement(range(len(terms)), power):
            ways = factorial(power) // prod(map(factorial, Counter(chosen).values()))
            expanded.append(reduce(multiply, (terms[k] for k in chosen), Term(Fraction(ways), ())))
        return expanded

    def _expectation(self, term: Term) -> Polynomial:
        wick = recursion(self._sizes, self.symmetry, self.spike)
        numerator, denominator = term.coefficient.as_integer_ratio()
        polynomial = {}
        for monomial, count in wick.expectation([f.labels for f in term.factors]).items():
            spikes, *sizes = exponents(monomial, self.order)
            noises = len(term.factors) - spikes
            polynomial[spikes, noises, *sizes] = sympy.QQ(
                count * numerator, denominator * self._orders ** (noises // 2)
            )
        return self._ring.from_dict(polynomial)


def degree_of(statistic: Statistic) -> int:
    """The most copies of the tensor in a term."""
    return max(len(term.factors) for term in statistic)
