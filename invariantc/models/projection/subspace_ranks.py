"""``rank="auto"`` for principal subspaces: count the directions that stand out of a slab."""

import math
from collections.abc import Sequence

import numpy as np

from invariantc.models.projection.blocks import Blocks
from invariantc.models.projection.subspaces import faint_modes, generous, projection_sweeps, pursue
from invariantc.theory.kac_rice import kac_rice_law

_RECOUNTS = 5
_TRIAL_SWEEPS = 8
_TRIAL_TOLERANCE = 1e-5
_FALSE_ALARMS = 1e-3
_LEAST_GAP = 1.5


def choose_ranks(principal: Blocks) -> tuple[int, ...]:
    """Ranks that leave no direction standing out of the residual. A mode may get 0."""
    blocks = principal.with_ranks([0] * len(principal.ranks))

    def fitted(ranks: Sequence[int]) -> Blocks:
        return pursue(principal.with_ranks(ranks), _TRIAL_SWEEPS, _TRIAL_TOLERANCE).blocks

    # A mode's spectrum also shows the other modes' terms, so count again without those.
    own = _counts(fitted(_counts(blocks)))
    own = tuple(map(min, own, _counts(fitted(own))))
    if any(own) and (settled := _by_projection(blocks)):
        return settled
    # What lay inside several subspaces at once has gone uncounted, and is now in the residual.
    ranks = tuple(rank + more for rank, more in zip(own, _counts(fitted(own), unseen=True)))
    if not any(own):
        # Tucker factors have no term of their own. All are kept, though one mode's would do.
        # But a long mode can also take another's term, sample by sample, in faint directions.
        return (_by_projection(blocks) or ranks) if faint_modes(fitted(ranks)) else ranks
    # A surplus direction can keep itself in the count, by hiding part of another mode's term.
    for mode in np.argsort(ranks)[::-1].tolist():
        while ranks[mode]:
            fewer = tuple(rank - (k == mode) for k, rank in enumerate(ranks))
            if any(_counts(fitted(fewer), unseen=True)):
                break
            ranks = fewer
    return ranks


def _by_projection(blocks: Blocks) -> tuple[int, ...] | None:
    """Ranks that are what each outer slab shows, and leave nothing over, if such are found.

    Outside generous subspaces each term shows alone. As they shrink, fainter ones show too.
    """
    trial = generous(blocks)
    for _ in range(_RECOUNTS):
        if not any(counts := _counts(trial)):
            break
        if counts == trial.ranks:
            return None if any(_counts(trial, unseen=True)) else counts
        trial = projection_sweeps(trial.with_ranks(counts))
    return None


def _counts(blocks: Blocks, unseen: bool = False) -> tuple[int, ...]:
    """The directions of each mode's outer slab; with ``unseen``, those outside its own subspace."""
    return tuple(_count(blocks, mode, rank * unseen) for mode, rank in enumerate(blocks.ranks))


def _count(blocks: Blocks, mode: int, skipped: int) -> int:
    """How many eigenvalues stand above white noise or, if the noise is not white, above a gap."""
    slab, size = blocks.outer_slab(mode), blocks.shape[mode] - skipped
    values = np.linalg.eigvalsh(slab.gram[skipped:, skipped:])[::-1]
    values, most = values[values > blocks.floor], min(size, slab.fibres)
    if 2 * len(values) <= most:
        return len(values)
    size -= most - len(values)  # constant or repeated channels have no noise
    # Whiteness means little in a short tail, and a gap even less.
    for count in range(min(len(values) - 1, 2 * len(values) // 3 + 1)):
        ceiling = kac_rice_law((size - count, slab.fibres), (0, 1))
        freedom = max(ceiling.freedom - slab.spent, 0)
        fit = math.sqrt(values[count] * freedom / values[count + 1 :].sum())
        if ceiling.p_value(fit) > _FALSE_ALARMS:
            return count
    gaps = (values[:-1] / values[1:])[: max(len(values) // 2, 3)]
    return int(gaps.argmax()) + 1 if gaps.max(initial=0) > _LEAST_GAP else 0
