"""``detect`` and ``recover`` on tensors that stay in their files."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest

import invariantc as ic
from invariantc.arrays.conversion import as_tensor
from invariantc.pca.noise.symmetry import symmetrized
from invariantc.runtime.context import Context
from tests.helpers import traced_peak
from tests.streaming import HABITS, Chunked, assert_same_detection, assert_same_recovery, habitual

LIMIT = 700_000  # too little for copies of the tensor


@pytest.mark.parametrize(
    ("habit", "chunks", "order"),
    [(habit, (12, 10, 16), "C") for habit in HABITS]
    + [(habit, None, "F") for habit in ("symmetric", "centred twice")],
)
def test_detect_agrees_with_memory(habit, chunks, order):
    for beta, options in (15, {"statistic": "invariant", "correlated": ()}), (40, {}):
        X = habitual(habit, beta)
        found = ic.detect(Chunked(X, chunks, order), memory_limit=LIMIT, **options)
        assert_same_detection(found, ic.detect(X, **options))


@pytest.mark.parametrize("habit", ["plain", "symmetric", "centred"])
@pytest.mark.parametrize("graph", [None, ic.melon(), ic.tetrahedron()])
def test_so_does_it_with_sigma(habit, graph):
    X = habitual(habit)
    found = ic.detect(Chunked(X, (1, 32, 32)), graph, sigma=1, memory_limit=LIMIT)
    assert_same_detection(found, ic.detect(X, graph, sigma=1))


@pytest.mark.parametrize("habit", ["plain", "symmetric", "uneven", "tiny"])
def test_recover_agrees_with_memory(habit):
    X = habitual(habit, beta=60)
    found = ic.recover(Chunked(X, (12, 10, 16)), memory_limit=LIMIT)
    assert_same_recovery(found, ic.recover(X))


def test_several_spikes():
    X, _ = ic.spiked_tensor((24, 28, 32), beta=[90, 50], rng=1)
    found = ic.recover_all(Chunked(X, None, "F"), rank=2, memory_limit=LIMIT)
    for own, expected in zip(found, ic.recover_all(X, rank=2), strict=True):
        assert_same_recovery(own, expected)


@pytest.mark.parametrize("chunks", [(10, 10, 10), (1, 50, 50), (20, 20, 25), None])
def test_the_melon_reads_the_file_once(chunks):
    stored = Chunked(ic.spiked_tensor((50, 50, 50), 5)[0], chunks)
    ic.detect(stored, ic.melon(), sigma=1, memory_limit=LIMIT)
    assert stored.passes == 1


@pytest.mark.parametrize("driver", [ic.detect, ic.recover])
def test_a_tensor_of_eight_times_the_limit(driver):
    X, planted = ic.spiked_tensor((120, 125, 130), beta=1000, rng=2)
    graph = ic.pillow() if driver is ic.detect else None  # the tetrahedron would take seconds
    run = partial(driver, Chunked(X, (20, 25, 13)), graph, memory_limit=X.nbytes // 8)
    run()  # plans, and imports
    found, peak = traced_peak(run)
    assert peak <= X.nbytes // 8
    if driver is ic.detect:
        assert found.detected
    else:
        assert min(abs(u @ v) for u, v in zip(planted, found.vectors)) > 0.99


@pytest.mark.parametrize("driver", [ic.detect, ic.recover])
def test_the_input_checks_hold(driver):
    X = habitual("plain")
    X[20, 3, 17] = np.inf
    with pytest.raises(ic.DataError, match=r"infinite entry at \(20, 3, 17\)"):
        driver(Chunked(X, (8, 8, 8)), memory_limit=LIMIT)


@pytest.mark.parametrize("driver", [ic.detect, ic.recover, ic.recover_all])
def test_a_chunk_past_the_limit_is_refused_in_terms_of_the_limit_given(driver):
    X, _ = ic.spiked_tensor((70, 70, 70), beta=200)
    stored = Chunked(X, X.shape)
    with pytest.raises(ic.MemoryLimitError) as caught:
        driver(stored, memory_limit=2_000_000)
    assert caught.value.limit == 2_000_000 < X.nbytes < caught.value.least
    assert stored.passes == 0


@pytest.mark.parametrize("gap", [0, 1e-6])
def test_a_symmetric_file_is_averaged_only_if_that_changes_it(gap):
    X = habitual("symmetric")
    X[3, 4, 5] = 1e15
    X = np.maximum.reduce([X.transpose(axes) for axes in permutations(range(3))])
    X[7, 8, 9] += gap
    data = as_tensor(Chunked(X))
    average = symmetrized(data, (0, 0, 0), Context(LIMIT, data=data))
    assert (average is data) == (gap == 0)
    assert average.to_array()[9, 8, 7] == pytest.approx(X[9, 8, 7] + gap / 6, abs=1e-12)


def test_eight_chunks_are_enough():
    X, _ = ic.spiked_tensor((64, 64, 64), beta=60)
    found = ic.detect(Chunked(X, (8, 64, 64)), ic.pillow(1), memory_limit=X.nbytes)
    assert_same_detection(found, ic.detect(X, ic.pillow(1)))


def test_a_cached_file_is_not_refused_for_its_passes(monkeypatch):
    monkeypatch.setattr("invariantc.compiler.streaming.planner._ACCEPTABLE_WAIT", 0)
    monkeypatch.setattr("invariantc.compiler.streaming.planner.WORST_SLOWDOWN", 0)
    X, _ = ic.spiked_tensor((61, 67, 71), beta=100)
    found = ic.detect(Chunked(X), ic.pillow(1), memory_limit=X.nbytes)
    assert_same_detection(found, ic.detect(X, ic.pillow(1)))
    with pytest.raises(ic.MemoryLimitError):
        ic.detect(Chunked(X, (10, 10, 10)), ic.pillow(1), memory_limit=X.nbytes)


def test_six_chunks_are_enough_to_recover():
    X, _ = ic.spiked_tensor((60, 64, 68), beta=300)
    run = partial(ic.recover, Chunked(X, (30, 32, 34)), memory_limit=6 * X.nbytes // 8)
    assert_same_recovery(run(), ic.recover(X))
    assert traced_peak(run)[1] <= 6 * X.nbytes // 8
