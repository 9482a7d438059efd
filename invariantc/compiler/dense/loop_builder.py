"""Emitting steps into a loop nest, with loop-invariant steps hoisted and copies shared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from math import factorial, prod

from invariantc.compiler.dense.selection import Selection, select_kernel
from invariantc.compiler.ir.kernels import Kernel, Labels, Matmul, Policy, copy_kernel
from invariantc.compiler.ir.network import Twin
from invariantc.compiler.ir.schedule import Block, Compute, Ref, Repeats, Step

_MANY_BLOCKS = 2000  # past this many blocks, ragged ones change a trip count negligibly

LoopAssignment = Mapping[str, int]
"""The loop whose current block each label is restricted to."""

ConsumerCost = Callable[[Ref], float]
"""The time that a value's consumer would take, given the value's layout."""


@dataclass
class Level:
    """A loop under construction, over a range of ``size``."""

    block: Block
    size: int
    outer: Level | None
    body: list[Step] = field(default_factory=list)

    def repeats(self, along: Sequence[int | None]) -> Repeats:
        """How often a step in this loop runs, if its labels are assigned to these loops."""
        calls = full = 1.0
        level: Level | None = self
        while level and level.outer:
            chain = [level]
            while chain[0].block.after and chain[0].outer:
                chain.insert(0, chain[0].outer)
            widths = tuple([each.block.width for each in chain])
            powers = tuple([along.count(each.block.loop) for each in chain])
            calls *= _trip_count(level.size, widths, (0,) * len(chain))
            full *= _trip_count(level.size, widths, powers)
            level = chain[0].outer
        return Repeats(calls, full)


@lru_cache(maxsize=4096)
def _trip_count(size: int, widths: tuple[int, ...], powers: tuple[int, ...]) -> float:
    """The iterations of a triangular nest, in which each loop starts past the outer block.

    A ragged block counts as its fraction of the full width, raised to that loop's power.
    """
    if len(widths) > 1 and size > _MANY_BLOCKS * min(widths[:-1]):
        return prod([size / width for width in widths]) / factorial(len(widths))
    starts = {0: 1.0}
    for width, power in zip(widths[:-1], powers):
        ends: defaultdict[int, float] = defaultdict(float)
        for first in {start % width for start in starts}:
            weight = 0.0
            for start in range(first, size, width):
                weight += starts.get(start, 0)
                ends[start + width] += weight * (min(width, size - start) / width) ** power
        starts = {end: weight for end, weight in ends.items() if end < size and weight}
    total = 0.0
    for start, weight in starts.items():
        whole, rest = divmod(size - start, widths[-1])
        total += weight * (whole + bool(rest) * (rest / widths[-1]) ** powers[-1])
    return total


class LoopBuilder:
    """Builds one loop nest. ``levels`` holds its loops; level 0 is outside all of them."""

    def __init__(self, policy: Policy, numbers: Iterator[int]) -> None:
        self.levels = [Level(Block(0, 1), 1, None)]
        self.overflows = False
        self.policy, self._numbers = policy, numbers
        self._hoisted_to: dict[int, int] = {}
        self._copies: dict[Hashable, dict[tuple[int, ...], Ref]] = {}

    def open(self, outer: Level, size: int, width: int, is_triangular: bool) -> Level:
        """A new loop within ``outer``, which may start past its block."""
        block = Block(len(self.levels), width, outer.block.loop if is_triangular else None)
        self.levels.append(Level(block, size, outer))
        return self.levels[-1]

    def new(self, labels: Labels, extents: Mapping[str, int]) -> Ref:
        """A value that is yet to be assigned."""
        return Ref(next(self._numbers), labels, tuple([extents[label] for label in labels]))

    def blocked(self, ref: Ref, assignment: LoopAssignment) -> Ref:
        """The current block of a whole value."""
        blocks = [self.levels[assignment[k]].block if k in assignment else None for k in ref.labels]
        return ref._replace(blocks=tuple(blocks)) if any(blocks) else ref

    def load(self, ref: Ref, assignment: LoopAssignment) -> Ref:
        """Bring a block of an operand into contiguous float64 memory."""
        kernel = copy_kernel(ref.view, single=self.policy.holds_single)
        return self._copied(kernel, ref, assignment).conjugated(ref.is_conjugate)

    def contract(
        self,
        given: Sequence[Ref],
        legs: Labels,
        twin: Twin | None,
        assignment: LoopAssignment,
        consumer_cost: ConsumerCost | None,
    ) -> Ref:
        """The product of the given values, or of one and its ``twin``."""
        found, operands = self.select(given, legs, twin, assignment)
        kernel = found.kernel
        self.overflows |= kernel.overflows(self.policy.cap)
        operands = [
            self._copy(ref, order, assignment) if order else ref
            for ref, order in zip(operands, found.copies)
        ]
        if isinstance(kernel, Matmul) and (swapped := kernel.swapped()).labels != kernel.labels:
            extents = _extents(operands)

            def seconds(way: Matmul) -> float:
                if not consumer_cost:
                    return way.orientation_seconds(extents)
                ref = self.new(way.labels, extents)
                self._hoisted_to[ref.value] = max(map(self._level_of, operands))
                return way.orientation_seconds(extents) + consumer_cost(ref)

            if seconds(swapped) < seconds(kernel):
                kernel, operands = swapped, operands[::-1]
        return self._compute(kernel, operands, assignment)

    def select(
        self,
        given: Sequence[Ref],
        legs: Labels,
        twin: Twin | None,
        assignment: LoopAssignment,
    ) -> tuple[Selection, Sequence[Ref]]:
        """The best kernel, on the values as given or on existing copies of them."""
        runs = [self._repeats([ref], assignment).full for ref in given]
        most = max(self._repeats(given, assignment).full, *runs)
        copy_weights = tuple([each / most if most else 1 for each in runs])
        options = []
        for operands in product(*map(self._layouts, given)):
            if twin:
                operands += (operands[0].relabelled(twin.labels).conjugated(twin.is_conjugate),)
            views = tuple([operand.view for operand in operands])
            found = select_kernel(
                views, legs, bool(twin), (copy_weights * 2)[: len(views)], self.policy
            )
            options.append(
                (found.kernel.overflows(self.policy.cap), found.seconds, found, operands)
            )
        return min(options, key=lambda option: option[:2])[2:]

    def _layouts(self, ref: Ref) -> list[Ref]:
        layouts = [ref]
        for axes, copy in self._copies.get((ref.value, ref.blocks), {}).items():
            labels = tuple([ref.labels[axis] for axis in axes])
            layouts.append(copy._replace(labels=labels, is_conjugate=ref.is_conjugate))
        return layouts

    def _copy(self, ref: Ref, order: Labels, assignment: LoopAssignment) -> Ref:
        kernel = copy_kernel(ref.view, order, self.policy.holds_single)
        copies = self._copies.setdefault((ref.value, ref.blocks), {})
        if kernel.axes not in copies:
            copies[kernel.axes] = self._copied(kernel, ref, assignment)
        return copies[kernel.axes]._replace(labels=order, is_conjugate=ref.is_conjugate)

    def _copied(self, kernel: Kernel, ref: Ref, assignment: LoopAssignment) -> Ref:
        """A copy is of the value as it is held, so that its conjugate can share it."""
        return self._compute(kernel, [ref.conjugated(ref.is_conjugate)], assignment)

    def _compute(self, kernel: Kernel, operands: Sequence[Ref], assignment: LoopAssignment) -> Ref:
        ref = self.new(kernel.labels, _extents(operands))
        level = self._hoisted_to[ref.value] = max(map(self._level_of, operands))
        repeats = self._repeats(operands, assignment)
        self.levels[level].body.append(Compute(ref, kernel, tuple(operands), repeats))
        return ref

    def _repeats(self, operands: Sequence[Ref], assignment: LoopAssignment) -> Repeats:
        along = list(
            map(assignment.get, {label for operand in operands for label in operand.labels})
        )
        return self.levels[max(map(self._level_of, operands))].repeats(along)

    def _level_of(self, ref: Ref) -> int:
        """The outermost level at which ``ref`` can be read."""
        return max(
            [self._hoisted_to.get(ref.value, 0), *(block.loop for block in ref.blocks if block)]
        )


def _extents(refs: Sequence[Ref]) -> dict[str, int]:
    return {label: size for ref in refs for label, size in zip(ref.labels, ref.extents)}
