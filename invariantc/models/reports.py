"""What an estimator tells of its fit, and what ``invariantc fit`` asks about its data."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, modes_of
from invariantc.arrays.modes import Coords, mode_title
from invariantc.models.explained import column_shares, component_shares
from invariantc.models.frames import labels_along
from invariantc.models.state import is_fitted
from invariantc.summaries.summary import Summary
from invariantc.summaries.tables import Positions, Table, frame_of
from invariantc.summaries.text import Share, first_members, format_shape, label_text

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[int, dict[str, Any]]
"""By axis of the data, named vectors or matrices that have a row for each position along it."""


class ReportMixin:
    """Defaults that suit a decomposition of one tensor, or a clustering of its first axis.

    They read only attributes that a saved file keeps, and do without those that it may lack.
    """

    _table_layout: str | None = None
    """The layout in which a table is read, unless the user gives one. See ``invariantc.load``."""
    _estimates_absent = False
    """Whether the absent entries of a sparse tensor are missing to it, and not zero."""
    _first_axis: str | None = None
    """What axis 0 is called, if the modes are numbered from axis 1: "sample" or "time"."""
    _data_shape: tuple[int, ...] | None = None
    _diagnostics: tuple[str, ...] = ()
    """The warnings of the last fit."""

    dims_: tuple[str, ...] | None
    coords_: Coords

    def summary(self) -> Summary:
        """What was fitted, what it explains in all and by component, its errors and warnings.

        It is text, which a notebook shows as tables.
        """
        check_is_fitted(self)
        dims, explained = getattr(self, "dims_", None), self._explained()
        ending = {True: ", converged", False: ", did NOT converge", None: ""}
        converged = ending[getattr(self, "converged_", None)]
        rows = {
            "model": type(self).__name__,
            "options": self._options(),
            "shape": format_shape(self._data_shape, dims),
            "modes": None if self._data_shape else list(dims or ()),
            "explained": None if explained is None else Share(explained),
            **self._summary_rows(),
            "iterations": f"{self.n_iter_}{converged}" if hasattr(self, "n_iter_") else None,
        }
        return Summary.of(None, rows, self._summary_tables(), self._diagnostics)

    def to_frame(self, table: str | None = None, *, X: Any = None) -> pd.DataFrame:
        """The fit as a pandas table, with a row for each position along each mode.

        Rows such as ``(weights)``, ``(core)`` and ``(mean)`` follow, with the rest of the fit.

        Parameters
        ----------
        table
            Only this mode, indexed by its labels; or such rows; or a table of the summary, such
            as ``"components"``.
        X
            Samples whose scores to include, for a model that does not keep those of its fit.
        """
        check_is_fitted(self)
        return frame_of(self._positions(X), self._summary_tables() if table else [], table)

    @property
    def _repr_html_(self) -> Any:
        """Until it is fitted, an estimator shows as scikit-learn's diagram."""
        return self.summary()._repr_html_ if is_fitted(self) else super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if is_fitted(self):
            return {"text/plain": repr(self), "text/html": self._repr_html_()}
        return super()._repr_mimebundle_(**options)  # type: ignore[misc]

    def _options(self) -> list[str]:
        """The parameters that are not at their defaults."""
        defaults = inspect.signature(type(self)).parameters
        given = {k: _setting(v) for k, v in self.get_params(deep=False).items()}  # type: ignore[attr-defined]
        return [
            f"{k}={text}"
            for k, text in given.items()
            if text not in (_setting(defaults[k].default), None)
        ]

    def _explained(self) -> float | None:
        """The part of the data's sum of squares."""
        error = getattr(self, "relative_error_", None)
        return None if error is None else 1 - error**2

    def _summary_rows(self) -> dict[str, Any]:
        """By title, the few values that describe a fit. ``None`` is not shown."""
        return {}

    def _component_columns(self) -> dict[str, Any]:
        """By title, a value for each component."""
        return {}

    def _summary_tables(self) -> list[Table]:
        clusters = [self._cluster_table(*each) for each in self._cluster_labels().items()]
        return [*numbered_table("components", self._component_columns()), *clusters]

    def _cluster_labels(self) -> dict[int, NDArray[Any]]:
        """By axis, the cluster of each position."""
        labels = getattr(self, "labels_", [])
        return dict(enumerate(labels if isinstance(labels, list) else [labels]))

    def _cluster_table(self, axis: int, clusters: NDArray[Any]) -> Table:
        name, labels = self._axis_labels(axis)
        numbers = np.unique(clusters).tolist()
        groups = [np.flatnonzero(clusters == number).tolist() for number in numbers]
        columns = {
            "cluster": ["none" if number < 0 else number for number in numbers],
            "size": list(map(len, groups)),
            "members": [first_members([_at(labels, k) for k in group]) for group in groups],
        }
        return Table(f"clusters of {name}", columns, is_titled=True)

    def _result_columns(self) -> Columns:
        """What the fit has for each position, besides its cluster."""
        return component_columns(getattr(self, "factors_", []))

    def _sample_columns(self, X: Any) -> dict[str, Any]:
        """What it makes of these samples, if it does not keep that of its own."""
        return {}

    def _other_parameters(self) -> list[Positions]:
        """The rest of what it takes to rebuild the fit."""
        found = []
        if isinstance(weights := getattr(self, "weights_", None), np.ndarray):
            found.append(Positions.of_entries("weights", weights, stem="component"))
        if (core := getattr(self, "core_", None)) is not None:
            found.append(Positions.of_entries("core", core))
        if (mean := getattr(self, "mean_", None)) is not None:
            found.append(self._sample_entries("mean", mean))
        return found

    def _inverse_link(self) -> str | None:
        """The expected value as a formula in the fit's multilinear part m, if it is not m."""
        return None

    def _positions(self, X: Any = None) -> list[Positions]:
        """The table of ``to_frame``, mode by mode."""
        columns: Columns = {k: {"cluster": each} for k, each in self._cluster_labels().items()}
        for axis, own in self._result_columns().items():
            columns[axis] = columns.get(axis, {}) | own
        parts = [Positions.of(*self._axis_labels(axis), columns[axis]) for axis in sorted(columns)]
        if X is not None and (scores := self._sample_columns(X)):
            parts.insert(0, Positions.of(*self._sample_axis(X), scores))
        parts += self._other_parameters()
        if link := self._inverse_link():
            parts.append(Positions.of("(inverse link)", [link], {"value": [np.nan]}))
        return parts

    def _sample_axis(self, X: Any) -> tuple[str, Any]:
        """The name and labels of the samples of new data, whose modes may be in any order."""
        modes, dims = modes_of(X), getattr(self, "dims_", None) or ()
        free = [mode for mode in modes if mode.name not in dims[1:]]
        if own := free if len(free) == 1 else modes:
            return own[0].name, own[0].labels
        return dims[0] if dims else self._first_axis or "sample", labels_along(X, 0)

    def _sample_entries(self, name: str, values: Any, stem: str = "") -> Positions:
        """An array in the shape of a sample or, with a ``stem``, several along axis 0."""
        order = np.ndim(values) - bool(stem)
        labels = [self._axis_labels(axis + 1)[1] for axis in range(order)]
        return Positions.of_entries(name, values, labels, stem)

    def _axis_labels(self, axis: int) -> tuple[str, Any]:
        """The name of an axis, and its labels or ``None``. Modes are numbered as in the plots."""
        if dims := getattr(self, "dims_", None):
            return dims[axis], self.coords_.get(dims[axis])
        columns = getattr(self, "feature_names_in_", getattr(self, "_column_labels", None))
        labels = {0: getattr(self, "_row_labels", None), 1: columns}.get(axis)
        if self._first_axis:
            return mode_title(None, axis - 1) if axis else self._first_axis, labels
        return mode_title(None, axis), labels

    def _shares(self, shares: Iterable[float]) -> tuple[str, list[Share]]:
        """Parts of the fit as parts of the data, if it is known what the fit explains of those."""
        whole = self._explained()
        is_known = whole is not None and whole > 0
        scale = whole if whole and is_known else 1
        return "explained" if is_known else "share of fit", [Share(s * scale) for s in shares]

    def _outer_product_columns(self, factors: Sequence[Floats]) -> dict[str, Any]:
        """What each explains, and what of that no other could. The factors carry the weights."""
        own, unique = component_shares(factors)
        title, shares = self._shares(own)
        return {title: shares, "unique": self._shares(unique)[1] if len(own) > 1 else None}

    def _subspace_tables(self, shares: Mapping[int, Iterable[float] | None]) -> list[Table]:
        """A row for each column of the factor of each axis, from its share of the fit."""
        records = []
        for axis, own in shares.items():
            title, parts = self._shares([] if own is None else own)
            name = self._axis_labels(axis)[0]
            records += [{"mode": name, "component": k, title: part} for k, part in enumerate(parts)]
        return [Table.of_records("components", records)] * bool(records)

    def _tucker_tables(self, core: Floats, factors: Sequence[Floats | None]) -> list[Table]:
        return self._subspace_tables(dict(enumerate(column_shares(core, factors))))

    def _by_mode(self, name: str, columns: Mapping[int, Any]) -> list[Table]:
        """A table with a row for each component, and a column for each of these axes."""
        titled = [(self._axis_labels(axis)[0], values) for axis, values in columns.items()]
        return numbered_table(name, titled, is_titled=True)

    def _peak_tables(self, factors: Iterable[Floats], first_axis: int = 0) -> list[Table]:
        """The label of each component's largest entry, in the modes that have labels."""
        peaks = {
            axis: [label_text(labels[at]) for at in np.abs(factor).argmax(axis=0)]
            for axis, factor in enumerate(factors, first_axis)
            if (labels := self._axis_labels(axis)[1]) is not None
        }
        return self._by_mode("largest loadings", peaks)


def _at(labels: Any, position: int) -> Any:
    return position if labels is None else labels[position]


def _setting(value: Any) -> str | None:
    """A parameter as a saved file has it: a list as a tuple, and no random generator."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        members = list(map(_setting, value))
        is_flat = not any(each is None or each.startswith(("(", "given")) for each in members)
        return f"({', '.join(map(str, members))})" if is_flat else "given"
    return str(value) if isinstance(value, str | int | float | None) else "given"


def numbered_table(
    name: str, columns: Mapping[str, Any] | Sequence[tuple[str, Any]], is_titled: bool = False
) -> list[Table]:
    """One with a row for each component, if there is any column."""
    if not (given := Table(name, columns).columns):
        return []
    return [Table(name, [("component", range(len(given[0][1]))), *given], is_titled)]


def component_columns(factors: Iterable[Any], first_axis: int = 0) -> Columns:
    """A factor matrix for each axis from ``first_axis`` on."""
    return {axis: {"component": factor} for axis, factor in enumerate(factors, first_axis)}
