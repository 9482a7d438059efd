"""The Tucker fit to the observed entries of a tensor in memory."""

from collections.abc import Sequence

from invariantc.arrays import Floats, SparseTensor, TensorLike
from invariantc.runtime.context import Context
from invariantc.solvers.descents.blockwise import blockwise_descent
from invariantc.solvers.descents.entries import CompletionObjective
from invariantc.solvers.descents.growth import grown
from invariantc.solvers.descents.low_rank import LowRank, TuckerForm
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.slices import nonzero_entries
from invariantc.solvers.tucker import TuckerFit

SPARE_DIRECTIONS = 2  # in each mode of a start from few entries, where noise may outrank a true one


def completed_tucker(
    tensor: TensorLike,
    observed: TensorLike,
    ranks: Sequence[int],
    context: Context,
    start: Sequence[Floats] | None = None,
    max_iter: int = 200,
    tol: float = 1e-5,
) -> TuckerFit:
    """By the solver of ``TensorCompletion``, without its penalty. The rest is as for ``hooi``."""
    entries = SparseTensor(*nonzero_entries(tensor, context, observed), tensor.shape)
    objective = CompletionObjective.of(entries, context)
    first: LowRank
    if start:
        core = context.array(multiplied(tensor, start, context, "core"))
        first = TuckerForm([*start, core * entries.size / len(entries.values)], context)
    else:
        first = grown(objective, TuckerForm, None, tuple(ranks), SPARE_DIRECTIONS)
    found = blockwise_descent(objective, first, max_iter, tol)
    *factors, core = found.last.point.normalised().blocks
    return TuckerFit(core, list(factors), found.iterations, found.converged)
