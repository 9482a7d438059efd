"""Tensors that are computed from others when they are read, wherever those are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from invariantc.arrays.conversion import (
    Floats,
    LazyTensor,
    Slices,
    Source,
    extents,
    remote_of,
    shifted,
    stored_tensor,
    swapped,
)
from invariantc.arrays.scans import Derived, chunk_blocks, common_grain, scanned
from invariantc.arrays.sparse import SparseTensor, Stored, mirror_values
from invariantc.arrays.system.dask_tasks import unique_name

Compute = Callable[..., Floats]
"""Takes a small block, and each source's entries there, which it must not write to."""


def entrywise(compute: Compute, tensors: Sequence[Source], limit: int) -> Source:
    """The tensor whose blocks ``compute`` gives. For sparse ones it must leave zeros as they are.

    Reading a block takes ``limit`` bytes at most beside the block itself.
    """
    first = tensors[0]
    if isinstance(first, SparseTensor):
        block = Stored(first.pattern)
        return first.holding(compute(block, *(tensor[block] for tensor in tensors)))
    if (lead := remote_of(first)) is not None:
        others = [remote_of(tensor).rechunk(lead.chunks) for tensor in tensors[1:]]
        function, meta = partial(_of_chunks, compute, limit), np.empty((0,) * lead.ndim)
        name = unique_name("entrywise")
        return stored_tensor(lead.map_blocks(function, *others, name=name, meta=meta))
    if isinstance(first, Derived) and len(tensors) == 1:
        compute, tensors = partial(_after, compute, first.compute), first.sources
    layout = common_grain(tensors)

    def read(block: Slices) -> Floats:
        is_reversed = bool(layout and layout.is_reversed)
        return _assembled(block, compute, scanned(tensors, limit, block), is_reversed)

    own = layout and layout._replace(copies=layout.copies + len(tensors) + 1, is_mapped=False)
    return Derived(first.shape, read, layout=own, sources=tuple(tensors), compute=compute)


def _after(outer: Compute, inner: Compute, block: Slices, *values: Floats) -> Floats:
    return outer(block, inner(block, *values))


def _assembled(tile: Slices, compute: Compute, parts: Any, is_reversed: bool = False) -> Floats:
    result = np.empty(extents(tile), order="F" if is_reversed else "C")
    for block, values in parts:
        result[shifted(block, tile, -1)] = compute(block, *values)
    return result


def _of_chunks(compute: Compute, limit: int, *chunks: Any, block_info: Any = None) -> Floats:
    tile = tuple(slice(*cut) for cut in block_info[0]["array-location"])
    return _assembled(tile, compute, chunk_blocks(tile, chunks, limit))


def exchanged(tensor: Source, first: int, second: int) -> Source:
    """The tensor with two modes of one size exchanged; if sparse, at its own stored entries."""
    if isinstance(tensor, SparseTensor):
        return tensor.holding(mirror_values(tensor, first, second))
    if isinstance(tensor, np.ndarray):
        return tensor.swapaxes(first, second)
    if tensor.remote is not None:
        return stored_tensor(tensor.remote.swapaxes(first, second))

    def read(block: Slices) -> Floats:
        return tensor[swapped(block, first, second)].swapaxes(first, second)

    layout = tensor.layout
    layout = layout and layout._replace(chunk=swapped(layout.chunk, first, second))
    return LazyTensor(tensor.shape, read, tensor.dtype, layout)
