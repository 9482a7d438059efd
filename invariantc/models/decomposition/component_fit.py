"""A weighted sum of outer products as a fit: its standard form, its errors and its diagnostics."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import log, nan, sqrt

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats
from invariantc.models.decomposition.fits import (
    CONCENTRATED,
    LONG_MODE,
    LOSS_LACKS_DIGITS,
    LowRankFit,
    Part,
)
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.solvers.als import ModeConstraints
from invariantc.solvers.descents.low_rank import CPForm
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.outer_products import (
    CANCELLING,
    OPPOSED,
    Components,
    hadamard_gram,
    signs_of,
)

_PARALLEL = 0.99  # the triple cosine from which two components are one that was split
_LARGEST_CORE = 2**24  # entries, of which the core consistency is computed: 128 MB


@dataclass(frozen=True, kw_only=True)
class ComponentFit(LowRankFit):
    """``freedoms`` are the dimensions in which noise can turn a column of each mode."""

    weights: Floats
    freedoms: Sequence[float]

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def form(self) -> CPForm:
        first, *others = self.factors
        return CPForm([first * self.weights, *others], self.problem.context)

    @cached_property
    def _present(self) -> Components:
        return Components(self.weights, self.factors).taken(np.flatnonzero(self.weights).tolist())

    @cached_property
    def _noise_terms(self) -> tuple[Floats, Floats, Floats]:
        """By mode and component, the noise that can turn a column: alone, and among the others.

        That is σ√(d − 1) for orthogonal components in white noise, whatever the gaps between their
        weights. Collinearity inflates it, as it does the errors of a regression. Last comes the
        noise along each component.
        """
        noise, factors = self.noise, self._present.factors
        covariances = [noise.covariance(mode, factor) for mode, factor in enumerate(factors)]
        alone, among = [], []
        for mode, factor in enumerate(factors):
            across = np.maximum(noise.traces[mode] - covariances[mode].diagonal(), 0)
            across *= noise.sigma**2 * self.freedoms[mode] / max(len(factor) - 1, 1)
            others = reduce(np.multiply, covariances[:mode] + covariances[mode + 1 :])
            values, vectors = np.linalg.eigh(hadamard_gram(factors[:mode] + factors[mode + 1 :]))
            inverse = vectors / np.maximum(values, SUM_ROUNDING) @ vectors.T
            alone.append(across * others.diagonal())
            among.append(across * np.abs((inverse @ others * inverse).sum(axis=1)))
        along = noise.sigma**2 * reduce(np.multiply, covariances).diagonal()
        return np.sqrt(np.abs(alone)), np.sqrt(among), np.sqrt(np.abs(along))

    @cached_property
    def parts(self) -> list[Part]:
        (alone, among, along), present = self._noise_terms, self._present
        peaks = [(f**2).max(axis=0, initial=0) * (len(f) >= LONG_MODE) for f in present.factors]
        is_fibre = (np.array(peaks) > CONCENTRATED).sum(axis=0) >= len(peaks) - 1
        names = [f"component {number}" for number in np.flatnonzero(self.weights)]
        columns = np.abs(present.weights), alone.sum(axis=0), among.sum(axis=0), along, is_fibre
        return [Part(name, *own) for name, own in zip(names, zip(*(c.tolist() for c in columns)))]

    @property
    def doubtful_energy(self) -> float:
        doubtful = self._present.taken([k for k, p in enumerate(self.parts) if not p.is_clear])
        return float(doubtful.energy * self.problem.count / self.problem.tensor.size)

    @property
    def least_squares_errors(self) -> Floats:
        errors = np.ones((len(self.factors), self.rank))
        first_order = self._noise_terms[1] / np.abs(self._present.weights)
        errors[:, self.weights != 0] = _compounded(first_order, self.noise.is_white)
        return errors

    def errors_from(self, factors: list[Floats], errors: Floats) -> Floats:
        cosines = reduce(np.multiply, (own.T @ its for own, its in zip(self.factors, factors)))
        return errors[:, np.abs(cosines).argmax(axis=1)]

    @cached_property
    def degeneracy(self) -> str | None:
        return degeneracy(self._present.weights, self._present.factors) if self.deviation else None

    @cached_property
    def core_consistency(self) -> float:
        """100 (1 − ‖G − I‖²/rank), for the least-squares core G with the weights in mode 0."""
        problem, (first, *others) = self.problem, self._present.factors
        rank, context = self._present.rank, problem.context.unlisted()
        if not rank or rank ** len(self.factors) > min(_LARGEST_CORE, context.room):
            return nan
        factors = [first * self._present.weights, *others]
        duals = [np.ascontiguousarray(np.linalg.pinv(factor).T) for factor in factors]
        if problem.observed is not None:
            residual = self.form.residual(problem.tensor, problem.observed)
            excess = context.array(multiplied(residual, duals, context, ""))
            excess = excess * (problem.tensor.size / problem.count)
        else:
            seen = CPForm([dual.T @ factor for dual, factor in zip(duals, factors)], context).form()
            excess = context.array(multiplied(problem.tensor, duals, context, "")) - seen
        return float(100 * (1 - np.square(excess).sum() / rank))


def freedom(size: int, nonzero: int) -> float:
    """The dimension of the unit vectors with that many nonzero entries, counting their choice."""
    return min(size - 1, nonzero - 1 + 2 * nonzero * log(size / nonzero))


def _compounded(errors: Floats, is_white: bool) -> Floats:
    """First-order sines by mode, allowing for the signal that the other modes' errors lose.

    In white noise a fit is lost once those are large. Otherwise it turns towards the noise.
    """
    if not is_white:
        return np.minimum(errors, 1)
    squares = np.minimum(errors, 1) ** 2
    kept = 1 - (squares.sum(axis=0) - squares)
    sines: Floats = np.divide(errors, kept, out=np.ones_like(errors), where=errors < kept)
    return sines


def degeneracy(weights: Floats, factors: Sequence[Floats]) -> str | None:
    """In words, how components with unit columns cancel or repeat each other, if they do."""
    if np.count_nonzero(weights) < 2:
        return None
    weights = weights / np.abs(weights).max()
    inner = hadamard_gram(factors)
    cosines = (inner - np.eye(len(weights))) * np.sign(np.outer(weights, weights))
    if cosines.min() < OPPOSED or weights @ weights > CANCELLING * (weights @ inner @ weights):
        first, second = np.unravel_index(cosines.argmin(), cosines.shape)
        return (
            f"components {first} and {second} largely cancel (cosine {cosines.min():.2f}), so a "
            "best fit of this rank may not exist. The reconstruction holds, but those components "
            "may mean nothing. Try a lower rank, or CP with nonnegative=True, or Tucker."
        )
    if cosines.max() > _PARALLEL:
        first, second = np.unravel_index(cosines.argmax(), cosines.shape)
        return f"components {first} and {second} are nearly the same. Try a lower rank."
    return None


def in_standard_form(
    weights: Floats,
    factors: Sequence[Floats],
    symmetric: bool = False,
    modes: ModeConstraints | None = None,
) -> tuple[Floats, list[Floats]]:
    """The strongest first, with signs that repeat, and weights from 0 wherever that can be.

    Constrained modes keep their signs, and fixed ones the order of their columns.
    """
    kept: Collection[int] = {*modes.nonnegative, *modes.fixed} if modes else ()
    if not (modes and modes.fixed):
        order = np.argsort(-np.abs(weights), kind="stable")
        weights, factors = weights[order], [factor[:, order] for factor in factors]
    signs = [signs_of(factor) ** (mode not in kept) for mode, factor in enumerate(factors)]
    negative = np.where(weights < 0, -1.0, 1.0)
    if symmetric:
        signs = [negative] * len(factors) if len(factors) % 2 else signs
    elif free := [mode for mode in range(len(factors)) if mode not in kept]:
        signs[free[0]] = signs[free[0]] * negative * np.prod(signs, axis=0)
    return weights * np.prod(signs, axis=0), [f * sign for f, sign in zip(factors, signs)]


def component_fit(
    found: Components,
    problem: DecompositionProblem,
    parameters: int,
    freedoms: Sequence[float],
    symmetric: bool = False,
    modes: ModeConstraints | None = None,
    agreement: float = nan,
    loss: float = nan,
) -> ComponentFit:
    """Components in standard form, with their squared error: the solver's ``loss``, if precise."""
    weights = found.weights * (np.abs(found.weights) > problem.exact * sqrt(problem.energy))
    weights, factors = in_standard_form(weights, found.factors, symmetric, modes)
    fit = ComponentFit(
        problem=problem,
        factors=factors,
        loss=loss,
        parameters=parameters,
        iterations=found.iterations,
        converged=found.converged,
        agreement=agreement,
        weights=weights,
        freedoms=freedoms,
    )
    is_precise = loss > LOSS_LACKS_DIGITS * max(problem.energy, float(weights @ weights))
    return fit if is_precise else fit.on(problem)
