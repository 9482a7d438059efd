import numpy as np
import pytest

from invariantc.theory.kac_rice import KacRiceLaw


@pytest.mark.parametrize("shape", [(1, 6, 9), (1, 20, 40)])
def test_for_a_matrix_it_is_the_law_of_the_top_singular_value(shape, rng):
    ceiling = KacRiceLaw(shape, (0, 1, 2))
    values = np.linalg.svd(rng.standard_normal((3000, *shape[1:])), compute_uv=False)
    fits = values[:, 0] / np.sqrt((values[:, 1:] ** 2).sum(1) / ceiling.freedom)
    for chance in 0.01, 0.05:
        assert np.mean(fits > ceiling.level(chance)) == pytest.approx(chance, rel=0.45)


@pytest.mark.parametrize(("order", "ground_state"), [(3, 1.657), (4, 1.794)])
def test_for_large_tensors_it_is_the_ground_state_of_the_spherical_spin_glass(order, ground_state):
    size = 3000
    symmetric = KacRiceLaw((size,) * order, (0,) * order)
    assert symmetric.level(0.01) / size**0.5 == pytest.approx(ground_state, rel=2e-3)
    assert symmetric.edge / size**0.5 == pytest.approx(2 * (1 - 1 / order) ** 0.5, rel=1e-3)
    apart = KacRiceLaw((size,) * order, tuple(range(order)))
    assert apart.level(0.01) / (order * size) ** 0.5 == pytest.approx(ground_state, rel=2e-3)


def test_the_errors_for_a_matrix_are_those_of_the_spiked_law():
    rows, columns, beta = 400, 900, 40.0
    fit = np.sqrt((beta**2 + rows) * (beta**2 + columns)) / beta
    expected = [1 - (beta**4 - rows * columns) / (beta**2 * (beta**2 + n)) for n in (rows, columns)]
    errors = KacRiceLaw((1, rows + 1, columns + 1), (0, 1, 2)).errors(fit)
    assert errors == pytest.approx([0, *expected])


@pytest.mark.parametrize("shape", [(2, 2, 2), (1, 1, 5), (1, 1, 1), (3, 4, 50_000), (2,) * 8])
def test_p_values_fall_with_the_fit(shape):
    ceiling = KacRiceLaw(shape, tuple(range(len(shape))))
    p_values = [ceiling.p_value(fit) for fit in [0, *np.geomspace(1, 1e200, 60), np.inf]]
    assert p_values[0] == 1
    assert p_values == sorted(p_values, reverse=True)
    assert p_values[-1] >= 0
