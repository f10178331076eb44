"""From the tokens of one call or condition to an `Expression`, refusing everything that is not listed."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import TypeGuard

import numpy as np

from fastreg import limits
from fastreg.data.calendar_parts import PARTS
from fastreg.formula import functions
from fastreg.formula.column_tests import AMONG, IS_MISSING, ColumnTest
from fastreg.formula.expressions import Expression
from fastreg.formula.factors import FACTORS, as_factor
from fastreg.formula.functions import COMPARISONS, FUNCTIONS, SPELLINGS, Function
from fastreg.formula.intervals import cut
from fastreg.formula.splines import SPLINES
from fastreg.formula.tokens import FormulaError, Token, parse_python, tokenise
from fastreg.formula.transforms import TRANSFORMS, Option, Orthogonal, Transform

_IN_PYTHON = {
    "^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "%in%": "@", "%%": "%",
    "%/%": "//",
}  # fmt: skip
_OPERATORS: dict[type, Function] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: functions.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide, ast.USub: np.negative,
    ast.UAdd: np.positive, ast.Not: functions.negation, ast.And: functions.both, ast.Or: functions.either,
}  # fmt: skip
_RELATIONS: dict[type, str] = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
_CONSTANTS = {
    "TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0, "np.nan": math.nan, "np.inf": math.inf,
    "pi": math.pi, "np.pi": math.pi,
}  # fmt: skip
_TRANSFORMS = TRANSFORMS | SPLINES
_ALLOWED = [*FUNCTIONS, *_TRANSFORMS, *FACTORS, "cut", *PARTS, "offset"]
_RANGE = re.compile(r"(?<![\w.])(\d{1,18}) : (\d{1,18})(?![\w.])")
_Arguments = dict[int | str, ast.expr]


def read_call(label: str, tokens: Sequence[Token]) -> Expression:
    source = _RANGE.sub(_listed, " ".join(_in_python(tokens)))
    found = _Reader(label, tokens).read(parse_python(source, label), outermost=True)
    return replace(found, label=label.replace("`", ""))


@lru_cache(64)
def read_condition(text: str) -> Expression:
    """The condition of `subset=`."""
    found = read_call(text, tokenise(text))
    if not found.all_columns or not (found.is_logical or found.column and not found.as_factor):
        raise ValueError(f"subset must be a condition on columns, such as 'flag == 0', not {text!r:.100}")
    if any(each.passes for each in found.walk()):
        raise ValueError(f"subset cannot depend on other rows, as {text!r:.100} does; write fixed numbers")
    return found


def _in_python(tokens: Sequence[Token]) -> list[str]:
    """Python's own words count as operators only where no column's name could stand."""
    pieces: list[str] = []
    after_value = False
    for place, token in enumerate(tokens):
        following = tokens[place + 1] if place + 1 < len(tokens) else None
        before_value = following is not None and (following.kind != "symbol" or following.is_symbol("("))
        word = token.text if token.kind == "name" else ""
        if (
            (after_value and word in ("and", "or", "in"))
            or (word == "not" and before_value)
            or (word == "in" and pieces[-1:] == ["not"])
        ):
            pieces.append(word)
        elif token.kind in ("symbol", "number"):
            pieces.append(_IN_PYTHON.get(token.text, token.text))
        else:
            pieces.append(f"_{place}")
        after_value = pieces[-1][0] in "_)]" or token.kind == "number"
    return pieces


def _listed(ends: re.Match[str]) -> str:
    """R's 6:8."""
    first, last = sorted(map(int, ends.groups()))
    if last - first >= limits.MAX_LEVELS:
        raise ValueError(f"a range may have {limits.MAX_LEVELS:,} numbers, and {first}:{last} has more")
    numbers = list(range(first, last + 1))
    return str(numbers if first == int(ends[1]) else numbers[::-1])


