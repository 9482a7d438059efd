"""Parts and products of a streamed tensor, which are computed when their blocks are read.

Reading a block takes ``limit`` bytes at most beside the block itself.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.conversion import (
    Floats,
    LazyTensor,
    Slices,
    Source,
    extents,
    grain_of,
    layout_grain,
    remote_of,
    shifted,
    stored_tensor,
    unmasked,
)
from invariantc.arrays.scans import scanned
from invariantc.arrays.system.dask_tasks import unique_name
from invariantc.compiler.cost.chunks import ChunkLayout, Shape, tile_of
from invariantc.compiler.cost.machine import ENTRY_BYTES

Takes = Mapping[int, NDArray[np.intp]]
"""For some modes, the positions to take."""


def grain_or_layout(tensor: Source) -> ChunkLayout:
    """How it is best read, even if it is in memory."""
    return grain_of(tensor) or layout_grain(tensor)


def lazy(tensor: Source) -> LazyTensor:
    """The tensor as programs and scans stream it, even if it is in memory."""
    if isinstance(tensor, LazyTensor) and tensor.layout:
        return tensor
    return LazyTensor(tensor.shape, tensor.__getitem__, tensor.dtype, grain_or_layout(tensor))


def strip(tensor: Source, modes: Sequence[int], entries: int) -> Shape:
    """A tile that is whole along these modes, and has at most so many entries across them."""
    pairs = enumerate(zip(tensor.shape, grain_or_layout(tensor).chunk))
    shape, chunk = zip(*((1, 1) if mode in modes else pair for mode, pair in pairs))
    tile = tile_of(shape, chunk, entries)
    return tuple(size if mode in modes else tile[mode] for mode, size in enumerate(tensor.shape))


def window(tensor: LazyTensor, region: Slices) -> LazyTensor:
    """A block as a tensor."""
    if tensor.remote is not None:
        return stored_tensor(tensor.remote[region])
    layout, shape = grain_or_layout(tensor), extents(region)
    layout = layout._replace(chunk=tuple(map(min, layout.chunk, shape)))
    return LazyTensor(shape, lambda block: tensor[shifted(block, region)], tensor.dtype, layout)


def transposed(tensor: Source, axes: Sequence[int]) -> Source:
    """With its modes in this order."""
    if isinstance(tensor, np.ndarray):
        return tensor.transpose(axes)
    if (remote := remote_of(tensor)) is not None:
        return stored_tensor(remote.transpose(axes))
    layout, back = grain_or_layout(tensor), np.argsort(axes).tolist()

    def read(block: Slices) -> NDArray[Any]:
        return tensor[tuple(block[place] for place in back)].transpose(axes)

    layout = layout._replace(
        chunk=tuple(layout.chunk[axis] for axis in axes), copies=layout.copies + 1
    )
    return LazyTensor(tuple(tensor.shape[axis] for axis in axes), read, tensor.dtype, layout)


def selected(tensor: Source, takes: Takes, limit: int) -> LazyTensor:
    """With only these slices, in this order."""
    if (remote := remote_of(tensor)) is not None:
        for mode, take in takes.items():
            remote = remote[(*[slice(None)] * mode, take)]
        return stored_tensor(remote)
    places = [takes.get(mode, np.arange(size)) for mode, size in enumerate(tensor.shape)]

    def read(tile: Slices) -> Floats:
        result, wanted = np.empty(extents(tile)), [own[cut] for own, cut in zip(places, tile)]
        region = tuple(slice(int(own.min()), int(own.max()) + 1) for own in wanted)
        for block, [values] in scanned([lazy(tensor)], limit, region):
            here = [np.flatnonzero((c.start <= w) & (w < c.stop)) for w, c in zip(wanted, block)]
            there = [own[found] - cut.start for own, found, cut in zip(wanted, here, block)]
            result[np.ix_(*here)] = values[np.ix_(*there)]
        return result

    shuffled = [mode for mode, take in takes.items() if (np.diff(take) < 0).any()]
    return _view(tensor, tuple(map(len, places)), read, shuffled)


def block_product(block: Floats, matrices: Mapping[int, Floats]) -> Floats:
    """A small block times a matrix in some modes. Too brief to be worth a program's dispatch."""
    for mode in sorted(matrices, key=lambda m: matrices[m].shape[0] / matrices[m].shape[1]):
        matrix, before, after = matrices[mode], block.shape[:mode], block.shape[mode + 1 :]
        if prod(after) == 1:
            block = block.reshape(prod(before), -1) @ matrix.T
        else:
            block = matrix @ block.reshape(prod(before), -1, prod(after))
        block = block.reshape(*before, len(matrix), *after)
    return block


def projected(tensor: LazyTensor, bases: Mapping[int, Floats], limit: int) -> LazyTensor:
    """In the coordinates that these columns give some of its modes."""
    shape = tuple(bases[k].shape[1] if k in bases else d for k, d in enumerate(tensor.shape))
    if tensor.remote is not None:
        entries = min(limit // ENTRY_BYTES, prod(tensor.remote.chunksize))
        tile = strip(tensor, list(bases), entries // prod(map(len, bases.values())))
        array = tensor.remote.rechunk(tile)
        chunks = [(shape[k],) if k in bases else own for k, own in enumerate(array.chunks)]
        function = partial(_chunk_product, {mode: basis.T for mode, basis in bases.items()})
        name, meta = unique_name("projected"), np.empty((0,) * tensor.ndim)
        return stored_tensor(array.map_blocks(function, chunks=chunks, name=name, meta=meta))

    def read(tile: Slices) -> Floats:
        result = np.zeros(extents(tile))
        region = tuple(slice(0, len(bases[k])) if k in bases else c for k, c in enumerate(tile))
        for block, [values] in scanned([tensor], limit, region, in_tiles=True):
            cuts = enumerate(shifted(block, tile, -1))
            matrices = {mode: basis[block[mode], tile[mode]].T for mode, basis in bases.items()}
            place = tuple(slice(None) if mode in bases else cut for mode, cut in cuts)
            result[place] += block_product(values, matrices)
        return result

    return _view(tensor, shape, read, list(bases))


def _chunk_product(matrices: Mapping[int, Floats], chunk: Any) -> Floats:
    return block_product(unmasked(chunk), matrices)


def _view(tensor: Source, shape: Shape, read: Any, mixed: Sequence[int]) -> LazyTensor:
    """Any part of a ``mixed`` mode costs as much to read as all of it."""
    pairs = enumerate(zip(shape, grain_or_layout(tensor).chunk))
    chunk = tuple(size if mode in mixed else min(size, width) for mode, (size, width) in pairs)
    return LazyTensor(shape, read, tensor.dtype, ChunkLayout(chunk))
