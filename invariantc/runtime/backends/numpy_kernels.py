"""The NumPy back end. Arrays may have the axis of a batch in front."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from invariantc.arrays import Floats
from invariantc.arrays.blocks import native
from invariantc.compiler.ir.kernels import Copy, Einsum, Matmul
from invariantc.compiler.ir.schedule import Compute
from invariantc.runtime.backends.products import Multiply, loop_product, product_of
from invariantc.runtime.backends.single import is_single, rounded_copy, single_product
from invariantc.runtime.backends.sparse_kernels import SPARSE_KERNELS
from invariantc.runtime.backends.table import Backend, Frame


def _copy(kernel: Copy, step: Compute, arrays: Sequence[Any], frame: Frame) -> Any:
    view = arrays[0].transpose([*range(frame.lead), *(frame.lead + k for k in kernel.axes)])
    return rounded_copy(view, frame.lead) if kernel.single else native(view, frame.dtype)


def _result(step: Compute, shape: Sequence[int], frame: Frame) -> Any:
    if (block := frame.block(step.target)) is not None:
        return block
    return np.empty(shape, frame.dtype)


def _einsum(kernel: Einsum, step: Compute, arrays: Sequence[Any], frame: Frame) -> Any:
    shapes, lead = tuple([array.shape for array in arrays]), frame.lead
    product = loop_product(kernel.subscripts, shapes, lead)
    result = _result(step, product.shape, frame)
    if not (kernel.short_sums and all(map(is_single, arrays))):
        return product.write(arrays, result)
    short = loop_product(kernel.short_sums, shapes, lead)
    parts = short.write(arrays, np.empty(short.shape, np.float32))
    return parts.sum(tuple(range(result.ndim, parts.ndim)), np.float64, result)


def batched_product(
    kernel: Matmul,
    step: Compute,
    arrays: Sequence[Any],
    frame: Frame,
    multiply: Multiply | None = None,
) -> Any:
    """The step as a batch of matrix products."""
    left, right = arrays
    product = product_of(kernel, (left.shape, right.shape), frame.lead)
    if kernel.single:
        return single_product(product, left, right, frame.lead, frame.block(step.target))
    return product.write(left, right, _result(step, product.shape, frame), multiply)


def prepared(step: Compute) -> Callable[..., Floats] | None:
    """The step as a function of whole operands of one type, if it is dense and keeps that type."""
    if any(ref.is_conjugate for ref in step.operands):
        return None
    kernel, shapes = step.kernel, tuple([ref.shape for ref in step.operands])
    match kernel:
        case Matmul(single=False):
            return product_of(kernel, shapes).__call__
        case Einsum(single=False):
            return loop_product(kernel.subscripts, shapes, 0).__call__
        case Copy(single=False, axes=axes):
            return lambda array: np.asarray(array.transpose(axes), order="C")
    return None


def _diagonal(array: Any, labels: Sequence[str]) -> Floats:
    distinct = list(dict.fromkeys(labels))
    view: Floats = np.einsum(
        array, [..., *map(distinct.index, labels)], [..., *range(len(distinct))]
    )
    return view


def _add(target: Floats, source: Any, coefficient: float, is_first: bool) -> None:
    if is_first:
        np.multiply(source, coefficient, out=target, dtype=target.dtype)
    else:
        target += (
            source if coefficient == 1 else np.multiply(source, coefficient, dtype=target.dtype)
        )


NUMPY = Backend(
    "NumPy",
    {Copy: _copy, Einsum: _einsum, Matmul: batched_product, **SPARSE_KERNELS},
    np.float64,
    np.zeros,
    np.empty,
    _diagonal,
    _add,
)
