"""The CP fit to the observed entries of a tensor, by alternating least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, Source
from invariantc.runtime.context import Context
from invariantc.solvers.fixed_point import squarem
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import Components, column_products, unit_columns
from invariantc.solvers.rows import NormalMatrices


@dataclass(frozen=True)
class _ObservedFit(Components):
    """Its energy is that on the observed entries, which the steps raise."""

    explained: float = 0.0

    @property
    def energy(self) -> float:
        return self.explained


def masked_components(
    tensor: Source,
    observed: Source,
    start: Sequence[Floats],
    context: Context,
    max_iter: int = 1000,
    tol: float = 1e-8,
) -> Components:
    """From the columns of ``start``. ``observed`` is one or zero, and ``tensor`` zero where it is.

    Each slice has normal equations of its own. They get the ridge of a Gaussian prior on the
    vector's entries, which keeps a fit from growing where nothing is observed, and which vanishes
    with the noise. The weights are then fitted without it.
    """
    values, normal = ImplicitTensor.of(tensor, context), NormalMatrices(observed, context)
    energy, count, rank = context.energy(tensor), context.energy(observed), start[0].shape[1]

    def equations(mode: int, factors: Sequence[Floats]) -> tuple[Floats, Floats]:
        return normal(mode, factors), values.apply(mode, factors)

    def weighted(factors: list[Floats], grams: Floats, products: Floats) -> _ObservedFit:
        last = factors[-1]
        inner = (grams * last[:, :, np.newaxis] * last[:, np.newaxis]).sum(axis=0)
        weights = np.linalg.lstsq(inner, contracted := column_products(products, last))[0]
        return _ObservedFit(np.asarray(weights, float), factors, explained=weights @ contracted)

    fit = weighted(list(start), *equations(tensor.ndim - 1, start))

    def step(given: Sequence[Floats]) -> Components:
        nonlocal fit
        factors, least = list(given), FIT_ROUNDING * count / tensor.size
        variance = max(energy - fit.energy, 0) / count
        ratios = variance / (fit.weights**2 + (FIT_ROUNDING * energy or 1))
        for mode, size in enumerate(tensor.shape):
            grams, products = equations(mode, factors)
            ridged = grams + np.eye(rank) * (least + size * ratios)
            solved = np.linalg.solve(ridged, products[..., np.newaxis])[..., 0]
            factors[mode] = unit_columns(np.asarray(solved, float), factors[mode])
        return (fit := weighted(factors, grams, products))

    found = squarem(step, start, max_iter, tol)
    return Components(found.weights, found.factors, found.iterations, found.converged)
