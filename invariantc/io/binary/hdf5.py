"""HDF5, and telling it from the formats that are built on it."""

import mmap
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.adapters.packing import Packing, names_packing
from invariantc.errors import FileError
from invariantc.io.binary.dimensions import decoded_labels, labelled
from invariantc.io.binary.file_array import ComplexPairs, Decoding, FileArray
from invariantc.io.binary.matlab import mat73_variables
from invariantc.io.binary.netcdf import netcdf_variables
from invariantc.io.binary.variables import (
    Variable,
    Variables,
    array_variable,
    attempt,
    reading,
    require_h5py,
)
from invariantc.io.binary.virtual_datasets import VirtualDataset, source_lengths

_KIND = "HDF5 file"
_NETCDF_MARKS = ("_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates")


@contextmanager
def hdf5_variables(path: Path, is_matlab: bool = False) -> Iterator[Variables]:
    """The datasets by their paths, or the variables of a MATLAB v7.3 or NetCDF-4 file."""
    with reading(path, "MATLAB v7.3 file" if is_matlab else _KIND), _opened(path) as file:
        found = (attempt(partial(_attribute_names, file, name), _KIND) for name in (".", *file))
        marks = {mark for names in found if isinstance(names, list) for mark in names}
        if is_matlab or "MATLAB_class" in marks:
            yield mat73_variables(path, file, partial(_reversed_array, path))
            return
        if path.suffix.lower() == ".mat":
            raise FileError(
                f"{path} is an HDF5 file that MATLAB did not save, so the order of its axes is "
                "unknown. Name it .h5 to read them as they are stored."
            )
        if marks.isdisjoint(_NETCDF_MARKS):
            yield _datasets(path, file)
            return
    with netcdf_variables(path) as variables:
        yield variables


def _opened(path: Path) -> Any:
    return require_h5py().File(path, "r")


def _attribute_names(file: Any, name: str) -> list[str]:
    is_own = name == "." or isinstance(file.get(name, getlink=True), require_h5py().HardLink)
    return list(file[name].attrs) if is_own else []


def _datasets(path: Path, file: Any) -> Variables:
    h5py = require_h5py()
    found: Variables = {}
    seen = {file["/"].id}
    # Of a dataset's names, the first that is not a soft link is the candidate.
    pending = [(False, (name,)) for name in sorted(file)]

    def visit(parts: tuple[str, ...], is_followed: bool) -> Variable | None:
        link = file.get(name := "/".join(parts), getlink=True)
        if isinstance(link, h5py.ExternalLink):
            return Variable(None, refusal=f"is a link into {link.filename!r}. Load that file.")
        if isinstance(link, h5py.SoftLink) and not is_followed:
            heappush(pending, (True, parts))
            return None
        node = file.get(name) if is_followed else file[name]
        if isinstance(node, h5py.Group) and not is_followed and node.id not in seen:
            seen.add(node.id)
            for key in node:
                heappush(pending, (False, (*parts, key)))
        if not isinstance(node, h5py.Dataset):
            return None
        is_auxiliary = node.is_scale or node.id in seen
        seen.add(node.id)
        shape = (0,) if node.shape is None else node.shape
        variable = array_variable(
            shape, (ComplexPairs.of(node.dtype) or node).dtype, partial(_labelled_array, path, node)
        )
        return replace(variable, auxiliary=is_auxiliary)

    while pending:
        is_followed, parts = heappop(pending)
        if variable := attempt(partial(visit, parts, is_followed), _KIND):
            found["/".join(map(str, parts))] = variable
    return found


def _labelled_array(path: Path, dataset: Any) -> Any:
    packing = Packing.of(dataset.dtype, dataset.attrs) if names_packing(dataset.attrs) else None
    name = _checked(path, dataset).name
    array = FileArray(
        path,
        name,
        dataset.shape,
        dataset.dtype,
        dataset.chunks,
        _open,
        "C",
        packing or ComplexPairs.of(dataset.dtype),
        _map,
    )

    def scale_of(mode: int) -> Any:
        dimension = dataset.dims[mode]
        return dimension[0] if len(dimension) and dimension[0].ndim == 1 else None

    def name_of(mode: int) -> str:
        dimension = dataset.dims[mode]
        if dimension.label or (scale := scale_of(mode)) is None:
            return str(dimension.label)
        return str(dimension.keys()[0] or posixpath.basename(scale.name))

    def labels_of(mode: int) -> NDArray[Any] | None:
        if (scale := scale_of(mode)) is None or len(scale) != array.shape[mode]:
            return None
        return decoded_labels(_checked(path, scale)[()], scale.attrs, "netcdf")

    names = (attempt(partial(name_of, mode), _KIND) for mode in range(array.ndim))
    dims = [name if isinstance(name, str) else f"mode {mode}" for mode, name in enumerate(names)]
    return labelled(array, dims, labels_of, packing.reading if packing else ())


def _reversed_array(path: Path, dataset: Any, decoding: Decoding | None) -> FileArray:
    name, shape = _checked(path, dataset).name, dataset.shape[::-1]
    chunks = dataset.chunks and dataset.chunks[::-1]
    return FileArray(path, name, shape, dataset.dtype, chunks, _open, "F", decoding, _map)


def _open(path: Path, name: str) -> Any:
    dataset = _opened(path)[name]
    return VirtualDataset(dataset) if dataset.is_virtual else _checked(path, dataset)


def _map(dataset: Any) -> NDArray[Any] | None:
    """A read-only view of a dataset that lies in the file just as NumPy would lay it out."""
    if isinstance(dataset, VirtualDataset):
        return None
    file, offset = dataset.file, dataset.id.get_offset()
    is_plain = dataset.id.get_type() == require_h5py().h5t.py_create(dataset.dtype)
    is_written = not dataset.chunks and dataset.id.get_storage_size() == dataset.nbytes
    if offset is None or not (is_plain and is_written) or (file.mode, file.driver) != ("r", "sec2"):
        return None
    buffer = mmap.mmap(file.id.get_vfd_handle(), 0, access=mmap.ACCESS_READ)
    return np.ndarray(dataset.shape, dataset.dtype, buffer, offset)


def _checked(path: Path, dataset: Any) -> Any:
    """HDF5 gives zeros, and no error, for entries in other files that are short or absent."""
    if dataset.external or Path(dataset.file.filename) != path:
        raise FileError(
            f"{dataset.name!r} in {path} keeps its entries in another file. "
            "Copy them into an ordinary dataset."
        )
    source_lengths(dataset)
    return dataset
