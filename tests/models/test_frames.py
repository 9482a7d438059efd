"""Every estimator on data frames and loaded tables, against the plain array."""

import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import invariantc as ic
from invariantc import models
from invariantc.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
VALUES = np.outer(RANDOM.laplace(size=30), [1, 2, -3, 5]) + RANDOM.laplace(size=(30, 4)) / 3
Y = VALUES @ [1, -2, 0, 3]
QUICK = {"alpha": 1e-6, "n_init": 1, "max_iter": 5}
ESTIMATORS = {
    "Tucker": models.Tucker(1),
    "CP": models.CP(1),
    "ODECO": models.ODECO(1),
    "MultiwayPCA": models.MultiwayPCA(1),
    "PrincipalSubspaces": models.PrincipalSubspaces(1),
    "LowRankMixture": models.LowRankMixture(2, 1, n_init=1),
    "TensorBlockModel": models.TensorBlockModel(2, n_init=1),
    "TensorFactorModel": models.TensorFactorModel(1),
    "TensorAR": models.TensorAR(n_init=1),
    "TensorRegression": models.TensorRegression(1, **QUICK),
    "TensorCompletion": models.TensorCompletion(1, **QUICK),
    "TensorICA": models.TensorICA(2),
    "MomentMixture": models.MomentMixture(2),
}
METHODS = "transform", "predict", "predict_proba", "score_samples", "bic"
COLUMNS = {
    "text": ["d", "a", "chunks", "b"],
    "wavelengths": [430, 400, 420, 410],
    "fractions": [0.1, 0.2, 0.3, 0.4],
    "positions": pd.RangeIndex(4),
    "mixed": ["a", 1, 2.5, "b"],
    "dates": pd.date_range("2020-01-01", periods=4),
    "levels": pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
}
FRAME = pd.DataFrame(VALUES, columns=COLUMNS["text"])


def fit(name, X):
    return clone(ESTIMATORS[name]).fit(X, Y if name == "TensorRegression" else None)


def calls(model):
    """Each way to hand a fitted model a table."""
    found = [lambda X: model.score(X, Y if isinstance(model, models.TensorRegression) else None)]
    if not isinstance(model, models.TensorCompletion):
        found += [getattr(model, method) for method in METHODS if hasattr(model, method)]
    if hasattr(model, "forecast"):
        found.append(lambda X: model.forecast(2, history=X))
    return found


def assert_same(model, plain, X):
    for call, expected in zip(calls(model), calls(plain)):
        np.testing.assert_allclose(call(X), expected(VALUES), atol=1e-8)


def assert_refused(model, X, message):
    for call in calls(model):
        with pytest.raises(DataError, match=message):
            call(X)


def copies(model, folder):
    ic.save_model(model, folder / "model.npz")
    return [model, pickle.loads(pickle.dumps(model)), ic.load_model(folder / "model.npz")]


@pytest.mark.filterwarnings("error:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    ("name", "kind"),
    [*product(ESTIMATORS, list(COLUMNS)[:2]), *product(["CP"], list(COLUMNS)[2:])],
)
def test_a_frame_needs_the_columns_of_the_fit(name, kind, tmp_path):
    frame, plain = pd.DataFrame(VALUES, columns=COLUMNS[kind]), fit(name, VALUES)
    for model in copies(fit(name, frame), tmp_path):
        assert model.n_features_in_ == 4
        assert hasattr(model, "feature_names_in_") == (kind == "text")
        assert_same(model, plain, frame)
        assert_refused(model, frame.iloc[:, ::-1], "must be in the same order")
        assert_refused(model, frame.iloc[:, :3], "now missing")
        assert_refused(model, frame.iloc[:, [0, 1, 2, 2]], "more than one column named")
        assert_refused(
            model, frame.set_axis([*frame.columns[:3], 7], axis=1), "unseen.*\n(- .*\n)*- 7"
        )
    assert not hasattr(clone(model), "feature_names_in_")
    assert_same(model.fit(VALUES, Y if name == "TensorRegression" else None), plain, VALUES)


