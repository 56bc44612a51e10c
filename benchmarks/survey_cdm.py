"""The records of a real task as an OMOP CDM, so that they can go through `package`, `run` and `merge`."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.hierarchy import Hierarchy

STUDY = {
    "name": "survey",
    "concept_sets": {"stay": {"domain": "visit", "concepts": [9201]}},
    "cohort": {"entry": "stay"},
    "outcome": {"event": "death", "risk_window_end": 30},
    "datasets": {"history": {"covariates": ["age", "age_squared", "age_cubed", "female"]}},
    "analyses": [{"selection": "risk_score"}],
}
"""Each record is a person with one stay. The task's outcome is written as a death."""
FIRST_CONCEPT = 2 * 10**9  # OMOP leaves the ids from here on to local concepts
INDEX = pd.Timestamp("2010-06-01")


def write_cdm(data: Dataset, path: Path) -> Path:
    """`data` is part of a task's cohort. Codes other than ICD become standard concepts under their own links."""
    tables = _persons(data) | _codes(data) | {"cdm_source": pd.DataFrame({"cdm_source_name": [path.stem]})}
    with duckdb.connect(path, config={"threads": 1}) as database:
        for name, frame in tables.items():
            database.from_df(frame).create(name)
    return path


def _persons(data: Dataset) -> dict[str, pd.DataFrame]:
    persons = data.rows[["person_id"]].reset_index(drop=True)
    ages = np.rint(65 + 20 * data.covariates.age.to_numpy()).astype(int)
    sexes = np.where(data.covariates.female, 8532, 8507)
    years = pd.Timedelta(days=1000)
    visits = persons.assign(visit_occurrence_id=persons.person_id, visit_concept_id=9201)
    return {
        "person": persons.assign(year_of_birth=INDEX.year - ages, gender_concept_id=sexes),
        "observation_period": persons.assign(
            observation_period_start_date=INDEX - years, observation_period_end_date=INDEX + years
        ),
        "visit_occurrence": visits.assign(visit_start_date=INDEX, visit_end_date=INDEX),
        "death": persons[data.y == 1].assign(death_date=INDEX + pd.Timedelta(days=9)),
    }


def _codes(data: Dataset) -> dict[str, pd.DataFrame]:
    hierarchy = data.hierarchy
    nodes = hierarchy.nodes
    is_icd = nodes.vocabulary.isin(ICD_DIAGNOSES).to_numpy()
    rows, columns = data.X.nonzero()
    concepts = FIRST_CONCEPT + columns.astype(np.int64)
    conditions = {
        "person_id": data.rows.person_id.to_numpy()[rows],
        "condition_concept_id": np.where(is_icd[columns], 0, concepts),
        "condition_source_concept_id": np.where(is_icd[columns], concepts, 0),
        "condition_start_date": INDEX - pd.Timedelta(days=9),
    }
    concept = {
        "concept_id": FIRST_CONCEPT + np.arange(len(nodes)),
        "concept_name": nodes.name,
        "vocabulary_id": nodes.vocabulary,
        "concept_code": nodes.code,
        "domain_id": "Condition",
        "standard_concept": np.where(is_icd, None, "S"),
    }
    return {
        "condition_occurrence": pd.DataFrame(conditions),
        "concept": pd.DataFrame(concept),
        "concept_ancestor": _ancestors(hierarchy, is_icd),
    }


def _ancestors(hierarchy: Hierarchy, is_icd: np.ndarray) -> pd.DataFrame:
    lower, upper = Hierarchy(hierarchy.nodes, hierarchy.parents, len(hierarchy.nodes)).membership.nonzero()
    steps = np.where(lower == upper, 0, np.maximum(hierarchy.depth[lower] - hierarchy.depth[upper], 1))
    links = {
        "ancestor_concept_id": FIRST_CONCEPT + upper.astype(np.int64),
        "descendant_concept_id": FIRST_CONCEPT + lower.astype(np.int64),
        "min_levels_of_separation": steps,
        "max_levels_of_separation": steps,
    }
    return pd.DataFrame(links)[~is_icd[lower]]
