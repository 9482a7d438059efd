"""Reading a tensor from a file of any supported format."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from invariantc.errors import FileError, InvariantError
from invariantc.io.binary.hdf5 import hdf5_variables
from invariantc.io.binary.matlab import mat5_variables
from invariantc.io.binary.netcdf import netcdf_variables
from invariantc.io.binary.numpy_files import npy_variables, npz_variables
from invariantc.io.binary.variables import Variables, chosen, reading
from invariantc.io.binary.zarr_stores import zarr_variables
from invariantc.io.text import read_table, read_tns

_Lister = Callable[[Path], AbstractContextManager[Variables]]

_TEXT: dict[str, Callable[..., Any]] = {
    **dict.fromkeys((".tns", ".sptensor"), read_tns),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat"), read_table),
}
_BINARY: dict[str, _Lister] = {
    ".npy": npy_variables,
    ".npz": npz_variables,
    ".mat": mat5_variables,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), hdf5_variables),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), netcdf_variables),
    **dict.fromkeys((".zarr", ".zip"), zarr_variables),
}
# A MATLAB header ends in its version and two letters, both in the writer's byte order.
_MATLAB_5, _MATLAB_73 = (b"\0\1IM", b"\1\0MI"), (b"\0\2IM", b"\2\0MI")
_MATLAB_HEADER = 512  # bytes, in v7.3


def load(path: str | os.PathLike[str], variable: str | None = None, **options: Any) -> Any:
    """Read a tensor from a NumPy, MATLAB, HDF5, Zarr, NetCDF, ``.tns`` or table file.

    The modes come in the order that the program which saved them showed. Large formats are read
    only as their entries are needed. Nothing is ever unpickled.

    Parameters
    ----------
    path
        A local file, or a Zarr folder.
    variable
        The array to read, where the file holds several: ``"X"``, ``"group/X"`` or ``"struct.X"``.
        In a table, the column of values.
    **options
        For text files, those of ``invariantc.io.text.read_table`` or ``read_tns``.

    Returns
    -------
    numpy.ndarray, FileArray, SparseTensor or LabelledTensor
        A ``LabelledTensor`` holds one of the others, where the file names its modes.

    Raises
    ------
    FileError
        If the file is damaged, holds no real tensor, or holds several and none is chosen.
    MissingExtraError
        If the format's library is not installed.

    Examples
    --------
    >>> import tempfile, numpy as np, invariantc as ic
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/scan.npz", X=np.ones((2, 3, 4)), rate=50)
    ...     ic.load(f"{folder}/scan.npz").shape
    (2, 3, 4)
    """
    if not isinstance(path, str | os.PathLike):
        raise InvariantError(f"path must be a file's name; got a {type(path).__name__}.")
    if not isinstance(variable, str | None):
        raise InvariantError(f"variable must be a name; got {variable!r}.")
    if "://" in str(path) and not os.path.exists(path):
        raise FileError("only local files can be read, not URLs. Download the file first.")
    file = Path(path)
    options = {name: value for name, value in options.items() if value is not None}
    text_reader = _text_reader(file)
    if text_reader and not os.path.isdir(file):
        return _read_text(text_reader, file, variable, options)
    lister = _lister(file, variable)
    _check_options(file, options, ())
    with lister(file) as variables:
        if variable is None and "format_version" in variables:
            _refuse_result(file, variables)
        return chosen(file, variables, variable).read()


def _refuse_result(path: Path, variables: Variables) -> None:
    for name, reader in ("programs", "load_model"), ("vector_0", "load_recovery"):
        if name in variables:
            raise FileError(
                f"{path} is a saved result, not data. Open it with invariantc.{reader}, or name "
                "one of its arrays as the variable."
            )


def _text_reader(path: Path) -> Callable[..., Any] | None:
    return _TEXT.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def is_table(path: Path) -> bool:
    """Whether :func:`load` takes a file of this name for a table."""
    return _text_reader(path) is read_table


def _read_text(
    reader: Callable[..., Any], path: Path, variable: str | None, options: dict[str, Any]
) -> Any:
    accepted = signature(reader).parameters.keys() - {"path"}
    if variable is not None:
        if "value" in options:
            raise InvariantError("in a table, variable means the same as value. Give only one.")
        options = options | {"value" if "value" in accepted else "variable": variable}
    _check_options(path, options, accepted)
    return reader(path, **options)


def _check_options(path: Path, options: Mapping[str, Any], accepted: Collection[str]) -> None:
    if unknown := sorted(options.keys() - accepted):
        raise InvariantError(
            f"{unknown[0]!r} is not an option for {path}. "
            + (f"Its options are {', '.join(sorted(accepted))}." if accepted else "Leave it out.")
        )


def _lister(path: Path, variable: str | None) -> _Lister:
    """By the first bytes where they tell, since several of the formats are also HDF5."""
    with reading(path, "file"):
        if path.is_dir():
            return zarr_variables
        with path.open("rb") as file:
            head = file.read(_MATLAB_HEADER + 4)
    named = _BINARY.get(path.suffix.lower())
    if head.startswith(b"\x93NUMPY"):
        return npy_variables
    if head.startswith((b"CDF\1", b"CDF\2", b"CDF\5")):
        return netcdf_variables
    if head.startswith(b"\x89HDF"):
        return netcdf_variables if named is netcdf_variables else hdf5_variables
    if head.startswith(b"MATLAB 7.3") or head[124:128] in _MATLAB_73:
        return partial(hdf5_variables, is_matlab=True)
    if named is mat5_variables and head[_MATLAB_HEADER:] == b"\x89HDF":
        return hdf5_variables  # the header is blank, but the arrays may still bear MATLAB's marks
    if head[124:128] in _MATLAB_5 or named is mat5_variables:
        return partial(mat5_variables, name=variable)
    if named is None:
        raise FileError(
            f"the format of {path} is unknown. Its name should end in one of "
            f"{', '.join([*_BINARY, *_TEXT])}; only text files may be gzipped. "
            "Save a spreadsheet or a data frame as CSV."
        )
    return named
