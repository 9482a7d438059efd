"""Running a schedule with NumPy."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from invariantc.compiler.kernels import Einsum, Matmul, Side
from invariantc.compiler.schedule import Add, Compute, Free, Loop, Ref, Schedule, Step, Zeros
from invariantc.runtime.arrays import Floats, Source, as_native


def run(schedule: Schedule, operands: Sequence[Source]) -> list[Floats]:
    """The results of ``schedule``. All state is local, so calls may overlap."""
    state = _State(operands)
    with np.errstate(all="ignore"):  # the caller looks at the results, and names the cause
        state.run(schedule.steps)
    return [
        state.values[ref.value].transpose([ref.labels.index(label) for label in order])
        for ref, order in schedule.results
    ]


class _State:
    def __init__(self, operands: Sequence[Source]) -> None:
        self.values: dict[int, Any] = dict(enumerate(operands))
        self.blocks: dict[int, slice] = {}

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            match step:
                case Compute():
                    self.values[step.target.value] = self._compute(step)
                case Free():
                    for value in step.values:
                        del self.values[value]
                case Add():
                    self._add(step)
                case Zeros():
                    self.values[step.target.value] = np.zeros(step.target.shape)
                case Loop(_, size, (loop, width), mirror, body):
                    first = 0 if mirror is None else self.blocks[mirror].start
                    for start in range(first, size, width):
                        self.blocks[loop] = slice(start, min(start + width, size))
                        self.run(body)

    def _read(self, ref: Ref) -> Any:
        value = self.values[ref.value]
        if not ref.blocks and isinstance(value, np.ndarray):
            return value
        blocks = ref.blocks or (None,) * len(ref.shape)
        return value[
            tuple(
                self.blocks[block.loop] if block else slice(0, size)
                for block, size in zip(blocks, ref.shape)
            )
        ]

    def _compute(self, step: Compute) -> Floats:
        arrays = [self._read(operand) for operand in step.operands]
        kernel = step.kernel
        if not isinstance(kernel, Einsum | Matmul):
            return as_native(arrays[0])
        extents: dict[str, int] = {}
        for operand, array in zip(step.operands, arrays):
            extents.update(zip(operand.labels, array.shape))
        # Later steps were planned for contiguous values, which NumPy does not otherwise promise.
        result = np.empty([extents[label] for label in kernel.labels])
        if isinstance(kernel, Einsum):
            np.einsum(kernel.subscripts, *arrays, out=result)
        else:
            _multiply(kernel, arrays[0], arrays[1], result)
        return result

    def _add(self, step: Add) -> None:
        target, labels = self._read(step.target), list(dict.fromkeys(step.target.labels))
        if len(labels) < target.ndim:
            axes = [labels.index(label) for label in step.target.labels]
            target = np.einsum(target, axes, list(range(len(labels))))  # a view of the diagonal
        weight = step.coefficient
        for outer, inner in step.mirrors:
            weight *= 1 if self.blocks[outer] == self.blocks[inner] else 2
        if step.source is None:
            target += weight
            return
        source, own = self._read(step.source), step.source.labels
        if labels:
            source = source.transpose([own.index(label) for label in labels if label in own])
            source = source[tuple(slice(None) if label in own else None for label in labels)]
        target += source if weight == 1 else weight * source


def _matrices(array: Floats, side: Side) -> Floats:
    """The operand with axes (batch..., free, summed)."""
    moved = array.transpose([axis for group in side.groups for axis in group])
    if side.copy:
        moved = np.ascontiguousarray(moved)
    stack = moved.reshape([prod([array.shape[axis] for axis in group]) for group in side.groups])
    return stack.mT if side.flipped else stack


def _multiply(kernel: Matmul, left: Floats, right: Floats, result: Floats) -> None:
    rows = _matrices(left, kernel.left)
    # NumPy calls the symmetric BLAS routine when it is given an array and its own transpose.
    columns = (rows if kernel.symmetric else _matrices(right, kernel.right)).mT
    shape = [*map(max, rows.shape[:-2], columns.shape[:-2]), rows.shape[-2], columns.shape[-1]]
    out = result.reshape(shape[kernel.summed :])
    if kernel.summed:
        np.matmul(rows, columns).sum(axis=tuple(range(kernel.summed)), out=out)
    else:
        np.matmul(rows, columns, out=out)
