import struct
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque

import invariantc as ic
from tests.files import hdf5, mat5, mat73, tensor

X = tensor()
SIZE = np.float64(X.shape)
SPARSE = {"subs": np.argwhere(X) + 1.0, "vals": X[X != 0][:, None], "size": SIZE}


def _cells(value):
    if isinstance(value, dict):
        return {name: _cells(member) for name, member in value.items()}
    return np.fromiter(value, object) if isinstance(value, list) else value


@pytest.fixture(params=["v5", "v7.3"])
def load(request, tmp_path):
    """Saves the contents and loads them. With a class, the struct T becomes an object."""
    path = tmp_path / "x.mat"

    def load(contents, variable=None, kind=None):
        if request.param == "v5":
            contents = _cells(contents)
            if kind:
                fields = contents["T"]
                record = np.array([[tuple(fields.values())]], [(name, object) for name in fields])
                contents["T"] = MatlabObject(record, kind)
            scipy.io.savemat(path, contents)
        else:
            path.unlink(missing_ok=True)
            mat73(path, contents)
            if kind:
                with h5py.File(path, "r+") as file:
                    file["T"].attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_object_decode=2)
        return ic.load(path, variable)

    return load


@pytest.mark.parametrize("is_object", [False, True])
def test_toolbox_tensors(load, is_object):
    dense = load({"T": {"data": X, "size": SIZE}}, kind=is_object and "tensor")
    np.testing.assert_array_equal(dense, X)
    sparse = load({"T": SPARSE | {"type": "sparse"}}, kind=is_object and "sptensor")
    np.testing.assert_array_equal(sparse.form(), X)


def test_the_fields_of_a_tensor_may_be_the_file_s_variables(load):
    np.testing.assert_array_equal(load(SPARSE).form(), X)


def test_the_size_shapes_the_data(load):
    np.testing.assert_array_equal(load({"T": {"data": X.ravel("F"), "size": SIZE}}), X)
    np.testing.assert_array_equal(load({"data": X, "size": 7.0}), X)
    assert load({"T": {"data": X[..., 0], "size": np.float64([3, 4, 1])}}).shape == (3, 4, 1)
    with pytest.raises(ic.FileError, match=r"size \(5, 4, 3\).*shape \(3, 4, 5\)"):
        load({"T": {"data": X, "size": SIZE[::-1]}})
    np.testing.assert_array_equal(load({"T": {"data": X, "size": SIZE[::-1]}}, "T.data"), X)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_sparse_tensors_of_few_entries(load, count):
    fields = {name: SPARSE[name][:count] for name in ("subs", "vals")}
    found = load({"T": SPARSE | fields})
    assert found.shape == X.shape
    np.testing.assert_array_equal(found.indices, np.argwhere(X)[:count])


def test_an_incomplete_sptensor_has_missing_entries(load):
    found = load({"T": SPARSE | {"type": "incomplete"}})
    assert (found.missing, found.shape) == (1, X.shape)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subs": SPARSE["subs"] - 1}, "from 1 to its size"),
        ({"subs": SPARSE["subs"] + 1}, "from 1 to its size"),
        ({"subs": np.minimum(SPARSE["subs"], 2.5)}, "whole numbers"),
        ({"subs": np.ones((59, 3))}, "repeated"),
        ({"subs": SPARSE["subs"].T}, "a row for each value"),
        ({"vals": SPARSE["vals"] * 1j}, "complex"),
    ],
)
def test_bad_sparse_tensors(load, change, message):
    with pytest.raises(ic.FileError, match=message):
        load({"T": SPARSE | change})


@pytest.mark.parametrize("own", [{"lambda": np.ones(2)}, {"core": {"data": X, "size": SIZE}}])
def test_decompositions_are_not_mistaken_for_their_parts(load, own):
    with pytest.raises(ic.FileError, match=r"ktensor or a ttensor.*full"):
        load({"T": own | {"u": [np.ones((6, 2)), np.ones((7, 2))]}})


