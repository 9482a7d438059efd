"""A Dask client for the command line, and loaded tensors as arrays that its workers read."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np

from invariantc.arrays import LabelledTensor, is_sparse
from invariantc.arrays.system.dask_tasks import cluster_threads, unique_name
from invariantc.arrays.system.memory import on_workers_with
from invariantc.arrays.system.resources import job_memory
from invariantc.compiler.cost.chunks import contiguous_chunk, tile_of
from invariantc.errors import DataError, InvariantError, LimitError, require, whole_number
from invariantc.runtime.scratch import scratch_folder
from invariantc.runtime.streaming import TASKS_PER_THREAD

_PURPOSE = "running on a cluster"

# By default Dask has the C library hand each freed tile back to the system, and fetch it anew.
_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
_KEEP_TILES = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**26}

_LEAST_WORKER_BYTES = 2**28  # an idle one holds half of this, and Dask pauses it at 80%

_LARGEST_CHUNK = 2**23  # entries; 64 MB, near the 100 MB that Dask advises
_SMALLEST_CHUNK = 2**16  # entries; fewer are read in less time than a task takes to schedule


@contextmanager
def cluster(scheduler: str | None, workers: int | None) -> Iterator[Callable[[Any], Any]]:
    """Connect to a scheduler, or start worker processes on loopback, without a dashboard.

    Yields
    ------
    callable
        Takes what :func:`invariantc.load` gave, and returns it for the workers to read. Without
        ``scheduler`` and ``workers`` it returns it as it is.
    """
    if scheduler is None and workers is None:
        yield lambda tensor: tensor
        return
    if scheduler is not None and workers is not None:
        raise InvariantError("give a scheduler's address or a number of workers, not both.")
    distributed = require("distributed", "dask", _PURPOSE)
    with ExitStack() as stack:
        address = scheduler
        if workers is not None:
            count = whole_number(workers, "the number of workers", 1, InvariantError)
            address = stack.enter_context(local_cluster(count))
            stack.enter_context(on_workers_with(job_memory() // count))
        try:
            stack.enter_context(distributed.Client(address))
        except (OSError, ValueError) as error:
            raise InvariantError(
                f"cannot reach a Dask scheduler at {scheduler}: {error}"
            ) from error
        yield _on_workers


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """One-thread worker processes that share the job's memory, and only this machine can reach."""
    distributed, config = (
        require(name, "dask", _PURPOSE) for name in ("distributed", "dask.config")
    )
    memory = job_memory()
    if workers > (most := memory // _LEAST_WORKER_BYTES):
        raise LimitError(
            f"the {memory:.3g} bytes of memory that this job may use hold at most {most} workers; "
            f"got {workers}. Ask for fewer, or for more memory."
        )
    with ExitStack() as stack:
        folder = Path(config.get("temporary-directory", None) or gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        settings = {
            _ENVIRONMENT: config.get(_ENVIRONMENT) | _KEEP_TILES,
            "temporary-directory": str(stack.enter_context(scratch_folder(folder))),
        }
        with config.set(settings):
            started = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory // workers,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
            )
        yield stack.enter_context(started)


@dataclass(frozen=True)
class _MappedFile:
    """What a worker needs to map a file itself. A pickled ``memmap`` would hold the entries."""

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Any
    chunks = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, block: Any) -> Any:
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(mapped[block])


def _on_workers(tensor: Any) -> Any:
    if isinstance(tensor, LabelledTensor):
        return replace(tensor, data=_on_workers(tensor.data))
    if is_sparse(tensor) or not getattr(tensor, "shape", None):
        raise DataError("only a dense tensor runs on a cluster. Leave out the cluster's option.")
    if isinstance(tensor, np.memmap):
        order = "C" if tensor.flags.c_contiguous else "F"
        tensor = _MappedFile(str(tensor.filename), tensor.offset, tensor.shape, tensor.dtype, order)
    shape = tuple(tensor.shape)
    chunk = getattr(tensor, "chunks", None) or contiguous_chunk(
        shape, getattr(tensor, "order", "C") == "F"
    )
    room = min(
        max(prod(shape) // (TASKS_PER_THREAD * cluster_threads()), _SMALLEST_CHUNK),
        _LARGEST_CHUNK,
    )
    return require("dask.array", "dask", _PURPOSE).from_array(
        tensor,
        chunks=tile_of(shape, chunk, max(room, prod(chunk))),
        name=unique_name("read"),
        meta=np.empty((0,) * len(shape), tensor.dtype),
        inline_array=True,
    )
