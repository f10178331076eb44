"""Best subsets, against fitting every subset."""

import itertools
import pickle

import numpy as np
import pytest
from routes import accumulated
from support import close, fleet

import fastreg as fr

STATISTICS = ["sse", "rsquared_adj", "aic", "bic"]


def statistics_of(fit):
    return [fit.sums.sse, fit.rsquared_adj, fit.aic, fit.bic]


def check(table, data, terms, template="y ~ 1 + {}", **options):
    """Each row is its formula's fit, and no subset of its size that has its margins fits better."""
    for row in table.itertuples():
        fit = fr.ols(row.formula, data, **options)
        close([getattr(row, name) for name in STATISTICS], statistics_of(fit), 1e-9, 1e-13)
        assert len(fit.anova()) == row.size + 1 + ("|" in template)
        rivals = [
            fr.ols(template.format(" + ".join(some)), data, **options).sums.sse
            for some in itertools.combinations(terms, row.size)
            if some and all(part in some for term in some for part in term.split(":"))
        ]
        close(row.sse, min(rivals, default=row.sse), 1e-9)


@pytest.mark.parametrize("is_tiny", [False, True])
def test_factors_margins_weights_and_gaps(data, is_tiny, request):
    data = data.assign(y=data.y + 3 * data.b * (data.g == "s2"), h=data.c % 2, z=data.z.mask(data.w > 2.8))
    data = data.rename(columns={"a": "raw a"})
    terms = ["`raw a`", "b", "g", "z", "poly(`raw a`, 2)", "b:g"]
    fit = fr.ols(f"y ~ {' + '.join(terms)}", data, by="h", weights="w")
    if is_tiny:
        request.getfixturevalue("tiny_thresholds")
    table = pickle.loads(pickle.dumps(fit)).best_subsets()
    assert list(table["size"]) == [*range(7)] * 2 and table.formula[0] == "y ~ 1"
    close(fit.best_subsets(max_terms=2).sse, table.sse[table["size"] <= 2], 0)
    if is_tiny:
        request.getfixturevalue("monkeypatch").undo()
    check(table[table.h == 1], data[data.h == 1].dropna(), terms, weights="w")


@pytest.mark.parametrize("template", ["y ~ 0 + {}", "y ~ {} | g + c"])
def test_models_without_an_intercept(data, template):
    terms = ["a", "b", "z", "w"]
    check(fr.ols(template.format(" + ".join(terms)), data).best_subsets(), data, terms, template)


def test_ill_conditioned_columns():
    random = np.random.default_rng(0)
    x = random.uniform(100, 103, 80)
    data = {f"p{power}": x**power for power in range(1, 6)} | {"y": np.sin(x) + 1e-6 * random.normal(size=80)}
    table = fr.ols("y ~ .", data).best_subsets()
    check(table, data, list(data)[:-1])


def test_aliased_terms_can_stand_in_for_each_other(data):
    wobble = 1 + 2.0**-52 * (data.y > data.y.median())
    data = data.assign(both=2 * data.a - data.b, stuck=12.5 * wobble)
    table = fr.ols("y ~ z + a + b + both + stuck", data).best_subsets()
    assert table.formula[1] == "y ~ both"
    check(table, data, ["z", "a", "b", "both", "stuck"])


def test_a_term_that_the_whole_model_aliases_can_count_in_a_subset():
    t = np.random.default_rng(0).uniform(0, 13, 200)
    data = {f"bump{place}": np.exp(-((t - place) ** 2) / 60).astype(np.float32) for place in range(9)}
    data["y"] = np.sin(t)
    whole = fr.ols("y ~ .", data)
    assert whole.status == fr.Status.ALIASED
    check(whole.best_subsets(), data, list(data)[:-1])


