"""Planted independent sources and spherical mixtures, and the measures of their recovery."""

import numpy as np
from scipy.spatial.distance import cdist

# The foetal unmixing row in the vignette of the R package JADE, for leads of unit variance.
FOETAL_ROW = 0.58797, 0.74456, -1.91649, -0.01494, 3.35667, -0.26278, 0.78501, 0.18756

_NO_KURTOSIS = 0.5 - 12**-0.5  # the chance at which a Bernoulli variable has none


def independent_sources(rng, kind, length, size):
    """Columns of unit variance. Half of ``mixed`` are Laplace, and half uniform."""
    shape = length, size
    sources = {
        "gaussian": lambda: rng.standard_normal(shape),
        "laplace": lambda: rng.laplace(size=shape),
        "mixed": lambda: np.where(np.arange(size) % 2, rng.random(shape), rng.laplace(size=shape)),
        "student": lambda: rng.standard_t(3, shape),
        "exponential": lambda: rng.exponential(size=shape),
        "skewed": lambda: (rng.random(shape) < _NO_KURTOSIS) + rng.normal(0, 0.1, shape),
    }[kind]()
    return (sources - sources.mean(axis=0)) / sources.std(axis=0)


def amari(product):
    """From 0, for a scaled permutation, to 1."""
    sizes, count = np.abs(product), len(product)
    total = sum((sizes / sizes.max(axis, keepdims=True)).sum() - count for axis in (0, 1))
    return total / (2 * count * (count - 1))


def spherical_mixture(rng, means, length, weights=None, deviations=1.0):
    """Samples, their components, and the guesses of an oracle that knows all the parameters."""
    count, size = means.shape
    weights = np.ones(count) if weights is None else np.asarray(weights, float)
    deviations = np.broadcast_to(deviations, count)
    labels = rng.choice(count, length, p=weights / weights.sum())
    X = means[labels] + deviations[labels, None] * rng.standard_normal((length, size))
    logs = np.log(weights) - size * np.log(deviations) - (cdist(X, means) / deviations) ** 2 / 2
    return X, labels, logs.argmax(axis=1)
