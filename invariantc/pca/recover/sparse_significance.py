"""The significance of a fit to a sparse tensor, whose noise is nothing like Gaussian.

A lone entry fits far better than Gaussian noise of the same energy would allow. So a fit is
measured against its own spread if the entries' signs were random, which no entry can exceed by
itself. It must then beat all the fits on equally many slices that are as full.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from invariantc.arrays import Floats, Slices, Source, energy_of
from invariantc.arrays.blocks import outer_product
from invariantc.graph.canonical import Symmetry
from invariantc.pca.noise.scales import NoiseScales
from invariantc.runtime.context import Context
from invariantc.solvers.outer_products import Components
from invariantc.solvers.slices import slice_totals

_CUTOFFS = 0.0, 0.03, 0.3  # of a vector's largest entry; what is smaller is left out of the fit
_MEDIAN_TO_SIGMA = 1.4826  # 1 over the upper quartile of the standard Gaussian


def stored_noise(residual: Source, context: Context, has_outliers: bool) -> NoiseScales:
    """The size of the stored entries. Winsorising clips them to that, nearly to their signs."""
    magnitudes = context.map_reduce(
        lambda _, v: np.abs(v[v != 0]), residual, np.zeros(0), np.append
    )
    sigma = _MEDIAN_TO_SIGMA * float(np.median(magnitudes)) if len(magnitudes) else 1.0
    scales = tuple(np.ones(size) for size in residual.shape)
    return NoiseScales(sigma, scales, sigma, sigma, has_outliers)


def weighted_sums(tensor: Source, vectors: Sequence[Floats], context: Context) -> Floats:
    """The sum of all entries times the outer product of the vectors, and that of their squares."""

    def sums(block: Slices, values: Floats) -> Floats:
        weights = outer_product(vectors, block)
        stored = values * weights
        total, energy = float(stored.sum()), energy_of(stored)
        if taken := tensor.deflation:  # the absent entries: all of the spikes, less what is stored
            columns = [own * vector[:, np.newaxis] for own, vector in zip(taken.factors, vectors)]
            fitted = taken.fitted * weights
            total -= taken.weights @ np.prod([c.sum(0) for c in columns], axis=0) - fitted.sum()
            energy += max(Components(taken.weights, columns).energy - energy_of(fitted), 0.0)
        return np.array([total, energy])

    return context.map_reduce(sums, tensor, np.zeros(2))


def significance(
    tensor: Source, fit: Components, symmetry: Symmetry, context: Context
) -> tuple[float, float]:
    """A conservative p-value, and the fit in units of its spread."""
    counts, classes = (
        slice_totals(lambda _, v: np.ones_like(v), tensor, context).sums,
        Counter(symmetry),
    )
    copies = math.prod(map(math.factorial, classes.values()))  # of an entry, which share one sign
    found = []
    for cutoff in _CUTOFFS:
        vectors = [c[:, 0] * (np.abs(c[:, 0]) >= cutoff * np.abs(c).max()) for c in fit.factors]
        total, energy = weighted_sums(tensor, vectors, context).tolist()
        score = abs(total) / math.sqrt(copies * energy) if energy else 0.0
        rivals = 0.0
        for mode, name in enumerate(symmetry):
            if mode == name or not np.array_equal(vectors[mode], vectors[name]):
                rivals += _log_rivals(vectors[mode], counts[mode], classes[name], score)
        found.append((rivals - score**2 / 2, score))
    logarithm, score = min(found)
    return min(2 * len(_CUTOFFS) * math.exp(min(logarithm, 0)), 1.0), score


def _log_rivals(vector: Floats, counts: Floats, modes: int, score: float) -> float:
    """The ways to choose the vector's slices, times the Kac-Rice count of vectors on them.

    The slices are chosen from those with at least as many entries, a set that no sign changes.
    """
    own = counts[(vector != 0) & (counts > 0)]
    used, slices = len(own), np.count_nonzero(counts >= own.min(initial=counts.max()))
    choices = gammaln(slices + 2) - gammaln(used + 1) - gammaln(slices - used + 1)
    directions = max(used - 1, 1)
    steepness = max(modes * score**2 / directions, 1)
    return float(choices + directions / 2 * (1 + math.log(steepness)))


def overlaps(tensor: Source, factors: Sequence[Floats], context: Context) -> tuple[float, ...]:
    """To first order, a vector's error is the residual contracted with the other vectors."""
    vectors, found = [factor[:, 0] for factor in factors], []
    beta, _ = weighted_sums(tensor, vectors, context)
    residual = tensor.less(np.array([beta]), factors, context.scan_bytes)
    for mode, size in enumerate(tensor.shape):
        others = [*vectors[:mode], np.ones(size), *vectors[mode + 1 :]]
        _, energy = weighted_sums(residual, others, context)
        found.append(math.sqrt(1 - energy / beta**2) if energy < beta**2 else 0.0)
    return tuple(found)
