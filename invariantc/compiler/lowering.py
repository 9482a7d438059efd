"""From trees to a schedule, under a cap on the size of any intermediate.

A node within the cap is computed whole, once for all nodes isomorphic to it. A larger one is
fused into the step that consumes it: together they form a region, which runs block by block.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from invariantc.compiler import machine
from invariantc.compiler.kernels import choose_kernel, load_kernel
from invariantc.compiler.network import Identity, Network, Node, involved
from invariantc.compiler.schedule import (
    Add,
    Block,
    Compute,
    Loop,
    Ref,
    Schedule,
    Step,
    Zeros,
    count_flops,
    estimate_seconds,
    insert_frees,
)
from invariantc.compiler.tiling import Region, Tiling

_GOOD_ENOUGH = 1.3


@dataclass(frozen=True)
class Output:
    """One result: a sum of terms, each a network and its tree (none for a constant)."""

    shape: tuple[int, ...]
    terms: Sequence[tuple[Network, Node | None]]


def lower(outputs: Sequence[Output], operands: Sequence[str], cap: int) -> Schedule:
    """A schedule in which only the results have more than ``cap`` entries."""
    builder = _Builder(operands, cap)
    results = [builder.output(output) for output in outputs]
    return Schedule(
        tuple(operands),
        insert_frees(builder.steps, keep={ref.value for ref, _ in results}),
        tuple(results),
        tuple((value, 1 + count) for value, count in sorted(builder.reuses.items())),
    )


class _Table:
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
            return replace(ref, labels=node.legs)
        return _relabelled(ref, dict(zip(legs, identity.legs)))


def _relabelled(ref: Ref, names: Mapping[str, str]) -> Ref:
    return replace(ref, labels=tuple(names[label] for label in ref.labels))


class _Builder:
    def __init__(self, operands: Sequence[str], cap: int) -> None:
        self.operands, self.cap = operands, cap
        self.steps: list[Step] = []
        self.reuses: Counter[int] = Counter()
        self._values = len(operands)
        self._table = _Table()
        self._returned: set[int] = set()

    def output(self, output: Output) -> tuple[Ref, tuple[str, ...]]:
        computed = {}
        if len(output.terms) == 1:
            [(network, tree)] = output.terms
            if tree and network.term.coefficient == 1:
                ref = computed[tree] = self._whole(network, tree)
                if len(ref.labels) == len(output.shape) and ref.value not in self._returned:
                    self._returned.add(ref.value)
                    return ref, network.term.out

        axes = tuple(map(str, range(len(output.shape))))
        total = Ref(self._values, axes, output.shape)
        self._values += 1
        self.steps.append(Zeros(total))
        for network, tree in output.terms:
            source = (computed.get(tree) or self._whole(network, tree)) if tree else None
            target = replace(total, labels=network.term.out)
            self.steps.append(Add(target, source, float(network.term.coefficient)))
        return total, axes

    def _whole(self, network: Network, node: Node) -> Ref:
        """Have all of ``node`` in memory."""
        if not node.children:
            shape = tuple(network.sizes[label] for label in node.legs)
            return Ref(self.operands.index(network.operand(node)), node.legs, shape)
        identity = network.identify(node)
        if ref := self._table.find(identity, node):
            if not node.is_load:
                self.reuses[ref.value] += 1
            return ref

        fused = list(self._fused(network, node))
        inputs = {
            child: self._whole(network, child)
            for parent in fused
            for child in parent.children
            if child not in fused
        }

        def nest(tiling: Tiling) -> _Nest:
            return _Nest(network, node, inputs, tiling, self.cap, self._values)

        candidates = [nest(())] if len(fused) == 1 else []
        if not candidates or self._gains_from_tiling(candidates[0], inputs):
            region = Region(
                network.sizes,
                [part.legs for part in fused],
                [part.legs for part in inputs],
                [tuple(involved(part.children)) for part in fused],
                self.cap,
            )
            candidates.extend(map(nest, region.tilings()))
        best = min(candidates, key=lambda each: (each.overflows, estimate_seconds(each.steps)))
        self.steps.extend(best.steps)
        self.reuses += best.reuses
        self._values = best.values
        self._table.add(identity, best.result)
        return best.result

    def _fused(self, network: Network, node: Node) -> Iterator[Node]:
        yield node
        for child in node.children:
            if child.children and network.size(child.legs) > self.cap:
                yield from self._fused(network, child)

    def _gains_from_tiling(self, plain: "_Nest", inputs: Mapping[Node, Ref]) -> bool:
        """Whether a single step is held up by operands too large to rearrange in cache."""
        sizes = [ref.size for ref in inputs.values()]
        least = count_flops(plain.steps) * machine.FLOP + sum(sizes) * machine.READ
        least += machine.STEP + machine.write_seconds(plain.result.size)
        is_large = len(sizes) == 2 and max(sizes) > min(self.cap, machine.TILE)
        return plain.overflows or (
            is_large and estimate_seconds(plain.steps) > _GOOD_ENOUGH * least
        )


class _Nest:
    """The steps of one region under one tiling.

    Every step is linear in each block, so the blocks' results add up to the whole. A step sits
    in the outermost loop that it can, and blocks of isomorphic nodes are computed once.
    """

    def __init__(
        self,
        network: Network,
        root: Node,
        inputs: Mapping[Node, Ref],
        tiling: Tiling,
        cap: int,
        values: int,
    ) -> None:
        self.values = values
        self.overflows = False
        self.reuses: Counter[int] = Counter()
        self._network, self._inputs, self._cap = network, inputs, cap
        self._blocks = {label: Block(loop, width) for loop, (label, width) in enumerate(tiling)}
        self._loops = {label: block.loop for label, block in self._blocks.items()}
        self._table = _Table()
        self._depths: dict[int, int] = {}
        self._bodies: list[list[Step]] = [[] for _ in range(len(tiling) + 1)]

        self.result = self._block_of(root)
        if tiling:
            self._close_loops(root)
        self.steps = self._bodies[0]

    def _close_loops(self, root: Node) -> None:
        part, sizes = self.result, self._network.sizes
        self.result = self._new(part.labels, sizes)
        mirrors = self._mirrors(root)
        pairs = tuple((outer, inner) for inner, outer in mirrors.items())
        self._bodies[0].append(Zeros(self.result))
        self._bodies[-1].append(Add(self._blocked(self.result), part, mirrors=pairs))
        for label, block in reversed(self._blocks.items()):
            body = tuple(self._bodies.pop())
            self._bodies[-1].append(Loop(label, sizes[label], block, mirrors.get(block.loop), body))

    def _mirrors(self, root: Node) -> dict[int, int]:
        """Disjoint pairs of loops that an automorphism exchanges, the outer by the inner."""
        mirrors: dict[int, int] = {}
        for (first, outer), (second, inner) in combinations(self._blocks.items(), 2):
            if (
                outer.width == inner.width
                and {outer.loop, inner.loop}.isdisjoint([*mirrors, *mirrors.values()])
                and self._network.can_exchange(root, self._loops, first, second)
            ):
                mirrors[inner.loop] = outer.loop
        return mirrors

    def _new(self, labels: tuple[str, ...], extents: Mapping[str, int]) -> Ref:
        self.values += 1
        return Ref(self.values - 1, labels, tuple(extents[label] for label in labels))

    def _blocked(self, ref: Ref) -> Ref:
        blocks = tuple(self._blocks.get(label) for label in ref.labels)
        return replace(ref, blocks=blocks) if any(blocks) else ref

    def _block_of(self, node: Node) -> Ref:
        if node in self._inputs:
            return self._blocked(self._inputs[node])
        identity = self._network.identify(node, self._loops)
        if ref := self._table.find(identity, node):
            self._note_reuse(node, ref)
            return ref

        first, *others = node.children
        operands = [self._block_of(first)]
        twin = self._network.twin_labels(node, self._loops) if others else None
        if twin:
            operands.append(_relabelled(operands[0], twin))
            if first not in self._inputs:
                self._note_reuse(first, operands[0])
        else:
            operands.extend(map(self._block_of, others))

        views = tuple(operand.view for operand in operands)
        kernel = (
            load_kernel(views[0])
            if node.is_load
            else choose_kernel(views, node.legs, bool(twin), self._cap)
        )
        self.overflows |= kernel.overflows(self._cap)
        extents = {label: size for view in views for label, size in zip(view.labels, view.shape)}
        ref = self._new(kernel.labels, extents)
        depth = self._depths[ref.value] = max(map(self._depth, operands))
        self._bodies[depth].append(Compute(ref, kernel, tuple(operands)))
        self._table.add(identity, ref)
        return ref

    def _note_reuse(self, node: Node, ref: Ref) -> None:
        if not node.is_load:
            self.reuses[ref.value] += 1

    def _depth(self, ref: Ref) -> int:
        """The number of loops around the first place where ``ref`` can be read."""
        return max([self._depths.get(ref.value, 0), *(b.loop + 1 for b in ref.blocks if b)])
