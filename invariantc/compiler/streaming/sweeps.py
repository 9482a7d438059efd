"""A sweep: loops over the tiles of streamed operands, and an ordinary schedule for each task.

A contraction is linear in each block of each index. So the value of a piece is the sum of the same
contraction on tiles, and those are in memory. Tasks that an automorphism maps to each other have
the same value, and only the first is done.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from math import ceil, prod
from typing import NamedTuple

from invariantc.compiler.cost.chunks import Shape
from invariantc.compiler.dense.planner import Request, plan
from invariantc.compiler.ir.schedule import Schedule
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.compiler.streaming.subexpressions import Subexpression, Sums
from invariantc.graph.canonical import Mark, canonical_form
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term

Span = tuple[tuple[int, int], ...]
"""A block, as the start and stop along each mode. Unlike slices, it can be a key."""

Specs = tuple[tuple[str, TensorSpec], ...]
Blocks = Mapping[str, int]
"""The block that each cut label is at, by number."""


class Accumulation(NamedTuple):
    """A task's result for a piece, with its axes so ordered, adds to this block of that piece."""

    subexpression: int
    axes: tuple[int, ...]
    span: Span
    times: int


class Task(NamedTuple):
    """A schedule, the block of an operand that each of its operands is, and where results go."""

    schedule: Schedule
    reads: tuple[tuple[str, Span], ...]
    accumulations: tuple[Accumulation, ...]


class _OnTiles(NamedTuple):
    """The pieces with an operand for each different tile, their specs, and which tiles they are."""

    sums: Sums
    specs: Specs
    reads: tuple[tuple[str, Span], ...]


@lru_cache(maxsize=512)
def tile_schedule(sums: Sums, specs: Specs, single: bool, limit: int) -> Schedule:
    """A schedule for operands that are in memory. Most tasks of a sweep have the same."""
    return plan(Request(sums, dict(specs), single=single), limit)


