"""Running the steps of a schedule with the kernels of a back end."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from copy import copy
from math import prod
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Source
from invariantc.arrays.system.memory import reuse_freed_blocks
from invariantc.arrays.system.threads import Team
from invariantc.compiler.ir.schedule import Add, Compute, Free, Loop, Ref, Schedule, Step, Zeros
from invariantc.runtime.backends.numpy_kernels import NUMPY
from invariantc.runtime.backends.single import widened
from invariantc.runtime.backends.sparse_kernels import held_bytes
from invariantc.runtime.backends.table import Backend, transposed

Tick = Callable[[float], None]
"""Is told the flops of each step once it is done, from any thread."""

reuse_freed_blocks()


def run(
    schedule: Schedule,
    operands: Sequence[Any],
    threads: int = 1,
    tick: Tick | None = None,
    batch: int | None = None,
    backend: Backend = NUMPY,
) -> list[Floats]:
    """The results of ``schedule``. All state is local, so calls may overlap.

    With ``batch``, operands and results have a first axis of that length, or of length 1 if they
    are the same throughout.
    """
    values = execute(schedule.steps, dict(enumerate(operands)), threads, tick, batch, backend)
    for ref, _ in schedule.results if backend.dtype is not np.float32 else ():
        values[ref.value] = widened(values[ref.value])
    return [arranged(values[ref.value], ref, order) for ref, order in schedule.results]


def execute(
    steps: Sequence[Step],
    values: Mapping[int, Any],
    threads: int = 1,
    tick: Tick | None = None,
    batch: int | None = None,
    backend: Backend = NUMPY,
) -> dict[int, Any]:
    """The values that are left after ``steps``."""
    with Team(threads) as team, np.errstate(all="ignore"):  # the caller looks at the results
        state = State(dict(values), team, tick, batch, backend)
        state.run(steps)
    return state.values


def arranged(value: Any, ref: Ref, order: Sequence[str]) -> Any:
    """A view with the labelled axes in this order. A sparse result is made in that order."""
    if ref.keys or ref.labels == order or not ref.labels:
        return value
    lead = value.ndim - len(ref.labels)
    return transposed(value, [*range(lead), *(lead + ref.labels.index(k) for k in order)])


class State:
    """The values and the current blocks of one run."""

    def __init__(
        self,
        values: dict[int, Any],
        team: Team | None = None,
        tick: Tick | None = None,
        batch: int | None = None,
        backend: Backend = NUMPY,
    ) -> None:
        self.values = values
        self.blocks: dict[int, slice] = {}
        self._team, self._tick, self._backend = team or Team(1), tick, backend
        self._batch = () if batch is None else (batch,)
        self.lead, self.dtype = len(self._batch), backend.dtype
        self._given = set(values)

    def run(self, steps: Sequence[Step]) -> None:
        if self._team.is_dismissed:
            raise CancelledError
        for step in steps:
            match step:
                case Compute():
                    self._compute(step)
                case Free():
                    for value in step.values:
                        del self.values[value]
                case Add():
                    self._add(step)
                case Zeros():
                    make = self._backend.empty if step.is_overwritten else self._backend.zeros
                    shape = self._batch + step.target.shape
                    self.values[step.target.value] = make(shape, dtype=self.dtype)
                case Loop() if step.sharing and self._team.size > 1:
                    self._share_out(step, step.sharing.shares, step.sharing.private)
                case Loop():
                    after = step.block.after
                    first = 0 if after is None else self.blocks[after].stop
                    self._loop(step, range(first, step.size, step.block.width))
                case _:
                    raise NotImplementedError(f"the interpreter has no step {type(step).__name__}.")

    def _loop(self, loop: Loop, starts: Sequence[int]) -> None:
        for start in starts:
            self.blocks[loop.block.loop] = slice(start, min(start + loop.block.width, loop.size))
            self.run(loop.body)

    def _share_out(self, loop: Loop, shares: int, private: Ref | None) -> None:
        def work(share: int) -> Floats | None:
            state = copy(self)
            state.values, state.blocks = dict(self.values), {}
            # Assigned forwards and then backwards, the rows of a triangle make even shares.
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
        if ref.keys or not (ref.blocks or isinstance(value, Source)):
            return value
        blocks = ref.blocks or (None,) * len(ref.shape)
        cuts = [self.blocks[b.loop] if b else slice(0, size) for b, size in zip(blocks, ref.shape)]
        return value[(slice(None),) * self.lead + tuple(cuts)]

    def block(self, target: Ref) -> Any:
        return self._read(target) if target.blocks else None

    def _compute(self, step: Compute) -> None:
        kernel = self._backend.kernels.get(type(step.kernel))
        if kernel is None:
            name = type(step.kernel).__name__
            raise NotImplementedError(f"the {self._backend.name} back end has no kernel {name}.")
        operands = [self._read(ref) for ref in step.operands]
        value = kernel(step.kernel, step, operands, self)
        if not step.target.blocks:
            self.values[step.target.value] = value
        if self._tick:
            self._tick(step.kernel.flops * self._part_done(step, operands))

    def _part_done(self, step: Compute, operands: Sequence[Any]) -> float:
        """Of the step's flops, which were counted for blocks of full width."""
        parts = {
            label: size / widest
            for ref, array in zip(step.operands, operands)
            if not ref.keys
            for label, size, widest in zip(ref.labels, array.shape[self.lead :], ref.extents)
        }
        return prod(parts.values(), start=1.0)

    def held_bytes(self) -> int:
        return sum(held_bytes(v) for number, v in self.values.items() if number not in self._given)

    def run_nested(self, schedule: Schedule, operands: Sequence[Any]) -> list[Any]:
        return run(schedule, operands, backend=self._backend)

    def _add(self, step: Add) -> None:
        target, labels = self._read(step.target), list(dict.fromkeys(step.target.labels))
        if len(labels) < len(step.target.labels):
            target = self._backend.diagonal(target, step.target.labels)
        source = self._addend(step.source, labels) if step.source else 1
        self._backend.add(target, source, step.coefficient, bool(step.source and step.is_first))

    def _addend(self, ref: Ref, labels: Sequence[str]) -> Any:
        """A view that broadcasts against an array with these axes."""
        own = ref.labels
        source = arranged(self._read(ref), ref, [label for label in labels if label in own])
        if len(own) < len(labels):
            source = source[(..., *(slice(None) if label in own else None for label in labels))]
        return source.conj() if ref.is_conjugate else source
