"""``rank="auto"`` for principal subspaces: count the directions that stand out of a slab."""

import math
from collections.abc import Sequence

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.projection.blocks import BlockedSamples, SlabGram
from invariantc.models.projection.subspaces import (
    fit_subspaces,
    oversized_subspaces,
    projection_sweeps,
    uncertain_modes,
)
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.theory.kac_rice import kac_rice_law

_RECOUNTS = 5  # ranks that have not settled by then are left to the weighted fit
_COUNTING_SWEEPS = 8  # of a fit that only serves a count; "auto" makes several
_COUNTING_TOLERANCE = 1e-5  # of such a fit: a hundred times the estimator's default
_DIRECTION_TEST_LEVEL = 1e-3  # low, since each mode is tested again after each of those fits
_LEAST_GAP = 1.5  # a ratio of eigenvalues; a lower one would cut a smoothly falling spectrum
# Of a mode's directions; a tail of all the others is long enough to show a slope.
_SHORT_HEAD = 0.25


def choose_ranks(principal: BlockedSamples) -> tuple[int, ...]:
    """Ranks that leave no direction standing out of the residual. A mode may get 0."""
    blocks = principal.with_ranks([0] * len(principal.ranks))

    def fitted(ranks: Sequence[int]) -> BlockedSamples:
        return fit_subspaces(
            principal.with_ranks(ranks), _COUNTING_SWEEPS, _COUNTING_TOLERANCE
        ).blocks

    # A mode's spectrum also shows the other modes' terms, so count again without those.
    own = _counts(fitted(_counts(blocks)))
    own = tuple(map(min, own, _counts(fitted(own))))
    if any(own) and (settled := _by_projection(blocks)):
        return settled
    # What lay inside several subspaces at once has gone uncounted, and is now in the residual.
    ranks = tuple(rank + more for rank, more in zip(own, _counts(fitted(own), only_outside=True)))
    if not any(own):
        # Tucker factors have no term of their own. All are kept, though one mode's would do.
        # But a long mode can also take another's term, sample by sample, in weak directions.
        return (_by_projection(blocks) or ranks) if uncertain_modes(fitted(ranks)) else ranks
    # A surplus direction can keep itself in the count, by hiding part of another mode's term.
    for mode in np.argsort(ranks)[::-1].tolist():
        while ranks[mode]:
            fewer = tuple(rank - (k == mode) for k, rank in enumerate(ranks))
            if any(_counts(fitted(fewer), only_outside=True)):
                break
            ranks = fewer
    return ranks


def _by_projection(blocks: BlockedSamples) -> tuple[int, ...] | None:
    """Ranks that are what each outer slab shows, and leave nothing over, if such are found.

    Outside oversized subspaces each term shows alone. As they shrink, weaker ones show too.
    """
    trial = oversized_subspaces(blocks)
    for _ in range(_RECOUNTS):
        if not any(counts := _counts(trial)):
            break
        if counts == trial.ranks:
            return None if any(_counts(trial, only_outside=True)) else counts
        trial = projection_sweeps(trial.with_ranks(counts))
    return None


def _counts(blocks: BlockedSamples, only_outside: bool = False) -> tuple[int, ...]:
    """The rank of each mode's outer slab, or of its part outside the mode's own subspace."""
    return tuple(
        _count(blocks, mode, rank * only_outside) for mode, rank in enumerate(blocks.ranks)
    )


def _count(blocks: BlockedSamples, mode: int, skipped: int) -> int:
    """How many eigenvalues stand above white noise or, if the noise is not white, above a gap."""
    slab, size = blocks.outer_slab(mode), blocks.shape[mode] - skipped
    values, most = _spectrum(slab, skipped, blocks.floor), min(size, slab.fibres)
    if 2 * len(values) <= most:
        return len(values)
    size -= most - len(values)  # constant or repeated channels have no noise

    # Whiteness means little in a short tail, and a gap even less.
    tested = min(len(values) - 1, 2 * len(values) // 3 + 1)
    tests = (Candidate(k + 1, _stands_out(values[k:], size - k, slab)) for k in range(tested))
    count, gaps = forward_selection(0, tests), values[:-1] / values[1:]
    if count < tested and (count <= _SHORT_HEAD * len(values) or _is_gap(gaps, count)):
        return count
    # In noise that is not white, the widest gap of the whole mode is the one that counts.
    above = np.linalg.eigvalsh(slab.gram[:skipped, :skipped])[:1] / values[0]
    gaps = gaps[: max(len(values) // 2, 3)]
    return int(gaps.argmax()) + 1 if gaps.max(initial=0) > above.max(initial=_LEAST_GAP) else 0


def _is_gap(gaps: Floats, count: int) -> bool:
    """Whether the ratio of eigenvalues after the first ``count`` is wide, or spans two steps.

    The end of a smoothly falling spectrum passes for white, but is not set off in either way.
    """
    near = np.delete(gaps[: count + 1], count - 1)
    return bool(gaps[count - 1] > min(near[near < _LEAST_GAP].max(initial=1) ** 2, _LEAST_GAP))


def _spectrum(slab: SlabGram, skipped: int, floor: float) -> Floats:
    """The eigenvalues above rounding, falling, without the first directions of the mode."""
    values = np.linalg.eigvalsh(slab.gram[skipped:, skipped:])[::-1].astype(float)
    return values[values > floor]


def _stands_out(values: Floats, size: int, slab: SlabGram) -> bool:
    """The Kac–Rice test of the first eigenvalue against white noise in ``size`` directions."""
    null_law = kac_rice_law((size, slab.fibres), (0, 1))
    freedom = max(null_law.freedom - slab.fitted_freedom, 0)
    statistic = math.sqrt(values[0] * freedom / values[1:].sum())
    return null_law.p_value(statistic) <= _DIRECTION_TEST_LEVEL


def arbitrary_cuts(blocks: BlockedSamples) -> list[int]:
    """The modes whose rank cuts a spectrum that goes on falling, as that of correlated noise does.

    What is left in them is not white, or too short to tell, and the gap above it is a smaller
    ratio of variances than the spectrum spans without it.
    """
    return [mode for mode in blocks.proper_modes if _is_arbitrary(blocks, mode)]


def _is_arbitrary(blocks: BlockedSamples, mode: int) -> bool:
    slabs, rank, size = blocks.slabs(mode), blocks.ranks[mode], blocks.shape[mode]
    if not len(tail := _spectrum(slabs[0], rank, blocks.floor)):
        return False
    is_short = 2 * rank >= size
    if not (is_short or (len(tail) > 1 and _stands_out(tail, size - rank, slabs[0]))):
        return False
    for slab in slabs:
        head = np.linalg.eigvalsh(slab.gram[:rank, :rank])[::-1]
        span = tail[0] / tail[-1] * (head[0] / max(head[-1], blocks.floor) if is_short else 1)
        if head[-1] > max(span, _LEAST_GAP) * _spectrum(slab, rank, -np.inf)[0]:
            return False
    return True
