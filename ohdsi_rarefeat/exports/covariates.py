"""Groups and covariates as a covariate builder for FeatureExtraction: tables of rules, OHDSI-SQL and an R script."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ohdsi_rarefeat.cdm.contexts import CONTEXTS
from ohdsi_rarefeat.cdm.inventory import FIRST_LOCAL_ID
from ohdsi_rarefeat.cdm.tables import DIAGNOSIS_TABLES, TABLES
from ohdsi_rarefeat.cdm.vocabulary import CLINICAL
from ohdsi_rarefeat.cohorts.settings import AtlasCohort
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, ICD_PROCEDURES
from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.exports.code_rules import NO_VOCABULARY, CodeRules, Counts
from ohdsi_rarefeat.exports.equivalents import TRANSLATION_NOTE
from ohdsi_rarefeat.exports.groups import GroupList
from ohdsi_rarefeat.exports.rendering import as_it_is, render
from ohdsi_rarefeat.exports.terms import OWN_COHORTS, Term, ValueTerm
from ohdsi_rarefeat.features.atc import ATC, CODE_LENGTH
from ohdsi_rarefeat.features.coding import UNNAMED
from ohdsi_rarefeat.features.covariates import units
from ohdsi_rarefeat.features.covariates.demographics import CENTRAL_AGE, FEMALE
from ohdsi_rarefeat.results.csv_files import to_csv

NOTES = "notes.txt"
# FeatureExtraction's own analyses end at 926.
BINARY_ANALYSIS = 950
NUMERIC_ANALYSIS = 951
_TEXT_NOTE = (
    "A source value without a source concept is read only if it is a code of the concept table, with or without its "
    "dot. rarefeat also reads pairs of codes, padded codes, and codes that the concept table lacks."
)
_CONSTANTS = {
    "columns": TABLES,
    "contexts": CONTEXTS,
    "diagnosis_tables": DIAGNOSIS_TABLES,
    "clinical_vocabularies": CLINICAL,
    "icd_diagnoses": ICD_DIAGNOSES,
    "icd_procedures": ICD_PROCEDURES,
    "tree_vocabularies": (*ICD_DIAGNOSES, *ICD_PROCEDURES, ATC),
    "first_local_id": FIRST_LOCAL_ID,
    "unnamed": UNNAMED,
    "no_vocabulary": NO_VOCABULARY,
    "no_unit": units.NO_UNIT,
    "central_age": CENTRAL_AGE,
    "female": FEMALE,
}


@dataclass(frozen=True)
class GroupCovariate:
    label: str
    parts: Sequence[Expression]
    counts: Counts = "any"


@dataclass
class CovariateBuilder:
    """The covariates of one export, numbered from 1: first the groups, then the terms."""

    rules: CodeRules
    """Empty at first, so that a group's set has the group's number."""
    groups: Sequence[GroupCovariate]
    terms: list[Term] = field(default_factory=list)
    atlas_cohorts: Sequence[AtlasCohort] = ()
    """Those that the terms refer to, by their position from 1."""

    def __post_init__(self) -> None:
        for group in self.groups:
            self.rules.add_group(group.parts, group.counts)
        columns = self.rules.columns
        self._excluded_sets = []
        if reach := next(iter(self.rules.tables.values()), None):  # the groups look at the same days in every table
            excluded = (columns.study.concept_sets[name] for name in columns.settings.exclude)
            self._excluded_sets = [self.rules.add_concept_set(each, reach) for each in excluded]

    def listing(self) -> pd.DataFrame:
        """The covariateId, covariateName and isBinary of each covariate, and the divisor of what the SQL gives.

        The ids start with five digits of a hash, so that those of two exports can stand in one analysis.
        """
        names = [each.label for each in self.groups] + [term.label for term in self.terms]
        is_binary = [each.counts == "any" for each in self.groups] + [term.is_binary for term in self.terms]
        content = repr((names, self.rules.rules, self.terms, self.rules.columns.settings))
        prefix = 10_000 + int(hashlib.sha256(content.encode()).hexdigest(), 16) % 90_000
        ids = [
            (prefix * 10**6 + number) * 1000 + (BINARY_ANALYSIS if binary else NUMERIC_ANALYSIS)
            for number, binary in enumerate(is_binary, 1)
        ]
        one_line = [" ".join(name.split()) for name in names]
        divisors = [1] * len(self.groups) + [term.divisor for term in self.terms]
        return pd.DataFrame(
            {"covariateId": ids, "covariateName": one_line, "isBinary": map(int, is_binary), "divisor": divisors}
        )

    def files(self) -> dict[str, bytes]:
        tables = {"covariates.csv": self.listing(), "code_rules.csv": self.rules.frame(), "units.csv": self._units()}
        return {
            **{name: to_csv(table) for name, table in tables.items() if len(table)},
            "covariates.sql": self._sql(),
            "covariateSettings.R": as_it_is("covariateSettings.R"),
        }

    def notes(self) -> Iterator[str]:
        """A sentence for each way in which the values can differ from rarefeat's."""
        if self.rules.rules:
            yield _TEXT_NOTE
            yield TRANSLATION_NOTE
        if days := self.rules.columns.settings.record_days:
            yield f"The groups come from records of {days} days. Here they count in as many days before the index."
        if self._measured:
            yield "A measured value whose unit cannot be converted is passed over. rarefeat by default stops at it."

    @property
    def _measured(self) -> list[ValueTerm]:
        return [term for term in self.terms if isinstance(term, ValueTerm)]

    def _units(self) -> pd.DataFrame:
        ids = {code: concept_id for concept_id, code in units.COMMON_UNITS.items()}
        rows = [
            (term.set_id, code, ids.get(code, 0), *conversion)
            for term in self._measured
            for code, conversion in term.conversions.items()
        ]
        return pd.DataFrame(rows, columns=["set_id", "unit_code", "unit_concept_id", "factor", "shift"])

    def _sql(self) -> bytes:
        columns = self.rules.columns
        facts = _CONSTANTS | {
            "settings": columns.settings,
            "coding": columns.study.codes,
            "source_vocabularies": [name for name in columns.study.source_vocabularies if name in ICD_DIAGNOSES],
            "atc_lengths": [CODE_LENGTH[level] for level in columns.settings.atc_levels],
            "tables": self.rules.tables,
            "n_groups": len(self.groups) if self.rules.rules else 0,
            "terms": dict(enumerate(self.terms, len(self.groups) + 1)),
            "measured": self._measured,
            "has_units": bool(self._measured),
            "excluded_sets": self._excluded_sets,
            "cohort_scripts": [_cohort_script(each, number) for number, each in enumerate(self.atlas_cohorts, 1)],
        }
        body = render("covariates.sql.jinja", **facts, temporary_tables=())
        used = dict.fromkeys(re.findall(r"(?:INTO|JOIN|FROM) #rf_(\w+)", body.decode()))
        return render("covariates.sql.jinja", **facts, temporary_tables=[name for name in used if name != "covariates"])


def group_covariate_files(listed: GroupList) -> tuple[dict[str, bytes], list[str]]:
    """The files that give each group as a covariate of 0 or 1, and the notes on them."""
    groups = [GroupCovariate(f"group {group.number}: {group.name}", group.parts) for group in listed.groups]
    builder = CovariateBuilder(CodeRules(listed.columns), groups)
    return builder.files(), list(builder.notes())


def notes_file(notes: Sequence[str]) -> dict[str, bytes]:
    """Where an export can differ from rarefeat, with a paragraph for each way."""
    text = "".join(f"{note}\n\n" for note in dict.fromkeys(notes)).removesuffix("\n")
    return {NOTES: (text or "No difference from rarefeat's own results is known.\n").encode("utf-8")}


def _cohort_script(cohort: AtlasCohort, cohort_id: int) -> str:
    """Circe's script, made to fill the export's own temporary table."""
    from ohdsi_rarefeat.cohorts.atlas.compiler import compile_definition  # takes a second to import

    script = compile_definition(cohort.atlas).replace("@target_database_schema.@target_cohort_table", OWN_COHORTS)
    script = script.replace("@vocabulary_database_schema", "@cdm_database_schema")
    return script.replace("@target_cohort_id", str(cohort_id))
