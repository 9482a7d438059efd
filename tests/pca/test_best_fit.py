"""The best fit as a statistic: its null laws and its threshold, against simulation."""

import pytest
from scipy import stats

import invariantc as ic
from invariantc.experiments.noises import draw_noise


@pytest.mark.parametrize(
    ("recipe", "options"), [("gaussian", {}), ("gaussian", {"sigma": 1}), ("mixed2", {})]
)
def test_p_values_of_noise_are_nearly_uniform_in_the_tail(recipe, options, rng):
    tensors = (draw_noise(recipe, (9, 10, 11), rng) for _ in range(100))
    small = sum(ic.detect(X, statistic="fit", **options).p_value <= 0.2 for X in tensors)
    assert stats.binomtest(small, 100, 0.17).pvalue > 0.002


@pytest.mark.parametrize(("shape", "noise"), [((10, 12, 14), "iid"), ((12, 12, 12), "symmetric")])
def test_the_threshold_gives_its_power(shape, noise, rng):
    beta = ic.threshold("fit", shape, noise, power=0.7).beta
    tensors = (ic.spiked_tensor(shape, beta, noise, rng=rng)[0] for _ in range(80))
    found = sum(ic.detect(X, statistic="fit").detected for X in tensors)
    assert stats.binomtest(found, 80, 0.7).pvalue > 0.002


def test_the_threshold_grows_as_the_root_of_the_size():
    asymptotic = ic.threshold("fit").asymptotic
    finite = ic.threshold("fit", (10**4,) * 3, power=0.5).beta
    assert finite == pytest.approx(float(asymptotic.subs(ic.n, 10**4)), rel=0.01)
    # The known large-size threshold of maximum likelihood for a symmetric spike of order 3.
    assert float(ic.threshold("fit", noise="symmetric").asymptotic.subs(ic.n, 1)) == pytest.approx(
        1.2066, rel=0.002
    )


def test_the_default_shares_alpha_between_its_two_tests(rng):
    X = rng.standard_normal((15, 16, 17))
    fit, graphs = (ic.detect(X, statistic=name).p_value for name in ("fit", "invariant"))
    assert min(fit, graphs) < ic.detect(X).p_value <= 1
