import csv
import io
import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from invariantc import SparseTensor
from invariantc.errors import FileError
from invariantc.io.text import read_table, read_tns

CLEAN = "shop,item,sales\nSüd,007,1234.5\nNorth,NA,-2.25\nNorth,=1+1,3\nSüd,NA,\nNorth,007,0.5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()


def coords(tensor):
    return [tensor.coords[name].tolist() for name in tensor.dims]


def numbered(first):
    return "".join(f"{n or first},{line}\n" for n, line in enumerate(LINES))


SAVED_FORMS = {
    "clean": CLEAN,
    "rows reversed": "\n".join([LINES[0], *LINES[:0:-1]]),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "  "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "spaced thousands": SEMICOLONS.replace("1234", "1\u00a0234"),
    "declared separator": "sep=|\n" + CLEAN.replace(",", "|"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "title": "Sales, by shop\n\n" + SEMICOLONS,
    "padded title": "Sales 2024,,\nExported,2024-01-31,\n,,\n" + CLEAN,
    "comments": "# a, b, c\n#\n" + CLEAN,
    "capitals": CLEAN.replace(LINES[0], LINES[0].upper()),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "padding": CLEAN.replace(",", " ,\t").replace("North ", ' "North" '),
    "empty columns": "".join(f",{line},,\n" for line in LINES),
    "separator after data": CLEAN.replace("\n", ",\n").replace("sales,", "sales"),
    "row numbers of R": numbered('""'),
    "row numbers, read and saved again": numbered("Unnamed: 0"),
    "row numbers of write.table": numbered("").removeprefix(","),
    "row numbers after a filter": numbered("").replace("\n3,", "\n17,"),
    "remarks": CLEAN.replace("\n", ",checked\n").replace("checked", "Notes", 1),
    "a few remarks": CLEAN.replace("\n", ",\n").replace("sales,", "sales,x").replace("3,", "3,new"),
    "notes below": CLEAN + "\nSource: the tills\nIn euros, net\n",
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands and decimal commas": SEMICOLONS.replace("1234", "1.234"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "other spellings": CLEAN.replace("-2.25", "−225e-2").replace("NA,\n", "NA,#N/A\n"),
    "value first": "".join("{2},{0},{1}\n".format(*line.split(",")) for line in LINES),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_same_tensor(saved, form):
    tensor = read_table(saved(SAVED_FORMS[form]))
    assert [name.lower() for name in tensor.dims] == ["shop", "item"]
    assert coords(tensor) == [["North", "Süd"], ["007", "=1+1", "NA"]]
    np.testing.assert_array_equal(tensor.data, [[0.5, 3, -2.25], [1234.5, np.nan, np.nan]])
    assert tensor.missing == 2


@settings(max_examples=60)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=4, max_side=3), elements=st.floats(-1e9, 1e9)),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "a", "a, b", 'say "', "x;", "two\nlines", "#"]),
    st.randoms(use_true_random=False),
)
def test_any_tensor_round_trips(saved, array, separator, quoting, prefix, random):
    rows = [[*(f"{prefix}{9 + n}" for n in at), array[at]] for at in np.ndindex(array.shape)]
    random.shuffle(rows)
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([[*"ijkl"[: array.ndim], "value"], *rows])
    tensor = read_table(saved(text.getvalue()), decimal=".")
    assert np.array_equal(tensor.data, array)
    assert list(map(str, coords(tensor)[0])) == [f"{prefix}{9 + n}" for n in range(len(array))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (LINES[0], "no rows of data"),
        (CLEAN + "\nNorth,NA,7\n", "lines 3 and 8 both .*'North', 'NA'"),
        (CLEAN.replace("=1+1", '"a\nb"') + "Süd,007,7\n", "lines 2 and 8"),
        (CLEAN + "West,0", "3 columns, but line 7, 'West,0', has 2.*truncated"),
        (CLEAN + 'West,007,"12', "line 7 has a quotation mark.*truncated"),
        (CLEAN.replace("NA,\n", "NA,1\n") + "West,007,", "line 7 ends in ''.*truncated"),
        (CLEAN + "West,007,1,5\n", "line 7.*has 4"),
        (CLEAN + "Total,,1235.75\n", "line 7, column 'item', has no label"),
        (CLEAN + "Total,007,1235\n", "line 7, 'Total', seems to sum"),
        (CLEAN.replace(",3\n", ",#DIV/0!\n"), "line 4, column 'sales', has '#DIV/0!'"),
        (CLEAN.replace(",3\n", ",3\x009\n"), "line 4.*not a finite number"),
        (CLEAN.replace(",3\n", ",3%\n"), "line 4.*'3%'"),
        (CLEAN.replace(",3\n", ",1_0\n"), "line 4.*'1_0'"),
        (CLEAN.replace(",3\n", ",inf\n"), "line 4.*not a finite number"),
        (CLEAN.replace("North,=", "NORTH,="), "line 4 has 'NORTH' and line 3 has 'North'"),
        (SEMICOLONS.replace(";3\n", ";1.25\n"), "line 4.*'1.25'"),
        ("a;b;v\nx;p;12\nx;q;1.234\n", "line 3.*'1.234'.*decimals or thousands"),
        ('a,b,v\nx,p,12\nx,q,"1,234"\n', "line 3.*'1,234'.*decimals or thousands"),
        ("a,a,value\nx,p,1\nx,q,2\n", "different names"),
        ("a,b,value\nx,p,\nx,q,NA\n", "all its values are missing"),
        ("d,b,v\n02/01/2024,p,1\n03/02/2024,p,2\n01/03/2024,p,3\n04/01/2024,p,4\n", "day or"),
    ],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(FileError, match=rf"table\.csv: .*{message}"):
        read_table(saved(text))


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1.234", "2"], ".", [1.234, 2]),
        (["1.234", "2"], ",", [1234, 2]),
        (["1.234.567,5", "-0,5"], ",", [1234567.5, -0.5]),
        (["1,234.5", "1,234"], ".", [1234.5, 1234]),
        (["1.234", "2.5"], None, [1.234, 2.5]),
        (["1,234", "1'000"], None, [1.234, 1000]),
    ],
)
def test_decimal_marks(saved, cells, decimal, expected):
    path = saved("a;b;v\nx;p;{}\nx;q;{}\n".format(*cells))
    assert read_table(path, decimal=decimal).data.tolist() == [expected]


