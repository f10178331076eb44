import json
import random
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close, same

import fastreg as fr

ANSWERS = json.loads((Path(__file__).parents[1] / "fixtures/r_answers.json").read_text())
I = np.arange(1, 61)  # noqa: E741
DATA = pd.DataFrame(
    {
        "y": np.sin(I) + I / 20,
        "a": np.cos(1.3 * I),
        "b": I % 7 + 1,
        "n": I % 3 * 5,
        "flag": I % 5 < 2,
        "f": np.array(["lo", "mid", "hi"])[I % 3],
        "g": np.array(["p", "q"])[I // 4 % 2],
    }
)


@pytest.mark.parametrize("formula", ANSWERS)
def test_agrees_with_r(formula):
    fit, want = fr.ols(formula, DATA), ANSWERS[formula]
    close(fit.params, want["params"], 1e-9, 1e-13)
    table = fit.anova().query("df > 0")
    close([table.df, table.sum_sq], [want["df"], want["sum_sq"]], 1e-9)
    close(fit.predict(DATA[::-1][:5]), fit.fittedvalues[::-1][:5], atol=1e-13)


def test_terms_are_named():
    assert fr.ols("y ~ a * g + poly(b, 2) + I(a^2)", DATA).terms == [
        "Intercept", "a", "g[T.q]", "poly(b, 2)[1]", "poly(b, 2)[2]", "I(a^2)", "a:g[T.q]",
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["PM2.5", "미세먼지", "µg", "class", "`CO(GT) ~ 1`", "`2 m`"])
def test_any_column_name(name):
    fit = fr.ols(f"y ~ I({name} * 2)", DATA.rename(columns={"a": name.strip("`")}))
    close(fit.params, fr.ols("y ~ a", DATA).params / [1, 2])


def test_dot_leaves_out_what_the_options_name():
    assert fr.ols("y ~ .", DATA[["y", "a", "b", "g"]], by="g", weights="b").terms == ["Intercept", "a"]
    assert fr.ols(". ~ a", DATA).responses == ["y", "b", "n"]


def test_thousands_of_responses():
    wide = {f"s{number}": DATA.y * number for number in range(3000)}
    fit = fr.ols(" + ".join(wide) + " ~ a", wide | {"a": DATA.a})
    close(fit.params[2999], 2999 * fr.ols("y ~ a", DATA).params)


def test_levels_follow_the_declared_order_and_the_rows_used():
    declared = DATA.assign(f=pd.Categorical(DATA.f, ["mid", "unused", "lo", "hi"]))
    assert fr.ols("y ~ f", declared).terms[1:] == ["f[T.lo]", "f[T.hi]"]
    assert fr.ols("y ~ f", declared.assign(y=DATA.y.mask(DATA.f == "mid"))).terms[1:] == ["f[T.hi]"]


def test_a_factor_with_one_level_is_aliased():
    assert fr.ols("y ~ a + f", DATA[DATA.f == "lo"]).status == fr.Status.ALIASED


def test_an_infinity_is_not_hidden_by_arithmetic():
    broken = DATA.assign(a=DATA.a.mask(I == 3, np.inf))
    assert [fr.ols(formula, broken).status for formula in ("y ~ a:f", "y ~ sin(a)")] == [
        fr.Status.NONFINITE
    ] * 2


def test_logs_of_negative_values_are_dropped_as_in_r():
    with pytest.warns(fr.FitWarning, match=f"{(DATA.a < 0).sum()} rows were dropped"):
        same(fr.ols("y ~ log(a)", DATA), fr.ols("y ~ log(a)", DATA[DATA.a > 0]))


def test_float32_years_can_be_cubed():
    years = {"y": DATA.y[:21], "x": np.arange(2000, 2021)}
    formula = "y ~ x + I(x^2) + I(x^3)"
    same(fr.ols(formula, years | {"x": years["x"].astype("f4")}), fr.ols(formula, years))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ a^2", r"I\(x\^2\)"),
        ("y ~ log(b)**2", r"I\(x\^2\)"),
        ("y ~ a / 2", r"I\("),
        ("y ~ 2 * a", r"I\("),
        ("y - a ~ b", r"I\(a - b\)"),
        ("y ~ open(a)", "cannot call 'open'"),
        ("y ~ I(a.real)", "unknown column"),
        ("y ~ I(a[0])", "do not support"),
        ("y ~ flog", "did you mean 'flag'"),
        ("y ~ (a", "brackets"),
        ("y ~ a +", "no term after"),
        ("y ~ 0", "no terms"),
        ("y", "response ~ predictors"),
        ("f ~ a", "holds text"),
        ("y ~ poly(a, 0)", "degree"),
        ("y ~ " + "(" * 60 + "a" + ")" * 60, "50 deep"),
        ("y ~ " + "*".join(f"v{number}" for number in range(40)), "limit is 2,000"),
    ],
)
def test_mistakes_are_named(formula, words):
    with pytest.raises((ValueError, TypeError), match=words):
        fr.ols(formula, DATA)


