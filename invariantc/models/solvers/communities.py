"""The search for a network's communities: spectral starts, judged and refined by the likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from invariantc.models.programs import Programs
from invariantc.models.solvers.degree_corrected import BlockLikelihood, Partition
from invariantc.models.solvers.embeddings import Embeddings
from invariantc.models.solvers.implicit import unit_columns
from invariantc.models.solvers.k_means import MOST_AUTOMATIC, in_order, k_means
from invariantc.models.solvers.relations import Relation
from invariantc.runtime.arrays import Floats

_SEEDINGS = 10
_TRIAL_SWEEPS = 6
_PATIENCE = 3
_DECISIVE = 5  # a Bayes factor of 150


@dataclass(frozen=True)
class Communities:
    """A partition, the coordinates that it started from, and its merit over a single community."""

    partition: Partition
    embedding: Floats
    gain: float


def _better(plainer: Communities, other: Communities) -> Communities:
    """Merits are themselves sampled, so the plainer holds unless the evidence is decisive."""
    return other if other.gain > plainer.gain + _DECISIVE else plainer


def find_communities(
    relations: Sequence[Relation],
    count: int | None,
    sweeps: int,
    random: np.random.Generator,
    programs: Programs,
) -> Communities:
    """``count`` communities, or with ``None`` as many as have the most merit."""
    size = relations[0].n_nodes
    likelihood = BlockLikelihood(relations, random, programs)
    alone = np.tile([1.0, 0.0], (size, 1))
    single = Partition(np.zeros(size, np.intp), alone[:, :1], likelihood.merit(alone))
    best = Communities(single, np.ones((size, 1)), 0.0)
    most = count or min(MOST_AUTOMATIC, size // 2)
    if most == 1:
        return best
    embeddings = Embeddings(relations, random, programs)
    starts = embeddings.starts(most)

    def tried(count: int) -> Communities:
        bases = [np.ascontiguousarray(start[:, :count]) for start in starts]
        bases += [basis for basis in map(embeddings.iterated, bases[:]) if basis is not None]
        found = {}
        for basis in bases:
            rows = unit_columns(basis.T).T  # a row's length only tells the node's degree
            labels = k_means(rows, count, _SEEDINGS, random)
            if (key := labels.tobytes()) not in found:
                partition = likelihood.refined(labels, count, min(_TRIAL_SWEEPS, sweeps))
                found[key] = Communities(partition, rows, partition.merit - single.merit)
        return reduce(_better, found.values())

    if count:
        best = tried(count)
    for more in range(2, 0 if count else most + 1):
        if more > best.partition.chances.shape[1] + _PATIENCE:
            break
        best = _better(best, tried(more))
    final = likelihood.refined(best.partition.labels, best.partition.chances.shape[1], sweeps)
    labels = in_order(final.labels)
    columns = final.labels[np.unique(labels, return_index=True)[1]]
    final = Partition(labels, final.chances[:, columns], final.merit)
    return Communities(final, best.embedding, final.merit - single.merit)
