"""Python values as JSON that refers to the arrays of an archive, and back with their types."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.io.archives import Arrays

_JSON_TYPES = type(None), bool, int, float, str


def encoded(name: str, value: Any, store: Callable[[str, NDArray[Any]], str]) -> Any:
    """A JSON scalar as it is, and anything else as a list of its type and its contents.

    ``store`` keeps an array under about the given name, and returns the name that it took. A value
    that would not come back as it is, such as an instance of a subclass, is a ``TypeError``.

    Examples
    --------
    >>> encoded("parts", (1, None, [np.ones(3)]), lambda name, array: name)
    ['tuple', 1, None, ['list', ['array', 'parts_2_0']]]
    """
    kind = type(value)
    if kind in _JSON_TYPES:
        return value
    if kind in (list, tuple):
        members = (encoded(f"{name}_{at}", each, store) for at, each in enumerate(value))
        return [kind.__name__, *members]
    if kind is dict:
        return ["dict", *encoded(name, list(value.items()), store)[1:]]
    if kind is complex:
        return ["complex", value.real, value.imag]
    if kind is np.ndarray and value.dtype == object:
        return ["objects", value.shape, encoded(name, list(value.flat), store)]
    if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        return ["array", store(name, value)]
    if isinstance(value, np.generic) and not value.dtype.hasobject:
        if value.dtype.kind in "biufU" and type(value.item()) in _JSON_TYPES:
            return ["scalar", value.dtype.str, value.item()]
        return ["element", store(name, np.asarray(value))]
    raise TypeError(
        f"a {kind.__name__} is not a number, text, a plain array, or a list, tuple or dict of those"
    )


def decoded(node: Any, arrays: Arrays) -> Any:
    """What :func:`encoded` was given."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case ["list", *members]:
            return [decoded(each, arrays) for each in members]
        case ["tuple", *members]:
            return tuple(decoded(each, arrays) for each in members)
        case ["dict", *items]:
            return dict(decoded(each, arrays) for each in items)
        case ["complex", real, imaginary]:
            return complex(real, imaginary)
        case ["objects", shape, members]:
            return np.fromiter(decoded(members, arrays), object).reshape(shape)
        case ["array", name]:
            return arrays[name]
        case ["scalar", dtype, item]:
            return np.dtype(dtype).type(item)
        case ["element", name]:
            return arrays[name][()]
    raise ValueError("an attribute is of no known type")
