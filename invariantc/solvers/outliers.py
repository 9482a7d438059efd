"""Entries of heavy-tailed noise that are large enough to pass for components."""

import operator
from collections.abc import Iterable
from functools import partial
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Alike, Floats, Slices, Source, source_of, whole
from invariantc.arrays.blocks import cover, strip
from invariantc.arrays.tiles import Scanned
from invariantc.arrays.views import window
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import fibre_energies

Places = NDArray[np.intp]
"""A row of indices for each mode."""

_ISOLATED = 1.5  # times the norm of the rest of a fibre: it then holds over two thirds of it
_GAUSSIAN_REACH = 6  # times the root mean square, which Gaussian noise passes twice in 10⁹ entries


def capped_outliers(tensor: Alike, context: Context) -> Alike:
    """With each isolated entry capped: one far above the rest of every fibre through it, in norm.

    Deleting diagonals protects a start from such entries, but least squares would walk from there
    to them. A signal that is spread out in any one mode has none. Few entries are isolated in even
    one fibre, so only the fibres through those are summed.

    Examples
    --------
    >>> capped_outliers(np.array([[100.0, 2.0], [1.0, 2.0]]), Context())
    array([[3., 2.],
           [1., 2.]])
    """
    # Fibres are summed with their entries clipped, so that two outliers cannot hide each other.
    bound = _GAUSSIAN_REACH * sqrt(context.energy(tensor) / tensor.size)
    places = _suspects(source_of(tensor), bound, context)
    if not places.size:
        return tensor

    def summarise(parts: Iterable[Scanned]) -> Floats:
        totals = np.zeros(places.shape)
        for block, [values] in parts:
            squares = np.square(values.clip(-bound, bound))
            offsets, is_inside = _located(places, block)
            for mode in range(values.ndim):
                own = np.delete(is_inside, mode, axis=0).all(axis=0)
                fibres = tuple(np.delete(offsets[:, own], mode, axis=0))
                totals[mode, own] += squares.sum(mode)[fibres]
        return totals

    largest = context.scan(summarise, operator.add, tensor).max(axis=0)

    def compute(block: Slices, values: Floats) -> Floats:
        offsets, is_inside = _located(places, block)
        if (own := is_inside.all(axis=0)).any():
            values, spots = values.copy(), tuple(offsets[:, own])
            values[spots] = _capped(values[spots], largest[own], bound)
        return values

    return context.map_blocks(compute, tensor)


def _capped(values: Floats, energies: Floats, bound: float) -> Floats:
    """Given the energy of the largest fibre through each."""
    caps = values.clip(-bound, bound)
    np.subtract(energies, np.square(caps, out=caps), out=caps)
    np.sqrt(caps.clip(0, out=caps), out=caps)
    caps *= _ISOLATED
    return np.clip(values, -caps, caps, out=caps)


def _has_none(array: Floats, bound: float) -> bool:
    """Whether even the largest entry would not be isolated in the weakest of the last fibres."""
    if array.shape[-1] < _GAUSSIAN_REACH**2 or (peak := max(array.max(), -array.min())) > bound:
        return False
    return bool(peak**2 <= _ISOLATED**2 * (np.vecdot(array, array).min() - peak**2))


def _suspects(tensor: Source, bound: float, context: Context) -> Places:
    """The entries that are isolated in their fibre along the longest mode."""
    mode, found = int(np.argmax(tensor.shape)), np.zeros((tensor.ndim, 0), np.intp)
    none, most = found, context.room // tensor.ndim

    def joined(first: Places, second: Places) -> Places:
        return np.hstack([first, second])[:, : most + 1] if second.size else first

    if tensor.is_native and not tensor.is_sparse and _has_none(tensor.to_array(), bound):
        return none
    clipped = context.map_blocks(lambda _, values: values.clip(-bound, bound), tensor)
    tile = strip(tensor.shape, tensor.best_layout().chunk, [mode], context.room)
    for region in cover(whole(tensor.shape), tile):
        energies = fibre_energies(tensor.ndim, mode)
        sums = context.evaluate("energy of each fibre", energies, T=window(clipped, region))
        measure = partial(_isolated, mode, sums, bound)
        own = context.map_reduce(measure, window(tensor, region), none, joined)
        found = joined(found, own + [[cut.start] for cut in region])
        if found.shape[1] > most:
            advice = "give a rank and heavy_tails=False"
            context.check_room(2 * found.size, f"capping over {most:,} isolated entries", advice)
    return found


def _isolated(mode: int, sums: Floats, bound: float, block: Slices, values: Floats) -> Places:
    energies = np.expand_dims(sums[block[:mode] + block[mode + 1 :]], mode)
    offsets = np.argwhere(_capped(values, energies, bound) != values)
    places: Places = (offsets + [cut.start for cut in block]).T
    return places


def _located(places: Places, block: Slices) -> tuple[Places, NDArray[np.bool_]]:
    """The places from the block's corner, and along which modes they are within it."""
    offsets = places - [[cut.start] for cut in block]
    return offsets, (offsets >= 0) & (places < [[cut.stop] for cut in block])
