"""The degree-corrected block model of a network, for edges of any size and in any layer.

An edge's count is Poisson. Its mean is the product of its nodes' activities in that layer, times
an affinity for the communities that meet in it. Affinities are free, so communities may attract or
repel. Each is a product of factors for its kind of block, for the block itself, and for each of
those in its layer. The factors have gamma priors whose widths are fitted, so blocks and layers
pool their edges as far as they are alike.

After the communities comes one more class, of outsiders, whose edges follow the degrees alone.
Without it, a few hubs that meet everyone would take a community, and force two real ones to merge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack
from scipy.special import entr, gammaln, softmax

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import contract
from invariantc.models.network.relations import Numbers, Relation, row_numbers
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import Labels, hard_labels

# Grids for empirical Bayes. Each runs from a very wide prior to one that pools nearly completely.
_SHAPES = np.geomspace(0.03, 1e4, 12)  # of the gamma priors
_CONCENTRATIONS = np.geomspace(0.1, 1e5, 9)  # of the Dirichlet prior

_OUTSIDERS = 0.03  # prior odds; fixed, so that a large group without preferences is a community
_BURN_IN = 3  # sweeps; few, since a chain starts from spectral labels
_MOVING_SHARE = 1e-3  # of the nodes; if fewer are expected to move, more sweeps would add nothing

_i, _e, _a = indices("i e a")
_EDGE_SUMS = contract(Tensor(2, name="H")[_i, _e] * Tensor(2, name="G")[_e, _a], (_i, _a))


@cache
def _blocks(count: int, order: int) -> tuple[Numbers, Numbers]:
    """The block of each tuple of communities, whatever its order, and the tuple of each block."""
    tuples = np.sort(np.indices((count,) * order).reshape(order, -1), axis=0)
    blocks = row_numbers(list(tuples))
    return blocks, tuples[:, np.unique(blocks, return_index=True)[1]]


def _flat_indices(labels: Sequence[Labels], count: int) -> Numbers:
    return np.ravel_multi_index(tuple(labels), (count,) * len(labels))


def _row_sums(rows: Floats, labels: Labels, count: int) -> Floats:
    """The sum of the rows of each class."""
    sums: Floats = (labels == np.arange(count)[:, None]) @ rows
    return sums


def _class_degrees(degrees: coo_array, labels: Labels, count: int, power: int = 1) -> Floats:
    """By class and layer, the sum of a power of the nodes' degrees."""
    layers = degrees.shape[1]
    cells = labels[degrees.row] * layers + degrees.col
    sums = np.bincount(cells, degrees.data**power, count * layers)
    return np.asarray(sums, float).reshape(count, layers)


def _expected_counts(relation: Relation, labels: Labels, count: int) -> Floats:
    """Each layer's weight, shared among the blocks as are products of different nodes' degrees."""
    degrees, tuples = relation.listed_degrees, _blocks(count, relation.order)[1]
    powers = [_class_degrees(degrees, labels, count, k + 1) for k in range(relation.order)]
    sums = [np.ones_like(powers[0])]  # over the sets of 0, 1, 2 ... nodes, by Newton's identities
    for size in range(1, relation.order + 1):
        terms = ((-1) ** k * sums[size - 1 - k] * powers[k] for k in range(size))
        sums.append(np.maximum(sum(terms) / size, 0))
    repeats = (tuples[:, None] == tuples).sum(axis=1)
    products = (np.array(sums)[repeats, tuples] ** (1 / repeats[..., None])).prod(axis=0)
    totals = products.sum(axis=0)
    expected: Floats = products * relation.totals / np.where(totals > 0, totals, 1)
    return expected


def _gamma_poisson(counts: Floats, expected: Floats) -> tuple[Floats, float]:
    """The ratios of Poisson counts to what was expected, drawn towards 1, and their evidence.

    The ratios have a gamma prior of mean 1, whose shape is that of the most evidence.
    """
    some, their = counts[counts > 0], expected[counts > 0]
    evidences = [
        (gammaln(some + a) - gammaln(a) - some * np.log(their + a)).sum()
        - a * np.log1p(expected / a).sum()
        for a in _SHAPES
    ]
    shape = _SHAPES[np.argmax(evidences)]
    return (counts + shape) / (expected + shape), float(max(evidences) + expected.sum())


