"""PyTorch tensors as samples, and as the data of code that works with NumPy."""

import pickle

import numpy as np
import pytest

import invariantc as ic
from invariantc.models import Tucker

torch = pytest.importorskip("torch")


def test_the_samples_of_a_moment_tensor_get_gradients(rng):
    samples = torch.tensor(rng.standard_normal((6, 3)), requires_grad=True)

    def call(samples):
        return ic.evaluate(ic.tetrahedron().cut("a"), ic.MomentTensor(samples, 3))

    np.testing.assert_allclose(call(samples).detach(), call(samples.detach().numpy()))
    assert pickle.loads(pickle.dumps(ic.MomentTensor(samples, 3))).shape == (3, 3, 3)
    assert torch.autograd.gradcheck(call, [samples], fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_drivers_give_what_they_do_for_arrays(dtype):
    X, _ = ic.spiked_tensor((8, 9, 10), beta=30, rng=0)
    tensor = torch.tensor(X, dtype=dtype, requires_grad=True)
    X = tensor.detach().double().numpy()
    assert ic.detect(tensor).z_score == pytest.approx(ic.detect(X).z_score)
    assert ic.recover(tensor).beta == pytest.approx(ic.recover(X).beta)
    expected = Tucker(1).fit(X).reconstruct()
    for each in tensor, ic.LabelledTensor(tensor, ("a", "b", "c")):
        np.testing.assert_allclose(Tucker(1).fit(each).reconstruct(), expected)
