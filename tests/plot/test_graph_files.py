import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread

import invariantc as ic
from invariantc.errors import FileError, LimitError
from invariantc.plot import graph_figure, write_graph
from invariantc.plot.drawing.tikz import tex_text
from invariantc.plot.palette import COLORS
from tests.helpers import melon_ring
from tests.plot.test_factors import AWKWARD

GRAPH = ic.Graph.parse("abb,acd,cde*,efg->fg")


def numbers(text):
    return np.array(re.findall(r"-?[\d.]+", text), float)


def test_all_formats_have_the_same_curves(tmp_path):
    for suffix in "svg", "tikz", "PDF", "png":
        GRAPH.draw(tmp_path / f"g.{suffix}")
    svg, tikz = ((tmp_path / name).read_text() for name in ("g.svg", "g.tikz"))
    assert svg == GRAPH._repr_svg_()
    curves = [numbers(each) for each in re.findall(r' d="(.*?)"', svg)]
    drawn = [re.sub(r"\.\.", "", each) for each in re.findall(r"\\draw\[.*\](.*)", tikz)]
    np.testing.assert_array_equal(list(map(numbers, drawn)), curves)
    patches = GRAPH.plot().axes[0].patches[: len(curves)]
    np.testing.assert_allclose([p.get_path().vertices.ravel() for p in patches], curves, atol=0.051)
    assert tikz.count("[vertex, conjugate]") == 1
    assert (tmp_path / "g.PDF").read_bytes().startswith(b"%PDF")
    pixels = imread(tmp_path / "g.png")[..., :3]
    assert all((abs(pixels - to_rgb(color)) < 0.01).all(axis=2).any() for color in COLORS[:3])


def test_it_fills_given_axes_and_keeps_labels_as_text():
    figure = Figure()
    assert graph_figure([AWKWARD], AWKWARD, ax=(axes := figure.add_subplot())) is figure
    figure.draw_without_rendering()
    assert [text.get_text()[:9] for text in axes.texts] == ["0", *(each[:9] for each in AWKWARD)]


@given(st.text(st.characters() | st.sampled_from("\\{}$%#&_^~")))
def test_tex_gets_only_plain_characters_and_our_own_commands(label):
    commands = r"\\(text\w+|dots|ensuremath\{\\(\w+|\$)\}|[#%&{}]|[`'^~=u.\"rvc]\{\w\})"
    rest = re.sub(commands, "", tex_text(label))
    assert rest.isascii()
    assert rest.isprintable()
    assert not set(rest) & set("\\$%#&_^~")
    assert not set(re.sub(r"\{[^{}]*\}", "", rest)) & set("{}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_tikz_compiles_alone_and_in_a_document(tmp_path):
    if subprocess.run(["kpsewhich", "tikz.sty"], capture_output=True).returncode:
        pytest.skip("TikZ is not installed")
    labels = [*AWKWARD, "αλΛé中^^M~"]
    write_graph(tmp_path / "g.tex", [labels], labels)
    preamble = r"\documentclass{article}\usepackage{tikz}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + r"\input{g}\input{g}\end{document}")
    for name in "g", "paper":
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", name]
        assert b"(1 page" in subprocess.run(command, cwd=tmp_path, capture_output=True).stdout


def test_what_cannot_be_drawn_is_refused_and_leaves_the_file(tmp_path):
    (old := tmp_path / "old.svg").write_text("old")
    with pytest.raises(LimitError, match="42 vertices"):
        melon_ring(42).draw(old)
    assert old.read_text() == "old"
    for path, cause in ("g.gif", "must end in"), (Path("no", "g.svg"), "cannot write"):
        with pytest.raises(FileError, match=cause):
            GRAPH.draw(tmp_path / path)
