"""The exact arithmetic of moments: sparse polynomials, or their ratios, in named variables."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import Any

import sympy

Polynomial = Any
"""An element of one of SymPy's sparse rings, or of its field of fractions."""


class Algebra:
    """A variable for each key, which has a value only once a result is written out.

    Sizes are variables too, so that one can divide by n - 1 even where n is 1.
    """

    def __init__(self, values: Mapping[Hashable, Any], has_ratios: bool) -> None:
        self.keys, given = list(values), list(map(sympy.sympify, values.values()))
        self._values = [sympy.Rational(str(v)) if v.is_Float else v for v in given]
        self._has_floats = any(value.is_Float for value in given)
        self._has_quotients = any(v.as_numer_denom()[1].has(sympy.Add) for v in given if v.args)
        self._ring = sympy.ring([f"x{k}" for k in range(len(values))], sympy.QQ)[0]
        self._field = self._ring.to_field() if has_ratios else None
        self.one = (self._field or self._ring).one
        self.zero = 0 * self.one

    def __getitem__(self, key: Hashable) -> Polynomial:
        return (self._field or self._ring).gens[self.keys.index(key)]

    def polynomial(self, counts: Mapping[tuple[int, ...], int]) -> Polynomial:
        """With these coefficients of the products of powers of the variables."""
        polynomial = self._ring.from_dict(dict(counts))
        return self._field.raw_new(polynomial) if self._field else polynomial

    def quotient(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        """Where it is known to be exact."""
        return dividend / divisor if self._field else dividend.exquo(divisor)

    def expression(self, polynomial: Polynomial, is_exact: bool = False) -> Any:
        """In the user's symbols and numbers: expanded, or over a factored denominator.

        A float counts as the decimal that it prints as, so that terms cancel. Unless the result
        ``is_exact``, its fractions are then floats again.
        """
        above = self._expanded(polynomial.numer if self._field else polynomial)
        below = self._expanded(polynomial.denom) if self._field else sympy.Integer(1)
        if self._has_quotients:
            above, below = sympy.fraction(sympy.cancel(sympy.together(above / below)))
        if below.free_symbols:
            total = sympy.factor_terms(above) / sympy.factor(below)
        else:
            total = above if below == 1 else sympy.expand(above / below)
        if is_exact or not self._has_floats:
            return total
        parts = (term.as_coeff_Mul() for term in sympy.Add.make_args(total))
        return sympy.Add(*((c if c.is_Integer else sympy.Float(c, 15)) * rest for c, rest in parts))

    def by_power(self, polynomial: Polynomial, key: Hashable) -> dict[int, Fraction]:
        """The coefficient of each power of one variable, where all the others are numbers."""
        position = self.keys.index(key)
        numbers = [None if k == position else _fraction(v) for k, v in enumerate(self._values)]
        [divisor] = _substituted(polynomial.denom, numbers).values() if self._field else [1]
        terms = _substituted(polynomial.numer if self._field else polynomial, numbers)
        return {0: Fraction(0)} | {k[position]: value / divisor for k, value in terms.items()}

    def _expanded(self, polynomial: Polynomial) -> Any:
        # With many sizes a polynomial has up to a million terms, and SymPy is slow with each.
        values = self._values
        terms = _substituted(polynomial, [_fraction(v) if v.is_Rational else None for v in values])
        total = sympy.Add(
            *(
                sympy.Mul(coefficient, *(v**k for v, k in zip(values, powers) if k))
                for powers, coefficient in terms.items()
            )
        )
        return total if all(value.is_Atom for value in values) else sympy.expand(total)


def _fraction(value: Any) -> Fraction | int:
    return (
        int(value)
        if value.is_Integer
        else Fraction(str(value if value.is_Rational else float(value)))
    )


def _substituted(
    polynomial: Polynomial, numbers: Sequence[Fraction | int | None]
) -> dict[tuple[int, ...], Fraction]:
    """The terms once the variables that have a number are replaced by it."""
    terms: dict[tuple[int, ...], Fraction] = defaultdict(Fraction)
    for powers, value in polynomial.items():
        scale = prod(number**k for number, k in zip(numbers, powers) if number is not None)
        left = tuple(k if number is None else 0 for number, k in zip(numbers, powers))
        terms[left] += Fraction(int(value.numerator) * scale, int(value.denominator))
    return terms
