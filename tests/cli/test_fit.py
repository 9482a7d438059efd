from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import invariantc as ic
from invariantc.cli.fit_parameters import MODELS, estimator
from tests.cli.running import read_rows, record, refusal, run, write_rows
from tests.io.saved_examples import EXAMPLES

X = EXAMPLES["CP"][1]
Y = 3 + X[:, 0, 0]
DAYS = [f"d{day:02}" for day in range(36)]
REGRESSION = "fit tensor-regression --set alpha=0 --set n_init=1 --set max_iter=2 --rank 1"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    columns = [f"c{k}" for k in range(12)]
    rows = ([day, y, *x.ravel()] for day, y, x in zip(DAYS, Y, X))
    write_rows("wide.csv", [["day", "Yield", *columns], *rows])


def test_every_estimator_has_a_name_in_any_spelling():
    assert {type(estimator(name, {}, [])).__name__ for name in MODELS} == {
        *EXAMPLES,
        "MultiwayScaler",
    }
    for name in "TensorICA", "tensorica", "Tensor_ICA":
        assert estimator(name, {"--rank": "3"}, []).n_components == 3
    mixture = estimator("low-rank-mixture", {"--rank": "1,2", "--components": "3", "--seed": 4}, [])
    assert (mixture.rank, mixture.n_components, mixture.random_state) == ((1, 2), 3, 4)


def test_the_results_are_saved_as_they_are_printed():
    found = record("fit cp x.npy --rank 2 -o m.npz -o s.txt")
    model = ic.load_model("m.npz")
    assert Path("s.txt").read_text() == f"{model.summary()}\n"
    assert (found["model"], found["factors"][2]) == ("CP", model.factors_[2].tolist())


def test_the_command_gives_what_python_does():
    result = run("fit CP x.npy --rank 2 --seed 3 -o fitted.npy --plot f.svg")
    expected = ic.models.CP(2, random_state=3).fit(X)
    assert np.array_equal(np.load("fitted.npy"), expected.reconstruct())
    assert f"{expected.relative_error_:.6g}" in result.stdout
    assert "<svg" in Path("f.svg").read_text()


def test_warnings_are_plain_lines_and_json_is_strict():
    still = X.copy()
    still[:, 0] = 1
    np.save("x.npy", still)
    line = "fit tensor-ar x.npy --set n-init=1 --set tol=1e-3 --set alpha=0"
    (warning,) = run(line).stderr.splitlines()
    found = record(line)
    assert [warning] == [f"warning: {each}" for each in found["warnings"]]
    assert None in np.ravel(found["standard_errors"][0][0])


def test_a_table_of_samples_is_folded_and_its_modes_are_moved():
    line = "fit cp wide.csv --rank 2 --drop yield --fold site=3,band=4 --modes band -o t.csv"
    found, expected = record(line), ic.models.CP(2).fit(X.transpose(2, 0, 1))
    assert (found["dims"], found["shape"]) == (["band", "day", "site"], [4, 36, 3])
    assert found["weights"] == pytest.approx(expected.weights_)
    assert [row["label"] for row in read_rows("t.csv", "day")] == DAYS


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_responses_come_from_a_column_an_array_or_a_second_file():
    np.savez("both.npz", X=X, y=Y[None])
    np.savetxt("y.txt", Y)
    write_rows("y.csv", [("id", "day", "y"), *list(zip(range(36), DAYS, Y))[::-1]], ";")
    entries = [(DAYS[t], f"s{i}", f"b{j}", x) for (t, i, j), x in np.ndenumerate(X)]
    write_rows("long.csv", [("day", "site", "band", "value"), *entries[::-1]], ";")
    np.savetxt("backwards.txt", Y[::-1])
    dates = np.datetime64("2020-01-01") + np.arange(36)
    xr.DataArray(X, {"day": dates.astype("M8[ns]")}, ("day", "i", "j")).to_netcdf("x.nc")
    write_rows("dated.csv", [("day", "y"), *list(zip(dates, Y))[::-1]])
    write_rows("pandas.csv", [(0,), *zip(Y)])
    expected = ic.models.TensorRegression(1, alpha=0, n_init=1, max_iter=2).fit(X, Y).coef_
    for line in [
        "both.npz --variable X --response-variable y",
        "x.npy --response y.txt --decimal .",
        "x.npy --response pandas.csv --header",
        "x.nc --response dated.csv",
        "wide.csv --response-variable yield --fold 3,4",
        "long.csv --response y.csv --response-variable y",
    ]:
        assert np.allclose(record(f"{REGRESSION} {line}")["coef"], expected), line
    assert "--no-sort" in refusal(f"{REGRESSION} long.csv --response backwards.txt")
    write_rows("y.csv", [("y",), *[("up",), ("down",)] * 18])
    assert "as 0 and 1" in refusal(f"{REGRESSION} x.npy --response y.csv --header")
    write_rows("y.csv", [("day", "y"), *list(zip(DAYS, Y))[1:]])
    assert "only one side has 'd00'" in refusal(f"{REGRESSION} long.csv --response y.csv")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_several_responses_come_from_a_matrix_or_from_several_names():
    both = np.column_stack([Y, 2 * Y + X[:, 0, 0]])
    np.savez("all.npz", X=X, y=both, a=both[:, 0], b=both[:, 1], short=Y[1:])
    names = [f"x{k}" for k in range(12)]
    write_rows("all.csv", [("a", "b", *names), *np.column_stack([both, X.reshape(36, -1)])])
    expected = ic.models.TensorRegression(1, alpha=0, n_init=1, max_iter=2).fit(X, both).coef_
    for line in [
        "all.npz --variable X --response-variable y -o t.csv -o m.npz",
        "all.npz --variable X --response-variable a --response-variable b",
        "all.csv --response-variable a --response-variable b --fold 3,4",
    ]:
        assert np.allclose(record(f"{REGRESSION} {line}")["coef"], expected), line
    line = "all.npz --variable X --response-variable a --response-variable short"
    assert "one length" in refusal(f"{REGRESSION} {line}")


