import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from tests.helpers import random_graph, seeds

n, t = ic.n, sympy.Symbol("t")
S, Z = ic.Tensor(3, "S"), ic.Tensor(3, "Z")


def test_pillows_give_the_catalan_numbers():
    series = ic.correlator(ic.melon() / n**3, t * ic.pillow() / (4 * n**2), 4)
    assert ic.leading(series) == 1 - t + 2 * t**2 - 5 * t**3 + 14 * t**4
    melon, pillow = ic.Graph.parse("abc,abc*"), ic.Graph.parse("abc,dbc*,def,aef*")
    assert ic.leading(
        ic.correlator(melon / n**3, t * pillow / (2 * n**2), 4, noise="complex")
    ) == ic.leading(series)


@pytest.mark.parametrize("power", [sympy.Rational(3, 2), 1.5])
def test_tetrahedra_give_the_fuss_catalan_numbers(power):
    series = ic.correlator(ic.melon() / n**3, t * ic.tetrahedron() / (4 * n**power), 6)
    assert ic.leading(series) == 1 + t**2 + 4 * t**4 + 22 * t**6


def test_a_quadratic_action_is_a_change_of_variance():
    exact = -(n**3) / 2 * sympy.log(1 + 2 * t)
    assert ic.free_energy(t * ic.melon(), 5) == exact.series(t, 0, 6).removeO().expand()
    exact = ic.mean(ic.tetrahedron()) / (1 + 2 * t) ** 2
    assert (
        ic.correlator(ic.tetrahedron(), t * ic.melon(), 3)
        == exact.series(t, 0, 4).removeO().expand()
    )
    assert (ic.free_energy(t * ic.melon(), 0), ic.correlator(ic.melon(), ic.melon(), 0)) == (
        0,
        n**3,
    )


@pytest.mark.parametrize("noise", ["iid", "traceless", ic.Noise(cumulants=[1, t])])
def test_a_correlator_is_a_derivative_of_the_free_energy(noise):
    s, u = sympy.symbols("s u")
    energy = ic.free_energy(u * ic.pillow() + s * ic.melon(), 3, noise=noise)
    series = ic.correlator(ic.melon(), u * ic.pillow(), 2, noise=noise)
    assert sympy.cancel(energy.diff(s).subs(s, 0) + series) == 0


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (0, 0),
        (t, t),
        ((t * n**2 + n) / (2 * n**3 + 1), t / (2 * n)),
        (sympy.sqrt(n) + 1, sympy.sqrt(n)),
        ((n + 1) ** 2 - n**2, 2 * n),
    ],
)
def test_leading_terms(formula, expected):
    assert ic.leading(formula) == expected


@pytest.mark.parametrize("formula", [sympy.log(n), "n", ic.melon()])
def test_what_has_no_leading_term(formula):
    with pytest.raises(ic.InvariantError):
        ic.leading(formula)


def on_signal_plus_noise(graph):
    rows = [tuple(map(ic.Index, row)) for row in graph.vertices]
    return ic.contract(np.prod([S[row] + Z[row] for row in rows]), map(ic.Index, graph.legs))


def test_any_signal(rng):
    mean, X = (
        ic.expectation(on_signal_plus_noise(ic.tetrahedron()), over=Z),
        rng.standard_normal((4, 4, 4)),
    )
    expected = ic.evaluate(ic.tetrahedron(), X) + 6 * 4 * np.vdot(X, X) + 3 * 4**4
    assert ic.evaluate(mean.subs(n=4), S=X) == pytest.approx(expected)


@settings(max_examples=10)
@given(seeds, st.sampled_from(["iid", "symmetric", "antisymmetric", "traceless"]))
def test_expectations_of_cuts_against_simulation(seed, noise):
    graph = random_graph(rng := np.random.default_rng(seed), 3, 4, mixed=True)
    expression, X = on_signal_plus_noise(graph.cut(graph.edges[0])), rng.standard_normal((3, 3, 3))
    noises = np.array([ic.spiked_tensor((3, 3, 3), 0, noise, rng=rng)[0] for _ in range(1500)])
    values = ic.evaluate(expression, S=X, Z=noises, batch=True)
    exact = ic.evaluate(ic.expectation(expression, "Z", noise, (3, 3, 3)), S=X)
    assert np.all(np.abs(values.mean(0) - exact) <= 5 * values.std(0) / 1500**0.5 + 1e-9)


def test_any_covariance(rng):
    L, (a, b, i, j, k) = ic.Tensor(2, "L"), ic.indices("a b i j k")
    mean = ic.expectation(
        ic.contract(L[i, a] * Z[a, j, k] * L[i, b] * Z[b, j, k]), Z, shape=(2, 3, 4)
    )
    root = rng.standard_normal((5, 2))
    assert ic.evaluate(mean, L=root) == pytest.approx(12 * np.trace(root @ root.T))
    with pytest.raises(ic.GraphError, match="over must name"):
        ic.expectation(ic.melon(), Z)


