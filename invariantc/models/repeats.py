"""Slices that are zero or repeat another. They add nothing to a rank, but spoil its tests.

Those tests take the noise to be independent, and of one size.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Alike, Floats, TensorLike, source_of
from invariantc.arrays.tiles import Scanned
from invariantc.arrays.views import Takes, selected
from invariantc.runtime.context import Context
from invariantc.runtime.seeds import GOLDEN_RATIO


def distinct_slices(
    tensor: TensorLike, groups: Sequence[tuple[int, ...]], context: Context
) -> list[NDArray[np.intp]]:
    """For each group of modes, the places of the slices that are not zero, nor an earlier one.

    Slices are told apart by a random sum of their bits modulo 2⁶⁴, which blocks add to.

    Examples
    --------
    >>> distinct_slices(np.array([[1.0, 2], [0, 0], [2, 1], [1, 2]]), [(0,)], Context())
    [array([0, 2])]
    """
    random, one = np.random.default_rng(0), np.uint64(1)
    weights = [random.integers(2**64, size=size, dtype=np.uint64) | one for size in tensor.shape]

    shapes = [[tensor.shape[mode] for mode in group] for group in groups]

    def fingerprints(parts: Iterable[Scanned]) -> list[NDArray[np.uint64]]:
        totals = [np.zeros(shape, np.uint64) for shape in shapes]
        for block, [values] in parts:
            hashes = (values + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
            for _ in range(2):
                hashes ^= hashes >> np.uint64(32)
                hashes *= GOLDEN_RATIO
            for total, kept in zip(totals, groups):
                bits = hashes
                for mode in sorted(set(range(values.ndim)) - set(kept), reverse=True):
                    bits = np.moveaxis(bits, mode, -1) @ weights[mode][block[mode]]
                total[tuple(block[mode] for mode in kept)] += bits
        return totals

    totals = context.scan(fingerprints, lambda a, b: list(map(np.add, a, b)), tensor)
    return [np.sort(places[sums != 0]) for sums, places in (np.unique(t, True) for t in totals)]


def first_fibre(tensor: TensorLike, mode: int) -> Floats:
    """The entries whose other indices are all 0."""
    block = tuple(slice(0, size if k == mode else 1) for k, size in enumerate(tensor.shape))
    return source_of(tensor).read(block).ravel()


def past_repeats(tensor: TensorLike, modes: Iterable[int], context: Context) -> Takes:
    """For those of these modes that have zero or repeated slices, the others.

    Where they are half of a mode, or the rest is mostly zero, they are a pattern, and stay.
    """
    corners = {mode: first_fibre(tensor, mode) for mode in modes}  # these mostly differ already
    groups = [(k,) for k, own in corners.items() if len(np.unique(own[own != 0])) < len(own)]
    found = zip(groups, distinct_slices(tensor, groups, context) if groups else ())
    takes = {k: places for (k,), places in found if len(places) < tensor.shape[k] < 2 * len(places)}
    if not takes:
        return {}
    rest = taken(tensor, takes, context)
    nonzero = context.map_reduce(lambda _, values: int(np.count_nonzero(values)), rest, 0)
    return takes if 2 * nonzero > rest.size else {}


def taken(tensor: Alike, takes: Takes, context: Context) -> Alike:
    """With only these slices."""
    if isinstance(tensor, np.ndarray):
        return selected(source_of(tensor), takes, context.scan_bytes).to_array()
    return selected(tensor, takes, context.scan_bytes)
