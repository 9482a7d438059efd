"""Lowering contraction trees to a schedule, under a cap on the size of any intermediate.

A node is either materialised, once for all nodes isomorphic to it, or fused into the step that
consumes it. Fused nodes form a region, which runs block by block. A node larger than the cap must
be fused. Any other is fused if that is faster and it has no other consumer.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.loop_builder import ConsumerCost, LoopBuilder
from invariantc.compiler.dense.nest import LoopNest, ValueTable
from invariantc.compiler.dense.selection import select_kernel
from invariantc.compiler.dense.tiling import Region, Tiling
from invariantc.compiler.dense.tree_cost import is_heavier
from invariantc.compiler.ir.kernels import Policy
from invariantc.compiler.ir.network import Network, Node, involved
from invariantc.compiler.ir.schedule import Add, Ref, Schedule, Stage, Zeros, reads

# One more loop nest is tried for each such time that the region takes to run, which keeps planning
# short beside execution.
_SECONDS_PER_CANDIDATE = 0.025
_USUAL_LABELS = 24  # over all steps of a region; with more, a loop nest takes longer to try
_MOST_CANDIDATES = 16  # bounds planning time; later candidates are ranked as less promising
_WORTH_SYMMETRY = 5e-3  # seconds of work below which a search for triangular loops does not pay
_DEEPEST_FUSION = 2  # levels of optional fusion; each level is another search for loop nests


@dataclass(frozen=True)
class Output:
    """One result: a sum of terms, each a network and its tree (none for a constant)."""

    shape: tuple[int, ...]
    terms: Sequence[tuple[Network, Node | None]]


def lower(outputs: Sequence[Output], operands: Sequence[str], policy: Policy) -> Schedule:
    """A schedule in which only the results have more entries than the policy's cap."""
    builder = _ScheduleBuilder(operands, policy)
    for output in outputs:
        for network, tree in output.terms:
            if tree:
                builder.record_consumers(network, tree)
    results = [builder.output(output) for output in outputs]
    return Schedule(
        tuple(operands),
        tuple(builder.stages),
        tuple(results),
        tuple((value, 1 + times) for value, times in sorted(builder.reuses.items())),
        entry_bytes=machine.ENTRY_BYTES * (1 + policy.is_complex),
    )


@dataclass(frozen=True)
class _Candidate:
    """A loop nest for a node. Its time includes that of the inputs that only it needs."""

    nest: LoopNest
    inputs: tuple[int, ...]
    seconds: float


