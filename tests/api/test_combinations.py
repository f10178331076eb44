"""A seeded sample of model forms, sources, batches and errors, against single fits of plain frames."""

import pickle
import random
import re
import traceback
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from combinations import (
    BY_NEW_ROW,
    BY_OWN_ROW,
    BY_TERM,
    CELLS,
    MEMBERS,
    NEED_THE_ROWS,
    SOURCES,
    TROUBLES,
    pieces,
    readings,
)
from numpy.testing import assert_allclose

import fastreg as fr

FIXED = [
    "1", "x", "0 + x + z", "x * site", "C(k) + x", "x:C(lot) + z", "site / x", "x + I(x > 5)", "time + x",
    "x + p_{s}", "p_{s} * site", "log(abs(p_{s})) + I(p_{s} > 5)", "x + offset(p_{s})", "0 + x + offset(z)",
    "ns(x, knots=c(3, 6), Boundary.knots=c(1, 9))",
]  # fmt: skip
LEARNED = ["poly(p_{s}, 2) + z", "scale(x) + center(p_{s})", "bs(x, knots=5)"]
ONE_EFFECT = ["x + z | unit", "p_{s} + offset(x) | unit", "x * site | unit:lot", "x | weekday(time)"]
SEVERAL_EFFECTS = ["x + p_{s} | unit + site", "x + lot + offset(z) | lot + unit + site"]
LEFT_SIDES = ["y_A", "y_A + y_B", "y_{s}", "log(abs(y_{s}))"]
ERRORS = [
    {"cov_type": "HC1"},
    {"cov_type": "cluster", "cluster": "unit"},
    {"cov_type": "cluster", "cluster": ["k", "lot"]},
    {},
    {"cov_type": "HC3"},
    {"cov_type": "HAC", "maxlags": 2, "on": "time"},
    {"cov_type": "AR1", "on": "time"},
]
AGES = [{"halflife": "3D", "on": "time"}]
WINDOWS = [{"window": 45}, {"window": 60, "cov_type": "HC3"}]
# Each way to fit, with the right sides and the options that it takes in turn.
WAYS = [
    ("ols", SEVERAL_EFFECTS * 2, ERRORS[:4]),
    ("ols", FIXED + LEARNED + ONE_EFFECT, ERRORS),
    ("Accumulator", FIXED[9:] + ONE_EFFECT, [{}]),
    ("Accumulator", FIXED[10:13], AGES),
    ("rolling", FIXED[7:11], AGES),
    ("rolling", FIXED[9:14], WINDOWS),
    ("rlm", FIXED[9:13] + LEARNED[:1], [{"method": "MM"}, {"method": "huber"}]),
]


class Case(NamedTuple):
    seed: int
    way: str
    formula: str
    options: dict
    source: str
    afterwards: str
    troubles: list

    def spelled(self, suffix):
        """The formula and options, with this in place of the placeholder."""
        options = {
            name: value.replace("_{s}", suffix) if isinstance(value, str) else value
            for name, value in self.options.items()
        }
        return self.formula.replace("_{s}", suffix), options


@pytest.fixture(autouse=True)
def _dask_without_threads():
    """They cost more than they save on so few rows."""
    with dask.config.set(scheduler="sync"):
        yield


def sample():
    listed = [
        (way, right, extras[place % len(extras)])
        for way, rights, extras in WAYS
        for place, right in enumerate(rights)
    ]
    for seed, (way, right, extras) in enumerate(listed):
        draw = random.Random(seed)
        options = {
            "by": draw.choice([None, "g", "g"]),
            "weights": draw.choice([None, "w", "w" if right in LEARNED else "v_{s}"]),
            "subset": draw.choice([None, "flag == 0", "p_{s} < 8"]),
            "na_values": draw.choice([None, [-999]]),
        }
        troubles = [each for each in TROUBLES if draw.random() < (0.7 if each == "gaps" else 0.25)]
        formula = f"{draw.choice(LEFT_SIDES)} ~ {right}"
        afterwards = draw.choice(["", "", "saved", "pickled", "selected"])
        source = list(SOURCES)[seed % len(SOURCES)]
        yield Case(seed, way, formula, options | extras, source, afterwards, troubles)


