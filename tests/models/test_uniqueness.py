from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import invariantc as ic
from invariantc.models import kruskal_check


@settings(max_examples=50)
@given(arrays(int, st.tuples(st.integers(1, 4), st.integers(1, 5)), elements=st.integers(-2, 2)))
def test_the_kruskal_rank_is_that_of_the_definition(matrix):
    count = matrix.shape[1]
    expected = max(
        size
        for size in range(count + 1)
        if not size
        or all(
            np.linalg.matrix_rank(matrix[:, s]) == size for s in combinations(range(count), size)
        )
    )
    assert kruskal_check([matrix, np.eye(count)]).kruskal_ranks == (expected, count)


@pytest.mark.parametrize(
    ("shape", "rank", "is_unique"),
    [
        ((4, 4, 4), 5, True),
        ((4, 4, 3), 5, False),
        ((3,) * 4, 4, True),
        ((3,) * 4, 5, False),
        ((2, 2), 1, True),
    ],
)
def test_the_condition_is_twice_the_rank_plus_the_order_less_one(shape, rank, is_unique, rng):
    assert bool(kruskal_check([rng.standard_normal((size, rank)) for size in shape])) == is_unique


def test_too_many_subsets_give_a_lower_bound(rng):
    assert 2 <= kruskal_check([rng.standard_normal((30, 60))] * 2).kruskal_ranks[0] <= 30


def test_factors_of_different_widths_are_refused():
    with pytest.raises(ic.ShapeError, match="column for each component"):
        kruskal_check([np.eye(2), np.eye(3)])
