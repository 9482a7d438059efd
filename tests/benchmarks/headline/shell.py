"""Small jobs from a cold shell, beside version 0.1.0 from this checkout's history."""

import os
import shutil
import subprocess
import sys
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

import invariantc as ic
from tests.benchmarks.timing import turns

JOBS = [
    "detect spike.npy",
    "detect noise.npy",
    "moments tetrahedron",
    "threshold tetrahedron --shape 100,100,100",
    "fit cp spike.npy --rank 2",
]
_EARLIER = "a5f96df"  # the commit of version 0.1.0
_ROUNDS = 4  # the first also writes the bytecode and Numba's cache


def _copies(folder):
    """Of both versions, so that each may write its bytecode, as an installed package has it."""
    now, earlier, package = folder / "now", folder / "earlier", Path(ic.__file__).parent
    shutil.copytree(package, now / package.name)
    command = ["git", "archive", "--format=zip", _EARLIER, package.name]
    try:
        archive = subprocess.run(command, cwd=package.parent, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):  # the checkout has no history
        return {"now": now}
    ZipFile(BytesIO(archive.stdout)).extractall(earlier)
    return {"now": now, "earlier": earlier}


def cold_shell():
    with TemporaryDirectory() as folder:

        def run(path, *arguments):
            environment = os.environ | {"PYTHONPATH": str(path), "PYTHONDONTWRITEBYTECODE": ""}
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        for name, beta in ("spike", [60, 40]), ("noise", 0):
            np.save(Path(folder, name), ic.spiked_tensor((20, 20, 20), beta)[0])
        calls = {
            (job, version): partial(run, path, "-m", "invariantc", *job.split())
            for version, path in _copies(Path(folder)).items()
            for job in JOBS
        }
        calls["numpy"] = partial(run, folder, "-c", "import numpy")
        times, _ = turns(calls, _ROUNDS, pause=0)
    for job in JOBS:
        now, earlier = times[job, "now"], times.get((job, "earlier"))
        beside = f"{now / earlier:.2f} of {earlier:.2f} s" if earlier else "0.1.0 is not at hand"
        yield (
            f"`invariantc {job}` from a cold shell",
            "half the time of 0.1.0",
            f"{now:.2f} s, {beside}; `import numpy` takes {times['numpy']:.2f} s",
        )


SECTIONS = [cold_shell]
