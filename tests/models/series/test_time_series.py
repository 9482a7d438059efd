import json
import pickle
from functools import partial, reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.models import CPFactorModel, TensorAR, TensorFactorModel
from invariantc.models.series.autocovariance import LaggedProducts
from invariantc.models.series.autoregression import nearest_kronecker
from invariantc.models.series.recursions import lagged
from invariantc.runtime.context import Context
from tests.models import planted_series as planted

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
every_model = pytest.mark.parametrize(
    "model", [TensorFactorModel(1), CPFactorModel(1), TensorAR(n_init=1)], ids=type
)


plain_ar = partial(TensorAR, alpha=0, combine=False)


@pytest.fixture
def series(rng):
    return planted.cp_series(rng, 100, (3, 4), [6])[0]


@pytest.fixture
def portfolios():
    if not planted.PORTFOLIOS.exists():
        pytest.skip("the Fama-French portfolios are not distributed with the project")
    return planted.portfolios(), json.loads(planted.REFERENCE.read_text())


@settings(max_examples=8)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.booleans(), st.integers(1, 2))
def test_lagged_products_are_those_of_the_definition(shape, outer, lags):
    X, mode = np.random.default_rng(0).standard_normal((7, *shape)), len(shape) // 2
    unfolded = np.moveaxis(X, mode + 1, 1).reshape(7, shape[mode], -1)
    rule = "tia,tjb->iajb" if outer else "tia,tja->ij"
    means = [np.einsum(rule, unfolded[:-h], unfolded[h:]) / (7 - h) for h in range(1, lags + 1)]
    stacked = np.hstack([mean.reshape(shape[mode], -1) for mean in means])
    found = LaggedProducts(outer, lags, Context()).gram(X, mode, "gram")
    np.testing.assert_allclose(found, stacked @ stacked.T, atol=1e-12)


@pytest.mark.parametrize("name", ["tipup", "topup", "tipup_iterated", "topup_iterated"])
def test_factor_models_of_portfolios_agree_with_the_r_package(portfolios, name):
    X, reference = portfolios
    with pytest.warns(ConvergenceWarning, match="mode 1"):  # returns are nearly white
        model = TensorFactorModel(2, name[:5], iterate=name.endswith("iterated")).fit(X)
    assert model.relative_error_ == pytest.approx(reference["relative_residual"][name], rel=1e-3)
    if not model.iterate:
        theirs = map(np.array, reference["loadings"][name])
        assert max(map(planted.distance, model.loadings_, theirs)) < 1e-6


def test_the_autoregression_of_portfolios_agrees_with_the_r_package(portfolios):
    X, reference = portfolios[0][:576], portfolios[1]["matrix_ar"]
    model = plain_ar().fit(X)
    error = np.mean((model.predict(X) - X)[1:] ** 2)
    assert error == pytest.approx(reference["training_mse"], rel=1e-6)
    theirs = np.kron(reference["A1"], reference["A2"])
    np.testing.assert_allclose(np.kron(*model.coef_[0]), theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "ranks", "method"),
    [((10, 8), (2, 3), "topup"), ((5, 6, 4), (1, 2, 2), "tipup"), ((12,), (3,), "tipup")],
)
def test_auto_finds_the_ranks_under_correlated_noise(rng, shape, ranks, method):
    X, loadings = planted.tucker_series(rng, 200, shape, ranks, 5, correlation=0.3)
    model = TensorFactorModel(method=method).fit(X + 50)
    assert model.rank_ == ranks
    assert max(map(planted.distance, model.loadings_, loadings)) < 0.15
    error = np.linalg.norm(model.reconstruct() - X - 50) / np.linalg.norm(X - X.mean(axis=0))
    assert model.relative_error_ == pytest.approx(error)


def test_iterating_sheds_noise(rng):
    X, loadings = planted.tucker_series(rng, 100, (30, 30), (1, 1), 3.5, [0.8])
    plain, iterated = (TensorFactorModel(1, iterate=each).fit(X) for each in (False, True))
    errors = [planted.distance(each.loadings_[0], loadings[0]) for each in (plain, iterated)]
    assert errors[1] < 0.7 * errors[0]


def test_a_second_lag_finds_what_the_first_cannot_see(rng):
    factor = planted.autoregressive(rng, 150, [0.9, 0.9]).reshape(-1, 1, 1)
    X = factor * np.ones((4, 5)) + rng.standard_normal((300, 4, 5))
    model = TensorFactorModel(lags=2).fit(X)
    assert model.rank_ == (1, 1)
    assert model.score(X) > 0.25


