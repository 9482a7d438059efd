import numpy as np
import pandas as pd
import pytest

import invariantc as ic
from invariantc.models import CP, TensorCompletion, TensorRegression, Tucker

X = ic.spiked_tensor((6, 7, 8), 30)[0]
AXES = {
    "site": list("abcdef"),
    "day": pd.date_range("2024-01-30", periods=7),
    "nm": np.arange(8) / 2,
}
SERIES = pd.Series(X.ravel(), pd.MultiIndex.from_product(AXES.values(), names=AXES), name="level")
SHUFFLED = SERIES.sample(frac=1, random_state=0)
NUMBERS = pd.DataFrame(np.argwhere(X == X), columns=list(AXES)).assign(level=X.ravel())
TABLES = {"series": SHUFFLED, "one column": SERIES.to_frame(), "long": SHUFFLED.reset_index()}


LONG = TABLES["long"]
INDEXED = [
    SERIES.unstack(["day", "nm"]),
    LONG.rename_axis("row"),
    LONG.set_index(["site", "day"]),
    LONG.set_index(list(AXES), drop=False),
]


@pytest.mark.parametrize("table", [*TABLES.values(), *INDEXED])
def test_labels_keep_their_types(table):
    tensor = ic.load(table)
    assert np.array_equal(tensor, X)
    assert all(np.array_equal(tensor.coords[name], labels) for name, labels in AXES.items())
    assert tensor.coords["day"].dtype.kind == "M"


@pytest.mark.parametrize("table", [*TABLES.values(), NUMBERS])
def test_a_table_is_taken_wherever_a_tensor_is(table):
    assert ic.detect(table).z_score == pytest.approx(ic.detect(X).z_score)
    assert ic.recover(table).dims == ic.recover_all(table, 1)[0].dims == tuple(AXES)
    model = CP(1).fit(table)
    assert (model.dims_, model.weights_) == (tuple(AXES), pytest.approx(CP(1).fit(X).weights_))
    assert np.allclose(model.transform(table), model.transform(X))


def test_programs_take_a_series_and_keep_a_frame_of_numbers_as_a_matrix():
    assert ic.evaluate(ic.melon(), SHUFFLED) == pytest.approx(np.sum(X**2))
    assert ic.evaluate(ic.melon(2), NUMBERS) == pytest.approx(np.sum(NUMBERS.to_numpy() ** 2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_samples_and_their_responses_stay_as_they_are():
    panel = SERIES.unstack("nm")
    assert Tucker(1).fit(panel).factors_[0].shape == (42, 1)
    assert ic.load(panel).shape == X.shape
    model = TensorRegression(1, alpha=0, n_init=1).fit(NUMBERS, pd.Series(2 * X.ravel()))
    assert model.coef_ == pytest.approx([0, 0, 0, 2], abs=1e-6)


def test_absent_rows_are_missing():
    assert ic.detect(SHUFFLED[5:]).missing == 5
    assert TensorCompletion(1, alpha=0).fit(SHUFFLED[5:]).reconstruct().shape == X.shape


def test_a_few_entries_are_no_matrix():
    few = NUMBERS.sample(40, random_state=0)
    assert ic.detect(few.rename(columns={"level": "value"})).dims == tuple(AXES)
    with pytest.raises(ic.DataError, match="layout='long'"):
        TensorCompletion(1).fit(few)


def test_an_index_of_wavelengths_labels_the_rows():
    frame = pd.DataFrame(X[0].astype("float16"), range(300, 314, 2))
    assert ic.load(frame).coords["sample"].tolist() == frame.index.tolist()


def test_the_tensor_is_a_copy():
    series = SERIES.copy()
    ic.load(series).data[...] = 0
    assert series.equals(SERIES)


def test_an_ordered_category_keeps_its_order():
    months = ["janvier", "février", "mars", "avril", "mai", "juin"]
    long = SHUFFLED.reset_index()
    long["site"] = long["site"].map(dict(zip("abcdef", months)))
    assert "site" in ic.load(long).unordered
    long["site"] = pd.Categorical(long["site"], months, ordered=True)
    tensor = ic.load(long)
    assert (tensor.coords["site"].tolist(), tensor.unordered) == (months, ())
    assert np.array_equal(tensor, X)


def test_faults_are_named():
    long = SERIES.reset_index()
    with pytest.raises(ic.DataError, match=r"(?s)invariantc\.load.*value='twice'"):
        ic.detect(long.assign(twice=2 * X.ravel()))
    assert np.array_equal(ic.load(long.assign(twice=2 * X.ravel()), "twice", drop="level"), 2 * X)
    for table, message in [
        (pd.concat([SERIES, SERIES[:1]]), "rows 0 and 336 both"),
        (long.assign(site=long["site"].shift()), "row 0, column 'site', has no label"),
        (SERIES + 1j, "complex"),
        (long.assign(level=[[1]] * len(long)), "not lists"),
        (SERIES[:0], "empty"),
    ]:
        with pytest.raises(ic.DataError, match=message):
            ic.load(table)
    with pytest.raises(ic.InvariantError, match="'header' is not an option"):
        ic.load(long, header=True)
