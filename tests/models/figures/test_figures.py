import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.exceptions import NotFittedError

import invariantc as ic
from invariantc import models
from invariantc.errors import InvariantError
from tests.models.test_named_data import COORDS, CUBE, DIMS, ESTIMATORS, TABLE, VALUES, fitted

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def images(figure):
    return [axes.images[0].get_array().filled(np.nan) for axes in figure.axes if axes.images]


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.fixture(scope="module")
def cp():
    return models.CP(2, n_init=1, random_state=0).fit(CUBE)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_panel_has_the_labels_of_its_own_mode(name):
    figure = fitted(name).plot()
    figure.draw_without_rendering()  # which fails on a label that is taken for a formula
    for axes in figure.axes:
        [dim] = [dim for dim in DIMS if axes.get_xlabel().startswith(dim)]
        ticks = {tick.get_text() for tick in axes.get_xticklabels()}
        assert ticks == set(COORDS[dim]) or (dim == "day" and ticks & set(map(str, COORDS[dim])))


def test_factors_by_choice_of_components_panels_and_kind(cp):
    heights = [bar.get_height() for bar in cp.plot().axes[1].patches]
    assert heights == pytest.approx(cp.factors_[1].T.ravel())
    axes = Figure().add_subplot()
    cp.plot(1, panels="day", kind={"day": "line"}, ax=axes)
    np.testing.assert_array_equal(axes.lines[-1].get_data(), [COORDS["day"], cp.factors_[0][:, 1]])


def test_scores_are_those_of_transform_by_group(cp):
    groups = pd.Series(["_a", "$b"] * 20, COORDS["day"], name="$kind$")
    [axes] = cp.plot_scores(CUBE.T, (1, 0), groups=groups).axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), cp.transform(CUBE)[1::2, ::-1])
    assert texts(axes.get_legend()) == {"$kind$", "$b", "_a"}
    np.testing.assert_allclose(
        cp.plot_scores().axes[0].lines[0].get_xydata(), cp.transform(CUBE), atol=0.01
    )
    assert len(cp.plot_scores(groups=np.linspace(0, 1, 40)).axes[0].collections) == 1
    with pytest.raises(InvariantError, match="different orders"):
        cp.plot_scores(groups=groups[::-1])


def test_the_outlier_is_marked_and_named(rng):
    X = CUBE.copy(deep=True)
    X[7] += 5 * rng.standard_normal((4, 4))
    table = fitted("CP").influence(X)
    [axes] = fitted("CP").plot_influence(X).axes
    marked = table.loc[table["outlier"], ["leverage", "residual"]]
    np.testing.assert_allclose(axes.lines[1].get_xydata(), marked)
    assert axes.texts[0].get_text() == "107"


@pytest.mark.parametrize("name", ["CP", "Tucker", "MultiwayPCA", "TensorCompletion"])
def test_a_slice_with_a_gap_beside_its_fit(name):
    X, model = CUBE.copy(deep=True), fitted(name)
    X[5, 1, 2] = np.nan
    figure = model.plot_fit(X.isel(site=[2, 0, 3, 1]).T, 105)
    is_whole = name == "TensorCompletion"
    expected = (model.reconstruct() if is_whole else model.inverse_transform(model.transform(X)))[5]
    np.testing.assert_allclose(images(figure), [X[5], expected, X[5] - expected])
    assert figure.get_suptitle() == "day 105"


def test_slices_of_sparse_tensors_and_of_other_orders():
    listed = ic.SparseTensor.of(np.where(VALUES > 0, VALUES, 0))
    for name, absent in ("CP", 0), ("TensorCompletion", np.nan):
        measured = images(fitted(name).plot_fit(listed, 3))[0]
        np.testing.assert_array_equal(measured, np.where(VALUES > 0, VALUES, absent)[3])
    colour = VALUES.reshape(20, 2, 4, 4)
    measured = images(models.Tucker(1).fit(colour).plot_fit(colour, -1))[0]
    np.testing.assert_array_equal(measured, np.hstack([colour[-1, ..., k] for k in range(4)]))
    table = TABLE.to_pandas()
    top = models.Tucker(1).fit(table).plot_fit(table, 101).axes[0]
    np.testing.assert_array_equal(top.lines[1].get_ydata(), table.loc[101])


