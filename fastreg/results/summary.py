"""A fit as text: R's summary for one fit, and an overview for a batch."""

from contextlib import suppress

import numpy as np

from fastreg.fitting.resistant import METHODS
from fastreg.results import by_row, checks, effects, formatting
from fastreg.results.formatting import Text, grid, number, numbers, printable
from fastreg.results.result import Result
from fastreg.results.status import count_flags, word_for

_QUANTILES = {"Min": 0, "1Q": 0.25, "Median": 0.5, "3Q": 0.75, "Max": 1}
_MOST_LISTED = 8
_MOST_NAMED = 3
_MOST_TERMS = 12
_FEW_FITS = 20  # so many get a row each
_MOST_TERMS_ACROSS = 6
_MOST_LINES = 21
_MOST_RESIDUALS = 20_000_000  # their quantiles need them all in memory


def _heading(result: Result) -> list[str]:
    model = result.model
    robust = result.robust
    details = {
        "Formula": result.short_formula,
        "For": printable(", ".join(result.batch.chosen), 200),
        "By": printable(", ".join(result.batch.leading.keys)),
        "Effects": printable(effects.described(result), 400),
        "Window": result.batch.leading.description,
        "Half-life": printable(result.forgetting.halflife) if result.forgetting else "",
        "Weights": printable(model.weights or ""),
        "Subset": printable(model.subset or "", 200),
    }
    if result.resistant:
        details["Method"] = METHODS[result.resistant]
    elif robust:
        details["Errors"] = ", ".join(filter(None, (robust.kind, printable(robust.note))))
    if model.uses_time:
        details["Time"] = f"in {model.time_unit_name}, with timestamps from 1970-01-01 UTC"
    return [f"{name}: {value}" for name, value in details.items() if value]


def _autocorrelated(result: Result, statistics: np.ndarray) -> np.ndarray:
    """Clearly below 2, and by enough to matter, under errors that do not allow for it."""
    unprotected = result.robust is None or result.robust.kind.startswith("HC")
    return unprotected & (statistics < np.minimum(2 - 6 / np.sqrt(np.maximum(result.nobs, 1)), 1.8))


def _advice(result: Result, where: str = "") -> list[str]:
    """Only rows that have times are known to be a series."""
    if result.model.time_columns:
        return [
            f"Residuals are autocorrelated{where}, so the errors are too small; use cov_type='AR1' or 'HAC'."
        ]
    return [
        f"Neighbouring rows have similar residuals{where}. If they are a series, name its times with on=.",
        "If they are sorted by site or size, the model may lack a term or clustered errors.",
    ]


def _spike_lines(result: Result, checked: checks.SummaryChecks | None) -> list[str]:
    """Of the fits that a few rows control."""
    if checked is None or not checked.spikes.in_control.any():
        return []
    fits = np.flatnonzero(checked.spikes.in_control)
    with_effects = ", with factors in place of the effects" if result.effects else ""
    cure = f"fr.rlm withstands such spikes{with_effects}."
    if result.batch.shape:
        names = result.batch.names(fits[:_MOST_NAMED])
        if len(fits) > _MOST_NAMED:
            names.append("...")
        return [
            "",
            f"A few rows control {len(fits):,} of the fits ({', '.join(names)}); see diagnose().",
            cure,
        ]
    count = int(checked.spikes.rows[0])
    shift = checked.spikes.shift[0]
    subject, them = ("One row controls", "it") if count == 1 else (f"{count:,} rows control", "them")
    change = "is exact" if shift == np.inf else f"moves by {shift:.3g} times its residual standard error"
    return ["", f"{subject} this fit: without {them}, it {change}.", cure]


def _residual_lines(result: Result) -> list[str]:
    resid, weights = (each[0] for each in by_row.own_rows(result, ["resid", "weight"]).values.values())
    quantiles = np.quantile((resid * np.sqrt(weights))[~np.isnan(resid)], list(_QUANTILES.values()))
    decimals = max(0, round(5 - np.log10(np.abs(quantiles).max())))  # as R's zapsmall
    cells = numbers(round(value, decimals) for value in quantiles.tolist())
    width = max(map(len, [*cells, *_QUANTILES]))
    columns = [[name.rjust(width), cell] for name, cell in zip(_QUANTILES, cells, strict=True)]
    return ["", "Weighted Residuals:" if result.model.weights else "Residuals:", *grid(columns, left=())]


