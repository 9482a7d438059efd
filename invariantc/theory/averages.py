"""Averages that leave an expression: over some of its operands, or over its self-contractions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from invariantc.compiler.ir.spec import label_sizes
from invariantc.errors import GraphError, InvariantError
from invariantc.graph.dsl import Tensor
from invariantc.graph.expression import Expression, Term, collect, operand_orders
from invariantc.graph.notation import fresh_labels
from invariantc.theory.model import SpikedModel
from invariantc.theory.moments import Noises, Observable, Shapes, statistic_of
from invariantc.theory.symbols import symbolic_shape


def expectation(
    expr: Observable,
    over: Tensor | str | Iterable[Tensor | str],
    noise: Noises = "iid",
    shape: Shapes = None,
    *,
    sigma: Any = 1,
) -> Expression:
    """The mean over some operands, as an expression in the others.

    Its coefficients are SymPy expressions in the sizes. It compiles once those have values, from
    ``shape`` or from :meth:`Expression.subs`. If only a random operand gives an open leg its size,
    it stays an operand: pass any array of its shape.

    Parameters
    ----------
    over
        The random operands, or their names.
    noise, shape, sigma
        Of those, as for :func:`cumulant`.

    Examples
    --------
    >>> import invariantc as ic
    >>> S, Z = ic.Tensor(2, name="S"), ic.Tensor(2, name="Z")
    >>> i, j, k = ic.indices("i j k")
    >>> gram = ic.contract((S[i, k] + Z[i, k]) * (S[j, k] + Z[j, k]), out=(i, j))
    >>> ic.expectation(gram, over=Z)
    (S[a,b]*S[c,b] -> a,c) + n*(1 -> a,a)
    """
    terms = statistic_of(expr)
    given = [over] if isinstance(over, str) or not isinstance(over, Iterable) else over
    names = [each.name if isinstance(each, Tensor) else each for each in given]
    operands = list(operand_orders(terms))
    for name in names:
        if name not in operands:
            raise GraphError(f"over must name operands, of {operands}; got {name!r}.")
    model = SpikedModel([terms], shape, noise, False, sigma, [k for k in operands if k in names])
    # Zeros keep the other operands, and the sizes that they give to the axes.
    zeros = [
        Term(Fraction(0), tuple(f for f in term.factors if f.operand not in names), term.out)
        for term in terms
    ]
    sized = {
        axis
        for zero in zeros
        for axis, k in enumerate(zero.out)
        if any(k in f.labels for f in zero.factors)
    }
    if len(sized) < len(terms[0].out):
        zeros += [replace(term, coefficient=Fraction(0)) for term in terms]
    if isinstance(shape, Mapping) and shape.keys() >= set(operands):
        shapes = {
            name: symbolic_shape(shape[name], order)
            for name, order in operand_orders(terms).items()
        }
        for term in terms:
            label_sizes(term, shapes)
    return Expression([*_lettered(model.average(terms)), *zeros])


def wick(
    g: Observable, *, noise: Noises = "iid", sigma: Any = 1, shape: Shapes = None
) -> Expression:
    """The Wick-ordered invariant: ``g`` less its self-contractions in Gaussian noise.

    It is uncorrelated with everything of lower degree, and its mean on a signal plus noise is the
    value of ``g`` on the signal. The keywords are those of :func:`cumulant`.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.wick(ic.tetrahedron())
    T[a,b,c]*T[a,d,e]*T[f,b,e]*T[f,d,c] - 6*n*T[a,b,c]*T[a,b,c] + 3*n**4
    """
    terms = statistic_of(g)
    model = SpikedModel([terms], shape, noise, False, sigma, list(operand_orders(terms)))
    ensembles = {name: tensor.ensemble for name, tensor in model.tensors.items()}
    if any(each.cumulants or each.kind == "haar" for each in ensembles.values()):
        raise InvariantError("Wick ordering needs Gaussian noise.")
    symmetries = {name: each.unsigned_symmetry for name, each in ensembles.items()}
    ordered = collect(_lettered(model.average(terms, is_ordering=True)), symmetries).values()
    return Expression([*ordered, *(replace(term, coefficient=Fraction(0)) for term in terms)])


def _lettered(terms: Sequence[Term]) -> list[Term]:
    """The highest degree first, each with letters for labels."""
    by_degree = sorted(terms, key=lambda term: -len(term.factors))
    return [term.renamed(dict(zip(term.labels, fresh_labels()))) for term in by_degree]
