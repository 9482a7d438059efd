import pickle
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as agreement
from sklearn.model_selection import GridSearchCV, KFold

import invariantc as ic
from invariantc import SparseTensor
from invariantc.errors import InvariantError
from invariantc.models import HypergraphCommunities, MultilayerCommunities
from invariantc.models.network.communities import consensus
from invariantc.models.network.degree_corrected import BlockCounts, Partition
from invariantc.models.network.embeddings import Embeddings
from invariantc.models.network.relations import Relation, row_numbers
from invariantc.runtime.context import Context
from tests.models import planted_networks as planted
from tests.models.planted_networks import hypergraph, multilayer, two_levels

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
needs_data = pytest.mark.skipif(
    not planted.DATA.exists(), reason="the real networks are not distributed with the project"
)
CLIQUES = [*combinations(range(6), 3), *combinations(range(6, 12), 3)]
THIRDS = np.arange(90) % 3


@pytest.fixture
def cancelling(rng):
    return multilayer(rng, THIRDS, [two_levels(3, 0.25, 0.05), two_levels(3, 0.05, 0.25)] * 2)


@settings(max_examples=30)
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2**40])] * 4), min_size=1, max_size=8))
def test_rows_are_numbered_without_overflow(rows):
    expected = [sorted(set(rows)).index(row) for row in rows]
    assert row_numbers(list(np.array(rows).T)).tolist() == expected


@pytest.mark.parametrize("order", [2, 3, 4])
def test_sparse_arithmetic_is_that_of_the_dense_symmetric_tensor(rng, order):
    edges = np.array([rng.permutation(7)[:order] for _ in range(40)])
    layers, labels = rng.integers(2, size=40), np.arange(7) % 3
    relation, dense = Relation.of(edges, layers, np.ones(40), 7, 2), np.zeros((7,) * order + (2,))
    for edge, layer in zip(edges, layers):
        for ordered in permutations(edge):
            dense[(*ordered, layer)] += 1
    orderings = len(list(permutations(range(order - 1))))
    np.testing.assert_allclose(
        relation.degrees.toarray(), dense.reshape(7, -1, 2).sum(axis=1) / orderings
    )
    blocks = BlockCounts.of(relation, labels, 4)
    np.testing.assert_allclose(blocks.expected.sum(axis=0), blocks.counts.sum(axis=0))

    embeddings = Embeddings([relation], Context(rng=rng))
    [stored] = embeddings._tensors
    whole = sum(stored.form().transpose(*p, order) for p in permutations(range(order)))
    gram = whole.reshape(7, -1) @ whole.reshape(7, -1).T
    np.fill_diagonal(gram, 0)
    found = embeddings._diagonal_deleted_gram()(np.eye(7))
    np.testing.assert_allclose(found / found.sum(), gram / gram.sum(), atol=1e-12)
    basis = rng.standard_normal((7, 2))
    for mode in range(1, order):
        whole = np.moveaxis(np.tensordot(whole, basis, (mode, 0)), -1, mode)
    np.testing.assert_allclose(
        embeddings._unfolded(stored, basis), whole.reshape(7, -1) / orderings
    )


@pytest.mark.parametrize(
    "recipe",
    [
        ([120] * 3, {2: 600, 3: 900, 7: 100}, 0.7, "together", 2),
        ([150, 40, 20], {3: 1500}, 0.7),
        ([50] * 3, {3: 1200}, 0.7, "apart"),
        ([40] * 2, {3: 1200}, 0.9, "parity"),
        ([12] * 2, {4: 1200}, 0.9, "parity"),
    ],
    ids=["mixed sizes and degrees", "unbalanced", "repelling", "triples only", "quadruples only"],
)
def test_planted_hypergraphs(rng, recipe):
    edges, labels = hypergraph(rng, *recipe)
    model = HypergraphCommunities(len(recipe[0]), sweeps=10).fit(edges)
    assert agreement(labels[model.nodes_], model.labels_) > 0.9
    np.testing.assert_allclose(model.memberships_.sum(axis=1), 1)


def test_auto_counts_communities_and_finds_none_in_noise(rng):
    assert HypergraphCommunities().fit(hypergraph(rng, [20] * 3, {2: 500}, 0.8)[0]).n_clusters_ == 3
    noise = hypergraph(rng, [60], {2: 300}, 0, tail=3)[0]
    assert HypergraphCommunities().fit(noise).n_clusters_ == 1
    with pytest.warns(ConvergenceWarning, match="no better than its degrees"):
        HypergraphCommunities(2, sweeps=10).fit(noise)


