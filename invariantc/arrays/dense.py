"""A NumPy array, in memory or mapped from a file."""

import mmap
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import Floats, Slices, native
from invariantc.arrays.complex_tensor import ComplexTensor
from invariantc.arrays.source import FLOAT64, Source
from invariantc.arrays.tiles import contiguous_layout
from invariantc.compiler.cost import machine
from invariantc.compiler.cost.chunks import ChunkLayout

_ALWAYS_CACHED = 2**25  # bytes of a mapped file; 32 MB stays in any system's page cache


class Dense(Source):
    """Of any real type and any strides. The array is not copied."""

    is_lazy = False

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self.shape, self.dtype, flags = array, array.shape, array.dtype, array.flags
        self.is_native = self.dtype == FLOAT64 and flags.c_contiguous and flags.aligned

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        return self.array[block]

    def operand(self, load: bool = False) -> Any:
        return self.array if load or self.is_native else native(self.array)

    def to_array(self) -> Floats:
        return native(self.array)

    def members(self, which: int | slice) -> NDArray[Any]:
        return self.array[which, ...]

    def within(self, limit: int) -> Source:
        if self.array.nbytes <= max(limit, _ALWAYS_CACHED):
            return self
        owner: Any = self.array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if not isinstance(owner, mmap.mmap):
            return self
        with suppress(AttributeError, OSError):  # only Linux takes this advice, to read ahead
            owner.madvise(mmap.MADV_HUGEPAGE)
        layout = self.best_layout()
        is_mapped = Dense(self.array.T if layout.is_reversed else self.array).is_native
        layout = layout._replace(is_mapped=is_mapped)
        return self.streamed().with_attributes(layout=layout, modes=self.modes)

    def best_layout(self) -> ChunkLayout:
        strides = self.array.strides
        return contiguous_layout(self.shape, self.dtype, abs(strides[0]) < abs(strides[-1]))

    def copied(self, limit: int, region: Slices | None = None) -> Floats:
        return np.array(self.array[region] if region else self.array, np.float64, order="C")

    def mirrored(self, first: int, second: int) -> Source:
        return Dense(self.array.swapaxes(first, second))


TensorLike = NDArray[Any] | Source
"""What drivers and solvers pass among themselves: a source, or an array that they have checked."""

Alike = TypeVar("Alike", Floats, Source, TensorLike)
"""For a function that gives an array for an array, and a source for a source."""


def source_of(tensor: TensorLike) -> Source:
    """Without any check. Users' data go through :func:`as_source`."""
    if isinstance(tensor, np.ndarray):
        if tensor.dtype.kind != "c":
            return Dense(tensor)
        is_native = tensor.dtype == np.complex128 and tensor.flags.c_contiguous
        return ComplexTensor(Dense(tensor), is_native and tensor.flags.aligned)
    return tensor if isinstance(tensor, Source) else Dense(np.asarray(tensor))


def plain_array(tensor: Any, shape: tuple[int, ...]) -> Floats | None:
    """A real array of this shape, without labels, in contiguous float64; unless that takes long."""
    if type(tensor) is Dense and not tensor.modes:
        tensor = tensor.array
    if type(tensor) is not np.ndarray or tensor.shape != shape:
        return None
    if tensor.dtype is FLOAT64 and (flags := tensor.flags).c_contiguous and flags.aligned:
        return tensor
    is_quick = tensor.size <= machine.TILE and tensor.dtype.kind in "biuf"
    return native(tensor) if is_quick else None


def is_streamed(tensor: TensorLike) -> bool:
    """Whether it is read tile by tile, so that each pass counts and no copy may be made."""
    return not isinstance(tensor, np.ndarray) and tensor.layout is not None
