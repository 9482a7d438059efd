"""pyttb's objects give what the same entries give as an array or a SparseTensor."""

import numpy as np
import pytest

import invariantc as ic
from invariantc import models

ttb = pytest.importorskip("pyttb")

X = ic.spiked_tensor((6, 7, 8), 30, rng=0)[0]
THINNED = np.where(np.random.default_rng(0).random(X.shape) < 0.6, X, 0)


@pytest.fixture(params=["tensor", "sptensor"])
def pair(request):
    """An object of pyttb, and our own form of it."""
    if request.param == "tensor":
        return ttb.tensor(X), X
    return ttb.tensor(THINNED).to_sptensor(), ic.SparseTensor.of(THINNED)


def test_an_invariant_is_what_pyttb_computes(pair):
    assert ic.evaluate(ic.melon(), pair[0]) == pytest.approx(pair[0].norm() ** 2)


def test_the_modes_keep_their_order(pair):
    vectors = [np.arange(size, dtype=float) for size in X.shape]
    u, v, w = vectors
    T, (U, V, W) = ic.Tensor(3), (ic.Tensor(1, name=name) for name in "UVW")
    i, j, k = ic.indices("i j k")
    graph = ic.contract(T[i, j, k] * U[i] * V[j] * W[k])
    assert ic.evaluate(graph, pair[0], U=u, V=v, W=w) == pytest.approx(pair[0].ttv(vectors))


def test_detection_and_recovery(pair):
    theirs, ours = pair
    assert ic.detect(theirs, sigma=1).p_value == pytest.approx(ic.detect(ours, sigma=1).p_value)
    assert ic.detect(theirs).detected == ic.detect(ours).detected
    assert ic.recover(theirs).beta == pytest.approx(ic.recover(ours).beta)
    assert len(ic.recover_all(theirs, rank=2)) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.CP(1, random_state=0),
        lambda: models.Tucker((1, 1, 1)),
        lambda: models.MultiwayPCA(1, random_state=0),
    ],
)
def test_estimators(pair, make):
    theirs, ours = pair
    expected = make().fit(ours).transform(ours)
    np.testing.assert_allclose(make().fit(theirs).transform(theirs), expected, atol=1e-6)


def test_completion_takes_the_stored_entries_as_observed():
    truth = np.einsum("i,j,k", *(np.linspace(1, 2, size) for size in X.shape))
    seen = ttb.tensor(truth * (THINNED != 0)).to_sptensor()
    model = models.TensorCompletion(1, random_state=0).fit(seen)
    unseen = model.predict(np.argwhere(THINNED == 0))
    np.testing.assert_allclose(unseen, truth[THINNED == 0], rtol=1e-3)


def test_a_list_of_tensors_is_stacked():
    assert ic.evaluate(ic.melon(), [ttb.tensor(each) for each in X]) == pytest.approx((X**2).sum())


def test_conversion_to_a_sparse_tensor(pair):
    np.testing.assert_array_equal(ic.SparseTensor.of(pair[0]).form(), pair[0].double())


def test_an_sptensor_without_entries_or_of_a_vast_shape():
    assert ic.evaluate(ic.melon(), ttb.sptensor(shape=(2, 3, 4))) == 0
    vast = ttb.sptensor(np.array([[0, 1, 2], [9, 9, 9]]), np.array([[3.0], [4.0]]), (10**6,) * 3)
    assert ic.evaluate(ic.melon(), vast) == 25


def test_a_factored_or_unfolded_tensor_is_refused_with_the_call_that_works():
    factors = [np.ones((size, 1)) for size in X.shape]
    kruskal = ttb.ktensor(factors)
    for given, method in [
        (kruskal, "full"),
        (ttb.ttensor(ttb.tensor(np.ones((1, 1, 1))), factors), "full"),
        (ttb.sumtensor([kruskal]), "full"),
        (kruskal.full().to_tenmat(np.array([0])), "to_tensor"),
        (kruskal.full().to_sptensor().to_sptenmat(np.array([0])), "to_sptensor"),
    ]:
        for use in (ic.detect, models.CP(1).fit):
            with pytest.raises(ic.DataError, match=rf"{type(given).__name__} of pyttb.*{method}"):
                use(given)
        assert ic.evaluate(ic.melon(), getattr(given, method)()) == X.size
