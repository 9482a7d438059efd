"""Several files as one tensor, with a file for each sample."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from invariantc.arrays import LabelledTensor, SparseTensor, modes_of
from invariantc.arrays.modes import Mode, first_difference
from invariantc.arrays.tables.labels import is_in_time_order, natural
from invariantc.errors import DataError, FileError
from invariantc.io.binary.variables import check_fits
from invariantc.io.formats import COMPRESSIONS
from invariantc.models.named_data import positions


def stacked_files(paths: Sequence[Path], read: Callable[[Path], Any], sort: bool) -> LabelledTensor:
    """The first mode is labelled by the files' names. The others must agree from file to file."""
    if not paths:
        raise FileError("the list of files is empty.")
    paths = sorted(paths, key=lambda path: natural(str(path))) if sort else paths
    first = _dense(paths[0], read)
    modes, shape = modes_of(first), (len(paths), *first.shape)
    check_fits(paths[0], shape, np.dtype(float), "Load fewer of these files.")
    data: Any = np.empty(shape)
    for at, path in enumerate(paths):
        tensor = _dense(path, read) if at else first
        own, array = modes_of(tensor), np.asarray(tensor)
        are_labelled = [[mode.labels is not None for mode in each] for each in (own, modes)]
        if array.shape != first.shape or are_labelled[0] != are_labelled[1]:
            raise FileError(
                f"{paths[0]} is read as {_described(first)}, but {path} as {_described(tensor)}. "
                "Each file needs the same rows and columns."
            )
        for axis, (given, wanted) in enumerate(zip(own, modes)):
            try:
                order = positions(given, wanted)
            except DataError:
                raise FileError(
                    f"{paths[0]} and {path} have different labels along {wanted.name!r}: "
                    f"{first_difference(wanted, given)}."
                ) from None
            array = array if order is None else array.take(order, axis)
        data = data.astype(complex, copy=False) if np.iscomplexobj(array) else data
        data[at] = array
    names = [_stem(path) for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    modes = modes or tuple(Mode(f"mode {axis + 1}") for axis in range(first.ndim))
    if "sample" in (mode.name for mode in modes) and "row" not in (mode.name for mode in modes):
        modes = tuple(
            replace(mode, name="row") if mode.name == "sample" else mode for mode in modes
        )
    outer = next(
        name for name in ("sample", "file", "files") if name not in (m.name for m in modes)
    )
    coords = {
        m.name: m.labels for m in (Mode(outer, np.array(names)), *modes) if m.labels is not None
    }
    remarks = (f"{len(paths)} files", *getattr(first, "reading", ()))
    dims = (outer, *(mode.name for mode in modes))
    unsure = [sort and not is_in_time_order(names)]
    unsure += [mode.name in getattr(first, "unordered", ()) for mode in modes_of(first)]
    missing = int(np.count_nonzero(np.isnan(data)))
    return LabelledTensor(data, dims, coords, missing, remarks, tuple(compress(dims, unsure)))


def _dense(path: Path, read: Callable[[Path], Any]) -> Any:
    tensor = read(path)
    data = tensor.data if isinstance(tensor, LabelledTensor) else tensor
    if isinstance(data, list | SparseTensor):
        raise FileError(
            f"{path} holds no dense array, so it cannot be a sample of a list of files."
        )
    return tensor


def _described(tensor: Any) -> str:
    return (
        repr(tensor) if isinstance(tensor, LabelledTensor) else f"an array of shape {tensor.shape}"
    )


def _stem(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).stem
