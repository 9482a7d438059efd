import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from distributed import LocalCluster

import invariantc as ic
from tests.cli.running import read_rows, record, refusal, run, write_rows

X = ic.spiked_tensor((9, 10, 11), 40)[0]
DIMS = ["=site", "[red]day", "band"]
SITES = ["=1+1", "[bold]", "a\x1b[2Jb", "c\x9b", "007", "1-2", "SEPT2", "1E5", "h"]
COMMANDS = ["evaluate melon", "detect", "recover", "recover-all --rank 1", "fit cp --rank 1"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_long(start=0, tensor=X):
    entries = [(SITES[i], j, k, x) for (i, j, k), x in np.ndenumerate(tensor)]
    write_rows("long.csv", [(*DIMS, "value"), *entries[start:]])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_reads_a_variable_or_a_table_and_says_what_is_absent(command):
    holed = X.copy()
    holed[0, 0, 0] = 0
    np.savez("x.npz", other=-X, holed=holed)
    write_long(tensor=holed)
    np.savetxt("x.tns", np.column_stack([np.argwhere(holed) + 1, holed[holed != 0]]), "%.17g")
    assert "holed" in refusal(f"{command} x.npz")
    files = "x.npz --variable holed", "long.csv --no-sort", "x.tns"
    dense, long, sparse = (record(f"{command} {file}") for file in files)
    key = next(key for key in ("value", "z_score", "beta", "weights") if key in dense)
    assert long[key] == pytest.approx(dense[key]) == sparse[key]
    assert (dense["dims"], dense["absent"], long["dims"]) == (None, None, DIMS)
    assert (sparse["absent"], sparse["absent_count"]) == ("zeros", 1)
    assert "1 of 990, taken as zeros" in run(f"{command} x.tns").stdout


def test_entries_that_a_long_table_lacks_are_missing():
    write_long(start=2)
    found = record("detect long.csv")
    assert (found["absent"], found["absent_count"], found["missing"]) == ("missing", 2, 2)
    assert "2 of 990, taken as missing" in run("detect long.csv").stdout
    assert record("recover long.csv")["absent_count"] == 2
    assert record("fit cp long.csv --rank 1")["absent"] == "missing"
    for command in "evaluate melon", "fit principal-subspaces":
        assert "2 of the 990 entries. Those are missing" in refusal(f"{command} long.csv")


def test_labels_stay_text_in_the_terminal_and_in_a_spreadsheet():
    write_long()
    lines = (
        "recover long.csv --no-sort -o x.csv",
        "fit tensor-block-model long.csv --no-sort --rank 2 --set n_init=1",
    )
    shown = "".join(run(line).stdout for line in lines)
    assert all(text in shown for text in ("[red]day", "[bold]", r"a\x1b[2Jb", r"c\x9b"))
    assert shown.replace("\n", "").isprintable()
    assert r"\x1b" in refusal("detect 'a\x1b[2J.npy'")
    rows, quoted = read_rows("x.csv", "'=site"), [f"'{site}" for site in SITES[4:8]]
    assert [row["label"] for row in rows] == ["'=1+1", *SITES[1:4], *quoted, "h"]
    assert [float(row["spike_0"]) for row in rows] == pytest.approx(ic.recover(X).vectors[0])


def test_the_names_and_dates_of_netcdf_reach_every_output():
    days = np.datetime64("2020-03-01", "ns") + np.arange(10) * np.timedelta64(1, "D")
    xr.DataArray(X, {"day": days}, ("site", "day", "band")).to_netcdf("x.nc")
    found = record("recover x.nc -o one.npz")
    assert found["coords"]["day"][1] == "2020-03-02"
    assert record("evaluate melon x.nc --cut b")["value_dims"] == ["day", "day"]
    run("recover-all x.nc --rank 2 -o all.npz")
    one, (first, second) = ic.load_recovery("one.npz"), ic.load_recovery("all.npz")
    assert (one.beta, list(one.overlaps)) == (found["beta"], found["overlaps"])
    assert one.vectors[2].tolist() == found["vectors"][2]
    assert (first.significant, second.significant, second.dims) == (True, False, one.dims)
    assert np.array_equal(first.coords["day"], days)
    with pytest.raises(ic.FileError, match="load_recovery"):
        ic.load_model("one.npz")
    assert "info or --beyond" in refusal("detect one.npz")


def test_spikes_of_version_1_open():
    folder = Path(__file__).parents[1] / "io" / "version1"
    one, both = ic.load_recovery(folder / "recover.npz"), ic.load_recovery(folder / "spikes.npz")
    assert (one.dims, one.overlaps, one.iterations) == (None, None, 0)
    assert one.beta == pytest.approx(40, rel=0.1)
    assert [spike.beta for spike in both] == pytest.approx([60, 30], rel=0.1)
    assert [len(vector) for vector in both[1].vectors] == [9, 10, 11]
    with pytest.raises(ic.FileError, match="load_model"):
        ic.load_recovery(folder / "CP.npz")
    with pytest.raises(ic.FileError, match="load_model"):
        ic.load(folder / "CP.npz")
    assert ic.load(folder / "CP.npz", "factors_0").ndim == 2


def test_advice_on_a_table_names_options():
    write_rows("words.csv", [("a", "b"), ("c", "d"), ("e", "f")])
    assert "or --no-header if" in refusal("detect words.csv")
    assert "--layout 'hyperedges' --header" in refusal("detect words.csv --header")
    assert "hypergraph-communities" in refusal("detect words.csv --layout hyperedges --header")


def test_the_options_of_a_question_work_as_printed():
    rows = [(SITES[i], j, k, x, -x) for (i, j, k), x in np.ndenumerate(X)]
    write_rows("two.csv", [("it's", "a, b", "$c", 'say "x"', "-y"), *rows])
    offers = re.findall(r"(?m)^  (--layout 'long' .*?)  # 9 x 10 x 11,", refusal("detect two.csv"))
    assert len(offers) == 2
    for offer, name in zip(offers, ['say "x"', "-y"]):
        assert record(f"detect two.csv {offer}")["reading"][0] == f"values from {name!r}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_reads_a_workbook_and_says_how(command):
    rows = [(n, f"s{i}", j, k, x) for n, ((i, j, k), x) in enumerate(np.ndenumerate(X))]
    with pd.ExcelWriter("x.xlsx") as book:
        for name in "May", "June":
            table = pd.DataFrame(rows, columns=["row", "site", "day", "band", "level"])
            table.to_excel(book, sheet_name=name, index=False)
    assert "--sheet 'June'" in refusal(f"{command} x.xlsx")
    shown = run(f"{command} x.xlsx --sheet June").stdout
    assert "9 x 10 x 11 (site x day x band)" in shown
    assert "values from 'level'; dropped 'row'; sheet 'June'" in shown


def test_a_pattern_stands_for_a_file_for_each_sample_and_none_is_written_over():
    for number, matrix in enumerate(X):
        np.savetxt(f"s{number}.csv", matrix, delimiter=",")
    assert record("recover 's*.csv' -o x.npz")["beta"] == pytest.approx(ic.recover(X).beta)
    assert ic.load_recovery("x.npz").coords["sample"][-1] == "s8"
    assert "over the input" in refusal("recover 's*.csv' -o s3.csv")


def test_a_series_in_an_unknown_order_names_the_option():
    months = ["janvier", "février", "mars", "avril", "mai", "juin", "juillet", "août", "septembre"]
    rows = [(months[i], j, k, x) for (i, j, k), x in np.ndenumerate(X[:, :2, :2])]
    write_rows("x.csv", [("mois", "j", "k", "x"), *rows])
    assert "--no-sort" in refusal("fit tensor-ar x.csv")
    assert record("fit tensor-ar x.csv --no-sort")["coords"]["mois"] == months


def test_no_output_replaces_an_input_or_another_output():
    zarr.save_array("x.zarr", X)
    Path("g.toml").write_text('einsum = "abc,abc"')
    os.link("g.toml", "g.json")
    Path("alias").symlink_to("x.zarr")
    Path("figure.png").symlink_to("result.json")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for line, message in [
        ("detect x.zarr -o x.zarr/zarr.json", "inside the input"),
        ("fit cp x.zarr -o alias/c/new.csv", "inside the input"),
        ("detect x.zarr -g g.toml -o g.json", "over the input"),
        ("recover x.zarr -g g.toml -o g.json", "over the input"),
        ("evaluate g.toml x.zarr -o g.json", "over the input"),
        ("moments melon --with g.toml -o g.json", "over the input"),
        ("detect x.zarr -o result.json --plot figure.png", "are one file"),
    ]:
        assert message in refusal(line)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_every_command_runs_on_the_workers_of_a_scheduler():
    np.save("x.npy", X)
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        (worker,) = cluster.workers.values()
        for command in [
            "evaluate melon",
            "detect -g melon --sigma 1",
            "recover --cut a --no-refine",
            "recover-all --rank 0",
            "fit tucker --rank 1 --memory-limit 10MB",
        ]:
            here, before = record(f"{command} x.npy"), worker.state.executed_count
            there = record(f"{command} x.npy --scheduler {cluster.scheduler_address}")
            key = next(key for key in ("value", "z_score", "beta", "noise") if key in here)
            assert there[key] == pytest.approx(here[key])
            assert worker.state.executed_count > before, command
    assert there["parameters"]["memory_limit"] == 10**7
    assert "at least 1" in refusal("detect x.npy --workers 0")
