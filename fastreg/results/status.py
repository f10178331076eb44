"""Flags for fits whose data is broken, and the warning that counts them."""

import enum
import inspect
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fastreg.engine import solution
from fastreg.errors import FitWarning

_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]


class Status(enum.IntFlag):
    """What is wrong with a fit. `fit.status` is 0 for a healthy one, and otherwise a sum of these."""

    EMPTY = solution.EMPTY
    """No usable row."""
    ALIASED = solution.ALIASED
    """A term is constant, or a combination of earlier terms."""
    NO_DF = solution.NO_DF
    """As many rows as estimable terms, so there are no standard errors."""
    CONSTANT_Y = solution.CONSTANT_Y
    """The response never changes."""
    PERFECT = solution.PERFECT
    """The residuals are rounding noise."""
    NONFINITE = solution.NONFINITE
    """A used row holds an infinity."""

    @classmethod
    def _missing_(cls, value: Any) -> Any:
        return super()._missing_(int(value) if isinstance(value, np.integer) else value)


WORDS = [Status(value).name or "ok" for value in range(1 << len(Status))]


def count_flags(status: np.ndarray) -> str:
    counts = ((flag.name, np.count_nonzero(status & flag.value)) for flag in Status)
    return ", ".join(f"{count:,} {name}" for name, count in counts if count)


def warn(message: str) -> None:
    """Give a `FitWarning` that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def warn_of_flags(status: np.ndarray, undefined: int = 0) -> None:
    """One warning for all that was wrong in a call. `undefined` counts rows that a function made missing."""
    notes = []
    if status.size == 1 and status.any():
        notes.append(f"the fit is flagged {WORDS[status.item()]}; see fr.Status")
    elif flagged := np.count_nonzero(status):
        notes.append(
            f"{flagged:,} of {status.size:,} fits are flagged ({count_flags(status)}); "
            "see .status or .glance()"
        )
    if undefined:
        notes.append(
            f"{undefined:,} rows were dropped where the formula is undefined, as a negative's log is"
        )
    if notes:
        warn("; and ".join(notes))
