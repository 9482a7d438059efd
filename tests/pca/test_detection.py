from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy import stats

import invariantc as ic
from invariantc.experiments.noises import STANDARD, draw_noise
from invariantc.pca.detect import unknown_noise
from tests.helpers import distinct_by_listing, einsum, least_memory, melon_ring, traced_peak
from tests.noises import centre, partly_symmetric, symmetrize

INVARIANTS = {"statistic": "invariant", "correlated": ()}
by_invariants = partial(ic.detect, **INVARIANTS)


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_the_z_score_with_sigma_uses_the_exact_moments(noise):
    X, graph = ic.spiked_tensor((7, 7, 7), 5, noise)[0], ic.tetrahedron()
    mean, variance = (float(f(graph, noise=noise, shape=X.shape)) for f in (ic.mean, ic.variance))
    expected = (einsum(graph, X) - mean) / np.sqrt(variance)
    assert ic.detect(X, graph, sigma=1).z_score == pytest.approx(expected)


@pytest.mark.parametrize(
    ("graph", "symmetric", "relabellings"),
    [
        (ic.tetrahedron(), False, 4),
        (ic.tetrahedron(), True, 24),
        (ic.pillow(1), True, 16),
        (ic.tadpole(), True, 2),
    ],
)
def test_the_z_score_without_sigma_against_listing(graph, symmetric, relabellings, rng):
    X = rng.laplace(size=(6, 6, 6) if symmetric else (3, 4, 5))
    X, classes = (symmetrize(X), [0, 0, 0]) if symmetric else (X, [0, 1, 2])
    total, squares = (distinct_by_listing(graph, Y, classes) for Y in (X, X**2))
    assert ic.detect(X, graph).z_score == pytest.approx(total / np.sqrt(relabellings * squares))


def test_the_invariants_z_score_has_mean_zero_and_variance_one_over_all_signs(rng):
    sizes = rng.uniform(1, 2, (2, 2, 2))
    scores = [
        by_invariants(sizes * np.reshape(signs, (2, 2, 2))).z_score
        for signs in product((1, -1), repeat=8)
    ]
    assert (np.mean(scores), np.var(scores)) == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize(
    "recipe",
    [
        *STANDARD[: STANDARD.index("ar10on1")],
        "outlier",
        "symmetric01+standardised0",
        "centred1+missing25",
    ],
)
def test_independent_noise_is_no_signal_to_the_invariants(recipe, rng):
    results = [by_invariants(draw_noise(recipe, (24, 24, 24), rng), alpha=0.05) for _ in range(40)]
    scores = [result.z_score for result in results]
    assert sum(result.detected for result in results) <= 6
    assert abs(np.mean(scores)) < 0.55
    assert 0.6 < np.std(scores) < 1.4


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (partial(draw_noise, "laplace", (4, 5, 6)), INVARIANTS),
        (partial(draw_noise, "symmetric", (6, 6, 6)), {"graph": ic.tadpole()}),
        (partial(draw_noise, "gaussian", (4, 4, 4, 4)), {"graph": ic.pillow(0, 4)}),
        (partial(draw_noise, "gaussian", (8, 9, 10)), {"sigma": 1}),
        (partial(draw_noise, "symmetric", (9, 9, 9)), {"sigma": 1}),
        (partial(partly_symmetric, shape=(9, 9, 5)), {"sigma": 1}),
        (lambda rng: centre(rng.standard_normal((8, 9, 10)), 1), {"sigma": 1}),
        (partial(draw_noise, "gaussian", (2, 2, 2)), {"sigma": 1, "graph": melon_ring(8)}),
        (
            partial(draw_noise, "gaussian", (3, 3, 3)),
            {"sigma": 1, "graph": ic.pillow() * ic.pillow()},
        ),
    ],
)
def test_p_values_of_noise_are_uniform(draw, options, rng):
    p_values = np.array([ic.detect(draw(rng), rng=rng, **options).p_value for _ in range(150)])
    for level in 0.1, 0.5:
        assert stats.binomtest(int(np.sum(p_values <= level)), 150, level).pvalue > 0.002


