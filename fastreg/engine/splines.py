"""B-splines of some rows of one column, with knots for each group."""

import numpy as np

from fastreg.kernels.rows.splines import write_splines


def splines(
    values: np.ndarray,
    codes: np.ndarray | None,
    knots: np.ndarray,
    reflections: np.ndarray,
    degree: int,
    width: int,
) -> np.ndarray:
    """The last `width` of them, shaped (spline, row). The kernel says what the arguments hold."""
    count = len(knots) - degree - 1
    own = np.empty(0, np.int32) if codes is None else np.ascontiguousarray(codes, np.int32)
    groups = knots.shape[1]
    fits = reflections.shape[1:] == (count, groups) and groups > own.max(initial=0)
    if not (fits and degree < count >= width):
        raise ValueError("a spline's constants have the wrong shape")  # the kernel trusts them
    basis = np.empty((width, values.size))
    constants = np.ascontiguousarray(knots), np.ascontiguousarray(reflections)
    write_splines(
        np.require(values, float, ["C", "A"]).ravel(), own, *constants, degree, np.empty(count), basis
    )
    return basis
