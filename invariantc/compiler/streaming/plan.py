"""The plan for operands that are in files or on a cluster, and what it costs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from invariantc.compiler.cost import machine
from invariantc.compiler.cost.chunks import MAPPED_TILE, ChunkLayout, Shape, read_amplification
from invariantc.compiler.ir.schedule import Schedule, shares_in_flight
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.compiler.streaming.subexpressions import Subexpression
from invariantc.compiler.streaming.sweeps import Sweep

READ_SECONDS = machine.ENTRY_BYTES / 1e9
"""Reading one entry from a disk, or fetching it from another worker, at 1 GB/s."""

_LOCAL_TASK = 4e-4  # seconds allowed for the Python overhead of a task in this process
_REMOTE_TASK = 2e-3  # the same for a task that goes through Dask's scheduler
REMOTE_SWEEP = 0.03
"""Sending a graph of tasks to a cluster, and waiting for the last."""

_GATHERING = 2e-9  # extra seconds per entry of a tile that is not contiguous in its file
_RECHUNKING = 3  # Dask cuts and joins chunks for about this many reads, whatever the shapes


@dataclass(frozen=True)
class StreamingPlan:
    """Sweeps that compute the subexpressions, and a schedule from those to the results.

    An operand whose chunk layout is reversed appears in these with its modes reversed.
    """

    sweeps: tuple[Sweep, ...]
    rest: Schedule
    layouts: Mapping[str, ChunkLayout]
    specs: Mapping[str, TensorSpec]

    @property
    def workers(self) -> int:
        """The threads of the cluster that runs the tasks; 0 if there is none."""
        return max(layout.workers for layout in self.layouts.values())

    @property
    def flops(self) -> int:
        """Additions and multiplications."""
        return self.rest.flops + round(
            sum(s.full_tasks * s.schedules[0].flops for s in self.sweeps)
        )

    @property
    def passes(self) -> float:
        """The entries that are read, over those of the streamed operands."""
        entries = sum(prod(self.specs[name].shape) for name in self.layouts)
        return sum(entries_read(sweep, self.layouts) for sweep in self.sweeps) / entries

    @property
    def seconds(self) -> float:
        """The running time on the model machine, or on workers that each have one of its cores."""
        return self.rest.seconds + sum(
            sweep_seconds(sweep, self.layouts, machine.CORES * sweep.schedules[0].seconds)
            for sweep in self.sweeps
        )

    def peak_bytes(self, sweep: Sweep | None, tasks: int, threads: int) -> int:
        """The most memory held at once during a sweep, or for ``None`` after them all."""
        held = sum(held_bytes(each.subexpressions) for each in self.sweeps)
        if sweep is None:
            return (
                held
                + self.rest.peak_bytes(threads)
                + converted_bytes(self.rest.operands, self.specs)
            )
        own = max(schedule.peak_bytes(threads) for schedule in sweep.schedules)
        waiting = (shares_in_flight(tasks) - tasks) * _result_entries(sweep) if tasks > 1 else 0
        return (
            held + tasks * (tile_bytes(sweep, self.layouts) + own) + machine.ENTRY_BYTES * waiting
        )


def held_bytes(subexpressions: Sequence[Subexpression]) -> int:
    """The memory that holds the values of these subexpressions."""
    return machine.ENTRY_BYTES * sum(prod(each.shape) for each in subexpressions)


def _is_subexpression(name: str) -> bool:
    return name.startswith("#")


def converted_bytes(names: Iterable[str], specs: Mapping[str, TensorSpec]) -> int:
    """The memory to convert these operands to float64; subexpressions need none."""
    return machine.ENTRY_BYTES * sum(
        prod(specs[k].shape) for k in names if not _is_subexpression(k)
    )


def tile_bytes(sweep: Sweep, layouts: Mapping[str, ChunkLayout]) -> int:
    """The tiles of one task, while the last of them is read."""
    held = reading = 0
    for name, shape in sweep.usual_reads:
        held += prod(shape) * (not _is_subexpression(name) or shape != sweep.specs[name].shape)
        if name in layouts:
            reading = max(reading, layouts[name].spare_entries(prod(shape)))
    return machine.ENTRY_BYTES * (held + reading)


def mapped_bytes(sweep: Sweep, layouts: Mapping[str, ChunkLayout]) -> int:
    """The part of those tiles that is a view of a file, for which nothing is allocated."""
    views = (
        tile
        for name, tile in sweep.usual_reads
        if name in layouts
        and layouts[name].is_mapped
        and _is_contiguous(tile, sweep.specs[name].shape)
    )
    return machine.ENTRY_BYTES * sum(map(prod, views))


def entries_read(sweep: Sweep, layouts: Mapping[str, ChunkLayout]) -> float:
    """The entries of streamed operands that a sweep reads.

    This process keeps a tile until a loop moves on from it. A worker is sent each tile anew.
    """
    total, labels, seen = 0.0, list(sweep.loops), set()
    for name, own in (factor for factor in sweep.factors if factor.name in layouts):
        cut = tuple(label if label in sweep.loops else None for label in own)
        if (name, cut) not in seen:
            seen.add((name, cut))
            layout, shape = layouts[name], sweep.specs[name].shape
            tile = sweep.tile(own, shape)
            depth = max((labels.index(label) + 1 for label in cut if label), default=0)
            loops = [sweep.loops[label] for label in labels[: None if layout.workers else depth]]
            reads = min(prod([size / width for size, width in loops]), sweep.task_count)
            amplification = read_amplification(tile, shape, layout.chunk)
            if not layout.workers:
                total += reads * prod(tile) * amplification
            else:
                is_rechunked = tile != layout.chunk
                total += reads * prod(tile) + is_rechunked * min(amplification, _RECHUNKING) * prod(
                    shape
                )
    return total


def _result_entries(sweep: Sweep) -> int:
    """The entries of a task's results."""
    return sum(prod(sweep.tile(each.term.out, each.shape)) for each in sweep.subexpressions)


