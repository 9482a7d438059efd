"""The schedule of a job on a device, within the memory limit."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from invariantc.arrays.system.memory import resolve_limit
from invariantc.compiler.cost import machine
from invariantc.compiler.dense.planner import Request, check_flops
from invariantc.compiler.ir.schedule import Schedule
from invariantc.compiler.materialisation import plan_stored
from invariantc.errors import MemoryLimitError
from invariantc.runtime.backends import interpreter
from invariantc.runtime.backends.torch_kernels import as_native, is_native, torch_backend
from invariantc.runtime.plans import Job


def model_of(device: Any) -> machine.Device:
    """What the planner takes this ``torch.device`` to be."""
    return machine.PROCESSOR if device.type == "cpu" else machine.ACCELERATOR


def default_limit(device: Any) -> int:
    """Half of the device's total memory, or of the host's if the device tells none."""
    properties = getattr(getattr(torch, device.type, None), "get_device_properties", None)
    return int(properties(device).total_memory) // 2 if properties else resolve_limit(None)


def run(job: Job, tensors: Sequence[Tensor], device: Any, reserved: int = 0) -> list[Tensor]:
    """The results, given a tensor for each of the job's specs, beside ``reserved`` bytes."""
    schedule, load = schedule_for(job, tensors, device, reserved)
    check_flops(schedule.flops)
    operands = tensors if load else list(map(as_native, tensors))
    return interpreter.run(schedule, operands, backend=torch_backend(device))


def schedule_for(
    job: Job, tensors: Iterable[Tensor], device: Any, reserved: int = 0
) -> tuple[Schedule, bool]:
    """A schedule, and whether it converts operands of another type or layout block by block."""
    foreign = sum(tensor.numel() for tensor in tensors if not is_native(tensor))
    return _schedule(job, model_of(device), foreign, reserved)


@lru_cache(maxsize=256)
def _schedule(
    job: Job, model: machine.Device, foreign: int, reserved: int
) -> tuple[Schedule, bool]:
    needs = []
    for load in (False,) if not foreign else (foreign > model.tile, foreign <= model.tile):
        request = Request(job.sums, dict(job.specs), load, job.single, device=model)
        held = reserved + (0 if load else machine.ENTRY_BYTES * foreign)
        try:
            return plan_stored(request, job.limit - held), load
        except MemoryLimitError as error:
            needs.append(error.least + held)
    raise MemoryLimitError(job.limit, min(needs))
