"""Choosing which moment tensors to materialise, and which to read through their samples.

Either way the program starts from the samples. Materialisation only constrains the trees to sum
over the samples first, so the result is an intermediate like any other: shared, tiled and cached.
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

_EXHAUSTIVE_MOMENTS = 3  # each subset is planned, so at most 2³ plans
_TREE_COST_SLACK = 4  # the factor by which a tree's cost may overstate its schedule's time


def plan_stored(request: Request, limit: int) -> Schedule:
    """The fastest schedule that fits in ``limit`` bytes, for operands of any storage."""
    if any(spec.is_sparse for spec in request.specs.values()):
        return plan_sparse(request, limit)
    moments = [name for name, spec in request.specs.items() if isinstance(spec.storage, Samples)]
    if not moments:
        return plan(request, limit)
    calls = machine.BOUND_CALLS if request.caches_intermediates else 1
    errors: list[LimitError] = []
    candidates = []
    for formed in _subsets(moments):
        candidate = request._replace(formed=frozenset(formed))
        try:
            candidates.append((plan_outputs(candidate)[1], candidate))
        except LimitError as error:
            errors.append(error)

    best, least = None, inf
    for estimate, candidate in sorted(candidates, key=lambda pair: pair[0]):
        if estimate / (calls if candidate.formed else 1) > _TREE_COST_SLACK * least:
            continue
        try:
            schedule = plan(candidate, limit)
        except LimitError as error:
            errors.append(error)
            continue
        if (seconds := _seconds_per_call(schedule, candidate, calls, limit)) < least:
            best, least = schedule, seconds
    if best:
        return best
    raise min(errors, key=lambda e: e.least if isinstance(e, MemoryLimitError) else inf)


def _subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
    """Every subset of a few names; of more, the empty set, each name alone, and all."""
    sizes = range(len(names) + 1) if len(names) <= _EXHAUSTIVE_MOMENTS else (0, 1, len(names))
    return (subset for size in sizes for subset in combinations(names, size))


def _seconds_per_call(schedule: Schedule, request: Request, calls: int, limit: int) -> float:
    """The time, with values of moment tensors alone amortised over ``calls`` if they fit."""
    fixed = {k for k, spec in enumerate(request.specs.values()) if spec.storage}
    if calls == 1 or len(fixed) == len(request.specs):
        return schedule.seconds
    once = [s for s in schedule.stages if schedule.sources[s.value.value] <= fixed]
    kept = sum({stage.value.value: stage.value.size for stage in once}.values())
    copied = sum(prod(spec.stored.shape) for spec in request.specs.values())
    if schedule.peak_bytes() + machine.ENTRY_BYTES * (kept + copied) > limit:
        return schedule.seconds
    return schedule.seconds - (1 - 1 / calls) * sum(estimate_seconds(s.steps) for s in once)
