import io

import numpy as np

from invariantc.plot.factors import factor_figure


def test_each_matrix_has_a_titled_panel_and_each_column_a_band(rng):
    factors = [rng.standard_normal((size, 2)) for size in (1, 4, 50, 3, 3)]
    figure = factor_figure(factors, list("abcde"), [np.full_like(each, 0.5) for each in factors])
    assert [axes.get_title() for axes in figure.axes] == list("abcde")
    heights = figure.axes[2].collections[1].get_paths()[0].vertices[:, 1]
    assert heights.max() == factors[2][:, 1].max() + 0.5
    figure.savefig(io.BytesIO(), dpi=20)


def test_the_legend_names_only_the_columns_in_colour():
    figure = factor_figure([np.eye(14)])
    assert len(figure.axes[0].lines) == 1 + 14
    assert len(figure.legends[0].get_texts()) == 10
