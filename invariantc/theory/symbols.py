"""The symbols of formulas, and users' sizes and strengths as SymPy values."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import sympy

from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import InvariantError, ShapeError, number_between, whole_number
from invariantc.graph.coefficients import as_coefficient, loop_size

n = loop_size()
"""The SymPy symbol for the size of every mode, where no shape is given."""
beta = sympy.Symbol("beta")
"""The SymPy symbol for the strength of the spike."""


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


def number_or_symbol(word: str, name: str) -> Any:
    """An exact number or a symbol, from its text.

    Examples
    --------
    >>> number_or_symbol("0.25", "x") + number_or_symbol("k4", "x")
    k4 + 1/4
    """
    if word.isidentifier():
        return sympy.Symbol(word)
    if not re.fullmatch(r"[-+]?(\d+/0*[1-9]\d*|(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?)", word):
        raise InvariantError(f"{name} takes numbers or names, such as 2,1/3,k; got {word!r}.")
    return sympy.Rational(word)


def strengths_of(spike: Any) -> tuple[Any, ...]:
    """That of each spike: none, ``beta``, or the numbers and symbols that are given."""
    if spike is None or isinstance(spike, bool | np.bool_):
        return (beta,) * bool(spike)
    given = list(spike) if isinstance(spike, list | tuple) or np.ndim(spike) == 1 else [spike]
    strengths = [None if isinstance(each, bool) else as_coefficient(each) for each in given]
    if None in strengths:
        raise InvariantError(
            f"spike must be True, a strength as a number or a symbol, or a list of those; "
            f"got {spike!r}."
        )
    return tuple(map(sympy.sympify, strengths))


def checked_sigma(sigma: Any) -> Any:
    """The size of the noise: a symbol, or a number that is not negative."""
    number = sigma
    if isinstance(sigma, sympy.Expr):
        if sigma.free_symbols:
            return sigma
        number = float(sigma) if sigma.is_real else sigma
    if not (isinstance(number, Real) and number == 0):
        number_between(number, "sigma", 0)
    return sigma


def with_size(value: Any, size: Any) -> Any:
    """A formula in which n, whatever its assumptions, is the size that all modes have."""
    named = [symbol for symbol in getattr(value, "free_symbols", ()) if symbol.name == n.name]
    if not named or (size.args and any(symbol.name == n.name for symbol in size.free_symbols)):
        return value
    if (valued := value.xreplace(dict.fromkeys(named, size))).has(sympy.zoo, sympy.nan):
        raise InvariantError(f"{value} has no value at n = {size}.")
    return valued


def by_operand(given: Any, names: Sequence[str], what: str) -> dict[str, Any]:
    """One value for all operands, or a dict with one for each."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    if missing := [name for name in names if name not in given]:
        raise InvariantError(f"{what} has no entry for the operand {missing[0]!r}.")
    return {name: given[name] for name in names}
