import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from invariantc.errors import DataError, InvariantError
from invariantc.models import PrincipalSubspaces
from tests.models.planted_samples import expanded, largest_sine, mode_wise, unfolding_vectors
from tests.models.projection.sample_noise import NOISES

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(6, 8), st.integers(1, 2)), min_size=1, max_size=3),
    st.sampled_from(["white", "lopsided", "core"]),
    st.integers(0, 99),
)
def test_noiseless_subspaces_are_exact(modes, kind, seed):
    shape, ranks = zip(*modes)
    X, planted = mode_wise(np.random.default_rng(seed), shape, ranks, 25, kind, noise=0)
    model = PrincipalSubspaces(ranks).fit(X)
    assert largest_sine(model.factors_, planted) < 1e-5
    assert model.angle_errors_.max() < 1e-4
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-4)


@pytest.mark.parametrize("kind", ["white", "lopsided", "core"])
def test_auto_finds_the_ranks_and_beats_the_hosvd(rng, kind):
    X, planted = mode_wise(rng, (15, 20), (2, 3), 100, kind)
    model = PrincipalSubspaces().fit(X)
    assert model.rank_ == (2, 3)
    ours, hosvd = (largest_sine(f, planted) for f in (model.factors_, unfolding_vectors(X, (2, 3))))
    assert ours < min(0.25, hosvd)


def test_a_mode_may_have_no_term(rng):
    X, planted = mode_wise(rng, (10, 12), (2, 0), 100, "lopsided")
    model = PrincipalSubspaces().fit(X)
    assert model.rank_ == (2, 0)
    assert largest_sine(PrincipalSubspaces(model.rank_).fit(X).factors_, planted) < 0.1
    assert [axes.get_title() for axes in model.plot().axes] == ["mode 0"]


def test_constant_and_repeated_channels_do_not_change_the_ranks(rng):
    X, _ = mode_wise(rng, (12, 14), (2, 1), 100, noise=0.3)
    X = np.concatenate([X, np.ones((100, 1, 14))], axis=1)
    assert PrincipalSubspaces().fit(X).rank_ == (2, 1)


def test_coordinates_are_orthonormal_with_the_core_first(rng):
    X, _ = mode_wise(rng, (5, 6, 4), (2, 1, 2), 40, noise=0.3)
    model = PrincipalSubspaces((2, 1, 2)).fit(X)
    centred, coordinates = X - X.mean(axis=0), model.transform(X)
    assert coordinates.shape == (40, 5 * 6 * 4 - 3 * 5 * 2)
    core = expanded(centred, [factor.T for factor in model.factors_])
    np.testing.assert_allclose(coordinates[:, :4], core.reshape(40, 4), atol=1e-12)
    residual = expanded(centred, [np.eye(len(u)) - u @ u.T for u in model.factors_])
    np.testing.assert_allclose(model.inverse_transform(coordinates), X - residual, atol=1e-12)
    kept = (centred - residual).var(axis=0, ddof=1).sum()
    assert model.explained_variance_.sum() == pytest.approx(kept)
    assert model.noise_variance_ == pytest.approx((residual**2).sum() / (39 * 30))


def test_a_long_mode_needs_no_square_matrix(rng):
    factors = [np.full((50_000, 1), 50_000**-0.5), np.eye(3, 1)]
    X = expanded(rng.standard_normal((4, 1, 1)), factors) + 1e-6 * rng.random((4, 50_000, 3))
    assert largest_sine(PrincipalSubspaces(1).fit(X).factors_, factors) < 1e-3


def test_held_out_score_chooses_the_ranks(rng):
    X, _ = mode_wise(rng, (8, 9), (1, 2), 100, noise=0.5)
    with pytest.warns(ConvergenceWarning, match="than noise"):
        search = GridSearchCV(PrincipalSubspaces(), {"rank": [1, (1, 2), (2, 1), 3]}, cv=2).fit(X)
    assert search.best_params_ == {"rank": (1, 2)}


def test_noise_and_an_unfinished_search_warn(rng):
    X, _ = mode_wise(rng, (8, 9), (1, 2), 100)
    with pytest.warns(ConvergenceWarning, match=r"modes \[0\].*than noise"):
        PrincipalSubspaces((3, 2)).fit(X)
    with pytest.warns(ConvergenceWarning, match="than noise"):
        assert PrincipalSubspaces().fit(rng.standard_normal((50, 6, 7))).rank_ == (1, 1)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        PrincipalSubspaces((1, 2), max_iter=1).fit(X)


@pytest.mark.parametrize(
    ("rank", "cause"),
    [
        (7, "above the dimension 6"),
        ((1, 1, 1), "3 entries"),
        (0, "at least 1"),
        ((0, 0), "at least"),
    ],
)
def test_bad_ranks_are_refused(rng, rank, cause):
    with pytest.raises(InvariantError, match=cause):
        PrincipalSubspaces(rank).fit(rng.standard_normal((9, 6, 8)))


