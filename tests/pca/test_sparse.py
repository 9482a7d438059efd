"""``detect`` and ``recover`` on sparse tensors, against the formed tensor and at vast shapes."""

from functools import partial
from itertools import permutations, product
from math import prod

import numpy as np
import pytest

import invariantc as ic
from invariantc.arrays import compaction
from invariantc.pca.recover.sparse_significance import weighted_sums
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor
from tests.helpers import overlaps, traced_peak

SHAPE = 20, 20, 20


def thin_noise(rng, share=0.15):
    return rng.standard_normal(SHAPE) * (rng.random(SHAPE) < share)


def symmetrised(X):
    return sum(X.transpose(order) for order in permutations(range(3)))


def centred(X):
    """Along mode 0, over the entries that are there."""
    return (X != 0) * (X - X.sum(0) / np.maximum((X != 0).sum(0), 1))


def with_gaps(X):
    return np.where(X > 1.5, np.nan, X)


def with_blocks(rng, size, count, blocks, symmetric=False):
    """Scattered noise, and for each width and height a rank-one block of random signs."""
    indices, values, planted = [rng.integers(size, size=(count, 3))], [rng.normal(size=count)], []
    if symmetric:
        indices = [indices[0][:, order] for order in permutations(range(3))]
        values *= 6
    for width, height in blocks:
        vectors = np.zeros((3, size))
        for vector in vectors:
            vector[rng.choice(size, width, replace=False)] = rng.choice([-1, 1], width)
        vectors = vectors[[0, 0, 0]] if symmetric else vectors
        indices.append(np.array(list(product(*map(np.flatnonzero, vectors)))))
        values.append(height * np.prod([u[c] for u, c in zip(vectors, indices[-1].T)], axis=0))
        planted.append(vectors / np.sqrt(width))
    places, entries = np.unique(np.vstack(indices), axis=0, return_inverse=True)
    sums = np.bincount(entries.ravel(), np.concatenate(values))
    return ic.SparseTensor(places, sums, (size,) * 3), planted


@pytest.mark.parametrize(
    ("share", "change", "options"),
    [
        (0.15, np.copy, {"statistic": "invariant"}),
        (0.03, np.copy, {}),
        (0.15, with_gaps, {"graph": ic.pillow()}),
        (0.3, centred, {"graph": ic.pillow()}),
        (0.03, symmetrised, {"graph": ic.tetrahedron()}),
        (0.03, lambda X: with_gaps(symmetrised(X) + X / 10), {"graph": ic.pillow()}),
        (0.15, lambda X: X * 1e150, {"graph": ic.pillow(), "sigma": 0.39e150}),
        (0.03, symmetrised, {"graph": ic.melon(), "sigma": 1}),
        (0.15, np.copy, {"graph": ic.tadpole()}),
        (0.15, np.copy, {"graph": ic.melon().cut("a")}),
        (0.15, np.copy, {"graph": ic.melon().cut("a"), "sigma": 1}),
    ],
)
def test_detect_answers_as_on_the_formed_tensor(share, change, options, rng):
    X = change(thin_noise(rng, share))
    sparse, dense = (ic.detect(each, **options) for each in (ic.SparseTensor.of(X), X))
    assert sparse.z_score == pytest.approx(dense.z_score, rel=1e-3)
    assert sparse.p_value == pytest.approx(dense.p_value, rel=1e-3)
    for name in "graphs", "symmetric_modes", "centred_modes", "missing", "calibration":
        assert getattr(sparse, name) == getattr(dense, name)
    assert bool(sparse.centred_modes) == (change is centred)


@pytest.mark.parametrize("symmetric", [False, True])
def test_recover_finds_the_fit_of_the_formed_tensor(symmetric, rng):
    X, [planted] = with_blocks(rng, 24, 150 if symmetric else 900, [(7, 1.5)], symmetric)
    sparse, dense = ic.recover(X), ic.recover(X.form(), ic.melon())
    assert sparse.significant
    assert sparse.symmetric == symmetric
    assert sparse.beta == pytest.approx(dense.beta)
    assert np.allclose(sparse.vectors, dense.vectors, atol=1e-6)
    assert np.allclose(sparse.overlaps, overlaps(planted, sparse), atol=0.005)
    for start in {"graph": ic.distinct(ic.melon().cut("a"))}, {"method": "unfolding"}:
        assert ic.recover(X, **start).beta == pytest.approx(dense.beta)


def test_recover_all_counts_spikes_and_none_in_noise(rng):
    X, planted = with_blocks(rng, 60, 800, [(7, 2), (7, 1)])
    found = ic.recover_all(X)
    assert [overlaps(*pair).min() > 0.99 for pair in zip(planted, found, strict=True)] == [True] * 2
    assert ic.recover_all(X.with_values(rng.standard_normal(len(X.values)))) == []


def test_an_outlier_does_not_hide_a_spike(rng):
    X, [planted] = with_blocks(rng, 60, 800, [(7, 1)])
    found = ic.recover(X.with_values(np.append(1000, X.values[1:])))
    assert found.significant
    assert found.reweighted
    assert overlaps(planted, found).min() > 0.99


