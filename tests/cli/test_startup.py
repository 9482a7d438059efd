"""A small job loads only the libraries that it needs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import invariantc as ic

HEAVY = {
    *("matplotlib", "networkx", "numba", "pandas", "rich", "sklearn", "sympy"),
    *("numpy.f2py", "scipy.ndimage", "scipy.optimize", "scipy.special", "scipy.stats"),
}
_JOB = """
import gc, sys
from invariantc.cli import main
try:
    main()
except SystemExit as end:
    assert not end.code and gc.isenabled()
print(*sys.modules, file=sys.stderr)
"""


def python(code, *arguments, folder):
    environment = os.environ | {"PYTHONPATH": str(Path(ic.__file__).parents[1])}
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("detect noise.npy", {"scipy.special"}),
        ("recover spike.npy", {"scipy.special"}),
        ("moments tetrahedron", {"sympy"}),
        ("threshold tetrahedron --shape 100", {"sympy", "scipy.special"}),
        ("fit cp spike.npy --rank 1 -o m.npz -o t.csv", {"sklearn", "scipy.special"}),
    ],
)
def test_the_libraries_of_a_job(line, allowed, tmp_path):
    for name, beta in ("noise", 0), ("spike", 40):
        np.save(tmp_path / name, ic.spiked_tensor((9, 10, 11), beta)[0])
    assert HEAVY.intersection(python(_JOB, *line.split(), folder=tmp_path).split()) <= allowed


def test_scikit_learn_still_has_the_libraries_that_were_put_off(tmp_path):
    code = (
        "from invariantc.cli.startup import load_estimators; load_estimators();"
        "from sklearn.utils import fixes; frame = fixes.pd.DataFrame;"
        "assert fixes.scipy.stats.norm.cdf(0) == 0.5;"
        "import pandas; assert frame is pandas.DataFrame"
    )
    python(code, folder=tmp_path)


def test_numpy_still_has_the_tools_that_were_put_off(tmp_path):
    code = (
        "from invariantc.cli.startup import load_numpy; load_numpy();"
        "import numpy, scipy.special; same = numpy.testing.assert_equal;"
        "from numpy.testing import assert_equal; assert same is assert_equal;"
        "import numpy.f2py as f2py; assert f2py.get_include()"
    )
    python(code, folder=tmp_path)
