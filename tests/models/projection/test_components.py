import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from invariantc.models import MultiwayPCA
from tests.models.planted_samples import spiked
from tests.models.projection.sample_noise import NOISES, autoregressive

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("shape", [(150, 10, 12), (80, 5, 6, 7)])
def test_auto_finds_nothing_in_noise(rng, shape, noise):
    with pytest.warns(ConvergenceWarning, match=r"\[0\] have no more variance than noise"):
        assert MultiwayPCA(tol=1e-3).fit(NOISES[noise](rng, shape)).n_components_ == 1


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("sigmas", [(8,), (8, 6)])
def test_auto_counts_components_in_noise(rng, sigmas, noise):
    X = spiked(rng, (10, 12), sigmas, 150, noise=0)[0] + NOISES[noise](rng, (150, 10, 12))
    assert MultiwayPCA(tol=1e-3).fit(X).n_components_ == len(sigmas)


@pytest.mark.filterwarnings("error")
def test_a_weak_correlation_along_a_long_mode_is_no_component(rng):
    for _ in range(12):
        X = autoregressive(rng, (10, 300, 4), 0.45, 1)
        with pytest.warns(ConvergenceWarning, match="than noise"):
            MultiwayPCA(tol=1e-3).fit(X)
    signal = spiked(rng, (300, 4), [30], 10, noise=0)[0]
    assert MultiwayPCA(tol=1e-3).fit(X + signal).n_components_ == 1


def test_a_constant_channel_does_not_hide_that_noise_is_correlated(rng):
    X = NOISES["AR(0.9) rows"](rng, (150, 10, 12))
    with pytest.warns(ConvergenceWarning, match="than noise"):
        MultiwayPCA().fit(np.concatenate([X, np.ones((150, 10, 1))], axis=2))


def test_a_component_that_few_samples_have_is_counted_in_gaussian_noise(rng):
    X = rng.standard_normal((200, 10, 12))
    X[::25] += 2
    assert MultiwayPCA().fit(X).n_components_ == 1
