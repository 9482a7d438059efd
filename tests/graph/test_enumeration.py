import tracemalloc
from fractions import Fraction
from functools import cache
from itertools import islice, permutations, product
from math import comb, log10

import networkx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import invariantc as ic

# Kind, order, degrees, and the numbers of all and of connected graphs. Order 3 is in the OEIS:
# A002830 and A002831 (colored), A129427 and A005967 (symmetric).
COUNTS = [
    (
        "colored",
        3,
        [2, 4, 6, 8, 10, 12, 14, 16, 18],
        [1, 5, 16, 86, 448, 3580, 34981, 448628, 6854130],
        [1, 4, 11, 60, 318, 2806, 29359, 396196, 6231794],
    ),
    ("colored", 4, [2, 4, 6, 8, 10], [1, 14, 132, 4154, 234004], [1, 13, 118, 3931, 228316]),
    ("colored", 5, [2, 4, 6, 8], [1, 41, 1439, 343101], [1, 40, 1398, 340842]),
    ("mixed", 3, [2, 4, 6, 8], [11, 504, 50306, 8044093], [11, 438, 45202, 7420821]),
    ("mixed", 4, [1, 2, 3, 4, 5], [3, 65, 1779, 85903, 5480613], [3, 59, 1592, 78988, 5134248]),
    (
        "symmetric",
        3,
        [2, 4, 6, 8, 10, 12, 14],
        [2, 8, 31, 140, 722, 4439, 32654],
        [2, 5, 17, 71, 388, 2592, 21096],
    ),
    (
        "symmetric",
        4,
        [1, 2, 3, 4, 5, 6, 7, 8],
        [1, 3, 7, 20, 56, 187, 654, 2705],
        [1, 2, 4, 10, 28, 97, 359, 1635],
    ),
]
CASES = [(kind, order, *row) for kind, order, *rows in COUNTS for row in zip(*rows)]
LISTED = [case for case in CASES if case[3] < 5000]  # the benchmark lists the longer ones
KINDS = ["colored", "mixed", "symmetric"]
SWITCHES = ["permute_colors", "bipartite", "melonic", "loops"]
OPTIONS = [dict(zip(SWITCHES, values)) for values in product([False, True], repeat=4)]


@pytest.mark.parametrize(("kind", "order", "degree", "total", "connected"), CASES)
def test_counting(kind, order, degree, total, connected):
    assert ic.count_graphs(order, degree, kind) == connected
    assert ic.count_graphs(order, degree, kind, connected=False) == total


@pytest.mark.parametrize(("kind", "order", "degree", "total", "connected"), LISTED)
def test_listing(kind, order, degree, total, connected):
    flags = [graph.is_connected for graph in ic.enumerate_graphs(order, degree, kind, False)]
    assert (len(flags), sum(flags)) == (total, connected)


@pytest.mark.parametrize(
    ("kind", "order", "degree"),
    [("colored", 3, 8), ("colored", 4, 6), ("mixed", 3, 4), ("mixed", 2, 5), ("symmetric", 4, 6)],
)
def test_listed_graphs_are_valid_different_and_in_a_fixed_order(kind, order, degree):
    texts = [graph.einsum for graph in ic.enumerate_graphs(order, degree, kind, False)]
    graphs = [ic.Graph.parse(text) for text in texts]
    assert {(graph.order, graph.degree) for graph in graphs} == {(order, degree)}
    classes = {graph.canonical(symmetric=kind == "symmetric") for graph in graphs}
    assert len(classes) == len(graphs) == ic.count_graphs(order, degree, kind, False)
    connected = [graph.einsum for graph in ic.enumerate_graphs(order, degree, kind)]
    assert connected == texts[: ic.count_graphs(order, degree, kind)]
    if kind == "colored":
        assert all(e.first.slot == e.second.slot for graph in graphs for e in graph.edges)


