"""Nested lists as arrays, and what is wrong with those that are none. No error prints the data."""

from numbers import Real
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np

from invariantc.errors import LONGEST_CAUSE, DataError


def regular(given: Any, name: str) -> Any:
    """An array, with its mask if it has one."""
    try:
        return np.asanyarray(given)
    except (TypeError, ValueError) as error:
        cause = _raggedness(given) or shorten(str(error), LONGEST_CAUSE)
        raise DataError(f"{name} is not a regular array of numbers: {cause}") from error


class Ragged(NamedTuple):
    """The subscripts, such as ``[2][0]``, and the shapes of two members of one sequence."""

    first: str
    first_shape: tuple[int, ...]
    other: str
    other_shape: tuple[int, ...]


def first_ragged(given: Any, at: str = "") -> Ragged | None:
    """The first two members of nested sequences that differ in shape, if any do."""
    is_nested = isinstance(given, np.ndarray) and given.dtype == object and given.ndim
    shapes: list[tuple[int, ...]] = []
    for place, member in enumerate(given if is_nested or isinstance(given, list | tuple) else ()):
        try:
            shapes.append(np.shape(member))
        except (TypeError, ValueError):
            return first_ragged(member, f"{at}[{place}]") if len(at) < LONGEST_CAUSE else None
        if shapes[-1] != shapes[0]:
            return Ragged(f"{at}[0]", shapes[0], f"{at}[{place}]", shapes[-1])
    return None


def _raggedness(given: Any) -> str:
    if not (found := first_ragged(given)):
        return ""
    return (
        f"it is ragged, since {found.first} has the shape {found.first_shape} and {found.other} "
        f"has {found.other_shape}. Pad its members with NaN, or cut them to one shape."
    )


def other_contents(array: Any) -> str:
    """In words, what an array holds in place of real numbers."""
    if array.dtype.kind in "SUT":
        return f"it holds text: its type is {array.dtype}"
    if array.dtype != object or not isinstance(array, np.ndarray):
        return f"its type is {shorten(str(array.dtype), LONGEST_CAUSE)}"
    if ragged := _raggedness(array):
        return ragged.removesuffix(".")
    for index, entry in np.ndenumerate(array):
        if not isinstance(entry, Real):
            return f"its type is object, and its entry {index} is a {type(entry).__name__}"
    return "its type is object. Convert it with astype(float)"
