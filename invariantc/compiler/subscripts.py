"""The arguments of ``numpy.einsum``, as a contraction without ellipses or broadcasting."""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from math import prod
from typing import Any, NamedTuple

from opt_einsum.parser import convert_interleaved_input, parse_einsum_input

from invariantc.errors import GraphError, ShapeError
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term

Shape = tuple[int, ...]


class Contraction(NamedTuple):
    """A term in the operands that have an index of a size other than 1.

    Attributes
    ----------
    operands
        By its name in the term, an operand's place among the arguments, and its shape there.
    scalars
        The places of the others.
    shape, terms
        Of the result, and the number of products that each of its entries adds up.
    """

    term: Term
    operands: dict[str, tuple[int, Shape]]
    scalars: tuple[int, ...]
    shape: Shape
    terms: int


def split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts as text, and the operands, from either form of the call."""
    if len(arguments) < 2:
        raise GraphError("einsum needs subscripts and at least one operand.")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    try:
        text, operands = convert_interleaved_input(list(arguments))
    except (TypeError, KeyError) as error:
        raise GraphError(
            "after each operand, give a list of whole numbers or Ellipsis; the output's may "
            "follow, with indices that the operands have."
        ) from error
    return text, operands


def contraction(
    text: str, shapes: Sequence[Shape], identities: Sequence[Hashable], orders: Sequence[Shape] = ()
) -> Contraction:
    """Operands that have one identity, and so the same entries, get one name.

    With ``orders``, the term has each operand's axes in that order.
    """
    try:
        inputs, output, _ = parse_einsum_input([text, *shapes], shapes=True)
    except ValueError as error:
        raise GraphError(f"cannot read the subscripts {text!r}: {error}") from error
    sizes: dict[str, int] = {}
    for place, (labels, shape) in enumerate(zip(inputs.split(","), shapes)):
        if len(labels) != len(shape):
            raise ShapeError(f"operand {place} has the shape {shape}, but {len(labels)} indices.")
        for label, size in zip(labels, shape):
            known = sizes.get(label, 1)
            if size != shape[labels.index(label)] or (size != known and 1 not in (size, known)):
                name = f"index {label!r}" if label in text else "an axis of the ellipsis"
                raise ShapeError(
                    f"{name} has the size {size} in operand {place}, but also {known}."
                )
            sizes[label] = known if size == 1 else size
    if len(set(output)) < len(output):
        raise GraphError(f"the output of {text!r} repeats an index.")
    if any(label not in text and label not in output for label in sizes):
        raise GraphError(f"the output of {text!r} needs an ellipsis too.")

    names: dict[Hashable, str] = {}
    operands, factors, scalars = {}, [], []
    for place, (labels, shape) in enumerate(zip(inputs.split(","), shapes)):
        axes = orders[place] if orders else range(len(shape))
        if kept := [(labels[axis], shape[axis]) for axis in axes if shape[axis] != 1]:
            name = names.setdefault(identities[place], f"operand{place}")
            operands[name] = place, tuple(size for _, size in kept)
            factors.append(Factor(name, tuple(label for label, _ in kept)))
        else:
            scalars.append(place)
    term = Term(Fraction(1), tuple(factors), tuple(k for k in output if sizes[k] != 1))
    summed = prod(size for label, size in sizes.items() if label not in output)
    return Contraction(term, operands, tuple(scalars), tuple(sizes[k] for k in output), summed)
