"""Missing entries in correlated noise, by stochastic EM.

Zeros in the gaps would be far rougher than the noise around them, and no product of covariances
would whiten both. So the gaps are drawn from their law given the other entries and the covariances,
which are then estimated again.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray

from invariantc.arrays import Floats, Source, energy_of, source_of
from invariantc.errors import LimitError
from invariantc.pca.noise.covariance import ModeMap, row_energies
from invariantc.pca.noise.flip_flop import Whitened, Whitening
from invariantc.runtime.context import Context

# Each shrinks the error by about the missing share: to 1e-4 if half are missing.
_MOST_IMPUTATIONS = 12
_SETTLED = 0.02  # of the gaps' mean square in the whitened tensor, beside that of the noise
_SOLVER_STEPS = 40  # of conjugate gradients in a round; the next round goes on from there
_SOLVED = 1e-2  # of the residual that a round starts with
_WORKING_COPIES = 3  # times what a driver holds: the solver's vectors and the products' temporaries


def whitened_with_gaps(
    plan: Whitening, tensor: Source, observed: Source | None, context: Context
) -> Whitened:
    """The tensor is zero where it is not ``observed``."""
    white = plan.apply(tensor, context)
    if observed is None:
        return white
    if not context.can_copy((_WORKING_COPIES, *tensor.shape)):
        if len(white.frames) + len(white.stationary) < 2:  # the fibres then stay independent
            return white
        raise LimitError(
            "missing entries in noise that is correlated along several modes are drawn in memory, "
            "which needs a memory_limit of 24 times the tensor in float64, and no cluster. Fill "
            "them in first, or pass correlated=() for the null of independent entries."
        )
    filled, gaps = tensor.copied(context.scan_bytes), observed.to_array() == 0
    missing = gaps.copy()
    for mode in range(gaps.ndim):  # of a slice without any entry, nothing can be said
        gaps &= ~missing.all(axis=tuple(set(range(gaps.ndim)) - {mode}), keepdims=True)
    for _ in range(_MOST_IMPUTATIONS):
        if not (white.is_identifiable and gaps.any()):
            break
        before = white.tensor.to_array()
        filled[gaps] += _redrawn(white, gaps, context)
        removed = 1 - energy_of(_times(filled, white.maps)) / energy_of(before)
        white = replace(plan.apply(source_of(filled), context), is_imputed=True)
        if abs(removed) < _SETTLED * gaps.mean() + 3 / np.sqrt(gaps.size):
            break
    return white


def _times(values: Floats, maps: Mapping[int, ModeMap]) -> Floats:
    for mode, each in maps.items():
        values = each.along(values, mode)
    return values


def _redrawn(white: Whitened, gaps: NDArray[np.bool_], context: Context) -> Floats:
    """The change of the gaps that brings the whitened tensor nearest to a fresh draw of noise."""
    whitened, count = white.tensor.to_array(), int(gaps.sum())
    transposes = {mode: ModeMap(each.forward.T, each.back.T) for mode, each in white.maps.items()}

    def normal(change: Floats) -> Floats:
        spread = np.zeros(gaps.shape)
        spread[gaps] = change
        return _times(_times(spread, white.maps), transposes)[gaps]

    diagonal = np.ones(gaps.shape)
    for mode, each in transposes.items():
        np.moveaxis(diagonal, mode, -1)[...] *= row_energies(each.forward)
    inverse = np.divide(1, diagonal[gaps], out=np.zeros(count), where=diagonal[gaps] > 0)
    noise = context.random.normal(0, np.sqrt(energy_of(whitened) / whitened.size), whitened.shape)
    change: Floats = scipy.sparse.linalg.cg(
        scipy.sparse.linalg.LinearOperator((count, count), normal, dtype=float),
        _times(noise - whitened, transposes)[gaps],
        rtol=_SOLVED,
        maxiter=_SOLVER_STEPS,
        M=scipy.sparse.linalg.LinearOperator((count, count), inverse.__mul__, dtype=float),
    )[0]
    return change
