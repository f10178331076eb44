"""`cut()`: a factor whose levels are the intervals between given breaks, as R's."""

import itertools
from dataclasses import replace

from fastreg import limits
from fastreg.data.labels import Labels, text_of
from fastreg.formula.expressions import Expression
from fastreg.formula.functions import interval_of
from fastreg.formula.transforms import Options, ascending_numbers, by_name, flag_of

_PARAMETERS = ("breaks", "labels", "include.lowest", "right")
_DIGITS = range(3, 18)  # R's labels have the fewest of these that tell the breaks apart


def cut(argument: Expression, options: Options, label: str) -> Expression:
    named = by_name(options, _PARAMETERS) or {}
    breaks = ascending_numbers(named.get("breaks")) or ()
    right = flag_of(named.get("right", "T"))
    include_lowest = flag_of(named.get("include.lowest", "F"))
    if len(breaks) < 2 or right is None or include_lowest is None:
        raise ValueError(
            "cut() takes a list of breaks, as in cut(x, c(0, 10, Inf)), and perhaps labels, right and "
            f"include.lowest, unlike in {label!r:.100}"
        )
    if len(set(breaks)) < len(breaks):
        raise ValueError(f"{label!r:.100} has a break twice")
    count = len(breaks) - 1
    limits.check_levels(label, count)
    given = named.get("labels", _written(breaks, right, include_lowest))
    names = tuple(map(text_of, given)) if isinstance(given, tuple) else ()
    if not len(names) == len(set(names)) == count:
        raise ValueError(f"the labels of {label!r:.100} must be a list of {count} different ones")
    numbers = map(Expression.of_number, (float(right), float(include_lowest), *breaks))
    call = Expression.of_call(interval_of, argument, *numbers)
    return replace(call, key=f"{call.key}{names}", intervals=names)


def intervals_of(variable: Expression) -> Labels:
    return Labels.of_values(variable.key, variable.intervals)


def _written(breaks: tuple[float, ...], right: bool, include_lowest: bool) -> tuple[str, ...]:
    for digits in _DIGITS:
        ends = [f"{each + 0.0:.{digits}g}".replace("inf", "Inf") for each in breaks]
        if len(set(ends)) == len(ends):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in itertools.pairwise(ends)]
    if include_lowest:
        closed = 0 if right else -1
        names[closed] = f"[{names[closed][1:-1]}]"
    return tuple(names)
