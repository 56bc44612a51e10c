"""The concept sets of an ATLAS definition, and what it uses them for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ohdsi_rarefeat.cohorts.atlas.compiler import checked_definition

DOMAIN_OF_KIND = {
    "ConditionOccurrence": "condition",
    "ConditionEra": "condition",
    "DrugExposure": "drug",
    "DrugEra": "drug",
    "DoseEra": "drug",
    "ProcedureOccurrence": "procedure",
    "Observation": "observation",
    "Measurement": "measurement",
    "VisitOccurrence": "visit",
}


class Item(NamedTuple):
    concept_id: int
    is_excluded: bool
    has_descendants: bool
    has_mapped: bool


@dataclass(frozen=True)
class AtlasSet:
    name: str
    items: tuple[Item, ...]
    domains: tuple[str, ...]
    """Those whose standard concepts it is compared with. Empty if it also serves another end, as for source codes."""


def used_sets(definition: Mapping[str, Any]) -> list[AtlasSet]:
    """The concept sets that the criteria of a definition refer to."""
    checked = checked_definition(definition)
    uses = list(_uses(checked.plain(), kind=""))
    found = []
    for each in checked.concept_sets:
        domains = {domain for number, domain in uses if number == each.id}
        items = tuple(
            Item(item.concept.id, item.is_excluded, item.include_descendants, item.include_mapped)
            for item in each.expression.items
        )
        if domains:
            name = " ".join(str(each.name or each.id).split())
            found.append(AtlasSet(name, items, () if "" in domains else tuple(sorted(domains))))
    return found


def _uses(part: object, kind: str) -> Iterator[tuple[object, str]]:
    """Each reference to a concept set under `part`, with the domain that it searches or else ""."""
    if isinstance(part, list):
        for item in part:
            yield from _uses(item, kind)
    elif isinstance(part, dict):
        for key, value in part.items():
            if re.search("(?i)(codesetid|sourceconcept)$", key):
                yield value, DOMAIN_OF_KIND.get(kind, "") if key.lower() == "codesetid" else ""
            yield from _uses(value, key)