@pytest.mark.filterwarnings("error:X (has|does not have valid) feature names")
@pytest.mark.parametrize("kind", ["text", "wavelengths"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_frames_and_loaded_tables_are_matched_with_each_other(name, kind, tmp_path):
    frame = pd.DataFrame(VALUES, [f"s{k}" for k in range(30)], COLUMNS[kind]).rename_axis("id")

    def loaded(table):
        table.to_csv(tmp_path / "table.csv")
        return ic.load(tmp_path / "table.csv", layout="samples", header=True, index="id")

    plain, turned, other = fit(name, VALUES), frame.iloc[:, [2, 0, 3, 1]], frame.add_prefix("9")
    for model in copies(fit(name, frame), tmp_path):
        assert_same(model, plain, loaded(turned))
        assert_same(model, plain, xr.DataArray(turned))
        assert_refused(model, loaded(other), "unseen at fit time")
    for model in copies(fit(name, loaded(frame)), tmp_path):
        assert_same(model, plain, frame)
        assert_refused(model, turned, "must be in the same order")
        assert_refused(model, other, "unseen at fit time")


@settings(max_examples=30)
@given(st.permutations(range(5)), st.permutations(range(5)), st.sampled_from([int, float, str]))
def test_any_columns_give_the_right_answer_or_an_error(before, after, kind):
    frame = pd.DataFrame(np.column_stack([VALUES, Y]))
    model, new = fit("CP", frame[before[:4]]), frame[after[:4]].rename(columns=kind)
    expected = model.transform(frame[before[:4]])
    table = ic.LabelledTensor(new.to_numpy(), ("row", "column"), {"column": new.columns})
    for X, is_taken in (new, before[:4] == after[:4]), (table, before[4] == after[4]):
        if is_taken:
            np.testing.assert_allclose(model.transform(X), expected)
        else:
            with pytest.raises(DataError, match="should match"):
                model.transform(X)


def test_data_without_names_go_by_position_with_scikit_learns_warning():
    named, plain = fit("MomentMixture", FRAME), fit("MomentMixture", VALUES)
    for model, X in (named, VALUES), (plain, FRAME):
        with pytest.warns(UserWarning, match="was fitted with(out)? feature names") as caught:
            assert model.score(X) == plain.score(VALUES)
        assert [warning.filename for warning in caught] == [__file__]
    assert named.score(pd.DataFrame(VALUES)) == plain.score(VALUES)


def test_repeated_columns_are_refused_in_the_fit():
    with pytest.raises(DataError, match="more than one column named 'a'"):
        fit("Tucker", FRAME.set_axis(list("abca"), axis=1))


def test_frames_of_other_libraries_are_checked_too():
    table = pytest.importorskip("pyarrow").table(FRAME)
    model = fit("CP", table)
    assert model.feature_names_in_.tolist() == COLUMNS["text"]
    assert_same(model, fit("CP", VALUES), table)
    assert_refused(model, table.select([3, 2, 1, 0]), "same order")


def test_a_file_of_version_1_checks_a_frame_against_its_labels():
    model = ic.load_model(Path(__file__).parents[1] / "io" / "version1" / "TensorICA.npz")
    frame = pd.DataFrame(VALUES, columns=model.coords_["site"])
    assert_same(model, model, frame)
    assert_refused(model, frame.iloc[:, ::-1], "same order")


@pytest.mark.parametrize("name", ["Tucker", "MultiwayPCA", "TensorICA", "TensorFactorModel"])
def test_pandas_output_changes_no_score_and_is_inverted_by_name(name):
    X = VALUES if name == "TensorICA" else RANDOM.standard_normal((30, 3, 4))
    plain = getattr(models, name)(2).fit(X)
    model = clone(plain).set_output(transform="pandas").fit(X)
    scores = model.transform(X)
    assert list(scores) == [f"{name.lower()}{k}" for k in range(scores.shape[1])]
    assert model.score(X) == plain.score(X)
    np.testing.assert_allclose(
        model.inverse_transform(scores), plain.inverse_transform(scores.values)
    )
    with pytest.raises(DataError, match="those that transform gives"):
        model.inverse_transform(scores.iloc[:, ::-1])


@pytest.mark.parametrize("index", [np.arange(30), [f"s{k}" for k in range(30)], np.arange(30) // 2])
def test_responses_and_weights_in_another_order_are_refused(index):
    X, y = FRAME.set_axis(index), pd.Series(Y, index)
    model = clone(ESTIMATORS["TensorRegression"]).fit(X, y)
    assert model.score(X, y, y.abs()) > 0.999
    table = ic.LabelledTensor(VALUES, ("id", "column"), {"id": index, "column": X.columns})
    for samples, turned in (X, y[::-1]), (table, y[::-1].to_frame()), (X, xr.DataArray(y[::-1])):
        for method in clone(model).fit, model.score:
            with pytest.raises(DataError, match="y and the samples of X have labels in common"):
                method(samples, turned)
    with pytest.raises(DataError, match="sample_weight and the samples"):
        model.score(X, y, y.abs()[::-1])
    np.testing.assert_array_equal(
        clone(ESTIMATORS["CP"]).fit(X, y[::-1]).weights_, fit("CP", X).weights_
    )


def test_other_indices_of_responses_go_by_position():
    model, days = ESTIMATORS["TensorRegression"], pd.date_range("2020-01-01", periods=31)
    after_split = pd.Series(Y, np.random.default_rng(0).permutation(40)[:30])
    assert cross_val_score(model, FRAME, after_split, cv=2).min() > 0.99
    lagged = FRAME.set_axis(days[:-1]), pd.Series(Y, days[1:])
    assert clone(model).fit(*lagged).score(*lagged) > 0.999
    with pytest.raises(DataError, match="labels in common"):  # as in a fold of shuffled responses
        clone(model).fit(lagged[0], lagged[1][::-1])


@pytest.mark.filterwarnings("error:X (has|does not have valid) feature names")
def test_completion_checks_the_rows_of_a_matrix_and_the_columns_of_indices(tmp_path):
    indices = pd.DataFrame(np.argwhere(np.ones(VALUES.shape)), columns=["row", "column"])
    of_matrix = fit("TensorCompletion", FRAME)
    of_named = fit("TensorCompletion", ic.LabelledTensor(VALUES, ("row", "column")))
    of_indices = clone(of_matrix).fit(indices, VALUES.ravel())
    for model in *copies(of_matrix, tmp_path), of_named, *copies(of_indices, tmp_path):
        np.testing.assert_allclose(model.predict(indices), model.reconstruct().ravel())
        assert model.score(FRAME) == model.score(indices, VALUES.ravel())
    for model in copies(of_matrix, tmp_path):
        assert_refused(model, FRAME[::-1], "Row labels must be in the same order")
    for model in of_named, *copies(of_indices, tmp_path):
        with pytest.raises(DataError, match="order"):
            model.predict(indices[["column", "row"]][:4])
    with pytest.raises(DataError, match="labels in common"):
        of_indices.fit(indices, pd.Series(VALUES.ravel())[::-1])


def test_an_adjacency_matrix_has_its_nodes_in_one_order(tmp_path):
    nodes, together = list("abcdefgh"), np.kron(np.eye(2), np.ones((4, 4))) > 0
    X, turned = pd.DataFrame(together, nodes, nodes), list("aebfcgdh")
    for model in copies(models.MultilayerCommunities(2, sweeps=2).fit(X), tmp_path):
        assert model.labels_.tolist() == [0] * 4 + [1] * 4
        assert model.score(xr.DataArray(X.loc[turned, turned])) == model.score(X)
        assert_refused(model, X.loc[turned, turned], "same order")
    with pytest.raises(DataError, match="the columns of X and its rows"):
        model.fit(X[turned])


def test_a_list_of_frames_has_its_columns_in_one_order():
    samples = [FRAME[k : k + 3].reset_index(drop=True) for k in range(0, 30, 3)]
    expected = fit("CP", VALUES.reshape(10, 3, 4)).weights_
    np.testing.assert_allclose(fit("CP", samples).weights_, expected)
    samples[4] = samples[4].sort_index(axis=1)
    with pytest.raises(DataError, match=r"X\[4\] and X\[0\]"):
        fit("CP", samples)
