import numpy as np
import pytest
import xarray

import invariantc as ic
from tests.files import tensor

X = np.where(tensor() == 1, np.nan, tensor())
DAYS = np.array(["2020-02-28", "2020-02-29", "2020-03-01"], "datetime64[ns]")
PLACES = ["Oslo", "Zürich", "Rio", "=1+1"]

pytestmark = pytest.mark.filterwarnings("ignore:.*Zarr V3 specification")


@pytest.fixture(params=["classic.nc", "4.nc", "4.h5", "2.zarr", "3.zarr"])
def load(request, tmp_path):
    path = tmp_path / request.param

    def load(dataset, **encoding):
        if path.suffix == ".zarr":
            version = int(path.stem)
            dataset.to_zarr(path, zarr_format=version, encoding=encoding, consolidated=version == 2)
        else:
            form = "NETCDF4" if path.stem == "4" else "NETCDF3_CLASSIC"
            dataset.to_netcdf(path, format=form, engine="netcdf4", encoding=encoding)
        return ic.load(path)

    return load


def test_what_xarray_packs_and_labels_comes_back(load):
    dataset = xarray.Dataset(
        {"heat": (("day", "place", "depth"), X), "edges": (("place", "side"), np.ones((4, 2)))},
        {"day": DAYS, "place": PLACES, "slope": (("place", "depth"), np.ones((4, 5)))},
    )
    dataset["place"].attrs["bounds"] = "edges"
    packing = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 10.0, "_FillValue": -999}
    found = load(dataset, heat=packing)
    np.testing.assert_array_equal(found, X)
    assert (found.dims, list(found.coords)) == (("day", "place", "depth"), ["day", "place"])
    np.testing.assert_array_equal(found.coords["day"], DAYS)
    np.testing.assert_array_equal(found.coords["place"], np.array(PLACES), strict=True)


@pytest.mark.parametrize("fill", [-9999.9, 0.0, np.nan])
def test_a_float_fill_value_is_missing(load, fill, request):
    values = np.float32(X + 100)
    found = load(xarray.Dataset({"X": (("a", "b", "c"), values)}), X={"_FillValue": fill})
    if fill == 0 and "2.zarr" in request.node.name:  # which cannot be told from Zarr's default
        assert found.reading == ("the fill value 0 is read as zero",)
        values = np.nan_to_num(values)
    np.testing.assert_array_equal(np.asarray(found), values, strict=True)


def test_other_calendars_become_text_and_months_stay_numbers(load):
    coords = {
        "day": ("day", [58, 59], {"units": "days since 2001-01-01", "calendar": "360_day"}),
        "month": ("month", [0, 1, 2], {"units": "months since 2001-01-01"}),
    }
    found = load(xarray.Dataset({"X": (("day", "month"), np.arange(6).reshape(2, 3))}, coords))
    assert list(found.coords["day"]) == ["2001-02-29 00:00:00", "2001-02-30 00:00:00"]
    assert list(found.coords["month"]) == [0, 1, 2]
    np.testing.assert_array_equal(found, np.arange(6).reshape(2, 3))
