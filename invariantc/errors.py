"""The exceptions that bad input raises, and the checks of plain arguments and of extras."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from textwrap import shorten
from typing import Any

# Characters kept of a library's message, which may quote a whole file: about two lines of a
# terminal.
LONGEST_CAUSE = 200


class InvariantError(ValueError):
    """Bad input of any kind: a ``ValueError`` from which every error of this package derives."""


class GraphError(InvariantError):
    """A graph or an expression is malformed, or does not suit the request."""


class ShapeError(InvariantError):
    """A tensor's order or dimensions do not fit."""


class DataError(InvariantError):
    """A tensor's entries cannot be used."""


class MissingEntriesError(DataError):
    """A tensor has missing entries, where every entry is needed."""


class FileError(InvariantError):
    """A file cannot be read or written."""


class MissingExtraError(InvariantError, ImportError):
    """An optional library is not installed."""


class LimitError(InvariantError):
    """The request is past a stated limit."""


class MemoryLimitError(LimitError):
    """No plan fits in ``limit`` bytes; ``least`` is a limit under which the same call works.

    For a program on arrays in memory it is the smallest such limit.
    """

    def __init__(self, limit: int, least: int, cause: str = "") -> None:
        super().__init__(limit, least, cause)
        self.limit = limit
        self.least = least
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"this needs at least {self.least} bytes of working memory, but the limit is "
            f"{self.limit} bytes. Raise memory_limit, or ask for less. {self.cause}"
        ).rstrip()


def cause_of(error: Exception) -> str:
    """The operating system's message for a failure, or else the library's, on one short line."""
    words = getattr(error, "strerror", None) or str(error)
    return shorten(words, LONGEST_CAUSE).removesuffix(".") or type(error).__name__


def whole_number(value: object, name: str, least: int, error: type[InvariantError]) -> int:
    """Return ``value`` as an ``int``, or raise ``error`` unless it is one from ``least`` up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise error(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def number_between(value: object, name: str, low: float, high: float = math.inf) -> float:
    """Return ``value`` as a ``float``, which must lie strictly between the bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        wanted = "finite" if high == math.inf else f"below {high:g}"
        if low > -math.inf:
            wanted = f"above {low:g} and {wanted}"
        raise InvariantError(f"{name} must be a number that is {wanted}; got {value!r}.")
    return float(value)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional library, or raise an error that names the extra which brings it.

    ``purpose`` is the subject of the message's first sentence, such as "reading HDF5".
    """
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}, which cannot be imported ({error}). Install invariantc "
            f'with its extra "{extra}": in its source folder, run pip install ".[{extra}]".'
        ) from error


def one_of(value: object, name: str, choices: Collection[str]) -> str:
    """The value, which must be among the choices."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InvariantError(f"{name} must be one of {listed}; got {value!r}.")
    return value
