"""What sites may be said to agree on: consensus groups, confirmed groups, and being one database."""

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.design.primary import primary_of
from ohdsi_rarefeat.network.repeats import SharedCounts
from ohdsi_rarefeat.network.sites import load_site, load_sites, results_of
from ohdsi_rarefeat.stats.ratio_table import RatioTable
from tests.support.reports import edited
from tests.support.sites import selected, write_site
from tests.support.studies import quick_study

GIVEN = {"selector": "fixed", "groups": {"sleep": ["ICD10:G47"], "mood": ["ICD10:F33"]}}


@pytest.fixture
def merged(tmp_path):
    """Merges sites, each given as its tables. Returns the pooled tables and the report."""

    def merge(*sites, study=None):
        zips = [write_site(tmp_path, f"s{at}", study, **tables) for at, tables in enumerate(sites)]
        return rf.merge(zips, tmp_path / "out"), (tmp_path / "out/report.html").read_text()

    return merge


def chose(*groups, direction=1, ancestors=""):
    """A site's tables. Each group is its items' texts, joined by commas."""
    rows = [
        {"group_id": number, "group_name": group, "direction": direction, "ancestors": ancestors}
        | {"feature_id": f"{item.vocabulary}:{item.code}", "vocabulary": item.vocabulary, "code": item.code}
        | {"with_descendants": item.with_descendants, "is_excluded": item.excluded}
        for number, group in enumerate(groups, 1)
        for item in map(Item.parse, group.split(", "))
    ]
    return selected([]) | {"selected_groups": rows}


BRANCH = "ICD10:G47 and below"
WITHOUT_APNEA = f"{BRANCH}, except ICD10:G47.3"


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        ([chose(BRANCH), chose("ICD10:G47.0, ICD10:G47.1"), chose()], ["ICD10:G47.0, ICD10:G47.1"]),
        ([chose(BRANCH), chose(BRANCH), chose("ICD10:G47.0, ICD10:I10")], [BRANCH]),
        ([chose(WITHOUT_APNEA), chose(BRANCH), chose()], [WITHOUT_APNEA]),
        ([chose(WITHOUT_APNEA), chose(BRANCH), chose(BRANCH)], [BRANCH]),
        ([chose(BRANCH), chose(BRANCH, direction=-1), chose()], []),
        ([chose("ICD9CM:V15 and below"), chose("ICD10:V15.0, ICD10:I10")], []),
        ([chose("ICD10:G47.0"), chose("ICD10:G47.1"), chose("ICD10:I10")], ["ICD10:G47.0", "ICD10:G47.1"]),
        ([chose("SNOMED:1 and below"), chose("SNOMED:3", ancestors="2 1")], ["SNOMED:3"]),
        ([chose("ICD10:G00-G99 and below", BRANCH)] * 2, ["ICD10:G00-G99 and below", BRANCH]),
    ],
)
def test_sites_agree_on_items_at_any_level_and_the_second_round_gets_them(merged, tmp_path, sites, expected):
    merged(*sites)
    path = tmp_path / "out/second_round.yaml"
    groups = rf.load_study(path).selections["consensus_tgl"].groups if path.exists() else {}
    assert [", ".join(items) for items in groups.values()] == expected


def test_codes_that_every_site_gives_a_frequency_but_none_chose_stay_out(merged):
    site = selected(["ab"], frequencies=dict.fromkeys("abcdefg", 1.0))
    assert merged(site, site, site)[0].consensus_groups.code.tolist() == ["a", "b"]


def test_there_are_at_most_twice_as_many_groups_as_at_any_site(merged):
    results, _ = merged(*(chose(f"ICD10:G47.{at}") for at in range(4)))
    assert results.consensus_groups.group_id.max() == 2


def test_the_second_round_leads_with_the_consensus_of_the_primary_selection(merged, tmp_path):
    other = {name: [row | {"selection": "common"} for row in rows] for name, rows in selected(["ab"]).items()}
    site = selected(["cd"])
    site |= {name: site[name] + other[name] for name in ("selections", "selected_groups")}
    merged(site, site, study=quick_study(primary="common+union+logistic"))
    second = rf.load_study(tmp_path / "out/second_round.yaml")
    assert primary_of(second).analysis == "consensus_common+union+logistic"


