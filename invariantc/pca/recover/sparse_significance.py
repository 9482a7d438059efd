"""Judging a fit to a sparse tensor, whose noise is nothing like Gaussian.

A lone entry fits far better than Gaussian noise of the same energy would allow. So a fit is
measured against its own spread if the entries' signs were random, which no entry can exceed by
itself. It must then beat all the fits on equally many slices that are as full.
"""

import math
from collections import Counter

import numpy as np
from scipy.special import gammaln

from invariantc.arrays import Floats, SparseTensor
from invariantc.arrays.patterns import Integers
from invariantc.graph.canonical import Symmetry
from invariantc.pca.deflation import deflated, weighted_sums
from invariantc.pca.noise.scales import NoiseScales
from invariantc.pca.power import Fit
from invariantc.pca.steps import Columns

_CUTOFFS = 0.0, 0.03, 0.3  # of a vector's largest entry; what is smaller is left out of the fit
_MEDIAN_TO_SIGMA = 1.4826


def stored_noise(residual: SparseTensor, has_outliers: bool) -> NoiseScales:
    """The size of the entries that are stored. Taming clips them to that, nearly to their signs."""
    magnitudes = np.abs(residual.values[residual.values != 0])
    sigma = _MEDIAN_TO_SIGMA * float(np.median(magnitudes)) if len(magnitudes) else 1.0
    scales = tuple(np.ones(size) for size in residual.shape)
    return NoiseScales(sigma, scales, sigma, sigma, has_outliers)


def significance(tensor: SparseTensor, fit: Fit, symmetry: Symmetry) -> tuple[float, float]:
    """A conservative p-value, and the fit in units of its spread."""
    pattern, classes = tensor.pattern, Counter(symmetry)
    counts = [np.bincount(c, minlength=n) for c, n in zip(pattern.columns, pattern.shape)]
    copies = math.prod(map(math.factorial, classes.values()))  # of an entry, which share one sign
    found = []
    for cutoff in _CUTOFFS:
        vectors = [c[:, 0] * (np.abs(c[:, 0]) >= cutoff * np.abs(c).max()) for c in fit.columns]
        total, energy = weighted_sums(tensor, vectors)
        score = abs(total) / math.sqrt(copies * energy) if energy else 0.0
        rivals = 0.0
        for mode, name in enumerate(symmetry):
            if mode == name or not np.array_equal(vectors[mode], vectors[name]):
                rivals += _log_rivals(vectors[mode], counts[mode], classes[name], score)
        found.append((rivals - score**2 / 2, score))
    logarithm, score = min(found)
    return min(2 * len(_CUTOFFS) * math.exp(min(logarithm, 0)), 1.0), score


def _log_rivals(vector: Floats, counts: Integers, modes: int, score: float) -> float:
    """The ways to choose the vector's slices, times the Kac-Rice count of vectors on them.

    The slices are chosen from those with at least as many entries, a set that no sign changes.
    """
    own = counts[(vector != 0) & (counts > 0)]
    used, slices = len(own), np.count_nonzero(counts >= own.min(initial=counts.max()))
    choices = gammaln(slices + 2) - gammaln(used + 1) - gammaln(slices - used + 1)
    directions = max(used - 1, 1)
    steepness = max(modes * score**2 / directions, 1)
    return float(choices + directions / 2 * (1 + math.log(steepness)))


def overlaps(tensor: SparseTensor, columns: Columns) -> tuple[float, ...]:
    """To first order, a vector's error is the residual contracted with the other vectors."""
    vectors = [c[:, 0] for c in columns]
    beta, _ = weighted_sums(tensor, vectors)
    residual, found = deflated(tensor, columns, np.array([beta])), []
    for mode, size in enumerate(tensor.shape):
        _, energy = weighted_sums(residual, [*vectors[:mode], np.ones(size), *vectors[mode + 1 :]])
        found.append(math.sqrt(1 - energy / beta**2) if energy < beta**2 else 0.0)
    return tuple(found)
