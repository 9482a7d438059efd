"""Compressed text, workbooks, Parquet, the formats of networks, and lists of files."""

import json
import os
import sys
import zipfile
from datetime import date
from pathlib import Path
from threading import Thread

import numpy as np
import openpyxl
import pandas as pd
import pytest

import invariantc as ic
from tests.io.text.tables import offers

X = np.random.default_rng(0).normal(size=(3, 4, 5))
AXES = {"site": ["Lima", "Oslo", "Pune"], "day": [1, 2, 3, 10], "band": list("vwxyz")}
SERIES = pd.Series(X.ravel(), pd.MultiIndex.from_product(AXES.values(), names=AXES), name="level")
LONG = SERIES.reset_index()


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_is_x(tensor):
    assert {name: labels.tolist() for name, labels in tensor.coords.items()} == AXES
    np.testing.assert_allclose(tensor.data, X, rtol=1e-14)


@pytest.mark.parametrize("name", ["x.csv.gz", "x.csv.bz2", "X.CSV.XZ", "x.csv.zip"])
def test_compressed_text(name):
    LONG.to_csv(name, index=False)
    assert_is_x(ic.load(name))
    Path(name).write_bytes(Path(name).read_bytes()[:-30])
    with pytest.raises(ic.FileError, match="truncated"):
        ic.load(name)


def test_a_zip_file_is_named_by_its_member():
    with zipfile.ZipFile("x.zip", "w") as archive:
        archive.writestr("data/x.csv", LONG.to_csv())
        archive.writestr("__MACOSX/data/._x.csv", "\0\5")
    assert_is_x(ic.load("x.zip"))
    with zipfile.ZipFile("x.zip", "a") as archive:
        archive.writestr("y.csv", "1")
    with pytest.raises(ic.FileError, match="2 files"):
        ic.load("x.zip", layout="long")


def test_any_suffix_is_a_table_once_the_layout_is_given():
    LONG.to_csv("x.asc", index=False)
    with pytest.raises(ic.FileError, match="unknown") as error:
        ic.load("x.asc")
    assert_is_x(ic.load("x.asc", **offers(error.value)[0]))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe_is_read_whole():
    os.mkfifo("pipe")
    writer = Thread(target=Path("pipe").write_text, args=[LONG.to_csv()], daemon=True)
    writer.start()
    assert_is_x(ic.load("pipe", layout="long"))


def test_parquet():
    for table in LONG, SERIES.to_frame(), LONG.sample(frac=1, random_state=0):
        table.to_parquet("x.parquet")
        assert_is_x(ic.load("x.parquet"))
    Path("x.parquet").write_bytes(Path("x.parquet").read_bytes()[:-9])
    with pytest.raises(ic.FileError, match="not a complete Parquet"):
        ic.load("x.parquet")


def test_the_sheets_of_a_workbook():
    with pd.ExcelWriter("x.xlsx") as book:
        LONG.to_excel(book, sheet_name="Long", startrow=2, startcol=1)
        SERIES.to_excel(book, sheet_name="2024")  # which merges the cells of each label
        pd.DataFrame().to_excel(book, sheet_name="Empty")
    with pytest.raises(ic.FileError, match="several sheets") as error:
        ic.load("x.xlsx")
    assert offers(error.value) == [{"sheet": "Long"}, {"sheet": "2024"}]
    for sheet in "long", "2024", 2024, 0, "1":
        assert_is_x(ic.load("x.xlsx", sheet=sheet))
    assert "sheet 'Long'" in repr(ic.load("x.xlsx", sheet=0))
    for sheet, message in ("Wide", "no sheet 'Wide'.*'Long'"), ("Empty", "is empty"):
        with pytest.raises(ic.FileError, match=message):
            ic.load("x.xlsx", sheet=sheet)


