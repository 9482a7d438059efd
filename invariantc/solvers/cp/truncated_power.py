"""Components with few nonzero entries, by truncated power iteration."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from invariantc.arrays import Floats
from invariantc.runtime.context import Context
from invariantc.solvers.als import LeastSquares
from invariantc.solvers.alternating import Alternation
from invariantc.solvers.cp.restarts import ALSOptions
from invariantc.solvers.power import deflation

_PEAKS = 24  # starts beyond the rank, since the largest entries may all be of one component
_SUPPORT_SETTLED = 1e-3  # a move of a column; ALS refines what deflation finds


def truncated(counts: Sequence[int], mode: int, columns: Floats) -> Floats:
    """Each column with only its ``counts[mode]`` largest entries.

    Examples
    --------
    >>> truncated([2], 0, np.array([[1.0], [-5.0], [3.0]])).T
    array([[ 0., -5.,  3.]])
    """
    dropped = len(columns) - counts[mode]
    if not dropped:
        return columns
    kept = columns.copy()
    np.put_along_axis(kept, np.abs(columns).argpartition(dropped - 1, axis=0)[:dropped], 0, axis=0)
    return kept


def _peaks(tensor: Floats, count: int) -> list[Floats]:
    """The largest entries, as starts. A sparse component shows there before it does in spectra."""
    count = min(count, tensor.size)
    places = np.abs(tensor).argpartition(-count, axis=None)[-count:]
    indices = np.unravel_index(places, tensor.shape)
    return [1.0 * (np.arange(size)[:, None] == at) for size, at in zip(tensor.shape, indices)]


def sparse_components(
    tensor: Floats,
    dense: Sequence[Floats],
    counts: Sequence[int],
    context: Context,
    options: ALSOptions,
) -> Alternation:
    """The better of two refined fits: ``dense`` cut down, and components found one at a time.

    ``counts`` are the nonzero entries that a column may have in each mode.
    """
    constraint, rank = partial(truncated, counts), dense[0].shape[1]
    problem = LeastSquares(tensor, context, "truncated power iteration", constraint=constraint)
    guesses = [np.hstack(pair) for pair in zip(dense, _peaks(tensor, _PEAKS + rank))]
    found = deflation(
        problem.implicit,
        rank,
        context.random,
        guesses=guesses,
        constraint=constraint,
        tol=_SUPPORT_SETTLED,
    )
    starts = dense, [found.factors[0] * found.weights, *found.factors[1:]]
    fits = [problem.descend(start, options.max_iter, options.tol) for start in starts]
    return min(fits, key=lambda fit: fit.loss)
