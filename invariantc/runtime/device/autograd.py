"""A program as one node of PyTorch's graph, whose backward pass is another program.

Recording the steps would keep every tile alive. This keeps only the operands, and derivatives get
the compiler's sharing, symmetry and memory limit, to any order.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

import torch
from torch import Tensor

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.spec import TensorSpec, output_shape
from invariantc.compiler.ir.storage import stored_term
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Expression, Term, operand_orders
from invariantc.graph.gradient import gradient
from invariantc.graph.notation import fresh_labels
from invariantc.runtime.device import plans
from invariantc.runtime.plans import Job


def run(job: Job, tensors: Sequence[Tensor], device: Any, reserved: int = 0) -> list[Tensor]:
    """As :func:`plans.run`, with results that can be differentiated."""
    return list(_Contraction.apply(job, device, reserved, *tensors))


class _Contraction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(job: Job, device: Any, reserved: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        # Detached, a transposed result no longer counts as a view, so it may be edited in place.
        return tuple(result.detach() for result in plans.run(job, tensors, device, reserved))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], results: Any) -> None:
        context.job, context.device, context.reserved, *tensors = inputs
        context.save_for_backward(*tensors)
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *weights: Tensor | None) -> tuple[Tensor | None, ...]:
        used = {index: weight for index, weight in enumerate(weights) if weight is not None}
        job, names, allowance = _backward_job(
            context.job, tuple(used), context.needs_input_grad[3:]
        )
        found = {}
        if names:
            tensors = list(context.saved_tensors)
            for weight, (_, spec) in zip(used.values(), job.specs[len(tensors) :]):
                weight = (weight + weight.mT) / 2 if spec.symmetric else weight
                tensors.append(torch.atleast_1d(weight))
            reserved = context.reserved - allowance
            found = dict(zip(names, run(job, tensors, context.device, reserved)))
        return None, None, None, *(found.get(name) for name, _ in context.job.specs)


@lru_cache(maxsize=256)
def _backward_job(
    job: Job, used: Sequence[int], wanted: Sequence[bool]
) -> tuple[Job, list[str], int]:
    """The gradients of a weighted sum of the ``used`` results, the operands that they are by, and
    the bytes that they may take beyond the limit.

    The weights are further operands. Terms are differentiated as they were written, so a promise
    of symmetry only saves work.
    """
    given = dict(job.specs)
    shapes = {name: spec.shape for name, spec in job.specs}
    specs = {name: spec.stored for name, spec in job.specs}
    weighted = []
    for index in used:
        weight = f"the weight {len(specs)}"  # no tensor's name, since those are identifiers
        specs[weight] = _weight_spec(job.sums[index], output_shape(job.sums[index], shapes))
        for term, _ in (stored_term(term, given) for term in job.sums[index]):
            factor = Factor(weight, term.out or (next(fresh_labels(term.labels)),))
            weighted.append(Term(term.coefficient, (*term.factors, factor)))
    present = operand_orders(weighted)
    names = [name for name, is_wanted in zip(given, wanted) if is_wanted and name in present]
    sums = tuple(gradient(Expression(weighted), name).terms for name in names)
    # A gradient is as large as its operand, and like it is held beside the limit. So are the
    # terms of one, each while it is added.
    sizes = [machine.ENTRY_BYTES * prod(specs[name].shape) for name in names]
    allowance = sum(sizes) + 2 * max(sizes, default=0)
    return job._replace(sums=sums, specs=tuple(specs.items())), names, allowance


def _weight_spec(terms: Sequence[Term], shape: tuple[int, ...]) -> TensorSpec:
    """Only the symmetric part of a symmetric result's weight counts, and that halves the work."""
    if len(shape) < 2 or shape[-1] != shape[-2]:
        return TensorSpec(shape or (1,))
    mirrored = (replace(term, out=(*term.out[:-2], *term.out[:-3:-1])) for term in terms)
    is_symmetric = Expression(terms) == Expression(mirrored)
    return TensorSpec(shape, [[len(shape) - 2, len(shape) - 1]] * is_symmetric)
