"""The warning class, and the wording that error messages share."""

import difflib
import importlib
import inspect
import os
import warnings
from collections.abc import Iterable
from types import ModuleType

import numpy as np

_PACKAGE = os.path.dirname(__file__) + os.sep


class FitWarning(UserWarning):
    """Some fits of a call are flagged in `status`, or some rows could not be predicted."""


def warn(message: str) -> None:
    """Give a `FitWarning` that points at the user's own line."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, FitWarning, stacklevel=level)


def whole_number(name: str, value: object, least: int = 1) -> int:
    """An option's value, checked, and capped to what the kernels can count."""
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return min(int(value), 2**62)


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, with a count of the rest."""
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """A message for a name that is not among the known ones, with the closest match."""
    names = list(known)
    by_folded = {str(each).casefold(): each for each in names}
    closest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f"did you mean {by_folded[closest[0]]!r}?" if closest else f"choose from {listing(names)}"
    return f"unknown {kind} {name!r}; {hint}"


def optional(module: str, needed_for: str) -> ModuleType:
    """Import a dependency that the core does without."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{needed_for} needs {package}; install it with: pip install {package}") from error
