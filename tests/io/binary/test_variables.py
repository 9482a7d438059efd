import h5py
import numpy as np
import pytest
import scipy.io
import zarr

import invariantc as ic
from tests.files import mat73, tensor

X = tensor()


def _hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def _zarr(path, arrays):
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(name, data=np.asarray(array))


@pytest.fixture(params=["x.npz", "v5.mat", "v73.mat", "x.h5", "x.zarr"])
def save(request, tmp_path):
    writer = {
        "x.npz": lambda path, arrays: np.savez(path, **arrays),
        "v5.mat": scipy.io.savemat,
        "v73.mat": mat73,
        "x.h5": _hdf5,
        "x.zarr": _zarr,
    }[request.param]

    def save(**arrays):
        writer(tmp_path / request.param, arrays)
        return tmp_path / request.param

    return save


def test_several_arrays_are_listed_and_one_is_chosen(save):
    path = save(first=X, second=X[0], rate=50.0)
    with pytest.raises(
        ic.FileError, match=r"--variable.*\n  first  \(3, 4, 5\)\n  second  .4, 5.$"
    ):
        ic.load(path)
    np.testing.assert_array_equal(ic.load(path, "second"), X[0])
    assert np.ravel(ic.load(path, "rate")) == 50
    with pytest.raises(ic.FileError, match=r"(?s)no variable 'third'.*first.*second"):
        ic.load(path, "third")


def test_scalars_and_empty_arrays_beside_a_tensor_force_no_choice(save):
    path = save(rate=50.0, nothing=np.zeros((0, 0)), X=X)
    np.testing.assert_array_equal(ic.load(path), X)
    with pytest.raises(ic.FileError, match="is empty"):
        ic.load(path, "nothing")


@pytest.mark.parametrize("other", [X, np.argwhere(X)])
def test_a_vector_is_an_array_too(save, other):
    with pytest.raises(ic.FileError, match="several"):
        ic.load(save(other=other, values=X[X != 0]))


def test_a_complex_tensor_is_not_passed_over_for_a_real_matrix(save):
    with pytest.raises(ic.FileError, match=r"several"):
        ic.load(save(X=X + 1j, mask=X[0]))


def test_a_file_without_arrays_says_so(save):
    with pytest.raises(ic.FileError, match="holds no arrays"):
        ic.load(save())
