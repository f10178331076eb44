"""Flags for fits whose data is broken, and the words for them."""

import enum
from collections.abc import Sequence

import numpy as np

from fastreg.engine import resistant, solution
from fastreg.errors import warn
from fastreg.formula.undefined import ALL_DEFINED, Undefined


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
    FILL_VALUE = 64
    """A used row holds a code for "no reading", such as -999."""
    NO_SE = 128
    """The rows do not support a standard error of the kind that `cov_type` names."""
    NOT_CONVERGED = solution.NOT_CONVERGED
    """An iteration did not settle, so the fit is NaN."""
    STUCK = resistant.STUCK
    """Rows in which a column repeats one value, as a stuck sensor does, have moved a fit from `rlm`."""

    @classmethod
    def _missing_(cls, value: object) -> "Status":
        return super()._missing_(int(value) if isinstance(value, np.integer) else value)


def word_for(status: int) -> str:
    return Status(status).name or "ok"


def count_flags(status: np.ndarray) -> str:
    counts = ((flag.name, np.count_nonzero(status & flag.value)) for flag in Status)
    return ", ".join(f"{count:,} {name}" for name, count in counts if count)


def warn_of_flags(status: np.ndarray, undefined: Undefined = ALL_DEFINED, causes: Sequence[str] = ()) -> None:
    """One warning for all that was wrong in a call."""
    notes = []
    if status.size == 1 and status.any():
        notes.append(f"the fit is flagged {word_for(status.item())}; see fr.Status")
    elif flagged := np.count_nonzero(status):
        notes.append(
            f"{flagged:,} of {status.size:,} fits are flagged ({count_flags(status)}); "
            "see .status or .glance()"
        )
    notes += causes
    if undefined:
        notes.append(str(undefined))
    if notes:
        warn(". Also, ".join(notes))
