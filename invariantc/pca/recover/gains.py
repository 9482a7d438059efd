"""The variance of correlated noise along a spike, which its own residual no longer shows.

Split each correlated mode into the spike's vector and the rest. Under a product of covariances, the
variance along all the vectors is that in all the rests, times each vector's gain over its rest.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from invariantc.arrays import Floats, Source, source_of
from invariantc.pca.noise.flip_flop import has_gram
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.significance import SIGNIFICANT
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.outer_products import Components
from invariantc.solvers.slices import scaled, slice_energies

_LEAST_SLICE_GAIN = 1.0  # a fit takes noise from its own slices, which then look too quiet
_QUIETEST_SLICE = 1e-3  # of the mean energy; raising a quieter one might raise only its rounding


class NoiseAlong(NamedTuple):
    """Sigma away from a spike, each mode's gain in variance along it, and their product's error."""

    sigma: float
    gains: Floats
    margin: float

    def in_its_units(self, fit: Components, is_cautious: bool = False) -> float:
        """The spike's strength, over the deviation along it or over an upper bound on that."""
        return fit.strength / (self.sigma * math.sqrt(self.gains.prod() * self.margin**is_cautious))


def noise_along(
    problem: SpikeProblem,
    tensor: Source,
    fit: Components,
    correlated: Sequence[int],
    others: Components | None = None,
) -> NoiseAlong:
    """For a single spike in this tensor. The other modes gain only by the sizes of their slices.

    The ``others`` were taken from the tensor, and may have taken the loudest noise along one of the
    spike's vectors with them. So their directions do not count among the rest.
    """
    context, residual = problem.context, problem.context.held(problem.less(tensor, fit))
    modes = [mode for mode in correlated if tensor.shape[mode] > 1]
    gains, scales = np.ones(tensor.ndim), {}
    for mode, slices in enumerate(slice_energies(residual, context)):
        if mode not in modes and slices.any():
            relative = slices / slices.mean()
            gains[mode] = max(relative @ fit.factors[mode][:, 0] ** 2, _LEAST_SLICE_GAIN)
            # A loud slice that holds the fit has no noise left along it, so all count alike.
            scales[mode] = np.maximum(relative, _QUIETEST_SLICE) ** -0.5
    residual = context.held(scaled(residual, scales, context))
    columns = {mode: fit.factors[mode] for mode in modes}
    if others and others.rank and len(modes) > 1:
        short = (mode for mode in modes if has_gram(tensor, mode))
        kept = {mode: _beside(columns[mode], others.factors[mode]) for mode in short}
        residual = source_of(multiplied(residual, kept, context.unlisted(), ""))
        columns |= {mode: basis.T @ columns[mode] for mode, basis in kept.items()}
    energies: dict[tuple[int, ...], float] = {(): context.energy(residual)}
    # Along all vectors but one, a stationary fit leaves nothing.
    for count in range(1, min(len(modes), tensor.ndim - 2) + 1):
        for some in combinations(modes, count):
            vectors = {mode: columns[mode] for mode in some}
            energies[some] = context.energy(multiplied(residual, vectors, context.unlisted(), ""))

    def variance(*along: int) -> tuple[float, int]:
        """Of the block along just these modes' vectors, by inclusion and exclusion; its size."""
        terms = (
            e * (-1) ** (len(s) - len(along)) for s, e in energies.items() if set(along) <= set(s)
        )
        sizes = enumerate(residual.shape)
        count = math.prod(1 if k in along else n - (k in modes) for k, n in sizes)
        return max(
            sum(terms) / count, (problem.precision * fit.strength) ** 2 / tensor.size
        ) or 1.0, count

    (rest, _), margin = variance(), 1.0
    for mode in modes:
        own, count = variance(mode)
        gains[mode], margin = own / rest, margin * count / chdtri(count, 1 - SIGNIFICANT)
    return NoiseAlong(math.sqrt(rest * tensor.size / problem.null_law.entries), gains, margin)


def _beside(own: Floats, others: Floats) -> Floats:
    """Orthonormal columns: this one, and those outside the others, or at least half of all."""
    across = others - own @ (own.T @ others)
    taken = np.linalg.svd(across, full_matrices=False).U[:, : (len(own) - 1) // 2]
    basis = np.linalg.qr(np.hstack([own, taken]), mode="complete").Q
    return np.hstack([own, basis[:, 1 + taken.shape[1] :]])
