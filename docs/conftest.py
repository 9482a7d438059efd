"""How the pages run as doctests."""

from importlib.util import find_spec

import pytest
from threadpoolctl import threadpool_limits

collect_ignore = ["api.md"] if find_spec("torch") else ["api.md", "gpu.md"]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _one_thread():
    """The test processes share the cores."""
    with threadpool_limits(1):
        yield
