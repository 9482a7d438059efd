"""The multilinear arithmetic that solvers share, for any order.

The tensor is the operand ``T``, and the matrix of mode m is ``Um``, with a row for each index of
that mode and a column for each component.
"""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from math import prod
from operator import mul
from typing import overload

import numpy as np

from invariantc.arrays import Alike, Floats, Slices, TensorLike, is_streamed, source_of, whole
from invariantc.arrays.views import block_product, projected
from invariantc.graph.distinct import distinct
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.runtime.program import Precision

Factors = Sequence[Floats | None] | Mapping[int, Floats]

_COMPONENT = Index("r")
_WORTH_SINGLE = 2**19  # entries; a smaller tensor stays in cache, and its products are brief


def _indices(letter: str, order: int) -> list[Index]:
    return [Index(f"{letter}{mode}") for mode in range(order)]


@cache
def _matrix(mode: int) -> Tensor:
    return Tensor(2, name=f"U{mode}")


def unfolded(tensor: Floats, mode: int) -> Floats:
    """The matrix with a row for each slice of a mode."""
    size = tensor.shape[mode]
    return tensor.reshape(prod(tensor.shape[:mode]), size, -1).swapaxes(0, 1).reshape(size, -1)


def folded(matrix: Floats, mode: int, shape: Sequence[int]) -> Floats:
    """The tensor of this shape that has this unfolding."""
    return matrix.reshape(len(matrix), prod(shape[:mode]), -1).swapaxes(0, 1).reshape(shape)


def by_mode(factors: Factors) -> dict[int, Floats]:
    """The matrices that are given."""
    pairs = factors.items() if isinstance(factors, Mapping) else enumerate(factors)
    return {mode: factor for mode, factor in pairs if factor is not None}


def named(factors: Factors) -> dict[str, Floats]:
    """Matrices by mode as operands, leaving out ``None``."""
    return {_matrix(mode).name: factor for mode, factor in by_mode(factors).items()}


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


def mttkrp(order: int, mode: int) -> Expression:
    """The matricised tensor times the Khatri-Rao product of all the other modes' matrices.

    Examples
    --------
    >>> mttkrp(3, 1)
    (T[i0,i1,i2]*U0[i0,r]*U2[i2,r] -> i1,r)
    """
    return partial_mttkrp(order, tuple(k for k in range(order) if k != mode))


@cache
def partial_mttkrp(order: int, modes: tuple[int, ...], done: int | None = None) -> Expression:
    """The tensor contracted, column by column, with the matrices of these modes.

    If that is ``done`` for one mode, ``T`` lacks the mode and has a last one for the columns.
    """
    long = dict(enumerate(_indices("i", order)))
    given = long.values() if done is None else [*(long[k] for k in long if k != done), _COMPONENT]
    matrices = (_matrix(k)[long[k], _COMPONENT] for k in modes)
    out = [*(long[k] for k in long if k != done and k not in modes), _COMPONENT]
    return contract(reduce(mul, matrices, Tensor(order)[*given]), out)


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
def multiplied(
    tensor: TensorLike, factors: Factors, context: Context, title: str
) -> TensorLike: ...
def multiplied(
    tensor: TensorLike, factors: Factors, context: Context, title: str, expand: bool = False
) -> TensorLike:
    """The value of :func:`mode_products`, in the modes that have a matrix.

    That of a streamed tensor is streamed too, unless it is a core or there is room for it.
    """
    if not (matrices := by_mode(factors)):
        return tensor
    if is_streamed(tensor):
        tensor, known = source_of(tensor).projection or (source_of(tensor), {})
        matrices = {**known, **{k: known[k] @ m if k in known else m for k, m in matrices.items()}}
        if len(matrices) < tensor.ndim and not has_room(tensor.shape, matrices, context):
            return projected(tensor, matrices, context.scan_bytes)
    products = mode_products(tensor.ndim, tuple(sorted(matrices)), expand)
    operands = {"T": tensor, **named(matrices)}
    if isinstance(tensor, np.ndarray):  # which its driver has checked
        shapes = {name: each.shape for name, each in operands.items()}
        return context.compile(title, products, shapes).run(operands)[0]
    result: Floats = context.evaluate(title, products, **operands)
    return result


def rough_precision(tensor: TensorLike, context: Context) -> Precision:
    """For work that needs few digits: single, for a large array with room for a copy."""
    source = source_of(tensor)
    is_array = not (source.is_lazy or source.is_sparse) and context.can_copy(source.shape)
    return "single" if is_array and source.size >= _WORTH_SINGLE else "double"


def has_room(shape: Sequence[int], bases: Mapping[int, Floats], context: Context) -> bool:
    """For a projection of a streamed tensor. One nearly as large would be the tensor gathered."""
    sizes = (bases[k].shape[1] if k in bases else size for k, size in enumerate(shape))
    return prod(sizes) <= largest_core(shape, context)


def largest_core(shape: Sequence[int], context: Context) -> int:
    """The most entries that are held of a projection of a streamed tensor."""
    return min(context.room, prod(shape) // 4)


def residual_of(tensor: Alike, core: Floats, factors: Sequence[Floats], context: Context) -> Alike:
    """The tensor less the core times these matrices. That of a source is never formed."""
    if isinstance(tensor, np.ndarray):
        fitted = expanded_block(core, factors, whole(tensor.shape))
        return np.subtract(tensor, fitted, out=fitted)
    matrices = list(factors)
    return context.map_blocks(lambda b, values: values - expanded_block(core, matrices, b), tensor)


def expanded_block(core: Floats, factors: Sequence[Floats], block: Slices) -> Floats:
    """A block of the core times these matrices, in C order."""
    return block_product(core, {mode: factors[mode][cut] for mode, cut in enumerate(block)})


def outer_block(factors: Sequence[Floats], block: Slices) -> Floats:
    """A block of the sum of the columns' outer products, in C order."""
    rows = [factor[cut] for factor, cut in zip(factors, block)]
    shape, rank = [len(each) for each in rows], rows[0].shape[1]
    middle = min(range(1, len(rows)), key=lambda k: prod(shape[:k]) + prod(shape[k:]))
    left, right = (
        reduce(lambda a, b: (a[:, np.newaxis] * b).reshape(len(a) * len(b), rank), half)
        for half in (rows[:middle], rows[middle:])
    )
    return (left @ right.T).reshape(shape)


def summed_outer_products(factors: Sequence[Floats], context: Context) -> Floats:
    """The value of :func:`outer_sum`."""
    title = "sum of outer products"
    result: Floats = context.evaluate(title, outer_sum(len(factors)), **named(factors))
    return result


def outer_residual(tensor: Alike, factors: Sequence[Floats], context: Context) -> Alike:
    """The tensor less the sum of the columns' outer products. That of a source is never formed."""
    if isinstance(tensor, np.ndarray):
        fitted = outer_block(factors, whole(tensor.shape))
        return np.subtract(tensor, fitted, out=fitted)
    return tensor.less(np.ones(factors[0].shape[1]), factors, context.scan_bytes)


def only_observed(residual: Alike, observed: TensorLike | None, context: Context) -> Alike:
    """A residual, which it may write to, with zeros where nothing was ``observed``."""
    if observed is None:
        return residual
    if isinstance(residual, np.ndarray):
        return np.multiply(residual, source_of(observed).to_array(), out=residual)
    others = [source_of(observed)]
    masked = residual.map_blocks(lambda _, v, seen: v * seen, context.scan_bytes, others)
    return masked.with_attributes(deflation=None)
