"""`C()` and its other spellings: a column as a factor, and the order of its levels."""

from fastreg.data.labels import Labels, text_of
from fastreg.errors import listing, unknown
from fastreg.formula.expressions import Expression
from fastreg.formula.transforms import Options, by_name

_PARAMETERS = {
    "C": ("contrasts", "ref", "levels"),
    "factor": ("levels", "ref", "contrasts"),
    "relevel": ("ref", "levels", "contrasts"),
}
FACTORS = tuple(_PARAMETERS)
_TREATMENT = ("Treatment", "treatment", "contr.treatment")


def as_factor(name: str, argument: Expression, options: Options, label: str) -> Expression:
    if (argument.is_logical or argument.intervals) and not options:
        return argument
    if argument.column is None:
        raise ValueError(f"{name}() takes the name of a column, unlike in {label!r:.100}")
    problem = ValueError(
        f'{name}() takes a column and its baseline or levels, as in C(g, ref="b") or factor(g, levels=c("b", '
        f'"a")), unlike in {label!r:.100}; the only contrasts are those with a baseline'
    )
    named = by_name(options, _PARAMETERS[name])
    if named is None or 2 in options:  # in R, a third argument means something else
        raise problem
    contrasts = named.pop("contrasts", {})
    if isinstance(contrasts, dict) and not contrasts.keys() & named:  # the options of Treatment(...)
        named |= {str(key): value for key, value in contrasts.items()}
    elif contrasts not in _TREATMENT:
        raise problem
    leading = argument.leading
    lists_all = argument.lists_all
    if "levels" in named:
        if not isinstance(levels := named["levels"], tuple):
            raise problem
        leading = tuple(map(text_of, levels))
        lists_all = True
    if "ref" in named or name == "relevel":
        if not isinstance(ref := named.get("ref"), int | float | str):
            raise problem
        is_position = name == "relevel" and isinstance(ref, int)
        leading = (int(ref) if is_position else text_of(ref), *leading)
    key = f"C(`{argument.column}`,{(leading, lists_all) if leading else ''})"
    return Expression(key, column=argument.column, as_factor=True, leading=leading, lists_all=lists_all)


def level_order(factor: Expression, levels: Labels) -> list[int]:
    """The places of a column's levels, in the order that a factor of it takes them."""
    order = list(range(len(levels)))
    for step, level in reversed(list(enumerate(factor.leading))):
        if isinstance(level, int) and 0 < level <= len(order):  # as in R's relevel
            place = order[level - 1]
        else:
            place = int(levels.find(Labels.of_values(levels.names[0], [str(level)]))[0])
        if place >= 0:
            order.remove(place)
            order.insert(0, place)
        elif not factor.lists_all or level in factor.leading[step + 1 :]:
            problem = unknown("baseline", level, levels.texts())
            raise ValueError(f"{factor.label} has an {problem} (only levels with usable rows count)")
    if factor.lists_all:
        listed = levels.find(Labels.of_values(levels.names[0], list(map(str, factor.leading))))
        if others := [text for place, text in enumerate(levels.texts()) if place not in listed]:
            raise ValueError(f"{factor.label} does not list {listing(others)}; add them, or use subset=")
    return order
