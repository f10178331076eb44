"""R's formula language.

Names are swapped for placeholders and Python's parser reads the result, so any column name works, and
nothing in a formula is ever executed.
"""

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fastreg import limits
from fastreg.inputs.expressions import Variable, parse_python

_TOKEN = re.compile(
    r"\s*(?:`(?P<quoted>[^`]+)`|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\w.])"
    r"|(?P<name>(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*)|(?P<symbol>\*\*|[-+*/:^~(),.=]))"
)
_Term = tuple[Variable, ...]


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int

    def is_symbol(self, *symbols: str) -> bool:
        return self.kind == "symbol" and self.text in symbols


class Formula:
    def __init__(self, text: str) -> None:
        self.text = text
        tokens = _tokenise(text)
        tildes = [place for place, token in enumerate(tokens) if token.is_symbol("~")]
        if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
            raise ValueError(f"a formula reads 'response ~ predictors', but this is {text!r:.200}")
        self.right_side = text[tokens[tildes[0]].end :].strip()
        self._variables: dict[str, Variable] = {}
        left, self._right = (
            _summands(self._gather(side)) for side in (tokens[: tildes[0]], tokens[tildes[0] + 1 :])
        )
        if any(
            sign == "-" or len(items) > 1 or (items[0] != "." and not isinstance(items[0], Variable))
            for sign, items in left
        ):
            raise ValueError("responses are joined by '+'; put arithmetic inside I(), as in I(a - b) ~ x")
        self._left = [items[0] for _, items in left]
        self.columns = list(dict.fromkeys(name for each in self._variables.values() for name in each.columns))
        self.has_dot = any(token.is_symbol(".") for token in tokens)
        self.dot_responses = "." in self._left
        if self.dot_responses and any("." in items for _, items in self._right):
            raise ValueError("'.' can stand on only one side of a formula")
        self.expand([])  # so that mistakes show before any data is read

    def _gather(self, tokens: list[Token]) -> list[Variable | str]:
        """Reduce names and whole function calls to variables."""
        items: list[Variable | str] = []
        place = 0
        while place < len(tokens):
            token, end = tokens[place], place + 1
            if token.kind in ("name", "quoted"):
                if end < len(tokens) and tokens[end].is_symbol("("):
                    end = _after_closing(tokens, end)
                variable = _variable(self.text, tokens[place:end])
                items.append(self._variables.setdefault(variable.key, variable))
            else:
                items.append("^" if token.text == "**" else token.text)
            place = end
        return items

    def dot_columns(self, available: Sequence[str], reserved: Sequence[str]) -> list[str]:
        """What '.' stands for."""
        named = [each for each in self._left if isinstance(each, Variable)]
        taken = self.columns if self.dot_responses else [name for each in named for name in each.columns]
        excluded = {*taken, *reserved}
        return [name for name in available if name not in excluded] if self.has_dot else []

    def expand(self, dot: Sequence[str]) -> tuple[list[Variable], list[_Term], bool]:
        """The responses, the terms in R's order, and whether there is an intercept."""
        rest = [Variable.of_column(name) for name in dot]
        responses = [each for item in self._left for each in ([item] if isinstance(item, Variable) else rest)]
        terms: dict[frozenset[Variable], None] = {}
        intercept, appearance = True, dict[Variable, int]()
        for sign, items in self._right:
            if items in (["0"], ["1"]):
                intercept = (items == ["1"]) == (sign == "+")
                continue
            for item in items:
                for variable in [item] if isinstance(item, Variable) else rest if item == "." else []:
                    appearance.setdefault(variable, len(appearance))
            for term in _algebra(items, rest):
                terms.update({term: None}) if sign == "+" else terms.pop(term, None)
            limits.check_terms(len(terms))
        ordered = [tuple(sorted(term, key=appearance.__getitem__)) for term in sorted(terms, key=len)]
        return list(dict.fromkeys(responses)), ordered, intercept


parse_formula = lru_cache(64)(Formula)


