import numpy as np
import pytest
from hypothesis import given, settings
from scipy import stats
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import invariantc as ic
from invariantc.models import MomentMixture
from tests.helpers import seeds
from tests.models.mixture.planted import VECTORS, vectors

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("case", "form"),
    [
        ("standardised", "diagonal"),
        ("units from 1e-4 to 1e4", "diagonal"),
        ("a multiple of a feature", "spherical"),
        ("mapped to 25 features", "shared"),
        ("two, mapped", "shared"),
        ("own sizes, mapped", "proportional"),
        ("own shapes", "full"),
        ("Student t(4)", "spherical"),
    ],
)
def test_it_finds_the_clusters_and_their_form(case, form, rng, tmp_path):
    X, labels = VECTORS[case](rng)
    model = MomentMixture().fit(X)
    assert (model.n_components_, model.covariance_) == (labels.max() + 1, form)
    assert adjusted_rand_score(labels, model.labels_) > 0.93
    averages = [X[model.labels_ == k].mean(axis=0) for k in range(model.n_components_)]
    assert (abs(model.means_ - averages) < 0.1 * X.std(axis=0)).all()
    ic.save_model(model, tmp_path / "model.npz")
    loaded = ic.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.labels_)
    assert loaded.bic(X) == model.bic(X)


@settings(max_examples=3)
@given(seeds)
def test_a_linear_map_changes_no_cluster(seed):
    rng = np.random.default_rng(seed)
    X, labels = vectors(rng, size=5, length=300, norm=7.0)
    mapped = X @ rng.standard_normal((5, 5)) * 10 ** rng.uniform(-3, 3, 5)
    assert adjusted_rand_score(labels, MomentMixture().fit_predict(mapped)) > 0.98
    white = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0]
    for each in mapped, white:
        assert adjusted_rand_score(labels, MomentMixture(3).fit_predict(each)) > 0.98


@pytest.mark.parametrize("covariance", ["auto", "diagonal", "shared", "proportional", "full"])
def test_densities_are_scipys(covariance, rng):
    X = VECTORS["Student t(4)"](rng)[0] @ (np.eye(10) + 0.2)
    model = MomentMixture(3, covariance=covariance).fit(X)
    assert np.isfinite(model.degrees_of_freedom_) == (covariance == "auto")
    logs = [
        np.log(weight) + stats.multivariate_t(mean, shape, model.degrees_of_freedom_).logpdf(X)
        for weight, mean, shape in zip(model.weights_, model.means_, model.covariances_)
    ]
    np.testing.assert_allclose(model.score_samples(X), logsumexp(logs, axis=0))


@pytest.mark.parametrize(("ours", "theirs"), [("shared", "tied"), ("full", "full")])
def test_the_optimum_is_scikit_learns(ours, theirs, rng):
    X, _ = VECTORS["one feature tripled"](rng)
    peer = GaussianMixture(3, covariance_type=theirs, n_init=3, tol=1e-8, random_state=0).fit(X)
    assert MomentMixture(3, covariance=ours).fit(X).bic(X) == pytest.approx(peer.bic(X), abs=0.1)


def test_ties_make_no_clusters(rng):
    assert MomentMixture().fit(rng.standard_normal((500, 2)).round()).n_components_ == 1
    X, labels = vectors(rng, size=4)
    X = np.column_stack([X, rng.exponential(size=600) * (rng.random(600) < 0.3)])
    assert adjusted_rand_score(labels, MomentMixture(3).fit_predict(X)) > 0.95


def test_the_labels_of_binary_data_are_those_of_predict(rng):
    X = (rng.random((700, 20)) < 0.1) * 1.0
    with pytest.warns(ConvergenceWarning, match="do not support 7"):
        model = MomentMixture(7, covariance="diagonal").fit(X)
    np.testing.assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize(("length", "size"), [(300, 6), (50, 60)])
def test_correlated_noise_is_one_cluster(length, size, rng):
    X = rng.standard_normal((length, size)) @ rng.standard_normal((size, size))
    assert MomentMixture().fit(X).n_components_ == 1


@pytest.mark.parametrize(
    ("load", "count", "least"),
    [(load_iris, 2, 0.55), (load_wine, 3, 0.9), (load_breast_cancer, 2, 0.6)],
)
def test_real_data(load, count, least):
    X, labels = load(return_X_y=True)
    model = MomentMixture().fit(X)
    assert model.n_components_ == count
    assert adjusted_rand_score(labels, model.labels_) > least
