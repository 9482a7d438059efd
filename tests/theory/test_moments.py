from itertools import product
from math import prod

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from numpy.polynomial.hermite_e import hermegauss

import invariantc as ic
from tests.helpers import einsum, graphs, melon_ring, mode_classes
from tests.noises import symmetrize
from tests.pairings import EXACT, check_row, pairings


@pytest.mark.parametrize("row", EXACT, ids=lambda row: f"{row['graph']}-{row['noise']}")
def test_means_and_variances(row):
    check_row(row)


def quadrature(function, shape, points):
    """A Gaussian expectation, exact for polynomials of degree below 2 * points in each entry."""
    nodes, weights = hermegauss(points)
    weights = weights / weights.sum()
    return sum(
        prod(weights[list(choice)]) * function(nodes[list(choice)].reshape(shape))
        for choice in product(range(points), repeat=prod(shape))
    )


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_covariance_and_third_cumulant_against_quadrature(noise):
    g, h = ic.Graph.parse("ab,ba") - 3 * ic.Graph.parse("aa") + 1, ic.Graph.parse("ab,cb,ca")
    program, v = ic.compile([g, h], (2, 2)), np.array([0.6, 0.8])

    def powers(Z):
        x, y = program(1.5 * np.outer(v, v) + 2 * (Z if noise == "iid" else symmetrize(Z)))
        return np.array([x, y, x * y, x * x, x**3])

    x, y, xy, xx, xxx = quadrature(powers, (2, 2), 4)
    options = {"noise": noise, "spike": True, "sigma": 2, "shape": (2, 2)}
    assert float(ic.covariance(g, h, **options).subs(ic.beta, 1.5)) == pytest.approx(xy - x * y)
    third = xxx - 3 * xx * x + 2 * x**3
    assert float(ic.cumulant(g, 3, **options).subs(ic.beta, 1.5)) == pytest.approx(third)


def noise_mean_of_cut(cut, shape):
    """Isserlis' theorem: each pairing of the vertices is a product of identity matrices."""
    total = 0
    for pairing in pairings(list(cut.vertices)):
        arguments = []
        for first, second in pairing:
            for size, *ends in zip(shape, first, second):
                arguments += [np.eye(size, dtype=int), [ord(end) - ord("a") for end in ends]]
        total += np.einsum(*arguments, [ord(leg) - ord("a") for leg in cut.legs], optimize=True)
    return total


@settings(max_examples=40)
@given(graphs(max_slots=16))
def test_lemma_one_a_cut_has_the_mean_of_its_graph_over_n_times_the_identity(graph):
    graph = graph.canonical()
    shape = [2 + name for name in mode_classes(graph)]
    for edge in graph.edges:
        size = shape[edge.first.slot]
        scaled = size * noise_mean_of_cut(graph.cut(edge), shape)
        assert np.all(scaled == int(ic.mean(graph, shape=shape)) * np.eye(size))


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_lemma_one_holds_for_compiled_cuts(noise, rng):
    graph, runs = ic.tetrahedron(), 3000
    program = ic.compile(graph.cut("b"), (4, 4, 4))
    cuts = np.array(
        [program(ic.spiked_tensor((4, 4, 4), 0, noise, rng=rng)[0]) for _ in range(runs)]
    )
    expected = float(ic.mean(graph, noise=noise, shape=(4, 4, 4))) / 4 * np.eye(4)
    assert np.all(np.abs(cuts.mean(0) - expected) < 4 * cuts.std(0) / np.sqrt(runs))


def test_a_spike_without_noise_gives_a_power_of_beta():
    X, _ = ic.spiked_tensor((3, 4, 5), 2e6)
    assert ic.mean(ic.pillow(), spike=True, sigma=0) == ic.beta**4
    assert einsum(ic.pillow(), X) == pytest.approx(2e6**4, rel=1e-4)


def test_sums_over_distinct_indices():
    statistic = ic.distinct(ic.tetrahedron())
    assert ic.mean(statistic) == 0
    assert ic.variance(statistic) == sympy.expand(4 * ic.n**3 * (ic.n - 1) ** 3)
    with pytest.raises(ic.GraphError, match="depend on the spike's vectors"):
        ic.mean(statistic, spike=True)


def test_symbols_for_sizes_and_sigma():
    p, sigma = sympy.symbols("p sigma")
    assert ic.variance(ic.melon(), sigma=sigma, shape=(ic.n, "p", 5)) == 10 * ic.n * p * sigma**4


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (ic.melon().cut("a").cut("b"), {}, "up to two open legs"),
        (ic.tadpole(), {"shape": (3, 4, 5)}, "mixes colours"),
        (ic.melon(), {"shape": (3, 4, 5), "noise": "symmetric"}, "equal dimensions"),
        (ic.melon(), {"shape": (3, 4)}, "must have order 3"),
        (ic.melon(), {"noise": "pink"}, "'iid', 'symmetric'"),
        (ic.melon(), {"sigma": -1}, "sigma"),
        (ic.melon(), {"sigma": sympy.I}, "sigma"),
        (ic.melon(), {"sigma": np.ones(2)}, "sigma"),
        ("abc,abc", {}, "Graph.parse"),
        (melon_ring(40), {}, "80 copies of the tensor: past the limit of 60"),
        (melon_ring(32).cut("a0"), {}, "64 copies"),
        (ic.melon(), {"shape": (5, 0, 5)}, "at least 1; got 0"),
        (ic.melon(70), {}, "order 60"),
    ],
)
def test_bad_requests(graph, options, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.variance(graph, **options)
