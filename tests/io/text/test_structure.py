"""A table is read as its structure says, or asked about; its columns' names decide nothing."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.io.text import sheet
from invariantc.models import MultilayerCommunities, TensorAR
from tests.io.text.tables import WRITERS, answers, offers

CASES = Path(__file__).parent / "cases"
DATA = Path(__file__).parents[4] / "shared" / "data"
SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=60)
@given(SEEDS, st.booleans())
def test_a_random_tensor_comes_back_or_is_asked_about(saved, layout, seed, is_told):
    table = WRITERS[layout](rng := np.random.default_rng(seed))
    path, options = saved(table.text(rng)), {"layout": layout} if is_told else {}
    try:
        found = [ic.load(path, **options)]
    except ic.FileError:
        # Hyperedges that are nearly all of one size look like a damaged table, whose error says so.
        found = answers(path, options) or answers(path, {"layout": layout})
    assert any(map(table.is_read_as, found))


@settings(max_examples=60)
@given(SEEDS, st.sampled_from(["long", "samples", "edges"]), st.sampled_from(["", "\n", "x\n"]))
def test_a_long_file_is_read_as_a_short_one_is(saved, seed, layout, end):
    """Only the first rows of a long file are checked one by one."""

    def outcome():
        try:
            found = ic.load(path, layout=layout)
        except ic.FileError as error:
            return str(error)
        data = getattr(found, "data", found) if hasattr(found, "dims") else found
        return repr(found), np.nan_to_num(data.form() if layout == "edges" else data).tolist()

    table = WRITERS[layout](rng := np.random.default_rng(seed))
    table.rows[-1][rng.integers(len(table.rows[0]))] = str(rng.choice(["", "NA", "7" * 30, "7"]))
    path = saved(table.text(rng) + end)
    short = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheet, "_HEAD_ROWS", max(len(table.rows) - 2, 30))
        assert outcome() == short


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("value_before_an_index.csv", ["shop", "item", "visit"], "sales"),
        ("contingency_table.csv", ["Soil", "Crop", "Season"], "Freq"),
        ("thousands.csv", ["shop", "item", "week"], "value"),
        ("clock_times.csv", ["site", "probe", "time"], "value"),
    ],
)
def test_long_tables(name, index, value):
    tensor = ic.load(CASES / name)
    entries = pd.read_csv(CASES / name, thousands=",").set_index(index)[value]
    assert (list(tensor.dims), tensor.data.size) == (index, len(entries))
    assert tensor.data.ravel().tolist() == [entries[at] for at in product(*tensor.coords.values())]
    assert f"values from {value!r}" in repr(tensor)


@pytest.mark.parametrize(
    "name", ["matrix_with_numeric_labels.csv", "row_numbers_named.csv", "identifier_column.csv"]
)
def test_labels_and_identifiers_are_no_data(name):
    tensor, frame = ic.load(CASES / name), pd.read_csv(CASES / name, index_col=0)
    np.testing.assert_allclose(tensor.data, frame, rtol=1e-15)
    assert tensor.coords[tensor.dims[0]].tolist() == frame.index.tolist()
    assert list(map(str, tensor.coords["column"])) == frame.columns.tolist()


def test_identifiers_in_no_order_are_asked_about(saved):
    frame = pd.read_csv(CASES / "identifier_column.csv").sample(frac=1, random_state=0)
    found = answers(saved(frame.to_csv(index=False)))
    assert [each.shape for each in found] == [(20, 3), (20, 4)]


def test_what_was_dropped_is_said():
    assert "dropped 'rownames'" in repr(ic.load(CASES / "contingency_table.csv"))


def test_a_column_for_each_layer():
    path = CASES / "edges_with_a_column_per_layer.dat"
    rows, expected = np.loadtxt(path, int, usecols=range(1, 7)), np.zeros((59, 59, 4))
    expected[rows[:, 0] - 1, rows[:, 1] - 1] = rows[:, 2:]
    with pytest.raises(ic.FileError) as question:
        ic.load(path)
    for options in {"layout": "edges"}, offers(question.value)[0]:
        assert np.array_equal(ic.load(path, **options).data.form(), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_weighted_edges_are_a_network(saved):
    path = CASES / "weighted_layers.csv"
    network, rows = ic.load(path), pd.read_csv(path)
    assert (network.shape, network.missing) == ((12, 12, 2), 0)
    assert network.data.form().sum() == rows["weight"].sum()
    assert len(MultilayerCommunities(2, sweeps=3).fit(network).labels_) == 12
    numbered = saved(path.read_text().replace("\nn", "\n").replace(",n", ","))
    assert np.array_equal(ic.load(numbered).data.form(), network.data.form())
    ratings = saved(path.read_text().replace("from,to,layer,weight", "rater,rated,at,stars"))
    assert [each.missing for each in answers(ratings)] == [0, 12 * 12 * 2 - len(rows)]


def test_a_header_is_no_hyperedge():
    path = CASES / "hyperedges_with_header.csv"
    with pytest.raises(ic.FileError, match="header=True"):
        ic.load(path, layout="hyperedges")
    assert list(map(len, ic.load(path, layout="hyperedges", header=True))) == [3, 2, 3, 2]


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000", " \u00a0"])
def test_any_space_separates_nodes(saved, space):
    edges = [("Ann", "Bo"), ("Bo", "Cy", "Di"), ("Di", "Ann")]
    for text in (
        f"Ann Bo\nBo{space}Cy Di\nDi Ann\n",
        "Ann Bo\nBo Cy Di\nDi Ann\n".replace(" ", space),
    ):
        assert ic.load(saved(text), layout="hyperedges") == edges
    with pytest.raises(ic.FileError, match=r"line 2.*one separator"):
        ic.load(saved(f"Ann,Bo\nBo{space}Cy,Di\nDi,Ann\n"), layout="hyperedges")


def series_of(times):
    rows = product(times, "ab", "xy")
    return "t,p,q,v\n" + "".join(f"{t},{p},{q},{n * n % 7}.5\n" for n, (t, p, q) in enumerate(rows))


@pytest.mark.parametrize(
    "times",
    [
        ["9:00 AM", "11:00 AM", "12:00 PM", "1:00 PM"],
        ["12 a.m.", "9 a.m.", "12 p.m.", "3 p.m."],
        ["9:05", "9:30", "10:00", "13:15"],
        ["Jan 30", "Jan 31", "Feb 1", "Feb 29"],
        [
            "2024-10-27T02:30+02:00",
            "2024-10-27T02:10+01:00",
            "2024-10-27T03:00+01:00",
            "2024-11-01",
        ],
        ["2019Q4", "2020Q1", "2020Q2", "2020Q3"],
        ["week 8", "week 9", "week 10", "week 11"],
    ],
)
def test_known_times_are_put_in_order(saved, times):
    tensor = ic.load(saved(series_of([times[at] for at in (2, 0, 3, 1)])), header=True)
    assert tensor.coords["t"].tolist() == times
    assert "t" not in tensor.unordered


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "times",
    [
        ["janvier", "février", "mars", "avril"],
        ["Mär 2020", "Apr 2020", "Mai 2020", "Jun 2020"],
        ["Nov", "Dec", "Jan", "Feb"],
        ["22:00", "23:00", "0:00", "1:00"],
        ["30 min", "1 h", "2 h", "1 d"],
        ["t-3", "t-2", "t-1", "t-0"],
        ["T4 2019", "T1 2020", "T2 2020", "T3 2020"],
    ],
)
def test_other_times_are_never_silently_sorted(saved, times):
    path = saved(series_of(times))
    with pytest.raises(ic.DataError, match="time order") as refusal:
        TensorAR().fit(ic.load(path)[np.arange(4), ...])
    (options,) = offers(refusal.value)
    assert TensorAR().fit(ic.load(path, **options)).coords_["t"].tolist() == times


def test_several_columns_of_values_are_a_mode(saved, rng):
    X = rng.normal(size=(3, 4, 6))
    rows = "".join(f"s{i},{j},{','.join(map(str, X[i, j]))}\n" for i, j in np.ndindex(3, 4))
    path = saved("site,day,a,b,c,d,e,f\n" + rows)
    with pytest.raises(ic.FileError, match="index='site,day', value='a:f'"):
        ic.load(path)
    assert np.array_equal(ic.load(path, index="site,day", value="a:f"), X)


def test_a_remark_or_a_repeated_row_does_not_change_the_layout(saved):
    rows = [f"{i},{j},{i + j / 8}" for i, j in np.ndindex(4, 5)]
    tensor = ic.load(saved("i,j,x,unit\n" + "".join(f"{row},mg\n" for row in rows)))
    assert (tensor.shape, tensor.reading[-1]) == ((4, 5), "dropped 'unit'")
    remarks = saved("i,j,x,by\n" + "".join(f"{r},{'AB'[n % 3 > 0]}\n" for n, r in enumerate(rows)))
    assert [each.shape for each in answers(remarks)] == [(4, 5), (4, 5, 2)]
    with pytest.raises(ic.FileError, match="lines 5 and 22 both"):
        ic.load(saved("i,j,x\n" + "\n".join([*rows, rows[3]]) + "\n"))


def test_true_and_false_are_numbers_or_labels(saved):
    assert ic.load(saved("a,b\nTrue,False\nFALSE,NA\n"), layout="samples")[0].tolist() == [1, 0]
    rows = [f"{s},{t},{n}.5\n" for n, (s, t) in enumerate(product("abc", ["TRUE", "FALSE"]))]
    assert ic.load(saved("s,t,x\n" + "".join(rows))).coords["t"].tolist() == ["FALSE", "TRUE"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("aucs_edges.csv", (61, 61, 5)),
        ("fama_french_10x10.csv", (696, 101)),
        ("foetal_ecg.txt", (2500, 8)),
    ],
)
def test_real_tables_need_no_options(name, shape):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not distributed with the project")
    assert ic.load(DATA / name).shape == shape


@pytest.mark.parametrize(
    "text",
    [
        "dept,1,2,3,4\nA,5,3,1,0\nB,4,7,2,1\nC,0,5,4,9\n",
        "state,1970,1990,2013\nOhio,1210,1330,1190\nUtah,760,810,700\nIowa,1100,1250,1400\n",
        "class,0,1\nfirst,80,136\nsecond,97,87\nthird,372,119\n",
    ],
)
def test_the_header_of_a_crosstab_is_never_data(saved, text):
    with pytest.raises(ic.FileError, match="header=True"):
        ic.load(saved(text))
    assert len(ic.load(saved(text), header=True)) == 3


def test_identifiers_beside_counts_or_names_are_asked_about(saved, rng):
    counts = pd.DataFrame(rng.poisson(20, (40, 12)), rng.choice(90000, 40, False)).add_prefix("g")
    assert [each.shape for each in answers(saved(counts.to_csv(index_label="n")))] == [
        (40, 12),
        (40, 13),
    ]
    named = pd.DataFrame(rng.normal(size=(40, 3)), rng.permutation(40)).add_prefix("x")
    path = saved(named.assign(who=[f"p{n}" for n in range(40)]).to_csv(index_label="n"))
    assert [each.shape for each in answers(path)] == [(40, 4), (40, 3)]


def test_a_sparse_table_with_fractions_as_labels_is_no_matrix(saved, rng):
    i, j, k = np.unravel_index(rng.choice(40 * 30 * 64, 500, False), (40, 30, 64))
    frame = pd.DataFrame({"i": i, "j": j, "t": k / 64, "value": rng.normal(size=500)})
    assert ic.load(saved(frame.to_csv(index=False))).shape == (40, 30, 64)
    with pytest.raises(ic.FileError, match="index='i,j,t', value='x'"):
        ic.load(saved(frame.rename(columns={"value": "x"}).to_csv(index=False)))


GRID = pd.DataFrame(np.argwhere(np.ones((10, 10, 6))), columns=list("abc"))
GRID["y"] = np.random.default_rng(0).normal(size=600).round(3)
QUOTED = GRID.to_csv(index=False, quoting=1)
LONG_FORMS = {
    "old Mac, with a title": ("Title\n\n" + GRID.to_csv(index=False)).replace("\n", "\r"),
    "an open quotation in a comment": '# source: Smith,"Big survey\n' + QUOTED,
    "the same, with spaces": '# probe 3 "north\n' + GRID.to_csv(index=False, sep=" "),
    "spaces and decimal commas": GRID.to_csv(index=False, sep=" ", decimal=","),
    "joined tables": GRID.set_axis(np.arange(600) % 300).to_csv(),
    "write.table after a filter": GRID.set_axis(np.arange(600) ** 2).to_csv(sep=" ").lstrip(),
}


@pytest.mark.parametrize("form", LONG_FORMS)
def test_no_row_of_a_long_file_is_lost(saved, form):
    assert ic.load(saved(LONG_FORMS[form])).data.ravel().tolist() == GRID["y"].tolist()


@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz"])
def test_blank_missing_and_short_rows_far_down(saved, name):
    lines = GRID.assign(c=GRID["c"] / 8).to_csv(index=False).splitlines()
    lines[500:501] = [",,,", lines[500].rpartition(",")[0] + ","]
    expected = np.where(np.arange(600) == 499, np.nan, GRID["y"])
    np.testing.assert_array_equal(
        ic.load(saved("\n".join(lines) + "\n", name)).data.ravel(), expected
    )
    lines[501] = lines[501][:-1]
    with pytest.raises(ic.FileError, match="line 502"):
        ic.load(saved("\n".join(lines) + "\n", name))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_table_of_several_blocks(saved, rng, is_shuffled):
    X = rng.integers(-99, 99, (130, 40, 30)) / 4
    i, j, k = np.indices(X.shape).reshape(3, -1)
    frame = pd.DataFrame({"j": j, "i": np.char.add("a longer name ", i.astype(str)), "k": 20 * k})
    frame = (
        frame.assign(x=X.ravel()).sample(frac=1, random_state=0)[1:]
        if is_shuffled
        else frame.assign(x=X.ravel())
    )
    tensor = ic.load(saved(frame.to_csv(index=False)))
    assert tensor.missing == is_shuffled == np.count_nonzero(tensor.data != X.transpose(1, 0, 2))


def test_a_header_of_two_rows_is_refused_with_a_way_to_read_it(saved):
    path = saved(GRID.pivot(index="a", columns=["b", "c"], values="y").to_csv())
    with pytest.raises(ic.FileError, match=r"lines 1 and 2 .* \[0, 1\]"):
        ic.load(path)
    tensor = ic.load(pd.read_csv(path, header=[0, 1], index_col=0))
    assert tensor.data.ravel().tolist() == GRID["y"].tolist()


def test_a_second_measurement_is_not_taken_for_a_mode(saved):
    cells = zip("AABBCCDD", "pqqrrssp", [3, 1, 4, 1, 5, 9, 2, 3])
    rows = "".join(
        f"{site},{kind},{n},{n + at / 8 + 0.1}\n" for at, (site, kind, n) in enumerate(cells)
    )
    assert [each.shape for each in answers(saved("site,kind,n,mass\n" + rows))] == [
        (4, 4),
        (4, 4, 6),
    ]


def test_what_other_programs_put_among_the_nodes(saved):
    assert ic.load(saved("a,b,layer\na,b,work\nb,c,work\na,c,lunch\n")).shape == (3, 3, 2)
    padded = saved('"Ann","Bo",NA\n"Bo","Cy","Di"\n')
    assert ic.load(padded, layout="hyperedges") == [("Ann", "Bo"), ("Bo", "Cy", "Di")]
    with pytest.raises(ic.FileError, match="write_weighted_edgelist"):
        ic.load(saved("0 1 {'weight': 2}\n1 2 {'weight': 3}\n", "x.edges"))


def test_zeros_in_different_rows_do_not_make_columns_modes(saved, rng):
    matrix = rng.random((60, 12)).round(3)
    matrix[:25, 0] = matrix[35:, 1] = 0
    frame = pd.DataFrame(matrix, range(300, 360), range(240, 300, 5))
    assert np.array_equal(ic.load(saved(frame.to_csv())), matrix)