def test_fields_of_structs_are_found_and_text_and_cells_are_no_candidates(load):
    contents = {"study": {"scan": {"X": X}, "title": "a long title"}, "parts": [X[0], X[1, 1:]]}
    np.testing.assert_array_equal(load(contents), X)
    np.testing.assert_array_equal(load(contents, "study.scan.X"), X)
    for name, message in (("study.title", "text"), ("parts", "cell"), ("x", r"study\.scan\.X")):
        with pytest.raises(ic.FileError, match=message):
            load(contents, name)


def test_sparse_and_logical_matrices(tmp_path):
    matrix = scipy.sparse.csc_array(np.maximum(X[0], 0))
    scipy.io.savemat(tmp_path / "v5.mat", {"S": matrix, "L": X > 0})
    mat73(tmp_path / "v73.mat", {"S": {}, "Z": {}, "L": X > 0})
    with h5py.File(tmp_path / "v73.mat", "r+") as file:
        rows, starts = np.uint64(matrix.indices), np.uint64(matrix.indptr)
        file["S"].update(data=matrix.data, ir=rows, jc=starts)
        file["Z"].update(jc=0 * starts)
        file["S"].attrs["MATLAB_sparse"] = file["Z"].attrs["MATLAB_sparse"] = np.uint64(4)
    for name in ("v5.mat", "v73.mat"):
        np.testing.assert_array_equal(ic.load(tmp_path / name, "S").form(), matrix.toarray())
        np.testing.assert_array_equal(ic.load(tmp_path / name, "L")[...], X > 0, strict=True)
    np.testing.assert_array_equal(ic.load(tmp_path / "v73.mat", "Z").form(), np.zeros((4, 5)))


def test_an_opaque_object_says_how_to_save_it(tmp_path):
    mat73(tmp_path / "x.mat", {"T": np.uint32([0xDD000000, 2, 1, 1, 1, 1])})
    with h5py.File(tmp_path / "x.mat", "r+") as file:
        file["T"].attrs.update(MATLAB_class=np.bytes_("tensor"), MATLAB_object_decode=3)
        file["#subsystem#/MCOS"] = X
    with pytest.raises(ic.FileError, match=r"class 'tensor'.*Save double"):
        ic.load(tmp_path / "x.mat")


def test_the_axes_are_reversed_only_if_matlab_saved_them(tmp_path):
    hdf5(tmp_path / "x.mat", X)
    with pytest.raises(ic.FileError, match="order of its axes"):
        ic.load(tmp_path / "x.mat")
    with h5py.File(tmp_path / "repacked.h5", "w") as file:
        file.create_dataset("X", data=X.T).attrs["MATLAB_class"] = np.bytes_("double")
    np.testing.assert_array_equal(ic.load(tmp_path / "repacked.h5"), X)


