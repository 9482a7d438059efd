from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.models.measurement.base import SOLVERS
from invariantc.models.measurement.responses import RegressionObjective
from invariantc.runtime.context import Context
from invariantc.solvers.descents.entries import CompletionObjective, dense_positions
from invariantc.solvers.descents.families import FAMILIES
from invariantc.solvers.descents.growth import grown
from invariantc.solvers.descents.low_rank import CPForm, TuckerForm
from invariantc.solvers.descents.proximal import NuclearNorms, proximal_descent
from tests.models.planted import orthonormal, outer_sum, relative_error
from tests.models.planted_measurements import linear_predictor, random_indices, tucker_tensor

SHAPE, RANKS, COUNT = (4, 5, 3), (2, 2, 2), 50
CONTEXT = Context()
TRUTH = outer_sum([3, 2], orthonormal(SHAPE, 2, np.random.default_rng(0)))


def objective_of(kind, rng, count=COUNT):
    """With the measuring tensors as an array."""
    shared = {
        "shape": SHAPE,
        "weights": np.full(count, 1 / count),
        "context": CONTEXT,
        "floor": 1e-26,
    }
    if kind in FAMILIES:
        X = rng.standard_normal((count, *SHAPE)) / 3
        y = rng.poisson(np.exp(linear_predictor(X, TRUTH))).astype(float)
        y = np.minimum(y, 1) if kind == "binomial" else y
        options = {"family": FAMILIES[kind], "has_intercept": True, "alpha": 0.01}
        return RegressionObjective(samples=X, targets=y, **options, **shared), X
    indices, X = random_indices(SHAPE, count, rng), np.zeros((count, *SHAPE))
    X[np.arange(count), *indices.T] = 1
    pattern = ic.SparseTensor(indices, np.ones(count), SHAPE)
    y = linear_predictor(X, TRUTH) + 0.05 * rng.standard_normal(count)
    positions = dense_positions(pattern) if kind == "dense" else None
    options = {"family": FAMILIES["gaussian"], "alpha": 0.001, "anchor": 0.3}
    return CompletionObjective(
        pattern=pattern, positions=positions, targets=y, **options, **shared
    ), X


@settings(max_examples=15)
@given(st.sampled_from([*FAMILIES, "sparse", "dense"]), st.booleans(), st.integers(0, 99))
def test_losses_and_partials_agree_with_dense_arithmetic(kind, has_core, seed):
    rng = np.random.default_rng(seed)
    objective, X = objective_of(kind, rng)
    blocks = [rng.standard_normal(shape) / 2 for shape in [*zip(SHAPE, RANKS), RANKS]]
    point = TuckerForm(blocks, CONTEXT) if has_core else CPForm(blocks[:3], CONTEXT)
    tensor = tucker_tensor(blocks[3], blocks[:3]) if has_core else outer_sum([1, 1], blocks[:3])
    at = objective.at(point)
    np.testing.assert_allclose(point.normalised().form(), tensor, atol=1e-12)
    np.testing.assert_allclose(at.predictor - at.intercept, linear_predictor(X, tensor), atol=1e-12)
    ridge = objective.alpha * np.sum((tensor - objective.anchor) ** 2) / 2
    assert at.loss - at.misfit == pytest.approx(ridge)
    for block, partial in enumerate(objective.partials(at)):
        step = 1e-6 * rng.standard_normal(partial.shape)
        ahead, behind = (point.with_block(block, blocks[block] + way * step) for way in (1, -1))
        change = (objective.at(ahead).loss - objective.at(behind).loss) / 2
        assert change == pytest.approx(np.vdot(partial, step), rel=1e-4, abs=1e-13)


@pytest.mark.parametrize("form", [TuckerForm, CPForm])
@pytest.mark.parametrize(("kind", "count"), [("poisson", 300), ("sparse", COUNT)])
def test_all_solvers_reach_the_same_stationary_point(kind, count, form, rng):
    objective, _ = objective_of(kind, rng, count)
    objective = replace(objective, context=Context(rng=rng))
    start, tensors = grown(objective, form, None, RANKS, spare=2), []
    for name, solver in SOLVERS.items():
        if (form is CPForm and name in ("riemannian", "islet")) or (name, kind) == (
            "islet",
            "sparse",
        ):
            continue
        found = solver(objective, start, 500, 1e-8)
        assert found.converged, name
        assert max(abs(partial).max() for partial in objective.partials(found.last)) < 1e-3, name
        tensors.append(found.last.point.form())
    assert max(relative_error(tensors[0], other) for other in tensors) < 0.01


def test_on_a_whole_matrix_the_nuclear_norm_lowers_each_singular_value(rng):
    matrix = rng.standard_normal((4, 5))
    pattern = ic.SparseTensor.of(np.ones((4, 5)))
    objective = replace(
        objective_of("dense", rng)[0],
        shape=(4, 5),
        pattern=pattern,
        positions=dense_positions(pattern),
        targets=matrix.ravel(),
        weights=np.full(20, 1 / 20),
        alpha=1.5 / 20 / 2,  # each of the two unfoldings counts
    )
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    found = proximal_descent(NuclearNorms(), objective, np.zeros((4, 5)), 200, 1e-13)
    expected = left * np.maximum(values - 1.5, 0) @ right
    np.testing.assert_allclose(found.last.point, expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
@pytest.mark.parametrize("level", [2, 0.05, 1e-3, 1e-9])
def test_the_nuclear_norms_proximal_map_resolves_small_singular_values(shape, level, rng):
    left, right = orthonormal(shape, 4, rng)
    values = np.array([1, 1e-2, 1e-6, 1e-10])
    found = NuclearNorms().prox(left * values @ right.T, level, [], CONTEXT)
    expected = left * np.maximum(values - 2 * level, 0) @ right.T
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
