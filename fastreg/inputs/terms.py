"""From a formula and a frame to the columns of a design, with R's rules for factors."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastreg import limits
from fastreg.engine.design import FLOAT32_ROUNDING, FLOAT64_ROUNDING, Block, Design
from fastreg.engine.lazy import lazy
from fastreg.engine.threads import run, slices
from fastreg.inputs.expressions import Recurrence, Variable
from fastreg.inputs.formula import parse_formula
from fastreg.inputs.frames import Frame
from fastreg.inputs.keys import encode, encode_keys
from fastreg.inputs.labels import number_in, text_of
from fastreg.inputs.recipe import Chunk, Recipe, weights_block
from fastreg.inputs.series import CATEGORY, FLAG, TEXT

_ROWS_IN_CACHE = 1 << 15


class _Part(NamedTuple):
    """A variable's share in a term."""

    variable: Variable
    names: list[str]
    levels: tuple[int, ...] | None = None


@dataclass
class FormulaRecipe(Recipe):
    formula: str = ""
    dot: list[str] = field(default_factory=list)  # the columns that '.' stood for
    levels: dict[str, list[str]] = field(default_factory=dict)  # of each factor, by its column
    learned: dict[str, Recurrence] = field(default_factory=dict)
    every_level: bool = False  # no level is left out as the baseline, since it may yet turn out unused

    @lazy
    def _expanded(self) -> tuple[list[Variable], list[tuple[Variable, ...]], bool]:
        responses, terms, intercept = parse_formula(self.formula).expand(self.dot)
        if not responses or not (terms or intercept):
            raise ValueError(f"{self.formula!r:.200} leaves no {'terms' if responses else 'response'} to fit")
        if odd := [each.label for each in responses if each.as_factor or each.degree]:
            raise ValueError(f"a response must be one column of numbers, which {odd[0]!r} is not")
        return responses, terms, intercept

    @property
    def intercept(self) -> bool:
        return self._expanded[2]

    @property
    def right_side(self) -> str:
        return parse_formula(self.formula).right_side

    @property
    def responses(self) -> list[Variable]:
        return self._expanded[0]

    @lazy
    def variables(self) -> list[Variable]:
        """Those on the right-hand side."""
        return list(dict.fromkeys(variable for term in self._expanded[1] for variable in term))

    @lazy
    def factors(self) -> list[Variable]:
        kinds = (TEXT, CATEGORY, FLAG)
        return [
            each for each in self.variables if each.as_factor or self.kinds.get(each.column or "") in kinds
        ]

    @lazy
    def _layout(self) -> list[list[_Part]]:
        layout, earlier, has_constant = [], [set[Variable]()], self.intercept
        for term in self._expanded[1]:
            parts = []
            for variable in term:
                if variable in self.factors:
                    # R's rule: leave the first level out if the term without this factor is already in.
                    reduced = has_constant and any(set(term) - {variable} <= other for other in earlier)
                    parts.append(self._factor_part(variable, reduced))
                    has_constant = True
                else:
                    powers = [f"[{power + 1}]" for power in range(variable.degree or 0)]
                    parts.append(_Part(variable, [variable.label + power for power in powers or [""]]))
            layout.append(parts)
            earlier.append(set(term))
        limits.check_terms(sum(math.prod(len(part.names) for part in parts) for parts in layout))
        return layout

    def _factor_part(self, variable: Variable, reduced: bool) -> _Part:
        levels = self.levels[variable.columns[0]]
        # A factor with one level keeps it, so that the term shows up as aliased and does not just vanish.
        first = reduced and len(levels) > 1 and not self.every_level
        names = [f"{variable.label}[{'T.' if reduced else ''}{level}]" for level in levels[first:]]
        return _Part(variable, names, tuple(range(first, len(levels))))

    @lazy
    def predictors(self) -> list[str]:
        return [
            ":".join(names)
            for parts in self._layout
            for names in _combinations([part.names for part in parts])
        ]

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [
            (":".join(part.variable.label for part in parts), math.prod(len(part.names) for part in parts))
            for parts in self._layout
        ]

    def chunk(self, frame: Frame, fitting: bool = True) -> Chunk:
        """For a prediction, the responses, weights and clusters are not read."""
        design, unseen = self.design(frame, fitting)
        keys = encode_keys([frame[name] for name in self.by], frame.rows)
        clusters = encode_keys([frame[self.cluster]], frame.rows) if fitting and self.cluster else None
        return Chunk(design, keys, clusters, unseen, frame.index)

    def design(self, frame: Frame, fitting: bool) -> tuple[Design, int]:
        """Also returns how many rows have a factor level that the model does not."""
        numeric = [each for each in self.variables if each not in self.factors]
        columns = self.numeric_columns(frame, numeric + self.responses if fitting else numeric)
        coded = {each: self.level_codes(frame, each.columns[0]) for each in self.factors}
        derived = {name for each in self.variables if each.column is None for name in each.columns}

        def block(parts: Sequence[_Part]) -> Block:
            variable, _, levels = parts[0]
            if len(parts) == 1 and levels is not None:
                return Block(coded[variable][0], levels=levels)
            if len(parts) == 1 and variable.column is not None:
                plain = columns[variable.column]
                # Terms computed from this column are exact functions of it, so its rounding is no noise.
                exact = variable.column in derived and plain.rounding >= FLOAT32_ROUNDING
                return replace(plain, rounding=FLOAT64_ROUNDING) if exact else plain
            inputs: dict[Any, Block] = {}
            for variable, _, levels in parts:
                if levels is None:
                    inputs |= {name: columns[name] for name in variable.columns}
                else:
                    inputs[variable] = Block(coded[variable][0], levels=levels)
            width = math.prod(len(part.names) for part in parts)
            return Block(compute(lambda values: self._product(parts, values), inputs, frame.rows, width))

        responses = [block([_Part(each, [each.label])]) for each in self.responses] if fitting else []
        weights = weights_block(frame[self.weights]) if fitting and self.weights else None
        design = Design(frame.rows, [block(parts) for parts in self._layout], responses, weights)
        return design, sum(unseen for _, unseen in coded.values())

    def numeric_columns(self, frame: Frame, variables: Sequence[Variable]) -> dict[str, Block]:
        series = [frame[name] for name in dict.fromkeys(name for each in variables for name in each.columns)]
        blocks = run(self.numbers, series) if frame.rows > _ROWS_IN_CACHE else map(self.numbers, series)
        return {each.name: block for each, block in zip(series, blocks, strict=True)}

    def level_codes(self, frame: Frame, column: str) -> tuple[np.ndarray, int]:
        """Each row's level as float32, NaN if missing or unknown, and how many rows have an unknown one."""
        labels, grouping = encode(frame[column])
        known = {level: code for code, level in enumerate(self.levels[column])}
        values = labels.to_pylist()
        spellings = [(text_of(each), text_of(number_in(each)), str(each).capitalize()) for each in values]
        flags = self.levels[column] == ["False", "True"]
        codes = [
            np.nan
            if value is None
            else next((known[each] for each in texts[: 2 + flags] if each in known), np.nan)
            for value, texts in zip(values, spellings, strict=True)
        ]
        unknown = np.isnan(codes) & np.array([value is not None for value in values], bool)
        unseen = int(grouping.sizes[unknown].sum()) if unknown.any() else 0
        return grouping.recoded(np.array(codes, np.float32).view(np.int32)).view(np.float32), unseen

    def _product(self, parts: Sequence[_Part], values: Mapping[Any, np.ndarray]) -> np.ndarray:
        product: Any = None
        for variable, names, levels in parts:
            own = variable.node.evaluate(values, self.learned) if levels is None else values[variable]
            own = np.reshape(own, (-1, len(names))).T
            if product is not None:  # as in R, earlier variables vary fastest
                own = (own[:, None] * product).reshape(len(own) * len(product), -1)
            product = own
        return product.T


def _combinations(names: list[list[str]]) -> list[tuple[str, ...]]:
    return [combination[::-1] for combination in itertools.product(*names[::-1])]


def compute(
    function: Callable[[Mapping[Any, np.ndarray]], np.ndarray],
    inputs: Mapping[Any, Block],
    rows: int,
    width: int = 1,
) -> np.ndarray:
    """Evaluate `width` columns in float64, a cache-sized piece at a time."""
    result = np.empty((rows, width), order="F")

    def fill(part: slice) -> None:
        values, invalid = {key: block.take(part).floats() for key, block in inputs.items()}, []
        with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
            result[part] = np.reshape(function(values), (-1, width))
        if invalid and values:  # an infinity must not pass for a gap by way of `inf * 0` or `sin(inf)`
            stacked = np.column_stack(list(values.values()))
            broken = np.isinf(stacked).any(axis=1) & ~np.isnan(stacked).any(axis=1)
            result[part][broken[:, None] & np.isnan(result[part])] = np.inf

    run(fill, slices(rows, max(2 * _ROWS_IN_CACHE // width, 2048)))
    return result
