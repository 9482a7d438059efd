import h5py
import numpy as np
import pytest

import invariantc as ic
from tests.files import tensor

X = tensor()


def plain(path, values):
    with h5py.File(path, "w") as file:
        file["X"] = values
    return path


def virtual(path, source, name="X", by_slab=False):
    layout, whole = h5py.VirtualLayout(X.shape, X.dtype), h5py.VirtualSource(source, name, X.shape)
    for part in range(len(X)) if by_slab else [...]:
        layout[part] = whole[part] if by_slab else whole
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("X", layout)
    return path


@pytest.fixture(params=[False, True], ids=["whole", "by slab"])
def chain(request, tmp_path):
    """The top of three virtual datasets, and the file at their bottom."""
    (tmp_path / "raw").mkdir()
    bottom = plain(tmp_path / "raw/0.h5", X)
    for name, source in ("raw/1.h5", "0.h5"), ("2.h5", "raw/1.h5"), ("3.h5", "2.h5"):
        virtual(tmp_path / name, source, by_slab=request.param)
    np.testing.assert_array_equal(ic.load(tmp_path / "3.h5"), X)
    return tmp_path / "3.h5", bottom


def test_a_source_at_any_depth_must_be_there(chain):
    top, bottom = chain
    with h5py.File(bottom, "r+") as file:
        file.move("X", "Y")
    with pytest.raises(ic.FileError, match=r"0\.h5, which that file lacks"):
        ic.load(top)
    bottom.unlink()
    with pytest.raises(ic.FileError, match=r"cannot read .*0\.h5"):
        ic.load(top)


@pytest.mark.parametrize("short", [X[:2], X[..., :4], X[0]])
def test_a_source_must_be_large_enough(chain, short):
    plain(chain[1], short)
    with pytest.raises(ic.FileError, match="too small"):
        ic.load(chain[0])


def test_a_source_that_goes_between_reads_gives_no_zeros(tmp_path):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    for at, slab in enumerate(X):
        layout[at] = h5py.VirtualSource(plain(tmp_path / f"{at}.h5", slab).name, "X", slab.shape)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
    array = ic.load(tmp_path / "all.h5")
    np.testing.assert_array_equal(array[0], X[0])
    (tmp_path / "2.h5").unlink()
    with pytest.raises(ic.FileError, match=r"2\.h5 has changed"):
        array[2]


def test_cycles_are_refused(tmp_path):
    virtual(tmp_path / "a.h5", "b.h5")
    for path in virtual(tmp_path / "b.h5", "a.h5"), virtual(tmp_path / "own.h5", "."):
        with pytest.raises(ic.FileError, match="built on itself"):
            ic.load(path)


@pytest.mark.parametrize("steps", [3, 2])
def test_sources_that_grow_must_have_grown_alike(tmp_path, steps):
    layout, end = h5py.VirtualLayout(X.shape, X.dtype, (None, 4, 5)), h5py.h5s.UNLIMITED
    for at in range(4):
        path = plain(tmp_path / f"{at}.h5", X[: 3 if at else steps, at])
        layout[:end, at] = h5py.VirtualSource(path.name, "X", (3, 5), maxshape=(None, 5))[:end]
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
    if steps == 3:
        np.testing.assert_array_equal(ic.load(tmp_path / "all.h5"), X)
    else:
        with pytest.raises(ic.FileError, match="too small"):
            ic.load(tmp_path / "all.h5")
