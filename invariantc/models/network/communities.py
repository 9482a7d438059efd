"""A network's communities: spectral starts, compared and refined by the marginal likelihood."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, combinations

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from invariantc.arrays import Floats
from invariantc.models.network.degree_corrected import BlockLikelihood, Partition
from invariantc.models.network.embeddings import Embeddings
from invariantc.models.network.hierarchy import Level, clearest
from invariantc.models.network.relations import Relation
from invariantc.models.network.weak_communities import spectral_count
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
_GAIN_ERROR = 10  # between two gains in a small network: about twice their deviation over seeds
_TORN = 0.05  # between two probabilities: about their sampling error in a hundred sweeps
_FIRM = 0.9  # a node's probability of its community; a real one has members that are nearly sure
_SAME_PARTITION = 0.9  # the adjusted Rand index from which only a few nodes differ


@dataclass(frozen=True)
class Communities:
    """The level that was chosen, and what may be wrong with it.

    Attributes
    ----------
    levels
        By their number of communities, its labels and those of the other levels that were found.
    rival
        Another number of communities that ``"auto"`` all but chose.
    is_too_fine
        Whether it has a community too many.
    unsettled
        The share of the nodes whose label may differ in another run.
    is_weak
        Whether ``"auto"`` saw the communities only in the spectrum.
    """

    chosen: Level
    levels: dict[int, Labels]
    rival: int | None = None
    is_too_fine: bool = False
    unsettled: float = 0.0
    is_weak: bool = False


def _better(simpler: Level, other: Level) -> Level:
    """Gains are themselves sampled, so the simpler stays unless the evidence is decisive."""
    return other if other.gain > simpler.gain + DECISIVE else simpler


def _rival(path: Sequence[Level], chosen: Level) -> int | None:
    """A number of communities whose choice hung on less than the sampling error of the gains."""
    labels = chosen.partition.labels
    for other in path:
        is_close = abs(other.gain - chosen.gain) < _GAIN_ERROR
        if is_close and adjusted_rand_score(other.partition.labels, labels) < _SAME_PARTITION:
            return other.count
    return None


def consensus(chains: Sequence[Partition]) -> tuple[Partition, float]:
    """The mean of the chains' probabilities, with their communities matched to those of the best.

    A chain is left out if its objective is lower by more than a sum over the nodes fluctuates.
    Also returns the share of the nodes that are tied, or that two chains label differently.
    """
    best = max(chains, key=lambda chain: chain.objective)
    least = best.objective - DECISIVE - math.sqrt(len(best.labels))
    kept = [chain for chain in chains if chain.objective >= least]
    matched = [
        each[:, linear_sum_assignment(best.probabilities.T @ each, maximize=True)[1]]
        for each in (chain.probabilities for chain in kept)
    ]
    mean = np.mean(matched, axis=0)
    pairs = combinations([each.argmax(axis=1) for each in matched], 2)
    unsettled = np.mean([np.mean(one != other) for one, other in pairs] or [0])
    second, first = np.sort(mean, axis=1)[:, -2:].T
    unsettled = max(unsettled, np.mean(first - second < _TORN))
    objective = float(np.mean([chain.objective for chain in kept]))
    return Partition(hard_labels(mean), mean, objective), float(unsettled)


class CommunitySearch:
    """The search for the communities of one network, all of whose nodes have an edge."""

    def __init__(self, relations: Sequence[Relation], sweeps: int, context: Context) -> None:
        self._relations, self._sweeps, self._context = relations, sweeps, context
        self._size, self._likelihood = relations[0].n_nodes, BlockLikelihood(relations, context)
        alone, labels = np.tile([1.0, 0.0], (self._size, 1)), np.zeros(self._size, np.intp)
        whole = Partition(labels, alone[:, :1], self._likelihood.objective(alone))
        self._single = Level(relations, whole, np.ones((self._size, 1)), labels, 0.0)

    def find(self, count: int | None) -> Communities:
        """``count`` communities, or with ``None`` the clearest level that the evidence supports."""
        most = count or min(MOST_CLUSTERS, self._size // 2)
        alone = Communities(self._single, {1: self._single.partition.labels})
        if most < 2:
            return alone
        embeddings = Embeddings(self._relations, self._context)
        from_spectra = partial(self._from_spectra, embeddings, embeddings.starts(most))
        path = [from_spectra(count)] if count else self._path(from_spectra, most)
        levels = [level for level, best in zip(path, accumulate(path, _better)) if level is best]
        level = clearest(levels)
        if is_weak := level.count == 1:
            if (weak := spectral_count(self._relations, most, self._context)) == 1:
                return alone
            level = path[weak - 1] if weak <= len(path) else from_spectra(weak)
        rival = _rival(path, level) if level is levels[-1] else None
        level, unsettled = self._refined(level)
        labels = {each.count: renumbered(each.partition.labels) for each in (*levels, level)}
        is_too_fine = bool(count) and self._is_too_fine(level)
        return Communities(level, labels, rival, is_too_fine, unsettled, is_weak)

    def _is_too_fine(self, level: Level) -> bool:
        """Whether a community has no firm member, or a merger is likelier or clearer."""
        if level.partition.probabilities.max(axis=0).min() < _FIRM:
            return True
        if level.count == 2:
            return False
        coarser = self._coarser(level)
        is_clearer = coarser.clarity > level.clarity + 2 * _GAIN_ERROR  # it is a sum of two gains
        is_likelier = coarser.gain > level.gain + _GAIN_ERROR
        return is_likelier or (is_clearer and coarser.is_subdivided_by(level))

    def _trial(self, embedding: Floats, labels: Labels, count: int) -> Level:
        sweeps = min(_TRIAL_GIBBS_SWEEPS, self._sweeps)
        partition = self._likelihood.gibbs_sampled(labels, count, sweeps)
        gain = partition.objective - self._single.partition.objective
        return Level(self._relations, partition, embedding, labels, gain)

    def _from_spectra(self, embeddings: Embeddings, starts: list[Floats], count: int) -> Level:
        bases = [np.ascontiguousarray(start[:, :count]) for start in starts]
        bases += [each for each in map(embeddings.regularised_hooi, bases[:]) if each is not None]
        found = {}
        for basis in bases:
            rows = unit_columns(basis.T).T  # a row's length only tells the node's degree
            labels = k_means(rows, count, self._context.random, _NODE_RESTARTS)
            if (key := labels.tobytes()) not in found:
                found[key] = self._trial(rows, labels, count)
        return reduce(_better, found.values())

    def _coarser(self, level: Level) -> Level:
        return self._trial(level.embedding, level.merged(), level.count - 1)

    def _path(self, from_spectra: Callable[[int], Level], most: int) -> list[Level]:
        """A partition into 1, 2, 3 ... communities, until the evidence has stopped rising."""
        path = [self._single]

        def candidates(best: Level) -> Iterator[Candidate[Level]]:
            for found in map(from_spectra, range(2, most + 1)):
                path.append(found)
                best = _better(best, found)
                yield Candidate(found, found is best)

        finest = forward_selection(self._single, candidates(self._single), _COUNT_PATIENCE)
        # A merger of the next level often finds what the spectral starts missed.
        for place in range(finest.count - 2, 0, -1):
            merged = replace(self._coarser(path[place + 1]), embedding=path[place].embedding)
            path[place] = _better(path[place], merged)
        return path

    def _refined(self, level: Level) -> tuple[Level, float]:
        """The consensus of longer chains, and the share of the nodes on which two differ."""
        sampled, count, sweeps = self._likelihood.gibbs_sampled, level.count, self._sweeps
        # Nodes that confirm each other's labels can hold a chain for longer than it runs, so more
        # chains set out from the start, independently of the first.
        more = min(_MORE_CHAINS, _NODES_IN_MORE_CHAINS // self._size)
        chains = [sampled(level.partition.labels, count, sweeps)]
        chains += [sampled(level.start, count, (sweeps + 1) // 2) for _ in range(more)]
        final, unsettled = consensus(chains)
        labels = renumbered(final.labels)
        columns = final.labels[np.unique(labels, return_index=True)[1]]
        final = Partition(labels, final.probabilities[:, columns], final.objective)
        gain = final.objective - self._single.partition.objective
        return replace(level, partition=final, gain=gain), unsettled
