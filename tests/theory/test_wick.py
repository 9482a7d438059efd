from fractions import Fraction
from itertools import permutations
from math import factorial, prod

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term
from invariantc.runtime.jit import compiled
from invariantc.theory.ensembles import Ensemble
from invariantc.theory.model import SpikedModel
from invariantc.theory.wick import effort as effort_module
from invariantc.theory.wick import expectations
from invariantc.theory.wick import recursion as wick
from invariantc.theory.wick.effort import Effort
from invariantc.theory.wick.states import state_of
from tests.helpers import graphs, melon_ring, mode_classes, random_graph, relabelled, seeds
from tests.pairings import listed_mean, mean_by_listing


def orders_of(symmetry):
    slots = range(len(symmetry))
    return [p for p in permutations(slots) if all(symmetry[k] == symmetry[p[k]] for k in slots)]


@settings(max_examples=60)
@given(graphs(max_slots=15), st.booleans())
def test_iid_means_against_listing(graph, spike):
    sizes = [sympy.Symbol(f"n{name}") for name in mode_classes(graph)]
    expected = mean_by_listing(graph.vertices, sizes, [range(graph.order)], spike)
    assert ic.mean(graph, spike=spike, shape=sizes) == expected


@settings(max_examples=40)
@given(
    seeds, st.sampled_from([(0, 0), (0, 0, 0), (0, 0, 2), (0, 1, 0), (0, 1, 1, 0)]), st.booleans()
)
def test_fully_and_partly_symmetric_means_against_listing(seed, symmetry, spike):
    graph = random_graph(np.random.default_rng(seed), len(symmetry), 4, mixed=True)
    model = SpikedModel([graph.terms], None, Ensemble(symmetry), spike)
    expected = mean_by_listing(graph.vertices, model.shape, orders_of(symmetry), spike)
    assert model.expression(model.moment((graph.terms, 1))) == expected


@settings(max_examples=40)
@given(seeds, st.sampled_from(["iid", "symmetric"]))
def test_indices_with_any_number_of_ends_against_listing(seed, noise):
    rng = np.random.default_rng(seed)
    vertices = rng.choice(list("abcdef"), (6, 2) if seed % 2 else (4, 3)).tolist()
    order = len(vertices[0])
    expression = ic.Expression([Term(Fraction(1), tuple(Factor("T", tuple(v)) for v in vertices))])
    orders = [range(order)] if noise == "iid" else orders_of((0,) * order)
    expected = mean_by_listing(vertices, [ic.n] * order, orders, False)
    assert ic.mean(expression, noise=noise) == expected


@settings(max_examples=10)
@given(seeds, st.integers(2, 4))
def test_twelve_vertices_against_a_compiled_listing(seed, order):
    graph = random_graph(np.random.default_rng(seed), order, 12)
    assert ic.mean(graph) == listed_mean(graph)


@settings(max_examples=10)
@given(seeds)
def test_symmetric_moments_ignore_the_order_of_slots_and_vertices(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, 3, 12, mixed=True)
    means = {ic.mean(g, noise="symmetric") for g in (graph, relabelled(graph, rng, True))}
    assert len(means) == 1


def test_counts_beyond_a_machine_word():
    assert ic.cumulant(ic.melon(2), 22) == 2**21 * factorial(21) * ic.n**2
    assert ic.mean(melon_ring(28), noise="iid", shape=(1, 1, 1)) == prod(range(1, 28, 2))
    huge = 10**40 * ic.tetrahedron() - (10**40 + 1) * ic.pillow()
    parts = ic.variance(ic.tetrahedron()), ic.covariance(ic.tetrahedron(), ic.pillow())
    expected = 10**80 * parts[0] - 2 * 10**40 * (10**40 + 1) * parts[1]
    assert ic.variance(huge) == sympy.expand(
        expected + (10**40 + 1) ** 2 * ic.variance(ic.pillow())
    )


def test_a_high_order_with_a_symbol_for_each_mode():
    sizes = sympy.symbols("n:20")
    assert ic.cumulant(ic.melon(20), 3, shape=sizes, spike=True) == 24 * ic.beta**2 + 8 * prod(
        sizes
    )


