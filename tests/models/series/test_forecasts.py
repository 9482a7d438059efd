import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter

import invariantc as ic
from invariantc.models import CPFactorModel, TensorAR, TensorFactorModel
from invariantc.models.series.recursions import FromRest, spectral_radius
from invariantc.models.series.timeline import grid_places
from invariantc.models.series.univariate import baselines, burg, levinson
from tests.benchmarks import forecasts
from tests.benchmarks.real_data import measured
from tests.models import planted_series as planted

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_model = pytest.mark.parametrize("model", [TensorFactorModel, CPFactorModel, TensorAR])


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_burg_finds_a_planted_autoregression(rng):
    partial = burg(lfilter([1], [1, -0.9, 0.5], rng.standard_normal((2000, 5)), axis=0), 20, False)
    np.testing.assert_allclose(levinson(partial).T, [[0.9, -0.5]] * 5, atol=0.04)


@settings(max_examples=30)
@given(arrays(float, st.tuples(st.integers(3, 24), st.just(2)), elements=st.integers(-50, 50)))
def test_no_autoregression_of_an_entry_is_explosive(steps):
    series = steps.cumsum(axis=0) ** 3
    for each in baselines(series - series.mean(axis=0)).values():
        for weights in levinson(each.partial).T:
            assert np.abs(np.roots([1, *-weights])).max(initial=0) < 1.001


@pytest.mark.parametrize("shape", [(2,), (150,)])
def test_the_spectral_radius_is_that_of_the_characteristic_polynomial(shape):
    recursion = FromRest(lambda past: 0.5 * past[0] + 0.66 * past[1], 2)
    assert spectral_radius(recursion, shape) == pytest.approx(1.1)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (TensorFactorModel, "daily cycle"),
        (TensorFactorModel, "random walks with drift"),
        (CPFactorModel, "persistent remainder"),
        (CPFactorModel, "linear trends"),
        (TensorAR, "smooth trends"),
        (TensorAR, "unlike entries"),
    ],
)
def test_forecasts_outside_the_model_match_the_rivals_and_are_covered(rng, model, kind):
    X = planted.KINDS[kind](rng, 220, (4, 5))
    fitted, rivals = model().fit(X[:150]), forecasts.rivals(X[:150]).values()
    ours, *theirs = (
        forecasts.squares(each, X, X, 150, 3, 2).mean() for each in (fitted.forecast, *rivals)
    )
    assert ours < 1.05**2 * min(theirs)
    bounds = [(*fitted.forecast_intervals(5, X[:t]), X[t : t + 5]) for t in range(150, 215, 5)]
    assert 0.9 < np.mean([(low < true) & (true < high) for low, high, true in bounds]) < 0.98


@every_model
def test_alcohol_is_forecast_as_well_as_by_its_last_value(model):
    if (X := measured("alcohol")) is None:
        pytest.skip("the data are not distributed with the project")
    fitted = model().fit(X[:36])
    assert rms((fitted.predict(X) - X)[36:]) < 1.05 * rms(np.diff(X[35:], axis=0))
    assert rms(fitted.forecast(8) - X[36:]) < 1.05 * rms(X[35] - X[36:])
    assert fitted.score(X[36:]) > 0.8


@every_model
def test_growth_is_not_continued_explosively(rng, model):
    X = np.multiply.outer(1.1 ** np.arange(50), rng.random((3, 4))) + planted.noise(rng, 50, (3, 4))
    assert np.abs(model().fit(X).forecast(200)).max() < 100 * X.max()  # 1.1 ** 200 is 2e8


@every_model
def test_noise_is_forecast_by_its_mean(rng, model):
    X = planted.noise(rng, 80, (4, 5))
    assert forecasts.finds_nothing(model, X)
    assert rms(model().fit(X).forecast(3) - X.mean(axis=0)) < 0.1


