"""Arrays that behave like files, and what tests of files and of clusters compare."""

from math import prod
from threading import Lock

import numpy as np
import pytest

import invariantc as ic

HABITS = ["plain", "symmetric", "centred", "centred twice", "missing", "uneven", "tiny"]

_COUNTING = Lock()


class Chunked:
    """Sliced like an array of h5py or Zarr. It counts the entries of the chunks that it decodes."""

    def __init__(self, array, chunks=None, order="C"):
        self._array = np.asarray(array, order=order)
        self.shape, self.dtype = self._array.shape, self._array.dtype
        self.chunks, self.order = chunks, order
        self._decoded = self.most_decoded = 0

    def __getitem__(self, block):
        units = self.chunks or [1] * len(block)
        decoded = prod(
            min(-(-cut.stop // unit) * unit, size) - cut.start // unit * unit
            for cut, unit, size in zip(block, units, self.shape)
        )
        with _COUNTING:
            self._decoded += decoded
            self.most_decoded = max(self.most_decoded, decoded)
        return self._array[block].copy(order="K")

    @property
    def passes(self):
        return self._decoded / self._array.size


def habitual(habit, beta=15):
    """A spiked tensor, after something that users do to theirs."""
    X, _ = ic.spiked_tensor(
        (32, 32, 32), beta, "symmetric" if habit == "symmetric" else "iid", rng=3
    )
    if habit.startswith("centred"):
        X -= X.mean(2, keepdims=True)
    if habit == "centred twice":
        X -= X.mean(0, keepdims=True)
    if habit == "missing":
        X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    if habit == "uneven":
        X[:, 5] *= 6
    return X * 1e-200 if habit == "tiny" else X


def assert_same_detection(found, expected):
    for field in "symmetric_modes", "centred_modes", "missing", "graphs", "calibration":
        assert getattr(found, field) == getattr(expected, field)
    assert found.z_score == pytest.approx(expected.z_score, rel=1e-8)
    assert found.p_value == pytest.approx(expected.p_value, rel=1e-6)


def assert_same_recovery(found, expected):
    for field in "significant", "symmetric", "reweighted", "converged":
        assert getattr(found, field) == getattr(expected, field)
    assert found.beta == pytest.approx(expected.beta, rel=1e-8)
    assert found.overlaps == pytest.approx(expected.overlaps, rel=1e-6)
    for own, other in zip(found.vectors, expected.vectors):
        np.testing.assert_allclose(own, other, atol=1e-7)
