import pickle
import subprocess
import sys

import numpy as np
import pytest
import sparse
import xarray as xr

import invariantc as ic
from invariantc.errors import DataError
from invariantc.runtime.labels import UnreadArray, unlabelled

DIMS = ("site", "day", "band")


@pytest.fixture
def array(rng):
    return xr.DataArray(rng.standard_normal((3, 4, 5)), dims=DIMS, name="x")


def test_a_data_array_gives_the_array_that_it_holds(array):
    assert unlabelled(array) is array.data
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


def test_a_dataset_is_taken_only_if_it_has_one_variable(array):
    assert unlabelled(array.to_dataset()) is array.data
    with pytest.raises(DataError, match=r"Dataset with the variables \['x', 'y'\]"):
        ic.evaluate(ic.melon(), xr.Dataset({"x": array, "y": array}))


def test_a_list_of_masked_slices_keeps_its_masks(array):
    slices = list(np.ma.masked_equal(array.data, array.data[1, 2, 3]))
    with pytest.raises(DataError, match=r"missing entry \(NaN\) at \(1, 2, 3\)"):
        ic.evaluate(ic.melon(), slices)


def test_a_fill_value_that_is_neither_zero_nor_nan_is_refused(array):
    with pytest.raises(DataError, match=r"the fill value is 1\.0\. Call todense"):
        ic.evaluate(ic.melon(), sparse.COO.from_numpy(array.data, fill_value=1))


def test_plain_arrays_do_not_import_xarray():
    code = "import sys, invariantc.runtime.labels as m; m.unlabelled([1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"xarray" not in modules.split()
