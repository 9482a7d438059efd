from functools import partial

import numpy as np
import pytest

import invariantc as ic
from invariantc.experiments.noises import draw_noise
from tests.helpers import traced_peak


def matched(planted, spikes):
    """For each planted spike, the least overlap among the modes of the nearest one found."""
    found = [np.array(vectors).T for vectors in zip(*(spike.vectors for spike in spikes))]
    return np.min([np.abs(u.T @ v) for u, v in zip(planted, found)], axis=0).max(1)


def total(spikes):
    return sum(spike.beta * np.einsum("i,j,k", *spike.vectors) for spike in spikes)


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
@pytest.mark.parametrize("count", range(5))
def test_spikes_are_counted_and_found(count, noise):
    X, planted = ic.spiked_tensor((25, 25, 25), [2 * 25**0.75] * count, noise, rng=count)
    spikes = ic.recover_all(X)
    assert len(spikes) == count
    assert all(spike.significant and spike.converged for spike in spikes)
    assert [s.beta for s in spikes] == sorted((s.beta for s in spikes), reverse=True)
    assert not count or matched(planted, spikes).min() > 0.93


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", [(6, 7, 8), (15, 12, 10)])
def test_an_exact_sum_of_correlated_spikes(shape, dtype, rng):
    factors = [rng.standard_normal((size, 3)) + 0.7 for size in shape]
    X = np.einsum("ir,jr,kr->ijk", *factors).astype(dtype)
    spikes = ic.recover_all(X)
    assert len(spikes) == 3
    assert total(spikes) == pytest.approx(X, abs=1e-5)


def test_a_weak_spike_beside_an_overwhelming_one():
    X, planted = ic.spiked_tensor((20, 22, 24), [1e7, 25])
    spikes = ic.recover_all(X)
    assert [spike.beta for spike in spikes] == pytest.approx([1e7, 25], rel=0.15)
    assert matched(planted, spikes).min() > 0.95


def test_symmetric_spikes_of_both_signs():
    X, _ = ic.spiked_tensor((10,) * 4, [-40, 25], "symmetric")
    assert [spike.beta for spike in ic.recover_all(X)] == pytest.approx([-40, 25], rel=0.1)


@pytest.mark.parametrize(("recipe", "beta"), [("outlier", 30), ("t3", 50), ("uneven0", 60)])
def test_in_unruly_noise(recipe, beta, rng):
    planted = [u / np.linalg.norm(u, axis=0) for u in rng.standard_normal((3, 30, 2))]
    X = draw_noise(recipe, (30, 30, 30), rng) + beta * np.einsum("ir,jr,kr->ijk", *planted)
    spikes = ic.recover_all(X)
    assert len(spikes) == 2
    assert matched(planted, spikes).min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_the_error_of_a_strong_spike_in_uneven_noise_is_no_new_spike(seed):
    rng = np.random.default_rng(seed)
    planted = [u / np.linalg.norm(u, axis=0) for u in rng.standard_normal((3, 20, 3))]
    X = draw_noise("uneven0", (20, 20, 20), rng) + 60 * np.einsum("ir,jr,kr->ijk", *planted)
    assert [spike.significant for spike in ic.recover_all(X)] == [True] * 3


@pytest.mark.parametrize("seed", range(6))
def test_exact_spikes_that_hide_one_another(seed):
    X, _ = ic.spiked_tensor((6, 6, 6), [1e30] * 3, rng=seed)
    spikes = ic.recover_all(X)
    assert [spike.beta for spike in spikes] == pytest.approx([1e30] * 3)


def test_what_a_fit_takes_from_the_noise_of_a_long_tensor_is_no_spike():
    assert len(ic.recover_all(ic.spiked_tensor((3000, 4, 5), [300, 200])[0])) == 2


def test_blocks_of_ones():
    X = np.zeros((20, 20, 20))
    for start, height in (0, 2), (5, 1.5), (10, 1):
        X[start : start + 5, start : start + 5, start : start + 5] = height
    assert total(ic.recover_all(X)) == pytest.approx(X, abs=1e-7)


def test_a_given_rank_is_kept_and_spare_spikes_say_that_they_are_noise():
    X, _ = ic.spiked_tensor((15, 15, 15), 40)
    assert [spike.significant for spike in ic.recover_all(X, 2)] == [True, False]
    assert ic.recover_all(X, 1)[0].beta == pytest.approx(ic.recover(X).beta)
    assert ic.recover_all(X, 0) == ic.recover_all(0 * X) == []


def test_stopping_at_the_limit_is_said(monkeypatch):
    monkeypatch.setattr("invariantc.pca.recover.spikes.MOST_FOUND", 2)
    with pytest.warns(UserWarning, match="stopped at 2"):
        assert len(ic.recover_all(ic.spiked_tensor((12, 12, 12), [90, 70, 50])[0])) == 2


def test_a_limit_below_the_size_of_the_tensor():
    X, _ = ic.spiked_tensor((60, 60, 60), [2000, 1000])
    call = partial(ic.recover_all, X, 2, memory_limit=X.nbytes / 2)
    call()
    spikes, peak = traced_peak(call)
    assert peak < X.nbytes / 2
    assert total(spikes) == pytest.approx(total(ic.recover_all(X, 2)), abs=1e-6)


@pytest.mark.parametrize(
    ("rank", "message"),
    [
        ("all", "whole number"),
        (-1, "whole number"),
        (1.5, "whole number"),
        (13, "12 spikes add up"),
    ],
)
def test_bad_ranks(rank, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.recover_all(np.ones((3, 4, 5)), rank)


@pytest.mark.parametrize("seed", range(3))
def test_spikes_to_spare_do_not_cancel(seed):
    found = ic.recover_all(np.ones((6, 6, 6)), 3, rng=seed)
    assert sum(abs(spike.beta) for spike in found) == pytest.approx(6**1.5)


@pytest.mark.parametrize(("count", "beta"), [(4, 5000), (6, 200)])
def test_more_strong_spikes_than_a_thin_mode_has_room_for(count, beta):
    spikes = ic.recover_all(ic.spiked_tensor((5, 40, 60), [beta] * count, rng=1)[0])
    assert [spike.beta for spike in spikes] == pytest.approx([beta] * count, rel=0.05)
