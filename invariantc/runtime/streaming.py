"""Running the sweeps of a streaming plan: tile after tile in this process, or as Dask tasks."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import starmap
from math import prod
from typing import Any, NamedTuple

import numpy as np

from invariantc.arrays import Floats, Slices, Source, unmasked
from invariantc.arrays.blocks import cover, extents, native, shifted, tile_within
from invariantc.arrays.dense import Dense
from invariantc.arrays.system.dask_tasks import TaskGraph
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.system.threads import BLAS, Team
from invariantc.compiler.cost import machine
from invariantc.compiler.cost.chunks import ChunkLayout
from invariantc.compiler.dense.planner import Request, check_flops
from invariantc.compiler.ir.schedule import Schedule
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.compiler.streaming.plan import StreamingPlan, mapped_bytes
from invariantc.compiler.streaming.planner import plan_streamed
from invariantc.compiler.streaming.subexpressions import Sums
from invariantc.compiler.streaming.sweeps import Accumulation, Span, Sweep, Task
from invariantc.errors import MemoryLimitError
from invariantc.runtime.backends import interpreter
from invariantc.runtime.progress import progress_bar

TASKS_PER_THREAD = 4  # with fewer, the last task leaves the other threads idle for too long

_Parts = dict[tuple[int, Span], Floats]
"""What some tasks add to blocks of the subexpressions."""


@lru_cache(maxsize=64)
def streaming_plan_for(
    sums: Sums,
    specs: tuple[tuple[str, TensorSpec], ...],
    layouts: tuple[tuple[str, ChunkLayout], ...],
    single: bool,
    limit: int,
) -> StreamingPlan | None:
    """The plan, made once for recent calls. Some operands can do without, if none fits."""
    try:
        return plan_streamed(Request(sums, dict(specs), single=single), dict(layouts), limit)
    except MemoryLimitError:
        # The finer blocks of an ordinary schedule do not take long if the operands are small, or
        # if they need no decoding and the system can keep them in its cache.
        most = resolve_limit(None) // machine.ENTRY_BYTES
        most = machine.TILE if any(layout.decoded for _, layout in layouts) else most
        is_small = all(prod(spec.stored.shape) <= most for _, spec in specs)
        if is_small and not any(layout.workers for _, layout in layouts):
            return None
        raise


class _Parallelism(NamedTuple):
    """The tasks that run at once, and the threads of each."""

    tasks: int = 1
    threads: int = 1


def _parallelism(streaming_plan: StreamingPlan, sweep: Sweep | None, limit: int) -> _Parallelism:
    """As many as the user allows, the work can employ and the memory can hold.

    Tasks side by side are best, since one computes while another reads.
    """
    if sweep and streaming_plan.workers:
        return _Parallelism()
    options, allowed = [], BLAS.threads()
    if sweep and sum(name in streaming_plan.layouts for name, _ in sweep.usual_reads) == 1:
        most = min(allowed, sweep.task_count // TASKS_PER_THREAD)
        options += [_Parallelism(tasks=count) for count in range(most, max(allowed // 2, 1), -1)]
    shares = max(
        schedule.shares for schedule in (sweep.schedules if sweep else [streaming_plan.rest])
    )
    options += [_Parallelism(threads=count) for count in range(min(allowed, shares), 1, -1)]
    return next(
        (parallel for parallel in options if streaming_plan.peak_bytes(sweep, *parallel) <= limit),
        _Parallelism(),
    )


def peak_bytes(streaming_plan: StreamingPlan, limit: int) -> int:
    """The most memory that a run allocates."""

    def of_stage(sweep: Sweep | None) -> int:
        parallel = _parallelism(streaming_plan, sweep, limit)
        views = parallel.tasks * mapped_bytes(sweep, streaming_plan.layouts) if sweep else 0
        return streaming_plan.peak_bytes(sweep, *parallel) - views

    return max(map(of_stage, [*streaming_plan.sweeps, None]))


def run_streaming_plan(
    streaming_plan: StreamingPlan,
    operands: Mapping[str, Source],
    limit: int,
    is_quiet: bool = False,
) -> list[Floats]:
    """The results as arrays."""
    check_flops(streaming_plan.flops)
    values = dict(operands)
    seconds = 0 if is_quiet or streaming_plan.workers else streaming_plan.seconds
    with progress_bar(streaming_plan.flops, seconds) as tick, np.errstate(all="ignore"):
        for sweep in streaming_plan.sweeps:
            totals = [np.zeros(subexpression.shape) for subexpression in sweep.subexpressions]
            if any(values[name].is_remote for name, _ in sweep.usual_reads):
                for (subexpression, span), part in _on_cluster(
                    sweep, streaming_plan.layouts, values
                ).items():
                    totals[subexpression][_slices(span)] += part
            else:
                _in_process(
                    sweep,
                    streaming_plan.layouts,
                    values,
                    totals,
                    _parallelism(streaming_plan, sweep, limit),
                    tick,
                )
            values |= {
                subexpression.name: Dense(total)
                for subexpression, total in zip(sweep.subexpressions, totals)
            }
    # An operand that is not here only lends its shape to a result.
    given = [
        values[name].to_array() if name in values else np.zeros(())
        for name in streaming_plan.rest.operands
    ]
    return interpreter.run(
        streaming_plan.rest, given, _parallelism(streaming_plan, None, limit).threads
    )


def _slices(span: Span) -> Any:
    return tuple([slice(*cut) for cut in span]) or ...


def _tile(tensor: Source, span: Span, layout: ChunkLayout | None) -> Floats:
    """In contiguous float64, and with its modes reversed if its layout is."""
    block = _slices(span)

    def read(part: Slices) -> Any:
        return tensor[part[::-1]].T if layout and layout.is_reversed else tensor[part]

    if not span:
        return tensor.to_array()
    shape = extents(block)
    if (
        not layout
        or layout.copies == 1
        or prod(shape) <= (room := layout.part_entries(prod(shape)))
    ):
        return native(read(block))
    tile = np.empty(shape)
    for part in cover(block, tile_within(block, layout.chunk, room)):
        tile[shifted(part, block, -1)] = read(part)
    return tile


def _in_process(
    sweep: Sweep,
    layouts: Mapping[str, ChunkLayout],
    values: Mapping[str, Source],
    totals: Sequence[Floats],
    parallel: _Parallelism,
    tick: interpreter.Tick | None,
) -> None:
    last: dict[tuple[str, Span], Floats] = {}

    def work(task: Task) -> tuple[Task, list[Floats]]:
        tiles = last if parallel.tasks == 1 else {}
        for key in tiles.keys() - task.reads:
            del tiles[key]
        for name, span in task.reads:
            if (name, span) not in tiles:
                tiles[name, span] = _tile(values[name], span, layouts.get(name))
        return task, interpreter.run(
            task.schedule, [tiles[k] for k in task.reads], parallel.threads, tick
        )

    def accumulate(task: Task, results: Sequence[Floats]) -> None:
        for subexpression, axes, span, times in task.accumulations:
            part = results[subexpression].transpose(axes)
            totals[subexpression][_slices(span)] += part if times == 1 else times * part

    with Team(parallel.tasks) as team:
        deque(
            starmap(accumulate, team.map(work, sweep.tasks())), 0
        )  # holds no result past its turn


def _on_cluster(
    sweep: Sweep, layouts: Mapping[str, ChunkLayout], values: Mapping[str, Any]
) -> _Parts:
    graph = TaskGraph("sweep")
    constants: dict[int, Any] = {}
    tilings: dict[tuple[str, tuple[int, ...]], Any] = {}

    def constant(value: object) -> Any:
        if id(value) not in constants:
            constants[id(value)] = value, graph.constant(value)
        return constants[id(value)][1]

    for name, labels in sweep.factors:
        tile = sweep.tile(labels, sweep.specs[name].shape)
        if values[name].is_remote and (name, tile) not in tilings:
            tilings[name, tile] = values[name].tiles_in(graph, tile)

    def reference(name: str, span: Span) -> Any:
        if not values[name].is_remote:
            return graph.call(
                partial(_tile, span=span, layout=layouts.get(name)),
                constant(values[name]),
                is_light=True,
            )
        shape = sweep.specs[name].shape
        for (own, tile), chunk in tilings.items():
            cells = zip(span, tile, shape)
            if own == name and all(a % w == 0 and b == min(a + w, n) for (a, b), w, n in cells):
                return chunk([start // width for (start, _), width in zip(span, tile)])
        raise AssertionError(span)

    tiles: dict[tuple[str, Span], Any] = {}
    tasks = []
    for schedule, reads, accumulations in sweep.tasks():
        tiles |= {key: reference(*key) for key in reads if key not in tiles}
        given = [tiles[key] for key in reads]
        tasks.append(graph.call(partial(_task, accumulations), constant(schedule), *given))
    parts: _Parts = graph.merged(tasks, _added)
    return parts


def _task(accumulations: Sequence[Accumulation], schedule: Schedule, *tiles: Any) -> _Parts:
    results = interpreter.run(schedule, [native(unmasked(tile)) for tile in tiles])
    parts: _Parts = {}
    with np.errstate(all="ignore"):
        for subexpression, axes, span, times in accumulations:
            parts = _added(
                parts, {(subexpression, span): times * results[subexpression].transpose(axes)}
            )
    return parts


def _added(first: _Parts, second: _Parts) -> _Parts:
    with np.errstate(all="ignore"):
        return first | {
            key: first[key] + part if key in first else part for key, part in second.items()
        }
