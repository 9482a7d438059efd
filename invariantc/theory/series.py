"""Perturbation series under an interaction, and their leading order for large n."""

from collections.abc import Iterable
from math import factorial, lcm
from typing import Any

import sympy

from invariantc.errors import InvariantError, whole_number
from invariantc.theory.model import SpikedModel
from invariantc.theory.moments import Noises, Observable, Shapes, statistic_of
from invariantc.theory.polynomials import Polynomial
from invariantc.theory.symbols import n


def free_energy(
    action: Observable,
    order: int,
    *,
    noise: Noises = "iid",
    spike: Any = False,
    sigma: Any = 1,
    shape: Shapes = None,
) -> Any:
    """The series of log E exp(-action), up to this order in the action.

    Its term of order k is (-1)^k / k! times the action's k-th cumulant: the connected Feynman
    graphs with k interactions. The keywords are those of :func:`cumulant`.

    Examples
    --------
    >>> import invariantc as ic, sympy
    >>> ic.free_energy(sympy.Symbol("t") * ic.melon(), 3)
    -4*n**3*t**3/3 + n**3*t**2 - n**3*t
    """
    order, terms = whole_number(order, "order", 0, InvariantError), statistic_of(action)
    model = SpikedModel([terms], shape, noise, spike, sigma)
    return _series(model, enumerate(model.cumulants(terms, order), 1))


def correlator(
    observable: Observable,
    action: Observable,
    order: int,
    *,
    noise: Noises = "iid",
    spike: Any = False,
    sigma: Any = 1,
    shape: Shapes = None,
) -> Any:
    """The series of E[observable exp(-action)] / E exp(-action), up to this order in the action.

    Its term of order k is (-1)^k / k! times the joint cumulant of the observable and k copies of
    the action. The keywords are those of :func:`cumulant`.

    Examples
    --------
    >>> import invariantc as ic, sympy
    >>> action = sympy.Symbol("t") / (4 * ic.n**2) * ic.pillow()
    >>> ic.correlator(ic.melon() / ic.n**3, action, 1)
    -t + 1 - t/n - t/n**2
    """
    order = whole_number(order, "order", 0, InvariantError)
    observed, terms = statistic_of(observable), statistic_of(action)
    model = SpikedModel([observed, terms], shape, noise, spike, sigma)
    return _series(model, enumerate(model.joint_cumulants((observed, 1), (terms, order)).values()))


def _series(model: SpikedModel, cumulants: Iterable[tuple[int, Polynomial]]) -> Any:
    return sympy.Add(*(model.expression(each * (-1) ** k / factorial(k)) for k, each in cumulants))


def leading(formula: Any) -> Any:
    """The leading term as ``n`` grows, with all other symbols held fixed.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.leading(ic.variance(ic.tetrahedron()))
    4*n**6
    >>> ic.leading(ic.mean(ic.Graph.parse("abc,adc*,edf,ebf*"), noise="haar"))
    1/n
    """
    try:
        formula = sympy.sympify(formula, strict=True)
    except sympy.SympifyError:
        formula = None
    if not isinstance(formula, sympy.Expr) or formula.is_Matrix:
        raise InvariantError("leading takes a scalar formula, such as the mean of a closed graph.")
    # A user's own n may have assumptions, and its powers may be fractions or floats.
    sizes = {symbol for symbol in formula.free_symbols if symbol.name == n.name}
    size = n if n in sizes or not sizes else next(iter(sizes))
    powers = {p: sympy.nsimplify(p.exp) for p in formula.atoms(sympy.Pow) if p.base in sizes}
    roots = lcm(*(exponent.q for exponent in powers.values() if exponent.is_Rational))
    root = sympy.Dummy(positive=True)
    replaced = {power: root ** (exponent * roots) for power, exponent in powers.items()}
    replaced |= dict.fromkeys(sizes, root**roots)
    try:
        above, below = (
            sympy.Poly(part, root)
            for part in sympy.together(formula.xreplace(replaced)).as_numer_denom()
        )
    except sympy.PolynomialError:
        raise InvariantError(f"{formula} is not a ratio of sums of powers of n.") from None
    if above.is_zero:
        return sympy.Integer(0)
    coefficient = sympy.expand(above.LC() / below.LC())
    return coefficient * size ** sympy.Rational(above.degree() - below.degree(), roots)
