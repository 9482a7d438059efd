import pytest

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
LISTED = [case for case in CASES if case[2] <= (4 if case[0] == "mixed" else 8)]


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 30), "there are [0-9,]+ such graphs"),
        ((3, 10**9), "past the limits"),
        ((1, 2), "order must be"),
        ((3, 0), "degree must be"),
        ((3, 4, "coloured"), "kind must be one of"),
    ],
)
def test_bad_requests_are_refused_before_iterating(arguments, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.enumerate_graphs(*arguments)
