import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import invariantc as ic
from invariantc.errors import FileError
from invariantc.io.text import read_tns

ENTRIES = "1 1 1 1.5\n2 3 4 -2\n2 1 1 1e3\n"


@pytest.mark.parametrize(
    "text",
    [
        ENTRIES,
        "sptensor\n3\n2 3 4\n3\n" + ENTRIES,
        "SpTensor\n3\n2 3 4 \n\n3\n" + ENTRIES,
        "\ufeff# made by hand\n\n" + ENTRIES.replace("-2", "-2 # a loss") + "  \n",
        ENTRIES.replace("\n", "\r\n"),
        ("# old Mac\n\n" + ENTRIES).replace("\n", "\r"),
        ENTRIES.replace(" ", "\t").strip(),
        ENTRIES.replace("2 3 4", "2.0 3.000e+00 4"),
    ],
)
@pytest.mark.parametrize("name", ["x.tns", "x.tns.gz"])
def test_sparse_forms(saved, text, name):
    tensor = read_tns(saved(text, name))
    assert tensor.shape == (2, 3, 4)
    assert tensor.indices.tolist() == [[0, 0, 0], [1, 2, 3], [1, 0, 0]]
    assert tensor.values.tolist() == [1.5, -2, 1000]


@settings(max_examples=30)
@given(arrays(float, array_shapes(max_dims=4, max_side=3), elements=st.floats(-1e9, 1e9)))
def test_tensor_toolbox_forms_round_trip(saved, array):
    sizes = f"{array.ndim}\n{' '.join(map(str, array.shape))}\n"
    dense = "".join(f"{value:.16e}\n" for value in array.ravel("F"))
    assert np.array_equal(read_tns(saved(f"tensor\n{sizes}{dense}", "x.tns")), array)
    rows = [f"{' '.join(map(str, at + 1))} {array[tuple(at)]:.16e}\n" for at in np.argwhere(array)]
    sparse = read_tns(saved(f"sptensor\n{sizes}{len(rows)}\n{''.join(rows)}", "x.tns"))
    assert np.array_equal(sparse.form(), array)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no entries"),
        ("# a\n1 1 2\n-1 1 3\n", "line 3.*negative index"),
        ("sptensor\n2\n2 2\n2\n0 1 5\n1 2 6\n", "line 6.*counted from 0"),
        ("1 1 2\n1.5 1 3\n", "line 2.*not a whole number"),
        ("1 1 2\nnan 1 3\n", "line 2.*not a whole number"),
        ("1 1 2\n9007199254740993 1 3\n", r"line 2.*2\*\*53"),
        ("1 2 2\n2 2 1\n\n1 2 3\n", r"lines 1 and 4 .* \(1, 2\)"),
        (ENTRIES + "2 2", "line 4 must hold 3 indices.*truncated"),
        (ENTRIES + "2 2 2 2 2\n", "line 4 must hold 3 indices"),
        (ENTRIES + "2 2 2 1,5\n", "line 4.*'2 2 2 1,5'"),
        (ENTRIES + "2 2 2 1e999\n", "line 4.*infinite"),
        ("".join(f"{n} 1.25e-03\n" for n in range(1, 9))[:-5], "line 8 ends in '1.25'.*truncated"),
        ("sptensor\n3\n2 3 4\n4\n" + ENTRIES, "promises 4 entries, but it has 3, up to line 7"),
        ("sptensor\n3\n2 3 4\n2\n" + ENTRIES, "promises 2 entries, but it has 3"),
        ("sptensor\n3\n2 3 3\n3\n" + ENTRIES, r"line 6.*beyond the shape \(2, 3, 3\)"),
        ("sptensor\n3\n2 3\n3\n" + ENTRIES, "line 3 must give the sizes of 3 modes"),
        ("sptensor\n3\n2 3 4\n", "before the number of entries.*truncated"),
        ("tensor\n2\n99999999 99999999\n1\n2\n", "it has 2.*truncated"),
        ("ktensor\n3\n2 3 4\n", "before the rank.*truncated"),
        ("ktensor\n1\n2\n1\n3\nmatrix\n2\n2 2\n", r"line 6 .* shape \(2, 1\)"),
        ("ttensor\n", "holds a ttensor"),
    ],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(FileError, match=rf"x\.tns: .*{message}"):
        read_tns(saved(text, "x.tns"))


def test_lines_are_counted_through_a_long_file(saved):
    text = "# top\n" + "".join(f"{n} {n % 7 + 1} 0.25\n" for n in range(1, 40_001))
    assert read_tns(saved(text, "x.tns")).shape == (40_000, 7)
    with pytest.raises(FileError, match="lines 15 and 40002"):
        read_tns(saved(text + "14 1 2\n", "x.tns"))


def test_unreadable_files(saved, tmp_path):
    path = saved(ENTRIES, "x.tns.gz")
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(FileError, match="truncated"):
        read_tns(path)
    with pytest.raises(FileError, match="cannot read"):
        read_tns(tmp_path / "absent.tns")


def test_a_zero_index_shows_that_they_count_from_zero(saved):
    for header in "", "sptensor\n3\n3 3 4\n3\n":
        tensor = read_tns(saved(header + "0 0 0 5.0\n1 2 0 -1.5\n2 1 3 2.0\n", "x.tns"))
        assert tensor.shape == (3, 3, 4)
        assert tensor.indices.tolist() == [[0, 0, 0], [1, 2, 0], [2, 1, 3]]


@pytest.mark.parametrize("name", ["x.tns", "x.txt", "x.export"])
def test_what_pyttb_exports(tmp_path, rng, name):
    ttb = pytest.importorskip("pyttb")
    matrix, factors = rng.normal(size=(2, 3)), [rng.normal(size=(n, 2)) for n in (3, 4, 5)]
    full = np.einsum("r,ir,jr,kr->ijk", [2.0, -3.0], *factors)
    for exported, expected in [
        (matrix, matrix),
        (ttb.tensor(full), full),
        (ttb.ktensor(factors, np.array([2.0, -3.0])), full),
    ]:
        ttb.export_data(exported, str(tmp_path / name))
        np.testing.assert_allclose(ic.load(tmp_path / name), expected, rtol=1e-12)


def test_matlab_exports_a_matrix_column_by_column(saved):
    assert read_tns(saved("matrix\n2 \n2 3 \n1\n2\n3\n4\n5\n6\n")).tolist() == [
        [1, 3, 5],
        [2, 4, 6],
    ]
