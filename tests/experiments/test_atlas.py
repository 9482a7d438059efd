import csv
import io
import json
import re
import shlex
from dataclasses import replace
from fractions import Fraction
from html.parser import HTMLParser
from math import log2
from pathlib import Path

import pytest
import sympy
from hypothesis import example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import invariantc as ic
from invariantc.cli import app
from invariantc.experiments import atlas as atlas_module
from invariantc.experiments.atlas import atlas
from invariantc.experiments.atlas_rows import ranked
from invariantc.theory.asymptotics import first_root
from invariantc.theory.formulas import html_terms, to_latex


class Page(HTMLParser):
    """The tags of a page, the text under each class, and the places of the cells."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.places, self._class = [], {}, {}, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, attrs))
        attributes = dict(attrs)
        self._class = attributes.get("class")
        if "data-place" in attributes:
            self.places.setdefault(attributes.get("data-label"), []).append(
                attributes["data-place"]
            )

    def handle_endtag(self, tag):
        self._class = None

    def handle_data(self, data):
        self.texts.setdefault(self._class, []).append(data)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def run(line):
    return CliRunner().invoke(app, ["atlas", *shlex.split(line)], catch_exceptions=False)


@pytest.fixture(scope="module")
def small():
    return atlas(3, 4, shape=30)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_rows_agree_with_the_public_functions(small):
    names = {row.name: row for row in small.rows}
    assert set(names) == {"melon", "pillow 0", "pillow 1", "pillow 2", "tetrahedron"}
    assert names["pillow 2"].graph == ic.pillow(2)
    assert (names["tetrahedron"].melonic, names["pillow 0"].melonic) == (False, True)
    for row in small.rows:
        assert (row.mean, row.variance) == (ic.mean(row.graph), ic.variance(row.graph))
        assert row.variance_value == ic.variance(row.graph, shape=(30,) * 3)
        assert row.beta == ic.threshold(row.graph, (30,) * 3).beta
        assert row.flops == ic.compile(row.graph, (30,) * 3).flops


@pytest.mark.parametrize(
    "text", ["abc,abc", "abb,acc", "abc,ade,fbe,fdc", "abc,ade,fbg,hdc,fie,hig"]
)
def test_the_exponent_is_how_flops_grow(text):
    [row] = atlas(graphs=text, shape=200).rows
    assert log2(ic.compile(row.graph, (400,) * 3).flops / row.flops) == pytest.approx(
        row.flops_exponent, abs=0.3
    )


@given(st.lists(st.tuples(st.integers(1, 5) | st.none(), st.integers(1, 5)), max_size=12))
def test_fronts_by_peeling(small, points):
    rows = ranked([replace(small.rows[0], front=None, beta=b, flops=f) for b, f in points])
    left, expected, front = {point for point in points if point[0]}, {}, 0
    while left:
        front += 1
        best = {p for p in left if not any(q[0] <= p[0] and q[1] <= p[1] for q in left - {p})}
        expected |= dict.fromkeys(best, front)
        left -= best
    assert [row.front for row in rows] == [expected.get((row.beta, row.flops)) for row in rows]
    order = [(row.front or 99, row.beta or 99) for row in rows]
    assert order == sorted(order)


def test_the_symmetric_kind():
    rows = {row.name: row for row in atlas(3, 4, "symmetric", shape=20).rows}
    assert set(rows) == {"", "melon", "tadpole", "pillow", "tetrahedron"}
    row = rows["tetrahedron"]
    assert (row.automorphisms, row.faces) == (24, None)
    assert row.variance == ic.variance(ic.tetrahedron(), noise="symmetric")
    assert row.flops == ic.compile(row.graph, (20,) * 3, symmetric=True).flops


def test_own_graphs_take_the_place_of_listed_ones():
    found = atlas(3, 2, graphs={"norm": "ijk,ijk", "gram": "ajk,bjk->ab"}, shape=(4, 5, 6))
    norm, gram = found.rows
    assert (norm.name, str(norm.mean), norm.mean_value) == ("norm", "n1*n2*n3", 120)
    assert (gram.beta, gram.front, gram.flops_exponent) == (None, None, 4)
    assert "open legs" in gram.no_threshold
    assert "open legs" in found.to_html()


def test_a_missing_threshold_gives_its_reason(monkeypatch):
    def refuse(*_):
        raise ic.GraphError("it detects <nothing>.")

    monkeypatch.setattr("invariantc.experiments.atlas_rows.threshold", refuse)
    found = atlas(3, 2)
    assert found.rows[0].mean == ic.n**3
    assert "it detects &lt;nothing&gt;." in found.to_html()
    assert read_csv(found.to_csv())[0]["beta"] == ""


def test_the_page_stands_alone_and_sorts_by_value(small):
    html = small.to_html()
    page = Page(html)
    links = [v for _, attrs in page.tags for k, v in attrs if k in ("src", "href")]
    assert all(link.startswith("#") for link in links)
    assert not re.search(r"url\(|@import", html)
    assert html.count('role="img"') == len(small.rows)
    for label, field in [("Variance", "variance_value"), ("Cost, flops", "flops")]:
        pairs = sorted(zip(map(int, page.places[label]), (getattr(r, field) for r in small.rows)))
        assert [value for _, value in pairs] == sorted(value for _, value in pairs)
    assert "4 n^{6} + 72 n^{5} + 12 n^{4} + 8 n^{3}" in page.texts["latex"]


def test_formulas():
    n1, n2 = sympy.symbols("n1 n2")
    assert [re.sub(r"</?var>|\u202f", "", t) for t in html_terms(n1 - n2**2 / 2 - 3)] == [
        "−(1/2)n<sub>2</sub><sup>2</sup>",
        "+&nbsp;n<sub>1</sub>",
        "−&nbsp;3",
    ]
    assert to_latex(2.25889 * ic.n ** Fraction(3, 4)) == r"2.259 n^{\frac{3}{4}}"


def test_a_leading_order_without_a_closed_form():
    found = atlas(graphs=ic.melon(), shape=(4, 5, 6))
    size, b = sympy.Symbol("n1"), sympy.Symbol("b")
    row = replace(found.rows[0], asymptotic=first_root(sympy.Lambda(b, b**3 + b - size)))
    page = Page(replace(found, rows=(row,)).to_html())
    assert "root of an equation" in page.texts["math"]
    assert r"\min\left\{b > 0 : b^{3} + b - n_{1} = 0\right\}" in page.texts["latex"]


PIECES = [
    *"=+-@\t\r\n;,'\" <>&é名",
    "</script>",
    "<img src=x onerror=alert(1)>",
    "{{ 7 * 7 }}",
    "a",
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
@example("=1+1")
@example("x;=1+1;")
def test_names_stay_text(small, name):
    def named(text):
        return replace(small, rows=(replace(small.rows[0], name=text, description=text),))

    found = named(name)
    page = Page(found.to_html())
    assert page.tags == Page(named("plain").to_html()).tags
    assert page.texts["name"] == page.texts["description"] == [name]
    assert json.loads(found.to_json())["graphs"][0]["name"] == name

    text = found.to_csv()
    assert re.sub(r"(^|[;\t\r\n])'", r"\1", read_csv(text)[0]["name"]) == name
    for separator in ",;\t":
        for line in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in line)


def test_a_negative_formula_is_not_run_by_a_spreadsheet(small):
    found = replace(small, rows=(replace(small.rows[0], mean=-ic.n),))
    [line] = read_csv(found.to_csv())
    assert (line["mean"], line["mean_latex"]) == ("'-n", "'- n")


def test_the_command_writes_each_format():
    text = 'name = "Größe\\u001b"\ndescription = "Σ x²"\neinsum = "abc,abc"'
    Path("mine.toml").write_text(text, encoding="utf-8")
    assert "atlas.html" in run("mine.toml pillow1").stdout
    assert "Σ x²" in Path("atlas.html").read_text(encoding="utf-8")

    run("mine.toml --degree 4 --melonic --permute-colors --shape 5x5x5 -o a.CSV")
    content = Path("a.CSV").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    lines = {line["degree"]: line for line in read_csv(content.decode("utf-8-sig"))}
    assert (len(lines), lines["2"]["name"], lines["2"]["shape"]) == (2, "Größe\ufffd", "5 x 5 x 5")

    printed = json.loads(run("melon --order 4 --shape 7 --json -o a.json").stdout)
    assert printed == json.loads(Path("a.json").read_text(encoding="utf-8"))
    assert (printed["format_version"], printed["graphs"][0]["mean"]) == (1, "n**4")


def test_json_alone_writes_no_file():
    assert len(json.loads(run("--degree 4 --all --json").stdout)["graphs"]) == 6
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "needs a degree"),
        ("--degree 0", "degree must be"),
        ("--degree 1", "no such colored graph"),
        ("--degree 30", r"would have [\d,]+ graphs, past the limit"),
        ("--degree 40", "past the limit"),
        ("--degree 16 --melonic --kind symmetric", "degree 16 is out of reach"),
        ("--degree 4 -o a.txt", "must end in .html"),
        ("--degree 4 -o nowhere/a.html", "no folder"),
        ("--degree 4 --shape n,n,n", "whole number"),
        ("--degree 4 --order 4 --shape 5,5,5", "does not fit"),
        ("--degree 2 --kind mixed --shape 4,5,6", "mixes colours"),
        ("--degree 2 --kind symmetric --noise iid", "noise is symmetric"),
        ("--degree 2 --noise symmetric --shape 4,5,6", "differ in size"),
        ("--degree 2 --noise white", "noise must be"),
        ("--degree 2 --power 0.001", "power must be"),
        ("melon --kind odd", "kind must be"),
        ("missing.toml", "cannot read"),
    ],
)
def test_bad_requests_are_refused_before_any_work(line, message, monkeypatch):
    monkeypatch.setattr(atlas_module, "describe", None)
    result = run(line)
    assert result.exit_code == 1
    assert re.search(message, result.stderr)
    assert not list(Path().iterdir())


def test_an_input_is_never_written_over():
    Path("g.toml").write_text('einsum = "abc,abc"')
    Path("g.html").hardlink_to("g.toml")
    assert "over the input" in run("g.toml -o g.html").stderr


def test_an_interruption_leaves_the_earlier_file(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    Path("atlas.html").write_text("earlier")
    monkeypatch.setattr("invariantc.experiments.atlas_page.graph_svg", interrupt)
    assert run("--degree 2").exit_code in (1, 130)
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]
