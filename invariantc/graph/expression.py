"""Sums of contractions: what the compiler and the moment calculus take."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, reduce
from operator import mul
from typing import Any

from invariantc.errors import GraphError, whole_number
from invariantc.graph.canonical import (
    CanonicalForm,
    Mark,
    Symmetry,
    canonical_form,
    components,
    joined_modes,
    mode_groups,
)
from invariantc.graph.coefficients import (
    Coefficient,
    as_coefficient,
    format_sum,
    is_symbolic,
    loop_size,
    numeric,
    reciprocal,
    simplified,
)
from invariantc.graph.dsl import DELTA, Factor, Index, Product, labels_of
from invariantc.graph.latex import sum_latex
from invariantc.graph.notation import STAR, format_einsum, renaming_apart


@dataclass(frozen=True)
class Term:
    """A coefficient times a product, summed over every label that is not in ``out``.

    Identities need no factor of their own: a label that stands twice in ``out`` puts the term on
    that diagonal, and one that is on no factor repeats the term along that axis.
    """

    coefficient: Coefficient
    factors: tuple[Factor, ...]
    out: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        """Every label once, in order of appearance."""
        on_factors = [label for factor in self.factors for label in factor.labels]
        return tuple(dict.fromkeys([*on_factors, *self.out]))

    @property
    def einsum(self) -> str:
        """The labels as einsum text."""
        stars = [factor.is_conjugate for factor in self.factors]
        return format_einsum([factor.labels for factor in self.factors], self.out, stars)

    @property
    def is_graph(self) -> bool:
        """Whether each label has two ends, which makes the term invariant under rotations."""
        ends = Counter(label for factor in self.factors for label in factor.labels)
        return set((ends + Counter(self.out)).values()) <= {2}

    @property
    def is_unitary(self) -> bool:
        """Whether it is a graph whose edges each join a factor to a conjugated one."""
        ends = [(k, factor.is_conjugate) for factor in self.factors for k in factor.labels]
        return self.is_graph and len(set(ends)) == len(ends)

    def conj(self) -> Term:
        """The complex conjugate. Coefficients are real."""
        return replace(self, factors=tuple(factor.conj() for factor in self.factors))

    def real(self) -> Term:
        """The term as it is on real operands, which are their own conjugates."""
        if not any(factor.is_conjugate for factor in self.factors):
            return self
        return replace(self, factors=tuple(Factor(f.operand, f.labels) for f in self.factors))

    def renamed(self, names: Mapping[str, str]) -> Term:
        """The term with some labels replaced. Labels given one name become one label."""

        def rename(labels: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(names.get(label, label) for label in labels)

        factors = tuple(Factor(name, rename(labels)) for name, labels in self.factors)
        return Term(self.coefficient, factors, rename(self.out))

    def form(
        self,
        symmetries: Mapping[str, Symmetry] | None = None,
        marks: Mapping[str, Mark] | None = None,
    ) -> CanonicalForm[str]:
        """The canonical form, without the coefficient. The output counts as one more factor."""
        output = [Factor("", self.out)] if self.out else []
        return canonical_form([*self.factors, *output], marks, with_conjugates(symmetries or {}))

    def open_part(self) -> Term:
        """The term without its closed components, which only scale it."""
        parts = components([factor.labels for factor in self.factors])
        kept = [
            self.factors[member]
            for members in parts
            if any(leg in self.factors[member].labels for member in members for leg in self.out)
            for member in members
        ]
        return replace(self, factors=tuple(kept))

    def joined_modes(self) -> Symmetry:
        """For a term in one tensor, the classes of modes that its labels join."""
        modes: dict[str, set[int]] = {}
        for factor in self.factors:
            for mode, label in enumerate(factor.labels):
                modes.setdefault(label, set()).add(mode)
        return joined_modes(len(self.factors[0].labels), modes.values())


def with_conjugates(symmetries: Mapping[str, Symmetry]) -> dict[str, Symmetry]:
    """A conjugate has its operand's symmetry."""
    return {name + star: each for name, each in symmetries.items() for star in ("", STAR)}


def common_classes(terms: Iterable[Term], symmetry: Symmetry) -> Symmetry:
    """The classes of modes that a tensor's symmetry, or any of the terms, joins."""
    joined = [symmetry, *(term.joined_modes() for term in terms if term.factors)]
    return joined_modes(len(symmetry), [group for each in joined for group in mode_groups(each)])


