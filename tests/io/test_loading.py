import gzip
import pickle
import sys

import numpy as np
import pytest

import invariantc as ic
from tests.files import WRITERS, saved, tensor

X = tensor()
FILES = [name for name in WRITERS if not name.endswith(".zarr")]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_values_and_mode_order(tmp_path, name):
    loaded = ic.load(saved(tmp_path, name, X).rename(tmp_path / name.upper()))
    assert (loaded.shape, loaded.dtype) == (X.shape, X.dtype)
    np.testing.assert_array_equal(loaded, X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded))[1:, 2, ::2], X[1:, 2, ::2])
    cut = "ajk,bjk->ab"
    np.testing.assert_allclose(ic.evaluate(ic.Graph.parse(cut), loaded), np.einsum(cut, X, X))


def test_text_files_give_the_same_tensor(tmp_path):
    rows = [(i + 1, j + 1, k + 1, value) for (i, j, k), value in np.ndenumerate(X)]
    lines = "".join("{} {} {} {}\n".format(*row) for row in rows)
    (tmp_path / "x.TNS.GZ").write_bytes(gzip.compress(lines.encode()))
    (tmp_path / "x.csv").write_text("i,j,k,height\n" + lines.replace(" ", ","))
    np.testing.assert_array_equal(ic.load(tmp_path / "x.TNS.GZ").form(), X)
    np.testing.assert_array_equal(ic.load(tmp_path / "x.csv", "height", layout="long"), X)
    with pytest.raises(ic.InvariantError, match="'variable' is not an option"):
        ic.load(tmp_path / "x.TNS.GZ", "X")
    with pytest.raises(ic.InvariantError, match=r"'layuot' is not an option.* layout"):
        ic.load(tmp_path / "x.csv", layuot="long")


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "v73.mat", "x.h5", "v2.zarr", "v3.zarr"])
@pytest.mark.parametrize("dtype", [">f8", "f2", ">i2", "u1", "?"])
def test_every_real_type_is_read(tmp_path, name, dtype):
    given = np.asfortranarray((X + 3).astype(dtype))
    loaded = ic.load(saved(tmp_path, name, given))
    assert loaded.dtype == loaded[:1].dtype
    np.testing.assert_array_equal(loaded, given)
    assert ic.evaluate(ic.melon(), loaded) == np.sum(given.astype(float) ** 2)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "v5.mat", "v73.mat", "x.h5", "v3.zarr"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_arrays_load_for_programs_and_not_for_statistics(tmp_path, name, dtype):
    given = (X + 1j * X[::-1]).astype(dtype)
    loaded = ic.load(path := saved(tmp_path, name, given))
    np.testing.assert_array_equal(np.asarray(loaded), given, strict=True)
    assert ic.evaluate(ic.Graph.parse("abc,abc*"), loaded) == pytest.approx(np.vdot(given, given))
    np.testing.assert_array_equal(ic.load([path, path]).data, [given, given])
    for needs_real in ic.detect, ic.recover, ic.models.Tucker(1).fit:
        with pytest.raises(ic.DataError, match="omplex"):
            needs_real(loaded)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.h5", "v2.zarr"])
def test_text_arrays_are_refused(tmp_path, name):
    with pytest.raises(ic.FileError, match="holds text"):
        ic.load(saved(tmp_path, name, X.astype("S5")))


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_an_error(tmp_path, name):
    whole = saved(tmp_path, name, X).read_bytes()
    for length in {*range(0, len(whole), len(whole) // 12), len(whole) - 8, len(whole) - 1}:
        cut = tmp_path / f"{length}{name}"
        cut.write_bytes(whole[:length])
        with pytest.raises(ic.FileError, match=cut.name):
            ic.load(cut)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("x.h5", "h5py", "hdf5"),
        ("v73.mat", "h5py", "hdf5"),
        ("v3.zarr", "zarr", "zarr"),
        ("x.nc", "netCDF4", "netcdf"),
    ],
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, name, module, extra):
    path = saved(tmp_path, name, X)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ic.MissingExtraError, match=rf"\.\[{extra}\]"):
        ic.load(path)


@pytest.mark.parametrize("name", ["x.npy", "v5.mat", "v73.mat", "x.h5", "x.nc", "classic.nc"])
def test_a_format_with_a_signature_needs_no_suffix(tmp_path, name):
    np.testing.assert_array_equal(ic.load(saved(tmp_path, name, X).rename(tmp_path / "scan")), X)


def test_bad_arguments_are_named(tmp_path):
    path = saved(tmp_path, "x.npy", X)
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(X))
    for arguments, options, message in [
        ((tmp_path / "absent.h5",), {}, "cannot read .*absent.h5: No such file"),
        ((tmp_path / "x.pkl",), {}, r"format of .* is unknown.*\.npy"),
        ((tmp_path,), {}, "is a folder"),
        ((path.as_uri(),), {}, "not URLs"),
        ((X,), {}, "path must be"),
        ((path, 0), {}, "variable must be"),
        ((path, "X"), {}, "just one array"),
        ((path,), {"layout": "long"}, "'layout' is not an option"),
    ]:
        with pytest.raises(ic.InvariantError, match=message):
            ic.load(*arguments, **options)
