"""The memory and the CPUs that this process may use: the host's, less what a job or container bars.

joblib and Dask read only the topmost cgroup or only the process's own, and neither asks Slurm,
which puts its limits on an ancestor.
"""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"

_PROCESS = Path("/proc/self")
_MEMORY_FILES = "memory.max", "memory.high", "memory.limit_in_bytes"
_SLURM_UNIT = 2**20  # bytes; Slurm gives memory in megabytes


@cache
def process_memory() -> int:
    """The bytes for this process. It may be one of a job's tasks, and be under a ``ulimit``."""
    limits = [job_memory(), _slurm("MEM_PER_CPU") * _slurm("CPUS_PER_TASK") * _SLURM_UNIT]
    if sys.platform != "win32":
        import resource

        limits += [resource.getrlimit(k)[0] for k in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def job_memory() -> int:
    """The bytes for this process and its workers together."""
    import psutil  # which ``invariantc --help`` need not load

    cpus = _slurm("CPUS_ON_NODE") or _slurm("CPUS_PER_TASK") or 1
    limits = [
        int(psutil.virtual_memory().total),
        _SLURM_UNIT * _slurm("MEM_PER_NODE"),
        _SLURM_UNIT * _slurm("MEM_PER_CPU") * cpus,
        _SLURM_UNIT * _slurm("MEM_PER_GPU") * _slurm("GPUS_ON_NODE"),
    ]
    for folder in _cgroups("memory"):
        limits += [_number(_text(folder / name)) for name in _MEMORY_FILES]
        # Version 1 also tells of the ancestors that a container cannot see.
        above = re.findall(r"hierarchical_memory_limit (\d+)", _text(folder / "memory.stat"))
        limits += map(int, above)
    return min(limit for limit in limits if limit > 0)


@cache
def thread_limit() -> int | None:
    """The CPUs that are allotted; ``None`` if none are, or if the user has set the threads."""
    if any(map(os.environ.get, THREAD_VARIABLES)):
        return None
    limits = [_slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE"), *map(_quota, _cgroups("cpu"))]
    if sys.platform == "linux" and (bound := len(os.sched_getaffinity(0))) != os.cpu_count():
        limits.append(bound)
    return min(filter(None, limits), default=None)


def _quota(folder: Path) -> int:
    """A cgroup's CPU time, in whole CPUs; 0 if it has no limit."""
    version_1 = (_text(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    quota, period = map(_number, _text(folder / "cpu.max").split() or version_1)
    return math.ceil(quota / period) if period else 0


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of its ancestors, in versions 1 and 2."""
    memberships = re.findall(r"^\d+:([^:]*):(.*)$", _text(_PROCESS / "cgroup"), re.MULTILINE)
    paths = {name: path for names, path in memberships for name in names.split(",")}
    mounts = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for *places, kind, options in re.findall(mounts, _text(_PROCESS / "mountinfo"), re.MULTILINE):
        if kind == "cgroup2" or controller in options.split(","):
            root, mount = map(_unescaped, places)
            own = PurePosixPath(paths.get("" if kind == "cgroup2" else controller, root))
            below = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount, each) for each in (below, *below.parents))


def _unescaped(path: str) -> str:
    """``mountinfo`` writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _text(path: Path) -> str:
    with suppress(OSError):  # each version has its own files, and other systems have none
        return os.fsdecode(path.read_bytes())
    return ""


def _slurm(name: str) -> int:
    return _number(os.environ.get(f"SLURM_{name}", ""))


def _number(text: str) -> int:
    """0 for the ways of saying that there is no limit: nothing, ``max`` and -1."""
    return int(text) if text.strip().isdecimal() else 0
