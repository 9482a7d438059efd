"""Standard errors of multiway principal components, by a jackknife that needs no refit.

With scores s and slopes G (the samples contracted with the vectors of all modes but one), a
component solves Gᵀs = λu + Uw in each mode, where U holds the earlier components and Uᵀu = 0.
One Newton step from there says how far each sample moves u. Nothing is assumed of the noise, and
no gap between variances comes in, since two components differ in every mode.
"""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from itertools import combinations
from operator import mul

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context

Couplings = Mapping[tuple[int, int], Floats]


# The squared distance between two unit vectors that have nothing in common.
_MOST_SQUARED_ERROR = 2.0


@cache
def _leaving_open(order: int, modes: tuple[int, ...]) -> Expression:
    """The tensor contracted with the vector ``um`` in every other mode m."""
    legs = [Index(f"i{mode}") for mode in range(order)]
    vectors = (Tensor(1, name=f"u{k}")[legs[k]] for k in range(order) if k not in modes)
    return contract(reduce(mul, vectors, Tensor(order)[legs]), [legs[mode] for mode in modes])


def jackknife_errors(
    centred: Floats, factors: Sequence[Floats], scores: Floats, context: Context
) -> list[Floats]:
    """The standard error of each entry of the components' vectors."""
    n_samples, order = len(centred), len(factors)
    pairs = list(combinations(range(order), 2))
    legs = [(0, mode + 1) for mode in range(order)] + [(p + 1, q + 1) for p, q in pairs]
    derivatives = [_leaving_open(order + 1, each) for each in legs]

    moves: list[list[Floats]] = [[] for _ in factors]
    for k, its_scores in enumerate(scores.T):
        vectors = [its_scores, *(factor[:, k] for factor in factors)] if pairs else []
        operands = {f"u{mode}": vector for mode, vector in enumerate(vectors)}
        results = context.evaluate("derivatives", derivatives, T=centred, **operands)
        couplings = dict(zip(pairs, results[order:]))
        couplings |= {(q, p): matrix.T for (p, q), matrix in couplings.items()}
        bases = [factor[:, : k + 1] for factor in factors]
        for mode, move in enumerate(_moves(its_scores, results[:order], couplings, bases, moves)):
            moves[mode].append(move)

    errors = []
    for its_moves in moves:
        squares = np.column_stack([n_samples * move.var(axis=0, ddof=1) for move in its_moves])
        excess = np.maximum(squares.sum(axis=0) / _MOST_SQUARED_ERROR, 1)
        errors.append(np.sqrt(squares / excess))
    return errors


def _moves(
    scores: Floats,
    slopes: Sequence[Floats],
    couplings: Couplings,
    bases: Sequence[Floats],
    earlier_moves: Sequence[Sequence[Floats]],
) -> list[Floats]:
    """How far each sample, a row, moves the last column of each basis."""
    modes, energy = range(len(bases)), float(scores @ scores)

    def tangent(mode: int, rows: Floats) -> Floats:
        return rows - (rows @ bases[mode]) @ bases[mode].T

    # Where an earlier vector turns towards this one, this one must turn away from it.
    turns = [np.zeros((len(scores), basis.shape[1])) for basis in bases]
    drags = [np.zeros_like(slope) for slope in slopes]
    for mode, basis in enumerate(bases):
        multipliers = scores @ slopes[mode] @ basis
        for k, move in enumerate(earlier_moves[mode]):
            turns[mode][:, k] = -move @ basis[:, -1]
            drags[mode] -= multipliers[k] * move
    for p in modes:
        for q in modes:
            response = (slopes[p] @ bases[p]).T @ slopes[q]
            if p != q:
                response += bases[p].T @ couplings[p, q]
            drags[q] += turns[p] @ response

    free_slopes = [tangent(mode, slopes[mode]) for mode in modes]
    free_couplings = {
        (p, q): tangent(q, tangent(p, matrix.T).T) for (p, q), matrix in couplings.items()
    }
    sides = [np.vstack([free_slopes[mode], tangent(mode, drags[mode])]) for mode in modes]
    solved = [np.vsplit(each, 2) for each in _solve(energy, free_slopes, free_couplings, sides)]

    # Without a sample the curvature changes too, by its leverage and its share of the variance.
    leverages = sum((slope * own).sum(axis=1) for slope, (own, _) in zip(free_slopes, solved))
    pulls = scores / np.maximum(1 + leverages - scores**2 / energy, 1 / len(scores))
    moves = []
    for (own, dragged), turn, basis in zip(solved, turns, bases):
        move = pulls[:, None] * own + dragged + turn @ basis.T
        # No sample can move a unit vector further than this, however flat the variance is.
        moves.append(move / np.maximum(np.linalg.norm(move, axis=1, keepdims=True) / 2, 1))
    return moves


def _solve(
    energy: float, slopes: Sequence[Floats], couplings: Couplings, sides: Sequence[Floats]
) -> list[Floats]:
    """Each row of ``sides`` times the inverse of the curvature, λI − GᵀG − couplings.

    A long mode takes part only through the span of its slopes and couplings.
    """
    spans = []
    for mode, slope in enumerate(slopes):
        reached = np.hstack([slope.T, *(c for (p, _), c in couplings.items() if p == mode)])
        is_long = len(reached) > reached.shape[1]
        spans.append(np.linalg.qr(reached)[0] if is_long else np.eye(len(reached)))
    ends = np.cumsum([span.shape[1] for span in spans])
    places = [slice(end - span.shape[1], end) for end, span in zip(ends, spans)]

    together = np.hstack([slope @ span for slope, span in zip(slopes, spans)])
    pull = together.T @ together
    for (p, q), matrix in couplings.items():
        pull[places[p], places[q]] += spans[p].T @ matrix @ spans[q]
    values, vectors = np.linalg.eigh(pull)
    gains = 1 / np.maximum(energy - values, FIT_ROUNDING * energy) - 1 / energy
    within = np.hstack([side @ span for side, span in zip(sides, spans)])
    extra = within @ ((vectors * gains) @ vectors.T)
    return [side / energy + extra[:, at] @ span.T for side, at, span in zip(sides, places, spans)]
