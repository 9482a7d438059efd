"""The dense kernels (copy, einsum, batched matmul), their costs, and the views they read."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, prod
from string import ascii_letters
from typing import NamedTuple

from invariantc.compiler.cost import machine
from invariantc.errors import LimitError

_EINSUM_LABELS = len(ascii_letters)
NUMPY_BUFFER = 8192  # entries; the default of numpy.getbufsize()

SINGLE_SUM = 2048
"""The most terms added in float32 before the sum moves to float64. Longer sums lose more digits to
rounding, and shorter ones make less efficient matrix products.
"""

Labels = tuple[str, ...]


class Policy(NamedTuple):
    """The options under which contraction trees are lowered to a schedule."""

    cap: int
    """The most entries of an intermediate."""
    threaded_blas: bool = False
    """Leave the threads to BLAS, and make no loop that is not needed."""
    single: bool = False
    """Values may be held in float32. On a device, only the products that gain by it are rounded."""
    caches_intermediates: bool = False
    """Do not fuse a value into one with more operands, so that a bound program can cache it."""
    device: machine.Device | None = None
    """The steps run there, and not with NumPy on threads."""
    is_complex: bool = False
    """All values are complex128."""

    @property
    def holds_single(self) -> bool:
        """Whether operands are rounded as they are loaded, and every step takes float32."""
        return self.single and not self.device


class View(NamedTuple):
    """The strided layout of an array or of a block of one. Strides count entries."""

    labels: tuple[str, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    footprint: int
    """The working set, in entries: the whole array, or the part of it that is read repeatedly."""

    @property
    def long_axes(self) -> list[tuple[str, int, int]]:
        """Label, extent and stride of each axis longer than 1; the others do not affect layout."""
        return [axis for axis in zip(*self[:3]) if axis[1] > 1]

    def read_seconds(self) -> float:
        """The time to read it in memory order."""
        run = 1
        for _, extent, stride in reversed(self.long_axes):
            run *= extent if stride == run else 1
        return machine.read_seconds(prod(self.shape), run, self.footprint)

    def miss_seconds(self, label: str) -> float:
        """The extra time that an entry takes when the innermost loop runs along ``label``."""
        reach = max([e * s for name, e, s in self.long_axes if name == label and s > 1], default=0)
        if not reach:
            return 0.0
        return machine.CACHE_MISS if reach > machine.LARGE else machine.STRIDE


@dataclass(frozen=True)
class Kernel:
    """A step's result labels, in memory order, and its costs. ``scratch`` counts entries."""

    labels: tuple[str, ...]
    flops: int
    scratch: int
    seconds: float
    single: bool = field(default=False, kw_only=True)
    """Whether it may round to float32."""

    def overflows(self, cap: int) -> bool:
        """Whether its scratch exceeds two operands and a result of ``cap`` entries each."""
        return self.scratch > 3 * cap


@dataclass(frozen=True)
class Copy(Kernel):
    """Bring a block into contiguous float64 memory, with its ``axes`` in this order."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class Einsum(Kernel):
    """One loop nest outside BLAS: traces, entrywise products and transposed inner products."""

    subscripts: str
    short_sums: str = ""
    """For float32 operands: the same, but with last axes that are left to be summed in float64."""


Side = tuple[tuple[int, ...], ...]
"""The groups of an operand's axes that become the batch axes, the free axis and the summed one."""


