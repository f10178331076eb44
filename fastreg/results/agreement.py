"""`agreement`: a sensor against its reference."""

import math
from numbers import Real

import numpy as np

from fastreg.inference import covariance, distributions
from fastreg.inference.agreement import deming, differences
from fastreg.inference.classical import quietly
from fastreg.results.result import Result
from fastreg.results.tables import Table, per_fit


@quietly
def agreement(result: Result, variance_ratio: float, alpha: float) -> Table:
    result.need_least_squares("agreement")
    model = result.model
    is_line = len(model.predictors) == 1 and model.codings[0][0].levels is None
    if not (is_line and model.intercept) or model.offset:
        raise ValueError(
            "agreement needs a line with an intercept, as in 'sensor ~ reference', "
            f"not {result.short_formula}; for the errors of a calibration, use score or cross_validate"
        )
    if not isinstance(variance_ratio, Real) or not 0 < float(variance_ratio) < math.inf:
        raise ValueError(
            "variance_ratio is the variance of the response's errors over that of the predictor's, "
            f"and must be a positive number, not {variance_ratio!r:.60}"
        )
    line = result.solution
    critical = distributions.t_critical(result.df, distributions.tail_of(alpha, "two-sided"))
    if result.robust:  # the interval widens as that of the least-squares slope does
        widening = covariance.errors(line, result.robust)[:, 1] / line.errors[:, 1]
        critical = critical * np.where(line.sigma == 0, 1.0, widening)
    columns = {"nobs": result.nobs} | differences(line) | deming(line, float(variance_ratio), critical)
    return per_fit(result.batch, columns)
