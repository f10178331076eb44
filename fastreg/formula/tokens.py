"""Cutting a formula into names, numbers, text and symbols."""

import ast
import re
import warnings
from typing import NamedTuple

from fastreg import limits

PLACEHOLDER = r"\{[^\W\d]\w*\}"
_TOKEN = re.compile(
    r"\s*(?:`(?P<quoted>[^`]+)`|(?P<text>\"[^\"]*\"|'[^']*')"
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\w.])"
    rf"|(?:splines::)?(?P<name>(?:[^\W\d]|\.(?=[^\W\d])|{PLACEHOLDER})(?:[\w.]|{PLACEHOLDER})*)"
    r"|(?P<symbol>\*\*|%(?:in|/|)%|[<>=!]=|&&|\|\||[-+*/:^~(),.=|&<>!\[\]]))"
)
_BARE_DATE = re.compile(r"\d{4}-\d\d-\d\d(?![\d.])")
_ASSIGNMENT = re.compile(r"^[^(]* = ")  # outside any call, where it cannot name an option
_OPERATION = re.compile(r"[-+*/[(@%<>]|[=!]=|and|or|not|in")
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

    def is_symbol(self, *symbols: str) -> bool:
        return self.kind == "symbol" and self.text in symbols

    @property
    def nesting(self) -> int:
        """1 for an opening bracket, and -1 for a closing one."""
        return self.is_symbol("(", "[") - self.is_symbol(")", "]")


def tokenise(text: str) -> list[Token]:
    tokens = []
    place = depth = 0
    end = len(text.rstrip())
    while place < end:
        match = _TOKEN.match(text, place)
        if match is None or match.lastgroup is None:
            raise _unreadable(text[place:].strip())
        start = match.start(match.lastgroup)
        if match.lastgroup == "number" and (date := _BARE_DATE.match(text, start)):
            raise FormulaError(f"{date[0]} would be a subtraction; write a date in quotes, as '{date[0]}'")
        if match.lastgroup == "quoted":
            start -= 1
        place = match.end()
        token = Token(match.lastgroup, match[match.lastgroup], start, place)
        tokens.append(token)
        depth += token.nesting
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
    if rest[0] in "'\"":
        return FormulaError(f"the quote is not closed in {rest[:30]!r}")
    return FormulaError(
        f"formulas do not support {rest[0]!r}, as in {rest[:30]!r}; compute that as a column first"
    )


def parse_python(source: str, shown: str) -> ast.AST:
    """The tree of a formula's part, in which placeholders stand for the names, and '@' for %in%."""
    if len(_OPERATION.findall(source)) > _MOST_OPERATIONS:
        raise ValueError(
            f"{shown!r:.60} has more than {_MOST_OPERATIONS} operations; compute it as a column first"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except SyntaxError:
        hint = "; a test for equality is written ==" if _ASSIGNMENT.search(source) else ""
        raise FormulaError(f"cannot read {shown!r:.100} in the formula{hint}") from None
    for node in reversed(list(ast.walk(tree))):
        _bind_tighter(node)
    return tree


def _bind_tighter(node: ast.AST) -> None:
    """R's operators between percent signs bind tighter than '*' and '/', where Python's bind alike."""
    match node:
        case ast.BinOp(
            left=ast.BinOp(op=ast.Mult() | ast.Div()) as product,
            op=ast.MatMult() | ast.Mod() | ast.FloorDiv(),
        ) if product.col_offset == node.col_offset:  # so the product has no brackets
            node.right = ast.BinOp(product.right, node.op, node.right)
            node.left = product.left
            node.op = product.op
