import pickle
from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import invariantc as ic
from tests.helpers import einsum, graphs, relabelled, seeds


def test_every_way_of_writing_the_tetrahedron_agrees():
    T = ic.Tensor(order=3)
    a, b, c, d, e, f = ic.indices("a b c d e f")
    by_color = [[(0, 1), (2, 3)], [(0, 2), (1, 3)], [(0, 3), (1, 2)]]
    network = nx.Graph()
    for color, pairs in enumerate(by_color):
        network.add_edges_from(pairs, color=color)
    spellings = {
        ic.Graph(T[a, b, c] * T[a, d, e] * T[f, b, e] * T[f, d, c]),
        ic.Graph.parse(" abc, ade,\tfbe,fdc -> "),
        ic.Graph.parse("i1 j k, i1 m n, i2 j n, i2 m k"),
        ic.Graph.from_edges(by_color),
        ic.Graph.from_edges(dict(enumerate(by_color))),
        ic.Graph.from_networkx(network),
    }
    assert spellings == {ic.tetrahedron()}


@given(graphs(max_slots=30, max_cuts=2), seeds)
def test_relabelled_graphs_are_equal(graph, seed):
    rng = np.random.default_rng(seed)
    other = relabelled(graph, rng)
    assert (other, hash(other)) == (graph, hash(graph))
    assert other.canonical().einsum == graph.canonical().einsum
    assert graph.canonical() == graph
    shuffled = relabelled(graph, rng, shuffle_slots=True)
    assert shuffled.canonical(symmetric=True).einsum == graph.canonical(symmetric=True).einsum


def wiring(graph, order):
    """The graph with its vertices in the given order and its labels forgotten."""
    ends = [label for vertex in order for label in graph.vertices[vertex]] + list(graph.legs)
    return [ends.index(label) for label in ends]


@given(graphs(max_slots=12, max_cuts=1), graphs(max_slots=12, max_cuts=1))
def test_equality_and_automorphisms_match_trying_every_permutation(graph, other):
    orders = list(permutations(range(graph.degree)))
    wirings = [wiring(graph, order) for order in orders]
    assert graph.automorphism_count == wirings.count(wirings[0])
    alike = (graph.order, graph.degree) == (other.order, other.degree)
    assert (graph == other) == (alike and wiring(other, orders[0]) in wirings)


@given(graphs(max_slots=24, max_cuts=2))
def test_round_trips(graph):
    assert ic.Graph.parse(graph.einsum).einsum == graph.einsum
    assert pickle.loads(pickle.dumps(graph)) == graph
    network = graph.to_networkx()
    assert ic.Graph.from_networkx(network) == graph
    backwards = nx.MultiGraph(**network.graph)
    backwards.add_nodes_from(reversed(list(network.nodes(data=True))))
    backwards.add_edges_from(network.edges(data=True))
    assert ic.Graph.from_networkx(backwards) == graph
    assert graph.is_connected == nx.is_connected(network)


def test_slots_and_the_order_of_legs_matter():
    assert len({ic.pillow(color) for color in range(3)}) == 3
    assert len({ic.pillow(color).canonical(symmetric=True) for color in range(3)}) == 1
    lopsided = [cut for g in ic.enumerate_graphs(3, 6) for cut in g.cuts() if cut != cut.T]
    tensor = np.random.default_rng(0).integers(-3, 4, (3, 3, 3))
    assert lopsided
    for cut in lopsided:
        assert not np.array_equal(einsum(cut, tensor), einsum(cut.T, tensor))


@given(graphs())
def test_cuts_cover_every_edge_once_and_trace_back_to_the_graph(graph):
    tensor = np.random.default_rng(0).integers(-2, 3, (2,) * graph.order)
    cuts = graph.cuts()
    for edge in graph.edges:
        cut = graph.cut(edge.label)
        assert sum(cut in (kept, kept.T) for kept in cuts) == 1
        assert np.trace(einsum(cut, tensor)) == einsum(graph, tensor)


