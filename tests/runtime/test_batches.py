from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from tests.helpers import (
    einsum,
    graphs,
    least_memory,
    random_shape,
    seeds,
    symmetric_integers,
    traced_peak,
)


@settings(max_examples=40)
@given(graphs(max_slots=12, max_cuts=1), seeds, st.integers(1, 7), st.sampled_from([1, 8, None]))
def test_a_batch_gives_each_member_its_value(graph, seed, length, slack):
    rng = np.random.default_rng(seed)
    batch = rng.integers(-2, 3, (length, *random_shape(graph, rng)))
    evaluate = partial(ic.evaluate, [graph, ic.gradient(graph) * 2], batch, batch=True)
    limit = slack and slack * least_memory(evaluate)
    values, gradients = evaluate(memory_limit=limit)
    assert np.array_equal(values, [einsum(graph, X) for X in batch])
    assert np.array_equal(gradients[-1], 2 * ic.evaluate(ic.gradient(graph), batch[-1]))


def test_operands_without_the_axis_serve_every_member(rng):
    A, v = ic.Tensor(2, name="A"), ic.Tensor(1, name="v")
    i, j = ic.indices("i j")
    listed = [ic.contract(A[i, j] * v[j], out=i), ic.contract(A[i, j] * A[i, j])]
    program = ic.compile(listed, {"A": (3, 4), "v": (4,)})
    a, vectors = rng.integers(-3, 4, (3, 4)), rng.integers(-3, 4, (5, 4))
    images, norms = program(A=a, v=vectors)
    assert np.array_equal(images, vectors @ a.T)
    assert np.array_equal(norms, np.full(5, np.sum(a * a)))
    with pytest.raises(ic.ShapeError, match="differ in length"):
        program(A=np.ones((2, 3, 4)), v=vectors)


@pytest.mark.parametrize(("length", "n"), [(3000, 6), (3, 45)])
@pytest.mark.parametrize("limit", [2e6, 3e7])
def test_memory_does_not_grow_with_the_batch(length, n, limit, rng):
    batch = rng.integers(-2, 3, (length, n, n, n)).astype(np.float32)
    program = ic.compile(ic.tetrahedron().cut("b"), (n, n, n), memory_limit=limit)
    program(batch)  # plans
    values, peak = traced_peak(lambda: program(batch))
    assert peak <= limit
    assert np.array_equal(values[-1], einsum(ic.tetrahedron().cut("b"), batch[-1].astype(int)))


def test_the_least_limit_holds_with_large_results():
    batch = np.ones((2, 500, 3, 3))
    evaluate = partial(ic.evaluate, ic.melon().cut("a"), batch, batch=True)
    limit = least_memory(evaluate)
    evaluate(memory_limit=limit)  # plans
    assert traced_peak(lambda: evaluate(memory_limit=limit))[1] <= limit + 30_000


def test_checking_symmetry_stays_within_the_limit():
    program = ic.compile(ic.melon(), (2, 2, 2), symmetric=True, memory_limit=1e6)
    batch = np.ones((50_000, 2, 2, 2))
    assert traced_peak(lambda: program(batch))[1] <= 1e6
    batch[-1, 0, 0, 1] = 2
    with pytest.raises(ic.DataError, match="member 49999 "):
        program(batch)


def test_each_member_must_be_symmetric_whatever_its_scale(rng):
    batch = np.array([symmetric_integers(rng, (4, 4, 4)) * s for s in (1e30, 0, 1e-200, 1.0)])
    program = ic.compile(ic.melon(), (4, 4, 4), symmetric=True)
    assert program(batch)[3] == np.sum(batch[3] ** 2)
    batch[2, 0, 1, 2] += 1e-205
    with pytest.raises(ic.DataError, match="member 2 of the tensor is not symmetric"):
        program(batch)


def test_evaluate_takes_a_batch_only_when_asked():
    with pytest.raises(ic.ShapeError, match=r"must have order 3.*batch=True"):
        ic.evaluate(ic.melon(), np.ones((2, 2, 2, 2)))
    with pytest.raises(ic.ShapeError, match="one more axis in front"):
        ic.evaluate(ic.melon(), np.ones((2, 2, 2)), batch=True)
    with pytest.raises(ic.DataError, match=r"missing entry \(NaN\) at \(1, 0, 0, 1\)"):
        ic.evaluate(
            ic.melon(), np.ma.masked_equal(np.arange(16).reshape(2, 2, 2, 2), 9), batch=True
        )
