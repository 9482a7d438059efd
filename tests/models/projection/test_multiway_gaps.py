"""Multiway PCA with missing entries, and its intervals in noise that is not white."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

from invariantc.experiments.noises import draw_noise
from invariantc.models import MultiwayPCA
from tests.models.planted import column_sines, orthonormal, outer_sum

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SHAPE = 10, 12


def planted(rng, count=300, noise="gaussian"):
    truth = orthonormal(SHAPE, 2, rng)
    signal = outer_sum([6, 4], [rng.standard_normal((count, 2)), *truth])
    return 5 + signal + draw_noise(noise, (count, *SHAPE), rng), truth


def covered(model, truth, **options):
    bounds = zip(*model.confidence_intervals(**options), model.factors_, truth)
    signed = ((low, high, true * np.sign((own * true).sum(0))) for low, high, own, true in bounds)
    return np.concatenate([((low <= true) & (true <= high)).ravel() for low, high, true in signed])


def test_missing_entries_are_left_out(rng):
    X, truth = planted(rng)
    whole = MultiwayPCA().fit(X)
    X[rng.random(X.shape) < 0.4], X[:, 0, 0] = np.nan, np.nan
    model = MultiwayPCA().fit(X)
    assert model.n_components_ == 2
    assert column_sines(model.factors_, truth).max() < 0.12
    assert np.argwhere(np.isnan(model.mean_)).tolist() == [[0, 0]]
    assert model.noise_variance_ == pytest.approx(whole.noise_variance_, rel=0.1)
    np.testing.assert_allclose(model.explained_variance_, whole.explained_variance_, rtol=0.15)
    assert covered(model, truth).mean() > 0.85

    seen = ~np.isnan(sample := X[3] - model.mean_)
    patterns = np.einsum("ir,jr->ijr", *model.factors_)[seen]
    np.testing.assert_allclose(model.transform(X)[3], np.linalg.lstsq(patterns, sample[seen])[0])
    excess = patterns * (model.explained_variance_ - model.noise_variance_) @ patterns.T
    law = multivariate_normal(cov=excess + model.noise_variance_ * np.eye(seen.sum()))
    assert model.score_samples(X)[3] == pytest.approx(law.logpdf(sample[seen]))


@pytest.mark.parametrize("noise", ["ar40on12", "series"])
def test_intervals_hold_in_correlated_noise_and_for_a_series(noise, rng):
    cover = []
    for _ in range(6):
        X, truth = planted(rng, 2000, "gaussian" if noise == "series" else noise)
        X = lfilter([1], [1, -0.8], X - 5, axis=0) if noise == "series" else X
        cover.append(covered(MultiwayPCA(2, n_init=1).fit(X), truth).mean())
    assert np.mean(cover) > 0.9


def test_joint_intervals_hold_all_entries_at_once(rng):
    fits = [(MultiwayPCA(2, n_init=1).fit(X), truth) for X, truth in map(planted, [rng] * 10)]
    assert sum(covered(*fit, joint=True).all() for fit in fits) >= 9
    assert sum(covered(*fit).all() for fit in fits) <= 5
