"""Names such as `pm_{s}`, which stand for another column in each fit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.calendar_parts import parts_among
from fastreg.data.source import Source
from fastreg.errors import listing, unknown
from fastreg.formula.model import Model
from fastreg.formula.tokens import PLACEHOLDER
from fastreg.na_values import NaValues


def _placeholders_in(names: Iterable[str]) -> list[str]:
    return [each[1:-1] for each in dict.fromkeys(re.findall(PLACEHOLDER, " ".join(names)))]


def checked_each(each: Mapping[str, UserData], model: Model) -> tuple[tuple[str, tuple[str | int, ...]]]:
    """The option, as `Model.having` takes it."""
    if not (isinstance(each, Mapping) and len(each) == 1 and model.templates):
        raise TypeError(
            "each lists what a formula's one placeholder stands for, as in "
            "ols('y ~ {gene}', data, each={'gene': ['g1', 'g2']})"
        )
    ((name, given),) = each.items()
    if name not in (known := _placeholders_in(model.templates)):
        raise ValueError("each names an " + unknown("placeholder", name, known))
    is_scalar = isinstance(given, str) or getattr(given, "shape", None) == ()
    is_list = isinstance(given, Iterable) and not (is_scalar or isinstance(given, set))
    values = tuple(given) if is_list else ()
    if not set(map(type, values)) <= {str}:  # NumPy's and xarray's scalars become Python's
        values = tuple(np.asarray(value).tolist() for value in values)
    if set(map(type, values)) not in ({str}, {int}) or len(set(values)) < len(values):
        raise ValueError(f"each[{name!r}] must be a list of names or whole numbers, with none twice")
    return ((name, values),)


def bind_placeholders(model: Model, source: Source) -> Model:
    """Settle what the placeholder stands for. A column that has braces in its very name is just that."""
    shared = [name for name in model.named_columns if name not in model.templates]
    available = source.names(shared)
    present = set(available)
    own = [name for name in model.templates if name not in present]
    if not own:
        if model.each:
            raise ValueError(f"each= has no effect, as the data has a column named {model.templates[0]!r}")
        return model
    placeholder, *others = _placeholders_in(own)
    if others:
        raise ValueError(f"a formula may have one placeholder, not {listing([placeholder, *others])}")
    if keys := set(own) & {*model.by, *model.clusters, *model.effect_keys, model.on}:
        raise ValueError(
            f"groups, clusters, effects and times are shared by all fits, so {min(keys)!r} cannot be one"
        )
    values = model.each.get(placeholder)
    if values is None:
        stored = list(dict.fromkeys(map(parts_among(own).get, own, own)))
        taken = {*shared, *parts_among(shared).values()}
        values = _found(f"{{{placeholder}}}", stored, available, taken, source)
    model = model.having(each=((placeholder, tuple(values)),), own=tuple(own), n_cells=len(values))
    codes = model.na_values.by_column
    if by_member := {member: codes[name] for name in own if name in codes for member in model.members(name)}:
        model = replace(model, na_values=model.na_values | NaValues(None, by_member))
        source.add_codes(model.na_values)
    return model


def _found(
    placeholder: str, templates: list[str], available: Sequence[str], taken: set[str], source: Source
) -> list[str]:
    """The values for which any of the templates is a column, other than those `taken` by name."""
    # A bare placeholder matches everything, so it has a say only if it is alone.
    telling = [each for each in templates if each != placeholder]
    text = "\0".join(["", *(available if telling else source.numeric_names()), ""])
    by_template = {}
    claimed: set[str] = set()
    for template in sorted(telling or templates, key=len, reverse=True):  # pm_{s}_raw goes before pm_{s}
        first, *others = map(re.escape, template.split(placeholder))
        matches = re.findall("\0(" + first + "([^\0]+)" + r"(?:\2)".join(others) + ")(?=\0)", text)
        by_template[template] = [value for name, value in matches if name not in claimed]
        claimed.update(name for name, _ in matches)
    values = list(
        dict.fromkeys(value for template in telling or templates for value in by_template[template])
    )
    for template in templates:
        values = [value for value in values if template.replace(placeholder, value) not in taken]
    if not values:
        raise ValueError(f"no column's name is like {listing(templates)}; the data has {listing(available)}")
    present = set(available)
    for template in templates:
        if lacking := [
            name for value in values if (name := template.replace(placeholder, value)) not in present
        ]:
            raise ValueError(
                f"the data lacks {listing(lacking)}, though it has other columns of the same fit; "
                f"add what is missing, or list the fits with each={{{placeholder[1:-1]!r}: [...]}}"
            )
    return values
