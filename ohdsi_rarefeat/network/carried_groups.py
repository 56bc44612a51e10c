"""Carries groups into a study, so that every site measures the same ones."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ohdsi_rarefeat.design.files import as_content, load_study
from ohdsi_rarefeat.design.primary import primary_of, selection_in
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.report.run import grouped, rows_of
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.schema import WITHHELD_CODE

SELECTOR = "fixed"
PARAMETER = "groups"


@dataclass(frozen=True)
class Carried:
    """One selection's groups on one data set."""

    prefix: str
    dataset: str
    selection: str
    with_ancestors: bool
    groups: dict[str, list[str]]

    def name_in(self, study: Study) -> str:
        parts = [self.prefix, self.selection, *([self.dataset] if len(study.datasets) > 1 else [])]
        name = "_".join(parts).replace(".", "_")
        return name if len(name) <= 50 else f"{name[:41]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def carried_from(prefix: str, rows: pd.DataFrame) -> Iterator[Carried]:
    """`rows` are those of `consensus_groups`, or of `selected_groups` with the column `with_ancestors`."""
    listed = rows_of(rows[rows.feature_id != WITHHELD_CODE])
    for (dataset, selection), chosen in grouped(listed, "dataset", "selection").items():
        groups = {
            f"{number}. {name}": [str(item_of(row)) for row in members]
            for (number, name), members in grouped(chosen, "group_id", "group_name").items()
        }
        yield Carried(prefix, dataset, selection, bool(chosen[0].with_ancestors), groups)


def given_groups(study: Study, selection: str) -> dict[str, Any]:
    """The groups that a study gives a selection, by name. Empty if each site finds its own."""
    settings = study.selections.get(selection)
    groups = (settings.model_extra or {}).get(PARAMETER) if settings else None
    return groups if isinstance(groups, dict) else {}


def with_groups(study: Study, carried: Sequence[Carried], *, keep_selections: bool) -> Study:
    """The study with a selection for each of `carried`, and with risk ratios among its evaluations.

    Without the study's own selections, the groups that came from its primary selection take that one's place.
    """
    content = as_content(study)
    if not keep_selections:
        content["selections"] = {}
        content["analyses"] = [each for each in content["analyses"] if not each["selection"]]
        if study.primary and selection_in(study.primary):
            content["primary"] = None
    primary = primary_of(study)
    first = (primary.dataset, primary.selection)  # where no primary is named, the first selection is it
    for each in sorted(carried, key=lambda each: (each.dataset, each.selection) != first):
        name = each.name_in(study)
        settings = {"selector": SELECTOR, "with_ancestors": each.with_ancestors, PARAMETER: each.groups}
        content["selections"][name] = settings
        content["analyses"] += [analysis | {"selection": [name]} for analysis in _analysis_like(study, each)]
    content["evaluations"] = list(dict.fromkeys([*content["evaluations"], *(["relative_risk"] if carried else [])]))
    return load_study(study, content)


def _analysis_like(study: Study, carried: Carried) -> list[dict[str, Any]]:
    """The primary analysis if it is a model of this selection. Else the first model of it, or of any selection."""
    selection, *methods = (study.primary or "").split("+")
    if selection == carried.selection and methods:
        aggregator, model = methods
        return [{"aggregator": [aggregator], "model": model, "dataset": carried.dataset}]
    fitted = [each for each in study.analyses if each.selection and each.model]
    fitted.sort(key=lambda each: carried.selection not in each.selection)
    return [{"aggregator": list(a.aggregator), "model": a.model[0], "dataset": carried.dataset} for a in fitted[:1]]
