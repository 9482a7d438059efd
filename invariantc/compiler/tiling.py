"""Candidate loop nests for a region: which labels to cut into blocks, and how wide."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import NamedTuple

from invariantc.compiler import machine

_BEAM = 6
_FEWEST_BLOCKS = 16
_STAIRS = 4

Axes = tuple[str, ...]
_Widths = Mapping[str, int]


class Band(NamedTuple):
    """Labels of one size that share their loops, and the width of each loop, outermost first."""

    labels: Axes
    widths: tuple[int, ...]


Tiling = tuple[Band, ...]
"""Outermost first."""


class Work(NamedTuple):
    """One step: the labels it runs through, those it depends on, and its result and operands."""

    labels: Axes
    depends: frozenset[str]
    arrays: tuple[Axes, ...]


@dataclass(frozen=True)
class Region:
    """The shapes and the work of some steps that are to run block by block.

    Attributes
    ----------
    operands
        The arrays that the steps read, axes in memory order.
    groups
        Labels that a symmetry permutes, and the part of each step that is left if they are a band.
    cap
        A block of each step's result must fit in this many entries.
    """

    sizes: Mapping[str, int]
    steps: Sequence[Work]
    operands: Sequence[Axes]
    groups: Mapping[Axes, Sequence[float]]
    cap: int

    def tilings(self) -> list[tuple[float, Tiling]]:
        """Loop nests that fit, each with a rough time on one core, the most promising first."""
        found: dict[Tiling, float] = {}
        for group in ((), *self.groups):
            for labels in self._label_sets(group):
                for nest in self._orders(group, labels):
                    for widths in self._widths(nest):
                        tiling = tuple(
                            Band(band, tuple([widths[label] for label in band]))
                            for band in nest
                            if widths[band[0]] < self.sizes[band[0]]
                        )
                        if tiling and tiling not in found:
                            found[tiling] = self._seconds(tiling)
        return sorted((seconds, tiling) for tiling, seconds in found.items())

    def _entries(self, axes: Axes, widths: _Widths) -> int:
        sizes = self.sizes
        return prod([widths.get(label) or sizes[label] for label in axes])

    def _largest(self, arrays: Sequence[Axes], widths: _Widths) -> int:
        return max([self._entries(axes, widths) for axes in arrays], default=0)

    @property
    def _temporaries(self) -> list[Axes]:
        return [step.arrays[0] for step in self.steps]

    def _seconds(self, tiling: Tiling) -> float:
        """An estimate that knows nothing of kernels."""
        widths = {label: width for band in tiling for label, width in zip(*band)}
        parts, ties = [1.0] * len(self.steps), 0.0
        for labels, (width, *others) in tiling:
            if others:
                parts = list(self.groups[labels])
                ties = min(1, width / self.sizes[labels[0]] * len(labels) * len(others) / 2)
        total = 0.0
        for step, part in zip(self.steps, parts):
            passes = calls = 1.0
            for band in tiling:
                for label in band.labels:
                    calls *= self.sizes[label] / widths[label]
                if not step.depends.isdisjoint(band.labels):
                    passes = calls
            each = 2 * machine.STEP + 2 * machine.FLOP * self._entries(step.labels, widths)
            each += machine.write_seconds(self._entries(step.arrays[0], widths))
            for axes in step.arrays[1:]:
                # Reading is slower the shorter the stretches are that a block leaves contiguous.
                cut = max([k for k, label in enumerate(axes) if label in widths], default=0)
                stretch = self._entries(axes[cut:], widths)
                each += self._entries(axes, widths) * (machine.READ + 2 * machine.ROW / stretch)
            total += passes * each * (part + (1 - part) * ties)
        return total

    def _score(self, labels: Axes) -> float:
        """The work if nothing were hoisted or shared, with a penalty for what does not fit yet."""
        thin = dict.fromkeys(labels, 1)
        work = self._entries(labels, {}) * sum([self._entries(s.labels, thin) for s in self.steps])
        excess = sum([max(self._entries(axes, thin) - self.cap, 0) for axes in self._temporaries])
        return float(work * (1 + excess / self.cap) ** 0.5)

    def _label_sets(self, group: Axes) -> Iterator[Axes]:
        """A beam search for labels to add to ``group``, which goes one label past the first fit."""
        beam, fits = [group], 0
        while beam and fits < 2:
            grown: dict[Axes, None] = {}
            fitting = False
            for labels in beam:
                thin = dict.fromkeys(labels, 1)
                arrays = [max(self._temporaries, key=lambda axes: self._entries(axes, thin))]
                if self._entries(arrays[0], thin) <= self.cap:
                    if labels:
                        fitting = True
                        yield labels[len(group) :]
                    arrays += self.operands
                    is_cached = self._largest(arrays, thin) <= min(self.cap, machine.TILE)
                    if is_cached and len(labels) > len(group):
                        continue
                for label in dict.fromkeys(label for axes in arrays for label in axes):
                    if label not in labels and self.sizes[label] > 1:
                        grown[(*group, *sorted((*labels[len(group) :], label)))] = None
            fits += fitting or fits > 0
            beam = sorted(grown, key=self._score)[:_BEAM]

    def _orders(self, group: Axes, labels: Axes) -> list[list[Axes]]:
        """A step is hoisted out of inner loops that it does not depend on: busy ones go first."""

        def work_along(band: Axes) -> int:
            return sum(self._entries(s.labels, {}) for s in self.steps if band[0] in s.depends)

        bands = [(label,) for label in labels] + [group] * bool(group)
        bands.sort(key=work_along, reverse=True)
        return [bands, bands[::-1]][: min(len(bands), 2)]

    def _widths(self, nest: Sequence[Axes]) -> Iterator[dict[str, int]]:
        """Equal blocks, thin ones with a wide last one, and a few stairs for a symmetric pair."""
        labels = [label for band in nest for label in band]
        group, sizes = max(nest, key=len), self.sizes
        shapes: list[tuple[dict[str, int], list[str]]] = [({}, labels)]
        if len(labels) > 1:
            shapes.append((dict.fromkeys(labels[:-1], 1), labels[-1:]))
        if len(group) > 1:
            size = sizes[group[0]]
            for blocks in (_STAIRS,) if len(nest) > 1 else (2 * _STAIRS, 4 * _STAIRS):
                fixed = dict.fromkeys(group[:-1], ceil(size / blocks))
                if len(nest) > 1:
                    fixed[group[-1]] = size
                shapes.append((fixed, [label for label in labels if label not in fixed]))

        most = {label: sizes[label] for label in labels}
        if len(nest) == 1 or nest[0] != group or len(group) == 1:
            most[labels[0]] = ceil(sizes[labels[0]] / _FEWEST_BLOCKS)  # enough for the threads
        tile = min(self.cap, machine.TILE)
        cut = [axes for axes in self._temporaries if not most.keys().isdisjoint(axes)]
        read = [axes for axes in self.operands if not most.keys().isdisjoint(axes)]
        for fixed, free in shapes:

            def widths(width: int, fixed: _Widths = fixed, free: list[str] = free) -> _Widths:
                return {**fixed, **{label: min(width, most[label]) for label in free}}

            for arrays, budget in (cut, min(self.cap, 8 * tile)), (cut, tile), (cut + read, tile):
                found = self._evened(self._widest(arrays, budget, widths, free), group)
                if self._largest(self._temporaries, found) <= self.cap:
                    yield found

    def _widest(
        self, arrays: Sequence[Axes], budget: int, widths: Callable[[int], _Widths], free: list[str]
    ) -> _Widths:
        candidates = range(2, max(self.sizes[label] for label in free) + 1)
        return widths(
            1 + bisect_right(candidates, budget, key=lambda w: self._largest(arrays, widths(w)))
        )

    def _evened(self, widths: _Widths, group: Axes) -> dict[str, int]:
        """The narrowest blocks that are no more in number, so that the last is not a sliver."""
        evened: dict[str, int] = {}
        for label in (*group, *widths):
            size = self.sizes[label]
            if label in group[1:] and label == group[-1]:
                size = max(size - sum(evened[other] for other in group[:-1]), 1)
            evened[label] = ceil(size / ceil(size / widths[label]))
        return evened