@pytest.mark.parametrize("model", [TensorFactorModel(2), CPFactorModel(1)], ids=type)
def test_white_noise_has_no_factors(rng, model):
    with pytest.warns(ConvergenceWarning, match="no more autocorrelated than noise"):
        model.fit(rng.standard_normal((60, 4, 4)))


@pytest.mark.parametrize(("shape", "rank"), [((8, 9), 3), ((2, 6, 7), 3)])
def test_cp_loadings_may_be_oblique_and_their_factors_tied(rng, shape, rank):
    X, loadings = planted.cp_series(rng, 150, shape, [8] * rank, overlap=0.5)
    model = CPFactorModel().fit(X - 7)
    assert model.rank_ == rank
    for true, found in zip(loadings, model.loadings_):
        assert np.abs(true.T @ found).max(axis=1).min() > 0.99


@pytest.mark.parametrize("model", [TensorFactorModel(), CPFactorModel()], ids=type)
def test_waves_are_continued_exactly(rng, model):
    waves = np.sin(np.outer(np.arange(125), [np.pi / 6, np.pi / 10]))
    X = 3 + np.einsum("tr,ir,jr->tij", waves, rng.random((4, 2)), rng.standard_normal((5, 2)))
    np.testing.assert_allclose(model.fit(X[:120]).forecast(5), X[120:], atol=1e-3)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-6)


def test_the_start_is_the_nearest_kronecker_product(rng):
    shocks = rng.standard_normal((3000, 2, 3))
    X = planted.driven(planted.stable_coefficients(rng, (2, 3), [0.8]), shocks)
    rows = X.reshape(len(X), -1)
    free = np.linalg.lstsq(rows[:-1], rows[1:])[0].T.reshape(2, 3, 2, 3)
    left, values, right = np.linalg.svd(free.transpose(0, 2, 1, 3).reshape(4, 9))
    start = [np.ones((1, 2, 2)), np.ones((1, 3, 3))]
    found = np.outer(*nearest_kronecker(X[1:], lagged(X, 1), start, Context()))
    np.testing.assert_allclose(found, values[0] * np.outer(left[:, 0], right[0]), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "radii"), [((2, 3), [0.5, 0.4]), ((2, 2, 3), [0.9]), ((3,), [0.5])]
)
def test_coefficients_and_errors_are_those_of_general_least_squares(rng, shape, radii):
    truth, lags = planted.stable_coefficients(rng, shape, radii), len(radii)
    X = 20 + planted.driven(truth, planted.noise(rng, 400, shape, 0.4))
    model, rows = plain_ar(lags).fit(X), (X - X.mean(axis=0)).reshape(400, -1)

    def flat(nested):
        return np.concatenate([matrix.ravel() for lag in nested for matrix in lag])

    def residuals(entries):
        errors, norms = rows[lags:].copy(), []
        for lag, own in enumerate(entries.reshape(lags, -1), 1):
            parts = np.split(own, np.cumsum(np.square(shape))[:-1])
            product = reduce(np.kron, [part.reshape(d, d) for part, d in zip(parts, shape)])
            errors -= rows[lags - lag : -lag] @ product.T
            norms += [10 * (part @ part - 1) for part in parts[:-1]]
        return np.append(errors, norms)

    general = least_squares(residuals, flat(model.coef_) + 0.01, "3-point", ftol=1e-13)
    np.testing.assert_allclose(flat(model.coef_), general.x, atol=1e-4)
    size = rows[lags:].size
    scores = (general.jac * general.fun[:, None])[:size].reshape(400 - lags, -1, len(general.x))
    errors = np.linalg.norm(np.linalg.solve(general.jac.T @ general.jac, scores.sum(1).T), axis=1)
    np.testing.assert_allclose(flat(model.standard_errors_), errors, rtol=0.02)
    for found, true in zip(model.coef_, truth):
        assert np.abs(reduce(np.kron, found) - reduce(np.kron, true)).max() < 4 * errors.max()


def test_forecasts_follow_the_recursion(series):
    model = plain_ar(2).fit(series + 5)
    steps = list(series[-2:] + 5 - model.mean_)
    for _ in range(3):
        steps.append(sum(A @ steps[-lag] @ B.T for lag, (A, B) in enumerate(model.coef_, 1)))
    np.testing.assert_allclose(model.forecast(3), steps[2:] + model.mean_)
    np.testing.assert_allclose(model.forecast(history=series[:9])[0], model.predict(series)[9])