@pytest.mark.parametrize("read", [read_table, read_tns])
def test_a_file_that_is_cut_inside_a_number_is_refused(saved, rng, read):
    def listing(values):
        rows = (f"{i + 1} {j + 1} {k + 1} {x}" for (i, j, k), x in np.ndenumerate(values))
        return "\n".join(rows)

    full, counts = listing(rng.normal(size=(3, 4, 5))), listing(rng.integers(10, 99, (3, 4, 5)))
    for whole, cut in (full, full[:-8]), (counts, counts[: counts.index("\n3 2 2") - 1]):
        assert read(saved(whole)).shape == read(saved(cut + "\n")).shape == (3, 4, 5)
        with pytest.raises(FileError, match="seems truncated"):
            read(saved(cut))


def test_a_stated_decimal_mark_is_held_to(saved):
    with pytest.raises(FileError, match=r"line 2.*'1\.5'.*decimal mark ','"):
        read_table(saved("a;b;v\nx;p;1.5\nx;q;2\n"), decimal=",")


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 2, 10],
        ["007", "08", "9"],
        ["-2.5", "0.25", "0.3", "1e1"],
        ["a", "B", "U2", "U10"],
        ["2023-12-31", "2024-01-02", "2024-02-01"],
        ["31.12.2023", "02.01.2024", "01.02.2024"],
        ["12/31/2023", "1/2/2024", "2/1/2024"],
        ["Jan", "Feb", "Apr"],
        ["Dec 2023", "Jan 2024", "Feb 2024"],
        ["Q4 2023", "Q1 2024"],
        ["Mon", "Tue", "Fri"],
    ],
)
def test_order_of_labels(saved, labels):
    path = saved("a,b,value\n" + "".join(f"{label},p,1\n" for label in reversed(labels)))
    assert coords(read_table(path, layout="long"))[0] == labels
    assert coords(read_table(path, layout="long", sort=False))[0] == labels[::-1]


