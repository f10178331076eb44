"""`Specification`: a model's fields, and what its formula and options say."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from fastreg.data.calendar_parts import parts_among
from fastreg.data.column import FLAG
from fastreg.data.labels import Labels
from fastreg.formula.expressions import Expression
from fastreg.formula.parser import Formula, Term, parse_formula
from fastreg.formula.reading import read_condition
from fastreg.formula.tokens import PLACEHOLDER
from fastreg.lazy import lazy
from fastreg.na_values import NO_CODES, NaValues


@dataclass(frozen=True, eq=False)
class Specification:
    """The part of a `Model` that is saved. The model adds the columns of the design that follow from it."""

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
    zoned: Mapping[str, bool | str] = field(default_factory=dict)  # of timestamps; see `clock_of`
    zones: Mapping[str, str] = field(default_factory=dict)  # for calendar parts, with "" for no zone
    levels: Mapping[str, Labels] = field(default_factory=dict)  # by a factor's column or a `cut`'s key
    every_level: bool = False  # no level is left out as the baseline, since that one may turn out unused
    learned: Mapping[str, np.ndarray] = field(default_factory=dict)  # each transform's state
    groups: Labels | None = None  # those along the last axis of the states
    subset: str | None = None
    own: Sequence[str] = ()  # the names whose values differ by cell, which is one fit of each group
    each: Mapping[str, Sequence[str | int]] = field(default_factory=dict)  # a placeholder's value by cell
    n_cells: int = 0
    copies: int = 1  # of each own column, since each of a formula's responses has all the cells
    along: Sequence[int | str] = ()  # the axes or dimensions of the rows, where new rows must have them too

    @lazy
    def parsed(self) -> Formula:
        return parse_formula(self.formula)

    @lazy
    def _expanded(self) -> tuple[list[Term], bool]:
        terms, intercept = self.parsed.terms(self.dot)
        if not (terms or intercept or self.effects):
            raise ValueError(f"{self.formula!r:.200} leaves no terms to fit")
        return terms, intercept

    @property
    def expanded_terms(self) -> list[Term]:
        return self._expanded[0]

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
    def condition(self) -> Expression | None:
        return None if self.subset is None else read_condition(self.subset)

    @lazy
    def offset(self) -> Expression | None:
        offsets = self.parsed.offsets
        return reduce(partial(Expression.of_call, np.add), offsets) if offsets else None

    @lazy
    def named_columns(self) -> list[str]:
        """All that the formula and the options name."""
        tested = self.condition.all_columns if self.condition else ()
        return list(dict.fromkeys([*self.parsed.columns, *tested, *self.option_columns]))

    @lazy
    def templates(self) -> list[str]:
        """The names that have a placeholder."""
        return [name for name in self.named_columns if "{" in name and re.search(PLACEHOLDER, name)]

    def members(self, name: str) -> Sequence[str]:
        """The columns that a name stands for."""
        return self._members.get(name) or (name,)

    @lazy
    def _members(self) -> dict[str, list[str]]:
        return {
            name: list(map(partial(name.replace, f"{{{placeholder}}}"), map(str, values)))
            for placeholder, values in self.each.items()
            for name in self.own
        }

    def is_own(self, expression: Expression) -> bool:
        return any(name in self.own for name in expression.all_columns)

    def is_condition(self, variable: Expression) -> bool:
        """Whether it is true or false, and so a factor whose levels need no learning."""
        return variable.is_logical or (
            variable.column in self.own and self.kinds.get(variable.columns[0]) == FLAG
        )

    @lazy
    def calendar_columns(self) -> list[str]:
        """The columns of times that it reads by their clock: for calendar parts, or to compare with text."""
        tests = [*self.parsed.tests, *(self.condition.tests.values() if self.condition else ())]
        names = [*parts_among(self.named_columns), *(test.column for test in tests if test.is_dated)]
        members = [member for name in names for member in self.members(name)]
        return list(dict.fromkeys(map(parts_among(members).get, members, members)))
