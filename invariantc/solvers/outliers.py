"""Entries of heavy-tailed noise that are large enough to pass for components."""

import operator
from collections.abc import Iterable
from functools import partial
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, Slices, energy_of
from invariantc.arrays.conversion import cover, whole
from invariantc.arrays.derived import entrywise
from invariantc.arrays.scans import Scanned, scan
from invariantc.arrays.streamed import Alike, Data, Streamed, mapped, summed
from invariantc.arrays.views import strip, window
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import fibre_energies

Places = NDArray[np.intp]
"""A row of indices for each mode."""

_TOWERING = 1.5
_FAR_OUT = 6  # times the root mean square


def capped_outliers(tensor: Alike, context: Context) -> Alike:
    """A copy in which no entry towers over the rest of every fibre through it, in norm.

    Deleting diagonals protects a start from such entries, but least squares would walk from there
    to them. A signal that is spread out in any one mode has none.

    Examples
    --------
    >>> capped_outliers(np.array([[100.0, 2.0], [1.0, 2.0]]), Context())
    array([[3., 2.],
           [1., 2.]])
    """
    # Two outliers in one fibre must not vouch for each other.
    far_out = _FAR_OUT * sqrt(energy_of(tensor) / tensor.size)
    if isinstance(tensor, Streamed):
        return _streamed(tensor, far_out, context)
    sums = [fibre_energies(tensor.ndim, mode) for mode in range(tensor.ndim)]
    usual, largest = tensor.clip(-far_out, far_out), np.zeros(tensor.shape)
    for mode, energies in enumerate(context.evaluate("energy of each fibre", sums, T=usual)):
        np.maximum(largest, np.expand_dims(energies, mode), out=largest)
    return _capped(tensor, largest, far_out)


def _capped(values: Floats, energies: Floats, far_out: float) -> Floats:
    """Given the energy of the largest fibre through each."""
    caps = values.clip(-far_out, far_out)
    np.subtract(energies, np.square(caps, out=caps), out=caps)
    np.sqrt(caps.clip(0, out=caps), out=caps)
    caps *= _TOWERING
    return np.clip(values, -caps, caps, out=caps)


def _streamed(tensor: Streamed, far_out: float, context: Context) -> Data:
    """There is no room for the energies of all fibres, but few entries tower over even one."""
    places = _suspects(tensor, far_out, context)
    if not places.size:
        return tensor

    def summarise(parts: Iterable[Scanned]) -> Floats:
        totals = np.zeros(places.shape)
        for block, [values] in parts:
            squares = np.square(values.clip(-far_out, far_out))
            offsets, is_inside = _located(places, block)
            for mode in range(values.ndim):
                own = np.delete(is_inside, mode, axis=0).all(axis=0)
                totals[mode, own] += squares.sum(mode)[*np.delete(offsets[:, own], mode, axis=0)]
        return totals

    largest = scan(summarise, operator.add, [tensor.source], tensor.scan_bytes).max(axis=0)

    def compute(block: Slices, values: Floats) -> Floats:
        offsets, is_inside = _located(places, block)
        if (own := is_inside.all(axis=0)).any():
            values, spots = values.copy(), tuple(offsets[:, own])
            values[spots] = _capped(values[spots], largest[own], far_out)
        return values

    return mapped(compute, tensor)


def _suspects(tensor: Streamed, far_out: float, context: Context) -> Places:
    """The entries that tower over their fibre along the longest mode."""
    mode, found = int(np.argmax(tensor.shape)), np.zeros((tensor.ndim, 0), np.intp)
    none, most = found, tensor.room // tensor.ndim

    def joined(first: Places, second: Places) -> Places:
        return np.hstack([first, second])[:, : most + 1] if second.size else first

    usual: Any = entrywise(
        lambda _, v: v.clip(-far_out, far_out), [tensor.source], tensor.scan_bytes
    )
    for region in cover(whole(tensor.shape), strip(tensor.source, [mode], tensor.room)):
        part, clipped = (tensor.holding(window(t, region)) for t in (tensor.source, usual))
        sums = context.evaluate("energy of each fibre", fibre_energies(part.ndim, mode), T=clipped)
        own = summed(partial(_towering, mode, sums, far_out), part, none, joined)
        found = joined(found, own + [[cut.start] for cut in region])
        if found.shape[1] > most:
            advice = "give a rank and heavy_tails=False"
            tensor.reserve(2 * found.size, f"capping over {most:,} isolated entries", advice)
    return found


def _towering(mode: int, sums: Floats, far_out: float, block: Slices, values: Floats) -> Places:
    energies = np.expand_dims(sums[block[:mode] + block[mode + 1 :]], mode)
    offsets = np.argwhere(_capped(values, energies, far_out) != values)
    places: Places = (offsets + [cut.start for cut in block]).T
    return places


def _located(places: Places, block: Slices) -> tuple[Places, NDArray[np.bool_]]:
    """The places from the block's corner, and along which modes they are within it."""
    offsets = places - [[cut.start] for cut in block]
    return offsets, (offsets >= 0) & (places < [[cut.stop] for cut in block])
