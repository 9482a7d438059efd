"""Which client runs the tasks of a Dask array, and what chunks it may have."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import invariantc as ic

X = np.arange(120.0).reshape(4, 5, 6)


@pytest.fixture(scope="module")
def cluster():
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        yield cluster


def test_a_persisted_array_is_computed_by_the_client_that_holds_it(cluster):
    client = Client(cluster, set_as_default=False)
    try:
        held = client.persist(da.from_array(X, 3) + 1)
        assert ic.evaluate(ic.melon(), held) == np.square(X + 1).sum()
    finally:
        client.close()
    with pytest.raises(ic.DataError, match="closed"):
        ic.evaluate(ic.melon(), held)


def test_empty_chunks_are_passed_over(cluster):
    lazy = da.from_array(X, ((1, 0, 3), (0, 5), (3, 3, 0)))
    with Client(cluster):
        assert ic.detect(lazy, ic.melon(), 1) == ic.detect(X, ic.melon(), 1)
        assert ic.evaluate(ic.Graph.parse("abc,abc"), lazy[:, :4, :4] * 0 + 1, symmetric=True) == 64
