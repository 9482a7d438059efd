"""The default recovery: weak spikes, unruly noise, and what the result says of itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.experiments.noises import draw_noise
from invariantc.pca.recover.search import MultistartSearch
from tests.helpers import overlaps


def nearest_optimum(X, vectors):
    u, v, w = vectors
    for _ in range(60):
        u, v = (X @ w) @ v, u @ (X @ w)
        w = v @ np.tensordot(u, X, 1)
        u, v, w = (x / np.linalg.norm(x) for x in (u, v, w))
    return u, v, w


@pytest.mark.parametrize(("noise", "beta"), [("symmetric", 15), ("iid", 32)])
def test_weak_spikes_are_found_as_well_as_from_the_truth(noise, beta, rng):
    found, best, estimated, melon = [], [], [], []
    for _ in range(5):
        X, planted = ic.spiked_tensor((100, 100, 100), beta, noise, rng=rng)
        result = ic.recover(X)
        found.append(overlaps(planted, result))
        estimated.append(result.overlaps)
        best.append([abs(u @ v) for u, v in zip(planted, nearest_optimum(X, planted))])
        melon.append(overlaps(planted, ic.recover(X, ic.melon(), refine=False)))
    assert np.mean(found) > np.mean(best) - 0.04 > np.mean(melon) + 0.2
    assert np.mean(estimated) == pytest.approx(np.mean(found), abs=0.03)


def test_the_estimated_overlap_follows_each_mode(rng):
    trials = [ic.spiked_tensor((5, 40, 150), 26, rng=rng) for _ in range(8)]
    results = [ic.recover(X) for X, _ in trials]
    true = np.mean([overlaps(planted, r) for (_, planted), r in zip(trials, results)], axis=0)
    assert np.mean([result.overlaps for result in results], axis=0) == pytest.approx(
        true, abs=0.015
    )


def test_a_strong_spike_ends_the_search_early(monkeypatch):
    searches, deep = [], MultistartSearch._deep
    monkeypatch.setattr(
        MultistartSearch, "_deep", lambda *given: searches.append(1) or deep(*given)
    )
    ic.recover(ic.spiked_tensor((20, 20, 20), 40)[0])
    assert not searches
    ic.recover(ic.spiked_tensor((20, 20, 20), 0)[0])
    assert searches


@pytest.mark.parametrize("recipe", ["gaussian", "symmetric", "symmetric01", "t3", "uneven0"])
def test_noise_is_called_noise(recipe, rng):
    results = [ic.recover(draw_noise(recipe, (12, 12, 12), rng)) for _ in range(8)]
    doubted = [result for result in results if not result.significant]
    assert len(doubted) >= 7
    assert doubted[0].overlaps == (0, 0, 0)
    assert "no better than noise" in str(doubted[0])


@pytest.mark.parametrize(
    ("recipe", "beta"), [("t3", 45), ("outlier", 25), ("uneven0", 70), ("uneven0+uneven2", 150)]
)
def test_heavy_tails_and_uneven_noise_do_not_capture_it(recipe, beta, rng):
    found, melon = [], []
    for _ in range(4):
        planted = [v / np.linalg.norm(v) for v in rng.standard_normal((3, 40))]
        X = draw_noise(recipe, (40, 40, 40), rng) + beta * np.einsum("i,j,k", *planted)
        result = ic.recover(X)
        assert result.beta == pytest.approx(beta, rel=0.2)
        found.append(overlaps(planted, result).min())
        melon.append(overlaps(planted, ic.recover(X, ic.melon())).min())
    assert min(found) > 0.9 > min(melon)


@pytest.mark.parametrize("modes", [(0,), (0, 1)])
def test_a_spike_in_one_slice_or_fibre_is_still_a_spike(modes, rng):
    planted = [v / np.linalg.norm(v) for v in rng.standard_normal((3, 30))]
    for mode in modes:
        planted[mode] = np.eye(30)[4]
    result = ic.recover(80 * np.einsum("i,j,k", *planted) + rng.standard_normal((30, 30, 30)))
    assert result.significant
    assert overlaps(planted, result).min() > 0.98


@pytest.mark.parametrize("recipe", ["centred0", "uneven0+centred0", "standardised0+standardised1"])
def test_centred_noise_is_called_noise(recipe, rng):
    assert not ic.recover(draw_noise(recipe, (5, 40, 60), rng)).significant


@pytest.mark.parametrize("count", [5000, 500, 50])
def test_an_array_that_is_mostly_zeros(count, rng):
    X = np.zeros((30, 30, 30))
    X.flat[rng.choice(X.size, count, replace=False)] = rng.standard_normal(count)
    assert not ic.recover(X).significant
    X[:8, :8, :8] += np.einsum("i,j,k", *rng.choice([-1.0, 1.0], (3, 8)))
    assert [round(spike.beta / 8**1.5, 1) for spike in ic.recover_all(X)] == [1]


def test_nearly_symmetric_noise_is_called_noise(rng):
    X = draw_noise("symmetric", (15, 15, 15), rng) + 1e-3 * rng.standard_normal((15, 15, 15))
    assert not ic.recover(X).significant


@pytest.mark.parametrize("height", [15, 100, 1e6])
def test_a_small_block_stays_a_signal_as_it_grows_but_one_entry_is_none(height, rng):
    X = rng.standard_normal((20, 20, 20))
    X[0, 0, 0] += height
    assert "mostly one entry" in str(ic.recover(X))
    X[:2, :2, :2] = height
    assert ic.recover(X).significant
    X[:4, :4, :4] = height
    assert ic.detect(X).detected


@pytest.mark.parametrize("seed", range(6))
def test_a_tiny_exact_spike_is_significant(seed):
    result = ic.recover(ic.spiked_tensor((3, 4, 4), 1e30, rng=seed)[0])
    assert result.significant
    assert result.overlaps == pytest.approx((1, 1, 1))


@pytest.mark.parametrize("beta", [12, -12])
def test_a_weak_spike_of_either_sign_at_even_order(beta):
    X, planted = ic.spiked_tensor((20,) * 4, beta, "symmetric", rng=2)
    result = ic.recover(X)
    assert result.beta == pytest.approx(beta, rel=0.3)
    assert overlaps(planted, result).min() > 0.9


@settings(max_examples=15)
@given(st.lists(st.integers(1, 5), min_size=3, max_size=4), st.integers(0, 99))
def test_an_exact_spike_is_returned_exactly(shape, seed):
    X, planted = ic.spiked_tensor(shape, 1e30, rng=seed)
    result = ic.recover(X)
    assert abs(result.beta) == pytest.approx(1e30)
    assert overlaps(planted, result) == pytest.approx(1)


def test_plots():
    X, _ = ic.spiked_tensor((6, 7, 8), 20)
    result = ic.recover(X)
    for axes, vector in zip(result.plot().axes, result.vectors, strict=True):
        assert np.array_equal(axes.lines[-1].get_ydata(), vector)
    for test in ic.detect(X), ic.detect(X, sigma=1), ic.detect(X, statistic="eigenvalue"):
        [axes] = test.plot().axes
        assert axes.lines[-1].get_xdata()[0] == test.z_score < axes.get_xlim()[1]
