"""Gaussian expectations of products of tensor entries, by a memoised Wick recursion.

One vertex is paired with each other vertex in turn, or given the spike. What is left is renumbered
canonically, so that the (2d-1)!! pairings share far fewer states. The moves from each state are
remembered, for any graph that reaches it later and for any dimensions. The polynomial is then
propagated from the full graph down, so that it still has few terms where the states are many.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import permutations
from threading import Lock

import numpy as np

from invariantc.graph.canonical import Symmetry
from invariantc.runtime.backends.interpreter import Tick
from invariantc.theory.wick.rewiring import NOTHING, SPIKE, Bytes, Integers, rewire
from invariantc.theory.wick.states import Counts
from invariantc.theory.wick.tables import STATE_BITS, Sums, Table, Words, grown

_CHUNK = 2**16  # moves in one compiled call, between which Ctrl-C is noticed
# Per noise model; a larger memo would hold much memory between calls.
_REMEMBERED_STATES = 1_000_000
_LIMB = 30  # counts past 2^62 are held in digits of this many bits, which leaves room to add


class _Moves:
    """For each state of one size: the states that its vertex 0 leads to, and the loops closed."""

    def __init__(self, partners: Sequence[int], orders: Integers, removed: int) -> None:
        self.partners, self.orders, self.removed = np.array(partners), orders, removed
        width = len(partners) * len(orders)
        self.chunk = _CHUNK // width + 1
        self.count = 0
        self.states = np.zeros((0, width), np.int32)
        self.loops = np.zeros((0, width), np.min_scalar_type(2 ** orders.shape[1] - 1))


class Wick:
    """The Wick recursion for one noise model, with its memo of states and moves.

    Parameters
    ----------
    symmetry
        The modes over whose orders the noise is averaged. Each pairing is counted once per order;
        dividing by their number per pair is left to the caller, so that all counts are integers.
    spike
        Whether a vertex may be the spike. No label may then have more than two ends.
    """

    def __init__(self, symmetry: Symmetry, spike: bool) -> None:
        self._order, self._spike = len(symmetry), spike
        self._symmetry, self._orders = np.array(symmetry), np.array(_orders(symmetry))
        self._lock = Lock()
        self._levels: dict[int, tuple[Table, list[_Moves]]] = {}

    def expectation(self, weights: Mapping[bytes, int], sizes: Symmetry, tick: Tick) -> Counts:
        """The expected value of a weighted sum of states, which have as many vertices each.

        ``sizes`` gives, for each mode, the mode after which its size is named.
        """
        with self._lock:
            levels = self._levels
            self._levels = {}  # an interruption must not leave tables half written
            counts = self._descend(levels, weights, sizes, tick)
            if sum(table.count for table, _ in levels.values()) <= _REMEMBERED_STATES:
                self._levels = levels
        return counts

    def _descend(
        self,
        levels: dict[int, tuple[Table, list[_Moves]]],
        weights: Mapping[bytes, int],
        sizes: Symmetry,
        tick: Tick,
    ) -> Counts:
        starts = np.array([np.frombuffer(state, np.uint8) for state in weights])
        top = starts.shape[1] // self._order
        for vertices in set(range(top + 1)).difference(levels):
            levels[vertices] = self._level(vertices)
        steps = _steps([0, *(mode + 1 for mode in sizes)])
        limbs = _limbs(sum(map(abs, weights.values())) * self._pairings(top))
        sums: dict[int, Sums] = defaultdict(lambda: Sums(steps.shape[1], limbs))

        unmoved = _Moves([NOTHING], self._orders[:1], 0)
        numbers, loops = self._rewire(starts, top, unmoved, levels[top][0])
        keys = np.zeros((len(starts), steps.shape[1]), np.uint64)
        values = np.array([_digits(weight, limbs) for weight in weights.values()])
        sums[top].add(keys, values, numbers, loops, steps[:0])

        for vertices in range(top, 0, -1):
            if vertices not in sums:
                continue
            here, (table, all_moves) = sums.pop(vertices), levels[vertices]
            for moves in all_moves:
                below = vertices - moves.removed
                self._extend(table, vertices, moves, levels[below][0], tick)
                for keys, values, states in _chunks(here, moves.chunk):
                    following = moves.states[states].astype(np.int64)
                    if moves.removed == 1:
                        sums[below].add(keys, values, following, np.ones_like(following), steps[:1])
                    else:
                        loops = moves.loops[states].astype(np.int64)
                        sums[below].add(keys, values, following, loops, steps[1:])
        return _counts(sums[0], self._order)

    def _level(self, vertices: int) -> tuple[Table, list[_Moves]]:
        moves = [_Moves(range(1, vertices), self._orders, 2)] if vertices > 1 else []
        if self._spike:
            moves.append(_Moves([SPIKE], self._orders[:1], 1))
        return Table(_words(vertices * self._order)), moves

    def _pairings(self, vertices: int) -> int:
        """The most ways in which so many vertices, or fewer, can be used up."""
        fewer, ways = 1, 1
        for count in range(1, vertices):
            fewer, ways = ways, max(self._spike * ways + count * len(self._orders) * fewer, ways)
        return ways

    def _extend(self, table: Table, vertices: int, moves: _Moves, below: Table, tick: Tick) -> None:
        """Find the moves of the states that have none yet."""
        moves.states = grown(moves.states, table.count)
        moves.loops = grown(moves.loops, table.count)
        while moves.count < table.count:
            new = slice(moves.count, min(moves.count + moves.chunk, table.count))
            states = table.keys[new].view(np.uint8)
            moves.states[new], moves.loops[new] = self._rewire(states, vertices, moves, below)
            moves.count = new.stop
            tick(moves.states[new].size)

    def _rewire(
        self, states: Bytes, vertices: int, moves: _Moves, below: Table
    ) -> tuple[Integers, Integers]:
        shape = len(states), moves.states.shape[1]
        keys = np.zeros((shape[0] * shape[1], below.keys.shape[1]), np.uint64)
        loops = np.empty(len(keys), np.int64)
        rows = keys.view(np.uint8)
        rewire(states, vertices, moves.partners, moves.orders, self._symmetry, rows, loops)
        return below.number(keys).reshape(shape), loops.reshape(shape)


def _words(size: int) -> int:
    """The words that hold so many bytes."""
    return max(-(-size // 8), 1)


def _steps(variables: Sequence[int]) -> Words:
    """What multiplying by each variable adds to a key, which has a byte for each exponent."""
    steps = np.zeros((len(variables), _words(STATE_BITS // 8 + len(variables))), np.uint64)
    for step, variable in zip(steps, variables):
        word, bit = divmod(STATE_BITS + 8 * variable, 64)
        step[word] = 1 << bit
    return steps


def _limbs(largest: int) -> int:
    return 1 + max(-(-(largest.bit_length() - 62) // _LIMB), 0)


def _digits(value: int, limbs: int) -> list[int]:
    low = [value >> (_LIMB * limb) & (2**_LIMB - 1) for limb in range(limbs - 1)]
    return [*low, value >> (_LIMB * (limbs - 1))]


def _chunks(sums: Sums, size: int) -> Iterator[tuple[Words, Integers, Words]]:
    """The keys, the values with their digits carried, and the states, a few rows at a time."""
    for start in range(0, sums.count, size):
        rows = slice(start, min(start + size, sums.count))
        keys, values = sums.keys[rows], sums.values[rows]
        for limb in range(values.shape[1] - 1):
            values[:, limb + 1] += values[:, limb] >> _LIMB
            values[:, limb] &= 2**_LIMB - 1
        yield keys, values, keys[:, 0] % 2**STATE_BITS


def _counts(sums: Sums, order: int) -> Counts:
    exponents = sums.keys[: sums.count].astype("<u8").view(np.uint8)[:, STATE_BITS // 8 :]
    return {
        tuple(powers): sum(digit << (_LIMB * limb) for limb, digit in enumerate(digits))
        for powers, digits in zip(exponents[:, : order + 1].tolist(), sums.values.tolist())
    }


def _orders(symmetry: Symmetry) -> list[tuple[int, ...]]:
    """The orders of the slots that keep each slot within its class."""
    orders = [tuple(range(len(symmetry)))]
    for name in set(symmetry):
        slots = [slot for slot, other in enumerate(symmetry) if other == name]
        moves = [dict(zip(slots, moved)) for moved in permutations(slots)]
        orders = [
            tuple(move.get(slot, slot) for slot in order) for order in orders for move in moves
        ]
    return orders


@lru_cache(maxsize=4)
def recursion(symmetry: Symmetry, spike: bool) -> Wick:
    """The shared recursion of a noise model."""
    return Wick(symmetry, spike)
