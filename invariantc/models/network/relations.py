"""A network as symmetric sparse tensors: one for each size of edge, with a last mode for layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median
from scipy.sparse import coo_array, csr_array

from invariantc.arrays import Floats, SparseTensor

Numbers = NDArray[np.intp]

_LEAST_DISPERSION = 1e-3  # of the mean square; where degrees explain all, weights stay finite
_HEAVIEST = 3  # times the usual weight; a lower cap blunts contrasts, and a higher one helps little
_SWAPS_A_NODE = 3  # tried for each node of an edge; one in twenty then stays where it was
_CAPPINGS = 10  # rounds in which the caps rise; each is a pass over the edges


def row_numbers(columns: Sequence[Numbers]) -> Numbers:
    """A number from 0 for each different row, in their sorted order.

    Examples
    --------
    >>> row_numbers([np.array([7, 2, 7]), np.array([1, 5, 1])]).tolist()
    [1, 0, 1]
    """
    key = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        base = int(column.max(initial=0)) + 1
        if (int(key.max(initial=0)) + 1) * base > 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * base + column
    return np.unique(key, return_inverse=True)[1]


def added_up(columns: Sequence[Numbers], values: Floats) -> tuple[list[Numbers], Floats]:
    """Each different row once, with the sum of its values."""
    numbers = row_numbers(columns)
    totals = np.bincount(numbers, values).astype(float)
    places = np.empty(len(totals), np.intp)
    places[numbers] = np.arange(len(numbers))
    return [column[places] for column in columns], totals


@dataclass(frozen=True)
class Relation:
    """Different edges of one size. ``members`` has an array for each slot, and rises along them.

    If it ``is_cut``, they are overlapping pieces of larger edges.
    """

    members: list[Numbers]
    layers: Numbers
    weights: Floats
    n_nodes: int
    n_layers: int
    is_cut: bool = False

    @classmethod
    def of(
        cls, edges: Numbers, layers: Numbers, weights: Floats, n_nodes: int, n_layers: int
    ) -> Relation:
        """From a row of different nodes for each edge, in any order. Repeated edges add up."""
        (*members, layers), weights = added_up([*np.sort(edges, axis=1).T, layers], weights)
        return cls(members, layers, weights, n_nodes, n_layers)

    @property
    def order(self) -> int:
        """The number of nodes in an edge."""
        return len(self.members)

    @cached_property
    def totals(self) -> Floats:
        """The weight of each layer."""
        return np.bincount(self.layers, self.weights, self.n_layers).astype(float)

    @cached_property
    def degrees(self) -> csr_array:
        """The weight of each node's edges in each layer."""
        places = np.concatenate(self.members), np.tile(self.layers, self.order)
        return csr_array((np.tile(self.weights, self.order), places), (self.n_nodes, self.n_layers))

    @cached_property
    def listed_degrees(self) -> coo_array:
        """The same as a list of entries."""
        return self.degrees.tocoo()

    @cached_property
    def incidence(self) -> list[SparseTensor]:
        """For each slot, the matrix of nodes by edges that holds the edges' weights."""
        edges, shape = np.arange(len(self.weights)), (self.n_nodes, len(self.weights))
        return [
            SparseTensor(np.column_stack([m, edges]), self.weights, shape) for m in self.members
        ]

    def shuffled(self, random: np.random.Generator) -> Relation:
        """A draw from the configuration model, by swaps of nodes between pairs of edges.

        The two are edges in the same layers. That keeps the degrees in each layer, and how far the
        layers repeat each other. No swap repeats an edge, or a node within one.
        """
        sets = row_numbers(self.members)
        nodes = np.empty((sets.max() + 1, self.order), np.intp)
        nodes[sets] = np.column_stack(self.members)
        patterns = np.bincount(sets, random.random(self.n_layers)[self.layers])
        for _ in range(_SWAPS_A_NODE * self.order):
            order = np.lexsort([random.random(len(nodes)), patterns])
            pairs = order[: len(order) // 2 * 2].reshape(-1, 2)
            pairs = pairs[patterns[pairs[:, 0]] == patterns[pairs[:, 1]]]
            new = random.permuted(nodes[pairs], axis=2)
            new[..., 0] = new[:, ::-1, 0].copy()
            new.sort()
            numbers = row_numbers(list(np.vstack([nodes, *new.swapaxes(0, 1)]).T))
            is_single = np.bincount(numbers)[numbers[len(nodes) :]].reshape(2, -1) == 1
            allowed = is_single.all(axis=0) & np.diff(new).all(axis=(1, 2))
            nodes[pairs[allowed]] = new[allowed]
        return Relation.of(nodes[sets], self.layers, self.weights, self.n_nodes, self.n_layers)

    def without_offsets(self) -> Relation:
        """Less nearly all of the offset of a layer whose every possible edge has a weight."""
        least, largest = np.full(self.n_layers, np.inf), np.zeros(self.n_layers)
        np.minimum.at(least, self.layers, self.weights)
        np.maximum.at(largest, self.layers, self.weights)
        sizes = np.bincount(self.layers, minlength=self.n_layers)
        is_raised = (sizes == math.comb(self.n_nodes, self.order)) & (least < largest)
        offsets = np.where(is_raised, least - (largest - least) / 10, 0).clip(0)
        return replace(self, weights=self.weights - offsets[self.layers])

    def capped(self) -> Relation:
        """With no weight above a few times its layer's median, or what the degrees predict.

        A heavy edge raises its own prediction through the degrees, so the caps rise from below.
        """
        medians = np.asarray(median(self.weights, self.layers, np.arange(self.n_layers)))
        usual = medians[self.layers]
        for _ in range(_CAPPINGS):
            capped = replace(self, weights=np.minimum(self.weights, _HEAVIEST * usual))
            totals = self.order * capped.totals[self.layers]
            shares = math.prod(capped.degrees[m, self.layers] / totals for m in self.members)
            usual = np.maximum(math.factorial(self.order - 1) * totals * shares, usual)
        return capped

    def _dispersions(self) -> Floats:
        """For each layer, the variance of the weights over their mean, given the degrees."""
        totals = np.where(self.totals > 0, self.totals, 1)
        squares = np.bincount(self.layers, self.weights**2, self.n_layers)
        shares = self.degrees.power(2).sum(axis=0) / (self.order * totals) ** 2
        explained = math.factorial(self.order) * totals**2 * shares**self.order
        dispersions: Floats = np.maximum(squares - explained, _LEAST_DISPERSION * squares) / totals
        return dispersions

    def as_counts(self) -> Relation:
        """With the weights in the unit in which they vary as independent Poisson counts would.

        So their own unit does not matter, and layers that repeat each other's edges count for less.
        Sparse independent layers of zeros and ones stay as they are.
        """
        largest = np.zeros(self.n_layers)
        np.maximum.at(largest, self.layers, self.weights)
        plain = replace(self, weights=self.weights / largest[self.layers])
        weights = plain.weights / plain._dispersions()[self.layers]
        if self.n_layers > 1:
            edges, layers = np.column_stack(self.members), np.zeros_like(self.layers)
            weights /= max(*Relation.of(edges, layers, weights, self.n_nodes, 1)._dispersions(), 1)
        return replace(self, weights=weights)


def windows(edges: Numbers, order: int, random: np.random.Generator) -> Numbers:
    """Each run of ``order`` nodes round a random cycle of each edge: as many as it has nodes."""
    cycles = random.permuted(edges, axis=1)
    return np.column_stack([np.roll(cycles, shift, axis=1).ravel() for shift in range(order)])


def node_degrees(relations: Sequence[Relation]) -> Floats:
    """The weight of each node's edges."""
    degrees: Floats = np.sum([relation.degrees.sum(axis=1) for relation in relations], axis=0)
    return degrees


def without_isolated(relations: Sequence[Relation]) -> tuple[list[Relation], NDArray[np.bool_]]:
    """The network of the nodes that have an edge, and which those are."""
    linked = node_degrees(relations) > 0
    if linked.all():
        return list(relations), linked
    numbers, count = np.cumsum(linked) - 1, int(linked.sum())
    kept = [replace(r, members=[numbers[m] for m in r.members], n_nodes=count) for r in relations]
    return kept, linked
