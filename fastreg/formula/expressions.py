"""The variables of a formula: a column, or a call of one of the listed functions."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fastreg.formula.column_tests import ColumnTest
from fastreg.formula.functions import (
    COMPARING,
    COMPARISONS,
    COS,
    FALSE_IF_UNKNOWN,
    LOGICAL,
    SIN,
    Function,
    both,
    either,
    negation,
)
from fastreg.formula.operands import Operands
from fastreg.formula.transforms import Argument, Transform
from fastreg.lazy import lazy

_OF_DIFFERENCE = {np.subtract, *COMPARISONS.values()}


@dataclass(frozen=True)
class Expression:
    """A column, a number, a test, or a function or transform of expressions.

    `key` is its canonical spelling. A factor's `leading` levels come first, and one that is an int is a
    position, counted from 1. With `lists_all`, it may have no others. The value of a `cut` is a place among
    its `intervals`.
    """

    key: str
    label: str = field(default="", compare=False)  # as the user wrote it
    column: str | None = field(default=None, compare=False)
    as_factor: bool = field(default=False, compare=False)
    number: float | None = field(default=None, compare=False)
    remainder: int = field(default=0, compare=False)  # what rounding took from the number
    function: Function | None = field(default=None, compare=False)
    transform: Transform | None = field(default=None, compare=False)
    arguments: tuple["Expression", ...] = field(default=(), compare=False)
    test: ColumnTest | None = field(default=None, compare=False)
    is_logical: bool = field(default=False, compare=False)
    is_offset: bool = field(default=False, compare=False)
    leading: tuple[str | int, ...] = field(default=(), compare=False)
    lists_all: bool = field(default=False, compare=False)
    intervals: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        return cls(f"`{name}`", name, name)

    @classmethod
    def of_number(cls, number: float) -> "Expression":
        return cls(repr(number), number=number)

    @classmethod
    def of_integer(cls, number: int) -> "Expression":
        """A number to compare with, whose every digit counts against an int64 column."""
        return cls(str(number), number=float(number), remainder=number - int(float(number)))

    @classmethod
    def of_test(cls, test: ColumnTest) -> "Expression":
        return cls(f"{test.relation}(`{test.column}`,{list(test.texts)})", test=test, is_logical=True)

    @classmethod
    def of_call(cls, function: Function, *arguments: "Expression") -> "Expression":
        key = f"{function.__name__}({','.join(each.key for each in arguments)})"
        return cls(key, function=function, arguments=arguments, is_logical=function in LOGICAL)

    def walk(self) -> list["Expression"]:
        """This and all within it, innermost first."""
        return [*(each for argument in self.arguments for each in argument.walk()), self]

    @lazy
    def columns(self) -> list[str]:
        """Those whose values it takes, which leaves out any that it only tests."""
        return list(dict.fromkeys(each.column for each in self.walk() if each.column is not None))

    @lazy
    def tests(self) -> dict[str, ColumnTest]:
        return {each.key: each.test for each in self.walk() if each.test}

    @lazy
    def all_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *(test.column for test in self.tests.values())]))

    @property
    def suffixes(self) -> list[str]:
        return self.transform.suffixes if self.transform else [""]

    @property
    def is_one_number(self) -> bool:
        """Whether it gives a number for each row, as a response or a function's argument must."""
        return not (self.as_factor or self.intervals) and self.suffixes == [""]

    @property
    def passes(self) -> int:
        return self.transform.passes if self.transform else 0

    @property
    def hides_size(self) -> bool:
        """Its values may be much smaller than those it was computed from, whose rounding they still carry."""
        return bool(self.transform and self.transform.hides_size) or self.function in (SIN, COS)

    @property
    def cancelled(self) -> float:
        """The size of the numbers that are added or subtracted, as in `x - 273.15`, in the result's scale."""
        numbers = [abs(each.number or 0.0) for each in self.arguments]
        inner = sum(each.cancelled for each in self.arguments)
        if self.function in (np.add, np.subtract, np.positive, np.negative, np.abs):
            return inner + sum(numbers)
        if self.function is np.multiply:
            return inner * (numbers[0] or numbers[1])
        return inner / numbers[1] if self.function is np.divide and numbers[1] else 0.0

    def argument_in(self, operands: Operands, by_cell: bool) -> Argument:
        """What this expression's transform works on."""
        return Argument(partial(self.arguments[0].evaluate, operands), operands.places(by_cell))

    def evaluate(self, operands: Operands, less: np.ndarray | None = None) -> np.ndarray:
        """`less` is taken off a column of times or int64 while it still has all its digits."""
        if self.column is not None or self.test:
            return operands.column(self.column or self.key, less)
        if less is not None:
            return self.evaluate(operands) - less + self.remainder
        if self.transform:
            argument = self.argument_in(operands, operands.is_by_cell(self.key))
            return self.transform.evaluate(argument, operands.state(self.key))
        if self.function is None:
            return np.asarray(self.number)
        subtracts_plainly = self.function is np.subtract and not self.arguments[1].arguments
        if subtracts_plainly and not self._pairs_integers(operands):
            return self.arguments[0].evaluate(operands, self.arguments[1].evaluate(operands))
        return self.function(*self._argument_values(operands))

    def _pairs_integers(self, operands: Operands) -> bool:
        """Whether all that matters is how an int64 column differs from another, or from a long number."""
        if self.function not in _OF_DIFFERENCE:
            return False
        others = [each for each in self.arguments if each.all_columns or abs(each.evaluate(operands)) < 2**53]
        return bool(others) and all(operands.is_integer(each.column) for each in others)

    def _argument_values(self, operands: Operands) -> list[np.ndarray]:
        if self._pairs_integers(operands):
            nearby = self.arguments[1].evaluate(operands)
            return [argument.evaluate(operands, nearby) for argument in self.arguments]
        values = [argument.evaluate(operands) for argument in self.arguments]
        if self.function in COMPARING and any(map(operands.is_float32, (a.column for a in self.arguments))):
            # As in NumPy, a reading of 0.1 in float32 equals the 0.1 of the formula.
            return [each if np.ndim(each) else np.asarray(np.float32(each), float) for each in values]
        return values

    def is_certainly(self, truth: bool, operands: Operands) -> np.ndarray:
        """Where it is known to be true, or else false. Booleans are far quicker than values with NaN."""
        if self.function is negation:
            return self.arguments[0].is_certainly(not truth, operands)
        if self.function in (both, either):
            left, right = (each.is_certainly(truth, operands) for each in self.arguments)
            return left & right if (self.function is both) == truth else left | right
        if truth and self.function in FALSE_IF_UNKNOWN:
            return FALSE_IF_UNKNOWN[self.function](*self._argument_values(operands))
        values = self.evaluate(operands)
        return np.abs(values) > 0 if truth else values == 0
