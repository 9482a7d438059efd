"""The loops and steps of one region under one tiling.

Every step is linear in each of its blocks, so the blocks' results add up to the whole. A step sits
in the outermost loop that it can, and blocks of isomorphic nodes are computed once.

A band of several labels runs over increasing sequences of blocks only, and each pass does every
way of dealing those blocks to its labels. Ways that an automorphism maps to each other are then
isomorphic, so that one rule gives triangular loops, packed pairs and mirrored intermediates.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, combinations, product
from math import ceil, prod

from invariantc.compiler import machine
from invariantc.compiler.kernels import Kernel, Matmul, Policy, copy_kernel
from invariantc.compiler.network import Identity, Network, Node, involved
from invariantc.compiler.schedule import (
    Add,
    Block,
    Compute,
    Loop,
    Ref,
    Repeats,
    Sharing,
    Step,
    Zeros,
    add_seconds,
    estimate_seconds,
)
from invariantc.compiler.selection import select_kernel
from invariantc.compiler.tiling import Band, Tiling
from invariantc.graph.canonical import mode_groups

_MOST_SHARES = 256
_SHARING_OVERHEAD = 0.03

_Deal = Mapping[str, int]
"""The loop that each label follows."""


class Table:
    """The values at hand, by key."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Ref, tuple[str, ...]]] = {}

    def add(self, identity: Identity, ref: Ref) -> None:
        self._known[identity.key] = ref, identity.legs

    def find(self, identity: Identity, node: Node) -> Ref | None:
        """The value, with the labels of ``node`` on its axes."""
        if identity.key not in self._known:
            return None
        ref, legs = self._known[identity.key]
        if node.is_load:
            return ref._replace(labels=node.legs)
        return _relabelled(ref, dict(zip(legs, identity.legs)))


def _relabelled(ref: Ref, names: Mapping[str, str]) -> Ref:
    return ref._replace(labels=tuple([names[label] for label in ref.labels]))


@dataclass
class _Level:
    """A loop while it is built. The first level stands for no loop at all."""

    block: Block
    outer: "_Level | None" = None
    own: Repeats = Repeats()  # noqa: RUF009
    body: list[Step] = field(default_factory=list)

    def repeats(self, along: set[int | None]) -> Repeats:
        """Of a step here whose arrays have an axis along each of these loops."""
        calls, full = self.outer.repeats(along) if self.outer else (1, 1)
        own = self.own
        return Repeats(
            calls * own.calls, full * (own.full if self.block.loop in along else own.calls)
        )