@pytest.mark.parametrize(
    ("shape", "noise"),
    [
        ((30, 30, 30), "iid"),
        ((20, 20, 20), "symmetric"),
        ((5, 40, 60), "iid"),
        ((1, 30, 40), "iid"),
        ((8, 9, 10, 11), "iid"),
        ((5, 5, 5, 5, 5), "iid"),
    ],
)
@pytest.mark.parametrize("sigma", [None, 1])
def test_spikes_are_found(shape, noise, sigma):
    X, _ = ic.spiked_tensor(shape, 4 * np.prod(shape) ** 0.25, noise, rng=2)
    assert ic.detect(X, sigma=sigma).detected


def test_an_outlier_does_not_hide_a_spike():
    X, _ = ic.spiked_tensor((30, 30, 30), 30, rng=1)
    clean = by_invariants(X).z_score
    for outlier, place in product([1e4, 1e12, 1e300], [(3, 4, 5), (0, 0, 0)]):
        Y = X.copy()
        Y[place] = outlier
        assert by_invariants(Y).z_score == pytest.approx(clean, rel=0.1)
        assert ic.detect(Y).p_value < 1e-20


def test_overstating_sigma_raises_no_alarm(rng):
    X = rng.standard_normal((15, 15, 15))
    assert not any(ic.detect(X * size, sigma=1).detected for size in (0, 0.3, 0.9))


@pytest.mark.parametrize("scale", [1e-300, 1e-100, 1e100, 1e300])
@pytest.mark.parametrize("shape", [(6, 7, 8), (26, 26, 26)])
def test_scale_changes_no_p_value(shape, scale):
    X, _ = ic.spiked_tensor(shape, np.prod(shape) ** 0.25, rng=4)
    assert ic.detect(X * scale).p_value == pytest.approx(ic.detect(X).p_value)
    assert ic.detect(X * scale, sigma=scale).p_value == pytest.approx(ic.detect(X, sigma=1).p_value)
    assert ic.detect(X * scale, sigma=1).detected == (scale > 1)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool", "float32"])
@pytest.mark.parametrize("sigma", [None, 60])
def test_types_and_layouts(dtype, sigma, rng):
    X = np.asfortranarray(rng.integers(-100, 100, (7, 8, 9)).astype(dtype))
    X.flags.writeable = False
    expected = ic.detect(np.ascontiguousarray(X, float), sigma=sigma)
    assert ic.detect(X, sigma=sigma).z_score == pytest.approx(expected.z_score, rel=1e-10)


def test_missing_entries_count_as_zero_and_are_reported(rng):
    X, _ = ic.spiked_tensor((20, 20, 20), 40)
    gaps = rng.random(X.shape) < 0.3
    result = ic.detect(np.where(gaps, np.nan, X))
    assert (result.detected, result.missing) == (True, gaps.sum())
    scores = [by_invariants(np.where(gaps, filling, X)).z_score for filling in (np.nan, 0)]
    assert scores[0] == pytest.approx(scores[1])
    assert ic.detect(np.ma.masked_array(X, gaps)) == result


def test_structure_is_recognised_and_named(rng):
    X = symmetrize(rng.standard_normal((12, 12, 12)).astype(np.float32))
    assert ic.detect(X).symmetric_modes == ic.detect(X, sigma=1).symmetric_modes == ((0, 1, 2),)
    X[rng.random(X.shape) < 0.2] = np.nan
    assert "symmetrising modes 0, 1, 2" in ic.detect(X).null_hypothesis
    assert ic.detect(draw_noise("standardised0+rounded", (9, 10, 11), rng)).centred_modes == (0,)
    plain = ic.detect(rng.standard_normal((12, 12, 12)))
    assert (plain.symmetric_modes, plain.centred_modes) == ((), ())


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: centre(partly_symmetric(rng, (12, 12, 200)), 0),
        lambda rng: centre(rng.standard_normal((30, 30, 30)), 0)[:20],
        lambda rng: centre(rng.standard_normal((1000, 8, 8)), (1, 2)),
    ],
)
def test_centring_with_other_steps_raises_no_alarm(draw, rng):
    assert np.mean([ic.detect(draw(rng), ic.pillow(1)).z_score for _ in range(10)]) < 1
    assert ic.detect(draw(rng)).z_score < 3.5


@pytest.mark.parametrize("shape", [(4, 70, 70), (20, 20, 20)])
@pytest.mark.parametrize("steps", ["standardised0", "standardised0+standardised1"])
def test_standardising_uneven_slices_raises_no_alarm_and_keeps_a_spike(steps, shape, rng):
    results = [by_invariants(draw_noise(f"uneven0+{steps}", shape, rng)) for _ in range(12)]
    assert np.mean([result.z_score for result in results]) < 0.8
    assert all(0 in result.centred_modes for result in results)
    X = ic.spiked_tensor(shape, 60, rng=rng)[0] * np.geomspace(0.5, 2, shape[0])[:, None, None]
    assert ic.detect(stats.zscore(stats.zscore(X, axis=0), axis=1)).detected


