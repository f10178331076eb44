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


@pytest.mark.parametrize(
    "right", ["x", "x + I(x^2)", "poly(x, 3)", "poly(x, 2, raw=TRUE)", "sin(x) + cos(x)", "ns(x, df=3)"]
)
def test_line_and_band_are_the_predictions(right):
    data = simulated()
    fit = fr.ols(f"y ~ {right}", data)
    axes = fit.plot_line(alpha=0.1).axes[0]
    expected = fit.predict_interval({"x": axes.lines[0].get_xdata()}, "prediction", 0.1)
    assert_allclose([line.get_ydata() for line in axes.lines], [expected.fit, expected.lower, expected.upper])
    assert_allclose(axes.collections[0].get_offsets(), data[["x", "y"]])


@pytest.mark.parametrize(
    "right", ["time", "poly(time, 2)", "sin(2 * pi * time / 24) + cos(2 * pi * time / 24)"]
)
def test_line_over_timestamps_has_a_date_axis(right):
    from matplotlib.dates import date2num

    data = simulated()
    fit = fr.ols(f"y ~ {right}", data, time_unit="h")
    line = fit.plot_line().axes[0].lines[0].get_xydata()[[0, -1]]
    assert_allclose(line[:, 0], date2num(data.time)[[0, -1]], atol=1e-6, rtol=0)
    assert_allclose(line[:, 1], fit.fittedvalues[[0, -1]])


def test_harmonics_of_a_calendar_part_are_drawn_along_it():
    data = simulated()
    fit = fr.ols("y ~ sin(2 * pi * hour(time) / 24) + cos(2 * pi * hour(time) / 24)", data)
    axes = fit.plot_line().axes[0]
    assert_allclose(axes.collections[0].get_offsets(), np.column_stack([data.time.dt.hour, data.y]))
    assert_allclose(axes.lines[0].get_ydata()[[0, -1]], fit.fittedvalues[[0, 23]])


def test_rows_that_a_term_drops_are_not_drawn():
    data = simulated()
    axes = fr.ols("y ~ x + log(x - 3)", data).plot_line().axes[0]
    assert_allclose(axes.collections[0].get_offsets(), data[data.x > 3][["x", "y"]])


def test_equation_and_identity():
    data = {"x": np.arange(4.0), "y": np.array([1, -1, -4, -5.0])}
    axes = fr.ols("y ~ x", data).plot_line(identity=True).axes[0]
    assert axes.texts[0].get_text() == "y = 0.9 - 2.1 x\nR² = 0.969, n = 4"
    across, up = axes.lines[-1].get_xy1()
    assert (axes.lines[-1].get_slope(), across) == (1, up)
    assert not fr.ols("y ~ x", data).plot_line(equation=False).axes[0].texts
    trend = fr.ols("y ~ time", simulated())
    assert trend.plot_line().axes[0].texts[0].get_text().startswith(f"slope = {trend.params[1]:.4g} per day")
    with pytest.raises(ValueError, match="is a time"):
        trend.plot_line(identity=True)


@pytest.mark.parametrize("right", ["x", "poly(x, 2)"])
def test_each_group_has_a_panel(right):
    data = simulated(200, 5)
    data.loc[data.g == 0, "y"] = np.nan
    panels = fr.ols(f"y ~ {right}", data, by="g").plot_line().axes
    assert [axes.get_title() for axes in panels] == ["0 (EMPTY)", "1", "2", "3", "4"]
    for group, axes in enumerate(panels[1:], 1):
        own = data[data.g == group]
        across, up = axes.lines[0].get_data()
        assert_allclose(axes.collections[0].get_offsets(), own[["x", "y"]])
        assert_allclose(up, np.polyval(np.polyfit(own.x, own.y, 1 if right == "x" else 2), across))
    with pytest.raises(ValueError, match="select some"):
        fr.ols("y ~ x", simulated(210, 21), by="g").plot_line()


def test_panels_of_several_files(tmp_path):
    data = simulated().rename(columns={"x": "a_predictor_with_a_name_too_long_for_a_panel"})
    for number in range(2):
        data[60 * number :][:60].to_csv(tmp_path / f"{number}.csv", index=False)
    fit = fr.ols(f"y ~ {data.columns[0]}", tmp_path, by="g")
    for group, axes in enumerate(fit.plot_line().axes):
        assert_allclose(axes.collections[0].get_offsets(), data[data.g == group].iloc[:, :2])
        assert axes.texts[0].get_text().startswith("y = {:.4g} + {:.4g} x\n".format(*fit.params[group]))