def test_named_graphs():
    assert ic.melon(2) == ic.Graph.parse("ij,ij")
    assert ic.tadpole() == ic.Graph.parse("ijj,ikk")
    assert ic.tadpole(5) == ic.Graph.parse("ijjkk,illmm")
    assert ic.pillow(1) == ic.Graph.parse("abc,adc,ebf,edf")
    assert (ic.melon(60).order, len(ic.melon(60).edges)) == (60, 60)
    assert [len(g.cuts()) for g in (ic.melon(), ic.pillow(), ic.tetrahedron())] == [3, 3, 3]


def test_disjoint_union():
    union = ic.melon() * ic.melon()
    assert union == ic.Graph.parse("abc,abc,def,def")
    assert (union.is_connected, union.automorphism_count) == (False, 8)
    with pytest.raises(ic.GraphError, match="order 3 to one of order 4"):
        ic.melon() * ic.melon(4)


def test_graphs_are_immutable():
    with pytest.raises(AttributeError):
        ic.melon().legs = ("a",)


@pytest.mark.parametrize(
    ("text", "message", "carets"),
    [
        ("abc,abd", "'c' is used only once (slot 2 of vertex 0)", "  ^"),
        ("abc,aba", "'a' is used 3 times", "^   ^ ^"),
        ("abc,ab", "vertex 1 has order 2, but vertex 0 has order 3", "    ^^"),
        ("abc;abc", "unexpected ';' at column 4", "   ^"),
        ("abc,,abc", "vertex 1 has no indices", "    ^"),
        ("i1jk,i1jk", "unexpected '1'", " ^"),
        ("abc,abc->z", "'z' is on no vertex", "         ^"),
        ("abc,abc->a", "'a' is used 3 times", "^   ^    ^"),
        ("ab,cb->a->c", "unexpected '-'", "        ^"),
        ("a,a", "order 2 or more", "^"),
        ("i1 j, i2 j", "'i1' is used only once", "^^"),
    ],
)
def test_errors_point_at_the_place(text, message, carets):
    with pytest.raises(ic.GraphError) as caught:
        ic.Graph.parse(text)
    first, shown, marks = str(caught.value).splitlines()
    assert message in first
    assert (shown, marks) == (f"    {text}", f"    {carets}")


def test_errors_in_the_dsl():
    T, S = ic.Tensor(2), ic.Tensor(2, name="S")
    i, j, k = ic.indices("i j k")
    for build, message in [
        (lambda: ic.Graph(T[i, j] * T[i, k]), "'j' is used only once"),
        (lambda: ic.Graph(T[i, j] * ic.Tensor(3)[i, j, k]), "vertex 1 has order 3"),
        (lambda: ic.Graph(T[i, j] * S[i, j]), "copies of one tensor"),
        (lambda: ic.Graph("ij,ij"), "Graph.parse"),
        (lambda: T[i, j, k], "3 indices, but T has order 2"),
        (lambda: T[0, 1], "not an index"),
        (lambda: ic.melon().cut("z"), "no edge 'z'"),
        (lambda: ic.pillow(3), "color must be below"),
        (lambda: ic.melon(2.5), "whole number"),
    ]:
        with pytest.raises(ic.GraphError, match=message):
            build()


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([[(0, 1)], [(0, 2)]], "vertex 1 has no edge of colour 1"),
        ([[(0, 1), (0, 1)], [(0, 1)]], "vertex 0 has two edge ends of colour 0"),
        ([(0, 1), (0, 1)], "list of pairs"),
        ({"red": [(0, 1)]}, "a colour must be a whole number"),
        ([], "two colours"),
    ],
)
def test_errors_in_edge_lists(edges, message):
    with pytest.raises(ic.GraphError, match=message):
        ic.Graph.from_edges(edges)


def test_mixed_edges_need_a_direction():
    edges = [(0, 1, {"color": color}) for color in [(0, 1), (1, 2), (2, 0)]]
    assert ic.Graph.from_networkx(nx.MultiDiGraph(edges)) == ic.Graph.parse("abc,cab")
    with pytest.raises(ic.GraphError, match="MultiDiGraph"):
        ic.Graph.from_networkx(nx.MultiGraph(edges))
    with pytest.raises(ic.GraphError, match="no 'color'"):
        ic.Graph.from_networkx(nx.complete_graph(4))
