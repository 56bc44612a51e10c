"""Counts the rows of a CDM that break its own rules."""

from collections.abc import Iterable

from ohdsi_rarefeat.cdm.database import Cdm, layout

# In the order of their numbers in faults.sql.
_BETWEEN_TABLES = (
    "Persons listed more than once",
    "Persons without an observation period",
    "Observed persons who are not in the person table",
    "Conditions before or after all of a person's observation",
)
_WITHIN_TABLES = {
    "Persons without a year of birth": ("person", "COALESCE(year_of_birth, 0) = 0"),
    "Observation periods that lack a date or end before they start": (
        "observation_period",
        "start_date IS NULL OR end_date IS NULL OR end_date < start_date",
    ),
    "Deaths without a date": ("death", "death_date IS NULL"),
}


def count_faults(cdm: Cdm, event_tables: Iterable[str]) -> dict[str, int]:
    """By description, for the whole database."""
    between = cdm.frame(cdm.catalog.sql("faults"), layout(fault=int, n=int)).sort_values("fault")
    undated = sum(cdm.count(table, "person_id IS NULL OR event_date IS NULL") for table in event_tables)
    horizon = cdm.horizon()
    n_open = cdm.count("observation_period", f"end_date > {horizon}") if horizon else 0
    return {
        **dict(zip(_BETWEEN_TABLES, between.n.tolist(), strict=True)),
        **{description: cdm.count(*where) for description, where in _WITHIN_TABLES.items()},
        "Observation periods that end in the future (taken to end with the database)": n_open,
        "Events without a person or a date": undated,
    }
