"""The kernels that do a step, and the layouts that they work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from string import ascii_letters
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.errors import LimitError

_EINSUM_LABELS = len(ascii_letters)
_NUMPY_BUFFER = 8192

SINGLE_SUM = 2048
"""The most terms that are added up in single precision."""

Labels = tuple[str, ...]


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
    device: machine.Device | None = None
    """The steps run there, and not with NumPy on threads."""


class View(NamedTuple):
    """An array or a block of one, as a kernel meets it. Strides count entries."""

    labels: tuple[str, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    among: int
    """The entries of the whole array, or of the part of it that is read over and over."""

    @property
    def long_axes(self) -> list[tuple[str, int, int]]:
        """Label, extent and stride of the axes longer than 1, the others having no layout."""
        return [axis for axis in zip(*self[:3]) if axis[1] > 1]

    def read_seconds(self) -> float:
        """The time to read it in memory order."""
        stretch = 1
        for _, extent, stride in reversed(self.long_axes):
            stretch *= extent if stride == stretch else 1
        return machine.read_seconds(prod(self.shape), stretch, self.among)

    def miss_seconds(self, label: str) -> float:
        """The extra time that an entry takes when the innermost loop runs along ``label``."""
        reach = max([e * s for name, e, s in self.long_axes if name == label and s > 1], default=0)
        if not reach:
            return 0.0
        return machine.CACHE_MISS if reach > machine.LARGE else machine.STRIDE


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
class Copy(Kernel):
    """Bring a block into contiguous float64 memory, with its ``axes`` in this order."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class Einsum(Kernel):
    """One loop nest outside BLAS: traces, entrywise products and transposed inner products."""

    subscripts: str


Side = tuple[tuple[int, ...], ...]
"""The groups of an operand's axes that become the batch axes, the free axis and the summed one."""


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
    single: bool = False

    def swapped(self) -> "Matmul":
        """The kernel for the operands the other way round, which gives transposed matrices."""
        columns = len(self.labels) - len(self.right[-2])
        rows = columns - len(self.left[-2])
        labels = self.labels[:rows] + self.labels[columns:] + self.labels[rows:columns]
        return replace(self, labels=labels, left=self.right, right=self.left)


def buffer_entries(volume: int, arrays: int) -> int:
    """What NumPy may allocate to iterate over strided arrays."""
    return arrays * min(volume, _NUMPY_BUFFER)


def copy_kernel(view: View, order: Labels | None = None) -> Copy:
    """The kernel that copies ``view``, with its labels in ``order`` if one is given."""
    axes = tuple(map(view.labels.index, order) if order else range(len(view.labels)))
    size, row = prod(view.shape), 1
    per_entry = 0.0
    for axis in reversed(axes):
        if row == 1 < view.shape[axis] and view.strides[axis] > 1:
            per_entry += view.miss_seconds(view.labels[axis])
        elif view.shape[axis] > 1 and view.strides[axis] != row:
            break
        row *= view.shape[axis]
    seconds = size * (per_entry + machine.ROW / row)
    seconds += view.read_seconds() + machine.write_seconds(size) - size * machine.READ
    return Copy(order or view.labels, 0, 0, seconds, axes)


def einsum_kernel(views: Sequence[View], legs: Labels, extents: dict[str, int]) -> Einsum:
    """The kernel that can do any step."""
    if len(extents) > _EINSUM_LABELS:
        raise LimitError(f"a step has {len(extents)} indices; the limit is {_EINSUM_LABELS}.")
    largest_first = sorted(views, key=lambda view: -prod(view.shape))
    order = dict.fromkeys([label for view in largest_first for label in view.labels])
    labels = tuple([label for label in order if label in legs])
    symbols = dict(zip(order, ascii_letters))
    *inputs, output = (
        "..." + "".join(map(symbols.__getitem__, axes))
        for axes in (*(view.labels for view in views), labels)
    )
    volume = prod(extents.values())
    innermost = "".join([label for label, _, _ in largest_first[0].long_axes[-1:]])
    per_entry = machine.EINSUM + machine.ROW / extents.get(innermost, 1)
    per_entry += sum([view.miss_seconds(innermost) for view in views])
    traffic = sum([view.read_seconds() - prod(view.shape) * machine.READ for view in views])
    traffic += machine.write_seconds(prod([extents[label] for label in labels]))
    return Einsum(
        labels,
        flops=volume * (len(views) - (len(labels) == len(extents))),
        scratch=buffer_entries(volume, len(views) + 1),
        seconds=volume * per_entry + traffic,
        subscripts=f"{','.join(inputs)}->{output}",
    )