def test_labels_that_look_alike_can_differ(saved):
    assert coords(read_table(saved("a,b,value\nA,p,1\na,p,2\n")))[0] == ["A", "a"]
    assert coords(read_table(saved("a,b,value\nA,p,1\na,q,2\n"), exact=True))[0] == ["A", "a"]


def test_modes_with_one_set_of_labels_line_up(saved):
    rows = "\n1,2,1,0.5\n2,3,1,1.5\n2,3,2,2.5\n"
    with pytest.raises(FileError, match=r"shared='From,To'.*shared=''"):
        read_table(saved("From,To,t,value" + rows))
    assert read_table(saved("from,to,t,value" + rows), shared="").shape == (2, 2, 2)
    assert read_table(saved("i,j,k,value" + rows + "2,2,2,4\n")).shape == (2, 2, 2)
    tensor = read_table(saved("i,j,k,value" + rows), shared="i,j")
    assert (tensor.shape, tensor[1, 2, 1], tensor.missing) == ((3, 3, 2), 2.5, 15)
    named = read_table(saved("home,away,goals\nA,B,1\nB,C,2\nC,D,0\n"))
    assert coords(named) == [list("ABCD")] * 2


def test_columns_are_chosen_by_name(saved):
    cells = product("xyz", "pqrs")
    rows = "".join(f"{a},{b},{b * 2},{n}.5,{-n}.25\n" for n, (a, b) in enumerate(cells))
    path = saved("A,B,long name,v,w\n" + rows)
    tensor = read_table(path, index=["b", "a"], value="V")
    assert tensor.dims == ("B", "A")
    assert np.array_equal(tensor.data, np.arange(12).reshape(3, 4).T + 0.5)
    assert np.array_equal(read_table(path, drop="long name,w").data, tensor.data.T)
    for options, message in [
        ({"layout": "long"}, "index='A,B', value='v'"),
        ({"value": "u"}, "has 'u'. The columns are 'A', 'B'"),
        ({"value": "v", "index": "a,v"}, "different columns"),
        ({"value": "v", "index": "a,b", "shared": "a,w"}, "shared must name index columns"),
        ({"layout": "wide"}, "layout must be one of"),
        ({"separator": ";;"}, "separator must be"),
        ({"decimal": "x"}, "decimal must be"),
        ({"encoding": "rot13"}, "not an encoding"),
    ]:
        with pytest.raises(FileError, match=message):
            read_table(path, **options)


def test_a_column_that_describes_entries_is_not_taken_for_a_mode(saved):
    rows = "".join(f"{a},{b},{b * 2},1\n" for a, b in product("xyz", "pqrs"))
    with pytest.raises(FileError, match=r"(?s)'full' may describe.*index='a,b'"):
        read_table(saved("a,b,full,value\n" + rows))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings(saved, encoding):
    path = saved(CLEAN, encoding=encoding)
    with pytest.raises(FileError, match="not text in the encoding utf-8"):
        read_table(path)
    assert coords(read_table(path, encoding=encoding))[0] == ["North", "Süd"]


def test_a_sparse_table_stays_small(saved, rng):
    places = np.column_stack(np.unravel_index(rng.choice(500**3, 20_000, False), (500,) * 3))
    rows = [f"{i},{j},{k},{i - j + k / 4}\n" for i, j, k in places.tolist()]
    rows[-1] = "{},{},{},NA\n".format(*places[-1])
    path = saved("i,j,k,value\n" + "".join(rows), "table.csv.gz")
    tracemalloc.start()
    tensor = read_table(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
    assert isinstance(tensor.data, SparseTensor)
    assert tensor.missing == 500**3 - 19_999
    assert tensor.data.indices.tolist() == sorted(places[:-1].tolist())
    assert np.array_equal(tensor.data.values, tensor.data.indices @ [1, -1, 0.25])
