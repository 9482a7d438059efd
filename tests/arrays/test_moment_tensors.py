import pickle
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings

import invariantc as ic
from invariantc.compiler.dense.planner import Request, plan
from invariantc.runtime.backends import interpreter
from tests.helpers import einsum, graphs, least_memory, miniature_machine, seeds, traced_peak

M, W = ic.Tensor(4, name="M"), ic.Tensor(2, name="W")
i, j, k, m, r = ic.indices("i j k m r")
STEP = ic.contract(M[i, j, k, m] * W[j, r] * W[k, r] * W[m, r], out=(i, r))


def summed(samples, order):
    """The moment tensor times the number of samples: exact, if they are integers."""
    return sum(reduce(np.multiply.outer, [row] * order) for row in samples)


def step(samples, directions):
    return samples.T @ (samples @ directions) ** 3 / len(samples)


def compiled(count, size, **options):
    spec = ic.TensorSpec((size,) * 4, storage=ic.Samples(count))
    return ic.compile(STEP, {"M": spec, "W": (size, size)}, **options)


@settings(max_examples=25)
@given(graphs(max_slots=12, max_cuts=2), seeds)
def test_both_ways_agree_with_exact_einsum_on_the_formed_tensor(graph, seed):
    rng = np.random.default_rng(seed)
    # A power of two, so that the mean is exact as well.
    samples = rng.integers(-2, 3, (2 ** rng.integers(4), rng.integers(1, 4)))
    moment = ic.MomentTensor(samples, graph.order)
    expected = einsum(graph, summed(samples, graph.order)) / len(samples) ** graph.degree
    np.testing.assert_array_equal(ic.evaluate(graph, moment), expected)
    for formed in frozenset(), frozenset("T"):
        schedule = plan(Request([graph.terms], {"T": moment.spec}, formed=formed), 10**9)
        [value] = interpreter.run(schedule, [samples.astype(float)])
        np.testing.assert_array_equal(value, expected)


@pytest.mark.parametrize("load", [False, True])
@pytest.mark.parametrize("formed", ["", "M"])
def test_both_ways_are_right_in_blocks(formed, load, rng):
    samples, directions = rng.integers(-2, 3, (16, 3)), rng.integers(-2, 3, (3, 5))
    specs = {"M": ic.MomentTensor(samples, 4).spec, "W": ic.TensorSpec((3, 5))}
    with miniature_machine():
        schedule = plan(Request([STEP.terms], specs, load, formed=frozenset(formed)), 10**9)
    operands = [x if load else x.astype(float) for x in (samples, directions)]
    np.testing.assert_array_equal(interpreter.run(schedule, operands)[0], step(samples, directions))


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_forming(order, rng):
    samples = rng.integers(0, 256, (8, 3))
    moment = ic.MomentTensor(np.asfortranarray(samples, np.uint8), order)
    np.testing.assert_array_equal(moment.form(), summed(samples, order) / 8)


def test_a_tensor_is_formed_only_where_that_is_cheaper():
    def tetrahedron(count, size):
        return ic.compile(ic.tetrahedron(), ic.TensorSpec((size,) * 3, storage=ic.Samples(count)))

    assert "1000 samples: formed\n" in tetrahedron(1000, 10).explain()
    assert "10 samples: not formed\n" in tetrahedron(10, 1000).explain()
    wide = compiled(1000, 200)
    assert "not formed\n" in wide.explain()
    assert "not formed\n" in wide.bind().explain()
    assert wide.flops < 1.1 * 4 * 1000 * 200**2
    assert wide.peak_bytes < 4 * 8 * 1000 * 200


def test_repeated_calls_repay_forming(rng):
    samples, directions = rng.standard_normal((20_000, 5)), rng.standard_normal((5, 5))
    program, moment = compiled(20_000, 5), ic.MomentTensor(samples, 4)
    assert "not formed, unless bound" in program.explain()
    bound = program.bind(M=moment)
    assert "samples: formed" in bound.explain()
    np.testing.assert_allclose(bound(W=directions), step(samples, directions))
    assert bound.bind(W=directions).flops < program.flops / 100

    samples *= 2
    np.testing.assert_allclose(bound(W=directions), step(samples / 2, directions))
    np.testing.assert_allclose(bound(M=moment), step(samples, directions))


