import numpy as np
import pytest
import sympy
from scipy import optimize, stats

import invariantc as ic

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