def test_auto_finds_communities_that_only_the_spectrum_shows(rng):
    halves = np.arange(600) % 2
    X = multilayer(rng, halves, [two_levels(2, 12 / 600, 4 / 600)])
    with pytest.warns(ConvergenceWarning, match="2 communities are weak"):
        model = MultilayerCommunities(sweeps=10).fit(X)
    assert agreement(halves, model.labels_) > 0.4


def test_a_shuffle_keeps_each_layers_degrees_and_moves_the_edges(rng):
    edges = np.unique(np.sort([rng.choice(60, 3, replace=False) for _ in range(300)]), axis=0)
    layers = rng.integers(2, size=len(edges))
    given = Relation.of(edges, layers, np.ones(len(edges)), 60, 2)
    shuffled = given.shuffled(rng)
    np.testing.assert_array_equal(shuffled.degrees.toarray(), given.degrees.toarray())
    found = set(zip(*shuffled.members))
    assert len(found) == len(edges)
    assert {len(set(edge)) for edge in found} == {3}
    assert len(found & set(zip(*given.members))) < 15


def test_a_consensus_matches_communities_and_drops_a_stuck_chain():
    def chain(first, objective):
        chances = np.column_stack([first, 1 - np.array(first)])
        return Partition(chances.argmax(axis=1), chances, objective)

    chains = [chain([1, 0, 0.6], 0), chain([0, 1, 0.8], -2), chain([1, 1, 1], -50)]
    found, unsettled = consensus(chains)
    assert unsettled == pytest.approx(1 / 3)
    np.testing.assert_allclose(found.probabilities[:, 0], [1, 0, 0.4])
    assert found.labels.tolist() == [0, 1, 1]


def test_names_repeats_and_isolated_nodes():
    names = ["a", 1, (2, 3), 4.5, b"x", frozenset(), *"uvwxyz"]
    edges = [[names[node] for node in (*edge, edge[0])] for edge in CLIQUES]
    model = HypergraphCommunities(2).fit(iter([*edges, ["alone", "alone"], []]))
    found = dict(zip(model.nodes_, model.labels_))
    assert [found[name] for name in [*names, "alone"]] == [0] * 6 + [1] * 6 + [-1]
    assert not model.memberships_[model.nodes_.index("alone")].any()


def test_the_order_of_edges_and_of_their_nodes_does_not_matter(rng):
    edges = hypergraph(rng, [30] * 2, {3: 150, 6: 30}, 0.7)[0]
    one = HypergraphCommunities(2, sweeps=4).fit(edges)
    other = HypergraphCommunities(2, sweeps=4).fit([edge[::-1] for edge in edges[::-1]])
    assert np.array_equal(one.memberships_, other.memberships_)


def test_held_out_hyperedges_choose_the_count(rng):
    edges, folds = (
        hypergraph(rng, [20] * 3, {3: 500}, 0.8)[0],
        KFold(2, shuffle=True, random_state=0),
    )
    search = GridSearchCV(HypergraphCommunities(sweeps=4), {"n_clusters": [2, 3]}, cv=folds).fit(
        edges
    )
    model = pickle.loads(pickle.dumps(search.best_estimator_))
    assert model.n_clusters_ == 3
    assert "HOOI on edges of 3" in model.explain()
    assert len(model.plot().axes) == 2


@pytest.mark.parametrize(
    ("count", "edges", "message"),
    [
        (13, CLIQUES, "more than the 12 nodes"),
        (0, CLIQUES, "n_clusters must be"),
        (2, [], "no edge"),
        (2, [(1, 1), (2,)], "no edge"),
        (2, ["ab", "bc"], "single string"),
        (2, [1, 2, 3], "collection of collections"),
        (2, [([1], [2])], "hashable"),
        (2, np.array([[1, 2, np.nan], [1, 2, 3]]), "no padding"),
        (2, np.ones((3, 3, 3)), "does not list hyperedges"),
    ],
)
def test_bad_hypergraphs(count, edges, message):
    with pytest.raises(InvariantError, match=message):
        HypergraphCommunities(count).fit(edges)


def test_layers_that_cancel(cancelling):
    assert agreement(THIRDS, planted.matrix_spectral(cancelling.sum(axis=2) * 1.0, 3)) < 0.1
    model = MultilayerCommunities("auto", "auto").fit(cancelling)
    assert agreement(THIRDS, model.labels_) == 1
    assert model.layer_labels_.tolist() == [0, 1, 0, 1]


def test_any_storage_scale_and_direction(cancelling):
    signed = cancelling[..., 0].astype(int) - cancelling[..., 1]
    upper = cancelling * ~np.tri(90, dtype=bool)[..., None]
    sparse = SparseTensor.of(cancelling), coo_array(cancelling)
    for X in *sparse, upper, signed, cancelling * 1e150, cancelling * 1e-150:
        assert agreement(THIRDS, MultilayerCommunities(3).fit_predict(X)) == 1


