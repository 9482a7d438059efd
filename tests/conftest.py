import gc
import os
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

TORCH_PATHS = (
    "invariantc/runtime/device",
    "invariantc/runtime/backends/torch_kernels.py",
    "tests/devices.py",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    # The workers inherit this. An idle BLAS thread would otherwise spin on another worker's core.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if not find_spec("torch"):  # the search for doctests imports every module
        for path in TORCH_PATHS:
            config.option.ignore.append(config.rootpath / path)


def pytest_collection_finish():
    """The modules and the tests stay to the end, so the collector need not go through them."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _threads(request):
    """Processes share the cores, so only the tests of programs themselves get threads."""
    keeps_threads = request.path.parent.name in ("compiler", "arrays", "runtime")
    with nullcontext() if keeps_threads else threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _global_seed():
    """The peers draw their starts from NumPy's global state."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def amino():
    path = Path(__file__).parents[2] / "shared" / "data" / "amino.npy"
    if not path.exists():
        pytest.skip("the amino acid data are not distributed with the project")
    return path
