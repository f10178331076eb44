"""Numbers and columns of text, laid out as R prints them."""

import html
import math
from collections.abc import Iterable, Sequence

import numpy as np

_SMALLEST_P = 2.220446049250313e-16
_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
STARS_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


class Text(str):
    """Text that shows itself unquoted at a prompt, and escaped in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def numbers(values: Iterable[float], digits: int = 4) -> list[str]:
    """With a common number of decimals that gives each its significant digits, as R's `format` does."""
    values = [float(value) for value in values]
    decimals = 0
    needed = widest = 1
    for value in filter(math.isfinite, values):
        mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
        significant = len(mantissa.replace(".", "").rstrip("0")) or 1
        decimals = max(decimals, significant - 1 - int(exponent))
        needed = max(needed, significant)
        widest = max(widest, int(exponent) + 1)
    fixed_width = widest + decimals + 1 if decimals else widest
    scientific_width = needed + len(".e+00" if needed > 1 else "e+00")
    spelling = f".{decimals}f" if fixed_width <= scientific_width else f".{needed - 1}e"
    return [format(value + 0.0, spelling).replace("nan", "NA").replace("inf", "Inf") for value in values]


def number(value: float, digits: int = 4) -> str:
    return numbers([value], digits)[0]


def coefficients(values: np.ndarray) -> list[str]:
    """Estimates and errors together, rounded to what the smallest of them needs."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    decimals = max(1, 3 - math.floor(math.log10(sizes.min()))) if len(sizes) else 1
    return numbers(round(value, decimals) for value in values.tolist())


def pvalues(values: Sequence[float] | np.ndarray, digits: int = 3) -> list[str]:
    ordinary = iter(numbers([value for value in values if value >= 1e-4], digits))
    tiny = "<2e-16" if digits < 4 else "< 2.2e-16"

    def spelled(value: float) -> str:
        if value >= 1e-4:
            return next(ordinary)
        return tiny if value < _SMALLEST_P else number(value, digits)

    return list(map(spelled, values))


def stars(pvalue: float) -> str:
    return next((mark for limit, mark in _STARS.items() if pvalue < limit), "")


def printable(text: str, most: int = 60) -> str:
    """A user's text on one line, with no control characters."""
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return shown if len(shown) <= most else shown[: most - 3] + "..."


def grid(columns: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """Lines of columns that line up in a terminal, where Korean letters take two cells."""
    from wcwidth import wcswidth

    padded = []
    for place, column in enumerate(columns):
        cells = [printable(cell) for cell in column]
        width = max(map(wcswidth, cells))
        gaps = [" " * (width - wcswidth(cell)) for cell in cells]
        padded.append(
            [cell + gap if place in left else gap + cell for cell, gap in zip(cells, gaps, strict=True)]
        )
    return [" ".join(row).rstrip() for row in zip(*padded, strict=True)]
