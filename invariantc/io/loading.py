"""Reading a tensor from a file of any supported format."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from invariantc.arrays.tables import is_pandas
from invariantc.errors import FileError, InvariantError
from invariantc.io.binary.hdf5 import hdf5_variables
from invariantc.io.binary.matlab import mat5_variables
from invariantc.io.binary.netcdf import netcdf_variables
from invariantc.io.binary.numpy_files import npy_variables, npz_variables
from invariantc.io.binary.variables import HOLDS_TEXT, Variables, chosen, reading
from invariantc.io.binary.zarr_stores import zarr_variables
from invariantc.io.formats import COMPRESSIONS, TABLES, matching, suffix_of

_Lister = Callable[[Path], AbstractContextManager[Variables]]

_TEXT = {
    **dict.fromkeys((".tns", ".sptensor", ".ktensor"), "read_tns"),
    **dict.fromkeys(TABLES, "read_table"),
    **dict.fromkeys((".json", ".hif"), "read_hif"),
    ".mpx": "read_mpx",
}
"""The readers of ``invariantc.io.text``, which is imported only when one of them is needed."""
_IS_EXPORTED = re.compile(rb"(?:sp|k)?tensor\s+\d+ *\r?\n|matrix\s+\d+ *\r?\n").match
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


def load(path: Any, variable: str | None = None, **options: Any) -> Any:
    """Read a tensor from a file, from a file for each sample, or from a pandas table.

    The modes come in the order that the program which saved them showed. Large formats are read
    only as their entries are needed. Nothing is ever unpickled.

    Suffixes may be in any letter case. Dates among the labels become ``datetime64``, or text if
    NumPy lacks their calendar. A name that several modes share gains the mode's number. A list of
    files keeps its order, and a pattern's files are sorted with ``s2`` before ``s10``. Dense binary
    formats may hold complex entries, which only programs take.

    Parameters
    ----------
    path
        A local file or a Zarr folder; a list of files, or a pattern such as ``"scans/*.csv"``; or
        a ``DataFrame`` or a ``Series``.
    variable
        The array to read, where the file holds several: ``"X"``, ``"group/X"`` or ``"struct.X"``.
        In a table, the column of values.
    **options
        Those of the format's reader, such as ``invariantc.io.text.read_table``. With ``layout``, a
        file of any name is a table.

    Returns
    -------
    numpy.ndarray, FileArray, SparseTensor, LabelledTensor or list
        A ``LabelledTensor`` holds one of the others, where the file names its modes. A list holds
        hyperedges.

    Raises
    ------
    FileError
        If the file is damaged, holds no tensor, or can be read in several ways.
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
    if not isinstance(variable, str | None):
        raise InvariantError(f"variable must be a name; got {variable!r}.")
    options = {name: value for name, value in options.items() if value is not None}
    if is_pandas(path):
        from invariantc.arrays.tables.frames import read_frame
        from invariantc.arrays.tables.reading import Options

        return read_frame(path, Options(**_accepted("a pandas table", Options, variable, options)))
    is_list = (
        isinstance(path, Iterable)
        and not isinstance(path, str | bytes)
        and not hasattr(path, "shape")
    )
    paths = list(path) if is_list else [path]
    for each in paths:
        if not isinstance(each, str | os.PathLike):
            raise InvariantError(f"path must be a file's name; got a {type(each).__name__}.")
        if "://" in str(each) and not os.path.exists(each):
            raise FileError("only local files can be read, not URLs. Download the file first.")
    if not is_list and not (paths := matching(path)):
        return _load_file(Path(path), variable, options)
    from invariantc.io.stacks import stacked_files

    files = list(map(Path, paths))
    return stacked_files(files, lambda file: _load_file(file, variable, options), sort=not is_list)


def _load_file(file: Path, variable: str | None, options: dict[str, Any]) -> Any:
    if name := _text_reader(file, "layout" in options):
        reader = getattr(import_module("invariantc.io.text"), name)
        return reader(file, **_accepted(file, reader, variable, options))
    lister = _lister(file, variable)
    _check_options(file, options, ())
    with lister(file) as variables:
        if variable is None and (opener := _result_reader(variables)):
            raise FileError(
                f"{file} is a saved result, not data. Open it with invariantc.{opener}, or name "
                "one of its arrays as the variable."
            )
        return chosen(file, variables, variable).read()


def text_array(path: Path, variable: str | None) -> Any:
    """An array of text in a NumPy file, such as the class of each sample; or else ``None``."""
    if path.suffix.lower() not in (".npy", ".npz"):
        return None
    with _lister(path, variable)(path) as variables:
        found = variables.get(variable or "")
        return found.read().astype(str) if found and found.refusal == HOLDS_TEXT else None


def variable_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """By name, those of the arrays in a binary file. Text and patterns of files have none."""
    if not os.path.exists(path) or path.suffix.lower() not in _BINARY or is_table(path):
        return {}
    with _lister(path, None)(path) as variables:
        return {name: each.shape or () for name, each in variables.items() if name}


def _result_reader(variables: Variables) -> str | None:
    readers = {"programs": "load_model", "vector_0": "load_recovery"}
    is_result = "format_version" in variables
    return next(
        (reader for name, reader in readers.items() if is_result and name in variables), None
    )


def saved_result(path: Path) -> str | None:
    """The name of the function that opens this file, if it holds a result and not data."""
    if path.suffix.lower() != ".npz" or not os.path.isfile(path):
        return None
    with _lister(path, None)(path) as variables:
        return _result_reader(variables)


def _text_reader(path: Path, has_layout: bool) -> str | None:
    if os.path.isdir(path):
        return None
    with reading(path, "file"):
        head, suffix = b"", suffix_of(path)
        if not path.is_fifo():
            with path.open("rb") as file:
                head = file.read(64)
    if _IS_EXPORTED(head) and not has_layout and suffix not in _BINARY:
        return "read_tns"
    is_binary = suffix in _BINARY and suffix not in COMPRESSIONS
    return "read_table" if has_layout and not is_binary else _TEXT.get(suffix)


def is_table(path: Path, has_layout: bool = False) -> bool:
    """Whether :func:`load` takes this file for a table."""
    return os.path.exists(path) and _text_reader(path, has_layout) == "read_table"


def _accepted(
    source: object, reader: Callable[..., Any], variable: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """The options for a reader, which may know the variable as its ``value``."""
    accepted = signature(reader).parameters.keys() - {"path"}
    if variable is not None:
        if "value" in options:
            raise InvariantError("in a table, variable means the same as value. Give only one.")
        options = options | {"value" if "value" in accepted else "variable": variable}
    _check_options(source, options, accepted)
    return options


def _check_options(path: object, options: Mapping[str, Any], accepted: Collection[str]) -> None:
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
            f"{', '.join([*_BINARY, *_TEXT])}; only text may be compressed. "
            "For a table of another name, give its layout, such as layout='long'."
        )
    return named
