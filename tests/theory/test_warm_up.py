import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import invariantc as ic
from invariantc.theory.law import root_between
from invariantc.theory.wick import expectations
from invariantc.theory.wick.effort import WarmUp


@pytest.mark.parametrize("noise", ["iid", "symmetric", "antisymmetric", "traceless", "haar"])
@pytest.mark.parametrize("spike", [False, True])
def test_small_moments_are_the_same_without_the_compiled_recursion(noise, spike, monkeypatch):
    g = ic.Graph.parse("abc,abc*") if noise == "haar" else ic.melon()

    def moments():
        return [
            f(h, noise=noise, spike=spike) for f in (ic.mean, ic.variance) for h in (g, g.cut("a"))
        ]

    expected = moments()
    monkeypatch.setattr(expectations, "_WARM_UP", WarmUp(math.inf))
    monkeypatch.setattr(expectations, "_counts", None)
    assert moments() == expected


def test_the_warm_up_ends_with_the_first_large_expectation():
    warm_up = WarmUp()
    assert [warm_up.suits(moves) for moves in (100, 1e9, 100)] == [True, False, False]


@given(st.floats(1e-3, 1e3), st.floats(0.2, 9))
def test_a_root_takes_far_fewer_steps_than_bisection(root, power):
    calls = []

    def excess(x):
        calls.append(x)
        return math.tanh((x / root) ** power - 1)

    assert root_between(excess, 0, 7 * root) == pytest.approx(root, 1e-12)
    assert len(calls) < 25