@dataclass(frozen=True)
class BlockCounts:
    """By block and layer, the weight of a relation's edges, and what the degrees alone predict."""

    counts: Floats
    expected: Floats
    volumes: Floats
    affinities: Floats
    evidence: float
    """The log of the marginal likelihood, over that of the degrees alone."""
    pooled_evidence: float
    """The same, if all blocks of one kind have one affinity in each layer."""

    @classmethod
    def of(cls, relation: Relation, labels: Labels, count: int) -> BlockCounts:
        """For labels of ``count`` classes, the last of which is that of the outsiders."""
        blocks, tuples = _blocks(count, relation.order)
        cells = blocks[_flat_indices([labels[member] for member in relation.members], count)]
        layers = relation.n_layers
        cells = cells * layers + relation.layers
        counts = np.bincount(cells, relation.weights, tuples.shape[1] * layers).astype(float)
        counts = counts.reshape(-1, layers)
        volumes = _class_degrees(relation.listed_degrees, labels, count)
        expected = _expected_counts(relation, labels, count)
        # Blocks with as many orderings are of one kind, such as those within a single community.
        kinds = np.unique(np.bincount(blocks), return_inverse=True)[1][:, None]
        own, layer = np.arange(len(kinds))[:, None], np.arange(layers)
        levels = [kinds, kinds * layers + layer, own, own * layers + layer]
        is_free = tuples[-1][:, None] < count - 1
        affinities, evidences = np.ones(counts.shape), []
        for level in levels if layers > 1 else levels[::2]:
            pools = np.broadcast_to(level, counts.shape)
            parts = counts * is_free, expected * affinities * is_free
            pooled = (np.bincount(pools.ravel(), part.ravel()).astype(float) for part in parts)
            ratios, more = _gamma_poisson(*pooled)
            affinities = np.where(is_free, affinities * ratios[pools], 1)
            evidences.append(more)
        pooled_evidence = sum(evidences[: len(evidences) // 2])
        return cls(counts, expected, volumes, affinities, sum(evidences), pooled_evidence)

    def unfolded(self, order: int) -> Floats:
        """A row for each class: the weight of its edges by their other classes and their layer."""
        blocks = _blocks(len(self.volumes), order)[0]
        shared: Floats = self.counts / np.bincount(blocks)[:, None]
        return order * shared[blocks].reshape(len(self.volumes), -1)

    def log_likelihoods(self, relation: Relation, labels: Labels, context: Context) -> Floats:
        """The log-likelihood of each node's edges in each community, the other nodes staying."""
        count, title = len(self.volumes), f"likelihood of edges of {relation.order}"
        blocks, tuples = _blocks(count, relation.order)
        table = np.log(self.affinities).T[:, blocks].reshape(-1, count)
        means = self.affinities * self.expected
        fitted = sum(_row_sums(means, slot, count) for slot in tuples)
        rates = np.divide(fitted, self.volumes, out=np.ones_like(fitted), where=self.volumes > 0)
        total: Floats = -(relation.degrees @ rates.T)
        own = [labels[member] for member in relation.members]
        offsets = relation.layers * count ** (relation.order - 1)
        for slot, incidence in enumerate(relation.incidence):
            rows = table.take(offsets + _flat_indices(own[:slot] + own[slot + 1 :], count), axis=0)
            program = context.compile(title, _EDGE_SUMS, {"H": incidence.spec, "G": rows.shape})
            total += program.run({"H": incidence, "G": rows})[0]
        return total


class LayerActivity:
    """How the nodes divide their edges among the layers and sizes.

    That is Dirichlet-multinomial about the proportions of a node's community. With a fitted
    concentration, a layer that only one community uses is evidence, but a single node's is not.
    """

    def __init__(self, relations: Sequence[Relation]) -> None:
        self._degrees = csr_array(hstack([relation.degrees for relation in relations]))
        self._totals, self._entries = self._degrees.sum(axis=1), self._degrees.tocoo()
        places = self._entries.row, np.arange(self._entries.nnz)
        self._by_node = csr_array((np.ones(self._entries.nnz), places))
        self._overall = self._degrees.sum(axis=0) / self._totals.sum()
        self._free = int(np.count_nonzero(self._overall)) - 1

    @cached_property
    def _normalisers(self) -> list[float]:
        return [(gammaln(self._totals + c) - gammaln(c)).sum() for c in _CONCENTRATIONS]

    def _proportions(self, labels: Labels, count: int) -> Floats:
        volumes = _class_degrees(self._entries, labels, count)
        volumes += self._overall * self._totals.mean()  # as from one more, average node
        proportions: Floats = volumes / volumes.sum(axis=1, keepdims=True)
        return proportions

    def fitted(self, labels: Labels, count: int) -> tuple[float, float]:
        """The concentration, and the log-likelihood there less a penalty for the proportions."""
        if not self._free:
            return 1.0, 0.0
        entries, proportions = self._entries, self._proportions(labels, count).ravel()
        cells = labels[entries.row] * entries.shape[1] + entries.col
        used, sizes = np.unique(cells, return_counts=True)
        own = proportions[cells]
        likelihoods = [
            gammaln(entries.data + c * own).sum()
            - sizes @ gammaln(c * proportions[used])
            - normaliser
            for c, normaliser in zip(_CONCENTRATIONS, self._normalisers)
        ]
        best = int(np.argmax(likelihoods))
        concentration = float(_CONCENTRATIONS[best])
        # Of each edge, as a number of independent draws.
        effective = (1 + concentration) / (self._totals + concentration)
        edges = np.bincount(labels, self._totals * effective)
        price = np.log1p(np.outer(edges, self._overall)).sum() * self._free / (self._free + 1) / 2
        return concentration, float(likelihoods[best] - price)

    def dispersion(self, labels: Labels, count: int) -> float:
        """The overdispersion of a layer's counts that is due to the nodes' own proportions."""
        concentration = self.fitted(labels, count)[0] if self._free else math.inf
        excess = np.maximum(self._totals - 1, 0) / (1 + concentration)
        return 1 + 2 * float(np.average(excess, weights=self._totals))

    def log_likelihoods(self, labels: Labels, count: int, concentration: float) -> Floats | float:
        """The log-likelihood of each node's division in each community."""
        if not self._free:
            return 0.0
        priors = concentration * self._proportions(labels, count).T
        priors[self._overall == 0] = 1
        columns = self._entries.col
        terms = gammaln(self._entries.data[:, None] + priors[columns]) - gammaln(priors)[columns]
        log_likelihoods: Floats = self._by_node @ terms
        return log_likelihoods


@dataclass(frozen=True)
class Partition:
    """Labels, each node's probability of each community, and ``BlockLikelihood.objective``."""

    labels: Labels
    probabilities: Floats
    objective: float


class BlockLikelihood:
    """The likelihood of the partitions of one network, all of whose nodes have an edge."""

    def __init__(self, relations: Sequence[Relation], context: Context) -> None:
        self._relations, self._context = relations, context
        self._activity = LayerActivity(relations)

    def _log_conditionals(self, labels: Labels, count: int, concentration: float) -> Floats:
        """The log-probability of each class for each node, given the others, but for a constant."""
        sizes = np.bincount(labels, minlength=count + 1)[:count] + 1
        logs: Floats = np.log(np.append(sizes / sizes.sum(), _OUTSIDERS))
        logs = logs + self._activity.log_likelihoods(labels, count + 1, concentration)
        for relation in self._relations:
            blocks = BlockCounts.of(relation, labels, count + 1)
            logs = logs + blocks.log_likelihoods(relation, labels, self._context)
        return logs

    def objective(self, probabilities: Floats) -> float:
        """The log-probability of the network and its likeliest labels, and half of their entropy.

        Without the entropy, weak communities would cost more than they explain. With all of it,
        a split of pure noise would cost nothing.
        """
        labels, (size, classes) = probabilities.argmax(axis=1), probabilities.shape
        edges = sum(BlockCounts.of(each, labels, classes).evidence for each in self._relations)
        *sizes, outsiders = probabilities.sum(axis=0)
        label_cost = entr(sizes).sum() - entr(sum(sizes)) - outsiders * math.log(_OUTSIDERS)
        label_cost += (classes - 2) * math.log(size) / 2
        activity = self._activity.fitted(labels, classes)[1]
        return float(edges + activity - label_cost + entr(probabilities).sum() / 2)

    def gibbs_sampled(self, labels: Labels, count: int, sweeps: int) -> Partition:
        """Gibbs sampling from these labels, and then each node's likeliest community.

        Greedy moves would stop at the first local optimum. Half of the nodes move at a time, since
        all together would oscillate where communities repel.
        """
        size, concentration, random = len(labels), 1.0, self._context.random
        among_all, inside = np.zeros((size, count + 1)), np.zeros((size, count))
        for sweep in range(sweeps):
            if not sweep & (sweep - 1):  # it changes slowly, so only at powers of two
                concentration = self._activity.fitted(labels, count + 1)[0]
            logs = self._log_conditionals(labels, count, concentration)
            probabilities = softmax(logs, axis=1)
            is_settled = probabilities[np.arange(size), labels].mean() > 1 - _MOVING_SHARE
            if is_settled or sweep >= min(sweeps // 2, _BURN_IN):
                among_all += probabilities
                inside += softmax(logs[:, :count], axis=1)
            if is_settled:
                break
            drawn = (probabilities.cumsum(axis=1)[:, :-1] < random.random((size, 1))).sum(axis=1)
            labels = np.where(random.random(size) < 0.5, drawn, labels)
        among_all, inside = (each / each.sum(axis=1, keepdims=True) for each in (among_all, inside))
        return Partition(hard_labels(inside), inside, self.objective(among_all))
