import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import unitary_group

import invariantc as ic
from tests.helpers import (
    einsum,
    least_memory,
    miniature_machine,
    random_graph,
    random_shape,
    random_unitary_graph,
    seeds,
    traced_peak,
)
from tests.streaming import Chunked

PILLOW, K33 = ic.Graph.parse("abc,adc*,edf,ebf*"), ic.Graph.parse("abc,def,ghi,aei*,dhc*,gbf*")


def integers(rng, shape):
    return rng.integers(-2, 3, shape) + 1j * rng.integers(-2, 3, shape)


def any_graph(rng):
    """Unitary, or with conjugates anywhere, and with up to two edges cut."""
    order = int(rng.integers(2, 5))
    graph = random_unitary_graph(rng, order, int(rng.integers(1, 4)))
    if rng.random() < 0.4:
        plain = random_graph(rng, order, int(rng.integers(1, 5)), rng.random() < 0.5)
        graph = ic.Graph.parse(
            ",".join(part + "*" * rng.integers(2) for part in plain.einsum.split(","))
        )
    for _ in range(rng.integers(3)):
        graph = graph.cut(graph.edges[rng.integers(len(graph.edges))]) if graph.edges else graph
    return graph


@settings(max_examples=60)
@given(seeds, st.booleans())
def test_programs_equal_einsum_in_every_layout_and_tiling(seed, is_tiled):
    graph = any_graph(rng := np.random.default_rng(seed))
    X = integers(rng, random_shape(graph, rng, 6))
    expected = einsum(graph, X)
    with miniature_machine() if is_tiled else np.errstate():
        for same in X, np.asfortranarray(X), X.astype(np.complex64), Chunked(X, (2,) * X.ndim):
            np.testing.assert_array_equal(ic.evaluate(graph, same), expected)
        both = ic.evaluate([graph, 2 * graph.conj()], X)
    np.testing.assert_array_equal(both, [expected, 2 * np.conj(expected)])


@settings(max_examples=30)
@given(seeds)
def test_batches_bound_programs_and_real_arrays(seed):
    graph = any_graph(rng := np.random.default_rng(seed))
    batch = integers(rng, (3, *(shape := random_shape(graph, rng))))
    program = ic.compile(graph, shape)
    np.testing.assert_array_equal(program(batch), [einsum(graph, X) for X in batch])
    bound = program.bind(batch[0].real)
    for found in bound(), program(batch[0].real):
        np.testing.assert_array_equal(found, einsum(graph, batch[0].real), strict=True)
    np.testing.assert_array_equal(bound(batch[1]), einsum(graph, batch[1]))
    np.testing.assert_array_equal(bound(batch[2].real), einsum(graph, batch[2].real))


@settings(max_examples=25)
@given(seeds)
def test_a_unitary_invariant_is_unchanged_by_unitaries(seed):
    graph = random_unitary_graph(rng := np.random.default_rng(seed), 3, int(rng.integers(1, 6)))
    X, _ = ic.spiked_tensor((3, 4, 5), 2, "complex", rng=rng)
    turns = [unitary_group.rvs(size, random_state=rng) for size in X.shape]
    turned = np.einsum("abc,ia,jb,kc->ijk", X, *turns)
    assert ic.evaluate(graph, turned) == pytest.approx(ic.evaluate(graph, X))


@pytest.mark.parametrize("graph", [PILLOW, K33, *PILLOW.cuts(), K33.cut("a"), ic.pillow()])
@pytest.mark.parametrize("shape", [(25, 6, 26), (30, 2, 100)])
def test_hermitian_products_and_the_memory_limit(graph, shape, rng):
    X, size = integers(rng, shape), 16 * np.prod(shape)
    limit = max(least_memory(lambda **k: ic.evaluate(graph, X, **k)), size)
    for options in {}, {"memory_limit": limit}:
        np.testing.assert_array_equal(ic.evaluate(graph, X, **options), einsum(graph, X))
    assert traced_peak(lambda: ic.evaluate(graph, X, memory_limit=limit))[1] < limit + 100_000


def test_conjugate_symmetry_saves_flops():
    shape = (100, 100, 100)
    assert ic.compile(PILLOW, shape).flops < 3.1 * 100**4
    assert "conj()" in ic.compile(PILLOW, shape).explain()
    lopsided = ic.Graph.parse("abc,ade*,fde,fbc")
    assert (
        ic.compile([lopsided, lopsided.conj()], shape).flops
        < 1.01 * ic.compile(lopsided, shape).flops
    )


def test_real_and_complex_operands_together(rng):
    T, v = ic.Tensor(3), ic.Tensor(1, "v")
    i, j, k = ic.indices("i j k")
    expression = ic.contract(T[i, j, k] * v[j] * v.conj()[k], out=i)
    X, vector = rng.standard_normal((3, 4, 4)), integers(rng, 4)
    expected = np.einsum("ijk,j,k->i", X, vector, vector.conj())
    np.testing.assert_allclose(ic.evaluate(expression, T=X, v=vector), expected)
    program = ic.compile(expression, {"T": X.shape, "v": (4,)})
    np.testing.assert_allclose(program.bind(T=X)(v=vector), expected)
    with pytest.raises(ic.DataError, match="sparse"):
        ic.evaluate(expression, T=ic.SparseTensor([[0, 0, 0]], [1.0], X.shape), v=vector)


def test_the_checks_hold(rng):
    X = integers(rng, (4, 4, 4))
    X = X + X.transpose(1, 0, 2)
    program = ic.compile(PILLOW, ic.TensorSpec(X.shape, (0, 1)))
    assert program(X) == einsum(PILLOW, X)
    assert ic.evaluate(PILLOW.cut("c"), xr.DataArray(X, dims=["x", "y", "z"])).dims[0] == "z"
    X[0, 1, 2] += 1j
    with pytest.raises(ic.DataError, match="not symmetric"):
        program(X)
    X[0, 1, 2] = complex(0, np.inf)
    with pytest.raises(ic.DataError, match=r"infinite entry at \(0, 1, 2\)"):
        ic.evaluate(PILLOW, X)
    with pytest.raises(ic.DataError, match="complex"):
        ic.MomentTensor(X[0], 3)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("options", "axes"),
    [
        ({"rows": ["a", "c"], "cols": ["b", "d"]}, (0, 2, 1, 3)),
        ({"rows": (3, 0)}, (3, 0, 1, 2)),
        ({"cols": "ba"}, (2, 3, 1, 0)),
        ({"rows": ic.indices("d b")}, (3, 1, 0, 2)),
    ],
)
def test_operators_with_more_legs(options, axes, is_complex, rng):
    graph, X = ic.Graph.parse("abe,cde*->abcd"), integers(rng, (2, 3, 4))
    X = X if is_complex else X.real
    whole = einsum(graph, X).transpose(axes)
    matrix = whole.reshape(whole.shape[0] * whole.shape[1], -1)
    operator = ic.linear_operator(graph, X, **options)
    right, left = integers(rng, matrix.shape[1]), integers(rng, (len(matrix), 2))
    np.testing.assert_array_equal(operator @ right, matrix @ right)
    np.testing.assert_array_equal(operator.H @ left, matrix.conj().T @ left)


@pytest.mark.parametrize(
    "options", [{}, {"rows": "abcd"}, {"rows": "ab", "cols": "bc"}, {"rows": 4}]
)
def test_legs_that_make_no_matrix(options):
    with pytest.raises(ic.GraphError, match="legs"):
        ic.linear_operator(ic.Graph.parse("abe,cde->abcd"), np.ones((2, 3, 4)), **options)