def _coefficient_lines(result: Result) -> list[str]:
    count = len(result.model.terms)
    pvalues = result.pvalues[0]
    cells = formatting.coefficients(np.concatenate([result.params[0], result.bse[0]]))
    columns = [
        ["", *result.model.terms],
        ["Estimate", *cells[:count]],
        ["Std. Error", *cells[count:]],
        ["t value", *numbers(round(value, 3) for value in result.tvalues[0].tolist())],
        ["Pr(>|t|)", *formatting.pvalues(pvalues)],
        ["", *map(formatting.stars, pvalues)],
    ]
    return grid(columns, left=(0, 5))


def _single(result: Result) -> list[str]:
    stats = {name: values[0] for name, values in result.scalars().items()}
    checked = checks.for_summary(result) if stats["sigma"] > 0 else None
    durbin_watson = checked.durbin_watson if checked else None
    lines = _heading(result)
    if result.status[0]:
        lines.append(f"Status: {word_for(result.status[0])}")
    if stats["sigma"] > 0 and (checked or result.resistant) and result.sizes[0] <= _MOST_RESIDUALS:
        with suppress(ValueError, OSError):  # the rows may be gone
            lines += _residual_lines(result)
    aliased = len(result.model.terms) - result.solution.df_model[0] - result.model.intercept
    note = f" ({aliased:.0f} not defined because of singularities)" if aliased > 0 else ""
    lines += ["", f"Coefficients:{note}", *_coefficient_lines(result), "---", formatting.STARS_LEGEND, ""]
    scale = "Robust residual standard error" if result.resistant else "Residual standard error"
    lines.append(f"{scale}: {number(stats['sigma'])} on {_count(stats['df_resid'])} degrees of freedom")
    if dropped := result.n_dropped[0]:
        reason = "missingness or zero weight" if result.model.weights else "missingness"
        reason += " or age" if result.forgetting else ""
        reason += " or the subset" if result.model.subset else ""
        lines.append(f"  ({dropped} observation{'s' if dropped > 1 else ''} deleted due to {reason})")
    if stats["df_model"] > 0:
        rsquared, adjusted, fvalue = (
            f"{stats[name]:.4g}".replace("nan", "NA") for name in ("rsquared", "rsquared_adj", "fvalue")
        )
        degrees = f"{_count(stats['df_model'])} and {_count(result.df[0])}"
        lines.append(f"Multiple R-squared:  {rsquared},\tAdjusted R-squared:  {adjusted}")
        if result.effects:
            lines.append(f"Within R-squared:  {stats['rsquared_within']:.4g}".replace("nan", "NA"))
        (pvalue,) = formatting.pvalues([stats["f_pvalue"]], 4)
        lines.append(f"F-statistic: {fvalue} on {degrees} DF,  p-value: {pvalue}")
    if durbin_watson is not None and not np.isnan(durbin_watson[0]):
        lines.append(f"Durbin-Watson: {durbin_watson[0]:.3f}")
        if _autocorrelated(result, durbin_watson)[0]:
            lines += [f"  {line}" for line in _advice(result)]
    return lines + _spike_lines(result, checked)


def _count(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:.1f}".removesuffix(".0")


def _spread(values: np.ndarray) -> list[str]:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return ["NA"] * len(_QUANTILES)
    return [number(each) for each in np.quantile(finite, list(_QUANTILES.values()))]


def _quartile_lines(result: Result, durbin_watson: np.ndarray | None) -> list[str]:
    terms = result.model.terms
    blanks = [""] * (len(_QUANTILES) + 1)
    rows = [["", *_QUANTILES, "p < 0.05"]]
    for place, term in enumerate(terms[:_MOST_TERMS]):
        tested = result.pvalues[:, place][~np.isnan(result.pvalues[:, place])]
        significant = f"{np.mean(tested < 0.05):.1%}" if len(tested) else "NA"
        rows.append([term, *_spread(result.params[:, place]), significant])
    if len(terms) > _MOST_TERMS:
        rows.append([f"({len(terms) - _MOST_TERMS:,} more terms)", *blanks])
    scalars = {
        "R-squared": result.solution.rsquared,
        "Residual SE": result.solution.sigma,
        "Rows used": result.nobs,
    }
    if durbin_watson is not None:
        scalars["Durbin-Watson"] = durbin_watson
    rows += [["", *blanks], *([name, *_spread(values), ""] for name, values in scalars.items())]
    names, *cells = zip(*rows, strict=True)
    return grid([names, *([" " + cell for cell in column] for column in cells)])


