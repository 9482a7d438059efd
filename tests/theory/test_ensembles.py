import json
from fractions import Fraction
from functools import reduce
from itertools import permutations, product
from math import prod
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from sympy.combinatorics import Permutation
from sympy.utilities.iterables import multiset_partitions

import invariantc as ic
from invariantc.theory.ensembles import ensemble_of
from invariantc.theory.noise import noise_of
from tests.helpers import random_graph, random_unitary_graph, seeds
from tests.pairings import pairings

REFERENCE = json.loads((Path(__file__).parent / "ensembles.json").read_text())
NOISES = {
    "symmetric01": ic.Noise(symmetric=(0, 1)),
    "signs": ic.Noise(cumulants=[0, -2, 0, 16, 0, -272]),
    "exponential": ic.Noise(cumulants=[2, 6, 24, 120, 720, 5040]),
}
REAL = "antisymmetric", "traceless", "symmetric01"
n = ic.n


@pytest.mark.parametrize(
    "row", REFERENCE["moments"], ids=lambda row: f"{row['noise']} {row['graph']}"
)
def test_reference_moments(row):
    graph, noise = ic.Graph.parse(row["graph"]), NOISES.get(row["noise"], row["noise"])
    for name in row.keys() & {"mean", "variance"}:
        assert sympy.cancel(getattr(ic, name)(graph, noise=noise) - sympy.sympify(row[name])) == 0


@pytest.mark.parametrize("row", REFERENCE["joint_cumulants"])
def test_reference_joint_cumulants(row):
    graphs = list(map(ic.Graph.parse, row["graphs"]))
    assert ic.cumulant(graphs) == ic.cumulant(graphs[::-1]) == sympy.expand(row["cumulant"])


def projector(name, order, size):
    """As a tensor of twice the order: onto the null space of what must vanish."""
    basis = np.eye(size**order).reshape(-1, *[size] * order)
    swaps = [1] if name == "symmetric01" else range(1, order)
    sign = -1 if name == "antisymmetric" else 1
    conditions = [basis - sign * basis.swapaxes(k, k + 1) for k in swaps]
    conditions += [np.trace(basis, axis1=1, axis2=2)] * (name == "traceless")
    kept = null_space(np.hstack([each.reshape(len(basis), -1) for each in conditions]).T)
    return (kept @ kept.T).reshape([size] * (2 * order))


def contracted(parts):
    numbers = {}
    arguments = [
        x
        for array, labels in parts
        for x in (array, [numbers.setdefault(k, len(numbers)) for k in labels])
    ]
    return np.einsum(*arguments, [], optimize="greedy")


@settings(max_examples=40)
@given(seeds, st.sampled_from(REAL), st.integers(2, 4), st.booleans())
def test_projected_noise_against_listed_pairings(seed, name, order, has_spike):
    graph = random_graph(
        np.random.default_rng(seed), order, 6 if order < 4 and not has_spike else 4, mixed=True
    )
    propagator, spike = projector(name, order, 4), reduce(np.multiply.outer, [np.eye(4)[0]] * order)
    expected = 0
    for are_spikes in product([False, True][: 1 + has_spike], repeat=graph.degree):
        spikes = [(2 * spike, row) for row, each in zip(graph.vertices, are_spikes) if each]
        for pairs in pairings([row for row, each in zip(graph.vertices, are_spikes) if not each]):
            expected += contracted(
                spikes + [(propagator, first + second) for first, second in pairs]
            )
    options = {"noise": NOISES.get(name, name), "shape": (4,) * order}
    assert float(ic.mean(graph, spike=2 if has_spike else False, **options)) == pytest.approx(
        expected, abs=1e-8
    )
    # A second spike, or an expectation, takes the recursion on terms.
    if has_spike:
        assert float(ic.mean(graph, spike=[2, 0], **options)) == pytest.approx(expected, abs=1e-8)
    else:
        [term] = ic.expectation(graph, "T", **options).terms
        assert float(term.coefficient) == pytest.approx(expected, abs=1e-8)


@settings(max_examples=30)
@given(seeds, st.integers(2, 4), st.integers(1, 5))
def test_complex_and_haar_noise_against_listed_pairings(seed, order, pairs):
    images = [np.random.default_rng([seed, color]).permutation(pairs) for color in range(order)]
    graph, shape = ic.Graph.from_permutations(images), (2, 3, 5, 7)[:order]
    for sizes in shape, (3,) * order:
        expected = sum(
            prod(
                size ** Permutation(np.array(pairing)[image].tolist()).cycles
                for size, image in zip(sizes, images)
            )
            for pairing in permutations(range(pairs))
        )
        assert ic.mean(graph, noise="complex", shape=sizes) == expected
        haar = expected / sympy.rf(prod(sizes), pairs)
        assert ic.mean(graph, noise="haar", shape=sizes) == haar
        assert ic.expectation(graph, "T", "haar", sizes).terms[0].coefficient == Fraction(
            haar.p, haar.q
        )


