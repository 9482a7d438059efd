"""Pictures of graphs, as SVG text.

They use no ids, styles or background, so that any number of them can share a page, light or dark.
"""

from collections.abc import Iterable, Sequence
from html import escape
from math import ceil

from invariantc.plot.layout import Points
from invariantc.plot.palette import COLORS
from invariantc.plot.scene import RADIUS, Strand, arrange
from invariantc.plot.text import printable

MAX_DRAWN_VERTICES = 40  # a larger graph is slow to lay out, and too dense to read
MAX_DRAWN_SLOTS = 160  # that many vertices of order 4

_COLORS = COLORS[: COLORS.index("#000000")]  # black would be lost on a dark page
_INK = "#777c85"
_FILLED, _ON_FILLED = ' fill="#222"', ' fill="#fff"'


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
    if len(vertices) > MAX_DRAWN_VERTICES or sum(map(len, vertices)) > MAX_DRAWN_SLOTS:
        return None
    scene = arrange(vertices, legs)
    filled = {vertex for vertex, is_conjugate in enumerate(conjugated) if is_conjugate}
    width, height = ceil(scene.size.real), ceil(scene.size.imag)
    return "".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" '
            f'aria-label="A graph of degree {len(vertices)}" '
            'font-family="sans-serif" text-anchor="middle">',
            '<g fill="none" stroke-width="2.5">',
            *(_strand(strand, colored) for strand in scene.strands),
            f'</g><g fill="#fff" stroke="{_INK}" stroke-width="1.5">',
            *(
                f'<circle cx="{at.real:.1f}" cy="{at.imag:.1f}" r="{RADIUS}"'
                f"{_FILLED * (k in filled)}/>"
                for k, at in scene.discs.items()
            ),
            '</g><g fill="#222" font-size="9">',
            *(
                _text(str(k), at + 3.2j, _ON_FILLED * (k in filled))
                for k, at in scene.discs.items()
            ),
            f'</g><g fill="{_INK}" font-size="13" font-style="italic">',
            *(_text(tag.text, tag.centre + 4j) for tag in scene.tags),
            "</g></svg>",
        ]
    )


def slot_svg(slot: int) -> str:
    """A short line in the style of a slot, for a legend."""
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="26" height="8" aria-hidden="true">'
        f'<path d="M0 4H26" stroke-width="3" {_stroke(slot)}/></svg>'
    )


def _stroke(slot: int) -> str:
    """Once the colours run out they come round again, with dashes of a new length each time."""
    round_, color = divmod(slot, len(_COLORS))
    return f'stroke="{_COLORS[color]}"' + (f' stroke-dasharray="{3 * round_} 2"' if round_ else "")


def _strand(strand: Strand, colored: bool) -> str:
    first, last = strand.slots[0], strand.slots[-1]
    if not colored:
        paths = _path(strand.points, f'stroke="{_INK}"')
    elif first == last:
        paths = _path(strand.points, _stroke(first))
    else:
        paths = _path(_first_half(strand.points), _stroke(first))
        paths += _path(_first_half(strand.points[::-1]), _stroke(last))
    return f"<g><title>{_escaped(strand.label)}</title>{paths}</g>"


def _first_half(points: Points) -> list[complex]:
    a, b, c, d = points.tolist()
    return [a, (a + b) / 2, (a + 2 * b + c) / 4, (a + 3 * b + 3 * c + d) / 8]


def _path(points: Iterable[complex], stroke: str) -> str:
    start, *rest = (f"{point.real:.1f} {point.imag:.1f}" for point in points)
    return f'<path d="M{start}C{" ".join(rest)}" {stroke}/>'


def _text(text: str, at: complex, style: str = "") -> str:
    return f'<text x="{at.real:.1f}" y="{at.imag:.1f}"{style}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    return escape(printable(text))
