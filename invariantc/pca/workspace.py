"""How a driver spends its memory limit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invariantc.compiler.machine import ENTRY_BYTES
from invariantc.compiler.spec import Entries, TensorSpec
from invariantc.errors import LimitError, MemoryLimitError, ShapeError
from invariantc.graph.expression import operand_orders, terms_of
from invariantc.runtime.arrays import (
    Floats,
    LazyTensor,
    Slices,
    Source,
    as_source,
    blocks,
    entrywise,
    is_native,
    read,
)
from invariantc.runtime.memory import resolve_limit
from invariantc.runtime.program import Compilable, Program, compile
from invariantc.runtime.sparse import SparseTensor, Stored

Request = tuple[Compilable, Mapping[str, TensorSpec]]
"""What to compile, and the specs of at least its operands."""

_COPIES = 3
_TINY = 2**12
_SPARSE_SLOWDOWN = 300  # of an operation on a stored entry, beside one in a dense product
_SAFE_MAGNITUDE = 2.0**16


class Workspace:
    """Half of the limit goes to programs, three eighths to the driver, and one to scanning.

    The driver's share holds transformed copies of the tensor. Where they do not fit, they are
    computed again whenever a block is read.

    If the ``data`` are sparse, so is every operand of their order. They are scanned as one block
    of their stored entries, and copies of those are always held.
    """

    def __init__(self, memory_limit: float | None, data: Source | None = None) -> None:
        self._sparse = data.spec if isinstance(data, SparseTensor) else None
        self.slowdown = _SPARSE_SLOWDOWN if self._sparse else 1
        self.limit = resolve_limit(memory_limit)
        self.own_bytes = 3 * self.limit // 8
        self.scan_bytes = self.limit // 8

    def compile(self, requests: Iterable[Request], own_bytes: int = 0) -> list[Program]:
        """Compile all requests, or name the least limit under which all fit, with ``own_bytes``."""
        programs, least = [], -(-8 * own_bytes // 3)
        for what, specs in requests:
            members = what if isinstance(what, Iterable) else [what]
            used = operand_orders(term for member in members for term in terms_of(member))
            specs = {name: self._stored(specs[name]) for name in used}
            try:
                programs.append(compile(what, specs, memory_limit=max(self.limit // 2, 1)))
            except MemoryLimitError as error:
                least = max(least, 2 * error.least)
        if least > self.limit:
            raise MemoryLimitError(self.limit, least)
        return programs

    def _stored(self, spec: TensorSpec) -> TensorSpec:
        data = self._sparse
        if not data or not data.storage or len(spec.shape) != len(data.shape):
            return spec
        entries = Entries(min(data.storage.count, prod(spec.shape)))
        return TensorSpec(spec.shape, spec.symmetric, entries)

    def entries(self, shape: Sequence[int]) -> int:
        """What a pass over the data, of this shape, and over a vector for each mode reads."""
        storage = self._sparse.storage if self._sparse else None
        return storage.count + sum(shape) if storage else prod(shape)

    def can_copy(self, shape: Sequence[int]) -> bool:
        """Whether tensors of this shape are held in memory."""
        return _COPIES * ENTRY_BYTES * prod(shape) <= self.own_bytes

    def scan(self, tensor: Source) -> Iterator[tuple[Slices, Floats]]:
        """Each small block, with its place."""
        if isinstance(tensor, SparseTensor):
            return iter([(Stored(tensor.pattern), tensor.values)] if len(tensor.values) else [])
        return ((block, read(tensor, block)) for block in blocks(tensor.shape, self.scan_bytes))

    def derive(self, shape: tuple[int, ...], compute: Callable[[Slices], NDArray[Any]]) -> Source:
        """The tensor whose blocks ``compute`` gives. It is only ever asked for small ones."""

        def fill(block: Slices) -> Floats:
            result = np.empty([cut.stop - cut.start for cut in block])
            for part in blocks(result.shape, self.scan_bytes):
                place = (slice(b.start + p.start, b.start + p.stop) for b, p in zip(block, part))
                result[part] = compute(tuple(place))
            return result

        if self.can_copy(shape):
            return fill(tuple(slice(0, size) for size in shape))
        return LazyTensor(shape, fill)

    def alike(self, tensor: Source, compute: Callable[[Slices], Floats]) -> Source:
        """The same for the shape of ``tensor``, whose zeros ``compute`` must leave as they are."""
        if isinstance(tensor, SparseTensor):
            return entrywise(tensor, compute)
        return self.derive(tensor.shape, compute)

    def map(self, function: Callable[[Floats], Floats], tensor: Source) -> Source:
        """Apply a function to every entry."""
        return self.alike(tensor, lambda block: function(read(tensor, block)))

    def rescaled(self, tensor: Source, largest: float) -> tuple[Source, float]:
        """The tensor over a scale at which its powers stay within float64, and that scale."""
        if not largest or 1 / _SAFE_MAGNITUDE < largest < _SAFE_MAGNITUDE:
            if is_native(tensor) or not self.can_copy(tensor.shape):
                return tensor, 1.0
            largest = 1.0
        return self.map(lambda values: values / largest, tensor), largest


def formed(tensor: SparseTensor, space: Workspace) -> tuple[Source, Workspace]:
    """For the tests that compare a tensor with simulated Gaussian ones, which are dense."""
    if not space.can_copy((2, *tensor.shape)):
        raise LimitError(
            f"given sigma, this statistic is compared with dense noise of shape {tensor.shape}, "
            "which does not fit in the memory limit. Call detect without sigma."
        )
    return tensor.form(), Workspace(space.limit)


def data_tensor(given: ArrayLike, driver: str) -> Source:
    """The user's tensor, which must have order 3 or more.

    A sparse one is formed if that takes less memory than its entries do, or next to none.
    """
    tensor = as_source(given)
    if len(tensor.shape) < 3:
        raise ShapeError(
            f"{driver} needs a tensor of order 3 or more, but the shape {tensor.shape} "
            f"has order {len(tensor.shape)}."
        )
    if isinstance(tensor, SparseTensor) and prod(tensor.shape) <= max(
        2 * len(tensor.values), _TINY
    ):
        return tensor.form().astype(tensor.dtype, copy=False)
    return tensor