class _ScheduleBuilder:
    def __init__(self, operands: Sequence[str], policy: Policy) -> None:
        self.operands, self.policy = operands, policy
        self.stages: list[Stage] = []
        self.reuses: Counter[int] = Counter()
        self._numbers = count(len(operands))
        self._table = ValueTable()
        self._chosen: dict[int, _Candidate] = {}
        self._consumers: dict[Hashable, set[Hashable]] = {}
        self._emitted: set[int] = set()
        self._returned: set[int] = set()

    def record_consumers(self, network: Network, node: Node, consumer: Hashable = None) -> None:
        """Record the consumers of each value of a tree. ``None`` stands for a result."""
        key = network.identify(node).key
        is_new = key not in self._consumers
        self._consumers.setdefault(key, set()).add(consumer)
        if is_new or network.size(node.legs) > self.policy.cap:
            for child in node.children:
                self.record_consumers(network, child, key)

    def output(self, output: Output) -> tuple[Ref, tuple[str, ...]]:
        sources = [
            self._materialise(network, tree) if tree else None for network, tree in output.terms
        ]
        if len(sources) == 1 and (ref := sources[0]):
            term = output.terms[0][0].term
            is_all = term.coefficient == 1 and len(ref.labels) == len(output.shape)
            if is_all and not ref.is_conjugate and ref.value not in self._returned:
                self._emit(ref.value)
                self._returned.add(ref.value)
                return ref, term.out

        axes = tuple(map(str, range(len(output.shape))))
        total = Ref(next(self._numbers), axes, output.shape)
        self.stages.append(Stage(total, (Zeros(total),)))
        for (network, _), source in zip(output.terms, sources):
            if source:
                self._emit(source.value)
            target = total._replace(labels=network.term.out)
            self.stages.append(
                Stage(total, (Add(target, source, float(network.term.coefficient)),))
            )
        return total, axes

    def _emit(self, value: int) -> None:
        if value in self._emitted:
            self.reuses[value] += 1
        elif candidate := self._chosen.get(value):
            for needed in candidate.inputs:
                self._emit(needed)
            self._emitted.add(value)
            self.stages.append(Stage(candidate.nest.result, candidate.nest.steps))
            self.reuses += candidate.nest.reuses

    def _materialise(
        self, network: Network, node: Node, consumer_cost: ConsumerCost | None = None
    ) -> Ref:
        """Choose the loop nest that computes all of ``node``, unless its value is shared."""
        if not node.children:
            shape = tuple(network.sizes[label] for label in node.legs)
            held = Ref(self.operands.index(network.operand(node)), node.legs, shape)
            return held.conjugated(network.identify(node).is_conjugate)
        identity = network.identify(node)
        if ref := self._table.find(identity, node):
            return ref
        depths = range(1 if self.policy.threaded_blas else _DEEPEST_FUSION + 1)
        best = None
        for fused in dict.fromkeys(tuple(self._fused(network, node, depth)) for depth in depths):
            best = self._best_nest(network, fused, consumer_cost, best)
        assert best
        self._chosen[best.nest.result.value] = best
        self._table.add(identity, best.nest.result)
        return best.nest.result

    def _has_one_consumer(self, network: Network, node: Node) -> bool:
        return len(self._consumers.get(network.identify(node).key, ())) == 1

    def _fused(self, network: Network, node: Node, depth: int) -> Iterator[Node]:
        """The node, the descendants that must be fused, and ``depth`` levels of optional ones."""
        yield node
        for child in node.children:
            size = network.size(child.legs)
            if child.children and size > self.policy.cap:
                yield from self._fused(network, child, depth)
            elif child.children and depth and self._may_fuse(network, child, node):
                yield from self._fused(network, child, depth - 1)

    def _may_fuse(self, network: Network, child: Node, parent: Node) -> bool:
        if self.policy.caches_intermediates and _operands(network, child) != _operands(
            network, parent
        ):
            return False
        work, size = network.size(involved(child.children)), network.size(child.legs)
        saves_traffic = size > machine.TILE
        inherits_symmetry = is_heavier(network, child, parent) and bool(
            network.exchangeable(parent)
        )
        return (
            (saves_traffic or inherits_symmetry)
            and 2 * work * machine.FLOP + machine.write_seconds(size) > machine.WORTH_LOOPS
            and self._has_one_consumer(network, child)
        )

    def _inputs(self, network: Network, fused: Sequence[Node]) -> dict[Node, Ref]:
        """The materialised values that a region reads. A large one is laid out for its consumer."""
        inputs: dict[Node, Ref] = {}
        for parent in fused:
            children = [child for child in parent.children if child not in fused]
            for child in sorted(children, key=lambda c: (bool(c.children), network.size(c.legs))):
                others = [inputs[other] for other in children if other in inputs]
                is_large = network.size(child.legs) > machine.TILE
                consumer_cost = (
                    partial(self._consumer_seconds, others[0], parent)
                    if others and is_large
                    else None
                )
                inputs[child] = self._materialise(network, child, consumer_cost)
        return inputs

    def _consumer_seconds(self, other: Ref, node: Node, ref: Ref) -> float:
        return select_kernel((ref.view, other.view), node.legs, False, (1, 1), self.policy).seconds

    def _best_nest(
        self,
        network: Network,
        fused: Sequence[Node],
        consumer_cost: ConsumerCost | None,
        best: _Candidate | None,
    ) -> _Candidate:
        """The best of ``best`` and the nests tried for these nodes, the first being the root."""
        inputs = self._inputs(network, fused)
        private = {
            r.value for n, r in inputs.items() if n.children and self._has_one_consumer(network, n)
        }
        before = sum(self._chosen[value].seconds for value in sorted(private))

        def candidate(tiling: Tiling) -> _Candidate:
            nest = LoopNest(
                network,
                fused[0],
                inputs,
                tiling,
                LoopBuilder(self.policy, self._numbers),
                consumer_cost,
            )
            needed = reads(nest.steps)
            values = tuple(ref.value for ref in inputs.values() if ref.value in needed)
            return _Candidate(nest, values, before + nest.seconds)

        found = [best] if best else []
        if len(fused) == 1:
            found.append(candidate(()))
            plain = found[-1].nest
            # Blocks of a load would miss entries if a label repeats, and add up in float64.
            is_diagonal = len(set(fused[0].legs)) < len(fused[0].legs)
            if is_diagonal or (fused[0].is_load and self.policy.holds_single):
                return found[-1]
            worth = machine.WORTH_LOOPS * (self.policy.device.speedup if self.policy.device else 1)
            if not plain.overflows and (self.policy.threaded_blas or plain.seconds < worth):
                return found[-1]
        layouts = {node: ref.labels for node, ref in inputs.items()}
        steps = [involved(node.children) for node in fused]
        work = 2 * machine.FLOP * sum(map(network.size, steps))
        each = _SECONDS_PER_CANDIDATE * max(1, sum(map(len, steps)) / _USUAL_LABELS) ** 2
        effort = min(2 + int(work / each), _MOST_CANDIDATES)
        effort -= work < _WORTH_SYMMETRY
        tilings = Region(network, fused, layouts, self.policy).tilings(effort)
        for tried, (seconds, tiling) in enumerate(tilings):
            leader = min(found, key=_ranking, default=None)
            if leader and not leader.nest.overflows:
                is_hopeless = before + seconds / machine.CORES > 1.2 * leader.seconds
                if tried >= effort or is_hopeless:
                    break
            found.append(candidate(tiling))
        return min(found, key=_ranking)


def _ranking(candidate: _Candidate) -> tuple[bool, float]:
    return candidate.nest.overflows, candidate.seconds


def _operands(network: Network, node: Node) -> set[str]:
    return {network.term.factors[member].operand for member in node.members}
