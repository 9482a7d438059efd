import pickle

import numpy as np
import pytest
import sympy
from scipy import optimize, stats

import invariantc as ic
from tests.helpers import einsum


@pytest.mark.parametrize(
    ("shape", "noise"),
    [((10, 10, 10), "iid"), ((5, 40, 60), "iid"), ((30,) * 3, "symmetric"), ((8,) * 4, "iid")],
)
def test_it_beats_each_of_its_graphs(shape, noise):
    best = ic.best_invariant(len(shape), 4, shape, noise)
    kind = "colored" if noise == "iid" else "symmetric"
    graphs = [g for degree in (2, 4) for g in ic.enumerate_graphs(len(shape), degree, kind, False)]
    assert set(best.weights) == set(graphs)
    assert best.threshold.beta == ic.threshold(best, shape, noise).beta
    assert best.threshold.beta < min(ic.threshold(graph, shape, noise).beta for graph in graphs)
    assert float(ic.variance(best, noise=noise, shape=shape)) == pytest.approx(1)


def test_no_small_change_of_a_weight_does_better():
    shape = (100, 200, 300)
    best = ic.best_invariant(3, 4, shape)
    for graph in best.weights:
        step = 0.3 / float(ic.variance(graph, shape=shape)) ** 0.5
        for changed in best + step * graph, best - step * graph:
            assert ic.threshold(changed, shape).beta > best.threshold.beta


def test_each_degree_gains():
    shape = (30, 30, 30)
    betas = [ic.best_invariant(3, degree, shape).threshold.beta for degree in (2, 3, 4, 6)]
    assert betas[0] == betas[1] == pytest.approx(ic.threshold(ic.melon(), shape).beta)
    assert betas[1] > betas[2] > betas[3]


def test_the_leading_order_adds_up_independent_parts():
    z = stats.norm.isf(0.01) + stats.norm.ppf(0.9)
    constant = optimize.brentq(lambda c: c**4 / 2 + 4 * c**8 / 4 - z**2, 1, 2)
    leading = ic.best_invariant(3, 4, (9, 9, 9)).threshold.asymptotic
    assert float(leading / ic.n ** sympy.Rational(3, 4)) == pytest.approx(constant)


@pytest.mark.parametrize(
    ("shape", "noise"), [((10**5,) * 3, "symmetric"), ((10**4, 10**5, 10**6), "iid")]
)
def test_the_finite_threshold_approaches_the_leading_order(shape, noise):
    found = ic.best_invariant(3, 4, shape, noise).threshold
    sizes = dict(zip(sympy.symbols("n1:4"), shape)) | {ic.n: shape[0]}
    assert found.beta == pytest.approx(float(found.asymptotic.subs(sizes)), rel=0.005)


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_it_is_the_default_of_detect_and_has_its_program(noise):
    X, _ = ic.spiked_tensor((9, 9, 9), 6, noise)
    best = pickle.loads(pickle.dumps(ic.best_invariant(3, 4, X.shape, noise)))
    value = sum(weight * einsum(graph, X) for graph, weight in best.weights.items())
    assert best.program(X) == pytest.approx(value)
    default = ic.detect(3 * X, sigma=3)
    assert default == ic.detect(3 * X, best, sigma=3)
    assert default.z_score == pytest.approx(
        value - float(ic.mean(best, noise=noise, shape=X.shape))
    )


@pytest.mark.parametrize(("degree", "noise"), [(4, "iid"), (4, "symmetric"), (6, "iid")])
def test_power_against_simulation(degree, noise, rng):
    shape = (8, 8, 8)
    best = ic.best_invariant(3, degree, shape, noise, alpha=0.05, power=0.8)
    null, spiked = (
        best.program(
            np.array([ic.spiked_tensor(shape, beta, noise, rng=rng)[0] for _ in range(3000)])
        )
        for beta in (0, best.threshold.beta)
    )
    tolerance = 0.05 if "estimated" in best.threshold.method else 0.035
    assert np.mean(spiked > np.quantile(null, 0.95)) == pytest.approx(0.8, abs=tolerance)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 6), (2, 2, 2)])
def test_graphs_that_coincide_on_a_tiny_tensor(shape):
    best = ic.best_invariant(3, 6, shape)
    assert float(ic.variance(best, shape=shape)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 10**9, (5, 5, 5)), "556 graphs up to degree 10"),
        ((3, 1, (5, 5, 5)), "degree must be"),
        ((4, 4, (5, 5, 5)), "has order 3, not 4"),
        ((3, 4, None), "shape must give"),
        ((3, 4, (5, 5, 6), "symmetric"), "equal dimensions"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.best_invariant(*arguments)


def test_a_higher_degree_is_never_worse_on_a_small_tensor():
    for shape in (2, 2, 2), (3, 3, 3), (2, 9, 9):
        found = [ic.best_invariant(3, degree, shape).threshold for degree in (6, 4, 2)]
        assert found[0].beta <= found[1].beta <= found[2].beta
    leading = {ic.best_invariant(3, 6, (size,) * 3).threshold.asymptotic for size in (2, 3, 30)}
    assert len(leading) == 1
