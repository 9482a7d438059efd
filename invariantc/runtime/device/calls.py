"""What a ``Program`` does with PyTorch operands. PyTorch is imported only once there are some."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from invariantc.arrays import Floats, Source
from invariantc.arrays.dense import Dense
from invariantc.arrays.pytorch import TorchTensor
from invariantc.runtime.operands import check_complete
from invariantc.runtime.plans import Job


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
        if set(map(type, arrays.values())) - {Dense} != {TorchTensor}:
            return None
        from invariantc.runtime.device.execution import run_for_host

        return run_for_host(self.job, arrays)

    def member(self, index: int) -> "DeviceProgram":
        """The program for one result, of the operands that it needs."""
        return DeviceProgram(self.job.part([index]), False, self.is_default_limit)
