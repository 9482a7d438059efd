"""A network's communities: spectral starts, compared and refined by the marginal likelihood."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
    hard_labels,
    k_means,
    renumbered,
)
from invariantc.solvers.outer_products import unit_columns
from invariantc.solvers.rank_selection import Candidate, forward_selection

DECISIVE = 5  # the log of a Bayes factor of 150: "very strong" on the scale of Kass and Raftery

_NODE_RESTARTS = 10  # of k-means, which is cheap beside the Gibbs sweeps that follow it
_TRIAL_GIBBS_SWEEPS = 6  # from each start, of which half are burn-in
_COUNT_PATIENCE = 3  # numbers tried past the best, since one more alone may not be decisive
_MORE_CHAINS = 5  # at most; each costs half as much as the first
_NODES_IN_MORE_CHAINS = 2000  # in a larger network, one chain's sampling error averages out


@dataclass(frozen=True)
class Communities:
    """A partition, the coordinates and labels it started from, and its gain over one community."""

    partition: Partition
    embedding: Floats
    start: Labels
    gain: float


def _better(simpler: Communities, other: Communities) -> Communities:
    """Gains are themselves sampled, so the simpler stays unless the evidence is decisive."""
    return other if other.gain > simpler.gain + DECISIVE else simpler


def consensus(chains: Sequence[Partition]) -> Partition:
    """The mean of the chains' probabilities, with their communities matched to those of the best.

    A chain is left out if its objective is lower by more than a sum over the nodes fluctuates.
    """
    best = max(chains, key=lambda chain: chain.objective)
    least = best.objective - DECISIVE - math.sqrt(len(best.labels))
    kept = [chain for chain in chains if chain.objective >= least]
    matched = [
        each[:, linear_sum_assignment(best.probabilities.T @ each, maximize=True)[1]]
        for each in (chain.probabilities for chain in kept)
    ]
    mean = np.mean(matched, axis=0)
    return Partition(hard_labels(mean), mean, float(np.mean([chain.objective for chain in kept])))


def find_communities(
    relations: Sequence[Relation], count: int | None, sweeps: int, context: Context
) -> Communities:
    """``count`` communities, or with ``None`` as many as the evidence supports."""
    size, likelihood = relations[0].n_nodes, BlockLikelihood(relations, context)
    alone = np.tile([1.0, 0.0], (size, 1))
    single = Partition(np.zeros(size, np.intp), alone[:, :1], likelihood.objective(alone))
    best = Communities(single, np.ones((size, 1)), single.labels, 0.0)
    most = count or min(MOST_CLUSTERS, size // 2)
    if most == 1:
        return best
    embeddings = Embeddings(relations, context)
    starts = embeddings.starts(most)

    def tried(count: int) -> Communities:
        bases = [np.ascontiguousarray(start[:, :count]) for start in starts]
        bases += [each for each in map(embeddings.regularised_hooi, bases[:]) if each is not None]
        found = {}
        for basis in bases:
            rows = unit_columns(basis.T).T  # a row's length only tells the node's degree
            labels = k_means(rows, count, context.random, _NODE_RESTARTS)
            if (key := labels.tobytes()) not in found:
                trial = likelihood.gibbs_sampled(labels, count, min(_TRIAL_GIBBS_SWEEPS, sweeps))
                found[key] = Communities(trial, rows, labels, trial.objective - single.objective)
        return reduce(_better, found.values())

    def candidates(best: Communities) -> Iterator[Candidate[Communities]]:
        for found in map(tried, range(2, most + 1)):
            best = _better(best, found)
            yield Candidate(found, found is best)

    best = tried(count) if count else forward_selection(best, candidates(best), _COUNT_PATIENCE)
    count = best.partition.probabilities.shape[1]
    # Nodes that confirm each other's labels can hold a chain for longer than it runs, so more
    # chains set out from the start, independently of the first.
    more = min(_MORE_CHAINS, _NODES_IN_MORE_CHAINS // size) if count > 1 else 0
    chains = [likelihood.gibbs_sampled(best.partition.labels, count, sweeps)]
    chains += [likelihood.gibbs_sampled(best.start, count, (sweeps + 1) // 2) for _ in range(more)]
    final = consensus(chains)
    labels = renumbered(final.labels)
    columns = final.labels[np.unique(labels, return_index=True)[1]]
    final = Partition(labels, final.probabilities[:, columns], final.objective)
    return replace(best, partition=final, gain=final.objective - single.objective)
