"""The NumPy back end. Arrays may have the axis of a batch in front."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.arrays.blocks import native
from invariantc.compiler.ir.kernels import SINGLE_SUM, Copy, Einsum, Matmul
from invariantc.compiler.ir.schedule import Compute
from invariantc.runtime.backends.sparse_kernels import SPARSE_KERNELS
from invariantc.runtime.backends.table import Backend, Frame, matrices, result_shape

_SAFE_IN_SINGLE = 2.0**20  # products and their sums then stay far within 2⁻¹²⁶ to 2¹²⁸


def _copy(kernel: Copy, step: Compute, arrays: Sequence[Any], frame: Frame) -> Floats:
    return native(arrays[0].transpose([*range(frame.lead), *(frame.lead + k for k in kernel.axes)]))


def _type_of(operand: Any) -> type:
    return np.complex128 if operand.dtype.kind == "c" else np.float64


def _einsum(kernel: Einsum, step: Compute, arrays: Sequence[Any], frame: Frame) -> Floats:
    # Later steps were planned for contiguous values, which NumPy does not otherwise promise.
    result: Floats = np.empty(result_shape(step, arrays, frame.lead), _type_of(arrays[0]))
    np.einsum(kernel.subscripts, *arrays, out=result)
    return result


def _products(rows: Any, columns: Any, out: Any) -> None:
    if out.size == 1:  # for one number matmul keeps the GIL, so threads would take turns
        out[...] = np.dot(rows.reshape(-1), columns.reshape(-1))
    else:
        np.matmul(rows, columns.mT, out=out)


def batched_product(
    kernel: Matmul,
    step: Compute,
    arrays: Sequence[Any],
    frame: Frame,
    multiply: Callable[[Any, Any, Any], None] = _products,
) -> Any:
    """The step as a batch of matrices, whose products ``multiply`` writes to its third argument."""
    (left, right), lead = arrays, frame.lead
    result: Any = np.empty(result_shape(step, arrays, lead), dtype := _type_of(left))
    rows = matrices(left, kernel.left, lead)
    # NumPy calls the symmetric BLAS routine when it is given an array and its own transpose.
    columns = rows if kernel.symmetric else matrices(right, kernel.right, lead)
    shape = [*map(max, rows.shape[:-2], columns.shape[:-2]), rows.shape[-2], columns.shape[-2]]
    out = result.reshape(shape[:lead] + shape[lead + kernel.summed :])
    products = np.empty(shape, dtype) if kernel.summed else out
    if kernel.single:
        _single_products(rows, columns, products, lead)
    else:
        multiply(rows, columns, products)
    if kernel.summed:
        products.sum(axis=tuple(range(lead, lead + kernel.summed)), out=out)
    return result


def _single_products(rows: Floats, columns: Floats, out: Floats, lead: int) -> None:
    """Products in float32 over short stretches of the summed axis, added up in float64."""
    left, left_exponent = _rounded(rows, lead)
    right, right_exponent = (left, left_exponent) if columns is rows else _rounded(columns, lead)
    part = np.empty(out.shape, np.float32)
    for start in range(0, left.shape[-1], SINGLE_SUM):
        stretch = slice(start, start + SINGLE_SUM)
        np.matmul(left[..., stretch], right[..., stretch].mT, out=part)
        if start:
            out += part
        else:
            out[...] = part
    if np.any(exponent := left_exponent + right_exponent):
        np.ldexp(out, exponent, out=out)


def _rounded(array: Floats, lead: int) -> tuple[NDArray[np.float32], Any]:
    """The array in float32 and a power of two, so that its scale is no matter."""
    rounded = array.astype(np.float32)
    largest = _largest(rounded, lead)
    if largest.min() > 1 / _SAFE_IN_SINGLE and largest.max() < _SAFE_IN_SINGLE:
        return rounded, 0
    _, exponent = np.frexp(_largest(array, lead))
    np.ldexp(array, -exponent, out=rounded)
    return rounded, exponent


def _largest(array: NDArray[Any], lead: int) -> NDArray[Any]:
    axes = tuple(range(lead, array.ndim))
    return np.asarray(np.maximum(array.max(axes, keepdims=True), -array.min(axes, keepdims=True)))


def _diagonal(array: Any, labels: Sequence[str]) -> Floats:
    distinct = list(dict.fromkeys(labels))
    view: Floats = np.einsum(
        array, [..., *map(distinct.index, labels)], [..., *range(len(distinct))]
    )
    return view


def _add(target: Floats, source: Any, coefficient: float, is_first: bool) -> None:
    if is_first:
        np.multiply(source, coefficient, out=target)
    else:
        target += source if coefficient == 1 else coefficient * source


NUMPY = Backend(
    "NumPy",
    {Copy: _copy, Einsum: _einsum, Matmul: batched_product, **SPARSE_KERNELS},
    np.zeros,
    _diagonal,
    _add,
)
