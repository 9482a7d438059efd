"""Slices that are zero or repeat another. They add nothing to a rank, but spoil its tests.

Those tests take the noise to be independent, and of one size.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, Slices
from invariantc.arrays.streamed import Alike, Data, Streamed, first_fibre, summed, sums_onto
from invariantc.arrays.views import selected

Index = tuple[NDArray[np.intp], ...]

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def distinct_slices(tensor: Data, groups: Sequence[tuple[int, ...]]) -> list[NDArray[np.intp]]:
    """For each group of modes, the places of the slices that are not zero, nor an earlier one.

    Slices are told apart by a random sum of their bits modulo 2⁶⁴, which blocks add to.

    Examples
    --------
    >>> distinct_slices(np.array([[1.0, 2], [0, 0], [2, 1], [1, 2]]), [(0,)])
    [array([0, 2])]
    """
    random, one = np.random.default_rng(0), np.uint64(1)
    weights = [random.integers(2**64, size=size, dtype=np.uint64) | one for size in tensor.shape]

    def fingerprints(block: Slices, values: Floats, kept: tuple[int, ...]) -> NDArray[np.uint64]:
        bits = (values + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
        for _ in range(2):
            bits ^= bits >> np.uint64(32)
            bits *= _MIXER
        for mode in reversed(range(values.ndim)):
            if mode not in kept:
                bits = np.moveaxis(bits, mode, -1) @ weights[mode][block[mode]]
        return bits

    firsts = (np.unique(each, True) for each in sums_onto(fingerprints, tensor, groups, np.uint64))
    return [np.sort(places[sums != 0]) for sums, places in firsts]


def index_past_repeats(tensor: Data, modes: Iterable[int]) -> Index | None:
    """An index that leaves out the zero and repeated slices of these modes, if there are any.

    Where they are half of a mode, or the rest is mostly zero, they are a pattern, and stay.
    """
    corners = {mode: first_fibre(tensor, mode) for mode in modes}  # these mostly differ already
    groups = [(k,) for k, own in corners.items() if len(np.unique(own[own != 0])) < len(own)]
    kept = [np.arange(size) for size in tensor.shape]
    for (mode,), places in zip(groups, distinct_slices(tensor, groups) if groups else ()):
        kept[mode] = places if 2 * len(places) > tensor.shape[mode] else kept[mode]
    if tuple(map(len, kept)) == tensor.shape:
        return None
    index = np.ix_(*kept)
    rest = taken(tensor, index) if isinstance(tensor, Streamed) else tensor[index]
    nonzero = summed(lambda _, values: int(np.count_nonzero(values)), rest, 0)
    return index if 2 * nonzero > rest.size else None


def taken(tensor: Alike, index: Index) -> Alike:
    """The slices that such an index keeps."""
    if not isinstance(tensor, Streamed):
        return np.ascontiguousarray(tensor[index])
    takes = {k: own.ravel() for k, own in enumerate(index) if own.size < tensor.shape[k]}
    return tensor.holding(selected(tensor.source, takes, tensor.scan_bytes))
