"""Every estimator on labelled, masked and sparse data, against the plain array."""

import pickle
import warnings
from dataclasses import replace
from functools import cache
from itertools import product

import dask.array
import numpy as np
import pandas as pd
import pytest
import sparse
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_array
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

import invariantc as ic
from invariantc import models
from invariantc.errors import DataError, LimitError, ShapeError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DIMS = "day", "site", r"$\band$"
COORDS = {"day": np.arange(40) + 100, "site": list("dacb"), DIMS[2]: [r"$\x$", "y", "z", "w"]}
RANDOM = np.random.default_rng(0)
VALUES = np.einsum("i,j,k", *(RANDOM.laplace(size=size) for size in (40, 4, 4))) * 3
VALUES += RANDOM.standard_normal(VALUES.shape) / 3
CUBE = xr.DataArray(VALUES, COORDS, DIMS)
TABLE = CUBE.isel({DIMS[2]: 0}, drop=True)
RESPONSES = VALUES[:, 0, 1]

ESTIMATORS = {
    "Tucker": (models.Tucker(1), CUBE, "transform"),
    "CP": (models.CP(1), CUBE, "transform"),
    "ODECO": (models.ODECO(1), CUBE, "transform"),
    "MultiwayPCA": (models.MultiwayPCA(1), CUBE, "transform"),
    "PrincipalSubspaces": (models.PrincipalSubspaces(1), CUBE, "score_samples"),
    "LowRankMixture": (models.LowRankMixture(2, 1, n_init=1), CUBE, "predict_proba"),
    "TensorBlockModel": (models.TensorBlockModel(2, n_init=1), CUBE, "score"),
    "TensorFactorModel": (models.TensorFactorModel(1), CUBE, "transform"),
    "CPFactorModel": (models.CPFactorModel(1), CUBE, "predict"),
    "TensorAR": (models.TensorAR(), CUBE, "predict"),
    "TensorRegression": (models.TensorRegression(1, alpha=0.01, n_init=1), CUBE, "predict"),
    "TensorCompletion": (models.TensorCompletion(1, alpha=0.01, n_init=1), CUBE, "score"),
    "TensorICA": (models.TensorICA(2), TABLE, "transform"),
    "MomentMixture": (models.MomentMixture(2), TABLE, "predict_proba"),
}


def refitted(name, X):
    return clone(ESTIMATORS[name][0]).fit(X, *[RESPONSES] * (name == "TensorRegression"))


@cache
def fitted(name):
    return refitted(name, ESTIMATORS[name][1])


def texts_of(figure):
    figure.draw_without_rendering()  # which fails on a name that is taken for a formula
    titles = [text for axes in figure.axes for text in (axes.get_title(), axes.get_xlabel())]
    return titles + [tick.get_text() for axes in figure.axes for tick in axes.get_xticklabels()]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_names_are_remembered_and_new_data_are_put_in_their_order(name):
    _, X, method = ESTIMATORS[name]
    model, plain = pickle.loads(pickle.dumps(fitted(name))), refitted(name, X.values)
    assert (model.dims_, plain.dims_, plain.coords_) == (X.dims, None, {})
    assert model.coords_["site"].tolist() == list("dacb")
    assert all(labels.dtype.kind in "iU" for labels in model.coords_.values())
    assert not hasattr(clone(model), "dims_")

    apply, expected = getattr(model, method), getattr(plain, method)(X.values)
    shuffled = X.isel(site=[2, 0, 3, 1]).T
    held = ic.LabelledTensor(ic.SparseTensor.of(shuffled.values), shuffled.dims, shuffled.coords)
    for same in X.values, X, shuffled, shuffled.to_dataset(name="x"), held:
        np.testing.assert_allclose(apply(same), expected, atol=1e-9)
    with pytest.raises(DataError, match="position 3 is 'q' in one and 'b' in the other"):
        apply(X.assign_coords(site=list("dacq")))
    with pytest.raises(ShapeError, match="fitted to a mode 'site'"):
        apply(X.rename(site="place"))