@settings(max_examples=25)
@given(seeds, st.integers(2, 3), st.integers(2, 6))
def test_cumulants_against_listed_partitions(seed, order, degree):
    graph = random_graph(np.random.default_rng(seed), order, degree, mixed=True)
    cumulants, expected = [0, 0, 1, 2, -3, 0, 5, 7], 0
    for blocks in multiset_partitions(list(range(graph.degree))):
        if weight := prod(cumulants[len(block)] for block in blocks):
            ends = [
                [graph.vertices[v][slot] for v in block]
                for block in blocks
                for slot in range(order)
            ]
            equal = [(np.eye(2), (own[0], other)) for own in ends for other in own[1:]]
            expected += weight * contracted(equal)
    assert ic.mean(graph, noise=ic.Noise(cumulants=cumulants[3:]), shape=(2,) * order) == round(
        expected
    )


def draws(name, shape, rng, count=40_000):
    if name == "signs":
        return rng.choice([-1.0, 1.0], (count, *shape))
    if name == "exponential":
        return rng.exponential(size=(count, *shape)) - 1
    return noise_of(ensemble_of(NOISES.get(name, name), len(shape)), shape, rng, [count])


def assert_mean(values, expected):
    assert abs(values.mean() - complex(expected)) <= 5 * values.std() / len(values) ** 0.5 + 1e-9


@pytest.mark.parametrize("name", [*REAL, "signs", "exponential", "complex", "haar"])
@settings(max_examples=4)
@given(seed=seeds, beta=st.sampled_from([0, 2]))
def test_against_simulation(name, seed, beta):
    rng, is_complex = np.random.default_rng(seed), name in ("complex", "haar")
    graph = random_unitary_graph(rng, 3, 2) if is_complex else random_graph(rng, 3, 4)
    X = draws(name, shape := (4, 4, 4), rng)
    vectors = [
        noise_of(ensemble_of("complex" if is_complex else "iid", 1), [4], rng, [len(X)])
        for _ in shape
    ]
    shared = ensemble_of(noise := NOISES.get(name, name), 3).symmetry
    units = [vectors[k] / np.linalg.norm(vectors[k], axis=1, keepdims=True) for k in shared]
    values = ic.evaluate(graph, X + beta * np.einsum("si,sj,sk->sijk", *units), batch=True)
    options = {"noise": noise, "shape": shape, "spike": beta}
    assert_mean(values, mean := ic.mean(graph, **options))
    assert_mean(np.abs(values - complex(mean)) ** 2, ic.variance(graph, **options))


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_spiked_tensor_draws_the_projection(name, order):
    shape = (3,) * order
    X, _ = ic.spiked_tensor(shape, 0, NOISES.get(name, name), rng=1)
    np.testing.assert_allclose(np.tensordot(projector(name, order, 3), X, order), X, atol=1e-12)
    spiked, vectors = ic.spiked_tensor(shape, 2, NOISES.get(name, name), rng=1)
    np.testing.assert_allclose(spiked - X, 2 * reduce(np.multiply.outer, vectors), atol=1e-12)
    np.testing.assert_array_equal(vectors[0], vectors[1])


@pytest.mark.parametrize("name", [*REAL, "exponential", "signs"])
def test_thresholds_give_their_power(name, rng):
    shape, noise = (8, 8, 8), NOISES.get(name, name)
    found = ic.threshold(ic.tetrahedron(), shape, noise, alpha=0.05, power=0.8)
    null = draws(name, shape, rng, 4000)
    vectors = rng.standard_normal((3, len(null), 8))[list(ensemble_of(noise, 3).symmetry)]
    spikes = np.einsum(
        "si,sj,sk->sijk", *(vectors / np.linalg.norm(vectors, axis=2, keepdims=True))
    )
    before, after = (
        ic.evaluate(ic.tetrahedron(), null + b * spikes, batch=True) for b in (0, found.beta)
    )
    tolerance = (
        0.1 if name == "exponential" else 0.05
    )  # three cumulants describe its tail less well
    assert np.mean(after > np.quantile(before, 0.95)) == pytest.approx(0.8, abs=tolerance)
    assert found.asymptotic.as_coeff_exponent(n)[1] == sympy.Rational(3, 4)


def test_the_mean_purity_of_a_random_state():
    a, b = sympy.symbols("a b")
    assert ic.mean(ic.Graph.parse("ij,kj*,kl,il*"), noise="haar", shape=(a, b)) == (a + b) / (
        a * b + 1
    )


