"""One call of a job whose operands include PyTorch tensors."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from math import prod
from typing import Any

import torch
from torch import Tensor

from invariantc.arrays import Floats, Source
from invariantc.arrays.pytorch import TorchTensor
from invariantc.compiler.cost import machine
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import DataError
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term
from invariantc.graph.notation import fresh_labels
from invariantc.runtime.batches import batch_length, batched_operands
from invariantc.runtime.device import autograd, plans
from invariantc.runtime.device.checks import DeviceChecker
from invariantc.runtime.plans import Job


def evaluate(
    job: Job, arrays: Mapping[str, Source], is_default_limit: bool, checked: Collection[str]
) -> list[Tensor]:
    """The checked results, on the operands' device. A default limit is the device's own."""
    checker = DeviceChecker(job, is_list=True)
    device = _device(job, arrays)
    if is_default_limit:
        job = job._replace(limit=plans.default_limit(device))
    batched = batched_operands({name: spec.stored for name, spec in job.specs}, arrays)
    for name, array in arrays.items():
        if name not in checked:
            checker.check(name, array, lead=int(name in batched))
    if batched:
        job = _batch_job(job, tuple(batched), batch_length(arrays, batched))
    return checker.values(_run(job, arrays, device), arrays)


def run_for_host(job: Job, arrays: Mapping[str, Source]) -> list[Floats]:
    """The results as NumPy arrays, without any check of the entries."""
    with torch.no_grad():
        return [result.numpy(force=True) for result in _run(job, arrays, _device(job, arrays))]


def _run(job: Job, arrays: Mapping[str, Source], device: Any) -> list[Tensor]:
    placed = {k: v.tensor for k, v in arrays.items() if isinstance(v, TorchTensor)}
    others = {name: array for name, array in arrays.items() if name not in placed}
    moved = machine.ENTRY_BYTES * sum(prod(array.shape) for array in others.values())
    plans.schedule_for(job, placed.values(), device, moved)  # refuse before anything is moved
    placed |= {k: _moved(array, device, job.limit - moved) for k, array in others.items()}
    tensors = [placed[name] for name, _ in job.specs]
    return autograd.run(job, tensors, device, moved)


def _moved(array: Source, device: Any, limit: int) -> Tensor:
    """A copy, even on the CPU: autograd would not notice an edit of an array."""
    tensor = torch.empty(array.shape, dtype=torch.float64, device=device)
    for block, [values] in array.blocks(limit):
        tensor[block] = torch.from_numpy(values.copy())  # it takes no reversed or read-only view
    return tensor


def _device(job: Job, arrays: Mapping[str, Source]) -> Any:
    """The one device of the PyTorch operands, which must be able to run the job."""
    places = {k: v.tensor.device for k, v in arrays.items() if isinstance(v, TorchTensor)}
    device, *others = set(places.values()) or [torch.device("cpu")]
    if others:
        listed = ", ".join(f"{name} on {place}" for name, place in places.items())
        raise DataError(f"the operands are on different devices: {listed}. Move them to one.")
    for name, spec in job.specs:
        if spec.is_sparse:
            raise DataError(
                f"operand {name} is sparse, and cannot be contracted with PyTorch tensors. Call "
                "its form() for an array, or give the others as NumPy arrays."
            )
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError) as error:
        raise DataError(
            f"sums are taken in float64, which the device {device} refused: {error} "
            "Move the tensor with its cpu()."
        ) from error
    return device


@lru_cache(maxsize=64)
def _batch_job(job: Job, batched: Collection[str], length: int) -> Job:
    """The job with one more index, over the members. It is tiled and differentiated like any."""
    specs = dict(job.specs)
    for name in batched:
        groups = [[mode + 1 for mode in group] for group in specs[name].symmetric]
        specs[name] = TensorSpec((length, *specs[name].shape), groups)
    first = next(iter(batched))

    def over_members(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        fresh = fresh_labels([label for term in terms for label in term.labels])
        member, *modes = (next(fresh) for _ in specs[first].shape)
        widened = []
        for term in terms:
            factors = (Factor(k, (member,) * (k in batched) + own) for k, own in term.factors)
            widened.append(Term(term.coefficient, tuple(factors), (member, *term.out)))
        # A term of coefficient zero gives the new axis its size, if no batched operand does.
        sizing = (*widened[0].factors, Factor(first, (member, *modes)))
        is_sized = any(name in batched for term in terms for name, _ in term.factors)
        extra = [] if is_sized else [replace(widened[0], coefficient=Fraction(0), factors=sizing)]
        return (*widened, *extra)

    return job._replace(sums=tuple(map(over_members, job.sums)), specs=tuple(specs.items()))
