"""A fitted selector's groups, as the results may give them."""

from collections.abc import Sequence

import numpy as np

from ohdsi_rarefeat.core.errors import PluginError
from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.core.group_names import LONGEST
from ohdsi_rarefeat.plugin.base import Selector
from ohdsi_rarefeat.plugin.fits import Group
from ohdsi_rarefeat.plugin.offers import group_statistics, per_group
from ohdsi_rarefeat.results.gate.groups import Describer
from ohdsi_rarefeat.results.gate.text import RareCodes


def shared_groups(
    selector: Selector, chosen: Sequence[list[int]], offered: np.ndarray, describer: Describer
) -> list[Group]:
    """A group for each of `chosen` that can be put into common nodes. `offered` are the columns that it saw."""
    own_names = _safe_names(selector, describer)
    statistics = group_statistics(selector)
    is_offered = np.zeros(describer.hierarchy.n_columns, dtype=bool)
    is_offered[offered] = True
    groups: dict[Expression, Group] = {}
    for position, expression in enumerate(_expressions(selector, chosen, describer)):
        if expression is None:
            continue
        columns = describer.resolver.columns(expression)
        # The selector's name and its error control hold only for the group that it chose.
        is_unchanged = set(columns[is_offered[columns]].tolist()) == set(chosen[position])
        own = {name: float(values[position]) for name, values in statistics.items()}
        if not is_unchanged:
            own.pop("confirmed", None)
        name = own_names[position] if is_unchanged else ""
        groups.setdefault(expression, Group(expression, name or expression.name, columns.tolist(), own, position))
    return list(groups.values())


def _expressions(selector: Selector, chosen: Sequence[list[int]], describer: Describer) -> list[Expression | None]:
    offered = per_group(selector, "group_expressions_") or [None] * len(chosen)
    if not all(isinstance(each, Expression | None) for each in offered):
        raise PluginError("group_expressions_ must hold an Expression for each group.")
    found = []
    for own, columns in zip(offered, chosen, strict=True):
        if own and selector.groups_are_given:
            found.append(describer.given(own))
        else:
            found.append((own and describer.checked(own)) or describer.express(columns))
    return found


def _safe_names(selector: Selector, describer: Describer) -> list[str]:
    """The selector's own names. Empty where it gives none, a long one, or one that names a rare code."""
    given = per_group(selector, "group_names_")
    if given is None:
        return [""] * len(selector.groups_)
    names = [str(name) for name in given]
    if selector.groups_are_given:
        return names
    unsafe = RareCodes.among(describer.hierarchy.nodes, describer.is_common).with_a_mention(names)
    return ["" if name in unsafe or len(name) > LONGEST else name for name in names]