def test_figures_show_names_and_labels_as_text():
    assert {*DIMS, *COORDS[DIMS[2]]} <= set(texts_of(fitted("TensorFactorModel").plot()))


@settings(max_examples=15)
@given(st.permutations(DIMS), st.permutations(range(4)), st.permutations(range(4)))
def test_no_order_of_modes_or_labels_changes_a_forecast(dims, sites, bands):
    model = fitted("TensorAR")
    history = CUBE.isel({"site": sites, DIMS[2]: bands}).transpose(*dims).rename(day="later")
    np.testing.assert_allclose(model.forecast(2, history), model.forecast(2))


def test_a_refit_forgets_the_names():
    assert refitted("CP", CUBE).fit(VALUES).dims_ is None


def test_responses_must_be_those_of_the_samples():
    model, y = fitted("TensorRegression"), CUBE[:, 0, 1]
    assert model.score(CUBE.T, y) == model.score(VALUES, RESPONSES)
    with pytest.raises(DataError, match="'day' of X is paired with mode 'day' of y"):
        clone(model).fit(CUBE, y[::-1])
    with pytest.raises(ShapeError, match="y lies along 'day'"):
        clone(model).fit(CUBE.T, y=y)


def test_log_odds_are_aligned_too():
    model = clone(fitted("TensorRegression")).set_params(family="binomial").fit(CUBE, RESPONSES > 0)
    np.testing.assert_allclose(model.decision_function(CUBE.T), model.decision_function(VALUES))


def test_warnings_point_at_the_caller(rng):
    for method in "fit", "fit_predict":
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            getattr(models.MomentMixture(2, max_iter=1), method)(rng.normal(size=(30, 3)))
        assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("name", ["MultiwayPCA", "TensorAR", "TensorBlockModel"])
def test_a_model_that_reads_every_entry_forms_a_small_sparse_tensor(name):
    thin = np.where(abs(VALUES) > 0.5, VALUES, 0)
    expected = refitted(name, thin).score(thin)
    for X in ic.SparseTensor.of(thin), coo_array(thin), sparse.COO(thin), np.ma.array(thin):
        assert refitted(name, X).score(X) == pytest.approx(expected)
    with pytest.raises(LimitError, match=f"{name} computes with every entry"):
        refitted(name, ic.SparseTensor([[0, 0, 0]], [1], (10**6,) * 3))


def incomplete_forms(holed):
    seen = ~np.isnan(holed)
    entries = ic.SparseTensor(np.argwhere(seen), holed[seen], holed.shape)
    filled = sparse.COO.from_numpy(holed, fill_value=np.nan)
    dims = DIMS[: holed.ndim]
    return [
        ic.LabelledTensor(entries, dims, missing=int((~seen).sum())),
        filled,
        xr.DataArray(filled, dims=dims),
        xr.DataArray(holed, dims=dims),
        np.ma.array(np.nan_to_num(holed), mask=~seen),
        list(np.ma.array(np.nan_to_num(holed), mask=~seen)),
    ]


def test_completion_takes_missing_entries_in_every_form(rng):
    holed = np.where(rng.random(VALUES.shape) < 0.3, np.nan, VALUES.round())  # with true zeros
    plain = refitted("TensorCompletion", holed)
    forms = incomplete_forms(holed)
    model = refitted("TensorCompletion", forms[0])
    np.testing.assert_allclose(model.reconstruct(), plain.reconstruct(), atol=1e-9)
    assert [model.score(X) for X in forms] == pytest.approx([plain.score(holed)] * len(forms))
    indices = xr.DataArray(np.argwhere(~np.isnan(holed)), dims=("entry", "mode"))
    assert clone(plain).fit(indices, holed[~np.isnan(holed)]).dims_ is None


SERIES = ["TensorAR", "TensorFactorModel", "CPFactorModel"]


@pytest.mark.parametrize("name", SERIES)
def test_series_take_gaps_in_every_form(name):
    holed = VALUES.copy()
    holed[3, 1] = np.nan
    model, forms = refitted(name, holed), incomplete_forms(holed)
    np.testing.assert_allclose(refitted(name, forms[0]).forecast(2), model.forecast(2))
    for X in forms:
        assert model.score(X) == pytest.approx(model.score(holed))
        np.testing.assert_allclose(model.forecast(2, X), model.forecast(2, holed))


