"""The plan for operands that are in files or on a cluster, and what it costs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from invariantc.compiler import machine
from invariantc.compiler.grain import MAPPED_TILE, Grain, Shape, waste
from invariantc.compiler.pieces import Piece
from invariantc.compiler.schedule import Schedule, shares_in_flight
from invariantc.compiler.spec import TensorSpec
from invariantc.compiler.sweeps import Sweep

READ_SECONDS = machine.ENTRY_BYTES / 1e9
"""Reading one entry from a disk, or fetching it from another worker."""

_LOCAL_TASK = 4e-4
_REMOTE_TASK = 2e-3
REMOTE_SWEEP = 0.03
"""Sending a graph of tasks to a cluster, and waiting for the last."""

_GATHERING = 2e-9
_RECHUNKING = 3  # Dask cuts and joins chunks for about this many reads, whatever the shapes


@dataclass(frozen=True)
class Itinerary:
    """Sweeps that make the pieces, and a schedule that makes the results from them.

    An operand whose grain is reversed appears in these with its modes reversed.
    """

    sweeps: tuple[Sweep, ...]
    rest: Schedule
    grains: Mapping[str, Grain]
    specs: Mapping[str, TensorSpec]

    @property
    def workers(self) -> int:
        """The threads of the cluster that runs the tasks; 0 if there is none."""
        return max(grain.workers for grain in self.grains.values())

    @property
    def flops(self) -> int:
        """Additions and multiplications."""
        return self.rest.flops + round(
            sum(s.full_tasks * s.schedules[0].flops for s in self.sweeps)
        )

    @property
    def passes(self) -> float:
        """The entries that are read, over those of the streamed operands."""
        entries = sum(prod(self.specs[name].shape) for name in self.grains)
        return sum(entries_read(sweep, self.grains) for sweep in self.sweeps) / entries

    @property
    def seconds(self) -> float:
        """The running time on the model machine, or on workers that each have one of its cores."""
        return self.rest.seconds + sum(
            sweep_seconds(sweep, self.grains, machine.CORES * sweep.schedules[0].seconds)
            for sweep in self.sweeps
        )

    def peak_bytes(self, sweep: Sweep | None, tasks: int, threads: int) -> int:
        """The most memory held at once during a sweep, or for ``None`` after them all."""
        held = held_bytes([piece for each in self.sweeps for piece in each.pieces])
        if sweep is None:
            return (
                held
                + self.rest.peak_bytes(threads)
                + converted_bytes(self.rest.operands, self.specs)
            )
        own = max(schedule.peak_bytes(threads) for schedule in sweep.schedules)
        waiting = (shares_in_flight(tasks) - tasks) * _made(sweep) if tasks > 1 else 0
        return held + tasks * (tile_bytes(sweep, self.grains) + own) + machine.ENTRY_BYTES * waiting


def held_bytes(pieces: Sequence[Piece]) -> int:
    return machine.ENTRY_BYTES * sum(prod(piece.shape) for piece in pieces)


def _is_made(name: str) -> bool:
    return name.startswith("#")


def converted_bytes(names: Iterable[str], specs: Mapping[str, TensorSpec]) -> int:
    """The user's operands may need converting."""
    return machine.ENTRY_BYTES * sum(prod(specs[k].shape) for k in names if not _is_made(k))


def tile_bytes(sweep: Sweep, grains: Mapping[str, Grain]) -> int:
    """The tiles of one task, while the last of them is read."""
    held = reading = 0
    for name, shape in sweep.usual_reads:
        held += prod(shape) * (not _is_made(name) or shape != sweep.specs[name].shape)
        if name in grains:
            reading = max(reading, grains[name].spare_entries(prod(shape)))
    return machine.ENTRY_BYTES * (held + reading)


def mapped_bytes(sweep: Sweep, grains: Mapping[str, Grain]) -> int:
    """The part of those tiles that is a view of a file, for which nothing is allocated."""
    views = (
        tile
        for name, tile in sweep.usual_reads
        if name in grains
        and grains[name].is_mapped
        and _is_a_stretch(tile, sweep.specs[name].shape)
    )
    return machine.ENTRY_BYTES * sum(map(prod, views))


def entries_read(sweep: Sweep, grains: Mapping[str, Grain]) -> float:
    """This process keeps a tile until a loop moves on from it. A worker is sent each anew."""
    total, labels, seen = 0.0, list(sweep.loops), set()
    for name, own in (factor for factor in sweep.factors if factor.name in grains):
        cut = tuple(label if label in sweep.loops else None for label in own)
        if (name, cut) not in seen:
            seen.add((name, cut))
            grain, shape = grains[name], sweep.specs[name].shape
            tile = sweep.tile(own, shape)
            depth = max((labels.index(label) + 1 for label in cut if label), default=0)
            loops = [sweep.loops[label] for label in labels[: None if grain.workers else depth]]
            reads = min(prod([size / width for size, width in loops]), sweep.task_count)
            wasted = waste(tile, shape, grain.chunk)
            if not grain.workers:
                total += reads * prod(tile) * wasted
            else:
                is_rechunked = tile != grain.chunk
                total += reads * prod(tile) + is_rechunked * min(wasted, _RECHUNKING) * prod(shape)
    return total


def _made(sweep: Sweep) -> int:
    """The entries of a task's results."""
    return sum(prod(sweep.tile(piece.term.out, piece.shape)) for piece in sweep.pieces)


def sweep_seconds(sweep: Sweep, grains: Mapping[str, Grain], each: float) -> float:
    """Of a sweep whose usual task computes for ``each`` seconds on one core."""
    made = _made(sweep)
    workers = max(grain.workers for grain in grains.values())
    reading = READ_SECONDS * entries_read(sweep, grains)
    if workers:
        work = reading + sweep.full_tasks * (each + READ_SECONDS * made)
        shared = (
            work / min(workers, sweep.task_count) + work / sweep.task_count
        )  # the last task runs alone
        return REMOTE_SWEEP + shared + _REMOTE_TASK * (sweep.task_count + _cuts(sweep, grains))
    each += 3 * machine.write_seconds(made)
    for name, tile in sweep.usual_reads:
        grain, is_stretch = grains.get(name), _is_a_stretch(tile, sweep.specs[name].shape)
        if not (grain and grain.is_mapped and is_stretch and prod(tile) <= MAPPED_TILE):
            each += machine.write_seconds(prod(tile))
        if grain and not grain.decoded and not is_stretch:
            each += _GATHERING * prod(tile)
    return reading + sweep.full_tasks * each / machine.CORES + _LOCAL_TASK * sweep.task_count


def _is_a_stretch(tile: Shape, shape: Shape) -> bool:
    last_cut = max((mode for mode, size in enumerate(shape) if tile[mode] < size), default=0)
    return prod(tile[:last_cut]) == 1


def _cuts(sweep: Sweep, grains: Mapping[str, Grain]) -> float:
    """About how many tasks Dask adds to turn the chunks into tiles."""
    cuts = 0.0
    for name, tile in set(sweep.usual_reads):
        if name in grains and tile != (chunk := grains[name].chunk):
            shape = sweep.specs[name].shape
            cuts += (
                prod(shape)
                / min(prod(chunk), prod(tile))
                * min(waste(tile, shape, chunk), _RECHUNKING)
            )
    return cuts
