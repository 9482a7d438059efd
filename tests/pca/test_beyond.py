"""``beyond=``: only what is left after the mean, the main effects or known components counts."""

import numpy as np
import pytest
import xarray as xr

import invariantc as ic
from invariantc.experiments.noises import draw_noise, prepared
from invariantc.models import CP, ODECO, Tucker
from tests.helpers import overlaps
from tests.streaming import Chunked

SHAPE = 18, 20, 22


def effects(rng):
    return 50 + sum(np.ix_(*(5 * rng.standard_normal(size) for size in SHAPE)))


@pytest.mark.parametrize("recipe", ["gaussian", "ar80on01", "uneven0", "missing30"])
@pytest.mark.parametrize("beyond", ["mean", "main effects"])
def test_noise_beyond_them_is_no_signal_and_a_spike_is(beyond, recipe, rng):
    known = effects(rng) if beyond == "main effects" else 50
    tensors = [known + draw_noise(recipe, SHAPE, rng) for _ in range(4)]
    assert ic.detect(tensors[0]).detected
    assert sum(ic.detect(X, beyond=beyond).detected for X in tensors) == 0
    X = known + prepared(ic.spiked_tensor(SHAPE, 35, rng=1)[0], recipe, rng)
    found = ic.detect(X, beyond=beyond)
    assert found.detected
    assert found.null_hypothesis.startswith(f"beyond the {beyond}, ")
    assert len(ic.recover_all(X, beyond=beyond)) == 1


def test_an_interaction_of_two_modes_is_beyond_the_main_effects(rng):
    u, v = (rng.standard_normal(size) for size in SHAPE[:2])
    X = effects(rng) + np.outer(u, v)[..., None] / 2 + rng.standard_normal(SHAPE)
    found = ic.recover(X, beyond="main effects")
    assert found.significant
    assert abs(np.corrcoef(found.vectors[0], u)[0, 1]) > 0.97


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, rank: CP(rank).fit(X),
        lambda X, rank: Tucker(rank).fit(X),
        lambda X, rank: ODECO(rank).fit(X),
        lambda X, rank: ic.recover_all(X, rank),
    ],
)
def test_beyond_fitted_components(fit, rng):
    planted = [np.linalg.qr(rng.standard_normal((size, 2))).Q for size in SHAPE]
    X = np.einsum("r,ir,jr,kr->ijk", [200, 30], *planted) + rng.standard_normal(SHAPE)
    assert not ic.detect(X, beyond=fit(X, 2)).detected
    assert overlaps([u[:, 1] for u in planted], ic.recover(X, beyond=fit(X, 1))).min() > 0.95


def test_what_least_squares_missed_in_correlated_noise_is_no_signal(rng):
    for seed in range(4):
        X = prepared(ic.spiked_tensor(SHAPE, 200, rng=seed)[0], "ar90on01", rng)
        assert not ic.detect(X, beyond=CP(1).fit(X)).detected


def test_beyond_nothing_and_beyond_the_effects_of_rare_events(rng):
    X = draw_noise("ar90on2", SHAPE, rng)
    assert ic.detect(X, beyond=[]).p_value == pytest.approx(ic.detect(X).p_value)
    found = ic.recover(rng.poisson(0.003, SHAPE), beyond="main effects")
    assert (found.significant, found.beta < 3) == (False, True)


def test_a_file_and_an_exact_fit(rng):
    X = effects(rng)
    assert ic.detect(X, beyond="main effects").p_value == 1
    assert ic.recover_all(X, beyond="main effects") == []
    with pytest.raises(ic.DataError, match="zero beyond the main effects"):
        ic.recover(X, beyond="main effects")
    X = X + ic.spiked_tensor(SHAPE, 40)[0]
    stored = ic.recover(Chunked(X, (9, 10, 11)), memory_limit=300_000, beyond="main effects")
    assert stored.beta == pytest.approx(ic.recover(X, beyond="main effects").beta)


def test_bad_input(rng):
    X = xr.DataArray(ic.spiked_tensor(SHAPE, 40)[0], {"a": range(18)}, dims=("a", "b", "c"))
    for beyond, message in [
        ("median", "beyond must be"),
        (np.ones(3), "beyond must be"),
        (CP(1), "not fitted"),
        (ic.recover(X[1:]), r"shape \(17, 20, 22\)"),
        (ic.recover(X[::-1]), "labels|order"),
    ]:
        with pytest.raises(ValueError, match=message):
            ic.detect(X, beyond=beyond)
