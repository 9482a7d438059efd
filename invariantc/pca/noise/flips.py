"""A tensor with random signs, which keep its symmetry: a draw from the null hypothesis.

The signs are the bits of a hash of each entry's place, so they need not be stored, and are the same
in whatever blocks the tensor is read. One hash serves 64 draws.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, Slices, Source, positions, source_of, whole
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.runtime.context import Context
from invariantc.runtime.program import Program
from invariantc.runtime.seeds import GOLDEN_RATIO

Bits = NDArray[np.uint64]

_SIGN = np.uint64(1 << 63)  # the sign bit of float64
_SHIFTS = np.arange(64, dtype=np.uint64)  # each brings another bit of a hash to the top
_HASHED_ONCE = 2**16  # entries; up to one block, the hashes are kept for all 64 draws
_BATCH_ENTRIES = 2**18  # of draws that go through a program together, and stay in cache


def flips(tensor: Source, symmetry: Symmetry, context: Context) -> Iterator[Source]:
    """Draws without end."""
    is_small = tensor.size <= _HASHED_ONCE and not tensor.is_sparse
    if is_small and context.can_copy((2, *tensor.shape)):
        for batch in _batches(tensor, symmetry, context.random, 1):
            yield source_of(batch[0])

    shape = tensor.shape

    def compute(key: np.uint64, shift: np.uint64, block: Slices, values: Floats) -> Floats:
        return _signed(values, _hashed(_places(block, shape, symmetry), key) << shift)

    while True:
        key = context.random.integers(2**64, dtype=np.uint64)
        yield from (
            context.held(context.map_blocks(partial(compute, key, s), tensor)) for s in _SHIFTS
        )


def flipped_values(
    program: Program,
    tensor: Source,
    symmetry: Symmetry,
    context: Context,
) -> Iterator[Sequence[Floats]]:
    """A list of closed graphs on each of the same draws. Small ones are evaluated together."""
    [name], size = program.specs, tensor.size
    room = min(_BATCH_ENTRIES, context.own_bytes // (8 * ENTRY_BYTES)) // size
    if room >= 8 and not tensor.is_sparse and not tensor.is_remote:
        for batch in _batches(tensor, symmetry, context.random, 32 if room >= 128 else 8):
            yield from zip(*program(batch))
    for flipped in flips(tensor, symmetry, context):
        yield program.run({name: flipped})


def _batches(
    tensor: Source, symmetry: Symmetry, random: np.random.Generator, length: int
) -> Iterator[Floats]:
    values = tensor.to_array()
    places = _places(whole(values.shape), values.shape, symmetry)
    while True:
        hashes = _hashed(places, random.integers(2**64, dtype=np.uint64))
        for shifts in _SHIFTS.reshape(-1, length, *[1] * values.ndim):
            yield _signed(values, hashes << shifts)


def _places(block: Slices, shape: tuple[int, ...], symmetry: Symmetry) -> Bits:
    """A number for each entry, which its mirror images share."""
    index = list(positions(block))
    for group in mode_groups(symmetry):
        for i, j in combinations(group, 2):  # sorts the indices within the group
            index[i], index[j] = np.minimum(index[i], index[j]), np.maximum(index[i], index[j])
    places: Bits = np.zeros(1, np.uint64)
    for column, size in zip(index, shape):  # in a vast sparse tensor they wrap around
        places = places * np.uint64(size) + column.astype(np.uint64)
    return places


def _hashed(counters: Bits, key: np.uint64) -> Bits:
    """The output of the SplitMix64 generator."""
    state = counters * GOLDEN_RATIO + key
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    state ^= state >> np.uint64(31)
    return state


def _signed(values: Floats, bits: Bits) -> Floats:
    """The values, negated where the top bit is set. The bits are overwritten."""
    bits &= _SIGN
    bits ^= values.view(np.uint64)
    return bits.view(np.float64)
