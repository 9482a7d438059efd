"""A program that holds its operands, and the values that stay valid when one of them changes."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from invariantc.arrays import Floats, Given, Source, TensorLike, source_of
from invariantc.arrays.dense import plain_array
from invariantc.arrays.modes import Modes, ResultNames
from invariantc.arrays.tiles import least_scan_bytes
from invariantc.compiler.dense.planner import check_flops
from invariantc.compiler.ir.schedule import Step, count_flops, estimate_seconds, insert_frees, reads
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import InvariantError
from invariantc.runtime.backends import interpreter
from invariantc.runtime.backends.routine import Routine, linked
from invariantc.runtime.backends.single import widened
from invariantc.runtime.device.calls import DeviceProgram
from invariantc.runtime.operands import (
    OperandChecker,
    are_complex,
    check_complete,
    is_on_device,
    match,
    operand_modes,
)
from invariantc.runtime.plans import Job, Plan, plan_for, plan_for_caching
from invariantc.runtime.progress import progress_bar
from invariantc.runtime.refusals import naming_least_limit

Key = TypeVar("Key")


class _Remainder(NamedTuple):
    """What is left to do for some results, the values to keep, and the operands that it reads."""

    keep: set[int]
    steps: tuple[Step, ...]
    flops: int
    seconds: float
    routine: Routine | None
    operands: list[tuple[int, str, TensorSpec]]


class IncrementalRun:
    """The unchecked core of a bound program.

    Neither a kept value nor a check of symmetry may outlive an edit of an operand. So an operand
    that either depends on is copied, unless it is ``trusted`` to stay as it is. If there is no room
    for the copy it is ``live``: read afresh by every run. Nothing is kept that depends on a live
    operand, or on a ``varying`` one, which is given to each run.

    A streamed operand is copied in the same way. If it is too large or on a cluster, each run
    sweeps it anew.
    """

    def __init__(self, plan: Plan, varying: Collection[str] = (), trusted: bool = False) -> None:
        self.operands: dict[str, Source] = {}
        self.job = plan.job
        self._names, self._trusted = list(plan.specs), trusted
        self._schedule = schedule = plan.schedule(plan.room < sum(plan.operand_bytes.values()))
        self._kept: dict[int, Floats] = {}
        self.live: set[str] = set()
        self._remainders: dict[Hashable, _Remainder] = {}  # by state

        self._inputs: dict[int, set[int]] = {}
        self._sources = {v: {self._names[k] for k in own} for v, own in schedule.sources.items()}
        for value, steps in ((stage.value.value, stage.steps) for stage in schedule.stages):
            inputs = reads(steps) & self._sources.keys() - {value}
            self._inputs.setdefault(value, set()).update(inputs)

        # Memory goes first to copies of operands, then to threads, then to the values kept.
        self._plan, self._reserved = plan, 0
        self._copyable = self._reserve(
            sorted(plan.operand_bytes.items(), key=itemgetter(1)), threads=1
        )
        lasting = [s for s in schedule.stages if self._sources[s.value.value].isdisjoint(varying)]
        lasting.sort(key=lambda stage: stage.value.size / estimate_seconds(stage.steps))
        sizes = {stage.value.value: plan.job.entry_bytes * stage.value.size for stage in lasting}
        self._keepable = self._reserve(sizes.items(), plan.threads(schedule, self._reserved))

    def _reserve(self, sizes: Iterable[tuple[Key, int]], threads: int) -> set[Key]:
        """Those for which there is room, in turn."""
        granted, room = set(), self._plan.limit - self._schedule.peak_bytes(threads)
        for key, size in sizes:
            if self._reserved + size <= room:
                self._reserved += size
                granted.add(key)
        return granted

    def explain(self) -> str:
        """The steps of a first run, as text."""
        return self._plan.explain(self._schedule)

    def hold(self, arrays: Mapping[str, TensorLike]) -> None:
        """Take new operands, and forget the values that depend on the old ones."""
        for name, given in arrays.items():
            self._kept = {k: v for k, v in self._kept.items() if name not in self._sources[k]}
            self.operands.pop(name, None)
            array, free = (
                self._plan.adapted(source_of(given).stored).within(self._plan.limit),
                self._plan.limit - self._reserved,
            )
            can_copy = name in self._copyable and not array.is_remote
            can_copy = can_copy and least_scan_bytes(array.layout) <= free
            # Nothing that is made from a streamed operand is kept.
            matters = not array.layout and any(name in self._sources[k] for k in self._keepable)
            is_safe = self._trusted or not (matters or self._plan.specs[name].symmetric)
            if self._plan.specs[name].is_sparse:
                is_safe = True  # since it never changes
            elif can_copy and not (is_safe and array.is_native):
                array, is_safe = source_of(array.copied(free)), True
            (self.live.discard if is_safe else self.live.add)(name)
            self.operands[name] = array

    def pending(self, which: Iterable[int], later: bool = False) -> list[Step]:
        """The steps that these results need now, or ``later``, once all that can be is kept."""
        at_hand = self._lasting() if later else self._kept.keys()
        needed, waiting = set(), [self._schedule.results[index][0].value for index in which]
        while waiting:
            value = waiting.pop()
            if value in self._inputs and value not in at_hand and value not in needed:
                needed.add(value)
                waiting.extend(self._inputs[value])
        stages = (stage for stage in self._schedule.stages if stage.value.value in needed)
        return [step for stage in stages for step in stage.steps]

    def _lasting(self) -> set[int]:
        return {value for value in self._keepable if self.live.isdisjoint(self._sources[value])}

    def needs(self, which: Iterable[int]) -> list[str]:
        """The operands that these results depend on."""
        sources = [self._sources[self._schedule.results[index][0].value] for index in which]
        return [name for name in self._names if any(name in each for each in sources)]

    def _streaming(self, which: Sequence[int]) -> Plan | None:
        """A plan for these results alone, if a held operand is streamed."""
        if not (streamed := {name for name, array in self.operands.items() if array.layout}):
            return None
        job = self._plan.job
        limit = job.limit - sum(
            self._plan.operand_bytes[name] for name in self._copyable - streamed
        )
        return plan_for(job.part(which)._replace(limit=limit, caches_intermediates=False))

    def run(
        self, which: Sequence[int], varying: Mapping[str, TensorLike] | None = None
    ) -> list[Floats]:
        """These results, as arrays of the caller's own."""
        state = tuple(which), frozenset(self._kept), frozenset(self.live)
        if (remainder := self._remainders.get(state)) is None:
            remainder = self._remainders[state] = self._remainder(which)
        if (values := self._run_brief(remainder, varying or {})) is None:
            operands = self.operands | {
                name: source_of(self._plan.adapted(source_of(array)).operand())
                for name, array in (varying or {}).items()
            }
            if plan := self._streaming(which):
                return plan.run(operands)
            values = self._interpret(remainder, operands)
        self._kept = {value: array for value, array in values.items() if value in remainder.keep}
        results = []
        for index in which:
            ref, order = self._schedule.results[index]
            value = widened(values[ref.value])
            is_shared = ref.value in self._kept and not ref.keys
            results.append(interpreter.arranged(value.copy() if is_shared else value, ref, order))
        return results

    def _remainder(self, which: Sequence[int]) -> _Remainder:
        keep, wanted = self._lasting(), {self._schedule.results[index][0].value for index in which}
        steps = insert_frees(self.pending(which), keep | wanted)
        is_plain = not (self.job.is_complex or self.job.single) and len(self._copyable) == len(
            self._names
        )
        read = reads(steps)
        return _Remainder(
            keep,
            steps,
            count_flops(steps),
            estimate_seconds(steps),
            linked(steps) if is_plain else None,
            [(k, *pair) for k, pair in enumerate(self._plan.specs.items()) if k in read],
        )

    def _run_brief(
        self, remainder: _Remainder, varying: Mapping[str, TensorLike]
    ) -> dict[int, Any] | None:
        if not remainder.routine:
            return None
        values = dict(self._kept)
        for value, name, spec in remainder.operands:
            given = varying[name] if name in varying else self.operands.get(name)
            if (array := plain_array(given, spec.shape)) is None:
                return None
            values[value] = array
        return remainder.routine.execute(values)

    def _interpret(self, remainder: _Remainder, operands: Mapping[str, Source]) -> dict[int, Any]:
        check_flops(remainder.flops)
        given = {self._names.index(k): array.operand(load=True) for k, array in operands.items()}
        threads = self._plan.threads(self._schedule, self._reserved, operands.values())
        with progress_bar(remainder.flops, remainder.seconds) as tick:
            return interpreter.execute(
                remainder.steps, given | self._kept, threads, tick, backend=self._plan.backend
            )


