"""The schedule of a program with sparse operands.

``trees`` chooses each term's steps. They are emitted into an ordinary schedule, so values are
shared, freed, cached and explained as dense ones are. Dense subexpressions go to the dense planner.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from itertools import count
from math import ceil, prod
from typing import Any

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.planner import (
    SMALL_INTERMEDIATE,
    Request,
    check_factors,
    plan,
    slowest_offered,
)
from invariantc.compiler.ir.kernels import Labels, copy_kernel
from invariantc.compiler.ir.network import Network
from invariantc.compiler.ir.schedule import Add, Compute, Ref, Schedule, Stage, Zeros
from invariantc.compiler.ir.sparse_kernels import (
    SORT_WORDS,
    BlockedGather,
    Densify,
    Diagonal,
    Gather,
    Join,
    Merge,
    NestedDense,
    SparseKernel,
)
from invariantc.compiler.ir.spec import Entries, TensorSpec, output_shape
from invariantc.compiler.ir.storage import stored_term
from invariantc.compiler.sparse.trees import (
    MemoryPenalty,
    SparseNode,
    TreeSearch,
    chunk_width,
    identify,
    is_matrix_product,
    joined_pairs,
    product_chain,
)
from invariantc.errors import MemoryLimitError
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term, collect

# Seconds charged per entry of memory: by default a few gathers' worth, then as much as a sort, and
# at last so much that memory alone decides, as for forming a tensor whose products fill in.
_USUAL_PRICE, _HIGH_PRICE, _DECISIVE_PRICE = 2e-8, 1e-6, 1e-3
# Entries in a block of a sweep: half the cache, or 32 KiB when memory is short.
_USUAL_BLOCK, _SMALL_BLOCK = machine.TILE // 2, 2**12
_LEAST_WIDTH = 64  # entries; a narrower block would be mostly dispatch
# Random patterns of 30 to 3,000 entries needed up to a fifth more memory than the estimate.
_HEADROOM, _SPARE_ENTRIES = 0.5, 32
_WORTH_NUMBA = 2**21  # gathered numbers; from here a hundred calls repay loading its loop
_CHUNK, _SLOT = "the chunk", "the entry"  # no user's labels, which have no spaces


def plan_sparse(request: Request, limit: int) -> Schedule:
    """A schedule that fits in ``limit`` bytes, if the entries are scattered evenly.

    Its sizes are estimates. So one with headroom is preferred, and a refusal names a limit with it.
    """
    least = limit
    while True:  # the dense parts depend on the limit, so one round may not be enough
        try:
            schedule = _plan(request, least)
        except MemoryLimitError as error:
            least = error.least
            continue
        if least == limit and schedule.peak_bytes() <= limit:
            return schedule
        if _with_headroom(schedule) <= least:
            raise MemoryLimitError(limit, least)
        least = _with_headroom(schedule)


def _plan(request: Request, limit: int) -> Schedule:
    """The default schedule if it fits with headroom, and otherwise the smallest in memory."""
    stored = sum(spec.storage.count for spec in request.specs.values() if spec.storage)
    usual = MemoryPenalty(max(SMALL_INTERMEDIATE, 2 * stored), _USUAL_PRICE), _USUAL_BLOCK
    schedules: list[Schedule] = []
    frugal = [(MemoryPenalty(0, price), _SMALL_BLOCK) for price in (_HIGH_PRICE, _DECISIVE_PRICE)]
    for penalty, block in usual, *frugal:
        builder = _SparseBuilder(request, limit, penalty, block)
        results = tuple(map(builder.output, request.sums))
        reuses = tuple((value, 1 + times) for value, times in sorted(builder.reuses.items()))
        found = Schedule(tuple(request.specs), tuple(builder.stages), results, reuses)
        if schedules and found.seconds > slowest_offered(schedules[0]):
            break
        if _with_headroom(found) <= limit:
            return found
        schedules.append(found)
    return min(schedules, key=Schedule.peak_bytes)


def _with_headroom(schedule: Schedule) -> int:
    """The peak memory if one step meets more entries than estimated."""
    kernels = (step.kernel for step in schedule.steps if isinstance(step, Compute))
    words = (
        kernel.per_entry * (ceil(_HEADROOM * kernel.planned) + _SPARE_ENTRIES)
        for kernel in kernels
        if isinstance(kernel, SparseKernel)
    )
    return schedule.peak_bytes() + machine.ENTRY_BYTES * max(words, default=0)


class _SparseBuilder:
    def __init__(self, request: Request, limit: int, penalty: MemoryPenalty, block: int) -> None:
        self.stages: list[Stage] = []
        self.reuses: Counter[int] = Counter()
        self._request, self._limit, self._penalty, self._block = request, limit, penalty, block
        self._specs = {name: spec.stored for name, spec in request.specs.items()}
        self._operands = {name: value for value, name in enumerate(self._specs)}
        self._numbers = count(len(self._specs))
        self._values: dict[Hashable, tuple[Ref, Labels]] = {}
        self._returned: set[int] = set()
        for name, spec in self._specs.items():
            if request.load and not spec.is_sparse:
                given = Ref(self._operands[name], _axes(spec.shape), spec.shape)
                copy = given._replace(value=next(self._numbers))
                self.stages.append(Stage(copy, (Compute(copy, copy_kernel(given.view), (given,)),)))
                self._operands[name] = copy.value

    def output(self, given: Sequence[Term]) -> tuple[Ref, Labels]:
        specs = self._request.specs
        shape = output_shape(given, {name: spec.shape for name, spec in specs.items()})
        like = collect(given, {name: spec.symmetry for name, spec in specs.items()})
        zero = Term(Fraction(0), given[0].factors, given[0].out)
        terms = [stored_term(term, specs)[0] for term in like.values() or [zero]]
        masks = list(map(self._mask, terms))
        if None not in masks:
            return self._merged(terms, list(map(self._term, terms, masks)), shape)

        total = Ref(next(self._numbers), _axes(shape), shape)
        start = [Stage(total, (Zeros(total),))]
        for term in terms:
            source = self._term(term, None) if term.factors else None
            if source and len(terms) == 1 == term.coefficient and len(source.shape) == len(shape):
                is_new = source.value not in {*self._returned, *self._operands.values()}
                if is_new:
                    self._returned.add(source.value)
                    return source, term.out
            add = Add(total._replace(labels=term.out), source, float(term.coefficient))
            self.stages += [*start, Stage(total, (add,))]
            start = []
        return total, total.labels

    def _mask(self, term: Term) -> int | None:
        """The first sparse factor that has exactly the indices of the result."""
        for position, (name, labels) in enumerate(term.factors):
            if self._specs[name].is_sparse and sorted(labels) == sorted({*term.out}):
                return position if len(labels) == len(term.out) else None
        return None

    def _merged(
        self, terms: Sequence[Term], tables: Sequence[Ref], shape: tuple[int, ...]
    ) -> tuple[Ref, Labels]:
        out, entries = terms[0].out, sum(table.entries for table in tables)
        tables = [table.relabelled(dict(zip(t.out, out))) for table, t in zip(tables, terms)]
        target = Ref(next(self._numbers), out, shape, keys=len(out), entries=entries)
        words = 1 if len(terms) == 1 else SORT_WORDS + len(out)
        weights = tuple(float(term.coefficient) for term in terms)
        costs = entries, entries * machine.GATHER, entries, words
        return self._emit(Merge, target, tables, *costs, weights), out

    def _term(self, term: Term, mask: int | None) -> Ref:
        check_factors(len(term.factors))
        network = Network(term, self._specs)
        storages = (self._specs[factor.name].storage for factor in term.factors)
        counts = {k: each.count for k, each in enumerate(storages) if isinstance(each, Entries)}
        root = TreeSearch(network, counts, mask, self._values, self._penalty).best()
        # A shared value may have a different sparsity pattern from the mask's.
        return self._value(network, root) if mask is None else self._compute(network, root)

    def _value(self, network: Network, node: SparseNode) -> Ref:
        if node.operation == "operand":
            return self._compute(network, node)
        key, legs, _ = identify(network, node)
        if key in self._values:
            ref, own = self._values[key]
            self.reuses[ref.value] += 1
            return ref.relabelled(dict(zip(own, legs)))
        ref = self._compute(network, node)
        self._values[key] = ref, legs
        return ref

    def _compute(self, network: Network, node: SparseNode) -> Ref:
        shape = tuple(network.sizes[label] for label in node.legs)
        if node.operation == "operand":
            value = self._operands[network.term.factors[min(node.members)].name]
            return Ref(value, node.legs, shape, keys=len(node.keys), entries=node.entries)
        children = (
            list(self._unfused(network, node)) if node.operation == "dense" else node.children
        )
        refs = [self._value(network, child) for child in children]
        target = Ref(next(self._numbers), node.legs, shape, (), len(node.keys), node.entries)
        if node.operation == "dense":
            return self._dense(target, refs)
        if node.operation == "sweep":
            return self._sweep(network, node, target, refs)
        entries = refs[0].entries
        if node.operation == "join":
            flops = 2 * ceil(joined_pairs(network, *node.children))
            sorting = (2 * SORT_WORDS) * sum(ref.entries for ref in refs)
            return self._emit(
                Join, target, refs, flops, node.seconds, node.entries, 4, more=sorting
            )
        kind = Densify if node.operation == "form" else Diagonal
        return self._emit(kind, target, refs, 0, node.seconds, entries, 2)

    def _unfused(self, network: Network, node: SparseNode) -> Iterator[SparseNode]:
        """The inputs of a dense step, after fusing the large dense values below it."""
        for child in node.children:
            if child.operation == "dense" and network.size(child.legs) > self._penalty.free:
                yield from self._unfused(network, child)
            else:
                yield child

    def _dense(self, target: Ref, refs: Sequence[Ref]) -> Ref:
        schedule, positions = self._nested(
            [(r.value, r.labels, r.shape) for r in refs], target.labels
        )
        # The axes stay in the order in which they are made.
        [(made, out)] = schedule.results
        order = dict(zip(out, target.labels))
        target = target._replace(labels=tuple(order[k] for k in made.labels), shape=made.shape)
        more = schedule.peak_bytes() // machine.ENTRY_BYTES - target.size
        costs = schedule.flops, schedule.seconds, 0, 0
        return self._emit(NestedDense, target, refs, *costs, schedule, positions, more=more)

    def _sweep(self, network: Network, node: SparseNode, target: Ref, refs: Sequence[Ref]) -> Ref:
        driver, size = node.children[0], network.size
        keys, entries = refs[0].labels[: refs[0].keys], driver.entries
        free = [tuple(k for k in ref.labels if k not in keys) for ref in refs]
        # An operand is copied if the axes that the entries fix are not its first.
        more = sum(
            r.size for r, own in zip(refs, free) if r.labels[len(r.labels) - len(own) :] != own
        )
        more += SORT_WORDS * sum(ref.entries for ref in refs[1:] if ref.keys)
        words = SORT_WORDS + len(refs)
        wide = [own for own in free if own]
        is_hadamard = not free[0] and len(set(wide)) == 1 and set(wide[0]) == set(node.dense)
        repays = not self._request.is_one_off and entries * size(node.dense) >= _WORTH_NUMBA
        if is_matrix_product(node.children, node.dense) or (is_hadamard and repays):
            order = sorted(range(len(refs)), key=lambda k: bool(free[k]))
            labels = node.keys + free[order[-1]]
            target = target._replace(labels=labels, shape=tuple(network.sizes[k] for k in labels))
            flops = entries * (len(refs) - 2 + 2 * size(node.dense))
            flops += entries * max(len(wide) - 1, 0) * (size(node.dense) - 1)
            costs = flops, node.seconds, entries, words
            return self._emit(Gather, target, [refs[k] for k in order], *costs, more=more)

        products = product_chain(network, node.children, node.dense)
        widest = max([sum(map(size, free)), *(made for _, made in products[:-1])])
        if not node.keys:
            width, chunks = min(max(self._block // widest, _LEAST_WIDTH), entries), 1
        else:
            width = chunk_width(entries, node.entries) if len(node.keys) < len(keys) else 1
            chunks = self._block // (width * widest + size(node.dense))
            chunks = min(max(chunks, 1), ceil(entries / width))
        lead = {k: n for k, n in ((_CHUNK, chunks), (_SLOT, width)) if n > 1}
        read = []
        for ref, own in zip(refs, free):
            fixed = lead if len(own) < len(ref.labels) else {}
            name = ref.value, tuple(k if k in keys else None for k in ref.labels)
            read.append((name, (*fixed, *own), (*fixed.values(), *(network.sizes[k] for k in own))))
        schedule, positions = self._nested(read, (_CHUNK,) * (chunks > 1) + node.dense)
        blocks = (entries + node.entries * (width - 1) / 2) / (chunks * width)
        more += schedule.peak_bytes() // machine.ENTRY_BYTES + 3 * chunks * size(node.dense)
        more += 3 * sum(prod(read[k][2]) for k in positions)
        costs = ceil(blocks * schedule.flops), node.seconds, entries, words
        return self._emit(
            BlockedGather, target, refs, *costs, schedule, positions, width, chunks, more=more
        )

    def _nested(
        self, arrays: Sequence[tuple[Hashable, Labels, tuple[int, ...]]], out: Labels
    ) -> tuple[Schedule, tuple[int, ...]]:
        """A dense schedule, with arrays of one name as one operand; and their first positions."""
        first: dict[Hashable, int] = {}
        factors = tuple(
            Factor(f"x{first.setdefault(name, position)}", labels)
            for position, (name, labels, _) in enumerate(arrays)
        )
        specs = {f"x{position}": TensorSpec(arrays[position][2]) for position in first.values()}
        request = Request([[Term(Fraction(1), factors, out)]], specs, single=self._request.single)
        return plan(request, self._limit), tuple(first.values())

    def _emit(
        self,
        kind: type[SparseKernel],
        target: Ref,
        operands: Sequence[Ref],
        flops: int,
        seconds: float,
        entries: int,
        words: int,
        *details: Any,
        more: int = 0,
    ) -> Ref:
        """A step that takes ``words`` of scratch for each of its ``entries``, and ``more``."""
        each = words + (target.size // target.entries if target.keys else 0)
        scratch = entries * words + more
        kernel = kind(target.labels, flops, scratch, seconds, entries, each, self._limit, *details)
        self.stages.append(Stage(target, (Compute(target, kernel, tuple(operands)),)))
        return target


def _axes(shape: Sequence[int]) -> Labels:
    return tuple(map(str, range(len(shape))))
