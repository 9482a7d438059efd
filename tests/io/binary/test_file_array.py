import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, basic_indices

import invariantc as ic
from invariantc.arrays.conversion import as_tensor
from invariantc.arrays.dense import Dense
from invariantc.arrays.labels import unlabelled
from tests.files import saved, tensor

X = tensor()
LAZY = ["chunked73.mat", "x.h5", "chunked.nc", "classic.nc", "sharded.zarr"]


@pytest.fixture(scope="module", params=LAZY)
def array(request, tmp_path_factory):
    return unlabelled(ic.load(saved(tmp_path_factory.mktemp("lazy"), request.param, X)))


@given(index=basic_indices(X.shape))
def test_basic_indices_mean_what_they_do_in_numpy(array, index):
    np.testing.assert_array_equal(array[index], X[index], strict=True)


@settings(max_examples=40)
@given(data=st.data(), mode=st.integers(0, 2), least=st.sampled_from([1, 2**12]))
def test_so_does_an_array_or_a_mask_in_one_mode(array, data, mode, least):
    index = [data.draw(st.integers(-size, size - 1) | st.slices(size)) for size in X.shape]
    size = X.shape[mode]
    index[mode] = data.draw(
        st.lists(st.integers(-size, size - 1), max_size=6)
        | arrays(bool, size)
        | arrays(np.uint8, (2, 2), elements=st.integers(0, size - 1))
    )
    index.insert(data.draw(st.integers(0, 3)), ...)
    with patch("invariantc.io.binary.file_array._LEAST_READ", least):
        np.testing.assert_array_equal(array[tuple(index)], X[tuple(index)], strict=True)


def test_listed_rows_alone_are_read_and_each_chunk_once(tmp_path):
    stored = zarr.create_array(tmp_path / "x.zarr", shape=(10**9, 50), chunks=(100, 50), dtype="f8")
    stored[-1], stored[7] = 1, 2
    array = ic.load(tmp_path / "x.zarr")
    with patch.object(ic.FileArray, "_read", autospec=True) as read:
        read.side_effect = lambda _, cuts: stored[tuple(cuts)]
        assert array[[-1, 7, 3, 7], ...][:, 0].tolist() == [1, 2, 0, 2]
    rows = [call.args[1][0] for call in read.call_args_list]
    assert rows == [slice(3, 8, 1), slice(10**9 - 1, 10**9, 1)]


def test_other_indices_are_refused(array):
    for index in (([0, 1], [0, 1]), [0.5], X > 0, None, True, 0.5, (..., ...)):
        with pytest.raises(ic.InvariantError, match="integers and slices"):
            array[index]
    for index in (3, (0, 0, 0, 0), [0, 3], [-4], [True, False]):
        with pytest.raises(IndexError):
            array[index]


def test_threads_read_at_once(array):
    copy = pickle.loads(pickle.dumps(array))
    with ThreadPoolExecutor(4) as pool:
        slabs = list(pool.map(lambda k: copy[..., k % 5], range(40)))
    np.testing.assert_array_equal(np.stack(slabs, -1), np.tile(X, 8))


@pytest.mark.parametrize(
    ("name", "chunks", "order"),
    [
        ("x.h5", None, "C"),
        ("chunked.hdf5", (2, 3, 2), "C"),
        ("v73.mat", None, "F"),
        ("chunked73.mat", (3, 4, 1), "F"),
        ("classic.nc", None, "C"),
        ("x.nc", None, "C"),
        ("chunked.nc", (2, 3, 2), "C"),
        ("v2.zarr", (2, 3, 2), "C"),
        ("sharded.zarr", (2, 3, 2), "C"),
    ],
)
def test_the_layout_is_that_of_the_file(tmp_path, name, chunks, order):
    array = unlabelled(ic.load(saved(tmp_path, name, X)))
    assert isinstance(array, ic.FileArray)
    assert (array.chunks, array.order) == (chunks, order)


def test_a_pickle_holds_no_entries_and_works_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = ic.load(saved(tmp_path, "x.h5", np.ones((20, 30, 40))).name)
    assert array[0, 0, 0] == 1
    pickled = pickle.dumps(array)
    monkeypatch.chdir(tmp_path.parent)
    assert len(pickled) < 1000
    assert pickle.loads(pickled)[...].sum() == 24_000


@pytest.mark.parametrize("name", ["x.h5", "classic.nc", "v3.zarr"])
def test_a_file_that_shrinks_or_goes_while_open_gives_no_zeros(tmp_path, name):
    path = saved(tmp_path, name, X)
    array = ic.load(path)
    assert array[0, 0, 0] == X[0, 0, 0]
    if path.is_dir():
        shutil.rmtree(path)
    else:
        os.truncate(path, path.stat().st_size - 100)
    with pytest.raises(ic.FileError, match=name):
        array[...]


def test_a_file_that_was_replaced_is_noticed(tmp_path):
    array = ic.load(saved(tmp_path, "x.h5", X))
    saved(tmp_path, "x.h5", np.ones((5, 5, 5)))
    with pytest.raises(ic.FileError, match="has changed"):
        array[0]


@pytest.mark.parametrize("name", ["x.h5", "x.nc"])
def test_a_dropped_array_closes_its_file(tmp_path, name):
    assert ic.load(saved(tmp_path, name, X))[1, 1, 1] == X[1, 1, 1]
    np.testing.assert_array_equal(ic.load(saved(tmp_path, name, -X)), -X)


def test_a_vast_array_is_sliced_but_never_read_whole(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", shape=(10**5,) * 3, chunks=(9, 9, 9), dtype="f8")
    array = ic.load(tmp_path / "x.zarr")
    assert array[-1, -2:, 5].tolist() == [0, 0]
    with pytest.raises(ic.LimitError, match="slicing"):
        np.asarray(array)


@pytest.mark.parametrize("name", ["x.h5", "x.mat"])
@pytest.mark.parametrize("kind", ["<f8", ">i2", "unwritten", "chunked", "twelve bits"])
def test_programs_read_a_mapped_dataset_as_the_library_does(name, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("invariantc.io.binary.file_array._WORTH_MAPPING", 0)
    values = np.arange(-30, 30).reshape(3, 4, 5)
    with h5py.File(tmp_path / name, "w", userblock_size=512) as file:
        if kind == "twelve bits":
            stored = h5py.h5t.STD_I16LE.copy()
            stored.set_precision(12)
            h5py.h5d.create(file.id, b"X", stored, h5py.h5s.create_simple(values.shape))
        else:
            dtype, chunks = kind if kind[0] in "<>" else "f8", kind == "chunked" or None
            file.create_dataset("X", values.shape, dtype, chunks=chunks, fillvalue=7)
        if kind != "unwritten":
            file["X"][...] = values
        if name == "x.mat":
            file["X"].attrs["MATLAB_class"] = np.bytes_("double")
    array, cut = ic.load(tmp_path / name), ic.melon().cut("a")
    assert isinstance(as_tensor(array), Dense) == (kind[0] in "<>")
    np.testing.assert_array_equal(ic.evaluate(cut, array), ic.evaluate(cut, np.asarray(array)))
