"""The dense kernels as NumPy calls, with all that follows from the shapes worked out once."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from invariantc.arrays.system.blas import matmul
from invariantc.arrays.system.threads import blas_shares_buffers
from invariantc.compiler.ir.kernels import NUMPY_BUFFER, Matmul, Side
from invariantc.runtime.backends.table import stacking

_KEPT = 256  # layouts; enough for all the steps of a loop nest, with their narrower last blocks
_SMALL_RESULT = 2**12  # entries; `dot` starts sooner than `matmul`, but first fills it with zeros
_LONG_ROW = 256  # entries; NumPy copies rows to fill its buffer, which from here only costs time
_BRIEF_VOLUME = 12**3  # rows × terms × columns; up to here threads lose by sharing BLAS's buffers
_LONG_BATCH = 64  # products
_TURN = threading.Lock()

Shape = tuple[int, ...]
Multiply = Callable[[Any, Any, Any], None]
"""Writes the products of two stacks of matrices to its third argument."""


def matrix_products(rows: Any, columns: Any, out: Any) -> None:
    """Of stacks of matrices, written to ``out``."""
    if out.size == 1:  # for one number matmul keeps the GIL, so threads would take turns
        out[...] = np.dot(rows.reshape(-1), columns.reshape(-1))
    else:
        matmul(rows, columns, out)


def _in_turns(rows: Any, columns: Any, out: Any) -> None:
    """Threads that met in BLAS's lock at every product would each be several times slower."""
    with _TURN:
        np.matmul(rows, columns, out=out)


def _routine(calls: int, sizes: Shape, panel: int) -> Multiply:
    if panel:
        return partial(_in_panels, panel)
    is_brief = min(sizes) > 1 and prod(sizes) <= _BRIEF_VOLUME
    if is_brief and calls >= _LONG_BATCH and blas_shares_buffers():
        return _in_turns
    return matrix_products


def _in_panels(height: int, rows: Any, columns: Any, out: Any) -> None:
    columns, whole = np.ascontiguousarray(columns), rows.shape[-2] // height * height

    def panels(stack: Any) -> Any:
        shape = *stack.shape[:-2], whole // height, height, stack.shape[-1]
        return stack[..., :whole, :].reshape(shape)

    np.matmul(panels(rows), columns[..., np.newaxis, :, :], out=panels(out))
    np.matmul(rows[..., whole:, :], columns, out=out[..., whole:, :])


class MatrixProduct:
    """A ``Matmul`` on operands of these shapes, of which ``lead`` axes are a batch's."""

    def __init__(
        self,
        left: Side,
        right: Side,
        summed: int,
        symmetric: bool,
        panel: int,
        shapes: Sequence[Shape],
        lead: int,
    ) -> None:
        self._left_axes, self._rows = stacking(left, shapes[0], lead)
        self._right_axes, self._columns = stacking(
            (*right[:-2], right[-1], right[-2]), shapes[1], lead
        )
        batch = list(map(max, self._rows[:-2], self._columns[:-2]))
        self._products = *batch, self._rows[-2], self._columns[-1]
        self.summed, self.symmetric = tuple(range(lead, lead + summed)), symmetric
        self.terms = self._rows[-1]
        del batch[lead : lead + summed]
        self._out = *batch, *self._products[-2:]
        free = [shape[lead + k] for side, shape in zip((left, right), shapes) for k in side[-2]]
        self.shape = *batch, *free
        self._multiply = _routine(prod(self._products[:-2]), (*self._out[-2:], self.terms), panel)
        self._is_small = not panel and len(self._products) == 2 and prod(free) <= _SMALL_RESULT

    def matrices(self, left: Any, right: Any) -> tuple[Any, Any]:
        """The two stacks."""
        rows = left.transpose(self._left_axes).reshape(self._rows)
        if self.symmetric:
            return rows, rows.mT
        return rows, right.transpose(self._right_axes).reshape(self._columns)

    def write(
        self,
        left: Any,
        right: Any,
        result: Any,
        multiply: Multiply | None = None,
        dtype: Any = None,
    ) -> Any:
        """Fill ``result``, and return it. Products that are then added up may have another type."""
        out = result.reshape(self._out)
        products = np.empty(self._products, dtype or out.dtype) if self.summed else out
        (multiply or self._multiply)(*self.matrices(left, right), products)
        if self.summed:
            products.sum(self.summed, out.dtype, out)
        return result

    def __call__(self, left: Any, right: Any) -> Any:
        """Of whole values of one type."""
        if not self._is_small:
            return self.write(left, right, np.empty(self.shape, left.dtype))
        rows, columns = self.matrices(left, right)
        return rows.dot(columns).reshape(self.shape)


class LoopProduct:
    """An ``Einsum`` on operands of these shapes, of which ``lead`` axes are a batch's."""

    def __init__(self, subscripts: str, shapes: Sequence[Shape], lead: int) -> None:
        self._subscripts = subscripts = subscripts if lead else subscripts.replace("...", "")
        *inputs, output = subscripts.replace("...", "#").replace("->", ",").split(",")
        sizes = {k: size for pair in zip(inputs, shapes) for k, size in zip(*pair)}
        sizes["#"] = max([shape[0] for shape in shapes]) if lead else 0
        self.shape = tuple([sizes[k] for k in output])
        self._is_unbuffered = prod(self.shape) > NUMPY_BUFFER and self.shape[-1] >= _LONG_ROW
        self._views = []  # with no sum, a product by broadcasting need not start from zeros
        if len(inputs) == 2 and len(output) == len(sizes) - 1 + lead:
            self._views = [
                (
                    [own.index(k) for k in output if k in own],
                    (..., *[slice(None) if k in own else None for k in output]),
                )
                for own in inputs
            ]

    def write(self, arrays: Sequence[Any], result: Any) -> Any:
        """Fill ``result``, and return it. NumPy would not promise a contiguous one of its own."""
        if not self._views:
            return np.einsum(self._subscripts, *arrays, out=result)
        left, right = (a.transpose(axes)[new] for a, (axes, new) in zip(arrays, self._views))
        if self._is_unbuffered:
            with np.errstate():  # which restores the size
                np.setbufsize(_LONG_ROW)
                return np.multiply(left, right, out=result)
        return np.multiply(left, right, out=result)

    def __call__(self, *arrays: Any) -> Any:
        """Of whole values of one type."""
        return self.write(arrays, np.empty(self.shape, arrays[0].dtype))


matrix_product, loop_product = lru_cache(_KEPT)(MatrixProduct), lru_cache(_KEPT)(LoopProduct)


def product_of(kernel: Matmul, shapes: tuple[Shape, ...], lead: int = 0) -> MatrixProduct:
    """For operands of these shapes."""
    layout = kernel.left, kernel.right, kernel.summed, kernel.symmetric, kernel.panel
    return matrix_product(*layout, shapes, lead)