def test_the_autoregression_warns(series):
    with pytest.warns(ConvergenceWarning, match="still falling"):
        plain_ar(max_iter=1).fit(series)
    with pytest.warns(ConvergenceWarning, match="not stationary"):
        plain_ar(n_init=1).fit(series + (-1.08) ** np.arange(100)[:, None, None])
    series[:, 1] = 4
    with pytest.warns(ConvergenceWarning, match="not determined"):
        model = plain_ar(n_init=1).fit(series)
    assert np.isinf(model.standard_errors_[0][0]).all(axis=0).tolist() == [False, True, False]
    np.testing.assert_allclose(model.forecast(2)[:, 1], 4)


@every_model
def test_any_scale_type_and_layout(model, series):
    whole = np.round(10 * series + 128).clip(0, 255)
    whole.flags.writeable = False
    expected = clone(model).fit(whole).forecast(2)
    for scale, X in (1e150, whole * 1e150), (1e-150, whole * 1e-150), (1, whole.astype("u1", "F")):
        np.testing.assert_allclose(clone(model).fit(X).forecast(2) / scale, expected, rtol=1e-6)


@every_model
def test_they_pickle_explain_plot_and_search(model, series):
    search = GridSearchCV(model, {"lags": [1, 2]}, cv=TimeSeriesSplit(2, test_size=15))
    fitted = search.fit(series).best_estimator_
    assert search.best_score_ > 0.1
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).forecast(2), fitted.forecast(2))
    assert "flops" in fitted.explain()
    assert len(fitted.plot().axes) >= 2


def test_factors_feed_a_pipeline(series):
    y = series[:, 0, 0] + series[:, 1, 1]
    assert make_pipeline(TensorFactorModel(1), Ridge()).fit(series, y).predict(series).shape == (
        100,
    )


@every_model
def test_bad_series(model, series):
    with pytest.raises(ShapeError, match="lags=5 needs a series of at least 7"):
        clone(model).set_params(lags=5).fit(series[:5])
    with pytest.raises(InvariantError, match="lags must be"):
        clone(model).set_params(lags=0).fit(series)
    with pytest.raises(DataError, match="constant"):
        model.fit(np.ones((30, 3, 4)))
    with pytest.raises(ShapeError, match=r"shape \(3, 4\)"):
        model.fit(series).predict(series[:, :2])
    with pytest.raises(InvariantError, match="steps must be"):
        model.forecast(0)
    with pytest.raises(InvariantError, match="level must be"):
        model.forecast_intervals(level=95)
    with pytest.raises(DataError, match="has no score"):
        model.score(series * np.nan)
    series[:, 1, 2] = np.nan
    with pytest.raises(DataError, match=r"entry \(1, 2\) of X is missing .* at every step"):
        model.fit(series)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TensorFactorModel(4), "above the dimension 3"),
        (TensorFactorModel((1, 1, 1)), "3 entries"),
        (TensorFactorModel(method="pca"), "method must be"),
        (TensorAR(alpha=-1), "alpha must be"),
        (TensorAR(combine="yes"), "combine must be"),
        (CPFactorModel(13), "Lower the rank"),
        (plain_ar(40), "too few for the 1000 coefficients"),
    ],
)
def test_bad_settings(model, message, series):
    with pytest.raises(InvariantError, match=message):
        model.fit(series)


def test_an_autoregression_on_barely_enough_steps_warns(rng):
    with pytest.warns(ConvergenceWarning, match="follows the noise"):
        plain_ar().fit(rng.standard_normal((7, 4, 6)))


def test_the_automatic_number_of_cp_factors_stops_before_they_cancel(rng):
    factors = lfilter([1], [1, -0.8], rng.standard_normal((2, 300)))
    X = 0.01 * rng.standard_normal((300, 5, 6))
    X[:, 0, 0] += 2 * factors[0]
    X[:, [0, 1], [1, 0]] += factors[1][:, np.newaxis]  # which two outer products only approach
    with pytest.warns(ConvergenceWarning, match="nearly parallel"):
        CPFactorModel(2).fit(X)
    assert CPFactorModel().fit(X).rank_ == 1


def test_the_test_of_the_ranks_keeps_its_level_in_a_short_series(rng):
    products, noise = LaggedProducts(True, 1, Context()), rng.standard_normal((60, 10, 4, 5))
    assert sum(bool(products.ranks(each - each.mean(axis=0))) for each in noise) <= 3
