"""Gaussian expectations of products of tensor entries, by a memoised Wick recursion.

One vertex is paired with each other vertex in turn, or given the spike. What is left is split
into components and canonicalised, so that the (2d-1)!! pairings share a few thousand states.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import permutations
from threading import Lock

from invariantc.graph.canonical import Symmetry, canonical_form, components
from invariantc.graph.multigraph import greatest_rows

_BITS = 16

Monomial = int
"""Exponents packed into one integer, so that multiplying is adding: beta's, then each size's."""

Polynomial = dict[Monomial, int]
_Vertices = tuple[tuple[int, ...], ...]
_State = tuple[int, ...]
_Moves = Counter[tuple[Monomial, _State]]

_BETA = 1


def exponents(monomial: Monomial, order: int) -> tuple[int, ...]:
    """The power of beta, and of the size of each mode."""
    return tuple((monomial >> (_BITS * field)) % 2**_BITS for field in range(order + 1))


class Wick:
    """The recursion for one noise model, with everything that it has worked out so far.

    Parameters
    ----------
    sizes
        For each mode, the mode after which its size is named.
    symmetry
        The modes over whose orders the noise is averaged. Each pairing is counted once per order;
        dividing by ``len(orders)`` per pair is left to the caller, so that all counts are integers.
    spike
        Whether a vertex may be the spike. A label left with one end then stands for a unit vector
        on that slot, so labels must start with exactly two ends.
    """

    def __init__(self, sizes: Symmetry, symmetry: Symmetry, spike: bool) -> None:
        self.orders = _orders(symmetry)
        self._loop = [1 << (_BITS * (mode + 1)) for mode in sizes]
        self._symmetry = symmetry
        self._spike = spike
        self._lock = Lock()
        self._shapes: list[_Vertices] = []
        self._classes: dict[Hashable, int] = {}
        self._written: dict[_Vertices, int] = {}
        self._moves: dict[tuple[int, int | None], _Moves] = {}
        self._memo: dict[_State, Polynomial] = {(): {0: 1}}

    def expectation(self, vertices: Sequence[Sequence[str]]) -> Polynomial:
        """The expected contraction of these copies of the tensor. Do not change the result."""
        numbers: dict[str, int] = {}
        numbered = [tuple(numbers.setdefault(k, len(numbers)) for k in row) for row in vertices]
        with self._lock:
            return self._expectation(self._state(numbered))

    def _expectation(self, state: _State) -> Polynomial:
        if state in self._memo:
            return self._memo[state]
        total: Polynomial = defaultdict(int)
        if self._spike or sum(len(self._shapes[part]) for part in state) % 2 == 0:
            first = min(state, key=lambda part: len(self._shapes[part]))
            rest = _without(state, first)
            choices: list[tuple[int | None, int]] = [(None, 1), *Counter(rest).items()]
            for other, copies in choices:
                untouched = rest if other is None else _without(rest, other)
                for (factor, parts), ways in self._moves_of(first, other).items():
                    following = self._expectation(tuple(sorted(untouched + parts)))
                    for monomial, count in following.items():
                        total[monomial + factor] += copies * ways * count
        self._memo[state] = total
        return total

    def _moves_of(self, first: int, other: int | None) -> _Moves:
        """What becomes of the first vertex of a component: within it, or with another one."""
        if (first, other) not in self._moves:
            vertex, *rest = self._shapes[first]
            moves: _Moves = Counter()
            partners = range(len(rest))
            if other is not None:
                shift = len(vertex) * len(self._shapes[first])
                rest += [tuple(label + shift for label in row) for row in self._shapes[other]]
                partners = range(len(partners), len(rest))
            elif self._spike:
                moves[_BETA, self._state(rest)] += 1
            ends = Counter(label for row in (vertex, *rest) for label in row)
            for partner in partners:
                row, others = rest[partner], rest[:partner] + rest[partner + 1 :]
                for mate, ways in Counter(tuple(row[k] for k in p) for p in self.orders).items():
                    moves[self._pair(vertex, mate, others, ends)] += ways
            self._moves[first, other] = moves
        return self._moves[first, other]

    def _pair(
        self,
        vertex: Sequence[int],
        mate: Sequence[int],
        others: Sequence[tuple[int, ...]],
        ends: Counter[int],
    ) -> tuple[Monomial, _State]:
        """Identify two vertices' labels slot by slot. A label that is left nowhere is a loop."""
        merged = {label: label for label in (*vertex, *mate)}
        for ours, theirs in zip(vertex, mate):
            kept, dropped = merged[ours], merged[theirs]
            for label, name in merged.items():
                if name == dropped:
                    merged[label] = kept
        rest = [tuple([merged.get(label, label) for label in row]) for row in others]
        loops = {merged[label]: loop for label, loop in zip(vertex, self._loop)}
        alive = {label for row in rest for label in row}
        if self._spike:
            alive.update(name for label, name in merged.items() if ends[label] == 1)
        return sum(loop for name, loop in loops.items() if name not in alive), self._state(rest)

    def _state(self, vertices: Sequence[tuple[int, ...]]) -> _State:
        parts = ([vertices[member] for member in members] for members in components(vertices))
        return tuple(sorted(map(self._number, parts)))

    def _number(self, vertices: Iterable[tuple[int, ...]]) -> int:
        """The number of a component's class, remembered also under the way it was written."""
        names: dict[int, int] = {}
        written = tuple([tuple([names.setdefault(k, len(names)) for k in row]) for row in vertices])
        if written not in self._written:
            key, shape = self._classify(written)
            self._written[written] = self._classes.setdefault(key, len(self._shapes))
            if len(self._classes) > len(self._shapes):
                self._shapes.append(shape)
        return self._written[written]

    def _classify(self, vertices: _Vertices) -> tuple[Hashable, _Vertices]:
        """The class of a component, and a way to write it that starts at a short cycle.

        Pairing such a vertex first leaves fewer states.
        """
        if len(set(self._symmetry)) == 1 and (matrix := _adjacency(vertices)):
            by_neighbours = sorted(range(len(matrix)), key=lambda v: sorted(matrix[v])[::-1])
            return greatest_rows(matrix), tuple(vertices[v] for v in reversed(by_neighbours))
        form = canonical_form([("T", row) for row in vertices], None, {"T": self._symmetry})
        return form.codes, tuple(row for _, row in form.codes[0][0])


def _adjacency(vertices: _Vertices) -> list[list[int]] | None:
    """Edges between vertices, if no label has more than two ends."""
    holders: dict[int, list[int]] = defaultdict(list)
    for vertex, row in enumerate(vertices):
        for label in row:
            holders[label].append(vertex)
    matrix = [[0] * len(vertices) for _ in vertices]
    for ends in holders.values():
        if len(ends) > 2:
            return None
        if len(ends) == 2:  # a label with one end shows in the slots that its vertex has left
            matrix[ends[0]][ends[1]] += 1
            matrix[ends[1]][ends[0]] += 1
    return matrix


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


def _without(state: _State, part: int) -> _State:
    position = state.index(part)
    return state[:position] + state[position + 1 :]


@lru_cache(maxsize=8)
def recursion(sizes: Symmetry, symmetry: Symmetry, spike: bool) -> Wick:
    """The shared recursion of a noise model."""
    return Wick(sizes, symmetry, spike)
