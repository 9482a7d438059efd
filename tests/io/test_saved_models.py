import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import invariantc as ic
from invariantc.io import archives
from invariantc.models import CP, ContractionEstimator, HypergraphCommunities, TensorICA, Tucker
from invariantc.models.catalog import BUILT_IN, ESTIMATORS
from tests.io.saved_examples import DIMS, EXAMPLES, answers, fitted

VERSION1 = Path(__file__).parent / "version1"


def reloaded(model, folder):
    ic.save_model(model, folder / "model.npz")
    return ic.load_model(folder / "model.npz")


def public(model):
    names = (name for name in vars(model) if name.endswith("_") and name != "programs_")
    return {name: getattr(model, name) for name in names}


def test_every_estimator_is_in_the_catalog_and_has_an_example():
    classes = (getattr(ic.models, name) for name in ic.models.__all__)
    names = {each.__name__ for each in classes if hasattr(each, "fit")}
    assert names == set(BUILT_IN)
    assert set(ESTIMATORS) == set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_loaded_model_is_the_one_that_was_saved(name, tmp_path):
    model, (_, X, y) = fitted(name), EXAMPLES[name]
    loaded = reloaded(model, tmp_path)
    assert type(loaded) is type(model)
    assert clone(loaded).get_params() == model.get_params()
    np.testing.assert_equal(public(loaded), public(model))
    for key, value in public(model).items():
        assert isinstance(value, type(getattr(loaded, key))), key
    np.testing.assert_equal(answers(loaded, X, y), answers(model, X, y))
    assert pickle.loads(pickle.dumps(loaded)).explain() == model.explain()
    assert loaded.plot().axes
    with np.load(tmp_path / "model.npz") as new, np.load(VERSION1 / f"{name}.npz") as old:
        assert set(old) - set(new) <= {"feature_names_in", "n_features_in"}  # optional ones


@pytest.mark.parametrize("name", EXAMPLES)
def test_files_of_version_1_open_and_give_their_answers(name):
    with np.load(VERSION1 / "answers.npz") as file:
        expected = {key.split(".")[1]: file[key] for key in file if key.startswith(f"{name}.")}
    model = ic.load_model(VERSION1 / f"{name}.npz")
    found = answers(model, expected.pop("X"), expected.pop("y", None))
    for key, value in expected.items():
        if value.dtype.kind == "f":
            np.testing.assert_allclose(found[key], value, 1e-9, 1e-11, err_msg=key)
        else:
            np.testing.assert_array_equal(found[key], value, key)
    if "Communities" not in name:
        assert model.dims_[:2] == DIMS[:2]
        assert (str(model.coords_["day"][1]), model.coords_["site"][1]) == ("2020-03-02", "Zürich")


def test_a_loaded_model_lines_new_data_up_by_their_labels(rng):
    model, X = ic.load_model(VERSION1 / "CP.npz"), rng.standard_normal((2, 3, 4))
    turned = ic.LabelledTensor(X[:, ::-1], DIMS, {"site": model.coords_["site"][::-1]})
    assert model.transform(turned) == pytest.approx(model.transform(X))


def test_numpy_alone_shows_the_arrays():
    with np.load(VERSION1 / "Tucker.npz") as file:
        factors = [file[f"factors_{mode}"] for mode in range(3)]
        tensor = np.einsum("abc,ia,jb,kc->ijk", file["core"], *factors)
        assert (file["model"], file["format_version"]) == ("Tucker", 1)
    assert tensor == pytest.approx(ic.load_model(VERSION1 / "Tucker.npz").reconstruct())


def test_models_without_a_fit_of_their_own_and_with_unusual_parameters(tmp_path, rng):
    X = EXAMPLES["CP"][1]
    model = CP(np.int64(2), sparsity=[None, 3, 4], random_state=rng).fit(X)
    loaded = reloaded(model, tmp_path)
    assert (loaded.rank, loaded.sparsity, loaded.random_state) == (2, (None, 3, 4), None)
    parts = Tucker.from_tensorly((np.ones((1, 1)), [np.ones((3, 1)), np.ones((4, 1))]))
    assert reloaded(parts, tmp_path).reconstruct() == pytest.approx(np.ones((3, 4)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_data_frame_keeps_its_columns(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(EXAMPLES["TensorICA"][1], columns=list("abcd"))
    loaded = reloaded(TensorICA(2).fit(frame), tmp_path)
    with pytest.raises(ic.DataError, match="feature names"):
        loaded.transform(frame[list("dcba")])


_scalars = st.integers() | st.text("a1\0é", max_size=3) | st.floats(allow_nan=False) | st.booleans()


@settings(max_examples=50)
@given(st.lists(_scalars | st.tuples(_scalars, _scalars), min_size=1, max_size=4))
def test_labels_come_back_with_their_types(labels):
    arrays = archives.label_arrays("nodes", labels)
    assert not any(array.dtype.hasobject for array in arrays.values())
    assert repr(archives.gathered_labels("nodes", arrays).tolist()) == repr(labels)


def test_what_cannot_be_saved_is_refused_and_leaves_the_old_file(tmp_path):
    class Own(ContractionEstimator):
        pass

    path = tmp_path / "model.npz"
    path.write_text("old")
    odd = ic.load_model(VERSION1 / "HypergraphCommunities.npz")
    odd.nodes_[0] = frozenset()
    for model, message in [
        (HypergraphCommunities(), "not fitted"),
        (Own(), "not fitted"),
        (make_pipeline(CP()), "only the estimators"),
        (odd, "nodes_ of this HypergraphCommunities: a frozenset is not"),
    ]:
        with pytest.raises(ic.InvariantError, match=message):
            ic.save_model(model, path)
    with pytest.raises(ic.FileError, match="expected the path"):
        ic.save_model(path, odd)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "version 2.*Upgrade"),
        ({"format_version": None}, "not a saved result"),
        ({"format_version": "one"}, "damaged"),
        ({"model": "os.system"}, "which this release lacks"),
        ({"model": "Programs"}, "which this release lacks"),
        ({"model": "CP"}, "damaged"),
        ({"factors_2": None}, "lacks 'factors_2'"),
        ({"core": np.ones((2, 2))}, "core has shape"),
        ({"core": np.array([{}])}, "allow_pickle"),
        ({"core": None, "contents": "{}"}, "lacks 'core'"),
        ({"parameters": json.dumps({"__class__": 1})}, "damaged"),
    ],
)
def test_a_later_or_altered_file_is_refused(change, message, tmp_path):
    with np.load(VERSION1 / "Tucker.npz") as file:
        arrays = {name: each for name, each in (dict(file) | change).items() if each is not None}
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(ic.FileError, match=message):
        ic.load_model(tmp_path / "model.npz")


@settings(max_examples=60)
@given(place=st.integers(0, 10**6), bit=st.integers(0, 8))
def test_damage_is_refused_or_harmless(place, bit, tmp_path_factory):
    data, path = bytearray((VERSION1 / "CP.npz").read_bytes()), tmp_path_factory.getbasetemp() / "m"
    place %= len(data)
    data[place:] = b"" if bit == 8 else bytes([data[place] ^ 1 << bit]) + data[place + 1 :]
    path.write_bytes(data)
    try:
        loaded = ic.load_model(path)
    except ic.FileError:
        return
    np.testing.assert_equal(public(loaded), public(ic.load_model(VERSION1 / "CP.npz")))
