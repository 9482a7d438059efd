"""Running steps with PyTorch. Nothing here waits for the device, or reads a value from it."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from autoray import do  # type: ignore[import-untyped]

from invariantc.arrays.pytorch import Tensor
from invariantc.arrays.system.threads import Team
from invariantc.compiler.ir.kernels import SINGLE_SUM, Copy, Einsum, Matmul
from invariantc.compiler.ir.schedule import Add, Compute, Schedule
from invariantc.runtime.backends.interpreter import State, arranged
from invariantc.runtime.backends.products import matrices

_LONGEST_DOT = 2**30  # BLAS counts entries in 32 bits


def run(schedule: Schedule, operands: Sequence[Tensor], device: Any) -> list[Tensor]:
    """The results of ``schedule``, in float64."""
    state = _DeviceState(operands, device)
    state.run(schedule.steps)
    return [arranged(state.values[ref.value], ref, order) for ref, order in schedule.results]


def is_native(tensor: Tensor) -> bool:
    """Whether a schedule can read the tensor in place."""
    return bool(tensor.dtype == torch.float64 and tensor.is_contiguous())


def as_native(tensor: Tensor) -> Tensor:
    """The tensor in contiguous float64 memory, copied only if it must be."""
    return tensor if is_native(tensor) else _copied(tensor)


def _copied(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float64, copy=True, memory_format=torch.contiguous_format)


class _DeviceState(State):
    def __init__(self, operands: Sequence[Tensor], device: Any) -> None:
        super().__init__(dict(enumerate(operands)), Team(1), None, None)
        self._device = device

    def _zeros(self, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self._device)

    def _compute(self, step: Compute) -> Tensor:
        kernel, arrays = step.kernel, [self._read(operand) for operand in step.operands]
        if isinstance(kernel, Copy):
            return as_native(arrays[0].permute(kernel.axes))
        if isinstance(kernel, Einsum):
            result = do("einsum", kernel.subscripts, *arrays)
            # Of one operand that may be a view, and no result may share the caller's memory.
            return _copied(result) if len(arrays) == 1 else as_native(result)
        assert isinstance(kernel, Matmul)
        rows, columns = map(matrices, arrays, (kernel.left, kernel.right))
        result = (_single_products if kernel.single else _products)(rows, columns)
        if kernel.summed:
            result = do("sum", result, tuple(range(kernel.summed)))
        labels = (label for operand in step.operands for label in operand.labels)
        extents = dict(zip(labels, (size for array in arrays for size in array.shape)))
        return as_native(do("reshape", result, [extents[label] for label in kernel.labels]))

    def _add(self, step: Add) -> None:
        target, labels = self._read(step.target), step.target.labels
        strides = dict.fromkeys(labels, 0)
        if len(strides) < len(labels):
            for label, stride in zip(labels, target.stride()):
                strides[label] += stride
            sizes = [target.shape[labels.index(label)] for label in strides]
            target = target.as_strided(sizes, list(strides.values()))
        source = self._addend(step.source, list(strides)) if step.source else 1
        target.add_(source, alpha=step.coefficient)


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
