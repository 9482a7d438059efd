"""First labels for a mixture with low-rank centres: k-means on a few features of each sample.

Given the labels, the mean of the stacked samples has rank m along them and at most m·r in every
other mode. So a Tucker decomposition of the stack keeps the centres and drops most of the noise.
"""

from collections.abc import Iterator

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.clustering.covariances import row_sums
from invariantc.solvers.clustering.densities import highest_rows
from invariantc.solvers.clustering.k_means import Labels, renumbered
from invariantc.solvers.clustering.low_rank_em import LowRankEM
from invariantc.solvers.clustering.seeds import seeded_clusters
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.solvers.spectral import hosvd, mode_svd
from invariantc.solvers.tucker import hooi

_SUBSPACE_STEPS = 8  # of randomised PCA; scikit-learn takes 4 to 7
_STACK_SWEEPS = 20  # of HOOI on all the samples, which Lloyd's iterations will improve on
_GUESSED_RANK = 2  # of a centre under "auto"; a higher one lets more noise into the features
_RESTARTS_A_START = 3  # of k-means; few, so that the starts differ


def starting_labels(em: LowRankEM, count: int, n_starts: int) -> Iterator[Labels]:
    """The different partitions from runs of k-means, on each set of features in turn.

    One on the principal components comes first, since it is cheap and does for clear clusters.
    """
    if count == 1:
        yield np.zeros(em.length, np.intp)
        return
    flat = _principal_scores(em, count)
    yield (labels := _k_means(flat, count, em.context.random))
    features, seen = [*_tucker_scores(em, count, flat), flat], {labels.tobytes()}
    for start in range(n_starts):
        # Features may merge samples that differ. Lloyd's iterations fill the empty clusters.
        labels = _k_means(features[start % len(features)], count, em.context.random)
        if labels.tobytes() not in seen:
            seen.add(labels.tobytes())
            yield labels


def _k_means(rows: Floats, count: int, random: np.random.Generator) -> Labels:
    def explained(members: Floats) -> float:
        return float(np.square(members @ rows).sum(axis=1) @ (1 / row_sums(members)))

    columns = rows.T.copy()
    runs = (seeded_clusters(columns, count, random) for _ in range(_RESTARTS_A_START))
    return renumbered(highest_rows(max(runs, key=explained)))


def _principal_scores(em: LowRankEM, count: int) -> Floats:
    scores = em.context.random.standard_normal((em.length, count))
    for _ in range(_SUBSPACE_STEPS):
        basis = np.linalg.qr(scores)[0]
        scores = em.projections(em.weighted_sums(basis.T)).T
    values, vectors = leading_eigenpairs(basis.T @ scores, count)
    flat: Floats = basis @ vectors * np.sqrt(np.abs(values))
    return flat


def _tucker_scores(em: LowRankEM, count: int, flat: Floats) -> list[Floats]:
    """In the decompositions from two starts, if their ranks leave anything out."""
    n_samples, shape = em.length, list(em.mean.shape)
    each = em.ranks or [_GUESSED_RANK] * len(shape)
    ranks = [count, *(min(count * rank, size) for rank, size in zip(each, shape))]
    if len(shape) == 1 or ranks[1:] == shape:
        return []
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
    return features
