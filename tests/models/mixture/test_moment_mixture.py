import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import invariantc as ic
from invariantc.models import MomentMixture
from invariantc.models.mixture.moments import CovarianceSpectrum, moment_mixture
from invariantc.models.mixture.split_merge import SplitMergeSearch
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.gaussian_em import Form, GaussianEM
from tests.helpers import seeds
from tests.mixtures import spherical_mixture

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

AXES = np.eye(12)


@pytest.fixture
def three(rng):
    return spherical_mixture(rng, 6 * AXES[:3], 900, [1, 2, 3])[0]


@settings(max_examples=5)
@given(seeds)
def test_exact_moments_give_the_exact_mixture_without_em(seed):
    rng = np.random.default_rng(seed)
    means, repeats, deviations = rng.normal(0, 3, (3, 5)), [1, 2, 4], rng.uniform(0.5, 2, 3)
    # These ten points have the first three moments of a standard Gaussian.
    noise = np.sqrt(5) * np.vstack([np.eye(5), -np.eye(5)])
    X = np.vstack(np.repeat(means[:, None] + deviations[:, None, None] * noise, repeats, axis=0))
    em, context = GaussianEM((X - X.mean(axis=0)).T), Context(rng=rng)
    found = moment_mixture(em, CovarianceSpectrum.of(em, context), 3, context)
    order = np.argsort(found.weights)
    np.testing.assert_allclose(found.weights[order], np.divide(repeats, 7), atol=1e-3)
    np.testing.assert_allclose(found.means.T[order] + X.mean(axis=0), means, atol=0.02)
    np.testing.assert_allclose(found.variances, np.average(deviations**2, weights=repeats))


