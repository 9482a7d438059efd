"""One program on many tensors, which lie along a leading axis."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil, prod

import numpy as np

from invariantc.arrays import Floats, Source, source_of
from invariantc.arrays.system.threads import BLAS, Team
from invariantc.compiler.cost import machine
from invariantc.compiler.dense.planner import check_flops
from invariantc.compiler.ir.spec import TensorSpec, output_shape
from invariantc.compiler.ir.storage import stored_term
from invariantc.errors import ShapeError
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term
from invariantc.runtime.backends import interpreter
from invariantc.runtime.plans import Job, Plan, plan_for
from invariantc.runtime.progress import progress_bar

_INTERPRETER_BYTES = 2**15  # a thread's Python objects, since its members fill all other room


@lru_cache(maxsize=64)
def result_shapes(job: Job) -> list[tuple[int, ...]]:
    """Those of one member."""
    shapes = {name: spec.shape for name, spec in job.specs}
    return [output_shape(terms, shapes) for terms in job.sums]


def results_bytes(job: Job, length: int) -> int:
    """The memory for the results of a batch, beside which each member is computed."""
    return job.entry_bytes * length * sum(map(prod, result_shapes(job)))


def batched_operands(specs: Mapping[str, TensorSpec], arrays: Mapping[str, Source]) -> list[str]:
    """Those that have one more axis than was compiled for."""
    dense = {name: spec for name, spec in specs.items() if not spec.is_sparse}
    return [name for name, spec in dense.items() if len(arrays[name].shape) == len(spec.shape) + 1]


def batch_length(arrays: Mapping[str, Source], batched: Collection[str]) -> int:
    """The number of members, on which these operands must agree."""
    lengths = {name: arrays[name].shape[0] for name in batched}
    if len(set(lengths.values())) > 1:
        raise ShapeError(f"the batches differ in length: {lengths}.")
    return max(lengths.values())


def member_job(
    plan: Plan, arrays: Mapping[str, Source], batched: Collection[str]
) -> tuple[Job, Mapping[str, Source]]:
    """The job that a batch runs where memory is short, and the operands that it gets whole."""
    if _is_streamed(plan, arrays):
        return _as_one_index(plan.job, arrays, batched), arrays
    held = results_bytes(plan.job, batch_length(arrays, batched))
    shared = {name: array for name, array in arrays.items() if name not in batched}
    return plan.job._replace(limit=plan.limit - held), shared


def _is_streamed(plan: Plan, arrays: Mapping[str, Source]) -> bool:
    is_streamed = any(array.within(plan.limit).layout for array in arrays.values())
    has_sparse = any(spec.is_sparse for spec in plan.specs.values())
    return is_streamed and not (has_sparse or plan.job.is_complex)


def run_batch(plan: Plan, arrays: Mapping[str, Source], batched: Collection[str]) -> list[Floats]:
    """The results for each member. Operands that are not ``batched`` serve for all of them."""
    length, schedule = batch_length(arrays, batched), plan.schedule()
    if any(ref.keys for ref, _ in schedule.results):
        raise ShapeError("a sparse result cannot be a batch. Call the program for each member.")
    check_flops(length * schedule.flops)
    if _is_streamed(plan, arrays):
        results = plan_for(_as_one_index(plan.job, arrays, batched)).run(arrays)
        return [
            result if result.ndim > len(shape) else np.repeat(result[np.newaxis], length, axis=0)
            for result, shape in zip(results, result_shapes(plan.job))
        ]
    held, arrays = results_bytes(plan.job, length), {k: plan.adapted(a) for k, a in arrays.items()}
    each = schedule.peak_bytes() + sum(plan.operand_bytes[name] for name in batched)
    shared = {name: array for name, array in arrays.items() if name not in batched}
    copied = sum(plan.operand_bytes[name] for name in shared if not shared[name].is_native)

    # Small members go through each step together, as many as stay in cache.
    threads = BLAS.threads()
    share = (plan.limit - held - copied) // threads - _INTERPRETER_BYTES
    room = min(share, 2 * machine.ENTRY_BYTES * machine.TILE)
    together = min(room // each, ceil(length / threads))
    if any(spec.is_sparse for spec in plan.specs.values()):
        together = 0
    # Otherwise they go one by one, under a plan of their own if this one might leave too little.
    if together < 1 and plan.limit - held < each + copied + schedule.peak_bytes(threads):
        plan = plan_for(member_job(plan, arrays, batched)[0])
    results = [
        np.empty((length, *shape), complex if plan.job.is_complex else float)
        for shape in result_shapes(plan.job)
    ]

    with progress_bar(length * schedule.flops, length * schedule.seconds) as tick:

        def store(part: slice, values: Sequence[Floats]) -> None:
            for result, value in zip(results, values):
                result[part] = value
            if tick:
                tick((part.stop - part.start) * schedule.flops)

        if together < 1:
            for index in range(length):
                own = {name: source_of(arrays[name].members(index)) for name in batched}
                store(slice(index, index + 1), plan.run(shared | own, is_quiet=True))
            return results

        common = {name: array.to_array()[np.newaxis] for name, array in shared.items()}

        def work(start: int) -> None:
            part = slice(start, min(start + together, length))
            members = {name: source_of(arrays[name].members(part)) for name in batched}
            operands = common | {
                name: plan.adapted(each).to_array() for name, each in members.items()
            }
            given = [operands[name] for name in plan.specs]
            store(
                part,
                interpreter.run(schedule, given, batch=part.stop - start, backend=plan.backend),
            )

        starts = range(0, length, together)
        with Team(min(threads, len(starts))) as team:
            list(team.map(work, starts))
    return results


def _as_one_index(job: Job, arrays: Mapping[str, Source], batched: Collection[str]) -> Job:
    """The batch as one more index of the terms, so that tiles can go with the chunks."""
    member, specs = ("#member",), dict(job.specs)

    def extended(term: Term, is_batched: bool) -> Term:
        term, _ = stored_term(term, specs)
        factors = (Factor(k, member * (k in batched) + labels) for k, labels in term.factors)
        return replace(term, factors=tuple(factors), out=member * is_batched + term.out)

    sums = []
    for terms in job.sums:
        is_batched = any(factor.name in batched for term in terms for factor in term.factors)
        sums.append(tuple(extended(term, is_batched) for term in terms))
    shapes = tuple((name, TensorSpec(arrays[name].shape)) for name in specs)
    return job._replace(sums=tuple(sums), specs=shapes)
