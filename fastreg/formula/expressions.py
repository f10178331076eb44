"""The variables of a formula: a column, or a call of one of the listed functions."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, wraps

import numpy as np

from fastreg.data.calendar_parts import PARTS
from fastreg.formula.operands import Operands
from fastreg.formula.tokens import FormulaError, Token, parse_python
from fastreg.formula.transforms import TRANSFORMS, Argument, Transform, power
from fastreg.lazy import lazy


def _periodic(function: np.ufunc) -> Callable[[np.ndarray], np.ndarray]:
    """Exactly zero where the angle's own rounding could explain the value, as in `sin(pi * k)`."""

    @wraps(function)
    def snapped(angle: np.ndarray) -> np.ndarray:
        value = function(angle)
        return np.where(np.abs(value) <= np.minimum(np.abs(angle) * 2.0**-51, 2.0**-20), 0.0, value)

    return snapped


_SIN, _COS = _periodic(np.sin), _periodic(np.cos)
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.positive, "log": np.log, "log10": np.log10, "log2": np.log2, "exp": np.exp, "sqrt": np.sqrt,
    "abs": np.abs, "sin": _SIN, "cos": _COS,
}  # fmt: skip
_OPERATORS: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: power,
}
_AS_FACTOR = ("C", "factor")
_ALLOWED = [*_FUNCTIONS, *TRANSFORMS, *_AS_FACTOR, *PARTS]


@dataclass(frozen=True)
class Expression:
    """A column, a number, or a function or transform of expressions. `key` is its canonical spelling."""

    key: str
    label: str = field(default="", compare=False)  # as the user wrote it
    column: str | None = field(default=None, compare=False)
    as_factor: bool = field(default=False, compare=False)
    number: float | None = field(default=None, compare=False)
    function: Callable[..., np.ndarray] | None = field(default=None, compare=False)
    transform: Transform | None = field(default=None, compare=False)
    arguments: tuple["Expression", ...] = field(default=(), compare=False)

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        return cls(f"`{name}`", name, name)

    @classmethod
    def of_call(cls, label: str, tokens: Sequence[Token]) -> "Expression":
        pieces = [f"_{place}" if token.is_name else token.text for place, token in enumerate(tokens)]
        tree = parse_python(" ".join(pieces).replace("^", "**"), label)
        return replace(_Reader(label, tokens).read(tree, outermost=True), label=label.replace("`", ""))

    def walk(self) -> list["Expression"]:
        """This and all within it, innermost first."""
        return [*(each for argument in self.arguments for each in argument.walk()), self]

    @lazy
    def columns(self) -> list[str]:
        return list(dict.fromkeys(each.column for each in self.walk() if each.column is not None))

    @property
    def suffixes(self) -> list[str]:
        return self.transform.suffixes if self.transform else [""]

    @property
    def passes(self) -> int:
        return self.transform.passes if self.transform else 0

    @property
    def hides_size(self) -> bool:
        """Its values may be much smaller than those it was computed from, whose rounding they still carry."""
        return self.passes > 0 or self.function in (_SIN, _COS)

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

    def argument_in(self, operands: Operands) -> Argument:
        """What this expression's transform works on."""
        groups = None if operands.groups is None else operands.groups[operands.rows]
        return Argument(partial(self.arguments[0].evaluate, operands), groups)

    def evaluate(self, operands: Operands, less: np.ndarray | None = None) -> np.ndarray:
        """`less` is taken off a column of times or int64 while it still has all its digits."""
        if self.column is not None:
            return operands.column(self.column, less)
        if less is not None:
            return self.evaluate(operands) - less
        if self.transform:
            return self.transform.evaluate(self.argument_in(operands), operands.state(self.key))
        if self.function is None:
            return np.asarray(self.number)
        if self.function is np.subtract and not self.arguments[1].arguments:
            return self.arguments[0].evaluate(operands, self.arguments[1].evaluate(operands))
        return self.function(*(argument.evaluate(operands) for argument in self.arguments))


class _Reader:
    """Turns a syntax tree into expressions, refusing everything that is not listed."""

    def __init__(self, label: str, tokens: Sequence[Token]) -> None:
        self._label = label
        self._tokens = tokens

    def _token(self, placeholder: str) -> Token:
        return self._tokens[int(placeholder[1:])]

    def read(self, tree: ast.AST, outermost: bool = False) -> Expression:
        match tree:
            case ast.Name(id=name) if self._token(name)[:2] == ("name", "pi"):
                return Expression("pi", number=np.pi)
            case ast.Name(id=name):
                return Expression.of_column(self._token(name).text)
            case ast.Constant(value=int() | float() as value):
                number = float(str(value))  # by way of text, so that a huge integer is infinite
                return Expression(repr(number), number=number)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return _applied(
                    np.negative if isinstance(sign, ast.USub) else np.positive, self.read(operand)
                )
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _applied(_OPERATORS[type(operator)], self.read(left), self.read(right))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(self._token(name).text, tree, outermost)
        raise FormulaError(
            f"{self._label!r:.100} may hold only columns, numbers, + - * / ^ and {', '.join(_ALLOWED)}"
        )

    def _call(self, name: str, call: ast.Call, outermost: bool) -> Expression:
        if name not in _ALLOWED:
            known = name.removeprefix("np.")
            cure = f"write {known}" if known in _ALLOWED else "compute that as a column first"
            raise FormulaError(f"a formula cannot call {name!r}, only {', '.join(_ALLOWED)}; {cure}")
        options: dict[int | str, ast.expr] = dict(enumerate(call.args))
        for keyword in call.keywords:
            key = self._token(keyword.arg).text if keyword.arg else ""
            if key in options or (key == "x" and 0 in options):
                raise ValueError(f"{self._label!r:.100} gives {key} twice")
            options[0 if key == "x" else key] = keyword.value
        if 0 not in options or (len(options) > 1 and name not in TRANSFORMS):
            raise ValueError(f"{name}() takes one argument, unlike in {self._label!r:.100}")
        argument = self.read(options.pop(0))
        if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], argument)
        if name in (*_AS_FACTOR, *PARTS) and argument.column is None:
            raise ValueError(f"{name}() takes the name of a column, unlike in {self._label!r:.100}")
        if name in PARTS:
            argument = Expression.of_column(f"{name}({argument.column})")
            if not (outermost and name == "date"):
                return argument
        if name in (*_AS_FACTOR, "date"):
            found = Expression(f"C({argument.key},)", column=argument.column, as_factor=True)
        else:
            transform = TRANSFORMS[name](
                {key: self._option(tree) for key, tree in options.items()}, self._label
            )
            key = f"{transform.name}({argument.key},{transform.degree or ''})"
            found = Expression(key, transform=transform, arguments=(argument,))
        if not found.columns:
            raise ValueError(f"{self._label!r:.100} needs a column to work on")
        if not outermost and (found.as_factor or found.suffixes != [""]):
            raise ValueError(
                f"{name}() cannot stand inside another function, as it does in {self._label!r:.100}"
            )
        return found

    def _option(self, tree: ast.AST) -> float | str | None:
        match tree:
            case ast.Name(id=name):
                return self._token(name).text
            case ast.Constant(value=int() | float() as number):
                return number
        return None


def _applied(function: Callable[..., np.ndarray], *arguments: Expression) -> Expression:
    key = f"{function.__name__}({','.join(each.key for each in arguments)})"
    return Expression(key, function=function, arguments=arguments)
