"""An evaluation from a distribution of its own adds a table and a section to a study."""

from pathlib import Path

import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.plugin.registry import installed
from ohdsi_rarefeat.testing import check_evaluation
from tests.support.reports import Report
from tests.support.studies import quick_study

SOURCE = Path(__file__).with_name("top_tenth.py").read_text(encoding="utf-8")


def study(*evaluations):
    analyses = [{"model": "logistic"}, {"selection": "common", "model": "logistic"}]
    selections = {"common": {"selector": "prevalence", "n_features": 20}}
    return quick_study(
        selections=selections,
        analyses=analyses,
        evaluations=evaluations,
        min_cell_count=2,
        validation__test_fraction=0.5,
    )


def test_the_plugin_is_short_and_keeps_the_contract(install):
    assert len(SOURCE.splitlines()) < 60
    install("top_tenth", SOURCE)
    check_evaluation(installed().evaluations["top_tenth"].cls)


def test_its_table_and_section_agree_with_the_private_predictions(install, simulated_cdm, tmp_path):
    install("top_tenth", SOURCE)
    results = rf.run(study("top_tenth"), simulated_cdm, tmp_path, n_jobs=1)
    predictions = pd.read_parquet(tmp_path / "private" / "predictions_history.parquet")
    section = Report(results).sections["evaluation-the-highest-risks"]
    table = results.plugin_top_tenth
    assert table.analysis.tolist() == results.performance.analysis.tolist()
    for analysis, shared in zip(table.analysis, table.cases, strict=True):
        risk = predictions[f"risk:{analysis}"]
        exact = predictions.outcome[risk >= risk.quantile(0.9)].sum()
        assert shared == exact - exact % 2 >= 2  # the gate rounds a count down to a multiple of its threshold
        assert f"{analysis} {shared}" in section


def test_a_misspelt_name_is_refused_before_anything_is_written(install, tmp_path):
    install("top_tenth", SOURCE)
    with pytest.raises(rf.RarefeatError, match=r"top_tent'.*top_tenth"):
        rf.run(study("top_tent"), tmp_path / "never_opened.duckdb", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_that_raises_costs_the_study_only_its_own_rows(install, simulated_cdm, tmp_path):
    first_line = "    def tabulate(self, fitted, name):\n"
    install("top_tenth", SOURCE.replace(first_line, f"{first_line}        raise KeyError('person 8675309')\n"))
    with pytest.warns(RarefeatWarning, match="The evaluation 'top_tenth' raised KeyError"):
        results = rf.run(study("top_tenth", "discrimination"), simulated_cdm, tmp_path, n_jobs=1)
    assert "plugin_top_tenth" not in results
    assert results.performance.auroc.notna().tolist() == [True, True]
    assert not any(b"8675309" in content for content in results.files.values())
    assert "8675309" in (tmp_path / "private" / "run.log").read_text()


def test_a_section_that_raises_costs_the_report_only_that_section(install, simulated_cdm, tmp_path):
    first_line = "    def section(self, run):\n"
    install("top_tenth", SOURCE.replace(first_line, f"{first_line}        raise KeyError('no such column')\n"))
    with pytest.warns(RarefeatWarning, match="'top_tenth' could not write its section"):
        results = rf.run(study("top_tenth"), simulated_cdm, tmp_path, n_jobs=1)
    assert len(results.plugin_top_tenth) == 2
    assert "no such column" in (tmp_path / "report.html").read_text()