def sweep_seconds(sweep: Sweep, layouts: Mapping[str, ChunkLayout], each: float) -> float:
    """The time of a sweep whose typical task computes for ``each`` seconds on one core."""
    results = _result_entries(sweep)
    workers = max(layout.workers for layout in layouts.values())
    reading = READ_SECONDS * entries_read(sweep, layouts)
    if workers:
        work = reading + sweep.full_tasks * (each + READ_SECONDS * results)
        # The last task runs alone.
        shared = work / min(workers, sweep.task_count) + work / sweep.task_count
        return (
            REMOTE_SWEEP
            + shared
            + _REMOTE_TASK * (sweep.task_count + _rechunk_tasks(sweep, layouts))
        )
    each += 3 * machine.write_seconds(results)
    for name, tile in sweep.usual_reads:
        layout, is_contiguous = layouts.get(name), _is_contiguous(tile, sweep.specs[name].shape)
        if not (layout and layout.is_mapped and is_contiguous and prod(tile) <= MAPPED_TILE):
            each += machine.write_seconds(prod(tile))
        if layout and not layout.decoded and not is_contiguous:
            each += _GATHERING * prod(tile)
    return reading + sweep.full_tasks * each / machine.CORES + _LOCAL_TASK * sweep.task_count


def _is_contiguous(tile: Shape, shape: Shape) -> bool:
    last_cut = max((mode for mode, size in enumerate(shape) if tile[mode] < size), default=0)
    return prod(tile[:last_cut]) == 1


def _rechunk_tasks(sweep: Sweep, layouts: Mapping[str, ChunkLayout]) -> float:
    """About how many tasks Dask adds to turn the chunks into tiles."""
    cuts = 0.0
    for name, tile in set(sweep.usual_reads):
        if name in layouts and tile != (chunk := layouts[name].chunk):
            shape = sweep.specs[name].shape
            cuts += (
                prod(shape)
                / min(prod(chunk), prod(tile))
                * min(read_amplification(tile, shape, chunk), _RECHUNKING)
            )
    return cuts
