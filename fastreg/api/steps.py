"""The steps that the fitting functions share."""

from typing import NamedTuple

from fastreg.data.adapters import UserData
from fastreg.data.source import Source
from fastreg.fitting import passes
from fastreg.fitting.passes import Rows
from fastreg.fitting.totals import Totals
from fastreg.formula.binding import Responses
from fastreg.formula.learning import learn
from fastreg.formula.model import Model
from fastreg.results import solving
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.result import Result


def first_argument(y: UserData, formula: str | None) -> UserData:
    if formula is None:
        if y is None:
            raise TypeError('give a formula and data, as in ols("y ~ x", data), or two arrays')
        return y
    if y is not None:
        raise TypeError("formula= stands for the first argument; with it, give the rows as data=")
    check_formula(formula)
    return formula


def check_formula(formula: object) -> None:
    if not isinstance(formula, str):
        raise TypeError(f'formula must be text such as "y ~ x", not {type(formula).__name__}')


def second_argument(x: UserData, data: UserData) -> UserData:
    if x is not None and data is not None:
        raise TypeError(
            "give the data once: as the second argument or as data=; to use column names, write a formula"
        )
    return data if x is None else x


class LeastSquares(NamedTuple):
    """A result with classical errors, and what the rest of the call needs."""

    result: Result
    totals: Totals
    rows: Rows  # as they were solved, and not checked for changes
    causes: list[str]  # of flags, for the warning


def least_squares(model: Model, source: Source, responses: Responses) -> LeastSquares:
    """Learn, sum and solve a model that `bind` gave."""
    model = learn(model, source)
    totals, checked_rows, rows = passes.gather(model, source)
    batch = Batch(Groups(), *responses, source.library)
    filled, causes = solving.touched_by_fills(totals, batch)
    states = solving.usable_states(totals, filled)
    result, rows = solving.solved(model, batch, totals, states, filled, rows)
    result.rows = checked_rows
    return LeastSquares(result, totals, rows, causes)
