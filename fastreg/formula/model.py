"""`Model`: a formula's terms, and all that was learned for them."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastreg import limits
from fastreg.data.calendar_parts import parts_among
from fastreg.data.column import BLANK, CATEGORY, DURATION, FLAG, NUMBER, TEXT, TIME, Column, check_same_zone
from fastreg.data.frame import PREDICTORS, RESPONSES
from fastreg.data.labels import Labels
from fastreg.files import Role
from fastreg.formula.expressions import Expression
from fastreg.formula.parser import Formula, Term, parse_formula
from fastreg.lazy import lazy
from fastreg.na_values import NO_CODES, NaValues


class Coding(NamedTuple):
    """The columns that a variable brings to a term: their names and, for a factor, their levels."""

    variable: Expression
    names: list[str]
    levels: tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """All that it takes to turn rows into a design, at fitting time and for every later prediction.

    Arrays are a model of plain terms. Its formula has one variable, `PREDICTORS`, whose columns are `names`.
    """

    formula: str
    dot: Sequence[str] = ()  # the columns that '.' stood for
    names: Sequence[str] | None = None
    named: bool = True  # the names are the user's, so new frames are matched by name
    flat: bool = False  # x was a one-dimensional array
    by: Sequence[str] = ()
    weights: str | None = None
    cluster: str | Sequence[str] | None = None  # see `clusters`
    on: str | None = None
    time_unit: str = "D"
    na_values: NaValues = NO_CODES
    kinds: Mapping[str, str] = field(default_factory=dict)  # of the columns that do not hold numbers
    zoned: Mapping[str, bool] = field(default_factory=dict)  # of those that hold timestamps
    zones: Mapping[str, str] = field(default_factory=dict)  # for calendar parts, with "" for no zone
    levels: Mapping[str, Labels] = field(default_factory=dict)  # of each factor, by its column
    every_level: bool = False  # no level is left out as the baseline, since that one may turn out unused
    learned: Mapping[str, np.ndarray] = field(default_factory=dict)  # each transform's state
    groups: Labels | None = None  # those along the last axis of the states

    @lazy
    def parsed(self) -> Formula:
        return parse_formula(self.formula)

    @lazy
    def _expanded(self) -> tuple[list[Term], bool]:
        terms, intercept = self.parsed.terms(self.dot)
        if not (terms or intercept or self.effects):
            raise ValueError(f"{self.formula!r:.200} leaves no terms to fit")
        return terms, intercept

    @lazy
    def intercept(self) -> bool:
        return self._expanded[1] and not self.effects

    @lazy
    def effects(self) -> list[tuple[str, ...]]:
        """The keys of each fixed effect."""
        return self.parsed.effects

    @lazy
    def effect_keys(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.effects)))

    @lazy
    def clusters(self) -> Sequence[str]:
        return (self.cluster,) if isinstance(self.cluster, str) else tuple(self.cluster or ())

    @lazy
    def option_columns(self) -> list[str]:
        return [*self.by, *self.clusters, *filter(None, (self.weights, self.on))]

    @lazy
    def calendar_columns(self) -> list[str]:
        """The columns of times whose calendar parts it reads."""
        return list(dict.fromkeys(parts_among([*self.parsed.columns, *self.option_columns]).values()))

    @lazy
    def responses(self) -> list[Expression | str]:
        """Plain columns by name, and computed ones as expressions."""
        for each in self.computed_responses:
            if each.as_factor or each.suffixes != [""]:
                raise ValueError(f"a response must be one column of numbers, which {each.label!r} is not")
        responses = self.parsed.responses(self.dot)
        if not responses:
            raise ValueError(f"{self.formula!r:.200} leaves no response to fit")
        return responses

    @lazy
    def computed_responses(self) -> list[Expression]:
        return [each for each in self.parsed.named_responses if each.column is None or each.as_factor]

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
        return list(dict.fromkeys(variable for term in self._expanded[0] for variable in term))

    @lazy
    def factors(self) -> list[Expression]:
        return [
            each
            for each in self.variables
            if each.as_factor
            or each.column in self.levels
            or self.kinds.get(each.column or "") in (TEXT, CATEGORY, FLAG)
        ]

    @lazy
    def numeric_columns(self) -> list[str]:
        """The columns that the right side reads as numbers."""
        if self.names is not None:
            return list(self.names)
        return list(
            dict.fromkeys(
                name for each in self.variables if each not in self.factors for name in each.columns
            )
        )

    @lazy
    def time_columns(self) -> list[str]:
        """The columns whose sum orders the rows: `on`, or else the only timestamp with any time of day."""
        stamps = [name for name in self.numeric_columns if self.kinds.get(name) == TIME]
        if self.on or len(stamps) != 1:
            return [self.on] if self.on else []
        beside = [
            each.column
            for variable in self.variables
            for part in variable.walk()
            if part.function is np.add and stamps[0] in part.columns
            for each in part.arguments
        ]
        return stamps + [name for name in dict.fromkeys(beside) if name and self.kinds.get(name) == DURATION]

    @lazy
    def codings(self) -> list[list[Coding]]:
        """For each term, those of its variables."""
        codings = []
        earlier: list[set[Expression]] = [set()]
        has_constant = self.intercept or bool(self.effects)
        for term in self._expanded[0]:
            own = []
            for variable in term:
                if variable in self.factors:
                    # R's rule: leave the first level out if the term without this factor is already in.
                    contrasts = has_constant and any(set(term) - {variable} <= other for other in earlier)
                    own.append(self._factor_coding(variable, contrasts))
                    has_constant = True
                elif self.names is not None:
                    own.append(Coding(variable, list(self.names)))
                else:
                    own.append(Coding(variable, [variable.label + suffix for suffix in variable.suffixes]))
            codings.append(own)
            earlier.append(set(term))
        limits.check_terms(sum(map(width_of, codings)))
        return codings

    def _factor_coding(self, variable: Expression, contrasts: bool) -> Coding:
        levels = self.levels[variable.columns[0]].texts()
        # A factor with one level keeps it, so that the term shows up as aliased and does not just vanish.
        first = 1 if contrasts and len(levels) > 1 and not self.every_level else 0
        names = [f"{variable.label}[{'T.' if contrasts else ''}{level}]" for level in levels[first:]]
        return Coding(variable, names, tuple(range(first, len(levels))))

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
        return self.names is not None or len(self.plain_predictors) == len(self.predictors)

    @lazy
    def hidden_columns(self) -> list[str]:
        """The columns of numbers that reach the design only through computed terms, responses or weights.

        Those of the right side come first.
        """
        names = [*self.numeric_columns, *(name for each in self.computed_responses for name in each.columns)]
        names += [self.weights] if self.weights else []
        hidden = (name for name in dict.fromkeys(names) if name not in self.plain_predictors)
        return [name for name in hidden if self.kinds.get(name) not in (TIME, DURATION)]

    @property
    def right_side(self) -> str:
        if self.names is None:
            return self.parsed.right_side
        return " + ".join(self.names if self.intercept else ["0", *self.names]) or "1"

    @property
    def uses_time(self) -> bool:
        return any(kind in (TIME, DURATION) for kind in self.kinds.values())

    @lazy
    def new_roles(self) -> dict[str, Role]:
        """The columns that rows to predict must have, and what for."""
        roles = dict.fromkeys([*(each.columns[0] for each in self.factors), *self.effect_keys], Role.LEVEL)
        return roles | dict.fromkeys(self.by, Role.KEY) | dict.fromkeys(self.numeric_columns, Role.NUMBER)

    @lazy
    def roles(self) -> dict[str, Role]:
        """The columns that rows to fit must have, once their kinds are known."""
        roles = dict.fromkeys(self.clusters, Role.LEVEL) | self.new_roles
        return roles | dict.fromkeys(
            [*self.response_columns, *filter(None, (self.weights, self.on))], Role.NUMBER
        )

    @lazy
    def bare_columns(self) -> set[str | None]:
        """Those that are variables as they stand, and so may turn out to be factors."""
        return {each.column for each in self.variables if not each.as_factor} if self.names is None else set()

    @lazy
    def open_roles(self) -> dict[str, Role]:
        """As `roles`, while a column that only stands bare may be of any kind."""
        computed = [name for each in self.variables if each.column is None for name in each.columns]
        numbers = {*computed, *self.response_columns, self.weights, self.on}
        return self.roles | {
            name: Role.TERM
            for name in self.numeric_columns
            if name in self.bare_columns and name not in numbers
        }

    def having(self, **changes: Hashable) -> "Model":
        """As `replace`, but the same object for the same changes, so that what it derives is found once.

        Mappings are given as tuples of their items.
        """
        return _varied(self, tuple(changes.items()))

    def of_group(self, group: int) -> "Model":
        return replace(
            self, by=(), groups=None, learned={key: each[..., [group]] for key, each in self.learned.items()}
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
                    check_same_zone(name, column.zone is not None, self.zoned[name])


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
    fields.update({name: dict(fields[name]) for name in fields.keys() & {"kinds", "zoned", "zones"}})
    return replace(model, **fields)


def width_of(term: Sequence[Coding]) -> int:
    return math.prod(len(coding.names) for coding in term)


def check_same_kind(name: str, kind: str, known: str) -> None:
    if kind != known and {kind, known} & {TIME, DURATION} and BLANK not in (kind, known):
        raise TypeError(f"{name!r} holds {kind} here, but the model has it as {known}")


def formula_of_arrays(predictors: Sequence[str], intercept: bool) -> str:
    if not predictors and not intercept:
        raise ValueError("x has no columns and intercept is False, which leaves nothing to fit")
    return f". ~ {int(intercept)}" + (f" + `{PREDICTORS}`" if predictors else "")
