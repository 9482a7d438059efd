import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from invariantc.experiments.detection import Power
from invariantc.experiments.noises import draw_noise
from tests.cli.test_commands import record, run


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_detection():
    summary = record("experiment detection --shape 14 --beta 40 --runs 6 -o out")["summary"]
    rows = {(row["method"], row["beta"]): row for row in summary}
    for test in "melon", "default":
        assert (rows[test, 40]["detected"], rows[test, 40]["one_minus_iou"]) == (1, 1)
        assert rows[test, 0]["low"] <= rows[test, 0]["detected"] < 0.2
    assert [float(r["high"]) for r in table("out/detection.csv")] == [r["high"] for r in summary]
    assert len(table("out/detection-trials.csv")) == 2 * 2 * 6
    assert imread("out/detection.png").std() > 0


def test_recovery():
    summary = record("experiment recovery --shape 10 --multiple 4 --runs 2 -o out")["summary"]
    overlaps = {row["method"]: row["overlap"] for row in summary}
    assert (
        overlaps["default"] == pytest.approx(overlaps["perf"]) == pytest.approx(overlaps["p-amp"])
    )
    assert overlaps["tadpole"] < overlaps["p-tadpole"]
    assert overlaps["melon"] == pytest.approx(overlaps["unfolding"])
    assert Path("out/recovery.png").exists()


def test_false_alarms_and_spikes():
    line = "experiment false-alarms --shape 5 --shape 4,5,6 --noises 'T3, symmetric' --runs 3"
    assert [(row["noise"], row["shape"]) for row in record(line)["summary"]] == [
        ("t3", "5x5x5"),
        ("t3", "4x5x6"),
        ("symmetric", "5x5x5"),
    ]
    summary = record("experiment spikes --shape 12 --most 1 --multiple 4 --runs 2")["summary"]
    assert [row["right"] for row in summary] == [1, 1]


def test_an_interrupted_study_goes_on_and_ends_the_same(monkeypatch):
    line, measure, calls = (
        "experiment detection --shape 5 --tests melon --beta 9",
        Power.measure,
        [],
    )
    run(f"{line} --runs 5 -o whole")

    def interrupted(*given):
        calls.append(1)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return measure(*given)

    monkeypatch.setattr(Power, "measure", interrupted)
    assert run(f"{line} --runs 5 -o parts").exit_code == 130
    assert run(f"{line} --runs 5 -o parts").exit_code == 0
    assert len(calls) == 10 + 1
    assert table("parts/detection-trials.csv") == table("whole/detection-trials.csv")
    run(f"{line} --runs 5 -o parts --seed 1")
    assert table("parts/detection-trials.csv") != table("whole/detection-trials.csv")


def test_a_journal_that_cannot_be_used_is_left_as_it_is():
    Path("journal.sqlite").write_text("my notes, which are not a database at all")
    assert "not a database" in run("experiment spikes -o .").stderr
    assert Path("journal.sqlite").read_text().startswith("my notes")
    Path("later").mkdir()
    with closing(sqlite3.connect("later/journal.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "later release" in run("experiment spikes -o later").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detection --tests best", "is not a test"),
        ("detection --beta 1,x", "a strength is a number"),
        ("detection --shape 5,5", "three or more sizes"),
        ("detection --runs 0", "runs must be"),
        ("recovery --noise iid --methods tadpole", "not a method for order 3 and iid noise"),
        ("recovery --shape 4,5,6", "equal dimensions"),
        ("false-alarms --noises pink", "no step of a noise"),
        ("false-alarms --shape 4,5,6 --noises symmetric", "none of the shapes"),
        ("false-alarms --shape 99999", "memory"),
    ],
)
def test_bad_options(line, message):
    result = run(f"experiment {line}")
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_recipes_do_what_they_say(rng):
    X = draw_noise("t3+uneven1+symmetric02+missing30+standardised1+rounded", (20, 50, 20), rng)
    assert np.isnan(X).mean() == pytest.approx(0.3, abs=0.02)
    assert np.nanmean(X, 1) == pytest.approx(0, abs=0.005)
    assert np.nanstd(X, 1) == pytest.approx(1, abs=0.005)
    assert np.array_equal(X, X.round(2), equal_nan=True)
    X = draw_noise("uneven1+symmetric02", (20, 50, 20), rng)
    assert np.array_equal(X, X.swapaxes(0, 2))
    assert np.log(X.std((0, 2))).std() == pytest.approx(1, abs=0.3)
