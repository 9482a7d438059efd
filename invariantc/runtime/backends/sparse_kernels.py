"""Running the kernels of sparse programs, with NumPy and ``scipy.sparse``."""

from collections.abc import Sequence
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
from invariantc.compiler.ir.schedule import Compute, Ref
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
from invariantc.errors import MemoryLimitError
from invariantc.runtime.backends.table import Frame, Kernel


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


def _make_room(step: Compute, operands: Sequence[Any], frame: Frame, entries: int) -> None:
    assert isinstance(step.kernel, SparseKernel)
    counts = [each.pattern.count if isinstance(each, Table) else 0 for each in operands]
    if (needed := bytes_for(step, entries, counts, frame.held_bytes())) > step.kernel.limit:
        raise MemoryLimitError(step.kernel.limit, needed)


def _dense(kernel: NestedDense, step: Compute, operands: Sequence[Any], frame: Frame) -> Any:
    [value] = frame.run_nested(kernel.schedule, [operands[k] for k in kernel.positions])
    [(made, order)] = kernel.schedule.results
    return value.transpose([order.index(label) for label in made.labels])


def _diagonal(kernel: Diagonal, step: Compute, operands: Sequence[Table], frame: Frame) -> Table:
    _make_room(step, operands, frame, (table := operands[0]).pattern.count)
    chosen, diagonal = diagonal_of(table.pattern, step.operands[0].labels, step.target.labels)
    return Table(diagonal, table.values[chosen])


def _form(kernel: Densify, step: Compute, operands: Sequence[Table], frame: Frame) -> Floats:
    _make_room(step, operands, frame, (table := operands[0]).pattern.count)
    array = np.zeros(step.target.shape)
    axes = [step.target.labels.index(label) for label in step.operands[0].labels]
    array.transpose(axes)[table.pattern.columns] = table.values
    return array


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


def _merge(kernel: Merge, step: Compute, tables: Sequence[Table], frame: Frame) -> SparseTensor:
    target, refs, weights = step.target, step.operands, kernel.coefficients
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


def _join(kernel: Join, step: Compute, tables: Sequence[Table], frame: Frame) -> Table:
    matching = _Matching(target := step.target, step.operands, [t.pattern for t in tables])
    _make_room(step, tables, frame, matching.entries())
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

    def __init__(self, step: Compute, operands: Sequence[Any], frame: Frame, width: int) -> None:
        pattern, ref, target = operands[0].pattern, step.operands[0], step.target
        _make_room(step, operands, frame, pattern.count)
        self._pattern, self._ref, self._target, self._width = pattern, ref, target, width
        self.count = pattern.count
        modes = _modes(ref, _keys(target))
        self.groups = pattern.grouped(modes) if 0 < target.keys < ref.keys else None
        self._chunking = (modes, width) if self.groups else None
        self.is_total = not target.keys
        self.result = self.groups.pattern if self.groups else pattern
        if target.keys == ref.keys:
            self.result = pattern.transposed(modes)

    def value(self, sums: Floats) -> Table | Floats:
        """The step's value, from a row for each group of entries."""
        if self.is_total:
            return sums.reshape(self._target.shape)
        return Table(self.result, sums.reshape(len(sums), *self._target.shape[self._target.keys :]))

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
        array = np.ascontiguousarray(
            array.transpose(*axes, *(k for k in range(array.ndim) if k not in axes))
        )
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
            return self.groups.in_chunks(found, self._width) if self.groups else found

        return _Read(array, pattern.keep(("places", matched, modes, self._chunking), places, other))


def _gather(kernel: Gather, step: Compute, operands: Sequence[Any], frame: Frame) -> Any:
    reader = _Reader(step, operands, frame, 1)
    return reader.value(_segment_sums(reader, list(map(reader.of, step.operands, operands))))


def _segment_sums(reader: _Reader, reads: list[_Read]) -> Floats:
    count = reader.count
    wide = [read for read in reads if read.array.ndim > read.is_fixed]
    reads = reads[: len(reads) - len(wide)]
    weights = reads[0].at(0, count)
    for read in reads[1:]:
        weights = weights * read.at(0, count)
    if reader.groups:
        starts = reader.groups.starts
    else:
        starts = np.array([0, count]) if reader.is_total else np.arange(count + 1)
    if not wide:
        if reader.is_total:
            return np.array([weights.sum()])
        return np.add.reduceat(weights, starts[:-1]) if reader.groups and count else weights

    matrices, rows = [], []
    for array, places, is_fixed in wide:
        array = array if is_fixed else array[np.newaxis]
        matrices.append(matrix := array.reshape(len(array), prod(array.shape[1:])))
        if places is None:
            places = np.arange(count) if is_fixed else np.zeros(count, np.int32)
        if not len(matrix):
            return np.zeros((len(starts) - 1, matrix.shape[1]))
        if places.min(initial=0) == ABSENT:
            weights, places = np.where(places == ABSENT, 0.0, weights), np.maximum(places, 0)
        rows.append(places)
    if len(wide) == 1:
        return np.asarray(_csr(weights, rows[0], starts, len(matrices[0])) @ matrices[0])
    from invariantc.runtime.backends.hadamard import hadamard_sums

    return hadamard_sums(weights, starts, _of_one_type(matrices), _of_one_type(rows))


def _of_one_type(arrays: Sequence[Any]) -> tuple[Any, ...]:
    """As Numba needs them in a tuple. To it, a read-only array has another type."""
    kind = np.result_type(*arrays)
    return tuple(np.require(each, kind, ["C", "A", "W"]) for each in arrays)


def _sweep(kernel: BlockedGather, step: Compute, operands: Sequence[Any], frame: Frame) -> Any:
    reader = _Reader(step, operands, frame, kernel.width)
    reads = [reader.of(step.operands[k], operands[k]) for k in kernel.positions]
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
        [part] = frame.run_nested(kernel.schedule, [block(read, first) for read in reads])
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
    return reader.value(result)


SPARSE_KERNELS: dict[type, Kernel] = {
    NestedDense: _dense,
    Diagonal: _diagonal,
    Densify: _form,
    Gather: _gather,
    Join: _join,
    Merge: _merge,
    BlockedGather: _sweep,
}
