"""Derivatives of contractions: remove a vertex."""

from fractions import Fraction

from invariantc.errors import GraphError
from invariantc.graph.dsl import Factor, Tensor
from invariantc.graph.expression import Algebraic, Expression, Term, operand_orders, terms_of
from invariantc.graph.notation import STAR, fresh_labels


def gradient(g: Algebraic, by: Tensor | str | None = None) -> Expression:
    """The derivative by each entry of the tensor, as an expression to evaluate or compile.

    Its axes are the open legs of ``g``, if any, and then the tensor's modes. Entries count as
    independent: for the derivative among symmetric tensors, symmetrise the result. So do a complex
    entry and its conjugate (the Wirtinger derivative), and ``by`` may be ``T.conj()``.

    Parameters
    ----------
    by
        The operand or its name, where there are several.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.gradient(ic.tetrahedron())
    4*(T[a,d,e]*T[f,b,e]*T[f,d,c] -> a,b,c)
    """
    terms = terms_of(g)
    orders = operand_orders(terms)
    name = by.name if isinstance(by, Tensor) else by
    if name is None and len(orders) == 1:
        [name] = orders
    if not isinstance(name, str) or name not in orders:
        raise GraphError(f"by must be one of the operands {list(orders)}; got {name!r}.")

    varied = name + STAR * (isinstance(by, Tensor) and by.is_conjugate)
    derivatives, shapes = [], []
    for term in terms:
        for position, removed in enumerate(term.factors):
            if removed.name == varied:
                rest = term.factors[:position] + term.factors[position + 1 :]
                derivatives.append(Term(term.coefficient, rest, term.out + removed.labels))
        # A term of coefficient zero keeps every operand, and the size of an axis that has lost its
        # only factor, as a loop's does.
        modes = tuple(label for label, _ in zip(fresh_labels(term.labels), range(orders[name])))
        shapes.append(Term(Fraction(0), (*term.factors, Factor(name, modes)), term.out + modes))
    return Expression(derivatives + shapes)
