"""Choosing a step's kernel: a batch of matrix products over views if that is faster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.kernels import (
    SINGLE_SUM,
    Einsum,
    Kernel,
    Matmul,
    Policy,
    View,
    buffer_entries,
    copy_kernel,
    einsum_kernel,
)

_Run = tuple[str, ...]

_COMPLEX_FLOPS = 4  # real ones, for each of a sum of complex products
_LEAST_HERMITIAN = 24  # rows and terms; with fewer, parting real from imaginary costs what it saves
_LEAST_PANEL = 80  # rows; with fewer, rereading the other matrix costs what a copy would


class Selection(NamedTuple):
    """A kernel, the order of axes into which each operand is first copied, if any, and the time."""

    seconds: float
    kernel: Kernel
    copies: tuple[_Run | None, ...]


@lru_cache(maxsize=8192)
def select_kernel(
    views: tuple[View, ...],
    legs: _Run,
    is_self_product: bool,
    copy_weights: tuple[float, ...],
    policy: Policy,
) -> Selection:
    """The fastest kernel whose temporary arrays are, if possible, within the policy's cap.

    ``is_self_product`` says that the two views are one array, with shared labels on the same axes.
    A copy of a view may be hoisted out of loops, so its time is multiplied by its ``copy_weights``.
    """
    extents = {label: extent for view in views for label, extent in zip(view.labels, view.shape)}
    einsum = einsum_kernel(views, legs, extents, policy.holds_single)
    if policy.device:
        einsum = _with_device_copies(einsum, views, extents)
    if policy.is_complex:
        einsum = replace(
            einsum,
            flops=_COMPLEX_FLOPS * einsum.flops,
            scratch=einsum.scratch + _conjugated(views),
            seconds=2 * einsum.seconds,
        )
    found = [Selection(einsum.seconds, einsum, (None,) * len(views))]
    if len(views) == 2:
        found.extend(
            _MatmulMappings(
                views, legs, extents, is_self_product, copy_weights, policy
            ).selections()
        )
    return min(found, key=lambda each: (each.kernel.overflows(policy.cap), each.seconds))


def _conjugated(views: Sequence[View]) -> int:
    """The entries that may be copied to conjugate them: those of the smaller of two operands."""
    return min(prod(view.shape) for view in views) * (len(views) - 1)


def _with_device_copies(einsum: Einsum, views: Sequence[View], extents: dict[str, int]) -> Einsum:
    """A device's einsum may copy its result, and both operands if it sums over a product."""
    copied = prod([extents[label] for label in einsum.labels])
    if len(views) == 2 and len(einsum.labels) < len(extents):
        copied += sum([prod(view.shape) for view in views])
    return replace(einsum, scratch=copied, seconds=einsum.seconds + machine.write_seconds(copied))


