"""Parts and products of a tensor, which are computed when their blocks are read.

Reading a block takes ``limit`` bytes at most beside the block itself.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from shutil import disk_usage
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import Floats, Slices, extents, shifted
from invariantc.arrays.chunked import unmasked
from invariantc.arrays.dense import Dense
from invariantc.arrays.patterns import ABSENT, Pattern
from invariantc.arrays.remote import Remote
from invariantc.arrays.source import LazyTensor, Source
from invariantc.arrays.sparse import SparseTensor
from invariantc.arrays.system.dask_tasks import unique_name
from invariantc.compiler.cost.chunks import ChunkLayout
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import LimitError

Takes = Mapping[int, NDArray[np.intp]]
"""For some modes, the positions to take."""


def window(tensor: Source, region: Slices) -> Source:
    """A block as a tensor."""
    if isinstance(tensor, Dense | Remote):
        return type(tensor)(tensor.array[region])
    shape, layout = extents(region), tensor.layout
    layout = layout and layout._replace(chunk=tuple(map(min, layout.chunk, shape)))
    return LazyTensor(shape, lambda block: tensor[shifted(block, region)], tensor.dtype, layout)


def transposed(tensor: Source, axes: Sequence[int]) -> Source:
    """With its modes in this order."""
    if isinstance(tensor, Dense | Remote):
        return type(tensor)(tensor.array.transpose(axes))
    if isinstance(tensor, SparseTensor):
        return tensor.with_attributes(pattern=tensor.pattern.transposed(tuple(axes)))
    layout, back = tensor.best_layout(), np.argsort(axes).tolist()

    def read(block: Slices) -> NDArray[Any]:
        return tensor[tuple(block[place] for place in back)].transpose(axes)

    chunk = tuple(layout.chunk[axis] for axis in axes)
    layout = layout._replace(chunk=chunk, copies=layout.copies + 1)
    return LazyTensor(tuple(tensor.shape[axis] for axis in axes), read, tensor.dtype, layout)


def selected(tensor: Source, takes: Takes, limit: int) -> Source:
    """With only these slices, in this order. Of a sparse tensor it takes none twice."""
    if isinstance(tensor, Dense | Remote):
        array = tensor.array
        for mode, take in takes.items():
            array = np.take(array, take, axis=mode)
        return type(tensor)(array)
    if isinstance(tensor, SparseTensor):
        return _sparse_selection(tensor, takes)
    places = [takes.get(mode, np.arange(size)) for mode, size in enumerate(tensor.shape)]

    def read(tile: Slices) -> Floats:
        result, wanted = np.empty(extents(tile)), [own[cut] for own, cut in zip(places, tile)]
        region = tuple(slice(int(own.min()), int(own.max()) + 1) for own in wanted)
        for block, [values] in tensor.streamed().blocks(limit, region):
            here = [np.flatnonzero((c.start <= w) & (w < c.stop)) for w, c in zip(wanted, block)]
            there = [own[found] - cut.start for own, found, cut in zip(wanted, here, block)]
            result[np.ix_(*here)] = values[np.ix_(*there)]
        return result

    shuffled = [mode for mode, take in takes.items() if (np.diff(take) < 0).any()]
    return _view(tensor, tuple(map(len, places)), read, shuffled)


def _sparse_selection(tensor: SparseTensor, takes: Takes) -> SparseTensor:
    columns, shape = list(tensor.pattern.columns), list(tensor.shape)
    for mode, take in takes.items():
        places = np.full(shape[mode], ABSENT)
        places[take] = np.arange(len(take))
        columns[mode], shape[mode] = places[columns[mode]], len(take)
    is_kept = np.all([column != ABSENT for column in columns], axis=0)
    pattern = Pattern([column[is_kept] for column in columns], shape, int(is_kept.sum()))
    return tensor.with_attributes(
        **vars(SparseTensor.on(pattern, tensor.values[is_kept], tensor.dtype))
    )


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


def projected(tensor: Source, bases: Mapping[int, Floats], limit: int) -> Source:
    """In the coordinates that these columns give some of its modes."""
    shape = tuple(bases[k].shape[1] if k in bases else d for k, d in enumerate(tensor.shape))

    def read(tile: Slices) -> Floats:
        result = np.zeros(extents(tile))
        region = tuple(slice(0, len(bases[k])) if k in bases else c for k, c in enumerate(tile))
        for block, [values] in tensor.blocks(limit, region, in_tiles=True):
            cuts = enumerate(shifted(block, tile, -1))
            matrices = {mode: basis[block[mode], tile[mode]].T for mode, basis in bases.items()}
            place = tuple(slice(None) if mode in bases else cut for mode, cut in cuts)
            result[place] += block_product(values, matrices)
        return result

    if isinstance(tensor, Remote):
        array = tensor.in_fibres(list(bases), limit // ENTRY_BYTES)
        chunks = [(shape[k],) if k in bases else own for k, own in enumerate(array.chunks)]
        function = partial(_chunk_product, {mode: basis.T for mode, basis in bases.items()})
        name, meta = unique_name("projected"), np.empty((0,) * tensor.ndim)
        view: Source = Remote(array.map_blocks(function, chunks=chunks, name=name, meta=meta))
    else:
        view = _view(tensor, shape, read, list(bases))
    return view.with_attributes(projection=(tensor, bases))


def spilled(tensor: Source, limit: int, is_streamed: bool) -> Source:
    """Computed once: into the workers' memory, or a temporary file that goes with the result."""
    if isinstance(tensor, Remote):
        return Remote(tensor.array.persist())
    if (needed := ENTRY_BYTES * tensor.size) > disk_usage(gettempdir()).free:
        # A mapped file that outgrows its disk would end the process.
        raise LimitError(
            f"this needs {needed:,} bytes in {gettempdir()}, which has less free. Set TMPDIR to "
            "another folder, or raise memory_limit."
        )
    with TemporaryFile() as file:
        array = np.memmap(file, np.float64, "w+", shape=tensor.shape)
    for block, [values] in tensor.blocks(limit):
        array[block] = values
    stored = Dense(np.asarray(array))
    return stored.within(0).streamed() if is_streamed else stored


def _chunk_product(matrices: Mapping[int, Floats], chunk: Any) -> Floats:
    return block_product(unmasked(chunk), matrices)


def _view(
    tensor: Source, shape: tuple[int, ...], read: Callable[[Slices], Floats], mixed: Sequence[int]
) -> Source:
    """Any part of a ``mixed`` mode costs as much to read as all of it."""
    pairs = enumerate(zip(shape, tensor.best_layout().chunk))
    chunk = tuple(size if mode in mixed else min(size, width) for mode, (size, width) in pairs)
    return LazyTensor(shape, read, tensor.dtype, ChunkLayout(chunk))