def collect(
    terms: Iterable[Term], symmetries: Mapping[str, Symmetry] | None = None
) -> dict[Hashable, Term]:
    """Add up isomorphic terms and drop those that cancel. The first of a kind keeps its labels."""
    like: dict[Hashable, Term] = {}
    for term in terms:
        key = term.form(symmetries).codes
        known = like.get(key)
        like[key] = (
            replace(known, coefficient=known.coefficient + term.coefficient) if known else term
        )
    for code, term in like.items():
        if not isinstance(term.coefficient, Fraction | float):
            like[code] = replace(term, coefficient=simplified(term.coefficient))
    return {key: term for key, term in like.items() if term.coefficient}


class Algebraic(ABC):
    """The arithmetic that graphs and expressions share."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these operators

    @property
    @abstractmethod
    def terms(self) -> tuple[Term, ...]:
        """The contractions that are added up. There is always at least one."""

    def __add__(self, other: Algebraic | Coefficient) -> Expression:
        if not isinstance(other, Algebraic) and other == 0:  # lets sum() start
            return Expression(self.terms)
        terms = _terms_of(other)
        return NotImplemented if terms is None else Expression(self.terms + terms)

    __radd__ = __add__

    def __neg__(self) -> Expression:
        return Expression(replace(term, coefficient=-term.coefficient) for term in self.terms)

    def __sub__(self, other: Algebraic | Coefficient) -> Expression:
        return self.__add__(-other)

    def __rsub__(self, other: Coefficient) -> Expression:
        return (-self).__add__(other)

    def __mul__(self, other: Algebraic | Coefficient) -> Algebraic:
        terms = _terms_of(other)
        if terms is None:
            return NotImplemented
        return Expression(multiply(left, right) for left in self.terms for right in terms)

    __rmul__ = __mul__

    def __truediv__(self, other: Coefficient) -> Algebraic:
        return self.__mul__(reciprocal(other))

    def __pow__(self, power: int) -> Algebraic:
        copies = [self] * whole_number(power, "the power", 0, GraphError)
        return reduce(mul, copies) if copies else Expression([Term(Fraction(1), ())])


def _terms_of(value: object) -> tuple[Term, ...] | None:
    if isinstance(value, Algebraic):
        return value.terms
    constant = as_coefficient(value)
    return None if constant is None else (Term(constant, ()),)


def multiply(left: Term, right: Term) -> Term:
    """The outer product: the two terms share no index."""
    right = right.renamed(renaming_apart(right.labels, left.labels))
    return Term(
        left.coefficient * right.coefficient, left.factors + right.factors, left.out + right.out
    )


class Expression(Algebraic):
    """An immutable sum of contractions whose outputs line up by position.

    Make one with :func:`contract`, or by adding and scaling graphs. Expressions are equal when
    their terms are, whatever the labels.
    """

    def __init__(self, terms: Iterable[Term]) -> None:
        given = tuple(terms)
        if len(counts := sorted({len(term.out) for term in given})) > 1:
            raise GraphError(
                f"cannot add a term with {counts[0]} open indices to one with {counts[-1]}."
            )
        like = collect(given)
        # Terms that cancel stay with a zero coefficient where nothing else names their operand or
        # gives a size to their axes, so that the expression keeps its operands and its shape.
        kept = list(like.values())
        covered = _shape_sources(kept)
        for term in given:
            if not kept or not _shape_sources([term]) <= covered:
                covered |= _shape_sources([term])
                kept.append(replace(term, coefficient=Fraction(0)))
        operand_orders(kept)
        self._terms = tuple(kept)
        self._key = frozenset((key, term.coefficient) for key, term in like.items())

    @property
    def terms(self) -> tuple[Term, ...]:
        """The contractions that are added up."""
        return self._terms

    @cached_property
    def T(self) -> Expression:
        """The expression with its axes reversed."""
        return Expression(replace(term, out=term.out[::-1]) for term in self.terms)

    def conj(self) -> Expression:
        """The complex conjugate."""
        return Expression(term.conj() for term in self.terms)

    def subs(self, *pairs: Any, **by_name: Any) -> Expression:
        """Give values to the coefficients' symbols, as in SymPy or by name.

        Examples
        --------
        >>> import invariantc as ic
        >>> (ic.melon() / ic.n**2).subs(n=3)
        1/9*T[a,b,c]*T[a,b,c]
        """

        def valued(formula: Coefficient) -> Coefficient:
            named = {s: by_name[s.name] for s in formula.free_symbols if s.name in by_name}
            return (formula.subs(*pairs) if pairs else formula).subs(named)

        return Expression(
            replace(t, coefficient=valued(t.coefficient)) if is_symbolic(t.coefficient) else t
            for t in self.terms
        )

    def __eq__(self, other: object) -> bool:
        return self._key == other._key if isinstance(other, Expression) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return format_terms(self.terms)

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {sum_latex(term for term in self.terms if term.coefficient)}$"


def _shape_sources(terms: Iterable[Term]) -> set[str | int]:
    """The operands that terms name, and the axes whose size follows from them."""
    covered: set[str | int] = set()
    for term in terms:
        for factor in term.factors:
            axes = (axis for axis, label in enumerate(term.out) if label in factor.labels)
            covered.update([factor.operand], axes)
    return covered


def format_terms(terms: Sequence[Term]) -> str:
    """Write a sum of terms, each with its open indices."""
    return format_sum(
        (term.coefficient, [f"({_format_open(term)})"] if term.out else term.factors)
        for term in [term for term in terms if term.coefficient] or terms
    )


def _format_open(term: Term) -> str:
    return f"{'*'.join(map(str, term.factors)) or 1} -> {','.join(term.out)}"


def degree_of(terms: Iterable[Term]) -> int:
    """The most copies of the tensor in a term."""
    return max(len(term.factors) for term in terms)


def operand_orders(terms: Iterable[Term]) -> dict[str, int]:
    """The order of each operand, by name, in order of appearance."""
    orders: dict[str, int] = {}
    for term in terms:
        for factor in term.factors:
            if orders.setdefault(name := factor.operand, len(factor.labels)) != len(factor.labels):
                raise GraphError(
                    f"{factor} has order {len(factor.labels)}, but {name} also appears with "
                    f"order {orders[name]}. Give different tensors different names."
                )
    return orders


def terms_of(what: object) -> tuple[Term, ...]:
    """The terms of a graph or an expression; a clear error for anything else."""
    if isinstance(what, Algebraic):
        return what.terms
    hint = ""
    if isinstance(what, str):
        hint = " Read einsum text with Graph.parse(text)."
    elif isinstance(what, Product):
        hint = " Wrap the product in Graph(...) or contract(..., out=...)."
    elif callable(what):
        hint = " A named graph must be called, as in melon()."
    raise GraphError(f"expected a graph or an expression, not {type(what).__name__}.{hint}")


def numeric_terms(what: object) -> tuple[Term, ...]:
    """The same with numbers for coefficients, as a program needs them."""
    return tuple(
        t
        if isinstance(t.coefficient, Fraction | float)
        else replace(t, coefficient=numeric(t.coefficient))
        for t in terms_of(what)
    )


def real_terms(what: object) -> tuple[Term, ...]:
    """The same, as a statistic of real data."""
    return tuple(term.real() for term in numeric_terms(what))


def tensor_order(terms: Iterable[Term]) -> int:
    """The order of the one tensor that a statistic is made of."""
    orders = operand_orders(terms)
    if len(orders) != 1:
        raise GraphError(
            f"this needs copies of one tensor, but the expression has the operands {list(orders)}."
        )
    return next(iter(orders.values()))


def contract(product: Product, out: Index | Iterable[Index] = ()) -> Expression:
    """Sum ``product`` over every index that is not in ``out``.

    Parameters
    ----------
    product
        Indexed tensors, multiplied, scaled and added. An index may be on any number of them.
        In a sum, each product is summed over its own indices. A closed loop of ``delta`` is the
        symbol ``ic.n``.
    out
        The indices that stay open, in the order of the result's axes.

    Examples
    --------
    >>> import invariantc as ic
    >>> T, B, C = ic.Tensor(3, name="T"), ic.Tensor(2, name="B"), ic.Tensor(2, name="C")
    >>> i, j, k, r = ic.indices("i j k r")
    >>> ic.contract(T[i, j, k] * B[j, r] * C[k, r], out=(i, r))
    (T[i,j,k]*B[j,r]*C[k,r] -> i,r)
    """
    if not isinstance(product, Product):
        raise GraphError(f"contract takes indexed tensors, as in T[i, j] * v[j]; got {product!r}.")
    open_labels = labels_of(out)
    for label in open_labels:
        if open_labels.count(label) > 1:
            raise GraphError(f"index {label!r} stands twice in out. Use delta() for a diagonal.")
        if not any(label in f.labels for _, factors in product.terms for f in factors):
            raise GraphError(f"index {label!r} is in out but not in {product!r}.")
    return Expression(
        _without_identities(Term(coefficient, factors, open_labels))
        for coefficient, factors in product.terms
    )


def _without_identities(term: Term) -> Term:
    for position in range(len(term.factors)):
        name, labels = term.factors[position]
        if name == DELTA:
            term = term.renamed({labels[1]: labels[0]})
    bare = replace(term, factors=tuple(factor for factor in term.factors if factor.name != DELTA))
    loops = len(term.labels) - len(bare.labels)
    return replace(bare, coefficient=bare.coefficient * loop_size() ** loops) if loops else bare