def test_more_directions_than_the_data_has_are_refused(rng):
    X, _ = mode_wise(rng, (6, 7), (2, 2), 30, "core", noise=0)
    with pytest.raises(DataError, match="only 2 directions"):
        PrincipalSubspaces(3).fit(X)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_auto_is_not_misled_by_very_unequal_terms(seed):
    X, _ = mode_wise(np.random.default_rng(seed), (10, 12, 9), (2, 3, 1), 60, "lopsided")
    assert PrincipalSubspaces().fit(X).rank_ == (2, 3, 1)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_long_mode_does_not_take_the_term_of_another(seed):
    X, _ = mode_wise(np.random.default_rng(seed), (300, 6), (0, 2), 20)
    assert PrincipalSubspaces().fit(X).rank_ == (0, 2)


@pytest.mark.parametrize("noise", [1, 0.3])
def test_a_subspace_that_the_samples_hardly_determine_warns(noise):
    X, planted = mode_wise(np.random.default_rng(1), (300, 6), (3, 2), 20, noise=noise)
    with pytest.warns(ConvergenceWarning, match=r"modes \[0\]"):
        assert largest_sine(PrincipalSubspaces((3, 2)).fit(X).factors_, planted) > 0.5


def true_angles(model, planted):
    return np.array([subspace_angles(*pair)[0] for pair in zip(model.factors_, planted)])


def test_a_subspace_that_is_45_degrees_off_says_so():
    X, planted = mode_wise(np.random.default_rng(1), (300, 6), (3, 2), 20, "lopsided")
    with pytest.warns(ConvergenceWarning, match=r"modes \[0\].*off by about [45]\d°"):
        model = PrincipalSubspaces((3, 2)).fit(X)
    np.testing.assert_allclose(model.angle_errors_[0], true_angles(model, planted)[0], rtol=0.3)


@pytest.mark.parametrize("noise", ["white", "Student t(3)", "AR(0.3) rows", "AR(0.8) samples"])
@pytest.mark.parametrize("kind", ["white", "lopsided", "core"])
def test_angle_errors_are_within_a_factor_of_two(rng, kind, noise):
    X, planted = mode_wise(rng, (20, 30), (2, 3), 100, kind, noise=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = PrincipalSubspaces((2, 3)).fit(X + 0.3 * NOISES[noise](rng, X.shape))
    angles = true_angles(model, planted)
    assert bool(caught) == (angles.max() > np.pi / 6)
    assert abs(np.log2(model.angle_errors_.max() / angles.max())) < 1


def test_angle_errors_count_the_turn_by_uneven_noise_that_no_number_of_samples_removes(rng):
    X, planted = mode_wise(rng, (30, 8), (1, 1), 1500, noise=0)
    noise = np.linspace(0.1, 0.8, 30)[:, None] * rng.standard_normal(X.shape)
    with pytest.warns(ConvergenceWarning, match=r"modes \[0\].*without a clear gap"):
        model = PrincipalSubspaces(1).fit(X + noise)
    turned, exact = true_angles(model, planted)
    assert turned > 5 * exact
    assert model.angle_errors_[0] == pytest.approx(turned, rel=0.3)


def test_angle_errors_where_there_is_nothing_to_estimate(rng):
    X, _ = mode_wise(rng, (6, 3, 4), (1, 0, 0), 30, noise=0.01)
    assert PrincipalSubspaces((1, 0, 4)).fit(X).angle_errors_[1:].tolist() == [0, 0]
    np.testing.assert_equal(PrincipalSubspaces((1, 0, 0)).fit(X[:3]).angle_errors_, [np.nan, 0, 0])


def test_a_subspace_that_rests_on_one_sample_warns(rng):
    X = np.zeros((12, 30, 5))
    X[3] = np.outer(rng.standard_normal(30), rng.standard_normal(5))
    with pytest.warns(ConvergenceWarning, match="off by about"):
        PrincipalSubspaces(1).fit(X + 1e-3 * rng.standard_normal(X.shape))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("shape", [(100, 12, 15), (20, 100, 6)])
def test_auto_warns_on_pure_noise(rng, shape, noise):
    with pytest.warns(ConvergenceWarning, match="noise"):
        PrincipalSubspaces().fit(NOISES[noise](rng, shape))


def test_auto_cuts_at_the_gap_above_correlated_noise(rng):
    X, _ = mode_wise(rng, (15, 20), (2, 3), 100, noise=0)
    X += 0.02 * NOISES["AR(0.7) rows and columns"](rng, X.shape)
    assert PrincipalSubspaces().fit(X).rank_ == (2, 3)