@pytest.mark.parametrize("kind", ["colored", "mixed", "symmetric"])
def test_an_odd_number_of_slots_has_no_graph(kind):
    assert list(ic.enumerate_graphs(3, 15, kind, connected=False)) == []


def graph_of(vertices):
    return ic.Graph.parse(",".join(" ".join(labels) for labels in vertices))


def recolorings(graph):
    return [
        graph_of([labels[slot] for slot in slots] for labels in graph.vertices)
        for slots in permutations(range(graph.order))
    ]


def shrinks_to_nothing(network, order):
    """The definition of melonic, on a networkx multigraph."""
    for u, v in network.edges():
        if u != v and network.number_of_edges(u, v) >= order - 1:
            outer = [w for _, w in network.edges([u, v]) if w not in (u, v)]
            smaller = networkx.MultiGraph(edge for edge in network.edges() if not {u, v} & {*edge})
            if outer:
                smaller.add_edge(*outer)
            return shrinks_to_nothing(smaller, order)
    return not network


def passes(facts, options):
    return (
        (facts["bipartite"] or not options["bipartite"])
        and (facts["melonic"] or not options["melonic"])
        and (options["loops"] or not facts["loops"])
    )


@pytest.mark.parametrize(
    ("kind", "order", "degree"),
    [
        *[("colored", *size) for size in [(2, 6), (3, 2), (3, 6), (3, 8), (4, 6), (5, 4)]],
        *[("mixed", *size) for size in [(2, 5), (2, 6), (3, 2), (3, 4), (4, 1), (4, 2)]],
        *[("symmetric", *size) for size in [(2, 6), (3, 8), (4, 5), (4, 6), (5, 4)]],
    ],
)
def test_every_combination_of_options_against_filtering(kind, order, degree):
    name = cache(lambda graph: graph.canonical(symmetric=kind == "symmetric").einsum)
    facts, orbits = {}, {}
    for graph in ic.enumerate_graphs(order, degree, kind, connected=False):
        network = graph.to_networkx()
        found = facts[name(graph)] = {
            "bipartite": networkx.is_bipartite(network),
            "melonic": shrinks_to_nothing(network, order),
            "loops": networkx.number_of_selfloops(network) > 0,
            "connected": networkx.is_connected(network),
        }
        assert [graph.is_bipartite, graph.is_melonic, graph.has_loops] == list(found.values())[:3]
        if name(graph) not in orbits:
            orbit = [graph] if kind == "symmetric" else recolorings(graph)
            orbits.update(dict.fromkeys(map(name, orbit), name(graph)))
    for options, connected in product(OPTIONS, [True, False]):
        class_of = orbits.get if options["permute_colors"] else str
        expected = {
            class_of(text)
            for text, found in facts.items()
            if passes(found, options) and found["connected"] >= connected
        }
        listed = ic.enumerate_graphs(order, degree, kind, connected, **options)
        assert sorted(class_of(name(graph)) for graph in listed) == sorted(expected), options
        assert ic.count_graphs(order, degree, kind, connected, **options) == len(expected), options


@pytest.mark.parametrize(
    ("kind", "order", "degree", "options"),
    [
        ("colored", 3, 12, "permute_colors"),
        ("colored", 3, 14, "bipartite"),
        ("colored", 4, 8, "bipartite permute_colors"),
        ("colored", 3, 14, "melonic permute_colors"),
        ("colored", 4, 10, "melonic permute_colors"),
        ("colored", 6, 6, "permute_colors"),
        ("colored", 12, 4, "bipartite permute_colors"),
        ("mixed", 3, 6, "bipartite permute_colors"),
        ("mixed", 3, 6, "melonic permute_colors"),
        ("mixed", 6, 2, "permute_colors"),
        ("mixed", 6, 2, "melonic permute_colors"),
        ("symmetric", 3, 14, "bipartite"),
        ("symmetric", 3, 20, "melonic"),
        ("symmetric", 12, 12, "melonic"),
    ],
)
def test_counting_and_listing_agree_past_brute_force(kind, order, degree, options):
    request = {"connected": False, **dict.fromkeys(options.split(), True)}
    listed = sum(1 for _ in ic.enumerate_graphs(order, degree, kind, **request))
    assert listed == ic.count_graphs(order, degree, kind, **request)


