"""The tables about the run, the cohort and the data sets."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ohdsi_rarefeat import __version__
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.core.matrices import column_counts
from ohdsi_rarefeat.core.naming import feature_columns
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row, total_of
from ohdsi_rarefeat.design.comparison import Comparison, GivenDataset
from ohdsi_rarefeat.design.plan import Plan, recipes_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.covariates import characteristics
from ohdsi_rarefeat.features.settings import DatasetSettings
from ohdsi_rarefeat.fitting.splitter import method_seed
from ohdsi_rarefeat.plugin.registry import METHOD_KINDS
from ohdsi_rarefeat.report.plain import visits_in
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import FORMAT_VERSION, built_in

N_COMMON = 20
RARE = 0.001


def study_pieces(study: Study, gate: Gate, failure: str = "") -> Iterator[Piece]:
    row = {
        "format_version": FORMAT_VERSION,
        "study_name": study.name,
        "title": study.title or study.name,
        "design_hash": study.design_hash,
        "package_version": __version__,
        "status": "failed" if failure else "complete",
        "reason": failure,
        **_question(study),
        "test_fraction": None if study.validation.test_from else study.validation.test_fraction,
        "cv_repeats": study.validation.repeats,
        "cv_folds": study.validation.folds,
        "seed": study.seed,
        "min_cell_count": gate.min_cell_count,
        "study_round": study.round,
    }
    yield built_in("study"), [row]


def _question(study: Study) -> Row:
    if isinstance(study, Comparison):
        return {"risk_window_end": study.horizon}
    return {
        "target": label_of(study.cohort.entry, study.concept_sets),
        "outcome": label_of(study.outcome.event, study.concept_sets),
        "risk_window_start": study.outcome.risk_window_start,
        "risk_window_end": study.outcome.risk_window_end,
    }


def method_pieces(study: Study, plans: Iterable[Plan]) -> Iterator[Piece]:
    rows = {}
    for recipe in recipes_of(plans):
        if entry := recipe.entry:
            rows[entry.kind, recipe.name] = {
                "kind": entry.kind,
                "name": recipe.name,
                "method": entry.name,
                "origin": entry.origin,
                "description": entry.description,
                "parameters": recipe.described(method_seed(study.seed)),
            }
    yield built_in("methods"), sorted(rows.values(), key=lambda row: METHOD_KINDS.index(row["kind"]))


def cohort_pieces(cohort: Cohort, gate: Gate) -> Iterator[Piece]:
    n_members = cohort.n_persons
    yield built_in("attrition"), cohort.attrition
    if n_members < gate.min_cell_count:
        return
    for name, values in characteristics(cohort.persons).items():
        counts = values.value_counts(sort=False).items()
        yield (
            built_in("cohort_characteristics"),
            [{"characteristic": name, "category": each, "persons": n} for each, n in counts],
        )
    faults = cohort.counts.items()
    yield (
        built_in("data_quality"),
        [{"dataset": "(cohort)", "measure": text, "n": n, total_of("n"): n_members} for text, n in faults],
    )


def dataset_pieces(split: Split, settings: DatasetSettings, n_members: int, *, repeats: bool) -> Iterator[Piece]:
    """`repeats` says that a person may enter the cohort several times."""
    dataset = split.dataset
    if n_members >= split.min_cell_count:
        yield built_in("data_quality"), [{"measure": text, "n": n} for text, n in dataset.counts.items()]
    asked_for = () if isinstance(settings, GivenDataset) else settings.blocks
    blocks = dict.fromkeys([*asked_for, *sorted(set(dataset.features.block))])
    yield built_in("dataset_blocks"), [_block(split, block) for block in blocks]
    yield built_in("splits"), [_part(split, "training", split.training), _part(split, "validation", split.validation)]
    about = described(settings, repeats=repeats)
    yield built_in("datasets"), [about | _sizes(split, n_members, about["unit"] == "record")]
    yield built_in("common_codes"), _common_codes(split, n_members)


def _block(split: Split, block: str) -> Row:
    """The number of codes that a few persons have is a fact about those persons."""
    is_in_block = (split.dataset.features.block == block).to_numpy()
    n_persons = split.outcome.n_persons(split.dataset.X @ is_in_block > 0)
    return {"block": block, "n_codes": is_in_block.sum(), SMALLEST_CELL: n_persons or split.min_cell_count}


def _part(split: Split, name: str, rows: np.ndarray) -> Row:
    n_cases = int(split.outcome.is_case[rows].sum())
    counts = {"cases": n_cases, "non_cases": int(rows.sum()) - n_cases}
    if split.horizon is not None:
        # The rest of the cohort was censored, and exact counts would show how few those may be.
        counts = {column: n - n % split.min_cell_count for column, n in counts.items()}
    # The sizes of the parts follow from their total, so one small part hides them all.
    return {"part": name, **counts, SMALLEST_CELL: split.smallest_cell}


def _common_codes(split: Split, n_members: int) -> pd.DataFrame:
    persons = split.count_persons(split.dataset.X, np.ones(len(split.outcome), dtype=bool))
    top = np.argsort(-persons, kind="stable")[:N_COMMON]
    top = top[persons[top] >= split.min_cell_count]
    counts = {"persons": persons[top], total_of("persons"): n_members}
    return feature_columns(split.dataset).iloc[top].assign(**counts)


def described(settings: DatasetSettings, *, repeats: bool) -> dict[str, str]:
    text = "the codes that were given" if isinstance(settings, GivenDataset) else _contents(settings)
    text += ", with ancestors" if settings.with_ancestors else ""
    text += f", without the concept sets {', '.join(settings.exclude)}" if settings.exclude else ""
    return {
        "unit": "record" if repeats else _unit(settings),
        "description": text[0].upper() + text[1:],
        "covariates": ", ".join(settings.covariate_names),
    }


def _unit(settings: DatasetSettings) -> str:
    if isinstance(settings, GivenDataset):
        return settings.unit
    return "record" if settings.record_days else "person"


def _contents(settings: DatasetSettings) -> str:
    windows = ", ".join(settings.spans)
    text = " and ".join("drugs as ATC classes" if block == "atc" else block for block in settings.blocks)
    text += f" of {visits_in(settings.visits)}" if settings.visits else ""
    text += f" outside {visits_in(settings.except_visits)}" if settings.except_visits else ""
    text += f" in records of {settings.record_days} days" if settings.record_days else f" on days {windows}"
    return text


def _sizes(split: Split, n_members: int, has_records: bool) -> Row:
    gate = Gate(split.min_cell_count)
    outcome = split.outcome
    X = split.dataset.X
    n_with_codes = outcome.n_persons(np.diff(X.indptr) > 0)
    n_cases = outcome.n_persons(outcome.is_case)
    would_reveal_a_part = gate.is_small(split.smallest_cell) and n_cases >= gate.min_cell_count
    sizes = {
        "n_without_codes": n_members - n_with_codes,
        total_of("n_without_codes"): n_members,
        "n_case_persons": None if would_reveal_a_part else n_cases,
        total_of("n_case_persons"): n_members,
        "n_codes": X.shape[1],
        "n_rare_codes": int((column_counts(X) < RARE * X.shape[0]).sum()),
        "mean_codes": X.nnz / max(X.shape[0], 1),
        SMALLEST_CELL: n_with_codes or n_members,
        "persons_in_both_parts": len(np.intersect1d(outcome.persons[split.held_out], outcome.persons[~split.held_out])),
    }
    if split.horizon is not None and not has_records:
        sizes |= {
            "n_without_outcome": int(split.dataset.rows.outcome.isna().sum()),
            total_of("n_without_outcome"): X.shape[0],
        }
    if not has_records or gate.is_small(n_with_codes):
        return sizes
    n_unknown = int((~outcome.is_known).sum())
    return sizes | {
        # The records with an outcome are counted exactly, so even a rounded total could pin down a few without one.
        "n_records": None if gate.is_small(n_unknown) else X.shape[0],
        "n_persons": n_with_codes,
        total_of("n_persons"): n_members,
        "n_without_outcome": n_unknown,
        total_of("n_without_outcome"): X.shape[0],
    }