class Nest:
    """``steps`` compute ``root`` from ``inputs`` into ``result``."""

    def __init__(
        self,
        network: Network,
        root: Node,
        inputs: Mapping[Node, Ref],
        tiling: Tiling,
        policy: Policy,
        numbers: Iterator[int],
    ) -> None:
        self.overflows = False
        self.reuses: Counter[int] = Counter()
        self._network, self._root, self._inputs = network, root, inputs
        self._policy, self._numbers = policy, numbers
        self._table = Table()
        self._levels = [_Level(Block(0, 1))]
        self._homes: dict[int, int] = {}
        self._copies: dict[Hashable, dict[tuple[int, ...], Ref]] = {}
        self._total: Ref | None = None
        self.result: Ref

        if tiling:
            loop = self._loop(self._levels[0], tiling, [{}], 0)
            assert self._total
            self.result = self._total
            shared = Loop(loop.size, loop.block, None, loop.body, self._sharing(loop, tiling[0]))
            self._levels[0].body += [Zeros(self.result), shared]
        else:
            self.result = self._block_of(root, {})
        self.steps = tuple(self._levels[0].body)
        self.seconds = estimate_seconds(self.steps)

    def _loop(self, outer: _Level, tiling: Tiling, deals: Sequence[_Deal], rank: int) -> Loop:
        """Loop number ``rank`` of the first band, and all within it."""
        band, rest = tiling[0], tiling[1:]
        size, width = self._network.sizes[band.labels[0]], band.widths[rank]
        blocks = max(size - sum(band.widths[:rank]), 0) / (rank + 1) / width
        own = Repeats(blocks + 0.5 if rank else ceil(blocks), blocks)
        level = _Level(Block(len(self._levels), width), outer, own)
        self._levels.append(level)

        whole: list[_Deal] = []
        unfinished: list[_Deal] = []
        for deal in deals:
            left = [label for label in band.labels if label not in deal]
            for count in range(1, len(left) + 1):
                (whole if count == len(left) else unfinished).extend(
                    {**deal, **dict.fromkeys(labels, level.block.loop)}
                    for labels in combinations(left, count)
                )
        if rest:
            inner = self._loop(level, rest, whole, 0)
            level.body.append(inner)
        else:
            self._accumulate(level, whole)
        if unfinished:
            inner = self._loop(level, tiling, unfinished, rank + 1)
            level.body.append(inner)
        return Loop(size, level.block, outer.block.loop if rank else None, tuple(level.body))

    def _accumulate(self, level: _Level, deals: Sequence[_Deal]) -> None:
        """Add the root's block for each deal, as one step for those that agree entry by entry."""
        network, root = self._network, self._root
        alike: dict[Hashable, dict[tuple[str, ...], list[_Deal]]] = {}
        for deal in deals:
            key, legs = network.identify(root, deal)
            alike.setdefault(key, {}).setdefault(legs, []).append(deal)
        for by_legs in alike.values():
            # Any of these gives the block for all, and some need less that is not at hand.
            self._block_of(root, min(chain(*by_legs.values()), key=partial(self._new_work, root)))
            for same in by_legs.values():
                part = self._table.find(network.identify(root, same[0]), root)
                assert part
                self._total = self._total or self._new(part.labels, network.sizes)
                repeats = level.repeats({same[0].get(label) for label in root.legs})
                target = self._blocked(self._total, same[0])
                level.body.append(Add(target, part, len(same), repeats))

    def _new_work(self, node: Node, deal: _Deal) -> float:
        """The products in one block of ``node`` and in those below it that are yet to be made."""
        if node in self._inputs or self._table.find(self._network.identify(node, deal), node):
            return 0
        sizes, labels = self._network.sizes, involved(node.children)
        own = prod([self._levels[deal[k]].block.width if k in deal else sizes[k] for k in labels])
        return own + sum([self._new_work(child, deal) for child in node.children])

    def _sharing(self, loop: Loop, band: Band) -> Sharing | None:
        """As many shares as cost little, whatever the number of threads, so that sums repeat."""
        is_disjoint = len(band.labels) == 1 and band.labels[0] in self._root.legs
        private = None if is_disjoint else self.result
        each = machine.TASK + (2 * machine.write_seconds(private.size) if private else 0)
        serial = estimate_seconds(loop.body)
        shares = machine.CORES
        while shares < _MOST_SHARES and 2 * shares * each <= _SHARING_OVERHEAD * serial:
            shares *= 2
        shares = min(shares, ceil(loop.size / loop.block.width))
        largest = max(1 / shares, 1 - (1 - loop.block.width / loop.size) ** len(band.labels))
        seconds = (serial + shares * each) * (max(largest, 1 / machine.CORES) + largest / 8)
        seconds += machine.CORES * machine.TASK
        return Sharing(shares, private, seconds) if seconds < serial else None

    def _new(self, labels: tuple[str, ...], extents: Mapping[str, int]) -> Ref:
        return Ref(next(self._numbers), labels, tuple([extents[label] for label in labels]))

    def _blocked(self, ref: Ref, deal: _Deal) -> Ref:
        blocks = [self._levels[deal[k]].block if k in deal else None for k in ref.labels]
        return ref._replace(blocks=tuple(blocks)) if any(blocks) else ref

    def _operand(self, child: Node, parent: Node, deal: _Deal) -> Ref:
        if child not in self._inputs:
            return self._block_of(child, deal)
        ref = self._inputs[child]
        symmetry = self._network.symmetries.get(self._network.operand(child))
        if symmetry and not parent.is_load and (child.is_load or not child.children):
            # Symmetric modes may be read in any order: put like labels together, blocks first.
            def place(label: str) -> tuple[bool, int, str]:
                return label in parent.legs, deal.get(label, len(self._levels)), label

            labels = list(ref.labels)
            for modes in mode_groups(symmetry):
                for mode, label in zip(modes, sorted([labels[m] for m in modes], key=place)):
                    labels[mode] = label
            ref = ref._replace(labels=tuple(labels))
        return self._blocked(ref, deal)

    def _block_of(self, node: Node, deal: _Deal) -> Ref:
        identity = self._network.identify(node, deal)
        if ref := self._table.find(identity, node):
            self._note_reuse(node, ref)
            return ref

        first, *others = node.children
        operands = [self._operand(first, node, deal)]
        twin = self._network.twin_labels(node, deal) if others else None
        if twin and first not in self._inputs:
            self._note_reuse(first, operands[0])
        elif not twin:
            operands.extend(self._operand(other, node, deal) for other in others)
        if node.is_load:
            ref = self._compute(copy_kernel(operands[0].view), operands, deal)
        else:
            kernel, operands = self._select(node, operands, twin, deal)
            if isinstance(kernel, Matmul) and node is self._root and len(self._levels) > 1:
                swapped = kernel.swapped()
                if self._add_seconds(swapped, deal) < self._add_seconds(kernel, deal):
                    kernel, operands = swapped, operands[::-1]
            ref = self._compute(kernel, operands, deal)
        self._table.add(identity, ref)
        return ref

    def _select(
        self, node: Node, given: Sequence[Ref], twin: Mapping[str, str] | None, deal: _Deal
    ) -> tuple[Kernel, list[Ref]]:
        """The kernel, and its operands: as given, or copies, which are hoisted and shared too."""
        runs = self._repeats(given, deal).full
        prices = tuple([self._repeats([ref], deal).full / runs if runs else 1 for ref in given])
        options = []
        for operands in product(*map(self._layouts, given)):
            if twin:
                operands += (_relabelled(operands[0], twin),)
            views = tuple([operand.view for operand in operands])
            found = select_kernel(
                views, node.legs, bool(twin), prices * (1 + bool(twin)), self._policy
            )
            options.append((found, operands))
        cap = self._policy.cap
        found, operands = min(options, key=lambda o: (o[0].kernel.overflows(cap), o[0].seconds))
        self.overflows |= found.kernel.overflows(cap)
        copies = zip(operands, found.copies)
        return found.kernel, [
            self._copy(ref, order, deal) if order else ref for ref, order in copies
        ]

    def _layouts(self, ref: Ref) -> list[Ref]:
        """The block itself, and the copies of it that there are."""
        copies = self._copies.get((ref.value, ref.blocks), {}).items()
        return [ref] + [
            c._replace(labels=tuple([ref.labels[k] for k in axes])) for axes, c in copies
        ]

    def _copy(self, ref: Ref, order: tuple[str, ...], deal: _Deal) -> Ref:
        kernel, copies = (
            copy_kernel(ref.view, order),
            self._copies.setdefault((ref.value, ref.blocks), {}),
        )
        if kernel.axes not in copies:
            copies[kernel.axes] = self._compute(kernel, [ref], deal)
        return copies[kernel.axes]._replace(labels=order)

    def _compute(self, kernel: Kernel, operands: Sequence[Ref], deal: _Deal) -> Ref:
        extents = {label: size for ref in operands for label, size in zip(ref.labels, ref.extents)}
        ref = self._new(kernel.labels, extents)
        home = self._homes[ref.value] = max(map(self._home, operands))
        repeats = self._repeats(operands, deal)
        self._levels[home].body.append(Compute(ref, kernel, tuple(operands), repeats))
        return ref

    def _repeats(self, operands: Sequence[Ref], deal: _Deal) -> Repeats:
        along = {deal.get(label) for operand in operands for label in operand.labels}
        return self._levels[max(map(self._home, operands))].repeats(along)

    def _add_seconds(self, kernel: Kernel, deal: _Deal) -> float:
        shape = tuple([self._network.sizes[label] for label in kernel.labels])
        total = self._total or Ref(0, kernel.labels, shape)
        return add_seconds(self._blocked(total, deal), kernel.labels)

    def _note_reuse(self, node: Node, ref: Ref) -> None:
        if not node.is_load:
            self.reuses[ref.value] += 1

    def _home(self, ref: Ref) -> int:
        """The outermost level at which ``ref`` can be read."""
        return max([self._homes.get(ref.value, 0), *(b.loop for b in ref.blocks if b)])
