"""Small jobs from a cold shell, beside an interpreter that only imports NumPy."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import invariantc as ic
from tests.benchmarks.timing import turns

# With the most time that each may take, in imports of NumPy: half of what version 0.1.0 took.
JOBS = {
    "detect spike.npy": 7.5,
    "detect noise.npy": 7.5,
    "moments tetrahedron": 9,
    "threshold tetrahedron --shape 100": 9,
    "fit cp spike.npy --rank 2": 12,
}
_ROUNDS = 5  # the first also writes the bytecode


def cold_shell():
    with TemporaryDirectory() as folder:
        for name, beta in ("spike", [60, 40]), ("noise", 0):
            np.save(Path(folder, name), ic.spiked_tensor((20, 20, 20), beta)[0])
        # An installed package has its bytecode, even where a checkout is told to write none.
        environment = os.environ | {
            "PYTHONPATH": str(Path(ic.__file__).parents[1]),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode")),
        }
        run = partial(subprocess.run, cwd=folder, env=environment, check=True, capture_output=True)
        lines = {job: ["-m", "invariantc", *job.split()] for job in JOBS}
        lines["numpy"] = ["-c", "import numpy"]
        calls = {name: partial(run, [sys.executable, *line]) for name, line in lines.items()}
        times, _ = turns(calls, _ROUNDS, pause=0)
    numpy = times["numpy"]
    for job, most in JOBS.items():
        yield (
            f"`invariantc {job}` from a cold shell",
            f"at most {most:g} times `import numpy`",
            f"{times[job]:.2f} s, {times[job] / numpy:.1f} times its {numpy:.3f} s",
        )


SECTIONS = [cold_shell]
