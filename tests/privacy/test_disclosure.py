"""Reads a run's files as a recipient would, and works out every count that it can."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.core.errors import EmptyCohortError
from ohdsi_rarefeat.core.tables import Column, Table
from ohdsi_rarefeat.plugin import Aggregator, Model, Selector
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
    shown = results.relative_risk.dropna(subset="relative_risk")
    assert (shown.relative_risk_lower < shown.relative_risk_upper).all()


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


def everything_shared(results, out):
    return b"".join(results.files.values()).decode() + (out / "report.html").read_text()


def site_with_rare_codes(n_persons=120):
    """Half have hypertension. Everyone has a code of their own, and a third have the outcome."""
    cdm = TinyCdm()
    for person in range(n_persons):
        cdm.person(person, born=1930 + person % 20)
        cdm.event(person, 0, "ICD9CM:331.83")
        cdm.event(person, -5, f"ICD9CM:{OWN_CODES[person]}")
        if person % 2:
            cdm.event(person, -5, "ICD10CM:I10")
        if person % 3 == 0:
            cdm.event(person, 100, "ICD9CM:331.0")
    return cdm


OWN_CODES = [code for code in code_tree("ICD9CM").listed() if code.startswith("0") and len(code) == 6][:120]
WORDS = Table("words", (Column("word", "text", key=True),))


class Talkative(Selector):
    """Names rare codes wherever a selector can."""

    def select(self, data):
        nodes = data.hierarchy.nodes
        rare = np.flatnonzero(data.binary.sum(axis=0) == 1)
        common = int(data.binary.sum(axis=0).argmax())
        self.group_names_ = [nodes.name[rare[0]], f"Around {nodes.code[rare[1]]}", "The commonest"]
        self.selection_frequency_ = np.ones(data.X.shape[1])
        self.coselection_frequency_ = np.ones((data.X.shape[1],) * 2)
        self.notes_ = [f"{nodes.name[rare[2]]} stood out."]
        self.tables_ = {WORDS: pd.DataFrame({"word": nodes.code[[*rare, common]]})}
        return [rare[:1], rare[1:], [common]]


class Counting(Model):
    """Writes down what it saw, and does not declare that it protects it."""

    def train(self, data):
        self.coef_ = np.full(data.X.shape[1] + data.covariates.shape[1], 0.123)
        self.intercept_ = 0.0
        self.notes_ = ["Only 3 of them had it."]

    def log_odds(self, X, covariates):
        return 0.123 * (X.sum(axis=1) + covariates.sum(axis=1))

    def shap_values(self, X, covariates=None):
        return 0.123 * np.hstack([X.toarray(), covariates])

    def to_json(self):
        return {"cases": 3}


@pytest.fixture(scope="module")
def careless_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("careless")
    rf.register("talkative", Talkative)
    rf.register("counting", Counting)
    analyses = [{"selection": "talkative", "aggregator": ["individual", "sum"], "model": ["logistic", "counting"]}]
    study = quick_study(selections={}, analyses=analyses, evaluations=["discrimination", "relative_risk", "shap"])
    return run_quietly(study, site_with_rare_codes().write(folder / "cdm.duckdb"), folder / "out"), folder / "out"


def test_no_shared_file_names_a_code_of_one_person(careless_run):
    results, out = careless_run
    assert set(results.performance.status) == {"ok"}
    shared = everything_shared(results, out)
    tree = code_tree("ICD9CM")
    named = {code for code in OWN_CODES if re.search(rf"(?<![\d.]){re.escape(code)}(?!\d)", shared)}
    assert not named | {code for code in OWN_CODES if tree.name(code) in shared}
    assert results.plugin_words.word.tolist() == ["I10"]
    assert "withheld" in results.selections.notes[0]


def test_rare_codes_still_count_through_the_nodes_above_them(careless_run):
    results, out = careless_run
    groups = results.selected_groups
    assert groups.group_name.iloc[-1] == "The commonest"
    assert groups[groups.group_id == 1].with_descendants.all()
    model = rf.load_model(out / "results/models/history.talkative+sum+logistic.json")
    never_seen = next(code for code in code_tree("ICD9CM").listed() if code.startswith("01") and code not in OWN_CODES)
    stranger = rf.Dataset.from_long(pd.DataFrame({"id": [1], "code": [never_seen]}), vocabulary="ICD9CM")
    assert model.code_matrix(stranger).sum() == 1


def test_the_sites_analysts_get_every_code(careless_run):
    path = careless_run[1] / "private/groups_history.csv"
    members = pd.read_csv(path, dtype={"code": str})
    chosen = members[members.chosen == 1]
    assert set(chosen.code) <= {*OWN_CODES, "I10"}
    assert (chosen.persons == 1).sum() > 60
    assert chosen[chosen.selector_group == 1].group_id.isna().all()
    assert path.stat().st_mode & 0o077 == 0


def test_a_model_that_does_not_declare_protection_stays_at_the_site(careless_run):
    results, out = careless_run
    assert all(name.endswith("logistic") for name in results.models)
    assert not results.coefficients.analysis.str.endswith("counting").any()
    assert results.shap.empty
    assert json.loads((out / "private/models/history.talkative+sum+counting.json").read_text())["fitted"] == {
        "cases": 3
    }
    notes = results.performance.set_index("analysis").notes["talkative+sum+counting"]
    assert "Only <5 of them" in notes
    assert "stays at the site" in notes


def test_the_model_of_a_withheld_analysis_stays_too(tmp_path):
    """Its intercept would give the training cases, and so the few validation cases."""
    study = quick_study(selections={}, analyses=[{"model": "logistic"}], validation__test_fraction=0.05)
    results = run_quietly(study, site_with_rare_codes().write(tmp_path / "cdm.duckdb"), tmp_path / "out")
    assert results.performance.status.tolist() == ["withheld"]
    assert not results.models
    assert results.coefficients.empty


def test_a_cohort_of_one_does_not_count_that_persons_codes(tmp_path):
    cdm = site_with_rare_codes(1)
    for code in OWN_CODES[1:17]:
        cdm.event(0, -5, f"ICD9CM:{code}")
    results = run_quietly(quick_study(), cdm.write(tmp_path / "cdm.duckdb"), tmp_path / "out")
    assert results.datasets[["n_codes", "n_rare_codes", "mean_codes"]].isna().all(axis=None)
    assert results.dataset_blocks.n_codes.isna().all()
    assert results.data_quality.empty
    assert not re.search(r"\b17 codes", everything_shared(results, tmp_path / "out"))


def test_a_given_code_looks_the_same_whether_one_person_has_it_or_nobody(tmp_path):
    groups = {"wide": ["ICD10CM:I10", "ICD9CM:097.1"], "narrow": ["ICD9CM:097.1"]}
    study = quick_study(selections={"given": {"selector": "fixed", "groups": groups}}, analyses=[])
    seen = []
    for n_with_it in (0, 3):
        cdm = site_with_rare_codes()
        for person in range(1, 2 * n_with_it, 2):
            cdm.event(person, -5, "ICD9CM:097.1")
        results = run_quietly(
            study, cdm.write(tmp_path / f"{n_with_it}.duckdb"), tmp_path / str(n_with_it), database_id="a"
        )
        seen.append((results.files["selected_groups.csv"], results.selections.notes[0]))
    assert seen[0] == seen[1]
    assert b"097.1" in seen[0][0]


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


def test_no_aggregator_brings_a_rare_term_into_a_shared_model(simulated_cdm, tmp_path, fresh_registry):
    for name, method in {"threes": Threes, "both": WholeAndParts, "witness": Witness}.items():
        rf.register(name, method)
    study = quick_study(selections={}, analyses=[{"selection": "threes", "aggregator": "both", "model": "witness"}])
    run_quietly(study, simulated_cdm, tmp_path)
    assert Witness.counts[Witness.counts > 0].min() == 5