def fit_batch(case, data, folder):
    is_cube = "cube" in case.source
    formula, options = case.spelled("" if is_cube else "_{s}")
    options |= {"axis": "row"} if is_cube else {}
    convert = SOURCES[case.source]
    if case.way != "Accumulator":
        fit = getattr(fr, case.way)(formula, convert(data, folder), **options)
        return fit.latest() if case.way == "rolling" else fit
    levels = {"site": ["park", "port", "road"]} if "* site" in formula else None
    first, second = (fr.Accumulator(formula, levels=levels, **options) for _ in range(2))
    parts = [convert(piece, folder) for piece in pieces(data)]
    first = pickle.loads(pickle.dumps(first.update(parts[2]))).update(parts[1])
    return (first + second.update(parts[3]).update(parts[0])).fit()


def fit_alone(case, formula, rows, options):
    """None where there are too few rows for a call of their own."""
    if "maxlags" in options and len(rows) < 10:
        return None
    if "halflife" in options:
        return fr.rolling(formula, rows, **options).latest()
    if window := options.pop("window", None):
        return fr.ols(formula, rows[-window:], **options) if len(rows) >= window else None
    return (fr.rlm if case.way == "rlm" else fr.ols)(formula, rows, **options)


def outcome(member, fit, new):
    """An array, or else the message of a refusal, which must be one of the library's own."""
    try:
        return np.asarray(member(fit, new), float)
    except (ValueError, TypeError) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if not (place.filename.startswith(fr.__path__[0]) and place.line.startswith("raise")):
            raise
        return str(error)


def lacks_levels(single, batch):
    """A batch keeps its factors' baselines, where a fit on its own would take others."""
    own, shared = (re.findall(r"\[T\.\w+\]", " ".join(fit.terms)) for fit in (single, batch))
    is_aliased = np.isnan(single.params[["[T." in term for term in single.terms]]).any()
    return own != shared or len(single.terms) != len(batch.terms) or is_aliased


def rows_of(data, group):
    if group is ...:
        return np.ones(len(data), bool)
    return (data.g.isna() if group is None else data.g == group).to_numpy()


@pytest.mark.parametrize(
    "case", list(sample()), ids=lambda case: f"{case.seed} {case.way} {case.source} {case.formula}"
)
def test_each_fit_of_a_batch_is_the_single_fit(case, tmp_path):
    data = readings(case.seed, case.troubles)
    new = readings(case.seed + 1, {"gaps", "missing keys", "huge"}.intersection(case.troubles), 40)
    batch = fit_batch(case, data, tmp_path)
    groups = [...] if batch.groups is None else list(batch.groups)
    kept = np.ones(len(data), bool)
    if case.afterwards == "saved":
        batch.save(tmp_path / "model")
        batch = fr.load(tmp_path / "model")
    elif case.afterwards == "pickled":
        batch = pickle.loads(pickle.dumps(batch))
    elif case.afterwards == "selected" and batch.groups is not None:
        groups = ["c", "a"]
        batch, kept = batch[groups], data.g.isin(groups).to_numpy()
    has_rows = case.way != "Accumulator" and case.afterwards not in ("saved", "pickled")
    members = {
        name: each for name, each in MEMBERS.items() if case.way != "rolling" or name not in BY_OWN_ROW
    }
    new_rows = SOURCES[case.source](new, tmp_path)
    found = {name: outcome(member, batch, new_rows) for name, member in members.items()}
    assert case.formula.split(" ~")[0].replace("_{s}", "") in str(batch.summary()).replace("_{s}", "")

    lefts = case.formula.split(" ~ ")[0].split(" + ")
    responses = [(left, cell) for left in lefts for cell in (CELLS if "{s}" in str(case) else CELLS[:1])]
    compared = 0
    for place, group in enumerate(groups):
        response = (case.seed + place) % len(responses)
        left, cell = responses[response]
        formula, options = case._replace(formula=f"{left} ~{case.formula.split('~')[1]}").spelled(f"_{cell}")
        own, own_new = rows_of(data, group), rows_of(new, group)
        single = fit_alone(case, formula, data[own].reset_index(drop=True), options | {"by": None})
        for name, values in found.items() if single is not None else ():
            if name in BY_TERM and lacks_levels(single, batch):
                continue
            expected = outcome(members[name], single, new[own_new])
            if isinstance(values, str):
                lacks_rows = name in NEED_THE_ROWS and not has_rows and "none of its rows" in values
                assert lacks_rows or isinstance(expected, str), (name, values)
                continue
            if name in BY_OWN_ROW or name in BY_NEW_ROW:
                rows = own[kept] if name in BY_OWN_ROW else own_new
                values = values.reshape(len(rows), len(responses), -1)[rows, response]
            else:
                values = values.reshape(len(groups), len(responses), -1)[place, response]
            if isinstance(expected, str):  # too little of this group is left to have the member
                assert single.status and np.isnan(values[-1]), (name, expected)
                continue
            assert_allclose(
                values.ravel(), expected.ravel(), 1e-6, 1e-7, err_msg=f"{name} of {group}, {cell}"
            )
            compared += 1
    assert compared >= 15


