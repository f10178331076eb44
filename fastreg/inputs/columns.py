"""The design's columns for a formula's terms: read in place where possible, and otherwise computed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.design import FLOAT64_ROUNDING, Block
from fastreg.inputs.computing import Piece, compute
from fastreg.inputs.expressions import Variable

_HIDDEN_ROUNDING = 2.0**-33  # allows for a source some 500,000 times the size


class Part(NamedTuple):
    """A variable's share in a term."""

    variable: Variable
    names: list[str]
    levels: tuple[int, ...] | None = None


class Columns:
    def __init__(
        self,
        rows: int,
        numbers: dict[str, Block],
        codes: dict[Variable, np.ndarray],
        piece: Piece,
        predictors: list[Variable],
    ) -> None:
        self._rows, self._numbers, self._codes, self._piece, self.undefined = rows, numbers, codes, piece, 0
        self._rounding = {name: block.rounding for name, block in numbers.items()}
        # With a single coarse column, as in `x + I(x^2)`, all terms share its rounding, so that is no noise.
        coarse = {
            name for each in predictors for name in each.columns if numbers[name].rounding > FLOAT64_ROUNDING
        }
        if len(coarse) == 1 and any(
            each.column is None and coarse & set(each.columns) for each in predictors
        ):
            self._rounding[coarse.pop()] = FLOAT64_ROUNDING

    def response(self, variable: Variable) -> Block:
        return (
            self._computed([Part(variable, [""])])
            if variable.column is None
            else self._numbers[variable.column]
        )

    def term(self, parts: Sequence[Part]) -> Block:
        variable, _, levels = parts[0]
        if len(parts) > 1:
            return self._computed(parts)
        if levels is not None:
            return Block(self._codes[variable], levels=levels)
        if variable.column is not None:
            return replace(self._numbers[variable.column], rounding=self._rounding[variable.column])
        block = self._computed(parts)
        return (
            replace(block, rounding=max(64 * block.rounding, _HIDDEN_ROUNDING))
            if variable.hides_size
            else block
        )

    def _computed(self, parts: Sequence[Part]) -> Block:
        inputs, unit = dict[Any, Block](), 1.0
        for variable, _, levels in parts:
            if levels is not None:
                inputs[variable] = Block(self._codes[variable], levels=levels)
            elif variable.column is not None:
                block = self._numbers[variable.column]
                # Microseconds since 1970 are exact in float64, and days are not.
                inputs[variable] = replace(block, unit=1000.0) if block.unit > 1000 else block
                unit *= block.unit / inputs[variable].unit
            else:
                inputs |= {name: self._numbers[name] for name in variable.columns}
        width = math.prod(len(part.names) for part in parts)
        values, undefined = compute(
            partial(_product, parts), self._piece._replace(blocks=inputs), self._rows, width
        )
        self.undefined = max(self.undefined, undefined)
        sources = [
            self._rounding[name] for each, _, levels in parts if levels is None for name in each.columns
        ]
        carried = max(sources, default=0) * parts[0].variable.node.cancelled if len(parts) == 1 else 0.0
        return Block(values, max([FLOAT64_ROUNDING, *sources]), unit=unit, carried=carried)


def _product(parts: Sequence[Part], piece: Piece) -> np.ndarray:
    product: Any = None
    for variable, names, _ in parts:
        own = piece.column(variable) if variable in piece.blocks else variable.node.evaluate(piece)
        own = np.reshape(own, (-1, len(names))).T
        if product is not None:  # as in R, earlier variables vary fastest
            own = (own[:, None] * product).reshape(len(own) * len(product), -1)
        product = own
    return product.T
