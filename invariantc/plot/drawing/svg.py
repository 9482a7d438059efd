"""Pictures of graphs, as SVG text.

They use no ids, styles or background, so that any number of them can share a page, light or dark.
"""

from collections.abc import Iterable, Sequence
from html import escape
from math import ceil

from invariantc.plot.drawing.pens import (
    DARK,
    DISC_FONT,
    INK,
    OUTLINE,
    STROKE,
    TAG_FONT,
    Pen,
    pen_of,
    strokes,
)
from invariantc.plot.drawing.scene import RADIUS, Scene, Strand, arrange, is_drawable
from invariantc.plot.text import printable

_FILLED, _ON_FILLED = f' fill="{DARK}"', ' fill="#fff"'


def graph_svg(
    vertices: Sequence[Sequence[str]],
    legs: Sequence[str] = (),
    *,
    colored: bool = True,
    conjugated: Sequence[bool] = (),
) -> str | None:
    """Draw a graph, always in the same way, or return ``None`` if it is too large to be quick.

    Parameters
    ----------
    vertices
        The labels of each vertex, in slot order.
    legs
        The labels that are open.
    colored
        Whether each end of an edge has the colour of its slot.
    conjugated
        For each vertex, whether it is drawn filled.

    Examples
    --------
    >>> graph_svg(["abc", "abc"]).count("<path")
    3
    """
    return (
        scene_svg(arrange(vertices, legs), colored, conjugated) if is_drawable(vertices) else None
    )


def scene_svg(scene: Scene, colored: bool, conjugated: Sequence[bool]) -> str:
    """The same for a graph that has been laid out."""
    filled = {vertex for vertex, is_conjugate in enumerate(conjugated) if is_conjugate}
    width, height = ceil(scene.size.real), ceil(scene.size.imag)
    return "".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" '
            f'aria-label="A graph of degree {len(scene.discs)}" '
            'font-family="sans-serif" text-anchor="middle">',
            f'<g fill="none" stroke-width="{STROKE}">',
            *(_strand(strand, colored) for strand in scene.strands),
            f'</g><g fill="#fff" stroke="{INK}" stroke-width="{OUTLINE}">',
            *(
                f'<circle cx="{at.real:.1f}" cy="{at.imag:.1f}" r="{RADIUS}"'
                f"{_FILLED * (k in filled)}/>"
                for k, at in scene.discs.items()
            ),
            f'</g><g fill="{DARK}" font-size="{DISC_FONT}">',
            *(
                _text(str(k), at + 3.2j, _ON_FILLED * (k in filled))
                for k, at in scene.discs.items()
            ),
            f'</g><g fill="{INK}" font-size="{TAG_FONT}" font-style="italic">',
            *(_text(tag.text, tag.centre + 4j) for tag in scene.tags),
            "</g></svg>",
        ]
    )


def slot_svg(slot: int) -> str:
    """A short line in the style of a slot, for a legend."""
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="26" height="8" aria-hidden="true">'
        f'<path d="M0 4H26" stroke-width="3" {_stroke(pen_of(slot))}/></svg>'
    )


def _stroke(pen: Pen) -> str:
    dashes = ' stroke-dasharray="{} {}"'.format(*pen.dashes) if pen.dashes else ""
    return f'stroke="{pen.color}"{dashes}'


def _strand(strand: Strand, colored: bool) -> str:
    paths = "".join(_path(points, _stroke(pen)) for points, pen in strokes(strand, colored))
    return f"<g><title>{_escaped(strand.label)}</title>{paths}</g>"


def _path(points: Iterable[complex], stroke: str) -> str:
    start, *rest = (f"{point.real:.1f} {point.imag:.1f}" for point in points)
    return f'<path d="M{start}C{" ".join(rest)}" {stroke}/>'


def _text(text: str, at: complex, style: str = "") -> str:
    return f'<text x="{at.real:.1f}" y="{at.imag:.1f}"{style}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    return escape(printable(text))
