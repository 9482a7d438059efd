"""Pictures of graphs, as TikZ. They need no library, and no package but TikZ itself."""

import unicodedata
from collections.abc import Sequence

from invariantc.plot.drawing import pens
from invariantc.plot.drawing.scene import RADIUS, Scene

_SYMBOLS = {
    **{c: f"\\{c}" for c in "#%&{}"},
    "$": r"\ensuremath{\$}",  # an italic dollar is a pound in TeX's fonts
    "\\": r"\textbackslash",
    "_": r"\textunderscore",
    "^": r"\textasciicircum",
    "~": r"\textasciitilde",
    "<": r"\textless",
    ">": r"\textgreater",
    "|": r"\textbar",
    '"': "''",
    "…": r"\dots",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327", "`'^~=u.\"rvc")
)
_GREEK_CAPITALS = "ΓΔΘΛΞΠΣΥΦΨΩ"  # the others look like Latin ones, and TeX has no names for them


def tex_text(text: str) -> str:
    r"""What makes pdfLaTeX print this text. A character that its fonts lack is given by number.

    Examples
    --------
    >>> print(tex_text("$x_1% μé中"))
    {\ensuremath{\$}}x{\textunderscore}1{\%}{ }{\ensuremath{\mu}}{\'{e}}{[U+4E2D]}
    """
    return "".join(c if c.isascii() and c.isalnum() else f"{{{_character(c)}}}" for c in text)


def _character(c: str) -> str:
    if c in _SYMBOLS or (c.isascii() and c.isprintable()):
        return _SYMBOLS.get(c, c)
    if c in _GREEK_CAPITALS or ("α" <= c <= "ω" and c not in "\u03bf\u03c2"):
        name = unicodedata.name(c).split()[-1].replace("LAMDA", "LAMBDA")
        return rf"\ensuremath{{\{name.capitalize() if c.isupper() else name.lower()}}}"
    letter, *marks = list(unicodedata.normalize("NFD", c))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"[U+{ord(c):04X}]"


def graph_tikz(scene: Scene, colored: bool, conjugated: Sequence[bool]) -> str:
    """A ``tikzpicture``, with a node ``v0``, ``v1``, … at each vertex."""
    lines = []
    for points, pen in (each for strand in scene.strands for each in pens.strokes(strand, colored)):
        dashes = ", dash pattern=on {} off {}".format(*map(_length, pen.dashes or (0, 0)))
        curve = "{} .. controls {} and {} .. {}".format(*map(_point, points))
        lines.append(rf"\draw[edge, draw={_color(pen.color)}{dashes * bool(pen.dashes)}] {curve};")
    for vertex, at in scene.discs.items():
        style = "vertex, conjugate" if any(conjugated[vertex : vertex + 1]) else "vertex"
        lines.append(rf"\node[{style}] (v{vertex}) at {_point(at)} {{\makebox[0pt]{{{vertex}}}}};")
    lines += [rf"\node[leg] at {_point(at)} {{{tex_text(text)}}};" for text, at in scene.tags]
    ink = _color(pens.INK)
    options = [
        f"x={_length(1)}, y={_length(-1)}",
        f"edge/.style={{line width={_length(pens.STROKE)}}}",
        f"vertex/.style={{circle, inner sep=0pt, minimum size={_length(2 * RADIUS)}, fill=white, "
        rf"draw={ink}, line width={_length(pens.OUTLINE)}, font=\scriptsize\sffamily}}",
        "conjugate/.style={fill=black!87, text=white}",
        r"leg/.style={inner sep=0pt, font=\normalsize\itshape}",
    ]
    body = "".join(f"  {line}\n" for line in lines)
    return "\\begin{tikzpicture}[\n  " + ",\n  ".join(options) + f"]\n{body}\\end{{tikzpicture}}%\n"


def as_document(picture: str) -> str:
    """The same, of which pdfLaTeX makes a page if no document has loaded TikZ before."""
    return rf"""\ifdefined\tikzpicture \let\endofgraph\relax \else
  \documentclass{{article}}\usepackage{{tikz}}\begin{{document}}\setbox0\hbox\bgroup
  \def\endofgraph{{\egroup
    \pdfpagewidth\dimexpr\wd0+4pt\relax \pdfpageheight\dimexpr\ht0+\dp0+4pt\relax
    \hoffset\dimexpr2pt-1in\relax \voffset\hoffset \shipout\box0 \end{{document}}}}%
\fi
{picture}\endofgraph
"""


def _length(pixels: float) -> str:
    return f"{pixels * pens.POINTS_A_PIXEL:g}bp"


def _point(at: complex) -> str:
    return f"({at.real:.1f}, {at.imag:.1f})"


def _color(code: str) -> str:
    return "{{rgb,255:red,{};green,{};blue,{}}}".format(*bytes.fromhex(code[1:]))
