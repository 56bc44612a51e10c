"""Groups that were chosen beforehand."""

from collections import defaultdict
from typing import Any, ClassVar

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.plugin import Selector, TrainingData


class FixedGroups(Selector):
    """The groups that it is given, such as a network's consensus. It learns nothing.

    A code that the data lacks is left out, as is a group with none of its codes; `notes_` tells how many.

    Parameters
    ----------
    groups : lists of codes by group name. A code is "VOCABULARY:CODE", which stands for its column in every window,
        or "VOCABULARY:CODE (WINDOW)". Without a hierarchy, give column numbers.
    """

    supervised = False
    keeps_duplicates = True  # so that a group is the same at every site
    _parameter_constraints: ClassVar[dict[str, Any]] = {"groups": [dict, None]}

    def __init__(self, groups: dict[str, list[str | int]] | None = None) -> None:
        self.groups = groups

    def check_parameters(self) -> None:
        super().check_parameters()
        for name, codes in (self.groups or {}).items():
            if not (isinstance(codes, list | tuple) and all(isinstance(code, str | int) for code in codes)):
                raise InputError(f"The group {name!r} must be a list of codes, as in ['ICD10CM:G47.50'].")

    def select(self, data: TrainingData) -> list[list[int]]:
        given, columns = self.groups or {}, _columns_by_code(data)
        found = {name: [j for code in codes for j in columns.get(code, ())] for name, codes in given.items()}
        self.group_names_ = [name for name, members in found.items() if members]
        codes = {code for each in given.values() for code in each}
        self.notes_ = [] if given else ["It was given no groups. List them under its parameter `groups`."]
        if n_missing := len(codes - columns.keys()):
            self.notes_.append(
                f"The training rows lack {n_missing:,} of the {len(codes):,} codes, "
                f"which leaves {len(self.group_names_):,} of the {len(given):,} groups."
            )
        return [list(dict.fromkeys(found[name])) for name in self.group_names_]


def _columns_by_code(data: TrainingData) -> dict[str | int, list[int]]:
    columns: dict[str | int, list[int]] = defaultdict(list, {j: [j] for j in range(data.X.shape[1])})
    if data.hierarchy is not None:
        for j, node in enumerate(data.hierarchy.nodes.iloc[: data.X.shape[1]].to_dict("records")):
            code = f"{node['vocabulary']}:{node['code']}"
            columns[code].append(j)
            columns[f"{code} ({node.get('window')})"].append(j)
    return columns
