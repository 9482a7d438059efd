"""Undoing centring, by differences of pairs of slices."""

from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, Slices, Source, SparseTensor
from invariantc.arrays.conversion import (
    SCAN_BYTES,
    LazyTensor,
    extents,
    grain_of,
    read,
    remote_of,
    shifted,
    stored_tensor,
    zero_filled,
)
from invariantc.arrays.scans import map_reduce, scanned
from invariantc.arrays.sparse import absent_count
from invariantc.pca.noise.sparse_treatments import paired_differences
from invariantc.runtime.context import Context

_PAIRINGS = 8
_CHANCE_LOSS = 5
_SCAN_PER_BYTE = 4


def differenced(tensor: Source, modes: tuple[int, ...], context: Context) -> Source:
    """The differences of disjoint pairs of slices along ``modes``, over root two.

    Whatever was subtracted from a whole fibre cancels, and disjoint pairs stay independent. But so
    does a signal that is equal within each pair: a smooth one for neighbours, a periodic one for
    any regular pairing. So the pairs are drawn at random, and drawn again if they cancel more
    energy than they would in noise. Modes of one size are paired alike.
    """
    if not modes:
        return tensor
    limit = context.scan_bytes // len(modes)  # to read one difference is to scan the earlier ones

    def paired(seed: int) -> Source:
        result = tensor
        for mode in modes:
            size = result.shape[mode]
            pairs = np.random.default_rng(seed).permutation(size)[size % 2 :].reshape(2, -1)
            if isinstance(result, SparseTensor):
                result = paired_differences(result, mode, pairs)
            else:
                result = _less(result, mode, pairs, limit)
                result = context.map(lambda values: values / sqrt(2), result)
        return result

    expected, _ = _mean_square(tensor, context)
    for seed in range(_PAIRINGS):
        result = paired(seed)
        kept, count = _mean_square(result, context)
        if kept >= expected * max(1 - _CHANCE_LOSS / sqrt(count), 0.5):
            return result
        del result
    return paired(0)


def _mean_square(tensor: Source, context: Context) -> tuple[float, int]:
    def sums(_: Slices, values: Floats) -> Floats:
        return np.array([np.square(zero_filled(values)).sum(), np.count_nonzero(np.isnan(values))])

    total, missing = map_reduce(sums, [tensor], context.scan_bytes, np.zeros(2))
    count = max(prod(tensor.shape) - absent_count(tensor) - int(missing), 1)
    return float(total) / count, count


def _less(tensor: Source, mode: int, pairs: NDArray[np.intp], limit: int) -> Source:
    """The slices in the first row of ``pairs`` less those in the second."""
    layout, before = grain_of(tensor), (slice(None),) * mode
    if (array := remote_of(tensor)) is not None:
        array = array.astype(np.float64)
        return stored_tensor(array[(*before, pairs[0])] - array[(*before, pairs[1])])

    def replaced(items: tuple[Any, ...], item: Any) -> Any:
        return (*items[:mode], item, *items[mode + 1 :])

    def slices(block: Slices, chosen: NDArray[np.intp]) -> Floats:
        if isinstance(tensor, np.ndarray):
            return np.asarray(tensor[replaced(block, chosen)], dtype=np.float64)
        parts = [read(tensor, replaced(block, slice(k, k + 1))) for k in chosen]
        return np.concatenate(parts, axis=mode)

    def by_slices(block: Slices) -> Floats:
        first, second = pairs[:, block[mode]]
        return np.asarray(slices(block, first) - slices(block, second))

    def by_chunks(block: Slices) -> Floats:
        result, chosen = np.zeros(extents(block)), pairs[:, block[mode]]
        region = replaced(block, slice(int(chosen.min()), int(chosen.max()) + 1))
        # Several threads may be here, each with memory in proportion to its block.
        own_limit = min(limit, max(_SCAN_PER_BYTE * result.nbytes, SCAN_BYTES))
        for part, [values] in scanned([tensor], own_limit, region):
            place, cut = shifted(part, block, -1), part[mode]
            for sign, own in zip((1, -1), chosen):
                [here] = np.nonzero((cut.start <= own) & (own < cut.stop))
                result[replaced(place, here)] += sign * values.take(own[here] - cut.start, mode)
        return result

    shape = replaced(tensor.shape, pairs.shape[1])
    if not layout:
        return LazyTensor(shape, by_slices)
    # Unless slices are stored apart, a few scattered ones cost as much to read as all of them.
    are_apart = layout.chunk[mode] == 1
    chunk = replaced(layout.chunk, 1 if are_apart else shape[mode])
    layout = layout._replace(
        chunk=chunk, is_reversed=False, copies=layout.copies + 3, is_mapped=False
    )
    return LazyTensor(shape, by_slices if are_apart else by_chunks, layout=layout)
