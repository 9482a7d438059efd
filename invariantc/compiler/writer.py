"""Writing steps into a nest of loops: each as far out as it can go, and each copy only once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from invariantc.compiler.kernels import Kernel, Labels, Matmul, Policy, copy_kernel
from invariantc.compiler.schedule import Block, Compute, Ref, Repeats, Step
from invariantc.compiler.selection import Selection, select_kernel

Deal = Mapping[str, int]
"""The loop that each label follows."""

Judge = Callable[[Ref], float]
"""The time that a value's consumer would take, given the value's layout."""


@dataclass
class Level:
    """A loop while it is built, and how often it runs for one pass of the ``outer`` one."""

    block: Block
    outer: Level | None
    own: Repeats
    body: list[Step] = field(default_factory=list)

    def repeats(self, along: Collection[int | None]) -> Repeats:
        """Of a step here whose arrays have an axis along each of these loops."""
        calls, full = self.outer.repeats(along) if self.outer else (1, 1)
        share = self.own.full if self.block.loop in along else self.own.calls
        return Repeats(calls * self.own.calls, full * share)


class Writer:
    """The levels of one nest, by loop. The first stands for no loop at all."""

    def __init__(self, policy: Policy, numbers: Iterator[int]) -> None:
        self.levels = [Level(Block(0, 1), None, Repeats())]
        self.overflows = False
        self._policy, self._numbers = policy, numbers
        self._homes: dict[int, int] = {}
        self._copies: dict[Hashable, dict[tuple[int, ...], Ref]] = {}

    def open(self, outer: Level, width: int, own: Repeats, is_past: bool) -> Level:
        """A new loop within ``outer``, which may start past its block."""
        block = Block(len(self.levels), width, outer.block.loop if is_past else None)
        self.levels.append(Level(block, outer, own))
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
        self.overflows |= kernel.overflows(self._policy.cap)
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
            found = select_kernel(views, legs, bool(twin), (prices * 2)[: len(views)], self._policy)
            options.append(
                (found.kernel.overflows(self._policy.cap), found.seconds, found, operands)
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
        along = {deal.get(label) for operand in operands for label in operand.labels}
        return self.levels[max(map(self._home, operands))].repeats(along)

    def _home(self, ref: Ref) -> int:
        """The outermost level at which ``ref`` can be read."""
        return max([self._homes.get(ref.value, 0), *(block.loop for block in ref.blocks if block)])


def _extents(refs: Sequence[Ref]) -> dict[str, int]:
    return {label: size for ref in refs for label, size in zip(ref.labels, ref.extents)}
