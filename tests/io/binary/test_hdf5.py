import h5py
import numpy as np
import pytest

import invariantc as ic
from tests.files import hdf5, tensor

X = tensor()


@pytest.fixture
def path(tmp_path):
    hdf5(tmp_path / "x.h5", X)
    return tmp_path / "x.h5"


def test_labels_and_scales_name_the_modes(path):
    with h5py.File(path, "r+") as file:
        file.update({"axes/who": ["Ann", "Bo", "Zoë"], "axes/hz": np.arange(5.0), "map": X[0]})
        for name in ("axes/who", "axes/hz", "map"):
            file[name].make_scale()
        dims = file["runs/X"].dims
        dims[0].label = "subject"
        dims[0].attach_scale(file["axes/who"])
        dims[2].attach_scale(file["axes/hz"])
    found = ic.load(path)
    assert found.dims == ("subject", "mode 1", "hz")
    assert {name: list(labels) for name, labels in found.coords.items()} == {
        "subject": ["Ann", "Bo", "Zoë"],
        "hz": [0, 1, 2, 3, 4],
    }
    np.testing.assert_array_equal(ic.load(path, "/runs/X"), X)


def test_links_to_a_dataset_are_no_further_candidates(path):
    with h5py.File(path, "r+") as file:
        file.update(alias=h5py.SoftLink("/runs/X"), broken=h5py.SoftLink("/gone"))
        file.update({"twin": file["runs/X"], "runs/loop": file, "null": h5py.Empty("f8")})
    for name in (None, "alias", "twin"):
        np.testing.assert_array_equal(ic.load(path, name), X)


def test_packing_counts_only_beside_other_attributes_of_its_convention(path):
    with h5py.File(path, "r+") as file:
        file["runs/X"].attrs["scale_factor"] = 2
    np.testing.assert_array_equal(ic.load(path), X)
    with h5py.File(path, "r+") as file:
        file["runs/X"].attrs["_FillValue"] = -3.0
    np.testing.assert_array_equal(ic.load(path), np.where(X == -3, np.nan, 2 * X))


def test_a_virtual_dataset_needs_its_sources(path):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource(path.name, "runs/X", X.shape)
    with h5py.File(path.with_name("all.h5"), "w") as file:
        file.create_virtual_dataset("X", layout)
    np.testing.assert_array_equal(ic.load(path.with_name("all.h5")), X)
    path.unlink()
    with pytest.raises(ic.FileError, match=r"cannot read .*x\.h5"):
        ic.load(path.with_name("all.h5"))


def test_other_files_are_not_followed(path):
    path.with_name("raw").write_bytes(X.tobytes()[:100])
    with h5py.File(path.with_name("outer.h5"), "w") as file:
        file.create_dataset("raw", X.shape, X.dtype, external=str(path.with_name("raw")))
        file["link"] = h5py.ExternalLink(path.name, "runs/X")
    for name, message in (("raw", "in another file"), ("link", "link into 'x.h5'")):
        with pytest.raises(ic.FileError, match=message):
            ic.load(path.with_name("outer.h5"), name)


def test_a_damaged_chunk_is_an_error_when_it_is_read(path):
    hdf5(path, X, chunks=(1, 4, 5), compression="gzip")
    with h5py.File(path) as file:
        start = file["runs/X"].id.get_chunk_info(2).byte_offset
    with path.open("r+b") as file:
        file.seek(start + 20)
        file.write(b"damage")
    np.testing.assert_array_equal(ic.load(path)[:2], X[:2])
    with pytest.raises(ic.FileError, match=r"x\.h5"):
        ic.load(path)[2]
