"""The default verdicts in noise that is correlated, prepared, or made of rare events."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from scipy import ndimage, signal
from sklearn.datasets import load_digits

import invariantc as ic
from invariantc.arrays.views import block_product
from invariantc.experiments.noises import STANDARD, draw_noise, prepared, suits
from tests.helpers import overlaps, seeds, traced_peak
from tests.noises import mapped_spikes, unit
from tests.streaming import Chunked

OTHERS = "ar90on012+missing20", "symmetric01+standardised0", "outlier", "t3+ar50on2"


@pytest.mark.parametrize("recipe", [*STANDARD, *OTHERS])
def test_noise_is_no_signal(recipe, rng):
    shapes = [shape for shape in [(20, 20, 20), (5, 24, 30)] if suits(recipe, shape)]
    tensors = [draw_noise(recipe, shape, rng) for shape in shapes for _ in range(3)]
    assert sum(ic.detect(X).detected for X in tensors) <= 1
    assert sum(ic.recover(X).significant for X in tensors[::3]) == 0


@pytest.mark.parametrize(
    ("recipe", "shape"),
    [
        ("correlations", (30, 64, 64)),
        ("events", (60, 60, 60)),
        ("ar80on0", (300, 5, 6)),
        ("t5+ar50on01", (300, 5, 6)),
        ("baselined0", (5, 5, 5)),
        ("ar90on03", (8, 8, 8, 8)),
    ],
)
def test_nor_is_it_in_other_shapes(recipe, shape, rng):
    for X in (draw_noise(recipe, shape, rng) for _ in range(3)):
        assert not ic.detect(X).detected
        assert not ic.recover(X).significant


@pytest.mark.parametrize(
    ("shape", "prepare"),
    [
        ((10, 10, 200), lambda X: signal.savgol_filter(X, 9, 2)),
        ((6, 8, 200), np.diff),
        ((6, 8, 20), lambda X: X @ np.random.default_rng(0).standard_normal((20, 200))),
        ((10, 10, 10), lambda X: ndimage.zoom(X, 2, order=1)),
        ((20, 10, 10), lambda X: X.repeat(2, 1).repeat(2, 2)),
        ((20, 20, 30), lambda X: ndimage.gaussian_filter(X, (0, 2, 2)).astype("float32")),
        ((30, 30, 30), lambda X: (X > 1.88) - 0.03),
    ],
)
def test_nor_after_other_preparations(shape, prepare, rng):
    for X in (prepare(rng.standard_normal(shape)) for _ in range(3)):
        assert min(ic.detect(X).p_value, ic.recover(X).p_value) > 1e-3  # since there are 21 draws


def test_nor_are_many_small_slices_that_were_centred(rng):
    X = rng.standard_normal((1000, 8, 8))
    assert not ic.detect(X - X.mean((1, 2), keepdims=True)).detected


@settings(max_examples=8)
@given(seed=seeds)
def test_the_verdict_does_not_depend_on_a_map_of_a_correlated_mode(seed):
    X, _ = ic.spiked_tensor((12, 14, 16), 20, rng=seed)
    matrix = np.random.default_rng(seed).standard_normal((14, 14)) + 8 * np.eye(14)
    both = X, block_product(X, {1: matrix})
    plain, mixed = (ic.detect(each, correlated=1) for each in both)
    assert np.log(mixed.p_value) == pytest.approx(np.log(plain.p_value), rel=0.3)


def test_results_name_the_modes(rng):
    X = xr.DataArray(draw_noise("ar50on2", (15, 16, 17), rng), dims=("site", "channel", "time"))
    found = ic.detect(X)
    assert found.correlated_modes == ic.recover(X).correlated_modes == (2,)
    assert found.null_hypothesis.endswith("before any linear map along mode time")
    assert ic.detect(X, correlated=["site", -1]).correlated_modes == (0, 2)
    for options in {"correlated": ()}, {"graph": ic.pillow(2)}, {"sigma": 1}:
        independent = ic.detect(X, **options)
        assert (independent.detected, independent.correlated_modes) == (True, ())


def test_a_long_mode_is_taken_as_stationary_and_keeps_a_smooth_spike(rng):
    noise = draw_noise("ar80on0", (400, 6, 7), rng)
    planted = [unit(np.sin(np.arange(400))), *(unit(rng.standard_normal(n)) for n in (6, 7))]
    found = ic.recover(noise + 60 * np.einsum("i,j,k", *planted))
    assert (found.significant, found.ordered_modes) == (True, (0,))
    assert overlaps(planted, found)[1:].min() > 0.95
    assert "stationary filter along mode 0" in ic.detect(noise).null_hypothesis


def test_a_tensor_that_is_too_small_gets_no_verdict(rng):
    X = draw_noise("ar95on012", (3, 3, 3), rng)
    test, spike = ic.detect(X), ic.recover(X)
    assert not any([test.detected, test.identifiable, spike.significant, spike.identifiable])
    assert "too small" in str(test)
    assert "too small" in str(spike)


def test_a_spike_is_found_in_correlated_and_uneven_noise_and_knows_its_error():
    true, estimated = [], []
    for seed in range(4):
        X, maps, planted = mapped_spikes((40, 40, 40), 1.2 * 40**0.75, seed)
        found = ic.recover(X)
        assert ic.detect(X).detected
        undone = [unit(np.linalg.solve(a, v)) @ u for a, v, u in zip(maps, found.vectors, planted)]
        assert np.abs(undone).min() > 0.85
        true.append(overlaps([unit(a @ u) for a, u in zip(maps, planted)], found))
        estimated.append(found.overlaps)
    assert np.mean(estimated, axis=0) == pytest.approx(np.mean(true, axis=0), abs=0.06)


@pytest.mark.parametrize(("count", "multiple"), [(0, 2), (2, 2), (3, 20)])
def test_spikes_are_counted_in_it(count, multiple):
    X, maps, planted = mapped_spikes((30, 30, 30), [multiple * 30**0.75] * count, seed=1)
    spikes = ic.recover_all(X)
    assert len(spikes) == count
    for spike in spikes:
        assert np.abs(unit(maps[0] @ planted[0]).T @ spike.vectors[0]).max() > 0.95


def test_the_default_sees_a_spike_that_the_invariants_miss():
    tensors = [ic.spiked_tensor((40, 40, 40), 40**0.75, rng=seed)[0] for seed in range(8)]
    assert sum(ic.detect(X).detected for X in tensors) >= 7
    assert sum(ic.detect(X, statistic="invariant").detected for X in tensors) <= 3


def test_the_order_of_the_slices_changes_no_verdict(rng):
    X, _ = ic.spiked_tensor((23, 6, 7), 14, rng=0)
    X = prepared(X, "centred0+centred1+centred2", rng)
    p_values = [ic.detect(rng.permutation(X)).p_value for _ in range(4)]
    assert max(p_values) < 1e-3
    assert np.log(p_values) == pytest.approx(np.log(p_values[0]), rel=0.05)


def test_images_are_a_signal_and_keep_their_least_squares_fit(rng):
    images = load_digits().images
    assert ic.detect(images).detected
    assert ic.detect(images - images.mean(0)).detected
    assert ic.recover(images).beta == pytest.approx(ic.recover(images, correlated=()).beta)
    assert not ic.detect(rng.permuted(images - images.mean(0), axis=0)).detected


@pytest.mark.parametrize("recipe", ["gaussian", "ar80on1"])
def test_a_code_for_a_missing_value_does_not_move_beta(recipe, rng):
    X = prepared(ic.spiked_tensor((30, 35, 40), 40, rng=3)[0], recipe, rng)
    clean = ic.recover(X).beta
    for _ in range(3):
        Y = X.copy()
        Y.flat[rng.integers(X.size)] = -9999
        assert ic.recover(Y).beta == pytest.approx(clean, rel=0.03)


@pytest.mark.parametrize("size", [3, 10])
def test_a_diagonal_tensor_without_noise_is_its_entries(size):
    X = np.zeros((size,) * 3)
    X[range(3), range(3), range(3)] = 100, 80, 60
    assert [spike.beta for spike in ic.recover_all(X)] == pytest.approx([100, 80, 60])


def test_a_file_is_whitened_within_the_limit():
    X, maps, planted = mapped_spikes((80, 84, 88), 80, seed=0)
    run = partial(ic.recover, Chunked(X, (20, 21, 22)), memory_limit=X.nbytes // 3)
    run()
    found, peak = traced_peak(run)
    assert peak <= X.nbytes // 3
    assert found.correlated_modes == (0, 1)
    assert np.abs(unit(maps[1] @ planted[1]) @ found.vectors[1]) > 0.97


def test_gaps_that_cannot_be_drawn_within_the_limit_are_refused(rng):
    with pytest.raises(ic.LimitError, match="24 times the tensor"):
        ic.detect(draw_noise("ar90on12+missing30", (20, 22, 24), rng), memory_limit=4e5)


@pytest.mark.parametrize(("shape", "noise"), [((4, 4, 4), "iid"), ((16, 16, 16), "symmetric")])
def test_a_spike_that_whitening_would_hide_is_still_counted(shape, noise, rng):
    X = prepared(ic.spiked_tensor(shape, 1000, noise, rng=1)[0], "ar60on012", rng)
    assert [spike.significant for spike in ic.recover_all(X)] == [True]


def test_a_sparse_tensor_with_correlated_entries(rng):
    X = draw_noise("ar90on2", (30, 30, 30), rng) * (rng.random((30, 30, 30)) < 0.2)
    found = ic.detect(ic.SparseTensor.of(X))
    assert (found.detected, found.correlated_modes) == (False, (2,))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlated": 3}, "from 0 to 2; got 3"),
        ({"correlated": "time"}, "correlated must be"),
        ({"correlated": True}, "correlated must be"),
        ({"correlated": None}, "correlated must be"),
        ({"correlated": 0, "sigma": 1}, "independent noise"),
        ({"statistic": "fit", "graph": ic.pillow()}, "needs no graph"),
    ],
)
def test_bad_options(options, message, rng):
    with pytest.raises(ic.InvariantError, match=message):
        ic.detect(rng.standard_normal((6, 7, 8)), **options)


@pytest.mark.parametrize("count", [1, 4, 9, 13])
def test_a_few_events_more_or_less_than_their_rate_are_no_signal(count, rng):
    X = np.full((30, 30, 30), -2e-4)
    X.flat[rng.choice(X.size, count, replace=False)] += 1
    assert not ic.detect(X).detected
    X[:6, 10:16, 20:26] += 1
    assert ic.detect(X).detected


@pytest.mark.parametrize("loudness", [8, 30, 300])
def test_a_loud_slice_of_correlated_noise_is_no_spike(loudness, rng):
    for X in (draw_noise("ar50on0+ar90on1", (20, 20, 20), rng) for _ in range(4)):
        X[:, :, 3] *= loudness
        assert ic.recover(X).p_value > 1e-3


def test_fits_of_noise_in_two_short_modes_do_not_vouch_for_each_other():
    X = draw_noise("ar90on01", (10, 10, 40), np.random.default_rng(1))
    assert len(ic.recover_all(X, rng=1)) == 0
