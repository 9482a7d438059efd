"""What Tucker, CP and ODECO all promise."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import invariantc as ic
from invariantc.models import CP, ODECO, Tucker
from tests.models.planted import orthonormal, outer_sum, relative_error, sin_theta

pytestmark = [
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.parametrize("Model", [Tucker, CP, ODECO]),
]

SHAPE = 9, 10, 11


def planted(rng, noise=0.0, shape=SHAPE, weights=(5, 3)):
    factors = orthonormal(shape, len(weights), rng)
    return outer_sum(weights, factors) + noise * rng.standard_normal(shape), factors


@settings(max_examples=5)
@given(shape=st.lists(st.integers(3, 6), min_size=2, max_size=5), seed=st.integers(0, 99))
def test_an_exact_tensor_of_any_order_is_recovered(Model, shape, seed):
    X, factors = planted(np.random.default_rng(seed), shape=shape)
    model = Model(2).fit(X)
    assert relative_error(X, model.reconstruct()) < 1e-12
    assert max(map(sin_theta, model.factors_, factors)) < 1e-10


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-7, 1e-12])
def test_the_reported_error_is_the_true_one_however_small(Model, noise, rng):
    X, _ = planted(rng, noise)
    model = Model(2).fit(X)
    true = relative_error(X, model.reconstruct())
    assert model.relative_error_ == pytest.approx(true, rel=1e-9 + 1e-16 / noise, abs=0)
    assert model.noise_ == pytest.approx(noise, rel=0.1, abs=0)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_scale_is_no_matter(Model, scale, rng):
    X, _ = planted(rng, 0.01)
    plain, scaled = Model(2).fit(X), Model(2).fit(X * scale)
    assert scaled.relative_error_ == pytest.approx(plain.relative_error_)
    assert scaled.score(X * scale) == pytest.approx(plain.score(X))
    np.testing.assert_allclose(scaled.reconstruct() / scale, plain.reconstruct(), atol=1e-5)


def test_any_type_and_layout_gives_the_same_fit_and_stays_as_it_was(Model, rng):
    X = (128 + 60 * planted(rng, 0.01, weights=[5])[0]).round()
    expected = Model(2).fit(X).reconstruct()
    for same in (
        X.astype(np.uint8),
        X.astype(np.float32),
        np.asfortranarray(X),
        X.copy()[::-1][::-1],
    ):
        same.setflags(write=False)
        np.testing.assert_allclose(Model(2).fit(same).reconstruct(), expected, rtol=1e-9)


def test_more_components_than_the_data_has_are_named(Model, rng):
    for X, present in (np.full(SHAPE, 7), "1"), (planted(rng)[0], "2"):
        with pytest.warns(ConvergenceWarning, match=rf"only rank \(?{present}"):
            model = Model(4).fit(X)
        np.testing.assert_allclose(model.reconstruct(), X, atol=1e-11)
        np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)
        assert np.max(model.angle_errors_) == 1


def test_components_of_noise_are_named(Model, rng):
    with pytest.warns(ConvergenceWarning, match="no stronger than noise"):
        Model(3).fit(planted(rng, 0.05)[0])


def test_a_fit_of_noisy_slices_is_named(Model, rng):
    sizes = np.where(np.arange(24) < 4, 3, 1)
    with pytest.warns(ConvergenceWarning, match="noisier"):
        Model(1).fit(rng.standard_normal((24,) * 3) * sizes * sizes[:, None])


def test_a_fit_cut_short_says_so(Model, rng):
    with pytest.warns(ConvergenceWarning, match="not settled") as caught:
        assert not Model(2, max_iter=1).fit(planted(rng, 0.05)[0]).converged_
    assert caught[0].filename == __file__


def test_outliers_are_not_taken_for_components(Model, rng):
    X, factors = planted(rng, shape=(30, 30, 30), weights=(32, 28))
    X += rng.standard_t(4, X.shape) / np.sqrt(2)
    X[3, 4, 5], X[3, 9, 5], X[20, 1, 7] = 90, -60, 70
    with pytest.warns(ConvergenceWarning, match="outliers"):
        misled = Model(2, heavy_tails=False).fit(X)
    assert max(map(sin_theta, misled.factors_, factors)) > 0.9
    for model in Model(2).fit(X), Model(2, heavy_tails=True).fit(X):
        assert model.heavy_tails_
        assert max(map(sin_theta, model.factors_, factors)) < 0.3
        assert model.relative_error_ == pytest.approx(relative_error(X, model.reconstruct()))


@pytest.mark.parametrize("rank", [1, "auto"])
def test_a_code_for_a_missing_entry_does_not_hide_a_spike(Model, rank, rng):
    X, factors = planted(rng, 1, (15, 16, 17), [30])
    X[3, 4, 5] = -9999
    model = Model(rank).fit(X)
    assert (np.max(model.rank_), model.heavy_tails_) == (1, True)
    assert max(map(sin_theta, model.factors_, factors)) < 0.25


def test_single_entries_over_gaussian_noise_are_components(Model, rng):
    X = 0.01 * rng.standard_normal(SHAPE)
    X[0, 0, 0], X[1, 1, 1] = 5, 3
    assert Model(2).fit(X).relative_error_ < 0.06


def test_bad_data_is_refused_by_its_cause(Model, rng):
    X, _ = planted(rng)
    for bad, cause in [
        (np.zeros(SHAPE), "zero everywhere"),
        (np.where(np.arange(11) == 4, np.nan, X), "slice 4 of mode 2 has no observed"),
        (np.full(SHAPE, np.nan), "no observed"),
        (np.where(X > 0.3, np.inf, X), "infinite"),
        (X * 1j, "Complex"),
        (np.ones(5), "1D array"),
        (np.ones((3, 4, 0)), "empty"),
    ]:
        with pytest.raises(ic.InvariantError, match=cause):
            Model(1).fit(bad)


def test_bad_options_are_refused_by_name(Model, rng):
    X, _ = planted(rng)
    for name, values in {
        "rank": [0, 2.5, True, None, "many", (2, 2), 100],
        "max_iter": [0],
        "tol": [-1, "small"],
        "heavy_tails": ["yes"],
    }.items():
        for value in values:
            with pytest.raises(ic.InvariantError, match=name):
                Model(2).set_params(**{name: value}).fit(X)


def test_fits_repeat_clone_and_pickle(Model, rng):
    X, _ = planted(rng, 0.05)
    with pytest.raises(NotFittedError):
        Model(2).reconstruct()
    model = Model(2).fit(X)
    for twin in clone(model).fit(X), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.reconstruct(), model.reconstruct())
        assert twin.explain() == model.explain()
    assert "matmul" in model.explain()


def test_scores_are_least_squares_coordinates(Model, rng):
    model, new = Model(2).fit(planted(rng, 0.05)[0]), rng.standard_normal((4, *SHAPE[1:]))
    patterns = model.inverse_transform(np.eye(2)).reshape(2, -1)
    expected, misfit, *_ = np.linalg.lstsq(patterns.T, new.reshape(4, -1).T)
    np.testing.assert_allclose(np.linalg.norm(patterns, axis=1), 1)
    np.testing.assert_allclose(model.transform(new), expected.T)
    assert model.score(new) == pytest.approx(1 - misfit.sum() / np.vdot(new, new))
    with pytest.raises(ic.ShapeError, match="slices"):
        model.transform(new.swapaxes(1, 2))


def test_a_grid_search_over_a_pipeline_finds_the_component_that_classifies(Model, rng):
    X, factors = planted(rng, 0.01, shape=(40, 5, 6))
    pipeline = make_pipeline(Model(), LogisticRegression(C=100))
    name = f"{Model.__name__.lower()}__rank"
    search = GridSearchCV(pipeline, {name: [1, 2]}, cv=2).fit(X, factors[0][:, 1] > 0)
    assert search.best_params_ == {name: 2}


def test_the_pair_for_tensorly_converts_both_ways(Model, rng):
    model = Model(2).fit(planted(rng, 0.05)[0])
    first, factors = model.to_tensorly()
    again = Model.from_tensorly((first / -6, [-2 * factors[0], 3 * factors[1], factors[2]]))
    np.testing.assert_allclose(again.reconstruct(), model.reconstruct(), atol=1e-12)
    np.testing.assert_allclose(again.factors_[1], model.factors_[1], atol=1e-9)
    for bad in first, (first, factors[:1]), (first[:1], factors), None:
        with pytest.raises(ic.InvariantError):
            Model.from_tensorly(bad)


def test_tensorly_reads_and_writes_the_pair(Model, rng):
    tensorly = pytest.importorskip("tensorly")
    model = Model(2).fit(planted(rng, 0.05)[0])
    kind = tensorly.tucker_tensor.TuckerTensor if Model is Tucker else tensorly.cp_tensor.CPTensor
    theirs = kind(model.to_tensorly())
    np.testing.assert_allclose(Model.from_tensorly(theirs).reconstruct(), theirs.to_tensor())
