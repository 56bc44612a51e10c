"""What the report says, held to the tables that it is built from."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.tables import Column, Table
from tests.support.reports import Report, edited, with_table

PRIMARY = "grouped+union+logistic"
PRIMARY_NAME = "Logistic regression on groups chosen by tree-guided lasso (any code counts)"
BASELINE = "covariates+logistic"


@pytest.fixture(scope="module")
def report(results):
    return Report(results)


def with_leader(results, **values):
    """The primary analysis has these values."""
    table = results.performance
    for column, value in ({"auroc": 0.95, "auroc_lower": 0.9, "auroc_upper": 0.99} | values).items():
        table[column] = table[column].mask(table.analysis == PRIMARY, value)
    return edited(results, performance=table)


def test_a_run_writes_the_same_bytes_as_its_loaded_results_give(finished, report):
    assert {path: (finished / path).read_bytes() for path in report.files} == report.files


def test_it_opens_with_the_findings(results, report):
    assert next(iter(report.sections)) == "findings"
    primary = results.performance.set_index("analysis").loc[PRIMARY]
    findings = report.sections["findings"]
    assert f"{results.attrition.persons.iloc[-1]:,} persons with mild cognitive impairment" in findings
    assert f"Its AUROC is {primary.auroc:.3f} (95% CI" in findings
    for phrase in (
        PRIMARY_NAME,
        "characteristics alone",
        "all codes at once",
        "flattered by being picked",
        "In cross-validation",
    ):
        assert phrase in findings


def test_it_has_what_tripod_asks_of_software(results, report):
    flow = report.figures["flow"]
    assert set(results.attrition.description) <= set(flow)
    assert f"n = {results.attrition.persons.iloc[-1]:,}" in flow
    assert "Missing data" in report.sections["data"]
    assert report.row("Persons without any code")
    assert report.row("Diagnoses: rows lost, for want of a usable code")
    assert "Observed risk" in report.figures["calibration_history"]
    assert ["Analysis", "Intercept (95% CI)", "Slope (95% CI)", "Brier score"] in report.rows
    shown = {row[2] for row in report.rows if len(row) == 4}
    terms = results.coefficients.query("analysis == @PRIMARY")
    assert len(terms) > 10
    assert {f"{each:#.4g}".replace("-", "\N{MINUS SIGN}") for each in terms.coefficient} <= shown
    assert [report.row(item)[2] for item in ("11", "20a", "22", "23a")] == ["Data", "Cohort", "Models", "Performance"]


def test_the_checklist_claims_no_model_that_is_withheld(results):
    assert Report(edited(results, coefficients={"coefficient": np.nan})).row("22")[2] == ""


def test_every_figure_is_drawn_and_marked_as_simulated(report):
    kinds = "flow auroc roc precision_recall calibration net_benefit risk_ratios coselection reconstruction shap"
    assert all(any(name.startswith(kind) for name in report.figures) for kind in kinds.split())
    assert all("Simulated data" in texts for texts in report.figures.values())
    assert 'class="banner"' in report.html


def test_real_data_has_no_banner(results):
    report = Report(edited(results, database_meta_data={"is_simulated": 0}))
    assert 'class="banner"' not in report.html
    assert "Simulated data" not in report.figures["flow"]


def test_every_selected_code_is_named(results, report):
    cells = {pair for row in report.rows for pair in pairwise(row)}
    first_cells = {row[0] for row in report.rows}
    rows = results.selected_groups.query("duplicate_of == ''")
    assert rows.with_descendants.any()
    texts = rows.is_excluded.map({0: "", 1: "except "}) + rows.feature_id
    texts += rows.with_descendants.map({0: "", 1: " and below"})
    labels = rows.group_id.astype(str) + ". " + rows.group_name + " (" + texts + ")"
    for text, name, label in zip(texts, rows.code_name, labels, strict=True):
        assert (text, name) in cells or label in first_cells


@pytest.mark.parametrize(
    ("first", "difference", "p", "expected"),
    [
        (PRIMARY, 0.1, 0.01, "It predicts better than age, sex and"),
        (BASELINE, -0.1, 0.01, "It predicts better than age, sex and"),
        (BASELINE, 0.1, 0.01, "It predicts worse than age, sex and"),
        (PRIMARY, 0.1, 0.06, "It does not clearly differ from age, sex and"),
        (PRIMARY, np.nan, np.nan, "Against age, sex and"),
    ],
)
def test_the_verdict_follows_the_paired_test(results, first, difference, p, expected):
    pair = {"analysis_a": first, "analysis_b": PRIMARY if first == BASELINE else BASELINE}
    test = results.comparisons.head(1).assign(measure="auroc", difference=difference, p_value=p, **pair)
    assert expected in Report(edited(with_leader(results), comparisons=test)).sections["findings"]


@pytest.mark.parametrize(
    ("slope", "intercept", "expected"),
    [
        (
            (0.5, 0.3, 0.7),
            (0, -0.1, 0.1),
            f"The risks are off. {PRIMARY_NAME}: the predicted risks are too extreme",
        ),
        ((1, 0.9, 1.1), (0.6, 0.4, 0.8), "are too low on average"),
        ((0.95, 0.93, 0.97), (0, -0.1, 0.1), "The risks are slightly off"),
        ((1, 0.9, 1.1), (0, -0.1, 0.1), "No clear error in the risks"),
        ((1, -3, 5), (0, -0.1, 0.1), "The risks are unsure"),
    ],
)
def test_calibration_is_put_in_words(results, slope, intercept, expected):
    names = [f"calibration_{each}{end}" for each in ("slope", "intercept") for end in ("", "_lower", "_upper")]
    values = dict(zip(names, slope + intercept, strict=True))
    assert expected in Report(with_leader(results, **values)).sections["findings"]


@pytest.mark.parametrize(("cases", "warned"), [(99, True), (100, False)])
def test_few_validation_cases_point_to_cross_validation(results, cases, warned):
    findings = Report(edited(results, splits={"cases": cases}, study={"cv_repeats": 0})).sections["findings"]
    assert ("Fewer than 100 cases to check with" in findings) == ("validation.repeats" in findings) == warned


def test_failures_are_counted_and_explained(results):
    table = results.performance
    table.loc[table.analysis == PRIMARY, ["status", "notes"]] = ["failed", "The plugin raised ValueError."]
    report = Report(edited(results, performance=table))
    assert "1 of 6 analyses failed" in report.sections["findings"]
    assert ["Analysis", PRIMARY_NAME, "failed", "The plugin raised ValueError."] in report.rows


def test_a_plugin_table_is_shown_with_its_counts_masked(results):
    columns = [Column(name, "text", key=True) for name in ("dataset", "selection", "class")]
    table = Table("plugin_ranks", (*columns, Column("count", "count"), Column("score", "derived")))
    frame = pd.DataFrame([["history", "common", "a", -5, np.nan]], columns=table.names_of())
    assert ["history", "common", "a", "<5", "\N{EN DASH}"] in Report(with_table(results, table, frame)).rows


def test_saved_models_have_their_own_section(south):
    results = rf.load_results(south)
    report = Report(results)
    score = results.external_validation.set_index("analysis").loc["north.history.risk_score"]
    assert ["Points score, from north", str(score.n_codes), "0"] in [row[:3] for row in report.rows]
    assert "roc_of_the_saved_models_history" in report.figures


@pytest.mark.parametrize(("best", "name"), [("common", "The commonest codes"), ("grouped", "Groups chosen by tree")])
def test_the_findings_say_which_selection_reconstructs_best(results, best, name):
    table = results.reconstruction
    losses = {"cross_entropy": np.where(table.selection == best, 6.0, 9.0), "baseline_cross_entropy": 10.0}
    findings = Report(edited(results, reconstruction=losses)).sections["findings"]
    assert findings.startswith(f"Findings {name}")
    assert "removed 40.0% of the error in guessing the whole record, against 10.0%" in findings


@pytest.mark.parametrize(("effect", "word", "other"), [(0.3, "higher", "lower"), (-0.3, "lower", "higher")])
def test_the_findings_say_which_way_the_best_selections_codes_point(results, effect, word, other):
    shap = {"mean_absolute": 0.1, "mean_present": effect, "mean_absent": -effect / 10}
    losses = {"cross_entropy": np.where(results.reconstruction.selection == "common", 0.0, 9.0)}
    findings = Report(edited(results, shap=shap, reconstruction=losses)).sections["findings"]
    assert f"points to a {word} risk" in findings
    assert f"points to a {other} risk" not in findings
