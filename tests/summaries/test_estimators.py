import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import invariantc as ic
from invariantc.models import CP, MultiwayPCA, MultiwayScaler, TensorAR, TensorICA, Tucker
from invariantc.models.series.forecasts import next_times
from tests.io.saved_examples import EXAMPLES, fitted, labelled

VERSION1 = Path(__file__).parents[1] / "io" / "version1"
X = EXAMPLES["CP"][1]
example = cache(fitted)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_loaded_model_and_one_of_version_1_have_the_summary_and_the_table(name, tmp_path):
    ic.save_model(model := example(name), tmp_path / "m.npz")
    loaded, old = ic.load_model(tmp_path / "m.npz"), ic.load_model(VERSION1 / f"{name}.npz")
    assert loaded.summary() == model.summary()
    assert loaded._repr_mimebundle_()["text/html"] == model.summary()._repr_html_()
    pd.testing.assert_frame_equal(loaded.to_frame(), model.to_frame())
    assert old.summary().split()[:2] == ["model", name]
    assert set(old.to_frame()["mode"]) <= set(model.to_frame()["mode"])
    assert "Communities" in name or " site" in old.summary()
    with pytest.raises(NotFittedError):
        type(model)().summary()
    assert "sk-" in type(model)()._repr_html_()  # scikit-learn's diagram


def test_the_parts_that_correlated_components_explain(rng):
    factors = [rng.random((size, 3)) for size in (8, 9, 10)]
    data = np.einsum("ir,jr,kr->ijk", *factors) + 0.01 * rng.standard_normal((8, 9, 10))
    model = CP(3, tol=1e-12).fit(data)
    parts = np.einsum("r,ir,jr,kr->rijk", model.weights_, *model.factors_).reshape(3, -1)
    table, total = model.to_frame("components"), np.square(data).sum()
    assert list(table["explained"]) == pytest.approx(np.square(parts).sum(axis=1) / total, 1e-4)
    lost = [np.linalg.lstsq(np.delete(parts, r, 0).T, parts[r])[1][0] for r in range(3)]
    assert list(table["unique"]) == pytest.approx(lost / total, 1e-4)
    whole = 1 - np.square(data - model.reconstruct()).sum() / total
    assert model.summary().rows["explained"] == pytest.approx(whole)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_part_that_each_column_of_a_tucker_model_explains(nonnegative):
    model = Tucker((2, 2, 2), nonnegative).fit(data := np.abs(X))
    first, second, third = model.factors_
    parts = np.einsum("abc,ia,jb,kc->bijk", model.core_, first, second, third).reshape(2, -1)
    found = model.to_frame("components").loc["mode 1", "explained"]
    assert list(found) == pytest.approx(np.square(parts).sum(axis=1) / np.square(data).sum(), 1e-2)


def test_the_variance_that_sources_and_subspaces_explain():
    model, channels = example("TensorICA"), X[:, 0]
    left = channels - model.inverse_transform(model.transform(channels))
    kept = 1 - left.var(axis=0).sum() / channels.var(axis=0).sum()
    assert model.summary().rows["explained"] == pytest.approx(kept)
    assert model.to_frame("components")["explained"].sum() == pytest.approx(kept)
    model = example("PrincipalSubspaces")
    along = np.einsum("tij,i->tj", X, model.factors_[0][:, 0]).var(axis=0).sum()
    assert model.to_frame("components")["explained"].item() == pytest.approx(along / X.var(0).sum())


def test_warnings_stay_with_the_fit_that_gave_them(tmp_path):
    with pytest.warns(ConvergenceWarning) as caught:
        model = CP(3, max_iter=2).fit(X)
    ic.save_model(model, tmp_path / "m.npz")
    summary = pickle.loads(pickle.dumps(ic.load_model(tmp_path / "m.npz").summary()))
    assert [f"CP: {each}" for each in summary.warnings] == [str(each.message) for each in caught]
    assert f"\nwarning: {summary.warnings[0]}" in summary
    assert "warning" not in model.set_params(rank=2, max_iter=500).fit(X).summary()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_tables_have_the_labels_of_the_data():
    model, days = example("CP"), labelled(X).coords["day"]
    assert np.array_equal(model.to_frame("day").index, days)
    assert model.to_frame("site").loc["Zürich"].tolist() == model.factors_[1][1].tolist()
    assert model.to_frame("weights").iloc[0].tolist() == model.weights_.tolist()
    with pytest.raises(ic.InvariantError, match="Choose from 'day', 'site'"):
        model.to_frame("place")
    turned = ic.LabelledTensor(X[:5].swapaxes(0, 1), ("site", "run", "band"), {"run": days[:5]})
    scores = (model := MultiwayPCA(2).fit(labelled(X))).to_frame("run", X=turned)
    assert np.array_equal(scores.index, days[:5])
    assert scores.to_numpy() == pytest.approx(model.transform(X[:5]))
    sources = TensorICA(2).fit(pd.DataFrame(X[:, 0], columns=list("abcd")))
    assert list(sources.to_frame("mode 0").index) == list("abcd")
    scaler = MultiwayScaler(scale="site").fit(labelled(X))
    assert scaler.to_frame("site")["scale"].tolist() == scaler.scales_[1].tolist()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_shares_do_not_depend_on_the_unit(unit):
    for model in CP(2), Tucker(2):
        tables = [model.fit(X * each).to_frame("components") for each in (1, unit)]
        assert list(tables[1]["explained"]) == pytest.approx(list(tables[0]["explained"]))


def test_a_forecast_has_its_times_labels_and_intervals():
    model = example("TensorAR")
    table = model.get_forecast(2, level=0.8).to_frame().set_index(["day", "site", "band"])
    expected = model.forecast(2), *model.forecast_intervals(2, level=0.8)
    assert table.loc["2020-04-07", "Zürich", 3].tolist() == [each[1, 1, 3] for each in expected]
    earlier = model.get_forecast(history=labelled(X)[np.arange(10), ...])
    assert "2020-03-11  north" in earlier.summary()
    assert model.get_forecast(2, X).to_frame()["steps ahead"].tolist() == [1] * 12 + [2] * 12
    old = ic.load_model(VERSION1 / "TensorAR.npz").get_forecast()
    assert (old.lower, list(old.to_frame())[-1]) == (None, "forecast")
    with pytest.raises(NotFittedError):
        TensorAR().get_forecast()


@pytest.mark.parametrize("frequency", ["D", "B", "W", "MS", "ME", "QE", "YS", "6h"])
def test_times_go_on_as_the_calendar_does(frequency):
    times = pd.date_range("2019-12-20", periods=20, freq=frequency).to_numpy()
    for known in times[:14], np.delete(times[:14], 5), times[:14].astype(str):
        assert np.array_equal(next_times(known, 6), times[14:])


@pytest.mark.parametrize("times", [[1, 2, 40], [3, 2, 1], ["a", "b", "c"], [2, 2, 2], [1, 2]])
def test_times_without_a_grid_are_not_continued(times):
    assert next_times(np.array(times), 1) is None
