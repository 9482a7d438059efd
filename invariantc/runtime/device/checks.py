"""The checks around a call, done on the device. Only a fault is looked at from the host."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from invariantc.arrays import Source
from invariantc.arrays.blocks import BYTES_PER_SCANNED_ENTRY, SMALLEST_BLOCK
from invariantc.arrays.pytorch import TorchTensor
from invariantc.arrays.rounding import rounding
from invariantc.runtime.device.plans import model_of
from invariantc.runtime.operands import OperandChecker


class DeviceChecker(OperandChecker):
    """Clears PyTorch tensors where they are, and leaves the others, and the messages, to NumPy."""

    def check(self, name: str, array: Source, lead: int = 0) -> None:
        if not (isinstance(array, TorchTensor) and self._is_clear(name, array, lead)):
            super().check(name, array, lead)

    def values(self, results: Sequence[Tensor], arrays: Mapping[str, Source]) -> list[Any]:
        extremes = torch.stack([torch.stack(_extremes(each.detach())) for each in results])
        if not _is_true(extremes.isfinite().all()):
            super().values([np.array(np.nan)], arrays)
        return list(results)

    def _is_clear(self, name: str, array: TorchTensor, lead: int) -> bool:
        spec = self._specs[name]
        if array.shape[lead:] != spec.shape:
            return False
        pairs = [pair for group in spec.symmetric for pair in pairwise(group)]
        if not pairs and (name in self._read_in_full or array.dtype.kind != "f"):
            return True
        batch = array.tensor.detach() if lead else array.tensor.detach()[None]
        room = max(self._limit // BYTES_PER_SCANNED_ENTRY, SMALLEST_BLOCK)
        room = min(room, model_of(batch.device).tile)
        is_clear = batch.new_ones((), dtype=torch.bool)
        for members in batch.split(max(room // batch[0].numel(), 1)):
            is_clear &= _are_clear(members, pairs, rounding(array.dtype), room).all()
        return _is_true(is_clear)


def _is_true(flag: Tensor) -> bool:
    """This waits for the device. A tensor on "meta" has no entries to find fault in."""
    return bool(flag.is_meta or flag)


def _extremes(tensor: Tensor) -> tuple[Tensor, Tensor]:
    return tensor.amin(), tensor.amax()


def _are_clear(
    members: Tensor, pairs: Sequence[tuple[int, int]], tolerance: float, room: int
) -> Tensor:
    """Whether each member is finite, and symmetric in these pairs of modes to within rounding."""
    axes = tuple(range(1, members.ndim))
    tiny = torch.finfo(torch.float64).tiny
    largest = members.new_full((len(members), *[1] * len(axes)), tiny, dtype=torch.float64)
    for block in _blocks(members, room):
        largest = torch.maximum(largest, block.double().abs().amax(axes, keepdim=True))
    is_clear = largest.isfinite().flatten()
    for first, second in pairs:
        mirrored = members.transpose(1 + first, 1 + second)
        gap = norm = 0
        for block, image in zip(_blocks(members, room), _blocks(mirrored, room)):
            values = block.double() / largest
            gap += (image.double() / largest).sub_(values).square_().sum(axes)
            norm += values.square_().sum(axes)
        is_clear &= gap <= tolerance**2 * norm
    return is_clear


def _blocks(tensor: Tensor, room: int) -> Iterator[Tensor]:
    """Views of at most ``room`` entries that cover the tensor."""
    if tensor.numel() <= room:
        yield tensor
        return
    axis = next(axis for axis, size in enumerate(tensor.shape) if size > 1)
    for part in tensor.split(max(room * tensor.shape[axis] // tensor.numel(), 1), axis):
        yield from _blocks(part, room)
