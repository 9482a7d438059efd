"""The objective of a regression whose responses, or classes, are the first mode of the tensor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, reduce
from operator import mul

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.models.measurement.responses import (
    SAMPLE,
    RegressionObjective,
)
from invariantc.models.measurement.ridge import PrincipalFeatures
from invariantc.solvers.descents.low_rank import Layout, LowRank


@cache
def several_inner_products(order: int) -> Expression:
    """The inner product of each sample in ``T`` with each slice of the first mode of ``B``."""
    response, *entry = Layout(order, False).entry
    products = Tensor(order)[SAMPLE, *entry] * Tensor(order, name="B")[response, *entry]
    return contract(products, [SAMPLE, response])


@cache
def _weighted_sums(order: int) -> Expression:
    response, *entry = Layout(order, False).entry
    products = Tensor(order)[SAMPLE, *entry] * Tensor(2, name="w")[SAMPLE, response]
    return contract(products, [response, *entry])


@cache
def _designs(layout: Layout) -> list[Expression]:
    """For each block, what it multiplies.

    All responses share the features of their own matrix and of the core. For the other matrices,
    each response has its own.
    """
    response, *entry = layout.entry
    samples, modes = Tensor(layout.order)[SAMPLE, *entry], range(1, layout.order)
    designs = [contract(samples * layout.product(0), [SAMPLE, layout.legs(0)[1]])]
    for mode in modes:
        legs = [SAMPLE, response, *layout.legs(mode)]
        designs.append(contract(samples * layout.product(mode), legs))
    if layout.has_core:
        factors = (Tensor(2, name=f"U{mode}")[layout.legs(mode)] for mode in modes)
        legs = [SAMPLE, *layout.legs(layout.order)[1:]]
        designs.append(contract(reduce(mul, factors, samples), legs))
    return designs


@dataclass(frozen=True, kw_only=True)
class MultiResponseObjective(RegressionObjective):
    """``targets`` has a column for each slice of the tensor's first mode."""

    def _expressions(self, layout: Layout) -> list[Expression]:
        return _designs(layout)

    def measure(self, point: LowRank) -> Floats:
        return (point.blocks[0] @ self.design(point, 0).T).T

    def measure_dense(self, tensor: Floats) -> Floats:
        products = several_inner_products(tensor.ndim)
        measured: Floats = self.context.run("predictions", products, T=self.samples, B=tensor)
        return measured

    def adjoint(self, values: Floats) -> Floats:
        expression = _weighted_sums(len(self.shape))
        total: Floats = self.context.run("gradient", expression, T=self.samples, w=values)
        return total

    def best_block(self, point: LowRank, block: int) -> Floats:
        if block == point.layout.order:
            design, old = self.design(point, block), point.blocks[block]
            features, columns = design.reshape(len(design), -1), old.reshape(len(old), -1).T
            return self._shared_step(features, columns, point.blocks[0]).T.reshape(old.shape)
        if point.layout.has_core and point.ranks[block] == self.shape[block]:
            return point.blocks[block]  # whatever a square matrix can change, the core can
        return super().best_block(point, block)

    def _matrix_step(self, design: Floats, old: Floats) -> Floats:
        if design.ndim == 2:
            return self._shared_step(design, old.T).T
        return super()._matrix_step(design, old)

    def _shared_step(self, features: Floats, old: Floats, basis: Floats | None = None) -> Floats:
        principal = PrincipalFeatures.of(self, features)
        found = principal.fitted(principal.axes.T @ old, self.alpha, 1, 0.0, basis)
        return principal.axes @ found.last.point
