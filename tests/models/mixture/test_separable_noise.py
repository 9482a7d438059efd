import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import matrix_normal, multivariate_normal
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import invariantc as ic
from invariantc.models import LowRankMixture
from tests.models.mixture.planted import MATRICES

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("case", "noise"),
    [
        ("uneven rows", ["diagonal", "white"]),
        ("correlated rows", ["full", "white"]),
        ("uneven rows, correlated columns", ["diagonal", "full"]),
        ("a multiple of a row", ["white", "white"]),
        ("uneven entries", None),
        ("a pattern of varying strength", None),
    ],
)
def test_two_clusters_stay_two(case, noise, rng, tmp_path):
    X, labels = MATRICES[case](rng)
    model = LowRankMixture(n_init=3).fit(X)
    assert model.n_components_ == 2
    assert adjusted_rand_score(labels, model.labels_) > 0.95
    assert noise in (None, model.noise_.tolist())
    averages = [X[model.labels_ == k].mean(axis=0) for k in range(2)]
    assert np.sqrt(np.mean(((model.means_ - averages) / X.std(axis=0)) ** 2)) < 0.15
    ic.save_model(model, tmp_path / "model.npz")
    loaded = ic.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.labels_)
    assert loaded.score(X) == model.score(X)


def test_densities_are_those_of_matrix_normals(rng):
    X, _ = MATRICES["uneven rows, correlated columns"](rng)
    model = LowRankMixture(2, 1, n_init=3).fit(X)
    rows, columns = model._whiteners
    covariances = model.noise_variance_ * np.diag(rows**-2), np.linalg.inv(columns @ columns)
    logs = [matrix_normal(mean, *covariances).logpdf(X) for mean in model.means_]
    expected = logsumexp(logs, axis=0, b=model.weights_[:, None])
    np.testing.assert_allclose(model.score_samples(X), expected)
    assert np.linalg.matrix_rank(model.means_, tol=1e-9).tolist() == [1, 1]


def test_correlated_noise_is_one_cluster(rng):
    X = rng.standard_normal((6, 6)) @ rng.standard_normal((100, 6, 7)) @ rng.standard_normal((7, 7))
    assert LowRankMixture(n_init=3).fit(X).n_components_ == 1


def test_white_noise_can_be_asked_for(rng):
    X, _ = MATRICES["uneven rows"](rng)
    assert LowRankMixture(2, noise="white", n_init=1).fit(X).noise_.tolist() == ["white"] * 2
    with pytest.raises(ic.InvariantError, match="noise must be"):
        LowRankMixture(noise="pink").fit(X)


def overlapping(rng):
    """Two of three clusters are 3.8 apart, in noise with a pattern that is not separable."""
    centres, labels = np.zeros((3, 5, 6)), rng.integers(3, size=900)
    centres[[0, 1, 2], [0, 1, 3]] = [[1.5], [0.3], [4]]
    noise = np.multiply.outer(rng.standard_normal(900), 0.5 * rng.standard_normal((5, 6)))
    return centres[labels] + noise + rng.standard_normal(noise.shape), labels


def test_joint_noise_keeps_overlapping_clusters_and_has_a_gaussian_density(rng, tmp_path):
    X, labels = overlapping(rng)
    ic.save_model(LowRankMixture(n_init=3).fit(X), tmp_path / "model.npz")
    model = ic.load_model(tmp_path / "model.npz")
    assert (model.n_components_, model.noise_.tolist()) == (3, ["joint"] * 2)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.88
    means, flat = model.means_.reshape(3, -1), X.reshape(900, -1)
    covariance = np.cov((flat - means[model.labels_]).T)
    logs = [multivariate_normal(mean, covariance).logpdf(flat) for mean in means]
    expected = logsumexp(logs, axis=0, b=model.weights_[:, None])
    assert model.score(X) == pytest.approx(expected.mean(), abs=0.02)


def test_styles_of_a_digit_are_one_cluster():
    digits = load_digits()
    chosen = np.isin(digits.target, (0, 2, 3))
    found = LowRankMixture(n_init=3).fit_predict(digits.images[chosen])
    assert adjusted_rand_score(digits.target[chosen], found) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_cluster_is_not_tiled(seed):
    X, labels = MATRICES["own sizes"](np.random.default_rng(seed), count=3, length=240)
    assert adjusted_rand_score(labels, LowRankMixture(n_init=3).fit_predict(X)) > 0.97