def test_the_default_sees_spikes_that_the_melon_misses_even_with_sigma(rng):
    tensors = [ic.spiked_tensor((40, 40, 40), 1.5 * 40**0.75, rng=rng)[0] for _ in range(30)]
    assert sum(ic.detect(X).detected for X in tensors) >= 25
    assert sum(ic.detect(X, ic.melon(), sigma=1).detected for X in tensors) <= 14


@pytest.mark.parametrize(
    "pattern",
    [
        np.sin(np.pi * np.arange(48) / 6),
        np.arange(20) - 9.5,
        [1, 1, -1, -1],
        [1, -1, 1, -1],
        [1, -1, -1, 1],
    ],
    ids=["seasonal", "trend", "halves", "alternating", "ends"],
)
@pytest.mark.parametrize(("strength", "sigma"), [(1, None), (5, None), (1000, None), (1000, 1)])
def test_a_signal_that_sums_to_zero_is_not_lost_as_centring(pattern, strength, sigma, rng):
    signal = np.einsum("i,j,k", pattern, *rng.standard_normal((2, 20)))
    X = strength * signal + rng.standard_normal(signal.shape)
    assert ic.detect(X, sigma=sigma).z_score > 20
    assert ic.detect(centre(X, 0)).z_score > 20


@pytest.mark.parametrize("shape", [(2, 2, 500), (3, 3, 3)])
def test_a_strong_signal_that_looks_symmetric_is_found_in_a_thin_tensor(shape, rng):
    assert ic.detect(100 + rng.standard_normal(shape), correlated=()).detected


def test_a_graph_may_come_in_its_distinct_form(rng):
    X = rng.standard_normal((5, 6, 7))
    assert ic.detect(X, ic.distinct(ic.tetrahedron())) == ic.detect(X, ic.tetrahedron())


def test_tensors_without_information():
    lone = np.zeros((5, 6, 7))
    assert ic.detect(lone).p_value == 1
    lone[1, 2] = np.arange(7.0) ** 5
    assert ic.detect(lone).p_value == 1
    assert ic.detect(np.ones((10, 10, 10))).detected


def test_the_same_call_gives_the_same_answer(rng):
    X = rng.standard_normal((5, 5, 5))
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert ic.detect(X) == ic.detect(X)
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize("sigma", [None, 1])
def test_a_limit_below_the_size_of_the_tensor(sigma):
    X, _ = ic.spiked_tensor((70, 70, 70), 35)
    detect = partial(ic.detect, X, ic.pillow(1), sigma)
    detect(memory_limit=X.nbytes / 2)
    result, peak = traced_peak(partial(detect, memory_limit=X.nbytes / 2))
    assert peak < X.nbytes / 2
    assert result.p_value == pytest.approx(detect().p_value)


def test_a_masked_array_is_not_copied_whole(rng):
    X = np.ma.masked_greater(rng.standard_normal((70, 70, 70)), 3)
    detect = partial(ic.detect, X, ic.pillow(), memory_limit=X.nbytes / 2)
    assert detect().missing == X.mask.sum()
    assert traced_peak(detect)[1] < X.nbytes / 2


@pytest.mark.parametrize("sigma", [None, 1])
def test_the_least_memory_is_enough(sigma, rng):
    detect = partial(ic.detect, rng.uniform(1, 2, (4, 5, 6)), ic.pillow(), sigma)
    assert detect(memory_limit=least_memory(detect)).z_score == pytest.approx(detect().z_score)


def test_treatments_and_sign_flips_are_the_same_when_nothing_can_be_copied(rng):
    detect = partial(ic.detect, centre(partly_symmetric(rng, (6, 6, 12)), 2), ic.pillow())
    tight, ample = detect(memory_limit=10_000), detect()
    assert (tight.z_score, tight.p_value) == pytest.approx((ample.z_score, ample.p_value))