def test_spikes_of_given_strengths(rng):
    g, t = ic.tetrahedron(), sympy.Symbol("t")
    general = ic.variance(g, spike=True)
    assert ic.variance(g, spike=30) == ic.variance(g, spike=[0, 30]) == general.subs(ic.beta, 30)
    assert ic.variance(g, spike=t) == general.subs(ic.beta, t)
    assert ic.mean(ic.melon(), spike=1) == n**3 + 1
    assert ic.mean(g, spike=[3, 2]) == 3**4 + 2**4 + 6 * n * (3**2 + 2**2) + 3 * n**4

    X, cut = draws("iid", (3, 3, 3), rng), ic.tadpole().cut("a")
    X[:, 0, 0, 0] += 3
    X[:, 1, 1, 1] += 2
    options = {"spike": [3, 2], "shape": (3, 3, 3)}
    axes = {
        sympy.MatrixSymbol(f"v{k + 1}", 3, 1): sympy.eye(3)[:, k].as_immutable() for k in range(2)
    }
    mean = np.array(ic.mean(cut, **options).subs(axes).as_explicit(), float)
    values = ic.evaluate(cut, X, batch=True)
    np.testing.assert_allclose(values.mean(0), mean, atol=0.25)
    assert_mean(np.square(values - mean).sum((1, 2)), ic.variance(cut, **options))
    assert_mean(ic.evaluate(g, X, batch=True), ic.mean(g, **options))


def test_a_complex_cut_against_simulation(rng):
    cut, X = ic.Graph.parse("abc,dbe*,fge,fgc*->ad"), draws("complex", (3, 2, 2), rng)
    X[:, 0, 0, 0] += 2
    options = {"noise": "complex", "spike": 2, "shape": (3, 2, 2)}
    parts, values = ic.cut_moments(cut, **options), ic.evaluate(cut, X, batch=True)
    noise = values - np.diag([float(parts.identity + parts.spike), *[float(parts.identity)] * 2])
    assert_mean(noise[:, 0, 0], 0)
    assert_mean(np.square(np.abs(noise[:, 1:, 0])).sum(1), parts.across)
    assert_mean(np.square(np.abs(noise)).sum((1, 2)), ic.variance(cut, **options))


def test_each_operand_has_its_noise(rng):
    A, B = ic.Tensor(3, "A"), ic.Tensor(2, "B")
    i, j, k, p, q = ic.indices("i j k p q")
    g = ic.contract(A[i, j, k] * B[k, p] * B[p, q] * A[j, i, q])
    options = {
        "noise": {"A": "traceless", "B": "antisymmetric"},
        "shape": {"A": (3,) * 3, "B": (3, 3)},
    }
    values = ic.evaluate(
        g, A=draws("traceless", (3,) * 3, rng), B=draws("antisymmetric", (3, 3), rng), batch=True
    )
    assert_mean(values, mean := ic.mean(g, **options))
    assert_mean((values - float(mean)) ** 2, ic.variance(g, **options))


def test_sums_of_products_and_loops_of_identities():
    T, (a, b, c) = ic.Tensor(3), ic.indices("a b c")
    symmetrised = sum(T[p] for p in permutations((a, b, c))) / 6
    assert ic.mean(symmetrised * symmetrised) == ic.mean(ic.melon(), noise="symmetric")
    loop = ic.delta(a, b) * ic.delta(b, a)
    assert ic.mean(ic.contract(loop)) == ic.mean(loop) == n
    assert ic.mean(ic.contract(loop) * ic.melon(), shape=(4, 4, 4)) == 4**4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ic.mean(ic.melon(), spike="strong"), "spike must be"),
        (lambda: ic.mean(ic.melon(), spike=float("nan")), "finite"),
        (lambda: ic.mean(ic.melon(), spike=[1, 2, 3], shape=(2, 5, 5)), "do not fit"),
        (lambda: ic.mean(ic.melon(), noise=ic.Noise(symmetric=(0, 3))), "mode 3"),
        (lambda: ic.mean(ic.melon(), noise={"X": "iid"}), "no entry for the operand 'T'"),
        (lambda: ic.mean(ic.melon(), noise="traceless", shape=(2, 3, 3)), "equal dimensions"),
        (lambda: ic.mean(ic.melon(), noise="complex", spike=True), "once on a conjugate"),
        (lambda: ic.mean(ic.melon(6), noise="traceless"), "traceless noise to 5"),
        (lambda: ic.mean(ic.melon().cut("a"), noise=NOISES["exponential"]), "expectation"),
        (lambda: ic.threshold(ic.pillow(), (10,) * 3, ic.Noise(cumulants=[0, -2])), "no law"),
        (
            lambda: ic.variance(
                ic.tetrahedron(), shape=(5,) * 3, noise=ic.Noise(cumulants=[0, -2])
            ),
            "no law",
        ),
        (lambda: sympy.I * n * ic.melon(), "must be real"),
        (lambda: ic.Noise(cumulants="two"), "cumulants must"),
        (lambda: ic.threshold(ic.melon(), noise="haar"), "real tensors"),
        (lambda: ic.best_invariant(3, 4, (5, 5, 5), "traceless"), "partly symmetric"),
        (lambda: ic.spiked_tensor((3, 3, 3), 1, NOISES["signs"]), "how to draw"),
        (lambda: ic.cumulant([ic.melon()], 2), "no m"),
        (lambda: ic.cumulant(ic.melon()), "m must"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ic.InvariantError, match=message):
        call()