LAYOUTS = {
    "orthogonal": (3 * AXES[:6], None, 1.0),
    "oblique, one at the origin": (4 * np.tri(4, 12, -1), None, 1.0),
    "opposite": (np.outer([2, -2], AXES[0]), None, 1.0),
    "a rare component": (5 * AXES[:6], 2.0 ** np.arange(6), 1.0),
    "unequal variances": (4 * AXES[:4], None, [0.05, 0.5, 1, 3]),
    "concentric": (np.zeros((2, 12)), None, [1, 3]),
    "on a line": (np.outer(5 * np.arange(4), AXES[0]), None, 1.0),
    "one feature": (5.0 * np.arange(3)[:, None], None, 1.0),
    "more than the features": (6.0 * np.indices((4, 4)).reshape(2, -1).T, None, 1.0),
    "nearly as many as the features": (6 * AXES[:11], None, 1.0),
    "far apart": (1e5 * AXES[:3], None, 1.0),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_matches_the_oracle_and_finds_the_count(layout, rng):
    means, weights, deviations = LAYOUTS[layout]
    X, labels, oracle = spherical_mixture(rng, means, 3000, weights, deviations)
    for n_components in len(means), "auto":
        model = MomentMixture(n_components).fit(X)
        assert model.n_components_ == len(means)
        assert adjusted_rand_score(labels, model.labels_) > (
            adjusted_rand_score(labels, oracle) - 0.015
        )
        expected = np.sort(np.broadcast_to(deviations, len(means))) ** 2
        np.testing.assert_allclose(np.sort(model.variances_), expected, rtol=0.1)


def test_more_features_than_samples(rng):
    X, labels, _ = spherical_mixture(rng, rng.normal(0, 0.6, (3, 600)), 90)
    assert adjusted_rand_score(labels, MomentMixture().fit_predict(X)) == 1


def test_a_few_iterated_eigenvalues_give_the_noise_of_all(rng):
    X = spherical_mixture(rng, 6 * np.eye(150)[:3], 400)[0]
    em = GaussianEM((X - X.mean(axis=0)).T)
    few, whole = CovarianceSpectrum.of(em, Context(), 3), CovarianceSpectrum.of(em, Context())
    np.testing.assert_allclose(few.values, whole.values[:2], rtol=0.01)
    assert few.noise(2) == pytest.approx(whole.noise(2), rel=1e-3)


def test_a_lost_component_is_repaired(rng):
    X, labels, _ = spherical_mixture(rng, 8 * AXES[:4], 800)
    em = GaussianEM((X - X.mean(axis=0)).T)
    search = SplitMergeSearch(em, [Form("spherical", "proportional")], Context(rng=rng))
    wrong = np.where(labels == 3, 2, np.where((labels == 0) & (X[:, 7] > 0), 3, labels))
    stuck = search.trial((wrong == np.arange(4)[:, None]) * 1.0)
    assert adjusted_rand_score(labels, stuck.responsibilities.argmax(axis=0)) < 0.8
    assert adjusted_rand_score(labels, search.repaired(stuck).responsibilities.argmax(axis=0)) == 1


def test_densities_and_the_optimum_by_other_routes(three):
    model = MomentMixture(3, variance="separate", tol=1e-10).fit(three)
    parts = zip(model.weights_, model.means_, model.variances_)
    logs = np.array(
        [np.log(w) + stats.multivariate_normal(m, v).logpdf(three) for w, m, v in parts]
    )
    np.testing.assert_allclose(model.score_samples(three), logsumexp(logs, axis=0))
    np.testing.assert_allclose(
        model.predict_proba(three), np.exp(logs - logsumexp(logs, axis=0)).T, atol=1e-12
    )
    peer = GaussianMixture(3, covariance_type="spherical", n_init=3, tol=1e-10, random_state=0)
    assert model.bic(three) == pytest.approx(peer.fit(three).bic(three))
    assert len(set(model.variances_)) == 3
    assert len(set(MomentMixture(3).fit(three).variances_)) == 1


@settings(max_examples=4)
@given(seeds, st.sampled_from([1e-150, 1e-3, 1e150]))
def test_the_fit_follows_rotations_shifts_and_scales(seed, scale):
    rng = np.random.default_rng(seed)
    X = spherical_mixture(rng, 6 * AXES[:3], 900, [1, 2, 4])[0]
    turn = stats.ortho_group.rvs(12, random_state=rng)
    moved = np.asfortranarray((X @ turn + 1e6) * scale)
    moved.flags.writeable = False
    model, plain = MomentMixture(3).fit(moved), MomentMixture(3).fit(X)
    np.testing.assert_allclose(model.means_ / scale - 1e6, plain.means_ @ turn, atol=1e-3)
    np.testing.assert_allclose(model.variances_ / scale**2, plain.variances_, rtol=1e-4)
    assert model.score(moved) + 12 * np.log(scale) == pytest.approx(plain.score(X))


def test_uint8(three):
    X = (three * 15 + 100).astype(np.uint8)
    np.testing.assert_allclose(MomentMixture().fit(X).means_, MomentMixture().fit(X * 1.0).means_)


def test_constant_and_duplicated_channels_change_nothing(three):
    X = np.column_stack([np.full(900, 7.0), three, three[:, 5]])
    model, plain = MomentMixture().fit(X), MomentMixture().fit(three)
    assert model.features_.tolist() == list(range(1, 13))
    np.testing.assert_array_equal(model.predict(X), plain.labels_)
    np.testing.assert_allclose(
        model.means_, np.column_stack([[7.0] * 3, plain.means_, plain.means_[:, 5]])
    )


def test_samples_without_noise(rng):
    means = rng.standard_normal((3, 5))
    X = np.repeat(means, [30, 20, 10], axis=0)
    for n_components in 3, "auto":
        model = MomentMixture(n_components).fit(X)
        np.testing.assert_allclose(model.means_, means)
        np.testing.assert_allclose(model.weights_, [1 / 2, 1 / 3, 1 / 6])
    with pytest.raises(ic.DataError, match="only 3 different samples"):
        MomentMixture(4).fit(X)


def test_more_components_than_the_data_has(three, rng):
    with pytest.warns(ConvergenceWarning, match="do not support 5 components"):
        model = MomentMixture(5).fit(three)
    assert cdist(6 * AXES[:3], model.means_).min(axis=1).max() < 1.5
    assert MomentMixture().fit(rng.standard_normal((500, 8))).n_components_ == 1


def test_other_bad_fits_warn(rng):
    overlapping = spherical_mixture(rng, 2 * AXES[:3], 3000)[0]
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not MomentMixture(3, max_iter=1, tol=1e-12).fit(overlapping).converged_
    with pytest.warns(ConvergenceWarning, match="limit of 4 components"):
        MomentMixture().fit(spherical_mixture(rng, 50 * AXES[:6], 20)[0])


def test_errors_name_the_cause(three):
    for model, data, message in [
        (MomentMixture(0), three, "n_components must be"),
        (MomentMixture(variance="full"), three, "variance must be"),
        (MomentMixture(covariance="tied"), three, "covariance must be"),
        (MomentMixture(covariance="full", variance="shared"), three, "is for spherical"),
        (MomentMixture(2, covariance="full"), three[:10], "more different samples"),
        (MomentMixture(n_init=-1), three, "n_init must be"),
        (MomentMixture(), np.ones((9, 2)), "constant"),
        (MomentMixture(), np.where(three > 8, np.nan, three), "NaN.*completion"),
        (MomentMixture(), three[:1], "1 sample"),
        (MomentMixture(), three.reshape(-1, 3, 4), "dim 3"),
    ]:
        with pytest.raises(ic.InvariantError, match=message):
            model.fit(data)
    with pytest.raises(ic.DataError, match="too far"):
        MomentMixture(3).fit(three).predict(three * 1e200)


def test_in_a_search_pickled_explained_and_plotted(three):
    pipeline = make_pipeline(FunctionTransformer(), MomentMixture())
    search = GridSearchCV(pipeline, {"momentmixture__n_components": [1, 2, 3]}, cv=2).fit(three)
    model = pickle.loads(pickle.dumps(search.best_estimator_[-1]))
    assert (model.n_components_, model.start_) == (3, "moments")
    assert "== third moment ==" in model.explain()
    assert len(model.plot().axes) == 1
