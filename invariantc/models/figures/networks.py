"""The figures of communities and of block models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from invariantc import plot
from invariantc.arrays import as_source, modes_of
from invariantc.errors import InvariantError, ShapeError
from invariantc.models.figures.base import FactorFigures
from invariantc.models.figures.scales import (
    mode_pair,
    position,
    scale_of,
    scales_of,
)
from invariantc.plot.scales import Panel, Scale

if TYPE_CHECKING:
    from invariantc.plot import Figure

_MOST_CELLS_A_SIDE = 1000  # about the pixels of the figure; more nodes than that share cells


class CommunityFigures(FactorFigures):
    """The nodes are sorted by community, the firmest members first, without the isolated ones."""

    def _sorted_nodes(self: Any) -> tuple[NDArray[np.intp], Scale]:
        order = np.lexsort([-self.memberships_.max(axis=1), self.labels_])
        order = order[self.labels_[order] >= 0]
        nodes = replace(scale_of(self, 0, len(self.labels_)), name="node")
        return order, nodes.sorted_by(order, self.labels_, "community")

    def _panels(self: Any) -> list[Panel]:
        """The spectral coordinates, and the chance of each community."""
        order, nodes = self._sorted_nodes()
        coordinates, chances = self.embedding_[order], self.memberships_[order]
        directions = Scale("direction", coordinates.shape[1])
        communities = Scale("community", chances.shape[1])
        return [
            Panel(coordinates, nodes, directions, "embedding", "coordinate", kind="heatmap"),
            Panel(chances, nodes, communities, "memberships", "probability", kind="heatmap"),
        ]

    def plot_matrix(self: Any, X: Any, *, layer: Any = None, ax: Any = None) -> Figure:
        """The weight between each two nodes of ``X``, sorted by community.

        Layers are added up, unless ``layer`` has the label or position of one. In a hypergraph the
        weight is the number of shared hyperedges. Over 1,000 nodes are pooled.
        """
        check_is_fitted(self)
        links, size = self._adjacency(X), len(self.labels_)
        if links.shape[:2] != (size, size) or len(links.shape) > 3:
            raise ShapeError(f"the fit had {size} nodes, but X has the shape {links.shape}.")
        order, nodes = self._sorted_nodes()
        cells, side = np.full(size, -1), min(len(order), _MOST_CELLS_A_SIDE)
        cells[order] = np.arange(len(order)) * side // len(order)
        ends = cells[links.indices[:, :2]]
        is_kept = (ends >= 0).all(axis=1)
        if layer is not None:
            if len(links.shape) < 3:
                raise InvariantError(f"X has no layers, so layer must be None; got {layer!r}.")
            is_kept &= links.indices[:, 2] == position(layer, _layers(self, X, links), "layer")
        sums = np.bincount(ends[is_kept] @ [side, 1], links.values[is_kept], side * side)
        if side < len(order):
            firsts = np.searchsorted(cells[order], np.arange(side))
            nodes = Scale(nodes.name, side, None, "categories", nodes.groups[firsts])
        return plot.matrix_figure(sums.reshape(side, side), nodes, nodes, "weight", True, ax)


def _layers(model: Any, X: Any, links: Any) -> Scale:
    fitted, modes = model.dims_ or (), modes_of(model._unstacked(X, None))
    own = [mode for mode in modes if mode.name not in fitted[:2]]
    return Scale("layer", links.shape[2], own[-1].labels if own else None)


class BlockFigures(FactorFigures):
    """Each mode is sorted by cluster."""

    def _sorted_mode(self: Any, mode: int) -> tuple[NDArray[np.intp], Scale]:
        labels = self.labels_[mode]
        order = np.argsort(labels, kind="stable")
        return order, scale_of(self, mode, len(labels)).sorted_by(order, labels, "cluster")

    def _panels(self: Any) -> list[Panel]:
        """For each mode, the fitted mean of each slice over the clusters of the next mode."""
        panels = []
        for mode, labels in enumerate(self.labels_):
            other = (mode + 1) % len(self.labels_)
            shares = [np.bincount(each)[:, None] / len(each) for each in self.labels_]
            shares[mode], shares[other] = (np.eye(len(shares[k])) for k in (mode, other))
            order, along = self._sorted_mode(mode)
            means = self._profiles(shares, mode)[labels[order]]
            clusters = Scale(f"cluster of {self._axis_labels(other)[0]}", means.shape[1])
            panels.append(Panel(means, along, clusters, quantity="mean", kind="heatmap"))
        return panels

    def plot_matrix(
        self: Any, X: Any, *, modes: Sequence[int | str] = (0, 1), ax: Any = None
    ) -> Figure:
        """The fit's tensor over two ``modes``, sorted by cluster and averaged over the rest."""
        check_is_fitted(self)
        shape, data = tuple(map(len, self.labels_)), as_source(self._new_data(X), "X").to_array()
        if data.shape != shape:
            raise ShapeError(f"the fit had the shape {shape}, but X has {data.shape}.")
        pair = mode_pair(modes, scales_of(self, shape, 0))
        (down, rows), (across, columns) = map(self._sorted_mode, pair)
        means = np.moveaxis(data, pair, (0, 1)).mean(axis=tuple(range(2, data.ndim)))
        return plot.matrix_figure(means[np.ix_(down, across)], rows, columns, "mean", False, ax)
