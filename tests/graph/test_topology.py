from fractions import Fraction
from itertools import combinations, pairwise, permutations

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import invariantc as ic


@st.composite
def colored_graphs(draw):
    order, degree = draw(st.integers(3, 5)), 2 * draw(st.integers(1, 5))
    shuffles = [draw(st.permutations(range(degree))) for _ in range(order)]
    return ic.Graph.from_edges([list(zip(row[::2], row[1::2])) for row in shuffles])


def cycles(graph, colors):
    edges = graph.to_networkx().edges(data="color")
    kept = networkx.Graph([(u, v) for u, v, color in edges if color in colors])
    return networkx.number_connected_components(kept)


def test_named_graphs():
    melon, pillow, tetrahedron = ic.melon(), ic.pillow(0), ic.tetrahedron()
    assert pillow.faces == {(0, 1): 1, (0, 2): 1, (1, 2): 2}
    assert [g.genus for g in (melon, pillow, tetrahedron)] == [0, 0, Fraction(1, 2)]
    assert [g.is_melonic for g in (melon, pillow, tetrahedron)] == [True, True, False]
    assert (tetrahedron * tetrahedron * melon).gurau_degree == 1
    torus = ic.Graph.from_edges([[(i, 3 + (i + c) % 3) for i in range(3)] for c in range(3)])
    assert (torus.genus, type(torus.genus), torus.is_bipartite) == (1, int, True)


@pytest.mark.parametrize("graph", [ic.tadpole(), ic.Graph.parse("abc,bca"), ic.melon().cut("a")])
def test_faces_need_a_closed_colored_graph(graph):
    assert (graph.faces, graph.gurau_degree, graph.genus) == (None, None, None)


def test_orders_without_a_genus():
    assert (ic.melon(4).gurau_degree, ic.melon(4).genus) == (0, None)
    assert (ic.melon(2).faces, ic.melon(2).gurau_degree) == ({(0, 1): 1}, None)


@pytest.mark.parametrize(
    ("text", "bipartite", "loops", "melonic"),
    [
        ("abc,bca", True, False, True),
        ("abb,acc", False, True, False),
        ("ajk,bjk->ab", True, False, False),
        ("abc->abc", True, False, False),
        ("ab,bc,ca", False, False, False),
        ("ab,bc,cd,da", True, False, True),
        ("abc,abd,cde,eff", False, True, False),
    ],
)
def test_graphs_that_are_open_or_mix_colours(text, bipartite, loops, melonic):
    graph = ic.Graph.parse(text)
    assert (graph.is_bipartite, graph.has_loops, graph.is_melonic) == (bipartite, loops, melonic)


@given(colored_graphs())
def test_the_gurau_degree_adds_up_the_genera_of_the_jackets(graph):
    faces = {pair: cycles(graph, pair) for pair in combinations(range(graph.order), 2)}
    assert graph.faces == faces
    parts, total = cycles(graph, range(graph.order)), 0
    for ring in permutations(range(1, graph.order)):
        if ring[0] < ring[-1]:
            jacket = sum(faces[min(pair), max(pair)] for pair in pairwise((0, *ring, 0)))
            total += parts - Fraction(graph.degree - len(graph.edges) + jacket, 2)
    assert graph.gurau_degree == total
    assert graph.is_bipartite == networkx.is_bipartite(graph.to_networkx())


@pytest.mark.parametrize(("order", "degree"), [(4, 8), (5, 6), (6, 4)])
def test_degree_zero_is_melonic_from_order_four(order, degree):
    for graph in ic.enumerate_graphs(order, degree, connected=False):
        assert (graph.gurau_degree == 0) == graph.is_melonic


def test_at_order_three_melonic_graphs_are_planar_but_so_is_the_cube():
    cube = ic.Graph.from_edges(
        [[(v, v | bit) for v in range(8) if not v & bit] for bit in (1, 2, 4)]
    )
    graphs = [graph for degree in (2, 4, 6, 8) for graph in ic.enumerate_graphs(3, degree)]
    assert [graph for graph in graphs if (graph.genus == 0) != graph.is_melonic] == [cube]
    assert cube.genus == 0


def test_a_notebook_gets_a_picture():
    assert "<svg" in ic.tetrahedron()._repr_svg_()
