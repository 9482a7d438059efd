"""Whether exchanging two modes leaves a tensor as it is, to within rounding."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod
from string import ascii_letters

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.conversion import (
    SCAN_BYTES,
    Floats,
    Slices,
    Source,
    blocks,
    grain_of,
    members,
    read,
)
from invariantc.arrays.derived import exchanged
from invariantc.arrays.patterns import ABSENT
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.rounding import rounding
from invariantc.arrays.scans import map_reduce
from invariantc.arrays.sparse import SparseTensor, mirror_entries, taken
from invariantc.arrays.system.threads import BLAS, Team
from invariantc.compiler.cost import machine

_LEAST_SQUARE = 1e-250
_BYTES_PER_MEMBER = 256


def is_symmetric(
    tensor: Source, modes: Sequence[int], largest: float, tolerance: float, limit: int
) -> bool:
    """Whether exchanging two modes changes the tensor by less than ``tolerance``, in norm.

    ``largest`` is the largest magnitude in the tensor.
    """
    scale = largest or 1.0
    if isinstance(tensor, SparseTensor):
        values, mirrors = tensor.values / scale, mirror_entries(tensor.pattern, *modes)
        # An entry without a mirror image differs in two places.
        gaps = np.square(values - taken(values, mirrors)) * (1 + (mirrors == ABSENT))
        return bool(gaps.sum() <= tolerance**2 * (values @ values))
    hopeless = tolerance**2 * prod(tensor.shape)

    def squares(_: Slices, values: Floats, mirror: Floats) -> Floats:
        values = values / scale
        return np.array([np.square(values - mirror / scale).sum(), np.square(values).sum()])

    pair = tensor, exchanged(tensor, *modes)
    gap, norm = map_reduce(
        squares, pair, limit, np.zeros(2), is_enough=lambda sums: sums[0] > hopeless
    )
    return bool(gap <= min(tolerance**2 * norm, hopeless))


def asymmetric_members(
    tensor: Source, modes: Sequence[int], lead: int, limit: int, name: str
) -> Iterator[int]:
    """The members of a batch that are not symmetric. Without a ``lead`` axis there is one, 0.

    A quick pass over one triangle clears those of ordinary scale. The rest are looked at in full.
    """
    tolerance, length = rounding(tensor.dtype), tensor.shape[0] if lead else 1
    if isinstance(tensor, SparseTensor) or (grain_of(tensor) and not lead):
        if not is_symmetric(tensor, modes, check_finite(tensor, limit, name)[0], tolerance, limit):
            yield 0
        return
    together = 1 + min(limit, SCAN_BYTES) // _BYTES_PER_MEMBER
    for start in range(0, length, together):
        some = members(tensor, slice(start, min(start + together, length))) if lead else tensor
        for index in start + np.flatnonzero(~_are_clear(some, modes, lead, tolerance, limit // 2)):
            doubtful = members(tensor, int(index)) if lead else tensor
            largest, _ = check_finite(
                doubtful, limit, f"member {index} of {name}" if lead else name
            )
            if not is_symmetric(doubtful, modes, largest, tolerance, limit):
                yield int(index)


def _are_clear(
    tensor: Source, modes: Sequence[int], lead: int, tolerance: float, limit: int
) -> NDArray[np.bool]:
    first, second = (lead + mode for mode in modes)
    mirror = exchanged(tensor, first, second)
    axes = ascii_letters[lead : len(tensor.shape)]
    subscripts = f"...{axes},...{axes}->..."
    threads = min(BLAS.threads(), 1 + prod(tensor.shape) // machine.TILE, 1 + limit // 2**20)

    def squares(share: int) -> Floats:
        sums = np.zeros((2, *tensor.shape[:lead], 1))
        for whole in islice(blocks(tensor.shape, limit // threads), share, None, threads):
            start, stop = max(whole[first].start, whole[second].start), whole[second].stop
            if start < stop:
                block = (*whole[:second], slice(start, stop), *whole[second + 1 :])
                values = read(tensor, block)
                with np.errstate(all="ignore"):
                    gap = values - read(mirror, block)
                    for total, part in zip(sums, (gap, values)):
                        total[(*block[:lead], 0)] += np.einsum(subscripts, part, part)
        return sums

    with Team(threads) as team, np.errstate(all="ignore"):
        gap, norm = np.sum(list(team.map(squares, range(threads))), axis=0)
        is_ordinary = (norm > _LEAST_SQUARE) & np.isfinite(norm)
        return np.asarray(is_ordinary & (2 * gap <= tolerance**2 * norm))
