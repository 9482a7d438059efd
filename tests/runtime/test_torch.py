"""Programs on PyTorch tensors, against the same programs on NumPy arrays."""

import pickle
import re
import tracemalloc
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.arrays.conversion import as_source
from invariantc.runtime.operands import is_on_device
from tests.helpers import einsum, graphs, least_memory, random_shape, seeds, symmetric_integers

torch = pytest.importorskip("torch")

from tests.devices import Watch, miniature_device  # noqa: E402

T, v = ic.Tensor(3, name="T"), ic.Tensor(1, name="v")
i, j, k = ic.indices("i j k")
STEP = ic.contract(T[i, j, k] * v[j] * v[k], out=i)
TYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int8]


@settings(max_examples=30)
@given(
    graphs(max_slots=14, max_cuts=2), seeds, st.booleans(), st.sampled_from(TYPES), st.booleans()
)
def test_random_graphs_with_the_plans_of_large_tensors(graph, seed, symmetric, dtype, single):
    rng = np.random.default_rng(seed)
    shape = (4,) * graph.order if symmetric else random_shape(graph, rng, largest=6)
    X = symmetric_integers(rng, shape) if symmetric else rng.integers(-2, 3, shape)
    options = {"symmetric": symmetric, "precision": "single" if single else "double"}
    with miniature_device():
        value = ic.evaluate(graph, torch.tensor(X, dtype=dtype), **options)
    assert value.dtype == torch.float64
    error = single * 1e-6 * einsum(graph, np.abs(X))
    assert np.all(np.abs(value.numpy() - einsum(graph, X)) <= error)


@pytest.mark.parametrize("dtype", TYPES[:2])
@pytest.mark.parametrize("graph", [ic.tetrahedron().cut("b"), ic.pillow(1), ic.tadpole()], ids=str)
def test_the_memory_limit_is_kept(graph, dtype, rng):
    X, limit = rng.integers(-2, 3, (14, 14, 14)), 20_000
    tensor = torch.tensor(X, dtype=dtype)
    with Watch() as watch:
        value = ic.evaluate(graph, tensor, memory_limit=limit)
    assert np.array_equal(value, einsum(graph, X))
    assert watch.peak <= limit < X.nbytes


def test_the_least_limit_that_is_named_works():
    call = partial(ic.evaluate, STEP, T=torch.ones(3, 3, 3), v=np.ones(3))
    assert call(memory_limit=least_memory(call)).tolist() == [9, 9, 9]


def test_an_array_is_moved_without_a_second_copy():
    X, vector = np.ones((64, 64, 64), np.float32)[::-1], torch.ones(64)
    call = partial(ic.evaluate, STEP, T=X, v=vector, memory_limit=10 * X.size)
    assert call().tolist() == [64**2] * 64
    tracemalloc.start()  # which sees NumPy's memory, and not PyTorch's
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * X.size


def test_lists_identities_constants_and_sums_over_distinct_indices(rng):
    X = rng.integers(-3, 4, (4, 4, 4)).astype(float)
    listed = [
        ic.distinct(ic.tetrahedron()),
        ic.gradient(ic.tadpole()),
        ic.contract(T[i, k, k] * T[j, k, k] - 2 * ic.delta(i, j), out=(i, j)),
        ic.melon() / 2 + 3,
        ic.contract(T[i, j, k], out=(i, j, k)),
    ]
    program = pickle.loads(pickle.dumps(ic.compile(listed, X.shape)))
    tensor = torch.tensor(X)
    for value, expected in zip(program(tensor), program(X), strict=True):
        assert np.array_equal(value, expected)
        value.zero_()
    assert np.array_equal(tensor, X)


def test_any_layout_and_type_is_summed_in_float64(rng):
    tensor = torch.tensor(rng.standard_normal((9, 8, 14))).permute(2, 0, 1)[::2]
    for each in tensor, tensor.bfloat16(), 300 * tensor.half(), tensor > 0:
        expected = einsum(ic.tetrahedron(), each.double().numpy())
        assert ic.evaluate(ic.tetrahedron(), each).item() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
