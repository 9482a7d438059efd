"""How one step is done: the kernel, and the layout that lets it work on views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from opt_einsum import get_symbol

from invariantc.compiler import machine
from invariantc.errors import LimitError

_EINSUM_LABELS = 52
_NUMPY_BUFFER = 8192

SINGLE_SUM = 2048
"""The most terms that are added up in single precision."""

_Run = tuple[str, ...]


class Policy(NamedTuple):
    """The terms on which a program is lowered."""

    cap: int
    """The most entries of an intermediate."""
    threaded_blas: bool = False
    """Leave the threads to BLAS, and make no loop that is not needed."""
    single: bool = False
    """Products may be done in single precision."""
    keeps_parts: bool = False
    """Do not fuse a value into one that depends on more operands, since it may be kept."""


class View(NamedTuple):
    """An array or a block of one, as a kernel meets it. Strides count entries."""

    labels: tuple[str, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def long_axes(self) -> list[tuple[str, int, int]]:
        """Label, extent and stride of the axes longer than 1, the others having no layout."""
        return [axis for axis in zip(*self) if axis[1] > 1]


@dataclass(frozen=True)
class Kernel:
    """What a step gives, axes in memory order, and what it costs. ``scratch`` counts entries."""

    labels: tuple[str, ...]
    flops: int
    scratch: int
    seconds: float

    def overflows(self, cap: int) -> bool:
        """Whether it needs more than two operands and a result of ``cap`` entries would."""
        return self.scratch > 3 * cap


@dataclass(frozen=True)
class Load(Kernel):
    """Bring a block of an operand into contiguous float64 memory."""


@dataclass(frozen=True)
class Einsum(Kernel):
    """One loop nest outside BLAS: traces, entrywise products and transposed inner products."""

    subscripts: str


class Side(NamedTuple):
    """How an operand becomes a stack of matrices.

    Each group of axes becomes one axis: the batch axes, then the free axis and the summed one,
    or those two the other way round if ``flipped``.
    """

    groups: tuple[tuple[int, ...], ...]
    copy: bool
    flipped: bool


@dataclass(frozen=True)
class Matmul(Kernel):
    """A batch of matrix products, of which the first ``summed`` batch axes are then added up.

    If ``symmetric``, both sides are one array, for which BLAS does half the work. If ``single``,
    they are rounded to float32 first.
    """

    left: Side
    right: Side
    summed: int
    symmetric: bool
    single: bool


def buffer_entries(volume: int, arrays: int) -> int:
    """What NumPy may allocate to iterate over strided arrays."""
    return arrays * min(volume, _NUMPY_BUFFER)


def load_kernel(view: View) -> Load:
    """The kernel that copies ``view``."""
    size = prod(view.shape)
    return Load(view.labels, 0, 0, size * machine.READ + machine.write_seconds(size))


@lru_cache(maxsize=8192)
def choose_kernel(views: tuple[View, ...], legs: _Run, twins: bool, policy: Policy) -> Kernel:
    """The fastest kernel whose temporary arrays, if at all possible, are within the policy's cap.

    ``twins`` says that the two views are one array, with shared labels on the same axes.
    """
    extents = {label: extent for view in views for label, extent in zip(view.labels, view.shape)}
    if len(extents) > _EINSUM_LABELS:
        raise LimitError(f"a step has {len(extents)} indices; the limit is {_EINSUM_LABELS}.")
    kernels: list[Kernel] = [_einsum(views, legs, extents)]
    if len(views) == 2:
        kernels.extend(_Products(views[0], views[1], legs, extents, twins, policy).kernels())
    return min(kernels, key=lambda kernel: (kernel.overflows(policy.cap), kernel.seconds))


def _miss_seconds(view: View, label: str) -> float:
    """The extra time an entry takes when the innermost loop runs along ``label``."""
    reach = max((e * s for name, e, s in view.long_axes if name == label and s > 1), default=0)
    if not reach:
        return 0.0
    return machine.CACHE_MISS if reach > 2 * machine.TILE else machine.STRIDE


def _einsum(views: Sequence[View], legs: _Run, extents: dict[str, int]) -> Einsum:
    largest_first = sorted(views, key=lambda view: -prod(view.shape))
    order = dict.fromkeys(label for view in largest_first for label in view.labels)
    labels = tuple(label for label in order if label in legs)
    symbols = {label: get_symbol(number) for number, label in enumerate(order)}
    inputs = ",".join("..." + "".join(symbols[label] for label in view.labels) for view in views)
    volume = prod(extents.values())
    innermost = "".join(label for label, _, _ in largest_first[0].long_axes[-1:])
    per_entry = machine.EINSUM + sum(_miss_seconds(view, innermost) for view in views)
    per_entry += machine.ROW / extents.get(innermost, 1)
    return Einsum(
        labels,
        flops=volume * (len(views) - (len(labels) == len(extents))),
        scratch=buffer_entries(volume, len(views) + 1),
        seconds=volume * per_entry
        + machine.write_seconds(prod(extents[label] for label in labels)),
        subscripts=f"{inputs}->...{''.join(symbols[label] for label in labels)}",
    )


def _runs(view: View, wanted: Sequence[str]) -> list[_Run]:
    """The longest stretches of ``wanted`` axes that reshape into one without a copy."""
    runs: list[_Run] = []
    previous = None
    for label, extent, stride in view.long_axes:
        if label in wanted and previous == extent * stride:
            runs[-1] += (label,)
        elif label in wanted:
            runs.append((label,))
        previous = stride if label in wanted else None
    return runs


def _common_runs(ours: Sequence[_Run], theirs: Sequence[_Run]) -> list[_Run]:
    steps = {step for run in theirs for step in pairwise(run)}
    common: list[_Run] = []
    for run in ours:
        for position, label in enumerate(run):
            if position and (run[position - 1], label) in steps:
                common[-1] += (label,)
            else:
                common.append((label,))
    return common


@dataclass
class _Products:
    """The ways to see a contraction of two views as a batch of matrix products.

    A side is either copied, and then has any layout, or used in place, and then only a run of
    its axes can be a matrix axis. The labels left over join the batch.
    """

    left: View
    right: View
    legs: _Run
    extents: dict[str, int]
    twins: bool
    policy: Policy

    def kernels(self) -> Iterator[Matmul]:
        left, right = self.left, self.right
        summed = [label for label, _, _ in left.long_axes if label not in self.legs]
        if not summed:
            return
        for copies in product((False, True), repeat=2):
            if any(
                copy and prod(view.shape) > self.policy.cap
                for view, copy in zip((left, right), copies)
            ):
                continue
            in_place = [_runs(v, summed) for v, copy in zip((left, right), copies) if not copy]
            inners = _common_runs(in_place[0], in_place[-1]) if in_place else [tuple(summed)]
            for inner in inners:
                rows = self._free_run(left, right, inner, copies[0])
                columns = self._free_run(right, left, inner, copies[1])
                if rows is not None and columns is not None:
                    yield from self._kernel(inner, rows, columns, copies)

    def _size(self, labels: Sequence[str]) -> int:
        return prod(self.extents[label] for label in labels)

    def _free_run(self, view: View, other: View, inner: _Run, copy: bool) -> _Run | None:
        """The longest free axis that BLAS accepts: one of a matrix's axes must have stride 1."""
        free = [label for label, _, _ in view.long_axes if label not in other.labels]
        if copy or not free:
            return tuple(free)
        last, _, stride = view.long_axes[-1]
        runs = [run for run in _runs(view, free) if stride == 1 and last in run + inner]
        return max(runs, key=self._size, default=None)

    def _kernel(
        self, inner: _Run, rows: _Run, columns: _Run, copies: tuple[bool, ...]
    ) -> Iterator[Matmul]:
        views = self.left, self.right
        inner += tuple(
            k for k, extent in self.extents.items() if extent == 1 and k not in self.legs
        )
        rest = [label for label in self.extents if label not in inner + rows + columns]
        summed = [label for label in rest if label not in self.legs]
        batch = summed + [label for label in rest if label in self.legs]
        calls, m, n, k = map(self._size, (batch, rows, columns, inner))
        if summed and calls * m * n > self.policy.cap:
            return

        sides = []
        for view, free, copy in zip(views, (rows, columns), copies):
            flipped = copy and view.long_axes[-1][0] in free
            groups = [(label,) if label in view.labels else () for label in batch]
            axes = [*groups, *((inner, free) if flipped else (free, inner))]
            sides.append(Side(tuple(tuple(map(view.labels.index, g)) for g in axes), copy, flipped))
        symmetric = self.twins and sides[0] == sides[1]

        flops = m * (m + 1) * k if symmetric else 2 * m * n * k
        is_split = self.policy.threaded_blas and flops > machine.THREADED_FLOPS
        product = calls * (flops * machine.FLOP + (m + n) * k * machine.READ)
        product = (product + machine.write_seconds(calls * m * n)) / (1.8 if is_split else 1)
        seconds = calls * (machine.BLAS_CALL + symmetric * m * n * machine.MIRROR)
        scratch = rounded = 0
        if summed:
            seconds += calls * (m * n * 2 * machine.READ + machine.ROW)
            scratch += calls * m * n + buffer_entries(calls * m * n, 1)
        for view, side, free in list(zip(views, sides, (rows, columns)))[: 2 - symmetric]:
            size = prod(view.shape)
            rounded += size
            innermost = [k for k in (free if side.flipped else inner) if self.extents[k] > 1][-1]
            if side.copy:
                scratch += size
                seconds += size * (
                    _miss_seconds(view, innermost) + machine.ROW / self.extents[innermost]
                )
                seconds += size * machine.READ + machine.write_seconds(size)
            elif not free:
                seconds += calls * k * _miss_seconds(view, innermost)

        labels = (*batch[len(summed) :], *rows, *columns)
        left, right = sides
        kernel = Matmul(
            labels,
            calls * flops,
            scratch,
            seconds + product,
            left,
            right,
            len(summed),
            symmetric,
            False,
        )
        yield kernel
        if self.policy.single:
            rounding = 2 * machine.READ * (rounded + calls * m * n * (1 + k // SINGLE_SUM))
            scratch += (rounded + calls * m * n) // 2 + buffer_entries(rounded, 3)
            seconds += product / 2 + rounding
            yield replace(kernel, scratch=scratch, seconds=seconds, single=True)
