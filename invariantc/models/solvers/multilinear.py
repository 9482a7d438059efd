"""The multilinear arithmetic that models share, for any order.

The tensor is the operand ``T``, and the matrix of mode m is ``Um``, with a row for each index of
that mode and a column for each component.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from operator import mul

import numpy as np

from invariantc.graph.distinct import distinct
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.models.programs import Programs
from invariantc.runtime.arrays import Floats

_COMPONENT = Index("r")


def _indices(letter: str, order: int) -> list[Index]:
    return [Index(f"{letter}{mode}") for mode in range(order)]


def _matrix(mode: int) -> Tensor:
    return Tensor(2, name=f"U{mode}")


def unfolded(tensor: Floats, mode: int) -> Floats:
    """The matrix with a row for each slice of a mode."""
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def named(factors: Sequence[Floats | None] | Mapping[int, Floats]) -> dict[str, Floats]:
    """Matrices by mode as operands, leaving out ``None``."""
    pairs = factors.items() if isinstance(factors, Mapping) else enumerate(factors)
    return {_matrix(mode).name: factor for mode, factor in pairs if factor is not None}


@cache
def mode_products(order: int, modes: tuple[int, ...], expand: bool = False) -> Expression:
    """The tensor times the transposed matrices of ``modes``; with ``expand``, times the matrices.

    Examples
    --------
    >>> mode_products(3, (0, 2))
    (T[i0,i1,i2]*U0[i0,r0]*U2[i2,r2] -> r0,i1,r2)
    """
    long, short = _indices("i", order), _indices("r", order)
    mixed = [short[mode] if mode in modes else long[mode] for mode in range(order)]
    given, out = (mixed, long) if expand else (long, mixed)
    matrices = (_matrix(mode)[long[mode], short[mode]] for mode in modes)
    return contract(reduce(mul, matrices, Tensor(order)[given]), out)


@cache
def gram(order: int, modes: int | tuple[int, ...], hollow: bool = False) -> Expression:
    """The unfolding with ``modes`` as rows, times its transpose.

    ``hollow`` sums over distinct indices, which for one mode deletes the diagonal. No entry then
    meets itself, so independent noise adds no bias, whatever its variances and tails.
    """
    rows = (modes,) if isinstance(modes, int) else modes
    first, twins = _indices("i", order), _indices("j", order)
    second = [twins[mode] if mode in rows else first[mode] for mode in range(order)]
    out = [indices[mode] for indices in (first, second) for mode in rows]
    product = contract(Tensor(order)[first] * Tensor(order)[second], out)
    return distinct(product) if hollow else product


@cache
def gram_product(order: int, mode: int, hollow: bool = False) -> Expression:
    """The Gram matrix of a mode times the vector ``v``, for which it need not be formed."""
    first, twin = _indices("i", order), Index("j")
    second = [twin if k == mode else index for k, index in enumerate(first)]
    factors = Tensor(order)[first] * Tensor(order)[second] * Tensor(1, name="v")[twin]
    return distinct(contract(factors, first[mode])) if hollow else contract(factors, first[mode])


@cache
def fibre_energies(order: int, mode: int) -> Expression:
    """The sum of squares along one mode."""
    long = _indices("i", order)
    return contract(Tensor(order)[long] * Tensor(order)[long], long[:mode] + long[mode + 1 :])


@cache
def slice_products(order: int) -> Expression:
    """The inner product of each slice of ``T`` with each slice of ``S``, along mode 0."""
    first, *rest = _indices("i", order)
    product = Tensor(order)[first, *rest] * Tensor(order, name="S")[_COMPONENT, *rest]
    return contract(product, (first, _COMPONENT))


@cache
def mttkrp(order: int, mode: int) -> Expression:
    """The tensor contracted, column by column, with the matrices of all modes but one.

    Examples
    --------
    >>> mttkrp(3, 1)
    (T[i0,i1,i2]*U0[i0,r]*U2[i2,r] -> i1,r)
    """
    long = _indices("i", order)
    others = (_matrix(k)[long[k], _COMPONENT] for k in range(order) if k != mode)
    return contract(reduce(mul, others, Tensor(order)[long]), (long[mode], _COMPONENT))


@cache
def outer_sum(order: int) -> Expression:
    """The sum over components of the outer product of their columns."""
    long = _indices("i", order)
    return contract(reduce(mul, (_matrix(k)[long[k], _COMPONENT] for k in range(order))), long)


def multiplied(
    tensor: Floats,
    factors: Sequence[Floats | None] | Mapping[int, Floats],
    programs: Programs,
    title: str,
    expand: bool = False,
) -> Floats:
    """The value of :func:`mode_products`, in the modes that have a matrix."""
    matrices = named(factors)
    modes = tuple(mode for mode in range(tensor.ndim) if _matrix(mode).name in matrices)
    if not modes:
        return tensor
    products = mode_products(tensor.ndim, modes, expand)
    result: Floats = programs.evaluate(title, products, T=tensor, **matrices)
    return result


def summed_outer_products(factors: Sequence[Floats], programs: Programs) -> Floats:
    """The value of :func:`outer_sum`."""
    title = "sum of outer products"
    result: Floats = programs.evaluate(title, outer_sum(len(factors)), **named(factors))
    return result


class HeldTensor:
    """A tensor bound to one program for several contractions with its factor matrices.

    What they share is computed once, and lasts until a matrix in it changes. That is the saving
    of a dimension tree. Matrices are told apart by identity, so none may be edited in place.
    """

    def __init__(
        self,
        tensor: Floats,
        expressions: Iterable[Expression],
        factors: Sequence[Floats | None],
        programs: Programs,
        title: str,
    ) -> None:
        members = list(expressions)
        used = {factor.name for each in members for term in each.terms for factor in term.factors}
        self._held = {name: matrix for name, matrix in named(factors).items() if name in used}
        operands = {"T": tensor, **self._held}
        program = programs.compile(title, members, {k: v.shape for k, v in operands.items()})
        self.bound = program.bind(None, copy=False, **operands)

    def result(self, index: int, factors: Sequence[Floats | None]) -> Floats:
        """One of the contractions, with these matrices."""
        changed = {k: v for k, v in named(factors).items() if self._held.get(k, v) is not v}
        if changed:
            self._held |= changed
            self.bound.bind(None, **changed)
        result: Floats = self.bound.result(index)
        return result
