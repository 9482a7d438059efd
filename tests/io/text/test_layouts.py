from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from invariantc.errors import FileError
from invariantc.io.text import LAYOUTS, read_hyperedges, read_table, read_tns

MATRIX = [[1.5, 2, -3.25], [4, 5.5, 6], [0.25, -8, 9.5]]
ROWS = ["1.5,2,-3.25", "4,5.5,6", "0.25,-8,9.5"]
BARE = "\n".join(ROWS) + "\n"


def named(header, names):
    return header + "\n" + "".join(f"{name},{row}\n" for name, row in zip(names, ROWS))


@pytest.mark.parametrize(
    "text",
    [
        BARE,
        BARE.replace(",", "   ").replace("\n", "\t\n "),
        BARE.replace(",", ";").replace(".", ","),
        BARE.replace(",", "\t").replace(".", ","),
        "# from savetxt\n" + BARE,
        "Recording\n\n" + BARE.replace("\n", ",\n"),
    ],
)
def test_samples_without_names_are_an_array(saved, text):
    assert read_table(saved(text)).tolist() == MATRIX


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("a,b,c\n" + BARE, None, ["a", "b", "c"]),
        ("Leads of a second test\n" + ("a,b,c\n" + BARE).replace(",", " "), None, ["a", "b", "c"]),
        (named(",a,b,c", "012"), None, ["a", "b", "c"]),
        (named("#,a,b,c", "123").replace(",", "\t"), None, ["a", "b", "c"]),
        (named(",0,1,2", "012"), None, [0, 1, 2]),
        (named(",2019,2020,2024", "zyx"), ["z", "y", "x"], [2019, 2020, 2024]),
        (named("a,b,c", "zyx").replace(",", " "), ["z", "y", "x"], ["a", "b", "c"]),
        (named("who,a,b,c", ["Al", "007", "Bo"]), ["Al", "007", "Bo"], ["a", "b", "c"]),
        (named("DATE,a,b,c", [196401, 196402, 196403]), [196401, 196402, 196403], ["a", "b", "c"]),
        ("a,b,c,who\n" + "\n".join(map("{},{}".format, ROWS, "zyx")), list("zyx"), list("abc")),
        (named("nm,a,b,c\n-,kg,m,s", [300, 302, 304]), [300, 302, 304], ["a", "b", "c"]),
        (named("nm,240,245,250", [300, 302, 304]), [300, 302, 304], [240, 245, 250]),
        ("a,b,c\n" + BARE + "\nMeasured in May\nn = 3\n", None, ["a", "b", "c"]),
        (named("", "zyx"), ["z", "y", "x"], None),
    ],
)
def test_samples_keep_their_names_and_order(saved, text, rows, columns):
    tensor = read_table(saved(text))
    assert tensor.data.tolist() == MATRIX
    found = [
        tensor.coords[name].tolist() if name in tensor.coords else None for name in tensor.dims
    ]
    assert found == [rows, columns]


def test_columns_of_samples_can_be_chosen(saved):
    path = saved("year,a,b,kind\n2001,1.5,,x\n2002,2.5,3.5,y\n")
    tensor = read_table(path, value="b,a")
    assert (tensor.dims, tensor.missing, tensor[1].tolist()) == (("year", "column"), 1, [3.5, 2.5])
    assert read_table(path, index="", value="year,a")[0].tolist() == [2001, 1.5]
    assert read_table(path, index="kind").coords["kind"].tolist() == ["x", "y"]
    assert read_table(path, index="year", drop="KIND")[1].tolist() == [2.5, 3.5]
    with pytest.raises(FileError, match=r"(?s)text under 'kind'.*index='', value='year,a,b'"):
        read_table(path, layout="samples", index="")
    with pytest.raises(FileError, match="no column"):
        read_table(path, drop="year,a,b,kind")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BARE + "1.5,2", "line 4.*truncated"),
        ("Two words\n" + BARE.replace(",", " "), "line 1, 'Two words', has 2"),
        ("1.5,2\n" + BARE, "line 1.*has 2"),
        (BARE.replace("1.5", "l.5"), "line 1.*header or data"),
        (named("land,2019,2020,2021", "xyz"), "line 1.*header or data"),
        ("land,2019,2020\nx,5,7\ny,6,3\n", "line 1.*header or data"),
        (named("p,a,b,c", ["5%", "6%", "7%"]), "line 2, column 'p', has '5%'"),
        (named("who,a,b,c", ["Al", "Bo", "Total"]), "line 4, 'Total'"),
        ("a,b,c,d\n" + "\n".join(map("{},{}".format, ROWS, "789")), "index='d'"),
        ("a,b\n1,5,2,25\n3,5,4,75\n", "line 1.*has 2.*decimal comma"),
        ("age,rooms,income\n31,2,1.5\n45,3,2.5\n52,2,4.5\n", "layout is not clear"),
        ("1,2,3\n2,5,7\n4,5,9\n", "layout='hyperedges'"),
        ("0,1,2\n1,1,0.5\n1,2,1.5\n2,1,2.5\n2,2,3.5\n", "line 1.*header or data"),
        ("x,y,value\n0.5,1.5,2\n0.7,1.1,3\n0.2,1.9,4\n", "which column names the rows"),
        ("x,y,z\n0.5,1,2.5\n0.5,2,3.5\n1.5,1,4.5\n1.5,2,0.5\n", "layout is not clear"),
        ("a,b,c\n1,2,3\n1,2,4\n", "layout='samples'"),
    ],
)
def test_doubts_are_not_guessed(saved, text, message):
    with pytest.raises(FileError, match=message):
        read_table(saved(text))


