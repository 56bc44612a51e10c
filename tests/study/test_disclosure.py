"""Reads a run's files as a recipient would, and works out every count that it can."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import EmptyCohortError
from ohdsi_rarefeat.core.outcomes import Outcome
from ohdsi_rarefeat.evaluation.performance import rests_on
from ohdsi_rarefeat.evaluation.strata import risk_strata
from ohdsi_rarefeat.plugin import Aggregator, Model, Selector
from ohdsi_rarefeat.plugin.registry import installed
from ohdsi_rarefeat.results.gate import Gate
from tests.support.generated import generated_cdm
from tests.support.studies import quick_study
from tests.support.tiny_cdm import HISPANIC, TinyCdm

EVALUATIONS = ["discrimination", "calibration", "classification", "relative_risk"]


def stated(results):
    for row in results.specification.query("min_cell_count == 'Yes'").itertuples():
        yield from (
            (f"{row.table_name}.{row.column_name}", n) for n in results[row.table_name][row.column_name].dropna()
        )


def by_subtraction(results):
    shown = results.attrition.persons.dropna()
    members = shown.iloc[-1]
    yield from (("attrition", n) for n in -shown[shown >= 0].diff().dropna())
    for name, cells in results.cohort_characteristics.groupby("characteristic").persons:
        if (cells.isna() | (cells < 0)).sum() == 1:
            yield name, members - cells[cells >= 0].sum()
    for name, parts in results.splits.dropna().groupby("dataset"):
        if results.datasets.set_index("dataset").unit[name] == "person":
            yield "split", members - parts[["cases", "non_cases"]].sum(axis=None)


def from_measures(results):
    """Accuracy and F1 give a classifier's four counts, and those can be set against the curve's points."""
    for row in results.classification.dropna().itertuples():
        strata = results.risk_strata.query("dataset == @row.dataset and analysis == @row.analysis")
        cases, others = strata.cases.sum(), strata.non_cases.sum()
        wrong = round((1 - row.accuracy) * (cases + others))
        hits = round(row.f1 * wrong / (2 - 2 * row.f1)) if wrong else cases
        alarms = wrong - (cases - hits)
        yield from (("classifier", n) for n in (hits, alarms, cases - hits, others - alarms))
        yield from (("classifier and curve", abs(n - hits)) for n in strata.cases.cumsum())
        yield from (("classifier and curve", abs(n - alarms)) for n in strata.non_cases.cumsum())


def assert_nothing_small(results, k):
    counts = [*stated(results), *by_subtraction(results), *from_measures(results)]
    assert not [(source, n) for source, n in counts if n not in (0, -k) and n < k]
    assert results.datasets.n_records[results.datasets.n_without_outcome.fillna(0) < 0].isna().all()
    ratios = results.relative_risk
    hidden = ratios[["exposed_cases", "exposed_non_cases"]].fillna(-k).min(axis=1) < 0
    assert ratios.loc[hidden, "relative_risk":].isna().all(axis=None)


def run_quietly(study, cdm, out, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return rf.run(study, cdm, out, n_jobs=1, **options)
        except EmptyCohortError:
            return rf.load_results(out)


@settings(max_examples=14)
@given(
    st.integers(0, 10**6),
    st.sampled_from([8, 40, 120, 400]),
    st.sampled_from(["mci_ad", "cad_mortality"]),
    st.sampled_from([3, 5, 11]),
)
def test_no_small_count_is_stated_or_derivable(tmp_path_factory, seed, persons, name, k):
    folder = tmp_path_factory.mktemp("small")
    study = quick_study(name, evaluations=EVALUATIONS, min_cell_count=k, selections__tgl__n_replicates=2)
    results = run_quietly(study, generated_cdm(seed, persons).write(folder / "cdm.duckdb"), folder / "out")
    assert "failed" not in set(results.performance.status)
    assert_nothing_small(results, k)
    shared = b"".join(results.files.values()).decode() + (folder / "out" / "report.html").read_text()
    assert not re.search(r"see the note|900719925474099\d|922337203685477580\d|2012-02-29", shared)


def test_no_small_count_in_a_study_large_enough_to_share_every_table(simulated_cdm, tmp_path):
    results = run_quietly(
        quick_study(evaluations=EVALUATIONS, outcome__include_all_outcomes=True), simulated_cdm, tmp_path
    )
    assert results.relative_risk.relative_risk.notna().any()
    assert results.relative_risk.relative_risk.isna().any()
    assert_nothing_small(results, 5)


def test_the_checks_here_catch_a_gate_that_only_masks(tmp_path, monkeypatch):
    monkeypatch.setattr(Gate, "chain", lambda gate, *columns: [[gate.masked(n) for n in each] for each in columns])
    results = run_quietly(quick_study(), generated_cdm(1, 60).write(tmp_path / "cdm.duckdb"), tmp_path / "out")
    with pytest.raises(AssertionError, match="attrition"):
        assert_nothing_small(results, 5)


def test_one_persons_rare_codes_do_not_leave_together(tmp_path):
    cdm = TinyCdm()
    for person in range(40):
        cdm.person(person)
        cdm.event(person, 0, "ICD9CM:331.83")
        for code in (f"ICD9CM:{400 + person}.0", f"ICD9CM:{500 + person}.0", "ICD10CM:I10", "ICD10CM:E11.9"):
            if "10CM" not in code or person % 2:
                cdm.event(person, -5, code)
    rf.register("first_columns", FirstColumns)
    study = quick_study(selections={"some": {"selector": "first_columns"}}, analyses=[])
    groups = run_quietly(study, cdm.write(tmp_path / "cdm.duckdb"), tmp_path / "out").selected_groups
    assert groups[["group_id", "duplicate_of"]].to_numpy().tolist() == [[1, ""], [1, "ICD10CM:E11.9"], [2, ""], [3, ""]]
    assert groups.feature_id.str[:8].tolist() == ["ICD10CM:", "ICD10CM:", "ICD9CM:4", "(withhel"]


def test_no_other_table_names_the_codes_of_a_withheld_group(tmp_path):
    cdm = TinyCdm()
    for person in range(60):
        cdm.person(person)
        cdm.event(person, 0, "ICD9CM:331.83")
        cdm.event(person, -5, "ICD10CM:I10" if person % 2 else f"ICD9CM:{400 + person}.0")
        if person < 30:
            cdm.event(person, 100, "ICD9CM:331.0")
    rf.register("frequent_columns", FrequentColumns)
    rf.register("unsaved", Unsaved)
    study = quick_study(selections={}, analyses=[{"selection": "frequent_columns", "model": "unsaved"}])
    results = run_quietly(study, cdm.write(tmp_path / "cdm.duckdb"), tmp_path / "out")
    *listed, withheld = results.selected_groups.feature_id
    assert (len(listed), withheld) == (2, "(withheld)")
    assert results.selection_frequency.feature_id.tolist() == listed
    assert results.coselection[["feature_a", "feature_b"]].to_numpy().tolist() == [listed]
    terms = results.coefficients.query("kind == 'feature'")
    assert terms.feature_id.tolist() == [*listed, "", ""]
    assert terms.term.str.contains("too few persons").tolist() == [False, False, True, True]


class FirstColumns(Selector):
    supervised = False

    def select(self, data):
        return [0, 1, [2, 3]]


class FrequentColumns(FirstColumns):
    def select(self, data):
        self.selection_frequency_ = (np.arange(data.X.shape[1]) < 4) * 1.0
        self.coselection_frequency_ = np.outer(self.selection_frequency_, self.selection_frequency_)
        return super().select(data)


class Unsaved(Model):
    """Without a JSON form, so a study leaves none of its terms out."""

    def train(self, data):
        self.coef_, self.intercept_ = np.ones(data.X.shape[1] + data.covariates.shape[1]), 0.0

    def log_odds(self, X, covariates):
        return X.sum(axis=1) + covariates.sum(axis=1)


@given(st.integers(0, 10**6), st.integers(12, 300), st.sampled_from([2, 10, 1000]), st.booleans())
def test_every_band_of_risk_holds_enough_persons(seed, n, levels, with_cut):
    rng = np.random.default_rng(seed)
    y, persons, scores = (rng.random(n) < 0.4) * 1.0, rng.integers(n, size=n), rng.integers(levels, size=n) / levels
    scored, cut = Outcome(y, persons), 0.5 if with_cut else None
    assume(rests_on(scored, scores) >= 5 and (not with_cut or scored.smallest_cell(scores >= cut, scores < cut) >= 5))
    strata = risk_strata(y, scores, persons, 5, cut)
    band = (1 / (1 + np.exp(-scores[:, None])) < strata.threshold.to_numpy()).sum(axis=1)
    rows = pd.DataFrame({"band": band, "y": y, "person": persons})
    assert rows.groupby(["band", "y"]).person.nunique().min() >= 5
    assert rows.groupby("band").y.sum().tolist() == strata.cases.tolist()


def test_the_auroc_of_one_rare_code_is_withheld_since_it_would_count_its_cases():
    y, scores = np.repeat([1.0, 0.0], [20, 80]), np.zeros(100)
    scores[:3] = scores[-10:] = 1
    assert rests_on(Outcome(y, np.arange(100)), scores) == 3


def test_a_shared_model_has_no_term_for_a_covariate_of_three_persons(tmp_path):
    cdm = TinyCdm()
    for person in range(90):
        cdm.person(person, born=1930 + person % 20, ethnicity=HISPANIC if person < 3 else 0)
        cdm.event(person, 0, "ICD9CM:331.83")
        if person < 27:
            cdm.event(person, 100, "ICD9CM:331.0")
    study = quick_study(
        selections={}, analyses=[{"model": "logistic"}], datasets__history__covariates=["age", "hispanic"]
    )
    results = run_quietly(study, cdm.write(tmp_path / "cdm.duckdb"), tmp_path / "out")
    model = rf.load_model(tmp_path / "out" / "results" / "models" / "history.covariates+logistic.json")
    with rf.connect(tmp_path / "cdm.duckdb") as database:
        risk = model.score(database).risk
    assert risk[0] == risk[20] != risk[21]  # persons 0 and 20 differ in ethnicity alone
    assert "left out" in results.performance.notes[0]


class WholeAndParts(Aggregator):
    def sources(self, groups):
        return [each for group in groups for each in (group, *group[:, None])]

    def aggregate(self, X, groups):
        return rf.make_aggregator("union").aggregate(X, self.sources(groups))


class Threes(Selector):
    def select(self, data):
        return np.array_split(np.arange(data.X.shape[1]), data.X.shape[1] // 3)


class Witness(Model):
    """Can be shared, and keeps how many training rows have each of its terms."""

    def train(self, data):
        Witness.counts = data.X.sum(axis=0)

    def log_odds(self, X, covariates):
        return X.sum(axis=1)

    def to_json(self):
        return {}


def test_no_aggregator_brings_a_rare_term_into_a_shared_model(simulated_cdm, tmp_path, monkeypatch):
    monkeypatch.setattr(installed(), "entries", dict(installed().entries))
    for name, method in {"threes": Threes, "both": WholeAndParts, "witness": Witness}.items():
        rf.register(name, method)
    study = quick_study(selections={}, analyses=[{"selection": "threes", "aggregator": "both", "model": "witness"}])
    run_quietly(study, simulated_cdm, tmp_path)
    assert Witness.counts[Witness.counts > 0].min() == 5
