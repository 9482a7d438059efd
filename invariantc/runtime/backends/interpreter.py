"""Running steps with NumPy."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from copy import copy
from typing import Any

import numpy as np
from autoray import do  # type: ignore[import-untyped]

from invariantc.arrays import Floats, Source
from invariantc.arrays.conversion import as_native
from invariantc.arrays.system.threads import Team
from invariantc.compiler.ir.kernels import Copy, Einsum, Matmul
from invariantc.compiler.ir.schedule import Add, Compute, Free, Loop, Ref, Schedule, Step, Zeros
from invariantc.compiler.ir.sparse_kernels import SparseKernel
from invariantc.runtime.backends import sparse_steps
from invariantc.runtime.backends.products import multiply

Tick = Callable[[float], None]
"""Is told the flops of each step once it is done, from any thread."""


def run(
    schedule: Schedule,
    operands: Sequence[Source],
    threads: int = 1,
    tick: Tick | None = None,
    batch: int | None = None,
) -> list[Floats]:
    """The results of ``schedule``. All state is local, so calls may overlap.

    With ``batch``, operands and results have a first axis of that length, or of length 1 if they
    are the same throughout.
    """
    values = execute(schedule.steps, dict(enumerate(operands)), threads, tick, batch)
    return [arranged(values[ref.value], ref, order) for ref, order in schedule.results]


def execute(
    steps: Sequence[Step],
    values: Mapping[int, Source],
    threads: int = 1,
    tick: Tick | None = None,
    batch: int | None = None,
) -> dict[int, Any]:
    """The values that are left after ``steps``."""
    with Team(threads) as team, np.errstate(all="ignore"):  # the caller looks at the results
        state = State(values, team, tick, batch)
        state.run(steps)
    return state.values


def arranged(value: Any, ref: Ref, order: Sequence[str]) -> Any:
    """A view with the labelled axes in this order. A sparse result is made in that order."""
    if ref.keys or not ref.labels:
        return value
    lead = value.ndim - len(ref.labels)
    return do("transpose", value, [*range(lead), *(lead + ref.labels.index(k) for k in order)])


class State:
    """The values and the current blocks of one run."""

    def __init__(
        self, values: Mapping[int, Source], team: Team, tick: Tick | None, batch: int | None
    ) -> None:
        self.values: dict[int, Any] = dict(values)
        self.blocks: dict[int, slice] = {}
        self._team, self._tick = team, tick
        self._batch = () if batch is None else (batch,)
        self._lead = len(self._batch)
        self._given = values

    def run(self, steps: Sequence[Step]) -> None:
        if self._team.is_dismissed:
            raise CancelledError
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
                    self.values[step.target.value] = self._zeros(self._batch + step.target.shape)
                case Loop() if step.sharing and self._team.size > 1:
                    self._share_out(step, step.sharing.shares, step.sharing.private)
                case Loop():
                    after = step.block.after
                    first = 0 if after is None else self.blocks[after].stop
                    self._loop(step, range(first, step.size, step.block.width))

    def _zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape)

    def _loop(self, loop: Loop, starts: Sequence[int]) -> None:
        for start in starts:
            self.blocks[loop.block.loop] = slice(start, min(start + loop.block.width, loop.size))
            self.run(loop.body)

    def _share_out(self, loop: Loop, shares: int, private: Ref | None) -> None:
        def work(share: int) -> Floats | None:
            state = copy(self)
            state.values, state.blocks = dict(self.values), {}
            # Dealt forwards and then backwards, the rows of a triangle make even shares.
            starts = range(0, loop.size, loop.block.width)
            own = [*starts[share :: 2 * shares], *starts[2 * shares - 1 - share :: 2 * shares]]
            with np.errstate(all="ignore"):
                state.run([Zeros(private)] if private else [])
                state._loop(loop, own)
            return state.values[private.value] if private else None

        for part in self._team.map(work, range(shares)):
            if private:
                self.values[private.value] += part
            del part

    def _read(self, ref: Ref) -> Any:
        value = self.values[ref.value]
        if not ref.blocks and isinstance(value, np.ndarray):
            return value
        blocks = ref.blocks or (None,) * len(ref.shape)
        cuts = [self.blocks[b.loop] if b else slice(0, size) for b, size in zip(blocks, ref.shape)]
        return value[(slice(None),) * self._lead + tuple(cuts)]

    def _compute(self, step: Compute) -> Any:
        kernel, lead = step.kernel, self._lead
        if isinstance(kernel, SparseKernel):
            return self._compute_sparse(step)
        arrays = [self._read(operand) for operand in step.operands]
        if isinstance(kernel, Copy):
            return as_native(arrays[0].transpose([*range(lead), *(lead + k for k in kernel.axes)]))
        extents: dict[str, int] = {}
        for operand, array in zip(step.operands, arrays):
            extents.update(zip(operand.labels, array.shape[lead:]))
        batch = [max(map(len, arrays))] if lead else []
        # Later steps were planned for contiguous values, which NumPy does not otherwise promise.
        result = np.empty(batch + [extents[label] for label in kernel.labels])
        if isinstance(kernel, Einsum):
            np.einsum(kernel.subscripts, *arrays, out=result)
        elif isinstance(kernel, Matmul):
            multiply(kernel, arrays[0], arrays[1], result, lead)
        if self._tick:
            widest = {k: e for ref in step.operands for k, e in zip(ref.labels, ref.extents)}
            self._tick(kernel.flops * np.prod([extents[k] / widest[k] for k in widest]))
        return result

    def _compute_sparse(self, step: Compute) -> Any:
        made = (value for number, value in self.values.items() if number not in self._given)
        operands = [self.values[ref.value] for ref in step.operands]
        value = sparse_steps.compute(step, operands, sum(map(sparse_steps.held_bytes, made)), run)
        if self._tick:
            self._tick(step.kernel.flops)
        return value

    def _add(self, step: Add) -> None:
        target, labels = self._read(step.target), list(dict.fromkeys(step.target.labels))
        if len(labels) < len(step.target.labels):
            axes = [labels.index(label) for label in step.target.labels]
            target = np.einsum(target, [..., *axes], [..., *range(len(labels))])  # a view
        if step.source is None:
            target += step.coefficient
            return
        source = self._addend(step.source, labels)
        if step.is_first:
            np.multiply(source, step.coefficient, out=target)
        else:
            target += source if step.coefficient == 1 else step.coefficient * source

    def _addend(self, ref: Ref, labels: Sequence[str]) -> Any:
        """A view that broadcasts against an array with these axes."""
        own = ref.labels
        source = arranged(self._read(ref), ref, [label for label in labels if label in own])
        if len(own) < len(labels):
            source = source[(..., *(slice(None) if label in own else None for label in labels))]
        return source
