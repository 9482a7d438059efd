"""Candidate loop nests for a region: which labels to cut into blocks, and how wide."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice, permutations
from math import ceil, factorial, inf, prod
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.kernels import Policy
from invariantc.compiler.ir.network import Network, Node, involved

_TILING_BEAM = 4  # label sets kept at each level; a wider beam plans more slowly
_FEWEST_BLOCKS = 16  # of an outermost loop, so that there are enough for the threads
# Blocks per side of a triangular loop: fewer repeat more work on the diagonal, and more make
# narrower, slower matrix products.
_TRIANGLE_BLOCKS = 4
_KERNEL_WIDTH = 8  # BLAS works through a matrix in panels of this many rows
_LARGEST_BAND = 4  # labels; a band of k labels has k! loop assignments to canonicalise
_WORTH_LARGE_BANDS = 0.02  # seconds of work from which bands of over two labels repay that search

Axes = tuple[str, ...]
_Widths = Mapping[str, int]


class Band(NamedTuple):
    """Labels of one size that share their loops, and the width of each loop, outermost first."""

    labels: Axes
    widths: tuple[int, ...]


Tiling = tuple[Band, ...]
"""Outermost first."""


class _Step(NamedTuple):
    node: Node
    labels: Axes
    depends: frozenset[str]
    operands: tuple[Axes, ...]
    is_square: bool


class Region:
    """Nodes that are to run block by block, the first being the root.

    ``inputs`` are the whole arrays that they read, with axes in memory order. A block of each node
    must fit in the policy's cap.
    """

    def __init__(
        self, network: Network, fused: Sequence[Node], inputs: Mapping[Node, Axes], policy: Policy
    ) -> None:
        self._network, self._sizes, self._cap = network, network.sizes, policy.cap
        self._device = policy.device
        self._tile = min(policy.cap, machine.tile_entries(policy.device, policy.single))
        self._temporaries = [node.legs for node in fused]
        self._inputs = list(inputs.values())
        self._volume = cache(lambda axes: (network.size(axes), frozenset(axes)))
        self._steps = []
        for node in {network.identify(node).key: node for node in fused[::-1]}.values():
            below = [part for part in fused if part.members <= node.members]
            self._steps.append(
                _Step(
                    node,
                    tuple(involved(node.children)),
                    frozenset(label for part in below for label in involved(part.children)),
                    tuple(inputs.get(child, child.legs) for child in node.children),
                    len(node.children) == 2 and bool(network.twin(node, {})),
                )
            )

    def tilings(self, effort: int) -> Iterator[tuple[float, Tiling]]:
        """Loop nests that fit, each with a rough time on one core.

        Those of the ``effort`` most promising sets of labels come first, the best first.
        """
        ranked = []
        for group in ((), *self._groups()) if effort > 1 else [()]:
            for plain in self._label_sets(group, min(effort, 2)):
                fractions = [
                    self._distinct_fraction(step.node, group, plain) for step in self._steps
                ]
                if not group or min(fractions) < 1:
                    usual = self._tilings(self._orders(group, plain)[0], group, fractions)
                    tried = islice(usual, None if len(group) > 2 else 1)
                    ranked.append((min(tried, default=(inf,))[0], group, plain, fractions))
        ranked.sort()
        for start in range(0, len(ranked), effort):
            found = {
                each
                for _, group, plain, fractions in ranked[start : start + effort]
                for nest in self._orders(group, plain)
                for each in self._tilings(nest, group, fractions)
            }
            yield from sorted(found)

    def _tilings(
        self, nest: Sequence[Axes], group: Axes, fractions: Sequence[float]
    ) -> Iterator[tuple[float, Tiling]]:
        for widths in self._widths(nest, group):
            cut = [band for band in nest if widths[band[0]] < self._sizes[band[0]]]
            if tiling := tuple([Band(band, tuple(map(widths.__getitem__, band))) for band in cut]):
                yield self._seconds(tiling, fractions), tiling

    def _entries(self, axes: Axes, widths: _Widths) -> int:
        sizes = self._sizes
        return prod([widths.get(label) or sizes[label] for label in axes])

    def _largest(self, arrays: Sequence[Axes], widths: _Widths) -> int:
        return max([self._entries(axes, widths) for axes in arrays], default=0)

    def _groups(self) -> list[Axes]:
        """Labels of a heavy step that a symmetry permutes."""
        heaviest = max([self._entries(step.labels, {}) for step in self._steps])
        most = _LARGEST_BAND if 2 * machine.FLOP * heaviest > _WORTH_LARGE_BANDS else 2
        orbits = [orbit for step in self._steps for orbit in self._network.exchangeable(step.node)]
        groups = dict.fromkeys(
            tuple([label for label in self._sizes if label in orbit and label in axes])
            for step in self._steps
            if 4 * self._entries(step.labels, {}) >= heaviest
            for orbit in orbits
            for axes in (step.labels, step.node.legs, *step.operands)
        )
        return [group for group in groups if 2 <= len(group) <= most and self._sizes[group[0]] > 1]

    def _distinct_fraction(self, node: Node, group: Axes, plain: Axes) -> float:
        """The fraction of assignments of distinct blocks to ``group`` that are non-isomorphic."""
        if not group:
            return 1
        fixed = {label: loop for loop, label in enumerate(plain, len(group) + 1)}
        assignments = (dict(zip(group, loops)) for loops in permutations(range(1, len(group) + 1)))
        keys = {self._network.identify(node, assignment | fixed).key for assignment in assignments}
        return len(keys) / factorial(len(group))

    def _label_sets(self, group: Axes, levels: int) -> Iterator[Axes]:
        """A beam search for labels to tile beside ``group``, to ``levels`` past the first fit."""
        beam: list[Axes] = [()]
        levels_that_fit = 0
        while beam and levels_that_fit < levels:
            grown: dict[Axes, None] = {}
            any_fits = False
            for plain in beam:
                unit_widths = dict.fromkeys(group + plain, 1)
                arrays = [max(self._temporaries, key=lambda axes: self._entries(axes, unit_widths))]
                if self._entries(arrays[0], unit_widths) <= self._cap:
                    if unit_widths:
                        any_fits = True
                        yield plain
                    arrays += self._inputs
                    is_cached = self._largest(arrays, unit_widths) <= self._tile
                    if len(group) > 2 or (is_cached and plain):
                        continue
                for label in dict.fromkeys(label for axes in arrays for label in axes):
                    if label not in unit_widths and self._sizes[label] > 1:
                        grown[tuple(sorted((*plain, label)))] = None
            levels_that_fit += any_fits or levels_that_fit > 0
            beam = sorted(grown, key=lambda plain: self._score(group + plain))[:_TILING_BEAM]

    def _score(self, labels: Axes) -> float:
        """The work if nothing were hoisted or shared, with a penalty for what does not fit yet."""

        def block(axes: Axes) -> int:
            whole, own = self._volume(axes)
            return whole // prod([self._sizes[label] for label in labels if label in own])

        work = self._entries(labels, {}) * sum([block(step.labels) for step in self._steps])
        excess = sum([max(block(axes) - self._cap, 0) for axes in self._temporaries])
        return float(work * (1 + excess / self._cap) ** 0.5)

    def _orders(self, group: Axes, plain: Axes) -> list[list[Axes]]:
        """Loop orders to try. Bands that most work depends on go outermost, to allow hoisting."""

        def work_along(band: Axes) -> int:
            steps = (step for step in self._steps if step.depends.issuperset(band))
            return sum(self._entries(step.labels, {}) for step in steps)

        bands = [(label,) for label in plain] + [group] * bool(group)
        bands.sort(key=work_along, reverse=True)
        return [bands, bands[::-1]][: min(len(bands), 2)]

    def _widths(self, nest: Sequence[Axes], group: Axes) -> Iterator[dict[str, int]]:
        """Fixed blocks in some outer loops and the widest that fit in the rest, likeliest first."""
        labels = [label for band in nest for label in band]
        most = {label: self._sizes[label] for label in labels}
        if nest[0] != group and not self._device:
            most[labels[0]] = ceil(most[labels[0]] / _FEWEST_BLOCKS)
        shapes: list[dict[str, int]] = []
        if group and len(nest) > 1:
            size = self._sizes[group[0]]
            shapes.append(
                {**dict.fromkeys(group[:-1], ceil(size / _TRIANGLE_BLOCKS)), group[-1]: size}
            )
        elif group:
            size = self._sizes[group[0]]
            most[group[0]] = ceil(size / (2 * _TRIANGLE_BLOCKS))
            shapes += [
                dict.fromkeys(group[:-1], ceil(size / (k * _TRIANGLE_BLOCKS))) for k in (2, 4)
            ]
        shapes.append({})
        if len(labels) > 1 and len(group) <= 2:
            shapes.append(dict.fromkeys(labels[:-1], 1))

        cut = [axes for axes in self._temporaries if not most.keys().isdisjoint(axes)]
        read = [axes for axes in self._inputs if not most.keys().isdisjoint(axes)]
        larger_budget = min(self._cap, 8 * self._tile)
        for fixed in shapes:
            free = {label: size for label, size in most.items() if label not in fixed}
            seen = set()
            for arrays, budget in (cut, self._tile), (cut, larger_budget), (cut + read, self._tile):
                if (width := self._widest(arrays, budget, fixed, free)) not in seen:
                    seen.add(width)
                    widths = fixed | {label: min(width, size) for label, size in free.items()}
                    widths = self._balanced(widths, group)
                    if self._largest(self._temporaries, widths) <= self._cap:
                        yield widths

    def _widest(self, arrays: Sequence[Axes], budget: int, fixed: _Widths, free: _Widths) -> int:
        """The largest common width of the ``free`` labels, up to their sizes, that fits."""
        widest = max(free.values())
        for axes in arrays:
            room = budget / self._entries(tuple([k for k in axes if k not in free]), fixed)
            sizes = sorted([free[label] for label in axes if label in free])
            for left, size in zip(range(len(sizes), 0, -1), sizes):
                if size**left > room:
                    widest = min(widest, int(room ** (1 / left) + 1e-9))
                    break
                room /= size
        return max(widest, 1)

    def _balanced(self, widths: _Widths, group: Axes) -> dict[str, int]:
        """The narrowest widths that give the same number of blocks, so the last is not tiny."""
        balanced: dict[str, int] = {}
        for label in dict.fromkeys([*group, *widths]):
            size = self._sizes[label]
            if label in group[-1:]:
                size = max(size - sum([balanced[other] for other in group[:-1]]), 1)
            width = ceil(size / ceil(size / widths[label]))
            is_outer = label in group[:-1] and 2 * _KERNEL_WIDTH < width < size
            balanced[label] = width - width % _KERNEL_WIDTH if is_outer else width
        return balanced

    def _seconds(self, tiling: Tiling, fractions: Sequence[float]) -> float:
        """A rough time on one core, before kernels are selected."""
        widths = {label: width for band in tiling for label, width in zip(*band)}
        total = 0.0
        for step, fraction in zip(self._steps, fractions):
            passes = calls = 1.0
            for labels, (outer, *inner) in tiling:
                size = self._sizes[labels[0]]
                own = [label for label in labels if label in step.depends]
                blocks = prod([size / widths[label] for label in labels])
                if len(own) == 1 and inner:
                    passes = calls * size / widths[own[0]]
                elif own and inner:
                    passes = (
                        calls * blocks * min(1, fraction * (1 + outer / size * len(labels) / 2))
                    )
                elif own:
                    passes = calls * blocks
                calls *= blocks
            is_halved = step.is_square and widths.keys().isdisjoint(step.node.legs)
            is_halved &= not self._device
            each = (2 - is_halved) * machine.FLOP * self._entries(step.labels, widths)
            written = machine.write_seconds(self._entries(step.node.legs, widths))
            each += 2 * machine.step_seconds(self._device) + written
            for axes in step.operands:
                cut = max([k for k, label in enumerate(axes) if label in widths], default=0)
                entries = self._entries(axes, widths)
                if axes in self._inputs:
                    stretch, among = self._entries(axes[cut:], widths), self._entries(axes, {})
                    each += machine.read_seconds(entries, stretch, among)
                else:
                    each += machine.read_seconds(entries, entries, entries)
            total += passes * each
        return total
