"""An array in a file, which a library such as h5py or Zarr reads by slices."""

from math import prod
from typing import Any

import numpy as np
from numpy import ma  # now, since loading it in a call would take from the memory limit
from numpy.typing import NDArray

from invariantc.arrays.blocks import Slices, cover, extents, shifted, tile_within
from invariantc.arrays.source import Source
from invariantc.arrays.sparse import is_sparse
from invariantc.arrays.tiles import contiguous_layout
from invariantc.compiler.cost.chunks import ChunkLayout

DECODING_COPIES = 3  # the block, and its chunks as stored and as decoded
_LEAST_DECODED = 2**14  # entries that are worth a call of a library


class Chunked(Source):
    """``array`` has ``shape``, ``dtype`` and slices. Without ``chunks`` it is in one stretch."""

    layout: ChunkLayout

    def __init__(self, array: Any, chunks: tuple[int, ...] | None) -> None:
        self.array = array
        self.shape, self.dtype = tuple(map(int, array.shape)), np.dtype(array.dtype)
        is_reversed, copies = getattr(array, "order", "C") == "F", getattr(array, "read_copies", 0)
        if chunks:
            chunk = tuple(map(min, chunks, self.shape))
            layout = ChunkLayout(chunk, is_reversed, DECODING_COPIES, decoded=prod(chunk))
        else:
            layout = contiguous_layout(self.shape, self.dtype, is_reversed)
        self.layout = layout._replace(copies=max(layout.copies, copies))

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        """A library may decode at once all the chunks that a block touches, however thin it is."""
        chunk, decoded = self.layout.chunk, self.layout.decoded
        touched = tuple(
            slice(cut.start - cut.start % unit, min(cut.stop + -cut.stop % unit, size))
            for cut, unit, size in zip(block, chunk, self.shape)
        )
        room = max(prod(extents(block)), decoded, _LEAST_DECODED)
        if not decoded or prod(extents(touched)) <= room:
            return fetched(self.array, block)
        result = np.empty(
            extents(block),
            complex if self.dtype.kind == "c" else float,
            order="F" if self.layout.is_reversed else "C",
        )
        for part in cover(block, tile_within(touched, chunk, max(room // 2, decoded))):
            result[shifted(part, block, -1)] = fetched(self.array, part)
        return result


def fetched(array: Any, block: Slices) -> NDArray[Any]:
    """A block of a library's array, computed if that is Dask's."""
    part = array[block]
    return unmasked(part.compute() if hasattr(part, "compute") else part)


def unmasked(block: Any) -> NDArray[Any]:
    """A block that a library gave, as a plain array with NaN where it is masked."""
    if is_sparse(block):
        return np.asarray(block.todense())
    return np.where(block.mask, np.nan, block.data) if ma.is_masked(block) else np.asarray(block)
