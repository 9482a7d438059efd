"""The differences of pairs of slices, computed when they are read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import SCAN_BYTES, Floats, Slices, extents, shifted
from invariantc.arrays.dense import Dense
from invariantc.arrays.patterns import Pattern
from invariantc.arrays.remote import Remote
from invariantc.arrays.source import LazyTensor, Source
from invariantc.arrays.sparse import SparseTensor, Table, summed

_SCAN_PER_BYTE = 4  # of a block of differences: its two slices, each as read and as taken


def differences(tensor: Source, mode: int, pairs: NDArray[np.intp], limit: int) -> Source:
    """The slices in the first row of ``pairs`` less those in the second.

    A difference with a missing entry is missing.
    """
    if isinstance(tensor, SparseTensor):
        return _of_entries(tensor, mode, pairs)
    if isinstance(tensor, Remote):
        first, second = (np.take(tensor.array.astype(np.float64), own, mode) for own in pairs)
        return Remote(first - second)
    layout = tensor.layout

    def replaced(items: tuple[Any, ...], item: Any) -> Any:
        return (*items[:mode], item, *items[mode + 1 :])

    def slices(block: Slices, chosen: NDArray[np.intp]) -> Floats:
        if isinstance(tensor, Dense):
            return np.asarray(tensor[replaced(block, chosen)], dtype=np.float64)
        parts = [tensor.read(replaced(block, slice(k, k + 1))) for k in chosen]
        return np.concatenate(parts, axis=mode)

    def by_slices(block: Slices) -> Floats:
        first, second = pairs[:, block[mode]]
        return np.asarray(slices(block, first) - slices(block, second))

    def by_chunks(block: Slices) -> Floats:
        result, chosen = np.zeros(extents(block)), pairs[:, block[mode]]
        region = replaced(block, slice(int(chosen.min()), int(chosen.max()) + 1))
        # Several threads may be here, each with memory in proportion to its block.
        own_limit = min(limit, max(_SCAN_PER_BYTE * result.nbytes, SCAN_BYTES))
        for part, [values] in tensor.blocks(own_limit, region):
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


def _of_entries(tensor: SparseTensor, mode: int, pairs: NDArray[np.intp]) -> SparseTensor:
    places, signs = np.zeros((2, tensor.shape[mode]), np.intp)
    places[pairs], signs[pairs] = np.arange(pairs.shape[1]), [[1], [-1]]
    paired = np.flatnonzero(signs[tensor.pattern.columns[mode]])
    columns, shape = [column[paired] for column in tensor.pattern.columns], list(tensor.shape)
    values = tensor.values[paired] * signs[columns[mode]]
    columns[mode], shape[mode] = places[columns[mode]], pairs.shape[1]
    pattern = Pattern(columns, shape, len(paired))
    total = summed([Table(pattern, values)]).with_attributes(has_gaps=tensor.has_gaps)
    if not tensor.has_gaps:
        return total
    has_both = summed([Table(pattern, np.ones(len(paired)))]).values == 2
    return total.holding(np.where(has_both, total.values, np.nan))
