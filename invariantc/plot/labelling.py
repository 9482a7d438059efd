"""Names along an axis and beside points: as many as there is room for."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from invariantc.plot.scales import Scale
from invariantc.plot.text import LITERAL, LONGEST_TITLE, shortened

_LARGEST_FONT, _SMALLEST_FONT = 8.3, 6  # points: that of other ticks, and the least in print
_LETTER = 0.66  # the mean width of a letter or digit, in font sizes
_LEADING = 1.15  # from one line of text to the next, in font sizes
_THINNED_SPACING = 18  # points between labels of which only some are shown
_POINT_FONT = 7.5  # points, for a name beside a marker


def _length(axes: Axes, along_x: bool) -> float:
    """In points."""
    return float((axes.bbox.width if along_x else axes.bbox.height) * 72 / axes.figure.dpi)


def all_fit(axes: Axes, scale: Scale, along_x: bool = True) -> bool:
    """Whether every position can have its label."""
    return _length(axes, along_x) / scale.size >= _SMALLEST_FONT * _LEADING


def label_room(scale: Scale) -> float:
    """The inches that its labels take across the axis, beyond those of a number."""
    if not scale.is_named or scale.groups is not None:
        return 0.0
    longest = max(len(shortened(name)) for name in scale.names)
    return max(longest - len("1000"), 0) * _LETTER * _SMALLEST_FONT / 72


def label_axis(axes: Axes, scale: Scale, along_x: bool = True, every: bool = False) -> None:
    """Name an axis and mark it: by coordinates, by labels, or by clusters if labels do not fit.

    With ``every``, positions without labels are marked one by one too.
    """
    axis = axes.xaxis if along_x else axes.yaxis
    if scale.groups is not None:
        starts = np.flatnonzero(np.r_[True, scale.groups[1:] != scale.groups[:-1]])
        for start in starts[1:]:
            (axes.axvline if along_x else axes.axhline)(start - 0.5, color="0.25", linewidth=0.5)
    if scale.groups is not None and not all_fit(axes, scale, along_x):
        middles = (starts + np.r_[starts[1:], scale.size] - 1) / 2
        shown = _spaced(middles * _length(axes, along_x) / scale.size)
        axis.set_ticks(middles[shown], list(map(str, scale.groups[starts][shown])), **LITERAL)
        axis.set_tick_params(length=0)
    elif scale.is_named or (every and scale.coordinates is None and all_fit(axes, scale, along_x)):
        _name_positions(axes, axis, scale, along_x)
    elif scale.places.dtype.kind == "M":
        most = max(7, int(_length(axes, along_x) / 45))
        locator = AutoDateLocator(minticks=3, maxticks=most)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        is_whole, steps = scale.places.dtype.kind in "iu", [1, 2, 5, 10]
        axis.set_major_locator(MaxNLocator("auto", steps=steps, integer=is_whole, min_n_ticks=1))
    axis.set_label_text(shortened(scale.title, LONGEST_TITLE), **LITERAL)


def _spaced(places: NDArray[Any]) -> list[int]:
    """Those of these rising places, in points, that leave room for two digits."""
    kept = [0]
    for number, place in enumerate(places):
        if place - places[kept[-1]] >= 2 * _LETTER * _LARGEST_FONT:
            kept.append(number)
    return kept


def _name_positions(axes: Axes, axis: Axis, scale: Scale, along_x: bool) -> None:
    room = _length(axes, along_x) / scale.size
    step = 1 if all_fit(axes, scale, along_x) else int(np.ceil(_THINNED_SPACING / room))
    texts, room = list(map(shortened, scale.names[::step])), room * step
    style: dict[str, Any] = {"size": min(_LARGEST_FONT, room / _LEADING)}
    level = room / (_LETTER * (max(map(len, texts)) + 0.3))  # the font at which they fit unturned
    if along_x and level >= _SMALLEST_FONT:
        style["size"] = min(_LARGEST_FONT, level)
    elif along_x:
        is_roomy = room > 2 * _LARGEST_FONT
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        style |= slanted if is_roomy else {"rotation": 90}
    axis.set_ticks(range(0, scale.size, step), texts, **style, **LITERAL)


def name_points(
    axes: Axes, points: NDArray[Any], names: NDArray[Any], rows: Iterable[int], urgent: int = 0
) -> None:
    """Write the names of these rows beside their points, where they cover nothing.

    The first ``urgent`` ones may cover markers, but no other name.
    """
    axes.autoscale_view()
    unit = 72 / axes.figure.dpi
    places = axes.transData.transform(points) * unit
    frame = Bbox(axes.bbox.get_points() * unit).padded(4)
    taken: list[Bbox] = []
    for rank, row in enumerate(rows):
        text = shortened(names[row])
        half = np.array([_LETTER * len(text), 1]) * _POINT_FONT / 2
        ways = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
        offsets = ways * (half + 4 / np.hypot(*ways.T)[:, None])
        free = [
            offset
            for offset, centre in zip(offsets, places[row] + offsets)
            if not Bbox([centre - half, centre + half]).count_overlaps(taken)
            and all(frame.contains(*corner) for corner in (centre - half, centre + half))
        ]
        hidden = [(np.abs(places - places[row] - each) < half + 1.5).all(1).sum() for each in free]
        if free and (min(hidden) == 0 or rank < urgent):
            offset = free[np.argmin(hidden)]
            taken.append(Bbox(places[row] + offset + np.array([-half, half])))
            style = {"size": _POINT_FONT, "color": "0.15", "ha": "center", "va": "center"}
            note = axes.annotate(text, tuple(points[row]), tuple(offset), "data", "offset points")
            note.set(in_layout=False, **style, **LITERAL)