def test_single_precision_at_any_scale(scale, rng):
    X = scale * rng.standard_normal((300, 3, 800))
    with torch.autocast("cpu"):
        value = ic.evaluate(ic.melon().cut("a"), torch.tensor(X), precision="single")
    expected = ic.evaluate(ic.melon().cut("a"), X)
    assert 1e-12 < np.abs(value.numpy() - expected).max() / expected.max() < 1e-5


def test_batches_with_shared_numpy_operands(rng):
    X, vectors = symmetric_integers(rng, (3, 3, 3)), rng.integers(-3, 4, (5, 3))
    batch = np.arange(5).reshape(5, 1, 1, 1) * X
    program = ic.compile([STEP, ic.melon() + 1], {"T": X.shape, "v": (3,)}, symmetric=True)
    for ours, theirs in [(X, vectors), (batch, vectors), (batch, vectors[0])]:
        for found in program(T=torch.tensor(ours), v=theirs), program(ours, v=torch.tensor(theirs)):
            for value, expected in zip(found, program(T=ours, v=theirs), strict=True):
                assert np.array_equal(value, expected)


def test_a_moment_tensor_of_numpy_samples_meets_a_torch_vector(rng):
    moment, vector = ic.MomentTensor(rng.standard_normal((20, 3)), 3), rng.standard_normal(3)
    value = ic.evaluate(STEP, T=moment, v=torch.tensor(vector))
    np.testing.assert_allclose(value, ic.evaluate(STEP, T=moment, v=vector))


def test_bound_programs_and_operators(rng):
    X, vector = rng.standard_normal((3, 3, 3)), rng.standard_normal(3)
    tensor = torch.tensor(X, requires_grad=True)
    bound = ic.compile([STEP, ic.melon()], {"T": X.shape, "v": (3,)}).bind(T=tensor)
    bound.result(1).backward()
    np.testing.assert_allclose(tensor.grad, 2 * X)
    np.testing.assert_allclose(bound(vector)[0].detach(), X @ vector @ vector)
    with pytest.raises(ic.ShapeError, match="takes no batch"):
        bound(v=torch.ones(2, 3))
    cut = ic.pillow().cuts()[0]
    np.testing.assert_allclose(ic.linear_operator(cut, tensor) @ vector, einsum(cut, X) @ vector)


def test_a_bound_program_goes_wherever_its_operands_are(rng):
    X, vector = symmetric_integers(rng, (3, 3, 3)), torch.ones(3, requires_grad=True)
    rounded = (X * (1 + 1e-7 * rng.standard_normal(X.shape))).astype(np.float32)
    bound = ic.compile(STEP, {"T": X.shape, "v": (3,)}, symmetric=True).bind(T=rounded)
    for _ in range(2):
        [found] = torch.autograd.grad(bound(v=vector).sum(), vector)
        np.testing.assert_allclose(found, 2 * X.sum((0, 1)), atol=1e-4)
        assert type(bound(v=np.ones(3))) is np.ndarray


def test_a_bound_program_checks_labels_on_a_device_too():
    bound = ic.compile(STEP, {"T": (2, 2, 2), "v": (2,)}).bind(
        T=ic.LabelledTensor(torch.ones(2, 2, 2), ("a", "b", "c"), {"b": np.array([1, 2])})
    )
    with pytest.raises(ic.DataError, match="labels differ"):
        bound(ic.LabelledTensor(torch.ones(2), ("b",), {"b": np.array([2, 1])}))


def with_entry(value, shape=(3, 3, 3)):
    X = np.ones(shape)
    X[(*[-1] * (len(shape) - 2), 0, 1)] = value
    return X


@pytest.mark.parametrize(
    ("what", "X", "options"),
    [
        (ic.melon(), with_entry(np.nan), {}),
        (ic.tadpole(), with_entry(-np.inf), {}),
        (ic.melon(), with_entry(1e200), {}),
        (ic.melon(), with_entry(1.001), {"symmetric": True}),
        (ic.melon(), 1e-200 * with_entry(1.001), {"symmetric": True, "memory_limit": 2000}),
        (ic.melon(), with_entry(2, (4, 3, 3, 3)), {"symmetric": True, "batch": True}),
        (ic.melon(), np.ones((3, 0, 3)), {}),
        (ic.melon(), np.ones((2, 3, 3, 3)), {}),
        (ic.tadpole(), np.ones((2, 3, 4)), {}),
    ],
)
def test_bad_input_gets_the_message_that_an_array_does(what, X, options):
    with pytest.raises(ic.InvariantError) as expected:
        ic.evaluate(what, X, **options)
    with pytest.raises(expected.type, match=f"^{re.escape(str(expected.value))}$"):
        ic.evaluate(what, torch.tensor(X), **options)


