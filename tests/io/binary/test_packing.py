"""The conventions for packed and missing numbers, in each format that carries them."""

import h5py
import netCDF4
import numpy as np
import pytest
import zarr

import invariantc as ic

NAN = np.nan
BYTES, SHORTS = np.int8([0, 100, -128, -56, -1]), np.int16([-2000, -1, 0, 1000, 1001])
HUNDREDTHS = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}


def netcdf(path, stored, attributes):
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        variable = file.createVariable("X", stored.dtype, [file.createDimension("at", len(stored))])
        variable.set_auto_maskandscale(False)
        variable.setncatts(attributes)
        variable[:] = stored


def hdf5(path, stored, attributes):
    with h5py.File(path, "w") as file:
        file["X"] = stored.astype(stored.dtype.newbyteorder(">"))
        fixed = {k: np.bytes_(v) if isinstance(v, str) else v for k, v in attributes.items()}
        file["X"].attrs.update(fixed)


def store(path, stored, attributes):
    plain = {name: np.asarray(value).tolist() for name, value in attributes.items()}
    zarr.create_array(path, data=stored, attributes=plain)


@pytest.mark.parametrize(("name", "write"), [("x.nc", netcdf), ("x.h5", hdf5), ("x.zarr", store)])
@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (BYTES, {"valid_range": np.int16([0, 255])}, [0, 100, 128, 200, 255]),
        (BYTES, {"valid_range": np.int8([0, -2])}, [0, 100, 128, 200, NAN]),
        (BYTES, {"valid_min": np.int16(1), "valid_max": np.int16(200)}, [NAN, 100, 128, 200, NAN]),
        (
            BYTES,
            {"valid_max": np.int16(255), "missing_value": np.int8(-1)},
            [0, 100, 128, 200, NAN],
        ),
        (BYTES, {"valid_range": np.int16([0, 255]), "scale_factor": 2.0}, [0, 200, 256, 400, 510]),
        (BYTES, {"valid_range": np.int16([0, 127])}, [0, 100, NAN, NAN, NAN]),
        (BYTES, {"valid_range": np.int16([-100, 255])}, [0, 100, NAN, -56, -1]),
        (BYTES, {"valid_max": np.int8(-2)}, [NAN, NAN, -128, -56, NAN]),
        (BYTES, {"valid_max": np.int16(255), "_Unsigned": "false"}, BYTES),
        (BYTES, {"valid_range": np.int16([-1, 300]), "_Unsigned": "True"}, BYTES.view("u1")),
        (SHORTS, {"valid_range": np.int32([0, 65534])}, [63536, NAN, 0, 1000, 1001]),
        (SHORTS, {"missing_value": "-1"}, [-2000, NAN, 0, 1000, 1001]),
        # Floats that are values, with an entry on each bound.
        (
            SHORTS,
            {"valid_range": np.float32([273.14, 283.15]), **HUNDREDTHS},
            [NAN, 273.14, 273.15, 283.15, NAN],
        ),
        (SHORTS, {"valid_range": [0.0, 500.0], "scale_factor": 0.5}, [NAN, NAN, 0, 500, NAN]),
        (SHORTS, {"valid_min": -500.0, "scale_factor": -0.5}, [1000, 0.5, 0, -500, NAN]),
        # Floats that only stored numbers come near.
        (
            SHORTS,
            {"valid_range": [-1.0, 1000.0], "scale_factor": 0.001},
            [NAN, -0.001, 0, 1, NAN],
        ),
    ],
)
def test_entries_mean_what_the_attributes_say(tmp_path, name, write, stored, attributes, expected):
    write(tmp_path / name, stored, attributes)
    np.testing.assert_allclose(np.asarray(ic.load(tmp_path / name)), expected, rtol=1e-6)


def test_the_type_of_a_range_tells_its_unit_where_both_are_possible(tmp_path):
    for dtype, expected, reading in [
        ("f4", [NAN, NAN, 0, 500, 500.5], ("the valid range is in unpacked units",)),
        ("f8", [NAN, NAN, 0, 500, NAN], ()),
    ]:
        attributes = {"scale_factor": np.float32(0.5), "valid_range": np.array([0, 1000], dtype)}
        netcdf(tmp_path / f"{dtype}.nc", SHORTS, attributes)
        np.testing.assert_array_equal(found := ic.load(tmp_path / f"{dtype}.nc"), expected)
        assert found.reading == reading


def test_a_coordinate_is_unsigned_too_and_stays_whole(tmp_path):
    netcdf(path := tmp_path / "x.nc", BYTES, {})
    with netCDF4.Dataset(path, "a") as file:
        coordinate = file.createVariable("at", "i1", ["at"])
        coordinate[:] = BYTES
        coordinate.setncattr("valid_max", np.int16(255))
    np.testing.assert_array_equal(ic.load(path).coords["at"], BYTES.view("u1"), strict=True)
