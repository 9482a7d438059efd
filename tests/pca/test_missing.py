"""Recovery from the observed entries alone."""

import numpy as np
import pytest
import sparse
from hypothesis import given, settings

import invariantc as ic
from invariantc.experiments.noises import draw_noise, prepared
from tests.helpers import overlaps, seeds
from tests.streaming import Chunked


def holed(X, share, rng):
    return np.where(rng.random(X.shape) < share, np.nan, X)


@settings(max_examples=10)
@given(seed=seeds)
def test_an_exact_sum_is_completed(seed):
    X, _ = ic.spiked_tensor((12, 13, 14), [3e12, 2e12], rng=seed)
    spikes = ic.recover_all(holed(X, 0.3, np.random.default_rng(seed)), 2)
    total = sum(spike.beta * np.einsum("i,j,k", *spike.vectors) for spike in spikes)
    assert np.linalg.norm(total - X) < 1e-6 * np.linalg.norm(X)


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
@pytest.mark.parametrize("share", [0.2, 0.8])
def test_strength_and_overlaps_allow_for_the_gaps(share, noise, rng):
    X, planted = ic.spiked_tensor((30, 30, 30), 60, noise, rng=1)
    found = ic.recover(holed(X, share, rng))
    assert (found.significant, found.symmetric) == (True, noise == "symmetric")
    assert found.beta == pytest.approx(60, rel=0.1)
    assert found.overlaps == pytest.approx(overlaps(planted, found), abs=0.025)


def test_every_way_to_mark_them_gives_the_same_spikes(rng):
    X, _ = ic.spiked_tensor((30, 32, 34), [200, 120], rng=2)
    X = holed(X, 0.7, rng)
    expected = [spike.beta for spike in ic.recover_all(X)]
    assert expected == pytest.approx([200, 120], rel=0.05)
    for each in np.ma.masked_invalid(X), sparse.COO.from_numpy(X, fill_value=np.nan), Chunked(X):
        assert [spike.beta for spike in ic.recover_all(each)] == pytest.approx(expected, rel=0.01)


def test_whole_fibres_and_slices_may_be_missing(rng):
    X, planted = ic.spiked_tensor((20, 22, 24), 100, rng=3)
    X[3] = X[rng.random(X.shape[:2]) < 0.3] = np.nan
    found = ic.recover(X)
    assert found.vectors[0][3] == pytest.approx(0, abs=1e-9)
    assert overlaps(planted, found)[1:].min() > 0.99


def test_gaps_in_correlated_noise(rng):
    X = prepared(ic.spiked_tensor((24, 24, 24), 30, rng=1)[0], "ar80on01", rng)
    found, whole = ic.recover(holed(X, 0.2, rng)), ic.recover(X)
    assert found.significant
    assert overlaps(whole.vectors, found).min() > 0.95
    assert found.beta == pytest.approx(whole.beta, rel=0.1)


def test_noise_with_gaps_has_no_spike(rng):
    assert ic.recover_all(draw_noise("missing50", (15, 16, 17), rng)) == []
    with pytest.raises(ic.DataError, match="every entry"):
        ic.recover(np.full((3, 4, 5), np.nan))
