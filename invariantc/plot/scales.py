"""What lies along an axis of a figure, and which way of drawing suits it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

KINDS = "line", "bars", "points", "heatmap", "stacked"

MOST_COLORS = 8  # that Okabe and Ito found for colour-blind readers
_MOST_BARS = 180  # in a wide panel, at over two points each
_MOST_BAR_GROUPS = 70  # whose upright labels fit along a wide panel
_SMOOTH = 0.7  # the correlation of neighbours at which each explains half of the next
_MOST_ROUGH_STEPS = 150  # of lines that are not smooth; longer ones hide each other
_FEWEST_FOR_A_CURVE = 7  # positions; fewer look smooth by chance too often

_UNITS = {
    "days": np.timedelta64(1, "D"),
    "h": np.timedelta64(1, "h"),
    "min": np.timedelta64(1, "m"),
    "s": np.timedelta64(1, "s"),
    "ms": np.timedelta64(1, "ms"),
}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?")
_NUMERAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_PACKED_DATE = re.compile(r"((?:1[6-9]|2[01])\d\d)(\d\d)(\d\d)?(\.0)?")


@dataclass(frozen=True, eq=False)
class Scale:
    """The positions along one axis: those of a mode, or the components.

    Attributes
    ----------
    role
        What the caller knows the positions to be. Samples may be in any order.
    groups
        The cluster of each position, if they are sorted by that.
    """

    name: str
    size: int
    labels: NDArray[Any] | None = None
    role: Literal["time", "samples", "categories", ""] = ""
    groups: NDArray[Any] | None = None

    @property
    def names(self) -> NDArray[Any]:
        """The labels, or else the positions."""
        return np.arange(self.size) if self.labels is None else self.labels

    @property
    def title(self) -> str:
        """The name, with the unit in which coordinates that are durations are given."""
        if self.coordinates is None or self.names.dtype.kind != "m":
            return self.name
        return f"{self.name} ({_unit(self.names)})"

    @cached_property
    def coordinates(self) -> NDArray[Any] | None:
        """The labels as numbers or dates, if they are such and either rise or fall.

        Examples
        --------
        >>> Scale("month", 2, np.array([199912, 200001])).coordinates
        array(['1999-12-01', '2000-01-01'], dtype='datetime64[D]')
        >>> Scale("subject", 3, np.array([7, 2, 9])).coordinates is None
        True
        """
        if self.labels is None or self.role == "categories" or self.size < 2:
            return None
        values = _quantities(self.labels)
        if values.dtype.kind not in "iufM" or not np.isfinite(values).all():
            return None
        is_monotonic = (values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all()
        return values if is_monotonic else None

    @property
    def places(self) -> NDArray[Any]:
        """The coordinates, or else the positions."""
        return np.arange(self.size) if self.coordinates is None else self.coordinates

    @property
    def is_numbered(self) -> bool:
        """Whether its labels, if any, only count the positions from 0 or 1."""
        if self.labels is None or (values := self.coordinates) is None:
            return self.labels is None
        return values.dtype.kind in "iu" and any(
            np.array_equal(values, np.arange(self.size) + first) for first in (0, 1)
        )

    @property
    def is_named(self) -> bool:
        """Whether its positions have labels that are no coordinates."""
        return self.labels is not None and self.coordinates is None

    def as_categories(self) -> Scale:
        """With the positions evenly spaced, whatever their labels are."""
        return replace(self, role="categories")

    def taken(self, rows: Any) -> Scale:
        """These positions, as categories."""
        labels = self.names[rows]
        return Scale(self.name, len(labels), labels, "categories")

    def sorted_by(self, rows: Any, groups: NDArray[Any], what: str) -> Scale:
        """These positions, which are in the order of their ``groups``."""
        return replace(self.taken(rows), name=f"{self.name}, by {what}", groups=groups[rows])


def _unit(durations: NDArray[Any]) -> Any:
    """The largest of which the longest has a few."""
    longest = np.abs(durations.astype("m8[us]")).max()
    return next((k for k, unit in _UNITS.items() if longest >= 3 * unit), "ms")


def _quantities(labels: NDArray[Any]) -> NDArray[Any]:
    """A file's header has numbers and dates as text, and a date may be written as 199912."""
    if labels.dtype.kind == "m":
        return np.asarray(labels.astype("m8[us]") / _UNITS[_unit(labels)])
    if labels.dtype.kind not in "Uiuf":
        return labels
    texts = labels.astype(str).tolist()
    with suppress(ValueError):
        if all(map(_PACKED_DATE.fullmatch, texts)):
            digits = [text.removesuffix(".0") for text in texts]
            return np.array([f"{t[:4]}-{t[4:6]}-{t[6:] or '01'}" for t in digits], "M8[D]")
        if all(map(_ISO_DATE.fullmatch, texts)):
            return np.array(texts, "M8[ms]")
    if labels.dtype.kind == "U" and all(map(_NUMERAL.fullmatch, texts)):
        return labels.astype(float if "." in "".join(texts) else np.int64)
    return labels


