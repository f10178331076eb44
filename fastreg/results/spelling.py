"""A fit's formula, and its parts, as text that the parser reads back."""

import re

from fastreg.data.calendar_parts import split_part
from fastreg.data.frame import RESPONSES
from fastreg.formula.expressions import Expression
from fastreg.formula.model import Model
from fastreg.results.batch import Batch


def quoted(name: str) -> str:
    return name if re.fullmatch(r"(?:[^\W\d]|\{)[\w.{}]*", name) else f"`{name}`"


def _name_of(column: str) -> str:
    """A calendar part is a call."""
    found = split_part(column)
    return f"{found[0]}({quoted(found[1])})" if found else quoted(column)


def bare(term: str) -> str:
    """What all spellings of a term's name have in common."""
    return "".join(term.split()).replace("`", "").replace("**", "^").replace("'", '"')


def _written(model: Model, variable: Expression) -> str:
    """A label has lost its backticks, which the formula still has."""
    if variable.label == variable.column:
        return quoted(variable.label)
    found = re.search("`*".join(map(re.escape, variable.label)), model.formula)
    return found[0] if found else variable.label


def terms_of(model: Model) -> list[str]:
    """In the order of `model.spans`."""
    if model.names is not None:
        return list(map(quoted, model.names))
    return [":".join(_written(model, coding.variable) for coding in term) for term in model.codings]


def left_side(model: Model, batch: Batch) -> list[str]:
    """The responses' labels. With just one in the formula, an axis named "response" is one of cells."""
    is_written = model.names is None and RESPONSES not in model.response_columns
    return (
        model.response_labels if is_written and len(model.response_labels) == 1 else batch.left_side.tolist()
    )


def responses_of(model: Model, batch: Batch) -> list[str]:
    """One for each of the batch's responses, or one for all those that have no names of their own."""
    written = {each.label: _written(model, each) for each in model.parsed.named_responses}
    return [written.get(label) or quoted(label) for label in left_side(model, batch)]


def for_each_cell(model: Model, texts: list[str]) -> list[list[str]]:
    """Parts of a formula, with the columns that its placeholder stands for in each cell."""
    if not model.each:
        return [texts]
    names = sorted(map(re.escape, model.own), key=len, reverse=True)
    split = [re.split(rf"`?(?<![\w.])({'|'.join(names)})`?", text) for text in texts]

    def spelled(pieces: list[str], cell: int) -> str:
        return "".join(
            _name_of(model.members(piece)[cell]) if place % 2 else piece for place, piece in enumerate(pieces)
        )

    return [[spelled(pieces, cell) for pieces in split] for cell in range(model.n_cells)]


def formula_of(model: Model, batch: Batch) -> str:
    """As it was given, unless that was for arrays or for other responses."""
    if model.names is None:
        if RESPONSES not in model.response_columns and left_side(model, batch) == model.response_labels:
            return model.formula
        right_side = model.right_side
    else:
        right_side = " + ".join(terms_of(model) if model.intercept else ["0", *terms_of(model)]) or "1"
    return f"{' + '.join(responses_of(model, batch))} ~ {right_side}"


def offsets_of(model: Model) -> list[str]:
    return [_written(model, each) for each in model.parsed.offsets]


def effects_of(model: Model) -> str:
    """What follows the terms, if anything does."""
    effects = [":".join(map(_name_of, keys)) for keys in model.effects]
    return f" | {' + '.join(effects)}" if effects else ""
