"""The multilinear arithmetic that models share, for any order.

The tensor is the operand ``T``, and the matrix of mode m is ``Um``, with a row for each index of
that mode and a column for each component.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from math import prod
from operator import mul
from typing import overload

import numpy as np

from invariantc.arrays import Floats, Slices
from invariantc.arrays.streamed import Alike, Data, Streamed, mapped
from invariantc.arrays.views import block_product, projected
from invariantc.graph.distinct import distinct
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context

Factors = Sequence[Floats | None] | Mapping[int, Floats]

_COMPONENT = Index("r")


def _indices(letter: str, order: int) -> list[Index]:
    return [Index(f"{letter}{mode}") for mode in range(order)]


def _matrix(mode: int) -> Tensor:
    return Tensor(2, name=f"U{mode}")


def unfolded(tensor: Floats, mode: int) -> Floats:
    """The matrix with a row for each slice of a mode."""
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def _by_mode(factors: Factors) -> dict[int, Floats]:
    pairs = factors.items() if isinstance(factors, Mapping) else enumerate(factors)
    return {mode: factor for mode, factor in pairs if factor is not None}


def named(factors: Factors) -> dict[str, Floats]:
    """Matrices by mode as operands, leaving out ``None``."""
    return {_matrix(mode).name: factor for mode, factor in _by_mode(factors).items()}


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
def gram(order: int, modes: int | tuple[int, ...], delete_diagonal: bool = False) -> Expression:
    """The unfolding with ``modes`` as rows, times its transpose.

    With ``delete_diagonal`` the sum is over distinct indices. No entry then meets itself, so
    independent noise adds no bias, whatever its variances and tails.
    """
    rows = (modes,) if isinstance(modes, int) else modes
    first, twins = _indices("i", order), _indices("j", order)
    second = [twins[mode] if mode in rows else first[mode] for mode in range(order)]
    out = [indices[mode] for indices in (first, second) for mode in rows]
    product = contract(Tensor(order)[first] * Tensor(order)[second], out)
    return distinct(product) if delete_diagonal else product


@cache
def gram_product(order: int, mode: int, delete_diagonal: bool = False) -> Expression:
    """The Gram matrix of a mode times the vector ``v``, for which it need not be formed."""
    first, twin = _indices("i", order), Index("j")
    second = [twin if k == mode else index for k, index in enumerate(first)]
    factors = Tensor(order)[first] * Tensor(order)[second] * Tensor(1, name="v")[twin]
    return (
        distinct(contract(factors, first[mode]))
        if delete_diagonal
        else contract(factors, first[mode])
    )


@cache
def unfolding_times(order: int, modes: tuple[int, ...]) -> Expression:
    """The unfolding with ``modes`` as columns, times the matrix ``V``, whose rows are those."""
    long = _indices("i", order)
    matrix = Tensor(len(modes) + 1, name="V")[*(long[mode] for mode in modes), _COMPONENT]
    rows = [index for mode, index in enumerate(long) if mode not in modes]
    return contract(Tensor(order)[long] * matrix, [*rows, _COMPONENT])


@cache
def gram_times(order: int, modes: tuple[int, ...]) -> Expression:
    """The Gram matrix of these modes times the matrix ``V``, for which it need not be formed."""
    first, twins = _indices("i", order), _indices("j", order)
    second = [twins[mode] if mode in modes else first[mode] for mode in range(order)]
    matrix = Tensor(len(modes) + 1, name="V")[*(twins[mode] for mode in modes), _COMPONENT]
    out = [*(first[mode] for mode in modes), _COMPONENT]
    return contract(Tensor(order)[first] * Tensor(order)[second] * matrix, out)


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


@overload
def multiplied(
    tensor: Floats, factors: Factors, context: Context, title: str, expand: bool = False
) -> Floats: ...
@overload
def multiplied(tensor: Data, factors: Factors, context: Context, title: str) -> Data: ...
def multiplied(
    tensor: Data, factors: Factors, context: Context, title: str, expand: bool = False
) -> Data:
    """The value of :func:`mode_products`, in the modes that have a matrix.

    That of a streamed tensor is streamed too, unless it is a core or there is room for it.
    """
    matrices = _by_mode(factors)
    if not matrices:
        return tensor
    if isinstance(tensor, Streamed):
        origin, bases = tensor.origin or tensor, dict(tensor.bases)
        bases |= {k: bases[k] @ own if k in bases else own for k, own in matrices.items()}
        if len(bases) < origin.ndim and not _fits(origin, bases):
            source = projected(origin.source, bases, origin.scan_bytes)
            return Streamed(source, origin.limit, origin, bases)
        tensor, matrices = origin, bases
    products = mode_products(tensor.ndim, tuple(sorted(matrices)), expand)
    result: Floats = context.evaluate(title, products, T=tensor, **named(matrices))
    return result


def _fits(tensor: Streamed, bases: Mapping[int, Floats]) -> bool:
    """A projection nearly as large as a tensor on a cluster would be that tensor gathered."""
    sizes = (bases[k].shape[1] if k in bases else size for k, size in enumerate(tensor.shape))
    return prod(sizes) <= min(tensor.room, tensor.size // 4)


def residual_of(
    tensor: Alike, core: Floats, factors: Sequence[Floats], context: Context, title: str
) -> Alike:
    """The tensor less the core times these matrices. That of a streamed tensor is never formed."""
    if not isinstance(tensor, Streamed):
        fitted = multiplied(core, factors, context, title, expand=True)
        return np.subtract(tensor, fitted, out=fitted)
    matrices = list(factors)
    return mapped(lambda block, values: values - expanded_block(core, matrices, block), tensor)


def expanded_block(core: Floats, factors: Sequence[Floats], block: Slices) -> Floats:
    """A small block of the core times these matrices."""
    return block_product(core, {mode: factors[mode][cut] for mode, cut in enumerate(block)})


def summed_outer_products(factors: Sequence[Floats], context: Context) -> Floats:
    """The value of :func:`outer_sum`."""
    title = "sum of outer products"
    result: Floats = context.evaluate(title, outer_sum(len(factors)), **named(factors))
    return result


class DimensionTree:
    """A tensor bound to one program for several contractions with its factor matrices.

    What they share is computed once, and lasts until a matrix in it changes. That is the saving
    of a dimension tree. Matrices are told apart by identity, so none may be edited in place.
    """

    def __init__(
        self,
        tensor: Floats,
        expressions: Iterable[Expression],
        factors: Sequence[Floats | None],
        context: Context,
        title: str,
    ) -> None:
        members = list(expressions)
        used = {factor.name for each in members for term in each.terms for factor in term.factors}
        self._held = {name: matrix for name, matrix in named(factors).items() if name in used}
        operands = {"T": tensor, **self._held}
        program = context.compile(title, members, {k: v.shape for k, v in operands.items()})
        self.bound = program.bind(None, copy=False, **operands)

    def result(self, index: int, factors: Sequence[Floats | None]) -> Floats:
        """One of the contractions, with these matrices."""
        changed = {k: v for k, v in named(factors).items() if self._held.get(k, v) is not v}
        if changed:
            self._held |= changed
            self.bound.bind(None, **changed)
        result: Floats = self.bound.result(index)
        return result


class SweptTensor:
    """A streamed tensor times the matrices of all modes but one, for each mode in turn.

    A pass takes only as many of the newest matrices as leave a product that there is room for.
    That serves until the turn of the oldest of them.
    """

    def __init__(self, tensor: Streamed, context: Context, title: str) -> None:
        self._tensor, self._context, self._title = tensor, context, title
        self._taken: set[int] = set()
        self._product: Data = tensor

    def result(self, mode: int, factors: Sequence[Floats | None]) -> Data:
        """The product without this mode's matrix, which alone may change before the next call."""
        tensor, matrices = self._tensor, _by_mode(factors)
        others = [(mode - back) % tensor.ndim for back in range(1, tensor.ndim)]
        if mode in self._taken or not self._taken:
            newest: dict[int, Floats] = {}
            for other in others:
                newest[other] = matrices[other]
                if _fits(tensor, newest):
                    break
            self._product, self._taken = tensor, set(newest)  # the last product makes room first
            title = f"{self._title}, the pass before mode {mode}"
            self._product = multiplied(tensor, newest, self._context, title)
        rest = {other: matrices[other] for other in others if other not in self._taken}
        return multiplied(self._product, rest, self._context, f"{self._title}, mode {mode}")
