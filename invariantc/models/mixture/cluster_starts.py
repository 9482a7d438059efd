"""First labels for a mixture with low-rank centres: k-means on a few features of each sample.

Given the labels, the mean of the stacked samples has rank m along them and at most m·r in every
other mode. So a Tucker decomposition of the stack keeps the centres and drops most of the noise.
"""

from collections.abc import Iterator

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.clustering.k_means import Labels, k_means
from invariantc.solvers.clustering.low_rank_em import LowRankEM
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.solvers.spectral import hosvd, mode_svd
from invariantc.solvers.tucker import hooi

_SUBSPACE_STEPS = 8  # of randomised PCA; scikit-learn takes 4 to 7
_STACK_SWEEPS = 20  # of HOOI on all the samples, which Lloyd's iterations will improve on
_GUESSED_RANK = 2  # of a centre under "auto"; a higher one lets more noise into the features
_RESTARTS_A_START = 3  # of k-means; few, so that the starts differ


def starting_labels(em: LowRankEM, count: int, n_starts: int) -> Iterator[Labels]:
    """The different partitions from runs of k-means, on each set of features in turn."""
    if count == 1:
        yield np.zeros(em.length, np.intp)
        return
    features, seen = _features(em, count), set()
    for start in range(n_starts):
        # Features may merge samples that differ. Lloyd's iterations fill the empty clusters.
        rows = features[start % len(features)]
        labels = k_means(rows, count, em.context.random, _RESTARTS_A_START)
        if labels.tobytes() not in seen:
            seen.add(labels.tobytes())
            yield labels


def _features(em: LowRankEM, count: int) -> list[Floats]:
    """Scores in the Tucker decompositions from two starts, and in the PCA of the flat samples."""
    n_samples, shape = em.length, list(em.mean.shape)
    scores = em.context.random.standard_normal((n_samples, count))
    for _ in range(_SUBSPACE_STEPS):
        basis = np.linalg.qr(scores)[0]
        scores = em.projections(em.weighted_sums(basis.T)).T
    values, vectors = leading_eigenpairs(basis.T @ scores, count)
    flat = basis @ vectors * np.sqrt(np.abs(values))

    each = em.ranks or [_GUESSED_RANK] * len(shape)
    ranks = [count, *(min(count * rank, size) for rank, size in zip(each, shape))]
    if len(shape) == 1 or ranks[1:] == shape:
        return [flat]
    # Not centred: the mean of all samples shows the centres' subspaces through the least noise.
    stack, context = em.samples.reshape(-1, *shape) + em.mean, em.context
    guess = np.linalg.qr(np.column_stack([np.ones(n_samples), flat[:, :-1]]))[0]
    sums = np.ascontiguousarray(em.weighted_sums(guess.T).T).reshape(count, *shape)
    sums[0] += guess[:, 0].sum() * em.mean
    features = []
    for start in [guess, *hosvd(sums, [None, *ranks[1:]], context)[1:]], None:
        fit = hooi(stack, ranks, context, start, _STACK_SWEEPS)
        values, vectors = mode_svd(fit.core, 0, count, context)
        features.append(np.asarray(fit.factors[0]) @ vectors * values)
    return [*features, flat]