def run_checked(
    memo: IncrementalRun,
    checker: OperandChecker,
    which: Sequence[int],
    varying: Mapping[str, Source] | None = None,
) -> list[Floats]:
    """Run, after a new look at the operands that may have changed since they were checked."""
    for name in sorted(memo.live):
        checker.check(name, memo.operands[name])
    with naming_least_limit(memo.job, memo.operands, is_bound=True):
        return memo.run(which, varying)


class BoundProgram:
    """A program with operands, for iterations. Make one with :meth:`Program.bind`.

    It has state, so each thread needs its own.
    """

    def __init__(
        self, job: Job, checker: OperandChecker, on_device: DeviceProgram, copy: bool
    ) -> None:
        self._job, self._copy, plan = job, copy, plan_for_caching(job.on_numbers(False))
        self._memo, self._checker = IncrementalRun(plan, trusted=not copy), checker
        self._names = list(plan.specs)
        self._named: set[str] = set()
        self._sums, self._all = plan.job.sums, range(len(plan.job.sums))
        self._modes: dict[str, Modes] = {}
        # Nothing made from a PyTorch tensor is kept: it would tie later results to the first graph.
        self._on_device = on_device
        self._placed: dict[str, Source] = {}

    def bind(self, /, X: Given | None = None, **operands: Given) -> Self:
        """Replace or add operands, and return this same object. Nothing is computed yet."""
        sources = match(self._names, X, operands, self._named)
        arrays = self._checker.arrays(sources)
        placed = {name: array for name, array in arrays.items() if is_on_device([array])}
        for name, array in arrays.items():
            (self._checker.check_shape if name in placed else self._checker.check)(name, array)
        is_on_device((self._memo.operands | self._placed | arrays).values())  # may refuse
        if are_complex(arrays.values()) and not self._memo.job.is_complex:  # and it stays so
            held, plan = self._memo.operands, plan_for_caching(self._job.on_numbers(True))
            self._memo = IncrementalRun(plan, trusted=not self._copy)
            self._memo.hold(held)
        self._modes |= operand_modes(sources)
        self._memo.hold({name: array for name, array in arrays.items() if name not in placed})
        self._placed = {k: array for k, array in self._placed.items() if k not in arrays} | placed
        self._named.update(operands)
        return self

    def __call__(self, /, X: Given | None = None, **operands: Given) -> Any:
        """Bind these operands, and return what the program would."""
        self.bind(X, **operands)
        names = ResultNames(self._sums, self._modes)
        if self._placed:
            return self._evaluate(self._on_device)
        check_complete(self._names, self._memo.operands)
        results = run_checked(self._memo, self._checker, self._all)
        return names.on(self._checker.answer(results, self._memo.operands))

    def result(self, index: int) -> Any:
        """One member of a compiled list. Only its own operands and steps are needed."""
        if not isinstance(index, int | np.integer) or not -len(self._all) <= index < len(self._all):
            raise InvariantError(f"there is no result {index!r} among the {len(self._all)}.")
        names = ResultNames([self._sums[index]], self._modes)
        if self._placed:
            return self._evaluate(self._on_device.member(index))
        check_complete(self._memo.needs([index]), self._memo.operands)
        results = run_checked(self._memo, self._checker, [index])
        return names.on(self._checker.values(results, self._memo.operands)[0])

    def _evaluate(self, program: DeviceProgram) -> Any:
        checked = self._memo.operands.keys() - self._memo.live - self._placed.keys()
        return program.evaluate(self._memo.operands | self._placed, checked)

    @property
    def flops(self) -> int:
        """The additions and multiplications that the next call would do."""
        return count_flops(self._memo.pending(self._all))

    def explain(self) -> str:
        """As :meth:`Program.explain`, for the plan that was made for repeated calls."""
        return self._memo.explain()

    def __repr__(self) -> str:
        held = self._memo.operands | self._placed
        return f"<BoundProgram holding {', '.join(held) or 'nothing'}>"
