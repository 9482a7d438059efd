"""The driver of the streaming planner, for operands that are in files or on a cluster.

1. ``subexpressions`` splits the trees into what must read such an operand, and the rest.
2. Each subexpression gets the tiles that cost least to read. Those that can share tiles are
   computed in one pass, a ``Sweep``.
3. The rest is an ordinary schedule, on the subexpressions' values.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from math import inf, prod

from invariantc.compiler.cost import machine
from invariantc.compiler.cost.chunks import ChunkLayout, finest_first, tile_of
from invariantc.compiler.dense.lowering import Output
from invariantc.compiler.dense.planner import WORST_SLOWDOWN, Request, plan_outputs
from invariantc.compiler.ir.schedule import Schedule
from invariantc.compiler.ir.spec import TensorSpec, label_sizes
from invariantc.compiler.ir.storage import stored_term
from invariantc.compiler.streaming.plan import (
    READ_SECONDS,
    StreamingPlan,
    converted_bytes,
    held_bytes,
    sweep_seconds,
    tile_bytes,
)
from invariantc.compiler.streaming.subexpressions import Subexpression, Sums, split, value_sizes
from invariantc.compiler.streaming.sweeps import Sweep, tile_schedule
from invariantc.errors import MemoryLimitError
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term, operand_orders

# Seconds up to which a plan is accepted despite WORST_SLOWDOWN. It is longer than for arrays in
# memory, since one pass over a large file takes a while already.
_ACCEPTABLE_WAIT = 120.0
_AMPLE = 16  # times the operands' size; more memory would not help

_LARGEST_REMOTE_TILE = 2**24  # entries (128 MiB, Dask's default chunk), unless chunks are larger
_SMALLEST_TILE = 2**18  # entries (2 MiB), unless memory is short or workers would idle
_TINY_TILE = 2**12  # entries; reading so few takes a tenth of a task's overhead
_MOST_TINY_TASKS = 10_000  # so many cost 4 s in overhead alone; a sweep with more is not costed
_TILE_FRACTIONS = 0.75, 0.4, 0.1  # of the memory; the rest is for intermediates
_CAPS = 3  # sizes of subexpression tried, largest first; each costs a search for tiles
_TILE_RATIO = 2**0.5  # between the tile sizes tried; a finer ratio plans more slowly
_RETRY_ABOVE = 1.5  # times the estimate, from which smaller tiles are tried
_NEARLY_AS_GOOD = 1.3  # a tiling this much slower is kept, as it may serve more subexpressions


def plan_streamed(
    request: Request, layouts: Mapping[str, ChunkLayout], limit: int
) -> StreamingPlan:
    """The fastest streaming plan found within ``limit`` bytes, on one thread at least.

    Raises
    ------
    MemoryLimitError
        With a limit that works, and is at most twice the least.
    """
    request, layouts = _as_read(request, layouts)
    outputs, ideal = plan_outputs(request)
    entries = sum(prod(request.specs[name].shape) for name in layouts)
    slowest = max(_ACCEPTABLE_WAIT, WORST_SLOWDOWN * (ideal + READ_SECONDS * entries))

    def is_offered(found: StreamingPlan, limit: int) -> bool:
        is_ample = limit > _AMPLE * machine.ENTRY_BYTES * entries
        return is_ample or found.passes <= WORST_SLOWDOWN or found.seconds <= slowest

    least = max(limit, 1)
    while not ((found := _best(request, outputs, layouts, least)) and is_offered(found, least)):
        least *= 2
    if least > limit:
        raise MemoryLimitError(limit, least)
    return found


def _as_read(
    request: Request, layouts: Mapping[str, ChunkLayout]
) -> tuple[Request, dict[str, ChunkLayout]]:
    """The request over the stored arrays, each with its modes in memory order."""
    specs, reordered = {name: spec.stored for name, spec in request.specs.items()}, dict(layouts)
    for name, layout in layouts.items():
        if layout.is_reversed:
            shape, symmetric = specs[name].shape, specs[name].symmetric
            groups = [[len(shape) - 1 - mode for mode in group] for group in symmetric]
            specs[name] = TensorSpec(shape[::-1], groups)
            reordered[name] = layout._replace(chunk=layout.chunk[::-1])

    def rewritten(term: Term) -> Term:
        term, _ = stored_term(term, request.specs)
        factors = [
            Factor(name, labels[::-1] if name in layouts and layouts[name].is_reversed else labels)
            for name, labels in term.factors
        ]
        return replace(term, factors=tuple(factors))

    sums = [[rewritten(term) for term in terms] for terms in request.sums]
    return request._replace(sums=sums, specs=specs), reordered


def _best(
    request: Request, outputs: Sequence[Output], layouts: Mapping[str, ChunkLayout], limit: int
) -> StreamingPlan | None:
    # A value nearly as large as the operand would defeat the purpose of streaming it.
    most = min(
        limit // (4 * machine.ENTRY_BYTES), max(prod(request.specs[k].shape) for k in layouts) // 4
    )
    caps = sorted((size for size in value_sizes(outputs) if size <= most), reverse=True)[:_CAPS]
    best = None
    for fraction in _TILE_FRACTIONS:
        candidates: list[tuple[float, list[Sweep], Sums, dict[str, TensorSpec]]] = []
        for cap in dict.fromkeys([*caps, 1]):
            subexpressions, rest = split(outputs, layouts, cap)
            specs = {**request.specs, **{s.name: TensorSpec(s.shape) for s in subexpressions}}
            room = fraction * (limit - held_bytes(subexpressions))
            bound = min(
                (seconds for seconds, *_ in candidates), default=best.seconds if best else inf
            )
            if candidate := _sweeps(subexpressions, specs, layouts, room, bound):
                candidates.append((*candidate, rest, specs))
        for estimate, sweeps, rest, specs in sorted(candidates, key=lambda candidate: candidate[0]):
            free = limit - sum(held_bytes(sweep.subexpressions) for sweep in sweeps)
            sweeps = [
                replace(sweep, single=request.single, limit=free - tile_bytes(sweep, layouts))
                for sweep in sweeps
            ]
            with suppress(MemoryLimitError):
                schedule = _rest_schedule(rest, outputs, specs, request.single, free)
                found = StreamingPlan(tuple(sweeps), schedule, layouts, specs)
                if found.seconds < (best.seconds if best else inf):
                    best = found
                if found.seconds < _RETRY_ABOVE * estimate + schedule.seconds:
                    return best
    return best


def _rest_schedule(
    rest: Sums, outputs: Sequence[Output], specs: Mapping[str, TensorSpec], single: bool, limit: int
) -> Schedule:
    used = {name: specs[name] for name in operand_orders(term for terms in rest for term in terms)}
    sums = []
    for index, (terms, output) in enumerate(zip(rest, outputs)):
        # A term that is zero, and so never read, gives the result its shape whatever is left.
        axes, name = tuple(map(str, range(len(output.shape)))), f"#shape{index}"
        sums.append((*terms, Term(Fraction(0), (Factor(name, axes),), axes)))
        used[name] = TensorSpec(output.shape)
    return tile_schedule(
        tuple(sums), tuple(used.items()), single, limit - converted_bytes([*used], used)
    )


def _sweeps(
    subexpressions: Sequence[Subexpression],
    specs: Mapping[str, TensorSpec],
    layouts: Mapping[str, ChunkLayout],
    room: float,
    bound: float,
) -> tuple[float, list[Sweep]] | None:
    """The estimated time and the sweeps; ``None`` if they exceed ``room`` or ``bound``."""

    def distinct_slots(subexpression: Subexpression) -> int:
        streamed = [f for f in subexpression.term.factors if f.name in layouts]
        return len({pair for factor in streamed for pair in enumerate(factor.labels)})

    total, sweeps = 0.0, []
    for _, level in groupby(sorted(subexpressions, key=lambda p: p.level), lambda p: p.level):
        waiting = sorted(level, key=distinct_slots, reverse=True)  # the most constrained first
        while waiting:
            options = _options(waiting.pop(0), specs, layouts, room, bound - total)
            fused = [(seconds, _fused(sweep, waiting, layouts)) for seconds, sweep in options]
            fitting = [pair for pair in fused if tile_bytes(pair[1], layouts) <= room]
            if not options:
                return None
            seconds, sweep = min(
                fitting or options, key=lambda o: (-len(o[1].subexpressions), o[0])
            )
            if len(sweep.subexpressions) > 1:
                seconds = sweep_seconds(sweep, layouts, _compute_seconds(sweep))
            total += seconds
            sweeps.append(sweep)
            waiting = [
                p for p in waiting if all(p.name != done.name for done in sweep.subexpressions)
            ]
    return (total, sweeps) if total < bound and room >= 0 else None


def _is_hopeless(sweep: Sweep) -> bool:
    """Whether the sweep has too many tiny tasks to be worth costing."""
    largest = max(prod(shape) for _, shape in sweep.usual_reads)
    return largest < _TINY_TILE and sweep.task_count > _MOST_TINY_TASKS


def _compute_seconds(sweep: Sweep) -> float:
    return machine.CORES * plan_outputs(sweep.usual_request)[1]


def _options(
    subexpression: Subexpression,
    specs: Mapping[str, TensorSpec],
    layouts: Mapping[str, ChunkLayout],
    room: float,
    bound: float,
) -> list[tuple[float, Sweep]]:
    """The sweeps for one subexpression that are nearly the fastest, with their times."""
    sweeps = [
        Sweep((subexpression,), specs, dict(loops))
        for loops in dict.fromkeys(_loops(subexpression, specs, layouts, room))
    ]
    fitting = [
        (sweep_seconds(sweep, layouts, 0), sweep)
        for sweep in sweeps
        if tile_bytes(sweep, layouts) <= room and not _is_hopeless(sweep)
    ]
    found: list[tuple[float, Sweep]] = []
    for reading, sweep in sorted(fitting, key=lambda pair: pair[0]):
        if reading >= min([bound, *(_NEARLY_AS_GOOD * seconds for seconds, _ in found)]):
            break
        found.append((sweep_seconds(sweep, layouts, _compute_seconds(sweep)), sweep))
    least = min((seconds for seconds, _ in found), default=inf)
    return [(seconds, sweep) for seconds, sweep in found if seconds <= _NEARLY_AS_GOOD * least]


def _loops(
    subexpression: Subexpression,
    specs: Mapping[str, TensorSpec],
    layouts: Mapping[str, ChunkLayout],
    room: float,
) -> Iterator[tuple[tuple[str, tuple[int, int]], ...]]:
    """Candidate tilings: slabs of decreasing size along each mode, chunk-aligned or not."""
    sizes = label_sizes(subexpression.term, {name: spec.shape for name, spec in specs.items()})
    factors = [factor for factor in subexpression.term.factors if factor.name in layouts]
    factors.sort(key=lambda factor: -prod(specs[factor.name].shape))
    lead, shape = layouts[factors[0].name], specs[factors[0].name].shape
    most = min(int(room / machine.ENTRY_BYTES) - lead.spare_entries(1), prod(shape))
    smallest = min(_SMALLEST_TILE, most // 16)
    if lead.workers:
        most = min(most, max(_LARGEST_REMOTE_TILE, prod(lead.chunk)))
        smallest = min(prod(shape) // (16 * lead.workers), most // 16)
    tile_sizes = {most, min(most, prod(lead.chunk))}
    while (most := int(most / _TILE_RATIO)) > max(smallest, 0):
        tile_sizes.add(most)

    # Cutting a mode in which the factors have different labels makes a loop for each of those.
    def labels_in(name: str, mode: int) -> int:
        return len({labels[mode] for other, labels in factors if other == name})

    for tile_size in sorted(tile_sizes, reverse=True):
        for first in range(-1, len(shape)):
            for is_aligned in True, False:
                widths = dict(sizes)
                for name, labels in factors:
                    block, chunk = tuple(map(widths.__getitem__, labels)), layouts[name].chunk
                    modes = finest_first(specs[name].shape, chunk)
                    if first >= 0:
                        modes.sort(key=lambda mode: (mode != first, labels_in(name, mode)))
                    tile = tile_of(
                        block, chunk if is_aligned else (1,) * len(chunk), tile_size, modes
                    )
                    for label, width in zip(labels, tile):
                        widths[label] = min(widths[label], width)
                yield tuple((k, (sizes[k], w)) for k, w in widths.items() if w < sizes[k])


def _fused(
    sweep: Sweep, others: Sequence[Subexpression], layouts: Mapping[str, ChunkLayout]
) -> Sweep:
    """The sweep with the subexpressions that can use its tiles, if a task reads just one."""

    def tiles(
        subexpression: Subexpression, cut: Mapping[str, object]
    ) -> set[tuple[str, tuple[str | None, ...]]]:
        streamed = (factor for factor in subexpression.term.factors if factor.name in layouts)
        return {
            (name, tuple([k if k in cut else None for k in labels])) for name, labels in streamed
        }

    [first] = sweep.subexpressions
    own, subexpressions = tiles(first, sweep.loops), [first]
    if len(own) > 1:
        return sweep
    [(_, slots)] = own
    for subexpression in others:
        labels = next(labels for name, labels in subexpression.term.factors if name in layouts)
        names = {label: f"{label}{subexpression.name}" for label in subexpression.term.labels}
        names |= {label: slot for label, slot in zip(labels, slots) if slot}
        renamed = replace(subexpression, term=subexpression.term.renamed(names))
        if len(set(names.values())) == len(names) and tiles(renamed, sweep.loops) == own:
            subexpressions.append(renamed)
    return replace(sweep, subexpressions=tuple(subexpressions))
