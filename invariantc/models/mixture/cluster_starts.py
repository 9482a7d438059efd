"""First labels for a mixture with low-rank centres: k-means on a few features of each sample.

Given the labels, the mean of the stacked samples has rank m along them and at most m·r in every
other mode. So a Tucker decomposition of the stack keeps the centres and drops most of the noise.
"""

from collections.abc import Iterator

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.clustering.k_means import Labels, k_means
from invariantc.solvers.clustering.lloyd import LowRankEM
from invariantc.solvers.spectral import hosvd, mode_svd
from invariantc.solvers.tucker import hooi

_POWER_STEPS = 8
_SWEEPS = 20
_GUESSED_RANK = 2
_SEEDINGS = 3


def starting_labels(
    cloud: LowRankEM, count: int, n_starts: int, random: np.random.Generator
) -> Iterator[Labels]:
    """The different partitions from runs of k-means, on each set of features in turn."""
    if count == 1:
        yield np.zeros(cloud.length, np.intp)
        return
    features, seen = _features(cloud, count, random), set()
    for start in range(n_starts):
        # Features may merge samples that differ. Lloyd's iterations fill the empty clusters.
        labels = k_means(features[start % len(features)], count, _SEEDINGS, random)
        if labels.tobytes() not in seen:
            seen.add(labels.tobytes())
            yield labels


def _features(cloud: LowRankEM, count: int, random: np.random.Generator) -> list[Floats]:
    """Scores in the Tucker decompositions from two starts, and in the PCA of the flat samples."""
    n_samples, shape = cloud.length, list(cloud.mean.shape)
    scores = random.standard_normal((n_samples, count))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(scores)[0]
        scores = cloud.projections(cloud.weighted_sums(basis.T)).T
    values, vectors = np.linalg.eigh(basis.T @ scores)
    flat = (basis @ vectors * np.sqrt(np.abs(values)))[:, ::-1]

    each = cloud.ranks or [_GUESSED_RANK] * len(shape)
    ranks = [count, *(min(count * rank, size) for rank, size in zip(each, shape))]
    if len(shape) == 1 or ranks[1:] == shape:
        return [flat]
    # Not centred: the mean of all samples shows the centres' subspaces through the least noise.
    stack, context = cloud.samples.reshape(-1, *shape) + cloud.mean, cloud.context
    guess = np.linalg.qr(np.column_stack([np.ones(n_samples), flat[:, :-1]]))[0]
    sums = np.ascontiguousarray(cloud.weighted_sums(guess.T).T).reshape(count, *shape)
    sums[0] += guess[:, 0].sum() * cloud.mean
    features = []
    for start in [guess, *hosvd(sums, [None, *ranks[1:]], context)[1:]], None:
        fit = hooi(stack, ranks, context, start, _SWEEPS)
        values, vectors = mode_svd(fit.core, 0, count, context)
        features.append(np.asarray(fit.factors[0]) @ vectors * values)
    return [*features, flat]
