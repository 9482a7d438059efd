import pickle

import numpy as np
import pytest
from scipy.sparse import coo_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

import invariantc as ic
from invariantc.errors import InvariantError, LimitError
from invariantc.models import TensorCompletion
from tests.models.planted import orthonormal, outer_sum, relative_error
from tests.models.planted_measurements import (
    diagonal_core,
    random_indices,
    random_tucker,
    tucker_entries,
    tucker_tensor,
    with_gaps,
)

SHAPE = 29, 30, 31


@pytest.fixture
def truth(rng):
    return outer_sum([2, 1], orthonormal(SHAPE, 2, rng))


@pytest.fixture
def X(truth, rng):
    return with_gaps(truth, 0.75, rng)


def quick(rank=1, decomposition="cp", **options):
    return TensorCompletion(rank, decomposition, alpha=0, n_init=1, **options)


def test_an_ill_conditioned_tensor_from_a_few_entries_is_never_formed(rng):
    shape, count = (150, 160, 170), 25_000
    core, factors = diagonal_core([1, 0.1]), random_tucker(shape, (2, 2, 2), rng)[1]
    indices = random_indices(shape, count + 1000, rng)
    values = tucker_entries(core, factors, indices)
    entries = ic.SparseTensor(indices[:count], values[:count], shape)
    model = TensorCompletion(2).fit(entries)
    assert relative_error(values[count:], model.predict(indices[count:])) < 1e-9
    assert f"held as {count} entries" in model.explain()
    assert "form the tensor" not in model.explain()


def test_auto_finds_unequal_ranks_under_noise(rng):
    shape, noise = (20, 25, 30), 0.001
    truth = tucker_tensor(*random_tucker(shape, (1, 2, 2), rng))
    X = with_gaps(truth + noise * rng.standard_normal(shape), 0.8, rng)
    model = TensorCompletion().fit(X)
    assert model.rank_ == (1, 2, 2)
    assert np.linalg.norm(model.reconstruct() - truth) < 1.3 * noise * np.sqrt(125 / 0.8)


def test_every_form_of_input_gives_the_same_fit(X, truth):
    seen = ~np.isnan(X)
    indices, values, everywhere = np.argwhere(seen), X[seen], np.argwhere(np.ones(SHAPE))
    hidden = np.where(seen, X, np.resize([np.nan, np.inf, 1e9], SHAPE))
    X.flags.writeable = False
    expected = quick(2).fit(X)
    assert relative_error(truth, outer_sum(expected.weights_, expected.factors_)) < 1e-9
    for data in [
        (np.ma.array(hidden, mask=~seen),),
        (coo_array((values, tuple(indices.T)), SHAPE),),
        (everywhere.astype(float), X.ravel()),
    ]:
        np.testing.assert_array_equal(quick(2).fit(*data).weights_, expected.weights_)
    np.testing.assert_allclose(expected.predict([[1, 2, 3]] * 2), [truth[1, 2, 3]] * 2)
    assert expected.score(np.where(seen, np.nan, truth)) == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_do_not_matter(X, truth, unit):
    assert relative_error(truth, quick(2).fit(X * unit).reconstruct() / unit) < 1e-9


@pytest.mark.parametrize("shape", [(120, 130), (11, 12, 10, 13)])
def test_other_orders(shape, rng):
    truth = outer_sum([1], [1 + rng.random((size, 1)) for size in shape])
    assert relative_error(truth, quick().fit(with_gaps(truth, 0.7, rng)).reconstruct()) < 1e-9


@pytest.mark.parametrize("value", [0, 7])
def test_a_constant_tensor_of_bytes(X, value):
    given = np.ma.array(np.full(SHAPE, value, np.uint8), mask=np.isnan(X))
    np.testing.assert_allclose(TensorCompletion().fit(given).reconstruct(), value, atol=1e-9)


