"""What a ``Program`` does with PyTorch operands. PyTorch is imported only once there are some."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from invariantc.errors import InvariantError
from invariantc.graph.expression import operand_orders
from invariantc.runtime.arrays import Floats, Source
from invariantc.runtime.bound import BoundProgram
from invariantc.runtime.device import is_torch
from invariantc.runtime.device.tensors import DeviceTensor, as_placed
from invariantc.runtime.labels import LabelledTensor, stacked
from invariantc.runtime.moments import Given, Operand
from invariantc.runtime.operands import check_complete, describe, match
from invariantc.runtime.plans import Job, plan_for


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

    def evaluate(self, operands: Mapping[str, Operand]) -> Any:
        """What a call returns."""
        from invariantc.runtime.device.execution import evaluate

        results = evaluate(self.job, operands, self.is_default_limit)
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
        terms = self.job.sums[index]
        specs = tuple(pair for pair in self.job.specs if pair[0] in operand_orders(terms))
        job = self.job._replace(sums=(terms,), specs=specs)
        return DeviceProgram(job, False, self.is_default_limit)


class BoundOnDevice(BoundProgram):
    """A bound program that holds PyTorch operands. Each call computes all that it needs afresh.

    A kept value would tie every later result to the graph of the first.
    """

    def __init__(self, program: DeviceProgram) -> None:
        from invariantc.runtime.device.checks import DeviceChecker

        super().__init__(plan_for(program.job), DeviceChecker(program.job, program.is_list), False)
        self._program = program
        self._operands: dict[str, Operand] = {}

    def bind(self, /, X: Given | None = None, **operands: Given) -> Self:
        """Replace or add operands, and return this same object. Nothing is computed yet."""
        given = match_placed(self._names, X, operands, self._named)
        for name, array in self._checker.arrays(given).items():
            self._checker.check(name, array)
        self._operands |= given
        self._named.update(operands)
        return self

    def __call__(self, /, X: Given | None = None, **operands: Given) -> Any:
        """Bind these operands, and return what the program would."""
        return self.bind(X, **operands)._evaluate(self._program)

    def result(self, index: int) -> Any:
        """One member of a compiled list. Only its own operands and steps are needed."""
        count = len(self._program.job.sums)
        if not isinstance(index, int | np.integer) or not -count <= index < count:
            raise InvariantError(f"there is no result {index!r} among the {count}.")
        return self._evaluate(self._program.member(index))

    def _evaluate(self, program: DeviceProgram) -> Any:
        names = [name for name, _ in program.job.specs]
        check_complete(names, self._operands)
        return program.evaluate({name: self._operands[name] for name in names})

    def __repr__(self) -> str:
        return f"<BoundProgram holding {', '.join(self._operands)}, for PyTorch>"
