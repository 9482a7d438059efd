import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.plot.drawing import graph_svg, slot_svg
from invariantc.plot.drawing.scene import MAX_DRAWN_VERTICES
from tests.helpers import graphs, melon_ring

SVG = "{http://www.w3.org/2000/svg}"


def style(path):
    return path.get("stroke"), path.get("stroke-dasharray")


def slot_style(slot):
    return style(ElementTree.fromstring(slot_svg(slot))[0])


def trace(path):
    """Points along a path, read from the SVG text alone."""
    a, b, c, d = np.array(re.findall(r"-?[\d.]+", path.get("d")), dtype=float).view(complex)
    t = np.linspace(0, 1, 60)
    return (1 - t) ** 3 * a + 3 * t * (1 - t) ** 2 * b + 3 * t**2 * (1 - t) * c + t**3 * d


class Picture:
    def __init__(self, graph):
        self.root = ElementTree.fromstring(graph_svg(graph.vertices, graph.legs))
        circles = list(self.root.iter(f"{SVG}circle"))
        self.radius = float(circles[0].get("r"))
        numbers = [int(text.text) for text in self.root[2]]
        centres = np.array([complex(float(c.get("cx")), float(c.get("cy"))) for c in circles])
        self.centres = centres[np.argsort(numbers)]
        self.paths = {group[0].text: group[1:] for group in self.root[0]}
        self.curves = {
            label: np.concatenate([trace(first), *(trace(path)[::-1] for path in rest)])
            for label, (first, *rest) in self.paths.items()
        }

    def crossings(self):
        def straddles(p, q):
            sides = ((q[None, :] - p[:-1, None]) * np.diff(p).conj()[:, None]).imag
            return sides[:, :-1] * sides[:, 1:] < -1e-12

        inner = [curve[4:-4] for curve in self.curves.values()]
        return sum((straddles(p, q) & straddles(q, p).T).any() for p, q in combinations(inner, 2))


@settings(max_examples=60)
@given(graphs(max_slots=36, max_cuts=2))
def test_edges_join_their_slots_and_keep_clear_of_other_vertices(graph):
    picture = Picture(graph)
    assert len(picture.centres) == graph.degree
    assert set(picture.paths) == {edge.label for edge in graph.edges} | set(graph.legs)
    assert sorted(text.text for text in picture.root[3]) == sorted(graph.legs)
    for label, first, second in graph.edges:
        paths, curve = picture.paths[label], picture.curves[label]
        assert (style(paths[0]), style(paths[-1])) == tuple(
            slot_style(end.slot) for end in (first, second)
        )
        assert curve[[0, -1]] == pytest.approx(picture.centres[[first.vertex, second.vertex]])
    for label, curve in picture.curves.items():
        for labels, centre in zip(graph.vertices, picture.centres):
            if label not in labels:
                assert abs(curve - centre).min() > picture.radius + 4
        assert 0 < curve.real.min() <= curve.real.max() < float(picture.root.get("width"))
        assert 0 < curve.imag.min() <= curve.imag.max() < float(picture.root.get("height"))
    for first, second in combinations(picture.centres, 2):
        assert abs(first - second) > 2 * picture.radius
    # No edge hides another.
    for first, second in combinations(picture.curves.values(), 2):
        assert abs(first[:, None] - second).min(axis=1).max() > 5


CUBE = ic.Graph.from_edges([[(v, v ^ bit) for v in range(8) if v & bit] for bit in (1, 2, 4)])


@pytest.mark.parametrize(
    "graph",
    [ic.tetrahedron(), ic.tetrahedron().cut("a"), ic.tadpole(5), ic.melon(6), melon_ring(10), CUBE],
    ids=str,
)
def test_planar_graphs_have_no_crossing(graph):
    assert Picture(graph).crossings() == 0


def test_crossings_are_counted_where_they_must_be():
    assert 1 <= Picture(ic.Graph.parse("abc,ade,fbg,hic,hdg,fie")).crossings() <= 3


def test_components_are_side_by_side():
    x = Picture(ic.tetrahedron() * ic.melon()).centres.real
    assert x[:4].max() < x[4:].min()


def test_every_slot_has_its_own_style():
    assert len({slot_style(slot) for slot in range(40)}) == 40
    plain = ElementTree.fromstring(graph_svg(["abc", "abc"], colored=False))
    assert len({style(path) for path in plain.iter(f"{SVG}path")}) == 1


def test_drawings_repeat():
    assert graph_svg(CUBE.vertices) == graph_svg(CUBE.vertices)


@settings(max_examples=40)
@given(st.text(st.characters() | st.sampled_from("<>&\"'\0")) | st.just("</title><script>"))
def test_labels_stay_text(label):
    root = ElementTree.fromstring(graph_svg([[label]], [label]))
    assert {e.tag.removeprefix(SVG) for e in root.iter()} == {
        *("svg", "g", "title", "path", "circle", "text")
    }
    if label.isprintable():
        assert (root.find(f".//{SVG}title").text or "") == label


def test_too_large_to_draw():
    assert graph_svg(melon_ring(MAX_DRAWN_VERTICES + 2).vertices) is None
    assert graph_svg(ic.melon(100).vertices) is None


@pytest.mark.parametrize(
    ("vertices", "legs"), [([], ""), (["ab", "ac"], ""), (["aa", "aa"], ""), (["aa"], "zz")]
)
def test_what_is_not_a_graph_is_refused(vertices, legs):
    with pytest.raises(ic.GraphError, match="draw"):
        graph_svg(vertices, list(legs))
