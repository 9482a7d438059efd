"""Communities of the nodes of a hypergraph."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, permutations
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, SparseTensor, is_sparse, unlabelled
from invariantc.arrays.modes import Modes
from invariantc.errors import DataError
from invariantc.models.network.base import NetworkModel
from invariantc.models.network.relations import Numbers, Relation, windows
from invariantc.models.real_data import check_not_complex, is_missing
from invariantc.models.state import Stored
from invariantc.models.validation import checked_rank
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS

Hyperedges = Iterable[Iterable[Hashable]]

_LARGEST_ORDER = 4  # of an edge kept whole; k communities have k to this power affinities
_MOST_AFFINITIES = 10**6  # in the table that each sweep makes; beyond it the order is lowered
_FORM = (
    "Give a list with a tuple of node names for each hyperedge, as [('a', 'b'), ('a', 'c', 'd')]."
)


class HypergraphCommunities(NetworkModel):
    """Communities in a degree-corrected block model of hyperedges of mixed sizes.

    Communities may attract or repel, or show only in triples and not in pairs. Several spectral
    starts, with and without regularised HOOI, cover those cases. The likelihood picks among them,
    and refines the labels.

    Parameters
    ----------
    n_clusters
        ``"auto"`` takes the clearest of the levels, up to 20, that the evidence supports.
    sweeps
        The most Gibbs sweeps in a chain of the refinement.
    random_state
        Seeds the starts and the sweeps.

    Attributes
    ----------
    nodes_ : list
        The names, sorted if they can be, and else as they first appear.
    labels_ : array
        The community of each of ``nodes_``, or −1 if it shares no hyperedge with another node.
    levels_ : dict
        By their number of communities, the labels of each level that ``"auto"`` found.
    memberships_ : array of shape (nodes, n_clusters_)
        The probability of each community.
    embedding_ : array of shape (nodes, n_clusters_)
        The spectral coordinates of the best start.
    n_clusters_ : int

    Examples
    --------
    >>> from itertools import combinations
    >>> edges = [*combinations("abcde", 3), *combinations("vwxyz", 3), ("a", "z"), ("q",)]
    >>> model = HypergraphCommunities(2).fit(edges)
    >>> "".join(model.nodes_), model.labels_.tolist()
    ('abcdeqvwxyz', [0, 0, 0, 0, 0, -1, 1, 1, 1, 1, 1])
    """

    _takes_tensors = False
    _table_layout = "hyperedges"
    _stored = Stored("nodes_", is_labels=True, restore=np.ndarray.tolist), "_largest_order"

    def fit(self, X: Hyperedges, y: object = None) -> Self:
        """Fit to hyperedges, which are sets: a node repeated in one counts once. ``y`` is ignored.

        A hyperedge that is repeated counts each time.
        """
        count, context = checked_rank(self.n_clusters, "n_clusters"), self._fit_context()
        edges = _listed(X)
        nodes, order = _names(edges), _LARGEST_ORDER
        while order > 2 and (count or MOST_CLUSTERS) ** order > _MOST_AFFINITIES:
            order -= 1
        found = self._fit_nodes(_relations(edges, nodes, order, context.random), context)
        self.nodes_, self._largest_order, self.programs_ = nodes, order, context.programs
        if diagnostic := self._diagnostic(found):
            self._warn(diagnostic)
        return self

    def score(self, X: Hyperedges, y: object = None) -> float:
        """The log-likelihood a hyperedge that the communities add to the degrees alone.

        On held-out hyperedges it chooses ``n_clusters``. Nodes that are new are left out.
        """
        check_is_fitted(self)
        known = set(self.nodes_)
        edges = _listed(X)
        known.intersection_update(_names(edges))
        edges = [tuple(node for node in edge if node in known) for edge in edges]
        return self._score(_relations(edges, self.nodes_, self._largest_order, Context().random))

    def _adjacency(self, X: Hyperedges) -> SparseTensor:
        """How many hyperedges each two nodes of the fit share."""
        numbers = {name: number for number, name in enumerate(self.nodes_)}
        edges = [{numbers[node] for node in edge if node in numbers} for edge in _listed(X)]
        pairs = Counter(chain.from_iterable(permutations(edge, 2) for edge in edges))
        indices = np.array(list(pairs), np.intp).reshape(-1, 2)
        return SparseTensor(indices, np.array(list(pairs.values()), float), (len(numbers),) * 2)

    def _unstacked(self, X: Any, y: Any) -> Any:
        return X

    def _modes_in(self, X: Any, y: Any) -> Modes:
        """A table of hyperedges has no mode of nodes."""
        return ()

    def _table_axes(self, y: Any) -> tuple[int, ...]:
        """A hyperedge is a set, so the order of the columns means nothing."""
        return ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _axis_labels(self, axis: int) -> tuple[str, Any]:
        return "node", self.nodes_


def _listed(given: Any) -> list[tuple[Hashable, ...]]:
    given = unlabelled(given, "X")
    if is_sparse(given) or isinstance(given, Mapping) or getattr(given, "ndim", 1) > 2:
        kind = "sparse array" if is_sparse(given) else type(given).__name__
        raise DataError(f"X is a {kind} that does not list hyperedges. {_FORM}")
    if hasattr(given, "__array__"):
        check_not_complex(array := np.asarray(given), "X")
        given = array.tolist()
    try:
        rows = list(given)
        if text := next((row for row in rows if isinstance(row, str | bytes)), None):
            raise DataError(f"the hyperedge {text!r} is a single string. {_FORM}")
        return list(map(tuple, rows))
    except TypeError as error:
        raise DataError(f"X must be a collection of collections: {error}. {_FORM}") from error


def _names(edges: Sequence[Sequence[Hashable]]) -> list[Any]:
    try:
        names: list[Any] = list(dict.fromkeys(chain.from_iterable(edges)))
    except TypeError as error:
        raise DataError(f"a node's name must be hashable: {error}. {_FORM}") from error
    if any(map(is_missing, names)):
        raise DataError(f"a node is NaN or None. Hyperedges need no padding to one size. {_FORM}")
    with suppress(TypeError):
        names = sorted(names)
    return names


def _relations(
    edges: Sequence[Sequence[Hashable]], nodes: list[Any], most: int, random: np.random.Generator
) -> list[Relation]:
    """One for each size up to ``most``, and one for the larger hyperedges, cut to that size."""
    numbers = {name: number for number, name in enumerate(nodes)}
    by_size: dict[int, list[int]] = defaultdict(list)
    for edge in edges:
        members = {numbers[name] for name in edge}
        by_size[len(members)].extend(members)

    def relation_of(rows: Numbers, weights: Floats) -> Relation:
        return Relation.of(rows, np.zeros(len(rows), np.intp), weights, len(nodes), 1)

    relations, pieces, weights = [], [], []
    for size in sorted(by_size.keys() - {0, 1}):
        rows = np.reshape(by_size[size], (-1, size))
        relation = relation_of(rows, np.ones(len(rows)))
        if size <= most:
            relations.append(relation.as_counts())
        else:
            pieces.append(windows(np.column_stack(relation.members), most, random))
            weights.append(np.repeat(relation.weights, size))
    if pieces:
        cut = relation_of(np.concatenate(pieces), np.concatenate(weights)).as_counts()
        # A node is in that many pieces of a hyperedge, which is still one piece of evidence.
        relations.append(replace(cut, weights=cut.weights / most, is_cut=True))
    return relations
