"""The style of a graph's picture, in pixels, which is the same in every format."""

from typing import NamedTuple

from invariantc.plot.drawing.scene import Strand
from invariantc.plot.palette import COLORS

INK, DARK = "#777c85", "#222"

STROKE, OUTLINE = 2.5, 1.5  # of an edge, wide enough to show its colour, and of a disc
DISC_FONT, TAG_FONT = 9, 13  # of a vertex's number, which fits its disc, and of a leg's label
POINTS_A_PIXEL = 0.75  # as in CSS

_SLOT_COLORS = COLORS[: COLORS.index("#000000")]  # black would be lost on a dark page


class Pen(NamedTuple):
    """A colour, and the lengths of a dash and a gap, if there are any."""

    color: str
    dashes: tuple[int, ...] = ()


def pen_of(slot: int) -> Pen:
    """Once the colours run out they come round again, with dashes of a new length each time."""
    round_, color = divmod(slot, len(_SLOT_COLORS))
    return Pen(_SLOT_COLORS[color], (3 * round_, 2) if round_ else ())


def strokes(strand: Strand, colored: bool) -> list[tuple[list[complex], Pen]]:
    """Cubic curves: one, or one from each end if the slots there differ."""
    points, first, last = strand.points.tolist(), strand.slots[0], strand.slots[-1]
    if not colored or first == last:
        return [(points, pen_of(first) if colored else Pen(INK))]
    return [(_first_half(*points), pen_of(first)), (_first_half(*points[::-1]), pen_of(last))]


def _first_half(a: complex, b: complex, c: complex, d: complex) -> list[complex]:
    return [a, (a + b) / 2, (a + 2 * b + c) / 4, (a + 3 * b + 3 * c + d) / 8]
