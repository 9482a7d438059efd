"""Principal subspaces: X = M + A₁ ×₁ U₁ + … + A_k ×_k U_k + noise, with random tensors A.

Outside the other modes' subspaces only one term is left, so *alternating projection* takes each
subspace from the outer slab. That is right whatever the A are like, but finds nothing where they
lie inside the other subspaces, as when the samples share Tucker factors. So a mode begins with all
slabs, weighted as by a Gaussian likelihood with a variance for each block. It goes over to
alternating projection once the outer slab shows more outside the subspace than noise could.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.projection.blocks import ROUNDING, Blocks, Slab
from invariantc.solvers.eigenpairs import leading_eigenpairs

_GENEROUS_SWEEPS = 3
_WEIGHTED_SWEEPS = 4
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class Pursuit:
    """The last coordinates, and how the search ended."""

    blocks: Blocks
    iterations: int
    converged: bool


def pursue(principal: Blocks, max_iter: int, tol: float) -> Pursuit:
    """Update each subspace in turn, until none lowers its loss by the part ``tol``."""
    blocks, floor = _start(principal), principal.floor
    modes = [mode for mode, size in enumerate(blocks.shape) if 0 < blocks.ranks[mode] < size]
    projecting: set[int] = set()
    may_project = False
    for iteration in range(1, max_iter + 1):
        is_still = True
        for mode in modes:
            slabs, rank, size = blocks.slabs(mode), blocks.ranks[mode], blocks.shape[mode]
            outer = slabs[0]
            if may_project and outer.is_outside and _is_missed(outer, rank, size, floor):
                projecting.add(mode)
            matrix = _weighted(slabs, rank, size)
            if mode in projecting:
                rotation, matrix = _projected(outer, matrix, rank, size), outer.gram
            else:
                rotation = _eigenvectors(matrix)
            loss = np.trace(matrix[rank:, rank:])
            fall = loss - np.vdot(rotation[:, rank:], matrix @ rotation[:, rank:])
            is_still &= bool(abs(fall) <= tol * loss + ROUNDING * np.trace(matrix))
            blocks = blocks.turned(mode, rotation)
        if is_still and may_project:
            return Pursuit(blocks, iteration, True)
        may_project = may_project or is_still or iteration >= _WEIGHTED_SWEEPS
    return Pursuit(blocks, max_iter, False)


def _eigenvectors(matrix: Floats) -> Floats:
    return leading_eigenpairs(matrix, len(matrix))[1]


def projection_sweeps(blocks: Blocks) -> Blocks:
    """Plain alternating projection, from the shortest mode, whose spectrum says the most."""
    for mode in np.argsort(blocks.shape, kind="stable").tolist() * _GENEROUS_SWEEPS:
        if (slab := blocks.outer_slab(mode)).fibres:
            blocks = blocks.turned(mode, _eigenvectors(slab.gram))
    return blocks


def generous(principal: Blocks) -> Blocks:
    """With half of each mode inside, but too little of a long one to hold another's whole term."""
    shape, widths = principal.shape, []
    entries = (len(principal.rotated) - 1) * math.prod(shape)
    for mode, (rank, size) in enumerate(zip(principal.ranks, shape)):
        fibres_of_a_term = entries // size // max(shape[:mode] + shape[mode + 1 :], default=1)
        widths.append(max(rank, min(size, fibres_of_a_term) // 2))
    return projection_sweeps(principal.with_ranks(widths))


def _start(principal: Blocks) -> Blocks:
    """Each mode's leading vectors, unless others leave far less of a residual.

    A mode's own leading vectors can belong to another mode's term. That is hardly so for those of
    what is left without half of every other mode.
    """
    blocks = generous(principal).with_ranks(principal.ranks)
    cuts, entries = list(zip(blocks.ranks, blocks.shape)), blocks.residual_entries
    if (freedom := entries - sum(blocks.parameters)) < 1:
        return principal
    luck = sum(_luck(entries // (size - rank), rank, size) for rank, size in cuts)
    allowed = blocks.residual_energy() * (1 + luck / freedom) + blocks.floor
    return principal if principal.residual_energy() < allowed else blocks


def _variances(slab: Slab, rank: int, size: int) -> tuple[float, float]:
    """Of one entry inside the subspace, and of one outside."""
    energies = slab.gram.diagonal() / slab.fibres
    return float(energies[:rank].mean()), float(energies[rank:].sum() / (size - rank))


def _weighted(slabs: Sequence[Slab], rank: int, size: int) -> Floats:
    """The matrix whose leading eigenvectors make the blocks most likely."""
    floor = ROUNDING * max(np.trace(slab.gram) / slab.fibres for slab in slabs) / size
    total = np.zeros_like(slabs[0].gram)
    for slab in slabs:
        inside, outside = (variance + floor for variance in _variances(slab, rank, size))
        total += max(1 / outside - 1 / inside, _LEAST_WEIGHT / (inside + outside)) * slab.gram
    return total


def _noise_edge(fibres: int, size: int) -> float:
    """A level that the Gram matrix of unit noise seldom passes."""
    return (math.sqrt(fibres) + math.sqrt(size) + 1) ** 2


def _noise_beyond(values: Floats, outer: Slab, rank: int, size: int) -> float:
    """The variance of noise, from the eigenvalues after the first ``rank``, if they can tell."""
    freedom = (outer.fibres - rank) * (size - rank) - outer.spent
    return (
        float(max(values[rank:].sum(), ROUNDING * values[0]) / freedom) if freedom > 0 else math.inf
    )


def _luck(fibres: int, rank: int, size: int) -> float:
    """The most by which a subspace fitted to unit noise holds more of it than a fixed one."""
    return rank * (_noise_edge(fibres, size) - fibres)


def _is_missed(outer: Slab, rank: int, size: int, floor: float) -> bool:
    """Whether the outer slab has a better subspace, or a further direction, than noise would."""
    values = np.linalg.eigvalsh(outer.gram)[::-1].astype(float)
    gain = values[:rank].sum() - np.trace(outer.gram[:rank, :rank])
    noise = _noise_beyond(values, outer, rank, size)
    if gain > noise * (_luck(outer.fibres, rank, size) + outer.spent) + floor:
        return True
    further = np.linalg.eigvalsh(outer.gram[rank:, rank:]).max(initial=0)
    return bool(further > noise * _noise_edge(outer.fibres, size) + floor)


def _projected(outer: Slab, weighted: Floats, rank: int, size: int) -> Floats:
    """The outer slab's eigenvectors where they stand above its noise, then the weighted ones."""
    values, vectors = leading_eigenpairs(outer.gram, len(outer.gram))
    noise = _noise_beyond(values, outer, rank, size)
    clear = np.count_nonzero(values[:rank] > noise * _noise_edge(outer.fibres, size))
    if clear < rank:
        rest = vectors[:, clear:]
        vectors[:, clear:] = rest @ _eigenvectors(rest.T @ weighted @ rest)
    return vectors


def _clear_level(fibres: int, size: int) -> float:
    """The eigenvalue, in unit noise, from which its vector is within 30° of the true one."""
    ratio = size / fibres
    spike = (3 * ratio + math.sqrt(9 * ratio**2 + 16 * ratio)) / 2
    return max(fibres * (1 + spike) * (1 + ratio / spike), _noise_edge(fibres, size))


def faint_modes(blocks: Blocks) -> list[int]:
    """The modes in which no slab determines some direction of the subspace, nor all together."""
    faint = []
    for mode, (rank, size) in enumerate(zip(blocks.ranks, blocks.shape)):
        if 0 < rank < size:
            slabs = blocks.slabs(mode)
            fibres = [slab.fibres for slab in slabs]
            noises = [
                _variances(s, rank, size)[1] + blocks.floor / (s.fibres * size) for s in slabs
            ]
            energies = [slab.gram.diagonal()[:rank] / noise for slab, noise in zip(slabs, noises)]
            levels = [[_clear_level(count, size)] for count in (*fibres, sum(fibres))]
            if np.less([*energies, np.sum(energies, axis=0)], levels).all(axis=0).any():
                faint.append(mode)
    return faint