@pytest.mark.parametrize("name", [n for n in ESTIMATORS if n not in ["TensorCompletion", *SERIES]])
def test_other_models_take_or_refuse_missing_entries_alike_in_every_form(name):
    holed = ESTIMATORS[name][1].values.copy()
    holed[3, 1] = np.nan
    for X in incomplete_forms(holed):
        if get_tags(fitted(name)).input_tags.allow_nan:
            assert refitted(name, X).score(X) == pytest.approx(refitted(name, holed).score(holed))
        else:
            with pytest.raises(DataError, match="TensorCompletion"):
                refitted(name, X)


def test_data_frames_keep_their_feature_names():
    frame = pd.DataFrame(TABLE.values, columns=COORDS["site"])
    model = models.TensorICA(2).set_output(transform="pandas").fit(frame)
    assert (list(model.feature_names_in_), model.dims_) == (COORDS["site"], None)
    np.testing.assert_allclose(model.transform(frame), fitted("TensorICA").transform(TABLE))


def test_layers_come_as_a_list_or_with_the_nodes_in_any_order(rng):
    together = np.kron(np.eye(2), np.ones((5, 5)))
    X, nodes = np.dstack([together, 1 - together, together]), list("abcdefghij")
    named = xr.DataArray(X, {"from": nodes, "to": nodes}, ("from", "to", "layer"))
    model = models.MultilayerCommunities(2, 2, sweeps=2)
    expected = clone(model).fit(X).score(X)
    layers = [csr_array(X[..., 0]), X[..., 1], sparse.COO(X[..., 2])]
    for form in layers, sparse.DOK(X), named.isel(to=rng.permutation(10)):
        assert model.fit(form).labels_.tolist() == [0] * 5 + [1] * 5
        assert model.layer_labels_.tolist() == [0, 1, 0]
        assert model.score(form) == pytest.approx(expected)
    assert model.score(named.isel({"from": rng.permutation(10)}).T) == pytest.approx(expected)
    assert set(nodes) <= set(texts_of(model.plot()))
    with pytest.raises(DataError, match="the same labels as 'from'"):
        model.fit(named.assign_coords(to=list("bcdefghijk")))
    with pytest.raises(ShapeError, match="square matrices of one size"):
        model.fit([layers[0], layers[0][:4]])


def test_the_chunks_of_a_dask_array_may_be_masked_or_sparse():
    values = np.arange(24).reshape(2, 3, 4)
    with pytest.raises(DataError, match="missing entry"):
        models.PrincipalSubspaces(1).fit(dask.array.from_array(np.ma.masked_equal(values, 7), 2))
    model = models.MultiwayPCA(1).fit(dask.array.from_array(sparse.COO(values), 2))
    np.testing.assert_allclose(model.transform(values), models.MultiwayPCA(1).fit_transform(values))


@pytest.mark.parametrize("name", SERIES)
def test_a_series_whose_time_was_sorted_as_text_is_refused(name):
    model, months = fitted(name), np.array(["août", "avril", "décembre", "février", "janvier"])
    X = ic.LabelledTensor(VALUES[:5], DIMS, {**COORDS, "day": months}, unordered=("day", "site"))
    coords = {**X.coords, "site": COORDS["site"][::-1]}
    turned = replace(X, data=VALUES[:5, ::-1].T, dims=DIMS[::-1], coords=coords)
    uses = [model.predict, model.score, lambda X: model.forecast(history=X)]
    for use, data in [(clone(model).fit, X), *product(uses, [X, turned])]:
        with pytest.raises(DataError, match=r"'day'.*'août', 'avril'.* sort=False .*ISO dates"):
            use(data)
    in_order = replace(turned, unordered=("site",))
    np.testing.assert_allclose(model.predict(in_order), model.predict(VALUES[:5]))
    np.testing.assert_allclose(fitted("CP").transform(turned), fitted("CP").transform(VALUES[:5]))
