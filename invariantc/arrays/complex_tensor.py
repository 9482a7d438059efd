"""A tensor as programs on complex numbers read it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import Slices, extents, native, shifted, small_blocks, whole
from invariantc.arrays.source import LazyTensor, Source


class ComplexTensor(Source):
    """The entries of another source, complex or not, in complex128. It is never streamed."""

    is_complex = True

    def __init__(self, entries: Source, is_native: bool = False) -> None:
        self._entries, self.is_native = entries, is_native
        self.shape, self.modes, self.is_lazy = entries.shape, entries.modes, entries.is_lazy
        self.dtype = np.result_type(entries.dtype, np.complex64)

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        return self._entries[block]

    @property
    def real_parts(self) -> tuple[Source, ...]:
        dtype = np.finfo(self.dtype).dtype
        return (
            LazyTensor(self.shape, lambda block: self[block].real, dtype),
            LazyTensor(self.shape, lambda block: self[block].imag, dtype),
        )

    def operand(self, load: bool = False) -> Any:
        return self if load and not self.is_native else self.to_array()

    def to_array(self) -> NDArray[Any]:
        return native(self[whole(self.shape)], np.complex128)

    def members(self, which: int | slice) -> NDArray[Any]:
        return self._entries.members(which)

    def copied(self, limit: int, region: Slices | None = None) -> NDArray[Any]:
        region = region or whole(self.shape)
        result = np.empty(extents(region), np.complex128)
        for part in small_blocks(result.shape, limit // 2):
            result[part] = self[shifted(part, region)]
        return result
