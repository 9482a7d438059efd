import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import sympy

import invariantc as ic

ODD = ["<script>alert(1)</script>", "$x^2$", r"\(y\)", "a&amp;b", "=1+1", "[red]", "\x1b[2J"]
DIMS = "<b>site</b>", "$t$", "band"
X = ic.spiked_tensor((7, 10, 11), [60, 40], rng=1)[0]
NAMED = ic.LabelledTensor(X, DIMS, {DIMS[0]: np.array(ODD)})


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.nodes = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.nodes.append(data)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_labels_stay_text_in_a_notebook_and_a_terminal():
    blocks = ic.models.TensorBlockModel(3, n_init=1).fit(NAMED)
    ranks = ic.models.select_rank(ic.models.CP(), NAMED, [2])
    for result in blocks, ic.detect(NAMED), ic.recover(NAMED), ic.recover_all(NAMED), ranks:
        page, text = Page(result._repr_html_()), result.summary()
        assert page.tags.isdisjoint({"script", "b"})
        assert all(name in "".join(page.nodes) and name in text for name in DIMS)
        assert all(len(node) == 1 for node in page.nodes if re.search(r"[$\\]", node))
        assert text.replace("\n", "").isprintable()
    assert all(label in "".join(Page(blocks._repr_html_()).nodes) for label in ODD[:-1])
    assert list(blocks.to_frame(DIMS[0]).index) == ODD


def test_spikes_explain_their_sum_of_squares():
    spikes = pickle.loads(pickle.dumps(ic.recover_all(NAMED)))
    parts = [each.beta * np.einsum("i,j,k", *each.vectors) for each in spikes]
    shares = [np.square(part).sum() / np.square(X).sum() for part in [*parts, sum(parts)]]
    assert list(spikes.to_frame("spikes")["explained"]) == pytest.approx(shares[:2])
    assert spikes.summary().rows["explained"] == pytest.approx(shares[2])
    assert spikes.to_frame("beta").iloc[0].tolist() == [each.beta for each in spikes]
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    spike = ic.recover(gaps)
    seen = (spike.beta * np.einsum("i,j,k", *spike.vectors))[~np.isnan(gaps)]
    assert spike.explained == pytest.approx(seen @ seen / np.nansum(gaps**2))
    nothing = ic.recover_all(np.zeros((3, 4, 5)))
    assert (nothing, nothing.summary(), len(nothing.to_frame())) == ([], "0 spikes in 3 x 4 x 5", 0)


def test_results_of_one_row_can_be_concatenated():
    tests = [ic.detect(NAMED, correlated=modes) for modes in ((), "band")]
    table = pd.concat([each.to_frame() for each in tests])
    assert list(table["p_value"]) == [each.p_value for each in tests]
    assert list(table["correlated_modes"]) == [(), ("band",)]
    assert ic.models.kruskal_check([np.eye(2)] * 3).to_frame()["needed"].item() == 6


def test_the_theory_has_formulas_in_its_tables():
    found = ic.threshold(ic.melon(), (9, 9, 9))
    assert found.to_frame()["beta"].item() == found.beta
    assert "<var>n</var><sup>3/4</sup>" in found._repr_html_()
    parts = ic.cut_moments(ic.melon().cut("a"), spike=sympy.Symbol("<i>"))
    assert "<var>&lt;i&gt;</var><sup>2</sup>" in parts._repr_html_()
    best = ic.best_invariant(3, 4, (5, 6, 7))
    assert list(best.to_frame()["weight"]) == list(best.weights.values())
    atlas = ic.atlas(3, 2)
    assert atlas.to_frame()["beta"].item() == atlas.rows[0].beta
    assert "melon" in atlas.summary()


def test_a_program_shows_its_steps():
    program = ic.compile(ic.tetrahedron(), (100,) * 3, memory_limit=2e6)
    steps = program.to_frame()
    assert steps["flops"].sum() == pytest.approx(program.flops, 0.01)
    text = "".join(Page(program._repr_html_()).nodes)
    assert all(step in program.explain() and step in text for step in steps["step"])


def test_an_expression_is_typeset():
    A, (i, j, k) = ic.Tensor(2, name="my_A"), ic.indices("i j k2")
    first = ic.contract(A[i, k] * A.conj()[k, j], out=(i, j))
    # The second term's open indices have other names, and it sums over one of the first's.
    total = first / 2 - (ic.n + 1) * ic.contract(A[i, i] * ic.delta(j, k), out=(j, k))
    assert total._repr_latex_() == (
        r"$\displaystyle \frac{1}{2} \sum_{k_{2}} \mathrm{my\_A}_{i k_{2}} \, "
        r"\overline{\mathrm{my\_A}}_{k_{2} j} - \left(n + 1\right) \sum_{i'} \delta_{i j} \, "
        r"\mathrm{my\_A}_{i' i'}$"
    )
