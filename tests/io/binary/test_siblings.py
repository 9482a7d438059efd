"""A variable that cannot be read is refused alone."""

import zipfile

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray

import invariantc as ic
from tests.files import DIMS, mat73, netcdf, npz, tensor

X = tensor()


def _overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


def archive(path):
    npz(path, X)
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("bad.npy", b"\x93NUMPY\1\0\4\0{{{{")


def mat5(path):
    scipy.io.savemat(path, {"bad": {"Y": X}, "X": X})
    _overwrite(path, path.read_bytes().index(X.tobytes("F")) - 8, b"\0")


def mat7(path):
    scipy.io.savemat(path, {"bad": np.tile(X, 100), "X": X}, do_compression=True)
    _overwrite(path, 132 + int.from_bytes(path.read_bytes()[132:136], "little"), b"sum!")


def matlab_hdf5(path):
    mat73(path, {"bad": {}, "X": X})
    with h5py.File(path, "r+") as file:
        file["bad"].attrs["MATLAB_sparse"] = 4


def hdf5_type(path):
    with h5py.File(path, "w") as file:
        file["X"] = X
        h5py.h5d.create(file.id, b"bad", h5py.h5t.UNIX_D32LE, h5py.h5s.create_simple((3, 4)))


def hdf5_header(path):
    with h5py.File(path, "w") as file:
        file.update(bad=X, X=X)
        at = h5py.h5o.get_info(file["bad"].id).addr
    _overwrite(path, at, b"damage")


def attribute(path):
    netcdf(path, X)
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("bad", "i2", DIMS).scale_factor = "see the manual"


def store(path):
    xarray.Dataset({"X": (DIMS, X), "bad": (DIMS, X)}).to_zarr(path, consolidated=False)
    (path / "bad/zarr.json").write_text("{")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.npz", archive),
        ("x.mat", mat5),
        ("x.mat", mat7),
        ("x.mat", matlab_hdf5),
        ("x.h5", hdf5_type),
        ("x.h5", hdf5_header),
        ("x.nc", attribute),
        ("x.zarr", store),
    ],
)
def test_the_others_are_read_by_name(tmp_path, name, write):
    write(path := tmp_path / name)
    np.testing.assert_array_equal(ic.load(path, "X"), X)
    with pytest.raises(ic.FileError, match="not a complete"):
        ic.load(path, "bad")
    with pytest.raises(ic.FileError, match=r"(?s)several.*bad"):  # it may be the one that is meant
        ic.load(path)


@pytest.mark.parametrize("damaged", ["row/zarr.json", "row/c/0"])
def test_an_unreadable_coordinate_costs_only_its_labels(tmp_path, damaged):
    dataset = xarray.Dataset({"X": (DIMS, X)}, {"row": [5, 6, 7], "column": [1, 2, 3, 4]})
    dataset.to_zarr(path := tmp_path / "x.zarr", consolidated=False)
    (path / damaged).write_text("{")
    np.testing.assert_array_equal(found := ic.load(path), X)
    assert list(found.coords) == ["column"]
    assert "row has no labels" in repr(found)


def test_an_attribute_of_a_type_that_the_library_lacks_is_passed_over(tmp_path):
    netcdf(path := tmp_path / "x.nc", X)
    with h5py.File(path, "r+") as file:
        file["X"].attrs["blob"] = file.attrs["blob"] = np.void(b"1234")
    np.testing.assert_array_equal(ic.load(path), X)
