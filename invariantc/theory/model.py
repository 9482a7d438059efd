"""Exact moments of statistics under one model of noise and spikes, as rational polynomials."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from itertools import combinations_with_replacement, product
from math import comb, factorial, prod
from numbers import Real
from typing import Any

import sympy

from invariantc.compiler.ir.spec import label_sizes
from invariantc.errors import GraphError, InvariantError, LimitError, ShapeError
from invariantc.graph.coefficients import is_symbolic
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import (
    Term,
    collect,
    common_classes,
    degree_of,
    multiply,
    operand_orders,
    tensor_order,
)
from invariantc.theory.ensembles import Ensemble, ensemble_of, real_ensemble
from invariantc.theory.polynomials import Algebra, Polynomial
from invariantc.theory.symbols import (
    by_operand,
    checked_sigma,
    strengths_of,
    symbolic_shape,
    with_size,
)
from invariantc.theory.wick.effort import MOVES_PER_PRODUCT, check_moves
from invariantc.theory.wick.expectations import RandomTensor, WickAverage
from invariantc.theory.wick.states import MAX_HALF_EDGES, MAX_ORDER, MAX_VERTICES

QUICK_MOVES = 1e7
"""A third cumulant is computed by default only within this many moves: a few seconds."""

Statistic = Sequence[Term]
Power = tuple[Statistic, int]


class SpikedModel:
    """Independent tensors sigma Z, each of some ensemble. A single one may also have spikes.

    ``statistics`` are the expressions that will be asked about, and are checked here. The other
    arguments are those of :func:`invariantc.mean`. Only the operands in ``over`` are random, if it
    is given.
    """

    def __init__(
        self,
        statistics: Sequence[Statistic],
        shape: Any,
        noise: Any,
        spike: Any = False,
        sigma: Any = 1,
        over: Sequence[str] | None = None,
    ) -> None:
        terms = [term for statistic in statistics for term in statistic]
        orders = operand_orders(terms)
        names = list(orders if over is None else over)
        shapes, noises = by_operand(shape, names, "shape"), by_operand(noise, names, "noise")
        self.tensors = {
            k: RandomTensor(symbolic_shape(shapes[k], orders[k]), ensemble_of(noises[k], orders[k]))
            for k in names
        }
        self.strengths = strengths_of(spike)
        if self.strengths and len(orders) > 1:
            raise GraphError(
                f"a spike needs copies of one tensor, but the expression has the operands "
                f"{list(orders)}. Make the signal an operand, and use expectation."
            )
        self._check(terms, has_legs=over is None)

        own = self.tensors.values()
        sizes = dict.fromkeys(size for tensor in own for size in tensor.shape)
        if not own and shape is not None:
            sizes = dict.fromkeys(symbolic_shape(shape, 0))
        values: dict[Hashable, Any] = {("spike", k): each for k, each in enumerate(self.strengths)}
        values |= {("size", size): size for size in sizes}
        values |= {"sigma": checked_sigma(sigma), ("spike", 0): next(iter(self.strengths), 0)}
        values |= {("value", c): c for tensor in own for c in tensor.ensemble.cumulants if c}
        # Each formula among the coefficients is one more variable.
        formulas = (t.coefficient.as_coeff_Mul()[1] for t in terms if is_symbolic(t.coefficient))
        self._dummies = {formula: sympy.Dummy() for formula in dict.fromkeys(formulas)}
        values |= {dummy: formula for formula, dummy in self._dummies.items()}
        if len(sizes) == 1:
            values = {key: with_size(value, *sizes) for key, value in values.items()}
        has_ratios = any(
            not tensor.ensemble.is_polynomial or tensor.ensemble.cumulants for tensor in own
        )
        self.algebra = Algebra(values, has_ratios)

        self._joined = None
        if len(orders) == len(names) == 1:
            self._joined = common_classes(terms, self.ensemble.symmetry)
        self._are_graphs = all(term.is_graph for term in terms)
        self._average = WickAverage(
            self.tensors, len(self.strengths), self._joined, self._are_graphs, self.algebra
        )
        self._slots = max((len(t.shape) + t.ensemble.is_complex for t in own), default=1)
        self._moments: dict[Hashable, Polynomial] = {}

    def _check(self, terms: Sequence[Term], has_legs: bool) -> None:
        for shape, ensemble in self.tensors.values():
            if len(shape) == len(ensemble.symmetry) and any(
                size != shape[other] for size, other in zip(shape, ensemble.symmetry)
            ):
                raise ShapeError(f"symmetric noise needs equal dimensions; got {shape}.")
            if len(shape) > MAX_ORDER:
                raise LimitError(
                    f"moments are limited to order {MAX_ORDER}; got order {len(shape)}."
                )
            if len(self.strengths) > 1 and ensemble.cumulants:
                raise InvariantError("several spikes need Gaussian noise. Use expectation instead.")
            if any(size.is_Integer and size < len(self.strengths) for size in shape):
                raise ShapeError(f"{len(self.strengths)} orthogonal spikes do not fit in {shape}.")
        shapes = {name: tensor.shape for name, tensor in self.tensors.items()}
        is_complex = any(tensor.ensemble.is_complex for tensor in self.tensors.values())
        for term in terms:
            factors = tuple(factor for factor in term.factors if factor.operand in shapes)
            label_sizes(replace(term, factors=factors), shapes)
            if not (term.coefficient and (self.strengths or (has_legs and term.out))):
                continue
            if not (term.is_unitary if is_complex else term.is_graph):
                raise GraphError(
                    "with a spike or with open legs, every index must be used exactly twice"
                    f"{', once on a conjugate' * is_complex}. Otherwise the moments depend on the "
                    "spike's vectors, or on the basis: use expectation."
                )

    @property
    def shape(self) -> tuple[Any, ...]:
        """Of the only tensor."""
        [tensor] = self.tensors.values()
        return tensor.shape

    @property
    def ensemble(self) -> Ensemble:
        """Of the only tensor."""
        [tensor] = self.tensors.values()
        return tensor.ensemble

    @property
    def is_numeric(self) -> bool:
        """Whether every size is a number."""
        return all(size.is_Integer for size in self.shape)

    def effort(self, *powers: Power) -> float:
        """The moves of a moment, estimated from its size alone; infinite if that is too large."""
        if (vertices := _copies(powers)) > self._most_copies:
            return float("inf")
        return self._average.estimated_moves(min(_products(powers), 10**30), vertices)

    @property
    def _most_copies(self) -> int:
        return min(MAX_VERTICES, MAX_HALF_EDGES // max(self._slots, 1))

    def check_size(self, *powers: Power) -> None:
        """Refuse a moment with too many copies, or too many products to multiply out."""
        if (vertices := _copies(powers)) > self._most_copies:
            raise LimitError(
                f"this is an expectation of {vertices} copies of the tensor: past the limit of "
                f"{self._most_copies} copies."
            )
        check_moves(MOVES_PER_PRODUCT * vertices * min(_products(powers), 10**30), vertices)

    def reaches_skewness(self, statistic: Statistic) -> bool:
        """Whether the third cumulant takes no more than a few seconds."""
        return self.effort((statistic, 3)) <= QUICK_MOVES

    def moment(self, *powers: Power) -> Polynomial:
        """The expectation of a product of powers of closed statistics."""
        if any(statistic[0].out for statistic, _ in powers):
            raise GraphError("this needs a closed graph, but this one has open legs.")
        if (key := tuple((tuple(each), k) for each, k in powers if k)) not in self._moments:
            self.check_size(*powers)
            parts = product(*(self._expand(*power) for power in powers))
            self._moments[key] = self.expectation(reduce(multiply, chosen) for chosen in parts)
        return self._moments[key]

    def joint_cumulants(self, *powers: Power) -> dict[tuple[int, ...], Polynomial]:
        """Those that have the first statistic, by how often they have each, up to these powers.

        A moment is the sum, over the parts that hold one given factor, of that part's cumulant
        times the moment of the rest.
        """
        self.moment(*powers)  # first, so that one past the limit is refused at once
        statistics, (first, *others) = zip(*powers)
        found: dict[tuple[int, ...], Polynomial] = {}
        for counts in product(range(1, first + 1), *(range(k + 1) for k in others)):
            total = self.moment(*zip(statistics, counts))
            for part, cumulant in found.items():
                ways = comb(counts[0] - 1, part[0] - 1) * prod(map(comb, counts[1:], part[1:]))
                if ways:
                    rest = (whole - own for whole, own in zip(counts, part))
                    total = total - ways * cumulant * self.moment(*zip(statistics, rest))
            found[counts] = total
        return found

    def cumulants(self, statistic: Statistic, highest: int) -> list[Polynomial]:
        """The mean, the variance and so on, up to the cumulant of order ``highest``."""
        return list(self.joint_cumulants((statistic, highest)).values())

    def covariance(self, first: Statistic, second: Statistic) -> Polynomial:
        """Of two closed statistics. If they are complex, the second is conjugated."""
        return self.joint_cumulants((first, 1), (self.conjugate(second), 1))[1, 1]

    def conjugate(self, statistic: Statistic) -> Statistic:
        """The complex conjugate."""
        return [self._as_drawn(term.conj()) for term in statistic]

    def expectation(self, terms: Iterable[Term], spikes: Sequence[int] = ()) -> Polynomial:
        """Of a sum of collected terms. Each open leg has the vector of one of the ``spikes``.

        By default that is the first.
        """
        total = self.algebra.zero
        for formula, own in self._by_formula(terms):
            total = total + formula * self._average.value(own, spikes)
        return total

    def average(self, statistic: Statistic, is_ordering: bool = False) -> list[Term]:
        """What is left of it in the operands that are not random, or its Wick-ordered form."""
        self.check_size((statistic, 1))
        return [
            replace(term, coefficient=self.algebra.expression(formula * weight, is_exact=True))
            for formula, own in self._by_formula(self.collected(statistic))
            for term, weight in self._average.terms(own, is_ordering)
        ]

    def expression(self, polynomial: Polynomial) -> Any:
        """The polynomial in the user's symbols and numbers."""
        return self.algebra.expression(polynomial)

    def in_beta(self, polynomial: Polynomial) -> dict[int, Fraction]:
        """For a numeric shape and unit noise, the coefficient of each power of beta."""
        return self.algebra.by_power(polynomial, ("spike", 0))

    def collected(self, statistic: Statistic) -> list[Term]:
        """Like terms added up. A float is read as the decimal that it prints as, so 0.1 is 1/10."""
        exact = [
            self._as_drawn(replace(t, coefficient=self._exact(t.coefficient))) for t in statistic
        ]
        if len(exact) == 1:
            return exact if exact[0].coefficient else []
        symmetries = {name: t.ensemble.unsigned_symmetry for name, t in self.tensors.items()}
        return list(collect(exact, symmetries).values())

    def _exact(self, coefficient: Any) -> Any:
        if not is_symbolic(coefficient):
            return Fraction(str(coefficient))
        number, formula = coefficient.as_coeff_Mul()
        return sympy.Rational(str(number)) * self._dummies.get(formula, formula)

    def _as_drawn(self, term: Term) -> Term:
        """A real tensor is its own conjugate."""
        if not any(factor.is_conjugate for factor in term.factors):
            return term
        real = {name for name, tensor in self.tensors.items() if not tensor.ensemble.is_complex}
        factors = (Factor(f.operand, f.labels) if f.operand in real else f for f in term.factors)
        return replace(term, factors=tuple(factors))

    def _by_formula(self, terms: Iterable[Term]) -> list[tuple[Polynomial, list[Term]]]:
        """The terms with rational coefficients, in groups that share the rest of those."""
        if not self._dummies:
            return [(1, list(terms))]
        groups, dummies = defaultdict(list), list(self._dummies.values())
        for term in terms:
            for powers, number in sympy.Poly(term.coefficient, *dummies).terms():
                groups[powers].append(replace(term, coefficient=Fraction(number.p, number.q)))
        gens = [self.algebra[dummy] for dummy in dummies]
        return [(prod(map(pow, gens, powers)), own) for powers, own in groups.items()]

    def _expand(self, statistic: Statistic, power: int) -> list[Term]:
        terms, expanded = self.collected(statistic), []
        for chosen in combinations_with_replacement(range(len(terms)), power):
            ways = factorial(power) // prod(map(factorial, Counter(chosen).values()))
            expanded.append(reduce(multiply, (terms[k] for k in chosen), Term(Fraction(ways), ())))
        return expanded


def spiked_model(statistics: Sequence[Statistic], shape: Any, noise: Any) -> SpikedModel:
    """The model of a test: one real tensor, with one spike of strength beta."""
    terms = [term for statistic in statistics for term in statistic]
    order = tensor_order(terms)
    [noise] = by_operand(noise, list(operand_orders(terms)), "noise").values()
    ensemble = real_ensemble(noise, order)
    if any(is_symbolic(cumulant) for cumulant in ensemble.cumulants):
        raise InvariantError("a threshold needs numbers for the cumulants.")
    return SpikedModel(statistics, shape, ensemble, spike=True)


def checked_variance(variance: Any) -> Any:
    """A negative one can come only from a list of cumulants that no law has."""
    if isinstance(variance, Real) and variance < 0:
        raise InvariantError(
            "no law has these cumulants, since they give a negative variance. Those that are left "
            "out count as zero, so give them up to twice the graph's degree."
        )
    return variance


def _products(powers: Iterable[Power]) -> int:
    return prod(comb(len(statistic) + power - 1, power) for statistic, power in powers)


def _copies(powers: Iterable[Power]) -> int:
    return sum(power * degree_of(statistic) for statistic, power in powers)
