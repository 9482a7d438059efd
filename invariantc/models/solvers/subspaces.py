"""Principal subspaces: X = M + A₁ ×₁ U₁ + … + A_k ×_k U_k + noise, with random tensors A.

Outside the other modes' subspaces only one term is left, so *alternating projection* takes each
subspace from the outer slab. That is right whatever the A are like, but finds nothing where they
lie inside the other subspaces, as when the samples share Tucker factors. So a mode begins with all
slabs, weighted as by a Gaussian likelihood with a variance for each block. It goes over to
alternating projection once that would lower the residual by more than a fit to noise could.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from invariantc.models.solvers.blocks import ROUNDING, Blocks, Slab
from invariantc.models.solvers.spectral import leading_eigenpairs
from invariantc.pca.ceiling import ceiling_of
from invariantc.runtime.arrays import Floats

_GENEROUS_SWEEPS = 3
_WEIGHTED_SWEEPS = 4
_TRIAL_SWEEPS = 8
_TRIAL_TOLERANCE = 1e-5
_LEAST_WEIGHT = 1e-3
_FALSE_ALARMS = 1e-3
_LEAST_GAP = 1.5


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
            if may_project and outer.is_outside and _surplus(outer, rank, size) > floor:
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


def _start(principal: Blocks) -> Blocks:
    """Each mode's leading vectors, unless others leave far less of a residual.

    A mode's own leading vectors can belong to another mode's term. That is hardly so for those of
    what is left without half of every other mode.
    """
    halves = (size // 2 for size in principal.rotated.shape[1:])
    blocks = principal.with_ranks([*map(max, principal.ranks, halves)])
    for mode in [*range(len(blocks.ranks))] * _GENEROUS_SWEEPS:
        if (slab := blocks.outer_slab(mode)).fibres:
            blocks = blocks.turned(mode, _eigenvectors(slab.gram))
    blocks = blocks.with_ranks(principal.ranks)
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


def _surplus(outer: Slab, rank: int, size: int) -> float:
    """What the best subspace would gain in the outer slab, beyond what it could from noise."""
    values = np.linalg.eigvalsh(outer.gram)[::-1].astype(float)
    gain = values[:rank].sum() - np.trace(outer.gram[:rank, :rank])
    noise = _noise_beyond(values, outer, rank, size)
    return float(gain - noise * (_luck(outer.fibres, rank, size) + outer.spent))


def _projected(outer: Slab, weighted: Floats, rank: int, size: int) -> Floats:
    """The outer slab's eigenvectors where they stand above its noise, then the weighted ones."""
    values, vectors = leading_eigenpairs(outer.gram, len(outer.gram))
    noise = _noise_beyond(values, outer, rank, size)
    clear = np.count_nonzero(values[:rank] > noise * _noise_edge(outer.fibres, size))
    if clear < rank:
        rest = vectors[:, clear:]
        vectors[:, clear:] = rest @ _eigenvectors(rest.T @ weighted @ rest)
    return vectors


def faint_modes(blocks: Blocks) -> list[int]:
    """The modes in which some direction of the subspace is, in every slab, no more than noise."""

    def is_faint(slab: Slab, rank: int, size: int) -> NDArray[np.bool_]:
        noise = _variances(slab, rank, size)[1] + blocks.floor / (slab.fibres * size)
        return slab.gram.diagonal()[:rank] < noise * _noise_edge(slab.fibres, size)

    faint = []
    for mode, (rank, size) in enumerate(zip(blocks.ranks, blocks.shape)):
        if 0 < rank < size:
            slabs = blocks.slabs(mode)
            fibres = sum(slab.fibres for slab in slabs)
            whole = replace(slabs[0], gram=np.sum([s.gram for s in slabs], axis=0), fibres=fibres)
            if np.all([is_faint(slab, rank, size) for slab in (*slabs, whole)], axis=0).any():
                faint.append(mode)
    return faint


def choose_ranks(principal: Blocks) -> tuple[int, ...]:
    """Ranks that leave no direction standing out of the residual. A mode may get 0."""
    blocks = principal.with_ranks([0] * len(principal.ranks))

    def counts(blocks: Blocks, skipped: Sequence[int]) -> list[int]:
        slabs = map(blocks.outer_slab, range(len(skipped)))
        return [
            _count(replace(slab, gram=slab.gram[k:, k:]), size - k, blocks.floor)
            for slab, k, size in zip(slabs, skipped, blocks.shape)
        ]

    def fitted(ranks: Sequence[int]) -> Blocks:
        return pursue(principal.with_ranks(ranks), _TRIAL_SWEEPS, _TRIAL_TOLERANCE).blocks

    def unseen(ranks: Sequence[int]) -> list[int]:
        return counts(fitted(ranks), ranks)

    # A mode's spectrum also shows the other modes' terms, so count again without those.
    none = blocks.ranks
    own = counts(fitted(counts(blocks, none)), none)
    own = list(map(min, own, counts(fitted(own), none)))
    # What lay inside several subspaces at once has gone uncounted, and is now in the residual.
    ranks = [rank + more for rank, more in zip(own, unseen(own))]
    # A surplus direction can keep itself in the count, by hiding part of another mode's term.
    # Tucker factors, which have no term of their own, are all kept, though one mode's would do.
    for mode in np.argsort(ranks)[::-1].tolist() if any(own) else ():
        while ranks[mode]:
            fewer = [rank - (k == mode) for k, rank in enumerate(ranks)]
            if any(unseen(fewer)):
                break
            ranks = fewer
    return tuple(ranks)


def _count(slab: Slab, size: int, floor: float) -> int:
    """How many eigenvalues stand above white noise or, if the noise is not white, above a gap."""
    values = np.linalg.eigvalsh(slab.gram)[::-1]
    values, most = values[values > floor], min(size, slab.fibres)
    if 2 * len(values) <= most:
        return len(values)
    size -= most - len(values)  # constant or repeated channels have no noise
    # Whiteness means little in a short tail, and a gap even less.
    for count in range(min(len(values) - 1, 2 * len(values) // 3 + 1)):
        ceiling = ceiling_of((size - count, slab.fibres), (0, 1))
        freedom = max(ceiling.freedom - slab.spent, 0)
        fit = math.sqrt(values[count] * freedom / values[count + 1 :].sum())
        if ceiling.p_value(fit) > _FALSE_ALARMS:
            return count
    gaps = (values[:-1] / values[1:])[: max(len(values) // 2, 3)]
    return int(gaps.argmax()) + 1 if gaps.max(initial=0) > _LEAST_GAP else 0
