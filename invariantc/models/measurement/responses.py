"""The objective of regression: each measurement is the inner product with a sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from invariantc.arrays import FIT_ROUNDING, STEP_ROUNDING, Floats, energy_of
from invariantc.arrays.system.blas import gram_matrix
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.solvers.descents.hessian import Hessian
from invariantc.solvers.descents.low_rank import Layout, LowRank
from invariantc.solvers.descents.objective import Iterate, Objective
from invariantc.solvers.dimension_tree import DimensionTree
from invariantc.solvers.spectral import mode_svd

SAMPLE = Index("n")
_NEWTON_HALVINGS = 30  # of a step that raises the loss; a billionth of it would gain nothing


@cache
def inner_products(order: int) -> Expression:
    """The inner product of each sample in ``T`` with the tensor ``B``."""
    entry = Layout(order, False).entry
    return contract(Tensor(order + 1)[SAMPLE, *entry] * Tensor(order, name="B")[entry], SAMPLE)


@cache
def _weighted_sum(order: int) -> Expression:
    entry = Layout(order, False).entry
    return contract(Tensor(order + 1)[SAMPLE, *entry] * Tensor(1, name="w")[SAMPLE], entry)


@cache
def _designs(layout: Layout) -> list[Expression]:
    """For each block, the derivative of each measurement by it; and last the measurements."""
    samples = Tensor(layout.order + 1)[SAMPLE, *layout.entry]
    designs = [
        contract(samples * layout.product(block), [SAMPLE, *layout.legs(block)])
        for block in range(layout.order + layout.has_core)
    ]
    return [*designs, contract(samples * layout.product(), SAMPLE)]


def metric_roots(metric: Floats) -> tuple[Floats, Floats]:
    """R with R Rᵀ = ``metric``, and the transpose of its pseudo-inverse."""
    values, vectors = np.linalg.eigh(metric)
    kept = values > FIT_ROUNDING**2 * values[-1]
    roots = np.sqrt(np.where(kept, values, 1))
    return vectors * (kept * roots), vectors * (kept / roots)


def _ridge_solution(design: Floats, responses: Floats, alpha: float, old: Floats) -> Floats:
    """Least squares with a ridge, by the smaller Gram matrix. What is left open stays ``old``."""
    if design.shape[1] <= len(design):
        products = gram_matrix(design.T)
        ridge = alpha + STEP_ROUNDING * products.diagonal() + np.finfo(float).tiny
        downhill = design.T @ (responses - design @ old) - alpha * old
        return old + np.linalg.solve(products + np.diag(ridge), downhill)
    products = gram_matrix(design)
    ridge = alpha + STEP_ROUNDING * products.diagonal().max() + np.finfo(float).tiny
    solution: Floats = design.T @ np.linalg.solve(products + ridge * np.eye(len(design)), responses)
    return solution


@dataclass(frozen=True, kw_only=True)
class RegressionObjective(Objective):
    """``samples`` has one tensor for each target, along axis 0."""

    samples: Floats
    trees: dict[object, DimensionTree] = field(default_factory=dict)

    def _expressions(self, layout: Layout) -> list[Expression]:
        return _designs(layout)

    def design(self, point: LowRank, block: int) -> Floats:
        """The derivative of each measurement by a block. All share one dimension tree."""
        key = point.layout, point.ranks
        if key not in self.trees:
            self.trees.clear()
            expressions = self._expressions(point.layout)
            title = "design of each block, and predictions"
            tree = DimensionTree(self.samples, expressions, point.blocks, self.context, title)
            self.trees[key] = tree
        return self.trees[key].result(block, point.blocks)

    def measure(self, point: LowRank) -> Floats:
        return self.design(point, len(point.blocks))

    def measure_dense(self, tensor: Floats) -> Floats:
        products = inner_products(tensor.ndim)
        measured: Floats = self.context.run("predictions", products, T=self.samples, B=tensor)
        return measured

    def adjoint(self, values: Floats) -> Floats:
        expression = _weighted_sum(len(self.shape))
        total: Floats = self.context.run("gradient", expression, T=self.samples, w=values)
        return total

    def typical_curvature(self) -> float:
        predictor = self.at_constant().predictor
        gradient = self.adjoint(self.slopes(predictor))
        if not (largest := np.abs(gradient).max()):
            return 1.0
        gradient = gradient / largest
        # With more entries than samples, much of this is each sample's product with itself. That
        # only makes a path of penalties begin early.
        return self.bend(predictor, self.measure_dense(gradient)) / energy_of(gradient)

    def directions(self, slopes: Floats, mode: int, count: int) -> Floats:
        values, vectors = mode_svd(self.adjoint(slopes), mode, count, self.context)
        return vectors * values

    def best_block(self, point: LowRank, block: int) -> Floats:
        design, old = self.design(point, block), point.blocks[block]
        if block == point.layout.order:
            return self.newton_step(design.reshape(len(design), -1), old.ravel()).reshape(old.shape)
        # In these coordinates the tensor's norm is the block's, so the ridge is a plain one.
        root, inverse = metric_roots(point.metric(block))
        whitened = (design.reshape(-1, len(root)) @ inverse).reshape(design.shape)
        return old + (self._matrix_step(whitened, old @ root) - old @ root) @ inverse.T

    def _matrix_step(self, design: Floats, old: Floats) -> Floats:
        design = design.reshape(*self.targets.shape, -1)
        return self.newton_step(design, old.ravel()).reshape(old.shape)

    def newton_step(self, design: Floats, old: Floats) -> Floats:
        """One step of iteratively reweighted least squares, which is exact for a Gaussian."""
        before = self.penalised(old, design @ old)
        used = np.flatnonzero(self.weights)
        slopes, hessian = self.slopes(before.predictor)[used], self.hessian(before.predictor, used)
        features, roots = hessian.contrasts(design[used]), np.sqrt(hessian.curvatures)
        features *= roots[..., None]
        features = features.reshape(-1, len(old))
        new = _ridge_solution(features, features @ old - (slopes / roots).ravel(), self.alpha, old)
        if self.family.is_quadratic:
            return new
        return self.damped(before, new, partial(np.matmul, design)).point

    def hessian(self, predictor: Floats, rows: Any = slice(None)) -> Hessian:
        """For these samples, with no curvature so small that a step could not be taken."""
        curvatures = self.curvatures(predictor)[rows]
        curvatures += STEP_ROUNDING * (curvatures.max() + STEP_ROUNDING)
        return Hessian(curvatures, self.family.shares(predictor[rows]), self.has_intercept)

    def penalised(self, coordinates: Floats, measured: Floats) -> Iterate[Floats]:
        """The loss of a tensor that is given in an orthonormal basis."""
        return self.assess(coordinates, measured, self.alpha * energy_of(coordinates) / 2)

    def damped(
        self, before: Iterate[Floats], new: Floats, measure: Callable[[Floats], Floats]
    ) -> Iterate[Floats]:
        """A step to new coordinates, halved until it lowers the loss."""
        for _ in range(_NEWTON_HALVINGS):
            if (reached := self.penalised(new, measure(new))).loss <= before.loss:
                return reached
            new = (new + before.point) / 2
        return before
