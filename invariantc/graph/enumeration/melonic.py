"""Connected melonic graphs of order 3 or more, listed as trees.

The vertices of such a graph come in pairs, one on each side: those that are removed together. A
pair has a *strand* for each slot, from its black vertex to its white one. A strand is an edge, or
runs through a *chain* of further pairs, and so closes a *necklace*. Pairs and necklaces are the
nodes of a tree.

Each tree is built from its centroid. That leaves only the turns of a central necklace, and the
exchange of black and white, to be rejected. Only parts of at most half the size are remembered.
"""

from collections.abc import Iterator
from functools import cache
from itertools import count, permutations
from typing import NamedTuple

from invariantc.graph.enumeration.family import Family, Partners

_Ends = tuple[int, int]
"""A strand's slots at the black and at the white vertex; both 0 if slots are not told apart."""


class _Branch(NamedTuple):
    """A pair on a necklace: the strand that is part of that necklace, and its other strands."""

    ends: _Ends
    strands: tuple["_Strand", ...]


_Chain = tuple[_Branch, ...]


class _Strand(NamedTuple):
    ends: _Ends
    size: int
    chain: _Chain


def melonic_graphs(family: Family, degree: int) -> Iterator[Partners]:
    """One graph of each class, with the colours told apart."""
    trees, size = _Trees(family), degree // 2
    for pair in trees.pairs():
        for strands in trees.bundles(pair, size - 1, (size - 1) // 2):
            if strands <= trees.flip_strands(strands):
                first, *others = strands
                yield _partners((_Branch(first.ends, tuple(others)), *first.chain), family, degree)
    for color in range(family.order if family.kind == "colored" else 1):
        for necklace in trees.necklaces(color, size):
            yield _partners(necklace, family, degree)


class _Trees:
    """Sizes count pairs. ``color`` is that of a necklace, and 0 unless the graph is colored."""

    def __init__(self, family: Family) -> None:
        self.order, self.kind = family.order, family.kind
        self.branches, self.chains = cache(self._branches), cache(self._chains)
        self.flip = cache(self._flip)

    def pairs(self) -> Iterator[tuple[_Ends, ...]]:
        """The ways for strands to join the slots of a pair, in descending order."""
        slots = range(self.order - 1, -1, -1)
        if self.kind == "mixed":
            yield from (tuple(zip(slots, white)) for white in permutations(slots))
        else:
            yield tuple((slot, slot) if self.kind == "colored" else (0, 0) for slot in slots)

    def bundles(
        self, pair: tuple[_Ends, ...], size: int, most: int, before: _Strand | None = None
    ) -> Iterator[tuple[_Strand, ...]]:
        """Strands in descending order, whose chains have ``size`` in all and ``most`` each."""
        if not pair:
            yield ()
            return
        ends, rest = pair[0], pair[1:]
        for first in range(min(size, most), max(size - most * len(rest), 0) - 1, -1):
            cap = first if self.kind == "symmetric" else most
            if size - first > cap * len(rest):
                break
            for chain in self.chains(self._color(ends), first):
                strand = _Strand(ends, first, chain)
                if before is None or strand <= before:
                    for others in self.bundles(rest, size - first, cap, strand):
                        yield (strand, *others)

    def necklaces(self, color: int, size: int) -> Iterator[_Chain]:
        """Rings with no branch above half their size, each at its least turn and side."""

        def rings(start: _Chain, left: int) -> Iterator[_Chain]:
            if not left:
                yield start
            for part in range(min(left, size // 2), 0, -1):
                for branch in self.branches(color, part):
                    if not start or start[0] <= min(branch, self.flip(branch)):
                        yield from rings((*start, branch), left - part)

        for ring in rings((), size):
            views = ring, self._flip_chain(ring)
            if all(ring <= view[i:] + view[:i] for view in views for i in range(len(ring))):
                yield ring

    def flip_strands(self, strands: tuple[_Strand, ...]) -> tuple[_Strand, ...]:
        """Exchange black and white."""
        flipped = (
            _Strand((white, black), size, self._flip_chain(chain))
            for (black, white), size, chain in strands
        )
        return tuple(sorted(flipped, reverse=True))

    def _flip_chain(self, chain: _Chain) -> _Chain:
        return tuple(map(self.flip, reversed(chain)))

    def _flip(self, branch: _Branch) -> _Branch:
        return _Branch(branch.ends[::-1], self.flip_strands(branch.strands))

    def _color(self, ends: _Ends) -> int:
        return ends[0] if self.kind == "colored" else 0

    def _branches(self, color: int, size: int) -> list[_Branch]:
        return [
            _Branch(ends, strands)
            for pair in self.pairs()
            for place, ends in enumerate(pair[:1] if self.kind == "symmetric" else pair)
            if self._color(ends) == color
            for strands in self.bundles(pair[:place] + pair[place + 1 :], size - 1, size - 1)
        ]

    def _chains(self, color: int, size: int) -> list[_Chain]:
        if not size:
            return [()]
        return [
            (branch, *rest)
            for first in range(size, 0, -1)
            for branch in self.branches(color, first)
            for rest in self.chains(color, size - first)
        ]


def _partners(necklace: _Chain, family: Family, degree: int) -> Partners:
    order, has_slots = family.order, family.kind != "symmetric"
    partners, bases = [0] * (order * degree), count(0, 2 * order)

    def place(branch: _Branch) -> _Ends:
        """Number a branch's vertices, and return its two half-edges that are left free."""
        base = next(bases)
        for slot, (ends, _, chain) in enumerate(branch.strands, 1):
            black, white = ends if has_slots else (slot, slot)
            close([(base + black, base + order + white), *map(place, chain)])
        return base + branch.ends[0], base + order + branch.ends[1]

    def close(ring: list[_Ends]) -> None:
        white = ring[-1][1]
        for black, following in ring:
            partners[black], partners[white] = white, black
            white = following

    close([place(branch) for branch in necklace])
    return tuple(partners)
