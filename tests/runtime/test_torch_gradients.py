"""Autograd through programs, against finite differences and against ``gradient``."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from tests.helpers import graphs, least_memory, random_shape, seeds, symmetric_integers

torch = pytest.importorskip("torch")

from tests.devices import Watch, miniature_device  # noqa: E402

T, A, v = ic.Tensor(3, name="T"), ic.Tensor(2, name="A"), ic.Tensor(1, name="v")
i, j, k = ic.indices("i j k")


def variable(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


@settings(max_examples=25)
@given(graphs(max_slots=12, max_cuts=1), seeds, st.booleans())
def test_backward_gives_the_weighted_gradient(graph, seed, symmetric):
    rng = np.random.default_rng(seed)
    shape = (3,) * graph.order if symmetric else random_shape(graph, rng)
    X = symmetric_integers(rng, shape) if symmetric else rng.integers(-2, 3, shape)
    tensor = variable(X)
    with miniature_device():
        value = ic.evaluate(graph, tensor, symmetric=symmetric)
        weights = rng.integers(-2, 3, value.shape)
        value.backward(torch.tensor(weights))
    expected = np.tensordot(weights, ic.evaluate(ic.gradient(graph), X), weights.ndim)
    assert np.array_equal(tensor.grad, expected)


@pytest.mark.parametrize("lead", [(), (2,)])
def test_first_and_second_derivatives_by_several_operands(lead, rng):
    listed = [
        ic.contract(T[i, j, j] * v[j] * A[i, k] + A[i, i] * ic.delta(i, k), out=(k, i)),
        ic.melon() + ic.contract(A[i, i]) + 2,
        ic.contract(A[i, j] * v[k] + v[k], out=(i, k)),
    ]
    shapes = {"T": (2, 3, 3), "A": (2, 2), "v": (3,)}
    program = ic.compile(listed, shapes)
    operands = [variable(rng.standard_normal(s)) for s in [(*lead, 2, 3, 3), (2, 2), (3,)]]

    def call(*operands):
        return tuple(program(**dict(zip(shapes, operands))))

    assert torch.autograd.gradcheck(call, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, operands, fast_mode=True)


def test_gradients_have_their_operands_type_and_reach_only_those_that_were_used(rng):
    tensor = torch.tensor(rng.standard_normal((2, 3, 4)), dtype=torch.float32, requires_grad=True)
    vector = variable([1, 2])
    energy, _ = ic.evaluate([ic.melon(), ic.contract(v[i])], T=tensor, v=vector)
    energy.backward()
    assert torch.equal(tensor.grad, 2 * tensor)
    assert vector.grad is None


def test_an_edit_before_backward_is_refused_or_does_no_harm():
    step, matrix, vector = ic.contract(A[i, j] * v[i] * v[j]), np.eye(2), variable([1, 2])
    value = ic.evaluate(step, A=matrix, v=vector)
    matrix[:] = 0
    value.backward(retain_graph=True)
    assert vector.grad.tolist() == [2, 4]
    with torch.no_grad():
        vector += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        value.backward()


def test_a_result_may_be_edited_in_place():
    matrix = variable([[1, 2], [3, 4]])
    ic.evaluate(ic.contract(A[i, j], out=(j, i)), matrix).mul_(3)[0, 1].backward()
    assert matrix.grad.tolist() == [[0, 0], [3, 0]]


@pytest.mark.parametrize("batch", [False, True])
def test_a_symmetric_result_takes_one_product_backwards(batch, rng):
    tensor = variable(rng.standard_normal((2,) * batch + (8, 9, 10)))
    call = partial(ic.evaluate, ic.melon().cut("a"), batch=batch)
    value = call(tensor)
    with Watch() as watch:
        value.backward(torch.tensor(rng.standard_normal(value.shape)))
    assert watch.flops == 2 * 8 * tensor.numel()
    assert torch.autograd.gradcheck(call, [tensor], fast_mode=True)
    assert torch.autograd.gradgradcheck(call, [tensor], fast_mode=True)


def test_the_least_limit_that_backward_names_works():
    tensor = torch.ones(3, 3, 3, requires_grad=True)
    call = partial(ic.evaluate, ic.melon(), tensor)
    limit = least_memory(call)
    with pytest.raises(ic.MemoryLimitError, match=f"the limit is {limit} bytes") as refused:
        call(memory_limit=limit).backward()
    call(memory_limit=refused.value.least).backward()
    assert torch.equal(tensor.grad, 2 * tensor)


def test_gradients_pass_through_labels_and_lists():
    matrix, total = variable([[1, 2], [3, 4]]), ic.contract(A[i, j])
    for wrapped in ic.LabelledTensor(matrix, ("a", "b")), list(matrix), list(map(list, matrix)):
        [found] = torch.autograd.grad(ic.evaluate(total, wrapped), matrix)
        assert found.tolist() == [[1, 1], [1, 1]]
