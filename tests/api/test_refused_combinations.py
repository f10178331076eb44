"""The table of docs/combinations.md: what is refused, with the reason that is given."""

import pickle

import dask.dataframe as dd
import pytest
from combinations import cube, readings

import fastreg as fr

DATA = readings(0)
LINE, ONE, SEVERAL = "y_A ~ x", "y_A ~ x | unit", "y_A ~ x | unit + lot"


def ols(formula, **options):
    return fr.ols(formula, DATA, **options)


def forgetting():
    return fr.rolling(LINE, DATA, halflife=20).latest()


REFUSED = [
    (lambda: fr.rlm(ONE, DATA), "rlm cannot take fixed effects"),
    (lambda: fr.rolling(ONE, DATA, window=50), "windows take no fixed effects"),
    (lambda: fr.Accumulator(ONE, halflife=20), "forget take no fixed effects"),
    (lambda: fr.cross_validate(ONE, DATA), "cannot hold out fixed effects"),
    (lambda: ols(ONE).breakpoint(), "the effects span any break"),
    (lambda: ols(ONE).plot_line(), "fixed effects"),
    (lambda: ols(ONE).agreement(), "needs a line with an intercept"),
    (lambda: ols(ONE, cov_type="HC1").predict_interval(DATA), "intervals need classical errors"),
    (lambda: fr.Accumulator(SEVERAL), "takes one fixed effect"),
    (lambda: ols(SEVERAL, cov_type="HC3"), "leverage"),
    (lambda: ols(SEVERAL).augment(), "leverage"),
    (lambda: ols(SEVERAL).plot(), "leverage"),
    (lambda: ols(SEVERAL).predict_interval(DATA), "leverage"),
    (lambda: ols("y_A ~ C(p_{s})"), "a factor is shared by all"),
    (lambda: ols("y_A ~ x | p_{s}"), "shared by all fits"),
    (lambda: ols("y_{s} ~ p_{t}"), "one placeholder"),
    (lambda: fr.ols("y ~ x", cube(DATA), by="p"), "differs along 's'"),
    (lambda: fr.ols("y ~ x", cube(DATA), subset="s == 'A'"), "text is shared by all cells"),
    (lambda: fr.ols("y_A ~ ns(x, df=3)", dd.from_pandas(DATA, npartitions=2)), "quantiles"),
    (lambda: fr.Accumulator("y_A ~ poly(x, 2)"), "depends on all the rows"),
    (lambda: fr.rolling("y_A ~ scale(x)", DATA, window=50), "depends on all the rows"),
    (lambda: ols("y_A ~ x + offset(z)").agreement(), "needs a line"),
    (lambda: ols("y_A ~ x + offset(z)").plot_line(), "cannot show an offset"),
    (lambda: fr.anova(ols("y_A ~ offset(x)"), ols("y_A ~ x + z")), "different offsets"),
    (lambda: fr.anova(ols(LINE, cov_type="HC1"), ols("y_A ~ x + z")), "classical errors"),
    (lambda: fr.anova(ols(ONE), ols("y_A ~ x + C(unit)")), "the same one"),
    (lambda: fr.rlm(LINE, DATA, cov_type="HC1"), "own standard errors"),
    (lambda: fr.rlm(LINE, DATA).anova(), "sums of squares"),
    (lambda: fr.rlm(LINE, DATA).sums, "sums of squares"),
    (lambda: fr.rlm(LINE, DATA).best_subsets(), "sums of squares"),
    (lambda: fr.rlm(LINE, DATA).agreement(), "sums of squares"),
    (lambda: fr.rlm(LINE, DATA).diagnose(), "sums of squares"),
    (lambda: fr.rlm(LINE, DATA).breakpoint(), "sums of squares"),
    (lambda: fr.rolling(LINE, DATA, window=50, cov_type="cluster"), "no clustered errors"),
    (lambda: fr.rolling(LINE, DATA, window=50).breakpoint(), "overlap"),
    (lambda: fr.rolling(LINE, DATA, halflife=20, cov_type="HC1"), "all earlier rows"),
    (lambda: forgetting().resid, "does not keep its rows' weights"),
    (lambda: forgetting().diagnose(), "does not keep its rows' weights"),
    (lambda: ols(LINE, cov_type="HC1").breakpoint(), "classical or AR1"),
    (lambda: fr.Accumulator(LINE).update(DATA).fit().resid, "holds none of its rows"),
    (lambda: pickle.loads(pickle.dumps(ols(LINE))).diagnose(), "holds none of its rows"),
    (lambda: fr.cross_validate("y ~ x", cube(DATA)), "turn xarray data into a frame"),
]


@pytest.mark.parametrize(("call", "reason"), REFUSED, ids=[reason for _, reason in REFUSED])
def test_it_is_refused_with_its_reason(call, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        call()
