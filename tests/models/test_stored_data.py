"""The estimators that hold their data, given data in files."""

import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline

import invariantc as ic
from invariantc import models
from invariantc.arrays.labels import unlabelled
from tests.files import saved
from tests.streaming import Chunked

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
TENSOR, TABLE = rng.standard_normal((30, 4, 3)), rng.laplace(size=(60, 3))
LAYERS = np.triu(rng.random((2, 12, 12)) < 0.5, 1)
Y = rng.standard_normal(30)

ESTIMATORS = {
    "CP": (1, TENSOR),
    "ODECO": (1, TENSOR),
    "Tucker": (1, TENSOR),
    "MultiwayPCA": (1, TENSOR),
    "LowRankMixture": (2, TENSOR),
    "TensorBlockModel": (2, TENSOR),
    "TensorCompletion": (1, TENSOR),
    "TensorRegression": (1, TENSOR),
    "TensorAR": (1, TENSOR),
    "TensorFactorModel": (1, TENSOR),
    "CPFactorModel": (1, TENSOR),
    "PrincipalSubspaces": (1, TENSOR),
    "TensorICA": (2, TABLE),
    "MomentMixture": (2, TABLE),
    "MultilayerCommunities": (2, (LAYERS | LAYERS.transpose(0, 2, 1)).T.astype(float)),
    "HypergraphCommunities": (2, np.argsort(rng.random((40, 12)))[:, :3]),
}


def fitted(name, X, y=Y):
    model = getattr(models, name)(ESTIMATORS[name][0])
    return model.fit(X, y if name == "TensorRegression" else None)


def assert_same(found, expected):
    arrays = {k: v for k, v in vars(expected).items() if isinstance(v, np.ndarray | float)}
    assert arrays
    np.testing.assert_equal({k: vars(found)[k] for k in arrays}, arrays)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_file_gives_the_fit_of_its_array(name, tmp_path):
    X = ESTIMATORS[name][1]
    with h5py.File(tmp_path / "X.h5", "w") as file:
        file["X"] = X
    assert_same(fitted(name, ic.load(tmp_path / "X.h5")), fitted(name, X))


def test_so_does_every_kind_of_stored_array(tmp_path):
    np.save(tmp_path / "X.npy", TENSOR)
    counted, expected = Chunked(TENSOR), fitted("TensorRegression", TENSOR)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        file["X"], file["y"] = TENSOR, Y
        for X, y in [
            (ic.load(tmp_path / "X.npy"), da.from_array(Y)),
            (file["X"], file["y"]),
            (zarr.array(TENSOR), zarr.array(Y)),
            (da.from_array(TENSOR, 10), Y),
            (ic.LabelledTensor(counted, ("n", "a", "b")), ic.LabelledTensor(Y, ("n",))),
        ]:
            assert_same(fitted("TensorRegression", X, y), expected)
    assert counted.passes == 1


def test_responses_may_be_a_pytorch_tensor():
    y = pytest.importorskip("torch").tensor(Y, requires_grad=True)
    model, expected = fitted("TensorRegression", TENSOR, y), fitted("TensorRegression", TENSOR)
    assert model.score(TENSOR, y) == expected.score(TENSOR, Y)


@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() - {"Tucker", "CP"}))
def test_more_than_the_machine_holds_is_refused_unread(name):
    with pytest.raises(ic.LimitError, match="Tucker reads"):
        fitted(name, da.zeros((10**5,) * 3, chunks=10**4))


@pytest.mark.parametrize("file", ["x.h5", "chunked.nc", "chunked73.mat", "v3.zarr"])
def test_loaded_data_are_split_and_searched_as_their_array_is(file, tmp_path):
    loaded = ic.load(saved(tmp_path, file, TENSOR))
    folds, pipeline = KFold(2, shuffle=True, random_state=0), make_pipeline(models.CP(1), Ridge())

    def results(X):
        search = GridSearchCV(pipeline, {"ridge__alpha": [1, 9]}, cv=folds).fit(X, Y)
        return [
            *train_test_split(X, Y, random_state=0),
            cross_val_score(models.Tucker(1), X, cv=folds),
            cross_val_score(models.TensorFactorModel(1), X, cv=TimeSeriesSplit(2)),
            cross_val_predict(pipeline, X, Y, cv=folds),
            search.cv_results_["mean_test_score"],
            search.predict(X),
        ]

    expected = results(TENSOR)
    for X in loaded, ic.LabelledTensor(unlabelled(loaded), ("n", "a", "b")):
        assert len(X) == 30
        for one, other in zip(results(X), expected):
            np.testing.assert_allclose(one, other, atol=1e-9, equal_nan=False)