def test_many_levels_point_to_by():
    with pytest.raises(ValueError, match="by='id'"):
        fr.ols("y ~ id", {"y": np.arange(3000.0), "id": [f"s{number}" for number in range(3000)]})


def test_a_stray_word_does_not_make_a_factor():
    with pytest.raises(ValueError, match="'ERR'"):
        fr.ols("y ~ a", DATA.assign(a=DATA.a.astype(str).mask(I == 9, "ERR")))


def test_any_text_is_fitted_or_refused_clearly():
    pieces = [
        *"abfy+-*:^/(),.~`=012 ",
        "I(",
        "log(",
        "poly(",
        "C(",
        "scale(",
        "pi",
        "**",
        "raw=T",
        "1e9",
        "a + ",
        ")",
    ]
    generator, fitted = random.Random(0), 0
    for _ in range(6000):
        try:
            fit = fr.ols("y ~ " + "".join(generator.choices(pieces, k=generator.randint(1, 7))), DATA)
        except (ValueError, TypeError) as error:
            assert traceback.extract_tb(error.__traceback__)[-1].line.startswith("raise"), error
        else:
            fitted += fit.nobs >= 0
    assert fitted > 100


@pytest.mark.parametrize(
    "formula", ["y ~ center(a)", "y ~ poly(a, 4) + scale(b)", "scale(y) ~ I(center(a)^2)"]
)
def test_each_group_is_centred_on_its_own_rows(formula):
    spiked = DATA.assign(a=DATA.a.mask(I == 4, 9.97e36))
    fit, own = fr.ols(formula, spiked, by="g"), DATA[DATA.g == "p"]
    alone = fr.ols(formula, own)
    close(fit.params[0], alone.params, atol=1e-14)
    close([fit.predict(own), fit["p"].predict(own)], [alone.fittedvalues] * 2, atol=1e-13)
    with pytest.raises(ValueError, match="outside a window"):
        fr.rolling(formula, DATA, window=9)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ scale(c) + scale(fa)",
        "y ~ a + center(pa)",
        "y ~ a + I((pa - 101325) / 100)",
        "y ~ c + I(fa / 10)",
        "y ~ I(c * b) + I((fa - 32) * b)",
        "y ~ a + sin(pi * i)",
        "y ~ sin(i * pi / 6) + sin(i * pi * 13 / 6)",
    ],
)
def test_computed_columns_keep_their_sources_rounding(formula):
    celsius = (20 + 5 * DATA.a).astype("f4")
    fit = fr.ols(
        formula, DATA.assign(c=celsius, fa=celsius * np.float32(1.8) + 32, pa=DATA.a + 101325, i=I + 9000)
    )
    assert np.isnan(fit.params).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("formula", "unit"), [("y ~ center(t)", "ns"), ("y ~ I(t - 19723)", "ns"), ("y ~ g + g:t", "ms")]
)
def test_timestamps_keep_their_digits_in_terms(formula, unit):
    per_day = np.timedelta64(1, "D") / np.timedelta64(1, unit)
    fit = fr.ols(formula, DATA.assign(t=np.datetime64("2024-01-01") + I.astype(f"m8[{unit}]")))
    close(fit.params[-1], fr.ols(formula.replace("19723", "0"), DATA.assign(t=I)).params[-1] * per_day, 1e-6)


def test_a_mean_predicts_every_row():
    close(fr.ols("y ~ 1", DATA).predict({"a": I}), np.full(60, DATA.y.mean()))


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 1)", "a:center(x)", "I(x - 0.3)"])
@pytest.mark.parametrize("x", [np.full(60, 0.3), np.where(I % 3, 0.3, 0.1 + 0.2)])
def test_a_transform_does_not_revive_a_stuck_column(term, x):
    fit = fr.ols(f"y ~ {term}", DATA.assign(x=x), by="g")
    assert (fit.status == fr.Status.ALIASED).all()
    assert np.isnan(fit.predict({"x": [0.3, 9], "a": 1, "g": "p"})).tolist() == [False, True]


def test_rows_of_no_weight_do_not_move_the_centre():
    spiked = DATA.assign(a=DATA.a.mask(I == 1, 9.97e36), w=I - 1)
    same(*(fr.ols("y ~ poly(a, 2)", each, weights="w") for each in (spiked, spiked[1:])))


def test_a_row_or_a_lone_column_can_be_predicted():
    line = fr.ols("y ~ log(b)", DATA)
    close([line.predict(DATA.iloc[3]), line.predict(DATA.b.to_numpy()[3:4])], [line.fittedvalues[3:4]] * 2)
