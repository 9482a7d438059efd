"""Named values as the plain arrays of a versioned ``.npz`` file, and back. Nothing is pickled."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from invariantc.errors import FileError, cause_of

FORMAT_VERSION = 1  # raised only by a change that would make earlier releases misread a file

Arrays = Mapping[str, NDArray[Any]]

# What zipfile and NumPy raise for bad bytes, and what a missing or misshapen array leads to.
_DAMAGE_ERRORS = (
    *(BadZipFile, EOFError, OSError, RuntimeError, SyntaxError, TokenError, zlib.error),
    *(AttributeError, LookupError, MemoryError, OverflowError, TypeError, ValueError),
)


def checked_path(path: str | os.PathLike[str]) -> Path:
    """The path of a result."""
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"expected the path of a .npz file; got a {type(path).__name__}.")
    return Path(path)


def flattened(name: str, value: Any) -> dict[str, NDArray[Any]]:
    """The arrays of a value. The members of a list are numbered, and ``None`` has no array.

    Examples
    --------
    >>> list(flattened("coef", [[1, 2], [None, (3, 4)]]))
    ['coef_0_0', 'coef_0_1', 'coef_1_1']
    """
    if not isinstance(value, list):
        return {} if value is None else {name: np.asarray(value)}
    members = (flattened(f"{name}_{number}", each) for number, each in enumerate(value))
    return {key: array for member in members for key, array in member.items()}


def gathered(name: str, arrays: Arrays) -> Any:
    """What :func:`flattened` was given, but with an array for a tuple."""
    if name in arrays:
        return arrays[name] if arrays[name].ndim else arrays[name].item()
    if not any(key.startswith(f"{name}_0") for key in arrays):
        return None
    members = (gathered(f"{name}_{number}", arrays) for number in count())
    return list(takewhile(lambda member: member is not None, members))


def as_json(value: Any) -> str:
    """Numbers, text, ``None`` and their sequences. Anything else is a ``TypeError``."""

    def plain(other: Any) -> Any:
        if not isinstance(other, np.ndarray | np.generic | range):
            raise TypeError(f"a {type(other).__name__} is not a number, text or a tuple of those")
        return np.asarray(other).tolist()

    return json.dumps(value, default=plain)


def with_tuples(value: Any) -> Any:
    """A value from JSON, with a tuple for each list."""
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def label_arrays(name: str, labels: Iterable[Any]) -> dict[str, NDArray[Any]]:
    """Labels as an array of one type or, if that would change any, as JSON in ``NAME_json``.

    Examples
    --------
    >>> label_arrays("nodes", ["a", "b"])
    {'nodes': array(['a', 'b'], dtype='<U1')}
    >>> print(label_arrays("nodes", [1, "1", (2, 3)])["nodes_json"])
    [1, "1", [2, 3]]
    """
    if isinstance(labels, np.ndarray) and not labels.dtype.hasobject:
        return {name: labels}
    labels = list(labels)
    if len(set(map(type, labels))) == 1 and np.isscalar(labels[0]):
        array = np.array(labels)
        if not array.dtype.hasobject and list(array) == labels:
            return {name: array}
    return {f"{name}_json": np.array(as_json(labels))}


def gathered_labels(name: str, arrays: Arrays) -> NDArray[Any] | None:
    """What :func:`label_arrays` was given, as an array."""
    if (text := gathered(f"{name}_json", arrays)) is None:
        return arrays.get(name)
    return np.fromiter(with_tuples(json.loads(text)), object)


def name_arrays(dims: Sequence[str] | None, coords: Arrays) -> dict[str, NDArray[Any]]:
    """The names of the modes as ``dims``, and the labels along mode k as ``coords_k``."""
    return flattened("dims", dims and tuple(dims)) | flattened(
        "coords", list(map(coords.get, dims or ()))
    )


def gathered_names(arrays: Arrays) -> tuple[tuple[str, ...] | None, dict[str, NDArray[Any]]]:
    """What :func:`name_arrays` was given."""
    dims = tuple(arrays["dims"].tolist()) if "dims" in arrays else ()
    keys = ((name, f"coords_{mode}") for mode, name in enumerate(dims))
    return dims or None, {name: arrays[key] for name, key in keys if key in arrays}


def write_archive(path: Path, arrays: Arrays) -> None:
    """Write the arrays with the format's version, and with their shapes as a check."""
    contents = json.dumps({name: array.shape for name, array in arrays.items()})
    members: dict[str, Any] = {"format_version": FORMAT_VERSION, "contents": contents, **arrays}
    with path.open("wb") as file:
        np.savez_compressed(file, **members)


@contextmanager
def reading_archive(path: Path) -> Iterator[Arrays]:
    """The arrays of a result. If the caller cannot make sense of them, the file is damaged."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise FileError(f"cannot read {path}: {cause_of(error)}.") from error
    try:
        with file, NpzFile(file, allow_pickle=False) as archive:
            _check_version(path, archive)
            arrays = {name: archive[name] for name in archive}
        for name, shape in json.loads(gathered("contents", arrays) or "{}").items():
            if list(arrays[name].shape) != shape:
                raise ValueError(f"{name} has shape {arrays[name].shape}, not {tuple(shape)}")
        yield arrays
    except FileError:
        raise
    except _DAMAGE_ERRORS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FileError(
            f"{path} is damaged, or is not a saved result ({cause}). Copy or make it again."
        ) from error


def _check_version(path: Path, archive: Arrays) -> None:
    if "format_version" not in archive:
        raise FileError(
            f"{path} has no format_version, so it is not a saved result. For a file of data, use "
            "invariantc.load."
        )
    if (version := archive["format_version"].item()) > FORMAT_VERSION:
        raise FileError(
            f"{path} has format version {version}, but this release reads only up to "
            f"{FORMAT_VERSION}. Upgrade invariantc."
        )
