"""A Dask array on a cluster. Each chunk is a task, and only summaries travel."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import Floats, Slices, shifted, strip, whole
from invariantc.arrays.chunked import DECODING_COPIES, fetched, unmasked
from invariantc.arrays.source import Compute, Merge, Source, Summary
from invariantc.arrays.system.dask_tasks import TaskGraph, cluster_threads, unique_name
from invariantc.arrays.tiles import Scanned, assembled, blocks_of
from invariantc.compiler.cost.chunks import ChunkLayout


class Remote(Source):
    """Tensors that are scanned or mapped with it must be on the cluster too."""

    layout: ChunkLayout

    def __init__(self, array: Any) -> None:
        self.array = array.rechunk([tuple(filter(None, sizes)) for sizes in array.chunks])
        self.shape, self.dtype = tuple(map(int, array.shape)), np.dtype(array.dtype)
        workers = cluster_threads(self.array)
        self.layout = ChunkLayout(self.array.chunksize, False, DECODING_COPIES, workers)

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        return fetched(self.array, block)

    def tiles_in(self, graph: TaskGraph, tile: Sequence[int]) -> Callable[[Sequence[int]], Any]:
        """Add it to a graph, and return what refers to a tile of this shape by its numbers."""
        return graph.chunks(self.array.rechunk(tile))

    def scan(
        self,
        summarise: Callable[[Iterable[Scanned]], Summary],
        merge: Merge[Summary],
        limit: int,
        region: Slices | None = None,
        others: Sequence[Any] = (),
        is_enough: Callable[[Summary], bool] | None = None,
        in_tiles: bool = False,
    ) -> Summary:
        region = region or whole(self.shape)
        lead, graph = self.array[region], TaskGraph("scan")
        chunks = [graph.chunks(t.array[region].rechunk(lead.chunks)) for t in (self, *others)]
        cuts = [list(pairwise(accumulate(sizes, initial=0))) for sizes in lead.chunks]
        tasks, function = [], graph.constant(partial(_summary, summarise, limit, in_tiles))
        for numbers in product(*map(range, lead.numblocks)):
            tile = shifted(tuple([slice(*own[k]) for own, k in zip(cuts, numbers)]), region)
            tasks.append(graph.call(operator.call, function, tile, *(of(numbers) for of in chunks)))
        summary: Summary = graph.merged(tasks[: 1 if is_enough else None], merge)
        if is_enough and tasks[1:] and not is_enough(summary):
            return merge(summary, graph.merged(tasks[1:], merge))
        return summary

    def scan_fibres(
        self,
        modes: Sequence[int],
        summarise: Callable[[Iterable[Scanned]], Summary],
        merge: Merge[Summary],
        entries: int,
        limit: int,
    ) -> Summary:
        return Remote(self.in_fibres(modes, entries)).scan(summarise, merge, limit, in_tiles=True)

    def in_fibres(self, modes: Sequence[int], entries: int) -> Any:
        """The array in chunks of at most so many entries that are whole along these modes."""
        chunk, length = self.layout.chunk, prod(self.shape[mode] for mode in modes)
        across = min(entries, prod(chunk)) // length
        return self.array.rechunk(strip(self.shape, chunk, modes, across))

    def map_blocks(self, compute: Compute, limit: int, others: Sequence[Any] = ()) -> Source:
        arrays = [other.array.rechunk(self.array.chunks) for other in others]
        function, meta = partial(_mapped, compute, limit), np.empty((0,) * self.ndim)
        return Remote(self.array.map_blocks(function, *arrays, name=unique_name("map"), meta=meta))

    def mirrored(self, first: int, second: int) -> Source:
        return Remote(self.array.swapaxes(first, second))


def _blocks(tile: Slices, chunks: Sequence[Any], limit: int, whole: bool) -> Iterator[Scanned]:
    return blocks_of(tile, list(map(unmasked, chunks)), limit, whole)


def _summary(
    summarise: Callable[[Iterable[Scanned]], Summary],
    limit: int,
    in_tiles: bool,
    tile: Slices,
    *chunks: Any,
) -> Summary:
    return summarise(_blocks(tile, chunks, limit, in_tiles))


def _mapped(compute: Compute, limit: int, *chunks: Any, block_info: Any = None) -> Floats:
    tile = tuple(slice(*cut) for cut in block_info[0]["array-location"])
    return assembled(tile, compute, _blocks(tile, chunks, limit, False))
