"""R's formula language.

Names are swapped for placeholders and Python's parser reads the result, so any column name works, and
nothing in a formula is ever executed.
"""

import ast
import itertools
import re
from collections.abc import Sequence
from functools import lru_cache

from fastreg import limits
from fastreg.data.calendar_parts import parts_among
from fastreg.formula.expressions import Expression
from fastreg.formula.functions import RELATIONS
from fastreg.formula.reading import read_call
from fastreg.formula.tokens import FormulaError, Token, parse_python, tokenise

Term = tuple[Expression, ...]  # the variables that are multiplied
_Item = Expression | str  # a variable, or a number or symbol between variables
_Summand = tuple[str, list[_Item]]  # with its sign
_Terms = list[frozenset[Expression]]
_IN_PYTHON = {":": "**", "%in%": "@"}
_BETWEEN_TERMS = {*"+-*/^().", *_IN_PYTHON}


class Formula:
    """A formula as written. What '.' stands for is settled later, by the data."""

    def __init__(self, text: str) -> None:
        self.text = text
        tokens = tokenise(text)
        tildes = [place for place, token in enumerate(tokens) if token.is_symbol("~")]
        if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
            raise FormulaError(f"a formula reads 'response ~ predictors', but this is {text!r:.200}")
        self.right_side = text[tokens[tildes[0]].end :].strip()
        self._variables: dict[str, Expression] = {}
        left = _summands(self._items(tokens[: tildes[0]]))
        right, self.effects = _without_effects(self._items(tokens[tildes[0] + 1 :]))
        self._right, self.offsets = _without_offsets(_summands(right))
        self.nests = "/" in right
        for sign, (first, *more) in left:
            is_response = first == "." or (isinstance(first, Expression) and not first.is_offset)
            if sign == "-" or more or not is_response:
                raise FormulaError(
                    "responses are joined by '+'; put arithmetic inside I(), as in I(a - b) ~ x"
                )
        self._left = [items[0] for _, items in left]
        self.named_responses = [item for item in self._left if isinstance(item, Expression)]
        self.columns = list(
            dict.fromkeys(name for each in self._variables.values() for name in each.all_columns)
        )
        self.tests = [test for each in self._variables.values() for test in each.tests.values()]
        # The variables that hold a transform which learns from the rows.
        self.learning = [
            each for each in self._variables.values() if any(part.passes for part in each.walk())
        ]
        self.has_dot = any(token.is_symbol(".") for token in tokens)
        self.dot_responses = "." in self._left
        self.several_responses = self.dot_responses or len(self._left) > 1
        if self.dot_responses and any("." in items for _, items in self._right):
            raise ValueError("'.' can stand on only one side of a formula")
        self._terms_without_dot = self._expand([])  # also so that mistakes show before any data is read

    def _items(self, tokens: list[Token]) -> list[_Item]:
        """Reduce names and whole function calls to variables."""
        items: list[_Item] = []
        place = 0
        while place < len(tokens):
            token = tokens[place]
            end = place + 1
            if token.is_name and end < len(tokens) and tokens[end].is_symbol("("):
                end = _after_closing(tokens, end)
            elif token.is_symbol("(") and _is_comparison(tokens, place):
                end = _after_closing(tokens, place)
            if end > place + 1:
                variable = read_call(self.text[token.start : tokens[end - 1].end], tokens[place:end])
                items.append(self._variables.setdefault(variable.key, variable))
            elif token.is_name:
                variable = Expression.of_column(token.text)
                items.append(self._variables.setdefault(variable.key, variable))
            else:
                items.append("^" if token.text == "**" else token.text)
            place = end
        return items

    def dot_columns(self, available: Sequence[str], reserved: Sequence[str]) -> list[str]:
        """What '.' stands for."""
        on_left = [name for each in self.named_responses for name in each.all_columns]
        excluded = {*(self.columns if self.dot_responses else on_left), *reserved}
        excluded.update(*self.effects)
        excluded.update(parts_among(excluded).values())
        return list(itertools.filterfalse(excluded.__contains__, available))

    def responses(self, dot: Sequence[str]) -> list[Expression | str]:
        """Plain columns come as their names, since there may be thousands."""
        found: list[Expression | str] = []
        for item in self._left:
            if isinstance(item, Expression):
                found.append(item if item.column is None or item.as_factor else item.column)
            else:
                found += dot
        return list(dict.fromkeys(found))

    def terms(self, dot: Sequence[str]) -> tuple[list[Term], bool]:
        """The terms in R's order, and whether there is an intercept."""
        return self._expand(dot) if dot and not self.dot_responses else self._terms_without_dot

    def _expand(self, dot: Sequence[str]) -> tuple[list[Term], bool]:
        rest = [Expression.of_column(name) for name in dot]
        terms: dict[frozenset[Expression], None] = {}
        appearance: dict[Expression, int] = {}
        intercept = True
        for sign, items in self._right:
            if items in (["0"], ["1"]):
                intercept = (items == ["1"]) == (sign == "+")
                continue
            for item in items:
                for variable in _variables_of(item, rest):
                    appearance.setdefault(variable, len(appearance))
            for term in _algebra(items, rest):
                if sign == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            limits.check_terms(len(terms))
        return [tuple(sorted(term, key=appearance.__getitem__)) for term in sorted(terms, key=len)], intercept


parse_formula = lru_cache(64)(Formula)


