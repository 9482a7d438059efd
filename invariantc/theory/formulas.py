"""Formulas written out for people: as text, LaTeX and HTML."""

from collections.abc import Mapping
from fractions import Fraction
from html import escape
from typing import Any

import sympy

from invariantc.summaries.summary import Record
from invariantc.summaries.text import Formula
from invariantc.theory.asymptotics import first_root

_FORMULA_DIGITS = 4  # significant digits of a constant, as in the repr of a Threshold
_MINUS = "\N{MINUS SIGN}"
_THIN = "\N{NARROW NO-BREAK SPACE}"


class FormulaRecord(Record):
    """A result among whose values are SymPy expressions."""

    def _shown(self, value: Any) -> Any:
        return as_formula(value) if isinstance(value, sympy.Expr) else super()._shown(value)


def as_formula(formula: Any) -> Formula:
    """For a summary, with its constants rounded."""
    return Formula(str(_rounded(formula)), _sum(formula))


def value_at(formula: Any, sizes: Mapping[str, int]) -> Fraction:
    """The exact value of a polynomial, given the value of each symbol by name."""
    value = formula.xreplace({s: sympy.Integer(sizes[s.name]) for s in formula.free_symbols})
    return Fraction(int(value.p), int(value.q))


def to_latex(formula: Any) -> str:
    """The formula for LaTeX's math mode, with its leading terms first."""
    return str(sympy.latex(_rounded(formula), order="grlex"))


def is_implicit(formula: Any) -> bool:
    """Whether the formula needs the root of an equation."""
    return bool(formula.has(first_root))


def html_terms(formula: Any) -> list[str]:
    """The terms of a sum as HTML, the leading ones first, each later one with its sign."""
    terms: list[str] = []
    for term in _rounded(formula).as_ordered_terms("grlex"):
        if term.could_extract_minus_sign():
            terms.append(f"{_MINUS}{'&nbsp;' if terms else ''}{_product(-term)}")
        else:
            terms.append(f"{'+&nbsp;' if terms else ''}{_product(term)}")
    return terms


def _rounded(formula: Any) -> Any:
    return formula.xreplace(
        {x: sympy.Float(x, _FORMULA_DIGITS) for x in formula.atoms(sympy.Float)}
    )


def _product(term: Any) -> str:
    coefficient, rest = term.as_coeff_Mul()
    if rest == 1:
        return str(coefficient)
    factors = [_factor(factor) for factor in rest.as_ordered_factors()]
    return _THIN.join(factors if coefficient == 1 else [_factor(coefficient), *factors])


def _factor(factor: Any) -> str:
    if factor.is_Symbol:
        letters = factor.name.rstrip("0123456789")
        number = factor.name.removeprefix(letters)
        letters = {"beta": "β", "sigma": "σ"}.get(letters, letters)
        return f"<var>{escape(letters)}</var>" + (f"<sub>{number}</sub>" if number else "")
    if factor.is_Pow:
        return f"{_factor(factor.base)}<sup>{_sum(factor.exp)}</sup>"
    if isinstance(factor, first_root):
        [variable], equation = factor.args[0].args
        return f"min{{{_factor(variable)} &gt; 0 : {_sum(equation)} = 0}}"
    if factor.is_Add or factor.is_Mul or (factor.is_Rational and not factor.is_Integer):
        return f"({_sum(factor)})"
    return "∞" if factor == sympy.oo else escape(str(factor))


def _sum(formula: Any) -> str:
    return " ".join(html_terms(formula))
