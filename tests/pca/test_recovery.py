from functools import partial, reduce

import numpy as np
import pytest

import invariantc as ic
from invariantc.pca.eigenvectors import CutSpectrum
from invariantc.runtime.context import Context
from invariantc.runtime.operators import PROBE
from tests.helpers import einsum, least_memory, overlaps, traced_peak
from tests.noises import symmetrize


def outer(vectors):
    return reduce(np.multiply.outer, vectors)


def top_eigenvector(matrix):
    return np.linalg.eigh(matrix + matrix.T)[1][:, -1]


@pytest.mark.parametrize("shape", [(20, 20, 20), (5, 30, 40), (1, 9, 8), (6, 7, 8, 9), (4,) * 5])
@pytest.mark.parametrize("refine", [False, True])
def test_a_spike_is_recovered(shape, refine):
    X, planted = ic.spiked_tensor(shape, 6 * np.prod(shape) ** 0.25, rng=1)
    found = ic.recover(X, refine=refine)
    assert overlaps(planted, found).min() > 0.95
    assert found.converged
    assert [np.linalg.norm(v) for v in found.vectors] == pytest.approx([1] * len(shape))
    assert 0 < found.beta == pytest.approx(np.sum(X * outer(found.vectors)))


def test_refining_ends_at_a_stationary_point_with_a_better_fit():
    X, _ = ic.spiked_tensor((15, 16, 17), 14, rng=1)
    found = ic.recover(X)
    u, v, w = found.vectors
    assert np.einsum("ijk,j,k", X, v, w) == pytest.approx(found.beta * u, abs=1e-7)
    assert np.einsum("ijk,i,k", X, u, w) == pytest.approx(found.beta * v, abs=1e-7)
    assert found.beta > ic.recover(X, refine=False).beta


@pytest.mark.parametrize(
    "graph", [g for d in (2, 4, 6) for g in ic.enumerate_graphs(3, d)], ids=str
)
def test_any_cut_gives_its_top_eigenvector_and_the_other_modes_follow(graph):
    X, planted = ic.spiked_tensor((7, 8, 9), 30, rng=1)
    for cut in graph.cuts():
        found = ic.recover(X, cut, refine=False)
        expected = top_eigenvector(einsum(cut, X))
        assert abs(found.vectors[X.shape.index(len(expected))] @ expected) == pytest.approx(1)
        assert overlaps(planted, found).min() > 0.95
    assert overlaps(planted, ic.recover(X, graph, refine=False)).min() > 0.95


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_the_tadpole_starts_from_its_rank_one_vector(noise):
    X, planted = ic.spiked_tensor((25, 25, 25), 40, noise, symmetric_spike=True, rng=1)
    trace = np.einsum("ijj", X)
    start = ic.recover(X, ic.tadpole(), refine=False).vectors[0]
    assert abs(start @ trace) == pytest.approx(np.linalg.norm(trace))
    assert overlaps(planted, ic.recover(X, ic.tadpole())).min() > 0.98


@pytest.mark.parametrize("order", [3, 4, 5])
@pytest.mark.parametrize("beta", [40, -40])
@pytest.mark.parametrize("graph", [ic.melon, ic.tadpole])
def test_symmetric_spikes_of_either_sign(graph, order, beta):
    X, planted = ic.spiked_tensor((7,) * order, beta, "symmetric", rng=1)
    found = ic.recover(X, graph(order))
    assert found.symmetric
    assert all(np.array_equal(v, found.vectors[0]) for v in found.vectors)
    assert found.beta == pytest.approx(abs(beta) if order % 2 else beta, rel=0.1)
    assert found.beta == pytest.approx(np.sum(X * outer(found.vectors)))
    assert overlaps(planted, found).min() > 0.98


def test_a_cut_of_odd_degree_finds_a_negative_spike():
    X, planted = ic.spiked_tensor((7,) * 4, -60, "symmetric", rng=1)
    found = ic.recover(X, ic.Graph.parse("abcd,abef,cdef"), refine=False)
    assert overlaps(planted, found).min() > 0.98


def test_symmetry_can_be_asked_for_or_declined():
    X, _ = ic.spiked_tensor((12, 12, 12), 12, symmetric_spike=True, rng=1)
    assert not ic.recover(X).symmetric
    asked = ic.recover(X, symmetric=True)
    assert asked.vectors[1] == pytest.approx(ic.recover(symmetrize(X)).vectors[1])
    assert not ic.recover(symmetrize(X), symmetric=False).symmetric


@pytest.mark.parametrize("order", [3, 4])
def test_symmetric_iteration_settles_on_pure_noise(order):
    for seed in range(10):
        assert ic.recover(ic.spiked_tensor((6,) * order, 0, "symmetric", rng=seed)[0]).converged


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr("invariantc.pca.recover.problem.MAX_ITERATIONS", 2)
    for noise in "iid", "symmetric":
        assert not ic.recover(ic.spiked_tensor((9, 9, 9), 0, noise)[0]).converged


def test_sums_distinct_cuts_and_disconnected_graphs():
    X, planted = ic.spiked_tensor((10, 11, 12), 40, rng=1)
    for graph in (
        ic.pillow(1) + 2 * ic.tetrahedron(),
        ic.distinct(ic.melon().cut("c")),
        ic.melon() * ic.tetrahedron(),
    ):
        assert overlaps(planted, ic.recover(X, graph, refine=False)).min() > 0.95


