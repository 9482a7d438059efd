"""Figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc.models.figures.base import FactorFigures

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure


class CommunityFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """The nodes' spectral coordinates and memberships, with the nodes sorted by community."""
        check_is_fitted(self)
        order = np.lexsort([-self.memberships_.max(axis=1), self.labels_])
        order = order[self.labels_[order] >= 0]
        titles = ["coordinates of the sorted nodes", "their chance of each community"]
        return self._figure([self.embedding_, self.memberships_], [0, 0], titles, rows=[order] * 2)


class BlockFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """For each mode, the fitted mean of each slice over the clusters of the next mode."""
        check_is_fitted(self)
        order, panels, titles = len(self.labels_), [], []
        for mode, labels in enumerate(self.labels_):
            other = (mode + 1) % order
            shares = [np.bincount(each)[:, None] / len(each) for each in self.labels_]
            shares[mode], shares[other] = (np.eye(len(shares[k])) for k in (mode, other))
            panels.append(self._profiles(shares, mode)[labels])
            own, by = (self._mode_name(each, first=0) for each in (mode, other))
            titles.append(f"{own}, sorted, by cluster of {by}")
        rows = [np.argsort(labels, kind="stable") for labels in self.labels_]
        return self._figure(panels, titles=titles, rows=rows)
