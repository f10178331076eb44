"""Cutting a formula into names, numbers and symbols."""

import ast
import re
import warnings
from typing import NamedTuple

from fastreg import limits

_TOKEN = re.compile(
    r"\s*(?:`(?P<quoted>[^`]+)`|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\w.])"
    r"|(?P<name>(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*)|(?P<symbol>\*\*|[-+*/:^~(),.=|]))"
)
_MOST_OPERATIONS = 300


class FormulaError(ValueError):
    """Text that the parser cannot read. A column's name that lacks backticks may be the cause."""


class Token(NamedTuple):
    """A piece of a formula, and where it stands."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "quoted")

    def is_symbol(self, symbol: str) -> bool:
        return self.kind == "symbol" and self.text == symbol


def tokenise(text: str) -> list[Token]:
    tokens = []
    place = depth = 0
    end = len(text.rstrip())
    while place < end:
        match = _TOKEN.match(text, place)
        if match is None or match.lastgroup is None:
            raise _unreadable(text[place:].strip())
        start = match.start(match.lastgroup)
        if match.lastgroup == "quoted":
            start -= 1
        place = match.end()
        token = Token(match.lastgroup, match[match.lastgroup], start, place)
        tokens.append(token)
        depth += token.is_symbol("(") - token.is_symbol(")")
        if depth > limits.MAX_NESTING:
            raise ValueError(f"the formula nests brackets more than {limits.MAX_NESTING} deep")
        if depth < 0 or (depth and (token.is_symbol("~") or place >= end)):
            raise FormulaError(f"the brackets do not match in {text!r:.200}")
    return tokens


def _unreadable(rest: str) -> FormulaError:
    if rest[0].isdigit():
        return FormulaError(
            f"cannot read the formula at {rest[:30]!r}; a name that starts with a digit needs backticks"
        )
    return FormulaError(
        f"formulas do not support {rest[0]!r}, as in {rest[:30]!r}; compute that as a column first"
    )


def parse_python(source: str, shown: str) -> ast.AST:
    """The tree of a formula's part, in which placeholders stand for the names."""
    if sum(map(source.count, "+-*/[(")) > _MOST_OPERATIONS:
        raise ValueError(
            f"{shown!r:.60} has more than {_MOST_OPERATIONS} operations; compute it as a column first"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except SyntaxError:
        raise FormulaError(f"cannot read {shown!r:.100} in the formula") from None
