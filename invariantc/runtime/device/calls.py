"""What a ``Program`` does with PyTorch operands. PyTorch is imported only once there are some."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from invariantc.arrays import Floats, LabelledTensor, Source
from invariantc.arrays.labels import stacked
from invariantc.arrays.moments import Given, Operand
from invariantc.arrays.pytorch import DeviceTensor, as_placed
from invariantc.runtime.device import is_torch
from invariantc.runtime.operands import check_complete, describe, match
from invariantc.runtime.plans import Job


def match_placed(
    names: Sequence[str],
    tensor: Given | None,
    operands: Mapping[str, Given],
    held: Collection[str] = (),
) -> dict[str, Operand]:
    """As :func:`match`, but PyTorch tensors stay on their device and in their graph."""
    placed = {name: _placed(each, describe(name, names)) for name, each in operands.items()}
    return match(names, _placed(tensor, "the tensor"), placed, held)


def _placed(given: Any, name: str) -> Any:
    data = stacked(given.data if isinstance(given, LabelledTensor) else given, name)
    return as_placed(data, name) if is_torch(data) else given


@dataclass(frozen=True)
class DeviceProgram:
    """A job that is planned for a device when it meets that device's tensors."""

    job: Job
    is_list: bool
    is_default_limit: bool

    def evaluate(self, arrays: Mapping[str, Source], checked: Collection[str] = ()) -> Any:
        """What a call returns. The ``checked`` arrays have not changed since they were."""
        from invariantc.runtime.device.execution import evaluate

        check_complete(names := [name for name, _ in self.job.specs], arrays)
        used = {name: arrays[name] for name in names}
        results = evaluate(self.job, used, self.is_default_limit, checked)
        return results if self.is_list else results[0]

    def run(self, arrays: Mapping[str, Source]) -> list[Floats] | None:
        """A driver's results, if some operands are on a device and the rest in memory."""
        used = {name: arrays[name] for name, _ in self.job.specs}
        if {type(each) for each in used.values()} - {np.ndarray} != {DeviceTensor}:
            return None
        from invariantc.runtime.device.execution import run_for_host

        return run_for_host(self.job, used)

    def member(self, index: int) -> "DeviceProgram":
        """The program for one result, of the operands that it needs."""
        return DeviceProgram(self.job.part([index]), False, self.is_default_limit)
