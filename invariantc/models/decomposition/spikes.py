"""What the model of noise says of a decomposition: its spikes, and whether it holds at all."""

from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from invariantc.arrays import Floats, is_streamed
from invariantc.errors import MemoryLimitError
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.pca.recover.compressed_search import compressed_spikes
from invariantc.pca.recover.spikes import leading_spikes
from invariantc.pca.recover.whitening import WhitenedProblem
from invariantc.solvers.als import LeastSquares
from invariantc.solvers.outer_products import Components, congruence
from invariantc.theory.edge import noise_edge

_THOROUGH_UP_TO = 2**21  # entries; past this the full search takes many times as long as a fit
_UNMOVED = 0.99  # the congruence of spikes with where least squares takes them, if they are its own
_TRIAL_SWEEPS = 20  # that show whether it does


@dataclass(frozen=True)
class Spikes:
    """Significant ones, with the sines of their errors by mode.

    They are ``is_weighted`` if they are the best fit in their noise, and least squares' is another.
    ``white_factors`` are their vectors once that noise is white.
    """

    fit: Components
    errors: Floats
    is_weighted: bool
    white_factors: list[Floats]


def leaves_plain_noise(parameters: int, shape: tuple[int, ...]) -> bool:
    """A fit takes part of the noise with it. If that is large, the rest seems to have spikes."""
    return parameters * noise_edge(shape) < prod(shape)


def significant_spikes(
    problem: DecompositionProblem, most: int, symmetric: bool | None = None, share: float = 0.5
) -> Spikes:
    """Up to ``most`` of those of ``recover_all``, within this ``share`` of the memory limit.

    The search is a shorter one if the tensor is large or streamed, or the limit leaves no room.
    """
    context, tensor = problem.context, problem.with_gaps()
    limit, spikes = int(context.limit * share), None

    def whitened() -> WhitenedProblem:
        return WhitenedProblem(tensor.within(limit), None, None, symmetric, context.random, limit)

    if not is_streamed(tensor) and (problem.is_sparse or tensor.size <= _THOROUGH_UP_TO):
        with suppress(MemoryLimitError):
            spikes = leading_spikes(white := whitened(), most, is_auto=True)
    if spikes is None:
        with context.naming_limit():
            spikes = compressed_spikes(white := whitened(), most, context)
    if not spikes:
        none = Components.empty(problem.shape)
        return Spikes(none, np.zeros((tensor.ndim, 0)), False, none.factors)
    found, data = reduce(Components.joined, (spike.fit for spike in spikes)), white.data
    columns = [
        np.column_stack([data.compaction.expanded(mode, column) for column in factor.T])
        for mode, factor in enumerate(found.factors)
    ]
    fit = Components(found.weights * data.scale, columns)
    errors = np.sqrt(1 - np.square([spike.overlaps for spike in spikes])).T
    is_weighted = white.is_whitened or any(spike.is_reweighted for spike in spikes)
    is_weighted = is_weighted and not problem.is_sparse and _is_moved(problem, fit)
    return Spikes(
        fit, errors, is_weighted, (white.forward(found) if white.is_whitened else fit).factors
    )


def _is_moved(problem: DecompositionProblem, fit: Components) -> bool:
    squares = LeastSquares(problem.tensor, problem.context.unlisted(), observed=problem.observed)
    moved = squares.descend([fit.factors[0] * fit.weights, *fit.factors[1:]], _TRIAL_SWEEPS, 1e-9)
    return congruence(moved.blocks, fit.factors) < _UNMOVED
