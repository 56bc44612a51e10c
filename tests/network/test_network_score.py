"""Two rounds of a network in which one site has ICD-9 codes, one drops out and one joins late."""

import json
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.fitting.network.learning import learn_score
from ohdsi_rarefeat.fitting.splitter import Splitter
from tests.support.browser import clipped_labels, overflow
from tests.support.networks import DIAGNOSES, STUDY, TinySite
from tests.support.reports import Report

SITES = {
    "north": TinySite(900, 1),
    "east": TinySite(700, 2),
    "south": TinySite(1200, 3, "ICD9CM", baseline=-1.0),
    "late": TinySite(800, 4),
}
THRESHOLDS = {"south": 11}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    root = tmp_path_factory.mktemp("rounds")
    cdms = {name: site.write(root / f"{name}.duckdb") for name, site in SITES.items()}

    def one_round(study, number, names, thresholds):
        runs = {}
        for name in names:
            options = {"database_id": name, "min_cell_count": thresholds.get(name), "n_jobs": 1}
            runs[name] = rf.run(study, cdms[name], root / f"{name}_{number}", **options)
        return runs, rf.merge([root / f"{name}_{number}" for name in names], root / f"merged_{number}")

    first, _ = one_round(STUDY, 1, ["north", "east", "south"], THRESHOLDS)
    second, merged = one_round(root / "merged_1/next_round", 2, ["north", "south", "late"], {})
    return SimpleNamespace(root=root, cdms=cdms, first=first, second=second, merged=merged)


def lone_effects(model, vocabulary):
    """Each diagnosis's log-odds in a person who has nothing else."""
    codes = [each[vocabulary == "ICD9CM"] for each in DIAGNOSES.values()]
    ids = pd.Index(np.arange(len(codes) + 1) + 1, name="id")
    covariates = pd.DataFrame({"age": 0.0, "female": 0.0}, ids)
    data = rf.Dataset.from_long(
        pd.DataFrame({"id": ids[1:], "code": codes}),
        vocabulary=vocabulary,
        outcomes=pd.Series([0] * len(codes) + [1], ids),
        covariates=covariates,
    )
    log_odds = logit(model.predict(data))
    return log_odds[1:] - log_odds[0]


def held_out(network, name):
    data = rf.extract(STUDY, network.cdms[name])["history"]
    return data.take_rows(Splitter.of(rf.load_study(STUDY)).is_held_out(data.rows.person_id.to_numpy()))


@pytest.mark.parametrize("vocabulary", ["ICD9CM", "ICD10CM"])
@pytest.mark.parametrize("number", [1, 2])
def test_the_score_has_the_planted_effects_in_either_vocabulary(network, number, vocabulary):
    model = rf.load_model(network.root / f"merged_{number}/models/network.json")
    planted = [each[3] for each in DIAGNOSES.values()]
    assert lone_effects(model, vocabulary) == pytest.approx(planted, abs=0.6)


def test_a_site_validates_the_shipped_score_on_its_held_out_persons(network):
    shipped = rf.load_model(network.root / "merged_1/models/network.json")
    for name in ("south", "late"):
        data = held_out(network, name)
        found = network.second[name].performance.set_index("analysis").auroc["network_score"]
        assert found == pytest.approx(roc_auc_score(data.y, shipped.predict(data)), abs=1e-4)


def test_a_left_out_site_is_scored_without_its_own_contribution(network):
    sources = rf.load_model(network.root / "merged_1/models/network.json").file.network.sources
    others = sources.without("south")
    assert [site.database_id for site in others.sites] == ["east", "north"]
    assert {item.vocabulary for group in learn_score(others).groups for item in group.items} == {"ICD10CM"}
    # The south's baseline is 1 higher than the others'. Its own intercept mends that; theirs does not.
    intercepts = network.second["south"].performance.set_index("analysis").calibration_intercept
    assert intercepts["network_score_left_out"] > 0.6
    assert abs(intercepts["network_score"]) < 0.35
    pooled = network.merged.pooled_performance.query("validation == 'left_out' and measure == 'auroc'").iloc[0]
    assert pooled.n_sites == 3
    assert pooled.prediction_lower <= pooled.lower < pooled.estimate < pooled.upper <= pooled.prediction_upper


