"""From a formula and a frame to the columns of a design, with R's rules for factors."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from fastreg import limits
from fastreg.engine.design import Block, Design
from fastreg.engine.threads import run
from fastreg.inputs.columns import Columns, Part
from fastreg.inputs.computing import Piece
from fastreg.inputs.expressions import Variable
from fastreg.inputs.formula import parse_formula
from fastreg.inputs.frames import Frame
from fastreg.inputs.keys import Keys, encode, encode_keys
from fastreg.inputs.labels import GroupIndex, number_in, text_of
from fastreg.inputs.recipe import Chunk, Recipe, weights_block
from fastreg.inputs.series import CATEGORY, FLAG, TEXT
from fastreg.lazy import lazy

_ROWS_FOR_THREADS = 1 << 15


@dataclass
class FormulaRecipe(Recipe):
    formula: str = ""
    dot: list[str] = field(default_factory=list)  # the columns that '.' stood for
    levels: dict[str, list[str]] = field(default_factory=dict)  # of each factor, by its column
    learned: dict[str, np.ndarray] = field(default_factory=dict)  # shaped (degree, 2, group)
    groups: Any = None  # the labels of those groups, which a saved model has among its own
    na_values: list[Any] = field(default_factory=list)  # as its files were read, for those it reads later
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
            each
            for each in self.variables
            if each.as_factor or each.column in self.levels or self.kinds.get(each.column or "") in kinds
        ]

    @lazy
    def _layout(self) -> list[list[Part]]:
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
                    parts.append(Part(variable, [variable.label + power for power in powers or [""]]))
            layout.append(parts)
            earlier.append(set(term))
        limits.check_terms(sum(math.prod(len(part.names) for part in parts) for parts in layout))
        return layout

    def _factor_part(self, variable: Variable, reduced: bool) -> Part:
        levels = self.levels[variable.columns[0]]
        # A factor with one level keeps it, so that the term shows up as aliased and does not just vanish.
        first = reduced and len(levels) > 1 and not self.every_level
        names = [f"{variable.label}[{'T.' if reduced else ''}{level}]" for level in levels[first:]]
        return Part(variable, names, tuple(range(first, len(levels))))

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
        keys, numeric = self.keys(frame), [each for each in self.variables if each not in self.factors]
        coded = {each: self.level_codes(frame, each.columns[0]) for each in self.factors}
        columns = Columns(
            frame.rows,
            self.numeric_columns(frame, numeric + self.responses if fitting else numeric),
            {each: codes for each, (codes, _) in coded.items()},
            Piece({}, self.learned, self.learned_groups(keys)),
            numeric,
        )
        responses = [columns.response(each) for each in self.responses] if fitting else []
        weights = weights_block(frame[self.weights]) if fitting and self.weights else None
        design = Design(frame.rows, [columns.term(parts) for parts in self._layout], responses, weights)
        chunk = Chunk(
            design,
            keys,
            None,
            sum(unseen for _, unseen in coded.values()),
            frame.index,
            undefined=columns.undefined,
        )
        return chunk.clustered(frame[self.cluster]) if fitting and self.cluster else chunk

    def keys(self, frame: Frame) -> Keys:
        return encode_keys([frame[name] for name in self.by], frame.rows)

    def learned_groups(self, keys: Keys) -> np.ndarray | None:
        """Each row's place in what was learned; the last for a group that is not there."""
        return None if self.groups is None else keys.grouping.recoded(self._group_index.find(keys.labels))

    @lazy
    def _group_index(self) -> GroupIndex:
        return GroupIndex(self.groups)

    def of_group(self, group: int) -> "FormulaRecipe":
        return replace(
            self, by=[], groups=None, learned={key: each[:, :, [group]] for key, each in self.learned.items()}
        )

    def fields(self) -> dict[str, Any]:
        plain = asdict(replace(self, groups=None)) | {
            "learned": {key: each.tolist() for key, each in self.learned.items()}
        }
        return {name: value for name, value in plain.items() if name != "groups"}

    def numeric_columns(self, frame: Frame, variables: Sequence[Variable]) -> dict[str, Block]:
        series = [frame[name] for name in dict.fromkeys(name for each in variables for name in each.columns)]
        blocks = run(self.numbers, series) if frame.rows > _ROWS_FOR_THREADS else map(self.numbers, series)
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


def _combinations(names: list[list[str]]) -> list[tuple[str, ...]]:
    return [combination[::-1] for combination in itertools.product(*names[::-1])]
