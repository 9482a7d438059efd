"""The treatments that move entries, for a sparse tensor.

Absent entries are zeros, except in ``ObservedEntries``, where they count as NaN does.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, SparseTensor
from invariantc.arrays.conversion import zero_filled
from invariantc.arrays.patterns import Pattern
from invariantc.arrays.sparse import ObservedEntries, Table, summed


def averaged(tensor: SparseTensor, others: Sequence[int], mode: int) -> SparseTensor:
    """The mean over exchanging ``mode`` with each of ``others``, of what is not missing."""
    modes = range(len(tensor.shape))
    swaps = ({mode: other, other: mode} for other in others)
    patterns = [tensor.pattern.along([swap.get(m, m) for m in modes]) for swap in swaps]
    values, gaps = zero_filled(tensor.values), np.isnan(tensor.values)
    total = summed([Table(pattern, values) for pattern in patterns])
    observed: float | Floats = len(others)
    if isinstance(tensor, ObservedEntries):
        total = ObservedEntries.like(total)
        observed = summed([Table(pattern, 1.0 * ~gaps) for pattern in patterns]).values
    elif gaps.any():
        observed = observed - summed([Table(pattern, 1.0 * gaps) for pattern in patterns]).values
    return total.holding(total.values / np.where(observed, observed, np.nan))


def paired_differences(tensor: SparseTensor, mode: int, pairs: NDArray[np.intp]) -> SparseTensor:
    """The slices in the first row of ``pairs`` less those in the second, over root two."""
    places, signs = np.zeros((2, tensor.shape[mode]), np.intp)
    places[pairs], signs[pairs] = np.arange(pairs.shape[1]), [[1], [-1]]
    paired = np.flatnonzero(signs[tensor.pattern.columns[mode]])
    columns, shape = [column[paired] for column in tensor.pattern.columns], list(tensor.shape)
    values = tensor.values[paired] * signs[columns[mode]] / np.sqrt(2)
    columns[mode], shape[mode] = places[columns[mode]], pairs.shape[1]
    pattern = Pattern(columns, shape, len(paired))
    total = summed([Table(pattern, values)])
    if not isinstance(tensor, ObservedEntries):
        return total
    has_both = summed([Table(pattern, np.ones(len(paired)))]).values == 2
    return ObservedEntries.like(total.holding(np.where(has_both, total.values, np.nan)))


def fibre_sums(tensor: SparseTensor, summed_modes: Sequence[int]) -> tuple[Floats, Floats]:
    """The sum and the sum of squares along some modes, of each fibre that occurs."""
    kept = tuple(mode for mode in range(len(tensor.shape)) if mode not in summed_modes)
    fibres, values = tensor.pattern.grouped(kept).numbers, zero_filled(tensor.values)
    sums, norms = (np.bincount(fibres, each).astype(float) for each in (values, values * values))
    return sums, norms
