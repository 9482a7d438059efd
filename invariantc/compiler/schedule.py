"""The schedule: kernel steps, loops over blocks and frees, with what they cost.

Values are numbered. The operands come first, and every other value is assigned by one step.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from invariantc.compiler import machine
from invariantc.compiler.kernels import Kernel, View, buffer_entries


class Block(NamedTuple):
    """The current ``width`` positions of the loop at nesting depth ``loop``."""

    loop: int
    width: int


@dataclass(frozen=True)
class Ref:
    """A value with a label on each axis. An axis with a block is read only within it."""

    value: int
    labels: tuple[str, ...]
    shape: tuple[int, ...]
    blocks: tuple[Block | None, ...] = ()

    @property
    def view(self) -> View:
        """The layout of what is read. Values themselves are always contiguous."""
        blocks = self.blocks or (None,) * len(self.shape)
        return View(
            self.labels,
            tuple(block.width if block else size for block, size in zip(blocks, self.shape)),
            tuple(prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))),
        )

    @property
    def size(self) -> int:
        """The number of entries that are read."""
        return prod(self.view.shape)


@dataclass(frozen=True)
class Compute:
    """``target = kernel(operands)``."""

    target: Ref
    kernel: Kernel
    operands: tuple[Ref, ...]


@dataclass(frozen=True)
class Zeros:
    """``target = 0``."""

    target: Ref


@dataclass(frozen=True)
class Add:
    """``target += coefficient * source``, matched by label; no source means 1.

    The coefficient doubles for each pair of loops in ``mirrors`` that are on different blocks.
    """

    target: Ref
    source: Ref | None
    coefficient: float = 1.0
    mirrors: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Loop:
    """Run ``body`` on each block of a label, starting at the block of loop ``mirror`` if given."""

    label: str
    size: int
    block: Block
    mirror: int | None
    body: tuple[Step, ...]

    def trips(self, whole: bool) -> float:
        """The average number of passes; a ragged last block counts in full if ``whole``."""
        blocks = -(-self.size // self.block.width) if whole else self.size / self.block.width
        return blocks if self.mirror is None else (blocks + 1) / 2


@dataclass(frozen=True)
class Free:
    """Forget values."""

    values: tuple[int, ...]


Step = Compute | Zeros | Add | Loop | Free


@dataclass(frozen=True)
class Schedule:
    """Steps that turn operands into results.

    Each result is a value and the labels that give the order of its axes.
    """

    operands: tuple[str, ...]
    steps: tuple[Step, ...]
    results: tuple[tuple[Ref, tuple[str, ...]], ...]
    reuses: tuple[tuple[int, int], ...]
    """Values that stand for several isomorphic sub-contractions, and for how many."""

    @cached_property
    def flops(self) -> int:
        """Additions and multiplications, counting only those that are done."""
        return round(count_flops(self.steps))

    @cached_property
    def seconds(self) -> float:
        """The running time on the model machine."""
        return estimate_seconds(self.steps)

    @cached_property
    def peak_bytes(self) -> int:
        """The most memory held at once beside the operands."""
        return machine.ENTRY_BYTES * _peak(self.steps, {})


def count_flops(steps: Sequence[Step]) -> float:
    """The arithmetic in ``steps``."""
    total = 0.0
    for step in steps:
        match step:
            case Compute():
                total += step.kernel.flops
            case Add():
                total += step.target.size
            case Loop():
                total += step.trips(whole=False) * count_flops(step.body)
    return total


def estimate_seconds(steps: Sequence[Step]) -> float:
    """The time that ``steps`` take on the model machine."""
    total = 0.0
    for step in steps:
        match step:
            case Compute():
                total += step.kernel.seconds
            case Zeros():
                total += machine.write_seconds(step.target.size)
            case Add():
                total += machine.STEP + step.target.size * machine.ELEMENTWISE
            case Loop():
                total += step.trips(whole=True) * estimate_seconds(step.body)
    return total


def _peak(steps: Sequence[Step], live: dict[int, int]) -> int:
    peak = 0
    for step in steps:
        extra = 0
        match step:
            case Compute():
                live[step.target.value], extra = step.target.size, step.kernel.scratch
            case Zeros():
                live[step.target.value] = step.target.size
            case Add():
                scaled = step.source.size if step.source else 0
                extra = buffer_entries(step.target.size, 3)
                extra += scaled if step.coefficient != 1 or step.mirrors else 0
            case Loop():
                peak = max(peak, _peak(step.body, live))
            case Free():
                for value in step.values:
                    del live[value]
        peak = max(peak, sum(live.values()) + extra)
    return peak


def reads(step: Step) -> Iterator[int]:
    """The values that a step needs."""
    match step:
        case Compute():
            yield from (operand.value for operand in step.operands)
        case Add():
            yield from (ref.value for ref in (step.target, step.source) if ref)
        case Loop():
            for inner in step.body:
                yield from reads(inner)


def insert_frees(steps: Sequence[Step], keep: Collection[int] = ()) -> tuple[Step, ...]:
    """Free each value after its last use, at the depth where it is assigned."""
    alive = {step.target.value for step in steps if isinstance(step, Compute | Zeros)} - set(keep)
    backwards: list[Step] = []
    for step in reversed(steps):
        if last_used := alive.intersection(reads(step)):
            alive -= last_used
            backwards.append(Free(tuple(sorted(last_used))))
        if isinstance(step, Loop):
            step = replace(step, body=insert_frees(step.body))
        backwards.append(step)
    return tuple(reversed(backwards))
