"""Higher-order orthogonal iteration: the best approximation of given multilinear rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from operator import mul

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, TensorLike, is_streamed, source_of
from invariantc.arrays.views import block_product
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import alternate
from invariantc.solvers.dimension_tree import DimensionTree, StreamedTree
from invariantc.solvers.multilinear import mode_products, multiplied
from invariantc.solvers.outer_products import signs_of
from invariantc.solvers.spectral import (
    ModeSVD,
    compress,
    hosvd,
    mode_svd,
    range_finder,
    spare_widths,
)

WORTH_COMPRESSING = 2**18  # entries; below this a sweep costs about what its calls do
_SWEEPS_ON_THE_CORE = 4  # HOOI gains most in its first few; the whole tensor does the rest


@dataclass(frozen=True)
class TuckerFit:
    """A core, and orthonormal columns for each mode, or ``None`` where it was left whole."""

    core: Floats
    factors: list[Floats | None]
    iterations: int
    converged: bool


def possible_ranks(ranks: Sequence[int]) -> list[int]:
    """No mode of a core has more directions than the others have together."""
    ranks = [max(rank, 1) for rank in ranks]
    return [min(rank, prod(ranks) // rank) for rank in ranks]


def check_ranks(tensor: TensorLike, ranks: Sequence[int], context: Context) -> None:
    """Refuse ranks at which a streamed tensor's factors or core could not be worked on."""
    if is_streamed(tensor):
        entries = max(sum(map(mul, tensor.shape, ranks)), prod(ranks))
        context.check_room(entries, f"a fit of rank {tuple(ranks)}", "give a lower rank")


def hooi(
    tensor: TensorLike,
    ranks: Sequence[int | None],
    context: Context,
    start: Sequence[Floats | None] | None = None,
    max_iter: int = 200,
    tol: float = 1e-6,
) -> TuckerFit:
    """Replace each mode's subspace in turn by the best one given the others.

    Parameters
    ----------
    ranks
        ``None`` leaves a mode uncompressed, as for a mode of samples. The core must fit in memory.
    start
        Orthonormal columns for the compressed modes; by default, from the HOSVD.
    tol
        Stop when a sweep lowers the squared error by less than this part of it, and of
        what a mode would explain if all its directions were like its weakest.

    Examples
    --------
    >>> fit = hooi(np.ones((7, 4, 9)), (None, 1, 1), Context())
    >>> fit.core.shape, abs(fit.core).max().round(9), fit.converged
    ((7, 1, 1), np.float64(6.0), True)
    """
    modes = [mode for mode, rank in enumerate(ranks) if rank is not None]
    if len(modes) < 2:
        factors = hosvd(tensor, ranks, context)
        return TuckerFit(
            context.array(multiplied(tensor, factors, context, "core")), factors, 1, True
        )

    factors = list(_spectral_start(tensor, ranks, context) if start is None else start)
    tree: DimensionTree | StreamedTree
    if is_streamed(tensor):
        tree = StreamedTree(tensor, context, "HOOI sweep")
    else:
        products = [mode_products(tensor.ndim, tuple(k for k in modes if k != m)) for m in modes]
        tree = DimensionTree(tensor, products, factors, context, "HOOI sweep")
    solvers = []
    for mode in modes:
        shape = [size if k == mode else ranks[k] or size for k, size in enumerate(tensor.shape)]
        solvers.append(ModeSVD(shape, mode, context, f"HOOI Gram matrix of mode {mode}"))
    energy, projected = context.energy(tensor), tensor
    weakest = np.zeros(len(modes))

    def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
        nonlocal projected
        for place, (mode, old) in enumerate(zip(modes, blocks)):
            projected = tree.result(mode if is_streamed(tensor) else place, factors)
            values, blocks[place] = solvers[place](projected, old.shape[1], old)
            factors[mode], weakest[place] = blocks[place], len(values) * values[-1] ** 2
        return blocks, energy - float(values @ values)

    blocks = [factor for factor in factors if factor is not None]
    found = alternate(sweep, blocks, max_iter, tol, SUM_ROUNDING * energy, weakest=weakest.min)
    core = context.array(multiplied(projected, {modes[-1]: found.blocks[-1]}, context, "core"))
    return TuckerFit(core, factors, found.iterations, found.converged)


def all_orthogonal(
    core: Floats, factors: Sequence[Floats]
) -> tuple[Floats, list[Floats], list[Floats]]:
    """The same tensor with the core's slices orthogonal and falling in norm, and those norms."""
    spectra, turns, side = [], [], Context()
    for mode, factor in enumerate(factors):
        values, vectors = mode_svd(core, mode, core.shape[mode], side)
        spectra.append(values)
        turns.append(vectors * signs_of(factor @ vectors))
    core = np.ascontiguousarray(block_product(core, {k: t.T for k, t in enumerate(turns)}))
    return core, [factor @ turn for factor, turn in zip(factors, turns)], spectra


def _spectral_start(
    tensor: TensorLike, ranks: Sequence[int | None], context: Context
) -> list[Floats | None]:
    """A large tensor does its first sweeps on a compressed copy, where they cost little."""
    if source_of(tensor).is_sparse:
        return [range_finder(tensor, k, r, context) if r else None for k, r in enumerate(ranks)]
    if tensor.size < WORTH_COMPRESSING:
        return compress(tensor, ranks, context).bases
    small = compress(tensor, spare_widths(tensor, ranks, context), context)
    start = [np.eye(size, rank) if rank else None for size, rank in zip(small.core.shape, ranks)]
    inner = hooi(small.core, ranks, context, start, _SWEEPS_ON_THE_CORE).factors
    return [None if b is None or own is None else b @ own for b, own in zip(small.bases, inner)]
