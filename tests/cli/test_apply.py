import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy

import invariantc as ic
from invariantc.cli.messages import as_options
from tests.cli.running import record, refusal, run, write_rows
from tests.io.saved_examples import EXAMPLES, labelled

VERSION1 = Path(__file__).parents[1] / "io" / "version1"
X = EXAMPLES["CP"][1]
SITES, DAYS = labelled(X).coords["site"], labelled(X).coords["day"]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    entries = [(j, SITES[i], DAYS[t], x) for (t, i, j), x in np.ndenumerate(X[:8])]
    write_rows("new.csv", [("band", "site", "day", "level"), *entries[::-1]])


def table(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["CP", "Tucker", "MultiwayPCA", "TensorFactorModel"])
def test_transform_lines_a_table_up_with_the_fit(name):
    found = record(f"transform {VERSION1}/{name}.npz new.csv -o s.npy -o s.csv")
    expected, (header, *rows) = (
        ic.load_model(VERSION1 / f"{name}.npz").transform(X[:8]),
        table("s.csv"),
    )
    for scores in found["scores"], np.load("s.npy"), np.array(rows)[:, 1:].astype(float):
        assert scores == pytest.approx(expected)
    assert (header[:2], rows[1][0]) == (["day", "component_0"], "2020-03-02")


def test_a_header_may_have_another_letter_case():
    Path("upper.csv").write_bytes(Path("new.csv").read_bytes().replace(b"band,site", b"BAND,Site"))
    for command, name, field in (
        ("transform", "CP", "scores"),
        ("predict", "TensorCompletion", "predictions"),
    ):
        line = f"{command} {VERSION1}/{name}.npz"
        assert record(f"{line} upper.csv")[field] == record(f"{line} new.csv")[field]


def test_columns_of_samples_may_have_another_letter_case():
    for name, header in ("fit.csv", "abcd"), ("upper.csv", "ABCD"):
        write_rows(name, [header, *X[:, 0]])
    run("fit tensor-ica fit.csv --rank 2 -o m.npz")
    assert (
        record("transform m.npz upper.csv")["scores"] == record("transform m.npz fit.csv")["scores"]
    )


def test_numbers_as_labels_match_however_a_file_writes_them():
    bands = np.array([0.0, 1.0, 2.0, 3.0])
    scaler = ic.models.MultiwayScaler(scale="band")
    ic.save_model(scaler.fit(ic.LabelledTensor(X, ("t", "site", "band"), {"band": bands})), "m.npz")
    entries = [(t, i, f"{j:.2f}", x) for (t, i, j), x in np.ndenumerate(X[:3])]
    write_rows("new.csv", [("t", "site", "band", "level"), *entries])
    run("transform m.npz new.csv --value level -o s.csv")
    assert pd.read_csv("s.csv")["value"].to_numpy() == pytest.approx(
        scaler.transform(X[:3]).ravel()
    )