def _without_effects(items: list[_Item]) -> tuple[list[_Item], list[tuple[str, ...]]]:
    """What stands before '|', and the keys of each effect after it."""
    if "|" not in items:
        return items, []
    bar = items.index("|")
    before, after = items[:bar], items[bar + 1 :]
    problem = FormulaError(
        "fixed effects come last, after one '|', as in y ~ x | sensor + date(time) + a:b; they are columns "
        "or calendar parts; for a slope for each group use by=, and for no other terms write y ~ 1 | sensor"
    )
    if not (before and after) or before.count("(") != before.count(")"):
        raise problem
    effects: dict[frozenset[str], tuple[str, ...]] = {}
    for sign, own in _summands(after):
        keys = [
            each.column
            for each in own[::2]
            if isinstance(each, Expression) and each.column and not each.leading
        ]
        are_joined = 2 * len(keys) == len(own) + 1 and set(own[1::2]) <= {":", "^"}  # fixest writes a^b
        if sign == "-" or not are_joined:
            raise problem
        effects.setdefault(frozenset(keys), tuple(dict.fromkeys(keys)))
    return before, list(effects.values())


def _after_closing(tokens: list[Token], place: int) -> int:
    depth = 1
    while depth:
        place += 1
        depth += tokens[place].nesting
    return place + 1


def _is_comparison(tokens: list[Token], place: int) -> bool:
    """Whether the brackets that open here hold a condition, as in `(x > 3)`, and not terms."""
    depth = 0
    for token in tokens[place : _after_closing(tokens, place)]:
        depth += token.nesting
        if depth == 1 and token.is_symbol(*RELATIONS, "&", "!"):
            return True
    return False


def _without_offsets(summands: list[_Summand]) -> tuple[list[_Summand], list[Expression]]:
    others = []
    offsets: dict[Expression, None] = {}
    for sign, items in summands:
        own = [each for each in items if isinstance(each, Expression) and each.is_offset]
        if not own:
            others.append((sign, items))
        elif sign == "-" or len(items) > 1:
            raise ValueError(f"{own[0].label} must be added as a term of its own; any sign goes inside it")
        offsets.update(dict.fromkeys(own))
    return others, list(offsets)


def _variables_of(item: _Item, dot: list[Expression]) -> list[Expression]:
    if isinstance(item, Expression):
        return [item]
    return dot if item == "." else []


def _summands(items: list[_Item]) -> list[_Summand]:
    """Split at the outermost signs, since a parser would recurse once for each of thousands of columns."""
    summands: list[_Summand] = [] if items[0] in ("+", "-") else [("+", [])]
    depth = 0
    for item in items:
        depth += (item == "(") - (item == ")")
        if depth or item not in ("+", "-"):
            summands[-1][1].append(item)
            continue
        if item == "-" and len(summands) > 1 and summands[-1] == ("+", []):  # R accepts `x + -1`
            summands.pop()
        summands.append((str(item), []))
    if not all(summand for _, summand in summands):
        raise FormulaError("a '+' or '-' in the formula has no term after it")
    return summands


def _cross(first: _Terms, second: _Terms) -> _Terms:
    crossed: dict[frozenset[Expression], None] = {}
    for one in first:
        crossed.update(dict.fromkeys(one | other for other in second))
        limits.check_terms(len(crossed))
    return list(crossed)


def _algebra(items: list[_Item], dot: list[Expression]) -> _Terms:
    """The terms of one summand."""
    if len(items) == 1 and isinstance(items[0], Expression):
        return [frozenset([items[0]])]
    shown = " ".join(item.label if isinstance(item, Expression) else item for item in items)
    not_a_term = FormulaError(
        f"{shown!r:.100} is not a formula term; arithmetic and comparisons go inside I(), as in I(x^2)"
    )
    if not all(isinstance(item, Expression) or item in _BETWEEN_TERMS or item.isdigit() for item in items):
        raise not_a_term
    # ':' binds tighter than '*', as Python's '**' does, and '^' tighter still, as a subscript does.
    pieces = [
        _IN_PYTHON.get(item, item) if isinstance(item, str) and item != "." else f"_{place}"
        for place, item in enumerate(items)
    ]
    source = re.sub(r"\^ (\d+)", r"[\1]", " ".join(pieces))

    def terms(tree: ast.AST) -> _Terms:
        match tree:
            case ast.Name(id=name):
                return [frozenset([each]) for each in _variables_of(items[int(name[1:])], dot)]
            case ast.Subscript(value=base, slice=ast.Constant(value=int(power))) if (
                0 < power <= limits.MAX_DEGREE
            ):
                crossed = single = terms(base)
                if len(single) == 1 and "." not in items:
                    raise not_a_term
                for _ in range(power - 1):
                    crossed = _cross(crossed, single)
                return crossed
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return list(dict.fromkeys(terms(left) + terms(right)))
            case ast.BinOp(left=left, op=ast.Sub(), right=right):
                removed = terms(right)
                return [term for term in terms(left) if term not in removed]
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return _cross(terms(left), terms(right))
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                first, second = terms(left), terms(right)
                return list(dict.fromkeys(first + second + _cross(first, second)))
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                outer = terms(left)
                return list(dict.fromkeys(outer + _cross([frozenset().union(*outer)], terms(right))))
            case ast.BinOp(left=left, op=ast.MatMult(), right=right):
                return _cross(terms(left), [frozenset().union(*terms(right))])
        raise not_a_term

    return terms(parse_python(source, shown))