def test_images_are_the_patterns_that_the_scores_multiply(cp):
    others = models.Tucker((3, 2, 2)), models.Tucker((None, 2, 2)), models.MultiwayPCA(2)
    for model in cp, *(each.fit(CUBE) for each in others):
        patterns = model.inverse_transform(np.eye(model.transform(CUBE).shape[1]))
        expected = patterns - getattr(model, "mean_", 0)
        np.testing.assert_allclose(images(model.plot_images()), expected, atol=1e-9)
    [image] = images(cp.plot_images(1, modes=("site", 0)))
    np.testing.assert_allclose(image, np.outer(cp.factors_[1][:, 1], cp.factors_[0][:, 1]))


def test_images_of_centres_sources_and_coefficients():
    mixture, ica, regression = map(fitted, ["LowRankMixture", "TensorICA", "TensorRegression"])
    np.testing.assert_array_equal(images(mixture.plot_images()), mixture.means_)
    np.testing.assert_array_equal(images(regression.plot_images()), [regression.coef_])
    assert images(ica.plot_images(1, shape=(2, 2)))[0].ravel() == pytest.approx(ica.mixing_[:, 1])


@pytest.mark.parametrize(("name", "X"), [("TensorICA", TABLE), ("CPFactorModel", CUBE)])
def test_sources_run_along_the_times(name, X):
    axes = fitted(name).plot_sources(X).axes[0]
    lines = [line for line in axes.lines if line.get_transform() is axes.transData]
    upwards = -1 if axes.yaxis_inverted() else 1
    for line, source in zip(lines, fitted(name).transform(X).T, strict=True):
        np.testing.assert_array_equal(line.get_xdata(), COORDS["day"])
        assert np.corrcoef(line.get_ydata(), source)[0, 1] == pytest.approx(upwards)


@pytest.mark.parametrize("frequency", ["ME", "MS", "B", "6h", None])
def test_a_forecast_continues_the_calendar(frequency):
    times = pd.date_range("2020", periods=43, freq=frequency) if frequency else np.arange(43) / 4
    X, model = CUBE.assign_coords(day=times[:40]), fitted("TensorAR")
    figure = model.plot_forecast(3, X, entries=[("c", 1)], level=0.8, actual=VALUES[:2])
    [axes], (lower, upper) = figure.axes, model.forecast_intervals(3, X, 0.8)
    np.testing.assert_array_equal(axes.lines[-1].get_xdata(), times[40:])
    np.testing.assert_allclose(axes.lines[-1].get_ydata(), model.forecast(3, X)[:, 2, 1])
    np.testing.assert_allclose(axes.lines[0].get_ydata(), VALUES[np.r_[4:40, :2], 2, 1])
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == {*lower[:, 2, 1], *upper[:, 2, 1]}
    assert {"c, y", "80% interval"} <= texts(figure)


def test_a_forecast_without_a_history_starts_at_the_end_of_the_fit():
    first, *_, last = fitted("TensorFactorModel").plot_forecast(2).axes
    assert first.lines[-1].get_xdata().tolist() == [140, 141]
    assert last.lines[0].get_xydata()[-1] == pytest.approx([139, VALUES[-1, -1, -1]])


def test_coefficients_are_drawn_as_their_matrix():
    model = models.TensorAR(alpha=0).fit(CUBE)
    np.testing.assert_array_equal(images(model.plot()), model.coef_[0])