def with_excess(excess, selection="tgl"):
    """A site at which 2 cases are expected in the first group."""
    ratio = RatioTable(20, 980, 0.1, excess, 25 / 12).risk_ratio()
    table = {"effective_exposed": 20, "effective_unexposed": 980, "mean_risk": 0.1, "excess_cases": excess}
    row = {"selection": selection, "group_id": 1, "group_name": "sleep", "relative_risk": ratio.value, "confirmed": 0}
    return {"relative_risk": [row | table]}


def test_sites_that_are_too_small_alone_confirm_a_group_together(merged):
    results, page = merged(
        *map(with_excess, (4, 3, 5, -2, 4)), study=quick_study(selections={"tgl": GIVEN}, analyses=[])
    )
    row = results.pooled_relative_risk.iloc[0]
    assert (row.n_sites, row.confirmed) == (5, 1)
    assert row.estimate == pytest.approx(2.47, rel=0.1)
    assert "1 group is confirmed across the sites" in page


def test_the_report_confirms_no_group_of_another_selection(merged):
    study = quick_study(selections={"tgl": GIVEN, "other": GIVEN}, analyses=[])
    results, page = merged(*[with_excess(9, "other")] * 3, study=study)
    assert results.pooled_relative_risk.confirmed.tolist() == [1]
    assert "No group is confirmed" in page
    assert "raises risk" not in page


def test_the_report_does_not_replace_a_primary_analysis_that_failed(merged):
    rows = [{"analysis": "tgl", "status": "failed"}, {"analysis": "covariates+logistic", "status": "ok"}]
    site = {"performance": [row | {"auroc": 0.9, "auroc_standard_error": 0.02} for row in rows]}
    results, page = merged(site, site)
    assert results.pooled_performance.analysis.tolist() == ["covariates+logistic"]
    assert "The primary analysis, groups chosen by tree-guided lasso, has no AUROC at any site" in page


@pytest.mark.parametrize(("version", "n_missing", "status"), [(1, 5, "ok"), (1, 6, "not estimable"), (2, 6, "ok")])
def test_a_format_1_site_with_under_half_of_a_models_codes_did_not_test_it(tmp_path, version, n_missing, status):
    row = {"analysis": "m", "status": "ok", "fitted_at": "b", "n_codes": 10, "n_missing_codes": n_missing}
    site = load_site(write_site(tmp_path, "a", external_validation=[row]))[""]
    site.run["format_version"] = version
    assert results_of([site], "external_validation").status.tolist() == [status]


@pytest.fixture(scope="module")
def under_two_thresholds(simulated_cdm, tmp_path_factory):
    study = quick_study(selections={}, analyses=[])
    folders = {k: tmp_path_factory.mktemp("threshold") for k in (5, 20)}
    for k, folder in folders.items():
        rf.run(study, simulated_cdm, folder, database_id=f"k{k}", min_cell_count=k, n_jobs=1)
    return list(folders.values())


def test_one_database_under_two_thresholds_is_refused(under_two_thresholds):
    with pytest.raises(InputError, match="repeats the database"):
        load_sites(under_two_thresholds, None)


def test_a_database_that_differs_in_one_count_is_another(under_two_thresholds):
    lax, strict = map(rf.load_results, under_two_thresholds)
    other = edited(lax, splits={"non_cases": lax.splits.non_cases.add([1, -1])})
    assert not SharedCounts(other).repeats(SharedCounts(strict))


def test_tiny_cohorts_that_happen_to_agree_count_as_two(tmp_path):
    attrition = [{"step": 1, "description": "Everyone", "persons": 12, "removed": 0}]
    sites, _ = load_sites([write_site(tmp_path, name, attrition=attrition) for name in "ab"], None)[""]
    assert len(sites) == 2


def test_counts_that_were_rounded_to_two_thresholds_do_not_contradict_each_other(tmp_path):
    site = rf.load_results(write_site(tmp_path, "a", splits=[{"part": "training", "cases": 95, "non_cases": 535}]))
    stricter = edited(site, study={"min_cell_count": 10}, splits={"cases": 90, "non_cases": 530})
    assert SharedCounts(site).repeats(SharedCounts(stricter))
