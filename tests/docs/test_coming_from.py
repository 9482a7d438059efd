"""The calls in the tables for users of other libraries run, and do the same thing."""

import importlib
import re
from functools import cache

import numpy as np
import opt_einsum
import pytest

import invariantc as ic
from tests.docs.pages import ROOT

PAGE = (ROOT / "docs" / "coming-from.md").read_text(encoding="utf-8")
ROWS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in re.findall(r"(?m)^\|.*`.*\|$", PAGE)
]
MODELS = {row[0]: row[1:] for row in ROWS if len(row) == 5}
CONTRACT, EXPRESSION, PATH = (row for row in ROWS if len(row) == 2)

_random = np.random.default_rng(0)
_rates = np.einsum("ir,jr,kr", *(2 + _random.gamma(1, 5, (size, 3)) for size in (8, 9, 10)))
X = np.round(_rates + _random.standard_normal(_rates.shape))


@cache
def ours(call):
    return eval(call, {"X": X, "ic": ic, **{x: getattr(ic.models, x) for x in ic.models.__all__}})


def distance(first, second):
    return np.linalg.norm(first - second) / np.linalg.norm(X)


@pytest.mark.parametrize("task", ["Fit CP", "Keep it nonnegative", "Fit Tucker"])
def test_tensorly_gives_the_same_fit(task):
    pytest.importorskip("tensorly")
    names = vars(importlib.import_module("tensorly.decomposition"))
    theirs = eval(MODELS[task][0], {**names, "X": X}).to_tensor()
    assert distance(ours(MODELS[task][3]).reconstruct(), theirs) < 0.05


@pytest.mark.parametrize("task", ["Fit CP", "Fit counts", "Fit Tucker"])
def test_pyttb_gives_the_same_fit(task):
    names = vars(pytest.importorskip("pyttb"))
    theirs = eval(MODELS[task][1], {**names, "X": X})[0].full().data
    assert distance(ours(MODELS[task][3]).reconstruct(), theirs) < 0.05


def test_our_other_calls():
    assert ours(MODELS["Choose a rank"][3]).best == 3
    scaled = ours(MODELS["Centre and scale"][3])
    assert np.allclose(scaled.mean(axis=0), 0)
    assert np.allclose((scaled**2).mean(axis=(0, 2)), 1)
    assert distance(ours(MODELS["Form the fit"][3]), _rates) < 0.05


def test_opt_einsum_gives_the_same_values():
    names = {**vars(opt_einsum), "X": X}
    assert np.allclose(ours(CONTRACT[1]), eval(CONTRACT[0], names))
    assert np.allclose(ours(EXPRESSION[1])(X), eval(EXPRESSION[0], names)(X, X))
    assert eval(PATH[0], names)[0] == [(0, 1)]
    assert "flops" in ours(PATH[1])
