"""What a report may call a finding, and which analysis it leads with."""

import numpy as np
import pandas as pd

from tests.support.reports import Report, edited

PRIMARY = "grouped+union+logistic"
NOT_IN_FORMAT_1 = ["effective_exposed", "effective_unexposed", "mean_risk", "excess_cases"]


def with_confirmed(results, selection, direction):
    """The first group of one selection is confirmed, and no other."""
    ratios = results.relative_risk
    is_first = (ratios.selection == selection) & (ratios.group_id == 1)
    verdicts = {"confirmed": direction * is_first, "p_value": 1e-9, "relative_risk": 4.0**direction}
    return edited(results, relative_risk=verdicts, reconstruction=results.reconstruction.head(0))


def first_name(results):
    return results.relative_risk.query("selection == 'grouped'").group_name.iloc[0]


def test_a_confirmed_group_of_the_primary_selection_is_named_with_its_direction(results):
    report = Report(with_confirmed(results, "grouped", -1))
    assert report.sections["findings"].startswith("Findings 1 of ")
    assert first_name(results) in report.sections["findings"]
    assert report.sections["findings"].count("about 80% less likely to develop") == 2
    assert "lowers risk" in report.sections["groups"]
    assert "raises risk" not in report.html


def test_another_selections_groups_are_never_findings(results):
    report = Report(with_confirmed(results, "common", 1))
    assert report.sections["findings"].startswith("Findings No group of codes is confirmed")
    assert first_name(results) not in report.sections["findings"]
    assert "raises risk" not in report.html
    assert "lowers risk" not in report.html


def test_results_without_verdicts_are_judged_by_their_p_values_with_masked_groups_counted(results):
    ratios = results.relative_risk.assign(confirmed=pd.NA, **dict.fromkeys(NOT_IN_FORMAT_1, np.nan))
    n_groups = (ratios.selection == "grouped").sum()
    assert n_groups > 1

    def findings(p_value):
        is_first = ratios.group_id == 1
        old = ratios.assign(p_value=np.where(is_first, p_value, np.nan), relative_risk=np.where(is_first, 4, np.nan))
        return Report(edited(results, relative_risk=old)).sections["findings"]

    assert "about four times as likely" in findings(0.049 / n_groups)
    assert "No group of codes is confirmed" in findings(0.051 / n_groups)


def test_a_better_analysis_does_not_take_the_lead(results):
    table = results.performance
    table["auroc"] = np.where(table.analysis == PRIMARY, 0.512, 0.987)
    findings = Report(edited(results, performance=table)).sections["findings"]
    assert "Its AUROC is 0.512" in findings
    assert "oosted trees" not in findings


def test_a_failed_primary_is_reported_and_not_replaced(results):
    performance = results.performance
    performance.loc[performance.selection == "grouped", "status"] = "failed"
    selections = results.selections
    selections.loc[selections.selection == "grouped", "status"] = "failed"
    others = {name: results[name].query("selection != 'grouped'") for name in ("selected_groups", "relative_risk")}
    findings = Report(edited(results, performance=performance, selections=selections, **others)).sections["findings"]
    assert "The search for codes has no result (failed)" in findings
    assert "This is the primary analysis, and it has no result (failed)" in findings
    assert "Its AUROC" not in findings


def test_groups_are_judged_where_the_study_does_not_ask_for_ratios(of_records):
    ratios = of_records.relative_risk
    assert len(ratios) >= 10
    assert ratios.confirmed.notna().all()
    assert ratios.relative_risk.isna().all()
