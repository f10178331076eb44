"""`Builder`: the columns of a model's terms and responses, read in place or else computed."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.data.column import Column
from fastreg.data.frame import PREDICTORS
from fastreg.engine.design import FLOAT64_ROUNDING, Block, OwnColumn, Predictor
from fastreg.formula.coding import Coding, width_of
from fastreg.formula.expressions import Expression
from fastreg.formula.factors import level_order
from fastreg.formula.functions import are_truths
from fastreg.formula.inputs import Inputs
from fastreg.formula.intervals import intervals_of
from fastreg.formula.operands import Operands, compute
from fastreg.formula.undefined import ALL_DEFINED

_HIDDEN_ROUNDING = 2.0**-33  # allows for a source some 500,000 times the size
_MICROSECOND = 1000.0
_Term = Sequence[Coding]


class Builder:
    """For one frame. It counts the rows that it makes missing, other than those that are `left_out`."""

    def __init__(self, inputs: Inputs, left_out: np.ndarray | None = None) -> None:
        self._inputs = inputs
        self._model = inputs.model
        self._left_out = left_out
        self._codes: dict[object, np.ndarray] = {}  # so that terms of the same factors share one array
        self._trusted: str | None = None  # a column whose own rounding is left out of account
        self.unseen = 0
        self.undefined = ALL_DEFINED

    def predictors(self) -> Sequence[Predictor]:
        model = self._model
        inputs = self._inputs
        if PREDICTORS in inputs.frame.places:
            columns = inputs.frame.take([PREDICTORS])
            blocks = inputs.converted(columns)
            if not model.own:
                return blocks
            return [
                OwnColumn([block]) if each.is_own else block
                for each, block in zip(columns, blocks, strict=True)
            ]
        if model.is_plain:
            if model.names is None and model.own:
                return list(map(inputs.column, model.numeric_columns))
            return inputs.converted(inputs.frame.take(model.numeric_columns))
        inputs.load([name for name in model.numeric_columns if name not in model.own])
        # With a single coarse column, as in `x + I(x^2)`, all terms share its rounding, so that is no noise.
        coarse = [name for name in model.numeric_columns if self._rounding(name) > FLOAT64_ROUNDING]
        if len(coarse) == 1 and any(
            each.column is None and not (each.is_logical or each.intervals) and coarse[0] in each.columns
            for each in model.variables
        ):
            self._trusted = coarse[0]
        found = [column for term in model.codings for column in self._term(term)]
        self._trusted = None
        return found

    def responses(self) -> tuple[Sequence[Column | None], list[Block]]:
        """The columns that they were read from, and the blocks. One that the cells share is repeated."""
        model = self._model
        inputs = self._inputs
        if not model.computed_responses and (model.names is not None or not model.own):
            columns = inputs.frame.take(model.response_labels)
            blocks = inputs.converted(columns)
            return columns, inputs.for_each_cell(blocks) if model.own else blocks
        read_from: list[Column | None] = []
        blocks = []
        for each in model.responses:
            own = inputs.blocks(each) if isinstance(each, str) else self._computed([Coding(each, [""])])
            blocks += inputs.for_each_cell(own) if model.own else own
            read_from += inputs.columns(each) if isinstance(each, str) else [None]
        return read_from, blocks

    def offset(self) -> Predictor | None:
        offset = self._model.offset
        return self._as_columns(self._computed([Coding(offset, [""])]), [offset])[0] if offset else None

    def _rounding(self, name: str) -> float:
        if name == self._trusted:
            return FLOAT64_ROUNDING
        return max((block.rounding for block in self._inputs.blocks(name)), default=FLOAT64_ROUNDING)

    def _as_columns(self, blocks: list[Block], variables: Sequence[Expression]) -> Sequence[Predictor]:
        if any(map(self._model.is_own, variables)):
            return [self._inputs.as_own([block]) for block in blocks]
        return blocks

    def _term(self, term: _Term) -> Sequence[Predictor]:
        variables = [coding.variable for coding in term]
        if any(coding.levels for coding in term) and not any(map(self._model.is_own, variables)):
            return self._by_level(term)
        variable = variables[0]
        if len(term) == 1 and variable.column is not None and not term[0].levels:
            blocks = self._inputs.blocks(variable.column)
            if variable.column == self._trusted:
                blocks = [replace(block, rounding=FLOAT64_ROUNDING) for block in blocks]
            return [self._inputs.as_own(blocks)] if self._model.is_own(variable) else blocks
        blocks = self._computed(term)
        if len(term) == 1 and variable.hides_size:
            blocks = [replace(each, rounding=max(64 * each.rounding, _HIDDEN_ROUNDING)) for each in blocks]
        return self._as_columns(blocks, variables)

    def _by_level(self, term: _Term) -> list[Block]:
        """Indicators of the factors' joint levels, times the product of any numbers, and never made dense."""
        factors = [coding for coding in term if coding.levels]
        indicators = self._indicators(factors[0]) if len(factors) == 1 else self._joint_indicators(factors)
        numbers = [coding for coding in term if not coding.levels]
        if not numbers:
            return [indicators]
        name = numbers[0].variable.column if len(numbers) == 1 else None
        if name and (plain := self._inputs.block(name)).values.dtype == np.float64:
            product = Block(plain.values[:, None], self._rounding(name))
        else:
            (product,) = self._computed(numbers)
        multipliers = list(product.values.T)
        # Each column's place among the joint levels, and among the product's columns.
        places = np.indices([len(coding.names) for coding in term]).reshape(len(term), -1, order="F")
        is_factor = np.array([bool(coding.levels) for coding in term])
        joint, which = (
            np.ravel_multi_index(
                tuple(places[chosen]), [len(each.names) for each in codings], order="F"
            ).tolist()
            for chosen, codings in ((is_factor, factors), (~is_factor, numbers))
        )
        levels = indicators.levels or ()
        rounding = max(product.rounding, FLOAT64_ROUNDING)
        return [
            Block(
                indicators.values,
                rounding,
                unit=product.unit,
                levels=tuple(levels[place] for place, _ in run),
                multiplier=multipliers[column],
            )
            for column, run in itertools.groupby(zip(joint, which, strict=True), key=lambda pair: pair[1])
        ]

    def _indicators(self, coding: Coding) -> Block:
        variable = coding.variable
        key = variable.column or variable.key, variable.leading
        if key not in self._codes:
            if self._model.is_condition(variable):
                self._codes[key] = self._truths(variable)
            elif variable.intervals:
                self._codes[key] = self._interval_codes(variable)
            else:
                self._codes[key] = self._level_codes(variable)
        return Block(self._codes[key], levels=coding.levels)

    def _values_of(self, variable: Expression) -> np.ndarray:
        (block,) = self._computed([Coding(variable, [""])])
        return block.values if self._model.is_own(variable) else block.values[:, 0]

    def _truths(self, condition: Expression) -> np.ndarray:
        values = self._values_of(condition)
        if not (condition.is_logical or are_truths(values)):
            raise TypeError(f"{condition.label!r} holds numbers here, but the model has it as booleans")
        return values.astype(np.float32)

    def _interval_codes(self, cut: Expression) -> np.ndarray:
        """As `_level_codes`. The model's levels are those of the intervals that had rows."""
        places = self._model.levels[cut.key].find(intervals_of(cut))
        outside = len(places)
        intervals = np.fmin(self._values_of(cut), outside).astype(np.int32)
        if (places < 0).any():
            self.unseen += int(np.isin(intervals, np.flatnonzero(places < 0)).sum())
        codes = np.append(np.where(places < 0, math.nan, places), math.nan)
        return codes.astype(np.float32)[intervals]

    def _level_codes(self, factor: Expression) -> np.ndarray:
        """Each row's level as float32, and NaN if that is missing or unknown."""
        name = factor.columns[0]
        labels, grouping = self._inputs.frame.labelled(name)
        levels = self._model.levels[name]
        places = levels.find(labels)
        unknown = (places < 0) & ~labels.missing()
        self.unseen += int(grouping.sizes[unknown].sum()) if unknown.any() else 0
        ranks = np.argsort(level_order(factor, levels))[places] if factor.leading else places
        codes = np.where(places < 0, math.nan, ranks).astype(np.float32)
        return grouping.recoded(codes.view(np.int32)).view(np.float32)

    def _joint_indicators(self, factors: _Term) -> Block:
        """A code for each combination of levels, baselines included, where earlier factors vary fastest."""
        blocks = list(map(self._indicators, factors))
        key = tuple(id(block.values) for block in blocks)
        all_levels = [coding.levels or () for coding in factors]
        strides = np.cumprod([1, *(levels[-1] + 1 for levels in all_levels[:-1])]).tolist()
        if key not in self._codes:
            operands = self._inputs.operands(
                {str(place): Block(each.values) for place, each in enumerate(blocks)}
            )
            joint, _ = compute(partial(_joint_codes, strides), operands)
            self._codes[key] = joint[:, 0].astype(np.float32)
        combinations = itertools.product(*all_levels[::-1])
        return Block(
            self._codes[key], levels=tuple(int(np.dot(each[::-1], strides)) for each in combinations)
        )

    def _computed(self, term: _Term) -> list[Block]:
        """The product of a term's variables: a block of all its columns, or a matrix of cells for each."""
        inputs = self._inputs
        blocks = {}
        unit = 1.0
        for coding in term:
            variable = coding.variable
            if coding.levels is not None:
                blocks[variable.key] = self._indicators(coding)
            elif variable.column is not None:
                # Microseconds since 1970 are exact in float64, and days are not.
                block = inputs.block(variable.column)
                blocks[variable.key] = replace(block, unit=min(block.unit, _MICROSECOND))
                unit *= block.unit / blocks[variable.key].unit
            else:
                blocks |= inputs.operand_blocks([variable])
        operands = inputs.operands(blocks)
        left_out = self._left_out
        if left_out is not None and left_out.ndim > 1 and operands.cells is None:
            left_out = np.asarray(left_out.all(axis=1))
        values, undefined = compute(partial(_product, term), operands, width_of(term), left_out)
        self.undefined |= undefined.without_codes_of(self._model.na_values.trusts)
        sources = [name for coding in term if coding.levels is None for name in coding.variable.columns]
        rounding = max(map(self._rounding, sources), default=0.0)
        carried = rounding * term[0].variable.cancelled if len(term) == 1 else 0.0
        arrays = [values] if operands.cells is None else list(np.moveaxis(values, -1, 0))
        return [Block(each, max(rounding, FLOAT64_ROUNDING), unit=unit, carried=carried) for each in arrays]


def _joint_codes(strides: Sequence[int], operands: Operands) -> np.ndarray:
    return np.sum([operands.column(str(place)) * stride for place, stride in enumerate(strides)], axis=0)


def _product(term: _Term, operands: Operands) -> np.ndarray:
    def values_of(variable: Expression) -> np.ndarray:
        return (
            operands.column(variable.key) if variable.key in operands.blocks else variable.evaluate(operands)
        )

    if len(term) == 1:
        return values_of(term[0].variable)
    product, *others = (np.reshape(values_of(coding.variable), (-1, len(coding.names))).T for coding in term)
    for values in others:  # as in R, earlier variables vary fastest
        product = (values[:, None] * product).reshape(len(values) * len(product), -1)
    return product.T
