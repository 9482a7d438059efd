"""The schedules of one program within its memory limit, and the choice among them at a call."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, Source
from invariantc.arrays.blocks import SCAN_BYTES, native
from invariantc.arrays.complex_tensor import ComplexTensor
from invariantc.arrays.dense import plain_array
from invariantc.arrays.system.threads import BLAS
from invariantc.compiler.cost import machine
from invariantc.compiler.dense.planner import Request, check_flops
from invariantc.compiler.explain import (
    describe,
    describe_input,
    describe_streamed,
    describe_streaming_plan,
)
from invariantc.compiler.ir.schedule import Schedule
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.compiler.materialisation import plan_stored
from invariantc.compiler.streaming.plan import StreamingPlan
from invariantc.compiler.streaming.subexpressions import Sums
from invariantc.errors import DataError, MemoryLimitError
from invariantc.graph.expression import format_terms, operand_orders
from invariantc.runtime.backends import interpreter
from invariantc.runtime.backends.complex_kernels import COMPLEX
from invariantc.runtime.backends.numpy_kernels import NUMPY
from invariantc.runtime.backends.routine import Routine, linked
from invariantc.runtime.progress import progress_bar
from invariantc.runtime.streaming import peak_bytes, run_streaming_plan, streaming_plan_for


class Job(NamedTuple):
    """All that a plan depends on."""

    sums: Sums
    specs: tuple[tuple[str, TensorSpec], ...]
    limit: int
    single: bool = False
    caches_intermediates: bool = False
    is_complex: bool = False
    is_one_off: bool = False

    @property
    def entry_bytes(self) -> int:
        """Of an operand, an intermediate or a result."""
        return machine.ENTRY_BYTES * (1 + self.is_complex)

    def on_numbers(self, are_complex: bool) -> "Job":
        """For complex operands, or for real ones, which are their own conjugates."""
        if not are_complex:
            sums = tuple(tuple(term.real() for term in terms) for terms in self.sums)
            return self._replace(sums=sums, is_complex=False)
        if any(spec.is_sparse for _, spec in self.specs):
            raise DataError("a complex operand cannot meet a sparse one. Call that one's form().")
        return self._replace(single=False, is_complex=True)

    def part(self, which: Iterable[int]) -> "Job":
        """The job for some of the results, on the operands that they need."""
        sums = tuple(self.sums[index] for index in which)
        used = operand_orders(term for terms in sums for term in terms)
        return self._replace(sums=sums, specs=tuple(p for p in self.specs if p[0] in used))


class Plan:
    """A schedule that reads operands in place, and one that converts them block by block.

    Its ``specs`` are those of the arrays that are held: for a moment tensor, of its samples.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.limit = job, job.limit
        self.specs = {name: spec.stored for name, spec in job.specs}
        self.backend = COMPLEX if job.is_complex else NUMPY
        self._schedules: dict[bool, Schedule] = {}
        self._routines: dict[type, Routine | None] = {}
        self.operand_bytes = {
            name: 0 if spec.is_sparse else job.entry_bytes * prod(spec.shape)
            for name, spec in self.specs.items()
        }
        # Refuse now, not at a call, unless operands that need converting would fit as well.
        try:
            self.room = self.limit - self.schedule().peak_bytes()
        except MemoryLimitError as error:
            raise MemoryLimitError(self.limit, self._enough_to_load(error.least)) from None
        if self.room < sum(self.operand_bytes.values()):
            self.schedule(load=True)

    def _request(self, load: bool) -> Request:
        job = self.job
        return Request(
            job.sums,
            dict(job.specs),
            load,
            job.single,
            job.caches_intermediates,
            is_complex=job.is_complex,
            is_one_off=job.is_one_off,
        )

    def _enough_to_load(self, limit: int) -> int:
        try:
            plan_stored(self._request(load=True), limit)
        except MemoryLimitError as error:
            return error.least
        return limit

    def _routine(self, dtype: type) -> Routine | None:
        if dtype not in self._routines:
            has_room = self.room >= sum(self.operand_bytes.values())
            is_dense = not any(spec.storage for _, spec in self.job.specs)
            steps, backend = self.schedule().steps, self.backend._replace(dtype=dtype)
            self._routines[dtype] = linked(steps, backend) if has_room and is_dense else None
        return self._routines[dtype]

    def run_brief(self, operands: Mapping[str, Any]) -> list[Floats] | None:
        """As :meth:`run`, if the work is brief and these are plain arrays of the planned shapes."""
        if self.job.is_complex or not (routine := self._routine(np.float64)):
            return None
        values: dict[int, Floats] = {}
        for name, spec in self.job.specs:
            if (array := plain_array(operands.get(name), spec.shape)) is None:
                return None
            values[len(values)] = array
        return self._results(routine.execute(values))

    def run_in(self, dtype: type, operands: Mapping[str, NDArray[Any]]) -> list[Any] | None:
        """As :meth:`run`, with all values in this type, if whole copies of the arrays fit."""
        arrays = [operands[name] for name in self.specs]
        copied = sum([a.size for a in arrays if a.dtype != dtype or not a.flags.c_contiguous])
        if (copied := copied * self.job.entry_bytes) > self.room:
            return None
        arrays = [native(array, dtype) for array in arrays]
        if routine := self._routine(dtype):
            return self._results(routine.execute(dict(enumerate(arrays))))
        schedule, backend = self.schedule(), self.backend._replace(dtype=dtype)
        check_flops(schedule.flops)
        with progress_bar(schedule.flops, schedule.seconds) as tick:
            threads = self.threads(schedule, copied)
            return interpreter.run(schedule, arrays, threads, tick, backend=backend)

    def _results(self, values: Mapping[int, Any]) -> list[Any]:
        results = self._schedules[False].results
        return [interpreter.arranged(values[ref.value], ref, order) for ref, order in results]

    def adapted(self, operand: Source) -> Source:
        """A real operand as a complex job reads it."""
        return ComplexTensor(operand) if self.job.is_complex and not operand.is_complex else operand

    def schedule(self, load: bool = False) -> Schedule:
        """The second kind is made when it is first needed."""
        if load not in self._schedules:
            self._schedules[load] = plan_stored(self._request(load), self.limit)
        return self._schedules[load]

    def schedules(self) -> list[Schedule]:
        """Those that a run may take."""
        with suppress(MemoryLimitError):
            self.schedule(load=True)
        return list(self._schedules.values())

    def threads(
        self, schedule: Schedule, reserved: int = 0, operands: Iterable[Source] = ()
    ) -> int:
        """As many as the user allows, the schedule can employ and the memory can hold."""
        each = SCAN_BYTES * any(operand.is_lazy for operand in operands)
        count = 1 if schedule.shares == 1 else min(BLAS.threads(), schedule.shares)
        while count > 1 and schedule.peak_bytes(count) + reserved + (count - 1) * each > self.limit:
            count -= 1
        return count

    def streaming_plan(self, operands: Mapping[str, Source]) -> StreamingPlan | None:
        """The sweeps over these operands, if some are streamed and none is sparse."""
        streamed = ((name, each.within(self.limit).layout) for name, each in operands.items())
        layouts = tuple(
            (name, layout) for name, layout in streamed if layout and name in self.specs
        )
        if (
            not layouts
            or self.job.is_complex
            or any(spec.is_sparse for spec in self.specs.values())
        ):
            return None
        return streaming_plan_for(
            self.job.sums, self.job.specs, layouts, self.job.single, self.limit
        )

    def explain(
        self, schedule: Schedule | StreamingPlan, notes: Mapping[str, str] | None = None
    ) -> str:
        """What is computed from what, with a note on some inputs, and then the steps."""
        lines = [f"compute: {format_terms(terms)}" for terms in self.job.sums]
        lines += ["numbers: complex"] * self.job.is_complex
        if isinstance(schedule, StreamingPlan):
            lines += [describe_streamed(name, schedule) for name in self.specs]
            return "\n".join(
                [*lines, "", describe_streaming_plan(schedule, peak_bytes(schedule, self.limit))]
            )
        for name, spec in self.job.specs:
            lines.append(describe_input(name, spec, schedule) + (notes or {}).get(name, ""))
        return "\n".join([*lines, "", describe(schedule, self.threads(schedule))])

    def run(self, operands: Mapping[str, Source], is_quiet: bool = False) -> list[Floats]:
        """The results as arrays, without any check of the operands."""
        if results := self.run_brief(operands):
            return results
        if streaming_plan := self.streaming_plan(operands):
            return run_streaming_plan(streaming_plan, operands, self.limit, is_quiet)
        check_flops(self.schedule().flops)
        tensors = [self.adapted(operands[name]) for name in self.specs]
        schedule, load, copied = self._prepare(tensors)
        threads = self.threads(schedule, copied, tensors if load else ())
        with progress_bar(schedule.flops, 0 if is_quiet else schedule.seconds) as tick:
            arrays = [tensor.operand(load) for tensor in tensors]
            return interpreter.run(schedule, arrays, threads, tick, backend=self.backend)

    def _prepare(self, tensors: Sequence[Source]) -> tuple[Schedule, bool, int]:
        """A schedule, whether it loads blocks, and the bytes of the whole copies that it needs."""
        foreign = sum(tensor.size for tensor in tensors if not tensor.is_native)
        if foreign > machine.TILE or foreign * self.job.entry_bytes > self.room:
            try:
                return self.schedule(load=True), True, 0
            except MemoryLimitError:
                pass  # then whole copies fit, or the plan would have been refused
        return self.schedule(), False, foreign * self.job.entry_bytes


@lru_cache(maxsize=256)
def plan_for(job: Job) -> Plan:
    """The plan, made once for recent jobs."""
    return Plan(job)


def plan_for_caching(job: Job) -> Plan:
    """A plan whose values can outlive a change of some operands, as far as memory allows."""
    try:
        return plan_for(job._replace(caches_intermediates=True))
    except MemoryLimitError:
        return plan_for(job)