EXPLICIT = {
    "C(k) * x + p_A:site": "C(k) * x + p_A:site",
    "x + offset(p_A)": "x",
    "z + bs(x, knots=5)": "z + x + I(x**2) + I(x**3) + I(np.maximum(x - 5, 0) ** 3)",
    "z + poly(x, 2) * site": "z + (x + I(x**2)) * site",
    "z + offset(p_A) | unit": "z + C(unit)",
    "z + x * site | unit:lot": "z + x * site + C(unit):C(lot)",
    "z + offset(p_A) | unit + lot + site": "z + C(unit) + C(lot) + site",
}


@pytest.mark.parametrize("errors", [{}, ERRORS[0], {"cov_type": "cluster", "cluster": "k"}], ids=str)
@pytest.mark.parametrize("right", EXPLICIT)
def test_single_fits_are_those_of_explicit_columns(right, errors):
    data = readings(len(right), ["gaps", "missing keys"], 600)
    fit = fr.ols(f"y_A ~ {right}", data, weights="w", subset="flag == 0", **errors)

    used = data.dropna(subset=[name for name in data if re.search(rf"\b{name}\b", f"y_A {right}")])
    used = used[(used.flag == 0) & (used.w > 0)]
    offset = used.p_A if "offset" in right else 0
    model = smf.wls(f"rest ~ {EXPLICIT[right]}", used.assign(rest=used.y_A - offset), weights=used.w)
    clusters = {"groups": used.k} if "cluster" in errors else None
    expected = model.fit(cov_type=errors.get("cov_type", "nonrobust"), cov_kwds=clusters)

    assert (fit.nobs, fit.n_dropped, fit.df_resid) == (len(used), len(data) - len(used), expected.df_resid)
    assert_allclose([fit.sigma**2, fit.rsquared, fit.llf], [expected.scale, expected.rsquared, expected.llf])
    assert_allclose(fit.fittedvalues, (expected.fittedvalues + offset).reindex(data.index))
    assert_allclose(fit.predict(used), expected.fittedvalues + offset)
    term = "z" if "z" in fit.terms else "x"
    place = fit.terms.index(term)
    assert_allclose([fit.params[place], fit.bse[place]], [expected.params[term], expected.bse[term]], 1e-6)


@pytest.mark.parametrize("source", ["polars", "csv"])
@pytest.mark.parametrize("right", ["x * site", "p_{s} + offset(z)", "poly(p_{s}, 2)"])
def test_cross_validation_is_a_loop_of_single_fits(right, source, tmp_path):
    data = readings(3, ["gaps", "missing keys"])
    options = {"folds": "lot", "by": "g", "weights": "v_{s}", "subset": "flag == 0"}
    table = fr.cross_validate(f"y_{{s}} ~ {right}", SOURCES[source](data, tmp_path), **options)

    rows = data[(data.g == "b") & (data.flag == 0)]
    formula = f"y_C ~ {right}".replace("{s}", "C")
    errors = pd.concat(
        fr.ols(formula, rows[rows.lot != lot], weights="v_C").predict(held) - held.y_C
        for lot, held in rows.groupby("lot")
    )
    weights = rows.v_C.where(errors.notna())
    expected = [weights.count(), np.sqrt((weights * errors**2).sum() / weights.sum())]
    assert_allclose([np.asarray(table[name])[5] for name in ("nobs", "rmse")], expected)
