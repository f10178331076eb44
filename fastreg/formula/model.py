"""`Model`: a formula's terms, and all that was learned for them."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from fastreg.data.column import BLANK, CATEGORY, DURATION, FLAG, NUMBER, TEXT, TIME, Column, check_same_zone
from fastreg.data.frame import PREDICTORS, RESPONSES
from fastreg.data.model_calendars import DAYS_A_YEAR, clock_of
from fastreg.data.time_units import UNIT_NAMES
from fastreg.files import Role
from fastreg.formula import roles
from fastreg.formula.coding import Coding, code_terms, width_of
from fastreg.formula.expressions import Expression
from fastreg.formula.functions import COMPARISONS, ORDERINGS, among
from fastreg.formula.parser import parse_formula
from fastreg.formula.specification import Specification
from fastreg.lazy import lazy

__all__ = ["Coding", "Model", "check_same_kind", "formula_of_arrays", "new_model", "width_of"]


@dataclass(frozen=True, eq=False)
class Model(Specification):
    """All that it takes to turn rows into a design, at fitting time and for every later prediction.

    Arrays are a model of plain terms. Its formula has one variable, `PREDICTORS`, whose columns are `names`.
    """

    @lazy
    def responses(self) -> list[Expression | str]:
        """Plain columns by name, and computed ones as expressions, with any offset taken off."""
        for each in self.parsed.named_responses:
            if not each.is_one_number:
                raise ValueError(f"a response must be one column of numbers, which {each.label!r} is not")
        responses = self.parsed.responses(self.dot)
        if not responses:
            raise ValueError(f"{self.formula!r:.200} leaves no response to fit")
        if self.offset is None:
            return responses
        whole = [Expression.of_column(each) if isinstance(each, str) else each for each in responses]
        return [
            replace(Expression.of_call(np.subtract, each, self.offset), label=each.label) for each in whole
        ]

    @lazy
    def computed_responses(self) -> list[Expression]:
        found = self.responses if self.offset else self.parsed.named_responses
        return [
            each for each in found if isinstance(each, Expression) and (not each.column or each.as_factor)
        ]

    @lazy
    def response_labels(self) -> list[str]:
        return [each if isinstance(each, str) else each.label for each in self.responses]

    @lazy
    def response_columns(self) -> list[str]:
        """The columns that the left side reads."""
        if not self.computed_responses:
            return self.response_labels
        names = (
            name for each in self.responses for name in ([each] if isinstance(each, str) else each.columns)
        )
        return list(dict.fromkeys(names))

    @lazy
    def variables(self) -> list[Expression]:
        """Those on the right side."""
        return list(dict.fromkeys(variable for term in self.expanded_terms for variable in term))

    @lazy
    def factors(self) -> list[Expression]:
        return [
            each
            for each in self.variables
            if each.as_factor
            or each.column in self.levels
            or (self.kinds.get(each.column or "") in (TEXT, CATEGORY, FLAG) and each.column not in self.own)
        ]

    @lazy
    def cuts(self) -> list[Expression]:
        """The factors that are computed from numbers, and so are not among `factors`."""
        return [each for each in self.variables if each.intervals]

    @lazy
    def numeric_columns(self) -> list[str]:
        """The columns that the right side reads as numbers."""
        if self.names is not None:
            return list(self.names)
        numbers = [each for each in (*self.variables, *self.parsed.offsets) if each not in self.factors]
        return list(dict.fromkeys(name for each in numbers for name in each.columns))

    @lazy
    def time_columns(self) -> list[str]:
        """The columns whose sum orders the rows: `on`, or else the only timestamp with any time of day."""
        stamps = [
            name for name in self.numeric_columns if self.kinds.get(name) == TIME and name not in self.own
        ]
        if self.on or len(stamps) != 1:
            return [self.on] if self.on else []
        beside = [
            each.column
            for variable in self.variables
            for part in variable.walk()
            if part.function is np.add and stamps[0] in part.columns
            for each in part.arguments
            if each.column not in self.own
        ]
        return stamps + [name for name in dict.fromkeys(beside) if name and self.kinds.get(name) == DURATION]

    @lazy
    def codings(self) -> list[list[Coding]]:
        """For each term, those of its variables."""
        return code_terms(self)

    @lazy
    def predictors(self) -> list[str]:
        """A name for each column of the design. As in R, a term's earlier variables vary fastest."""
        return [
            ":".join(reversed(names))
            for term in self.codings
            for names in itertools.product(*(coding.names for coding in reversed(term)))
        ]

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients."""
        return ["Intercept", *self.predictors] if self.intercept else list(self.predictors)

    @lazy
    def spans(self) -> list[tuple[str, int]]:
        """Each term's label, with the number of its columns."""
        if self.names is not None:
            return [(name, 1) for name in self.names]
        return [(":".join(coding.variable.label for coding in term), width_of(term)) for term in self.codings]

    @lazy
    def plain_predictors(self) -> dict[str, int]:
        """The columns that are predictors as they stand, with their places in the design."""
        if self.names is not None:
            return {name: place for place, name in enumerate(self.names)}
        starts = itertools.accumulate(map(width_of, self.codings), initial=0)
        return {
            term[0].variable.column: start
            for term, start in zip(self.codings, starts, strict=False)
            if len(term) == 1 and term[0].levels is None and term[0].variable.column is not None
        }

    @lazy
    def is_plain(self) -> bool:
        """Whether every predictor is a column as it stands."""
        return self.names is not None or (
            len(self.plain_predictors) == len(self.predictors) and not self.offset
        )

    @lazy
    def hidden_columns(self) -> list[str]:
        """The columns of numbers that reach the design only through computed terms, responses or weights.

        Those of the right side come first, and `bounded_columns` last.
        """
        names = [*self.numeric_columns, *(name for each in self.computed_responses for name in each.columns)]
        names += [self.weights] if self.weights else []
        hidden = (name for name in dict.fromkeys(names) if name not in self.plain_predictors)
        numbers = [name for name in hidden if self.kinds.get(name) not in (TIME, DURATION)]
        return list(dict.fromkeys([*numbers, *self.bounded_columns]))

    @lazy
    def bounded_columns(self) -> list[str]:
        """Those that the subset holds to a bound as in `rh < 95`, which -999 would pass.

        Those that every fit reads anyway are left out. So are labels, which `id == 999` shows a column to be.
        """
        if self.condition is None:
            return []
        parts = self.condition.walk()
        matching = (COMPARISONS["=="], among)
        bounded = [name for each in parts if each.function in ORDERINGS for name in each.columns]
        matched = [each.arguments for each in parts if each.function in matching]
        others = {each.column for arguments in matched for each in arguments}
        others |= {*(each.column for each in self.factors), *self.by, *self.clusters, *self.effect_keys}
        others |= {*self.numeric_columns, self.weights}
        others |= {*self.response_columns} if len(self.responses) == 1 else set()
        return [name for name in dict.fromkeys(bounded) if name not in others]

    @property
    def right_side(self) -> str:
        if self.names is None:
            return self.parsed.right_side
        return " + ".join(self.names if self.intercept else ["0", *self.names]) or "1"

    @property
    def uses_time(self) -> bool:
        return any(kind in (TIME, DURATION) for kind in self.kinds.values())

    @property
    def calendar(self) -> str | None:
        """That of its timestamps, if it is a climate model's."""
        return next((each for each in self.zoned.values() if isinstance(each, str)), None)

    @property
    def time_unit_name(self) -> str:
        name = UNIT_NAMES[self.time_unit]
        return name.replace("365.25", str(DAYS_A_YEAR[self.calendar])) if self.calendar else name

    @lazy
    def new_roles(self) -> dict[str, Role]:
        """The columns that rows to predict must have, and what for."""
        return roles.of_members(self, roles.to_predict(self))

    @lazy
    def roles(self) -> dict[str, Role]:
        """The columns that rows to fit must have, once their kinds are known."""
        return roles.of_members(self, roles.to_fit(self))

    @lazy
    def bare_columns(self) -> set[str | None]:
        """Those that are variables as they stand, and so may turn out to be factors."""
        return {each.column for each in self.variables if not each.as_factor} if self.names is None else set()

    @lazy
    def open_roles(self) -> dict[str, Role]:
        """As `roles`, while a column that only stands bare may be of any kind."""
        return roles.of_members(self, roles.while_open(self))

    def having(self, **changes: Hashable) -> "Model":
        """As `replace`, but the same object for the same changes, so that what it derives is found once.

        Mappings are given as tuples of their items.
        """
        return _varied(self, tuple(changes.items()))

    def of_group(self, group: int) -> "Model":
        return replace(
            self, by=(), groups=None, learned={key: each[..., [group]] for key, each in self.learned.items()}
        )

    def of_responses(self, responses: np.ndarray) -> "Model":
        """For some of a batch's responses. New arrays then have their rows first."""
        if not self.own:
            return self
        written, cells = np.divmod(responses, max(self.n_cells, 1))
        copies = max(len(np.unique(written)), 1)
        cells = cells[: len(cells) // copies]
        return replace(
            self,
            each={name: [values[cell] for cell in cells] for name, values in self.each.items()},
            learned={key: each[:, :, cells] if each.ndim > 3 else each for key, each in self.learned.items()},
            n_cells=len(cells),
            copies=copies,
            along=[each if isinstance(each, str) else place for place, each in enumerate(self.along)],
        )

    def check_kind(self, column: Column) -> None:
        """Refuse a column that means something else than it did, such as numbers in place of timestamps."""
        kind = column.kind
        if kind == NUMBER and not self.kinds:
            return
        for name in column.names or [column.name]:
            known = self.kinds.get(name, self.kinds.get(column.name, NUMBER))
            if (kind != known or kind == TIME) and not column.is_blank:
                check_same_kind(name, kind, known)
                if name in self.zoned:
                    check_same_zone(name, clock_of(column.zone), self.zoned[name])


@lru_cache(64)
def new_model(
    formula: str, names: tuple[str, ...] | None = None, named: bool = True, flat: bool = False
) -> Model:
    """A formula's model, or with `names` that of arrays. It has no options yet."""
    parse_formula(formula)
    return Model(formula, () if names is None else (RESPONSES,), names, named, flat)


@lru_cache(256)
def _varied(model: Model, changes: tuple[tuple[str, Any], ...]) -> Model:
    fields: dict[str, Any] = dict(changes)
    fields.update({name: dict(fields[name]) for name in fields.keys() & {"kinds", "zoned", "each"}})
    return replace(model, **fields)


def check_same_kind(name: str, kind: str, known: str) -> None:
    if kind != known and {kind, known} & {TIME, DURATION} and BLANK not in (kind, known):
        raise TypeError(f"{name!r} holds {kind} here, but the model has it as {known}")


def formula_of_arrays(predictors: Sequence[str], intercept: bool) -> str:
    if not predictors and not intercept:
        raise ValueError("x has no columns and intercept is False, which leaves nothing to fit")
    return f". ~ {int(intercept)}" + (f" + `{PREDICTORS}`" if predictors else "")
