"""What the model of noise says of a decomposition: its spikes, and whether it holds at all."""

from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from invariantc.arrays import Floats, is_streamed, source_of
from invariantc.errors import MemoryLimitError
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.pca.noise.covariance import row_energies
from invariantc.pca.noise.model import noise_model
from invariantc.pca.recover.compressed_search import compressed_spikes
from invariantc.pca.recover.spikes import leading_spikes
from invariantc.pca.recover.whitening import WhitenedProblem
from invariantc.solvers.als import LeastSquares
from invariantc.solvers.outer_products import Components, congruence, hadamard_gram
from invariantc.solvers.outliers import capped_outliers
from invariantc.theory.edge import noise_edge

_THOROUGH_UP_TO = 2**21  # entries; past this the full search takes many times as long as a fit
_SLOWDOWN = 10  # of that search by missing entries, or by a background, whose spikes settle slowly
_REFIT_SWEEPS, _REFIT_FALL = 200, 1e-6  # of a refit that starts near its answer
_SAME_SPIKES = 0.7  # the congruence below which it has found others, and so is not to be trusted
# The congruence of spikes with where least squares takes them, if they are its own.
_STATIONARY = 0.99
_PROBING_SWEEPS = 20  # that show whether it does


@dataclass(frozen=True)
class Spikes:
    """Significant ones, with the sines of their errors by mode.

    They are ``is_weighted`` if they are the best fit in noise that is not white.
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
    problem: DecompositionProblem, most: int, symmetric: bool | None, is_noise: bool
) -> Spikes:
    """Up to ``most`` of those of ``recover_all``, in a tensor whose residual may not be noise.

    The search is a shorter one if the tensor is large or streamed, or the limit leaves no room.
    """
    context, tensor = problem.context, problem.with_gaps()
    limit, spikes = context.limit // 2, None

    work = tensor.size * (1 if problem.observed is None and is_noise else _SLOWDOWN)

    def whitened() -> WhitenedProblem:
        return WhitenedProblem(tensor.within(limit), None, None, symmetric, context.random, limit)

    if not is_streamed(tensor) and (problem.is_sparse or work <= _THOROUGH_UP_TO):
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
    is_weighted = is_weighted and not problem.is_sparse
    is_weighted = is_weighted and (problem.is_noise or _is_moved(problem, fit))
    can_refit = is_weighted and problem.is_whole and not is_streamed(tensor)
    if can_refit and (generalised := _generalised_least_squares(problem, fit, white)):
        # Whitening hides a spike from the spectral starts, so a search can miss even a strong one.
        fit, room = generalised.fit, most - generalised.fit.rank
        room *= leaves_plain_noise(fit.rank * sum(problem.shape), problem.shape)
        rest = problem.with_tensor(tensor.less(fit.weights, fit.factors, context.scan_bytes))
        more = significant_spikes(rest, room, symmetric, is_noise).fit if room else None
        joined = more and more.rank and _generalised_least_squares(problem, fit.joined(more), white)
        return joined or generalised
    white_factors = (white.forward(found) if white.is_whitened else fit).factors
    return Spikes(fit, errors, is_weighted, white_factors)


def _generalised_least_squares(
    problem: DecompositionProblem, fit: Components, first: WhitenedProblem
) -> Spikes | None:
    """The best fit in the covariances of the spikes' residual, unless those lose directions.

    The ``first`` whitening took the spikes for part of the noise, which blurs strong ones.
    """
    context, symmetry = problem.context.unlisted(), first.data.symmetry
    residual = source_of(problem.tensor).less(fit.weights, fit.factors, context.scan_bytes)
    residual, modes = source_of(residual.to_array()), first.noise.modes or None
    side = context.with_data(residual)
    white = noise_model(residual, None, modes, symmetry, symmetry, side, evens_slices=True).white
    if white.is_truncated or not white.is_identifiable or not white.maps:
        return None
    tensor, start = problem.tensor, white.forward(fit)
    for mode, each in white.maps.items():
        tensor = each.along(tensor, mode)
    tensor = capped_outliers(tensor, context)
    blocks = [start.factors[0] * start.weights, *start.factors[1:]]
    found = LeastSquares(tensor, context).descend(blocks, _REFIT_SWEEPS, _REFIT_FALL)
    if congruence(found.blocks, blocks) < _SAME_SPIKES:
        return None
    best, sines = Components.of(found.blocks), []
    for mode, factor in enumerate(best.factors):
        others = hadamard_gram(best.factors[:mode] + best.factors[mode + 1 :])
        variances = found.loss / tensor.size * np.linalg.pinv(others).diagonal() / best.weights**2
        across = np.full(best.rank, len(factor) - 1.0)
        if mode in white.maps:
            each = white.maps[mode]
            along = np.square(back := each.back @ factor).sum(axis=0)
            turned = np.square(each.back.T @ back).sum(axis=0) / along
            across = (row_energies(each.back).sum() - turned) / along
        sines.append(np.sqrt(variances * across / (1 + variances * across)))
    return Spikes(white.back(best), np.array(sines), True, best.factors)


def _is_moved(problem: DecompositionProblem, fit: Components) -> bool:
    squares = LeastSquares(problem.tensor, problem.context.unlisted(), observed=problem.observed)
    moved = squares.descend([fit.factors[0] * fit.weights, *fit.factors[1:]], _PROBING_SWEEPS, 1e-9)
    return congruence(moved.blocks, fit.factors) < _STATIONARY