def test_the_validated_score_has_each_sites_intercept(network):
    validated = rf.load_model(network.root / "merged_2/models/validated.json")
    at_home = rf.load_model(network.root / "south_2/results/models/history.network_score.json")
    data = held_out(network, "south")
    assert validated.at_site("south").predict(data) == pytest.approx(at_home.predict(data))
    assert at_home.predict(data).mean() > validated.at_site("north").predict(data).mean() + 0.1
    with pytest.raises(InputError, match="Sites with one: north, south, late"):
        validated.at_site("east")


def test_a_site_that_dropped_out_keeps_its_part_and_a_late_one_gets_one(network):
    sites = network.merged.score_sites.set_index("database_id")
    assert sites.last_round.to_dict() == {"east": 1, "late": 2, "north": 2, "south": 2}
    assert sites.has_update.to_dict() == {"east": 0, "late": 1, "north": 1, "south": 1}
    assert sites.weight.sum() == pytest.approx(1, abs=1e-3)


def test_the_network_confirms_the_planted_groups_and_beats_the_covariates(network):
    merged = network.merged
    confirmed = merged.pooled_relative_risk.query("selection == 'network_score' and confirmed != 0")
    lines = merged.score_groups.query("score == 'validated' and is_excluded == 0")
    lines = lines.merge(confirmed, on=["group_id", "group_name"])
    assert set(lines.group_id) == set(confirmed.group_id)
    assert lines.code.str.startswith(("I50", "428")).any()
    is_planted_or_above = lines.code.str.match("I50|I30|I00|428|420|390|K00|K7|571|570|520")
    assert is_planted_or_above.groupby(lines.group_id).any().all()
    assert merged.pooled_comparisons.set_index("analysis").estimate["covariates+logistic"] > 0.05


def test_nothing_is_learned_from_held_out_outcomes(network, tmp_path):
    changed = SITES["late"].write(tmp_path / "changed.duckdb")
    ids = held_out(network, "late").rows.query("outcome == 0").person_id.tolist()[:40]
    with duckdb.connect(changed) as database:
        database.execute("INSERT INTO death SELECT UNNEST(?), DATE '2010-06-10'", [ids])
    again = rf.run(network.root / "merged_1/next_round", changed, tmp_path / "out", database_id="late", n_jobs=1)
    before = network.second["late"]
    for name in ("network_update.csv", "network_baseline.csv", "models/history.network_score.json"):
        assert again.files[name] == before.files[name]
    assert len(before.network_update) >= len(DIAGNOSES)
    assert not again.performance.auroc.equals(before.performance.auroc)


def test_a_second_round_on_the_same_data_shows_the_same_counts_and_noise(network):
    for name in ("north", "south"):
        first, second = network.first[name], network.second[name]
        assert second.study.min_cell_count[0] == THRESHOLDS.get(name, 5)
        assert first.attrition.persons.equals(second.attrition.persons)
        assert first.models["history.risk_score"]["fitted"] == second.models["history.risk_score"]["fitted"]


def test_a_refresh_between_rounds_gives_no_small_difference(network, tmp_path):
    """Two new cases. The run is also given no id, and must still find its earlier results."""
    refreshed = SITES["north"].write(tmp_path / "refreshed.duckdb", extra_cases=2)
    with pytest.warns(RarefeatWarning, match="counts differ"):
        again = rf.run(network.root / "merged_1/next_round", refreshed, tmp_path / "out", n_jobs=1)
    assert again.database_id == "north"
    assert again.study.min_cell_count[0] == 10
    counts = np.concatenate(
        [
            again.attrition.persons.dropna(),
            again.cohort_characteristics.persons.dropna(),
            again.risk_strata[["cases", "non_cases"]].to_numpy(int).ravel(),
            again.splits[["cases", "non_cases"]].to_numpy(int).ravel(),
        ]
    )
    assert set(counts % 10) == {0}


