"""The compiled step of the Wick recursion: remove vertices, rejoin their edges, and renumber.

States with the same row are isomorphic, which is all that correctness needs. For graphs with
ordered slots the converse holds too. Otherwise a few ties are broken arbitrarily, and a class
may be computed twice; an exact search would cost more than that.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from invariantc.runtime.jit import compiled
from invariantc.theory.wick.states import CAP

NOTHING, SPIKE = -1, 0
"""In place of a partner for vertex 0: keep it, or give it the spike."""

NO_MOVE, ODD, SPIKED, FIRST_SLOT = -1, 1, 2, 2
"""A move's outcome has a bit for its sign, for the spike, and from this on for each loop closed."""

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

_UNSEEN, _GONE = -1, -2  # in place of a vertex's number: not yet numbered, and removed
_HASH_MASK = 2**31 - 1  # 31 bits, so that a product with the multiplier fits in int64
_MURMUR_MULTIPLIER = 1_540_483_477  # 0x5BD1E995, from MurmurHash2


@compiled
def rewire(
    states: Bytes,
    vertices: int,
    partners: Integers,
    joins: Integers,
    marks: Integers,
    symmetry: Integers,
    colours: int,
    is_signed: bool,
    has_sides: bool,
    rows: Bytes,
    outcomes: Integers,
) -> None:
    """Pair vertex 0 of each state with each partner, by each term of the propagator.

    What is left goes to ``rows``. A term has its ``joins`` of slots, and the ``marks`` with which
    its outcome starts. The first ``colours`` slots may be permuted in all vertices at once. If the
    graph ``has_sides``, the last slot is a cap in a conjugate, which pairs only with the others.
    """
    order = len(symmetry)
    size = vertices * order
    owners, kinds = np.empty(size, np.int64), np.empty(size, np.int64)
    for half in range(size):
        owners[half], kinds[half] = half // order, symmetry[half % order]
    is_ordered = True
    for slot in range(order):
        is_ordered &= symmetry[slot] == slot
    ring, sources, places = np.empty(size, np.int64), owners.copy(), owners.copy()
    trial, best = owners.copy(), owners.copy()
    numbers = np.empty(vertices, np.int64)
    queue, keys, spare = numbers.copy(), numbers.copy(), numbers.copy()
    ranks, slots = np.empty(order, np.int64), np.arange(order)
    live, across, parity = numbers.copy(), owners.copy(), np.zeros(1, np.int64)
    near = np.zeros(vertices + 1, np.int64)  # the last is what lies across a cap

    def previous(half: int) -> int:
        other = half
        while ring[other] != half:
            other = ring[other]
        return other

    def join(first: int, second: int) -> int:
        """Give two half-edges one index and remove them. 1 if that leaves the index nowhere."""
        if ring[first] == CAP or ring[second] == CAP:
            for half in first, second:
                if ring[half] != CAP:
                    ring[ring[half]] = CAP
            return 0
        other = ring[first]
        while other != first and other != second:
            other = ring[other]
        if other == first:
            ring[first], ring[second] = ring[second], ring[first]
        ring[previous(first)] = ring[first]
        ring[previous(second)] = ring[second]
        return 1 if ring[second] == second else 0

    def rank_colours(count: int) -> None:
        """Order them by the keys at the ends of their edges, which ignore colours so far."""
        for colour in range(colours):
            ranks[colour] = 0
            for place in range(count):
                vertex = live[place]
                ranks[colour] += _mix(near[vertex] << 13 ^ near[across[vertex * order + colour]])
        for colour in range(colours):
            rank = 0
            for other in range(colours):
                rank += ranks[other] << 6 | other < ranks[colour] << 6 | colour
            slots[rank] = colour
            for vertex in range(vertices):
                kinds[vertex * order + colour] = rank

    def rank_vertices(count: int) -> None:
        """Keys that depend on no numbering, and are least where cycles are short."""
        place = 0
        for vertex in range(vertices):
            if numbers[vertex] != _GONE:
                live[place], near[vertex], keys[vertex] = vertex, 1 << vertex, 0
                place += 1
                for half in range(vertex * order, (vertex + 1) * order):
                    across[half] = vertices if ring[half] == CAP else owners[ring[half]]
        for _ in range(3):
            for place in range(count):
                vertex = live[place]
                reached = near[vertex]
                for half in range(vertex * order, (vertex + 1) * order):
                    reached |= near[across[half]]
                spare[place] = reached
            for place in range(count):
                near[live[place]] = spare[place]
                keys[live[place]] = keys[live[place]] << 6 | _bit_count(spare[place])
        for place in range(count):
            near[live[place]] = keys[live[place]]
        if colours:
            rank_colours(count)
        for _ in range(2):
            for place in range(count):
                vertex = live[place]
                total = near[vertex]
                for half in range(vertex * order, (vertex + 1) * order):
                    kind = 0 if ring[half] == CAP else kinds[ring[half]]
                    total += _mix(near[across[half]] + (kind << 24) + (kinds[half] << 18))
                spare[place] = total & _HASH_MASK
            for place in range(count):
                near[live[place]] = spare[place]
        for place in range(count):
            keys[live[place]] = keys[live[place]] << 24 | near[live[place]] >> 7

    def rank_slots(vertex: int) -> None:
        """Edges to vertices that are done come first, then loops, then the known, then the new."""
        for slot in range(order):
            half = vertex * order + slot
            other = ring[half]
            if other == CAP:
                ranks[slot] = -1
            elif owners[other] == vertex:
                ranks[slot] = 1 << 20 | kinds[other] << 8 | min(half, other)
            elif numbers[owners[other]] > numbers[vertex]:
                ranks[slot] = 1 << 21 | numbers[owners[other]] << 6 | kinds[other]
            elif numbers[owners[other]] >= 0:
                ranks[slot] = places[other]
            else:
                new = owners[other]
                company = keys[new] & _HASH_MASK
                for end in range(new * order, (new + 1) * order):
                    if ring[end] != CAP:
                        company += _mix(numbers[owners[ring[end]]] + 2)
                ranks[slot] = 1 << 60 | company << 12 | new << 6 | kinds[other]

    def walk(root: int, start: int) -> int:
        """Number a component breadth first, write it to ``trial``, and forget the numbers."""
        queue[start], numbers[root] = root, start
        done, end, parity[0] = start, start + 1, 0
        while done < end:
            vertex, base = queue[done], done * order
            for slot in range(order):
                sources[base + slot] = vertex * order + slots[slot]
            if not is_ordered:
                rank_slots(vertex)
                for slot in range(order):
                    for later in range(slot + 1, order):
                        if symmetry[later] == symmetry[slot] and ranks[later] < ranks[slot]:
                            ranks[slot], ranks[later] = ranks[later], ranks[slot]
                            here, there = base + slot, base + later
                            sources[here], sources[there] = sources[there], sources[here]
                            parity[0] ^= ODD
            for place in range(base, base + order):
                places[sources[place]] = place
                other = ring[sources[place]]
                if other != CAP and numbers[owners[other]] == _UNSEEN:
                    queue[end], numbers[owners[other]] = owners[other], end
                    end += 1
            done += 1
        for place in range(start * order, end * order):
            other = ring[sources[place]]
            trial[place] = CAP if other == CAP else places[other]
        for place in range(start, end):
            numbers[queue[place]] = _UNSEEN
        return end

    def write(row: int, count: int) -> int:
        """Each component in turn, from the root of least key that gives the least bytes.

        Returns whether that took an odd number of exchanges of slots.
        """
        start = odd = 0
        while start < count:
            least = 1 << 62
            for vertex in range(vertices):
                if numbers[vertex] == _UNSEEN:
                    least = min(least, keys[vertex])
            stop = own = 0
            for root in range(vertices):
                if numbers[root] == _UNSEEN and keys[root] == least:
                    end = walk(root, start)
                    place = start * order
                    while end == stop and place < end * order - 1 and trial[place] == best[place]:
                        place += 1
                    if end > stop or (end == stop and trial[place] < best[place]):
                        stop, own = end, parity[0]
                        for place in range(start * order, end * order):
                            best[place] = trial[place]
                        for place in range(start, end):
                            spare[place] = queue[place]
            for place in range(start, stop):
                numbers[spare[place]] = _GONE
            start, odd = stop, odd ^ own
        for place in range(count * order):
            rows[row, place] = best[place]
        return odd

    row = -1
    for state in range(len(states)):
        for partner in partners:
            for term in range(len(joins)):
                row += 1
                for half in range(size):
                    ring[half] = states[state, half]
                for vertex in range(vertices):
                    numbers[vertex] = _UNSEEN
                outcome, count = 0, vertices
                if partner == SPIKE:
                    outcome, count, numbers[0] = SPIKED, count - 1, _GONE
                    for slot in range(order):
                        if ring[slot] != CAP:
                            ring[ring[slot]] = CAP
                elif partner != NOTHING:
                    shift = (partner - 1) * order
                    if has_sides and (ring[order - 1] == CAP) == (
                        ring[shift + 2 * order - 1] == CAP
                    ):
                        outcomes[row] = NO_MOVE
                        continue
                    outcome, count = marks[term], count - 2
                    numbers[0] = numbers[partner] = _GONE
                    for slot in range(joins.shape[1]):
                        first, second = joins[term, slot, 0], joins[term, slot, 1]
                        first += shift * (first >= order)
                        second += shift * (second >= order)
                        outcome |= join(first, second) << FIRST_SLOT + slot
                rank_vertices(count)
                outcomes[row] = outcome ^ write(row, count) * is_signed


@njit
def _mix(value: int) -> int:
    product = (value + 1) * _MURMUR_MULTIPLIER
    return (product ^ product >> 29) & _HASH_MASK


@njit
def _bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
