"""The tables about the run, the cohort and the data sets."""

import numpy as np
import pandas as pd

from ohdsi_rarefeat import __version__
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.core.naming import feature_columns
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, total_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation import Rows
from ohdsi_rarefeat.features.covariates import characteristics
from ohdsi_rarefeat.features.settings import DatasetSettings
from ohdsi_rarefeat.fitting.splitting import Split
from ohdsi_rarefeat.results.gate import Gate, smallest_cell
from ohdsi_rarefeat.results.schema import FORMAT_VERSION

N_COMMON, RARE = 20, 0.001


def study_rows(study: Study, gate: Gate, failure: str = "") -> Rows:
    row = {
        "format_version": FORMAT_VERSION,
        "study_name": study.name,
        "title": study.title or study.name,
        "design_hash": study.design_hash,
        "package_version": __version__,
        "status": "failed" if failure else "complete",
        "reason": failure,
        "target": label_of(study.cohort.entry, study.concept_sets),
        "outcome": label_of(study.outcome.event, study.concept_sets),
        "risk_window_start": study.outcome.risk_window_start,
        "risk_window_end": study.outcome.risk_window_end,
        "test_fraction": study.validation.test_fraction,
        "cv_repeats": study.validation.repeats,
        "cv_folds": study.validation.folds,
        "seed": study.seed,
        "min_cell_count": gate.min_cell_count,
    }
    yield "study", [row]


def cohort_rows(cohort: Cohort, gate: Gate) -> Rows:
    n_members = len(cohort.members)
    yield "attrition", cohort.attrition
    if n_members < gate.min_cell_count:
        return
    for name, values in characteristics(cohort.members).items():
        counts = values.value_counts(sort=False).items()
        yield "cohort_characteristics", [{"characteristic": name, "category": each, "persons": n} for each, n in counts]
    faults = cohort.counts.items()
    yield (
        "data_quality",
        [{"dataset": "(cohort)", "measure": text, "n": n, total_of("n"): n_members} for text, n in faults],
    )


def dataset_rows(split: Split, settings: DatasetSettings, n_members: int, gate: Gate) -> Rows:
    data = split.data
    dataset, everyone = data.dataset, np.ones(len(data.y), dtype=bool)
    yield "data_quality", [{"measure": text, "n": n} for text, n in dataset.counts.items()]
    blocks = dict.fromkeys(settings.blocks, 0) | dataset.features.block.value_counts().sort_index().to_dict()
    yield "dataset_blocks", [{"block": block, "n_codes": n} for block, n in blocks.items()]
    parts = {"training": split.training(), "validation": split.validation()}
    # The sizes of the parts follow from their total, so one small part hides them all.
    least = smallest_cell(*(n for rows in parts.values() for n in split.cells(rows)))
    counted = [
        {"part": part, "cases": data.y[rows].sum(), "non_cases": (1 - data.y[rows]).sum()}
        for part, rows in parts.items()
    ]
    yield "splits", pd.DataFrame(counted).assign(**{SMALLEST_CELL: least})
    yield "datasets", [described(settings) | _sizes(split, settings, n_members, gate, hide_cases=gate.is_small(least))]
    persons = data.persons_by_column(dataset.X, everyone)
    top = np.argsort(-persons, kind="stable")[:N_COMMON]
    top = top[persons[top] >= gate.min_cell_count]
    counts = {"persons": persons[top], total_of("persons"): n_members}
    yield "common_codes", feature_columns(dataset).iloc[top].assign(**counts)


def described(settings: DatasetSettings) -> dict[str, str]:
    windows = ", ".join(f"{first} to {last}" for first, last in settings.windows)
    text = " and ".join("drugs as ATC classes" if block == "atc" else block for block in settings.blocks)
    text += f" of visits {', '.join(map(str, settings.visits))}" if settings.visits else ""
    text += f" outside visits {', '.join(map(str, settings.except_visits))}" if settings.except_visits else ""
    text += f" in records of {settings.record_days} days" if settings.record_days else f" on days {windows}"
    return {
        "unit": "record" if settings.record_days else "person",
        "description": text[0].upper() + text[1:] + (", with ancestors" if settings.with_ancestors else ""),
        "covariates": ", ".join(settings.covariates),
    }


def _sizes(
    split: Split, settings: DatasetSettings, n_members: int, gate: Gate, *, hide_cases: bool
) -> dict[str, object]:
    data, X = split.data, split.data.dataset.X
    with_codes, cases = data.n_persons(np.diff(X.indptr) > 0), int(data.persons.is_case.sum())
    of_row = data.persons.of_row
    sizes = {
        "n_without_codes": n_members - with_codes,
        total_of("n_without_codes"): n_members,
        "n_case_persons": None if hide_cases and cases >= gate.min_cell_count else cases,
        total_of("n_case_persons"): n_members,
        "n_codes": X.shape[1],
        "n_rare_codes": int((np.bincount(X.indices, minlength=X.shape[1]) < RARE * X.shape[0]).sum()),
        "mean_codes": X.nnz / max(X.shape[0], 1),
        SMALLEST_CELL: with_codes,
        "persons_in_both_parts": len(np.intersect1d(of_row[split.held_out], of_row[~split.held_out])),
    }
    if settings.record_days and not gate.is_small(with_codes):
        # The labelled records are counted exactly, so even a rounded total could pin down a few unlabelled ones.
        n_records = None if gate.is_small((~data.labelled).sum()) else X.shape[0]
        sizes |= {"n_records": n_records, "n_persons": with_codes, total_of("n_persons"): n_members}
        sizes |= {"n_without_outcome": int((~data.labelled).sum()), total_of("n_without_outcome"): X.shape[0]}
    return sizes