def test_a_deflated_tensor_is_the_dense_residual(rng):
    X, weights = ic.SparseTensor.of(thin_noise(rng)), np.array([2.0, -3.0])
    spikes, probes = rng.standard_normal((2, 3, 20, 2))
    residual = X.form() - np.einsum("r,ir,jr,kr->ijk", weights, *spikes)
    held = X.less(weights[:1], spikes[..., :1], 2**20).less(weights[1:], spikes[..., 1:], 2**20)
    context = Context(data=X)
    assert np.allclose(
        ImplicitTensor.of(held, context).apply(1, probes),
        np.einsum("ijk,ir,kr->jr", residual, *probes[::2]),
    )
    terms = np.einsum("ijk,i,j,k->ijk", residual, *probes[..., 0])
    sums = weighted_sums(held, probes[..., 0], context)
    assert np.allclose(sums, [terms.sum(), np.square(terms).sum()])


def test_a_vast_tensor_takes_the_memory_of_its_entries(rng):
    X, [planted] = with_blocks(rng, 10**4, 5000, [(7, 1)])
    assert ic.detect(X, ic.pillow()).p_value < 1e-6
    found, peak = traced_peak(lambda: ic.recover(X))
    assert overlaps(planted, found).min() > 0.999
    assert peak < 50e6
    with pytest.raises(ic.LimitError, match="without sigma"):
        ic.detect(X, sigma=1, statistic="eigenvalue")


def test_a_tensor_without_entries():
    X = ic.SparseTensor([], [], SHAPE)
    assert not ic.detect(X, ic.pillow()).detected
    assert ic.recover_all(X) == []
    with pytest.raises(ic.DataError, match="every entry"):
        ic.recover(X)


def spread_out(X, sizes, rng):
    """The same entries among many more slices, and where each slice went."""
    places = {size: np.sort(rng.choice(size, max(X.shape), replace=False)) for size in sizes}
    indices = [places[size][column] for size, column in zip(sizes, X.indices.T)]
    return ic.SparseTensor(np.transpose(indices), X.values, sizes), [places[n] for n in sizes]


@pytest.mark.parametrize("sizes", [(10**9,) * 3, (2**62, 10**9, 20)])
def test_detect_takes_the_memory_of_the_entries_however_long_the_modes(sizes, rng):
    X = thin_noise(rng)
    vast, _ = spread_out(ic.SparseTensor.of(X), sizes, rng)
    found, peak = traced_peak(lambda: ic.detect(vast, ic.pillow()))
    assert found.z_score == pytest.approx(ic.detect(X, ic.pillow()).z_score)
    assert peak < 20e6
    observed = ic.LabelledTensor(vast, ("a", "b", "c"), missing=1)
    assert ic.detect(observed, ic.pillow()).missing == prod(sizes) - len(vast.values)


@pytest.mark.parametrize("change", [np.copy, symmetrised])
def test_dropping_empty_slices_changes_no_statistic(change, rng, monkeypatch):
    X, _ = spread_out(ic.SparseTensor.of(change(thin_noise(rng, 0.05))), (10**5,) * 3, rng)
    compact = ic.detect(X)
    monkeypatch.setattr(compaction, "_LONG", 10**6)
    whole = ic.detect(X)
    assert (compact.z_score, compact.p_value) == pytest.approx((whole.z_score, whole.p_value))
    assert (compact.graphs, compact.symmetric_modes) == (whole.graphs, whole.symmetric_modes)


@pytest.mark.parametrize("symmetric", [False, True])
def test_recovered_vectors_lie_on_the_users_slices(symmetric, rng):
    X, _ = with_blocks(rng, 24, 150 if symmetric else 900, [(7, 1.5)], symmetric)
    sizes = (10**6,) * 3 if symmetric else (10**6, 24, 10**6 + 1)
    (vast, places), expected = spread_out(X, sizes, rng), ic.recover(X.form(), ic.melon())
    with pytest.raises(ic.MemoryLimitError) as refused:
        ic.recover(vast, memory_limit=1e6)
    for found in ic.recover(vast, memory_limit=refused.value.least), *ic.recover_all(vast, 1):
        assert (found.beta, found.symmetric) == (pytest.approx(expected.beta), symmetric)
        assert tuple(map(len, found.vectors)) == sizes
        assert np.allclose(list(map(np.take, found.vectors, places)), expected.vectors, atol=1e-6)


def test_vectors_that_no_memory_holds_are_refused_but_noise_needs_none(rng):
    X = ic.SparseTensor(rng.integers(10**15, size=(50, 3)), rng.normal(size=50), (10**15,) * 3)
    for driver in ic.recover, partial(ic.recover_all, rank=2):
        with pytest.raises(ic.MemoryLimitError, match="a number for every slice"):
            driver(X)
    assert ic.recover_all(X) == []
    mirrored = np.vstack([X.indices, X.indices + np.array([1, 0, 0])])
    centred = ic.SparseTensor(mirrored, [*X.values, *-X.values], X.shape)
    assert not ic.detect(centred, ic.pillow()).detected
    with pytest.raises(ic.LimitError, match="centred along mode 0"):
        ic.detect(centred, ic.pillow(), sigma=1)