def test_a_few_heavy_edges_do_not_drown_the_rest(rng, cancelling):
    X = cancelling * rng.lognormal(0, 3, cancelling.shape)
    model = MultilayerCommunities(3, sweeps=10).fit(X)
    assert agreement(THIRDS, model.labels_) > 0.9
    assert model.score(X) > 0.1


def test_dense_weights_with_an_offset(rng):
    X = 100 + np.eye(3)[np.ix_(THIRDS, THIRDS)][..., None] * [1, -1] + rng.normal(size=(90, 90, 2))
    assert agreement(THIRDS, MultilayerCommunities(3).fit_predict(X)) == 1


def test_layers_that_split_the_nodes_differently_and_vary_in_density(rng):
    labels, halves, ones = np.arange(100) % 4, two_levels(2, 0.2, 0.03), np.ones((2, 2))
    kinds = [np.kron(halves, ones), np.kron(ones, halves)]
    X = multilayer(rng, labels, [density * kind for density in (0.5, 3) for kind in kinds])
    model = MultilayerCommunities(4, 2).fit(X)
    assert agreement(labels, model.labels_) == 1
    assert model.layer_labels_.tolist() == [0, 1, 0, 1]


def test_density_separates_layers_that_are_otherwise_alike(rng):
    X = multilayer(rng, THIRDS, [each * two_levels(3, 0.2, 0.03) for each in (1, 3, 3, 1)])
    assert MultilayerCommunities(3, 2).fit(X).layer_labels_.tolist() == [0, 1, 1, 0]
    with pytest.warns(ConvergenceWarning, match="two clusters of layers"):
        MultilayerCommunities(3, 3).fit(X)


def test_copies_of_a_layer_are_no_new_evidence(rng):
    X = np.repeat(multilayer(rng, THIRDS, [two_levels(3, 0.4, 0.05)]), 8, axis=2)
    assert MultilayerCommunities().fit(X).n_clusters_ == 3


def test_hubs_do_not_take_a_community(rng):
    labels, chances = np.append(THIRDS, [3] * 4), np.full((4, 4), 0.6)
    chances[:3, :3] = [[0.3, 0.12, 0.01], [0.12, 0.3, 0.01], [0.01, 0.01, 0.3]]
    model = MultilayerCommunities(3).fit(multilayer(rng, labels, [chances] * 3))
    assert agreement(THIRDS, model.labels_[:90]) > 0.95


def test_isolated_nodes_and_empty_layers(cancelling):
    X = np.pad(cancelling, 1)
    X[0, 0] = True
    model = MultilayerCommunities(3, 2).fit(X)
    assert model.labels_.tolist() == [-1, *THIRDS, -1]
    assert model.layer_labels_.tolist() == [-1, 0, 1, 0, 1, -1]
    shuffled = np.random.default_rng(0).permutation(92)
    assert model.score(X) > 0.1 > model.score(X[np.ix_(shuffled, shuffled)])
    assert len(pickle.loads(pickle.dumps(model)).plot().axes) == 2


@pytest.mark.parametrize(
    ("counts", "X", "message"),
    [
        ((5, 1), np.ones((4, 4, 2)), "more than the 4 nodes"),
        ((2, 3), np.ones((4, 4, 2)), "more than the 2 layers"),
        ((2, 1), np.ones((2, 4, 4)), "nodes × nodes × layers"),
        ((2, 1), np.zeros((4, 4, 2)), "no edge"),
        ((2, 1), np.full((4, 4, 2), np.nan), "missing"),
        ((2, 1), np.ma.masked_equal(np.ones((4, 4, 2)), 1), "missing|masked"),
    ],
)
def test_bad_layers(counts, X, message):
    with pytest.raises(InvariantError, match=message):
        MultilayerCommunities(*counts).fit(X)


@needs_data
def test_classes_of_a_high_school():
    edges, classes = planted.high_school()
    for chosen, least in ([edge for edge in edges if len(edge) == 3], 0.75), (edges, 0.97):
        model = HypergraphCommunities(9).fit(chosen)
        assert agreement([classes[node] for node in model.nodes_], model.labels_) >= least


@needs_data
def test_research_groups_of_a_department():
    X, scored, groups = planted.aucs()
    for seed in None, 1, 6:
        labels = MultilayerCommunities(7, random_state=seed).fit_predict(X)
        assert agreement(groups, labels[scored]) >= 0.85


def test_more_nodes_than_memory_holds_are_refused():
    X = ic.SparseTensor([[0, 1, 0], [5, 7, 1]], [1, 2], (10**12, 10**12, 2))
    with pytest.raises(ic.LimitError, match="1,000,000,000,000 nodes"):
        MultilayerCommunities(2).fit(X)
