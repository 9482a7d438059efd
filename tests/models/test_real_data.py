"""Ragged, complex, boolean and nullable data, and the weights of samples."""

from functools import cache

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_validate
from sklearn.utils import get_tags

import invariantc as ic
from invariantc import models
from invariantc.errors import DataError, InvariantError, ShapeError
from tests.io.saved_examples import EXAMPLES, fitted
from tests.models.test_frames import ESTIMATORS, VALUES, Y, calls, fit

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MARK = 7.25  # no message may show it
ROWS = [[MARK] * 3, [MARK] * 3, [MARK] * 2]
BAD = [
    (ROWS, r"ragged: X\[0\] has shape \(3,\), but X\[2\] has shape \(2,\)"),
    (np.array(ROWS, object), "ragged"),
    (pd.Series(map(np.array, ROWS)), "ragged"),
    ([ROWS, ROWS], r"X\[0\]\[2\] has shape \(2,\)"),
    ([np.full((2, 3), MARK), np.full((2, 4), MARK)], r"X\[1\] has shape \(2, 4\)"),
    (np.full((4, 4), MARK + 1j), "Complex data not supported"),
    ([[MARK, 1j]] * 4, "Complex"),
    (np.array([[MARK, np.complex64(1j)]] * 4, object), "Complex"),
    (pd.DataFrame({"a": [MARK] * 2, "b": [1j, MARK]}), "Complex.*column 'b'"),
    (np.ma.array(np.full((4, 4), MARK + 1j)), "complex"),
    (pd.DataFrame({"a": [MARK] * 2, "b": ["x", "y"]}), "column 'b' of X must hold real numbers"),
    (pd.DataFrame({"a": [MARK] * 2, "b": pd.date_range("2020", periods=2)}), "column 'b'"),
    (np.full(5, MARK), "shape"),
    (MARK, "shape|order"),
]
example = cache(fitted)


def assert_cause(call, message):
    with pytest.raises(InvariantError, match=message) as caught:
        call()
    assert str(MARK) not in str(caught.value)


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"HypergraphCommunities"}))
def test_errors_name_the_cause_and_print_no_data(name):
    model, y = example(name), EXAMPLES[name][2]
    for X, message in BAD:
        for method in clone(model).fit, model.score:
            is_table = isinstance(X, pd.DataFrame) and method == model.score
            data = X.set_axis([0, 1], axis=1) if is_table else X
            assert_cause(lambda: method(data, y), message.replace("'b'", "('b'|1)"))  # noqa: B023


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_so_do_errors_in_the_responses(family):
    model = clone(ESTIMATORS["TensorRegression"]).set_params(family=family).fit(VALUES, Y > 0)
    for y, message in [
        (ROWS * 10, "y is ragged"),
        (np.array(ROWS * 10, object), "y is ragged"),
        (np.full(30, MARK + 1j), "Complex data not supported: y"),
        (np.array([MARK, 1j] * 15, object), "Complex"),
        (pd.Series([True, False, pd.NA] * 10, dtype="boolean"), "NaN or infinite for sample 2"),
        (pd.Series(["1", None] * 15), "NaN or infinite for sample 1"),
        (np.array([MARK, {}] * 15, object), "dict"),
        (np.full((30, 2, 2), MARK), "shape"),
    ]:
        for method in clone(model).fit, model.score:
            assert_cause(lambda: method(VALUES, y), message)  # noqa: B023


def test_and_those_in_entries_and_hyperedges():
    model = ESTIMATORS["TensorCompletion"]
    assert_cause(lambda: clone(model).fit(ROWS, [1, 2, 3]), "indices is ragged")
    assert_cause(lambda: clone(model).fit(np.eye(3), ROWS), "y is ragged")
    assert_cause(lambda: clone(model).fit(np.eye(3), [MARK, 1j, 1]), "Complex")
    model = models.HypergraphCommunities()
    assert_cause(lambda: model.fit(np.full((4, 3), MARK + 1j)), "Complex")
    assert_cause(lambda: model.fit(pd.DataFrame([["a", "b"], ["c", pd.NA]], dtype="string")), "NaN")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_true_and_false_are_numbers_and_na_is_missing(name):
    truths = np.random.default_rng(0).random(VALUES.shape) < 0.5
    numbers, frame = truths.astype(float), pd.DataFrame(truths)
    mixed = frame.astype({0: "boolean", 1: "Int64", 2: "Float64"})
    expected = calls(fit(name, numbers))[0](numbers)
    for X in truths, frame, frame.astype({0: float}), mixed, mixed.to_numpy():
        assert calls(fit(name, X))[0](X) == pytest.approx(expected)
    mixed.iloc[3, :3], numbers[3, :3] = pd.NA, np.nan
    for X in mixed, mixed.to_numpy():
        if name == "TensorCompletion":
            np.testing.assert_allclose(fit(name, X).reconstruct(), fit(name, numbers).reconstruct())
        elif name in SERIES:
            np.testing.assert_allclose(fit(name, X).forecast(), fit(name, numbers).forecast())
        elif get_tags(model := fit(name, truths)).input_tags.allow_nan:
            assert calls(model)[0](X) == pytest.approx(calls(model)[0](numbers))
        else:
            with pytest.raises(DataError, match=r"missing entry .* at \(3, 0\)"):
                fit(name, X)