def counting(tick):
    effort = Effort(lambda left: left, lambda left: 1)
    effort.tick = tick
    return effort


def moves(recursion, graph):
    ticks = []
    counts = recursion.expectation({state_of(graph.vertices): 1}, (0, 0, 0), counting(ticks.append))
    return counts, sum(ticks)


def test_graphs_share_their_states(rng):
    first, second = (random_graph(rng, 3, 14) for _ in range(2))
    shared = wick.Wick(Ensemble((0, 1, 2)), False, True)
    counts, alone = moves(wick.Wick(Ensemble((0, 1, 2)), False, True), second)
    moves(shared, first)
    assert alone < prod(range(1, 14, 2)) / 20
    assert moves(shared, second)[1] < alone
    assert moves(shared, relabelled(second, rng)) == (counts, 0)


@pytest.mark.parametrize("spike", [False, True])
@pytest.mark.parametrize("symmetry", [(0, 1, 2), (0, 0, 0)])
@pytest.mark.parametrize("mixed", [False, True])
def test_the_estimate_of_the_work_is_on_the_high_side(spike, symmetry, mixed, rng):
    graph = random_graph(rng, 3, 14, mixed)
    estimate = SpikedModel([graph.terms], None, Ensemble(symmetry), spike).effort((graph.terms, 1))
    assert estimate / 50 < moves(wick.Wick(Ensemble(symmetry), spike, False), graph)[1] < estimate


def test_loops_are_compiled_where_no_cache_can_be_written():
    space = {}
    exec("def double(x): return 2 * x", space)  # it has no file, so Numba finds no place either
    assert compiled(space["double"])(21) == 42


def test_an_interruption_leaves_the_recursion_usable(rng, monkeypatch):
    graph, recursion = random_graph(rng, 3, 12), wick.Wick(Ensemble((0, 1, 2)), False, True)
    expected = moves(wick.Wick(Ensemble((0, 1, 2)), False, True), graph)[0]
    monkeypatch.setattr(wick, "_CHUNK", 20)

    def interrupt(done):
        if done < 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        recursion.expectation({state_of(graph.vertices): 1}, (0, 0, 0), counting(interrupt))
    assert moves(recursion, graph)[0] == expected


@pytest.mark.parametrize("options", [{}, {"spike": True}, {"noise": "antisymmetric"}])
def test_states_too_many_to_remember_give_the_same_counts(options, rng, monkeypatch):
    graph = random_graph(rng, 3, 12)
    expected = ic.mean(graph, **options)
    for name, value in ("_REMEMBERED_STATES", 5), ("_CHUNK", 50), ("_WORTH_THREADS", 60):
        monkeypatch.setattr(wick, name, value)
    wick.recursion.cache_clear()
    expectations._counts.cache_clear()
    assert ic.mean(graph, **options) == expected
    wick.recursion.cache_clear()


def test_the_limit_counts_the_work_and_not_the_copies():
    assert ic.cumulant(ic.melon(), 16) == 2**15 * factorial(15) * ic.n**3
    # At size 1 every graph is a power of one Gaussian.
    assert (
        ic.variance(melon_ring(30)).subs(ic.n, 1)
        == prod(range(1, 60, 2)) - prod(range(1, 30, 2)) ** 2
    )
    assert ic.leading(ic.cumulant(ic.tetrahedron(), 8)).as_coeff_exponent(ic.n)[1] == 15


@pytest.mark.parametrize("options", [{}, {"spike": [1, 2]}, {"noise": ic.Noise(cumulants=[1, 1])}])
def test_hopeless_work_is_refused(options, rng):
    with pytest.raises(ic.LimitError, match="48 copies"):
        ic.variance(random_graph(rng, 3, 24), **options)


def test_the_progress_adds_up_to_one(rng, monkeypatch):
    monkeypatch.setattr(effort_module, "_UNWATCHED", 100)
    shown, graph = [], random_graph(rng, 3, 16)
    effort = Effort(lambda left: left - 1, lambda left: 1e6, shown.append)
    wick.Wick(Ensemble((0, 1, 2)), False, True).expectation(
        {state_of(graph.vertices): 1}, (0, 0, 0), effort
    )
    assert min(shown) >= 0
    assert sum(shown) == pytest.approx(1)
