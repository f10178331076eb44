"""Durations as users write them."""

import datetime
import re
import warnings

import numpy as np

DurationLike = str | datetime.timedelta | np.timedelta64


def duration_of(option: str, value: DurationLike, otherwise: str) -> np.timedelta64:
    """`otherwise` says what else the option takes."""
    import pandas as pd

    problem = ValueError(
        f"{option}={value!r} is not a positive duration of fixed length; write {otherwise}, "
        "or a duration such as '90min', '12h' or '14D' (months and years vary, so give them in days)"
    )
    if isinstance(value, np.timedelta64):
        unit = np.datetime_data(value.dtype)[0]
        if unit == "generic":
            raise problem
        value = value.astype(f"m8[{unit}]")  # pandas would miss the 15 in a unit of 15 minutes
    if isinstance(value, str):  # "1M" could be a month, and a bare number would pass for nanoseconds
        if re.search(r"M(?![a-z])|^[\d.\s]*$", value):
            raise problem
        value = re.sub(r"(?<=[\d\s])[dwHS](?![A-Za-z])", lambda unit: unit[0].swapcase(), value)
    try:
        with warnings.catch_warnings(action="error"):  # a spelling that pandas is retiring
            duration = pd.Timedelta(value)
    except (ValueError, OverflowError, Warning):
        raise problem from None
    if not duration > pd.Timedelta(0):
        raise problem
    return duration.to_timedelta64()
