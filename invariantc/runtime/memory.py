"""The memory limit."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from invariantc.errors import number_between

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def resolve_limit(memory_limit: float | None) -> int:
    """The limit in bytes. The default follows total memory, not free, so plans ignore the load."""
    if memory_limit is None:
        return _total_memory() // 2
    return int(number_between(memory_limit, "memory_limit, in bytes,", 0))


@cache
def _total_memory() -> int:
    total = int(psutil.virtual_memory().total)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or the word "max"
            total = min(total, int(Path(path).read_text()))
    return total
