"""What a file holds, the choice of one tensor in it, and the errors of reading."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import (
    FileError,
    InvariantError,
    LimitError,
    MissingExtraError,
    cause_of,
    require,
)

Found = TypeVar("Found")

HOLDS_TEXT = "holds text, not numbers."
_MOST_VARIABLES_SHOWN = 30  # in a message: about one screen


@dataclass(frozen=True)
class Variable:
    """One named thing in a file.

    Attributes
    ----------
    shape
        Empty for what holds no numbers. None for what may be a tensor, but cannot be looked into.
    read
        Gives what :func:`invariantc.load` returns.
    refusal
        Why it cannot be used, as a sentence that lacks its subject.
    auxiliary
        Whether it describes or belongs to another variable, and so is read only by name.
    """

    shape: tuple[int, ...] | None
    read: Callable[[], Any] = lambda: None
    refusal: str = ""
    auxiliary: bool = False


Variables = dict[str, Variable]


def require_h5py() -> Any:
    """The module ``h5py``, or an error that names its extra."""
    return require("h5py", "hdf5", "reading HDF5 and MATLAB v7.3 files")


def array_variable(
    shape: tuple[int, ...], dtype: np.dtype[Any], read: Callable[[], Any], is_sparse: bool = False
) -> Variable:
    """An array of any type, which is refused unless it holds numbers."""
    if is_sparse and (dtype.kind == "c" or dtype.names):
        return Variable(shape, read, "has complex values, but a sparse tensor must be real.")
    if dtype.kind in "SUT":
        return Variable((), read, HOLDS_TEXT)
    if dtype.kind not in "biufc":
        return Variable((), read, f"must hold numbers, but its type is {dtype}.")
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {shape}")
    if 0 in shape:
        return Variable((), read, f"is empty: its shape is {shape}.")
    return Variable(shape, read)


def attempt(call: Callable[[], Found], kind: str) -> Found | Variable:
    """The result of ``call``, or a ``Variable`` that records why this one cannot be read."""
    try:
        return call()
    except MissingExtraError:
        raise
    except LimitError as error:
        return Variable(None, refusal=f"cannot be read: {error}")
    except Exception as error:
        return Variable(
            None,
            refusal=f"cannot be read ({cause_of(error)}). It is of a kind that is not supported, "
            f"or this is not a complete {kind}.",
        )


def chosen(path: Path, variables: Mapping[str, Variable], name: str | None) -> Variable:
    """The variable of that name or, without a name, the only one that can be meant."""
    if not variables:
        raise FileError(f"{path} holds no arrays.")
    if name and "" in variables:
        raise FileError(f"{path} holds just one array, which has no name. Leave the variable out.")
    if name is None:
        candidates = _candidates(variables)
        if len(candidates) > 1:
            raise FileError(
                f"{path} holds several arrays. Choose one with --variable, or in Python with "
                f"variable=:{_listing(candidates)}"
            )
        (name,) = candidates
    found = variables.get(name) or variables.get(name.strip("/"))
    if found is None:
        raise FileError(f"{path} has no variable {name!r}. It holds:{_listing(variables)}")
    if found.refusal:
        raise FileError(f"{f'{name!r} in ' if name else ''}{path} {found.refusal}")
    return found


def _candidates(variables: Mapping[str, Variable]) -> Mapping[str, Variable]:
    """Scalars, and what only describes another variable, give way to any array."""
    own = {name: each for name, each in variables.items() if not each.auxiliary}
    arrays = {name: v for name, v in own.items() if v.shape is None or math.prod(v.shape) > 1}
    return arrays or own or variables


def _listing(variables: Mapping[str, Variable]) -> str:
    lines = [
        f"{name if name.isprintable() else repr(name)}  {variable.refusal or variable.shape}"
        for name, variable in variables.items()
    ]
    if len(lines) > _MOST_VARIABLES_SHOWN:
        lines[_MOST_VARIABLES_SHOWN:] = [f"and {len(lines) - _MOST_VARIABLES_SHOWN} more"]
    return "".join(f"\n  {line}" for line in lines)


def check_fits(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> None:
    """Refuse to read all of an array that would take more than the default memory limit."""
    if (needed := math.prod(map(float, shape)) * dtype.itemsize) > resolve_limit(None):
        raise LimitError(
            f"reading the whole array of shape {shape} in {path} would take {needed:.3g} bytes, "
            f"which is over half of this machine's memory. {advice}"
        )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's failure into a ``FileError``. A damaged file can raise any type at all."""
    try:
        yield
    except InvariantError:
        raise
    except MemoryError as error:
        raise LimitError(f"{path} is damaged, or too large for memory ({error}).") from error
    except (FileNotFoundError, NotADirectoryError, PermissionError, BlockingIOError) as error:
        raise FileError(f"cannot read {path}: {cause_of(error)}.") from error
    except Exception as error:
        raise FileError(
            f"{path} is not a complete {kind} ({cause_of(error)}). Copy it or save it again."
        ) from error