@settings(max_examples=40)
@given(st.sampled_from(KINDS), st.integers(2, 6), st.integers(1, 5), st.sampled_from(OPTIONS))
def test_listed_graphs_have_what_was_asked_for(kind, order, half, options):
    assume(order * half <= 15)
    total = ic.count_graphs(order, 2 * half, kind, False, **{**options, "permute_colors": False})
    assume(total < 1500)
    graphs = list(ic.enumerate_graphs(order, 2 * half, kind, False, **options))
    assert (
        len(set(graphs)) == len(graphs) == ic.count_graphs(order, 2 * half, kind, False, **options)
    )
    for graph in graphs:
        assert ic.Graph.parse(graph.einsum).degree == 2 * half
        found = {"bipartite": graph.is_bipartite, "melonic": graph.is_melonic}
        assert passes({**found, "loops": graph.has_loops}, options)


def test_cubic_multigraphs_without_loops():
    counts = [ic.count_graphs(3, degree, "symmetric", loops=False) for degree in range(2, 17, 2)]
    assert counts == [1, 2, 6, 20, 91, 509, 3608, 31856]  # OEIS A000421


@pytest.mark.parametrize(("order", "pairs"), [(3, 1), (3, 6), (4, 5), (7, 3)])
def test_rooted_melonic_graphs_are_counted_by_fuss_and_catalan(order, pairs):
    graphs = ic.enumerate_graphs(order, 2 * pairs, melonic=True)
    rooted = sum(Fraction(graph.degree, graph.automorphism_count) for graph in graphs)
    assert rooted == comb(order * pairs, pairs) // ((order - 1) * pairs + 1)


@pytest.mark.parametrize(
    ("kind", "degree", "options"),
    [
        ("colored", 18, {}),
        ("colored", 20, {"bipartite": True}),
        ("colored", 24, {"melonic": True}),
        ("mixed", 8, {"permute_colors": True}),
        ("symmetric", 18, {}),
    ],
)
def test_millions_of_graphs_stream_in_little_memory(kind, degree, options):
    graphs = ic.enumerate_graphs(3, degree, kind, **options)
    tracemalloc.start()
    try:
        assert sum(1 for _ in islice(graphs, 200)) == 200
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"bipartite": True}, {"melonic": True}], ids=str)
def test_the_size_in_a_refusal_continues_the_exact_counts(kind, options):
    with pytest.raises(ic.LimitError, match=r"roughly 10\^") as refusal:
        ic.enumerate_graphs(3, 32, kind, **options)
    digits = int(str(refusal.value).split("^")[1].split()[0])
    before, last = (log10(ic.count_graphs(3, degree, kind, **options)) for degree in (28, 30))
    assert abs(digits + 0.5 - (2 * last - before)) < 1.5


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((3, 30), {}, "there are [0-9,]+ such graphs"),
        ((3, 40), {}, r"past the limits.*roughly 10\^\d+ such graphs"),
        ((3, 10**9), {}, "past the limits"),
        ((3, 10**400), {}, "too large to estimate"),
        ((12, 30, "symmetric"), {}, "order times degree"),
        ((3, 26), {"melonic": True, "permute_colors": True}, "picked from"),
        ((10, 2, "mixed"), {"permute_colors": True}, "order 10 is past the limit"),
        ((1, 2), {}, "order must be"),
        ((3, 0), {}, "degree must be"),
        ((3, 4, "coloured"), {}, "kind must be one of"),
        ((3, 4), {"loops": "no"}, "loops must be True or False"),
        ((3, 4), {"melonic": None}, "melonic must be True or False"),
    ],
)
def test_bad_requests_are_refused_before_iterating(arguments, options, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.enumerate_graphs(*arguments, **options)
