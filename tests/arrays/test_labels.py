import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import sparse
import xarray as xr

import invariantc as ic
from invariantc.arrays.adapters.xarray_variables import UnreadArray
from invariantc.arrays.labels import unlabelled
from invariantc.errors import DataError

DIMS = ("site", "day", "band")


@pytest.fixture
def array(rng):
    return xr.DataArray(rng.standard_normal((3, 4, 5)), dims=DIMS, name="x")


def test_a_data_array_gives_the_array_that_it_holds(array):
    for held in array.T, array[::-1, 1:], array.expand_dims(run=2), array > 0:
        assert unlabelled(held) is held.data
    assert unlabelled(array) is unlabelled(array.variable) is array.data
    for held in array.chunk(2), array.copy(data=sparse.COO(array.data)):
        assert unlabelled(held) is held.data


def test_a_data_array_in_a_file_is_read_only_block_by_block(array, tmp_path):
    array.to_netcdf(tmp_path / "x.nc", encoding={"x": {"chunksizes": (1, 2, 5)}})
    with xr.open_dataarray(tmp_path / "x.nc") as opened:
        turned, expected = opened.transpose("band", "site", "day"), array.data.transpose(2, 0, 1)
        lazy, block = unlabelled(turned), np.s_[1:3, 0:2, 2:4]
        assert (lazy.shape, lazy.dtype, lazy.chunks) == ((5, 3, 4), np.float64, (5, 1, 2))
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(lazy))[block], expected[block])
        np.testing.assert_array_equal(lazy, expected)
        assert ic.evaluate(ic.melon(), opened) == pytest.approx(np.square(expected).sum())
        assert isinstance(unlabelled(opened), UnreadArray)
        assert isinstance(unlabelled(opened.load()), np.ndarray)


def test_a_variable_may_be_rearranged_after_it_was_opened(array, tmp_path):
    array = array.round(1)
    encoding = {"chunksizes": (1, 2, 5), "dtype": "int16", "scale_factor": 0.1, "_FillValue": -99}
    array.to_netcdf(tmp_path / "x.nc", encoding={"x": encoding})
    points = xr.DataArray([2, 0, 1], dims="point")
    with xr.open_dataarray(tmp_path / "x.nc") as opened:
        for change, chunks in [
            (lambda x: x.rename(site="a", day="b").T, (5, 2, 1)),
            (lambda x: x[::-1, [3, 0, -2], 1:].transpose("day", ...), (2, 1, 4)),
            (lambda x: x[1:2, 2].T, (5, 1)),
            (lambda x: x.T[1:, ::2], (4, 2, 1)),
            (lambda x: x.isel(site=points, day=points), (3, 5)),
        ]:
            lazy, expected = unlabelled(change(opened)), change(array).data
            assert lazy.chunks == chunks
            np.testing.assert_allclose(lazy, expected)
            np.testing.assert_allclose(lazy[1:3, 0:1], expected[1:3, :1])


@pytest.mark.parametrize("encoding", [{}, {"chunksizes": (10, 20, 20), "dtype": "f4"}])
def test_a_variable_is_read_within_the_limit_even_if_transposed(rng, tmp_path, encoding):
    values, limit = rng.integers(9, size=(60, 70, 80)) / 4, 10**6
    xr.DataArray(values, name="x").to_netcdf(tmp_path / "x.nc", encoding={"x": encoding})
    with xr.open_dataarray(tmp_path / "x.nc") as opened:
        for each in opened, opened.T, opened.drop_encoding():
            tracemalloc.start()
            value = ic.evaluate(ic.melon(), each, memory_limit=limit)
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert value == pytest.approx(np.square(values).sum())
            assert peak < limit


def test_a_dataset_is_taken_only_if_it_has_one_variable(array):
    assert unlabelled(array.to_dataset()) is array.data
    with pytest.raises(DataError, match=r"Dataset with the variables \['x', 'y'\]"):
        ic.evaluate(ic.melon(), xr.Dataset({"x": array, "y": array}))


def test_a_list_of_masked_slices_keeps_its_masks(array):
    slices = list(np.ma.masked_equal(array.data, array.data[1, 2, 3]))
    for listed in slices, list(map(list, slices)):
        with pytest.raises(DataError, match=r"missing entry \(NaN\) at \(1, 2, 3\)"):
            ic.evaluate(ic.melon(), listed)


def test_a_list_of_data_arrays_must_line_up(array):
    square = array[0, :, :4].assign_coords(day=[4, 3, 2, 1])
    assert ic.evaluate(ic.melon(), [square] * 2) == pytest.approx(2 * np.square(square.data).sum())
    for other in square.T, square.sortby("day"):
        with pytest.raises(DataError, match="members of the tensor do not line up"):
            ic.evaluate(ic.melon(), [square, other])


def test_a_fill_value_that_is_neither_zero_nor_nan_is_refused(array):
    with pytest.raises(DataError, match=r"the fill value is 1\.0\. Call todense"):
        ic.evaluate(ic.melon(), sparse.COO.from_numpy(array.data, fill_value=1))


def test_plain_arrays_import_neither_xarray_nor_pytorch():
    code = "import invariantc as ic, sys; ic.evaluate(ic.melon(), [[[1]]]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"xarray", "torch"}.isdisjoint(modules)
