"""The default memory and threads, under mock cgroups and Slurm's variables."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import invariantc as ic
from invariantc.arrays.system import resources, threads
from invariantc.arrays.system.memory import resolve_limit
from invariantc.runtime.cluster import cluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups and Slurm are Linux's")

GIB = 2**30
HOST = 512 * GIB
UNLIMITED = 9223372036854771712


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """A large machine without limits. Call it with the files that a test needs."""

    def forget():
        resources.process_memory.cache_clear()
        resources.thread_limit.cache_clear()

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n".replace("@", str(tmp_path)))

    for name in [*os.environ]:
        if name.startswith("SLURM_") or name in resources.THREAD_VARIABLES:
            monkeypatch.delenv(name)
    memory = psutil.virtual_memory()._asdict() | {"total": HOST}
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(**memory))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr("resource.getrlimit", lambda _: (HOST, -1))
    monkeypatch.setattr(resources, "_PROCESS", tmp_path)
    forget()
    yield write
    forget()


def defaults():
    """The memory of which a program takes half, and the most threads."""
    return 2 * ic.compile(ic.melon(), (2, 2, 2)).memory_limit, resources.thread_limit()


def test_without_limits_the_host_counts():
    assert defaults() == (HOST, None)


@pytest.mark.parametrize("level", ["", "job/", "job/step/", "job/step/task/"])
def test_version_2_limits_hold_from_any_ancestor(host, level):
    host(
        {
            "cgroup": "0::/job/step/task",
            "mountinfo": r"35 24 0:30 / @/c\040g rw,nosuid shared:9 - cgroup2 cgroup2 rw",
            "c g/job/step/task/memory.max": "max",
            "c g/job/step/task/cpu.max": "max 100000",
            "c g/job/memory.max": 100 * GIB,
            "c g/other/memory.max": GIB,
            "memory.max": GIB,
            f"c g/{level}memory.max": 4 * GIB,
            f"c g/{level}cpu.max": "250000 100000",
        }
    )
    assert defaults() == (4 * GIB, 3)


def test_version_1_has_a_hierarchy_for_each_controller(host):
    host(
        {
            "cgroup": "5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/a/b\n0::/",
            "mountinfo": "40 36 0:36 / @/memory rw - cgroup cgroup rw,memory\n"
            "41 36 0:37 / @/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
            "46 36 0:42 / @/unified rw - cgroup2 cgroup2 rw",
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/slurm/job_7/memory.limit_in_bytes": 6 * GIB,
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": UNLIMITED,
            "cpu,cpuacct/a/cpu.cfs_quota_us": 50000,
            "cpu,cpuacct/a/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/a/b/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/a/b/cpu.cfs_period_us": 100000,
        }
    )
    assert defaults() == (6 * GIB, 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("memory.limit_in_bytes", 2 * GIB),
        ("inner/memory.limit_in_bytes", 2 * GIB),
        ("memory.stat", f"cache 5\nhierarchical_memory_limit {2 * GIB}"),
    ],
)
def test_a_container_sees_its_own_cgroup_as_the_top(host, name, text):
    mount = "40 36 0:36 /docker/f00 @/memory ro master:5 - cgroup cgroup rw,memory"
    host({"cgroup": "4:memory:/docker/f00/inner", "mountinfo": mount, f"memory/{name}": text})
    assert defaults() == (2 * GIB, None)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"MEM_PER_NODE": 8192, "CPUS_ON_NODE": 6}, (8 * GIB, 6)),
        ({"MEM_PER_CPU": 1024, "CPUS_PER_TASK": 4}, (4 * GIB, 4)),
        ({"MEM_PER_CPU": 1024, "CPUS_PER_TASK": 4, "CPUS_ON_NODE": 16}, (4 * GIB, 4)),
        ({"MEM_PER_CPU": 1024, "CPUS_ON_NODE": 16}, (16 * GIB, 16)),
        ({"MEM_PER_CPU": 1024}, (GIB, None)),
        ({"MEM_PER_GPU": 2048, "GPUS_ON_NODE": 3}, (6 * GIB, None)),
        ({"MEM_PER_NODE": 0, "CPUS_PER_TASK": ""}, (HOST, None)),
        ({"MEM_PER_NODE": 2**30}, (HOST, None)),
    ],
)
def test_slurm(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert defaults() == expected


def test_affinity_and_ulimit(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4, 9})
    monkeypatch.setattr("resource.getrlimit", lambda _: (2 * GIB, -1))
    assert defaults() == (2 * GIB, 3)


def test_the_users_own_number_of_threads_wins(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert resources.thread_limit() is None


@pytest.mark.parametrize("cpus", [1, 2])
def test_programs_and_blas_together_stay_within_the_cpus(monkeypatch, cpus):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", str(cpus))
    seen, matmul = set(), np.matmul

    def noting(*arguments, **options):
        seen.add((threading.get_ident(), threads._blas_threads()))
        return matmul(*arguments, **options)

    monkeypatch.setattr(np, "matmul", noting)
    with threadpool_limits(4):
        before = threadpool_info()
        for size in 20, 60:  # without and with a loop; BLAS has no threads for smaller products
            seen.clear()
            assert ic.evaluate(ic.tetrahedron(), np.ones((size,) * 3)) == size**6
            assert 1 <= sum(count for _, count in seen) <= cpus
        assert threadpool_info() == before


def test_a_command_limits_every_library(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    code = """
import atexit, threadpoolctl
from invariantc.cli import main
atexit.register(lambda: print({each["num_threads"] for each in threadpoolctl.threadpool_info()}))
main()
"""
    line = [sys.executable, "-c", code, "explain", "melon", "--shape", "3,3,3"]
    root = Path(ic.__file__).parents[1]
    assert subprocess.check_output(line, cwd=root, text=True).endswith("{1}\n")


def test_workers_share_the_jobs_memory(monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1024")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(ic.LimitError, match="at most 4 workers"), cluster(None, 5):
        pass
    with cluster(None, 2):
        workers = distributed.get_client().scheduler_info()["workers"].values()
        assert [worker["memory_limit"] for worker in workers] == [GIB // 2] * 2
        assert all(Path(each["local_directory"]).is_relative_to(tmp_path) for each in workers)
        assert resolve_limit(None) == GIB // 4
    assert (resolve_limit(None), list(tmp_path.iterdir())) == (GIB // 2, [])
