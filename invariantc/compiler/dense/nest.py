"""The loops and steps of one region under one tiling.

Every step is linear in each of its blocks, so the blocks' results add up to the whole. A step is
hoisted to the outermost loop possible, and blocks of isomorphic nodes are computed once.

A band of several labels runs over increasing sequences of blocks only, and each iteration covers
every assignment of those blocks to the band's labels. Assignments that an automorphism maps to each
other are isomorphic and so are computed once. That one rule gives triangular loops, packed index
pairs and symmetric intermediates.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations
from math import ceil, inf, prod
from typing import TypeGuard

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.loop_builder import ConsumerCost, Level, LoopAssignment, LoopBuilder
from invariantc.compiler.dense.tiling import Band, Tiling
from invariantc.compiler.ir.kernels import Einsum, Matmul
from invariantc.compiler.ir.network import Identity, Network, Node, involved
from invariantc.compiler.ir.schedule import (
    Add,
    Compute,
    Loop,
    Ref,
    Sharing,
    Step,
    Zeros,
    add_seconds,
    estimate_seconds,
)
from invariantc.graph.canonical import mode_groups

_MOST_PARALLEL_TASKS = 256  # per loop; more would only help a machine with hundreds of threads
_PARALLEL_OVERHEAD = 0.03  # the fraction of a loop's time spent on more tasks, for load balance


class ValueTable:
    """The values computed so far, by canonical key, for common subexpression elimination."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Ref, tuple[str, ...]]] = {}

    def add(self, identity: Identity, ref: Ref) -> None:
        self._known[identity.key] = ref.conjugated(identity.is_conjugate), identity.legs

    def find(self, identity: Identity, node: Node) -> Ref | None:
        """The value, with the labels of ``node`` on its axes."""
        if identity.key not in self._known:
            return None
        ref, legs = self._known[identity.key]
        ref = ref.conjugated(identity.is_conjugate)
        if node.is_load:
            return ref._replace(labels=node.legs)
        return ref.relabelled(dict(zip(legs, identity.legs)))