def test_a_network_sorted_by_community_is_block_diagonal(rng, monkeypatch):
    side = rng.permutation(12) % 2
    together = 1.0 * np.equal.outer(side, side) - np.eye(12)
    X = xr.DataArray(np.dstack([together, 2 * together]), {"kind": ["x", "y"]}, ("a", "b", "kind"))
    model = models.MultilayerCommunities(2, sweeps=2, random_state=0).fit(X)
    blocks = np.kron(np.eye(2), np.ones((6, 6))) - np.eye(12)
    for layer, weight in (None, 3), ("y", 2), (0, 1):
        [matrix] = images(model.plot_matrix(X, layer=layer))
        np.testing.assert_array_equal(np.nan_to_num(matrix), weight * blocks)
    monkeypatch.setattr("invariantc.models.figures.networks._MOST_CELLS_A_SIDE", 2)
    np.testing.assert_array_equal(np.nan_to_num(images(model.plot_matrix(X))[0]), 90 * np.eye(2))


def test_a_hypergraph_shows_the_shared_hyperedges_of_its_linked_nodes():
    edges = [tuple(edge) for edge in ["abc", "abd", "acd", "bcd", "xyz", "xy", "yz", "q"]]
    figure = models.HypergraphCommunities(2, random_state=0).fit(edges).plot_matrix(edges)
    nodes = [tick.get_text() for tick in figure.axes[0].get_yticklabels()]
    expected = [[sum({u, v} <= set(e) for e in edges) * (u != v) for u in nodes] for v in nodes]
    assert sorted(nodes) == list("abcdxyz")
    np.testing.assert_array_equal(np.nan_to_num(images(figure)[0]), expected)


def test_blocks_are_sorted_in_both_modes():
    model = fitted("TensorBlockModel")
    rows, columns = (np.argsort(model.labels_[mode], kind="stable") for mode in (1, 0))
    [matrix] = images(model.plot_matrix(CUBE, modes=("site", "day")))
    np.testing.assert_allclose(matrix, VALUES.mean(axis=2).T[np.ix_(rows, columns)])


@pytest.mark.parametrize(
    ("name", "draw", "cause"),
    [
        ("CP", lambda m: m.plot(3), "components must be numbers from 0 to 0"),
        ("CP", lambda m: m.plot(kind="pie"), "kind"),
        ("CP", lambda m: m.plot(panels="colour"), "site"),
        ("CP", lambda m: m.plot_scores(), "has one component"),
        ("CP", lambda m: m.plot_fit(CUBE, "x"), "sample must be a label, of '100'"),
        ("CP", lambda m: m.plot_images(modes=(1, "site")), "two different modes"),
        ("TensorICA", lambda m: m.plot_sources(), "Pass them as X"),
        ("TensorICA", lambda m: m.plot_scores(TABLE, groups=[1, 2]), "each of the 40 samples"),
        ("TensorICA", lambda m: m.plot_images(), "Give the shape"),
        ("TensorICA", lambda m: m.plot_images(shape=(3, 2)), "has 4 entries"),
        ("TensorAR", lambda m: m.plot_forecast(entries=[(0, 0, 0)]), "along the 2 mode"),
        ("TensorBlockModel", lambda m: m.plot_matrix(CUBE[:9]), "the fit had the shape"),
    ],
)
def test_bad_choices_are_refused(name, draw, cause):
    with pytest.raises(InvariantError, match=cause):
        draw(fitted(name))


def test_an_unfitted_model_has_no_figure():
    for draw in models.CP().plot, models.CP().plot_images, models.TensorAR().plot_forecast:
        with pytest.raises(NotFittedError):
            draw()


def test_results_draw_in_given_axes():
    evidence = models.select_rank(models.CP(n_init=1, max_iter=30), VALUES[:12], [1, 2])
    figure, found, test = Figure(), ic.recover(VALUES), ic.detect(VALUES)
    axes = figure.subplots(1, 8)
    for result, own in (evidence, axes[:4]), (found, axes[4:7]), (test, axes[7]):
        assert result.plot(ax=own) is figure
    errors = evidence.to_frame()["relative_error"]
    np.testing.assert_array_equal(axes[0].lines[0].get_ydata(), errors)
    np.testing.assert_array_equal(axes[5].lines[-1].get_ydata(), found.vectors[1])
    assert axes[7].lines[-1].get_xdata()[0] == test.z_score
