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
    """The search for doctests imports every module, and these import PyTorch."""
    if not find_spec("torch"):
        for path in TORCH_PATHS:
            config.option.ignore.append(config.rootpath / path)


@pytest.fixture(autouse=True, scope="module")
def _threads(request):
    """Processes share the cores, so only the tests of programs themselves get threads."""
    keeps_threads = request.path.parent.name in ("compiler", "arrays", "runtime")
    with nullcontext() if keeps_threads else threadpool_limits(1):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def amino():
    path = Path(__file__).parents[2] / "shared" / "data" / "amino.npy"
    if not path.exists():
        pytest.skip("the amino acid data are not distributed with the project")
    return path