@pytest.mark.filterwarnings("error")
def test_opaque_objects_of_a_v5_file_keep_their_names(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def opaque(name, kind):
        flags = element(6, struct.pack("<II", 17, 0))
        words = b"".join(element(1, word) for word in (name, b"MCOS", kind))
        return element(14, flags + words + element(14, b""))

    path = tmp_path / "x.mat"
    mat5(path, X)
    path.write_bytes(path.read_bytes() + opaque(b"when", b"datetime"))
    np.testing.assert_array_equal(ic.load(path), X)
    path.write_bytes(path.read_bytes() + opaque(b"T", b"tensor") + opaque(b"who", b"string"))
    with pytest.raises(ic.FileError, match=r"(?s)several.*T  is an object of class 'tensor'"):
        ic.load(path)


def test_a_v5_file_whose_end_was_zeroed_is_an_error(tmp_path):
    mat5(tmp_path / "x.mat", X)
    whole = (tmp_path / "x.mat").read_bytes()
    (tmp_path / "x.mat").write_bytes(whole[: -X.nbytes - 8].ljust(len(whole), b"\0"))
    with pytest.raises(ic.FileError, match="damaged"):
        ic.load(tmp_path / "x.mat")


SCIPY_FILES = sorted(Path(scipy.io.matlab.__file__).parent.glob("tests/data/*.mat"))
DAMAGED = "bad_miuint32", "corrupted_zlib", "malformed1", "debigged_m4"


def _numeric_leaves(name, stored, classed):
    """SciPy drops imaginary parts when it gives the class, so both readings are needed."""
    if isinstance(stored, MatlabOpaque | MatlabFunction) or not hasattr(stored, "dtype"):
        return
    if stored.dtype.names and stored.size == 1:
        for field in stored.dtype.names:
            yield from _numeric_leaves(
                f"{name}.{field}", stored[field].item(), classed[field].item()
            )
    elif stored.dtype.kind in "biufc" and 0 not in stored.shape:
        yield name, stored if stored.dtype.kind == "c" else classed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", SCIPY_FILES, ids=lambda path: path.stem)
def test_files_that_matlab_saved_agree_with_scipy(path):
    if path.name.startswith(DAMAGED):
        with pytest.raises(ic.InvariantError):
            ic.load(path)
        return
    if "hdf5" in path.name:
        np.testing.assert_allclose(ic.load(path), [np.arange(9) * np.pi / 4])
        return
    if "bad_miutf8" in path.name:  # a name that SciPy refuses
        assert ic.load(path).shape == (1, 1)
        return
    stored, classed = scipy.io.loadmat(path), scipy.io.loadmat(path, mat_dtype=True)
    tops = [name for name in stored if not name.startswith("__")]
    leaves = [leaf for top in tops for leaf in _numeric_leaves(top, stored[top], classed[top])]
    for name, expected in leaves:
        if expected.dtype.kind == "c" and not scipy.sparse.issparse(expected):
            np.testing.assert_array_equal(ic.load(path, name), expected)
        elif expected.dtype.kind == "c":
            with pytest.raises(ic.FileError, match="complex"):
                ic.load(path, name)
        elif scipy.sparse.issparse(expected):
            np.testing.assert_array_equal(ic.load(path, name).form(), expected.toarray())
        else:
            dtype = expected.dtype.newbyteorder("=") if "__header__" in stored else float
            np.testing.assert_array_equal(ic.load(path, name), expected.astype(dtype), strict=True)
    if not leaves:
        with pytest.raises(ic.FileError, match=r"text|cell array|object of class|empty|no arrays"):
            ic.load(path)


def test_whole_numbers_of_class_double_do_not_wrap(tmp_path):
    mat5(path := tmp_path / "x.mat", np.full((2, 3, 4), 200, "u1"))
    whole = bytearray(path.read_bytes())
    assert whole[144] == 9  # the class uint8
    whole[144] = 6
    path.write_bytes(whole)
    np.testing.assert_array_equal(ic.load(path) * 2, np.full((2, 3, 4), 400.0), strict=True)


@pytest.mark.parametrize("compress", [False, True])
def test_every_changed_word_gives_an_array_or_an_error(tmp_path, compress):
    contents = {"s": {"X": X[:1, :2, :2], "c": np.fromiter([X[0, 0, :1], "ab"], object)}}
    scipy.io.savemat(path := tmp_path / "x.mat", contents)
    whole, outcomes = path.read_bytes(), set()
    for at in range(128, len(whole), 4):
        for word in 0, 14, 2**31 - 1:
            body = whole[128:at] + struct.pack("<I", word) + whole[at + 4 :]
            if compress:
                body = struct.pack("<II", 15, len(packed := zlib.compress(body))) + packed
            path.write_bytes(whole[:128] + body)
            try:
                outcomes.add(ic.load(path).size)
            except ic.InvariantError:
                outcomes.add("refused")
    assert outcomes == {4, "refused"}


def test_a_struct_that_holds_itself_is_listed_once(tmp_path):
    mat73(tmp_path / "x.mat", {"s": {"X": X}})
    with h5py.File(tmp_path / "x.mat", "r+") as file:
        file["s/a"] = file["s/b"] = file["s"]
    np.testing.assert_array_equal(ic.load(tmp_path / "x.mat", "s.X"), X)


def test_fields_that_do_not_suit_each_other_are_refused_before_they_are_read(tmp_path):
    mat73(tmp_path / "x.mat", {"T": SPARSE})
    with h5py.File(tmp_path / "x.mat", "r+") as file:
        del file["T/vals"]
        file["T"].create_dataset("vals", (1, 10**12), "f8", chunks=True)
    with pytest.raises(ic.FileError, match="a row for each value"):
        ic.load(tmp_path / "x.mat")
