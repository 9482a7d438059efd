"""The coefficients of terms: exact fractions, floats, or SymPy expressions.

SymPy is loaded only by those who give its symbols, or write a loop of identities.
"""

import sys
from collections.abc import Iterable
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

from invariantc.errors import GraphError

Coefficient = Any
"""A ``Fraction``, a ``float`` or a SymPy expression."""


def is_symbolic(value: object) -> bool:
    """Whether it is a SymPy expression other than a plain number."""
    is_plain = type(value) is Fraction or isinstance(value, Real)
    return not is_plain and getattr(value, "is_scalar", False) and hasattr(value, "as_coeff_Mul")


def as_coefficient(value: Any) -> Coefficient:
    """Integers and fractions stay exact, and equal formulas get one form. Otherwise ``None``."""
    if is_symbolic(value):
        is_complex = any(atom.is_imaginary for atom in value.atoms())
        if is_complex or value.is_finite is False or (value.is_number and not value.is_real):
            raise GraphError(f"a coefficient must be real and finite; got {value}.")
        if is_symbolic(value := value.cancel().factor()):
            return value
    if not isinstance(value, Real):
        return None
    coefficient: Coefficient
    if isinstance(value, Rational):
        coefficient = Fraction(int(value.numerator), int(value.denominator))
    else:
        coefficient = float(value)
    if not -sys.float_info.max < coefficient < sys.float_info.max:
        raise GraphError("a coefficient must be finite, and within the range of float64.")
    return coefficient


def simplified(value: Coefficient) -> Coefficient:
    """After arithmetic on coefficients."""
    return value if isinstance(value, Fraction | float | int) else as_coefficient(value)


def numeric(value: Coefficient) -> Fraction | float:
    """A coefficient as a program needs it."""
    if isinstance(value, Fraction | float | int):
        return value
    if names := sorted(map(str, value.free_symbols)):
        raise GraphError(
            f"the coefficient {value} needs a value for {', '.join(names)}. Give it with subs, "
            f"as in expression.subs({names[0]}=5)."
        )
    return float(value)


def loop_size() -> Any:
    """The trace of an identity that no tensor gives a size: the symbol ``n``."""
    import sympy

    return sympy.Symbol("n")


def reciprocal(value: object) -> Coefficient:
    """One over a number, exactly if it is exact."""
    divisor = as_coefficient(value)
    if not divisor:
        raise GraphError(f"can only divide by a real number other than zero; got {value!r}.")
    return 1 / divisor


def signed(value: Coefficient) -> tuple[bool, Coefficient]:
    """Whether it is written with a minus sign, and what follows that."""
    is_negative = value.could_extract_minus_sign() if is_symbolic(value) else value < 0
    return is_negative, -value if is_negative else value


def latex_of(formula: Coefficient) -> str:
    """One that is a SymPy expression, for LaTeX's math mode."""
    import sympy

    return str(sympy.latex(formula))


def format_sum(terms: Iterable[tuple[Coefficient, Iterable[object]]]) -> str:
    """Write coefficients and their factors as ``a*b - 2*c``."""
    text = ""
    for coefficient, factors in terms:
        parts, is_formula = list(map(str, factors)), is_symbolic(coefficient)
        is_negative, size = signed(coefficient)
        if size != 1 or not parts:
            parts.insert(0, f"({size})" if is_formula and size.is_Add else str(size))
        sign = "-" if is_negative else "+" * bool(text)
        text += (f" {sign} " if text else sign) + "*".join(parts)
    return text or "0"
