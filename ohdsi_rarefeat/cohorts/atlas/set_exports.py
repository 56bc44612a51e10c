"""Turns a concept set that was exported from ATLAS into the settings of a concept set."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from ohdsi_rarefeat.cohorts.atlas.parts import SetExpression, SetItem
from ohdsi_rarefeat.core.validation import explain

# By whether an item is excluded, and whether it has its descendants.
_LISTS = {
    (False, True): "concepts",
    (False, False): "exact_concepts",
    (True, True): "excluded_concepts",
    (True, False): "excluded_exact_concepts",
}
_OWN_TABLE = ("Drug", "Measurement", "Procedure", "Visit")
_DIAGNOSIS = {"Condition", "Observation", "Procedure", "Measurement"}


def with_export(settings: dict[str, Any], export: object) -> dict[str, Any]:
    """A concept set's other settings, with the export's items added. Raises a ValueError that says what is wrong.

    >>> item = {"concept": {"CONCEPT_ID": 9201, "DOMAIN_ID": "Visit"}, "includeDescendants": True}
    >>> with_export({"concepts": [262]}, {"items": [item]})
    {'concepts': [262, 9201], 'domain': 'visit'}
    """
    items = _items_of(export)
    merged = dict(settings)
    for flags, name in _LISTS.items():
        ids = sorted({item.concept.id for item in items if (item.is_excluded, item.include_descendants) == flags})
        own = settings.get(name, [])
        if ids and isinstance(own, list | tuple):  # anything else is refused as the setting that it is
            merged[name] = [*own, *ids]
    if "domain" not in settings:
        merged["domain"] = _domain_of([item for item in items if not item.is_excluded])
    return merged


def _items_of(export: object) -> list[SetItem]:
    """The JSON tab shows the expression itself. A cohort's list of concept sets wraps each with its name."""
    expression = export.get("expression", export) if isinstance(export, dict) else export
    if isinstance(expression, dict) and "PrimaryCriteria" in expression:
        raise ValueError("the ATLAS file is a cohort, not a concept set. Give it where the study names an event")
    try:
        return SetExpression.model_validate(expression).items
    except ValidationError as error:
        problems = " ".join(explain(error, SetExpression).split())
        raise ValueError(f"the ATLAS export has {problems} Copy the concept set's JSON from its Export tab") from None


def _domain_of(items: Sequence[SetItem]) -> str:
    domains = {item.concept.domain for item in items}
    if len(domains) == 1 and min(domains) in _OWN_TABLE:
        return min(domains).lower()
    if domains <= _DIAGNOSIS:
        return "diagnosis"
    named = ", ".join(sorted(repr(each[:30]) for each in domains)[:5])
    raise ValueError(f"the domains of the ATLAS export's concepts ({named}) do not say where to look. Add `domain`")
