"""`C()` and its other spellings: a column as a factor, and the order of its levels."""

from fastreg.data.labels import Labels, text_of
from fastreg.errors import listing, unknown
from fastreg.formula.expressions import Expression
from fastreg.formula.transforms import Options

FACTORS = ("C", "factor", "relevel")
_SECOND_ARGUMENT = {"C": "contrasts", "factor": "levels", "relevel": "ref"}
_TREATMENT = ("Treatment", "treatment", "contr.treatment")


def as_factor(name: str, argument: Expression, options: Options, label: str) -> Expression:
    if argument.is_logical and not options:
        return argument
    if argument.column is None:
        raise ValueError(f"{name}() takes the name of a column, unlike in {label!r:.100}")
    problem = ValueError(
        f'{name}() takes a column and its baseline or levels, as in C(g, ref="b") or factor(g, levels=c("b", '
        f'"a")), unlike in {label!r:.100}; the only contrasts are those with a baseline'
    )
    named = {_SECOND_ARGUMENT[name] if key == 1 else key: value for key, value in options.items()}
    contrasts = named.pop("contrasts", {})
    if len(named) + ("contrasts" in options or (name == "C" and 1 in options)) != len(options):
        raise problem
    if not (contrasts in _TREATMENT or isinstance(contrasts, dict) and not contrasts.keys() & named):
        raise problem
    named |= contrasts if isinstance(contrasts, dict) else {}
    leading = argument.leading
    if "levels" in named:
        if not isinstance(levels := named.pop("levels"), tuple):
            raise problem
        leading = tuple(map(text_of, levels))
    lists_all = argument.lists_all or leading is not argument.leading
    if "ref" in named or name == "relevel":
        if not isinstance(ref := named.pop("ref", None), int | float | str):
            raise problem
        leading = (ref if name == "relevel" and isinstance(ref, int) else text_of(ref), *leading)
    if named:
        raise problem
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
