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
