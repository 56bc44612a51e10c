"""Names and phrases for a reader who knows no statistics."""

import re
from datetime import date

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cohorts.follow_up import requirements_of
from ohdsi_rarefeat.cohorts.settings import CohortSettings, Criterion, OutcomeSettings
from ohdsi_rarefeat.cohorts.steps import describe_criterion, entry_steps
from ohdsi_rarefeat.core.group_names import LONGEST, short_name
from ohdsi_rarefeat.design.files import as_yaml
from ohdsi_rarefeat.design.primary import analysis_names
from ohdsi_rarefeat.report.blocks import Definitions, Fold, Section, Text
from ohdsi_rarefeat.report.names import Names
from ohdsi_rarefeat.report.plain import Question, codes_in, how_likely, in_100, why_left_out
from ohdsi_rarefeat.report.terms import TERMS, explained, terms_in
from ohdsi_rarefeat.results.bundle import STUDY, Results
from tests.support.reports import Report
from tests.support.studies import READMISSION

WORDS = {"twice": 2, "half": 0.5, "two and a half times": 2.5} | {
    f"{word} times": n for n, word in enumerate(["three", "four", "five", "six", "seven", "eight", "nine", "ten"], 3)
}


@given(st.floats(0.06, 99))
def test_a_ratio_in_words_is_close_to_the_ratio(ratio):
    text = how_likely(ratio)
    if found := re.fullmatch(r"about (\d+)% (more|less) likely", text):
        assert ratio == pytest.approx(1 + int(found[1]) / (100 if found[2] == "more" else -100), abs=0.051)
    else:
        amount = text.removeprefix("about").removesuffix("as likely").strip()
        assert ratio == pytest.approx(WORDS.get(amount) or float(amount.removesuffix(" times") or 1), rel=0.17)


@given(st.floats(1e-6, 1))
def test_a_share_in_words_is_never_rounded_to_nobody(share):
    part, whole = (int(each.replace(",", "")) for each in in_100(share).split(" in "))
    assert part >= 1
    assert abs(part - share * whole) <= 0.5


def test_every_rule_of_the_cohort_has_a_plain_reason():
    limits = [{"min_age": 1, "sex": "male"}, {"max_age": 9, "sex": "female"}, {"min_age": 1, "max_age": 9}]
    cohorts = [CohortSettings(entry="a", washout_period=30, index_start=date(2010, 1, 1), **each) for each in limits]
    rules = [step.description for cohort in cohorts for step in entry_steps(cohort, str)]
    for settings in ({}, {"to_day": 30}, {"from_day": -7}, {"at_least": 2}):
        criterion = Criterion(event="a", **settings)
        rules += [describe_criterion(criterion, "gout", is_required=each) for each in (True, False)]
    for settings in ({}, {"min_time_at_risk": 9}, {"require_time_at_risk": True, "include_all_outcomes": True}):
        outcome = OutcomeSettings(event="a", risk_window_end=1095, **settings)
        rules += [each.description for each in requirements_of(outcome, "gout", is_entry=False)]
    reasons = set(map(why_left_out, rules))
    assert {"died within three years", "already had gout", "were under 1 or over 9"} <= reasons
    assert not [each for each in reasons if "the rule" in each or terms_in(each)]


@pytest.mark.parametrize(
    ("study", "changes", "expected"),
    [
        ("cad_mortality", {}, "die within 90 days"),
        (READMISSION, {}, "have another record of stay within 30 days"),
        ("mci_ad", {"cohort.exclude": []}, "be diagnosed with Alzheimer's disease within three years"),
        (
            "mci_ad",
            {"outcome.risk_window_start": 365},
            "develop Alzheimer's disease between one year and three years later",
        ),
    ],
)
def test_the_question_fits_the_outcome(study, changes, expected):
    assert Question.of(rf.load_study(study, changes)).to_have == expected


def test_kinds_of_visit_are_named():
    text = codes_in(rf.load_study("cad_mortality").datasets["inpatient"])
    assert text == "diagnoses of inpatient visits and emergency visits with admission, in stretches of 91 days"


@pytest.mark.parametrize("name", ["mci_ad", "cad_mortality"])
def test_no_two_analyses_share_a_readable_name(name):
    study = rf.load_study(name)
    analyses = analysis_names(study)
    readable = {Names(study).analysis(each, next(iter(study.datasets))) for each in analyses}
    assert len(readable) == len(analyses)
    assert not [each for each in readable if re.search(r"\+|tgl|grf|xgboost|union", each)]