@dataclass(frozen=True)
class Matmul(Kernel):
    """A batch of matrix products, of which the first ``summed`` batch axes are then added up.

    If ``symmetric``, both sides are one array, for which BLAS does half the work. With a ``panel``,
    a tall matrix on the left is multiplied that many rows at a time, which BLAS need not copy.
    """

    left: Side
    right: Side
    summed: int
    symmetric: bool
    panel: int = field(default=0, kw_only=True)

    @property
    def free(self) -> tuple[Labels, Labels]:
        """The labels of the rows of its matrices, and of their columns."""
        columns = len(self.labels) - len(self.right[-2])
        return self.labels[columns - len(self.left[-2]) : columns], self.labels[columns:]

    def can_write(self, blocked: Container[str]) -> bool:
        """Whether BLAS can write to an array that is cut along these labels."""
        return not any(label in blocked for own in self.free for label in own[1:])

    def orientation_seconds(self, extents: Mapping[str, int]) -> float:
        """What it costs beyond ``seconds``, which are those of the better way round."""
        rows, columns = (prod([extents[label] for label in own]) for own in self.free)
        if self.panel:
            return 0 if rows > columns else inf
        if 1 < columns <= machine.FEW_COLUMNS < rows / 4:
            return machine.TALL * self.flops / (2 * columns)
        # BLAS zeroes a panel of whole rows before it adds to it, and a wide one leaves the cache.
        is_wide = machine.FEW_COLUMNS < rows < columns / 4 and rows * columns > machine.LARGE
        return is_wide * 2 * machine.READ * prod([extents[label] for label in self.labels])

    def swapped(self) -> "Matmul":
        """The kernel for the operands the other way round, which gives transposed matrices."""
        rows, columns = self.free
        labels = self.labels[: len(self.labels) - len(rows + columns)] + columns + rows
        return replace(self, labels=labels, left=self.right, right=self.left)


def buffer_entries(volume: int, arrays: int) -> int:
    """What NumPy may allocate to iterate over strided arrays."""
    return arrays * min(volume, NUMPY_BUFFER)


def copy_kernel(view: View, order: Labels | None = None, single: bool = False) -> Copy:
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
    return Copy(order or view.labels, 0, 0, seconds * (1 - single / 4), axes, single=single)


def _merged(smaller: Labels, larger: Labels) -> Labels:
    """Both in their own order as far as that allows, and the larger one's axes innermost."""
    order, place = list(dict.fromkeys(larger)), 0
    for label in smaller:
        if label not in order:
            order.insert(place, label)
        place = order.index(label) + 1
    return tuple(order)


def einsum_kernel(
    views: Sequence[View], legs: Labels, extents: dict[str, int], single: bool = False
) -> Einsum:
    """The fallback kernel, ``numpy.einsum``, which can do any step."""
    if len(extents) > _EINSUM_LABELS:
        raise LimitError(f"a step has {len(extents)} indices; the limit is {_EINSUM_LABELS}.")
    by_size = sorted(views, key=lambda view: prod(view.shape))
    order = _merged(by_size[0].labels, by_size[-1].labels)
    labels = tuple([label for label in order if label in legs])
    symbols = dict(zip(order, ascii_letters))

    def subscripts(output: Sequence[str]) -> str:
        texts = ("..." + "".join(map(symbols.__getitem__, v.labels)) for v in views)
        return f"{','.join(texts)}->...{''.join(map(symbols.__getitem__, output))}"

    volume = prod(extents.values())
    innermost = next((label for label in reversed(order) if extents[label] > 1), "")
    per_entry = machine.EINSUM + machine.EINSUM_ROW / extents.get(innermost, 1)
    per_entry += sum([view.miss_seconds(innermost) for view in views])
    traffic = sum([view.read_seconds() - prod(view.shape) * machine.READ for view in views])
    traffic += machine.write_seconds(prod([extents[label] for label in labels]))
    outer = summed = [label for label in order if label not in legs]
    while single and outer and prod([extents[k] for k in summed[len(outer) - 1 :]]) <= SINGLE_SUM:
        outer = outer[:-1]
    short = [*labels, *outer] if outer != summed else None
    parts = 0 if short is None else prod([extents[label] for label in short]) // 2
    return Einsum(
        labels,
        flops=volume * (len(views) - (len(labels) == len(extents))),
        scratch=buffer_entries(volume, len(views) + 1) + parts,
        seconds=volume * per_entry + traffic / (1 + single),
        subscripts=subscripts(labels),
        short_sums="" if short is None else subscripts(short),
        single=single,
    )
