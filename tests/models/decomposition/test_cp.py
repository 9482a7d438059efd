import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import invariantc as ic
from invariantc.models import CP
from tests.models.planted import column_sines, oblique, outer_sum

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def test_nearly_parallel_columns_are_told_apart(rng):
    factors = [1 + 0.1 * rng.standard_normal((size, 4)) for size in (10, 11, 12)]
    factors = [factor / np.linalg.norm(factor, axis=0) for factor in factors]
    model = CP(4).fit(outer_sum([4, 3, 2, 1], factors))
    np.testing.assert_allclose(model.weights_, [4, 3, 2, 1], rtol=1e-6)
    assert column_sines(model.factors_, factors).max() < 1e-6


def test_the_rank_may_be_above_every_dimension(rng):
    model = CP(6).fit(outer_sum(np.arange(6, 0, -1), oblique((5, 5, 5), 6, rng)))
    np.testing.assert_allclose(model.weights_, np.arange(6, 0, -1), rtol=1e-6)
    assert model.uniqueness().kruskal_ranks == (5, 5, 5)


def test_a_matrix_gives_its_svd(rng):
    X = outer_sum([9, 6, 4, 1], oblique((30, 20), 4, rng))
    model = CP(3).fit(X)
    np.testing.assert_allclose(model.weights_, np.linalg.svd(X, compute_uv=False)[:3])
    assert not model.uniqueness()


def test_the_angle_errors_match_the_true_angles(rng):
    factors = [np.abs(factor) for factor in oblique((60, 50, 40), 3, rng)]
    model = CP(3).fit(outer_sum([400, 200, 100], factors) + rng.standard_normal((60, 50, 40)))
    ratios = column_sines(model.factors_, factors) / model.angle_errors_
    assert 0.85 < ratios.mean() < 1.2


def test_diverging_components_are_named(rng):
    # This tensor of rank 3 is a limit of tensors of rank 2, so it has no best fit of that rank.
    X = np.zeros((2, 2, 2))
    X[1, 0, 0] = X[0, 1, 0] = X[0, 0, 1] = 1
    with pytest.warns(ConvergenceWarning) as caught:
        CP(2, max_iter=200).fit(X)
    assert any("cancel" in str(warning.message) for warning in caught)


def test_sparse_factors_are_found_where_dense_ones_are_lost(rng):
    factors = [np.zeros((50, 2)) for _ in range(3)]
    for factor in factors:
        factor[rng.choice(50, (3, 2), replace=False), [0, 1]] = rng.choice([-1, 1], (3, 2)) / 3**0.5
    X = outer_sum([17, 16], factors) + rng.standard_normal((50,) * 3)
    model = CP(2, sparsity=3).fit(X)
    assert all((np.count_nonzero(factor, axis=0) == 3).all() for factor in model.factors_)
    assert column_sines(model.factors_, factors).max() < 0.2
    with pytest.warns(ConvergenceWarning, match="no stronger than noise"):
        assert column_sines(CP(2).fit(X).factors_, factors).max() > 0.4


def test_only_some_modes_need_be_sparse(rng):
    factors = oblique((12, 8, 9), 2, rng)
    factors[0][4:] = 0
    X = outer_sum([5, 3], factors) + 1e-3 * rng.standard_normal((12, 8, 9))
    model = CP(2, sparsity=(4, None, None)).fit(X)
    assert [np.count_nonzero(factor) for factor in model.factors_] == [8, 16, 18]
    assert not model.factors_[0][4:].any()
    for bad in 0, 13, (4, 4), "auto":
        with pytest.raises(ic.InvariantError, match="sparsity"):
            CP(2, sparsity=bad).fit(X)


def test_the_amino_acids_are_found_from_every_seed(amino):
    for seed in range(3):
        model = CP(3, random_state=seed).fit(np.load(amino))
        assert model.relative_error_ < 0.02505
    assert sorted(250 + model.factors_[1].argmax(axis=0)) == pytest.approx([286, 305, 358], abs=3)
