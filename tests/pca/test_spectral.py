from functools import partial
from itertools import islice

import numpy as np
import pytest
from scipy import stats

import invariantc as ic
from invariantc.arrays.dense import source_of
from invariantc.experiments.noises import draw_noise
from invariantc.pca.noise.flips import flipped_values, flips
from invariantc.runtime.context import Context
from tests.helpers import einsum, least_memory
from tests.noises import partly_symmetric

eigenvalue = partial(ic.detect, statistic="eigenvalue")


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("t3+uneven0+missing20", {}),
        ("symmetric", {}),
        ("centred1", {"graph": ic.tetrahedron().cut("a")}),
        ("symmetric01", {"sigma": 1}),
    ],
)
def test_p_values_of_noise_are_uniform(recipe, options, rng):
    tensors = (draw_noise(recipe, (7, 7, 7), rng) for _ in range(50))
    p_values = np.array([eigenvalue(X, rng=rng, **options).p_value for X in tensors])
    for level in 0.1, 0.5:
        assert stats.binomtest(int(np.sum(p_values <= level)), 50, level).pvalue > 0.002


def test_it_sees_weaker_spikes_than_the_invariants(rng):
    tensors = [ic.spiked_tensor((40, 40, 40), 1.3 * 40**0.75, rng=rng)[0] for _ in range(4)]
    results = [eigenvalue(X) for X in tensors]
    assert sum(result.detected for result in results) >= 4
    invariants = [ic.detect(X, statistic="invariant").z_score for X in tensors]
    assert np.mean([result.z_score for result in results]) > np.mean(invariants)
    assert (results[0].statistic, len(results[0].graphs)) == ("eigenvalue", 6)


@pytest.mark.parametrize("recipe", ["uneven0+uneven1", "outlier"])
def test_noisy_slices_and_outliers_do_not_hide_a_spike(recipe, rng):
    spike = np.einsum("i,j,k", *rng.choice([-1.0, 1.0], (3, 14)))
    assert eigenvalue(draw_noise(recipe, spike.shape, rng) + 0.7 * spike).detected


def test_a_cut_asks_for_its_eigenvalue():
    X, _ = ic.spiked_tensor((5, 6, 7), 30)
    result = ic.detect(X, ic.pillow().cut("b"))
    assert (result.statistic, result.detected, result.p_value) == ("eigenvalue", True, 1 / 200)


@pytest.mark.parametrize("sigma", [None, 1])
def test_scale_and_memory_change_nothing(sigma):
    X, _ = ic.spiked_tensor((3, 4, 14), 0, rng=3)
    expected = eigenvalue(X, sigma=sigma).z_score
    for scale in 1e-200, 1e200:
        assert eigenvalue(X * scale, sigma=sigma and scale).z_score == pytest.approx(expected)
    call = partial(eigenvalue, X, sigma=sigma)
    assert call(memory_limit=least_memory(call)).z_score == pytest.approx(expected, abs=1e-3)


def test_tensors_without_information():
    lone = np.zeros((3, 4, 5))
    assert eigenvalue(lone).p_value == 1
    lone[1, 2] = np.arange(5.0)
    assert eigenvalue(lone).p_value == 1


def test_flips_are_fair_keep_the_symmetry_and_are_the_same_in_batches(rng):
    X, symmetry = partly_symmetric(rng, (4, 4, 5)), (0, 0, 2)
    draws = np.array([d.array for d in islice(flips(source_of(X), symmetry, Context(rng=1)), 400)])
    assert np.array_equal(draws, draws.swapaxes(1, 2))
    assert np.array_equal(np.abs(draws[7]), np.abs(X))
    signs = np.sign(draws)[:, *np.triu_indices(4)].reshape(400, -1)
    assert np.abs(signs.T @ signs / 400 - np.eye(50)).max() < 0.25
    program = ic.compile([ic.tetrahedron()], X.shape)
    values = flipped_values(program, source_of(X), symmetry, Context(rng=1))
    assert [value for [value] in islice(values, 70)] == pytest.approx(
        [float(einsum(ic.tetrahedron(), d)) for d in draws[:70]]
    )
