"""What ``CP`` and ``ODECO`` share: a weighted sum of outer products of unit vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, energy_of
from invariantc.errors import InvariantError, ShapeError
from invariantc.models.decomposition.base import Decomposition
from invariantc.models.decomposition.fits import DecompositionProblem, LowRankFit
from invariantc.models.decomposition.perturbation import component_errors, compounded
from invariantc.models.state import Declarations
from invariantc.models.uniqueness import Uniqueness, checked_factors, kruskal_check
from invariantc.models.validation import checked_tensor
from invariantc.runtime.context import Context
from invariantc.solvers.als import least_squares_columns
from invariantc.solvers.multilinear import mttkrp, named, outer_residual, summed_outer_products
from invariantc.solvers.outer_products import Components, hadamard_gram, signs_of, unit_columns
from invariantc.theory.edge import noise_edge


@dataclass(frozen=True)
class ComponentFit(LowRankFit):
    """``freedoms`` are the dimensions in which noise can turn a column of each mode."""

    weights: Floats
    freedoms: Sequence[float]

    @property
    def rank(self) -> int:
        return len(self.weights)

    def residual(self, tensor: Floats, context: Context) -> Floats:
        first, *others = self.factors
        return outer_residual(tensor, [first * self.weights, *others], context)

    def weak_part(self, noise: float) -> str | None:
        sizes = np.abs(self.weights[self.weights != 0])
        weak = np.flatnonzero(sizes < noise * noise_edge(self.freedoms))
        if not len(weak):
            return None
        return f"component {weak[0]}" + ", like each one after it," * (len(weak) > 1)


def in_standard_form(
    weights: Floats, factors: Sequence[Floats], symmetric: bool = False
) -> tuple[Floats, list[Floats]]:
    """The strongest first, with signs that repeat, and weights from 0 wherever that can be."""
    order = np.argsort(-np.abs(weights), kind="stable")
    weights, factors = weights[order], [factor[:, order] for factor in factors]
    signs, negative = [signs_of(factor) for factor in factors], np.where(weights < 0, -1.0, 1.0)
    if not symmetric:
        signs[0] = negative * np.prod(signs[1:], axis=0)
    elif len(factors) % 2:
        signs = [negative] * len(factors)
    return weights * np.prod(signs, axis=0), [f * sign for f, sign in zip(factors, signs)]


def component_fit(
    found: Components,
    problem: DecompositionProblem,
    parameters: int,
    freedoms: Sequence[float],
    symmetric: bool = False,
) -> ComponentFit:
    """Components in standard form, with their true squared error."""
    weights = found.weights * (np.abs(found.weights) > problem.exact * sqrt(problem.energy))
    weights, factors = in_standard_form(weights, found.factors, symmetric)
    fit = ComponentFit(factors, 0, parameters, found.iterations, found.converged, weights, freedoms)
    return replace(fit, loss=energy_of(fit.residual(problem.tensor, problem.context)))


class OuterProducts(Decomposition[ComponentFit]):
    """A decomposition into ``weights_`` and the unit columns of ``factors_``."""

    weights_: Floats
    rank_: int
    _stored: Declarations = "factors_", "rank_", "weights_"

    def _set_attributes(
        self, fit: ComponentFit, problem: DecompositionProblem, noise: float, unit: float
    ) -> list[str]:
        self.factors_, self.weights_, self.rank_ = fit.factors, fit.weights * unit, len(fit.weights)
        present = int(np.count_nonzero(fit.weights))
        self.angle_errors_ = np.ones((len(fit.factors), self.rank_))
        own = [factor[:, :present] for factor in fit.factors]
        errors = noise * component_errors(fit.weights[:present], own, fit.freedoms)
        self.angle_errors_[:, :present] = compounded(errors)
        if present == self.rank_:
            return []
        return [
            f"the fit has only rank {present}, so the other columns of rank {self.rank_} are "
            "arbitrary, and their weights are zero. Lower the rank."
        ]

    def _scores(self, slices: Floats, context: Context) -> Floats:
        others = [factor * (self.weights_ != 0) for factor in self.factors_[1:]]
        operands = named([None, *others])
        products = context.evaluate("scores", mttkrp(slices.ndim, 0), T=slices, **operands)
        grams = hadamard_gram(others)
        return least_squares_columns(products, grams, np.zeros_like(products))

    def _slices(self, scores: Floats) -> Floats:
        return summed_outer_products([scores, *self.factors_[1:]], Context())

    def reconstruct(self) -> Floats:
        """The fitted tensor."""
        check_is_fitted(self)
        return self._slices(self.factors_[0] * self.weights_)

    def uniqueness(self, tol: float = 1e-6) -> Uniqueness:
        """Kruskal's check of the fitted components. See :func:`kruskal_check`."""
        check_is_fitted(self)
        return kruskal_check([self.factors_[0] * (self.weights_ != 0), *self.factors_[1:]], tol)

    def to_tensorly(self) -> tuple[Floats, list[Floats]]:
        """Copies of the weights and the factors, as the pair that TensorLy's functions take."""
        check_is_fitted(self)
        return self.weights_.copy(), [factor.copy() for factor in self.factors_]

    @classmethod
    def from_tensorly(cls, decomposition: Any) -> Self:
        """A fitted model of the tensor that ``(weights, factors)`` stands for, without errors."""
        try:
            given, matrices = decomposition
            factors = checked_factors(matrices)
        except (TypeError, ValueError) as error:
            raise InvariantError(
                f"give a pair of weights and a list of factors: {error}"
            ) from error
        rank = factors[0].shape[1]
        weights = np.ones(rank) if given is None else checked_tensor(given, "the weights", 1)
        if weights.shape != (rank,):
            raise ShapeError(f"{rank} components need {rank} weights; got shape {weights.shape}.")
        weights = weights * np.prod([np.hypot.reduce(each, initial=0) for each in factors], axis=0)
        units = [unit_columns(each, np.eye(len(each), 1)) for each in factors]
        model = cls(rank)
        model.weights_, model.factors_ = in_standard_form(weights, units)
        model.rank_, model.programs_, model.n_features_in_ = (
            rank,
            Context().programs,
            len(factors[1]),
        )
        return model
