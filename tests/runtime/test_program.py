import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import invariantc as ic
from tests.helpers import einsum
from tests.noises import partly_symmetric, symmetrize

GRAPHS = [ic.melon(), ic.tadpole(), ic.tetrahedron(), ic.pillow(1).cut("b")]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool", "float16", "float32", ">f8", "int64"])
@pytest.mark.parametrize("graph", GRAPHS, ids=str)
def test_every_real_type_gives_the_float64_answer(graph, dtype, rng):
    X = (rng.integers(0, 4, (6, 6, 6)) * 40.1).astype(dtype)
    assert np.allclose(ic.evaluate(graph, X), einsum(graph, X.astype(float)), rtol=1e-13, atol=0)


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "contiguous": np.copy,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("limit", [None, 20_000])
@pytest.mark.parametrize("graph", GRAPHS, ids=str)
def test_any_layout_works_and_is_left_as_it_was(graph, limit, layout, rng):
    X = rng.integers(-3, 4, (12, 12, 12)).astype(float)
    given = LAYOUTS[layout](X)
    given.flags.writeable = False
    assert np.array_equal(ic.evaluate(graph, given, memory_limit=limit), einsum(graph, X))
    assert np.array_equal(given, X)


def test_a_result_is_never_a_view_of_the_input():
    i, j = ic.indices("i j")
    X = np.arange(6.0).reshape(2, 3)
    transposed = ic.evaluate(ic.contract(ic.Tensor(2)[i, j], out=(j, i)), X)
    assert np.array_equal(transposed, X.T)
    assert not np.shares_memory(transposed, X)


@pytest.mark.parametrize("graph", GRAPHS, ids=str)
@pytest.mark.parametrize(("value", "name"), [(np.inf, "infinite"), (np.nan, "missing")])
def test_entries_that_are_not_finite_are_located(graph, value, name):
    X = np.zeros((4, 4, 4))
    X[1, 2, 3] = value
    with pytest.raises(ic.DataError, match=rf"{name} entry.* at \(1, 2, 3\)"):
        ic.evaluate(graph, X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((2, 0, 2)), "empty"),
        (np.ones((2, 2)), "must have order 3.*has order 2"),
        (np.full((2, 2, 2), "a"), "real numbers"),
        ([[[1, 2], [3]]], "regular array"),
        (np.full((2, 2, 2), 1e100), "too large for float64"),
        (np.ma.masked_equal(np.arange(8).reshape(2, 2, 2), 3), "missing"),
    ],
)
def test_bad_tensors(X, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.evaluate(ic.tetrahedron(), X)


def test_shapes_that_do_not_fit():
    with pytest.raises(ic.ShapeError) as caught:
        ic.compile(ic.Graph.parse("ijk,ikj"), (30, 40, 50))
    assert str(caught.value) == (
        "index 'k' joins slot 2 of vertex 0 (size 50) to slot 1 of vertex 1 (size 40).\n"
        "This graph mixes colours, so it needs those modes to have the same size."
    )
    with pytest.raises(ic.ShapeError, match=r"compiled for order 3 and shape \(2, 2, 2\)"):
        ic.compile(ic.melon(), (2, 2, 2))(np.ones((2, 2, 3)))
    with pytest.raises(ic.ShapeError, match=r"disagree.*\[2, 3\]"):
        ic.compile(ic.melon().cut("a") + ic.melon().cut("b"), (2, 3, 4))
    for shape in 5, (2, 2, -1), (2, 2, 2.5), None:
        with pytest.raises(ic.ShapeError, match="shape"):
            ic.compile(ic.melon(), shape)


def test_operands_by_name(rng):
    X, B, C = ic.Tensor(3, name="X"), ic.Tensor(2, name="B"), ic.Tensor(2, name="C")
    i, j, k, r = ic.indices("i j k r")
    update = ic.contract(X[i, j, k] * B[j, r] * C[k, r], out=(i, r))
    x, b, c = (rng.integers(-3, 4, shape) for shape in [(4, 5, 6), (5, 2), (6, 2)])
    program = ic.compile(update, {"X": x.shape, "B": ic.TensorSpec(b.shape), "C": c.shape})
    assert np.array_equal(program(X=x, B=b, C=c), np.einsum("ijk,jr,kr->ir", x, b, c))
    for operands, message in [
        ({"B": b, "C": c}, "no array was given for the operand 'X'"),
        ({"X": x, "B": b, "C": c, "D": c}, "no operand 'D'"),
        ({"X": x, "B": c, "C": c}, r"'j' joins slot 1 of X\[i,j,k\] \(size 5\) to slot 0 of B"),
    ]:
        with pytest.raises(ic.InvariantError, match=message):
            ic.evaluate(update, **operands)


def test_promised_symmetry_is_checked(rng):
    X = symmetrize(rng.standard_normal((7, 7, 7)))
    program = ic.compile(ic.tetrahedron(), X.shape, symmetric=True)
    assert program(X) == pytest.approx(einsum(ic.tetrahedron(), X))
    partly = partly_symmetric(rng, X.shape)
    with pytest.raises(ic.DataError, match="not symmetric in modes 1 and 2"):
        program(partly)
    program = ic.compile(ic.pillow(1), ic.TensorSpec(X.shape, symmetric=(0, 1)))
    assert program(partly) == pytest.approx(einsum(ic.pillow(1), partly))


def test_promises_of_symmetry_add_up():
    spec = ic.TensorSpec((2,) * 4, symmetric=(2, 3))
    assert ic.compile(ic.melon(4), spec, (0, 1)).specs["T"].symmetric == ((0, 1), (2, 3))


@pytest.mark.parametrize("n", [90, 100])
def test_loops_on_a_large_tensor_that_needs_converting(n, rng):
    graph, X = ic.Graph.parse("abc,dda,bee,fcf"), rng.integers(-2, 3, (n, n, n))
    assert ic.evaluate(graph, X.astype(np.float32)) == einsum(graph, X)


def test_programs_pickle_and_run_in_threads(rng):
    tensors = rng.integers(-3, 4, (16, 9, 9, 9))
    program = pickle.loads(pickle.dumps(ic.compile(ic.tetrahedron(), (9, 9, 9), False, 20_000)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(program, tensors)) == [einsum(ic.tetrahedron(), X) for X in tensors]
    assert pickle.loads(pickle.dumps(ic.MemoryLimitError(1, 2))).least == 2


def test_nothing_stale_survives_an_edit_in_place():
    X = np.ones((3, 3, 3))
    before = ic.evaluate(ic.pillow(), X)
    X *= 2
    assert ic.evaluate(ic.pillow(), X) == 16 * before
