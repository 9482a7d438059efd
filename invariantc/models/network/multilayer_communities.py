"""Communities of the nodes of a multilayer network, and clusters of its layers."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import (
    Floats,
    SparseTensor,
    in_memory,
    is_frame,
    is_sparse,
    modes_of,
    unlabelled,
)
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import DataError, LimitError, ShapeError
from invariantc.models.base import RandomState
from invariantc.models.frames import check_order, labels_along
from invariantc.models.named_data import positions, rearranged
from invariantc.models.network.base import NO_COMMUNITY, NetworkModel
from invariantc.models.network.communities import DECISIVE
from invariantc.models.network.degree_corrected import BlockCounts, LayerActivity
from invariantc.models.network.relations import Relation
from invariantc.models.real_data import real_array
from invariantc.models.state import optional
from invariantc.models.validation import checked_rank
from invariantc.solvers.clustering.k_means import (
    Labels,
    are_separated,
    auto_k_means,
    k_means,
    renumbered,
    without_empty_clusters,
)

_BYTES_PER_NODE = 64  # at the least: a few numbers for each, with or without edges
_LAYER_RESTARTS = 10  # of k-means; layers are few, so runs are cheap


class MultilayerCommunities(NetworkModel):
    """Communities that the layers of a network share, though each may link them in its own way.

    So layers may disagree, and even cancel when they are added up. Several spectral starts, with
    and without regularised HOOI, cover those cases. The likelihood of a degree-corrected block
    model picks among them, and refines the labels.

    Parameters
    ----------
    n_clusters
        The number of communities. Where layers split the nodes differently, a community is a
        group that no layer splits. ``"auto"`` takes the clearest of the levels, up to 20, that the
        evidence supports.
    n_layer_clusters
        The number of clusters of layers, or ``"auto"``. Layers are alike if they divide their edges
        alike among the communities. Their density counts only where that leaves a choice.
    sweeps
        The most Gibbs sweeps in a chain of the refinement.
    random_state
        Seeds the starts and the sweeps.

    Attributes
    ----------
    labels_, layer_labels_ : array
        The cluster of each node, and of each layer, or −1 if it has no edge.
    levels_ : dict
        By their number of communities, the labels of each level that ``"auto"`` found.
    memberships_ : array of shape (nodes, n_clusters_)
        The probability of each community.
    embedding_ : array of shape (nodes, n_clusters_)
        The spectral coordinates of the best start.
    n_clusters_, n_layer_clusters_ : int

    Examples
    --------
    >>> together = np.kron(np.eye(2), np.ones((5, 5)))
    >>> X = np.dstack([together, 1 - together, together, 1 - together])
    >>> model = MultilayerCommunities(2, n_layer_clusters=2).fit(X)
    >>> model.labels_.tolist(), model.layer_labels_.tolist()
    ([0, 0, 0, 0, 0, 1, 1, 1, 1, 1], [0, 1, 0, 1])
    """

    _free_mode = 2
    _table_layout = "edges"
    _stored = (
        *NetworkModel._stored,
        *("n_layer_clusters_", "layer_labels_", "_is_capped"),
        *optional("n_features_in_"),
    )

    def __init__(
        self,
        n_clusters: int | str = "auto",
        n_layer_clusters: int | str = 1,
        *,
        sweeps: int = 40,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(n_clusters, sweeps=sweeps, random_state=random_state)
        self.n_layer_clusters = n_layer_clusters

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit to weights by node, node and layer, dense or sparse. ``y`` is ignored.

        Sparse matrices may also come as a list of the layers. Directions and loops are dropped.
        Negative weights are edges of another kind.
        """
        count = checked_rank(self.n_layer_clusters, "n_layer_clusters")
        context, (given, n_layers) = self._fit_context(), _relation(X)
        used = given.totals.reshape(-1, n_layers).any(axis=0)
        if count and count > used.sum() > 0:
            raise ShapeError(
                f"n_layer_clusters={count} is more than the {used.sum()} layers that have an edge. "
                "Ask for fewer clusters."
            )
        relation, self._is_capped = given.as_counts(), False
        found = self._fit_nodes([relation] if used.any() else [], context)
        # A few heavy edges can drown the rest. Caps are a second try, as they also blunt contrasts.
        is_unclear = self.n_clusters != 1 and found.chosen.gain <= DECISIVE
        if is_unclear and ((capped := given.capped()).weights < given.weights).any():
            relation, self._is_capped = capped.as_counts(), True
            found = self._fit_nodes([relation], context)
        # A row for each layer, and a column for each sign and pair of communities.
        counts = BlockCounts.of(relation, *self._classes()).counts.reshape(-1, n_layers).T[used]
        noise = LayerActivity([relation]).dispersion(*self._classes())
        counts = counts[:, counts.any(axis=0)]
        labels, is_clear = _layer_clusters(counts, count, noise, context.random)
        self.layer_labels_ = np.full(n_layers, NO_COMMUNITY)
        self.layer_labels_[used], self.n_layer_clusters_ = labels, int(labels.max()) + 1
        self.n_features_in_, self.programs_ = given.n_nodes, context.programs
        if diagnostic := self._diagnostic(found):
            self._warn(diagnostic)
        elif not is_clear:
            self._warn(
                "two clusters of layers differ no more than noise would make them, so the split "
                "between them may be arbitrary. Lower n_layer_clusters, or raise n_clusters."
            )
        return self

    def score(self, X: Any, y: object = None) -> float:
        """The log-likelihood an edge that the communities add to the degrees alone.

        On held-out layers or edges of the same nodes it chooses ``n_clusters``.
        """
        check_is_fitted(self)
        relation = _relation(X)[0]
        if relation.n_nodes != len(self.labels_):
            raise ShapeError(
                f"X has {relation.n_nodes} nodes, but the fit had {len(self.labels_)}."
            )
        if not relation.totals.any():
            return self._score([])
        return self._score([(relation.capped() if self._is_capped else relation).as_counts()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.pairwise = True
        return tags

    def _adjacency(self, X: Any) -> SparseTensor:
        """The weights by node and node, and by layer if there are several."""
        return _weights(self._new_data(X))

    def _summary_rows(self) -> dict[str, Any]:
        return super()._summary_rows() | {"clusters of layers": self.n_layer_clusters_}

    def _cluster_labels(self) -> dict[int, Labels]:
        layers = {2: self.layer_labels_} if len(self.layer_labels_) > 1 else {}
        return {0: self.labels_, **layers}


def _weights(given: Any) -> SparseTensor:
    """The tensor, with the nodes in one order along both of their modes."""
    modes, data = modes_of(given), unlabelled(given, "X")
    if isinstance(data, list | tuple) and any(map(is_sparse, data)):
        return _stacked(list(map(SparseTensor.of, data)))
    if is_frame(data):
        check_order(labels_along(data, 1), labels_along(data, 0), "the columns of X", "its rows")
    tensor = SparseTensor.of(real_array(in_memory(data, "X"), "X"))
    if modes[1:] and tensor.shape[0] == tensor.shape[1]:
        take = positions(modes[1], modes[0], f"{modes[0].name!r}, the other mode of nodes")
        return tensor if take is None else rearranged(tensor, range(len(modes)), {1: take})
    return tensor


def _stacked(layers: list[SparseTensor]) -> SparseTensor:
    shapes = list(dict.fromkeys(layer.shape for layer in layers))
    if shapes != [shapes[0][:1] * 2]:
        raise ShapeError(f"the layers must be square matrices of one size; they have {shapes}.")
    indices = [np.insert(layer.indices, 2, k, axis=1) for k, layer in enumerate(layers)]
    values = np.concatenate([layer.values for layer in layers])
    return SparseTensor(np.concatenate(indices), values, (*shapes[0], len(layers)))


def _relation(given: Any) -> tuple[Relation, int]:
    """The edges, and the number of layers. As many again follow them for any negative weights."""
    tensor = _weights(given)
    size, *rest = tensor.shape
    if len(rest) not in (1, 2) or rest[0] != size:
        raise ShapeError(
            f"X must be nodes × nodes × layers, but its shape is {tensor.shape}. If the layers "
            "come first, use numpy.moveaxis(X, 0, -1); for a list of matrices, numpy.dstack."
        )
    if (needed := _BYTES_PER_NODE * size) > (room := resolve_limit(None)):
        raise LimitError(
            f"X has {size:,} nodes, which would take {needed:.3g} bytes, and there is room for "
            f"{room:.3g}. Number the nodes that have edges from 0, without gaps."
        )
    if not (finite := np.isfinite(tensor.values)).all():
        where = tuple(tensor.indices[finite.argmin()].tolist())
        raise DataError(
            f"X has a missing or infinite entry at {where}. Give an absent edge the weight 0."
        )
    kept = (tensor.indices[:, 0] != tensor.indices[:, 1]) & (tensor.values != 0)
    places, values = tensor.indices[kept], tensor.values[kept]
    n_layers, negative = rest[1] if rest[1:] else 1, values < 0
    layers = (places[:, 2] if rest[1:] else 0) + n_layers * negative
    width = n_layers * (1 + bool(negative.any()))
    relation = Relation.of(places[:, :2], layers, np.abs(values) / 2, size, width)
    return relation.without_offsets(), n_layers


def _layer_clusters(
    counts: Floats, count: int | None, noise: float, random: np.random.Generator
) -> tuple[Labels, bool]:
    """Clusters of rows of Poisson counts, and whether they are clearly apart.

    Twice the root of a count has the variance ``noise``, and that of a share this over the total.
    """
    totals = counts.sum(axis=1)
    root_shares = 2 * np.sqrt(counts / totals[:, None])
    if count is None:
        return auto_k_means(root_shares, noise, random, totals), True
    labels = k_means(root_shares, count, random, _LAYER_RESTARTS, totals)
    if labels.max() + 1 == count and are_separated(root_shares, labels, noise, totals):
        return labels, True
    roots = 2 * np.sqrt(counts)
    labels = k_means(roots, count, random, _LAYER_RESTARTS)
    labels = renumbered(without_empty_clusters(labels, count, totals))
    return labels, are_separated(roots, labels, noise)