def _row_lines(result: Result, durbin_watson: np.ndarray | None = None) -> list[str]:
    terms = result.model.terms[:_MOST_TERMS_ACROSS]
    statistics = [
        *zip(terms, result.params.T, strict=False),
        ("R-squared", result.solution.rsquared),
        ("Residual SE", result.solution.sigma),
        *([] if durbin_watson is None else [("Durbin-Watson", durbin_watson)]),
    ]
    columns = [
        ["", *result.batch.names(np.arange(result.batch.size))],
        *([f" {name}", *map(number, values)] for name, values in statistics),
        [" Rows", *(f"{count:,}" for count in result.nobs)],
    ]
    more = len(result.model.terms) - len(terms)
    return [*grid(columns), *([f"({more:,} more terms; see coef())"] if more else [])]


def _flag_lines(result: Result, status: np.ndarray) -> list[str]:
    flagged = np.flatnonzero(status)
    if not len(flagged):
        return ["Flagged: none"]
    listed = flagged[:_MOST_LISTED]
    columns = [
        ["  " + name for name in result.batch.names(listed)],
        [word_for(each) for each in status[listed]],
    ]
    lines = [f"Flagged: {len(flagged):,} ({count_flags(status)})", *grid(columns, left=(0, 1))]
    if len(flagged) > len(listed):
        lines.append(f"  and {len(flagged) - len(listed):,} more; see glance()")
    return lines


def _overview(result: Result) -> list[str]:
    batch = result.batch
    status = result.status
    shape = f" ({' x '.join(f'{size:,}' for size in batch.shape)})" if len(batch.shape) > 1 else ""
    usage = f"using {result.nobs.sum():,} rows; {result.n_dropped.sum():,} dropped"
    if batch.leading.overlaps:  # windows that are still filling would crowd out the real faults
        usage = f"of which {np.count_nonzero(result.nobs == 0):,} have too few rows"
        status = np.where(result.nobs == 0, 0, status)
    checked = checks.for_summary(result)
    durbin_watson = checked.durbin_watson if checked else None
    lines = [*_heading(result), f"Fits: {batch.size:,}{shape}, {usage}", ""]
    if 0 < batch.size <= _FEW_FITS:
        lines += _row_lines(result, durbin_watson)
    else:
        lines += _quartile_lines(result, durbin_watson)
    autocorrelated = 0 if durbin_watson is None else np.count_nonzero(_autocorrelated(result, durbin_watson))
    if autocorrelated > batch.size / 100:
        lines += ["", *_advice(result, f" in {autocorrelated:,} fits")]
    return [*lines, *_spike_lines(result, checked), "", *_flag_lines(result, status)]


def summary(result: Result) -> Text:
    return Text("\n".join(_overview(result) if result.batch.shape else _single(result)))


def brief(result: Result) -> Text:
    """What `repr` shows. It reads no rows."""
    batch = result.batch
    if batch.shape:
        by = f", by {printable(', '.join(batch.leading.keys))}" if batch.leading.keys else ""
        window = f", window {batch.leading.description}" if batch.leading.description else ""
        flags = count_flags(result.status) or "none"
        heading = (
            f"<Fit {result.short_formula}{by}{window}: "
            f"{batch.size:,} fits, shape {batch.shape}; flagged: {flags}>"
        )
        return Text("\n".join([heading, *(_row_lines(result) if 0 < batch.size <= _FEW_FITS else [])]))
    rsquared = number(result.solution.rsquared[0])
    status = word_for(result.status[0])
    heading = f"<Fit {result.title}: {result.nobs[0]:,} rows, R-squared {rsquared}, {status}>"
    lines = _coefficient_lines(result)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["..."]
    return Text("\n".join([heading, *lines]))
