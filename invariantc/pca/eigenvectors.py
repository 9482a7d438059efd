"""The top of a cut's spectrum: from the matrix, or by Lanczos' method from its products."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats, TensorLike
from invariantc.compiler.cost import machine
from invariantc.compiler.ir.schedule import count_flops, estimate_seconds
from invariantc.compiler.ir.spec import TensorSpec, output_shape
from invariantc.errors import DataError, LimitError, MemoryLimitError
from invariantc.graph.expression import Expression
from invariantc.runtime.budget import Request
from invariantc.runtime.context import Context
from invariantc.runtime.operators import PROBE, applied
from invariantc.runtime.program import Program
from invariantc.solvers.eigenpairs import (
    EIGH_FLOPS,
    Eigenpairs,
    lanczos_eigenpairs,
    leading_eigenpairs,
)

LANCZOS_VECTORS = 12  # that ARPACK keeps: few, since each is as long as a mode
_LANCZOS_STEPS = 30  # about what a weak spike takes
_LANCZOS_STEP_SECONDS = 1e-4  # of ARPACK and of a program's dispatch, beside the product
_FINE_RESIDUAL = 1e-5  # the error in the vector is then far below what noise causes
_ROUGH_RESIDUAL = 3e-2  # for starts, which power iteration refines
_ROUGH_COUNT = 3  # of such starts: the most that 12 Lanczos vectors converge on quickly
_EIGH_COPIES = 6  # the matrix, its symmetric part, LAPACK's copy, its vectors and its workspace


class CutSpectrum:
    """Of ``matrix + matrix.T``. With ``either_sign``, "top" means of the largest magnitude."""

    def __init__(
        self,
        matrix: Expression,
        specs: Mapping[str, TensorSpec],
        context: Context,
        either_sign: bool = False,
    ) -> None:
        self._matrix, self._specs, self._context = matrix, specs, context
        self._either_sign = either_sign
        self.size, _ = output_shape(matrix.terms, {name: s.shape for name, s in specs.items()})

    @property
    def request(self) -> Request:
        """What must fit in memory."""
        if self.size <= LANCZOS_VECTORS:
            return self._matrix, self._specs
        product = applied((self._matrix + self._matrix.T).terms)
        return product, {**self._specs, PROBE: TensorSpec([self.size])}

    @cached_property
    def program(self) -> Program:
        """For the matrix if it fits and is estimated to be faster; otherwise for its products."""
        [product] = self._context.reserve([self.request])
        if PROBE not in product.specs:
            return product
        step = estimate_seconds(product.memo([PROBE]).pending([0], later=True))
        if self._context.pass_seconds:  # nothing is kept from one product to the next
            step = product.seconds + self._context.pass_seconds
        lanczos = product.seconds + _LANCZOS_STEPS * (step + _LANCZOS_STEP_SECONDS)
        solving = EIGH_FLOPS * self.size**3 * machine.FLOP
        copies = _EIGH_COPIES * machine.ENTRY_BYTES * self.size**2
        room = self._context.own_bytes // (1 if self._context.pass_seconds else 3)  # beside copies
        if solving > lanczos or copies > room:
            return product
        try:
            [dense] = self._context.reserve([(self._matrix, self._specs)])
        except LimitError:
            return product
        return dense if dense.seconds + solving < lanczos else product

    @property
    def flops(self) -> int:
        """An estimate for :meth:`top`."""
        if PROBE not in self.program.specs:
            return self.program.flops
        step = count_flops(self.program.memo([PROBE]).pending([0], later=True))
        return self.program.flops + _LANCZOS_STEPS * step

    def top(
        self, operands: Mapping[str, TensorLike], random: np.random.Generator, count: int = 1
    ) -> Eigenpairs:
        """One pair, or several to start from: Lanczos' method then gives a few rough ones.

        There are none if the matrix is zero.
        """
        if PROBE not in self.program.specs:
            try:
                [matrix] = self.program.run(operands)
            except MemoryLimitError:  # the data are harder than their shape told
                [self.program] = self._context.reserve([self.request])
                if PROBE not in self.program.specs:
                    raise
            else:
                return _of_matrix(matrix + matrix.T, count, self._either_sign)
        memo = self.program.memo([PROBE])
        memo.hold({name: operands[name] for name in self.program.specs if name != PROBE})
        return top_of_operator(
            lambda v: memo.run([0], {PROBE: v})[0], self.size, random, count, self._either_sign
        )


def _of_matrix(matrix: Floats, count: int, either_sign: bool) -> Eigenpairs:
    values, vectors = leading_eigenpairs(matrix, count, either_sign, only_those=True)
    kept = len(values) * bool(matrix.any())
    return Eigenpairs((np.abs(values) if either_sign else values)[:kept], vectors[:, :kept])


def top_of_operator(
    times: Callable[[Floats], Floats],
    size: int,
    random: np.random.Generator,
    count: int = 1,
    either_sign: bool = False,
) -> Eigenpairs:
    """The same for a symmetric matrix that is known by its products with vectors."""
    if size <= LANCZOS_VECTORS:
        return _of_matrix(np.array(list(map(times, np.eye(size)))), count, either_sign)
    first = random.standard_normal(size)
    first /= np.linalg.norm(first)
    applied_once = times(first)
    # The tolerance is relative to the eigenvalue, and has a floor. So the multiple of the identity
    # that noise adds is taken off, and the rest is scaled.
    shift = 0.0 if either_sign else applied_once @ first
    start = applied_once - shift * first
    scale = np.abs(start).max()
    if scale <= STEP_ROUNDING * np.abs(applied_once).max():
        kept = int(applied_once.any())
        return Eigenpairs(np.array([shift])[:kept], first[:, np.newaxis][:, :kept])
    found = lanczos_eigenpairs(
        lambda v: (times(v) - shift * v) / scale,
        start / scale,
        min(count, _ROUGH_COUNT),
        _FINE_RESIDUAL if count == 1 else _ROUGH_RESIDUAL,
        either_sign,
        LANCZOS_VECTORS,
    )
    if not found:
        raise DataError("the graph's matrix has no clear top eigenvector.")
    values = found.values * scale + shift
    return Eigenpairs(np.abs(values) if either_sign else values, found.vectors)
