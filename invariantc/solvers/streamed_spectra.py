"""The leading singular values and vectors of a streamed tensor's unfoldings.

They come from the Gram matrix of an unfolding's shorter side, or if there is no room for that,
from products with it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from invariantc.arrays import Floats, Source, TensorLike
from invariantc.arrays.tiles import Scanned
from invariantc.runtime.context import Context
from invariantc.solvers.eigenpairs import completed, leading_eigenpairs, lobpcg_eigenpairs
from invariantc.solvers.multilinear import gram, gram_times, unfolding_times
from invariantc.solvers.slices import slice_energies

Side = tuple[int, ...]
"""The modes that make the rows of an unfolding."""

_WORTH_A_QR = 1e-5  # of the top singular value; a Gram matrix leaves six digits of those there
_ROUGH_RISE, _FINE_RISE = 2e-3, 1e-9  # of an eigenvalue in a step: for three digits, or for nine
_GUARD_VECTORS = 2  # of LOBPCG, so that the last wanted value need not stand apart from the next
_FEWEST_VALUES = 8  # that are sought even where each product takes many passes
_ADVICE = "lower the rank"


class Spectrum(NamedTuple):
    """Singular values in falling order, and what gives that many of their left vectors."""

    values: Floats
    vectors: Callable[[int], Floats]


def _side(
    tensor: TensorLike, mode: int, context: Context, delete_diagonal: bool
) -> tuple[Side, int]:
    size = tensor.shape[mode]
    if delete_diagonal or size < tensor.size // size or size**2 <= min(context.room, tensor.size):
        return (mode,), size
    return tuple(k for k in range(tensor.ndim) if k != mode), tensor.size // size


def most_values(
    tensor: TensorLike, mode: int, context: Context, delete_diagonal: bool = False
) -> int:
    """How many singular values of a mode there is room to find."""
    _, length = _side(tensor, mode, context, delete_diagonal)
    if length**2 <= context.room:
        return length
    # A product takes two passes if there is room for its half-way point, and otherwise many.
    quick = max(context.room // tensor.shape[mode], _FEWEST_VALUES)
    return min(min(2 * context.room // length, length) // 3, quick)


def streamed_spectra(
    tensor: Source,
    counts: Mapping[int, int],
    context: Context,
    delete_diagonal: bool = False,
    rough: bool = False,
    is_start: bool = False,
) -> dict[int, Spectrum]:
    """So many values of each of these modes. Gram matrices share their passes.

    Parameters
    ----------
    rough
        Stop iterating when the values have about three digits.
    is_start
        Spend no pass on values that are lost in the rounding of a Gram matrix.
    """
    sides = {mode: _side(tensor, mode, context, delete_diagonal) for mode in counts}
    lengths = dict(sides.values())  # the two modes of a matrix have the same shorter side
    widths = {side: max(counts[m] for m in counts if sides[m][0] == side) for side in lengths}
    pairs: dict[Side, tuple[Floats, Floats]] = {}
    while batch := _next_batch({k: v for k, v in lengths.items() if k not in pairs}, context.room):
        title = f"{'diagonal-deleted ' * delete_diagonal}Gram matrices of modes {_listed(batch)}"
        matrices = context.evaluate(title, [gram(tensor.ndim, side) for side in batch], T=tensor)
        for side in batch:
            matrix = matrices.pop(0).reshape(lengths[side], -1)
            if delete_diagonal:
                np.fill_diagonal(matrix, 0)
            pairs[side] = leading_eigenpairs(matrix, widths[side])
        del matrix

    spectra = {}
    for side, length in lengths.items():
        modes = [mode for mode in counts if sides[mode][0] == side]
        if is_iterated := side not in pairs:
            count, most = widths[side], most_values(tensor, modes[0], context, delete_diagonal)
            needed = length**2 if 3 * count > length else 3 * count * length // 2
            context.check_room(needed, f"{count} directions of mode {modes[0]}", _ADVICE)
            width, tol = (
                max(min(count + _GUARD_VECTORS, most), count),
                _ROUGH_RISE if rough else _FINE_RISE,
            )
            times = _gram_operator(tensor, side, context, delete_diagonal)
            pairs[side] = lobpcg_eigenpairs(times, length, count, width, tol)
        squares, vectors = pairs.pop(side)
        values = np.sqrt(np.maximum(squares, 0))
        if not (delete_diagonal or is_start) and values[-1] <= _WORTH_A_QR * values[0]:
            within = vectors if is_iterated else None
            del vectors
            values, vectors = _unsquared(tensor, side, len(values), within, context)
        for mode in modes:
            own = np.pad(values[: counts[mode]], (0, max(counts[mode] - len(values), 0)))
            spectra[mode] = Spectrum(own, partial(_left, tensor, mode, side, vectors, context))
    return {mode: spectra[mode] for mode in counts}


def _listed(sides: Iterable[Side]) -> str:
    return ", ".join("×".join(map(str, side)) for side in sides)


def _next_batch(lengths: Mapping[Side, int], room: int) -> list[Side]:
    batch, left = [], room
    for side, length in lengths.items():
        if length**2 <= left:
            batch.append(side)
            left -= length**2
    return batch


def _gram_operator(
    tensor: Source, side: Side, context: Context, delete_diagonal: bool
) -> Callable[[Floats], Floats]:
    shape = [tensor.shape[mode] for mode in side]
    title = f"products with the Gram matrix of modes {_listed([side])}"
    diagonal = slice_energies(tensor, context)[side[0]][:, np.newaxis] if delete_diagonal else None

    def times(columns: Floats) -> Floats:
        given = columns.reshape(*shape, -1)
        product: Floats = context.evaluate(title, gram_times(tensor.ndim, side), T=tensor, V=given)
        product = product.reshape(columns.shape)
        return product if diagonal is None else product - diagonal * columns

    return times


def _unsquared(
    tensor: Source, side: Side, count: int, within: Floats | None, context: Context
) -> tuple[Floats, Floats]:
    """From a QR decomposition that is updated tile by tile, perhaps ``within`` some columns."""
    length = prod(tensor.shape[mode] for mode in side)

    def summarise(parts: Iterable[Scanned]) -> Floats:
        triangle = np.zeros((0, length if within is None else within.shape[1]))
        for _, [values] in parts:
            rows = np.moveaxis(values, side, range(-len(side), 0)).reshape(-1, length)
            triangle = _stacked(triangle, rows if within is None else rows @ within)
            del rows, values
        return triangle

    triangle = tensor.scan_fibres(side, summarise, _stacked, context.room, context.scan_bytes)
    _, values, turn = np.linalg.svd(triangle, full_matrices=False)
    vectors = np.ascontiguousarray(turn[:count].T)
    return values, vectors if within is None else within @ vectors


def _stacked(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


def _left(
    tensor: Source, mode: int, side: Sequence[int], own: Floats, context: Context, count: int
) -> Floats:
    """The left vectors, given those of the side."""
    vectors = np.ascontiguousarray(own[:, :count])
    if side != (mode,) and count:
        context.check_room(
            count * tensor.shape[mode], f"{count} directions of mode {mode}", _ADVICE
        )
        right = vectors.reshape(*(tensor.shape[k] for k in side), -1)
        expression = unfolding_times(tensor.ndim, tuple(side))
        product = context.evaluate(f"left vectors of mode {mode}", expression, T=tensor, V=right)
        vectors = np.linalg.svd(product, full_matrices=False)[0]
    return completed(vectors, count) if count else np.zeros((tensor.shape[mode], 0))
