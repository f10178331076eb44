"""A fit as text: R's summary for one fit, and an overview for a batch."""

import numpy as np

from fastreg.inputs.terms import FormulaRecipe
from fastreg.inputs.units import UNIT_NAMES
from fastreg.results import formatting, residual_sums, rowwise
from fastreg.results.core import Core
from fastreg.results.formatting import Text, grid, number, numbers, printable
from fastreg.results.status import WORDS, count_flags

_OVERALL = ("rsquared", "rsquared_adj", "fvalue")
_MOST_LISTED = 8
_MOST_TERMS = 12
_MOST_RESIDUALS = 20_000_000  # their quantiles need them all in memory


def formula_of(core: Core) -> str:
    recipe, batch = core.recipe, core.batch
    if isinstance(recipe, FormulaRecipe):
        right = recipe.right_side
    else:
        right = " + ".join(recipe.predictors if recipe.intercept else ["0", *recipe.predictors]) or "1"
    named = (
        len(batch.axes) == 1 and batch.axes[0].name == "response" and batch.axes[0].labels.dtype.kind == "U"
    )
    left = " + ".join(batch.axes[0].labels[:20]) if named else batch.response
    return f"{printable(left)} ~ {printable(right, 200)}"


def title_of(core: Core) -> str:
    return ", ".join([formula_of(core), *map(printable, core.batch.chosen)])


def _heading(core: Core) -> list[str]:
    recipe, batch = core.recipe, core.batch
    details = {
        "Formula": formula_of(core),
        "For": printable(", ".join(batch.chosen), 200),
        "By": printable(", ".join(batch.key_names)),
        "Window": batch.windows.description if batch.windows else "",
        "Weights": printable(recipe.weights or ""),
        "Errors": ", ".join(filter(None, (core.robust.kind, printable(core.robust.note))))
        if core.robust
        else "",
        "Time": f"in {UNIT_NAMES[recipe.time_unit]}, with timestamps from 1970-01-01 UTC"
        if recipe.uses_time
        else "",
    }
    return [f"{name}: {value}" for name, value in details.items() if value]


def _independence(core: Core) -> np.ndarray | None:
    """Durbin-Watson statistics, if the rows are still at hand."""
    try:
        return None if core.batch.windows else residual_sums.durbin_watson(core.solution, core.rows)
    except (ValueError, OSError):
        return None


def _autocorrelated(core: Core, statistics: np.ndarray) -> np.ndarray:
    """Clearly below 2, and by enough to matter."""
    unprotected = core.robust is None or core.robust.kind.startswith("HC")
    return unprotected & (statistics < np.minimum(2 - 6 / np.sqrt(np.maximum(core.nobs, 1)), 1.8))


def _residual_lines(core: Core) -> list[str]:
    resid, weights = rowwise.own_rows(core, "resid", "weight").values[:, 0]
    resid = (resid * np.sqrt(weights))[~np.isnan(resid)]
    quantiles = np.quantile(resid, [0, 0.25, 0.5, 0.75, 1])
    decimals = max(0, round(5 - np.log10(np.abs(quantiles).max())))  # as R's zapsmall
    cells = numbers(round(value, decimals) for value in quantiles.tolist())
    width = max(map(len, [*cells, "Median"]))
    columns = [
        [name.rjust(width), cell]
        for name, cell in zip(("Min", "1Q", "Median", "3Q", "Max"), cells, strict=True)
    ]
    return ["", "Weighted Residuals:" if core.recipe.weights else "Residuals:", *grid(columns, left=())]


def coefficient_lines(core: Core) -> list[str]:
    params, pvalues = core.solution.params[0], core.pvalues[0]
    cells = formatting.coefficients(np.concatenate([params, core.bse[0]]))
    return grid(
        [
            ["", *core.recipe.terms],
            ["Estimate", *cells[: len(params)]],
            ["Std. Error", *cells[len(params) :]],
            ["t value", *numbers(round(value, 3) for value in core.tvalues[0].tolist())],
            ["Pr(>|t|)", *formatting.pvalues(pvalues)],
            ["", *map(formatting.stars, pvalues)],
        ],
        left=(0, 5),
    )


