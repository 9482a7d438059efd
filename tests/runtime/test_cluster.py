"""Programs and drivers on a cluster of two worker processes."""

import os
import signal
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client

import invariantc as ic
from invariantc.experiments.noises import prepared
from invariantc.runtime.cluster import local_cluster
from tests.models.planted import orthonormal, outer_sum
from tests.streaming import assert_same_detection, assert_same_recovery, habitual


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, Client(cluster) as client:
        yield client


def on_workers(X, chunks):
    """A Dask array whose chunks cannot be made in this process."""
    here = os.getpid()

    def guarded(chunk):
        assert os.getpid() != here
        return chunk

    return da.from_array(X, chunks).map_blocks(guarded, meta=X[:0, :0, :0])


@pytest.fixture
def received(client, monkeypatch):
    """The sizes of the arrays that come back to the client."""
    sizes, gather = [], client.gather

    def note(value):
        if isinstance(value, np.ndarray):
            sizes.append(value.size)
        elif isinstance(value, list | tuple | dict):
            for member in value.values() if isinstance(value, dict) else value:
                note(member)

    monkeypatch.setattr(client, "gather", lambda *a, **k: note(found := gather(*a, **k)) or found)
    return sizes


@pytest.mark.parametrize("chunks", [(8, 24, 28), ((3, 10, 7), 12, 9)])
def test_graphs_are_exact(received, chunks):
    X = np.random.default_rng(0).integers(-3, 4, (20, 24, 28)).astype("int8")
    graphs = [ic.melon(), ic.pillow(0), ic.pillow(2), ic.tetrahedron(), ic.tetrahedron().cut("c")]
    for what in *graphs, graphs:
        found = ic.evaluate(what, on_workers(X, chunks), memory_limit=200_000)
        np.testing.assert_equal(found, ic.evaluate(what, X))
    assert 0 < max(received) <= 28**2


def test_a_persisted_array_with_other_operands_and_a_batch(received):
    X, matrix = habitual("plain")[:, :20], np.arange(60.0).reshape(20, 3)
    T, B = ic.Tensor(3), ic.Tensor(2, name="B")
    i, j, k, r = ic.indices("i j k r")
    held = on_workers(X, 10).persist()
    found = ic.evaluate(ic.contract(T[i, j, k] * B[j, r], out=(k, r)), T=held, B=matrix)
    np.testing.assert_allclose(found, np.einsum("ijk,jr->kr", X, matrix))
    np.testing.assert_allclose(ic.evaluate(ic.melon(2), held, batch=True), np.square(X).sum((1, 2)))
    assert max(received) <= 32 * 3


@pytest.mark.parametrize("habit", ["plain", "symmetric", "centred", "missing"])
def test_detect(received, habit):
    X, detect = habitual(habit), partial(ic.detect, statistic="invariant", correlated=())
    assert_same_detection(detect(on_workers(X, (16, 32, 16))), detect(X))
    assert max(received) < X.size  # the most are the sums of fibres


def test_correlated_noise_is_whitened_on_the_workers(received):
    X = prepared(habitual("plain", beta=40), "ar80on1", None)
    found = ic.detect(on_workers(X, (16, 32, 32)))
    assert (found.detected, found.correlated_modes) == (True, (1,))
    assert max(received) <= 32**2


@pytest.mark.parametrize("graph", [None, ic.melon()])
def test_detect_with_sigma(client, graph):
    X = habitual("plain")
    found = ic.detect(on_workers(X, 16), graph, sigma=1)
    assert_same_detection(found, ic.detect(X, graph, sigma=1))


@pytest.mark.parametrize("habit", ["plain", "symmetric"])
def test_recover(received, habit):
    X = habitual(habit, beta=60)
    assert_same_recovery(ic.recover(on_workers(X, (16, 32, 32))), ic.recover(X))
    assert max(received) <= 32**2


@pytest.mark.parametrize("rank", [2, "auto"])
def test_tucker(received, rank):
    rng = np.random.default_rng(0)
    X = outer_sum([90, 70], orthonormal((20, 22, 24), 2, rng))
    if rank == "auto":  # exact, with a repeated slice
        X[3] = X[4]
    else:
        X += rng.standard_normal(X.shape)
        X[3, 4, 5], X[3, 9, 5], X[15, 1, 7] = 500, -300, 400
    remote = on_workers(X, (10, 22, 24))
    found, expected = (ic.models.Tucker(rank).fit(each) for each in (remote, X))
    assert (found.rank_, found.heavy_tails_) == ((2, 2, 2), rank == 2)
    np.testing.assert_allclose(found.reconstruct(), expected.reconstruct(), atol=1e-2)
    np.testing.assert_allclose(found.transform(remote), found.transform(X), atol=1e-9)
    assert max(received) <= X.size // 4


def test_the_input_checks_hold(client):
    X = habitual("plain")
    with pytest.raises(ic.DataError, match="not symmetric"):
        ic.evaluate(ic.melon(), on_workers(X, 16), symmetric=True)
    X[20, 3, 17] = np.nan
    for run in partial(ic.detect, sigma=1), partial(ic.evaluate, ic.pillow()):
        with pytest.raises(ic.DataError, match=r"NaN\) at \(20, 3, 17\)"):
            run(on_workers(X, 16))
    masked = da.ma.masked_invalid(on_workers(X, 16))
    assert ic.detect(masked, ic.pillow()).missing == 1
    unknown = on_workers(X, 16)
    with pytest.raises(ic.ShapeError, match="compute_chunk_sizes"):
        ic.detect(unknown[unknown[:, 0, 0] > 0])


def test_a_worker_is_killed_in_mid_run(client, tmp_path):
    X = np.random.default_rng(1).integers(-3, 4, (48, 30, 30)).astype(float)

    def fatal_once(chunk):
        """The worker that comes to its third chunk dies, with the results that it holds."""
        with open(tmp_path / str(os.getpid()), "a") as log:
            log.write(".")
        if Path(log.name).stat().st_size == 3:
            try:
                (tmp_path / "killed").mkdir()
            except FileExistsError:
                return chunk
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    before = set(client.run(os.getpid).values())
    array = da.from_array(X, (4, 30, 30)).map_blocks(fatal_once, meta=X[:0, :0, :0])
    graphs = [ic.tetrahedron(), ic.melon()]
    assert ic.evaluate(graphs, array, memory_limit=400_000) == ic.evaluate(graphs, X)
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
