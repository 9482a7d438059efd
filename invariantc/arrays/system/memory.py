"""The memory limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from invariantc.arrays.system.resources import process_memory
from invariantc.errors import number_between

_WORKER_MEMORY = ContextVar[int | None]("worker_memory", default=None)


def resolve_limit(memory_limit: float | None) -> int:
    """The limit in bytes. The default follows total memory, not free, so plans ignore the load."""
    if memory_limit is None:
        return (_WORKER_MEMORY.get() or process_memory()) // 2
    return int(number_between(memory_limit, "memory_limit, in bytes,", 0))


@contextmanager
def on_workers_with(memory: int) -> Iterator[None]:
    """Meanwhile the default follows a worker's bytes, since the limit holds for each task."""
    token = _WORKER_MEMORY.set(min(memory, process_memory()))
    try:
        yield
    finally:
        _WORKER_MEMORY.reset(token)
