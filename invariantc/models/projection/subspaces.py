"""Principal subspaces: X = M + A₁ ×₁ U₁ + … + A_k ×_k U_k + noise, with random tensors A.

Outside the other modes' subspaces only one term is left, so *alternating projection* takes each
subspace from the outer slab. That is right whatever the A are like, but finds nothing where they
lie inside the other subspaces, as when the samples share Tucker factors. So a mode begins with all
slabs, weighted as by a Gaussian likelihood with a variance for each block. It goes over to
alternating projection once the outer slab shows more outside the subspace than noise could.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import SUM_ROUNDING, Floats
from invariantc.models.projection.blocks import BlockedSamples, SlabGram
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.theory.edge import noise_edge

_OUTER_SLAB_SWEEPS = 3  # for a start or a count, which need only rough subspaces
_WEIGHTED_SWEEPS = 4  # before a mode may go over to projection, so that its test sees a fair fit
_PART_SWEEPS = 2  # for part of the samples; the second passes each mode's error on to the others
# Relative; keeps a slab's weight positive where its inside has less variance.
_LEAST_SLAB_WEIGHT = 1e-3


@dataclass(frozen=True)
class SubspaceFit:
    """The samples in the fitted bases, the modes fitted by projection, and how it all ended."""

    blocks: BlockedSamples
    projecting: Collection[int]
    iterations: int
    converged: bool


def fit_subspaces(principal: BlockedSamples, max_iter: int, tol: float) -> SubspaceFit:
    """Update each subspace in turn, until none lowers its loss by the part ``tol``."""
    blocks, floor = _start(principal), principal.floor
    projecting: set[int] = set()
    may_project = False
    for iteration in range(1, max_iter + 1):
        is_stationary = True
        for mode in blocks.proper_modes:
            slabs, rank, size = blocks.slabs(mode), blocks.ranks[mode], blocks.shape[mode]
            if may_project and slabs[0].is_outside and _is_missed(slabs[0], rank, size, floor):
                projecting.add(mode)
            rotation, matrix = _update(slabs, rank, size, mode in projecting)
            loss = np.trace(matrix[rank:, rank:])
            fall = loss - np.vdot(rotation[:, rank:], matrix @ rotation[:, rank:])
            is_stationary &= bool(abs(fall) <= tol * loss + SUM_ROUNDING * np.trace(matrix))
            blocks = blocks.with_rotation(mode, rotation)
        if is_stationary and may_project:
            return SubspaceFit(blocks, projecting, iteration, True)
        may_project = may_project or is_stationary or iteration >= _WEIGHTED_SWEEPS
    return SubspaceFit(blocks, projecting, max_iter, False)


def _update(
    slabs: Sequence[SlabGram], rank: int, size: int, projects: bool
) -> tuple[Floats, Floats]:
    """A mode's new coordinates, and the matrix whose trace outside the subspace they lower."""
    weighted = _weighted(slabs, rank, size)
    if projects:
        return _projected(slabs[0], weighted, rank, size), slabs[0].gram
    return _eigenvectors(weighted), weighted


def deciding_matrices(fit: SubspaceFit, mode: int) -> list[Floats]:
    """Those whose leading eigenvectors make up a mode's subspace, in the fitted coordinates."""
    slabs = fit.blocks.slabs(mode)
    weighted = _weighted(slabs, fit.blocks.ranks[mode], fit.blocks.shape[mode])
    return [slabs[0].gram, weighted] if mode in fit.projecting else [weighted]


def refitted(fit: SubspaceFit, chosen: NDArray[np.bool]) -> list[Floats]:
    """The subspaces of some of the samples, by the same updates from the fit to all."""
    part = fit.blocks.rotated[chosen]
    part -= part.mean(axis=0)
    blocks = replace(fit.blocks, rotated=part, context=fit.blocks.context.unlisted())
    for mode in blocks.proper_modes * _PART_SWEEPS if part.any() else ():
        cut = blocks.ranks[mode], blocks.shape[mode]
        rotation, _ = _update(blocks.slabs(mode), *cut, mode in fit.projecting)
        blocks = blocks.with_rotation(mode, rotation)
    return blocks.factors


def _eigenvectors(matrix: Floats) -> Floats:
    return leading_eigenpairs(matrix, len(matrix)).vectors


def projection_sweeps(blocks: BlockedSamples) -> BlockedSamples:
    """Plain alternating projection, from the shortest mode, whose spectrum says the most."""
    for mode in np.argsort(blocks.shape, kind="stable").tolist() * _OUTER_SLAB_SWEEPS:
        if (slab := blocks.outer_slab(mode)).fibres:
            blocks = blocks.with_rotation(mode, _eigenvectors(slab.gram))
    return blocks