def _runs(view: View, wanted: Sequence[str]) -> list[_Run]:
    """The maximal runs of ``wanted`` axes that reshape into one axis without a copy."""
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
class _MatmulMappings:
    """The mappings of a contraction of two views onto a batch of matrix products.

    A side is either copied, and then has any layout, or used in place, and then only a run of
    its axes can be a matrix axis. The labels left over join the batch.
    """

    views: tuple[View, ...]
    legs: _Run
    extents: dict[str, int]
    is_self_product: bool
    copy_weights: tuple[float, ...]
    policy: Policy

    def selections(self) -> Iterator[Selection]:
        left, right = self.views
        summed = [label for label, _, _ in left.long_axes if label not in self.legs]
        if not summed:
            return
        runs = [_runs(view, summed) for view in self.views]
        choices = [[False, True][: 1 + (prod(v.shape) <= self.policy.cap)] for v in self.views]
        for copies in product(*choices):
            in_place = [own for own, copy in zip(runs, copies) if not copy]
            inners = _common_runs(in_place[0], in_place[-1]) if in_place else [tuple(summed)]
            for inner in inners:
                rows = self._free_run(left, right, inner, copies[0])
                columns = self._free_run(right, left, inner, copies[1])
                if rows is not None and columns is not None:
                    yield from self._selections(inner, rows, columns, copies)

    def _size(self, labels: Sequence[str]) -> int:
        return prod([self.extents[label] for label in labels])

    def _free_run(self, view: View, other: View, inner: _Run, copy: bool) -> _Run | None:
        """The longest free axis that BLAS accepts: one of a matrix's axes must have stride 1."""
        free = [label for label, _, _ in view.long_axes if label not in other.labels]
        if copy or not free:
            return tuple(free)
        last, _, stride = view.long_axes[-1]
        runs = [run for run in _runs(view, free) if stride == 1 and last in run + inner]
        return max(runs, key=self._size, default=None)

    def _is_strided(self, view: View, batch: Sequence[str], free: _Run, copy: bool) -> bool:
        """Whether a device can read a side in place, as a strided batch of matrices."""
        long = tuple([label for label in batch if self.extents[label] > 1])
        own = tuple([label for label in long if label in view.labels])
        if copy:
            return own in ((), long)
        last, _, stride = view.long_axes[-1]
        is_even = not own or _runs(view, own) == [long]
        return is_even and (bool(free) or (stride == 1 and last not in batch))

    def _selections(
        self, inner: _Run, rows: _Run, columns: _Run, copies: tuple[bool, ...]
    ) -> Iterator[Selection]:
        inner += tuple([k for k, size in self.extents.items() if size == 1 and k not in self.legs])
        used = inner + rows + columns
        rest = [label for label in self.extents if label not in used]
        summed = [label for label in rest if label not in self.legs]
        batch = summed + [label for label in rest if label in self.legs]
        calls, m, n, k = map(self._size, (batch, rows, columns, inner))
        entries = calls * m * n
        if summed and entries > self.policy.cap:
            return

        sides, orders, layouts = [], [], []
        for view, free, copy in zip(self.views, (rows, columns), copies):
            groups = [(label,) if label in view.labels else () for label in batch] + [free, inner]
            layout = groups
            if copy and view.long_axes[-1][0] in free:  # keep the unit-stride axis innermost
                layout = [*groups[:-2], inner, free]
            order = tuple([label for group in layout for label in group]) if copy else view.labels
            sides.append(tuple([tuple(map(order.index, group)) for group in groups]))
            orders.append(order if copy else None)
            layouts.append(tuple(map(view.labels.index, order)))
        symmetric = self.is_self_product and sides[0] == sides[1] and layouts[0] == layouts[1]
        device = self.policy.device  # has no routine for a symmetric product
        symmetric = symmetric and copies[0] == copies[1] and not device

        if self.policy.is_complex:
            symmetric = symmetric and (m == 1 or min(m, k) >= _LEAST_HERMITIAN)

        flops = m * (m + 1) * k if symmetric else 2 * m * n * k
        if self.policy.is_complex:
            flops *= _COMPLEX_FLOPS - symmetric
        arithmetic, reading = calls * flops * machine.FLOP + machine.write_seconds(entries), 0.0
        seconds = calls * machine.BLAS_CALL + symmetric * entries * machine.MIRROR
        scratch = read = 0
        if self.policy.is_complex and not (symmetric and m == 1):
            scratch = _conjugated(self.views) + 2 * entries * symmetric
        if summed:
            seconds += 2 * machine.write_seconds(entries) + calls * machine.ROW
            scratch += entries + buffer_entries(entries, 1)
        copying = packing = 0.0
        for side, (view, free) in enumerate(zip(self.views, (rows, columns))):
            size, own = prod(view.shape), calls * self._size(free) * k
            if side and symmetric:
                reading += size * machine.READ * (m > 1)
                continue
            read += size
            packing += own * machine.PACK * (min(m, n) > 1) * (1 + (size > machine.LARGE))
            if device and not self._is_strided(view, batch, free, copies[side]):
                scratch += own
                seconds += machine.write_seconds(own) + own * machine.CACHE_MISS
            if order := orders[side] or ():
                copying += self.copy_weights[side] * (
                    machine.STEP + copy_kernel(view, order).seconds
                )
                reading += machine.read_seconds(size, size, size) * own / size
            else:
                reading += view.read_seconds() * own / size
                if not free:
                    along = [label for label in inner if self.extents[label] > 1][-1]
                    seconds += calls * k * view.miss_seconds(along)
        labels = (*batch[len(summed) :], *rows, *columns)
        left, right = sides
        kernel = Matmul(labels, calls * flops, scratch, 0, left, right, len(summed), symmetric)
        speedup = machine.blas_speedup(m, n, flops) if self.policy.threaded_blas else 1
        ways = [(kernel, reading + packing, speedup)]
        if not symmetric and (panel := self._panel(rows, columns, k)):
            kernel = replace(kernel, scratch=scratch + prod(self.views[m > n].shape), panel=panel)
            zeroing = entries * machine.READ * (entries > machine.TILE)  # which panels do without
            ways.append((kernel, reading - zeroing, 1))
        for kernel, reading, speedup in ways:
            if not self.policy.holds_single:
                double = seconds + (arithmetic + reading) / speedup
                yield Selection(double + copying, replace(kernel, seconds=double), tuple(orders))
            if self.policy.single:
                blas = arithmetic / 2 + reading * (1 if min(m, n) > 1 else 0.5)
                kernel = replace(kernel, seconds=seconds + blas / speedup)
                kernel = self._in_single(kernel, read, calls, m, n, k)
                yield Selection(kernel.seconds + copying, kernel, tuple(orders))

    def _panel(self, rows: _Run, columns: _Run, terms: int) -> int:
        """The rows at a time of a tall matrix, if those that take most memory are contiguous."""
        sizes = [self._size(rows), self._size(columns)]
        tall, (few, many) = int(sizes[1] > sizes[0]), sorted(sizes)
        panel = machine.UNPACKED_VOLUME // (few * terms)
        is_plain = not (self.policy.device or self.policy.is_complex)
        has_rows = self.views[tall].long_axes[-1][0] not in self.legs or few >= 2 * terms
        is_tall = 1 < few < many / 4 and _LEAST_PANEL <= panel < many
        return panel if is_plain and has_rows and is_tall else 0

    def _in_single(self, kernel: Matmul, read: int, calls: int, m: int, n: int, k: int) -> Matmul:
        """With the costs of rounding ``read`` entries, and of adding long sums in float64."""
        entries, device = calls * m * n, self.policy.device
        seconds = kernel.seconds + machine.STEP / 2
        seconds += machine.READ * entries * (k > SINGLE_SUM) * (1 + k // SINGLE_SUM)
        scratch = kernel.scratch + (read + entries) // 2 + buffer_entries(read, 3)
        if device:
            seconds += machine.READ * (2 * read + entries)
            seconds += machine.step_seconds(device) * (5 + k // SINGLE_SUM)
            scratch += read + entries + 3 * calls * (m + n)
        return replace(kernel, scratch=scratch, seconds=seconds, single=True)
