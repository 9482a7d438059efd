"""An upper bound on the memory that a sparse schedule asks for on given entries, without a run.

Tables that follow from one operand are counted exactly, and so are the pairs in a join of two of
them. What is made from a join is bounded by the most entries that agree in each set of keys.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from invariantc.arrays.patterns import Groups, Modes, Pattern
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.schedule import Compute, Free, Ref, Step, Zeros
from invariantc.compiler.ir.sparse_kernels import Diagonal, Join, Merge, NestedDense, SparseKernel
from invariantc.runtime.backends.sparse_kernels import bytes_for, diagonal_of, join_entries


class _Table(NamedTuple):
    """``bound(free, fixed)`` is the most distinct coordinates along the keys ``free``, among
    entries that agree along the keys ``fixed``. The pattern is known unless a join made it."""

    bound: Callable[[Modes, Modes], int]
    pattern: Pattern | None = None

    def most(self, ref: Ref, free: Iterable[str], fixed: Iterable[str] = ()) -> int:
        """The same by the labels of a reference to the table, ignoring any other labels."""
        keys, fixed = _keys(ref), {*fixed}
        free = {*free} - fixed
        modes = [tuple(k for k, key in enumerate(keys) if key in own) for own in (free, fixed)]
        return self.bound(*modes) if modes[0] else 1

    def count(self, ref: Ref) -> int:
        """The most entries."""
        return self.pattern.count if self.pattern else self.most(ref, _keys(ref))


def most_bytes(steps: Sequence[Step], patterns: Mapping[int, Pattern]) -> int:
    """A limit that none of these steps refuses, given the pattern of each sparse operand."""
    tables = {value: _known(pattern) for value, pattern in patterns.items()}
    held: dict[int, int] = {}
    most = 0
    for step in steps:
        if isinstance(step, Free):
            held = {value: size for value, size in held.items() if value not in step.values}
        if not isinstance(step, Compute | Zeros):
            continue
        target = step.target
        if isinstance(step, Compute) and isinstance(step.kernel, SparseKernel):
            entries, table = _step(step, tables)
            if not isinstance(step.kernel, NestedDense | Merge):
                counts = [tables[ref.value].count(ref) if ref.keys else 0 for ref in step.operands]
                most = max(most, bytes_for(step, entries, counts, sum(held.values())))
            if table:
                tables[target.value] = table
                target = target._replace(entries=table.count(target))
        held[target.value] = ENTRY_BYTES * target.size
    return most


def _step(step: Compute, tables: Mapping[int, _Table]) -> tuple[int, _Table | None]:
    """The entries that a step makes room for, and the table that it gives."""
    kernel, target, refs = step.kernel, step.target, step.operands
    if isinstance(kernel, NestedDense):
        return 0, None
    if isinstance(kernel, Merge):  # a result, which no step reads
        total = sum(tables[ref.value].count(ref) for ref in refs)
        return 0, _Table(lambda *_: total)
    if isinstance(kernel, Join):
        return _joined(target, refs, [tables[ref.value] for ref in refs])
    source, table, keys = refs[0], tables[refs[0].value], _keys(target)
    entries = table.count(source)
    if not keys:
        return entries, None
    if table.pattern is None:
        return entries, _Table(
            lambda *modes: table.most(source, *([keys[k] for k in own] for own in modes))
        )
    if isinstance(kernel, Diagonal):
        return entries, _known(diagonal_of(table.pattern, source.labels, keys)[1])
    modes = tuple(map(source.labels.index, keys))
    is_sum = target.keys < source.keys
    return entries, _known(
        table.pattern.grouped(modes).pattern if is_sum else table.pattern.transposed(modes)
    )


def _known(pattern: Pattern) -> _Table:
    def count(free: Modes, fixed: Modes) -> int:
        distinct = Groups(pattern, fixed + free).pattern
        return int(np.diff(Groups(distinct, tuple(range(len(fixed)))).starts).max(initial=0))

    return _Table(lambda *modes: pattern.keep(("most", modes), lambda: count(*modes)), pattern)


def _joined(target: Ref, refs: Sequence[Ref], tables: Sequence[_Table]) -> tuple[int, _Table]:
    shared, sides = {*_keys(refs[0])} & {*_keys(refs[1])}, list(zip(tables, refs))

    def paths(free: set[str], fixed: set[str]) -> int:
        """Choose an entry on one side, and then one that matches it on the other."""
        return min(
            first.most(one, free | shared, fixed) * second.most(other, free, fixed | shared)
            for (first, one), (second, other) in (sides, sides[::-1])
        )

    def combinations(free: set[str], fixed: set[str]) -> int:
        return prod(table.most(ref, free, fixed) for table, ref in sides)

    if tables[0].pattern and tables[1].pattern:
        entries = join_entries(target, refs, [tables[0].pattern, tables[1].pattern])
    else:
        every = {*_keys(refs[0]), *_keys(refs[1])}
        entries = min(paths(every, set()), combinations({*target.labels}, set()))

    @cache
    def bound(*modes: Modes) -> int:
        free, fixed = ({target.labels[k] for k in own} for own in modes)
        return min(entries, paths(free, fixed), combinations(free, fixed))

    return entries, _Table(bound)


def _keys(ref: Ref) -> tuple[str, ...]:
    return ref.labels[: ref.keys]
