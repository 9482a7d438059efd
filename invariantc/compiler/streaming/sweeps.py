"""A sweep: loops over the tiles of streamed operands, and an ordinary schedule for each task.

A contraction is linear in each block of each index, so the value of a subexpression is the sum of
the same contraction over tiles, which are in memory. Tasks that an automorphism maps to each other
have the same value, and only the first is run.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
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

Span = tuple[tuple[int, int], ...]
"""A block, as the start and stop along each mode. Unlike slices, it can be a key."""

Specs = tuple[tuple[str, TensorSpec], ...]
Blocks = Mapping[str, int]
"""The block that each cut label is at, by number."""


class Accumulation(NamedTuple):
    """Adds a task's result, transposed by ``axes``, to a block of a subexpression's value."""

    subexpression: int
    axes: tuple[int, ...]
    span: Span
    times: int


class Task(NamedTuple):
    """A schedule, the tile that each of its operands is, and where its results accumulate."""

    schedule: Schedule
    reads: tuple[tuple[str, Span], ...]
    accumulations: tuple[Accumulation, ...]


class _TiledRequest(NamedTuple):
    """The subexpressions with one operand per distinct tile, their specs, and the tiles."""

    sums: Sums
    specs: Specs
    reads: tuple[tuple[str, Span], ...]


@lru_cache(maxsize=512)
def tile_schedule(sums: Sums, specs: Specs, single: bool, limit: int) -> Schedule:
    """A schedule for operands that are in memory. Most tasks of a sweep have the same."""
    return plan(Request(sums, dict(specs), single=single), limit)


@dataclass(frozen=True, eq=False)
class Sweep:
    """One pass that computes several subexpressions from the same tiles.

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
    def automorphisms(self) -> list[dict[str, str]]:
        """The group of automorphisms, as it acts on the cut and the open labels."""
        term = self.subexpressions[0].term
        automorphisms = [{k: k for each in self.subexpressions for k in each.term.labels}]
        if len(self.subexpressions) > 1 or len(self.loops) < 2:
            return automorphisms
        marks: dict[str, Mark] = {
            label: (label in term.out, self.loops.get(label, (0, 0))[1])
            for label in [*self.loops, *term.out]
        }
        symmetries = {name: spec.symmetry for name, spec in self.specs.items() if spec.symmetric}
        form = canonical_form(term.factors, marks, symmetries)
        generators = [dict(zip(form.labels, image)) for image in form.images]
        # Automorphisms that agree on the cut labels accumulate the same, so one is enough.
        seen = {tuple(self.loops)}
        for mapping in automorphisms:
            for generator in generators:
                new = {label: generator[image] for label, image in mapping.items()}
                if (key := tuple([new[label] for label in self.loops])) not in seen:
                    seen.add(key)
                    automorphisms.append(new)
        return automorphisms

    @cached_property
    def task_count(self) -> int:
        """The number of orbits of tasks under the automorphisms, by Burnside's lemma."""

        def fixed(mapping: Mapping[str, str]) -> int:
            return prod(self.counts[k] for k in self.loops if k == min(_cycle(mapping, k)))

        return sum(map(fixed, self.automorphisms)) // len(self.automorphisms)

    @cached_property
    def _usual(self) -> _TiledRequest:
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
        """The schedules of such a task and of the first task, whose blocks coincide."""
        first = self._on_tiles({label: (0, width) for label, width in self._widths})
        return [self._schedule(self._usual), self._schedule(first)]

    def _schedule(self, task: _TiledRequest) -> Schedule:
        return tile_schedule(task.sums, task.specs, self.single, self.limit)

    @property
    def full_tasks(self) -> float:
        """The number of usual tasks that are as much work as the sweep."""
        return prod([size / width for size, width in self.loops.values()]) / len(self.automorphisms)

    def tile(self, labels: tuple[str, ...], shape: Shape) -> Shape:
        """The shape of a full block of an array that has these labels."""
        return tuple([self.loops.get(label, (0, size))[1] for label, size in zip(labels, shape)])

    def tasks(self) -> Iterator[Task]:
        """One task of each orbit, in the order of the loops."""
        schedules: dict[Hashable, Schedule] = {}
        for numbers in product(*map(range, self.counts.values())):
            blocks = dict(zip(self.loops, numbers))
            orbit = {
                tuple([blocks[mapping[k]] for k in self.loops]): mapping
                for mapping in self.automorphisms[::-1]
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
                yield Task(schedules[kind], tuple(dict.fromkeys(reads)), self._accumulations(orbit))

    @cached_property
    def factors(self) -> list[Factor]:
        """The factors of all the subexpressions."""
        return [factor for each in self.subexpressions for factor in each.term.factors]

    def _ranges(self, blocks: Blocks) -> dict[str, tuple[int, int]]:
        return {
            label: (blocks[label] * width, min((blocks[label] + 1) * width, size))
            for label, (size, width) in self.loops.items()
        }

    def _accumulations(self, orbit: Mapping[Shape, Mapping[str, str]]) -> tuple[Accumulation, ...]:
        times: dict[tuple[int, Shape, Span], int] = {}
        for numbers, mapping in orbit.items():
            ranges = self._ranges(dict(zip(self.loops, numbers)))
            for index, subexpression in enumerate(self.subexpressions):
                out = subexpression.term.out
                axes = tuple([out.index(mapping[label]) for label in out])
                key = index, axes, _span(out, subexpression.shape, ranges)
                times[key] = times.get(key, 0) + 1
        return tuple([Accumulation(*key, count) for key, count in times.items()])

    def _on_tiles(self, ranges: Mapping[str, tuple[int, int]]) -> _TiledRequest:
        names: dict[tuple[str, Span], str] = {}
        sums = []
        for subexpression in self.subexpressions:
            factors = []
            for name, labels in subexpression.term.factors:
                tile = name, _span(labels, self.specs[name].shape, ranges)
                primes = "'" * sum(other == name for other, _ in names)
                factors.append(Factor(names.setdefault(tile, name + primes), labels))
            sums.append((replace(subexpression.term, factors=tuple(factors)),))
        specs = [(own, _tile_spec(self.specs[name], span)) for (name, span), own in names.items()]
        return _TiledRequest(tuple(sums), tuple(specs), tuple(names))


def _cycle(mapping: Mapping[str, str], start: str) -> list[str]:
    labels = [start]
    while mapping[labels[-1]] != start:
        labels.append(mapping[labels[-1]])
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
