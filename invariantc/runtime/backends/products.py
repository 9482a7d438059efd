"""A step's matrix products, with NumPy. Arrays may have ``lead`` axes of a batch in front."""

from math import prod
from typing import Any

import numpy as np
from autoray import do  # type: ignore[import-untyped]
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.compiler.ir.kernels import SINGLE_SUM, Matmul, Side

_SAFE_MAGNITUDE = 2.0**20


def multiply(kernel: Matmul, left: Floats, right: Floats, result: Floats, lead: int) -> None:
    """Write the step's value into ``result``."""
    rows = matrices(left, kernel.left, lead)
    # NumPy calls the symmetric BLAS routine when it is given an array and its own transpose.
    columns = rows if kernel.symmetric else matrices(right, kernel.right, lead)
    shape = [*map(max, rows.shape[:-2], columns.shape[:-2]), rows.shape[-2], columns.shape[-2]]
    out = result.reshape(shape[:lead] + shape[lead + kernel.summed :])
    products = np.empty(shape) if kernel.summed else out
    if kernel.single:
        _single_products(rows, columns, products, lead)
    elif products.size == 1:  # for one number matmul keeps the GIL, so threads would take turns
        products[...] = np.dot(rows.reshape(-1), columns.reshape(-1))
    else:
        np.matmul(rows, columns.mT, out=products)
    if kernel.summed:
        products.sum(axis=tuple(range(lead, lead + kernel.summed)), out=out)


def matrices(array: Any, side: Side, lead: int = 0) -> Any:
    """The operand, of any library, with axes (batch..., free, summed)."""
    if lead:
        side = ((0,), *(tuple(axis + 1 for axis in group) for group in side))
    moved, shape = do("transpose", array, [axis for group in side for axis in group]), array.shape
    return moved.reshape([prod([shape[axis] for axis in group]) for group in side])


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
    if largest.min() > 1 / _SAFE_MAGNITUDE and largest.max() < _SAFE_MAGNITUDE:
        return rounded, 0
    _, exponent = np.frexp(_largest(array, lead))
    np.ldexp(array, -exponent, out=rounded)
    return rounded, exponent


def _largest(array: NDArray[Any], lead: int) -> NDArray[Any]:
    axes = tuple(range(lead, array.ndim))
    return np.asarray(np.maximum(array.max(axes, keepdims=True), -array.min(axes, keepdims=True)))
