"""Runs at the edges still give a whole, truthful page."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import EmptyCohortError
from ohdsi_rarefeat.results.schema import built_in_tables
from tests.support.reports import Report, edited, study_with

ONE = {"selections": {}, "analyses": [{"model": "logistic"}]}


def test_an_empty_cohort_gives_the_reason_and_the_flow(simulated_cdm, tmp_path):
    with pytest.raises(EmptyCohortError):
        rf.run(rf.load_study(study_with("mci_ad", **ONE), {"cohort.min_age": 119}), simulated_cdm, tmp_path)
    report = Report(rf.load_results(tmp_path))
    assert list(report.sections) == ["findings", "cohort", "methods"]
    assert "could not be run" in report.sections["findings"]
    assert "n = 0" in report.figures["flow"]


@pytest.mark.parametrize("threshold", [200, 10_000])
def test_a_run_with_everything_withheld(simulated_cdm, tmp_path, threshold):
    analyses = [{"selection": "prevalence", "model": "logistic"}, {"model": "logistic"}]
    study = study_with("mci_ad", selections={}, analyses=analyses)
    report = Report(rf.run(study, simulated_cdm, tmp_path, min_cell_count=threshold, n_jobs=1))
    assert "prediction" not in report.sections
    assert "Some results are missing" in report.sections["findings"]
    assert "AUROC" not in report.sections["findings"]
    assert list(report.figures) == ["flow"]
    assert report.row("Persons with the outcome")[1] == f"<{threshold:,}"


def test_one_analysis_is_not_called_the_best(simulated_cdm, tmp_path):
    report = Report(rf.run(study_with("mci_ad", **ONE), simulated_cdm, tmp_path, n_jobs=1))
    assert "characteristics alone. This is the primary analysis." in report.sections["findings"]
    assert "best" not in report.sections["findings"]
    assert not {"missing", "reconstruction", "external"} & set(report.sections)


def test_several_data_sets_are_kept_apart(of_records):
    report, scored = Report(of_records), of_records.performance.dropna(subset="auroc")
    assert "of inpatient visits" in report.sections["data"]
    assert ["Data set", "inpatient", "ambulatory", "pharmacy"] in report.rows
    assert len(scored) > 1
    for row in scored.itertuples():
        assert any(text.startswith(f"{row.auroc:.3f} (") for text in report.figures[f"auroc_{row.dataset}"])


def test_two_hundred_analyses_are_all_tabled_and_few_are_drawn(results):
    names, first = [f"common+individual+m{at}" for at in range(200)], "common+individual+logistic"
    copies = {
        table: pd.concat(results[table].query(f"analysis == '{first}'").assign(analysis=name) for name in names)
        for table in ("performance", "risk_strata")
    }
    pairs = pd.DataFrame(combinations(names, 2), columns=["analysis_a", "analysis_b"])
    report = Report(
        edited(
            results,
            comparisons=results.comparisons.iloc[[0] * len(pairs)].reset_index(drop=True).assign(**pairs),
            **copies,
        )
    )
    assert {f"M{at} on the commonest codes" for at in range(200)} <= {row[0] for row in report.rows}
    assert sum("AUROC" in text for text in report.figures["roc_history"]) == 5
    assert "first 300 of 19,900 rows" in report.sections["prediction"]


@pytest.mark.parametrize("seed", range(6))
def test_any_value_may_be_withheld_and_any_table_empty(results, seed):
    random, changed = np.random.default_rng(seed), {}
    for name, table in built_in_tables().items():
        frame = results[name]
        if name not in ("study", "database_meta_data", "attrition") and random.random() < 0.15:
            frame = frame.head(0)
        together = np.full(len(frame), random.random() < 0.3)
        for column in table.names_of("derived_count"):
            frame[column] = frame[column].mask(together)
        for column in table.names_of("derived", "count"):
            frame[column] = frame[column].mask(together | (random.random(len(frame)) < 0.3))
        changed[name] = frame
    assert "Who was studied" in Report(edited(results, **changed)).sections["findings"]
