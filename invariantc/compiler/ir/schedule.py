"""The schedule: kernel steps, loops over blocks and frees, with what they cost.

Values are numbered. The operands come first, and every other value is made by one step. Only
one that starts as zeros changes afterwards, as terms are added to it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.kernels import Kernel, View, buffer_entries


class Block(NamedTuple):
    """The current block of a loop, which has at most ``width`` positions.

    If ``after`` is a loop, this one starts where that one's block ends.
    """

    loop: int
    width: int
    after: int | None = None


class Ref(NamedTuple):
    """A value with a label on each axis. An axis with a block is read only within it.

    A sparse value stores about ``entries`` coordinates over its first ``keys`` axes. A complex
    one may be read as its conjugate.
    """

    value: int
    labels: tuple[str, ...]
    shape: tuple[int, ...]
    blocks: tuple[Block | None, ...] = ()
    keys: int = 0
    entries: int = 0
    is_conjugate: bool = False

    @property
    def extents(self) -> tuple[int, ...]:
        """The shape of what is read."""
        if not self.blocks:
            return self.shape
        return tuple([b.width if b else size for b, size in zip(self.blocks, self.shape)])

    @property
    def view(self) -> View:
        """The layout of what is read. Values themselves are always contiguous."""
        strides = tuple([prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))])
        footprint = self.shape
        if any(block and block.after for block in self.blocks):  # a triangular loop rereads
            pairs = zip(self.blocks, self.shape)
            footprint = tuple([b.width if b and not b.after else size for b, size in pairs])
        return View(self.labels, self.extents, strides, prod(footprint))

    @property
    def size(self) -> int:
        """The number of entries that are read, a sparse value's coordinates included."""
        if self.keys:
            return self.entries * (prod(self.shape[self.keys :]) + self.keys)
        return prod(self.extents)

    def conjugated(self, when: bool = True) -> Ref:
        """Its conjugate, or itself."""
        return self._replace(is_conjugate=not self.is_conjugate) if when else self

    def relabelled(self, names: Mapping[str, str]) -> Ref:
        """The same value under other labels."""
        return self._replace(labels=tuple([names[label] for label in self.labels]))


class Repeats(NamedTuple):
    """How often a step runs: ``calls`` times, with the work of ``full`` full-size blocks."""

    calls: float = 1
    full: float = 1


@dataclass(frozen=True)
class Compute:
    """``target = kernel(operands)``. A target with blocks is part of a total, written in place."""

    target: Ref
    kernel: Kernel
    operands: tuple[Ref, ...]
    repeats: Repeats = Repeats()  # noqa: RUF009


@dataclass(frozen=True)
class Zeros:
    """``target = 0``. If it ``is_overwritten`` whole before it is read, any entries will do."""

    target: Ref
    is_overwritten: bool = False


@dataclass(frozen=True)
class Add:
    """``target += coefficient * source``, matched by label; no source means 1.

    If ``is_first``, the target is still zero, and need not be read.
    """

    target: Ref
    source: Ref | None
    coefficient: float = 1.0
    repeats: Repeats = Repeats()  # noqa: RUF009
    is_first: bool = False


class Sharing(NamedTuple):
    """The parallel execution of an outermost loop, as ``shares`` tasks that split its blocks.

    Unless the tasks write to disjoint entries, each accumulates into its own copy of ``private``.
    """

    shares: int
    private: Ref | None
    seconds: float


@dataclass(frozen=True)
class Loop:
    """Run ``body`` on each block of a range."""

    size: int
    block: Block
    body: tuple[Step, ...]
    sharing: Sharing | None = None


@dataclass(frozen=True)
class Free:
    """Release the memory of values."""

    values: tuple[int, ...]


Step = Compute | Zeros | Add | Loop | Free


class Stage(NamedTuple):
    """Steps that compute a whole value, or add a term to it. Their temporaries are freed."""

    value: Ref
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Schedule:
    """Stages that turn operands into results.

    Each result is a value and the labels that give the order of its axes.
    """

    operands: tuple[str, ...]
    stages: tuple[Stage, ...]
    results: tuple[tuple[Ref, tuple[str, ...]], ...]
    reuses: tuple[tuple[int, int], ...]
    """Values that stand for several isomorphic sub-contractions, and for how many."""
    formed: frozenset[str] = frozenset()
    """The moment tensors that the steps materialise from their samples."""
    entry_bytes: int = machine.ENTRY_BYTES

    @cached_property
    def sources(self) -> dict[int, frozenset[int]]:
        """The operands that each operand and each stage's value depend on."""
        found = {value: frozenset([value]) for value in range(len(self.operands))}
        for stage in self.stages:
            below = [found[value] for value in reads(stage.steps) if value in found]
            found[stage.value.value] = frozenset().union(*below)
        return found

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """All steps, with each value freed as soon as it can be."""
        steps = [step for stage in self.stages for step in stage.steps]
        return insert_frees(steps, keep={ref.value for ref, _ in self.results})

    @cached_property
    def flops(self) -> int:
        """Additions and multiplications, counting only those that are done."""
        return count_flops(self.steps)

    @cached_property
    def seconds(self) -> float:
        """The running time on the model machine."""
        return estimate_seconds(self.steps)

    @cached_property
    def shares(self) -> int:
        """The most threads that can be kept busy."""
        loops = (step for step in self.steps if isinstance(step, Loop))
        return max((loop.sharing.shares for loop in loops if loop.sharing), default=1)

    def peak_bytes(self, threads: int = 1) -> int:
        """The most memory held at once beside the operands."""
        return self.entry_bytes * _peak(self.steps, {}, threads)


