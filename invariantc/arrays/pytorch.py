"""A PyTorch tensor, on any device. Nothing here imports PyTorch."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import Slices
from invariantc.arrays.dense import Dense
from invariantc.arrays.source import Source
from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import DataError


def is_torch(given: object) -> bool:
    """Whether this is a PyTorch tensor, of which there are none until PyTorch is imported."""
    return isinstance(given, getattr(sys.modules.get("torch"), "Tensor", ()))


class TorchTensor(Source):
    """It stays where it is, and programs run there. Reading a block brings that to the host."""

    backend = "torch"

    def __init__(self, tensor: Any, name: str = "the tensor") -> None:
        if tensor.is_nested or tensor.is_quantized:
            raise DataError(f"{name} is not a regular array of numbers: it is nested or quantised.")
        if str(tensor.layout) != "torch.strided":
            raise DataError(
                f"{name} has the layout {tensor.layout}, but this needs a dense tensor. Call its "
                "to_dense(), or make a SparseTensor of its indices and values."
            )
        if tensor.is_complex():
            raise DataError(f"{name} has complex values, which programs take only in NumPy arrays.")
        # NumPy lacks most short floats. To a check of rounding, all are as rough as its own.
        self._is_short = tensor.is_floating_point() and tensor.element_size() < 4
        dtype = "float16" if self._is_short else str(tensor.dtype).removeprefix("torch.")
        self.tensor, self.shape, self.dtype = tensor, checked_shape(tensor.shape), np.dtype(dtype)

    def __getitem__(self, block: Slices) -> NDArray[Any]:
        if self.tensor.is_meta:
            raise DataError("a tensor on the meta device has no entries. Only programs take one.")
        part = self.tensor.detach()[block].to("cpu", copy=True)  # readers take it for their own
        return np.asarray((part.float() if self._is_short else part).numpy())

    def for_host(self) -> Source:
        """For code that expects NumPy's arrays back: a view of the same memory, if that can be."""
        if self.tensor.device.type == "cpu" and not self._is_short:
            return Dense(np.asarray(self.tensor.numpy(force=True)))
        return self.with_attributes(backend="numpy")
