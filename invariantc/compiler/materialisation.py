"""Choosing which moment tensors to form, and which to read through their samples.

Either way the program starts from the samples. Forming only obliges the trees to sum over the
samples first, so a formed tensor is an intermediate like any other: shared, tiled and kept.
"""

from collections.abc import Iterator
from itertools import combinations
from math import inf, prod

from invariantc.compiler.cost import machine
from invariantc.compiler.dense.planner import Request, plan, plan_outputs
from invariantc.compiler.ir.schedule import Schedule, estimate_seconds
from invariantc.compiler.ir.spec import Samples
from invariantc.compiler.sparse.planner import plan_sparse
from invariantc.errors import LimitError, MemoryLimitError

_ALL_SUBSETS_UP_TO = 3
_ROUGHNESS = 4  # the factor by which the time of trees may overstate that of their schedule


def plan_stored(request: Request, limit: int) -> Schedule:
    """The fastest schedule that fits in ``limit`` bytes, over the ways to read the operands."""
    if any(spec.is_sparse for spec in request.specs.values()):
        return plan_sparse(request, limit)
    moments = [name for name, spec in request.specs.items() if isinstance(spec.storage, Samples)]
    if not moments:
        return plan(request, limit)
    calls = machine.BOUND_CALLS if request.keeps_parts else 1
    errors: list[LimitError] = []
    ways = []
    for formed in _subsets(moments):
        way = request._replace(formed=frozenset(formed))
        try:
            ways.append((plan_outputs(way)[1], way))
        except LimitError as error:
            errors.append(error)

    best, least = None, inf
    for rough, way in sorted(ways, key=lambda pair: pair[0]):
        if rough / (calls if way.formed else 1) > _ROUGHNESS * least:
            continue
        try:
            schedule = plan(way, limit)
        except LimitError as error:
            errors.append(error)
            continue
        if (seconds := _seconds_per_call(schedule, way, calls, limit)) < least:
            best, least = schedule, seconds
    if best:
        return best
    raise min(errors, key=lambda e: e.least if isinstance(e, MemoryLimitError) else inf)


def _subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
    """All of them for a few names. Otherwise none, each alone, and all."""
    sizes = range(len(names) + 1) if len(names) <= _ALL_SUBSETS_UP_TO else (0, 1, len(names))
    return (subset for size in sizes for subset in combinations(names, size))


def _seconds_per_call(schedule: Schedule, request: Request, calls: int, limit: int) -> float:
    """Values made of moments alone are made once for all ``calls``, if there is room for them."""
    fixed = {k for k, spec in enumerate(request.specs.values()) if spec.storage}
    if calls == 1 or len(fixed) == len(request.specs):
        return schedule.seconds
    once = [s for s in schedule.stages if schedule.sources[s.value.value] <= fixed]
    kept = sum({stage.value.value: stage.value.size for stage in once}.values())
    copied = sum(prod(spec.stored.shape) for spec in request.specs.values())
    if schedule.peak_bytes() + machine.ENTRY_BYTES * (kept + copied) > limit:
        return schedule.seconds
    return schedule.seconds - (1 - 1 / calls) * sum(estimate_seconds(s.steps) for s in once)
