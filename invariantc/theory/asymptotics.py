"""The leading order of a detection threshold as all dimensions grow."""

from fractions import Fraction
from typing import Any

import sympy

from invariantc.errors import GraphError, ShapeError
from invariantc.theory.law import first_crossing
from invariantc.theory.model import beta


class first_root(sympy.Function):  # type: ignore[misc]
    """The first positive root of a ``Lambda``. It becomes a number once the sizes are numbers."""

    @classmethod
    def eval(cls, function: Any) -> Any:
        if not function.free_symbols:
            return sympy.Float(first_crossing(lambda value: float(function(value))))
        return None


def leading_threshold(shift: Any, variance: Any, z_alpha: float, z_power: float) -> Any:
    """Solve ``shift = z_alpha * sd(0) + z_power * sd(beta)`` for beta, to leading order.

    With beta of order t^g and each size of order t, every monomial has an order that is linear in
    g. The threshold is the least g at which the shift's order reaches the standard deviation's,
    and the monomials of that order give the constant.
    """
    sizes = sorted((shift.free_symbols | variance.free_symbols) - {beta}, key=str)
    try:
        shifts, variances = (sympy.Poly(part, beta, *sizes).terms() for part in (shift, variance))
    except sympy.PolynomialError as error:
        raise ShapeError(f"each size must be a polynomial in its symbols ({error}).") from error
    if shift == 0 or variance == 0:
        raise GraphError("this statistic does not change with the spike, so it detects nothing.")

    def order(terms: Any, growth: Fraction) -> Fraction:
        return Fraction(max(powers[0] * growth + sum(powers[1:]) for powers, _ in terms))

    crossings = {
        Fraction(sum(below[1:]) - 2 * sum(above[1:]), 2 * above[0] - below[0])
        for above, _ in shifts
        for below, _ in variances
        if 2 * above[0] > below[0]
    }
    reached = [g for g in crossings if 2 * order(shifts, g) >= order(variances, g)]
    if not reached:
        raise GraphError("this statistic's spread grows faster with the spike than its mean does.")
    growth = min(reached)

    positive = [sympy.Dummy(positive=True) for _ in sizes]  # so that roots of powers simplify
    strength = sympy.Symbol("b", positive=True)

    def leading(terms: Any) -> Any:
        top = order(terms, growth)
        kept = {powers: value for powers, value in terms if order([(powers, 0)], growth) == top}
        return sympy.Poly.from_dict(kept, strength, *positive).as_expr()

    signal, spread = leading(shifts), leading(variances)
    excess = signal - z_alpha * sympy.sqrt(spread.subs(strength, 0)) - z_power * sympy.sqrt(spread)
    factor, power = signal.as_coeff_exponent(strength)
    if power and factor.is_positive and not (factor.has(strength) or spread.has(strength)):
        root = sympy.factor(spread / factor**2) ** (1 / (2 * power))
        constant, rest = root.as_independent(*positive, as_Add=False)
        result = float(constant * (z_alpha + z_power) ** (1 / power)) * rest
    elif len(sizes) == 1:
        constant = first_root(sympy.Lambda(strength, excess.subs(positive[0], 1)))
        result = constant * positive[0] ** sympy.Rational(growth)
    else:
        result = first_root(sympy.Lambda(strength, excess))
    return result.subs(dict(zip(positive, sizes)))
