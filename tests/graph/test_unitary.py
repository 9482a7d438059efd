import json
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given

import invariantc as ic
from tests.helpers import einsum, random_unitary_graph, seeds

COUNTS = json.loads((Path(__file__).parents[1] / "theory" / "ensembles.json").read_text())[
    "unitary_counts_order_3"
]
T, (a, b, c, d) = ic.Tensor(3), ic.indices("a b c d")


def test_text_notation_and_permutations_agree(tmp_path):
    melon = ic.Graph(T[a, b, c] * T.conj()[a, b, c])
    (path := tmp_path / "g.toml").write_text('einsum = "i j k *, i j k"')
    assert (
        melon
        == ic.Graph.parse("abc, abc* ")
        == ic.Graph.from_permutations([[0]] * 3)
        == ic.Graph.load(path)
    )
    assert melon != ic.melon()
    assert (melon.einsum, melon.automorphism_count, melon.genus) == ("abc,abc*", 1, 0)
    assert (melon.is_unitary, ic.melon().is_unitary) == (True, False)
    assert (T.conj().conj(), T[a, b, c].conj()) == (T, T.conj()[a, b, c])
    assert melon._repr_svg_().count('fill="#222"/>') == 1


@given(seeds)
def test_conjugates_survive_every_change_of_form(seed):
    graph = random_unitary_graph(rng := np.random.default_rng(seed), 3, int(rng.integers(1, 6)))
    cut = graph.cut(graph.edges[-1])
    X = rng.integers(-2, 3, (2, 2, 3)) + 1j * rng.integers(-2, 3, (2, 2, 3))
    for each in graph, cut:
        assert ic.Graph.parse(each.einsum) == ic.Graph.from_networkx(each.to_networkx()) == each
        np.testing.assert_array_equal(einsum(each.canonical(), X), einsum(each, X))
        np.testing.assert_array_equal(einsum(each.conj(), X), np.conj(einsum(each, X)))
    assert np.trace(einsum(cut, X)) == einsum(graph, X)
    assert np.prod([einsum(part, X) for part in graph.components]) == einsum(graph, X)


@pytest.mark.parametrize("connected", [True, False])
def test_counts_and_listings(connected):
    for degree, count in zip(COUNTS["degrees"], COUNTS["connected" if connected else "all"]):
        listed = set(ic.enumerate_graphs(3, degree, "unitary", connected))
        assert ic.count_graphs(3, degree, "unitary", connected) == len(listed) == count
        assert all(graph.is_unitary for graph in listed)


@pytest.mark.parametrize(("order", "pairs"), [(2, 4), (3, 4), (4, 3)])
@pytest.mark.parametrize("melonic", [False, True])
def test_options_against_all_permutations(order, pairs, melonic):
    rest = product(permutations(range(pairs)), repeat=order - 1)
    every = {ic.Graph.from_permutations([range(pairs), *p]): [range(pairs), *p] for p in rest}
    every = {graph: p for graph, p in every.items() if graph.is_melonic or not melonic}
    orbits = {frozenset(map(ic.Graph.from_permutations, permutations(p))) for p in every.values()}
    arguments = order, 2 * pairs, "unitary", False
    assert set(ic.enumerate_graphs(*arguments, melonic=melonic)) == set(every)
    listed = set(ic.enumerate_graphs(*arguments, melonic=melonic, permute_colors=True))
    assert {len(orbit & listed) for orbit in orbits} == {1}
    assert ic.count_graphs(*arguments, melonic=melonic, permute_colors=True) == len(orbits)


@pytest.mark.parametrize("given", [[], [[0]], [[0, 0], [0, 1]], [[0], [0, 1]], 3, [[0.5], [0]]])
def test_bad_permutations(given):
    with pytest.raises(ic.GraphError):
        ic.Graph.from_permutations(given)


@pytest.mark.parametrize("text", ["ab*c,abc", "abc**,abc", "*,abc", "abc,dbc*->ad*"])
def test_a_misplaced_star(text):
    with pytest.raises(ic.GraphError, match=r"\^"):
        ic.Graph.parse(text)


def test_components_keep_their_legs():
    parts = (ic.melon().cut("a") * ic.tetrahedron()).components
    assert parts == (ic.melon().cut("a"), ic.tetrahedron())


def test_more_named_graphs():
    facts = [(g.degree, g.is_bipartite, g.genus) for g in (ic.k33(), ic.prism(), ic.cube())]
    assert facts == [(6, True, 1), (6, False, 1), (8, True, 0)]


def test_the_gradient_by_the_conjugate(rng):
    X = rng.standard_normal((2, 3, 4)) + 1j * rng.standard_normal((2, 3, 4))
    melon = ic.Graph.parse("abc,abc*")
    np.testing.assert_allclose(ic.evaluate(ic.gradient(melon), X), X.conj())
    np.testing.assert_allclose(ic.evaluate(ic.gradient(melon, T.conj()), X), X)


def test_symbolic_coefficients():
    t, X = sympy.Symbol("t"), np.ones((2, 2, 2))
    action = t / (4 * ic.n**2) * ic.pillow()
    assert action == ic.pillow() * t / ic.n**2 / 4
    assert action + (1 / (ic.n + 1) + ic.n / (ic.n + 1) - 1) * ic.melon() == action
    assert (
        ic.evaluate(action.subs(t, 2).subs(n=2), X)
        == ic.evaluate(action.subs({t: 2, ic.n: 2}), X)
        == 8
    )
    assert ic.evaluate(sympy.sqrt(2) * ic.melon(), X) == pytest.approx(8 * 2**0.5)
    with pytest.raises(ic.GraphError, match="a value for n, t"):
        ic.evaluate(action, X)
    with pytest.raises(ic.GraphError, match="real"):
        sympy.I * ic.melon()


def test_an_atlas_of_unitary_graphs():
    found = ic.atlas(3, 6, "unitary", noise="haar", shape=4)
    melon = next(row for row in found.rows if row.name == "melon")
    assert (len(found.rows), melon.mean, melon.beta) == (11, 1, None)
    assert "abc*" in found.to_html()
    assert ic.atlas(graphs="abc,abc*").rows[0].variance == ic.n**3