@dataclass(frozen=True, eq=False)
class Sweep:
    """Pieces that are computed from the same tiles.

    Attributes
    ----------
    loops
        The size of each label that is cut and the width of its blocks, outermost first.
    limit
        The bytes that a task may use beside its tiles.
    """

    subexpressions: tuple[Subexpression, ...]
    specs: Mapping[str, TensorSpec]
    loops: Mapping[str, tuple[int, int]]
    single: bool = False
    limit: int = 0

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of blocks of each cut label."""
        return {label: ceil(size / width) for label, (size, width) in self.loops.items()}

    @cached_property
    def moves(self) -> list[dict[str, str]]:
        """The group of automorphisms, as it acts on the cut and the open labels."""
        term = self.subexpressions[0].term
        moves = [
            {
                label: label
                for subexpression in self.subexpressions
                for label in subexpression.term.labels
            }
        ]
        if len(self.subexpressions) > 1 or len(self.loops) < 2:
            return moves
        marks: dict[str, Mark] = {
            label: (label in term.out, self.loops.get(label, (0, 0))[1])
            for label in [*self.loops, *term.out]
        }
        symmetries = {name: spec.symmetry for name, spec in self.specs.items() if spec.symmetric}
        form = canonical_form(term.factors, marks, symmetries)
        generators = [dict(zip(form.labels, image)) for image in form.images]
        # Moves that agree on the cut labels deliver the same, so one of them is enough.
        seen = {tuple(self.loops)}
        for move in moves:
            for generator in generators:
                new = {label: generator[image] for label, image in move.items()}
                if (key := tuple([new[label] for label in self.loops])) not in seen:
                    seen.add(key)
                    moves.append(new)
        return moves

    @cached_property
    def task_count(self) -> int:
        """By Burnside's lemma: a move fixes a task if its blocks agree along each cycle."""

        def fixed(move: Mapping[str, str]) -> int:
            return prod(self.counts[k] for k in self.loops if k == min(_cycle(move, k)))

        return sum(map(fixed, self.moves)) // len(self.moves)

    @cached_property
    def _usual(self) -> _OnTiles:
        return self._on_tiles({k: (j * w, (j + 1) * w) for j, (k, w) in enumerate(self._widths)})

    @property
    def _widths(self) -> list[tuple[str, int]]:
        return [(label, width) for label, (_, width) in self.loops.items()]

    @property
    def usual_request(self) -> Request:
        """What a task computes if its blocks are all full, and all different."""
        return Request(self._usual.sums, dict(self._usual.specs), single=self.single)

    @property
    def usual_reads(self) -> list[tuple[str, Shape]]:
        """The tiles of such a task."""
        return [(name, _extents(span)) for name, span in self._usual.reads]

    @property
    def schedules(self) -> list[Schedule]:
        """That of such a task, and that of the first task, whose blocks coincide."""
        first = self._on_tiles({label: (0, width) for label, width in self._widths})
        return [self._schedule(self._usual), self._schedule(first)]

    def _schedule(self, task: _OnTiles) -> Schedule:
        return tile_schedule(task.sums, task.specs, self.single, self.limit)

    @property
    def full_tasks(self) -> float:
        """The number of usual tasks that are as much work as the sweep."""
        return prod([size / width for size, width in self.loops.values()]) / len(self.moves)

    def tile(self, labels: tuple[str, ...], shape: Shape) -> Shape:
        """The shape of a full block of an array that has these labels."""
        return tuple([self.loops.get(label, (0, size))[1] for label, size in zip(labels, shape)])

    def tasks(self) -> Iterator[Task]:
        """Each class of tasks once, in the order of the loops."""
        schedules: dict[Hashable, Schedule] = {}
        for numbers in product(*map(range, self.counts.values())):
            blocks = dict(zip(self.loops, numbers))
            orbit = {
                tuple([blocks[move[k]] for k in self.loops]): move for move in self.moves[::-1]
            }
            if numbers == min(orbit):
                ranges = self._ranges(blocks)
                # The schedule depends only on the blocks' widths, and on which of them coincide.
                own = tuple(ranges.values())
                if (kind := (_extents(own), tuple(map(own.index, own)))) not in schedules:
                    schedules[kind] = self._schedule(self._on_tiles(ranges))
                reads = (
                    (k, _span(labels, self.specs[k].shape, ranges)) for k, labels in self.factors
                )
                yield Task(schedules[kind], tuple(dict.fromkeys(reads)), self._deliveries(orbit))

    @cached_property
    def factors(self) -> list[Factor]:
        """Of all the pieces."""
        return [
            factor for subexpression in self.subexpressions for factor in subexpression.term.factors
        ]

    def _ranges(self, blocks: Blocks) -> dict[str, tuple[int, int]]:
        return {
            label: (blocks[label] * width, min((blocks[label] + 1) * width, size))
            for label, (size, width) in self.loops.items()
        }

    def _deliveries(self, orbit: Mapping[Shape, Mapping[str, str]]) -> tuple[Accumulation, ...]:
        times: dict[tuple[int, Shape, Span], int] = {}
        for numbers, move in orbit.items():
            ranges = self._ranges(dict(zip(self.loops, numbers)))
            for index, subexpression in enumerate(self.subexpressions):
                out = subexpression.term.out
                axes = tuple([out.index(move[label]) for label in out])
                key = index, axes, _span(out, subexpression.shape, ranges)
                times[key] = times.get(key, 0) + 1
        return tuple([Accumulation(*key, count) for key, count in times.items()])

    def _on_tiles(self, ranges: Mapping[str, tuple[int, int]]) -> _OnTiles:
        names: dict[tuple[str, Span], str] = {}
        sums = []
        for subexpression in self.subexpressions:
            factors = []
            for name, labels in subexpression.term.factors:
                tile = name, _span(labels, self.specs[name].shape, ranges)
                primes = "'" * sum(other == name for other, _ in names)
                factors.append(Factor(names.setdefault(tile, name + primes), labels))
            sums.append(
                (Term(subexpression.term.coefficient, tuple(factors), subexpression.term.out),)
            )
        specs = [(own, _tile_spec(self.specs[name], span)) for (name, span), own in names.items()]
        return _OnTiles(tuple(sums), tuple(specs), tuple(names))


def _cycle(move: Mapping[str, str], start: str) -> list[str]:
    labels = [start]
    while move[labels[-1]] != start:
        labels.append(move[labels[-1]])
    return labels


def _span(labels: tuple[str, ...], shape: Shape, ranges: Mapping[str, tuple[int, int]]) -> Span:
    return tuple([ranges.get(label, (0, size)) for label, size in zip(labels, shape)])


def _extents(span: Span) -> Shape:
    return tuple([stop - start for start, stop in span])


def _tile_spec(spec: TensorSpec, span: Span) -> TensorSpec:
    """Symmetric modes stay so within a tile that has the same range in each."""
    groups = [
        [m for m in group if span[m] == span[first]] for group in spec.symmetric for first in group
    ]
    return TensorSpec(_extents(span), groups)
