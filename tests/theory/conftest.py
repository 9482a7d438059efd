import pytest

from invariantc.theory.wick import expectations
from invariantc.theory.wick.effort import WarmUp


@pytest.fixture(autouse=True)
def _compiled_from_the_start(monkeypatch):
    """Otherwise it would depend on the order of the tests which recursion they reach."""
    monkeypatch.setattr(expectations, "_WARM_UP", WarmUp(0))
