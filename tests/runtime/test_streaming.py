"""Programs on tensors that stay in their files."""

import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.arrays.conversion import as_tensor
from tests.helpers import traced_peak
from tests.streaming import Chunked

T, S = ic.Tensor(3), ic.Tensor(3, name="S")
B, C, v = ic.Tensor(2, name="B"), ic.Tensor(2, name="C"), ic.Tensor(1, name="v")
a, b, c, d, r = ic.indices("a b c d r")
CUTS = [ic.melon().cut(label) for label in "abc"]
PILLOWS = [ic.pillow(color) for color in range(3)]
COLORED = [
    ic.melon(),
    ic.tetrahedron(),
    ic.tetrahedron().cut("b"),
    ic.pillow(1).cut("c"),
    ic.melon() * ic.melon() - 3 * ic.pillow(2) + 7,
    ic.distinct(ic.pillow(0)),
    ic.distinct(CUTS[1]),
    ic.gradient(ic.pillow(1)),
    ic.contract(T[a, b, c], out=(c, a)),
    ic.contract(T[a, b, c] * T[d, b, c] - 2 * ic.delta(a, d), out=(a, d)),
    ic.contract(0 * T[a, b, c] * T[d, b, c] + ic.delta(a, d), out=(a, d)),
    *CUTS,
    *PILLOWS,
    *ic.enumerate_graphs(3, 6),
]
MIXED = [
    ic.tadpole(),
    ic.tadpole().cut("a"),
    ic.Graph.parse("abc,bca"),
    ic.Graph.parse("abc,cde,efa,bdf"),
]


def smallest(run, limit=1000):
    """The result under about the least limit that works, at which the tiles are the most."""
    try:
        return run(memory_limit=limit)
    except ic.MemoryLimitError as error:
        return run(memory_limit=error.least)


def explained_passes(program, X):
    return float(re.search("passes: (.*)", program.explain(X))[1])


def small_integers(shape, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape)


@settings(max_examples=40)
@given(st.data())
def test_any_chunks_and_any_limit_give_the_exact_value(data):
    is_cubic = data.draw(st.booleans())
    shape = (7, 7, 7) if is_cubic else data.draw(st.permutations([5, 7, 9]).map(tuple))
    X = small_integers(shape).astype(data.draw(st.sampled_from(["int8", "float32", ">f8"])))
    symmetric = is_cubic and data.draw(st.booleans())
    if symmetric:
        X = X + X.transpose(1, 2, 0) + X.transpose(2, 0, 1)
        X = X + X.transpose(1, 0, 2)
    what = data.draw(st.lists(st.sampled_from(COLORED + MIXED * is_cubic), min_size=1, max_size=2))
    chunks = data.draw(st.none() | st.tuples(*(st.integers(1, size) for size in shape)))
    stored = Chunked(X, chunks, data.draw(st.sampled_from("CF")))
    run = partial(ic.evaluate, what, stored, symmetric=symmetric)
    for found, expected in zip(
        smallest(run, data.draw(st.integers(6000, 30000))), ic.evaluate(what, X)
    ):
        np.testing.assert_array_equal(found, expected)


def test_several_operands_some_of_them_streamed():
    X, Y = small_integers((20, 30, 16)), small_integers((20, 30, 16), 1)
    arrays = {"B": small_integers((30, 4), 2), "C": small_integers((16, 4), 3)}
    what = [
        ic.contract(T[a, b, c] * B[b, r] * C[c, r], out=(a, r)),
        ic.contract(T[a, b, c] * S[d, b, c], out=(d, a)),
        ic.contract(B[b, r] * C[c, r], out=(b, c)),
    ]
    stored = {"T": Chunked(X, (5, 30, 4)), "S": Chunked(Y, None, "F")}
    found = ic.evaluate(what, memory_limit=60_000, **stored, **arrays)
    np.testing.assert_array_equal(found[0], np.einsum("abc,br,cr->ar", X, *arrays.values()))
    np.testing.assert_array_equal(found[1], np.einsum("abc,dbc->da", X, Y))
    np.testing.assert_array_equal(found[2], arrays["B"] @ arrays["C"].T)


@pytest.mark.parametrize("order", "CF")
def test_the_samples_of_a_moment_tensor_are_read_once(order):
    samples = small_integers((200_000, 5))
    stored = Chunked(samples, (10_000, 5), order)
    found = ic.evaluate(ic.melon(), ic.MomentTensor(stored, 3), memory_limit=3e6)
    assert found == pytest.approx(
        np.square(np.einsum("sa,sb,sc->abc", *[samples] * 3) / 200_000).sum()
    )
    assert stored.passes == 1


@pytest.mark.parametrize(
    ("what", "chunks", "passes"),
    [
        (ic.melon(), (8, 8, 8), 1),
        (ic.melon(), (64, 64, 1), 1),
        (ic.melon(), None, 1),
        (PILLOWS[0], (8, 8, 8), 1),
        (PILLOWS[:2], (8, 8, 8), 1),
        (PILLOWS, (8, 8, 8), 2),  # no slab holds whole fibres of all three modes
        (ic.distinct(CUTS[0]), (8, 8, 8), 1),
    ],
)
def test_passes(what, chunks, passes):
    X = small_integers((64, 64, 64)).astype(float)
    stored = Chunked(X, chunks)
    np.testing.assert_array_equal(
        ic.evaluate(what, stored, memory_limit=1.5e6), ic.evaluate(what, X)
    )
    assert stored.passes == passes


