"""Standard errors of multiway principal components, by a jackknife that needs no refit.

With scores s and their Jacobian G (the samples contracted with the vectors of all other modes), a
component solves Gᵀs = λu + Uw in each mode, where U holds the earlier components and Uᵀu = 0.
One Newton step from there gives each sample's influence on u. Nothing is assumed of the noise, and
no gap between variances comes in, since two components differ in every mode.
"""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from itertools import combinations
from operator import mul

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context

Couplings = Mapping[tuple[int, int], Floats]
"""By pair of modes, the mixed second derivative of the tensor's value on a component."""

# Standard errors of the first autocorrelation, from which samples count as a series.
_IS_A_SERIES = 3
_LONGEST_LAG = 4  # the number of samples over it, as is usual for a correlogram
_MOST_SQUARED_ERROR = 2.0  # the squared distance between two orthogonal unit vectors


@cache
def _derivative(order: int, modes: tuple[int, ...]) -> Expression:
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
    derivatives = [_derivative(order + 1, each) for each in legs]

    influences: list[list[Floats]] = [[] for _ in factors]
    for k, its_scores in enumerate(scores.T):
        vectors = [its_scores, *(factor[:, k] for factor in factors)] if pairs else []
        operands = {f"u{mode}": vector for mode, vector in enumerate(vectors)}
        results = context.evaluate("derivatives", derivatives, T=centred, **operands)
        couplings = dict(zip(pairs, results[order:]))
        couplings |= {(q, p): matrix.T for (p, q), matrix in couplings.items()}
        bases = [factor[:, : k + 1] for factor in factors]
        new = _influences(its_scores, results[:order], couplings, bases, influences)
        for mode, influence in enumerate(new):
            influences[mode].append(influence)

    errors = []
    for of_mode in influences:
        by_component = (each.var(axis=0, ddof=1) * serial_inflation(each) for each in of_mode)
        squares = n_samples * np.column_stack(list(by_component))
        excess = np.maximum(squares.sum(axis=0) / _MOST_SQUARED_ERROR, 1)
        errors.append(np.sqrt(squares / excess))
    return errors


def serial_inflation(influences: Floats) -> float:
    """The variance of their sum, over what it would be for independent samples.

    Their autocorrelations are added up while they are beyond chance.
    """
    rows, inflation = influences - influences.mean(axis=0), 1.0
    total = energy_of(rows)
    for lag in range(1, len(rows) // _LONGEST_LAG):
        products = np.vecdot(rows[lag:], rows[:-lag])
        if products.sum() <= (_IS_A_SERIES if lag == 1 else 1) * np.linalg.norm(products):
            break
        inflation += 2 * products.sum() / total
    return inflation


def _influences(
    scores: Floats,
    jacobians: Sequence[Floats],
    couplings: Couplings,
    bases: Sequence[Floats],
    earlier: Sequence[Sequence[Floats]],
) -> list[Floats]:
    """How far each sample, a row, moves the last column of each basis."""
    modes, energy = range(len(bases)), float(scores @ scores)

    def tangent(mode: int, rows: Floats) -> Floats:
        return rows - (rows @ bases[mode]) @ bases[mode].T

    # Where an earlier vector turns towards this one, this one must turn away from it.
    constrained = [np.zeros((len(scores), basis.shape[1])) for basis in bases]
    corrections = [np.zeros_like(jacobian) for jacobian in jacobians]
    for mode, basis in enumerate(bases):
        multipliers = scores @ jacobians[mode] @ basis
        for k, influence in enumerate(earlier[mode]):
            constrained[mode][:, k] = -influence @ basis[:, -1]
            corrections[mode] -= multipliers[k] * influence
    for p in modes:
        for q in modes:
            response = (jacobians[p] @ bases[p]).T @ jacobians[q]
            if p != q:
                response += bases[p].T @ couplings[p, q]
            corrections[q] += constrained[p] @ response

    free = [tangent(mode, jacobians[mode]) for mode in modes]
    free_couplings = {
        (p, q): tangent(q, tangent(p, matrix.T).T) for (p, q), matrix in couplings.items()
    }
    sides = [np.vstack([free[mode], tangent(mode, corrections[mode])]) for mode in modes]
    solved = [np.vsplit(each, 2) for each in _newton_steps(energy, free, free_couplings, sides)]

    # Without a sample the Hessian changes too, by its leverage and its share of the variance.
    leverages = sum((jacobian * own).sum(axis=1) for jacobian, (own, _) in zip(free, solved))
    inflated = scores / np.maximum(1 + leverages - scores**2 / energy, 1 / len(scores))
    influences = []
    for (own, correction), along_earlier, basis in zip(solved, constrained, bases):
        influence = inflated[:, None] * own + correction + along_earlier @ basis.T
        # No sample can move a unit vector further than this, however flat the variance is.
        lengths = np.linalg.norm(influence, axis=1, keepdims=True)
        influences.append(influence / np.maximum(lengths / 2, 1))
    return influences


def _newton_steps(
    energy: float, jacobians: Sequence[Floats], couplings: Couplings, sides: Sequence[Floats]
) -> list[Floats]:
    """Each row of ``sides`` times the inverse of the Hessian λI − GᵀG − couplings.

    A long mode takes part only through the span of its Jacobian and couplings.
    """
    spans = []
    for mode, jacobian in enumerate(jacobians):
        reached = np.hstack([jacobian.T, *(c for (p, _), c in couplings.items() if p == mode)])
        is_long = len(reached) > reached.shape[1]
        spans.append(np.linalg.qr(reached)[0] if is_long else np.eye(len(reached)))
    ends = np.cumsum([span.shape[1] for span in spans])
    places = [slice(end - span.shape[1], end) for end, span in zip(ends, spans)]

    together = np.hstack([jacobian @ span for jacobian, span in zip(jacobians, spans)])
    interactions = together.T @ together
    for (p, q), matrix in couplings.items():
        interactions[places[p], places[q]] += spans[p].T @ matrix @ spans[q]
    values, vectors = np.linalg.eigh(interactions)
    gains = 1 / np.maximum(energy - values, FIT_ROUNDING * energy) - 1 / energy
    within = np.hstack([side @ span for side, span in zip(sides, spans)])
    extra = within @ ((vectors * gains) @ vectors.T)
    return [side / energy + extra[:, at] @ span.T for side, at, span in zip(sides, places, spans)]