def test_options_settle_doubts(saved):
    path = saved("1,2,3\n2,5,7\n4,5,9\n")
    assert read_table(path, layout="samples").tolist() == [[1, 2, 3], [2, 5, 7], [4, 5, 9]]
    assert read_table(path, value="column3", shared="")[2, 1] == 9
    assert read_table(path, layout="hyperedges") == [(1, 2, 3), (2, 5, 7), (4, 5, 9)]
    path = saved(named("land,2019,2020,2021", "xyz"))
    assert read_table(path, header=True).data.tolist() == MATRIX
    assert read_table(path, header=False).shape == (4, 3)


def test_a_grid_of_whole_numbers_is_a_long_table(saved):
    rows = "".join(f"{i} {j} {k} {i * j - k}\n" for i, j, k in np.ndindex(2, 3, 4))
    i, j, k = np.indices((2, 3, 4))
    assert np.array_equal(read_table(saved(rows)).data, i * j - k)
    assert np.array_equal(read_table(saved("a b c n\n" + rows)).data, i * j - k)


def test_names_that_repeat_only_far_down_are_noticed(saved):
    rows = "".join(f"g{gene},{hour},0.5\n" for hour, gene in product(range(2), range(1600)))
    path = saved("gene,hour,level\n" + rows)
    assert read_table(path).shape == (1600, 2)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("u,v,layer\nb,a,x\nb,c,y\n", {}),
        ("Layer;From;To\n1;2;1\n2;2;3\n", {"layout": "edges"}),
        ("b a x\nb c y\n", {"layout": "edges"}),
        ("from,to,kind,weight\nb,a,x,1\nb,c,y,1\n", {"layout": "edges"}),
        ("1 2 1\n2 2 3\n", {"layout": "edges", "index": "column2,column3,column1"}),
    ],
)
def test_absent_edges_are_zeros(saved, text, options):
    network = read_table(saved(text), **options)
    assert (network.shape, network.missing) == ((3, 3, 2), 0)
    assert network.data.indices.tolist() == [[1, 0, 0], [1, 2, 1]]
    assert network.data.values.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 1\n2 3 2\n", "nodes, layers and weights are not clear"),
        ("1\n2\n", "name the two columns of nodes"),
        ("from,to,weight\na,b,1\nb,c,\n", "line 3 has no weight"),
        ("a,b\na,b\n", "lines 1 and 2"),
        ("a,b\nB,a\n", "line 2 has 'B' and line 1 has 'b'"),
        ("p,q\na,b\nb,c\n", "header or data"),
    ],
)
def test_faults_of_edges(saved, text, message):
    with pytest.raises(FileError, match=message):
        read_table(saved(text), layout="edges")


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5\n2,10,7,8\n4,5\n",
        "\ufeff# contacts\r\n1 2  3\r\n\r\n4\t5 \r\n2 10 7 8\r\n# again\r\n4 5",
        '1; 2; 3;\n4;5;;\n"2";10;7;8\n4;5;;\n',
        ",0,1,2,3\n0,1,2,3,\n1,4,5,,\n2,2,10,7,8\n3,4,5,,\n",
    ],
)
def test_hyperedges(saved, text):
    assert read_hyperedges(saved(text)) == [(1, 2, 3), (4, 5), (2, 10, 7, 8), (4, 5)]


def test_names_of_nodes_are_kept(saved):
    edges = [("Ann Lee", "007", "NA"), ("#tag", "Bo"), ("Bo", "BO")]
    path = saved("".join(", ".join(edge) + "\n" for edge in edges))
    assert read_hyperedges(path, header=False) == edges


def test_ragged_lists_need_no_layout(saved):
    assert read_table(saved("1,2,3\n4,5\n2,10,7,8\n")) == [(1, 2, 3), (4, 5), (2, 10, 7, 8)]
    assert read_hyperedges(saved("a,b,c\n1,2\n2,3,4\n"), header=True) == [(1, 2), (2, 3, 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "no hyperedges"),
        ("a,b,c\n1,2\n2,3,4\n", "line 1.*header or data"),
        (",a,b\n4,1,2\n9,2,3\n", "line 1 starts with an empty cell"),
        ("node1,node2\na,b\nb,c\n", "line 1.*header or data"),
        ("1,2\n2,3,4\n4 5\n1,4\n1,3\n", "line 3 has '4 5'"),
        ("a,b,0.5\nb,c,d,1.5\n", "line 1 has '0.5'"),
        ("20,3\n2.0E+01,4\n", "line 1 has '20' and line 2"),
        ("ann,bo\nAnn,cy\nbo,cy\n", "line 1 has 'ann' and line 2 has 'Ann'"),
    ],
)
def test_faults_of_hyperedges(saved, text, message):
    with pytest.raises(FileError, match=message):
        read_hyperedges(saved(text))


WORDS = '0 1 2 3 1.5 1,5 1.234 1e999 2020 007 ² a A NA value layer date notes " # tensor sptensor'
CELLS = st.sampled_from(["", "", " ", "\0", "1 000", *WORDS.split()])


@settings(max_examples=300)
@given(
    st.lists(st.lists(CELLS, min_size=1, max_size=4), max_size=6),
    st.sampled_from(",; \t"),
    st.sampled_from([None, *LAYOUTS]),
    st.sampled_from([None, True, False]),
)
def test_any_text_is_read_or_refused_with_a_message(saved, rows, separator, layout, header):
    path = saved("\n".join(map(separator.join, rows)))
    with suppress(FileError):
        found = read_table(path, layout=layout, header=header)
        assert len(found) if isinstance(found, list) else min(found.shape)
    with suppress(FileError):
        assert min(read_tns(path).shape)