def test_predict_gives_classes_clusters_steps_and_entries():
    model = ic.load_model(VERSION1 / "TensorRegression.npz")
    run(f"predict {VERSION1}/TensorRegression.npz x.npy -o p.csv -o p.npy")
    found = pd.read_csv("p.csv")
    assert list(found["prediction"]) == list(np.load("p.npy")) == list(model.predict(X))
    assert list(found["probability_up"]) == pytest.approx(model.predict_proba(X)[:, 1])
    for name in "LowRankMixture", "TensorBlockModel", "TensorAR":
        expected = ic.load_model(VERSION1 / f"{name}.npz").predict(X[:8])
        assert record(f"predict {VERSION1}/{name}.npz new.csv")["predictions"] == pytest.approx(
            expected
        )
    run(f"predict {VERSION1}/TensorCompletion.npz new.csv -o p.csv")
    found = pd.read_csv("p.csv").set_index(["day", "site", "band"]).loc["2020-03-03", "'=1+1", 1]
    fitted = ic.load_model(VERSION1 / "TensorCompletion.npz").reconstruct()
    assert list(found) == pytest.approx([X[2, 2, 1], fitted[2, 2, 1]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_forecast_goes_on_from_the_fit_or_from_a_file():
    model = ic.models.TensorAR(alpha=0.01, n_init=1, tol=1e-4).fit(labelled(X))
    ic.save_model(model, "m.npz")
    assert run("forecast m.npz --steps 2").stdout == f"{model.get_forecast(2).summary()}\n"
    found = record("forecast m.npz new.csv --steps 3 --level 0.5 -o f.npy -o f.csv")
    assert np.load("f.npy") == pytest.approx(model.forecast(3, X[:8]))
    assert found["upper"] == pytest.approx(model.forecast_intervals(3, X[:8], 0.5)[1])
    assert table("f.csv")[-1][:3] == ["2020-03-11", "'=1+1", "3"]


def test_select_rank_saves_the_evidence_and_the_best_model():
    expected = ic.models.select_rank(ic.models.CP(random_state=1), X, [1, 2, 3])
    shown = run("select-rank cp x.npy --ranks 1-3 --seed 1 -o best.npz -o r.csv").stdout
    assert (shown, ic.load_model("best.npz").rank_) == (f"{expected.summary()}\n", 2)
    assert list(pd.read_csv("r.csv")["halves"]) == pytest.approx(
        list(expected.to_frame()["halves"])
    )
    assert record("select-rank tucker x.npy --ranks 1,2x2x2")["best"] == [2, 2, 2]


def test_info_says_how_a_file_is_read():
    found = record("info new.csv")
    assert (found["dims"], found["shape"]) == (["band", "site", "day"], [4, 3, 8])
    assert (found["least"], found["largest"]) == (X[:8].min(), X[:8].max())
    assert "=1+1, north, Zürich" in run("info new.csv").stdout
    np.save("gaps.npy", [[np.nan, np.inf], [2, -1]])
    assert [record("info gaps.npy")[k] for k in ("missing", "infinite", "largest")] == [1, 1, 2]
    Path("groups.txt").write_text("1 2 3\n2 4\n")
    assert record("info groups.txt --layout hyperedges")["nodes"] == 4
    for name, load in ("CP", ic.load_model), ("spikes", ic.load_recovery):
        path = VERSION1 / f"{name}.npz"
        assert run(f"info {path}").stdout == f"{load(path).summary()}\n"
        assert record(f"info {path}")["tables"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_groups_come_from_an_array_a_file_or_a_column():
    y, groups = X[:, 0, 0] + np.arange(36) // 9, np.repeat(list("wxyz"), 9)
    np.savez("all.npz", X=X, y=y, who=groups)
    np.save("who.npy", groups)
    ids, names = [f"d{k:02}" for k in range(36)], [f"c{k}" for k in range(12)]
    write_rows("x.csv", [("id", *names), *zip(ids, *X.reshape(36, -1).T)])
    write_rows("y.csv", [("id", "who", "y"), *list(zip(ids, groups, y))[::-1]])
    write_rows("all.csv", [("id", "who", "y", *names), *zip(ids, groups, y, *X.reshape(36, -1).T)])
    model = ic.models.TensorRegression(1, alpha=0.01, n_init=1)
    expected = model.fit(X, y, groups).validation_score_
    assert model.fit(X, y).validation_score_ != pytest.approx(expected)
    for line in [
        "all.npz --variable X --groups who",
        "all.npz --variable X --groups who.npy",
        "x.csv --fold 3,4 --response y.csv --groups who",
        "all.csv --fold 3,4 --groups who",
    ]:
        options = "--rank 1 --set alpha=0.01 --set n_init=1 --response-variable y"
        found = record(f"fit tensor-regression {line} {options}")["validation_score"]
        assert found == pytest.approx(expected), line


def test_modes_get_names_and_labels_from_beside_the_tensor():
    np.savez("all.npz", X=X, band=[[5.5, 6, 7, 8]], places=SITES)
    Path("days.txt").write_bytes("\r\n".join(map(str, DAYS)).encode("utf-8-sig"))
    options = "all.npz --variable X --dims day=days.txt,site=places,band"
    coords = {"day": list(map(str, DAYS)), "site": list(SITES), "band": [5.5, 6, 7, 8]}
    assert record(f"info {options}")["coords"] == coords
    assert record(f"fit cp {options} --rank 1 --modes band -o m.npz")["coords"] == coords
    assert ic.load_model("m.npz").dims_ == ("band", "day", "site")
    renamed = record("info new.csv --dims ,place")
    assert (renamed["dims"][:2], renamed["coords"]["place"][0]) == (["band", "place"], "=1+1")
    assert "mode 0 has 36 positions, but 'band' has 4" in refusal(
        "info all.npz --variable X --dims band"
    )
    assert "--dims must name at most 3" in refusal("info x.npy --dims a,b,c,d")
    assert "no file of labels" in refusal("info x.npy --dims a=b")


def test_a_fit_starts_from_a_saved_one():
    np.save("few.npy", X[:9])
    run("fit cp x.npy --rank 2 -o m.npz")
    found = record("fit cp few.npy --set init=m.npz --set fixed_modes=1,2")
    assert np.abs(found["factors"][2]) == pytest.approx(np.abs(ic.load_model("m.npz").factors_[2]))
    assert "over the input" in refusal("fit cp few.npy --set init=m.npz -o m.npz")


def test_the_options_of_the_theory():
    (k, t), g = sympy.symbols("k t"), ic.pillow()
    noise = ic.Noise((0, 1), [0, k])
    found = record("moments melon --symmetric-modes 0,1 --cumulants 0,k --cumulant 3")
    assert found["cumulant_3"] == str(ic.cumulant(ic.melon(), 3, noise=noise))
    assert record("moments melon --strengths 1/2,k")["mean"] == "k**2 + n**3 + 1/4"
    assert record("moments tetrahedron --wick --spike")["mean"] == "beta**4"
    assert record("moments tetrahedron --leading")["variance"] == "4*n**6"
    assert record("moments abc,abc* --noise haar")["variance"] == "0"
    assert record("threshold fit --shape 9,9,9,9")["beta"] == ic.threshold("fit", (9,) * 4).beta
    assert record("series pillow0")["free_energy"] == str(ic.free_energy(t * g, 2))
    found = record("series pillow0 --observable melon --terms 1")
    assert found["correlator"] == str(ic.correlator(ic.melon(), t * g, 1))
    found = record("series pillow0 --terms 1 --strengths 2,k --sigma 1/2")["free_energy"]
    assert found == str(ic.free_energy(t * g, 1, spike=[2, k], sigma=sympy.Rational(1, 2)))
    found = record("moments melon --with melon --with tetrahedron --sigma k")
    assert found["joint_cumulant"] == "72*k**8*n**4"
    assert record("expectation tetrahedron")["mean"].endswith("6*n*S[a,b,c]*S[a,b,c] + 3*n**4")
    found = record("expectation abc,abc* --noise complex --latex")["mean"]
    assert found == r"\sum_{a b c} S_{a b c} \, \overline{S}_{a b c} + n^{3}"
    assert record("low-degree --degree 4 --order 4")["norm"] == str(ic.low_degree_norm(4, 4))
    assert len(record("relations --degree 6 --shape 2")["relations"]) == len(
        ic.relations(3, 6, (2,) * 3)
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict {}/CP.npz x.npy", "cp model, which cannot predict. Use transform."),
        ("transform x.npy {}/CP.npz", "the model comes first"),
        ("transform {}/recover.npz x.npy", "Give a file that fit wrote"),
        ("transform {}/CP.npz x.npy --modes 1", "give them here too"),
        ("transform {}/CP.npz x.npy -o x.npy", "over the input"),
        ("forecast {}/TensorAR.npz --steps 0", "--steps must be"),
        ("forecast {}/TensorAR.npz --fold 3,4", "no FILE was given"),
        ("select-rank tensor-ica x.npy", "takes cp, tucker or odeco"),
        ("select-rank cp x.npy --ranks 3-1", "write --ranks like"),
        ("fit cp x.npy --groups who", "--groups does not apply to cp"),
        ("fit cp x.npy --set loss=poisson", "--set loss=poisson needs counts"),
        ("fit multiway-pca x.npy --rank 9", "--components 9 is above"),
        ("fit multiway-scaler x.npy --plot p.png", "--plot does not apply"),
        ("fit multilayer-communities x.npy", "the tensor must be nodes × nodes × layers"),
        ("fit multilayer-communities x.npy", "give --modes 1,2,0."),
        ("fit hypergraph-communities x.npy", "x.npy holds a tensor"),
        ("fit tensor-ica x.npy", "a table of samples is needed by tensor-ica"),
        ("fit cp x.npy --set heavy_tails=3", "true, false or none"),
        ("recover x.npy --memory-limit 1kB", "Raise --memory-limit"),
        ("moments melon --strengths 'exit()'", "numbers or names"),
        ("moments melon --noise haar --cumulants 1", "does not go with --noise haar"),
        ("threshold melon --cut a --beta 3", "--shape 100,100,100"),
    ],
)
def test_messages_name_options(line, message):
    assert message in refusal(line.format(VERSION1))


def test_the_names_of_files_and_labels_are_not_rewritten():
    flags = {"max_iter": "--set max_iter", "sigma": "--sigma"}
    text = (
        "cannot read max_iter.npy, a/TensorAR or sigma.csv: line 2 has 'TensorAR' and \"sigma=1\"."
    )
    assert as_options(text, flags) == text
    text = "it holds:\n  X  (3, 4)\nThe noise along mode y is uneven."
    assert as_options(text, flags) == text
