"""The noise that a fit leaves, as far as its errors depend on it: along and across its factors.

Under a product of covariances, one mode's covariance shows in the part of the residual that lies
outside the factors of all the other modes, from which the fit has taken nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import log, prod, sqrt

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, energy_of, source_of
from invariantc.arrays.views import block_product
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.multilinear import unfolded

_BLOCK_ENTRIES = 2**16  # for one mode's gains, which they give to a few percent
_LEAST_OUTSIDE = 2  # directions that a mode must have beside its factors, to be split
_HARMLESS = 0.2  # the logarithm of a gain that changes no error by more than a tenth
# Times the residual; more would mean that it is no noise, and lies in the factors.
_MOST_ABSORBED = 4
# Deviations of a gain's logarithm, beyond the edge of the Marchenko-Pastur law.
_GAIN_DEVIATIONS = 4


@dataclass(frozen=True)
class ResidualNoise:
    """A covariance in each mode, in units that make it 1 on average outside the factors.

    Attributes
    ----------
    sigma
        The standard deviation outside the factors of all modes.
    bases, gains
        For each mode, orthonormal columns that span its factor, and the covariance in those.
    traces
        Of each mode's whole covariance.
    is_white
        Whether chance explains the gains, which are then taken to be the identity.
    is_tested
        Whether the factors leave enough outside them for that to mean much.
    """

    sigma: float
    bases: Sequence[Floats]
    gains: Sequence[Floats]
    traces: Sequence[float]
    is_white: bool
    is_tested: bool = True

    def covariance(self, mode: int, columns: Floats) -> Floats:
        """Along columns in the span of a mode's factor."""
        inside = self.bases[mode].T @ columns
        return inside.T @ self.gains[mode] @ inside


def residual_noise(
    form: LowRank, problem: DecompositionProblem, loss: float, deviation: float, is_white: bool
) -> ResidualNoise:
    """Of a fit with this squared error, from which the entries' ``deviation`` was estimated.

    Missing entries leave less to fit, as more noise would.
    """
    shape, bases = problem.shape, [np.linalg.qr(factor).Q for factor in form.factors]
    sigma = deviation * sqrt(problem.tensor.size / problem.count)
    white = ResidualNoise(sigma, bases, [np.eye(b.shape[1]) for b in bases], shape, is_white=True)
    if is_white or not deviation:
        return white
    sizes = [_block_sizes(problem, bases, mode) for mode in range(len(shape))]
    if by_slices := problem.is_sparse or problem.is_matrix or not all(sizes):
        estimates = [_slice_gains(form, problem, basis, k) for k, basis in enumerate(bases)]
    else:
        estimates = [_block_gains(form, problem, bases, k, own) for k, own in enumerate(sizes)]
    if all(_is_chance(*each) for each in estimates):
        is_tested = sum(2 * b.shape[1] <= len(b) for b in bases) >= 2
        return replace(white, is_tested=is_tested)
    gains = [own for own, _ in estimates]
    if by_slices:
        return ResidualNoise(sigma, bases, gains, shape, is_white=False)

    outside = [size - basis.shape[1] * _is_split(basis) for size, basis in zip(shape, bases)]
    inside = {k: own.trace() / outside[k] for k, own in enumerate(gains) if _is_split(bases[k])}
    # Along the factors of all modes but one, the fit has taken most of the noise.
    sizes_by_count = [
        sum(prod(inside[k] for k in some) for some in combinations(inside, count))
        for count in range(len(shape) + 1)
    ]
    blocks = max(sum(sizes_by_count[:-2]), sum(sizes_by_count[-2:]) / _MOST_ABSORBED)
    sigma = sqrt(loss / (blocks * prod(outside))) * problem.tensor.size / problem.count
    traces = [size * (1 + inside.get(k, 0)) for k, size in enumerate(outside)]
    return ResidualNoise(sigma, bases, gains, traces, is_white=False)


def _is_split(basis: Floats) -> bool:
    return bool(len(basis) - basis.shape[1] >= _LEAST_OUTSIDE)


def _is_chance(gains: Floats, fibres: float) -> bool:
    values = np.maximum(np.linalg.eigvalsh(gains), SUM_ROUNDING)
    reach = _HARMLESS + (2 * sqrt(len(gains)) + _GAIN_DEVIATIONS * sqrt(2)) / sqrt(max(fibres, 1))
    return bool(fibres <= 2 * len(gains) or max(log(values[-1]), -log(values[0])) < reach)


def _slice_gains(
    form: LowRank, problem: DecompositionProblem, basis: Floats, mode: int
) -> tuple[Floats, float]:
    """For slices that are independent, but differ in size. Then the fibres behind the estimate."""
    errors = form.slice_errors(problem.tensor, problem.observed, mode)
    return basis.T * (errors / (errors.mean() or 1)) @ basis, problem.count / len(errors)


def _block_sizes(problem: DecompositionProblem, bases: Sequence[Floats], mode: int) -> list[int]:
    """Of a block that is whole along this mode; none if there is no room for one."""
    sizes, room = list(problem.shape), problem.context.room
    least = {k: 2 * b.shape[1] + _LEAST_OUTSIDE for k, b in enumerate(bases) if k != mode}
    while prod(sizes) > min(_BLOCK_ENTRIES, room):
        longest = max(least, key=lambda k: sizes[k] / least[k])
        if sizes[longest] <= least[longest]:
            break
        sizes[longest] = max(sizes[longest] * 3 // 4, least[longest])
    if source_of(problem.tensor).is_remote:  # the block comes to this machine, but not the tensor
        room = min(room, problem.tensor.size // 4)
    return sizes if prod(sizes) <= room else []


def _block_gains(
    form: LowRank,
    problem: DecompositionProblem,
    bases: Sequence[Floats],
    mode: int,
    sizes: Sequence[int],
) -> tuple[Floats, float]:
    """The same for any covariance, from a block: spread over an array, or the corner of a file."""
    is_array = isinstance(problem.tensor, np.ndarray)
    steps = [whole // size if is_array else 1 for whole, size in zip(problem.shape, sizes)]
    cuts = tuple(
        slice(0, size * step, step if is_array else None) for size, step in zip(sizes, steps)
    )
    block = source_of(problem.tensor).read(cuts) - form.block(cuts)
    if problem.observed is not None:
        block *= source_of(problem.observed).read(cuts)
    fibres = 1
    for other, cut in enumerate(cuts):
        if other != mode:
            is_split = _is_split(bases[other])
            fibres *= sizes[other] - is_split * bases[other].shape[1]
            if is_split:
                own = np.linalg.qr(bases[other][cut]).Q
                block -= block_product(block_product(block, {other: own.T}), {other: own})
    basis = bases[mode]
    inside = unfolded(block_product(block, {mode: basis.T}), mode)
    gains, total, count = inside @ inside.T, energy_of(block), len(basis)
    if _is_split(basis):
        total, count = total - gains.trace(), count - basis.shape[1]
    return gains * count / max(total, SUM_ROUNDING * gains.trace(), np.finfo(float).tiny), fibres
