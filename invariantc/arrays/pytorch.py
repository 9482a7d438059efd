"""PyTorch tensors as operands, and as sources of blocks for code that works with NumPy."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.conversion import LazyTensor, Slices, Source, complex_values
from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import DataError

Tensor: TypeAlias = Any
"""A ``torch.Tensor``."""


@dataclass(frozen=True, eq=False)
class DeviceTensor(LazyTensor):
    """A PyTorch tensor that stays where it is. Reading a block brings that block to the host."""

    tensor: Tensor = field(kw_only=True)
    is_for_host: bool = field(default=False, kw_only=True)
    """Whether it was handed to code that works with NumPy, and so expects arrays back."""


def as_placed(tensor: Tensor, name: str = "the tensor") -> DeviceTensor:
    """A PyTorch tensor as an operand. It must be dense, real and not empty."""
    if tensor.is_nested or tensor.is_quantized:
        raise DataError(f"{name} is not a regular array of numbers: it is nested or quantised.")
    if str(tensor.layout) != "torch.strided":
        raise DataError(
            f"{name} has the layout {tensor.layout}, but this needs a dense tensor. Call its "
            "to_dense(), or make a SparseTensor of its indices and values."
        )
    if tensor.is_complex():
        raise complex_values(name)
    # NumPy lacks most short floats. To a check of rounding, all are as rough as its own.
    dtype = "float16" if _is_short_float(tensor) else str(tensor.dtype).removeprefix("torch.")
    shape = checked_shape(tensor.shape)
    return DeviceTensor(shape, partial(_fetch, tensor), np.dtype(dtype), tensor=tensor)


def _fetch(tensor: Tensor, block: Slices) -> NDArray[Any]:
    if tensor.is_meta:
        raise DataError("a tensor on the meta device has no entries. Only programs take one.")
    part = tensor.detach()[block].to("cpu", copy=True)  # readers take it for their own
    return np.asarray((part.float() if _is_short_float(part) else part).numpy())


def as_host(tensor: Tensor, name: str = "the tensor") -> Source:
    """What NumPy code can read: a view of the same memory, or else blocks that are fetched."""
    placed = replace(as_placed(tensor, name), is_for_host=True)
    is_viewable = tensor.device.type == "cpu" and not _is_short_float(tensor)
    return np.asarray(tensor.numpy(force=True)) if is_viewable else placed


def as_array(tensor: Tensor, name: str = "the tensor") -> NDArray[Any]:
    """The same as one array, for code that needs all of it at once."""
    source = as_host(tensor, name)
    return source if isinstance(source, np.ndarray) else source[(slice(None),) * tensor.ndim]


def _is_short_float(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.element_size() < 4)


def any_placed(arrays: Iterable[object]) -> bool:
    """Whether these operands, or their samples, call for PyTorch tensors as results."""
    held = (getattr(each, "samples", each) for each in arrays)
    return any(isinstance(each, DeviceTensor) and not each.is_for_host for each in held)
