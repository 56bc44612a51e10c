"""A CDM written by hand, a few rows at a time.

cdm = TinyCdm()
cdm.person(1, born=1940, observed=[(-400, 1200)])
cdm.event(1, 0, "ICD10CM:G31.84")
cdm.event(1, -30, value="e119")
path = cdm.write(tmp_path / "cdm.duckdb")

A day is a date, an ISO string, or a number of days after DAY_0. A concept is an id or "VOCABULARY:code".
"""

from datetime import date, timedelta
from itertools import zip_longest

import duckdb
import pyarrow as pa

DAY_0 = date(2010, 6, 1)
MALE, FEMALE, WHITE, BLACK, HISPANIC = 8507, 8532, 8527, 8516, 38003563
HISTORY_OF, FAMILY_HISTORY, SUSPECTED, EXCLUDED = 1340204, 4167217, 4219847, 4199812
INPATIENT, EMERGENCY_INPATIENT, OUTPATIENT = 9201, 262, 9202

# Table: the prefix of its columns, and its date column.
EVENT_TABLES = {
    "condition_occurrence": ("condition", "condition_start_date"),
    "observation": ("observation", "observation_date"),
    "procedure_occurrence": ("procedure", "procedure_date"),
    "measurement": ("measurement", "measurement_date"),
    "drug_exposure": ("drug", "drug_exposure_start_date"),
}
COLUMNS = {
    "person": "person_id year_of_birth gender_concept_id race_concept_id ethnicity_concept_id",
    "observation_period": "person_id observation_period_start_date observation_period_end_date",
    "death": "person_id death_date",
    "visit_occurrence": "visit_occurrence_id person_id visit_concept_id visit_start_date visit_end_date",
    "concept": "concept_id concept_name vocabulary_id concept_code concept_class_id",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id",
    "cohort": "cohort_definition_id subject_id cohort_start_date cohort_end_date",
} | {
    table: f"person_id {day} {prefix}_concept_id {prefix}_source_concept_id {prefix}_source_value visit_occurrence_id"
    for table, (prefix, day) in EVENT_TABLES.items()
}
TABLES_WITH_VALUES = ("observation", "measurement")
COLUMNS |= {table: f"{COLUMNS[table]} value_as_concept_id" for table in TABLES_WITH_VALUES}


def as_date(day):
    if isinstance(day, int):
        return DAY_0 + timedelta(day)
    return date.fromisoformat(day) if isinstance(day, str) else day


def _arrow_type(column):
    if column.endswith("_date"):
        return pa.date32()
    is_text = column.endswith(("_name", "_code", "_value", "vocabulary_id", "class_id"))
    return pa.string() if is_text else pa.int64()


class TinyCdm:
    """`tables` holds each table's rows as tuples, in the order of `COLUMNS`. Delete a key to leave a table out."""

    def __init__(self):
        self.tables = {table: [] for table in COLUMNS}
        self._ids = {}

    def concept(self, key, concept_id=None, *, parents=(), name=None, concept_class=None):
        """The id of a concept, which is added on first use. Add parents before their children."""
        if not isinstance(key, str):
            return key
        if key not in self._ids:
            vocabulary, code = key.split(":", 1)
            above = {self.concept(parent) for parent in parents}
            above |= {a for a, d in self.tables["concept_ancestor"] if d in above}
            self._ids[key] = own = concept_id or 2_000_000_001 + len(self._ids)
            self.tables["concept"].append((own, name or f"Name of {code}", vocabulary, code, concept_class))
            if not vocabulary.startswith("ICD"):  # like Athena, which leaves ICD out of concept_ancestor
                self.tables["concept_ancestor"] += [(ancestor, own) for ancestor in sorted(above | {own})]
        return self._ids[key]

    def person(self, person, *, born=1940, gender=FEMALE, race=0, ethnicity=0, observed=((-2000, 2000),), died=()):
        self.tables["person"].append((person, born, gender, race, ethnicity))
        self.tables["observation_period"] += [(person, as_date(start), as_date(end)) for start, end in observed]
        self.tables["death"] += [(person, as_date(day)) for day in died]

    def visit(self, person, start, end=None, *, kind=OUTPATIENT):
        """Add a visit and return its id."""
        visits = self.tables["visit_occurrence"]
        visits.append((len(visits) + 1, person, kind, as_date(start), as_date(start if end is None else end)))
        return len(visits)

    def event(self, person, day, source=0, *, value=None, standard=0, table="condition_occurrence", visit=None):
        """Add a row with a source concept, a source value, a standard concept, or any of them together."""
        if value is None and isinstance(source, str):
            value = source.split(":", 1)[1]
        self.tables[table].append((person, as_date(day), self.concept(standard), self.concept(source), value, visit))

    def observe(self, person, day, standard, value_concept, source=0, *, value=None, table="observation"):
        """Add an observation or a measurement that has a value_as_concept_id."""
        self.event(person, day, source, value=value, standard=standard, table=table)
        self.tables[table][-1] += (self.concept(value_concept),)

    def cohort(self, cohort_id, person, start, end=None):
        self.tables["cohort"].append((cohort_id, person, as_date(start), as_date(start if end is None else end)))

    def rows(self, table):
        """A table's rows as dicts. A row may leave out its last columns."""
        return [dict(zip_longest(COLUMNS[table].split(), row)) for row in self.tables.get(table, [])]

    def write(self, path, *statements):
        """Write a DuckDB file, run any further SQL on it, and return its path."""
        config = {"default_block_size": 16384, "threads": 1, "storage_compatibility_version": "v1.2.0"}  # R opens that
        with duckdb.connect(str(path), config=config) as database:
            database.begin()
            for table in self.tables:
                schema = pa.schema({column: _arrow_type(column) for column in COLUMNS[table].split()})
                database.from_arrow(pa.Table.from_pylist(self.rows(table), schema)).create(table)
            database.commit()
            for statement in statements:
                database.execute(statement)
        return path