def _tokenise(text: str) -> list[Token]:
    tokens, place, depth, end = [], 0, 0, len(text.rstrip())
    while place < end:
        match = _TOKEN.match(text, place)
        if match is None or match.lastgroup is None:
            raise ValueError(
                f"cannot read the formula at {text[place:].strip()[:30]!r}; "
                "put backticks around a column name that holds spaces or symbols, or starts with a digit"
            )
        start = match.start(match.lastgroup) - (match.lastgroup == "quoted")
        token, place = Token(match.lastgroup, match[match.lastgroup], start, match.end()), match.end()
        tokens.append(token)
        depth += token.is_symbol("(") - token.is_symbol(")")
        if depth > limits.MAX_NESTING:
            raise ValueError(f"the formula nests brackets more than {limits.MAX_NESTING} deep")
        if depth < 0 or (depth and (token.is_symbol("~") or place >= end)):
            raise ValueError(f"the brackets do not match in {text!r:.200}")
    return tokens


def _after_closing(tokens: list[Token], place: int) -> int:
    depth = 1
    while depth:
        place += 1
        depth += tokens[place].is_symbol("(") - tokens[place].is_symbol(")")
    return place + 1


def _variable(text: str, tokens: list[Token]) -> Variable:
    if len(tokens) == 1:
        return Variable.of_column(tokens[0].text)
    return Variable.of_call(
        text[tokens[0].start : tokens[-1].end], [(each.kind, each.text) for each in tokens]
    )


def _summands(items: list[Variable | str]) -> list[tuple[str, list[Variable | str]]]:
    """Split at the outermost signs, since a parser would recurse once for each of thousands of columns."""
    parts: list[tuple[str, list[Variable | str]]] = [] if items[0] in ("+", "-") else [("+", [])]
    depth = 0
    for item in items:
        depth += (item == "(") - (item == ")")
        if not depth and item in ("+", "-"):
            if item == "-" and len(parts) > 1 and parts[-1] == ("+", []):  # R accepts `x + -1`
                parts.pop()
            parts.append((str(item), []))
        else:
            parts[-1][1].append(item)
    if not all(part for _, part in parts):
        raise ValueError("a '+' or '-' in the formula has no term after it")
    return parts


def _algebra(items: list[Variable | str], dot: list[Variable]) -> list[frozenset[Variable]]:
    if len(items) == 1 and isinstance(items[0], Variable):
        return [frozenset(items[:1])]  # type: ignore[arg-type]
    shown = " ".join(item.label if isinstance(item, Variable) else item for item in items)
    needs_i = ValueError(
        f"{shown!r:.100} is not a formula term; arithmetic goes inside I(), as in I(x^2) or I(a / b)"
    )
    # ':' binds tighter than '*', as Python's '**' does, and '^' tighter still, as a subscript does.
    pieces = [
        f"_{place}" if isinstance(item, Variable) or item == "." else item for place, item in enumerate(items)
    ]
    source = re.sub(r"\^ (\d+)", r"[\1]", " ".join(map(str, pieces))).replace(":", "**")

    def cross(
        first: list[frozenset[Variable]], second: list[frozenset[Variable]]
    ) -> list[frozenset[Variable]]:
        crossed: dict[frozenset[Variable], None] = {}
        for one in first:
            crossed.update(dict.fromkeys(one | other for other in second))
            limits.check_terms(len(crossed))
        return list(crossed)

    def terms(node: ast.AST) -> list[frozenset[Variable]]:
        match node:
            case ast.Name(id=name):
                item = items[int(name[1:])]
                return [frozenset([each]) for each in ([item] if isinstance(item, Variable) else dot)]
            case ast.Subscript(value=base, slice=ast.Constant(value=int(power))) if (
                0 < power <= limits.MAX_DEGREE
            ):
                result = single = terms(base)
                if len(single) == 1 and "." not in items:
                    raise needs_i
                for _ in range(power - 1):
                    result = cross(result, single)
                return result
            case ast.BinOp(
                left=left, op=ast.Add() | ast.Sub() | ast.Mult() | ast.Pow() as operator, right=right
            ):
                first, second = terms(left), terms(right)
                if isinstance(operator, ast.Sub):
                    return [term for term in first if term not in second]
                main = [] if isinstance(operator, ast.Pow) else first + second
                return list(
                    dict.fromkeys(main + ([] if isinstance(operator, ast.Add) else cross(first, second)))
                )
        raise needs_i

    return terms(parse_python(source, shown))