def test_each_sensor_of_a_wide_frame_has_a_panel():
    wide = simulated().assign(pm_a=lambda frame: frame.x, pm_b=lambda frame: frame.x**2)
    for axes, name in zip(fr.ols("y ~ pm_{s}", wide).plot_line().axes, ["pm_a", "pm_b"], strict=True):
        assert axes.get_xlabel() == name and name in axes.texts[0].get_text()
        assert_allclose(axes.collections[0].get_offsets(), wide[[name, "y"]])
    assert [axes.get_ylabel() for axes in fr.ols("log(pm_{s}) ~ y", wide).plot_line().axes] == [
        "log(pm_a)",
        "log(pm_b)",
    ]


@pytest.mark.parametrize(
    ("draw", "count"),
    [
        (lambda data, ax: fr.ols("y ~ x", data).plot(ax=ax), 4),
        (lambda data, ax: fr.ols("y ~ x", data).plot_line(ax=ax[0]), 1),
        (lambda data, ax: fr.ols("y ~ x", data, by="g").plot_line(ax=list(ax)), 3),
        (lambda data, ax: fr.ols("y ~ x", data).plot_break(ax=ax), 1),
        (lambda data, ax: fr.ols("y ~ x", data).plot_break(ax=ax), 2),
        (lambda data, ax: fr.ols("y ~ x", data, by="g").plot_coef(ax=ax), 1),
        (lambda data, ax: fr.rolling("y ~ x", data, window=9, by="g").plot_coef(ax=ax), 1),
        (lambda data, ax: fr.pairs(data, ["x", "y"], ax=ax.reshape(2, 2)), 4),
    ],
)
def test_given_axes_are_drawn_in_and_nothing_else(draw, count):
    figure, panels = pyplot.subplots(count + 1)
    assert draw(simulated(), panels[1:]) is figure
    assert all(axes.has_data() or axes.texts for axes in panels[1:])
    assert not (panels[0].has_data() or figure.legends or figure.texts)
    assert pyplot.get_fignums() == [figure.number]


def test_wrong_axes_are_refused():
    fit = fr.ols("y ~ x", simulated())
    figure, axes = pyplot.subplots()
    with pytest.raises(ValueError, match="needs 4 axes, and ax has 1"):
        fit.plot(ax=axes)
    with pytest.raises(TypeError, match="matplotlib axes"):
        fit.plot_line(ax=figure)


@pytest.mark.parametrize(
    ("backend", "stays"), [("module://matplotlib_inline.backend_inline", 0), ("qtagg", 1)]
)
def test_a_figure_that_a_notebook_has_shown_is_not_left_to_be_shown_again(monkeypatch, backend, stays):
    figure = fr.ols("y ~ x", simulated()).plot_line()
    monkeypatch.setattr(pyplot, "get_backend", lambda: backend)
    assert len(pyplot.get_fignums()) == 1
    figure._repr_mimebundle_(include=None, exclude=None)
    assert len(pyplot.get_fignums()) == stays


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
    assert [text.get_text() for text in fit.plot_coef(group=[2, 0]).legends[0].texts] == [" 2", " 0"]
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
    data = simulated().assign(g=lambda frame: frame.g.map({0: "$\\frac$", 1: "_b", 2: "$"}))
    figure = fr.ols("y ~ `$\\frac$`", data.rename(columns={"x": "$\\frac$"}), by="g").plot_line()
    assert [axes.get_title() for axes in figure.axes] == [r"\$", r"\$\frac\$", "_b"]
    assert r"\$\frac\$" in figure.axes[0].texts[0].get_text()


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


def test_coefficients_of_an_array_of_groups_and_of_nothing(data):
    windows = fr.rolling("y ~ a", data, by="g", window=30)
    (legend,) = windows.plot_coef(group=windows.groups[:2]).legends
    assert [text.get_text().strip() for text in legend.get_texts()] == ["s0", "s1"]
    for fit in (windows[:0], fr.ols("y ~ 1 | g", data)):
        with pytest.raises(ValueError, match="no coefficient to plot"):
            fit.plot_coef()
