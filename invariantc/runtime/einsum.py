"""``einsum``: the compiler behind NumPy's call."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from invariantc.compiler.subscripts import Contraction, Shape, contraction, split_arguments
from invariantc.errors import DataError, ShapeError
from invariantc.runtime.program import Precision, Program, one_off_program

_EXACT_IN_FLOAT64 = 2**53  # whole numbers below it are added and multiplied without rounding
_PLANS = 256  # that are kept; a program seldom has more calls of its own


def einsum(
    *arguments: Any,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = True,
    memory_limit: float | None = None,
    precision: Precision = "double",
) -> Any:
    """``numpy.einsum``, by the compiler. It takes the same call, and gives the same shape and type.

    An array that is passed twice is one operand, so the work that its copies share is done once.
    Sums are in double precision whatever the type, and the result is never a view.

    Parameters
    ----------
    arguments
        Subscripts and then the operands, or each operand followed by a list of its indices.
    out, dtype, order, casting
        As in NumPy.
    optimize
        It is ignored, since the order is always planned.
    memory_limit, precision
        As for :func:`compile`.

    Raises
    ------
    DataError
        If a result does not fit its integer type, where NumPy would wrap it around.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> X = np.arange(24).reshape(2, 3, 4)
    >>> ic.einsum("abc,ade,fbe,fdc", X, X, X, X)
    np.int64(18187408)
    >>> ic.einsum("...ii->...i", np.ones((5, 2, 2))).shape
    (5, 2)
    """
    text, given = split_arguments(arguments)
    arrays, places = list(map(np.asarray, given)), list(map(id, given))
    shapes, identities = tuple([a.shape for a in arrays]), tuple(map(places.index, places))
    parsed, program = _planned(text, shapes, identities, memory_limit, precision)
    types = tuple([array.dtype for array in arrays])
    asked = None if dtype is None else np.dtype(dtype)
    kind = _result_type(types, None if out is None else out.dtype, asked, casting)
    if dtype is not None:
        arrays = [a if np.can_cast(a.dtype, kind) else a.astype(kind) for a in arrays]
    if out is not None and out.shape != parsed.shape:
        raise ShapeError(f"the result has the shape {parsed.shape}, but out has {out.shape}.")

    if kind.kind in "iu":
        exact = _planned(text, shapes, identities, memory_limit, "double")[1]
        result = _whole_numbers(text, parsed, exact, arrays, kind)
    elif kind.kind == "b" or kind.char in "efdFD":
        result = _run(parsed, program, arrays)
    else:  # objects, and floats that are longer than the kernels'
        result = np.einsum(text, *arrays, dtype=kind, optimize=True)
    layout: Any = "F" if order == "A" and all(a.flags.f_contiguous for a in arrays) else order
    result = np.asarray(result, kind, layout)
    if out is None:
        return result[()] if not result.ndim else result
    out[...] = result
    return out


@lru_cache(_PLANS)
def _planned(
    text: str,
    shapes: tuple[Shape, ...],
    identities: tuple[Hashable, ...],
    limit: float | None,
    precision: Precision,
) -> tuple[Contraction, Program | None]:
    """Without a program if there is nothing to contract."""
    parsed = contraction(text, shapes, identities)
    if not parsed.operands or not all(map(prod, shapes)):
        return parsed, None
    specs = {name: shape for name, (_, shape) in parsed.operands.items()}
    return parsed, one_off_program(parsed.term, specs, limit, precision)


@lru_cache(_PLANS)
def _result_type(
    types: tuple[np.dtype[Any], ...], out: np.dtype[Any] | None, dtype: Any, casting: Any
) -> np.dtype[Any]:
    everything = [*types, *([] if out is None else [out])]
    if wrong := [each for each in everything if each.kind not in "biufcO"]:
        raise DataError(f"einsum needs numbers, but an operand has the type {wrong[0]}.")
    kind = np.result_type(*everything) if dtype is None else dtype
    for source, target in [(each, kind) for each in types] + ([] if out is None else [(kind, out)]):
        if not np.can_cast(source, target, casting):
            raise DataError(f"{source} cannot be cast to {target} with casting={casting!r}.")
    return kind


def _run(parsed: Contraction, program: Program | None, arrays: Sequence[NDArray[Any]]) -> Any:
    if program is None:
        result = np.full(parsed.shape, float(bool(parsed.terms)))
    else:
        operands = {
            name: arrays[place].reshape(shape) for name, (place, shape) in parsed.operands.items()
        }
        result = program.run(operands)[0].reshape(parsed.shape)
    for place in parsed.scalars if parsed.terms else ():
        result = result * arrays[place].reshape(())
    return result


def _whole_numbers(
    text: str,
    parsed: Contraction,
    program: Program | None,
    arrays: Sequence[NDArray[Any]],
    kind: np.dtype[Any],
) -> NDArray[Any]:
    """Exactly: by the compiler if no sum of sizes can be rounded, and otherwise by NumPy."""
    largest = (max(int(a.max(initial=0)), -int(a.min(initial=0))) for a in arrays)
    if (bound := parsed.terms * prod(largest)) >= _EXACT_IN_FLOAT64:
        sizes = _run(parsed, program, [np.abs(a.astype(float)) for a in arrays])
        bound = 2 * np.max(sizes, initial=0)  # which has room for its own rounding
    if bound < _EXACT_IN_FLOAT64:
        result = np.asarray(_run(parsed, program, arrays)).astype(np.int64)
    else:
        wide = np.int64 if bound <= np.iinfo(np.int64).max else object
        result = np.asarray(np.einsum(text, *(a.astype(wide) for a in arrays), optimize=True), wide)
    for value in int(result.min(initial=0)), int(result.max(initial=0)):
        if not np.iinfo(kind).min <= value <= np.iinfo(kind).max:
            raise DataError(
                f"the result has the entry {value}, which {kind} cannot hold. Give a wider dtype, "
                "such as float, or object for any whole number."
            )
    return result
