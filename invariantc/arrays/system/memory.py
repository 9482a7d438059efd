"""The memory limit, and the reuse of memory that was freed."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from invariantc.arrays.system.resources import process_memory
from invariantc.errors import number_between

_WORKER_MEMORY = ContextVar[int | None]("worker_memory", default=None)
_REUSED_BYTES = 31 * 2**20  # just under the most to which glibc raises its threshold for mapping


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


def reuse_freed_blocks() -> None:
    """Let each block of a loop take the memory of the last, and not new pages from the system.

    glibc maps and unmaps large arrays one by one, until it has seen a larger one freed (see
    mallopt(3)). The one that it is shown here is never touched, and so takes no memory.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(_REUSED_BYTES))))
