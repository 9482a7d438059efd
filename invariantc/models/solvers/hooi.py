"""Higher-order orthogonal iteration: the best approximation of given multilinear rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.models.programs import Programs
from invariantc.models.solvers.alternating import alternate
from invariantc.models.solvers.multilinear import HeldTensor, mode_products, multiplied
from invariantc.models.solvers.spectral import ModeSVD, hosvd
from invariantc.runtime.arrays import Floats

_ROUNDING = 1e-14


@dataclass(frozen=True)
class TuckerFit:
    """A core, and orthonormal columns for each mode, or ``None`` where it was left whole."""

    core: Floats
    factors: list[Floats | None]
    iterations: int
    converged: bool


def hooi(
    tensor: Floats,
    ranks: Sequence[int | None],
    programs: Programs,
    start: Sequence[Floats | None] | None = None,
    max_iter: int = 200,
    tol: float = 1e-6,
) -> TuckerFit:
    """Replace each mode's subspace in turn by the best one given the others.

    Parameters
    ----------
    ranks
        ``None`` leaves a mode uncompressed, as for a mode of samples.
    start
        Orthonormal columns for the compressed modes; by default, from the HOSVD.
    tol
        Stop when a sweep lowers the squared error by less than this part of it.

    Examples
    --------
    >>> fit = hooi(np.ones((7, 4, 9)), (None, 1, 1), Programs())
    >>> fit.core.shape, abs(fit.core).max().round(9), fit.converged
    ((7, 1, 1), np.float64(6.0), True)
    """
    modes = [mode for mode, rank in enumerate(ranks) if rank is not None]
    factors = list(hosvd(tensor, ranks, programs, sequential=True) if start is None else start)
    if len(modes) < 2:
        factors = factors if start is None else hosvd(tensor, ranks, programs)
        return TuckerFit(multiplied(tensor, factors, programs, "core"), factors, 1, True)

    products = [mode_products(tensor.ndim, tuple(k for k in modes if k != m)) for m in modes]
    held = HeldTensor(tensor, products, factors, programs, "HOOI sweep")
    solvers = []
    for mode in modes:
        shape = [size if k == mode else ranks[k] or size for k, size in enumerate(tensor.shape)]
        solvers.append(ModeSVD(shape, mode, programs, f"HOOI Gram matrix of mode {mode}"))
    energy, projected = float(np.vdot(tensor, tensor)), tensor

    def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
        nonlocal projected
        for place, mode in enumerate(modes):
            projected = held.result(place, factors)
            values, blocks[place] = solvers[place](projected, blocks[place].shape[1])
            factors[mode] = blocks[place]
        return blocks, energy - float(values @ values)

    blocks = [factor for factor in factors if factor is not None]
    found = alternate(sweep, blocks, max_iter, tol, _ROUNDING * energy)
    core = multiplied(projected, {modes[-1]: found.blocks[-1]}, programs, "core")
    return TuckerFit(core, factors, found.iterations, found.converged)