def test_broken_exact_and_short_fits():
    x = np.random.default_rng(0).normal(size=(9, 4))
    y = np.c_[x[:, 1] - x[:, 3], np.full(9, np.nan), np.r_[np.inf, x[1:, 0]], np.r_[1, 5, 2, [np.nan] * 6]]
    table = fr.ols(y, x).best_subsets().set_index(["response", "size"])
    assert table.formula[0, 2] == "y ~ x2 + x4" and not table.sse[0][2:].any()
    assert table.loc[[1, 2]].isna().all(axis=None)
    assert table.sse[3, 1] > 0 and not table.sse[3][2:].any()


def test_responses_windows_and_accumulators(data):
    names = [f"y{number}" for number in range(20)]
    data = data.assign(**{name: data.y + number / 3 * data.z for number, name in enumerate(names)})
    want = fr.ols("y17 ~ a + b + z", data[-100:]).best_subsets()
    batches = [
        fr.ols(f"{' + '.join(names)} ~ a + b + z", data[-100:]).best_subsets().query("response == 'y17'"),
        fr.rolling("y17 ~ a + b + z", data, window=100).best_subsets()[-4:],
        accumulated("y17 ~ a + b + z", data[-100:]).fit().best_subsets(),
    ]
    for got in batches:
        close(got[STATISTICS], want[STATISTICS], 1e-9, 1e-13)
        assert list(got.formula) == list(want.formula)
    assert not len(fr.ols("y ~ a", data, by="g")[[]].best_subsets())
    assert list(fr.ols("y ~ 1", data).best_subsets().formula) == ["y ~ 1"]


def test_many_terms_need_a_limit():
    x = np.random.default_rng(0).normal(size=(300, 60))
    fit = fr.ols(x[:, [4, 31, 59]].sum(axis=1) + x[::-1, 0], x)
    with pytest.raises(ValueError, match="max_terms=4"):
        fit.best_subsets()
    assert fit.best_subsets(3).formula[3] == "y ~ x5 + x32 + x60"


def test_refusals():
    data = fleet()
    with pytest.raises(ValueError, match="give the model an intercept"):
        fr.ols("y ~ 0 + g + C(c)", data).best_subsets()
    with pytest.raises(ValueError, match="whole number"):
        fr.ols("y ~ a", data).best_subsets(0)


@pytest.mark.parametrize("fits", [1, 600])
def test_bounds_cut_off_no_best_subset(fits):
    random = np.random.default_rng(fits)
    x = random.normal(size=(30, 9)) @ random.normal(size=(9, 9))
    y = x[:, [1, 6]] @ random.normal(size=(2, fits)) / 3 + random.normal(size=(30, fits))
    sse = fr.ols(y, x).best_subsets().sse.to_numpy().reshape(fits, 10)
    for size in range(1, 10):
        designs = (np.c_[np.ones(30), x[:, some]] for some in itertools.combinations(range(9), size))
        close(sse[:, size], np.min([np.linalg.lstsq(each, y)[1] for each in designs], axis=0), 1e-9)


def test_offsets_conditions_and_baselines_stay_in_the_formulas(data):
    data = data.rename(columns={"y": "my y", "b": "my b"})
    terms = ["I(w > 1 & c != 3)", "C(g, ref='s2')", "np.log(a)", "hour(t)"]
    template = "`my y` ~ {} + offset(-`my b`)"
    check(fr.ols(template.format(" + ".join(terms)), data).best_subsets(), data, terms, template)


def test_each_cell_has_its_own_columns_in_the_formulas(data):
    wide = data.assign(**{"x_p": data.a, "r_p": data.w, "x_q-2": data.w, "r_q-2": data.a}).dropna()
    fit = fr.ols("z + y ~ x_{s} + log(r_{s}) + b", wide)
    table = fit.best_subsets()
    assert list(table.formula[9::4]) == ["y ~ x_p", "y ~ log(`r_q-2`)"]
    close(table.sse, [fr.ols(formula, wide).sums.sse for formula in table.formula])
    assert list(fit["y", "q-2"].best_subsets().formula) == list(table.formula[12:])