class LoopNest:
    """``steps`` compute ``root`` from ``inputs`` into ``result``."""

    def __init__(
        self,
        network: Network,
        root: Node,
        inputs: Mapping[Node, Ref],
        tiling: Tiling,
        builder: LoopBuilder,
        consumer_cost: ConsumerCost | None,
    ) -> None:
        self.reuses: Counter[int] = Counter()
        self._network, self._root, self._inputs, self._consumer_cost = (
            network,
            root,
            inputs,
            consumer_cost,
        )
        self._builder, self._table = builder, ValueTable()
        self._total: Ref | None = None
        self._is_written_once = all(map(self._is_disjoint, tiling))
        self._writes_in_place = self._is_written_once and not builder.policy.device
        self.result: Ref

        top, device = builder.levels[0], builder.policy.device
        if tiling:
            loop = self._loop(top, tiling, [{}], 0)
            assert self._total
            self.result = self._total
            sharing = None if device else self._parallelise(loop, tiling[0])
            top.body += [Zeros(self.result, self._writes_in_place), replace(loop, sharing=sharing)]
        else:
            self.result = self._block_of(root, {}, consumer_cost)
        self.steps, self.overflows = tuple(top.body), builder.overflows
        self.seconds = estimate_seconds(self.steps, device)

    def _loop(
        self, outer: Level, tiling: Tiling, assignments: Sequence[LoopAssignment], rank: int
    ) -> Loop:
        """Loop number ``rank`` of the first band, and all within it."""
        band, rest = tiling[0], tiling[1:]
        size, width = self._network.sizes[band.labels[0]], band.widths[rank]
        level = self._builder.open(outer, size, width, is_triangular=rank > 0)

        complete: list[LoopAssignment] = []
        unfinished: list[LoopAssignment] = []
        for assignment in assignments:
            left = [label for label in band.labels if label not in assignment]
            for count in range(1, len(left) + 1):
                (complete if count == len(left) else unfinished).extend(
                    {**assignment, **dict.fromkeys(labels, level.block.loop)}
                    for labels in combinations(left, count)
                )
        if rest:
            inner = self._loop(level, rest, complete, 0)
            level.body.append(inner)
        else:
            self._accumulate(level, complete)
        if unfinished:
            inner = self._loop(level, tiling, unfinished, rank + 1)
            level.body.append(inner)
        return Loop(size, level.block, tuple(level.body))

    def _accumulate(self, level: Level, assignments: Sequence[LoopAssignment]) -> None:
        """Add the root's block for each assignment, in one step for equal blocks."""
        network, root = self._network, self._root
        alike: dict[Hashable, dict[Identity, list[LoopAssignment]]] = {}
        for assignment in assignments:
            identity = network.identify(root, assignment)
            alike.setdefault(identity.key, {}).setdefault(identity, []).append(assignment)
        for by_legs in alike.values():
            # Any of these gives the block for all; take the one that needs the least new work.
            assignment, *others = chain(*by_legs.values())
            if others:
                assignment = min(assignment, *others, key=partial(self._new_work, root))
            self._block_of(root, assignment, partial(self._add_seconds, assignment))
            for same in by_legs.values():
                part = self._table.find(network.identify(root, same[0]), root)
                assert part
                self._total = self._total or self._builder.new(part.labels, network.sizes)
                repeats = level.repeats([same[0].get(label) for label in root.legs])
                target = self._builder.blocked(self._total, same[0])
                if self._is_in_place(last := level.body[-1], part, target):
                    level.body[-1] = replace(last, target=target)
                else:
                    level.body.append(Add(target, part, len(same), repeats, self._is_written_once))

    def _is_in_place(self, step: Step, part: Ref, target: Ref) -> TypeGuard[Compute]:
        """Whether the step that makes a block can write it straight to the total."""
        if not (self._writes_in_place and isinstance(step, Compute) and step.target == part):
            return False
        blocked = [label for label, block in zip(target.labels, target.blocks) if block]
        if isinstance(step.kernel, Einsum):  # which is slow on short rows
            return target.labels[-1] not in blocked or len(target.labels) == 1
        return isinstance(step.kernel, Matmul) and step.kernel.can_write(blocked)

    def _new_work(self, node: Node, assignment: LoopAssignment) -> float:
        """The multiplications in one block of ``node`` and its descendants, if not yet done."""
        if node in self._inputs or self._table.find(self._network.identify(node, assignment), node):
            return 0
        sizes, levels, labels = self._network.sizes, self._builder.levels, involved(node.children)
        own = prod(
            [levels[assignment[k]].block.width if k in assignment else sizes[k] for k in labels]
        )
        return own + sum([self._new_work(child, assignment) for child in node.children])

    def _is_disjoint(self, band: Band) -> bool:
        """Whether the iterations of the band's loop write to disjoint entries of the result."""
        return len(band.labels) == 1 and band.labels[0] in self._root.legs

    def _parallelise(self, loop: Loop, band: Band) -> Sharing | None:
        """Split the loop into as many tasks as ``_PARALLEL_OVERHEAD`` allows, if that is faster.

        The split ignores the number of threads, so that the order of summation is reproducible.
        """
        private = None if self._is_disjoint(band) else self.result
        each = machine.TASK + (2 * machine.write_seconds(private.size) if private else 0)
        serial = estimate_seconds(loop.body)
        shares = machine.CORES
        while shares < _MOST_PARALLEL_TASKS and 2 * shares * each <= _PARALLEL_OVERHEAD * serial:
            shares *= 2
        shares = min(shares, ceil(loop.size / loop.block.width))
        largest = max(1 / shares, 1 - (1 - loop.block.width / loop.size) ** len(band.labels))
        seconds = (serial + shares * each) * (max(largest, 1 / machine.CORES) + largest / 8)
        seconds += machine.TEAM
        return Sharing(shares, private, seconds) if seconds < serial else None

    def _block_of(
        self, node: Node, assignment: LoopAssignment, consumer_cost: ConsumerCost | None
    ) -> Ref:
        identity = self._network.identify(node, assignment)
        if ref := self._table.find(identity, node):
            self._record_reuse(node, ref)
            return ref
        twin = self._network.twin(node, assignment) if len(node.children) == 2 else None
        children = node.children[:1] if twin else node.children
        operands = {
            child: self._input(child, node, assignment)
            for child in children
            if child in self._inputs
        }

        def consume(ref: Ref) -> float:
            given = [operands.get(child, ref) for child in children]
            return self._builder.select(given, node.legs, twin, assignment)[0].seconds

        for child in children:
            if child not in operands:
                is_last = len(operands) + 1 == len(children)
                operands[child] = self._block_of(child, assignment, consume if is_last else None)
                if twin:
                    self._record_reuse(child, operands[child])
        given = [operands[child] for child in children]
        if node.is_load:
            ref = self._builder.load(given[0], assignment)
        else:
            ref = self._builder.contract(given, node.legs, twin, assignment, consumer_cost)
        self._table.add(identity, ref)
        return ref

    def _input(self, child: Node, parent: Node, assignment: LoopAssignment) -> Ref:
        ref = self._inputs[child]
        symmetry = self._network.symmetries.get(self._network.operand(child))
        if symmetry and not parent.is_load and (child.is_load or not child.children):
            # Symmetric modes may be read in any order: put like labels together, blocks first.
            def place(label: str) -> tuple[bool, float, str]:
                return label in parent.legs, assignment.get(label, inf), label

            labels = list(ref.labels)
            for modes in mode_groups(symmetry):
                for mode, label in zip(modes, sorted([labels[m] for m in modes], key=place)):
                    labels[mode] = label
            ref = ref._replace(labels=tuple(labels))
        return self._builder.blocked(ref, assignment)

    def _add_seconds(self, assignment: LoopAssignment, part: Ref) -> float:
        """The time to add a block to the total, and to consume a total of its layout."""
        total = self._total or self._builder.new(part.labels, self._network.sizes)
        seconds = add_seconds(self._builder.blocked(total, assignment), part.labels)
        if self._writes_in_place and list(assignment) == list(part.labels[:1]):
            seconds = 0
        if self._consumer_cost and not self._total:
            seconds += self._consumer_cost(total) * part.size / total.size
        return seconds

    def _record_reuse(self, node: Node, ref: Ref) -> None:
        if not node.is_load:
            self.reuses[ref.value] += 1
