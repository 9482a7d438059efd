"""Spectral starts for an objective, and new components from what a fit leaves unexplained."""

from dataclasses import replace

import numpy as np

from invariantc.arrays import Floats, energy_of
from invariantc.solvers.als import LeastSquares
from invariantc.solvers.descents.low_rank import CPForm, LowRank, Ranks, TuckerForm
from invariantc.solvers.descents.objective import Objective
from invariantc.solvers.outer_products import unit_columns
from invariantc.solvers.tucker import hooi

# The compressed gradient is only a start, which the descent refines, so a rough fit of it will do.
_GRADIENT_SWEEPS, _GRADIENT_FALL = 30, 1e-3


def _newton_length(objective: Objective, predictor: Floats, change: LowRank) -> float:
    """Newton's step for the misfit along a tensor, for a start: the ridge only shortens it."""
    measured = objective.measure(change)
    bend = objective.bend(predictor, measured) + objective.alpha * change.inner(change)
    return -float(np.vdot(objective.slopes(predictor), measured) / bend) if bend else 0.0


def _extended(objective: Objective, slopes: Floats, mode: int, known: Floats, more: int) -> Floats:
    """Orthonormal columns, followed by the gradient's leading directions outside their span."""
    size, own = known.shape
    if own == size:
        return known
    found = objective.directions(slopes, mode, min(own + more, size))
    outside = np.linalg.svd(found - known @ (known.T @ found), full_matrices=False).U[:, :more]
    return np.hstack([known, np.linalg.qr(np.hstack([known, outside])).Q[:, own:]])


def _gradient_within(objective: Objective, slopes: Floats, bases: list[Floats]) -> TuckerForm:
    """The gradient's part in these subspaces, with norm 1."""
    frame = TuckerForm([*bases, np.empty(0)], objective.context)
    core = frame.gradient(objective.adjoint(slopes), len(bases))
    largest = np.abs(core).max()
    core = core / largest if largest else np.ones_like(core)
    return frame.with_blocks([*bases, core / np.sqrt(energy_of(core))])


def grown(
    objective: Objective,
    kind: type[LowRank],
    point: LowRank | None,
    ranks: Ranks,
    spare: int = 0,
) -> LowRank:
    """A point with higher ranks, or without one a start, from the gradient's leading directions.

    Of ``spare`` more directions in each mode, those are kept that best approximate the gradient.
    """
    shape, context = objective.shape, objective.context
    point = point and point.normalised()
    at = replace(objective, alpha=0.0).at(point) if point else objective.at_constant()
    slopes, own = objective.slopes(at.predictor), point.ranks if point else (0,) * len(shape)
    known = [np.empty((size, 0)) for size in shape]
    if point and kind is TuckerForm:
        known = point.factors
    counts = [min(rank - old + spare, size) for rank, old, size in zip(ranks, own, shape)]
    bases = [_extended(objective, slopes, m, known[m], counts[m]) for m in range(len(shape))]
    gradient = _gradient_within(objective, slopes, bases)
    if kind is CPForm:
        width = ranks[0] - own[0]
        start = [unit_columns(context.random.standard_normal((count, width))) for count in counts]
        problem = LeastSquares(gradient.blocks[-1], context, "CP of the compressed gradient")
        small = problem.descend(start, _GRADIENT_SWEEPS, _GRADIENT_FALL).blocks
        new = CPForm([basis @ block for basis, block in zip(bases, small)], context)
        new = new.scaled(_newton_length(objective, at.predictor, new))
        pairs = zip(point.blocks if point else known, new.blocks)
        return new.with_blocks([np.hstack(pair) for pair in pairs]).normalised()
    core = gradient.blocks[-1] * _newton_length(objective, at.predictor, gradient)
    if point:
        core[tuple(map(slice, own))] += point.blocks[-1]
    if core.shape == ranks:
        return gradient.with_block(len(shape), core)
    fit = hooi(core, ranks, context, max_iter=_GRADIENT_SWEEPS, tol=_GRADIENT_FALL)
    factors = [basis @ turn for basis, turn in zip(bases, fit.factors) if turn is not None]
    return gradient.with_blocks([*factors, fit.core])
