import pickle

import numpy as np
import pytest

import invariantc as ic
from invariantc.io.binary import numpy_files
from tests.files import saved, tensor

X = tensor()


@pytest.fixture(params=[0, 2**24], ids=["mapped", "read"])
def smallest_mapped(request, monkeypatch):
    monkeypatch.setattr(numpy_files, "_SMALLEST_MAPPED", request.param)
    return request.param


def test_npy_is_mapped_read_only(tmp_path):
    array = ic.load(saved(tmp_path, "x.npy", X))
    assert isinstance(array, np.memmap)
    assert not array.flags.writeable


def test_large_uncompressed_members_are_mapped(tmp_path, smallest_mapped):
    arrays = {"a": X, "longer name": np.asfortranarray(X.astype(">f4"))}
    np.savez(tmp_path / "x.npz", **arrays)
    for name, expected in arrays.items():
        array = ic.load(tmp_path / "x.npz", name)
        assert isinstance(array, np.memmap) == (smallest_mapped == 0)
        np.testing.assert_array_equal(array, expected)


@pytest.mark.usefixtures("smallest_mapped")
def test_a_changed_byte_fails_the_checksum(tmp_path):
    path = saved(tmp_path, "x.npz", np.tile(X, 100))
    damaged = bytearray(path.read_bytes())
    damaged[40_000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ic.FileError, match="CRC"):
        ic.load(path)


def test_objects_are_never_unpickled(tmp_path, monkeypatch):
    objects = np.array([[{}, 1], [2, 3]])
    np.savez(tmp_path / "both.npz", X=X, settings=objects)
    paths = [saved(tmp_path, name, objects) for name in ("x.npy", "x.npz")]
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    np.testing.assert_array_equal(ic.load(tmp_path / "both.npz"), X)
    for path in paths:
        with pytest.raises(ic.FileError, match="object"):
            ic.load(path)