def oversized_subspaces(principal: BlockedSamples) -> BlockedSamples:
    """With half of each mode inside, but too little of a long one to hold another's whole term."""
    shape, widths = principal.shape, []
    entries = (len(principal.rotated) - 1) * math.prod(shape)
    for mode, (rank, size) in enumerate(zip(principal.ranks, shape)):
        fibres_of_a_term = entries // size // max(shape[:mode] + shape[mode + 1 :], default=1)
        widths.append(max(rank, min(size, fibres_of_a_term) // 2))
    return projection_sweeps(principal.with_ranks(widths))


def _start(principal: BlockedSamples) -> BlockedSamples:
    """Each mode's leading vectors, unless others leave far less of a residual.

    A mode's own leading vectors can belong to another mode's term. That is hardly so for those of
    what is left without half of every other mode.
    """
    blocks = oversized_subspaces(principal).with_ranks(principal.ranks)
    cuts, entries = list(zip(blocks.ranks, blocks.shape)), blocks.residual_entries
    if (freedom := entries - sum(blocks.parameters)) < 1:
        return principal
    overfit = sum(_overfit(entries // (size - rank), rank, size) for rank, size in cuts)
    allowed = blocks.residual_energy() * (1 + overfit / freedom) + blocks.floor
    return principal if principal.residual_energy() < allowed else blocks


def _variances(slab: SlabGram, rank: int, size: int) -> tuple[float, float]:
    """Of one entry inside the subspace, and of one outside."""
    energies = slab.gram.diagonal() / slab.fibres
    return float(energies[:rank].mean()), float(energies[rank:].sum() / (size - rank))


def _weighted(slabs: Sequence[SlabGram], rank: int, size: int) -> Floats:
    """The matrix whose leading eigenvectors make the blocks most likely."""
    floor = SUM_ROUNDING * max(np.trace(slab.gram) / slab.fibres for slab in slabs) / size
    total = np.zeros_like(slabs[0].gram)
    for slab in slabs:
        inside, outside = (variance + floor for variance in _variances(slab, rank, size))
        total += max(1 / outside - 1 / inside, _LEAST_SLAB_WEIGHT / (inside + outside)) * slab.gram
    return total


def _gram_edge(fibres: int, size: int) -> float:
    """An eigenvalue that the Gram matrix of unit noise seldom exceeds."""
    return noise_edge([fibres, size], deviations=1) ** 2


def _noise_beyond(values: Floats, outer: SlabGram, rank: int, size: int) -> float:
    """The variance of noise, from the eigenvalues after the first ``rank``, if they can tell."""
    freedom = (outer.fibres - rank) * (size - rank) - outer.fitted_freedom
    energy = max(values[rank:].sum(), SUM_ROUNDING * values[0])
    return float(energy / freedom) if freedom > 0 else math.inf


def _overfit(fibres: int, rank: int, size: int) -> float:
    """A bound on how much more of unit noise a fitted subspace captures than a fixed one."""
    return rank * (_gram_edge(fibres, size) - fibres)


def _is_missed(outer: SlabGram, rank: int, size: int, floor: float) -> bool:
    """Whether the outer slab has a better subspace, or a further direction, than noise would."""
    values = np.linalg.eigvalsh(outer.gram)[::-1].astype(float)
    gain = values[:rank].sum() - np.trace(outer.gram[:rank, :rank])
    noise = _noise_beyond(values, outer, rank, size)
    if gain > noise * (_overfit(outer.fibres, rank, size) + outer.fitted_freedom) + floor:
        return True
    further = np.linalg.eigvalsh(outer.gram[rank:, rank:]).max(initial=0)
    return bool(further > noise * _gram_edge(outer.fibres, size) + floor)


def _projected(outer: SlabGram, weighted: Floats, rank: int, size: int) -> Floats:
    """The outer slab's eigenvectors where they stand above its noise, then the weighted ones."""
    values, vectors = leading_eigenpairs(outer.gram, len(outer.gram))
    noise = _noise_beyond(values, outer, rank, size)
    clear = np.count_nonzero(values[:rank] > noise * _gram_edge(outer.fibres, size))
    if clear < rank:
        rest = vectors[:, clear:]
        vectors[:, clear:] = rest @ _eigenvectors(rest.T @ weighted @ rest)
    return vectors


def _recovery_level(fibres: int, size: int) -> float:
    """The eigenvalue, in unit noise, from which its vector is within 30° of the true one.

    It solves cos² = (1 − c/s²)/(1 + c/s) = 3/4 for the spike s of a spiked covariance model.
    """
    ratio = size / fibres
    spike = (3 * ratio + math.sqrt(9 * ratio**2 + 16 * ratio)) / 2
    return max(fibres * (1 + spike) * (1 + ratio / spike), _gram_edge(fibres, size))


def uncertain_modes(blocks: BlockedSamples) -> list[int]:
    """The modes in which no slab determines some direction of the subspace, nor all together."""
    uncertain = []
    for mode, (rank, size) in enumerate(zip(blocks.ranks, blocks.shape)):
        if 0 < rank < size:
            slabs = blocks.slabs(mode)
            fibres = [slab.fibres for slab in slabs]
            noises = [
                _variances(s, rank, size)[1] + blocks.floor / (s.fibres * size) for s in slabs
            ]
            energies = [slab.gram.diagonal()[:rank] / noise for slab, noise in zip(slabs, noises)]
            levels = [[_recovery_level(count, size)] for count in (*fibres, sum(fibres))]
            if np.less([*energies, np.sum(energies, axis=0)], levels).all(axis=0).any():
                uncertain.append(mode)
    return uncertain
