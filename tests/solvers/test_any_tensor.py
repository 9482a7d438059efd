"""The solvers give on a file, within a limit, what they give on its array."""

import numpy as np
import pytest

import invariantc as ic
from invariantc import solvers
from invariantc.arrays import as_source
from tests.helpers import traced_peak
from tests.streaming import Chunked

X, _ = ic.spiked_tensor((70, 80, 90), [900, 500], rng=1)
LIMIT = X.nbytes // 3


def power(tensor, context):
    implicit = solvers.ImplicitTensor.of(tensor, context)
    return solvers.deflation(implicit, 2, context.random, n_starts=2).weights


def als(tensor, context):
    return solvers.CompressedALS(tensor, 2, context, solvers.ALSOptions()).fit(2).loss


def hooi(tensor, context):
    return np.linalg.norm(solvers.hooi(tensor, (2, 2, 2), context).core)


def singular_values(tensor, context):
    return solvers.mode_svd(tensor, 1, 2, context)[0]


@pytest.mark.parametrize("solve", [power, als, hooi, singular_values])
def test_a_method_works_beyond_memory(solve):
    def on_file():
        return solve(as_source(Chunked(X, (10, 20, 30))), ic.Context(LIMIT))

    np.testing.assert_allclose(on_file(), solve(X, ic.Context()), rtol=1e-6)
    assert traced_peak(on_file)[1] < LIMIT


def test_power_iteration_takes_a_sparse_tensor():
    sparse = ic.SparseTensor([[0, 1, 2], [500, 600, 700]], [3, 2], (1000,) * 3)
    np.testing.assert_allclose(power(sparse, ic.Context()), [3, 2])


def test_hooi_leaves_a_mode_of_a_file_whole():
    fits = [
        solvers.hooi(tensor, (None, 2, 2), ic.Context(LIMIT))
        for tensor in (X, as_source(Chunked(X, (10, 20, 30))))
    ]
    np.testing.assert_allclose(*(np.linalg.norm(fit.core, axis=(1, 2)) for fit in fits), rtol=1e-4)
