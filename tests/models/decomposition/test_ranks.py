import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from invariantc.experiments.noises import draw_noise
from invariantc.models import CP, ODECO, Tucker
from invariantc.models.decomposition.spectra import count_above_noise, spectral_ranks
from invariantc.runtime.context import Context
from tests.models.planted import oblique, orthonormal, outer_sum

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("Model", [Tucker, CP, ODECO])
@pytest.mark.parametrize(
    ("shape", "weights", "noise"),
    [
        ((20, 22, 24), [3000, 2000, 25], 1),
        ((2000, 4, 5), [300, 200], 1),
        ((30, 20), [50, 30], 1),
        ((6, 7, 8, 9), [1, 1e-3, 1e-6], 0),
    ],
)
def test_the_planted_rank_is_found(Model, shape, weights, noise, rng):
    X = outer_sum(weights, orthonormal(shape, len(weights), rng))
    assert np.all(np.equal(Model().fit(X + noise * rng.standard_normal(shape)).rank_, len(weights)))


@pytest.mark.parametrize("Model", [Tucker, CP, ODECO])
def test_pure_noise_gets_one_component_and_a_warning(Model, rng):
    with pytest.warns(ConvergenceWarning, match="no stronger than noise"):
        assert np.max(Model().fit(rng.standard_normal((12, 13, 14))).rank_) == 1


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_cp_counts_more_components_than_an_unfolding_shows(noise, rng):
    factors = [orthonormal([12], 4, rng)[0] @ each for each in oblique((4, 4, 4), 5, rng)]
    X = outer_sum([5, 5, 4, 4, 3], factors) + noise * rng.standard_normal((12,) * 3)
    assert CP().fit(X).rank_ == 5


def test_the_rounding_of_single_precision_is_no_component(rng):
    X = outer_sum([3, 2], oblique((8, 9, 10), 2, rng)).astype(np.float32)
    assert (CP().fit(X).rank_, Tucker().fit(X).rank_) == (2, (2, 2, 2))


def test_the_three_amino_acids_are_told_from_scatter(amino):
    X = np.load(amino)
    assert (CP().fit(X).rank_, Tucker().fit(X).rank_) == (3, (3, 3, 3))


def test_endless_structure_is_a_background(rng):
    weights = [100, 60, 40, *(1 / np.arange(1, 200))]
    X = outer_sum(weights, oblique((30, 30, 30), len(weights), rng))
    evidence = spectral_ranks(X, 1e-12, Context())
    assert (evidence.ranks, evidence.beyond) == ((3, 3, 3), "background")
    assert CP().fit(X).rank_ == 3


def test_centring_and_unequal_noise_are_no_signal(rng):
    X = rng.standard_normal((30, 30, 30)) * rng.uniform(0.3, 3, (30, 1, 1))
    evidence = spectral_ranks(X - X.mean(axis=1, keepdims=True), 1e-12, Context())
    assert (evidence.ranks, evidence.beyond) == ((0, 0, 0), "noise")


@pytest.mark.parametrize("shape", [(4, 30), (20, 20), (15, 400)])
def test_noise_seldom_stands_above_itself(shape, rng):
    spectra = np.linalg.svd(rng.standard_normal((300, *shape)), compute_uv=False)
    assert np.mean([count_above_noise(each, each @ each, *shape) > 0 for each in spectra]) < 0.02


def _doubly_centred(X):
    X = X - X.mean(axis=1, keepdims=True)
    return X - X.mean(axis=2, keepdims=True)


@pytest.mark.parametrize(
    ("edit", "rank"),
    [
        (lambda X: np.concatenate([X, X[:, :1]], axis=1), 2),
        (lambda X: np.concatenate([X, 0 * X[:, :3]], axis=1), 2),
        (lambda X: np.concatenate([X, 0 * X[:, :1] + 5], axis=1), 3),
        (lambda X: X - X.mean(axis=1, keepdims=True), 2),
        (_doubly_centred, 2),
    ],
    ids=["repeated", "zero", "constant", "centred", "doubly centred"],
)
def test_directions_without_noise_do_not_make_the_rest_a_signal(edit, rank, rng):
    X = outer_sum([200, 150], orthonormal((200, 5, 6), 2, rng)) + rng.standard_normal((200, 5, 6))
    assert (CP().fit(edit(X)).rank_, Tucker().fit(edit(X)).rank_) == (rank, (rank,) * 3)


def test_samples_that_are_symmetric_matrices_have_their_rank(rng):
    samples, nodes = orthonormal((150, 8), 2, rng)
    X = outer_sum([200, 150], [samples, nodes, nodes]) + rng.standard_normal((150, 8, 8))
    assert CP().fit(X + X.transpose(0, 2, 1)).rank_ == 2


def test_repeated_slices_that_are_a_pattern_are_exact(rng):
    blocks = np.kron(rng.standard_normal((3, 3, 3)), np.ones((2, 3, 2)))
    assert Tucker().fit(blocks).rank_ == (3, 3, 3)


def test_an_automatic_odeco_has_no_empty_component(rng):
    X = outer_sum([2, 1], [*orthonormal((5, 6), 2, rng), rng.random((4, 1)) * np.ones(2)])
    assert ODECO().fit(X).rank_ == 1


def in_correlated_noise(recipe, shape, weights, seed):
    noise = draw_noise(recipe, shape, rng := np.random.default_rng(seed))
    return noise / noise.std() + outer_sum(weights, orthonormal(shape, len(weights), rng))


@pytest.mark.filterwarnings("ignore:.*no stronger than noise")
@pytest.mark.parametrize(
    ("Model", "recipe", "shape", "weights", "rank"),
    [
        (Tucker, "ar90on2", (10, 12, 110), [0], 1),
        (Tucker, "ar90on0", (8, 20, 60), [60, 60], 2),
        (CP, "ar50on2", (5, 40, 60), [21, 21], 2),
    ],
)
def test_correlated_noise_in_a_thin_tensor_is_not_counted(Model, recipe, shape, weights, rank):
    X = in_correlated_noise(recipe, shape, weights, seed=1)
    assert np.all(np.equal(Model(random_state=1).fit(X).rank_, rank))


def test_many_components_that_end_above_white_noise_are_no_background(rng):
    shape = (60, 60, 60)
    X = outer_sum(np.linspace(110, 55, 22), orthonormal(shape, 22, rng))
    X += rng.standard_normal(shape)
    assert spectral_ranks(X, 1e-12, Context()).beyond == "noise"
    assert CP(random_state=0).fit(X).rank_ == 22
