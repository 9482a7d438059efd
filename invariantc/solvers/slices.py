"""Sums over the slices of every mode, slices scaled one by one, and lists of entries."""

import math
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Alike, Floats, Slices, TensorLike, energy_of, positions, source_of
from invariantc.arrays.blocks import add_by_slice
from invariantc.arrays.source import Compute
from invariantc.arrays.tiles import Scanned
from invariantc.runtime.context import Context


class SliceTotals(NamedTuple):
    """Of a function of the entries: by mode the sum in each slice, its largest value, and the sum
    of its squares if that was asked for."""

    sums: list[Floats]
    largest: float
    squares: float

    def merged(self, other: "SliceTotals") -> "SliceTotals":
        sums = [own + theirs for own, theirs in zip(self.sums, other.sums)]
        return SliceTotals(sums, max(self.largest, other.largest), self.squares + other.squares)


def slice_totals(
    function: Compute, tensor: TensorLike, context: Context, with_squares: bool = False
) -> SliceTotals:
    """In one pass. For a sparse tensor, ``function(block, entries)`` must be zero at zero."""
    shape = tensor.shape

    def summarise(parts: Iterable[Scanned]) -> SliceTotals:
        sums: list[Floats] = [np.zeros(size) for size in shape]
        largest, squares = -math.inf, 0.0
        for block, [values] in parts:
            results = function(block, values)
            largest = max(largest, float(results.max()))
            squares += energy_of(results) if with_squares else 0
            add_by_slice(sums, block, results)
        return SliceTotals(sums, largest, squares)

    return context.scan(summarise, SliceTotals.merged, tensor)


def slice_means(
    function: Compute, tensor: TensorLike, context: Context
) -> tuple[list[Floats], float]:
    """The mean of the function in each slice, and its largest value."""
    sums, largest, _ = slice_totals(function, tensor, context)
    return [total * (len(total) / tensor.size) for total in sums], largest


def slice_energies(tensor: TensorLike, context: Context) -> list[Floats]:
    """By mode, the sum of squares of each slice."""
    return slice_totals(lambda _, values: np.square(values), tensor, context).sums


def scaled(tensor: Alike, factors: Mapping[int, Floats], context: Context) -> Alike:
    """With each slice of these modes times a factor of its own."""
    return context.map_blocks(partial(scaled_block, dict(factors)), tensor) if factors else tensor


def scaled_block(factors: Mapping[int, Floats], block: Slices, values: Floats) -> Floats:
    """The same for the entries of one block."""
    index = positions(block)
    first, *others = (factors[k][index[k]] for k in factors)
    result: Floats = values * first
    if others:
        result *= reduce(np.multiply, others)
    return result


def nonzero_entries(
    tensor: TensorLike, context: Context, where: TensorLike | None = None
) -> tuple[NDArray[np.intp], Floats]:
    """A row of indices for each, and their values; or for those at which ``where`` is not zero."""
    Part = tuple[NDArray[np.intp], Floats]
    marks = source_of(tensor if where is None else where)

    def found(block: Slices, own: Floats, values: Floats) -> list[Part]:
        at = np.nonzero(own)
        columns = [np.broadcast_to(index, own.shape)[at] for index in positions(block)]
        return [(np.column_stack(columns).astype(np.intp), values[at])]

    if marks.layout:
        count = context.map_reduce(lambda _, values: int(np.count_nonzero(values)), marks, 0)
        what = f"holding {count:,} entries that are not zero"
        context.check_room(count * (tensor.ndim + 1) // 2, what, "fit by least squares")
    parts = context.map_reduce(found, marks, list[Part](), others=[source_of(tensor)])
    indices, values = zip((np.zeros((0, tensor.ndim), np.intp), np.zeros(0)), *parts)
    return np.vstack(indices), np.concatenate(values)
