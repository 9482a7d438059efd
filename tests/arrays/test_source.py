"""Every kind agrees with the array that it stands for, and a new kind is one class."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings

import invariantc as ic
from invariantc.arrays import as_source
from invariantc.arrays.differences import differences
from invariantc.arrays.reductions import check_finite, fibre_sums
from invariantc.arrays.symmetry import averaged
from invariantc.arrays.views import selected, transposed
from invariantc.models import MultilayerCommunities, Tucker
from tests.helpers import einsum, overlaps, seeds
from tests.streaming import Chunked

LIMIT = 5000


class Quantised(ic.Source):
    """A toy kind: 16-bit integers and a step, decoded when they are read."""

    def __init__(self, array, step=1e-3):
        self.shape, self._codes, self._step = array.shape, np.rint(array / step).astype("i2"), step

    def __getitem__(self, block):
        return self._codes[block] * self._step


@pytest.mark.parametrize("limit", [None, 300_000])
def test_a_new_kind_of_tensor_takes_one_class(limit):
    X, planted = ic.spiked_tensor((30, 32, 34), 40, rng=1)
    toy, X = Quantised(X), np.rint(X * 1000) * 1e-3
    options = {"memory_limit": limit}
    assert ic.evaluate(ic.pillow(), toy, **options) == pytest.approx(einsum(ic.pillow(), X))
    assert ic.detect(toy, **options).z_score == pytest.approx(ic.detect(X).z_score)
    found = ic.recover(toy, **options)
    assert found.beta == pytest.approx(ic.recover(X).beta)
    assert overlaps(planted, found).min() > 0.95
    model, plain = Tucker(**options).fit(toy), Tucker().fit(X)
    assert model.rank_ == plain.rank_ == (1, 1, 1)
    np.testing.assert_allclose(model.transform(toy), plain.transform(X), atol=1e-2)


def test_a_new_kind_may_have_labels():
    X, _ = ic.spiked_tensor((8, 9, 10), 30, rng=1)
    named = ic.LabelledTensor(Quantised(X), ("a", "b", "c"))
    assert ic.recover(named).dims == Tucker(1).fit(named).dims_ == ("a", "b", "c")


@dataclass
class Blocks(ic.Source):
    """Two communities in each layer. As a plain data class it has no hash."""

    shape: tuple

    def __getitem__(self, block):
        i, j, layer = np.ogrid[block]
        return 1.0 * (i % 2 == j % 2) * (i != j) + 0 * layer


def test_a_new_kind_needs_no_hash_and_suits_networks():
    toy = Blocks((12, 12, 3))
    assert ic.Context(limit=1e5).energy(toy) == 12 * 5 * 3
    labels = MultilayerCommunities(2).fit(toy).labels_
    assert set(labels[::2]).isdisjoint(labels[1::2])


@pytest.mark.parametrize("limit", [-1, "x"])
def test_a_context_checks_its_limit(limit):
    with pytest.raises(ic.InvariantError, match="memory_limit"):
        ic.Context(limit)


KINDS = {
    "array": lambda X: X,
    "Fortran": np.asfortranarray,
    "file": lambda X: Chunked(X, (2, 3, 2)),
    "sparse": ic.SparseTensor.of,
    "toy": lambda X: Quantised(X, 1),
}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(seed=seeds)
def test_views_and_reductions_agree_with_numpy(kind, seed):
    rng = np.random.default_rng(seed)
    shape = (*[rng.integers(2, 7)] * 2, rng.integers(2, 7))
    X = (rng.integers(-4, 5, shape) * (rng.random(shape) < 0.6)).astype(float)
    X[0, 1, 0] = 5
    tensor, order = as_source(KINDS[kind](X)), rng.permutation(shape[2])
    pairs = order[len(order) % 2 :].reshape(2, -1)
    for view, expected in [
        (tensor.map_blocks(lambda _, values: values**3, LIMIT), X**3),
        (transposed(tensor, (2, 0, 1)), X.transpose(2, 0, 1)),
        (selected(tensor, {2: order}, LIMIT), X[..., order]),
        (differences(tensor, 2, pairs, LIMIT), X[..., pairs[0]] - X[..., pairs[1]]),
        (averaged(tensor, [0], 1, LIMIT), (X + X.swapaxes(0, 1)) / 2),
    ]:
        np.testing.assert_array_equal(view.to_array(), expected)
    assert check_finite(tensor, LIMIT) == (5, 0)
    assert tensor.map_reduce(lambda _, values: values.sum(), LIMIT, 0) == X.sum()
    norms, sums = np.hstack(list(fibre_sums(tensor, (1,), [lambda _, v: v], 4, LIMIT)))
    assert (norms.sum(), sums @ sums) == (np.sum(X**2), np.sum(X.sum(1) ** 2))
