"""Reading a hypothesis such as "Intercept = 0, a = 2 * b". Nothing in it is executed.

A term's name may hold brackets, commas and signs, so names are found by matching the model's own.
"""

import bisect
import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fastreg import limits
from fastreg.results.spelling import bare

_NUMBER = re.compile(r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])", re.ASCII)
_SPACE = re.compile(r"\s*")
_QUOTED_OR_END = re.compile(r"`[^`]*`|(?P<end>\*\*|[-+*/=,)]|\Z)")
_WHOLLY_QUOTED = re.compile(r"`[^`]*`\s*")

Places = tuple[int, ...]  # of the coefficients that a name stands for
CONSTANT: Places = ()
Form = dict[Places, float]  # the weight of each name, and the constant


class Equation(NamedTuple):
    """That a form is zero. If it `is_open`, as one without '=' is, the caller has its value."""

    form: Form
    is_open: bool


def read_equations(text: str, names: Iterable[str], find: Callable[[str], list[int]]) -> list[Equation]:
    """`find` gives the coefficients of one of the names, and refuses any other."""
    if len(text) > limits.MAX_HYPOTHESIS_LENGTH:
        raise ValueError(
            f"the hypothesis has {len(text):,} characters, and the limit is "
            f"{limits.MAX_HYPOTHESIS_LENGTH:,}; give it as a matrix"
        )
    return _Reader(text, sorted(map(bare, names)), find).equations()


def _add(form: Form, more: Form, factor: float) -> Form:
    for places, weight in more.items():
        form[places] = form.get(places, 0.0) + factor * weight
    return form


class _Reader:
    """A recursive descent, with a method for each level of precedence."""

    def __init__(self, text: str, names: list[str], find: Callable[[str], list[int]]) -> None:
        self._text = text
        self._names = names
        self._find = find
        self._found: dict[str, Places] = {}
        self._place = 0
        self._depth = 0

    def _takes(self, symbol: str) -> bool:
        """Pass over any spaces, and over the symbol if it comes next."""
        spaces = _SPACE.match(self._text, self._place)
        assert spaces
        self._place = spaces.end()
        if is_next := self._text.startswith(symbol, self._place):
            self._place += len(symbol)
        return is_next

    def _problem(self, cure: str) -> ValueError:
        rest = self._text[self._place : self._place + 30]
        return ValueError(f"cannot read the hypothesis at {repr(rest) if rest else 'its end'}; {cure}")

    def equations(self) -> list[Equation]:
        found: list[Equation] = []
        while not found or self._takes(","):
            sides = [self._sum()]
            while self._takes("==") or self._takes("="):
                sides.append(self._sum())
            limits.check_restrictions(len(found) + len(sides))
            found += [Equation(_add(side, sides[-1], -1.0), False) for side in sides[:-1]]
            if len(sides) == 1:
                found.append(Equation(sides[0], True))
        if self._place < len(self._text):
            raise self._problem("write equations between commas, as in 'Intercept = 0, a = 2 * b'")
        if not all(math.isfinite(weight) for form, _ in found for weight in form.values()):
            raise ValueError("the numbers in a hypothesis must be finite")
        return found

    def _sum(self) -> Form:
        form = self._product()
        while (is_minus := self._takes("-")) or self._takes("+"):
            _add(form, self._product(), -1.0 if is_minus else 1.0)
        return form

    def _product(self) -> Form:
        form = {CONSTANT: 1.0}
        scale = 1.0
        divides = False
        while True:
            scale *= self._sign()
            factor = self._operand()
            if set(factor) == {CONSTANT} and not (divides and factor[CONSTANT] == 0):
                scale = scale / factor[CONSTANT] if divides else scale * factor[CONSTANT]
            elif divides or set(form) != {CONSTANT}:
                raise ValueError(
                    "a hypothesis must be linear, so multiply and divide only by numbers other than zero; "
                    "for the ratio a / b = 2 write a = 2 * b, and for an interaction write a:b"
                )
            else:
                form = factor
            divides = self._takes("/")
            if not (divides or self._takes("*")):
                return _add({}, form, scale)

    def _sign(self) -> float:
        sign = 1.0
        while (is_minus := self._takes("-")) or self._takes("+"):
            sign = -sign if is_minus else sign
        return sign

    def _operand(self) -> Form:
        if self._takes("("):
            self._depth += 1
            if self._depth > limits.MAX_NESTING:
                raise ValueError(f"the hypothesis nests brackets more than {limits.MAX_NESTING} deep")
            form = self._sum()
            if not self._takes(")"):
                raise self._problem("a bracket is not closed")
            self._depth -= 1
            return form
        if number := _NUMBER.match(self._text, self._place):
            self._place = number.end()
            return {CONSTANT: float(number[0])}
        name = self._name()
        self._place += len(name)
        if name not in self._found:
            self._found[name] = tuple(self._find(name.strip().replace("`", "")))
        return {self._found[name]: 1.0}

    def _name(self) -> str:
        """The text from here that is a name, or else that which looks most like one."""
        matches = []
        longest = ""
        for boundary in _QUOTED_OR_END.finditer(self._text, self._place):
            if boundary["end"] is None:
                continue
            longest = self._text[self._place : boundary.start()]
            if not longest:
                raise self._problem("a term or a number is missing")
            if _WHOLLY_QUOTED.fullmatch(longest):
                return longest
            wanted = bare(longest)
            place = bisect.bisect_left(self._names, wanted)
            nearest = self._names[place] if place < len(self._names) else ""
            if nearest == wanted:
                matches.append(longest)
            if not nearest.startswith(wanted):
                break
        if len(matches) > 1:
            raise self._problem(
                f"both {matches[0].strip()!r:.60} and {matches[-1].strip()!r:.60} are terms, "
                "so put backticks around the one that you mean"
            )
        return matches[0] if matches else longest