def test_the_next_package_is_frozen_and_remembers_every_site(network):
    third = rf.load_study(network.root / "merged_2/next_round")
    assert third.round == 3
    assert {name: each.min_cell_count for name, each in third.earlier_sites.items()} == {
        "east": 5,
        "late": 5,
        "north": 5,
        "south": 11,
    }
    assert third.model_files["network"] == (network.root / "merged_2/models/network.json").read_bytes()
    with pytest.raises(InputError, match="frozen"):
        rf.load_study(network.root / "merged_2/next_round", {"seed": 1})


def test_every_merged_table_has_the_design_and_the_round_in_its_key(network):
    model = network.merged.specification
    for column in ("design_hash", "study_round"):
        keys = model[(model.column_name == column) & (model.primary_key == "Yes")]
        assert set(keys.table_name) == set(network.merged)
    assert set(network.merged.score_groups.study_round) == {2}


def test_a_score_whose_sources_name_a_missing_line_is_refused(network, tmp_path):
    document = json.loads((network.root / "merged_1/models/network.json").read_text())
    document["network"]["sources"]["lines"] = []
    (tmp_path / "score.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="does not list"):
        rf.load_model(tmp_path / "score.json")


def test_the_first_report_says_that_the_score_is_not_validated(network):
    first, second = ((network.root / f"merged_{n}/report.html").read_text(encoding="utf-8") for n in (1, 2))
    assert "The score is not yet validated." in first
    assert "raises risk" not in first
    assert "The score is not yet validated." not in second
    assert "One score was learned from 3 sites, and then tested at 3 sites." in second
    assert "Nothing came from east in this round." in second


def test_the_report_leads_with_the_validated_score_and_its_calculator_gives_a_sites_risks(network, browse):
    score = rf.load_model(network.root / "merged_2/models/validated.json")
    data = held_out(network, "south")
    has_group = score.inputs.features(score.code_matrix(data)).toarray() > 0
    row = has_group.sum(axis=1).argmax()
    pooled = network.merged.pooled_performance.query("measure == 'auroc'").set_index("validation")
    left_out = pooled.loc["left_out"]
    with browse(network.root / "merged_2/report.html", width=375) as page:
        findings = page.locator("#findings").inner_text()
        assert f"the higher risk {100 * pooled.estimate['network']:.0f} times in 100" in findings
        assert f"expect between {left_out.prediction_lower:.2f} and {left_out.prediction_upper:.2f}" in findings

        card = page.locator("#score > .card")
        card.get_by_label("Age", exact=True).fill(str(data.rows.age.iloc[row]))
        card.get_by_label("Female", exact=True).set_checked(bool(data.covariates.female.iloc[row]))
        for group in np.flatnonzero(has_group[row]):
            card.locator(f"input:has(+ #group-{group + 1})").check()
        for site, model in {"The network as a whole": score, "south": score.at_site("south")}.items():
            card.locator("select").select_option(label=site)
            assert float(card.locator("output").get_attribute("data-risk")) == pytest.approx(model.predict(data)[row])

        page.get_by_role("button", name="Expand all").click()
        assert (overflow(page), clipped_labels(page)) == (0, [])
        assert page.evaluate("[...document.links].every((link) => document.querySelector(link.hash))")


def test_a_sites_report_says_how_the_network_score_does_there(network):
    report = Report(network.second["south"])
    auroc = network.second["south"].performance.set_index("analysis").auroc
    assert "The network's score was tested here." in report.sections["findings"]
    for analysis in ("network_score", "network_score_left_out"):
        assert f"Its AUROC is {auroc[analysis]:.3f}" in report.sections["findings"]
    assert "network_score" not in report.sections["findings"] + report.sections["prediction"]


def test_a_later_package_tells_a_site_what_is_new(network):
    readme, protocol = (
        (network.root / "merged_1/next_round" / name).read_text(encoding="utf-8")
        for name in ("README.md", "documents/protocol.md")
    )
    assert "These ids have taken part: east, north, south." in readme
    assert "network_update.csv" in readme
    assert "## The network score" in protocol
    assert "## External validation" not in protocol
