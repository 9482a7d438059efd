"""HDF5, and telling it from the formats that are built on it."""

import mmap
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import FileError, require
from invariantc.io.binary.dimensions import decoded_labels, labelled
from invariantc.io.binary.file_array import FileArray
from invariantc.io.binary.matlab import mat73_variables
from invariantc.io.binary.netcdf import netcdf_variables
from invariantc.io.binary.packing import Packing
from invariantc.io.binary.variables import Variable, Variables, array_variable, reading

_NETCDF_MARKS = ("_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates")


@contextmanager
def hdf5_variables(path: Path, is_matlab: bool = False) -> Iterator[Variables]:
    """The datasets by their paths, or the variables of a MATLAB v7.3 or NetCDF-4 file."""
    with reading(path, "MATLAB v7.3 file" if is_matlab else "HDF5 file"), _opened(path) as file:
        h5py = _library()
        own = (name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink))
        marks = {mark for node in (file, *map(file.get, own)) for mark in node.attrs}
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


def _library() -> Any:
    return require("h5py", "hdf5", "reading HDF5 and MATLAB v7.3 files")


def _opened(path: Path) -> Any:
    return _library().File(path, "r")


def _datasets(path: Path, file: Any) -> Variables:
    h5py = _library()
    names: list[str] = []
    file.visit_links(names.append)
    links = {name: file.get(name, getlink=True) for name in names}
    found: Variables = {}
    seen = set()
    # Of a dataset's names, the first that is not a soft link is the candidate.
    for name in sorted(names, key=lambda name: isinstance(links[name], h5py.SoftLink)):
        if isinstance(links[name], h5py.ExternalLink):
            refusal = f"is a link into {links[name].filename!r}. Load that file."
            found[name] = Variable(None, refusal=refusal)
        elif isinstance(dataset := file.get(name), h5py.Dataset):
            shape = (0,) if dataset.shape is None else dataset.shape
            variable = array_variable(shape, dataset.dtype, partial(_labelled_array, path, dataset))
            found[name] = replace(variable, auxiliary=dataset.is_scale or dataset.id in seen)
            seen.add(dataset.id)
    return found


def _labelled_array(path: Path, dataset: Any) -> Any:
    # A scale_factor alone means other things in other fields, such as the age of a universe.
    is_packed = "_FillValue" in dataset.attrs or "add_offset" in dataset.attrs
    packing = Packing.of(dataset.dtype, dataset.attrs) if is_packed else None
    name = _checked(path, dataset).name
    array = FileArray(
        path, name, dataset.shape, dataset.dtype, dataset.chunks, _open, "C", packing, _map
    )
    dims: list[str] = []
    labels: list[Any] = []
    for dimension in dataset.dims:
        scale = dimension[0] if len(dimension) else None
        if scale is None or scale.ndim != 1:
            dims.append(dimension.label)
            labels.append(None)
        else:
            dims.append(dimension.label or dimension.keys()[0] or posixpath.basename(scale.name))
            labels.append(decoded_labels(_checked(path, scale)[()], scale.attrs, "netcdf"))
    return labelled(array, dims, labels)


def _reversed_array(path: Path, dataset: Any) -> FileArray:
    name = _checked(path, dataset).name
    chunks = dataset.chunks and dataset.chunks[::-1]
    return FileArray(path, name, dataset.shape[::-1], dataset.dtype, chunks, _open, "F", _map=_map)


def _open(path: Path, name: str) -> Any:
    return _checked(path, _opened(path)[name])


def _map(dataset: Any) -> NDArray[Any] | None:
    """A read-only view of a dataset that lies in the file just as NumPy would lay it out."""
    file, offset = dataset.file, dataset.id.get_offset()
    is_plain = dataset.id.get_type() == _library().h5t.py_create(dataset.dtype)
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
    sources = dataset.virtual_sources() if dataset.is_virtual else ()
    for name, member in {(source.file_name, source.dset_name) for source in sources}:
        source = path if name == "." else path.parent / name
        with reading(source, f"source of the virtual dataset in {path}"), _opened(source) as file:
            file[member]
    return dataset
