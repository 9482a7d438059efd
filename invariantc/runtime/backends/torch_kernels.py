"""The PyTorch back end. Nothing here waits for the device, or reads a value from it."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch
from autoray import do  # type: ignore[import-untyped]
from torch import Tensor

from invariantc.compiler.ir.kernels import SINGLE_SUM, Copy, Einsum, Matmul
from invariantc.compiler.ir.schedule import Compute
from invariantc.runtime.backends.table import Backend, Frame, Kernel, matrices, result_shape

_LONGEST_DOT = 2**30  # BLAS counts entries in 32 bits


def torch_backend(device: Any) -> Backend:
    """For tensors on this device, in float64."""
    zeros, empty = partial(torch.zeros, device=device), partial(torch.empty, device=device)
    kernels: dict[type, Kernel] = {Copy: _copy, Einsum: _einsum, Matmul: _matmul}
    return Backend("PyTorch", kernels, torch.float64, zeros, empty, _diagonal, _add)


def is_native(tensor: Tensor) -> bool:
    """Whether a schedule can read the tensor in place."""
    return bool(tensor.dtype == torch.float64 and tensor.is_contiguous())


def as_native(tensor: Tensor) -> Tensor:
    """The tensor in contiguous float64 memory, copied only if it must be."""
    return tensor if is_native(tensor) else _copied(tensor)


def _copied(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float64, copy=True, memory_format=torch.contiguous_format)


def _copy(kernel: Copy, step: Compute, arrays: Sequence[Tensor], frame: Frame) -> Tensor:
    return as_native(arrays[0].permute(kernel.axes))


def _einsum(kernel: Einsum, step: Compute, arrays: Sequence[Tensor], frame: Frame) -> Tensor:
    result = do("einsum", kernel.subscripts, *arrays)
    # Of one operand that may be a view, and no result may share the caller's memory.
    return _copied(result) if len(arrays) == 1 else as_native(result)


def _matmul(kernel: Matmul, step: Compute, arrays: Sequence[Tensor], frame: Frame) -> Tensor:
    rows, columns = map(matrices, arrays, (kernel.left, kernel.right))
    result = (_single_products if kernel.single else _products)(rows, columns)
    if kernel.summed:
        result = do("sum", result, tuple(range(kernel.summed)))
    return as_native(do("reshape", result, result_shape(step, arrays)))


def _diagonal(tensor: Tensor, labels: Sequence[str]) -> Tensor:
    strides = dict.fromkeys(labels, 0)
    for label, stride in zip(labels, tensor.stride()):
        strides[label] += stride
    sizes = [tensor.shape[labels.index(label)] for label in strides]
    return tensor.as_strided(sizes, list(strides.values()))


def _add(target: Tensor, source: Any, coefficient: float, is_first: bool) -> None:
    target.add_(source, alpha=coefficient)


def _products(rows: Tensor, columns: Tensor) -> Tensor:
    if not rows.numel() == columns.numel() == rows.shape[-1]:
        return do("matmul", rows, columns.mT)
    stretches = (side.flatten().split(_LONGEST_DOT) for side in (rows, columns))
    return reduce(torch.add, map(torch.dot, *stretches)).reshape([1] * rows.ndim)


def _single_products(rows: Tensor, columns: Tensor) -> Tensor:
    """Products in float32 over short stretches of the summed axis, added up in float64."""
    (left, left_scale), (right, right_scale) = _rounded(rows), _rounded(columns)
    shape = [*map(max, rows.shape[:-2], columns.shape[:-2]), rows.shape[-2], columns.shape[-2]]
    total, part = rows.new_zeros(shape), left.new_empty(shape)
    for ours, theirs in zip(left.split(SINGLE_SUM, -1), right.split(SINGLE_SUM, -1)):
        total += torch.matmul(ours, theirs.mT, out=part)  # autocast leaves a call with out alone
    return total.mul_(left_scale).mul_(right_scale.mT)


def _rounded(array: Tensor) -> tuple[Tensor, Tensor]:
    """Each row in float32 and a power of two, so that its scale is no matter."""
    largest = torch.maximum(array.amax(-1, keepdim=True), -array.amin(-1, keepdim=True))
    largest.clamp_(min=torch.finfo(torch.float64).tiny)
    scale = largest.div_(torch.frexp(largest).mantissa.mul_(2))
    return (array / scale).float(), scale
