"""Gaussian expectations of products of tensor entries, by a memoised Wick recursion.

One vertex is paired with each other vertex in turn, or given the spike. What is left is renumbered
canonically, so that the (2d-1)!! pairings share far fewer states. The moves from each state are
remembered, for any graph that reaches it later and for any dimensions. The polynomial is then
propagated from the full graph down, so that it still has few terms where the states are many.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple

import numpy as np

from invariantc.arrays.system.threads import BLAS, Team
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.theory.ensembles import Ensemble
from invariantc.theory.wick.effort import Effort
from invariantc.theory.wick.rewiring import (
    FIRST_SLOT,
    NO_MOVE,
    NOTHING,
    SPIKE,
    Bytes,
    Integers,
    rewire,
)
from invariantc.theory.wick.states import Counts
from invariantc.theory.wick.tables import STATE_BITS, Sums, Table, Words, grown

_CHUNK = 2**16  # moves in one compiled call, between which Ctrl-C is noticed
# Per noise model; a larger memo would hold much memory between calls.
_REMEMBERED_STATES = 1_000_000
_WORTH_THREADS = 2**18  # new moves of one size, which take about a fifth of a second
_LIMB = 30  # counts past 2^62 are held in digits of this many bits, which leaves room to add

_Rows = slice | Integers


class _Moves:
    """For each state of one size: the states that its vertex 0 leads to, and the outcomes."""

    def __init__(self, partners: Sequence[int], terms: int, removed: int, bits: int) -> None:
        self.partners, self.terms, self.removed = np.array(partners), terms, removed
        self.width = len(partners) * terms
        self.chunk = _CHUNK // self.width + 1
        self.count = 0
        self.states = np.zeros((0, self.width), np.int32)
        self.outcomes = np.zeros((0, self.width), np.min_scalar_type(-(2**bits)))


class _Level(NamedTuple):
    vertices: int
    table: Table
    moves: list[_Moves]


class Wick:
    """The Wick recursion for one Gaussian ensemble, with its memo of states and moves.

    Each term of the propagator counts as 1 or -1. The rest of its weight is left to the caller, so
    that all counts are integers.

    Parameters
    ----------
    spike
        Whether a vertex may be the spike. No label may then have more than two ends.
    is_cube
        Whether all modes have one size, so that their colours can be permuted.
    """

    def __init__(self, ensemble: Ensemble, spike: bool, is_cube: bool) -> None:
        order, terms = len(ensemble.symmetry), ensemble.propagator
        self._spike, self._slots = spike, order + ensemble.is_complex
        self._traces, self._bits = ensemble.most_traces, FIRST_SLOT + order + ensemble.most_traces
        joins = np.array([term.joins for term in terms])
        self._joins = joins + ensemble.is_complex * (joins >= order)
        self._marks = np.array([t.is_odd | (2**t.traces - 1) << FIRST_SLOT + order for t in terms])
        # The spike has no sign to change with its slots.
        symmetry = ensemble.unsigned_symmetry if spike else ensemble.symmetry
        colours = order if is_cube and not mode_groups(ensemble.symmetry) else 0
        slots = np.array([*symmetry, order][: self._slots])
        self._options = slots, colours, ensemble.is_signed, ensemble.is_complex
        self._lock = Lock()
        self._levels: dict[int, _Level] = {}

    def expectation(self, weights: Mapping[bytes, int], sizes: Symmetry, effort: Effort) -> Counts:
        """The expected value of a weighted sum of states, which have as many vertices each.

        Its variables are beta, the size of each mode, and the trace weights. ``sizes`` gives, for
        each mode, the mode after which its size is named.
        """
        with self._lock:
            levels = self._levels
            self._levels = {}  # an interruption must not leave tables half written
            counts = self._descend(levels, weights, sizes, effort)
            if _is_remembered(levels):
                self._levels = levels
        return counts

    def _descend(
        self,
        levels: dict[int, _Level],
        weights: Mapping[bytes, int],
        sizes: Symmetry,
        effort: Effort,
    ) -> Counts:
        starts = np.array([np.frombuffer(state, np.uint8) for state in weights])
        top = starts.shape[1] // self._slots
        for vertices in set(range(top + 1)).difference(levels):
            levels[vertices] = self._level(vertices)
        variables = 1 + len(sizes) + self._traces
        steps = _steps([0, *(mode + 1 for mode in sizes), *range(1 + len(sizes), variables)])
        limbs = _limbs(sum(map(abs, weights.values())) * self._pairings(top))
        sums: dict[int, Sums] = defaultdict(lambda: Sums(steps.shape[1], limbs))

        rows, outcomes = self._rewire(levels[top], _Moves([NOTHING], 1, 0, 1), levels[top], starts)
        keys = np.zeros((len(starts), steps.shape[1]), np.uint64)
        values = np.array([_digits(weight, limbs) for weight in weights.values()])
        sums[top].add(keys, values, _numbered(rows, outcomes, levels[top]), outcomes, steps)

        for vertices in range(top, 0, -1):
            if vertices not in sums:
                continue
            here, level = sums.pop(vertices), levels[vertices]
            states = _carried(here)
            effort.level(vertices, int(np.count_nonzero(np.bincount(states))))
            for moves in level.moves:
                below = levels[vertices - moves.removed]
                follow = self._remembered if _is_remembered(levels) else self._forgotten
                for part, following, outcomes in follow(level, moves, below, states, effort):
                    sums[below.vertices].add(
                        here.keys[part], here.values[part], following, outcomes, steps
                    )
            if not _is_remembered(levels):
                level.moves.clear()
                level.table.keys = level.table.keys[:0].copy()
        return _counts(sums[0], variables)

    def _level(self, vertices: int) -> _Level:
        moves = (
            [_Moves(range(1, vertices), len(self._joins), 2, self._bits)] if vertices > 1 else []
        )
        if self._spike:
            moves.append(_Moves([SPIKE], 1, 1, self._bits))
        return _Level(vertices, Table(_words(vertices * self._slots)), moves)

    def _pairings(self, vertices: int) -> int:
        """The most ways in which so many vertices, or fewer, can be used up."""
        fewer, ways = 1, 1
        for count in range(1, vertices):
            fewer, ways = ways, max(self._spike * ways + count * len(self._joins) * fewer, ways)
        return ways

    def _remembered(
        self, level: _Level, moves: _Moves, below: _Level, states: Integers, effort: Effort
    ) -> Iterator[tuple[_Rows, Integers, Integers]]:
        """Some rows at a time, and their states' moves. Those that are new are found and kept."""
        if moves.count < (count := level.table.count):
            moves.states, moves.outcomes = grown(moves.states, count), grown(moves.outcomes, count)
            parts = _parts(moves.count, count, moves.chunk)
            for part, found in zip(
                parts, self._found(level, moves, below, parts, effort), strict=True
            ):
                moves.states[part], moves.outcomes[part] = found
            moves.count = count
        for part in _parts(0, len(states), moves.chunk):
            own = states[part]
            yield part, moves.states[own].astype(np.int64), moves.outcomes[own].astype(np.int64)

    def _forgotten(
        self, level: _Level, moves: _Moves, below: _Level, states: Integers, effort: Effort
    ) -> Iterator[tuple[_Rows, Integers, Integers]]:
        """The same where there are too many to keep. The rows of a state then come together."""
        order = np.argsort(states, kind="stable")
        ends = np.cumsum(counts := np.bincount(states))
        present = np.flatnonzero(counts)
        parts = [present[part] for part in _parts(0, len(present), moves.chunk)]
        for own, found in zip(parts, self._found(level, moves, below, parts, effort), strict=True):
            rows = order[ends[own[0]] - counts[own[0]] : ends[own[-1]]]
            yield rows, np.repeat(found[0], counts[own], 0), np.repeat(found[1], counts[own], 0)

    def _found(
        self, level: _Level, moves: _Moves, below: _Level, parts: Sequence[_Rows], effort: Effort
    ) -> Iterator[tuple[Integers, Integers]]:
        """The moves of each part of a level's states. Threads rewire, and this one numbers."""
        threads = BLAS.threads() if len(parts) * _CHUNK > _WORTH_THREADS else 1
        states = (level.table.keys[part].view(np.uint8) for part in parts)
        with Team(threads) as team:
            for rows, outcomes in team.map(partial(self._rewire, level, moves, below), states):
                yield _numbered(rows, outcomes, below), outcomes
                effort.tick(outcomes.size)

    def _rewire(
        self, level: _Level, moves: _Moves, below: _Level, states: Bytes
    ) -> tuple[Words, Integers]:
        keys = np.zeros((len(states) * moves.width, below.table.keys.shape[1]), np.uint64)
        outcomes = np.empty(len(keys), np.int64)
        terms = self._joins[: moves.terms], self._marks, *self._options
        rewire(
            states,
            level.vertices,
            moves.partners,
            *terms,
            keys.view(np.uint8),
            outcomes,
        )
        return keys, outcomes.reshape(len(states), -1)


