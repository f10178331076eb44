"""The columns that a model reads, and what for. Where a column has two uses, the later one here decides."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from fastreg.files import Role
from fastreg.formula.expressions import Expression

if TYPE_CHECKING:
    from fastreg.formula.model import Model

Roles = dict[str, Role]


def of_members(model: "Model", roles: Mapping[str, Role]) -> Roles:
    """With the columns that each name with a placeholder stands for."""
    if not model.each:
        return dict(roles)
    found: Roles = {}
    for name, role in roles.items():
        found |= dict.fromkeys(model.members(name), role)
    return found


def _of_tests(expressions: Iterable[Expression]) -> Roles:
    return {test.column: test.role for each in expressions for test in each.tests.values()}


def to_predict(model: "Model") -> Roles:
    roles = _of_tests([*model.variables, *model.parsed.offsets])
    roles |= dict.fromkeys([*(each.columns[0] for each in model.factors), *model.effect_keys], Role.LEVEL)
    return roles | dict.fromkeys(model.by, Role.KEY) | dict.fromkeys(model.numeric_columns, Role.NUMBER)


def to_fit(model: "Model") -> Roles:
    conditions = [model.condition] if model.condition else []
    roles = _of_tests([*conditions, *model.computed_responses])
    roles |= {name: Role.NUMBER for each in conditions for name in each.columns}
    roles |= dict.fromkeys(model.clusters, Role.LEVEL) | to_predict(model)
    return roles | dict.fromkeys(
        [*model.response_columns, *filter(None, (model.weights, model.on))], Role.NUMBER
    )


def while_open(model: "Model") -> Roles:
    """As `to_fit`, while a column that only stands bare may yet turn out to be a factor."""
    computed = [each for each in (*model.variables, *model.parsed.offsets) if each.column is None]
    numbers = {*model.response_columns, model.weights, model.on}.union(*(each.columns for each in computed))
    bare = model.bare_columns - numbers
    return to_fit(model) | {name: Role.TERM for name in model.numeric_columns if name in bare}