def test_the_nuclear_norm_completes_a_small_tensor(rng):
    truth = outer_sum([1], [1 + rng.random((size, 1)) for size in (6, 7, 8)])
    model = TensorCompletion(penalty="nuclear", alpha=1e-7).fit(with_gaps(truth, 0.7, rng))
    assert relative_error(truth, model.reconstruct()) < 1e-4
    for title in "Gram matrix of unfolding 2", "cap the singular":
        assert f"== {title}" in model.explain()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_with_few_entries_it_reads_them_by_sparse_programs(rng):
    X = with_gaps(np.ones((12, 12, 12)), 0.08, rng)
    text = TensorCompletion(penalty="nuclear", alpha=1e-6, max_iter=3).fit(X).explain()
    assert "== observed entries" in text
    assert "== adjoint" in text


def warnings_of(model, X):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X)
    return " ".join(str(each.message) for each in caught)


def test_what_cannot_be_known_gives_a_warning(X, truth, rng):
    assert "no better than a constant" in warnings_of(quick(), rng.standard_normal(SHAPE))
    X[3] = np.nan
    X[3, 0, 0] = truth[3, 0, 0]
    assert "such as slice 3, have fewer observed entries" in warnings_of(quick(2), X)
    blocks = np.full(SHAPE, np.nan)
    blocks[:4, :5, :5], blocks[4:, 5:, 5:] = 1, 1
    assert "2 groups" in warnings_of(quick(), blocks)


def test_bad_input(X):
    empty, pair = X.copy(), [[0, 0], [1, 1]]
    empty[:, 4] = np.nan
    for model, data, message in [
        (quick(), (empty,), "slice 4 of mode 1 has no observed entry"),
        (quick(), (ic.SparseTensor(pair, [1, 2], (2, 10**12)),), "slice 2 of mode 1"),
        (quick(), (X * np.nan,), "at least 2 entries"),
        (quick(), (np.nan_to_num(X, nan=np.inf),), "infinite entry at"),
        (quick(), (np.ones(5),), "at least 2 axes"),
        (quick(), ([*pair, [1, 1]], [1, 2, 3]), r"\(1, 1\) are repeated"),
        (quick(), ([[0, -1], [1, 1]], [1, 2]), "out of range"),
        (quick(shape=(2, 1)), (pair, [1, 2]), r"out of range for the shape \(2, 1\)"),
        (quick(), ([[0, 0.5], [1, 1]], [1, 2]), "whole numbers"),
        (quick(), (pair, [1, 2, 3]), "one number for each"),
        (quick(30, "tucker"), (X,), "above the dimension 29"),
        (quick(solver="islet"), (X,), "solver must be one of"),
        (TensorCompletion(penalty="entries"), (X,), "penalty must be one of 'nuclear'"),
    ]:
        with pytest.raises(InvariantError, match=message):
            model.fit(*data)
    diagonal = np.repeat(np.arange(300)[:, None], 3, axis=1)
    with pytest.raises(LimitError, match="forms the tensor"):
        TensorCompletion(penalty="nuclear").fit(diagonal, np.ones(300))


def test_in_scikit_learns_tools(X):
    indices = np.argwhere(~np.isnan(X))
    search = GridSearchCV(
        quick(shape=SHAPE), {"rank": [1, 2]}, cv=KFold(2, shuffle=True, random_state=0)
    )
    best = search.fit(indices, X[tuple(indices.T)]).best_estimator_
    assert best.rank_ == 2
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(best)).reconstruct(), best.reconstruct()
    )
    assert len(best.plot().axes) == 3
    for bad, message in ([[0, 0, 31]], "out of range"), ([0, 0, 1], "a row for each entry"):
        with pytest.raises(InvariantError, match=message):
            best.predict(bad)


def test_a_spare_component_does_not_hide_in_an_unobserved_fibre():
    rng, shape, ranks = np.random.default_rng(5), (18, 25, 32), (2, 3, 2)
    factors = [rng.standard_normal(each) for each in zip(shape, ranks)]
    truth = np.einsum("abc,ia,jb,kc->ijk", rng.standard_normal(ranks), *factors)
    model = TensorCompletion(3)
    assert "used instead" in warnings_of(model, np.where(rng.random(shape) < 0.2, truth, np.nan))
    np.testing.assert_allclose(model.reconstruct(), truth, atol=1e-6)