def test_a_tensor_that_cannot_be_kept_is_not_formed():
    assert "samples: formed" in compiled(4000, 6).bind().explain()
    assert "not formed" in compiled(4000, 6, memory_limit=150_000).bind().explain()


def test_the_memory_limit_holds(rng):
    samples, directions = rng.standard_normal((5000, 20)).astype(np.float32), np.eye(20)
    moment = ic.MomentTensor(samples, 4)
    limit = max(least_memory(lambda **options: compiled(5000, 20, **options)), 300_000)
    program = compiled(5000, 20, memory_limit=limit)
    program(M=moment, W=directions)
    value, peak = traced_peak(lambda: program(M=moment, W=directions))
    assert peak <= limit < samples.nbytes
    np.testing.assert_allclose(value, step(samples.astype(float), directions), atol=1e-12)


def test_a_shape_that_no_array_can_have(rng):
    samples, directions = rng.standard_normal((3, 100_000)), rng.standard_normal((100_000, 1))
    value = ic.evaluate(STEP, M=ic.MomentTensor(samples, 4), W=directions)
    np.testing.assert_allclose(value, step(samples, directions), rtol=1e-6)


def test_several_moments_in_one_expression(rng):
    samples = rng.integers(-3, 4, (16, 3))
    second, (s,) = ic.Tensor(2, name="C"), ic.indices("s")
    cumulant = ic.contract(M[i, s, j, j] - 3 * second[i, s] * second[j, j], out=(i, s))
    value = ic.evaluate(cumulant, M=ic.MomentTensor(samples, 4), C=ic.MomentTensor(samples, 2))
    formed = {"M": summed(samples, 4) / 16, "C": summed(samples, 2) / 16}
    np.testing.assert_array_equal(value, ic.evaluate(cumulant, **formed))


def test_batches_operators_and_pickles(rng):
    samples, many = rng.standard_normal((30, 4)), rng.standard_normal((6, 4, 4))
    moment = ic.MomentTensor(samples, 4)
    expected = [step(samples, directions) for directions in many]
    np.testing.assert_allclose(ic.evaluate(STEP, M=moment, W=many, batch=True), expected)
    program, copied = pickle.loads(pickle.dumps((compiled(30, 4), moment)))
    np.testing.assert_allclose(program(M=copied, W=many), expected)
    cut = ic.melon(4).cut("a")
    operator = ic.linear_operator(cut, moment, symmetric=True)
    np.testing.assert_allclose(operator @ samples[0], einsum(cut, moment.form()) @ samples[0])


def test_errors_name_the_cause():
    samples, identity = np.ones((30, 4)), np.eye(4)
    moment = ic.MomentTensor(samples, 4)
    with pytest.raises(ic.ShapeError, match="one sample a row"):
        ic.MomentTensor(np.ones(3), 2)
    with pytest.raises(ic.ShapeError, match="order must be"):
        ic.MomentTensor(samples, 0)
    with pytest.raises(ic.ShapeError, match="modes of one size"):
        ic.TensorSpec((2, 3), storage=ic.Samples(5))
    with pytest.raises(ic.ShapeError, match="must have order 4"):
        ic.evaluate(STEP, M=ic.MomentTensor(samples, 3), W=identity)
    with pytest.raises(ic.ShapeError, match=r"is an array, but .* with 30 samples"):
        compiled(30, 4)(M=samples, W=identity)
    with pytest.raises(ic.ShapeError, match=r"with 30 samples, but .* with 31 samples"):
        compiled(31, 4).bind(M=moment)
    with pytest.raises(ic.ShapeError, match="give its spec"):
        ic.compile(ic.melon(4), moment.shape)(moment)
    with pytest.raises(ic.DataError, match=r"form\(\)"):
        ic.recover(moment)
    samples[7, 2] = np.nan
    with pytest.raises(ic.DataError, match=r"NaN\) at \(7, 2\)"):
        ic.evaluate(STEP, M=moment, W=identity)
