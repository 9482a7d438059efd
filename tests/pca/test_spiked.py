import numpy as np
import pytest

import invariantc as ic
from tests.noises import symmetrize


def test_the_tensor_is_the_spike_plus_the_same_noise():
    X, (u, v, w) = ic.spiked_tensor((3, 4, 5), 7, rng=1)
    Z, _ = ic.spiked_tensor((3, 4, 5), 0, rng=1)
    assert pytest.approx(7 * np.einsum("i,j,k", u, v, w)) == X - Z
    assert [np.linalg.norm(vector) for vector in (u, v, w)] == pytest.approx([1, 1, 1])


def test_symmetric_noise_is_the_average_of_iid_noise():
    plain, _ = ic.spiked_tensor((4,) * 4, 2, symmetric_spike=True)
    assert ic.spiked_tensor((4,) * 4, 2, "symmetric")[0] == pytest.approx(symmetrize(plain))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((3, 3, 4), 1, "symmetric"), "equal dimensions"),
        (((3, 3, 3), 1, "symmetric", False), "symmetric spike"),
        (((3, 3, 3), np.nan), "beta must be"),
        (((10**6,) * 3, 1), "memory"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.spiked_tensor(*arguments)