def test_what_only_pytorch_can_get_wrong():
    with pytest.raises(ic.DataError, match="complex values"):
        ic.evaluate(ic.melon(), torch.ones((3, 3, 3), dtype=torch.complex128))
    tensor = torch.ones(3, 3, 3)
    with pytest.raises(ic.DataError, match="different devices: T on cpu, v on meta"):
        ic.evaluate(STEP, T=tensor, v=torch.ones(3, device="meta"))
    with pytest.raises(ic.DataError, match="meta device has no entries"):
        ic.detect(tensor.to("meta"))
    with pytest.raises(ic.DataError, match=r"layout torch\.sparse_coo"):
        ic.evaluate(ic.melon(), tensor.to_sparse())
    with pytest.raises(ic.DataError, match="operand T is sparse"):
        ic.evaluate(STEP, T=ic.SparseTensor.of(tensor.numpy()), v=torch.ones(3))
    with pytest.raises(ic.ShapeError, match=r"compiled for order 3 and shape \(3, 3, 4\)"):
        ic.compile(ic.melon(), (3, 3, 4))(tensor)
    with pytest.raises(ic.MemoryLimitError):
        ic.evaluate(STEP, T=np.broadcast_to(1, (9000,) * 3), v=torch.ones(9000), memory_limit=1e9)


def test_checks_of_good_input_read_back_one_flag_each(rng):
    X = torch.tensor(symmetric_integers(rng, (6, 6, 6))) / 3
    for tensor in X + 1e-7 * torch.tensor(rng.random(X.shape)).float(), X.bfloat16(), 0 * X:
        with Watch() as watch:
            ic.evaluate(ic.tadpole(), tensor, symmetric=True, memory_limit=2000)
        assert watch.reads == 2
        assert watch.peak <= 2000


@pytest.mark.parametrize("dtype", TYPES[:2])
def test_a_large_tensor_stays_on_its_device_in_large_tiles(dtype):
    """A tensor on "meta" has no entries, so any look at one would raise."""
    tensor, limit = torch.empty((160,) * 3, dtype=dtype, device="meta", requires_grad=True), 2**30
    with Watch() as watch:
        value = ic.evaluate(ic.tetrahedron(), tensor, memory_limit=limit)
    assert (value.device, watch.devices, watch.reads) == (tensor.device, {"meta"}, 0)
    assert watch.peak <= limit < 8 * 160**4
    assert watch.flops < 0.7 * 2 * 160**5  # a triangle of blocks
    assert watch.flops / watch.products > 1e8
    with Watch() as watch:
        value.backward()
    assert tensor.grad.shape == tensor.shape
    assert watch.peak <= limit + 3 * 8 * tensor.numel()


def test_the_default_limit_is_half_of_the_devices_memory(monkeypatch):
    module = SimpleNamespace(get_device_properties=lambda _: SimpleNamespace(total_memory=2**24))
    monkeypatch.setattr(torch, "meta", module, raising=False)
    program, tensor = (
        ic.compile(ic.tetrahedron(), (60,) * 3),
        torch.empty(60, 60, 60, device="meta"),
    )
    with Watch() as watch:
        program(tensor)
    assert 0 < watch.peak <= 2**23


def test_drivers_get_a_view_or_blocks_and_run_programs_on_the_device(rng):
    tensor = torch.tensor(rng.standard_normal((3, 4, 5)), requires_grad=True)
    assert np.shares_memory(as_source(tensor).array, tensor.detach().numpy())
    short = 1e20 * tensor.bfloat16()
    assert np.array_equal(as_source(short)[1:2, 0:4, 2:4], short[1:2, :, 2:4].double().detach())
    program = ic.compile(ic.melon(), tensor.shape)
    with Watch() as watch:
        [value] = program.run({"T": as_source(short)})
    assert isinstance(value, np.ndarray)
    assert value == pytest.approx(short.double().square().sum().item())
    assert watch.peak >= 8 * tensor.numel()  # PyTorch did the converting
    assert not is_on_device([as_source(short)])