class _Reader:
    """Walks a syntax tree, whose names are the places of tokens."""

    def __init__(self, label: str, tokens: Sequence[Token]) -> None:
        self._label = label
        self._tokens = tokens

    def _token(self, placeholder: str) -> Token:
        return self._tokens[int(placeholder[1:])]

    def _text(self, tree: ast.AST) -> str | None:
        """What stands between quotes, if this is text."""
        token = self._token(tree.id) if isinstance(tree, ast.Name) else None
        return token.text[1:-1] if token and token.kind == "text" else None

    def _called(self, tree: ast.AST) -> str | None:
        is_call = isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)
        return self._token(tree.func.id).text if is_call else None  # type: ignore[attr-defined]

    def read(self, tree: ast.AST, outermost: bool = False) -> Expression:
        match tree:
            case ast.Name(id=name) if self._token(name).is_name:
                kind, text, *_ = self._token(name)
                if kind == "quoted" or text not in _CONSTANTS:
                    return Expression.of_column(text)
                found = Expression.of_number(_CONSTANTS[text])
                return replace(found, key="pi") if text.endswith("pi") else found
            case ast.Constant(value=int() | float() as value):
                return Expression.of_number(float(str(value)))  # by text, so that a huge integer is infinite
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return Expression.of_call(_OPERATORS[type(operator)], self.read(operand))
            case ast.UnaryOp(op=ast.Invert()):
                raise FormulaError(f"write ! for 'not', in place of the ~ in {self._label!r:.100}")
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _combined(_OPERATORS[type(operator)], self.read(left), self.read(right))
            case ast.BoolOp(op=operator, values=values):
                return reduce(partial(Expression.of_call, _OPERATORS[type(operator)]), map(self.read, values))
            case ast.BinOp(left=left, op=ast.MatMult(), right=right) | ast.Compare(left, [ast.In()], [right]):
                return self._among(left, right)
            case ast.Compare(left, [ast.NotIn()], [right]):
                return Expression.of_call(functions.negation, self._among(left, right))
            case ast.Compare(left, [operator], [right]) if type(operator) in _RELATIONS:
                return self._compared(left, _RELATIONS[type(operator)], right)
            case ast.Compare():
                raise ValueError(f"comparisons cannot be chained; join those of {self._label!r:.100} by &")
            case ast.Call(func=ast.Name(id=name)):
                return self._call(self._token(name).text, tree, outermost)
        raise FormulaError(
            f"formulas do not support all of {self._label!r:.100}; they may hold columns, numbers, "
            "arithmetic, listed functions, and comparisons, where text may stand too"
        )

    def _compared(self, left: ast.AST, relation: str, right: ast.AST) -> Expression:
        if self._text(left) is not None or _is_long(self._literal(left)):
            left, right = right, left
            relation = relation.translate(str.maketrans("<>", "><"))
        if (text := self._text(right)) is not None:
            return self._tested(left, relation, (text,))
        if not _is_long(number := self._literal(right)):
            return Expression.of_call(COMPARISONS[relation], self.read(left), self.read(right))
        if relation in ("==", "!="):
            return self._tested(left, relation, (str(number),))
        return Expression.of_call(COMPARISONS[relation], self.read(left), Expression.of_integer(number))

    def _among(self, left: ast.AST, right: ast.AST) -> Expression:
        option = self._literal(right)
        listed = option if isinstance(option, tuple) else (option,)
        if any(map(_is_long, listed)):
            listed = tuple(map(str, listed))
        if texts := tuple(each for each in listed if isinstance(each, str)):
            if len(texts) == len(listed):
                return self._tested(left, AMONG, texts)
        elif numbers := [
            Expression.of_number(float(each)) for each in listed if isinstance(each, int | float)
        ]:
            return Expression.of_call(functions.among, self.read(left), *numbers)
        raise ValueError(f"%in% takes numbers or else text, as c(1, 2) does, unlike in {self._label!r:.100}")

    def _tested(self, tree: ast.AST, relation: str, texts: tuple[str, ...]) -> Expression:
        if (column := self.read(tree).column) is None:
            raise ValueError(f"only a column can be compared with text, unlike in {self._label!r:.100}")
        return Expression.of_test(ColumnTest(column, relation, texts))

    def _arguments(self, call: ast.Call, parameters: Sequence[str]) -> _Arguments:
        """By position, and by keyword where that is not among the parameters."""
        arguments: _Arguments = dict(enumerate(call.args))
        for keyword in call.keywords:
            name = self._token(keyword.arg).text if keyword.arg else ""
            key = parameters.index(name) if name in parameters else name
            if key in arguments:
                raise ValueError(f"{self._label!r:.100} gives {name} twice")
            arguments[key] = keyword.value
        return arguments

    def _call(self, written: str, call: ast.Call, outermost: bool) -> Expression:
        name = written.removeprefix("np.").removeprefix("numpy.")
        name = SPELLINGS.get(name, name)
        if name == "Q" and len(call.args) == 1 and (column := self._text(call.args[0])):  # patsy's backticks
            return Expression.of_column(column)
        if name == "cbind":
            raise FormulaError("for several responses, write a + b ~ x in place of cbind(a, b) ~ x")
        if name not in _ALLOWED:
            raise FormulaError(
                f"a formula cannot call {written!r}; compute that as a column first, "
                f"or use {', '.join(_ALLOWED)}"
            )
        if name in FUNCTIONS:
            return self._function(name, call)
        others = self._arguments(call, ["x"])
        if 0 not in others or (len(others) > 1 and name in (*PARTS, "offset")):
            raise ValueError(f"{name}() takes one argument, unlike in {self._label!r:.100}")
        argument = self.read(others.pop(0), outermost=name in FACTORS)
        options = {key: self._option(tree) for key, tree in others.items()}
        if name in PARTS:
            if argument.column is None:
                raise ValueError(f"{name}() takes the name of a column, unlike in {self._label!r:.100}")
            found = Expression.of_column(f"{name}({argument.column})")
            return as_factor("C", found, {}, self._label) if outermost and name == "date" else found
        if name in FACTORS:
            found = as_factor(name, argument, options, self._label)
        elif name == "cut":
            found = cut(argument, options, self._label)
        elif name == "offset":
            found = replace(
                Expression.of_call(np.positive, argument), key=f"offset({argument.key})", is_offset=True
            )
        else:
            found = _transformed(_TRANSFORMS[name](options, self._label), argument)
        if not found.all_columns:
            raise ValueError(f"{self._label!r:.100} needs a column to work on")
        if not outermost and (found.is_offset or not found.is_one_number):
            raise ValueError(
                f"{name}() cannot stand inside another function, as it does in {self._label!r:.100}"
            )
        return found

    def _function(self, name: str, call: ast.Call) -> Expression:
        function, parameters, needed = FUNCTIONS[name]
        trees = self._arguments(call, parameters)
        count = len(trees)
        if set(trees) != set(range(count)) or not needed <= count <= (len(parameters) or count):
            takes = "one argument" if len(parameters) == 1 else ", ".join(parameters) or "two values or more"
            raise ValueError(f"{name}() takes {takes}, unlike in {self._label!r:.100}")
        arguments = [self.read(trees[place]) for place in range(count)]
        if name == "ifelse":  # only here, as elsewhere NA may well be a column of sodium
            arguments[1:] = [
                Expression.of_number(math.nan) if each.column == "NA" and "`NA`" not in self._label else each
                for each in arguments[1:]
            ]
        if name == "is.na" and (column := arguments[0].column):
            return Expression.of_test(ColumnTest(column, IS_MISSING))
        found = Expression.of_call(function, *arguments)
        passed_on = {"I": arguments, "ifelse": arguments[1:]}.get(name)
        return replace(found, is_logical=all(each.is_logical for each in passed_on)) if passed_on else found

    def _items(self, tree: ast.AST) -> list[ast.expr]:
        """Those of c(...), or of a list as Python writes it."""
        if isinstance(tree, ast.Call) and self._called(tree) == "c" and not tree.keywords:
            return [item for each in tree.args for item in self._items(each) or [each]]
        return tree.elts if isinstance(tree, ast.List | ast.Tuple) else []

    def _literal(self, tree: ast.AST) -> Option:
        """As `_option`, where a name other than that of infinity would be taken for a column."""
        if not isinstance(tree, ast.Name) or self._text(tree) is not None:
            return self._option(tree)
        token = self._token(tree.id)
        return math.inf if token.kind == "name" and token.text in ("Inf", "np.inf") else None

    def _option(self, tree: ast.AST) -> Option:
        if items := self._items(tree):
            listed = list(map(self._literal, items))
            plain = tuple(each for each in listed if isinstance(each, int | float | str))
            return plain if len(plain) == len(listed) else None
        match tree:
            case ast.Name(id=name):
                text = self._text(tree)
                return self._token(name).text if text is None else text
            case ast.Constant(value=int() | float() as number):
                return number if abs(number) < 10**38 else float(str(number))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                size = self._literal(operand)
                return -size if isinstance(size, int | float) else None
            case ast.Call() if self._called(tree) == "Treatment":  # patsy's way to name the baseline
                arguments = self._arguments(tree, ["reference"])
                if set(arguments) <= {0}:
                    return {"ref": self._option(arguments[0])} if arguments else {}
        return None


def _is_long(option: Option) -> TypeGuard[int]:
    """Whether it is a whole number that float64 may round, as it would some serial numbers."""
    return isinstance(option, int) and abs(option) >= 2**53


def _transformed(transform: Transform, argument: Expression) -> Expression:
    key = f"{transform.name}({argument.key},{transform.settings})"
    return Expression(key, transform=transform, arguments=(argument,))


def _combined(function: Function, left: Expression, right: Expression) -> Expression:
    """`x - mean(x)` is `center(x)`, which keeps a timestamp's digits and a stuck column stuck."""
    if function is np.subtract and right.key == f"mean({left.key},)":
        return _transformed(Orthogonal("center"), left)
    return Expression.of_call(function, left, right)
