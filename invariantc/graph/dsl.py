"""The index notation: ``T[i, j, k] * B[j, r]``."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational, Real
from typing import NamedTuple

from invariantc.errors import GraphError, whole_number
from invariantc.graph.notation import WORD

DELTA = "δ()"
"""The operand name of the identity. No ``Tensor`` can have it."""

DEFAULT_NAME = "T"

Coefficient = Fraction | float


class Factor(NamedTuple):
    """An operand with a label in each slot."""

    name: str
    labels: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name}[{','.join(self.labels)}]"


@dataclass(frozen=True)
class Index:
    """A named index. Indices of the same name are the same index."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not WORD.fullmatch(self.name):
            raise GraphError(f"{self.name!r} is not an index name: use a word such as i or j2.")

    def __repr__(self) -> str:
        return self.name


def indices(names: str) -> tuple[Index, ...]:
    """Make indices from names separated by spaces or commas.

    Examples
    --------
    >>> indices("i j k")
    (i, j, k)
    """
    if not isinstance(names, str):
        raise GraphError(f"give the names in one string, as in indices('i j k'); got {names!r}.")
    return tuple(Index(name) for name in names.replace(",", " ").split())


def labels_of(given: Index | Iterable[Index]) -> tuple[str, ...]:
    """The names of one index or several."""
    items = tuple(given) if isinstance(given, Iterable) else (given,)
    for item in items:
        if not isinstance(item, Index):
            raise GraphError(f"{item!r} is not an index. Make indices with indices('i j k').")
    return tuple(item.name for item in items)


@dataclass(frozen=True)
class Tensor:
    """A placeholder for an array with ``order`` modes, bound by ``name`` when a program runs.

    The default name is ``"T"``. Index it to make a factor of a product.

    Examples
    --------
    >>> i, j = indices("i j")
    >>> A = Tensor(2, name="A")
    >>> A[i, j] * A[j, i]
    A[i,j]*A[j,i]
    """

    order: int
    name: str = DEFAULT_NAME

    def __post_init__(self) -> None:
        whole_number(self.order, "a tensor's order", 0, GraphError)
        if not isinstance(self.name, str) or not self.name.isidentifier():
            raise GraphError(f"a tensor's name must be a Python identifier; got {self.name!r}.")

    def __getitem__(self, given: Index | Iterable[Index]) -> Product:
        factor = Factor(self.name, labels_of(given))
        if len(factor.labels) != self.order:
            raise GraphError(
                f"{factor} has {len(factor.labels)} indices, "
                f"but {self.name} has order {self.order}."
            )
        return Product(((Fraction(1), (factor,)),))


def delta(first: Index, second: Index) -> Product:
    """The identity matrix, as a factor of a product."""
    return Product(((Fraction(1), (Factor(DELTA, labels_of((first, second))),)),))


def as_coefficient(value: object) -> Coefficient | None:
    """Integers and fractions stay exact. ``None`` if ``value`` is not a real number."""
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


def format_sum(terms: Iterable[tuple[Coefficient, Iterable[object]]]) -> str:
    """Write coefficients and their factors as ``a*b - 2*c``."""
    text = ""
    for coefficient, factors in terms:
        parts = list(map(str, factors))
        if abs(coefficient) != 1 or not parts:
            parts.insert(0, str(abs(coefficient)))
        sign = "-" if coefficient < 0 else "+" * bool(text)
        text += (f" {sign} " if text else sign) + "*".join(parts)
    return text or "0"


@dataclass(frozen=True)
class Product:
    """Indexed tensors multiplied together, or a sum of such products. Nothing is summed yet."""

    terms: tuple[tuple[Coefficient, tuple[Factor, ...]], ...]

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to __rmul__

    def __mul__(self, other: Product | Coefficient) -> Product:
        if not isinstance(other, Product):
            scale = as_coefficient(other)
            if scale is None:
                return NotImplemented
            other = Product(((scale, ()),))
        return Product(tuple((a * b, f + g) for a, f in self.terms for b, g in other.terms))

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> Product:
        return self * reciprocal(other)

    def __add__(self, other: Product) -> Product:
        if not isinstance(other, Product):
            return NotImplemented
        return Product(self.terms + other.terms)

    def __neg__(self) -> Product:
        return self * -1

    def __sub__(self, other: Product) -> Product:
        return self + -other

    def __repr__(self) -> str:
        return format_sum(self.terms).replace(DELTA, "delta")


def reciprocal(value: object) -> Coefficient:
    """One over a number, exactly if it is exact."""
    divisor = as_coefficient(value)
    if not divisor:
        raise GraphError(f"can only divide by a real number other than zero; got {value!r}.")
    return 1 / divisor
