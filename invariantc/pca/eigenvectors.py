"""The top eigenvector of a cut: from the matrix, or by Lanczos' method from its products."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from invariantc.compiler import machine
from invariantc.compiler.schedule import estimate_seconds
from invariantc.compiler.spec import TensorSpec
from invariantc.errors import DataError, LimitError
from invariantc.graph.expression import Expression
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import Floats, Source
from invariantc.runtime.operators import PROBE
from invariantc.runtime.program import Program

LANCZOS_VECTORS = 12
_LANCZOS_STEPS = 30  # about what a weak spike takes
_LANCZOS_STEP_SECONDS = 1e-4
_TOLERANCE = 1e-5  # of the residual; the error in the vector is far below what noise causes
_ROUNDING = 1e-13

_EIGH_FLOPS = 8  # times the size cubed, allowing for their low rate
_EIGH_COPIES = 6


def cheaper(
    product: Program, matrix: tuple[Expression, Mapping[str, TensorSpec]], space: Workspace
) -> Program:
    """The program for the ``matrix`` if it fits and is estimated to be faster, else ``product``."""
    if PROBE not in product.specs:
        return product
    [size] = product.specs[PROBE].shape
    step = estimate_seconds(product.memo([PROBE]).pending([0], later=True))
    lanczos = product.seconds + _LANCZOS_STEPS * (step + _LANCZOS_STEP_SECONDS)
    eigh = _EIGH_FLOPS * size**3 * machine.FLOP
    if eigh > lanczos or _EIGH_COPIES * machine.ENTRY_BYTES * size**2 > space.own_bytes // 3:
        return product
    try:
        [dense] = space.compile([matrix])
    except LimitError:
        return product
    return dense if dense.seconds + eigh < lanczos else product


def top_eigenvector(
    program: Program,
    operands: Mapping[str, Source],
    either_sign: bool,
    random: np.random.Generator,
    place: str,
) -> Floats:
    """Of the symmetrised matrix that ``program`` gives, or multiplies ``PROBE`` by."""
    if PROBE not in program.specs:
        [matrix] = program.run(operands)
        values, vectors = np.linalg.eigh(_not_zero(matrix + matrix.T, place))
        return np.asarray(vectors[:, np.argmax(np.abs(values) if either_sign else values)])

    memo = program.memo([PROBE])
    memo.hold({name: operands[name] for name in program.specs if name != PROBE})
    first = random.standard_normal(program.specs[PROBE].shape)
    image = _not_zero(memo.run([0], {PROBE: first})[0], place)
    # The tolerance is relative to the eigenvalue, and has a floor. So the multiple of the identity
    # that noise adds is taken off, and the rest is scaled.
    shift = 0.0 if either_sign else (image @ first) / (first @ first)
    start = image - shift * first
    scale = np.abs(start).max()
    if scale < _ROUNDING * np.abs(image).max():
        return first

    def apply(vector: Floats) -> Floats:
        return np.asarray((memo.run([0], {PROBE: vector})[0] - shift * vector) / scale)

    operator = LinearOperator((len(first),) * 2, apply, dtype=np.float64)
    try:
        _, vectors = eigsh(
            operator,
            k=1,
            which="LM" if either_sign else "LA",
            v0=start / scale,
            ncv=LANCZOS_VECTORS,
            tol=_TOLERANCE,
        )
    except ArpackNoConvergence as error:
        raise DataError(f"the cut in {place} has no clear top eigenvector.") from error
    return np.asarray(vectors[:, 0])


def _not_zero(values: Floats, place: str) -> Floats:
    if not values.any():
        raise DataError(
            f"the graph's matrix in {place} is zero on this tensor, so it points nowhere. "
            "Use another graph."
        )
    return values