@pytest.mark.parametrize("shape", [(2, 2, 500), (3, 3, 200), (2, 30, 30), (8, 8, 8), (6, 6, 6, 6)])
def test_no_treatment_loses_a_strong_spike(shape, rng):
    # A spike in four long fibres is much like a correlation between them.
    correlated = () if shape[:2] == (2, 2) else "auto"
    for beta in 2.0 ** np.arange(6, 16):
        assert ic.detect(ic.spiked_tensor(shape, beta, rng=rng)[0], correlated=correlated).detected


@pytest.mark.parametrize(
    ("shape", "noise", "missing"),
    [((30, 30, 30), "iid", 0.6), ((14, 15, 16), "iid", 0.3), ((8, 8, 8), "symmetric", 0)],
)
def test_a_strong_spike_is_not_taken_for_centring(shape, noise, missing, rng):
    results = []
    for _ in range(40):
        X, _ = ic.spiked_tensor(shape, 1e4, noise, rng=rng)
        results.append(ic.detect(np.where(rng.random(shape) < missing, np.nan, X)))
    assert all(result.detected for result in results)
    assert sum(bool(result.centred_modes) for result in results) <= 2


NOISE = np.random.default_rng(0).standard_normal((6, 6, 6))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (NOISE, {"graph": ic.melon()}, "multiplies an entry by itself.*Give sigma"),
        (symmetrize(NOISE), {"graph": ic.Graph.parse("abc,bca")}, "an entry by itself"),
        (NOISE, {"graph": ic.pillow().cut("a"), "statistic": "invariant"}, "closed graph"),
        (NOISE, {"graph": ic.pillow().cut("a").cut("b")}, "not 4 legs"),
        (NOISE, {"statistic": "trace"}, "statistic must be"),
        (NOISE, {"statistic": "eigenvalue", "alpha": 1e-9}, "cannot reach"),
        (NOISE[:1, :1], {"statistic": "eigenvalue"}, "too small"),
        (np.where(NOISE > 2, np.nan, NOISE), {"graph": ic.melon(), "sigma": 1}, "NaN"),
        (np.where(NOISE > 2, np.inf, NOISE), {"graph": ic.melon(), "sigma": 1}, "infinite"),
        (stats.zscore(NOISE, axis=1), {"graph": ic.melon(), "sigma": 1}, "standardised along"),
        (NOISE, {"graph": ic.melon(4)}, "must have order 4"),
        (NOISE[:, :5], {"graph": ic.tadpole()}, "mixes colours"),
        (NOISE, {"graph": ic.pillow() - ic.pillow()}, "constant"),
        (NOISE[0], {}, "order 3 or more"),
        (NOISE[:1, :1], {}, "too small"),
        (NOISE[:0], {}, "empty"),
        (NOISE * 1j, {}, "complex"),
        (np.where(NOISE > 2, np.inf, NOISE), {}, "infinite"),
        (np.where(NOISE > 2, np.nan, NOISE), {"sigma": 1}, "NaN"),
        (NOISE * np.nan, {}, "every entry"),
        (stats.zscore(NOISE, axis=1), {"sigma": 1}, "standardised along mode 1"),
        (NOISE, {"sigma": 0}, "sigma must be"),
        (NOISE, {"alpha": 5}, "alpha must be"),
        (NOISE, {"rng": -1}, "rng must be"),
        (NOISE, {"memory_limit": "1GB"}, "memory_limit"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.detect(X, **options)


def test_many_graphs_share_one_plan_and_keep_their_z_score(rng, monkeypatch):
    X = rng.standard_normal((4, 5, 4, 5, 4))
    shared = ic.detect(X, statistic="invariant", correlated=())
    statistic = unknown_noise._statistic((), X.shape, *[tuple(range(5))] * 2, ())
    assert statistic.total.parts is statistic.variance.parts
    monkeypatch.setattr(unknown_noise, "_MANY_TERMS", 10**6)
    monkeypatch.setattr(unknown_noise, "_statistic", unknown_noise._statistic.__wrapped__)
    apart = ic.detect(X, statistic="invariant", correlated=())
    assert shared.z_score == pytest.approx(apart.z_score, rel=1e-9)


def test_slow_sign_flips_are_drawn_only_where_they_can_change_the_verdict(rng):
    X = rng.standard_normal((10,) * 4)
    test = partial(ic.detect, X, statistic="invariant", correlated=())
    clear = test(alpha=1e-4)
    assert "gamma" in clear.calibration
    doubtful = test(alpha=1.01 * stats.norm.sf(clear.z_score))
    assert "sign flips" in doubtful.calibration
