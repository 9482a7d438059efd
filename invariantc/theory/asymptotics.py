"""The leading order of a threshold as all dimensions grow in proportion.

With beta of order t^g and each size of order t, every monomial has an order that is linear in g.
A threshold's growth g is the least at which a signal's order reaches its noise's, and the monomials
of that order give the constant.
"""

from fractions import Fraction
from typing import Any

import sympy

from invariantc.errors import GraphError, ShapeError
from invariantc.theory.law import first_crossing
from invariantc.theory.symbols import beta


class first_root(sympy.Function):  # type: ignore[misc]
    """The first positive root of a ``Lambda``. It becomes a number once the sizes are numbers."""

    @classmethod
    def eval(cls, function: Any) -> Any:
        if not function.free_symbols:
            return sympy.Float(first_crossing(lambda value: float(function(value))))
        return None

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        [variable], equation = self.args[0].args
        condition = f"{printer._print(variable)} > 0 : {printer._print(equation)} = 0"
        root = rf"\min\left\{{{condition}\right\}}"
        return root if exp is None else rf"\left({root}\right)^{{{exp}}}"


class _GrowthOrders:
    """Polynomials in beta and the sizes, taken apart by their order of growth.

    One that is divided by a polynomial in the sizes is taken as divided by its leading terms.
    """

    def __init__(self, *expressions: Any) -> None:
        symbols = set().union(*(expression.free_symbols for expression in expressions))
        self.sizes = sorted(symbols - {beta}, key=str)
        try:
            ratios = {e: e.as_numer_denom() if _is_ratio(e) else (e, 1) for e in expressions}
            self._polynomials = {
                e: [sympy.Poly(part, beta, *self.sizes).terms() for part in parts]
                for e, parts in ratios.items()
            }
        except sympy.PolynomialError as error:
            raise ShapeError(f"each size must be a polynomial in its symbols ({error}).") from error
        self.strength = sympy.Symbol("b", positive=True)
        self.positive = [sympy.Dummy(positive=True) for _ in self.sizes]  # so that roots simplify

    def order(self, expression: Any, growth: Fraction) -> Fraction:
        return max(spikes * growth + sizes for spikes, sizes in self._degrees(expression))

    def _degrees(self, expression: Any) -> set[tuple[int, int]]:
        """Of each monomial: in beta, and in the sizes together."""
        above, below = self._polynomials[expression]
        lost = max(sum(powers) for powers, _ in below)
        return {(powers[0], sum(powers[1:]) - lost) for powers, _ in above}

    def leading(self, expression: Any, growth: Fraction) -> Any:
        parts = []
        for terms in self._polynomials[expression]:
            top = max(_order(powers, growth) for powers, _ in terms)
            kept = {k: value for k, value in terms if _order(k, growth) == top}
            parts.append(sympy.Poly.from_dict(kept, self.strength, *self.positive).as_expr())
        return parts[0] / parts[1]

    def balance(self, shift: Any, variance: Any) -> Fraction:
        """The least growth at which the shift is of the order of the standard deviation."""
        if shift == 0 or variance == 0:
            raise GraphError("this statistic does not change with the spike, so it sees nothing.")
        crossings = {
            Fraction(below[1] - 2 * above[1], 2 * above[0] - below[0])
            for above in self._degrees(shift)
            for below in self._degrees(variance)
            if 2 * above[0] > below[0]
        }
        for growth in sorted(crossings):
            if 2 * self.order(shift, growth) >= self.order(variance, growth):
                return growth
        raise GraphError("this statistic's spread grows faster with the spike than its mean does.")

    def root(self, excess: Any, growth: Fraction) -> Any:
        """The first strength at which ``excess``, made of leading terms, reaches zero."""
        if len(self.sizes) != 1:
            return self.restored(first_root(sympy.Lambda(self.strength, excess)))
        constant = first_root(sympy.Lambda(self.strength, excess.subs(self.positive[0], 1)))
        return constant * self.sizes[0] ** sympy.Rational(growth)

    def restored(self, expression: Any) -> Any:
        return expression.subs(dict(zip(self.positive, self.sizes)))


def _is_ratio(expression: Any) -> bool:
    return any(power.exp.is_negative for power in expression.atoms(sympy.Pow))


def _order(powers: tuple[int, ...], growth: Fraction) -> Fraction:
    return powers[0] * growth + sum(powers[1:])


def leading_threshold(shift: Any, variance: Any, z_null: float, z_spiked: float) -> Any:
    """Solve ``shift = z_null * sd(0) + z_spiked * sd(beta)`` for beta."""
    orders = _GrowthOrders(shift, variance)
    growth, strength = orders.balance(shift, variance), orders.strength
    signal, spread = orders.leading(shift, growth), orders.leading(variance, growth)
    factor, power = signal.as_coeff_exponent(strength)
    if power and factor.is_positive and not (factor.has(strength) or spread.has(strength)):
        root = sympy.factor(spread / factor**2) ** (1 / (2 * power))
        constant, rest = root.as_independent(*orders.positive, as_Add=False)
        return orders.restored(float(constant * (z_null + z_spiked) ** (1 / power)) * rest)
    null = sympy.sqrt(spread.subs(strength, 0))
    return orders.root(signal - z_null * null - z_spiked * sympy.sqrt(spread), growth)


def leading_bisector(
    means: tuple[Any, Any], squares: tuple[Any, Any], inner: Any, overlap: float
) -> Any:
    """The beta at which the bisector of two random vectors has this overlap with their means.

    The vectors have these lengths of their means, expected squared norms, and inner product.
    """
    variances = [sympy.expand(square - mean**2) for mean, square in zip(means, squares)]
    both = sympy.expand(squares[0] * squares[1])
    orders = _GrowthOrders(*means, *squares, *variances, inner, both)
    # While only one vector points at the spike, the overlap cannot pass that of 45 degrees.
    growth = (max if 2 * overlap**2 >= 1 else min)(map(orders.balance, means, variances))

    def cosine(product: Any, square: Any) -> Any:
        if 2 * orders.order(product, growth) < orders.order(square, growth):
            return 0
        return orders.leading(product, growth) / sympy.sqrt(orders.leading(square, growth))

    length = sympy.sqrt(2 + 2 * cosine(inner, both))
    return orders.root(sum(map(cosine, means, squares)) - overlap * length, growth)
