"""The limit that a refusal names: one under which all of the call goes through, not just one step.

Plans change with the limit, so the call is planned again at each larger one, until none refuses.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from invariantc.arrays import Source
from invariantc.errors import MemoryLimitError
from invariantc.runtime.backends.sparse_bounds import most_bytes
from invariantc.runtime.batches import batched_operands, member_job
from invariantc.runtime.operands import OperandChecker
from invariantc.runtime.plans import Job, plan_for

_SPARSE_CAUSE = "For sparse operands that is an upper bound, found from where their entries lie."


def enough(attempt: Callable[[int], object], limit: int) -> int:
    """The first limit from this one up that ``attempt`` does not refuse, following its errors."""
    while True:
        try:
            attempt(limit)
        except MemoryLimitError as error:
            limit += error.least - error.limit
        else:
            return limit


def dry_run(job: Job, arrays: Mapping[str, Source], is_bound: bool, limit: int) -> None:
    """Raise what a call on these arrays could raise under ``limit``, without reading any.

    A program that ``is_bound`` may keep every value that it makes, and copies of its operands.
    """
    plan = plan_for(job := job._replace(limit=limit))
    OperandChecker(job, is_list=True).check_scans(arrays)
    if batched := batched_operands({name: plan.specs[name] for name in arrays}, arrays):
        job, arrays = member_job(plan, arrays, batched)
        plan = plan_for(job)
    if is_bound and (streamed := {name for name, array in arrays.items() if array.layout}):
        copies = (size for name, size in plan.operand_bytes.items() if name not in streamed)
        plan = plan_for(job := job._replace(limit=limit - sum(copies)))
    plan.streaming_plan(arrays)
    sparse = {k: array.operand().pattern for k, array in arrays.items() if array.is_sparse}
    if sparse and sparse.keys() == {name for name, spec in job.specs if spec.is_sparse}:
        patterns = {k: sparse[name] for k, name in enumerate(plan.specs) if name in sparse}
        for schedule in plan.schedules():
            steps = [step for stage in schedule.stages for step in stage.steps]
            if (most := most_bytes(steps if is_bound else schedule.steps, patterns)) > job.limit:
                raise MemoryLimitError(job.limit, most)


@contextmanager
def naming_least_limit(
    job: Job, arrays: Mapping[str, Source], is_bound: bool = False
) -> Iterator[None]:
    """Around a call of the job on these arrays."""
    try:
        yield
    except MemoryLimitError as error:
        start = job.limit + error.least - error.limit
        least = enough(partial(dry_run, job, arrays, is_bound), start)
        is_sparse = any(spec.is_sparse for _, spec in job.specs)
        raise MemoryLimitError(job.limit, least, _SPARSE_CAUSE * is_sparse) from None
