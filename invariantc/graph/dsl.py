"""The index notation: ``T[i, j, k] * B[j, r]``."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from invariantc.errors import GraphError, whole_number
from invariantc.graph.coefficients import (
    Coefficient,
    as_coefficient,
    format_sum,
    reciprocal,
    simplified,
)
from invariantc.graph.notation import STAR, WORD

DELTA = "δ()"
"""The operand name of the identity. No ``Tensor`` can have it."""

DEFAULT_NAME = "T"


class Factor(NamedTuple):
    """An operand with a label in each slot. The name of its conjugate ends in a star."""

    name: str
    labels: tuple[str, ...]

    @property
    def operand(self) -> str:
        """The name of the array that it reads."""
        return self.name.removesuffix(STAR)

    @property
    def is_conjugate(self) -> bool:
        """Whether it stands for the complex conjugate."""
        return self.name.endswith(STAR)

    def conj(self) -> Factor:
        """The complex conjugate."""
        return Factor(self.operand if self.is_conjugate else self.name + STAR, self.labels)

    def __str__(self) -> str:
        return f"{self.operand}{'.conj()' * self.is_conjugate}[{','.join(self.labels)}]"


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
    is_conjugate: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        whole_number(self.order, "a tensor's order", 0, GraphError)
        if not isinstance(self.name, str) or not self.name.isidentifier():
            raise GraphError(f"a tensor's name must be a Python identifier; got {self.name!r}.")

    def conj(self) -> Tensor:
        """The complex conjugate, which reads the same array."""
        return replace(self, is_conjugate=not self.is_conjugate)

    def __getitem__(self, given: Index | Iterable[Index]) -> Product:
        factor = Factor(self.name + STAR * self.is_conjugate, labels_of(given))
        if len(factor.labels) != self.order:
            raise GraphError(
                f"{factor} has {len(factor.labels)} indices, "
                f"but {self.name} has order {self.order}."
            )
        return Product(((Fraction(1), (factor,)),))


def delta(first: Index, second: Index) -> Product:
    """The identity matrix, as a factor of a product."""
    return Product(((Fraction(1), (Factor(DELTA, labels_of((first, second))),)),))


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
        return Product(
            tuple((simplified(a * b), f + g) for a, f in self.terms for b, g in other.terms)
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Coefficient) -> Product:
        return self.__mul__(reciprocal(other))

    def __add__(self, other: Product | int) -> Product:
        if not isinstance(other, Product):
            return self if other == 0 else NotImplemented  # which lets sum() start
        return Product(self.terms + other.terms)

    __radd__ = __add__

    def conj(self) -> Product:
        """The complex conjugate."""
        return Product(
            tuple(
                (scale, tuple(f if f.name == DELTA else f.conj() for f in factors))
                for scale, factors in self.terms
            )
        )

    def __neg__(self) -> Product:
        return self * -1

    def __sub__(self, other: Product) -> Product:
        return self + -other

    def __repr__(self) -> str:
        return format_sum(self.terms).replace(DELTA, "delta")