def test_a_long_mode_needs_no_matrix_of_its_size():
    X, _ = ic.spiked_tensor((3, 4, 20_000), 400, rng=1)
    found, peak = traced_peak(lambda: ic.recover(X, ic.melon(), refine=False))
    expected = np.linalg.svd(X.reshape(12, -1), full_matrices=False)[2][0]
    assert abs(found.vectors[2] @ expected) == pytest.approx(1)
    assert max(peak, traced_peak(lambda: ic.recover(X))[1]) < 20 * X.nbytes


@pytest.mark.parametrize("scale", [1e-300, 1e-100, 1e100, 1e300])
@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_scale_changes_no_vector(noise, scale):
    X, _ = ic.spiked_tensor((9, 9, 9), 12, noise)
    plain, scaled = (ic.recover(Y, ic.tetrahedron()) for Y in (X, X * scale))
    assert np.allclose(scaled.vectors, plain.vectors, rtol=0, atol=1e-9)
    assert scaled.beta / scale == pytest.approx(plain.beta)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool", "float32"])
def test_types_and_layouts(dtype, rng):
    X = rng.integers(0, 3, (7, 14, 7)).astype(dtype)[:, ::2].T
    X.flags.writeable = False
    assert ic.recover(X).beta == pytest.approx(ic.recover(X.astype(float)).beta, rel=1e-12)


def test_memory_limits():
    X = ic.spiked_tensor((60, 70, 80), 200)[0].astype(np.float32)
    recover = partial(ic.recover, X, memory_limit=X.nbytes / 2)
    recover()
    found, peak = traced_peak(recover)
    assert peak < X.nbytes / 2
    assert found.beta == pytest.approx(ic.recover(X).beta)
    recover = partial(ic.recover, ic.spiked_tensor((4, 5, 6), 30)[0])
    assert recover(memory_limit=least_memory(recover)).beta == pytest.approx(recover().beta)


def test_equal_spikes_give_one_of_them():
    X = np.zeros((2, 2, 3))
    X[0, 1, 2] = X[1, 0, 0] = 5
    assert ic.recover(X).beta == pytest.approx(5)


@pytest.mark.parametrize("weights", [(1.1, 1, 0.9), (1, 1, 1)])
def test_a_start_on_a_saddle_moves_off_it(weights):
    X = np.zeros((2, 2, 2))
    X[0, 0, 1], X[0, 1, 0], X[1, 0, 0] = weights
    angles = np.linspace(0, np.pi, 2000)
    slices = np.tensordot(np.c_[np.cos(angles), np.sin(angles)], X, 1)
    assert ic.recover(X).beta == pytest.approx(np.linalg.norm(slices, 2, (1, 2)).max(), rel=1e-5)


ONES = np.ones((3, 3, 4))
HOLLOW = np.zeros((3, 3, 3))
HOLLOW[0, 1, 2] = 1


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (ONES * np.nan, {}, "NaN"),
        (ONES * np.inf, {}, "infinite"),
        (ONES * 0, {}, "every entry of the tensor is zero"),
        (ONES, {"symmetric": "no"}, "True, False or None"),
        (ONES, {"method": "sos"}, "method must be one of"),
        (ONES, {"method": "amp", "graph": ic.melon()}, "not both"),
        (ONES, {"method": "homotopy"}, "equal dimensions"),
        (HOLLOW, {"method": "homotopy", "symmetric": False}, "one vector"),
        (ONES[0], {}, "order 3 or more"),
        (ONES, {"symmetric": True}, "equal dimensions"),
        (ONES, {"graph": ic.tadpole()}, "mixes colours"),
        (ONES, {"graph": ic.melon(4)}, "must have order 4"),
        (ONES, {"graph": ic.melon().cut("a").cut("b")}, "not 4 legs"),
        (HOLLOW, {"graph": ic.tadpole()}, "is zero on this tensor"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.recover(X, **options)


@pytest.mark.parametrize(
    ("cut", "shape", "is_dense"),
    [
        (ic.melon().cut("a"), (100, 100, 100), True),
        (ic.melon().cut("a"), (900, 20, 20), False),
        (ic.tetrahedron().cut("a"), (20, 20, 20), True),
        (ic.tetrahedron().cut("a"), (150, 150, 150), False),
    ],
    ids=str,
)
def test_the_matrix_is_formed_only_where_that_is_cheaper(cut, shape, is_dense):
    program = CutSpectrum(cut, {"T": ic.TensorSpec(shape)}, Context(None)).program
    assert (PROBE not in program.specs) == is_dense


@pytest.mark.parametrize("offset", [0, 1e4])
def test_lanczos_resolves_a_small_gap_beside_a_large_multiple_of_the_identity(offset, rng):
    basis = np.linalg.qr(rng.standard_normal((1200, 1200))).Q
    values = offset + np.append(1.02, rng.uniform(size=1199))
    X = (basis * np.sqrt(values)).reshape(1200, 30, 40)
    found = ic.recover(X, ic.melon().cut("a"), refine=False)
    assert abs(found.vectors[0] @ basis[:, 0]) == pytest.approx(1, abs=1e-7)
