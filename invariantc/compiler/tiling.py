"""Candidate loop nests for a region: which labels to cut into blocks, and how wide."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from invariantc.compiler import machine

_BEAM = 8
_FINALISTS = 12

Axes = tuple[str, ...]
Tiling = tuple[tuple[str, int], ...]
"""Labels and their block widths, outermost loop first."""


@dataclass(frozen=True)
class Region:
    """The shapes and the work of some steps that are to run block by block.

    Attributes
    ----------
    temporaries
        The arrays that the steps make. A block of each must fit in ``cap`` entries.
    operands
        The arrays that they read. Small blocks of these can be copied in cache.
    steps
        The labels that each step runs through.
    """

    sizes: Mapping[str, int]
    temporaries: Sequence[Axes]
    operands: Sequence[Axes]
    steps: Sequence[Axes]
    cap: int

    def tilings(self) -> list[Tiling]:
        """Loop nests that fit, few enough to be costed exactly."""
        found: dict[Tiling, None] = {}
        for labels in self._label_sets():
            # A step is hoisted out of inner loops that it does not depend on.
            order = sorted(labels, key=lambda label: -self._work_along(label))
            for widths in self._widths(order):
                nest = tuple((label, w) for label, w in widths.items() if w < self.sizes[label])
                found[nest] = found[nest[::-1]] = None
        return [nest for nest in found if nest]

    def _entries(self, axes: Axes, widths: Mapping[str, int]) -> int:
        sizes = self.sizes
        return prod([min(widths[k], sizes[k]) if k in widths else sizes[k] for k in axes])

    def _fits(self, arrays: Sequence[Axes], widths: Mapping[str, int], budget: int) -> bool:
        return all(self._entries(axes, widths) <= budget for axes in arrays)

    def _work_along(self, label: str) -> int:
        return sum(self._entries(axes, {}) for axes in self.steps if label in axes)

    def _score(self, labels: Axes) -> float:
        """The work if nothing were hoisted or shared, with a penalty for what does not fit yet."""
        thin = dict.fromkeys(labels, 1)
        work = self._entries(labels, {}) * sum(self._entries(axes, thin) for axes in self.steps)
        excess = sum(max(self._entries(axes, thin) - self.cap, 0) for axes in self.temporaries)
        return float(work * (1 + excess / self.cap) ** 0.5)

    def _label_sets(self) -> list[Axes]:
        """A beam search that goes one label past the first fit, where symmetries tend to show."""
        beam: list[Axes] = [()]
        fitting: list[list[Axes]] = []
        while beam and len(fitting) < 2:
            grown: dict[Axes, None] = {}
            for labels in beam:
                thin = dict.fromkeys(labels, 1)
                arrays = list(self.temporaries)
                if self._fits(arrays, thin, self.cap):
                    arrays += self.operands
                for label in max(arrays, key=lambda axes: self._entries(axes, thin)):
                    if label not in labels and self.sizes[label] > 1:
                        grown[tuple(sorted((*labels, label)))] = None
            ranked = sorted(grown, key=self._score)
            fit = [s for s in ranked if self._fits(self.temporaries, dict.fromkeys(s, 1), self.cap)]
            if fit or fitting:
                fitting.append(fit[:_FINALISTS])
            beam = ranked[:_BEAM]
        return [labels for level in fitting for labels in level]

    def _widths(self, labels: Sequence[str]) -> Iterator[dict[str, int]]:
        """The widest blocks for the cap, for the cache, and for the operands to be in cache too."""
        thin = dict.fromkeys(labels, 1)
        tile = min(self.cap, machine.TILE)
        everything = [*self.temporaries, *self.operands]
        for arrays, budget in (
            (self.temporaries, self.cap),
            (self.temporaries, tile),
            (everything, tile),
        ):
            cut = [axes for axes in arrays if not thin.keys().isdisjoint(axes)]
            widths = self._widest(cut, budget, lambda width: dict.fromkeys(labels, width))
            yield widths
            if widths == thin:
                yield self._widest(cut, budget, lambda width: {**thin, labels[-1]: width})

    def _widest(
        self, arrays: Sequence[Axes], budget: int, widths: Callable[[int], dict[str, int]]
    ) -> dict[str, int]:
        longest = max(self.sizes[label] for label in widths(1))
        width = 1 + bisect_right(
            range(2, longest + 1), False, key=lambda w: not self._fits(arrays, widths(w), budget)
        )
        return {label: _evened(self.sizes[label], most) for label, most in widths(width).items()}


def _evened(size: int, width: int) -> int:
    """The narrowest blocks that are no more in number, so that the last is not a sliver."""
    blocks = -(-size // width)
    return -(-size // blocks)
