"""Missing entries, sparse tensors and files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.models import CP, ODECO, TensorCompletion, Tucker
from tests.helpers import traced_peak
from tests.models.planted import oblique, orthonormal, outer_sum, relative_error
from tests.streaming import Chunked

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

MODELS = Tucker, CP, ODECO
SHAPE = 12, 13, 14


def with_gaps(X, part, rng):
    return np.where(rng.random(X.shape) < part, np.nan, X)


def blocks(shape, rng, side=12):
    """Two orthogonal components on a few slices, and some stray entries."""
    factors = [np.zeros((size, 2)) for size in shape]
    for factor in factors:
        factor[rng.choice(len(factor), (side, 2), replace=False), [0, 1]] = side**-0.5
    rows = [np.array(np.meshgrid(*map(np.flatnonzero, (f[:, k] for f in factors)))) for k in (0, 1)]
    indices = [own.reshape(len(shape), -1).T for own in rows] + [rng.integers(shape, size=(500, 3))]
    indices, first = np.unique(np.vstack(indices), axis=0, return_index=True)
    values = np.repeat([3, 2, 0.1], [side**3, side**3, 500])[first]
    return ic.SparseTensor(indices, values, shape)


@pytest.mark.parametrize("Model", MODELS)
@settings(max_examples=4)
@given(part=st.floats(0.01, 0.6), order=st.integers(2, 4), seed=st.integers(0, 99))
def test_an_exact_tensor_is_recovered_from_some_entries(Model, part, order, seed):
    rng = np.random.default_rng(seed)
    shape = {2: (40, 30), 3: SHAPE, 4: (6, 7, 8, 5)}[order]
    X = outer_sum([5, 3], orthonormal(shape, 2, rng))
    assert relative_error(X, Model(2).fit(with_gaps(X, part, rng)).reconstruct()) < 1e-5


def test_cp_needs_hardly_more_entries_than_completion(rng):
    X = outer_sum([4, 3, 2], oblique((30, 35, 40), 3, rng))
    assert relative_error(X, CP(3).fit(with_gaps(X, 0.96, rng)).reconstruct()) < 1e-6


@pytest.mark.parametrize("Model", MODELS)
def test_every_way_to_leave_entries_out_is_the_same(Model, rng):
    X = outer_sum([50, 30], orthonormal(SHAPE, 2, rng)) + rng.standard_normal(SHAPE)
    holed = with_gaps(X, 0.3, rng)
    seen, expected = ~np.isnan(holed), Model().fit(holed)
    assert np.all(np.equal(expected.rank_, 2))
    assert expected.noise_ == pytest.approx(1, rel=0.1)
    error = relative_error(X * seen, expected.reconstruct() * seen)
    assert expected.relative_error_ == pytest.approx(error)
    table = pd.DataFrame(np.argwhere(seen), columns=list("abc")).assign(value=X[seen])
    for same in np.ma.masked_array(X, ~seen), table:
        np.testing.assert_allclose(Model().fit(same).reconstruct(), expected.reconstruct())


@pytest.mark.parametrize("Model", MODELS)
def test_scores_are_least_squares_on_the_observed_entries(Model, rng):
    model = Model(2).fit(outer_sum([5, 3], orthonormal(SHAPE, 2, rng)))
    new, misfit = with_gaps(rng.standard_normal((3, *SHAPE[1:])), 0.5, rng), 0
    patterns = model.inverse_transform(np.eye(2))
    for sample, scores in zip(new, model.transform(new)):
        seen = ~np.isnan(sample)
        expected, [own], *_ = np.linalg.lstsq(patterns[:, seen].T, sample[seen])
        np.testing.assert_allclose(scores, expected)
        misfit += own
    assert model.score(new) == pytest.approx(1 - misfit / np.nansum(new**2))
    with pytest.raises(ic.DataError, match="slice 1 of mode 0"):
        model.transform(new * np.array([1, np.nan, 1])[:, None, None])


def test_completion_without_a_penalty_gives_the_same_fit(rng):
    X = outer_sum([50, 30], oblique(SHAPE, 2, rng)) + rng.standard_normal(SHAPE)
    holed = with_gaps(X, 0.4, rng)
    for Model in CP, Tucker:
        completed = TensorCompletion(2, Model.__name__.lower(), alpha=0, tol=1e-9).fit(holed)
        assert relative_error(completed.reconstruct(), Model(2).fit(holed).reconstruct()) < 1e-2


@pytest.mark.parametrize("Model", MODELS)
def test_a_sparse_tensor_gives_the_fit_of_its_array(Model, rng):
    X = blocks((50, 60, 70), rng)
    sparse, dense = Model(2).fit(X), Model(2).fit(array := X.form())
    assert sparse.relative_error_ == pytest.approx(dense.relative_error_, rel=1e-4)
    assert relative_error(dense.reconstruct(), sparse.reconstruct()) < 1e-4
    np.testing.assert_allclose(sparse.transform(X), sparse.transform(array), atol=1e-9)
    assert sparse.score(X) == pytest.approx(sparse.score(array))


@pytest.mark.parametrize(
    "model",
    [Tucker(2), CP(2), ODECO(2), CP(2, True), CP(2, loss="poisson"), Tucker(2, True)],
    ids=repr,
)
def test_a_vast_sparse_tensor_is_never_formed(model, rng):
    X = blocks((3000, 4000, 5000), rng)
    model.fit(X)
    model, peak = traced_peak(lambda: model.fit(X))
    assert peak < 2e7
    assert model.relative_error_ < 0.05


def test_a_vast_table_of_observed_entries_is_never_formed(rng):
    shape = 300, 400, 500
    factors = [1 + rng.random((size, 1)) for size in shape]
    indices = np.unique(rng.integers(shape, size=(30_000, 3)), axis=0)
    values = np.prod([f[column, 0] for f, column in zip(factors, indices.T)], axis=0)
    entries = ic.SparseTensor(indices, values, shape)
    table = ic.LabelledTensor(entries, ("a", "b", "c"), missing=entries.size - len(values))
    for Model in MODELS:
        model, peak = traced_peak(lambda Model=Model: Model(1).fit(table))
        assert peak < 2e7
        assert abs(model.factors_[2].T @ factors[2]) == pytest.approx(np.linalg.norm(factors[2]))


@pytest.mark.parametrize(
    ("model", "gaps"),
    [(CP(), 0), (CP(2, True), 0), (CP(2), 0.2), (CP(2, loss="huber"), 0), (Tucker(2), 0.2)],
    ids=repr,
)
def test_a_file_gives_the_fit_in_memory_within_the_limit(model, gaps, rng):
    shape = 50, 60, 70
    factors = [np.abs(factor) for factor in oblique(shape, 2, rng)]
    X = with_gaps(outer_sum([900, 600], factors) + rng.standard_normal(shape), gaps, rng)
    expected = model.fit(X).reconstruct()
    model.set_params(memory_limit=X.nbytes).fit(file := Chunked(X, (10, 20, 35)))
    assert relative_error(expected, model.reconstruct()) < 1e-3
    assert traced_peak(lambda: model.fit(file))[1] < X.nbytes
