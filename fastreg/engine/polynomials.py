"""Orthogonal polynomials of some rows of one column. The kernels say what `learned` holds."""

import numpy as np

from fastreg.kernels.rows.polynomials import (
    UNIT_LENGTH,
    UNIT_VARIANCE,
    UNSCALED,
    WOBBLE,
    add_moments,
    write_polynomials,
)

__all__ = ["UNIT_LENGTH", "UNIT_VARIANCE", "UNSCALED", "WOBBLE", "moments", "polynomials"]

_ONE_GROUP = np.empty(0, np.int32)


def _inputs(
    values: np.ndarray, codes: np.ndarray | None, learned: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if learned.shape[1] != 2 or not learned.shape[2]:
        raise ValueError("a transform's constants have the wrong shape")  # the kernels trust them
    own = _ONE_GROUP if codes is None else np.ascontiguousarray(codes)
    return np.require(values, float, ["C", "A"]).ravel(), own, np.ascontiguousarray(learned)


def moments(
    centred: np.ndarray, counted: np.ndarray, codes: np.ndarray | None, learned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's two sums for the next degree and, at degree 0, its maxima of value and -value."""
    groups = learned.shape[2]
    sums = np.zeros((2, groups))
    maxima = np.full((0 if len(learned) else 2, groups), -np.inf)
    if groups:
        values, codes, learned = _inputs(centred, codes, learned)
        add_moments(values, counted.ravel(), codes, learned, sums, maxima)
    return sums, maxima


def polynomials(
    centred: np.ndarray, codes: np.ndarray | None, learned: np.ndarray, degree: int, scaling: int
) -> np.ndarray:
    """Shaped (degree, row)."""
    if len(learned) < degree + (scaling != UNSCALED):
        raise ValueError("a transform lacks some of its constants")
    basis = np.empty((degree, centred.size))
    write_polynomials(*_inputs(centred, codes, learned), scaling, basis)
    return basis