@pytest.mark.parametrize(
    ("included", "excluded", "expected"),
    [
        (["Gout, unspecified"], [], "Gout, unspecified"),
        (["Malnutrition of mild degree", "Malnutrition"], [], "Malnutrition"),
        (["Fracture of rib", "Fracture of skull"], [], "Fracture of rib; Fracture of skull"),
        (
            ["Endocrine, nutritional and metabolic diseases", "Gout"],
            [],
            "Endocrine, nutritional and metabolic diseases; Gout",
        ),
        (["Diabetes", "Diabetes insipidus"], [], "Diabetes; Diabetes insipidus"),
        (["Other parasomnia, and the rest of G47.5", "Gout"], [], "Other parasomnia; Gout (and related codes)"),
        (["Sleep disorders"], ["Apnea, " + "very " * 20], "Sleep disorders (with exceptions)"),
    ],
)
def test_a_groups_name_claims_no_more_and_no_less_than_its_members(included, excluded, expected):
    assert short_name(included, excluded) == expected


@given(st.lists(st.text("abc", min_size=1, max_size=LONGEST), min_size=1, max_size=30, unique=True))
def test_a_groups_name_is_short_and_counts_what_it_leaves_out(names):
    shown, _, rest = short_name(names).partition(" (and ")
    assert len(shown) <= LONGEST
    assert shown.split("; ") == names[: len(names) - int(rest.partition(" ")[0] or 0)]


def test_a_term_is_explained_once_and_again_if_that_was_in_a_fold():
    blocks = [Fold("More", [Text("The AUROC")]), Text("An AUROC"), Text("AUROC again, by lasso")]
    fold, _, first, _, second = explained([Section("a", "A", blocks)])[0].blocks
    assert fold.blocks[1] == first == Definitions({"AUROC": TERMS["AUROC"][1]})
    assert list(second.meanings) == ["Lasso"]


def test_the_first_screen_says_who_what_and_how_likely_without_a_technical_term(north):
    results = rf.load_results(north / "out")
    opening = Report(results).sections["findings"].partition("How well the outcome is predicted")[0]
    first = results.relative_risk.query("selection == 'risk_score' and confirmed == 1").iloc[0]
    assert f"{how_likely(first.relative_risk)} to develop Alzheimer's disease within one year" in opening
    assert "with persons of similar age who had none" in opening
    assert f"Left out: {results.attrition.removed.sum()} who were under 50." in opening
    assert terms_in(opening.replace("See Cohort", "")) == []


def test_a_group_has_one_label_everywhere(north):
    results = rf.load_results(north / "out")
    report = Report(results)
    for number, name in results.selected_groups.query("selection == 'risk_score'")[
        ["group_id", "group_name"]
    ].to_numpy():
        labels = re.findall(rf'href="#group.history.risk_score.{number}">([^<]*)', report.html)
        assert len(labels) >= 3
        [label] = set(labels)
        assert label.startswith(f"{number}. {name}")
        assert f'id="group.history.risk_score.{number}">\n<summary>{label}<' in report.html


def test_an_external_validation_leads_with_the_score_and_not_with_a_baseline(south):
    results = rf.load_results(south)
    auroc = results.external_validation.set_index("analysis").auroc["north.history.risk_score"]
    findings = Report(results).sections["findings"]
    assert findings.startswith("Findings Tested here: points score, from north.")
    assert f"the higher risk {100 * auroc:.0f} times in 100" in findings
    assert "Codes chosen by lasso, from north: AUROC" in findings


def test_a_data_sets_description_names_its_visits(of_records):
    descriptions = of_records.datasets.set_index("dataset").description
    assert descriptions["ambulatory"].startswith("Diagnoses outside inpatient visits and emergency visits with")


def test_an_events_definition_names_its_codes_and_has_every_exclusion(results):
    study = rf.load_study(yaml.safe_load(results.files[STUDY]), {"concept_sets.mci.excluded_exact_concepts": [12345]})
    report = Report(Results(dict(results.files) | {STUDY: as_yaml(study).encode()}))
    _, codes, concepts = report.row("Mild cognitive impairment")
    assert "G31.84 (Mild cognitive impairment" in codes
    assert concepts.endswith("12345 (excluded alone)")


def test_a_selectors_own_long_name_gives_way_to_a_short_one(results):
    names = results.selected_groups.query("selection == 'grouped'").group_name
    assert names.str.replace(r" \([^()]*\)$", "", regex=True).str.len().max() <= LONGEST
