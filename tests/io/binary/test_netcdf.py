import shutil
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from tests.files import DIMS, netcdf, tensor

X = tensor()
CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@settings(max_examples=40)
@given(
    form=st.sampled_from(CLASSIC),
    records=st.integers(1, 3),
    variables=st.lists(
        st.tuples(st.sampled_from(["i1", "i2", "f4", "f8"]), st.booleans(), st.integers(1, 5)),
        min_size=1,
        max_size=3,
    ),
)
def test_a_classic_file_is_refused_exactly_when_an_entry_is_cut(
    tmp_path_factory, form, records, variables
):
    path = tmp_path_factory.mktemp("classic") / "x.nc"
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.title = "odd" * records
        file.createDimension("time", None)
        for at, (dtype, grows, size) in enumerate(variables):
            file.createDimension(f"d{at}", size)
            variable = file.createVariable(f"v{at}", dtype, ["time"] * grows + [f"d{at}"])
            variable.notes = np.arange(size, dtype="i2")
            entry = np.frombuffer(b"Z" * 8, dtype)[0]
            variable[:] = np.full([records] * grows + [size], entry)
    whole = path.read_bytes()
    end = whole.rindex(b"Z") + 1
    path.write_bytes(whole[:end])
    assert ic.load(path, "v0").shape[-1] == variables[0][2]
    path.write_bytes(whole[: end - 1])
    with pytest.raises(ic.FileError, match="header describes"):
        ic.load(path, "v0")


@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("f4", {}),
        ("f4", {"add_offset": 1e9}),
        ("i4", {"missing_value": np.int32([7, 9])}),
        ("f8", {"valid_range": [3.0, 50.0]}),
        ("i2", {"scale_factor": 0.25, "add_offset": 100.0, "valid_min": np.int16(-5)}),
        ("i1", {"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": 0.5}),
    ],
)
def test_decoding_agrees_with_the_library(tmp_path, dtype, attributes):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        for name, size in zip(DIMS, X.shape):
            file.createDimension(name, size)
        variable = file.createVariable("X", dtype, DIMS, fill_value=attributes.get("_FillValue"))
        variable.setncatts({k: v for k, v in attributes.items() if k != "_FillValue"})
        variable.set_auto_maskandscale(False)
        variable[:2] = 4 * X[:2]  # the last slab is never written
    with netCDF4.Dataset(tmp_path / "x.nc") as file:
        expected = file["X"][:].astype(float).filled(np.nan)
    found = ic.load(tmp_path / "x.nc")
    assert np.isnan(found[2]).all()
    assert found.dtype == found[0].dtype
    np.testing.assert_array_equal(found, expected)


def test_the_largest_byte_is_a_number(tmp_path):
    netcdf(tmp_path / "x.nc", np.full((2, 3), 255, "u1"))
    np.testing.assert_array_equal(ic.load(tmp_path / "x.nc"), 255)


BESIDE_OTHER_HANDLES = """
import gc, pickle, sys
from concurrent.futures import ThreadPoolExecutor
import netCDF4, numpy as np, xarray, invariantc as ic

path = sys.argv[1]
with netCDF4.Dataset(path) as file:
    expected = {name: np.square(file[name][:]).sum() for name in "XY"}

def used(name):
    tensor = ic.load(path, name)
    assert list(tensor.coords["site"]) == ["Oslo", "Lima"]
    for each in tensor, pickle.loads(pickle.dumps(tensor)):
        assert np.isclose(ic.evaluate(ic.melon(), each), expected[name])
    return tensor

kept = [used(name) for name in "XYX"]
for _ in range(2):  # the user's handles come and go beside these
    xarray.load_dataset(path)
own = netCDF4.Dataset(path)
kept.clear()
gc.collect()
lazy = xarray.open_dataset(path)
with ThreadPoolExecutor(4) as pool:
    kept = list(pool.map(used, "XY" * 8))
assert list(own["site"][:]) == ["Oslo", "Lima"]
assert np.isclose(ic.evaluate(ic.melon(), lazy["X"]), expected["X"])
lazy.close()  # after which the library crashes if it opens the path again
used("Y")
"""
WITH_TEXT = Path(__file__).with_name("two_variables_text_coordinate.nc")


def test_a_file_with_strings_is_opened_many_times_beside_other_handles():
    subprocess.run([sys.executable, "-c", BESIDE_OTHER_HANDLES, WITH_TEXT], check=True)


def test_a_file_with_strings_is_not_read_while_or_after_it_is_written(tmp_path):
    path = shutil.copy(WITH_TEXT, tmp_path)
    tensor = ic.load(path, "X")
    assert np.isfinite(tensor[0]).all()
    with netCDF4.Dataset(path, "a") as file:
        file["X"][0] = 7
        with pytest.raises(ic.FileError, match="open for writing"):
            ic.load(path, "X")
    with pytest.raises(ic.FileError, match="has changed"):
        tensor[0]
    np.testing.assert_array_equal(ic.load(path, "X")[0], 7)


def test_a_file_of_numbers_is_read_beside_its_writer(tmp_path):
    netcdf(tmp_path / "x.nc", X)
    with netCDF4.Dataset(tmp_path / "x.nc", "a") as file:
        file["X"][:] = -X
        np.testing.assert_array_equal(ic.load(tmp_path / "x.nc"), -X)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("dtype", ["i2", "i4"])
def test_unsigned_entries_that_were_never_written_are_missing(tmp_path, form, dtype):
    with netCDF4.Dataset(tmp_path / "x.nc", "w", format=form) as file:
        variable = file.createVariable("X", dtype, [file.createDimension("node", 4)])
        variable.set_auto_maskandscale(False)
        variable._Unsigned, variable[:3] = "true", [0, 5, -1]
    top = np.iinfo(dtype.replace("i", "u")).max
    np.testing.assert_array_equal(ic.load(tmp_path / "x.nc"), [0, 5, top, np.nan])


def test_a_group_sees_the_coordinates_above_it(tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("node", 3)
        file.createVariable("node", str, ["node"])[:] = np.array(["a", "b", "c"], object)
        group = file.createGroup("run")
        group.createDimension("layer", 5)
        big = group.createVariable("X", ">f8", ["node", "node", "layer"], endian="big")
        big[:] = X[:, :3]
    loaded = [ic.load(tmp_path / "x.nc", "/run/X")]
    for _ in range(3):  # while it is open already
        np.testing.assert_array_equal(loaded[-1], X[:, :3])
        loaded.append(ic.load(tmp_path / "x.nc"))
    assert loaded[-1].dims == ("node 0", "node 1", "layer")
    assert [list(labels) for labels in loaded[-1].coords.values()] == [["a", "b", "c"]] * 2
