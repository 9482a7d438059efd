"""MATLAB files, with the structs and objects of the Tensor Toolbox.

Both generations of the format are first read into a tree of structs, so that one walk serves them.
"""

import math
import os
import struct
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import DataError, FileError, ShapeError
from invariantc.io.binary.variables import Variable, Variables, array_variable, reading
from invariantc.runtime.labels import LabelledTensor
from invariantc.runtime.sparse import SparseTensor

Struct = Mapping[str, "Variable | Struct"]

_MATRIX, _COMPRESSED = 14, 15
_ELEMENT_TYPES = set(range(1, 19)) - {8, 10, 11}
_COLLECTION = Variable(
    (), refusal="is a cell array or a struct array. Save the element as a variable of its own."
)
_DECOMPOSED = Variable(
    None, refusal="is a ktensor or a ttensor, which holds only factors. Save double(full(X))."
)


@contextmanager
def mat5_variables(path: Path, name: str | None = None) -> Iterator[Variables]:
    """The variables of a file up to v7. Of a file that has ``name``, no other is read."""
    from scipy.io.matlab import MatReadWarning, loadmat, matfile_version, varmats_from_mat

    with reading(path, "MATLAB file"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", 'Duplicate variable name "None"', MatReadWarning)
        if matfile_version(file)[0] == 1:
            _check_tags(file)
        # With mat_dtype, SciPy would drop imaginary parts.
        contents = loadmat(file, variable_names=None if name is None else [name.split(".")[0]])
        if name is not None and name.split(".")[0] not in contents:
            contents = loadmat(file)
        if contents.pop("None", None) is not None:
            # SciPy gives every opaque object this name, and so keeps only the last.
            parts = (loadmat(part)[key] for key, part in varmats_from_mat(file) if key == "None")
            contents |= {_text(p.flat[0][0]) if p.dtype.names else "None": p for p in parts}
        tree = {key: _from_scipy(value) for key, value in contents.items() if key[:2] != "__"}
        yield _flattened(path, tree)


def _check_tags(file: BinaryIO) -> None:
    """Step through the elements of a v5 file, since a tag of no known type crashes SciPy."""
    end = file.seek(0, os.SEEK_END)
    file.seek(126)
    tag = struct.Struct("<II" if file.read(2) == b"IM" else ">II")
    while (start := file.tell()) < end:
        kind, length = tag.unpack(file.read(tag.size))
        if kind >> 16:  # a small element, whose length and data are within its tag
            kind, length = kind & 0xFFFF, 0
        if kind not in _ELEMENT_TYPES or file.tell() + length > end:
            raise ValueError(f"the element at byte {start} is damaged or cut short")
        if kind != _MATRIX:  # whose contents are further elements
            file.seek(length if kind == _COMPRESSED else length + -length % 8, os.SEEK_CUR)


def mat73_variables(path: Path, file: Any, array_of: Callable[[Any], Any]) -> Variables:
    """The variables of an open v7.3 file. ``array_of`` makes a dataset a reversed ``FileArray``."""

    def from_hdf5(node: Any) -> Variable | Struct:
        kind = _text(node.attrs.get("MATLAB_class", ""))
        # 2 marks an object of the older kind, which is laid out like a struct.
        if node.attrs.get("MATLAB_object_decode", 2) != 2:
            return _opaque(kind)
        if "MATLAB_sparse" in node.attrs:
            return _sparse_group(node)
        if isinstance(node, Mapping):
            return {key: from_hdf5(node[key]) for key in node if not key.startswith("#")}
        if node.attrs.get("MATLAB_empty", 0):
            return Variable((), lambda: np.empty(0), "is empty.")
        if kind == "char":
            return array_variable((), np.dtype(str), lambda: "".join(map(chr, node[()].flat)))
        if node.dtype.kind == "O":
            return _COLLECTION
        return array_variable(node.shape[::-1], node.dtype, partial(array_of, node))

    tree = from_hdf5(file)
    assert not isinstance(tree, Variable)
    return _flattened(path, tree)


def _from_scipy(value: Any) -> Variable | Struct:
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    if isinstance(value, str):  # SciPy's note in place of a variable that it could not read
        raise ValueError(value)
    if value is None:  # a struct without fields
        return {}
    if isinstance(value, MatlabFunction):
        return _opaque("function_handle")
    if isinstance(value, MatlabOpaque):
        return _opaque(_text(value.flat[0][-2]))
    if not isinstance(value, np.ndarray):
        return array_variable(value.shape, value.dtype, partial(_sparse_matrix, value))
    if value.dtype.names and value.size == 1:
        return {field: _from_scipy(value[field].item()) for field in value.dtype.names}
    if value.dtype.kind in "OV":
        return _COLLECTION
    if value.dtype.kind == "U":
        return array_variable((), value.dtype, lambda: "".join(value.flat))
    return array_variable(value.shape, value.dtype, lambda: value)


def _text(given: Any) -> str:
    return given.decode() if isinstance(given, bytes) else str(given)


def _opaque(kind: str) -> Variable:
    return Variable(
        None if "tensor" in kind.lower() else (),
        refusal=f"is an object of class {kind!r}, which only MATLAB can read. "
        "Save double(X) instead, or struct(X) for a sparse tensor.",
    )


def _sparse_matrix(matrix: Any) -> SparseTensor:
    matrix = matrix.tocsc()
    matrix.check_format()  # compiled code trusts the offsets
    return SparseTensor.of(matrix)


def _sparse_group(group: Any) -> Variable:
    from scipy.sparse import csc_array

    shape = int(group.attrs["MATLAB_sparse"]), group["jc"].size - 1
    # A matrix of zeros has neither values nor rows.
    parts = group.get("data", np.empty(0)), group.get("ir", np.empty(0, int)), group["jc"]
    return array_variable(
        shape,
        parts[0].dtype,
        lambda: _sparse_matrix(csc_array(tuple(np.ravel(part) for part in parts), shape)),
    )


def _flattened(path: Path, tree: Struct, prefix: str = "") -> Variables:
    """Every variable and field, by a name such as ``s.X``. A tensor's own fields are auxiliary."""
    found: Variables = {}
    tensor, own = _toolbox_tensor(path, tree)
    if tensor:
        # save -struct leaves the fields at the top, with no name for the whole.
        found[prefix[:-1] or "(tensor)"] = tensor
    for key, member in tree.items():
        name = prefix + key
        inner = (
            {name: member} if isinstance(member, Variable) else _flattened(path, member, name + ".")
        )
        found |= {n: replace(v, auxiliary=True) for n, v in inner.items()} if key in own else inner
    return found


def _toolbox_tensor(path: Path, tree: Struct) -> tuple[Variable | None, set[str]]:
    """The tensor that a struct stands for, if any, and the fields that make it up."""
    fields = {key: member for key, member in tree.items() if isinstance(member, Variable)}
    for own in ({"lambda", "u"}, {"core", "u"}):
        if own <= tree.keys() and tree["u"] is _COLLECTION:
            return _DECOMPOSED, own
    for own, values, read in (
        ({"subs", "vals", "size"}, "vals", _sparse_tensor),
        ({"data", "size"}, "data", _dense_tensor),
    ):
        if own <= fields.keys() and (shape := _shape(fields["size"])):
            # A sparse tensor may have no entries, and yet is not empty.
            refusal = fields[values].refusal
            if values == "vals" and refusal.startswith("is empty"):
                refusal = ""
            return Variable(shape, partial(read, path, fields, shape), refusal), own
    return None, set()


def _shape(size: Variable) -> tuple[int, ...]:
    """The shape that a field ``size`` gives; empty if it is not a list of sizes."""
    if size.refusal or not 2 <= math.prod(size.shape or ()) <= 64:
        return ()
    sizes = np.ravel(size.read())
    return tuple(map(int, sizes)) if _are_counts(sizes) else ()


def _are_counts(numbers: NDArray[Any]) -> bool:
    return bool(np.all((numbers >= 1) & (numbers < 2**62) & (numbers == np.floor(numbers))))


def _dense_tensor(path: Path, fields: Variables, shape: tuple[int, ...]) -> Any:
    data = fields["data"].read()
    if data.shape == shape:
        return data
    # MATLAB drops trailing modes of size 1, and some programs save the entries as a vector.
    stored = [size for size in data.shape if size != 1]
    if stored not in ([size for size in shape if size != 1], [math.prod(shape)]):
        raise FileError(
            f"the tensor in {path} has the size {shape}, but its data have the shape {data.shape}. "
            "Choose its field data as the variable, if that is right."
        )
    return np.asarray(data).reshape(shape, order="F")


def _sparse_tensor(path: Path, fields: Variables, shape: tuple[int, ...]) -> Any:
    subs, values = np.asarray(fields["subs"].read()), np.ravel(fields["vals"].read())
    subs = subs if subs.size else subs.reshape(0, len(shape))
    if subs.shape != (len(values), len(shape)):
        raise FileError(
            f"the sptensor in {path} has {len(values)} values and {len(shape)} modes, but its "
            f"subs have the shape {subs.shape}. They need a row for each value."
        )
    if not _are_counts(subs) or np.any(subs > shape):
        raise FileError(
            f"the subs of the sptensor in {path} must be whole numbers from 1 to its size {shape}."
        )
    try:
        tensor = SparseTensor(subs.astype(np.int64) - 1, values, shape)
    except (DataError, ShapeError) as error:
        raise FileError(f"in the sptensor in {path}, counting from 0, {error}") from error
    if "type" in fields and str(fields["type"].read()) == "incomplete":
        dims = tuple(f"mode {mode}" for mode in range(len(shape)))
        return LabelledTensor(tensor, dims, missing=math.prod(shape) - len(values))
    return tensor