def _single(core: Core) -> list[str]:
    stats, status = {name: values[0] for name, values in core.scalars().items()}, core.status[0]
    independence = _independence(core) if stats["sigma"] > 0 else None
    lines = _heading(core) + ([f"Status: {WORDS[status]}"] if status else [])
    if independence is not None and core.sizes[0] <= _MOST_RESIDUALS:
        lines += _residual_lines(core)
    aliased = len(core.recipe.terms) - stats["df_model"] - core.recipe.intercept
    note = f" ({aliased:.0f} not defined because of singularities)" if aliased > 0 else ""
    lines += ["", f"Coefficients:{note}", *coefficient_lines(core), "---", formatting.STARS_LEGEND, ""]
    lines.append(
        f"Residual standard error: {number(stats['sigma'])} on {_count(stats['df_resid'])} degrees of freedom"
    )
    if dropped := core.n_dropped[0]:
        reason = "missingness or zero weight" if core.recipe.weights else "missingness"
        lines.append(f"  ({dropped} observation{'s' * int(dropped > 1)} deleted due to {reason})")
    if stats["df_model"] > 0:
        rsquared, adjusted, fvalue = (f"{stats[name]:.4g}".replace("nan", "NA") for name in _OVERALL)
        pvalue, degrees = (
            formatting.pvalues([stats["f_pvalue"]], 4)[0],
            f"{_count(stats['df_model'])} and {_count(core.df[0])}",
        )
        lines.append(f"Multiple R-squared:  {rsquared},\tAdjusted R-squared:  {adjusted}")
        lines.append(f"F-statistic: {fvalue} on {degrees} DF,  p-value: {pvalue}")
    if independence is not None:
        lines.append(f"Durbin-Watson: {independence[0]:.3f}")
        if _autocorrelated(core, independence)[0]:
            lines.append(
                "  Residuals are autocorrelated, so these errors are too small; use cov_type='AR1' or 'HAC'."
            )
    return lines


def _count(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:.1f}".removesuffix(".0")


def _spread(values: np.ndarray) -> list[str]:
    finite = values[np.isfinite(values)]
    return (
        [number(each) for each in np.quantile(finite, [0, 0.25, 0.5, 0.75, 1])] if len(finite) else ["NA"] * 5
    )


def _overview(core: Core) -> list[str]:
    terms, estimates, status = core.recipe.terms, core.solution, core.status
    shape = f" ({' x '.join(f'{size:,}' for size in core.batch.shape)})" if len(core.batch.shape) > 1 else ""
    usage = f"using {core.nobs.sum():,} rows; {core.n_dropped.sum():,} dropped"
    if core.batch.windows:  # windows that are still filling would crowd out the real faults
        usage, status = (
            f"of which {np.count_nonzero(core.nobs == 0):,} have too few rows",
            np.where(core.nobs == 0, 0, status),
        )
    lines = [
        *_heading(core),
        f"Fits: {len(status):,}{shape}, {usage}",
        "",
    ]
    rows = [["", "Min", "1Q", "Median", "3Q", "Max", "p < 0.05"]]
    for place, term in enumerate(terms[:_MOST_TERMS]):
        tested = core.pvalues[:, place][~np.isnan(core.pvalues[:, place])]
        rows.append(
            [
                term,
                *_spread(core.solution.params[:, place]),
                f"{np.mean(tested < 0.05):.1%}" if len(tested) else "NA",
            ]
        )
    if len(terms) > _MOST_TERMS:
        rows.append([f"({len(terms) - _MOST_TERMS:,} more terms)", *[""] * 6])
    scalars = {
        "R-squared": estimates.rsquared,
        "Residual SE": estimates.sigma,
        "Rows used": core.nobs,
    }
    if (independence := _independence(core)) is not None:
        scalars["Durbin-Watson"] = independence
    rows += [[""] * 7, *([name, *_spread(values), ""] for name, values in scalars.items())]
    lines += grid(
        [
            [" " * bool(place) + cell for cell in column]
            for place, column in enumerate(zip(*rows, strict=True))
        ]
    )
    if (
        independence is not None
        and (count := np.count_nonzero(_autocorrelated(core, independence))) > len(status) / 100
    ):
        lines += [
            "",
            f"Residuals are autocorrelated in {count:,} fits, so their errors are too small; "
            "use cov_type='AR1' or 'HAC'.",
        ]
    flagged = np.flatnonzero(status)
    lines += ["", f"Flagged: {len(flagged):,} ({count_flags(status)})" if len(flagged) else "Flagged: none"]
    if len(flagged):
        listed = flagged[:_MOST_LISTED]
        lines += grid(
            [["  " + name for name in core.batch.names(listed)], [WORDS[each] for each in status[listed]]],
            left=(0, 1),
        )
    return lines + [f"  and {len(flagged) - _MOST_LISTED:,} more; see glance()"] * (
        len(flagged) > _MOST_LISTED
    )


def summary(core: Core) -> Text:
    return Text("\n".join(_overview(core) if core.batch.shape else _single(core)))


def brief(core: Core) -> Text:
    """What `repr` shows. It reads no rows."""
    if core.batch.shape:
        flags = count_flags(core.status)
        by = f", by {printable(', '.join(core.batch.key_names))}" if core.batch.groups is not None else ""
        window = f", window {core.batch.windows.description}" if core.batch.windows else ""
        return Text(
            f"<Fit {formula_of(core)}{by}{window}: {len(core.status):,} fits, shape {core.batch.shape}; "
            f"flagged: {flags or 'none'}>"
        )
    status, rsquared = WORDS[core.status[0]], number(core.solution.rsquared[0])
    heading = f"<Fit {title_of(core)}: {core.nobs[0]:,} rows, R-squared {rsquared}, {status}>"
    lines = coefficient_lines(core)
    return Text("\n".join([heading, *lines[:21], *["..."] * (len(lines) > 21)]))