def test_the_cells_of_a_workbook():
    book = openpyxl.Workbook()
    rows = [(date(2024, 1, 2), 1.5, True), (date(2024, 1, 3), "#N/A", 1e-20)]
    for row in [("Measured in May",), (), ("day", "a", "b"), *rows]:
        book.active.append(row)
    book.save("x.xlsx")
    tensor = ic.load("x.xlsx")
    assert tensor.coords["day"].tolist() == ["2024-01-02", "2024-01-03"]
    np.testing.assert_array_equal(tensor.data, [[1.5, 1], [np.nan, 1e-20]])
    book.active.append((date(2024, 1, 4), 2, "3 kg"))
    book.active.append((date(2024, 1, 5), 2, 3))
    book.save("x.xlsx")
    with pytest.raises(ic.FileError, match="row 6, column 'b', has '3 kg'"):
        ic.load("x.xlsx")
    book.active["XFD1048576"] = 1
    book.save("x.xlsx")
    with pytest.raises(ic.FileError, match="limit"):
        ic.load("x.xlsx")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("x.xlsx", "python_calamine", "excel"), ("x.parquet", "pyarrow", "parquet")],
)
def test_a_missing_library_names_its_extra(monkeypatch, name, module, extra):
    Path(name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ic.MissingExtraError, match=rf"\.\[{extra}\]"):
        ic.load(name)


def test_hypergraph_interchange_format():
    found = ic.load(Path(__file__).parent / "cases" / "small.hif.json")
    assert (found, found.reading) == ([("a", "b", "c"), ("b", "d"), ("a", "c", "d")], ())
    incidences = [{"edge": "e", "node": n, "direction": "head", "weight": 2} for n in (1, "1")]
    Path("x.json").write_text(json.dumps({"incidences": incidences}))
    found = ic.load("x.json")
    assert (found, found.reading) == ([(1, "1")], ("dropped weights", "dropped directions"))
    for text, message in [
        ('{"incidences": [{"edge": 0}]}', 'incidence 0.*"node"'),
        ("[1, 2]", 'no list of "incidences"'),
        ('{"incidences": [', "not whole JSON"),
        ("[" * 10**5, "not whole JSON"),
    ]:
        Path("x.json").write_text(text)
        with pytest.raises(ic.FileError, match=message):
            ic.load("x.json")


def edges_of(network):
    labels = list(network.coords.values())
    places = (tuple(own[n].item() for own, n in zip(labels, at)) for at in network.data.indices)
    return dict(zip(places, network.data.values))


MPX = """-- two kinds of tie
#TYPE
multiplex

#EDGE ATTRIBUTES
work,since,STRING
Weight,NUMERIC

#LAYERS
work,DIRECTED
lunch,UNDIRECTED
chess,UNDIRECTED

#ACTORS
Di,PhD

#EDGES
Ann,Bo,work,May,2
Bo,Cy,lunch,0.5
Cy,Bo,lunch,0.5
Ann,Cy,lunch,3
"""


def test_multinet():
    Path("x.mpx").write_text(MPX)
    network = ic.load("x.mpx")
    assert network.shape == (4, 4, 3)
    assert "weights from 'weight'; dropped 'since'" in repr(network)
    lunch = {("Bo", "Cy"): 0.5, ("Cy", "Bo"): 0.5, ("Ann", "Cy"): 3, ("Cy", "Ann"): 3}
    assert edges_of(network) == {("Ann", "Bo", "work"): 2} | {
        (*k, "lunch"): w for k, w in lunch.items()
    }
    Path("x.mpx").write_text("Ann,Bo,work\n")
    assert edges_of(ic.load("x.mpx")) == {("Ann", "Bo", "work"): 1, ("Bo", "Ann", "work"): 1}
    Path("x.mpx").write_text("#TYPE multilayer\n#LAYERS\np,q,DIRECTED\n#EDGES\nAnn,p,Bo,q\n")
    assert edges_of(ic.load("x.mpx")) == {("Ann", "Bo", "p", "q"): 1}
    for text, message in [
        (MPX + "Ann,Bo\n", "line 22, 'Ann,Bo', must hold two actors"),
        (MPX + "Cy,Ann,lunch,4\n", "lines 21 and 22 .* different weights"),
        (MPX + "Cy,Di,lunch,x\n", "line 22.*'x'"),
        (MPX.replace("#ACTORS", "#PEOPLE"), "line 14, '#PEOPLE'"),
    ]:
        Path("x.mpx").write_text(text)
        with pytest.raises(ic.FileError, match=message):
            ic.load("x.mpx")