def test_networks_keep_the_names_of_their_nodes():
    pairs = [(a, b) for side in ("abcd", "wxyz") for a in side for b in side if a < b]
    write_rows("edges.csv", [("from", "to"), *pairs])
    found = record("fit multilayer-communities edges.csv --clusters 2 --set sweeps=5 -o t.csv")
    assert (found["absent"], found["labels"]) == ("zeros", [0] * 4 + [1] * 4)
    assert "".join(row["label"] for row in read_rows("t.csv")) == "abcdwxyz"
    write_rows("groups.txt", pairs)
    shown = run("fit hypergraph-communities groups.txt --rank 2 --set sweeps=5").stdout
    assert "4  w, x, y, z" in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("parafac x.npy", "Choose from tucker, cp"),
        ("programs x.npy", "no model"),
        ("tensor-ar x.npy --rank 2", "--rank does not apply to tensor-ar"),
        ("cp x.npy --clusters 2", "--components does not apply"),
        ("principal-subspaces x.npy --seed 0", "--seed does not apply"),
        ("odeco x.npy --memory-limit 1GB", "--memory-limit does not apply"),
        ("odeco x.npy --workers 2", "--workers does not apply"),
        ("cp x.npy --response x.npy", "--response does not apply"),
        ("tucker x.npy --modes 1 --memory-limit 1MB", "--modes would read all"),
        ("tucker x.npy --fold 3,4 --workers 2", "--fold would read all"),
        ("hypergraph-communities x.npy --fold 2", "--fold does not apply"),
        ("cp x.npy --separator tab", "not an option"),
        ("cp x.npy --set lags=2", "whose parameters are"),
        ("cp x.npy --set tol", "NAME=VALUE"),
        ("cp x.npy --set rank=2 --rank 2", "both give 'rank'"),
        ("cp x.npy --rank two", "whole number"),
        ("cp x.npy --rank ''", "whole number"),
        ("cp x.npy --seed -1", "--seed must be"),
        ("cp x.npy --fold 3,4", "need a table"),
        ("cp x.npy --modes 3", "not the name of one mode"),
        ("cp x.npy --modes 1,1", "twice"),
        ("cp wide.csv --fold 3,4", "there are 13, from 'Yield' to 'c11'"),
        ("cp wide.csv --fold a=13,1", "write --fold like"),
        ("cp wide.csv --fold day=13", "different names"),
        ("cp wide.csv --drop price", "The columns are 'day', 'Yield'"),
        ("tensor-regression x.npy", "needs --response"),
        ("tensor-regression x.npy --response x.npy", "--response-variable"),
        ("tensor-regression x.npy --response wide.csv", "one for each sample"),
        ("tensor-regression x.npy --response wide.csv -o wide.csv", "over the input"),
        ("cp x.npy -o x.npy", "over the input"),
        ("cp x.npy -o a.npz -o ./a.npz", "are one file"),
        ("tensor-ica x.npy -o a.npy", "must end in"),
    ],
)
def test_a_bad_request_is_refused(line, message):
    assert message in refusal(f"fit {line}")
    assert {path.name for path in Path().iterdir()} == {"x.npy", "wide.csv"}
