"""Orderly generation of connected graphs with ordered slots.

A graph's code is the partner of each half-edge in turn, with the vertices numbered breadth first.
Only the least code of a class is built. It is compared with the relabellings that start from
another root, and perhaps read the slots in another order. Each comparison runs as far as the edges
allow and is resumed later. A partial graph is pruned as soon as a relabelling has a smaller code.
"""

from collections.abc import Iterator

from invariantc.graph.enumeration.family import Family, Partners

_FREE = -1  # the partner of a half-edge that has none yet

_Sequence = tuple[int, ...]
_Relabelling = tuple[int, int, _Sequence, _Sequence]
"""The free half-edge it waits for, the length of the equal prefix, its vertex and slot orders."""


def slotted_graphs(family: Family, degree: int) -> Iterator[Partners]:
    """One connected graph of each class, of the colored or the mixed kind."""
    generator = _SlottedGenerator(family, degree)
    return generator.extend(0, 1, [generator.relabelling(0)] if family.permute_colors else [])


class _SlottedGenerator:
    def __init__(self, family: Family, degree: int) -> None:
        self.order, self.degree, self.family = family.order, degree, family
        self.partners = [_FREE] * (family.order * degree)
        self.sides = [0] * degree
        # Trying every order of the slots would cost order!, so each is chosen slot by slot.
        self.sorts_slots = family.permute_colors and family.kind == "colored"
        picks_slots = family.permute_colors and family.kind == "mixed"
        self.slots = () if picks_slots else tuple(range(family.order))

    def relabelling(self, root: int) -> _Relabelling:
        return 0, 0, (root,), self.slots

    def extend(
        self, first: int, reached: int, relabellings: list[_Relabelling]
    ) -> Iterator[Partners]:
        """Join the first free half-edge in every way that can still give the least code."""
        order, partners = self.order, self.partners
        while first < reached * order and partners[first] != _FREE:
            first += 1
        if first == reached * order:
            if reached == self.degree:
                yield tuple(partners)
            return
        for partner in self._choices(first, reached):
            partners[first], partners[partner] = partner, first
            is_new = partner >= reached * order
            if is_new:
                self.sides[reached] = 1 - self.sides[first // order]
            tied: list[_Relabelling] = []
            for relabelling in (
                [*relabellings, self.relabelling(reached)] if is_new else relabellings
            ):
                if partners[relabelling[0]] == _FREE:
                    tied.append(relabelling)
                elif self._is_smaller(relabelling[1], relabelling[2], relabelling[3], tied):
                    break
            else:
                yield from self.extend(first + 1, reached + is_new, tied)
            partners[first] = partners[partner] = _FREE

    def _choices(self, first: int, reached: int) -> list[int]:
        order, partners, sides = self.order, self.partners, self.sides
        vertex, step = first // order, 1 if self.family.kind == "mixed" else order
        start, stop = first + step, min(reached + 1, self.degree) * order
        if self.family.restriction != "none":
            start = max(start, (vertex + 1) * order)
        if self.sorts_slots and first % order and self._equivalent_colors(first - 1) > 1:
            start = partners[first - 1] + 1
        free = [partner for partner in range(start, stop, step) if partners[partner] == _FREE]
        if not self.family.is_bipartite:
            return free
        has_room = sides[:reached].count(1 - sides[vertex]) < self.degree // 2
        return [
            partner
            for partner in free
            if (sides[partner // order] != sides[vertex] if partner < reached * order else has_room)
        ]

    def _is_smaller(
        self, position: int, queue: _Sequence, slots: _Sequence, tied: list[_Relabelling]
    ) -> bool:
        """Whether a relabelling's code is less than ours. If undecided, it joins ``tied``."""
        order, partners = self.order, self.partners
        while position < len(queue) * order:
            slot = position % order
            if slot == len(slots):
                unread = (other for other in range(order) if other not in slots)
                return any(
                    self._is_smaller(position, queue, (*slots, other), tied) for other in unread
                )
            if self.sorts_slots and (width := self._equivalent_colors(position)) > 1:
                return self._is_smaller_sorted(position, width, queue, slots, tied)
            half_edge = queue[position // order] * order + slots[slot]
            theirs, ours = partners[half_edge], partners[position]
            if theirs == _FREE or ours == _FREE:
                tied.append((position if ours == _FREE else half_edge, position, queue, slots))
                return False
            neighbour, end = theirs // order, theirs % order
            if neighbour not in queue:
                queue += (neighbour,)
            if end not in slots:
                slots += (end,)
            if difference := queue.index(neighbour) * order + slots.index(end) - ours:
                return difference < 0
            position += 1
        return False

    def _equivalent_colors(self, position: int) -> int:
        """How many colours, from this half-edge's on, the earlier vertices cannot tell apart."""
        order, partners = self.order, self.partners
        slot = position % order
        for width in range(1, order - slot):
            for earlier in range(slot, position, order):
                if partners[earlier + width] != partners[earlier] + width:
                    return width
        return order - slot

    def _is_smaller_sorted(
        self,
        position: int,
        width: int,
        queue: _Sequence,
        slots: _Sequence,
        tied: list[_Relabelling],
    ) -> bool:
        """The same, after sorting equivalent colours by the neighbour that they lead to."""
        order, partners = self.order, self.partners
        slot, base = position % order, queue[position // order] * order
        equivalent = slots[slot : slot + width]
        for half_edge in (
            *range(position, position + width),
            *[base + color for color in equivalent],
        ):
            if partners[half_edge] == _FREE:
                tied.append((half_edge, position, queue, slots))
                return False
        ours = [partner // order for partner in partners[position : position + width]]
        run = ours.count(ours[0])
        groups: dict[int, list[int]] = {}
        for color in equivalent:
            groups.setdefault(partners[base + color] // order, []).append(color)
        for neighbour, group in groups.items():
            longer = queue if neighbour in queue else (*queue, neighbour)
            difference = longer.index(neighbour) - ours[0] or run - len(group)
            if difference < 0:
                return True
            if difference == 0:
                others = [color for color in equivalent if color not in group]
                arranged = (*slots[:slot], *group, *others, *slots[slot + width :])
                if self._is_smaller(position + run, longer, arranged, tied):
                    return True
        return False
