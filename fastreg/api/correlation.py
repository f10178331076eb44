"""What `cor`, `cor_test` and `pairs` share."""

from collections.abc import Sequence

from fastreg.data.source import Source
from fastreg.errors import unknown, warn
from fastreg.formula.binding import bind_columns, column_names
from fastreg.formula.model import Model, formula_of_arrays

METHODS = {"pearson": "Pearson's product-moment correlation", "spearman": "Spearman's rank correlation"}


def checked_method(method: str) -> str:
    if not isinstance(method, str):
        raise TypeError(
            f"method must be 'pearson' or 'spearman', not {type(method).__name__}; "
            "cor takes one table, and cor_test(x, y) two columns"
        )
    if method.lower() not in METHODS:
        raise ValueError(unknown("method", method, METHODS))
    return method.lower()


def chosen_columns(source: Source, columns: Sequence[str] | None, by: Sequence[str] = ()) -> list[str]:
    if columns is None:
        names = [name for name in source.numeric_names() if name not in by]
    else:
        names = column_names("columns", columns if isinstance(columns, str) else list(columns), several=True)
    if not names:
        raise ValueError("the data has no numeric columns" if columns is None else "columns= names no column")
    return names


def model_of_columns(source: Source, x: Sequence[str], y: Sequence[str], by: Sequence[str]) -> Model:
    """A model of plain terms, with the columns `y` as its responses."""
    return bind_columns(Model(formula_of_arrays(x, True), y, x, by=by, na_values=source.na_values), source)


def warn_of_undefined(undefined: int, count: int, causes: Sequence[str]) -> None:
    if undefined or causes:
        usual = "a column is constant or infinite, or too few rows have both"
        warn(f"{undefined:,} of {count:,} correlations are NaN: {causes[0] if causes else usual}")
