import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import invariantc as ic
from invariantc.io.results import replacing
from tests.cli.running import record, run
from tests.helpers import einsum


@pytest.fixture(autouse=True)
def X(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tensor, _ = ic.spiked_tensor((9, 10, 11), 40)
    np.save("x.npy", tensor)
    return tensor


def test_enumerate():
    lines = run("enumerate --degree 4").stdout.splitlines()
    assert list(map(ic.Graph.parse, lines[1:])) == list(ic.enumerate_graphs(3, 4))
    assert len(record("enumerate --order 4 --degree 3 --kind symmetric --all")["graphs"]) == 7
    assert record("enumerate --degree 18 --count")["count"] == 6231794


def test_moments():
    assert "4*n**6 + 72*n**5 + 12*n**4 + 8*n**3" in run("moments tetrahedron").stdout
    found = record("moments melon --shape p,q,2,3 --spike --sigma 2 --with melon")
    assert found["mean"] == "beta**2 + 24*p*q"
    assert found["covariance"] == found["variance"]


@pytest.mark.parametrize("shape", ["20,30,40", "20x30x40", "'(20, 30, 40)'", "'20 × 30 × 40'"])
def test_threshold(shape):
    expected = ic.threshold(ic.pillow(1), (20, 30, 40), power=0.5).beta
    assert record(f"threshold pillow1 --shape {shape} --power 0.5")["beta"] == expected


def test_moments_of_a_cut_and_in_latex():
    found = record("moments melon --cut a --spike")
    assert (found["cut_identity"], found["cut_spike"]) == ("n**2", "beta**2")
    assert record("moments melon --spike --latex")["mean"] == r"n^{3} + \beta^{2}"


def test_the_threshold_and_phase_of_a_cut():
    found = record("threshold melon --cut b --shape 20,30,40 --overlap 0.8 --beta 15")
    assert (
        found["beta"] == ic.recovery_threshold(ic.melon().cut("b"), (20, 30, 40), "iid", 0.8).beta
    )
    assert found["phase"]["name"] == "detection only"


@pytest.mark.parametrize("command", ["moments melon", "threshold melon", "explain melon", "best"])
def test_one_size_stands_for_all(command):
    assert record(f"{command} --shape 7") == record(f"{command} --shape 7,7,7")


def test_best():
    found, best = (
        record("best --shape 5,6,7 --power 0.5"),
        ic.best_invariant(3, 4, (5, 6, 7), power=0.5),
    )
    assert found["beta"] == best.threshold.beta
    assert {
        ic.Graph.parse(text): weight for text, weight in found["weights"].items()
    } == best.weights


def test_explain():
    assert "by symmetry" in run("explain tetrahedron --shape 120,120,120").stdout
    assert record("explain tetrahedron --shape 50,50,50 --memory-limit 1MiB")["peak_bytes"] <= 2**20
    double, single = (record(f"explain pillow0 --shape 400,400,400 {o}") for o in ("", "--single"))
    assert single["seconds"] < double["seconds"]
    assert any("float32" in line for line in single["explanation"])


@pytest.mark.parametrize("graph", ["Tetrahedron", "abc,ade,fbe,fdc", "'my graph.toml'"])
def test_a_graph_is_a_name_or_text_or_a_file(graph, X):
    Path("my graph.toml").write_text('einsum = "i j k, i m n, l j n, l m k"')
    assert float(run(f"evaluate {graph} x.npy").stdout) == pytest.approx(
        einsum(ic.tetrahedron(), X)
    )


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("M.NPY", np.load),
        ("m.txt", np.loadtxt),
        ("m.json", lambda name: json.loads(Path(name).read_text())["value"]),
    ],
)
def test_a_saved_matrix_is_whole_and_exact(name, load, X):
    assert run(f"evaluate melon x.npy --cut b -o {name}").exit_code == 0
    assert np.array_equal(load(name), ic.evaluate(ic.melon().cut("b"), X))
    assert {path.name for path in Path().iterdir()} == {"x.npy", name}


def test_detect(X):
    assert run("detect x.npy").stdout.startswith("signal detected")
    found = record("detect x.npy --graph pillow --sigma 2 -o d.json")
    assert found["z_score"] == ic.detect(X, ic.pillow(), sigma=2).z_score
    assert json.loads(Path("d.json").read_text()) == found
    assert found["format_version"] == 1
    X[0, 0, :3] = np.nan
    np.save("x.npy", X)
    assert "missing entries  3" in run("detect x.npy").stdout


def test_recover(X):
    expected = ic.recover(X, ic.tetrahedron().cut("b"), refine=False)
    found = record("recover x.npy -g tetrahedron --cut b --no-refine -o r.npz")
    with np.load("r.npz") as saved:
        assert saved["beta"] == found["beta"] == expected.beta
        for mode, vector in enumerate(expected.vectors):
            assert saved[f"vector_{mode}"].tolist() == found["vectors"][mode] == vector.tolist()


def test_amino_acids(amino):
    assert record(f"detect {amino}")["detected"]
    assert "38510.362" in run(f"recover {amino}").stdout