def flattened(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps and all that their loops contain."""
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from flattened(step.body)


def step_flops(step: Step) -> float:
    """The arithmetic of all runs of a step, a loop's body aside."""
    if isinstance(step, Compute):
        return step.repeats.full * step.kernel.flops
    return step.repeats.full * step.target.size if isinstance(step, Add) else 0


def count_flops(steps: Iterable[Step]) -> int:
    """The arithmetic in ``steps``."""
    return round(sum(map(step_flops, flattened(steps))))


def add_seconds(target: Ref, labels: Sequence[str]) -> float:
    """The time to add an array with these axes to ``target``."""
    entry = 2 * machine.READ + 3 * machine.ROW / max(target.extents[-1:], default=1)
    return target.size * (entry + machine.STRIDE * (labels[-1:] != target.labels[-1:]))


def estimate_seconds(steps: Iterable[Step], device: machine.Device | None = None) -> float:
    """The time that ``steps`` take on the model machine."""
    total = 0.0
    for step in steps:
        match step:
            case Compute(_, kernel, _, (calls, full)):
                total += machine.dispatch_seconds(calls, device) + full * kernel.seconds
            case Zeros():
                total += machine.write_seconds(step.target.size) / machine.CORES  # done on use
            case Add(target, source, _, (calls, full)):
                labels = (source or target).labels
                total += machine.dispatch_seconds(calls, device) + full * add_seconds(
                    target, labels
                )
            case Loop(_, _, body, sharing):
                total += sharing.seconds if sharing else estimate_seconds(body, device)
    return total


def _peak(steps: Sequence[Step], live: dict[int, int], threads: int) -> int:
    peak = 0
    for step in steps:
        extra = 0
        match step:
            case Compute():
                extra = step.kernel.scratch
                if step.target.blocks:
                    extra += buffer_entries(step.target.size, 1)
                else:
                    live[step.target.value] = step.target.size
            case Zeros():
                live[step.target.value] = step.target.size
            case Add():
                source = step.source
                scaled = (
                    source.size * ((step.coefficient != 1) + source.is_conjugate) if source else 0
                )
                extra = buffer_entries(step.target.size, 3) + scaled
            case Loop():
                extra = _peak(step.body, {}, 1)
                if step.sharing and threads > 1:
                    shares, private, _ = step.sharing
                    extra *= min(threads, shares)
                    extra += min(shares_in_flight(threads), shares) * private.size if private else 0
            case Free():
                for value in step.values:
                    del live[value]
        peak = max(peak, sum(live.values()) + extra)
    return peak


def shares_in_flight(threads: int) -> int:
    """How many tasks may be running or awaiting accumulation, so that no thread idles."""
    return 2 * threads


def reads(steps: Iterable[Step]) -> set[int]:
    """The values that steps need."""
    found: set[int] = set()
    for step in flattened(steps):
        if isinstance(step, Compute):
            found.update([operand.value for operand in step.operands])
            if step.target.blocks:
                found.add(step.target.value)
        elif isinstance(step, Add):
            found.update(ref.value for ref in (step.target, step.source) if ref)
    return found


def made(steps: Iterable[Step]) -> list[int]:
    """The values that these steps make, their loops aside."""
    targets = (step.target for step in steps if isinstance(step, Compute | Zeros))
    return [target.value for target in targets if not target.blocks]


def insert_frees(steps: Sequence[Step], keep: Collection[int] = ()) -> tuple[Step, ...]:
    """Free each value after its last use, at the depth where it is assigned."""
    alive = set(made(steps)).difference(keep)
    backwards: list[Step] = []
    for step in reversed(steps):
        if last_used := alive & reads([step]):
            alive -= last_used
            backwards.append(Free(tuple(sorted(last_used))))
        if isinstance(step, Loop):
            step = replace(step, body=insert_frees(step.body))
        backwards.append(step)
    return tuple(reversed(backwards))
