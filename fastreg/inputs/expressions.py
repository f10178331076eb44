"""The variables of a formula: a column, or a call of one of the listed functions."""

import ast
import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import numpy as np

from fastreg import limits
from fastreg.inputs.computing import Piece


def _periodic(function: np.ufunc) -> Callable[[Any], Any]:
    """Exactly zero where the angle's own rounding could explain the value, as in `sin(pi * k)`."""

    @wraps(function)
    def snapped(angle: Any) -> Any:
        value = function(angle)
        return np.where(np.abs(value) <= np.minimum(np.abs(angle) * 2.0**-51, 2.0**-20), 0.0, value)

    return snapped


_SIN, _COS = _periodic(np.sin), _periodic(np.cos)
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": np.positive, "log": np.log, "log10": np.log10, "log2": np.log2, "exp": np.exp, "sqrt": np.sqrt,
    "abs": np.abs, "sin": _SIN, "cos": _COS,
}  # fmt: skip
_OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_ALLOWED = [*_FUNCTIONS, "poly", "center", "scale", "C", "factor"]
_MAX_OPERATIONS = 300
WOBBLE = 2.0**-51  # values within this of each other, relatively, are one value


@dataclass(frozen=True)
class Node:
    """A column, a number or a function of nodes. `key` is a canonical spelling."""

    key: str
    function: Any = None
    arguments: tuple["Node", ...] = ()
    value: Any = None  # a column's name, a number, or a polynomial's degree

    def walk(self) -> list["Node"]:
        """Innermost first."""
        return [*(each for argument in self.arguments for each in argument.walk()), self]

    @property
    def passes(self) -> int:
        """How many passes over the data this function needs before it means anything."""
        return self.value + 1 if self.function == "poly" else {"center": 1, "scale": 2}.get(self.function, 0)

    @property
    def cancelled(self) -> float:
        """The size of the numbers that are added or subtracted, as in `x - 273.15`, in the result's scale."""
        numbers = [
            abs(float(each.value)) if isinstance(each.value, float) else None for each in self.arguments
        ]
        inner = sum(each.cancelled for each in self.arguments)
        if self.function in (np.add, np.subtract, np.positive, np.negative, np.abs):
            return inner + sum(filter(None, numbers))
        if self.function is np.multiply:
            return inner * (numbers[0] or numbers[1] or 0)
        return inner / numbers[1] if self.function is np.divide and numbers[1] else 0.0

    def evaluate(self, piece: Piece, less: Any = None) -> Any:
        if isinstance(self.value, str):
            return piece.column(self.value, less)
        if less is not None:
            return self.evaluate(piece) - less
        if self.function is None:
            return self.value
        if self.function is np.subtract and self.arguments[1].function is None:
            return self.arguments[0].evaluate(piece, self.arguments[1].evaluate(piece))
        if callable(self.function):
            return self.function(*(argument.evaluate(piece) for argument in self.arguments))
        if self.function == "raw":
            return (self.arguments[0].evaluate(piece) ** np.arange(1, self.value + 1)[:, None]).T
        steps = piece.steps(self.key)
        centred = self.centred(piece, steps)
        if self.function == "center":
            return centred
        squares = steps[1:, 0] / (np.maximum(steps[0, 0] - 1, 1) if self.function == "scale" else 1)
        norms = np.sqrt(np.where(squares > 0, squares, 1)).reshape(len(squares), -1)
        basis = np.stack(polynomials(centred, steps[:-1])[1:]) / norms
        return basis.T if self.function == "poly" else basis[0]

    def centred(self, piece: Piece, steps: np.ndarray) -> np.ndarray:
        """The argument less its mean. A count of 0 marks a constant, whose wobble must not be magnified."""
        (count, mean), argument = steps[0], self.arguments[0]
        values = argument.evaluate(piece, mean)
        if np.all(count):
            return values
        return np.where((count == 0) & (np.abs(values) <= WOBBLE * np.abs(mean)), 0.0, values)