def _is_remembered(levels: Mapping[int, _Level]) -> bool:
    return sum(level.table.count for level in levels.values()) <= _REMEMBERED_STATES


def _numbered(keys: Words, outcomes: Integers, level: _Level) -> Integers:
    if outcomes.min() > NO_MOVE:
        return level.table.number(keys).reshape(outcomes.shape)
    numbers, is_move = np.full(outcomes.shape, NO_MOVE), outcomes != NO_MOVE
    numbers[is_move] = level.table.number(keys[is_move.ravel()])
    return numbers


def _parts(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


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


def _carried(sums: Sums) -> Integers:
    """The state of each row, once the digits of its values are carried."""
    values = sums.values[: sums.count]
    for limb in range(values.shape[1] - 1):
        values[:, limb + 1] += values[:, limb] >> _LIMB
        values[:, limb] &= 2**_LIMB - 1
    return sums.keys[: sums.count, 0].astype(np.int32)  # the low STATE_BITS


def _counts(sums: Sums, variables: int) -> Counts:
    exponents = sums.keys[: sums.count].astype("<u8").view(np.uint8)[:, STATE_BITS // 8 :]
    return {
        tuple(powers): sum(digit << (_LIMB * limb) for limb, digit in enumerate(digits))
        for powers, digits in zip(exponents[:, :variables].tolist(), sums.values.tolist())
    }


@lru_cache(maxsize=4)
def recursion(ensemble: Ensemble, spike: bool, is_cube: bool) -> Wick:
    """The shared recursion of a noise model."""
    return Wick(ensemble, spike, is_cube)
