"""What a fit from `rlm` gives for each row, in place of a least-squares fit's influence."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg.engine.resistant import HUBER_TUNING, MM_TUNING
from fastreg.fitting.resistant import MM
from fastreg.inference.classical import quietly
from fastreg.results.result import Result

if TYPE_CHECKING:
    from fastreg.results.by_row import RowValues

_EXACT_SHARE = 1e-12  # of a fitted value


@quietly
def influence(result: Result, rows: "RowValues") -> dict[str, np.ndarray]:
    """From the rows' fitted values, residuals, leverages and given weights.

    The measures that come from leaving a row out are NaN, since their formulas hold for least squares alone.
    """
    fitted, resid, leverage, given = rows.values.values()
    solution = result.solution
    sigma = rows.of_fits(result, solution.sigma)
    sizes = np.abs(resid) * np.sqrt(given)
    if result.resistant == MM:
        weights = np.maximum(1 - (sizes / (MM_TUNING * sigma)) ** 2, 0.0) ** 2
    else:
        weights = np.minimum(HUBER_TUNING * sigma / sizes, 1.0)
    # In an exact fit a row counts in full or not at all.
    rounding = rows.of_fits(result, np.fmax(solution.noise_floor, solution.residual_norm))
    is_on_fit = sizes <= rounding + _EXACT_SHARE * np.abs(fitted) * np.sqrt(given)
    weights = np.where((sigma == 0) & ~np.isnan(resid), is_on_fit, weights)
    return {
        "fitted": fitted,
        "resid": resid,
        "leverage": np.where(weights == 0, 0.0, leverage * given * weights),
        "std_resid": np.where(sigma > 0, resid * np.sqrt(given) / sigma, np.nan),
        "student_resid": np.full(resid.shape, np.nan),
        "cooks_d": np.full(resid.shape, np.nan),
        "weight": weights,
    }
