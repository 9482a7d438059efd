"""Symmetry under the exchange of modes: testing it to within rounding, and imposing it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod
from string import ascii_letters

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import (
    SCAN_BYTES,
    Floats,
    Slices,
    extents,
    small_blocks,
    swapped,
    zero_filled,
)
from invariantc.arrays.dense import Dense
from invariantc.arrays.patterns import ABSENT
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.rounding import rounding
from invariantc.arrays.source import Source
from invariantc.arrays.sparse import SparseTensor, Table, mirror_entries, summed, taken
from invariantc.arrays.system.threads import BLAS, Team
from invariantc.compiler.cost import machine

_LEAST_SQUARE = 1e-250  # below this, the squares of differences at rounding level underflow
_BYTES_PER_MEMBER = 256  # a few sums and flags on each thread, generously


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

    mirror = [tensor.mirrored(*modes)]
    gap, norm = tensor.map_reduce(
        squares, limit, np.zeros(2), others=mirror, is_enough=lambda sums: sums[0] > hopeless
    )
    return bool(gap <= min(tolerance**2 * norm, hopeless))


def asymmetric_members(
    tensor: Source, modes: Sequence[int], lead: int, limit: int, name: str
) -> Iterator[int]:
    """The members of a batch that are not symmetric. Without a ``lead`` axis there is one, 0.

    A quick pass over one triangle clears those of ordinary scale. The rest are looked at in full.
    """
    tolerance, length = rounding(tensor.dtype), tensor.shape[0] if lead else 1
    if tensor.is_sparse or (tensor.layout and not lead):
        if not is_symmetric(tensor, modes, check_finite(tensor, limit, name)[0], tolerance, limit):
            yield 0
        return
    together = 1 + min(limit, SCAN_BYTES) // _BYTES_PER_MEMBER
    for start in range(0, length, together):
        some = (
            Dense(tensor.members(slice(start, min(start + together, length)))) if lead else tensor
        )
        for index in start + np.flatnonzero(~_are_clear(some, modes, lead, tolerance, limit // 2)):
            doubtful = Dense(tensor.members(int(index))) if lead else tensor
            largest, _ = check_finite(
                doubtful, limit, f"member {index} of {name}" if lead else name
            )
            if not is_symmetric(doubtful, modes, largest, tolerance, limit):
                yield int(index)


def _are_clear(
    tensor: Source, modes: Sequence[int], lead: int, tolerance: float, limit: int
) -> NDArray[np.bool]:
    first, second = (lead + mode for mode in modes)
    mirror = tensor.mirrored(first, second)
    axes = ascii_letters[lead : len(tensor.shape)]
    subscripts = f"...{axes},...{axes}->..."
    threads = min(BLAS.threads(), 1 + prod(tensor.shape) // machine.TILE, 1 + limit // 2**20)

    def squares(share: int) -> Floats:
        sums = np.zeros((2, *tensor.shape[:lead], 1))
        for whole in islice(small_blocks(tensor.shape, limit // threads), share, None, threads):
            start, stop = max(whole[first].start, whole[second].start), whole[second].stop
            if start < stop:
                block = (*whole[:second], slice(start, stop), *whole[second + 1 :])
                values = tensor.read(block)
                with np.errstate(all="ignore"):
                    gap = values - mirror.read(block)
                    for total, part in zip(sums, (gap, values)):
                        total[(*block[:lead], 0)] += np.einsum(subscripts, part, part)
        return sums

    with Team(threads) as team, np.errstate(all="ignore"):
        gap, norm = np.sum(list(team.map(squares, range(threads))), axis=0)
        is_ordinary = (norm > _LEAST_SQUARE) & np.isfinite(norm)
        return np.asarray(is_ordinary & (2 * gap <= tolerance**2 * norm))


def averaged(tensor: Source, others: Sequence[int], mode: int, limit: int) -> Source:
    """The mean of the tensor and its exchanges of ``mode`` with ``others``, where not missing."""
    if not isinstance(tensor, SparseTensor):
        return tensor.map_blocks(_average, limit, [tensor.mirrored(k, mode) for k in others])
    modes = tuple(range(tensor.ndim))
    patterns = [tensor.pattern.along(swapped(modes, k, mode)) for k in (*others, mode)]

    def total(values: Floats) -> SparseTensor:
        return summed([Table(pattern, values) for pattern in patterns])

    sums, gaps = total(zero_filled(tensor.values)), np.isnan(tensor.values)
    observed: float | Floats = len(patterns)
    if tensor.has_gaps:
        observed = total(1.0 * ~gaps).values
    elif gaps.any():
        observed = observed - total(1.0 * gaps).values
    mean = sums.holding(sums.values / np.where(observed, observed, np.nan))
    return mean.with_attributes(has_gaps=tensor.has_gaps)


def _average(block: Slices, own: Floats, *mirrors: Floats) -> Floats:
    total, observed = np.zeros((2, *extents(block)))
    for values in (*mirrors, own):
        present = ~np.isnan(values)
        np.add(total, values, out=total, where=present)
        observed += present
    average: Floats = np.full_like(total, np.nan)
    np.divide(total, observed, out=average, where=observed > 0)
    return average
