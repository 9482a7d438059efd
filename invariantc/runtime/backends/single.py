"""Steps in single precision.

A value is held in float32 only while it is of ordinary size, so that the next product can neither
overflow nor vanish. Any other is held in float64, and each product scales it by a power of two.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from invariantc.arrays.blocks import native
from invariantc.arrays.system.blas import matmul
from invariantc.compiler.ir.kernels import NUMPY_BUFFER, SINGLE_SUM
from invariantc.runtime.backends.products import MatrixProduct, matrix_products

# Of a sum of squares. No entry of a product of two such arrays passes 2¹²⁰, where float32 ends at
# 2¹²⁸; and it has 2⁻⁹⁶ of room below.
_ORDINARY = 2.0**-30, 2.0**120
_WORTH_ROUNDING = (
    8  # rows and columns; a narrower product takes less time than rounding its operands
)


def is_single(value: Any) -> bool:
    """Whether it is held in float32."""
    return isinstance(value, np.ndarray) and value.dtype == np.float32


def widened(value: Any) -> Any:
    """A value as callers get it, which is never in float32."""
    return value.astype(np.float64) if is_single(value) else value


def _is_ordinary(array: Any, lead: int) -> bool:
    """Of a dense float32 array, each member of a batch by itself."""
    if not lead:
        flat = array.ravel("K")
        return bool(_ORDINARY[0] < flat.dot(flat) < _ORDINARY[1])
    energies = np.einsum(array, axes := list(range(array.ndim)), array, axes, [0])
    return bool(_ORDINARY[0] < energies.min() and energies.max() < _ORDINARY[1])


def rounded_copy(view: Any, lead: int) -> Any:
    """In contiguous memory, and in float32 if it is of ordinary size."""
    rounded = np.asarray(view, np.float32, "C")
    if _is_ordinary(rounded, lead) and rounded.flags.aligned:
        return rounded
    del rounded
    return native(view)


def single_product(product: MatrixProduct, left: Any, right: Any, lead: int, out: Any) -> Any:
    """In float32 if its sums are short, unless it must be written to ``out``."""
    if out is None and is_single(left) and is_single(right) and product.terms <= SINGLE_SUM:
        if product.summed:
            return product.write(left, right, np.empty(product.shape), dtype=np.float32)
        result = product.write(left, right, np.empty(product.shape, np.float32))
        return result if _is_ordinary(result, lead) else result.astype(np.float64)

    def multiply(rows: Any, columns: Any, out: Any) -> None:
        if min(out.shape[-2:]) < _WORTH_ROUNDING and not (is_single(rows) or is_single(columns)):
            return matrix_products(rows, columns, out)
        rows, exponent = _scaled(rows, lead)
        columns, other = (rows.mT, exponent) if product.symmetric else _scaled(columns, lead)
        _add_stretches(rows, columns, out)
        if isinstance(total := exponent + other, np.ndarray):
            np.ldexp(out, total, out=out)

    return product.write(left, right, np.empty(product.shape) if out is None else out, multiply)


def _scaled(array: Any, lead: int) -> tuple[Any, Any]:
    """The array in float32 and a power of two, so that its scale is no matter."""
    if is_single(array):
        return array, 0
    if _is_ordinary(rounded := array.astype(np.float32), lead):
        return rounded, 0
    axes = tuple(range(lead, array.ndim))
    largest = np.maximum(array.max(axes, keepdims=True), -array.min(axes, keepdims=True))
    _, exponent = np.frexp(largest)
    np.ldexp(array, -exponent, out=rounded)
    return rounded, exponent


def _add_stretches(rows: Any, columns: Any, out: Any) -> None:
    """Products in float32 over short stretches of the summed axis, added up in float64."""
    for start, count, width in _stretches(rows.shape[-1], max(NUMPY_BUFFER // out.size, 1)):
        left, right = (
            side[..., start : start + count * width].reshape(*side.shape[:-1], count, width)
            for side in (rows, columns.mT)
        )
        parts = matmul(left.swapaxes(-2, -3), right.swapaxes(-2, -3).mT)
        part = parts[..., 0, :, :] if count == 1 else parts.sum(axis=-3, dtype=np.float64)
        if start:
            out += part
        else:
            out[...] = part
        del parts, part


def _stretches(length: int, together: int) -> Iterator[tuple[int, int, int]]:
    """The start, number and width of those that go in one call."""
    whole, rest = divmod(length, SINGLE_SUM)
    for first in range(0, whole, together):
        yield first * SINGLE_SUM, min(together, whole - first), SINGLE_SUM
    if rest:
        yield length - rest, 1, rest
