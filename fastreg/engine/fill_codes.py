"""The numbers that loggers and data formats write for "no reading"."""

import math

import numpy as np

from fastreg.kernels.sums.extremes import any_listed_value, hash_table

_MOST_NINES = 15
_MOST_DECIMALS = 4
_WRITTEN = (
    *(9.99e8, 9.99e33, 9.999e20, 9.99e37, 9.9e37, 1e20),
    *(32767, 32768, 65535, 2147483647, 2147483648, 4294967295),  # the ends of the integer types
    *(9.969209968386869e36, 9.96921e36, 9.9692e36, 9.969e36, 9.97e36),  # NetCDF's default
    *(float(np.finfo(np.float32).max), 3.4028235e38, 3.402823e38, 3.40282e38, 3.4e38),
)


def _fill_codes() -> np.ndarray:
    nines = [
        float("9" * whole + "." + "9" * decimals)
        for whole in range(1, _MOST_NINES + 1)
        for decimals in range(min(_MOST_DECIMALS, _MOST_NINES - whole) + 1)
        if (whole, decimals) not in ((1, 0), (1, 1))  # 9 and 9.9 are everyday readings
    ]
    # In float32 a long run of nines is a power of ten, which is an everyday value too.
    rounded = np.array(nines, np.float32)
    rounded = rounded[rounded != (10.0 ** np.ceil(np.log10(nines))).astype(np.float32)]
    return np.array(sorted({*nines, *rounded.tolist(), *_WRITTEN, *np.array(_WRITTEN, np.float32).tolist()}))


FILL_CODES = _fill_codes()
FILL_CODES.setflags(write=False)
_FILL_SET = frozenset(FILL_CODES.tolist())
SUSPECT_TABLE = hash_table(np.append(FILL_CODES, np.inf))  # for the kernels


def is_fill_code(values: np.ndarray) -> np.ndarray:
    """Whether each value is exactly one of the codes, with either sign."""
    magnitudes = np.abs(np.asarray(values, np.float64))
    return FILL_CODES.take(FILL_CODES.searchsorted(magnitudes), mode="clip") == magnitudes


def holds_suspects(values: np.ndarray) -> bool:
    """Whether any value at all is a code or an infinity."""
    floats = values.astype(np.float64, copy=not values.flags.aligned)
    matrix = floats.reshape(len(values), math.prod(values.shape[1:]))
    return any_listed_value.call(matrix, SUSPECT_TABLE)


def neighboured(values: np.ndarray, code: float) -> np.ndarray:
    """Whether each column has a value within half a code's size of it, other than a code."""
    low, high = sorted([np.float64(code / 2), np.float64(code * 1.5)])
    near = (values >= low) & (values <= high) & (values != code)
    near[near] = ~is_fill_code(values[near])
    return np.asarray(near.any(axis=0))


def is_one_fill_code(value: float) -> bool:
    """As `is_fill_code`, without the cost of arrays."""
    return abs(value) in _FILL_SET


def spelled(code: float) -> str:
    """A code as it was written, before any rounding to float32."""
    if code.is_integer() and abs(code) < 2**63:
        return str(int(code))
    return str(np.float32(code)) if float(np.float32(code)) == code else repr(code)
