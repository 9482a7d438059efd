import re

import numpy as np
import pytest
import sympy
from scipy import optimize, stats

import invariantc as ic
from tests.helpers import melon_ring

Z = stats.norm.isf(0.01) + stats.norm.ppf(0.9)


def test_the_melon_against_the_noncentral_chi_square():
    critical = stats.chi2.isf(0.05, 600)
    exact = optimize.brentq(lambda b: stats.ncx2.sf(critical, 600, b * b) - 0.8, 1, 100)
    found = ic.threshold(ic.melon(), (5, 10, 12), alpha=0.05, power=0.8)
    assert found.beta == pytest.approx(exact, rel=1e-4)


def test_leading_orders():
    def constant(graph, **options):
        return float(ic.threshold(graph, **options).asymptotic / ic.n ** sympy.Rational(3, 4))

    assert constant(ic.melon()) ** 2 == pytest.approx(np.sqrt(2) * Z)
    assert constant(ic.melon(), noise="symmetric") ** 2 == pytest.approx(Z / np.sqrt(3))
    assert constant(ic.tetrahedron(), shape=(9, 9, 9)) ** 4 == pytest.approx(2 * Z)
    assert constant(ic.pillow()) == pytest.approx(constant(ic.melon()))


@pytest.mark.parametrize("graph", list(ic.enumerate_graphs(3, 6))[-4:], ids=str)
def test_the_finite_threshold_approaches_the_leading_order(graph):
    shape = (10**10, 2 * 10**10, 5 * 10**10)
    found = ic.threshold(graph, shape)
    leading = found.asymptotic.subs(dict(zip(sympy.symbols("n1:4"), shape)))
    assert found.beta == pytest.approx(float(leading), rel=1e-3)


@pytest.mark.parametrize(
    ("graph", "noise"),
    [(ic.tadpole(), "iid"), (ic.tetrahedron(), "symmetric"), (ic.pillow(), "iid")],
)
def test_detect_has_the_promised_power_at_the_threshold(graph, noise, rng):
    shape = (10, 10, 10)
    beta = ic.threshold(graph, shape, noise, power=0.7).beta
    tensors = (ic.spiked_tensor(shape, beta, noise, True, rng)[0] for _ in range(1000))
    power = np.mean([ic.detect(X, graph, sigma=1).detected for X in tensors])
    assert power == pytest.approx(0.7, abs=0.05)


def test_theorem_four_every_graph_needs_the_power_three_quarters():
    graphs = [graph for degree in (2, 4, 6, 8) for graph in ic.enumerate_graphs(3, degree)]
    assert len(graphs) == 76
    for graph in graphs:
        constant, power = ic.threshold(graph).asymptotic.as_coeff_exponent(ic.n)
        assert (power, constant.is_positive) == (sympy.Rational(3, 4), True)


def test_the_melon_with_unequal_dimensions():
    sizes = sympy.symbols("n1:4")
    leading = ic.threshold(ic.melon(), sizes).asymptotic.subs(dict(zip(sizes, (2, 30, 700))))
    assert float(leading) ** 2 == pytest.approx(Z * np.sqrt(2 * 2 * 30 * 700))


@pytest.mark.parametrize(
    ("graph", "n", "method"),
    [
        (melon_ring(6), 6, "exact mean, variance and skewness"),
        (melon_ring(8), 8, "estimated skewness with the spike"),
        (melon_ring(8), 3, "simulated"),
        (melon_ring(10), 4, "simulated"),
        (melon_ring(10), 13, "an estimated skewness$"),
    ],
)
def test_power_at_high_degrees(graph, n, method, rng):
    found = ic.threshold(graph, (n,) * 3, alpha=0.05)
    assert re.search(method, found.method)
    noise = rng.standard_normal((4000, n, n, n))
    spike = found.beta * np.einsum("i,j,k", *np.full((3, n), n**-0.5))
    null, spiked = (ic.evaluate(graph, X, batch=True) for X in (noise, noise + spike))
    assert np.mean(spiked > np.quantile(null, 0.95)) == pytest.approx(0.9, abs=0.035)


def test_weights_that_suit_one_size_have_a_threshold_but_no_leading_order():
    statistic = ic.tetrahedron() - ic.melon() * ic.melon() / 1000
    found = ic.threshold(statistic, (4, 4, 4))
    assert found.beta == pytest.approx(ic.threshold(ic.tetrahedron(), (4, 4, 4)).beta, rel=0.02)
    assert found.asymptotic == sympy.oo


@pytest.mark.parametrize(("alpha", "power"), [(0.05, 0.1), (0.6, 0.61), (1e-6, 0.9)])
def test_any_chances_on_a_tiny_tensor(alpha, power):
    weak, strong = (ic.threshold(melon_ring(8), (2, 2, 2), "iid", alpha, p) for p in (power, 0.99))
    assert 0 <= weak.beta < strong.beta


def test_bad_requests():
    with pytest.raises(ic.ShapeError, match="numeric shape"):
        _ = ic.threshold(ic.melon()).beta
    with pytest.raises(ic.InvariantError, match="alpha must be"):
        ic.threshold(ic.melon(), alpha=1)
    with pytest.raises(ic.InvariantError, match="power must be"):
        ic.threshold(ic.melon(), power=0.001)
    with pytest.raises(ic.GraphError, match="does not grow"):
        ic.threshold(-ic.melon(), (5, 5, 5))
    with pytest.raises(ic.GraphError, match="does not grow"):
        ic.threshold(-ic.melon())
