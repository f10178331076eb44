"""What the figures show. Each is also drawn, since layout and fonts fail only then."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg.results.plots import canvas

pytest.importorskip("matplotlib").use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitWarning")


@pytest.fixture(autouse=True)
def _draw_and_close():
    yield
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):
            for number in pyplot.get_fignums():
                pyplot.figure(number).draw_without_rendering()
    finally:
        pyplot.close("all")


def simulated(rows=120, groups=3):
    rng = np.random.default_rng(0)
    x, group = rng.uniform(1, 9, rows), np.arange(rows) % groups
    time = pd.date_range("2024-01-01", periods=rows, freq="h")
    y = 2 + (1 + group / groups) * x + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": y, "g": group, "time": time})


def points(axes):
    return np.asarray(axes.collections[-1].get_offsets())


def tick_labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_panels_show_the_columns_of_augment_and_number_input_rows():
    data = simulated()
    data.loc[3, "x"], data.loc[50, "y"] = np.nan, 90
    fit = fr.ols("y ~ x", data)
    rows, (first, second, third, fourth) = fit.augment().dropna(), fit.plot().axes
    assert_allclose(points(first), rows[["fitted", "resid"]])
    assert_allclose(points(second)[:, 1], np.sort(rows.std_resid))
    assert_allclose(points(third)[:, 1], np.sqrt(rows.std_resid.abs()))
    assert_allclose(points(fourth), rows[["leverage", "std_resid"]])
    assert all("50" in [text.get_text() for text in axes.texts] for axes in (first, third, fourth))


def test_many_rows_become_a_density_that_keeps_outliers_and_a_trend_in_the_tail():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=200_000)
    y = x + rng.normal(size=len(x))
    y[777] = 40
    fit = fr.ols(y, x)
    axes = fit.plot().axes[0]
    assert len(points(axes)) < 5000
    assert points(axes)[:, 1].max() == pytest.approx(fit.resid[777])
    assert axes.collections[0].get_array().sum() + len(points(axes)) == pytest.approx(len(x), abs=4)
    assert axes.lines[0].get_xdata().max() > np.quantile(fit.fittedvalues, 0.999)


@pytest.mark.parametrize("right", ["x", "x + I(x^2)", "poly(x, 3)", "poly(x, 2, raw=TRUE)"])
def test_line_and_band_are_the_predictions(right):
    data = simulated()
    fit = fr.ols(f"y ~ {right}", data)
    axes = fit.plot_line(alpha=0.1).axes[0]
    expected = fit.predict_interval({"x": axes.lines[0].get_xdata()}, "prediction", 0.1)
    assert_allclose([line.get_ydata() for line in axes.lines], [expected.fit, expected.lower, expected.upper])
    assert_allclose(axes.collections[0].get_offsets(), data[["x", "y"]])


@pytest.mark.parametrize("right", ["time", "poly(time, 2)"])
def test_line_over_timestamps_has_a_date_axis(right):
    from matplotlib.dates import date2num

    data = simulated()
    fit = fr.ols(f"y ~ {right}", data, time_unit="h")
    line = fit.plot_line().axes[0].lines[0].get_xydata()[[0, -1]]
    assert_allclose(line[:, 0], date2num(data.time)[[0, -1]], atol=1e-6, rtol=0)
    assert_allclose(line[:, 1], fit.fittedvalues[[0, -1]])


def test_few_groups_are_labelled_with_their_flags():
    data = simulated()
    data.loc[data.g == 1, "y"], data.loc[data.g == 2, "y"] = np.nan, 5.0
    fit = fr.ols("y ~ time", data, by="g")
    axes = fit.plot_coef().axes[0]
    assert tick_labels(axes) == ["0", "1 (EMPTY)", "2 (CONSTANT_Y)"]
    assert axes.get_xlabel() == "time (per day), with 95% intervals"
    assert_allclose(axes.lines[0].get_xdata(), fit.params[:, 1])
    assert_allclose(axes.collections[0].get_segments()[0][:, 0], fit.conf_int()[0, 1])


def test_one_fit_shows_each_term():
    axes = fr.ols("y ~ x + I(2 * x)", simulated()).plot_coef().axes[0]
    assert tick_labels(axes) == ["Intercept", "x", "I(2 * x) (no estimate)"]


@pytest.mark.parametrize("groups", [100, 10_000])
def test_many_groups_are_ranked_with_the_extremes_named(groups):
    fit = fr.ols("y ~ x", simulated(10 * groups, groups), by="g")
    axes, slopes = fit.plot_coef().axes[0], fit.params[:, 1]
    drawn = axes.lines[0].get_ydata()
    assert len(drawn) <= 3000 and (drawn[0], drawn[-1]) == (slopes.min(), slopes.max())
    assert [int(text.get_text().split()[1]) for text in axes.texts] == [slopes.argmin(), slopes.argmax()]


def test_rolling_has_a_line_a_group_and_is_not_flattened_by_its_first_windows():
    data = simulated(600)
    data.loc[3, "x"] = data.x[0] + 1e-4
    fit = fr.rolling("y ~ x", data, window="4D", on="time", by="g")
    figure = fit.plot_coef()
    assert [text.get_text().strip() for text in figure.legends[0].texts] == ["0", "1", "2"]
    assert np.abs(figure.axes[0].get_ylim()).max() < 5 < abs(fit.params[3, 1])
    assert_allclose(fit.plot_coef(group=1).axes[0].lines[0].get_ydata(), fit.params[data.g == 1, 1])


def test_two_response_axes_make_a_map():
    cube = np.random.default_rng(0).normal(size=(20, 4, 5))
    cube[:, 1, 2] = np.nan
    fit = fr.ols(cube, np.arange(20), axis=0)
    assert_allclose(fit.plot_coef().axes[0].collections[0].get_array().filled(np.nan), fit.params[..., 1])


def test_pairs_has_points_histograms_and_correlations():
    data = simulated()
    histogram, text, cloud, _ = fr.pairs(data, ["x", "y"]).axes
    assert histogram.patches[0].get_data().values.sum() == len(data)
    assert text.texts[0].get_text() == f"r = {data.x.corr(data.y):.2f}"
    assert_allclose(points(cloud), data[["x", "y"]])


def test_names_are_not_read_as_mathematics():
    fr.ols("y ~ `$\\frac$`", simulated().rename(columns={"x": "$\\frac$"})).plot_line()


def test_korean_names_get_a_font():
    if not canvas._wide_fonts():
        pytest.skip("no font for Korean is installed")
    data = simulated().assign(측정소=lambda frame: frame.g.map({0: "강남구", 1: "종로구", 2: "중구"}))
    axes = fr.ols("y ~ 먼지", data.rename(columns={"x": "먼지"}), by="측정소").plot_coef().axes[0]
    assert tick_labels(axes) == ["강남구", "종로구", "중구"]  # drawing warns of any missing glyph


def test_degenerate_fits_can_be_drawn():
    x = np.arange(12.0)
    assert len(fr.ols(2 * x, x).plot().axes) == 4
    assert fr.ols(x, np.ones(12)).plot_line().axes[0].get_xlabel() == "x"
    assert "100 more have none" in fr.ols(np.full((12, 100), np.nan), x).plot_coef().axes[0].get_xlabel()


@pytest.mark.parametrize(
    ("formula", "by", "method", "message"),
    [
        ("y ~ x", "g", "plot", "select one"),
        ("y ~ x + time", None, "plot_line", "'x', 'time'"),
        ("y ~ x + time", "g", "plot_coef", "name the term"),
        ("log(-x) ~ x", None, "plot", "no residuals"),
    ],
)
def test_refusals(formula, by, method, message):
    with pytest.raises(ValueError, match=message):
        getattr(fr.ols(formula, simulated(), by=by), method)()
    assert not pyplot.get_fignums()