def test_demo():
    found = record("demo -o figure.png")
    assert found["planted"]["detection"]["detected"]
    assert min(found["planted"]["overlaps"]) > 0.9
    assert found["digits"]["detection"]["detected"]
    assert not found["digits"]["shuffled"]["detected"]
    assert imread("figure.png").std() > 0.1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detect nothing.npy", "cannot read nothing.npy"),
        ("detect .", "cannot read"),
        ("detect text.npy", "not a complete .npy"),
        ("detect blank.npy", "not a complete .npy"),
        ("detect cut.npy", "not a complete .npy"),
        ("detect header.npy", "not a complete .npy"),
        ("detect type.npy", "not a complete .npy"),
        pytest.param(f"detect x.npy -o {'a' * 300}.json", "cannot write", id="long name"),
        ("detect objects.npy", "must hold numbers"),
        ("detect x.npy --seed -1", "--seed must be"),
        ("detect empty.npy", "empty"),
        ("recover vector.npy", "order 3 or more"),
        ("detect x.npy --graph melon", "Give --sigma"),
        ("detect x.npy --graph '[red]'", "'[red]' is not a graph's name"),
        ("detect x.npy --memory-limit lots", "like 500MB"),
        ("detect x.npy -o out.csv", "must end in .json or .txt"),
        ("detect x.npy -o nowhere/out.json", "no folder"),
        ("evaluate melon x.npy -o ./x.npy", "will not write over the input"),
        ("evaluate tadpole x.npy", "mixes colours"),
        ("moments abc,abd", "used only once"),
        ("moments absent.toml", "cannot read"),
        ("moments tetrahedron --order 4", "has order 3, not 4"),
        ("moments melon --sigma nan", "sigma must be"),
        ("threshold melon --shape 5,5,2.5", "whole number"),
        ("explain tetrahedron --shape 99,99,99 --memory-limit 100", "needs at least"),
        ("threshold melon --shape 5,5,5 --beta 3", "needs a cut"),
        ("threshold melon --overlap 0.5", "needs a cut"),
        ("best --shape n,n,n", "whole number"),
        ("enumerate --degree 30", "past the limit"),
    ],
)
def test_bad_input_gets_one_message_and_a_failing_exit(line, message):
    before = Path("x.npy").read_bytes()
    Path("text.npy").write_text("1,2,3\n4,5,6\n")
    Path("blank.npy").touch()
    Path("cut.npy").write_bytes(before[:-8])
    Path("header.npy").write_bytes(before.replace(b"11), }", b"11 , }"))
    Path("type.npy").write_bytes(before.replace(b"<f8", b",f8"))
    np.save("objects.npy", np.array([{}]))
    np.save("empty.npy", np.zeros((3, 0, 3)))
    np.save("vector.npy", np.zeros(3))
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.count("error: ") == 1
    assert message in result.stderr
    assert Path("x.npy").read_bytes() == before


def test_a_failed_write_leaves_the_old_file():
    def write():
        with replacing(Path("kept.txt")) as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    Path("kept.txt").write_text("old")
    with pytest.raises(ic.FileError, match="No space"):
        write()
    assert Path("kept.txt").read_text() == "old"


def test_importing_and_asking_for_help_load_nothing_heavy():
    code = (
        "import sys, invariantc, invariantc.cli as cli; invariantc.melon();"
        "cli.app(['--help'], standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"numpy", "scipy", "sympy", "networkx", "cotengra", "sklearn", "matplotlib"}
    assert "recover" in done.stdout
    assert not heavy.intersection(done.stderr.split())


def test_eigenvalues_methods_and_plots(X):
    found = record("detect x.npy --eigenvalue --plot test.png")
    assert found["z_score"] == ic.detect(X, statistic="eigenvalue").z_score
    assert record("detect x.npy --graph tetrahedron --cut a")["statistic"] == "eigenvalue"
    found = record("recover x.npy --method AMP --no-refine --plot spike.png -o spike.npz")
    assert found["beta"] == ic.recover(X, method="amp", refine=False).beta
    with np.load("spike.npz") as saved:
        assert saved["method"] == "amp"
        assert all(saved[name].dtype != object for name in saved)
    assert imread("test.png").std() > 0 < imread("spike.png").std()
    assert "must end in" in run("detect x.npy --plot test.gif").stderr


@pytest.mark.parametrize("betas", [[], [60, 30]])
def test_recover_all(betas):
    np.save("x.npy", ic.spiked_tensor((9, 10, 11), betas)[0])
    assert run("recover-all x.npy -o all.npz").stdout.startswith(f"{len(betas)} spikes")
    with np.load("all.npz") as saved:
        assert saved["beta"] == pytest.approx(betas, rel=0.1)
        assert saved["vector_2"].shape == (len(betas), 11)


def test_the_options_of_the_noise():
    X = ic.spiked_tensor((15, 16, 17), 60, rng=1)[0].cumsum(axis=2)
    np.save("x.npy", X)
    assert "correlated noise" in run("recover x.npy -o spike.npz").stdout
    assert ic.load_recovery("spike.npz").correlated_modes == (2,)
    assert record("detect x.npy --statistic fit --correlated 0,2")["correlated_modes"] == [0, 2]
    assert not record("detect x.npy --beyond spike.npz")["detected"]
    assert record("detect x.npy --beyond spike.npz --correlated none")["detected"]
    assert record("recover-all x.npy --beyond main-effects")["rank"] == 1
