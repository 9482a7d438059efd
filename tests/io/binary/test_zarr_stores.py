import json
import os

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec, BytesCodec, ShardingCodec

import invariantc as ic
from tests.files import DIMS, tensor, zarr_array, zarr_group

X = tensor()


def _sharded(**options):
    codec = ShardingCodec(chunk_shape=(1, 4, 5), codecs=[BytesCodec(), BloscCodec()], **options)
    return {"serializer": codec, "compressors": None}


@pytest.mark.parametrize(
    "options",
    [
        {"version": 2, "compressors": numcodecs.Blosc()},
        {"version": 2, "compressors": None},
        {"compressors": BloscCodec()},
        {"compressors": None},
        {},
        _sharded(),
        _sharded(index_location="start"),
        _sharded(index_codecs=[BytesCodec()]),
    ],
)
def test_a_truncated_chunk_is_an_error(tmp_path, options):
    path = tmp_path / "x.zarr"
    zarr_array(path, X, chunks=X.shape, **options)
    array = ic.load(path)
    np.testing.assert_array_equal(array, X)
    np.testing.assert_array_equal(array[2], X[2])
    chunk = path / ("0.0.0" if "version" in options else "c/0/0/0")
    size = chunk.stat().st_size
    for length in (size - 1, size - 16, size // 2, 52, 10, 0):
        os.truncate(chunk, length)
        for index in (..., 2):
            with pytest.raises(ic.FileError, match=r"x\.zarr"):
                array[index]


@pytest.mark.parametrize(
    "change",
    [
        {"filters": [{"id": "pickle"}]},
        {"compressor": {"id": "pickle"}},
        {"filters": [{"id": "pickle"}], "dtype": "|O", "fill_value": None},
    ],
)
def test_a_pickle_codec_is_never_run(tmp_path, monkeypatch, change):
    path = tmp_path / "x.zarr"
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("X", data=X, attributes={"_ARRAY_DIMENSIONS": DIMS})
    group.create_array("row", data=np.arange(3), attributes={"_ARRAY_DIMENSIONS": ["row"]})
    loaded_before = ic.load(path, "row")
    metadata = path / "row" / ".zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    monkeypatch.setattr(numcodecs.Pickle, "__init__", lambda *_: pytest.fail("made the codec"))
    np.testing.assert_array_equal(ic.load(path), X)
    for arguments in ((path, "row"), (path / "row",)):
        with pytest.raises(ic.FileError, match="codec 'pickle'"):
            ic.load(*arguments)
    with pytest.raises(ic.FileError, match="has changed"):
        loaded_before[:]


def test_a_store_is_reached_with_a_slash_or_from_within(tmp_path):
    zarr_group(tmp_path / "store", X)
    for arguments in (["store/"], ["store/runs"], ["store/runs/X/"], ["store", "/runs/X"]):
        np.testing.assert_array_equal(ic.load(f"{tmp_path}/{arguments[0]}", *arguments[1:]), X)


@pytest.mark.parametrize(
    "options",
    [{"dimension_names": DIMS}, {"version": 2, "attributes": {"_ARRAY_DIMENSIONS": DIMS}}],
)
def test_a_lone_array_has_names_and_keeps_its_zeros(tmp_path, options):
    zarr_array(tmp_path / "x.zarr", X, fill_value=0, **options)
    found = ic.load(tmp_path / "x.zarr")
    assert found.dims == DIMS
    np.testing.assert_array_equal(found, X)


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_a_consolidated_store_keeps_its_zeros_unless_it_is_packed(tmp_path, dtype):
    counts = np.maximum(4 * X, 0).astype(dtype)
    counts[0] = 0
    group = zarr.open_group(path := tmp_path / "x.zarr", mode="w", zarr_format=2)
    for name, more in ("X", {}), ("packed", {"scale_factor": 0.5}):
        attributes = {"_ARRAY_DIMENSIONS": DIMS, **more}
        group.create_array(name, data=counts, chunks=(1, 4, 5), fill_value=0, attributes=attributes)
    zarr.consolidate_metadata(path)
    for found in ic.load(path, "X"), ic.load(path / "X"):
        np.testing.assert_array_equal(np.asarray(found), counts, strict=True)
    np.testing.assert_array_equal(ic.load(path, "packed"), np.where(counts, counts / 2, np.nan))


def test_links_back_to_a_group_are_followed_once(tmp_path):
    zarr_group(path := tmp_path / "x.zarr", X)
    for name in "ab":
        (path / "runs" / name).symlink_to(path)
    np.testing.assert_array_equal(ic.load(path), X)


def test_damaged_metadata_are_an_error(tmp_path):
    zarr_group(tmp_path / "x.zarr", X)
    os.truncate(tmp_path / "x.zarr/runs/X/zarr.json", 40)
    with pytest.raises(ic.FileError, match="not a complete Zarr store"):
        ic.load(tmp_path / "x.zarr")