@dataclass(frozen=True, eq=False)
class Panel:
    """A matrix with a row for each position ``along`` a mode, and a column for each component.

    Attributes
    ----------
    errors
        Half the width of an interval about each entry.
    kind
        One of ``KINDS``, or ``None`` for the one that suits.
    """

    matrix: NDArray[Any]
    along: Scale
    columns: Scale
    title: str = ""
    quantity: str = "loading"
    errors: NDArray[Any] | None = None
    kind: str | None = None

    def with_columns(self, picks: list[int]) -> Panel:
        """With only these components."""
        errors = None if self.errors is None else self.errors[:, picks]
        columns = self.columns.taken(picks)
        return replace(self, matrix=self.matrix[:, picks], columns=columns, errors=errors)

    @cached_property
    def chosen_kind(self) -> str:
        """A line along a continuum, bars or points for categories, a heatmap for many columns."""
        if self.kind:  # a trace that is alone has room for its scale
            return "line" if self.kind == "stacked" and self.columns.size == 1 else self.kind
        if self.columns.size > MOST_COLORS:
            return "heatmap"
        if is_continuum(self.along, self.matrix):
            is_long = self.along.size > _MOST_ROUGH_STEPS and self.columns.size > 1
            is_tangled = is_long and _correlation_of_neighbours(self.matrix) < _SMOOTH
            return "stacked" if is_tangled and self.errors is None else "line"
        is_few = self.matrix.size <= _MOST_BARS and self.along.size <= _MOST_BAR_GROUPS
        return "bars" if is_few else "points"


class Outlook(NamedTuple):
    """One entry of a series. ``observed`` runs through the past, and perhaps on from there."""

    observed: NDArray[Any]
    forecast: NDArray[Any]
    lower: NDArray[Any]
    upper: NDArray[Any]


def is_continuum(scale: Scale, matrix: NDArray[Any]) -> bool:
    """Whether a line between neighbours means anything.

    It does along times and measured coordinates. Whole numbers may only name the samples, and a
    mode without labels may be anything, so there the columns have to be smooth curves. Along
    samples the slopes must be correlated too, or those that are sorted by class would pass.
    """
    if scale.role == "categories" or scale.size < 2:
        return False
    if scale.role == "time" or scale.is_named:
        return scale.role == "time"
    is_whole = scale.places.dtype.kind in "iu"
    if not scale.is_numbered and not (is_whole and scale.role == "samples"):
        return True
    if scale.size < _FEWEST_FOR_A_CURVE or _correlation_of_neighbours(matrix) < _SMOOTH:
        return False
    return scale.role != "samples" or _correlation_of_neighbours(np.diff(matrix, axis=0)) > 0


def _correlation_of_neighbours(matrix: NDArray[Any]) -> float:
    """From von Neumann's ratio, pooled over the columns."""
    values = np.nan_to_num(matrix)
    values = values / (np.abs(values).max() or 1)
    total = np.square(values - values.mean(axis=0)).sum()
    return float(1 - np.square(np.diff(values, axis=0)).sum() / (2 * total)) if total else 0.0