@pytest.mark.parametrize("graph", [ic.melon(), PILLOWS[0], ic.tetrahedron()])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_memory_and_passes_are_as_explained(graph, dtype):
    X, limit = small_integers((50, 60, 64)).astype(dtype), 800_000
    program = ic.compile(graph, X.shape, memory_limit=limit)
    program(Chunked(X))
    stored = Chunked(X)
    value, peak = traced_peak(partial(program, stored))
    assert value == ic.evaluate(graph, X)
    assert peak <= limit
    assert stored.passes <= 1.2 * explained_passes(program, stored)


def test_bound_programs_and_operators():
    X = small_integers((30, 80, 50)).astype(float)
    stored, cut = Chunked(X, (10, 10, 25)), ic.pillow(1).cut("a")
    operator = ic.linear_operator(cut, stored, memory_limit=500_000)
    vector = np.arange(30.0)
    np.testing.assert_array_equal(operator @ vector, ic.evaluate(cut, X) @ vector)

    what = [ic.contract(T[a, b, c] * v[a], out=(b, c)), ic.melon()]
    for limit, passes in (800_000, 3), (None, 1):  # with room, it is read once and held
        stored = Chunked(X, (10, 10, 25))
        bound = ic.compile(what, {"T": X.shape, "v": (30,)}, memory_limit=limit).bind(T=stored)
        assert bound.result(1) == np.square(X).sum()
        for scale in 1, 2:
            np.testing.assert_array_equal(bound(v=scale * vector)[0], scale * (X.T @ vector).T)
        assert stored.passes == passes


@pytest.mark.parametrize(("dtype", "order"), [("float32", "C"), ("float64", "F")])
def test_binding_copies_a_file_within_the_limit(dtype, order):
    X = small_integers((60, 70, 80)).astype(dtype)
    stored, limit = Chunked(X, (10, 10, 20), order), 9 * X.size
    program = ic.compile(ic.melon(), X.shape, memory_limit=limit)
    program.bind(X)
    bound, peak = traced_peak(partial(program.bind, stored))
    assert bound() == bound() == np.square(X, dtype=float).sum()
    assert peak <= limit
    assert stored.passes == 1


def test_a_bound_file_that_loses_its_symmetry_is_refused():
    X = np.ones((30, 30, 30))
    program = ic.compile(ic.melon(), X.shape, symmetric=True, memory_limit=200_000)
    bound = program.bind(Chunked(X))
    assert bound() == X.size
    X[29, 1, 15] = 2
    with pytest.raises(ic.DataError, match="not symmetric"):
        bound()


@pytest.mark.parametrize("order", "CF")
def test_a_thin_block_is_decoded_a_few_chunks_at_a_time(order):
    X = small_integers((50, 90, 100))
    stored, block = Chunked(X, (25, 20, 20), order), (slice(24, 26), slice(3, 90), slice(0, 95))
    np.testing.assert_array_equal(as_tensor(stored)[block], X[block])
    assert stored.most_decoded <= 2 * 25 * 20 * 20
    assert stored.passes == 1


def test_the_input_checks_hold():
    X = np.ones((12, 12, 12))
    X[9, 2, 5] = 2
    with pytest.raises(ic.DataError, match="not symmetric"):
        ic.evaluate(ic.melon(), Chunked(X, (4, 4, 4)), symmetric=True, memory_limit=10_000)
    X[9, 2, 5] = np.nan
    for graph in ic.melon(), ic.tadpole():
        with pytest.raises(ic.DataError, match=r"NaN\) at \(9, 2, 5\)"):
            ic.evaluate(graph, Chunked(X, (4, 4, 4), "F"), memory_limit=10_000)
    with pytest.raises(ic.DataError, match=r"NaN\) at \(9, 2, 5\)"):
        ic.evaluate(ic.melon(), Chunked(X * 1j))


def test_a_limit_that_is_too_small_is_refused_before_any_reading():
    stored = Chunked(np.broadcast_to(1.0, (300, 300, 300)), (30, 30, 30), "K")
    for graph, symmetric in (ic.melon(), False), (ic.melon(), True), (ic.tadpole(), False):
        with pytest.raises(ic.MemoryLimitError):
            ic.evaluate(graph, stored, symmetric=symmetric, memory_limit=100_000)
    assert stored.passes == 0


@pytest.mark.parametrize("order", "CF")
def test_a_mapped_file_larger_than_the_limit(order, tmp_path):
    X = np.asarray(small_integers((150, 170, 180)), float, order)
    np.save(tmp_path / "x.npy", X)
    mapped, limit = np.load(tmp_path / "x.npy", mmap_mode="r"), 4_000_000
    program = ic.compile(CUTS[1], X.shape, memory_limit=limit)
    assert explained_passes(program, mapped) == 1
    program(mapped)
    value, peak = traced_peak(partial(program, mapped))
    np.testing.assert_array_equal(value, np.tensordot(X, X, [(0, 2), (0, 2)]))
    assert peak <= limit


def test_a_batch_is_read_once():
    X, vector = small_integers((40, 30, 50)), np.arange(50.0)
    M, stored = ic.Tensor(2, name="M"), Chunked(X, (40, 5, 10))
    what = [ic.contract(M[a, b] * v[b], out=a), ic.contract(v[b] * v[b])]
    found = ic.evaluate(what, M=stored, v=vector, batch=True, memory_limit=200_000)
    np.testing.assert_array_equal(found[0], X @ vector)
    np.testing.assert_array_equal(found[1], np.full(40, vector @ vector))
    assert stored.passes == 1


def test_a_limit_that_would_take_days_is_refused_with_one_that_works():
    stored = Chunked(np.broadcast_to(1.0, (2000,) * 3), (50, 50, 50), "K")
    with pytest.raises(ic.MemoryLimitError) as caught:
        ic.evaluate(PILLOWS[0], stored, memory_limit=50e6)
    program = ic.compile(PILLOWS[0], stored.shape, memory_limit=caught.value.least)
    assert explained_passes(program, stored) < 100
