"""What the two estimators of communities share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin

from invariantc.errors import DataError, InvariantError, LimitError, ShapeError, whole_number
from invariantc.models.base import ContractionEstimator, RandomState
from invariantc.models.figures.networks import CommunityFigures
from invariantc.models.network.communities import Communities, CommunitySearch
from invariantc.models.network.degree_corrected import BlockCounts
from invariantc.models.network.relations import Relation, without_isolated
from invariantc.models.reports import Columns
from invariantc.models.state import Declarations
from invariantc.models.validation import checked_rank
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS, Labels

NO_COMMUNITY = -1  # the label of a node or layer without an edge, as of noise in scikit-learn

_MOST_CELLS = 10**8  # of a table of affinities: 800 MB, of which a sweep holds several
_MOST_UNSETTLED = 0.05  # of the nodes; from there on two runs have a Rand index under about 0.9


class NetworkModel(ClusterMixin, CommunityFigures, ContractionEstimator):  # type: ignore[misc]
    """A degree-corrected block model, whose ``fit`` reads a network into relations."""

    _is_dense = False
    _stored: Declarations = "n_clusters_", "labels_", "memberships_", "embedding_"

    def __init__(
        self, n_clusters: int | str = "auto", *, sweeps: int = 40, random_state: RandomState = None
    ) -> None:
        self.n_clusters = n_clusters
        self.sweeps = sweeps
        self.random_state = random_state

    def _fit_nodes(self, relations: Sequence[Relation], context: Context) -> Communities:
        """Set the nodes' attributes."""
        count = checked_rank(self.n_clusters, "n_clusters")
        sweeps = whole_number(self.sweeps, "sweeps", 1, InvariantError)
        if not relations:
            raise DataError("the network has no edge between different nodes, so no communities.")
        relations, linked = without_isolated(relations)
        if count and count > linked.sum():
            raise ShapeError(
                f"n_clusters={count} is more than the {linked.sum()} nodes that have an edge. Ask "
                "for fewer clusters."
            )
        if count and max(count**r.order * r.n_layers for r in relations) > _MOST_CELLS:
            raise LimitError(
                f"n_clusters={count} needs more than {_MOST_CELLS:,} affinities, one for each pair "
                "of communities in each layer. Ask for fewer clusters, or merge layers."
            )
        found = CommunitySearch(relations, sweeps, context).find(count)

        def of_all_nodes(rows: NDArray[Any], unlinked: int = 0) -> NDArray[Any]:
            full = np.full((len(linked), *rows.shape[1:]), unlinked, rows.dtype)
            full[linked] = rows
            return full

        self.levels_ = {k: of_all_nodes(labels, NO_COMMUNITY) for k, labels in found.levels.items()}
        self.n_clusters_: int = found.chosen.count
        self.labels_ = self.levels_[self.n_clusters_].copy()
        self.memberships_ = of_all_nodes(found.chosen.partition.probabilities)
        self.embedding_ = of_all_nodes(found.chosen.embedding)
        return found

    def _diagnostic(self, found: Communities) -> str | None:
        """What is wrong with the communities, if anything."""
        if found.is_weak:
            return (
                f"the network has more structure than its degrees explain, but its "
                f"{self.n_clusters_} communities are weak, so their number and many labels are "
                "uncertain. See memberships_."
            )
        if self.n_clusters_ > 1 and found.chosen.gain <= 0:
            return (
                "the communities describe the network no better than its degrees alone, so many "
                "labels may be arbitrary. There may be none; or use fewer clusters, or more edges."
            )
        if self.n_clusters == "auto" and self.n_clusters_ == MOST_CLUSTERS:
            return f"'auto' stopped at {MOST_CLUSTERS} communities. Give n_clusters a number."
        if found.rival:
            return (
                f"the evidence hardly tells {self.n_clusters_} communities from {found.rival}, so "
                "their number can vary with random_state. Give n_clusters a number."
            )
        if found.is_too_fine:
            return (
                f"n_clusters={self.n_clusters_} may be too many: a community has no firm member, "
                "or two look like parts of one. Use fewer, or 'auto' for the clearest level."
            )
        if found.unsettled > _MOST_UNSETTLED:
            return (
                f"{found.unsettled:.0%} of the nodes are torn between communities, so their labels "
                "vary with random_state. See memberships_ for which they are."
            )
        return None

    def _classes(self) -> tuple[Labels, int]:
        """The labels with the nodes that had no edge as outsiders, and the number of classes."""
        return self.labels_ % (self.n_clusters_ + 1), self.n_clusters_ + 1

    def _score(self, relations: Sequence[Relation]) -> float:
        if not relations:
            raise DataError("the network has no edge between different nodes of the fit to score.")
        evidence = sum(BlockCounts.of(each, *self._classes()).evidence for each in relations)
        return evidence / float(sum(relation.weights.sum() for relation in relations))

    def _summary_rows(self) -> dict[str, Any]:
        return {"clusters": self.n_clusters_}

    def _result_columns(self) -> Columns:
        return {0: {"membership": self.memberships_}}
