"""Fast, accurate linear regression and correlation, for one huge data set or millions of fits at once."""

from fastreg.api.accumulator import Accumulator, load
from fastreg.api.cor import cor
from fastreg.api.cor_test import cor_test
from fastreg.api.cross_validate import cross_validate
from fastreg.api.ols import ols, sums
from fastreg.api.pairs import pairs
from fastreg.api.rlm import rlm
from fastreg.api.rolling import rolling
from fastreg.errors import FitWarning
from fastreg.files import Scan, scan
from fastreg.inference.classical import Sums
from fastreg.results.fit import Fit, anova
from fastreg.results.hypothesis import Test
from fastreg.results.prediction import Interval
from fastreg.results.status import Status

__version__ = "0.2.0"
__all__ = [
    "Accumulator", "Fit", "FitWarning", "Interval", "Scan", "Status", "Sums", "Test", "anova", "cor",
    "cor_test", "cross_validate", "load", "ols", "pairs", "rlm", "rolling", "scan", "sums",
]  # fmt: skip
