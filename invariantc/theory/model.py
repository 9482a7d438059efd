"""Exact moments of statistics under one noise model, as polynomials with rational coefficients."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import combinations_with_replacement, product
from math import comb, factorial, lcm, prod
from typing import Any

import sympy

from invariantc.compiler.ir.spec import checked_shape, label_sizes
from invariantc.errors import GraphError, InvariantError, LimitError, ShapeError, whole_number
from invariantc.graph.canonical import Symmetry
from invariantc.graph.expression import (
    Term,
    collect,
    common_classes,
    multiply,
    operand_orders,
    tensor_order,
)
from invariantc.runtime.progress import progress
from invariantc.theory.wick.effort import estimated_moves, order_count
from invariantc.theory.wick.states import MAX_HALF_EDGES, MAX_ORDER, MAX_VERTICES, Counts, state_of

n = sympy.Symbol("n")
"""The SymPy symbol for the size of every mode, where no shape is given."""
beta = sympy.Symbol("beta")
"""The SymPy symbol for the strength of the spike."""

NOISES = ("iid", "symmetric")
MAX_SLOT_ORDERS = 5040  # 7!; each pairing under symmetric noise is summed over this many orders
MAX_MOVES = 2e8  # transitions of the Wick recursion; bounds the time and the memory of its tables
QUICK_MOVES = 1e7
"""A third cumulant is computed by default only within this many moves: a few seconds."""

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
        return sympy.Integer(whole_number(size, "each size in shape", 1, ShapeError))
    if size.has(beta):
        raise ShapeError("beta is the strength of the spike, so it cannot name a size.")
    return size


class SpikedModel:
    """X = beta u_1 ⊗ ... ⊗ u_k + sigma Z, with Z averaged over the orders of some modes.

    ``statistics`` are the expressions that will be asked about. They are checked here.
    """

    def __init__(
        self, statistics: Sequence[Statistic], shape: Any, symmetry: Symmetry, spike: bool
    ) -> None:
        terms = [term for statistic in statistics for term in statistic]
        self.order = tensor_order(terms)
        self.shape = symbolic_shape(shape, self.order)
        self.symmetry, self.spike = symmetry, spike
        [self._name] = operand_orders(terms)
        if any(size != self.shape[other] for size, other in zip(self.shape, symmetry)):
            raise ShapeError(f"symmetric noise needs equal dimensions; got {self.shape}.")
        for term in terms:
            label_sizes(term, {self._name: self.shape})
            if (spike or term.out) and term.coefficient and not term.is_graph:
                raise GraphError(
                    "with a spike or with open legs, every index must be used exactly twice. "
                    "Otherwise the moments depend on the spike's vectors, or on the basis."
                )
        if order_count(symmetry) > MAX_SLOT_ORDERS:
            raise LimitError(f"symmetric noise is limited to order 7; got order {self.order}.")
        if self.order > MAX_ORDER:
            raise LimitError(f"moments are limited to order {MAX_ORDER}; got order {self.order}.")
        self._most_copies = min(MAX_VERTICES, MAX_HALF_EDGES // self.order)
        are_graphs = all(term.is_graph for term in terms)
        self._joined = common_classes(terms, symmetry) if are_graphs else (0,) * self.order
        self._sizes = tuple(map(self.shape.index, self.shape))
        names = ["beta", "sigma", *(f"n{mode}" for mode in range(self.order))]
        self._ring = sympy.ring(names, sympy.QQ)[0]

    @property
    def is_numeric(self) -> bool:
        """Whether every size is a number."""
        return all(size.is_Integer for size in self.shape)

    def size(self, mode: int) -> Polynomial:
        """The size of a mode."""
        return self._ring.gens[2 + self._sizes[mode]]

    def effort(self, *powers: tuple[Statistic, int]) -> float:
        """The estimated moves of the Wick recursion for a moment; infinite if it is too large."""
        if (vertices := _copies(powers)) > self._most_copies:
            return float("inf")
        products = prod(comb(len(statistic) + power - 1, power) for statistic, power in powers)
        return self._moves(min(products, 10**30), vertices)

    def check_effort(self, *powers: tuple[Statistic, int]) -> None:
        """Refuse a moment that would take too long."""
        if (moves := self.effort(*powers)) > MAX_MOVES:
            vertices = _copies(powers)
            past = f"about {moves:.0e} steps of the recursion, past the limit of {MAX_MOVES:.0e}"
            if moves == float("inf"):
                past = f"past the limit of {self._most_copies} copies"
            raise LimitError(f"this is an expectation of {vertices} copies of the tensor: {past}.")

    def reaches_skewness(self, statistic: Statistic) -> bool:
        """Whether the third cumulant takes no more than a few seconds."""
        return self.effort((statistic, 3)) <= QUICK_MOVES

    def moment(self, *powers: tuple[Statistic, int]) -> Polynomial:
        """The expectation of a product of powers of closed statistics."""
        if any(statistic[0].out for statistic, _ in powers):
            raise GraphError("this needs a closed graph, but this one has open legs.")
        self.check_effort(*powers)
        parts = product(*(self._expand(*power) for power in powers))
        return self.expectation(reduce(multiply, chosen) for chosen in parts)

    def covariance(self, first: Statistic, second: Statistic) -> Polynomial:
        """The covariance of two closed statistics."""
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

    def expectation(self, terms: Iterable[Term]) -> Polynomial:
        """Of a sum of terms, with the spike's vector on each open leg. No limit is checked."""
        by_degree: dict[int, dict[bytes, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
        for term in terms:
            state = state_of([factor.labels for factor in term.factors], term.out)
            by_degree[len(term.factors)][state] += Fraction(term.coefficient)
        orders, polynomial = order_count(self.symmetry), {}
        for degree, weights in by_degree.items():
            scale = lcm(*(weight.denominator for weight in weights.values()))
            whole = tuple((state, int(weight * scale)) for state, weight in weights.items())
            moves = self._moves(len(whole), degree)
            counts = _counts(whole, self.symmetry, self.spike, self._sizes, moves)
            for (spikes, *sizes), count in counts.items():
                pairs = (degree - spikes) // 2
                polynomial[spikes, 2 * pairs, *sizes] = sympy.QQ(count, scale * orders**pairs)
        return self._ring.from_dict(polynomial)

    def expression(self, polynomial: Polynomial, sigma: Any = 1) -> Any:
        """The polynomial in the user's symbols and numbers."""
        values = beta, sympy.sympify(sigma), *self.shape
        # With many sizes a polynomial has up to a million terms, and SymPy is slow with each.
        substituted = _substituted(polynomial, [int(v) if v.is_Integer else None for v in values])
        total = sympy.Add(
            *(
                sympy.Mul(coefficient, *(v**k for v, k in zip(values, powers) if k))
                for powers, coefficient in substituted.items()
            )
        )
        return total if all(value.is_Atom for value in values) else sympy.expand(total)

    def in_beta(self, polynomial: Polynomial) -> dict[int, Fraction]:
        """For a numeric shape and unit noise, the coefficient of each power of beta."""
        substituted = _substituted(polynomial, [None, 1, *map(int, self.shape)])
        return {0: Fraction(0)} | {powers[0]: value for powers, value in substituted.items()}

    def collected(self, statistic: Statistic) -> list[Term]:
        """Like terms added up. A float is read as the decimal that it prints as, so 0.1 is 1/10."""
        exact = [Term(Fraction(str(t.coefficient)), t.factors, t.out) for t in statistic]
        if len(exact) == 1:
            return exact if exact[0].coefficient else []
        return list(collect(exact, {self._name: self.symmetry}).values())

    def _moves(self, products: int, vertices: int) -> float:
        return estimated_moves(products, vertices, self.symmetry, self._joined, self.spike)

    def _expand(self, statistic: Statistic, power: int) -> list[Term]:
        terms, expanded = self.collected(statistic), []
        for chosen in combinations_with_replacement(range(len(terms)), power):
            ways = factorial(power) // prod(map(factorial, Counter(chosen).values()))
            expanded.append(reduce(multiply, (terms[k] for k in chosen), Term(Fraction(ways), ())))
        return expanded


def model_of(statistics: Sequence[Statistic], shape: Any, noise: str, spike: bool) -> SpikedModel:
    """The model with a named noise."""
    order = tensor_order(term for statistic in statistics for term in statistic)
    return SpikedModel(statistics, shape, noise_symmetry(noise, order), spike)


def _substituted(
    polynomial: Polynomial, numbers: Sequence[int | None]
) -> dict[tuple[int, ...], Fraction]:
    """The terms once the variables that have a number are replaced by it."""
    terms: dict[tuple[int, ...], Fraction] = defaultdict(Fraction)
    for powers, value in polynomial.items():
        scale = prod(number**k for number, k in zip(numbers, powers) if number is not None)
        left = tuple(k if number is None else 0 for number, k in zip(numbers, powers))
        terms[left] += Fraction(int(value.numerator) * scale, int(value.denominator))
    return terms


@lru_cache(maxsize=1024)
def _counts(
    weights: tuple[tuple[bytes, int], ...],
    symmetry: Symmetry,
    spike: bool,
    sizes: Symmetry,
    moves: float,
) -> Counts:
    from invariantc.theory.wick.recursion import recursion  # only now, since it loads Numba

    with progress("Pairing copies of the tensor", moves) as tick:
        return recursion(symmetry, spike).expectation(dict(weights), sizes, tick)


def _copies(powers: Iterable[tuple[Statistic, int]]) -> int:
    return sum(power * degree_of(statistic) for statistic, power in powers)


def degree_of(statistic: Statistic) -> int:
    """The most copies of the tensor in a term."""
    return max(len(term.factors) for term in statistic)
