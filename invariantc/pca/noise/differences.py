"""Undoing centring, by differences of pairs of slices."""

from math import sqrt

import numpy as np

from invariantc.arrays import Floats, Slices, Source, zero_filled
from invariantc.arrays.differences import differences
from invariantc.runtime.context import Context

_PAIRINGS = 8  # draws; a signal that cancels under them all is constant along the mode
_CHANCE_LOSS = 5  # times the root of 1 over the entries: about 3.5 deviations of a mean square


def differenced(tensor: Source, modes: tuple[int, ...], context: Context) -> Source:
    """The differences of disjoint pairs of slices along ``modes``, over root two.

    Whatever was subtracted from a whole fibre cancels, and disjoint pairs stay independent. But so
    does a signal that is equal within each pair: a smooth one for neighbours, a periodic one for
    any regular pairing. So the pairs are drawn at random, and drawn again if they cancel more
    energy than they would in noise. Modes of one size are paired alike.
    """
    if not modes:
        return tensor
    limit = context.scan_bytes // len(modes)  # to read one difference is to scan the earlier ones

    def paired(seed: int) -> Source:
        result = tensor
        for mode in modes:
            size = result.shape[mode]
            pairs = np.random.default_rng(seed).permutation(size)[size % 2 :].reshape(2, -1)
            result = context.map(
                lambda values: values / sqrt(2), differences(result, mode, pairs, limit)
            )
        return result

    expected, _ = _mean_square(tensor, context)
    for seed in range(_PAIRINGS):
        result = paired(seed)
        kept, count = _mean_square(result, context)
        if kept >= expected * max(1 - _CHANCE_LOSS / sqrt(count), 0.5):
            return result
        del result
    return paired(0)


def _mean_square(tensor: Source, context: Context) -> tuple[float, int]:
    def sums(_: Slices, values: Floats) -> Floats:
        return np.array([np.square(zero_filled(values)).sum(), np.count_nonzero(np.isnan(values))])

    total, missing = context.map_reduce(sums, tensor, np.zeros(2))
    count = max(tensor.size - tensor.absent - int(missing), 1)
    return float(total) / count, count