@pytest.mark.parametrize("kind", [bool, "boolean", "Int64", "category", object])
def test_classes_come_in_any_type_of_pandas(kind):
    model = clone(ESTIMATORS["TensorRegression"]).set_params(family="binomial", alpha=0.01)
    expected, y = model.fit(VALUES, Y > 0).score(VALUES, Y > 0), pd.Series(Y > 0).astype(kind)
    assert model.fit(VALUES, y).score(VALUES, y) == expected > 0.9


SERIES = ["TensorAR", "TensorFactorModel", "CPFactorModel"]
UNORDERED = [n for n in EXAMPLES if n not in [*SERIES, "TensorCompletion"] and "Comm" not in n]
COUNTS = np.random.default_rng(0).integers(4, size=36)


@pytest.mark.parametrize("name", UNORDERED)
def test_a_weight_counts_as_that_many_repeats(name, rng):
    model, (_, X, y) = example(name), EXAMPLES[name]
    X = X + rng.standard_normal(X.shape)
    expected = model.score(X.repeat(COUNTS, 0), None if y is None else y.repeat(COUNTS))
    assert model.score(X, y, sample_weight=COUNTS * 1e300) == pytest.approx(expected)
    assert model.score(X, y, COUNTS.tolist()) == pytest.approx(expected)
    assert model.score(X, y) != pytest.approx(expected)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_so_it_does_for_numbers_and_counts(family):
    y, counts = np.abs(Y).round(), COUNTS[:30]
    model = clone(ESTIMATORS["TensorRegression"]).set_params(family=family).fit(VALUES, y)
    expected = model.score(VALUES.repeat(counts, 0), y.repeat(counts))
    assert model.score(VALUES, y, sample_weight=counts) == pytest.approx(expected)


@pytest.mark.parametrize("name", SERIES)
def test_a_step_of_a_series_is_weighted_in_its_place(name):
    model, X = example(name), EXAMPLES[name][1]
    loss, total = (
        COUNTS @ np.square(X - f).sum(axis=(1, 2)) for f in (model.predict(X), model.mean_)
    )
    assert model.score(X, sample_weight=COUNTS) == pytest.approx(1 - loss / total)


def test_entries_keep_their_weights_in_any_order(rng):
    model, X = example("TensorCompletion"), EXAMPLES["TensorCompletion"][1]
    indices = rng.permutation(np.argwhere(np.ones(X.shape)))[:36]
    values = X[tuple(indices.T)]
    seen = ~np.isnan(values)
    expected = r2_score(values[seen], model.predict(indices[seen]), sample_weight=COUNTS[seen])
    assert model.score(indices, values, COUNTS) == pytest.approx(expected, abs=1e-12)
    with pytest.raises(InvariantError, match="indices X with values y"):
        model.score(X, sample_weight=COUNTS)


def test_a_streamed_tensor_is_weighted_block_by_block(tmp_path, rng):
    X, weights = rng.standard_normal((200, 40, 40)), rng.random(200)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        file["X"] = X
    model = models.Tucker(2, method="hosvd").fit(X)
    expected = model.score(X, sample_weight=weights)
    model.set_params(memory_limit=X.nbytes)
    assert model.score(ic.load(tmp_path / "X.h5"), None, weights) == pytest.approx(expected)


def test_weights_are_routed_and_checked():
    model, weights = clone(ESTIMATORS["TensorRegression"]), COUNTS[:30]
    y = Y + np.random.default_rng(0).standard_normal(30)
    with config_context(enable_metadata_routing=True):
        model.set_score_request(sample_weight=True)
        found = cross_validate(model, VALUES, y, cv=2, params={"sample_weight": weights})
    predicted = model.fit(VALUES[15:], y[15:]).predict(VALUES[:15])
    expected = r2_score(y[:15], predicted, sample_weight=weights[:15])
    assert found["test_score"][0] == pytest.approx(expected)
    with pytest.raises(ShapeError, match="each of the 30 samples"):
        model.score(VALUES, y, weights[1:])
    for bad in -weights, 0 * weights, weights * np.nan, np.ma.masked_equal(weights, 1), ["a"] * 30:
        with pytest.raises(DataError, match="sample_weight must"):
            model.score(VALUES, y, bad)
