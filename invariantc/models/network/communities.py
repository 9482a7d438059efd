"""The search for a network's communities: spectral starts, judged and refined by the likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.optimize import linear_sum_assignment

from invariantc.arrays import Floats
from invariantc.models.network.degree_corrected import BlockLikelihood, Partition
from invariantc.models.network.embeddings import Embeddings
from invariantc.models.network.relations import Relation
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import (
    MOST_CLUSTERS,
    Labels,
    k_means,
    renumbered,
    without_empty_clusters,
)
from invariantc.solvers.outer_products import unit_columns

DECISIVE = 5  # a Bayes factor of 150

_SEEDINGS = 10
_TRIAL_SWEEPS = 6
_PATIENCE = 3
_MORE_CHAINS = 5
_NODES_IN_MORE_CHAINS = 2000  # in a larger network, the luck of one chain averages out


@dataclass(frozen=True)
class Communities:
    """A partition, the coordinates and labels it started from, and its merit over one community."""

    partition: Partition
    embedding: Floats
    start: Labels
    gain: float


def _better(plainer: Communities, other: Communities) -> Communities:
    """Merits are themselves sampled, so the plainer holds unless the evidence is decisive."""
    return other if other.gain > plainer.gain + DECISIVE else plainer


def consensus(chains: Sequence[Partition]) -> Partition:
    """The mean of the chains' chances, with their communities matched to those of the best.

    A chain is left out if its merit is lower by more than the luck of a sum over the nodes.
    """
    best = max(chains, key=lambda chain: chain.merit)
    size, count = best.chances.shape
    kept = [chain for chain in chains if chain.merit >= best.merit - DECISIVE - math.sqrt(size)]
    matched = [
        chain.chances[:, linear_sum_assignment(best.chances.T @ chain.chances, maximize=True)[1]]
        for chain in kept
    ]
    chances = np.mean(matched, axis=0)
    labels = without_empty_clusters(chances.argmax(axis=1), count, -chances.max(axis=1))
    return Partition(labels, chances, float(np.mean([chain.merit for chain in kept])))


def find_communities(
    relations: Sequence[Relation],
    count: int | None,
    sweeps: int,
    random: np.random.Generator,
    context: Context,
) -> Communities:
    """``count`` communities, or with ``None`` as many as have the most merit."""
    size = relations[0].n_nodes
    likelihood = BlockLikelihood(relations, random, context)
    alone = np.tile([1.0, 0.0], (size, 1))
    single = Partition(np.zeros(size, np.intp), alone[:, :1], likelihood.merit(alone))
    best = Communities(single, np.ones((size, 1)), single.labels, 0.0)
    most = count or min(MOST_CLUSTERS, size // 2)
    if most == 1:
        return best
    embeddings = Embeddings(relations, random, context)
    starts = embeddings.starts(most)

    def tried(count: int) -> Communities:
        bases = [np.ascontiguousarray(start[:, :count]) for start in starts]
        bases += [basis for basis in map(embeddings.iterated, bases[:]) if basis is not None]
        found = {}
        for basis in bases:
            rows = unit_columns(basis.T).T  # a row's length only tells the node's degree
            labels = k_means(rows, count, random, _SEEDINGS)
            if (key := labels.tobytes()) not in found:
                partition = likelihood.refined(labels, count, min(_TRIAL_SWEEPS, sweeps))
                found[key] = Communities(partition, rows, labels, partition.merit - single.merit)
        return reduce(_better, found.values())

    if count:
        best = tried(count)
    for more in range(2, 0 if count else most + 1):
        if more > best.partition.chances.shape[1] + _PATIENCE:
            break
        best = _better(best, tried(more))
    count = best.partition.chances.shape[1]
    # Nodes that vouch for each other can hold a chain for longer than it runs, so more chains set
    # out from the start, where none of the first one's luck is shared.
    more = min(_MORE_CHAINS, _NODES_IN_MORE_CHAINS // size) if count > 1 else 0
    chains = [likelihood.refined(best.partition.labels, count, sweeps)]
    chains += [likelihood.refined(best.start, count, (sweeps + 1) // 2) for _ in range(more)]
    final = consensus(chains)
    labels = renumbered(final.labels)
    columns = final.labels[np.unique(labels, return_index=True)[1]]
    final = Partition(labels, final.chances[:, columns], final.merit)
    return Communities(final, best.embedding, best.start, final.merit - single.merit)