def test_muxviz():
    edges = {(1, 2, 1): 1, (2, 3, 1): 2, (1, 2, 2): 1, (3, 4, 2): 5}
    Path("x.edges").write_text("".join(f"{k} {i} {j} {w}\n" for (i, j, k), w in edges.items()))
    assert edges_of(ic.load("x.edges")) == edges
    extended = "".join(f"{i} {k} {j} {k} {w}\n" for (i, j, k), w in edges.items())
    Path("x.edges").write_text(extended + "1 1 1 2 1\n")
    assert edges_of(ic.load("x.edges")) == edges
    assert "dropped 1 couplings" in repr(ic.load("x.edges"))
    Path("x.edges").write_text(extended + "1 1 4 2 9\n")
    assert edges_of(ic.load("x.edges")) == {(*k, k[2]): w for k, w in edges.items()} | {
        (1, 4, 1, 2): 9
    }


EMISSION, EXCITATION = [300, 302, 304, 306], [240, 245, 250, 255, 260]


def lines_of(matrix, separator):
    return "".join(separator.join(map(str, [nm, *row])) + "\n" for nm, row in zip(EMISSION, matrix))


def paired(matrix, name):
    rows = ("".join(f"{nm},{x}," for x in row) + "\n" for nm, row in zip(EMISSION, matrix))
    titles = "".join(f"{name}_EX_{nm},," for nm in EXCITATION) + "\n"
    return (
        titles + "Wavelength (nm),Intensity (a.u.)," * 5 + "\n" + "".join(rows) + "\nSlit,5\nEnd\n"
    )


SCALE = "\t".join(map(str, EXCITATION))
INSTRUMENTS = {
    "blank corner": lambda m, _: f"\t{SCALE}\n" + lines_of(m, "\t"),
    "no corner": lambda m, _: f"{SCALE}\n" + lines_of(m, "\t"),
    "units": lambda m, _: f"Wavelength\t{SCALE}\nnm" + "\tµA" * 5 + "\n" + lines_of(m, "\t"),
    "settings above": lambda m, name: (
        f"Sample\t{name}\nSlit\t5\n\nEM/EX\t{SCALE}\n" + lines_of(m, "\t")
    ),
    "a scale before each scan": paired,
}


@pytest.mark.parametrize("form", INSTRUMENTS)
def test_a_file_for_each_sample(form):
    for name, matrix in zip(names := ["s1", "s2", "s10"], X):
        Path(f"{name}.csv").write_text(INSTRUMENTS[form](matrix, name), "utf-8")
    for given in "s*.csv", [f"{name}.csv" for name in names], (Path(f"{n}.csv") for n in names):
        tensor = ic.load(given)
        assert [each.tolist() for each in tensor.coords.values()] == [names, EMISSION, EXCITATION]
        assert np.array_equal(tensor, X)


@pytest.mark.parametrize(
    ("names", "unordered"),
    [
        (["Jan", "Feb", "Mar"], ("sample",)),
        (["spring", "summer", "autumn"], ("sample",)),
        (["01-01-2024", "02-01-2024", "01-02-2024"], ("sample",)),
        (["2023-12-31", "2024-01-02", "2024-02-01"], ()),
        (["scan-1", "scan-2", "scan-10"], ()),
        (["2023/12/x", "2024/01/x", "2024/02/x"], ()),
    ],
)
def test_files_that_a_pattern_sorts_may_be_out_of_time_order(names, unordered):
    paths = [Path(f"{name}.npy") for name in names]
    for path, matrix in zip(paths, X):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, matrix)
    tensor = ic.load("*/" * names[0].count("/") + "*.npy")
    assert tensor.unordered == unordered
    assert np.array_equal(tensor, X) == (not unordered)
    assert ic.load(paths).unordered == ()


def test_stacked_tables_keep_their_unordered_modes():
    for name in "a.csv", "b.csv":
        LONG.to_csv(name, index=False)
    assert ic.load(["a.csv", "b.csv"]).unordered == ("site", "band")


def test_the_files_of_a_list_are_matched_by_their_labels():
    frames = [pd.DataFrame(matrix, EMISSION, list("vwxyz")) for matrix in X]
    frames[0].to_csv("a.csv")
    frames[1].iloc[::-1, ::-1].to_csv("b.csv")
    assert np.array_equal(ic.load(["a.csv", "b.csv"]), X[:2])
    for other, message in (frames[2].add_prefix("_"), "'v'.*'_v'"), (frames[2][1:], "same rows"):
        other.to_csv("c.csv")
        with pytest.raises(ic.FileError, match=rf"a\.csv.*c\.csv.*{message}"):
            ic.load("?.csv")
    with pytest.raises(ic.FileError, match="empty"):
        ic.load([])
