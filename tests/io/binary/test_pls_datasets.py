from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

import invariantc as ic
from tests.files import mat73, matlab_object, pls_fields, tensor

X = tensor()
REAL = Path(__file__).parents[4] / "shared" / "data" / "pls_dataset.mat"
WHO, NM = np.array(["Ann", "Bo", "Zoë B"]), np.array([250.0, 260, 270, 280])


@pytest.fixture(params=["v7", "struct", "v7.3"])
def load(request, tmp_path):
    path = tmp_path / "x.mat"

    def load(fields, variable=None):
        if request.param == "v7.3":
            path.unlink(missing_ok=True)
            mat73(path, {"D": fields})
            with h5py.File(path, "r+") as file:
                file["D"].attrs.update(MATLAB_class=np.bytes_("dataset"), MATLAB_object_decode=2)
        else:
            saved = fields if request.param == "struct" else matlab_object(fields, "dataset")
            scipy.io.savemat(path, {"D": saved}, do_compression=True)
        return ic.load(path, variable)

    return load


def _labels(found):
    return {name: labels.tolist() for name, labels in found.coords.items()}


def test_titles_labels_and_axis_scales_name_the_modes(load):
    fields = pls_fields(
        X, label={0: (WHO, "who")}, axisscale={1: (NM, "nm")}, title={1: ("Emission", "a title")}
    )
    found = load(fields)
    np.testing.assert_array_equal(found, X)
    assert found.dims == ("who", "Emission", "mode 2")
    assert _labels(found) == {"who": list(WHO), "Emission": list(NM)}
    assert found.reading == ("a PLS_Toolbox DataSet",)


def test_an_axis_scale_comes_before_labels_unless_it_only_counts(load):
    label = {0: (WHO, ""), 1: (np.array(list("abcd")), ""), 2: (WHO, "too few")}
    fields = pls_fields(X, label=label, axisscale={0: (np.arange(1.0, 4), ""), 1: (NM, "")})
    fields["label"] = np.stack([fields["label"], pls_fields(X, label={0: label[0]})["label"]], -1)
    found = load(fields)
    assert _labels(found) == {"mode 0": list(WHO), "mode 1": list(NM)}
    assert found.reading[1:] == (
        "not read along mode 0: further label, axisscale",
        "not read along mode 1: label",
        "not read along mode 2: label",
    )


@pytest.mark.parametrize("name", ["include", "includ"])
def test_what_was_excluded_is_dropped_and_told(load, name):
    include = {0: (np.float64([1, 3]), ""), 2: (np.float64([2, 4, 5]), "")}
    fields = pls_fields(X, label={0: (WHO, "who")}, include=include)
    fields[name] = fields.pop("include")
    found = load(fields)
    np.testing.assert_array_equal(found, X[[0, 2]][..., [1, 3, 4]])
    assert _labels(found) == {"who": ["Ann", "Zoë B"], "mode 2": [2, 4, 5]}
    assert "dropped 1 of 3 along who" in repr(found)
    np.testing.assert_array_equal(load(fields, "D.data"), X)


@pytest.mark.parametrize("positions", [[], [0, 1], [4], [1.5]])
def test_an_include_that_does_not_suit_the_data_is_an_error(load, positions):
    with pytest.raises(ic.FileError, match="from 1 to 3 of its mode 1"):
        load(pls_fields(X, include={0: (np.float64(positions), "")}))


def test_batches_are_refused(load):
    with pytest.raises(ic.FileError, match="DataSet of batches"):
        load(pls_fields(X[0]) | {"data": np.fromiter([X[0], X[1, 1:]], object)})


@pytest.mark.skipif(not REAL.exists(), reason="the data are not distributed with the project")
def test_a_dataset_that_matlab_saved():
    found, fields = ic.load(REAL), scipy.io.loadmat(REAL)["Y"][0, 0]
    np.testing.assert_array_equal(found.data, fields["data"], strict=True)
    assert list(_labels(found).values()) == [
        [f"{letter}{at + 1}" for at in range(size)] for letter, size in zip("CMT", (20, 11, 20))
    ]
    assert ic.detect(found).dims == ("mode 0", "mode 1", "mode 2")
