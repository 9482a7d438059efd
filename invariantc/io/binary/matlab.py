"""MATLAB files, with the structs and objects of the Tensor Toolbox and PLS_Toolbox.

Every generation of the format is first read into a tree of structs, so that one walk serves them.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from invariantc.arrays import LabelledTensor, SparseTensor
from invariantc.errors import DataError, FileError, ShapeError
from invariantc.io.binary.mat5 import mat5_tree
from invariantc.io.binary.mat73 import ArrayOf, mat73_tree
from invariantc.io.binary.mat_tree import (
    KIND,
    Cells,
    Struct,
    Text,
    are_counts,
    checked_entries,
    text,
)
from invariantc.io.binary.pls_datasets import pls_dataset
from invariantc.io.binary.variables import Variable, Variables, array_variable, attempt, reading

_DECOMPOSED = Variable(
    None, refusal="is a ktensor or a ttensor, which holds only factors. Save double(full(X))."
)


@contextmanager
def mat5_variables(path: Path, name: str | None = None) -> Iterator[Variables]:
    """The variables of a file up to v7. Of a file that has ``name``, no other is read."""
    from scipy.io.matlab import matfile_version

    with reading(path, KIND), path.open("rb") as file:
        is_level_4 = matfile_version(file)[0] == 0
        tree = (
            _mat4_tree(file) if is_level_4 else mat5_tree(path, file, name and name.split(".")[0])
        )
        yield _flattened(path, tree)


def mat73_variables(path: Path, file: Any, array_of: ArrayOf) -> Variables:
    """The variables of an open v7.3 file. ``array_of`` makes a dataset a reversed ``FileArray``."""
    return _flattened(path, mat73_tree(file, array_of))


def _mat4_tree(file: BinaryIO) -> Struct:
    """Level 4 has only text and matrices of class double, in whatever type they are stored."""
    from scipy.io.matlab import loadmat, whosmat

    def variable(name: str) -> Variable:
        value = loadmat(file, variable_names=[name], chars_as_strings=False)[name]
        if value.dtype.kind == "U":
            return text(lambda: np.ascontiguousarray(value).view(np.uint32))
        if isinstance(value, np.ndarray):
            return array_variable(
                value.shape, value.dtype, partial(value.astype, np.result_type(value, np.float64))
            )
        read = partial(checked_entries, value.shape, value.row, value.col, value.data)
        return array_variable(value.shape, value.dtype, read, is_sparse=True)

    return {name: attempt(partial(variable, name), KIND) for name, _, _ in whosmat(file)}


def _flattened(path: Path, tree: Struct, prefix: str = "") -> Variables:
    """Every variable and field, by a name such as ``s.X``. A tensor's own fields are auxiliary."""
    found: Variables = {}
    whole = attempt(partial(_toolbox_tensor, path, tree), KIND)
    tensor, own = (whole, set()) if isinstance(whole, Variable) else whole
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
    if dataset := pls_dataset(path, tree):
        return dataset, set(tree)
    fields = {key: member for key, member in tree.items() if isinstance(member, Variable)}
    for own in ({"lambda", "u"}, {"core", "u"}):
        if own <= tree.keys() and isinstance(tree["u"], Cells):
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
    return tuple(map(int, sizes)) if are_counts(sizes) else ()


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
    if (refusal := fields["subs"].refusal) and not refusal.startswith("is empty"):
        raise FileError(f"the field subs of the sptensor in {path} {refusal}")
    subs, values = fields["subs"].read(), fields["vals"].read()  # which may still be in the file
    count = math.prod(values.shape)
    if subs.shape != (count, len(shape)) and (count or math.prod(subs.shape)):
        raise FileError(
            f"the sptensor in {path} has {count} values and {len(shape)} modes, but its "
            f"subs have the shape {subs.shape}. They need a row for each value."
        )
    subs, values = np.asarray(subs).reshape(count, len(shape)), np.ravel(values)
    if not are_counts(subs) or np.any(subs > shape):
        raise FileError(
            f"the subs of the sptensor in {path} must be whole numbers from 1 to its size {shape}."
        )
    try:
        tensor = SparseTensor(subs.astype(np.int64) - 1, values, shape)
    except (DataError, ShapeError) as error:
        raise FileError(f"in the sptensor in {path}, counting from 0, {error}") from error
    if isinstance(kind := fields.get("type"), Text) and kind.read() == ["incomplete"]:
        dims = tuple(f"mode {mode}" for mode in range(len(shape)))
        return LabelledTensor(tensor, dims, missing=math.prod(shape) - len(values))
    return tensor
