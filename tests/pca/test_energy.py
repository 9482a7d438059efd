import math
from functools import partial

import numpy as np
import pytest
from scipy import stats

import invariantc as ic
from invariantc.arrays.source import LazyTensor
from invariantc.pca.detect.energy import energy_test
from invariantc.runtime.context import Context
from tests.helpers import traced_peak
from tests.noises import centre, symmetrize


def test_the_melon_with_sigma_is_a_chi_square_test():
    X = 3 * ic.spiked_tensor((6, 7, 8), 6, rng=1)[0]
    result = ic.detect(X, ic.melon(), sigma=3)
    assert result.p_value == pytest.approx(stats.chi2.sf(np.sum((X / 3) ** 2), X.size))
    assert "Gaussian" in result.null_hypothesis


@pytest.mark.parametrize(
    "projection",
    [
        symmetrize,
        lambda X: (X + X.swapaxes(0, 2)) / 2,
        lambda X: centre(X, 1),
        lambda X: centre(centre(X, 0), 2),
        lambda X: centre(X, (1, 2)),
        lambda X: centre(centre(X, (1, 2)), (0, 1)),
        lambda X: centre(centre(centre(symmetrize(X), 0), 1), 2),
    ],
)
def test_the_degrees_of_freedom_are_the_rank_of_what_was_done_to_the_noise(projection, rng):
    shape = (7, 7, 7)
    rank = sum(projection(unit.reshape(shape)).flat[k] for k, unit in enumerate(np.eye(7**3)))
    X = projection(rng.standard_normal(shape))
    expected = stats.chi2.sf(np.sum(X**2), round(rank))
    assert ic.detect(X, ic.melon(), sigma=1).p_value == pytest.approx(expected)


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_it_reads_the_tensor_once(noise):
    X, read = ic.spiked_tensor((90, 90, 90), 0, noise)[0], []
    counting = LazyTensor(X.shape, lambda block: read.append(X[block].size) or X[block])
    result = energy_test(counting, 1, Context(None))
    assert X.size <= sum(read) < 1.05 * X.size
    assert result.p_value == pytest.approx(ic.detect(X, ic.melon(), sigma=1).p_value)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_its_memory_does_not_grow_with_the_tensor(dtype, rng):
    peaks = []
    for size in 100, 200:
        detect = partial(ic.detect, rng.standard_normal((size,) * 3, dtype), ic.melon(), sigma=1)
        detect()
        peaks.append(traced_peak(detect)[1])
    assert peaks[1] < max(1.5 * peaks[0], 2**22)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_scales(scale):
    X, _ = ic.spiked_tensor((6, 7, 8), 5)
    expected = ic.detect(X, ic.melon(), sigma=1).p_value
    assert ic.detect(X * scale, ic.melon(), sigma=scale).p_value == pytest.approx(expected)
    result = ic.detect(X * scale, ic.melon(), sigma=1 / scale)
    assert result.detected == (scale > 1)
    assert math.isfinite(result.z_score)