def polynomials(centred: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """The orthogonal polynomials of degree 0 to `len(steps)`, by their three-term recurrence.

    A step holds a polynomial's sum of squares, and the mean of the argument weighted by those squares.
    The first mean has been taken off `centred`, and the later ones are relative to it.
    """
    result = [np.ones_like(centred), centred]
    for (earlier, _), (squares, mean) in itertools.pairwise(steps):
        result.append(
            (centred - mean) * result[-1] - squares / np.where(earlier > 0, earlier, 1) * result[-2]
        )
    return result[: len(steps) + 1]


@dataclass(frozen=True)
class Variable:
    key: str
    label: str = field(compare=False)
    node: Node = field(compare=False)
    as_factor: bool = field(default=False, compare=False)

    @classmethod
    def of_column(cls, name: str) -> "Variable":
        return cls(f"`{name}`", name, Node(f"`{name}`", value=name))

    @classmethod
    def of_call(cls, label: str, tokens: Sequence[tuple[str, str]]) -> "Variable":
        pieces = [
            f"_{place}" if kind in ("name", "quoted") else text for place, (kind, text) in enumerate(tokens)
        ]
        tree = parse_python(" ".join(pieces).replace("^", "**"), label)
        node = _Reader(label, tokens).read(tree, outermost=True)
        label = label.replace("`", "")
        return (
            cls(node.key, label, node.arguments[0], True)
            if node.function == "C"
            else cls(node.key, label, node)
        )

    @property
    def column(self) -> str | None:
        """The column's name, if that is all the variable is."""
        return self.node.value if self.node.function is None else None

    @property
    def columns(self) -> list[str]:
        if self.column is not None:
            return [self.column]
        return list(dict.fromkeys(node.value for node in self.node.walk() if isinstance(node.value, str)))

    @property
    def hides_size(self) -> bool:
        """Its values may be much smaller than those it was computed from, whose rounding they still carry."""
        return self.node.function in ("center", "scale", "poly", _SIN, _COS)

    @property
    def degree(self) -> int | None:
        return self.node.value if self.node.function in ("poly", "raw") else None


def parse_python(source: str, shown: str) -> ast.AST:
    if sum(map(source.count, "+-*/[(")) > _MAX_OPERATIONS:
        raise ValueError(
            f"{shown!r:.60} has more than {_MAX_OPERATIONS} operations; compute it as a column first"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except SyntaxError:
        raise ValueError(
            f"cannot read {shown!r:.100} in the formula; a column name with spaces or symbols needs backticks"
        ) from None


class _Reader:
    """Turns a syntax tree into nodes, refusing everything that is not listed."""

    def __init__(self, label: str, tokens: Sequence[tuple[str, str]]) -> None:
        self._label, self._tokens = label, tokens

    def _name(self, placeholder: str) -> str:
        return self._tokens[int(placeholder[1:])][1]

    def read(self, tree: ast.AST, outermost: bool = False) -> Node:
        match tree:
            case ast.Name(id=name) if self._tokens[int(name[1:])] == ("name", "pi"):
                return Node("pi", value=np.float64(np.pi))
            case ast.Name(id=name):
                return Variable.of_column(self._name(name)).node
            case ast.Constant(value=int() | float() as number):
                return Node(repr(float(str(number))), value=np.float64(str(number)))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return _applied(
                    np.negative if isinstance(sign, ast.USub) else np.positive, self.read(operand)
                )
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _applied(_OPERATORS[type(operator)], self.read(left), self.read(right))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(self._name(name), tree, outermost)
        raise ValueError(
            f"{self._label!r:.100} may hold only columns, numbers, + - * / ^ and {', '.join(_ALLOWED)}"
        )

    def _call(self, name: str, call: ast.Call, outermost: bool) -> Node:
        if name not in _ALLOWED:
            raise ValueError(
                f"a formula cannot call {name!r}, only {', '.join(_ALLOWED)}; "
                f"if {self._label!r:.60} is a column, put backticks around it"
            )
        if name in ("poly", "C", "factor") and not outermost:
            raise ValueError(
                f"{name}() cannot stand inside another function, as it does in {self._label!r:.100}"
            )
        if name == "poly":
            return self._polynomial(call)
        if len(call.args) != 1 or call.keywords:
            raise ValueError(f"{name}() takes one argument, unlike in {self._label!r:.100}")
        argument = self.read(call.args[0])
        if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], argument)
        if name in ("C", "factor") and (argument.function or not isinstance(argument.value, str)):
            raise ValueError(f"{name}() takes the name of a column, unlike in {self._label!r:.100}")
        return self._on_data("C" if name == "factor" else name, argument)

    def _polynomial(self, call: ast.Call) -> Node:
        options = dict(zip(["x", "degree"], call.args, strict=False))
        options |= {self._name(each.arg) if each.arg else "": each.value for each in call.keywords}
        raw, degree = options.pop("raw", None), getattr(options.pop("degree", ast.Constant(1)), "value", None)
        flag = self._name(raw.id).upper() if isinstance(raw, ast.Name) else "F" if raw is None else ""
        if len(call.args) > 2 or list(options) != ["x"] or flag not in ("T", "TRUE", "F", "FALSE"):
            raise ValueError(f"write poly(x, 3) or poly(x, 3, raw=TRUE), not {self._label!r:.100}")
        if not isinstance(degree, int) or not 0 < degree <= limits.MAX_DEGREE:
            raise ValueError(
                f"the degree in {self._label!r:.100} must be a whole number from 1 to {limits.MAX_DEGREE}"
            )
        return self._on_data("raw" if flag[0] == "T" else "poly", self.read(options["x"]), degree)

    def _on_data(self, function: str, argument: Node, degree: int | None = None) -> Node:
        if not any(isinstance(node.value, str) for node in argument.walk()):
            raise ValueError(f"{self._label!r:.100} needs a column to work on")
        return Node(f"{function}({argument.key},{degree or ''})", function, (argument,), degree)


def _applied(function: Any, *arguments: Node) -> Node:
    return Node(f"{function.__name__}({','.join(each.key for each in arguments)})", function, arguments)
