"""``einsum``: the compiler behind NumPy's call."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from invariantc.arrays import source_of
from invariantc.compiler.subscripts import Contraction, Shape, contraction, split_arguments
from invariantc.errors import DataError, ShapeError
from invariantc.runtime.plans import Plan, plan_for
from invariantc.runtime.program import Precision, is_single, one_off_job

Array = NDArray[Any]

_EXACT_IN_FLOAT64 = 2**53  # whole numbers below it are added and multiplied without rounding
_PLANS = 256  # that are kept; a program seldom has more calls of its own
_WORKING_TYPES = {"e": np.float32, "f": np.float32, "F": np.complex64, "D": np.complex128}


def einsum(
    *arguments: Any,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = True,
    memory_limit: float | None = None,
    precision: Precision | None = None,
) -> Any:
    """``numpy.einsum``, by the compiler. It takes the same call, and gives the same shape and type.

    An array that is passed twice is one operand, so the work that its copies share is done once.
    The result is never a view.

    Parameters
    ----------
    arguments
        Subscripts and then the operands, or each operand followed by a list of its indices.
    out, dtype, order, casting
        As in NumPy.
    optimize
        It is ignored, since the order is always planned.
    memory_limit
        As for :func:`compile`.
    precision
        As for :func:`compile`. By default the work is done in the result's type, as in NumPy.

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
    arrays = list(map(np.asarray, given))
    asked = None if dtype is None else np.dtype(dtype)
    types = tuple([array.dtype for array in arrays])
    kind = _result_type(types, None if out is None else out.dtype, asked, casting)
    if dtype is not None:
        cast = {id(a): a if np.can_cast(a.dtype, kind) else a.astype(kind) for a in arrays}
        arrays = [cast[id(a)] for a in arrays]
    shapes, (stored, identities, orders) = tuple([a.shape for a in arrays]), _as_stored(arrays)
    numbers = is_single(precision or "double") and kind.kind == "f", kind.kind == "c"
    parsed, plan = _planned(text, shapes, identities, orders, memory_limit, *numbers)
    if out is not None and out.shape != parsed.shape:
        raise ShapeError(f"the result has the shape {parsed.shape}, but out has {out.shape}.")

    if kind.kind in "iu":
        result = _whole_numbers(text, arrays, parsed, plan, kind)
    elif kind.kind == "b" or kind.char in "efdFD":
        result = _run(parsed, plan, stored, None if precision else _WORKING_TYPES.get(kind.char))
    else:  # objects, and floats that are longer than the kernels'
        result = np.einsum(text, *arrays, dtype=kind, optimize=True)
    layout: Any = "F" if order == "A" and all(a.flags.f_contiguous for a in arrays) else order
    result = np.asarray(result, kind, layout)
    if out is None:
        return result[()] if not result.ndim else result
    out[...] = result
    return out


def _as_stored(arrays: list[Array]) -> tuple[list[Array], tuple[int, ...], tuple[Shape, ...]]:
    """The arrays with their axes as they lie in memory, so that a transpose needs no copy.

    Also the first place at which each stands, and the order of its axes, unless all are as given.
    """
    keys: list[Hashable] = list(map(id, arrays))
    orders: tuple[Shape, ...] = ()
    if not all(a.flags.c_contiguous for a in arrays):
        orders = tuple([tuple(sorted(range(a.ndim), key=lambda k: -a.strides[k])) for a in arrays])
        arrays = [a.transpose(order) for a, order in zip(arrays, orders)]
        keys = [(a.ctypes.data, a.shape, a.strides, a.dtype) for a in arrays]
    return arrays, tuple(map(keys.index, keys)), orders


@lru_cache(_PLANS)
def _planned(
    text: str,
    shapes: tuple[Shape, ...],
    identities: tuple[int, ...],
    orders: tuple[Shape, ...] = (),
    limit: float | None = None,
    single: bool = False,
    is_complex: bool = False,
) -> tuple[Contraction, Plan | None]:
    """Without a plan if there is nothing to contract."""
    parsed = contraction(text, shapes, identities, orders)
    if not parsed.operands or not all(map(prod, shapes)):
        return parsed, None
    specs = {name: shape for name, (_, shape) in parsed.operands.items()}
    job = one_off_job(parsed.term, specs, limit, "single" if single else "double")
    return parsed, plan_for(job.on_numbers(is_complex))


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


def _run(
    parsed: Contraction, plan: Plan | None, arrays: Sequence[Array], dtype: type | None = None
) -> Any:
    """In this type if there is room for that, and otherwise in the plan's."""
    if plan is None:
        result = np.full(parsed.shape, float(bool(parsed.terms)))
    else:
        operands = {
            k: arrays[place].reshape(shape) for k, (place, shape) in parsed.operands.items()
        }
        results = plan.run_in(dtype, operands) if dtype else plan.run_brief(operands)
        results = results or plan.run({k: source_of(array) for k, array in operands.items()})
        result = results[0].reshape(parsed.shape)
    for place in parsed.scalars if parsed.terms else ():
        result = result * arrays[place].reshape(())
    return result


def _whole_numbers(
    text: str, arrays: list[Array], parsed: Contraction, plan: Plan | None, kind: np.dtype[Any]
) -> Array:
    """Exactly: by the compiler if no sum of sizes can be rounded, and otherwise by NumPy."""
    stored = _as_stored(arrays)[0]
    largest = (max(int(a.max(initial=0)), -int(a.min(initial=0))) for a in arrays)
    if (bound := parsed.terms * prod(largest)) >= _EXACT_IN_FLOAT64:
        sizes = _run(parsed, plan, [np.abs(a.astype(float)) for a in stored])
        bound = 2 * np.max(sizes, initial=0)  # which has room for its own rounding
    if bound < _EXACT_IN_FLOAT64:
        result = np.asarray(_run(parsed, plan, stored)).astype(np.int64)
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
