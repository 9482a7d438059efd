"""What an estimator tells ``invariantc fit``: how to read its data, and what to show of a fit."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from invariantc.arrays.modes import Coords, mode_title

Columns = dict[int, dict[str, NDArray[Any]]]
"""By axis of the data, named vectors or matrices that have a row for each position along it."""


class ReportMixin:
    """Defaults that suit a decomposition of one tensor, or a clustering of its first axis."""

    dims_: tuple[str, ...] | None
    coords_: Coords

    _table_layout: str | None = None
    """The layout in which a table is read, unless the user gives one. See ``invariantc.load``."""
    _estimates_absent = False
    """Whether the absent entries of a sparse tensor are missing to it, and not zero."""
    _first_axis: str | None = None
    """What axis 0 is called, if the modes are numbered from axis 1: "sample" or "time"."""

    def _summary_rows(self) -> dict[str, Any]:
        """By title, the few values that describe a fit. ``None`` is not shown."""
        return {}

    def _cluster_labels(self) -> dict[int, NDArray[Any]]:
        """By axis, the cluster of each position."""
        labels = getattr(self, "labels_", [])
        return dict(enumerate(labels if isinstance(labels, list) else [labels]))

    def _result_columns(self, X: Any) -> Columns:
        """The table of results of the fit to ``X``, if it has no clusters."""
        return component_columns(getattr(self, "factors_", []))

    def _axis_labels(self, axis: int) -> tuple[str, Any]:
        """The name of an axis, and its labels or ``None``. Modes are numbered as in the plots."""
        if self.dims_ is None and self._first_axis:
            return mode_title(None, axis - 1) if axis else self._first_axis, None
        return (name := mode_title(self.dims_, axis)), self.coords_.get(name)


def component_columns(factors: Iterable[Any], first_axis: int = 0) -> Columns:
    """A factor matrix for each axis from ``first_axis`` on."""
    return {axis: {"component": factor} for axis, factor in enumerate(factors, first_axis)}
