import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as agreement

import invariantc as ic
from invariantc.models import HypergraphCommunities, MultilayerCommunities
from tests.models import planted_networks as planted

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
needs_data = pytest.mark.skipif(
    not planted.DATA.exists(), reason="the real networks are not distributed with the project"
)
SIXTHS = np.arange(180) % 6


def test_the_clearest_level_is_chosen_and_the_finer_one_kept(rng, tmp_path):
    chances = 0.005 + 0.25 * np.kron(np.eye(3), np.ones((2, 2))) + 0.4 * np.eye(6)
    X = np.pad(planted.multilayer(rng, SIXTHS, [chances]), [(0, 1), (0, 1), (0, 0)])
    ic.save_model(MultilayerCommunities(sweeps=10).fit(X), tmp_path / "model.npz")
    model = ic.load_model(tmp_path / "model.npz")
    assert model.labels_.tolist() == model.levels_[3].tolist() == [*SIXTHS // 2, -1]
    assert max(model.levels_) == 6
    assert agreement(SIXTHS, model.levels_[6][:-1]) > 0.9


def test_communities_that_are_no_hierarchy_are_all_kept(rng):
    two_bipartite_graphs = 0.01 + 0.3 * np.kron(np.eye(2), 1 - np.eye(2))
    X = planted.multilayer(rng, labels := np.arange(100) % 4, [two_bipartite_graphs])
    assert agreement(labels, MultilayerCommunities(sweeps=10).fit_predict(X)) == 1


@pytest.mark.parametrize("count", [4, 6])
def test_too_many_communities_give_a_warning(rng, count):
    edges = planted.hypergraph(rng, [20] * 3, {2: 400}, 0.7)[0]
    with pytest.warns(ConvergenceWarning, match="too many"):
        HypergraphCommunities(count).fit(edges)


def test_labels_that_vary_with_the_seed_give_a_warning():
    clique, one, none = np.ones((12, 12)), np.eye(12), np.zeros((12, 12))
    X = np.block([[clique, none, one], [none, clique, one], [one, one, none]])  # a third are torn
    with pytest.warns(ConvergenceWarning, match="vary with random_state"):
        MultilayerCommunities(2).fit(X)


@needs_data
def test_the_classes_of_a_primary_school_are_its_clearest_level():
    counts, classes = planted.primary_school()
    edges = planted.school_hypergraphs(counts)["pairs, and triangles of one hour"]
    assert agreement(classes, HypergraphCommunities(sweeps=6).fit_predict(edges)) >= 0.9
