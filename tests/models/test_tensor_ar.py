def test_a_series_that_is_barely_long_enough_warns(rng):
    with pytest.warns(ConvergenceWarning, match="follows the noise"):
        TensorAR().fit(rng.standard_normal((7, 4, 6)))