@settings(max_examples=8)
@given(seeds, st.sampled_from(["iid", "symmetric", "antisymmetric", "traceless"]))
def test_a_wick_ordered_graph_is_uncorrelated_with_lower_degrees(seed, noise):
    rng = np.random.default_rng(seed)
    ordered = ic.wick(random_graph(rng, 3, 6, rng.random() < 0.3), noise=noise)
    assert sympy.cancel(ic.mean(ordered, noise=noise)) == 0
    for degree in 2, 4:
        assert (
            sympy.cancel(ic.covariance(ordered, random_graph(rng, 3, degree, True), noise=noise))
            == 0
        )


def test_wick_ordering_leaves_the_signal():
    assert ic.mean(ic.wick(ic.k33()), spike=True) == ic.beta**6
    pillow = ic.Graph.parse("abc,dbc*,def,aef*")
    assert ic.mean(ic.wick(pillow, noise="complex"), noise="complex", spike=True) == ic.beta**4


@pytest.mark.parametrize(
    ("noise", "kind", "top"), [("iid", "colored", 6), ("symmetric", "symmetric", 4)]
)
def test_the_low_degree_norm_is_a_sum_over_wick_ordered_graphs(noise, kind, top):
    total, options = 1, {"noise": noise, "shape": (10, 10, 10)}
    for degree in range(2, top + 1, 2):
        ordered = [ic.wick(g, **options) for g in ic.enumerate_graphs(3, degree, kind, False)]
        gram = sympy.Matrix([[ic.covariance(g, h, **options) for g in ordered] for h in ordered])
        shifts = sympy.Matrix([ic.mean(g, spike=True, **options) for g in ordered])
        total += (shifts.T * gram.inv() * shifts)[0]
    assert ic.low_degree_norm(3, top, (10, 10, 10), noise) == total.expand()


def test_the_low_degree_norm_at_ten():
    b = ic.beta
    assert (
        ic.low_degree_norm(3, 6, (10, 10, 10))
        == 1 + b**4 / 2000 + b**8 / 1536000 + b**12 / 1011548160
    )


@pytest.mark.parametrize(
    ("degree", "shape", "rank"),
    [
        (2, (2, 2, 2), 1),
        (4, (2, 2, 2), 5),
        (6, (2, 2, 2), 6),
        (6, (3, 3, 3), 16),
        (8, (2, 9), 3),
        (6, (2, 3, 4), None),
    ],
)
def test_relations_vanish_and_leave_the_rank(degree, shape, rank, rng):
    graphs = list(ic.enumerate_graphs(len(shape), degree, connected=False))
    found, X = ic.relations(len(shape), degree, shape), rng.integers(-2, 3, (60, *shape))
    numeric = np.linalg.matrix_rank(ic.evaluate(graphs, X, batch=True))
    assert len(graphs) - len(found) == numeric == (rank or numeric)
    assert not any(ic.evaluate(each, X, batch=True).any() for each in found)


@pytest.mark.parametrize("noise", ["iid", "antisymmetric", "traceless"])
@pytest.mark.parametrize("sigma", [1, 0.3])
def test_self_contractions_cancel_exactly(noise, sigma):
    options = {"noise": noise, "sigma": sigma}
    assert ic.mean(ic.wick(ic.tetrahedron(), **options), spike=True, **options) == ic.beta**4


def test_n_is_the_common_size_wherever_it_stands():
    assert ic.mean(ic.melon(), sigma=1 / n, spike=n, shape=(4, 4, 4)) == 20
    assert ic.mean(ic.melon() / sympy.Symbol("n", positive=True) ** 3) == 1
    with pytest.raises(ic.InvariantError, match="no value at n = 3"):
        ic.mean(ic.melon() / (n - 3), shape=(3, 3, 3))


def test_a_leg_that_only_the_noise_gives_a_size():
    A, B, (a, b, c, d) = ic.Tensor(2, "A"), ic.Tensor(2, "B"), ic.indices("a b c d")
    sandwich = ic.contract(B[a, b] * A[b, c] * B[d, c], out=(a, d))
    mean = ic.expectation(sandwich, iter([B]), shape=(3, 5))
    np.testing.assert_array_equal(ic.evaluate(mean, A=np.eye(5), B=np.ones((3, 5))), 5 * np.eye(3))
    with pytest.raises(ic.ShapeError, match="same size"):
        ic.expectation(sandwich, B, shape={"A": (4, 4), "B": (3, 5)})