def test_a_penalty_is_that_of_ridge_regression(rng):
    X = planted.autoregressive(rng, 50, [0.5, 0.8, -0.3])
    X -= X.mean(axis=0)
    gram = X[:-1].T @ X[:-1] + 0.5 * np.sum(X[1:] ** 2) / 3 * np.eye(3)
    expected = np.linalg.solve(gram, X[:-1].T @ X[1:]).T
    for steps in X, X[:, :, None], X[:, None]:
        matrices = TensorAR(alpha=0.5, combine=False).fit(steps).coef_[0]
        np.testing.assert_allclose(np.kron(*[*matrices, 1][:2]), expected, atol=1e-6)


def test_intervals_widen_as_those_of_the_true_autoregression(rng):
    truth = planted.stable_coefficients(rng, (2, 3), [0.9])
    X = planted.driven(truth, planted.noise(rng, 4000, (2, 3)))
    low, high = TensorAR(alpha=0, combine=False).fit(X).forecast_intervals(4, level=0.6827)
    powers = [np.linalg.matrix_power(np.kron(*truth[0]), h) for h in range(4)]
    expected = np.sqrt(np.square(powers).sum(axis=2).cumsum(axis=0))
    np.testing.assert_allclose((high - low).reshape(4, 6) / 2, expected, rtol=0.06)


@every_model
def test_gaps_are_filled_by_the_model(rng, model):
    X = planted.KINDS["CP factors"](rng, 100, (4, 5))
    holed = planted.with_gaps(rng, X)
    gaps, fitted = np.isnan(holed), model().fit(holed)
    filled = fitted.impute(holed)
    assert np.array_equal(filled[~gaps], X[~gaps])
    assert rms((filled - X)[gaps]) < 0.8 * rms((fitted.mean_ - X)[gaps])
    assert fitted.score(holed) > 0.7 * model().fit(X).score(X)
    np.testing.assert_allclose(fitted.forecast(2, holed), fitted.forecast(2))
    expected = fitted.predict(holed)
    for step in 1, 2, 40, 50:  # no forecast looks ahead
        np.testing.assert_allclose(fitted.forecast(1, holed[:step])[0], expected[step])


def test_a_gap_in_a_random_walk_is_bridged_and_one_at_its_end_widens_the_interval(rng):
    X = rng.standard_normal((200, 3, 4)).cumsum(axis=0)
    model, holed = TensorAR().fit(X), X.copy()
    holed[100:103] = holed[-3:, 0, 0] = np.nan
    line = np.linspace(X[99], X[103], 5)[1:-1]
    assert rms(model.impute(holed)[100:103] - line) < 0.2
    whole, wider = (np.subtract(*model.forecast_intervals(1, each))[0] for each in (X, holed))
    assert (wider / whole)[0, :2] == pytest.approx([2, 1], rel=0.1)


def test_absent_times_are_gaps(rng):
    X, kept = planted.cp_series(rng, 40, (3, 4), [6])[0], np.delete(np.arange(40), [7, 30, 31])
    months = pd.date_range("2020-01-31", periods=40, freq="ME").to_numpy()
    table = ic.LabelledTensor(X[kept], ("month", "a", "b"), {"month": months[kept]})
    X[[7, 30, 31]] = np.nan
    model, expected = TensorFactorModel(1).fit(table), TensorFactorModel(1).fit(X)
    np.testing.assert_allclose(model.factors_, expected.factors_[kept])
    np.testing.assert_allclose(model.forecast(2, table), expected.forecast(2))
    for method in "predict", "transform", "impute":
        np.testing.assert_allclose(
            getattr(model, method)(table), getattr(expected, method)(X)[kept]
        )
    assert model.score(table, sample_weight=np.ones(37)) == pytest.approx(expected.score(X))


@pytest.mark.parametrize(
    "times",
    [
        pd.bdate_range("2024-01-01", periods=30),
        pd.date_range("2020-01-01", periods=30, freq="QS"),
        [202011, 202012, 202101, 202102],
        [0.1, 0.2, 0.3, 0.45],
        [5, 4, 3, 2, 0],
        [1, 2, 3, np.nan],
        ["a", "b", "d"],
    ],
)
def test_other_timelines_go_by_position(times):
    assert grid_places(np.asarray(times)) is None
