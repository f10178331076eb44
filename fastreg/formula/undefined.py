"""`Undefined`: the complete rows that a function made missing, as `log(-999)` does."""

from collections.abc import Callable
from dataclasses import dataclass

from fastreg.engine.fill_codes import spelled

_MOST_NAMED = 3


@dataclass(frozen=True, order=True)
class Undefined:
    """How many there are, and the fill codes in them, each with its column."""

    rows: int = 0
    codes: tuple[tuple[str, float], ...] = ()

    def __bool__(self) -> bool:
        return self.rows > 0

    def __add__(self, other: "Undefined") -> "Undefined":
        """For other rows."""
        return self._with(other, self.rows + other.rows) if other else self

    def __or__(self, other: "Undefined") -> "Undefined":
        """For another term of the same rows, which may well be undefined in the same ones."""
        return self._with(other, max(self.rows, other.rows)) if other else self

    def without_codes_of(self, is_trusted: Callable[[str], bool]) -> "Undefined":
        """With no word of the columns that the user vouches for."""
        return Undefined(self.rows, tuple((name, code) for name, code in self.codes if not is_trusted(name)))

    def _with(self, other: "Undefined", rows: int) -> "Undefined":
        return Undefined(rows, tuple(sorted({*self.codes, *other.codes})))

    def __str__(self) -> str:
        note = f"{self.rows:,} rows were dropped where the formula is undefined, as a negative's log is"
        if not self.codes:
            return note
        named = [(name, spelled(code)) for name, code in self.codes[:_MOST_NAMED]]
        found = " and ".join(f"{name!r} holds {code}" for name, code in named)
        listed = ", ".join(dict.fromkeys(code for _, code in named))
        return f"{note}; there {found}, so pass na_values=[{listed}] if that means 'no reading'"


ALL_DEFINED = Undefined()
