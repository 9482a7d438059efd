"""Writing steps into a nest of loops: each as far out as it can go, and each copy only once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from math import factorial, prod

from invariantc.compiler.dense.selection import Selection, select_kernel
from invariantc.compiler.ir.kernels import Kernel, Labels, Matmul, Policy, copy_kernel
from invariantc.compiler.ir.schedule import Block, Compute, Ref, Repeats, Step

_MANY_BLOCKS = 2000  # past which the ragged ones do not matter

Deal = Mapping[str, int]
"""The loop that each label follows."""

Judge = Callable[[Ref], float]
"""The time that a value's consumer would take, given the value's layout."""


@dataclass
class Level:
    """A loop over a range of ``size`` while it is built."""

    block: Block
    size: int
    outer: Level | None
    body: list[Step] = field(default_factory=list)

    def repeats(self, along: Sequence[int | None]) -> Repeats:
        """Of a step here whose labels follow these loops."""
        calls = full = 1.0
        level: Level | None = self
        while level and level.outer:
            chain = [level]
            while chain[0].block.after and chain[0].outer:
                chain.insert(0, chain[0].outer)
            widths = tuple([each.block.width for each in chain])
            powers = tuple([along.count(each.block.loop) for each in chain])
            calls *= _passes(level.size, widths, (0,) * len(chain))
            full *= _passes(level.size, widths, powers)
            level = chain[0].outer
        return Repeats(calls, full)


@lru_cache(maxsize=4096)
def _passes(size: int, widths: tuple[int, ...], powers: tuple[int, ...]) -> float:
    """The passes of loops that each start past the last; a ragged block counts to its power."""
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


class Writer:
    """The levels of one nest, by loop. The first stands for no loop at all."""

    def __init__(self, policy: Policy, numbers: Iterator[int]) -> None:
        self.levels = [Level(Block(0, 1), 1, None)]
        self.overflows = False
        self.policy, self._numbers = policy, numbers
        self._homes: dict[int, int] = {}
        self._copies: dict[Hashable, dict[tuple[int, ...], Ref]] = {}

    def open(self, outer: Level, size: int, width: int, is_past: bool) -> Level:
        """A new loop within ``outer``, which may start past its block."""
        block = Block(len(self.levels), width, outer.block.loop if is_past else None)
        self.levels.append(Level(block, size, outer))
        return self.levels[-1]

    def new(self, labels: Labels, extents: Mapping[str, int]) -> Ref:
        """A value that is yet to be assigned."""
        return Ref(next(self._numbers), labels, tuple([extents[label] for label in labels]))

    def blocked(self, ref: Ref, deal: Deal) -> Ref:
        """The current block of a whole value."""
        blocks = [self.levels[deal[k]].block if k in deal else None for k in ref.labels]
        return ref._replace(blocks=tuple(blocks)) if any(blocks) else ref

    def load(self, ref: Ref, deal: Deal) -> Ref:
        """Bring a block of an operand into contiguous float64 memory."""
        return self._compute(copy_kernel(ref.view), [ref], deal)

    def contract(
        self,
        given: Sequence[Ref],
        legs: Labels,
        twin: Mapping[str, str] | None,
        deal: Deal,
        judge: Judge | None,
    ) -> Ref:
        """The product of the given values, or of one and itself under the names in ``twin``."""
        found, operands = self.select(given, legs, twin, deal)
        kernel = found.kernel
        self.overflows |= kernel.overflows(self.policy.cap)
        operands = [
            self._copy(ref, order, deal) if order else ref
            for ref, order in zip(operands, found.copies)
        ]
        if judge and isinstance(kernel, Matmul):
            extents, swapped = _extents(operands), kernel.swapped()
            straight, turned = (self.new(each.labels, extents) for each in (kernel, swapped))
            self._homes[straight.value] = self._homes[turned.value] = max(map(self._home, operands))
            if swapped.labels != kernel.labels and judge(turned) < judge(straight):
                kernel, operands = swapped, operands[::-1]
        return self._compute(kernel, operands, deal)

    def select(
        self, given: Sequence[Ref], legs: Labels, twin: Mapping[str, str] | None, deal: Deal
    ) -> tuple[Selection, Sequence[Ref]]:
        """The best kernel, on the values as given or on copies that there are already."""
        runs = [self._repeats([ref], deal).full for ref in given]
        most = max(self._repeats(given, deal).full, *runs)
        prices = tuple([each / most if most else 1 for each in runs])
        options = []
        for operands in product(*map(self._layouts, given)):
            operands += (operands[0].relabelled(twin),) if twin else ()
            views = tuple([operand.view for operand in operands])
            found = select_kernel(views, legs, bool(twin), (prices * 2)[: len(views)], self.policy)
            options.append(
                (found.kernel.overflows(self.policy.cap), found.seconds, found, operands)
            )
        return min(options, key=lambda option: option[:2])[2:]

    def _layouts(self, ref: Ref) -> list[Ref]:
        layouts = [ref]
        for axes, copy in self._copies.get((ref.value, ref.blocks), {}).items():
            layouts.append(copy._replace(labels=tuple([ref.labels[axis] for axis in axes])))
        return layouts

    def _copy(self, ref: Ref, order: Labels, deal: Deal) -> Ref:
        kernel = copy_kernel(ref.view, order)
        copies = self._copies.setdefault((ref.value, ref.blocks), {})
        if kernel.axes not in copies:
            copies[kernel.axes] = self._compute(kernel, [ref], deal)
        return copies[kernel.axes]._replace(labels=order)

    def _compute(self, kernel: Kernel, operands: Sequence[Ref], deal: Deal) -> Ref:
        ref = self.new(kernel.labels, _extents(operands))
        home = self._homes[ref.value] = max(map(self._home, operands))
        repeats = self._repeats(operands, deal)
        self.levels[home].body.append(Compute(ref, kernel, tuple(operands), repeats))
        return ref

    def _repeats(self, operands: Sequence[Ref], deal: Deal) -> Repeats:
        along = list(map(deal.get, {label for operand in operands for label in operand.labels}))
        return self.levels[max(map(self._home, operands))].repeats(along)

    def _home(self, ref: Ref) -> int:
        """The outermost level at which ``ref`` can be read."""
        return max([self._homes.get(ref.value, 0), *(block.loop for block in ref.blocks if block)])


def _extents(refs: Sequence[Ref]) -> dict[str, int]:
    return {label: size for ref in refs for label, size in zip(ref.labels, ref.extents)}
