from io import BytesIO
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from invariantc.errors import InvariantError
from invariantc.plot import factor_figure
from invariantc.plot.scales import Panel, Scale

AWKWARD = ["$x_1$", r"$\nonsense$", r"\input{a}", "_a", "50%", "<b>&amp;", "=SUM(A1)"]
NOISE = np.random.default_rng(0).standard_normal((300, 12))
PEAKS = np.exp(-(np.subtract.outer(np.arange(300), [100, 200]) ** 2) / 900)
CLASSES = np.repeat(np.eye(3), 100, axis=0) + NOISE[:, :3] / 30


def panel(matrix, labels=None, role="", **options):
    along = Scale("mode", len(matrix), None if labels is None else np.asarray(labels), role)
    return Panel(matrix, along, Scale("component", matrix.shape[1]), **options)


@pytest.mark.parametrize(
    ("matrix", "labels", "role", "kind"),
    [
        (NOISE[:5, :2], [250.5, 251, 260, 300, 301], "", "line"),
        (NOISE[:3, :2], ["400", "300", "200"], "", "line"),
        (NOISE[:3, :2], ["2020-01-01", "2020-01-02", "2020-01-05"], "samples", "line"),
        (NOISE[:9, :2], None, "time", "line"),
        (NOISE[:, :2], None, "time", "stacked"),
        (PEAKS, None, "", "line"),
        (PEAKS, None, "samples", "line"),
        (PEAKS[90:93], list("abc"), "", "bars"),
        (NOISE[:3, :2], [7, 2, 9], "", "bars"),
        (NOISE[:20, :2], np.arange(101, 121), "samples", "bars"),
        (NOISE[:20, :2], np.arange(1, 21), "", "bars"),
        (NOISE[:, :2], None, "", "points"),
        (CLASSES, None, "samples", "points"),
        (NOISE, None, "time", "heatmap"),
    ],
)
def test_each_mode_is_drawn_as_what_it_is(matrix, labels, role, kind):
    assert panel(matrix, labels, role).chosen_kind == kind
    assert panel(matrix * 1e300, labels, role).chosen_kind == kind


def test_durations_are_drawn_in_a_unit_that_the_axis_names():
    [axes] = factor_figure([panel(NOISE[:3, :1], np.array([0, 90, 300], "m8[m]"))]).axes
    assert (axes.lines[1].get_xdata().tolist(), axes.get_xlabel()) == ([0, 1.5, 5], "mode (h)")


def test_every_kind_shows_the_values_at_their_places():
    matrix, x = NOISE[:4, :2], [1.5, 2, 4, 8]
    kinds = "line", "points", "bars", "heatmap"
    panels = [panel(matrix, x, kind=kind, errors=np.full((4, 2), 0.5)) for kind in kinds]
    line, points, bars, cells = factor_figure(panels).axes
    for axes in line, points:
        for drawn, column in zip(axes.lines[1:], matrix.T, strict=True):
            np.testing.assert_array_equal(drawn.get_data(), [x, column])
    assert line.collections[1].get_paths()[0].vertices[:, 1].max() == matrix[:, 1].max() + 0.5
    assert points.lines[1].get_linestyle() == "None"
    assert [bar.get_height() for bar in bars.patches] == pytest.approx(matrix.T.ravel())
    assert [tick.get_text() for tick in bars.get_xticklabels()] == ["1.5", "2", "4", "8"]
    np.testing.assert_array_equal(cells.collections[0].get_array(), matrix.T)
    assert cells.collections[0].get_coordinates()[0, :, 0].tolist() == [1.25, 1.75, 3, 6, 10]
    assert len(cells.lines[0].get_xdata()) == (abs(matrix) > 0.5).sum()


@pytest.mark.parametrize("size", [3, 19, 60, 300])
def test_labels_never_overlap_and_the_largest_entry_is_named(size):
    names = [f"sample {k}" for k in range(size)]
    figure = factor_figure([panel(NOISE[:size, :2], names), panel(PEAKS)])
    figure.draw_without_rendering()
    ticks, notes = figure.axes[0].get_xticklabels(), figure.axes[0].texts
    assert len(ticks) == size or size == 300
    assert min(tick.get_size() for tick in ticks) >= 6
    places = figure.axes[0].transData.transform([tick.get_position() for tick in ticks])[:, 0]
    first = ticks[0].get_window_extent()
    needed = first.width if not ticks[0].get_rotation() else ticks[0].get_size() * figure.dpi / 72
    assert np.diff(places).min() > needed
    assert not any(a.overlaps(b) for a, b in combinations(map(Text.get_window_extent, notes), 2))
    assert names[abs(NOISE[:size, 0]).argmax()] in [text.get_text() for text in (*ticks, *notes)]


def test_labels_stay_text():
    along, columns = (Scale(name, 7, np.array(AWKWARD)) for name in AWKWARD[:2])
    panels = [Panel(NOISE[:7, :7], along, columns, AWKWARD[2], kind=k) for k in ("bars", "heatmap")]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        factor_figure(panels).savefig(svg := BytesIO(), format="svg")
    texts = [each.text for each in ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")]
    assert all(texts.count(label) >= 4 for label in AWKWARD)


def test_it_draws_in_the_axes_that_it_is_given():
    figure = Figure()
    left, right = figure.subfigures(1, 2)[1].subplots(1, 2)
    assert factor_figure([panel(PEAKS), panel(PEAKS)], (left, right)) is figure
    assert (len(left.lines), len(right.get_legend().get_texts()), len(figure.axes)) == (3, 2, 2)
    with pytest.raises(InvariantError, match=r"2 panel.*got 1"):
        factor_figure([panel(PEAKS), panel(PEAKS)], left)
    with pytest.raises(InvariantError, match="must be matplotlib axes"):
        factor_figure([panel(PEAKS)], figure)


def test_a_notebook_gets_a_picture():
    assert factor_figure([panel(PEAKS)])._repr_mimebundle_()[0]["image/png"].startswith(b"\x89PNG")
