"""Running the kernels of sparse programs, with NumPy and ``scipy.sparse``."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from invariantc.arrays import Floats, SparseTensor
from invariantc.arrays.patterns import (
    ABSENT,
    Groups,
    Integers,
    Modes,
    Pattern,
    flat_places,
    index_type,
)
from invariantc.arrays.sparse import Table, summed, taken
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.schedule import Compute, Ref, Schedule
from invariantc.compiler.ir.sparse_kernels import (
    SORT_WORDS,
    Dense,
    Diagonal,
    Form,
    Gather,
    Join,
    Merge,
    SparseKernel,
    Sweep,
)
from invariantc.errors import MemoryLimitError

Run = Callable[[Schedule, Sequence[Floats]], list[Floats]]
"""Runs a dense schedule."""


def held_bytes(value: object) -> int:
    """The memory of an array or a table."""
    if isinstance(value, Table):
        return value.values.nbytes + sum(column.nbytes for column in value.pattern.columns)
    return value.nbytes if isinstance(value, np.ndarray) else 0


def bytes_for(step: Compute, entries: int, counts: Sequence[int], held: int) -> int:
    """The limit that a step needs if it meets more entries than were planned, or else 0.

    It makes or goes through ``entries``, and its operands have ``counts``, which is 0 for an array.
    """
    kernel, refs = step.kernel, step.operands
    assert isinstance(kernel, SparseKernel)
    surplus = [max(count - ref.entries, 0) for count, ref in zip(counts, refs)]
    if isinstance(kernel, Join):
        matched = 2 * sum(surplus)
    else:
        matched = sum(more for more, ref in zip(surplus, refs) if ref != refs[0])
    more = kernel.per_entry * (entries - kernel.planned) + SORT_WORDS * matched
    return held + ENTRY_BYTES * (kernel.scratch + step.target.size + more) if more > 0 else 0


def compute(step: Compute, operands: Sequence[Any], held: int, run: Run) -> Any:
    """The value of a step, while other values take ``held`` bytes."""
    kernel, target, refs = step.kernel, step.target, step.operands
    assert isinstance(kernel, SparseKernel)

    def make_room(entries: int) -> None:
        counts = [each.pattern.count if isinstance(each, Table) else 0 for each in operands]
        if (needed := bytes_for(step, entries, counts, held)) > kernel.limit:
            raise MemoryLimitError(kernel.limit, needed)

    if isinstance(kernel, Dense):
        [value] = run(kernel.schedule, [operands[k] for k in kernel.positions])
        [(made, order)] = kernel.schedule.results
        return value.transpose([order.index(label) for label in made.labels])
    if isinstance(kernel, Join):
        return _join(target, refs, operands, make_room)
    if isinstance(kernel, Merge):
        return _merge(target, refs, operands, kernel.coefficients)
    table = operands[0]
    make_room(table.pattern.count)
    if isinstance(kernel, Diagonal):
        chosen, diagonal = diagonal_of(table.pattern, refs[0].labels, target.labels)
        return Table(diagonal, table.values[chosen])
    if isinstance(kernel, Form):
        array = np.zeros(target.shape)
        axes = [target.labels.index(label) for label in refs[0].labels]
        array.transpose(axes)[table.pattern.columns] = table.values
        return array
    reader = _Reader(
        table.pattern, refs[0], target, kernel.width if isinstance(kernel, Sweep) else 1
    )
    if isinstance(kernel, Gather):
        values = _gather(reader, list(map(reader.of, refs, operands)))
    else:
        assert isinstance(kernel, Sweep)
        values = _sweep(
            reader, [reader.of(refs[k], operands[k]) for k in kernel.positions], kernel, run
        )
    if not target.keys:
        return values.reshape(target.shape)
    return Table(reader.result, values.reshape(len(values), *target.shape[target.keys :]))


def _keys(ref: Ref) -> tuple[str, ...]:
    return ref.labels[: ref.keys]


def _modes(ref: Ref, labels: Sequence[str]) -> Modes:
    return tuple(map(ref.labels.index, labels))


def _csr(values: Floats, columns: Integers, starts: Integers, width: int) -> Any:
    from scipy.sparse import csr_array  # which dense programs need not load

    kind = index_type(max(width, len(values), len(starts)))
    indices = columns.astype(kind, copy=False), starts.astype(kind, copy=False)
    return csr_array((values, *indices), shape=(len(starts) - 1, width))


def diagonal_of(
    pattern: Pattern, labels: Sequence[str], kept: Sequence[str]
) -> tuple[Integers, Pattern]:
    """The entries that agree where a label is repeated, and their pattern along ``kept``."""
    firsts, modes = tuple(map(labels.index, labels)), tuple(map(labels.index, kept))

    def select() -> tuple[Integers, Pattern]:
        agree = [column == pattern.columns[k] for column, k in zip(pattern.columns, firsts)]
        chosen = np.flatnonzero(np.all(agree, axis=0))
        return chosen, pattern.along(modes, chosen)

    return pattern.keep(("diagonal", firsts, modes), select)


def _merge(
    target: Ref, refs: Sequence[Ref], tables: Sequence[Table], weights: Sequence[float]
) -> SparseTensor:
    patterns = [t.pattern.transposed(_modes(ref, target.labels)) for ref, t in zip(refs, tables)]
    parts = [Table(p, weight * t.values) for p, weight, t in zip(patterns, weights, tables)]
    first = patterns[0]
    if not all(p is first or all(map(np.array_equal, p.columns, first.columns)) for p in patterns):
        return summed(parts)
    for part in parts[1:]:
        np.add(parts[0].values, part.values, out=parts[0].values)
    return SparseTensor.on(first, parts[0].values)


class _Matching:
    """Rows, columns and the fibres between them are numbered by those that occur."""

    def __init__(self, target: Ref, refs: Sequence[Ref], patterns: Sequence[Pattern]) -> None:
        shared = [label for label in _keys(refs[0]) if label in _keys(refs[1])]
        left, right = (p.grouped(_modes(ref, shared)) for ref, p in zip(refs, patterns))
        self.kept = [[label for label in _keys(ref) if label in target.labels] for ref in refs]
        self.rows, self.columns = (
            p.grouped(_modes(ref, own)) for ref, p, own in zip(refs, patterns, self.kept)
        )
        self.right, self.fibres = right, left.numbers[self.rows.order]
        if left is not right:
            every = tuple(range(len(shared)))
            found = left.pattern.keep("find", lambda: _found(left, right, every), right.pattern)
            self.fibres = found[self.fibres]
            self.fibres[self.fibres == ABSENT] = right.count  # an empty row of the second matrix
        self.starts = np.append(right.starts, right.starts[-1])

    def entries(self) -> int:
        """The most that the product can have."""
        if not self.rows.count:
            return 0
        matches = np.diff(self.starts)[self.fibres]
        pairs = np.add.reduceat(matches, self.rows.starts[:-1], dtype=np.int64)
        return int(np.minimum(pairs, self.columns.count).sum())


def join_entries(target: Ref, refs: Sequence[Ref], patterns: Sequence[Pattern]) -> int:
    """The entries that a join of tables on these patterns makes room for."""
    return _Matching(target, refs, patterns).entries()


def _join(
    target: Ref, refs: Sequence[Ref], tables: Sequence[Table], make_room: Callable[[int], None]
) -> Table:
    matching = _Matching(target, refs, [table.pattern for table in tables])
    make_room(matching.entries())
    rows, columns, right, kept = matching.rows, matching.columns, matching.right, matching.kept
    first = _csr(tables[0].values[rows.order], matching.fibres, rows.starts, right.count + 1)
    second = _csr(
        tables[1].values[right.order], columns.numbers[right.order], matching.starts, columns.count
    )
    product = first @ second
    coordinates = [
        np.repeat(rows.pattern.columns[kept[0].index(label)], np.diff(product.indptr))
        if label in kept[0]
        else columns.pattern.columns[kept[1].index(label)][product.indices]
        for label in target.labels
    ]
    return Table(Pattern(coordinates, target.shape, product.nnz), product.data[: product.nnz])


def _found(left: Groups, right: Groups, modes: Modes) -> Integers:
    if not modes:
        return np.full(left.count, right.count - 1)
    return left.pattern.find(modes, right.pattern)


class _Read(NamedTuple):
    """An operand whose first axis runs over places, and the place of each entry in turn.

    Without ``places`` that is the entry's own number. Unless ``is_fixed``, there is no such axis.
    """

    array: Floats
    places: Integers | None
    is_fixed: bool = True

    def at(self, start: int, stop: int) -> Floats:
        if not self.is_fixed:
            return self.array
        if self.places is None:
            return self.array[start:stop]
        return taken(self.array, self.places[start:stop])


class _Reader:
    """Reads operands at the entries of a pattern, in the order in which they are to be summed."""

    def __init__(self, pattern: Pattern, ref: Ref, target: Ref, width: int) -> None:
        self._pattern, self._ref, self._width = pattern, ref, width
        self.count = pattern.count
        modes = _modes(ref, _keys(target))
        self.groups = pattern.grouped(modes) if 0 < target.keys < ref.keys else None
        self._dealing = (modes, width) if self.groups else None
        self.is_total = not target.keys
        self.result = self.groups.pattern if self.groups else pattern
        if target.keys == ref.keys:
            self.result = pattern.transposed(modes)

    def of(self, ref: Ref, operand: Table | Floats) -> _Read:
        """The operand, with the axes that the entries fix made one, and the others as they were."""
        keys, pattern = _keys(self._ref), self._pattern
        other, array = (
            (operand.pattern, operand.values) if isinstance(operand, Table) else (None, operand)
        )
        lead = int(other is not None)
        fixed = {lead + k: label for k, label in enumerate(ref.labels[ref.keys :]) if label in keys}
        if not lead and not fixed:
            return _Read(array, None, False)
        matched, modes = _modes(self._ref, _keys(ref)), _modes(self._ref, list(fixed.values()))
        axes = [*range(lead), *fixed]
        sizes = [array.shape[axis] for axis in axes]
        array = np.ascontiguousarray(np.moveaxis(array, axes, range(len(axes))))
        array = array.reshape(prod(sizes), *array.shape[len(axes) :])

        def places() -> Integers | None:
            found = None
            if other and not (other is pattern and matched == tuple(range(len(keys)))):
                found = pattern.find(matched, other)
            if modes:
                columns = [pattern.columns[mode] for mode in modes]
                rows = [np.arange(pattern.count) if found is None else found] * lead
                flat = flat_places(rows + columns, sizes, pattern.count)
                found = np.maximum(flat, ABSENT, out=flat)
            return self.groups.dealt(found, self._width) if self.groups else found

        return _Read(array, pattern.keep(("places", matched, modes, self._dealing), places, other))


def _gather(reader: _Reader, reads: list[_Read]) -> Floats:
    count = reader.count
    wide = reads.pop() if reads[-1].array.ndim > reads[-1].is_fixed else None
    weights = reads[0].at(0, count)
    for read in reads[1:]:
        weights = weights * read.at(0, count)
    if reader.groups:
        starts = reader.groups.starts
    else:
        starts = np.array([0, count]) if reader.is_total else np.arange(count + 1)
    if wide is None:
        if reader.is_total:
            return np.array([weights.sum()])
        return np.add.reduceat(weights, starts[:-1]) if reader.groups and count else weights

    array = wide.array if wide.is_fixed else wide.array[np.newaxis]
    matrix = array.reshape(len(array), prod(array.shape[1:]))
    places = wide.places
    if places is None:
        places = np.arange(count) if wide.is_fixed else np.zeros(count, np.int32)
    if not len(matrix):
        return np.zeros((len(starts) - 1, matrix.shape[1]))
    if places.min(initial=0) == ABSENT:
        weights, places = np.where(places == ABSENT, 0.0, weights), np.maximum(places, 0)
    return np.asarray(_csr(weights, places, starts, len(matrix)) @ matrix)


def _sweep(reader: _Reader, reads: Sequence[_Read], kernel: Sweep, run: Run) -> Floats:
    width, chunks, groups = kernel.width, kernel.chunks, reader.groups
    lead = tuple(size for size in (chunks, width) if size > 1)
    starts = groups.chunk_starts(width) if groups else None
    total = -(-reader.count // width) if starts is None else int(starts[-1])
    [(made, _)] = kernel.schedule.results
    result = np.zeros((1 if reader.is_total else reader.result.count, made.size // chunks))

    def block(read: _Read, first: int) -> Floats:
        array = read.at(first * width, (first + chunks) * width)
        if not read.is_fixed:
            return array
        if missing := chunks * width - len(array):
            array = np.concatenate([array, np.zeros((missing, *array.shape[1:]))])
        return array.reshape(lead + array.shape[1:])

    for first in range(0, total, chunks):
        length = min(chunks, total - first)
        [part] = run(kernel.schedule, [block(read, first) for read in reads])
        part = part.reshape(chunks, -1)[:length]
        if reader.is_total:
            result += part
        elif starts is None:
            result[first : first + length] = part
        else:
            low, high = np.searchsorted(starts, [first, first + length - 1], side="right")
            bounds = (starts[low - 1 : high + 1] - first).clip(0, length)
            result[low - 1 : high] += (
                _csr(np.ones(length), np.arange(length), bounds, length) @ part
            )
    return result
