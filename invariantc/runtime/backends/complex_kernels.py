"""The NumPy back end on complex arrays. A value may be read as its conjugate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.system.blas import gram_matrix
from invariantc.compiler.cost import machine
from invariantc.compiler.ir.kernels import Copy, Einsum, Matmul
from invariantc.compiler.ir.schedule import Compute
from invariantc.runtime.backends.numpy_kernels import NUMPY, batched_product
from invariantc.runtime.backends.table import Frame

Complexes = NDArray[np.complex128]

_SHORTEST_STRETCH = 256  # of a Hermitian product's summed axis; BLAS is slower on shorter ones


def _contract(kernel: Einsum | Matmul, step: Compute, arrays: Sequence[Any], frame: Frame) -> Any:
    """The largest operand is never conjugated. If it should be, the others and the result are."""
    stars = [ref.is_conjugate for ref in step.operands]
    if isinstance(kernel, Matmul) and kernel.symmetric and stars[0] != stars[1]:
        result, is_conjugate = batched_product(kernel, step, arrays, frame, _hermitian), stars[0]
    else:
        is_conjugate = max(zip(arrays, stars), key=lambda pair: pair[0].size)[1]
        arrays = [a if star == is_conjugate else a.conj() for a, star in zip(arrays, stars)]
        result = NUMPY.kernels[type(kernel)](kernel, step, arrays, frame)
    return np.conjugate(result, out=result) if is_conjugate else result


def _hermitian(rows: Complexes, _: Complexes, out: Complexes) -> None:
    """A A* for A = P + iQ, in 3/8 of a complex product's flops.

    With C = Q P', the imaginary part is C - C', and the real part is (P + Q)(P + Q)' - C - C'.
    """
    if rows.shape[-2] == 1:
        out[..., 0] = np.vecdot(rows, rows)
        return
    width = max(machine.TILE * rows.shape[-1] // (4 * rows.size), _SHORTEST_STRETCH)
    out[...] = 0
    for start in range(0, rows.shape[-1], width):
        part = rows[..., start : start + width]
        real, imaginary = part.real.copy("K"), part.imag.copy("K")
        out.imag += imaginary @ real.mT
        real += imaginary
        out.real += gram_matrix(real)
    crossed = out.imag.copy()
    out.real -= crossed + crossed.mT
    np.subtract(crossed, crossed.mT, out=out.imag)


COMPLEX = NUMPY._replace(
    name="complex NumPy",
    kernels={Copy: NUMPY.kernels[Copy], Einsum: _contract, Matmul: _contract},
    dtype=np.complex128,
)
