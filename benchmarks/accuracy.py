"""Correct digits on NIST's linear least-squares data sets: `python -m benchmarks.accuracy FOLDER`."""

import re
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import statsmodels.api as sm

import fastreg as fr


def read_case(path: Path) -> tuple[np.ndarray, np.ndarray, bool, np.ndarray]:
    """The response, the predictors, whether there is an intercept, and the certified estimates and errors."""
    lines = path.read_text().splitlines()
    certified = [line.split() for line in lines[:60] if re.fullmatch(r"\s*B\d+(\s+\S+){2}\s*", line)]
    values, intercept = np.loadtxt(lines[60:]), certified[0][0] == "B0"
    powers = np.arange(1, len(certified) + 1 - intercept) if values.shape[1] == 2 else 1
    return values[:, 0], values[:, 1:] ** powers, intercept, np.array(certified)[:, 1:].astype(float).T


def exact_params(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    """In rational arithmetic, for the data as float64 holds it."""
    columns = np.vectorize(Fraction, [object])(np.column_stack([design, y]))
    system = (columns.T @ columns)[:-1]
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float)


def digits(got: np.ndarray, want: np.ndarray) -> str:
    error = np.max(np.abs(got - want) / np.where(want == 0, 1, np.abs(want)))
    return f"{max(0, -np.log10(max(error, 1e-15))):.1f}"


def main(folder: str) -> None:
    print(
        "| Data set | Exact arithmetic | fastreg | statsmodels | statsmodels, "
        "QR | fastreg's errors | statsmodels' errors, QR |"
    )
    print("|---" * 7 + "|")
    for path in sorted(Path(folder).glob("*.dat")):
        y, x, intercept, (params, errors) = read_case(path)
        design = sm.add_constant(x) if intercept else x
        with warnings.catch_warnings(action="ignore"):
            ours, default, qr = (
                fr.ols(y, x, intercept=intercept),
                sm.OLS(y, design).fit(),
                sm.OLS(y, design).fit("qr"),
            )
            estimates = [
                digits(each, params)
                for each in (exact_params(y, design), ours.params, default.params, qr.params)
            ]
            print(
                "| "
                + " | ".join([path.stem, *estimates, digits(ours.bse, errors), digits(qr.bse, errors)])
                + " |"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
