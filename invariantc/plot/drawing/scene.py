"""The geometry of a graph's picture, in pixels: discs, curves and the labels of open legs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from invariantc.errors import GraphError, LimitError
from invariantc.plot.drawing.layout import Floats, Links, Points, from_links, is_apart, place

MAX_DRAWN_VERTICES = 40  # a larger graph is slow to lay out, and too dense to read
MAX_DRAWN_SLOTS = 160  # that many vertices of order 4

RADIUS = 7.5  # of a vertex: room for two digits of 9 pixels' height
LETTER_WIDTH = 8  # a generous mean for the 13-pixel labels

_LINK = 56  # the usual length of an edge: nearly four discs
_STUB = 0.62  # the length of a loop or a leg, in links
_STRAND = 10  # between parallel edges
_LOOP_WIDTH = 20  # a little wider than a disc
_CLEARANCE = RADIUS + 6  # from a node's centre to any edge that passes it
_LONGEST_TAG = 10  # characters; a longer label of a leg would outgrow the graph
_PADDING = 4  # around the picture, so that strokes are not clipped
_GUTTER = 16  # between components: about one disc
_PAGE_WIDTH = 640  # from which components wrap, so as to fit a notebook's cell


class Strand(NamedTuple):
    """An edge or an open leg: the four points of a cubic curve, and the slot at each end."""

    label: str
    points: Points
    slots: tuple[int, ...]


class Tag(NamedTuple):
    """The text at the end of an open leg."""

    text: str
    centre: complex


class Scene(NamedTuple):
    """All that is drawn. ``size`` is the corner opposite the origin."""

    discs: dict[int, complex]
    strands: list[Strand]
    tags: list[Tag]
    size: complex


_Ends = dict[str, list[tuple[int, int]]]


def is_drawable(vertices: Sequence[Sequence[str]]) -> bool:
    """Whether the graph is small enough."""
    return len(vertices) <= MAX_DRAWN_VERTICES and sum(map(len, vertices)) <= MAX_DRAWN_SLOTS


def arrange(vertices: Sequence[Sequence[str]], legs: Sequence[str] = ()) -> Scene:
    """Lay each component out, and set them side by side in rows."""
    if not is_drawable(vertices):
        raise LimitError(
            f"this graph has {len(vertices)} vertices and {sum(map(len, vertices))} slots, and a "
            f"legible drawing has at most {MAX_DRAWN_VERTICES} and {MAX_DRAWN_SLOTS}."
        )
    ends = _ends(vertices, legs)
    rows: list[list[Scene]] = []
    for members in _components(len(vertices), ends):
        part = _component(members, {k: pair for k, pair in ends.items() if pair[0][0] in members})
        if not rows or sum(p.size.real + _GUTTER for p in rows[-1]) + part.size.real > _PAGE_WIDTH:
            rows.append([])
        rows[-1].append(part)
    parts, top = [], 0.0
    for row in rows:
        left, height = 0.0, max(part.size.imag for part in row)
        for part in row:
            parts.append(_moved(part, complex(left, top + (height - part.size.imag) / 2)))
            left += part.size.real + _GUTTER
        top += height + _GUTTER
    return _cropped(
        {vertex: at for part in parts for vertex, at in part.discs.items()},
        [strand for part in parts for strand in part.strands],
        [tag for part in parts for tag in part.tags],
    )


def _ends(vertices: Sequence[Sequence[str]], legs: Sequence[str]) -> _Ends:
    ends: _Ends = defaultdict(list)
    for vertex, labels in enumerate(vertices):
        for slot, label in enumerate(labels):
            ends[label].append((vertex, slot))
    if not ends:
        raise GraphError("there is nothing to draw: the graph has no indices.")
    for label in [*ends, *legs]:
        if not ends[label] or len(ends[label]) + legs.count(label) != 2:
            raise GraphError(
                f"cannot draw index {label!r}: it must join two slots, or be an open leg on one."
            )
    return ends


def _components(count: int, ends: _Ends) -> list[list[int]]:
    lowest = list(range(count))
    for pair in ends.values():
        kept, dropped = sorted((lowest[pair[0][0]], lowest[pair[-1][0]]))
        lowest = [kept if name == dropped else name for name in lowest]
    return [[v for v in range(count) if lowest[v] == name] for name in sorted(set(lowest))]


def _component(members: list[int], ends: _Ends) -> Scene:
    # The tip of each loop and leg is a node of its own, so that the layout leaves room for it.
    bundles: dict[tuple[int, int], list[str]] = defaultdict(list)
    count = len(members)
    for label, pair in ends.items():
        first, second = members.index(pair[0][0]), members.index(pair[-1][0])
        if first == second:
            second, count = count, count + 1
        bundles[first, second].append(label)
    lengths = {link: 1 if link[1] < len(members) else _STUB for link in bundles}
    points = place(count, lengths)
    points = points * _scale(points, bundles, len(members))

    strands, tags = [], []
    for (first, second), labels in bundles.items():
        start, end = complex(points[first]), complex(points[second])
        for position, label in enumerate(labels):
            slots = tuple(slot for _, slot in ends[label])
            if second < len(members):
                curve = _arc(start, end, (position - (len(labels) - 1) / 2) * _STRAND)
            elif len(slots) == 2:
                curve = _loop(start, end)
            else:
                curve, tag = _leg(start, end, label)
                tags.append(tag)
            strands.append(Strand(label, curve, slots))
    return _cropped(dict(zip(members, points.tolist())), strands, tags)


def _scale(points: Points, bundles: dict[tuple[int, int], list[str]], vertices: int) -> float:
    """The fewest pixels to a unit at which no edge comes near a node that it does not end at."""
    if not bundles:
        return _LINK
    links = np.array(list(bundles))
    is_stub = links[:, 1] >= vertices
    strands = np.array([len(labels) for labels in bundles.values()])
    widths = np.where(is_stub, _LOOP_WIDTH, (strands - 1) * _STRAND)
    gaps = abs(from_links(points, links)[0]).clip(1e-3)
    for_gaps = ((_CLEARANCE + widths / 2) / gaps)[is_apart(len(points), links)]
    spans = abs(points[links[:, 0]] - points[links[:, 1]]).clip(1e-3)
    for_spans = np.where(is_stub, _STUB * _LINK, np.maximum(0.8 * _LINK, 1.7 * widths)) / spans
    for_angles = _scale_for_angles(points, links[~is_stub], widths[~is_stub])
    return float(max(_LINK, for_spans.max(), for_gaps.max(initial=0), for_angles))


def _scale_for_angles(points: Points, links: Links, widths: Floats) -> float:
    """Parallel edges fan out less the longer they are. Keep the fans at a vertex apart."""
    nodes, others = np.concatenate([links, links[:, ::-1]]).T
    ways = points[others] - points[nodes]
    slopes = np.tile(widths, 2) * 8 / 3 / abs(ways)  # of a fan's outer edge, at unit scale
    angles = abs(np.angle(ways[:, None] * ways.conj())).clip(0.2)
    meet = (nodes[:, None] == nodes) & (others[:, None] != others)
    return float(((slopes[:, None] + slopes) / (0.8 * angles))[meet].max(initial=0))


def _arc(start: complex, end: complex, bulge: float) -> Points:
    span = end - start
    aside = 4 / 3 * bulge * 1j * span / abs(span)
    return np.array([start, start + span / 4 + aside, end - span / 4 + aside, end])


def _loop(start: complex, towards: complex) -> Points:
    way = (towards - start) / abs(towards - start)
    # These factors turn the curve's reach and width into those of its control points.
    handle = complex(4 / 3 * 0.9 * _STUB * _LINK, 3**0.5 * _LOOP_WIDTH)
    return np.array([start, start + way * handle, start + way * handle.conjugate(), start])


def _leg(start: complex, towards: complex, label: str) -> tuple[Points, Tag]:
    way = (towards - start) / abs(towards - start)
    text = label if len(label) <= _LONGEST_TAG else f"{label[: _LONGEST_TAG - 1]}…"
    end = start + way * 0.8 * _STUB * _LINK
    beyond = complex(way.real * (5 + LETTER_WIDTH * len(text) / 2), way.imag * 10)
    return _arc(start, end, 0), Tag(text, end + beyond)


def _cropped(discs: dict[int, complex], strands: list[Strand], tags: list[Tag]) -> Scene:
    """The same with its top left corner at the origin."""
    t = np.linspace(0, 1, 17)
    basis = np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    boxes = [(at, RADIUS * (1 + 1j)) for at in discs.values()]
    boxes += [(tag.centre, complex(LETTER_WIDTH * len(tag.text) / 2, 8)) for tag in tags]
    corners = [at + side * half for at, half in boxes for side in (-1, 1)]
    inked = np.concatenate([corners, *(strand.points @ basis for strand in strands)])
    origin = complex(inked.real.min() - _PADDING, inked.imag.min() - _PADDING)
    size = complex(inked.real.max() + _PADDING, inked.imag.max() + _PADDING) - origin
    return _moved(Scene(discs, strands, tags, size), -origin)


def _moved(scene: Scene, by: complex) -> Scene:
    return scene._replace(
        discs={vertex: at + by for vertex, at in scene.discs.items()},
        strands=[strand._replace(points=strand.points + by) for strand in scene.strands],
        tags=[tag._replace(centre=tag.centre + by) for tag in scene.tags],
    )
