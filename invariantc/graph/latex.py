"""Sums of terms in LaTeX, as a notebook shows them."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from invariantc.graph.coefficients import Coefficient, is_symbolic, latex_of, signed
from invariantc.graph.dsl import Factor


def sum_latex(terms: Iterable[Any]) -> str:
    r"""Each term with its sum written out. The open indices have the names of the first term's.

    Examples
    --------
    >>> import invariantc as ic
    >>> print(sum_latex(ic.Graph.parse("ab,cb->ac").terms))
    \sum_{b} T_{a b} \, T_{c b}
    """
    text, legs = "", None
    for term in terms:
        legs = legs or _distinct(term.out)
        is_negative, size = signed(term.coefficient)
        parts = _product(term, legs)
        parts = [_coefficient(size)] * (size != 1 or not parts) + parts
        text += (" - " if is_negative else " + " * bool(text)) + " ".join(parts)
    return text.strip() or "0"


def _distinct(labels: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """With primes on those that are repeated or taken."""
    used, found = set(taken), []
    for label in labels:
        while label in used:
            label += "'"
        used.add(label)
        found.append(label)
    return found


def _product(term: Any, legs: Sequence[str]) -> list[str]:
    summed = [label for label in term.labels if label not in term.out]
    names, deltas = dict(zip(summed, _distinct(summed, legs))), []
    for label, leg in zip(term.out, legs):
        if names.setdefault(label, leg) != leg:
            deltas.append(rf"\delta_{{{_indices([names[label], leg])}}}")
    factors = [_factor(factor, [names[k] for k in factor.labels]) for factor in term.factors]
    signs = [rf"\sum_{{{_indices(names[k] for k in summed)}}}"] * bool(summed)
    return signs + [r" \, ".join([*deltas, *factors])] * bool(deltas or factors)


def _factor(factor: Factor, labels: Sequence[str]) -> str:
    name = (
        rf"\overline{{{_name(factor.operand)}}}" if factor.is_conjugate else _name(factor.operand)
    )
    name = f"{{{name}}}" if "_{" in name else name
    return f"{name}_{{{_indices(labels)}}}" if labels else name


def _indices(labels: Iterable[str]) -> str:
    return " ".join(map(_name, labels))


def _name(name: str) -> str:
    """Names are words, so the underscore is the only character that LaTeX would act on."""
    if match := re.fullmatch(r"([a-zA-Z])(\d*)('*)", name):
        return match[1] + match[3] + f"_{{{match[2]}}}" * bool(match[2])
    return r"\mathrm{" + name.replace("_", r"\_") + "}"


def _coefficient(size: Coefficient) -> str:
    if is_symbolic(size):
        return rf"\left({latex_of(size)}\right)" if size.is_Add else latex_of(size)
    if isinstance(size, Fraction | int):
        return rf"\frac{{{size.numerator}}}{{{size.denominator}}}" if size % 1 else str(size)
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{size:.4g}")
