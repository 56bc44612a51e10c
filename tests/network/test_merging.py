import csv
import zipfile

import pytest
from typer.testing import CliRunner

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.core.tables import SMALLEST_CELL
from ohdsi_rarefeat.results import bundle
from tests.support.sites import selected, write_site
from tests.support.studies import quick_study

MARKUP = '=1+1<script>alert("x")</script><img src=x onerror=alert(1)>'


def performance(auroc=0.7, **others):
    return [{"analysis": "tgl", "status": "ok", "auroc": auroc, "auroc_standard_error": 0.02} | others]


def ratio(value, number=1, name="ab", **others):
    return {"group_id": number, "group_name": name, "relative_risk": value, "log_standard_error": 0.2} | others


def consensus(results):
    return ["".join(sorted(codes)) for _, codes in results.consensus_groups.groupby("group_id").code]


def test_pooled_estimates_match_metafor(tmp_path, oracle):
    cases = oracle("network_pooling")["cases"]
    zips = []
    for n in range(5):
        row = {name: case["values"][n] for name, case in cases.items()}
        row |= {f"{name}_standard_error": case["standard_errors"][n] for name, case in cases.items()}
        risk = ratio(row.pop("relative_risk"), log_standard_error=row.pop("relative_risk_standard_error"))
        zips.append(
            write_site(tmp_path, f"s{n}", performance=performance(**row), relative_risk=[risk], **selected(["ab"]))
        )
    merged = rf.merge(zips, tmp_path / "out")
    for name, case in cases.items():
        pooled, sites = (
            merged[f"{kind}_relative_risk"]
            if name == "relative_risk"
            else merged[f"{kind}_performance"].query("measure == @name", local_dict={"name": name})
            for kind in ("pooled", "site")
        )
        # The tables keep four digits.
        assert pooled.iloc[0][list(case["expected"])].to_dict() == pytest.approx(case["expected"], rel=6e-4, abs=1e-9)
        assert sites.weight.tolist() == pytest.approx(case["weights"], rel=6e-4)


def test_a_site_without_a_usable_estimate_is_left_out_and_counted(tmp_path):
    rows = [
        performance(0.7, auroc_lower=0.66, auroc_upper=0.74),
        performance(1.0),
        performance(0.8, auroc_standard_error=1e300),
        performance(status="withheld", notes="Too few.", **{SMALLEST_CELL: 2}),
    ]
    merged = rf.merge([write_site(tmp_path, f"s{n}", performance=each) for n, each in enumerate(rows)], tmp_path / "o")
    columns = ["n_sites", "n_left_out", "estimate", "lower", "upper"]
    assert merged.pooled_performance[columns].to_numpy().tolist() == [[1, 3, 0.7, 0.66, 0.74]]
    assert merged.missing_results[["database_id", "status"]].to_numpy().tolist() == [["s3", "withheld"]]


def test_risk_ratios_are_pooled_by_a_groups_codes_and_not_by_its_number(tmp_path):
    a = write_site(tmp_path, "a", relative_risk=[ratio(2), ratio(9, 2, "cd")], **selected(["ab", "cd"]))
    b = write_site(tmp_path, "b", relative_risk=[ratio(9, 1, "cde"), ratio(8, 2, "ba")], **selected(["cde", "ba"]))
    pooled = rf.merge([a, b], tmp_path / "out").pooled_relative_risk
    assert pooled[["group_name", "estimate"]].to_numpy().tolist() == [["ab", 4.0]]


def test_given_groups_are_pooled_by_name_whichever_codes_a_site_has(tmp_path):
    study = quick_study(selections={"tgl": {"selector": "fixed", "groups": {"ab": ["V:a", "V:b"]}}}, analyses=[])
    zips = [
        write_site(tmp_path, x, study, relative_risk=[ratio(r)], **selected([x])) for x, r in {"a": 2, "b": 8}.items()
    ]
    merged = rf.merge(zips, tmp_path / "out")
    assert merged.pooled_relative_risk.estimate.tolist() == [4.0]
    assert merged.consensus_groups.empty


def test_the_consensus_weighs_frequencies_by_cases_and_needs_two_sites(tmp_path):
    large = selected(["abc", "d", "e"], 300, {"a": 1, "f": 0.4}, {"cd": 0.6}, stability=0.6)
    small = selected(["ab", "c", "d", "f"], 100, {"e": 0.3}, stability=0.4)
    zips = [write_site(tmp_path, "large", **large), write_site(tmp_path, "small", **small)]
    merged = rf.merge(zips, tmp_path / "out")
    frequency = merged.code_frequency.set_index("code").frequency.to_dict()
    assert frequency == {"a": 0.85, "b": 0.55, "c": 0.55, "d": 0.55, "e": 0.525, "f": 0.4}
    assert consensus(merged) == ["abc", "d"]
    assert merged.agreement[["n_shared", "jaccard"]].to_numpy().tolist() == [[4, 0.6667]]
    assert consensus(rf.merge(zips, tmp_path / "out", min_coselection=0.4)) == ["abcd"]
    assert consensus(rf.merge(zips, tmp_path / "out", min_selection=0.6)) == ["a"]


def test_a_selector_without_frequencies_votes_with_its_groups_and_the_second_round_carries_them(tmp_path):
    choices = [["ab", "c"], ["abc"], [], ["d"]]
    zips = [write_site(tmp_path, f"s{n}", **selected(groups)) for n, groups in enumerate(choices)]
    assert consensus(rf.merge(zips, tmp_path / "out")) == ["ab", "c"]
    second = rf.package(tmp_path / "out/second_round.yaml", tmp_path / "package")
    assert second.selections["consensus_tgl"].groups == {"1. Name a; Name b": ["V:a", "V:b"], "2. Name c": ["V:c"]}
    assert [(*each.selection, *each.aggregator) for each in second.analyses] == [(), ("consensus_tgl", "union")]
    assert (second.seed, second.cohort) == (quick_study().seed, quick_study().cohort)
    rf.merge(zips, tmp_path / "out", min_selection=0.9)
    assert not (tmp_path / "out/second_round.yaml").exists()


def test_a_second_round_does_not_cross_validate_on_the_persons_that_its_groups_came_from(tmp_path):
    study = quick_study(validation__repeats=2)
    merged = rf.merge([write_site(tmp_path, name, study, **selected(["ab"])) for name in "ab"], tmp_path / "out")
    second = rf.load_study(tmp_path / "out/second_round.yaml")
    assert (second.validation.repeats, second.validation.test_fraction) == (0, study.validation.test_fraction)
    assert merged.sites.format_version.tolist() == [2, 2]


def test_the_order_of_the_zips_does_not_matter(tmp_path):
    zips = [
        write_site(tmp_path, x, performance=performance(r), **selected(["ab"])) for x, r in {"a": 0.6, "b": 0.8}.items()
    ]
    assert rf.merge(zips, tmp_path / "one").files == rf.merge(zips[::-1], tmp_path / "other").files


def test_every_refused_zip_is_named_and_nothing_is_written(tmp_path, monkeypatch):
    codes = [{"feature_id": f"V:{n}", "persons": 100 * n} for n in range(1, 10)]
    other = write_site(tmp_path, "other", quick_study(seed=1))
    good = [write_site(tmp_path, "a", common_codes=codes), write_site(tmp_path, "b")]
    repeated, renamed = write_site(tmp_path, "B"), write_site(tmp_path, "c", common_codes=codes)
    cut, large = write_site(tmp_path, "cut"), write_site(tmp_path, "large")
    cut.write_bytes(cut.read_bytes()[:-200])
    monkeypatch.setattr(bundle, "MAX_BYTES", 1_000_000)
    with zipfile.ZipFile(large, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(1_000_000))
    odd = write_site(tmp_path, "odd", **selected(["a"], frequencies={"a": 7}))
    with pytest.raises(InputError) as caught:
        rf.merge([other, *good, repeated, renamed, cut, large, odd, tmp_path / "absent.zip"], tmp_path / "out")
    reasons = {
        other: "is from another design",
        repeated: "repeats the site 'B'",
        renamed: "repeats the database",
        cut: "is damaged",
        large: "unpacks to over 1 MB",
        odd: "does not follow the results data model",
    }
    assert [path for path, reason in reasons.items() if f"{path} {reason}" not in str(caught.value)] == []
    assert len(str(caught.value).splitlines()) == 8
    assert not (tmp_path / "out").exists()


def test_the_folder_of_a_merge_is_not_called_damaged(tmp_path):
    rf.merge([write_site(tmp_path, "a"), write_site(tmp_path, "b")], tmp_path / "merged")
    with pytest.raises(InputError, match="pooled tables of a merge"):
        rf.load_results(tmp_path / "merged")


def test_the_named_study_outvotes_the_sites(tmp_path):
    with pytest.raises(InputError, match="another design"):
        rf.merge([write_site(tmp_path, "a"), write_site(tmp_path, "b")], tmp_path / "out", study="mci_ad")


def test_a_zip_whose_study_is_not_its_design_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.sites.as_yaml", lambda study: "cohort: {entry: {atlas: cohort.json}}")
    with pytest.raises(InputError, match=r"The study in .*site_0.zip has"):
        rf.merge(write_site(tmp_path, "a"), tmp_path / "out")


def test_a_zip_with_a_repeated_key_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("ohdsi_rarefeat.results.gate.counts._check_declared", lambda *_: None)
    path = write_site(tmp_path, "a", performance=performance() * 2)
    with pytest.raises(InputError, match="rows of performance are not told apart"):
        rf.merge(path, tmp_path / "out")


def test_simulated_sites_among_real_ones_are_pointed_out(tmp_path):
    zips = [write_site(tmp_path, "a"), write_site(tmp_path, "b", database_meta_data=[{"is_simulated": False}])]
    with pytest.warns(RarefeatWarning, match="both simulated and real"):
        rf.merge(zips, tmp_path / "out")


def test_a_failed_site_is_shown(tmp_path, simulated_cdm):
    study = quick_study(cohort__min_age=150)
    with pytest.raises(rf.RarefeatError, match="empty"):
        rf.run(study, simulated_cdm, tmp_path / "run", database_id="young")
    other = write_site(tmp_path, "old", study, performance=performance())
    done = CliRunner().invoke(app, ["merge", str(tmp_path / "run"), str(other), "--out", str(tmp_path / "out")])
    assert done.exit_code == 0, done.exception
    for text in (done.stdout, (tmp_path / "out/report.html").read_text()):
        assert "The site young failed." in text
        assert "nobody passed step 5" in text
    assert rf.merge(tmp_path / "run", tmp_path / "alone").sites.status.tolist() == ["failed"]


def test_a_sites_text_stays_text(tmp_path, browse):
    tables = selected(["a"]) | {"performance": performance(analysis=MARKUP), "relative_risk": [ratio(2, name=MARKUP)]}
    tables["selected_groups"][0]["code_name"] = MARKUP
    zips = [write_site(tmp_path, name, **tables) for name in (MARKUP, "b")]
    zips.append(write_site(tmp_path, "c", failure=f"{MARKUP}\x1b[2J"))
    done = CliRunner().invoke(app, ["merge", *map(str, zips), "--out", str(tmp_path / "out")], color=True)
    assert done.exit_code == 0, done.exception
    assert "\x1b[2J" not in done.stdout
    with browse(tmp_path / "out/report.html") as page:
        assert page.locator("main script, main img").count() == 0
        page.get_by_role("button", name="Expand all").click()
        for section in ("findings", "sites", "performance", "risk", "consensus"):
            assert MARKUP in page.locator(f"#{section}").inner_text()
    for path in (tmp_path / "out/results").glob("*.csv"):
        assert not [cell for row in csv.reader(path.read_text().splitlines()) for cell in row if cell.startswith("=")]
    second = rf.package(tmp_path / "out/second_round.yaml", tmp_path / "package")
    assert list(second.selections["consensus_tgl"].groups) == [f"1. {MARKUP}"]
    assert "<script" not in (tmp_path / "package/documents/protocol.md").read_text()


def test_the_report_of_two_sites_that_disagree_prints_no_absurd_number(tmp_path):
    zips = [
        write_site(tmp_path, name, performance=performance(auroc), relative_risk=[ratio(value)], **selected(["ab"]))
        for name, auroc, value in (("a", 0.55, 0.1), ("b", 0.85, 90))
    ]
    assert rf.merge(zips, tmp_path / "out").pooled_relative_risk.upper[0] > 1e15
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "3.00 (too wide to tell)" in page
    assert "No network score was learned." in page


def test_a_second_merge_keeps_an_edited_file(tmp_path):
    zips = [write_site(tmp_path, name, **selected(["ab"])) for name in "ab"]
    rf.merge(zips, tmp_path)
    (tmp_path / "second_round.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"edited .*: second_round.yaml"):
        rf.merge(zips, tmp_path)
    assert (tmp_path / "second_round.yaml").read_text() == "mine"
    rf.merge(zips, tmp_path, overwrite=True)
    assert "consensus_tgl" in rf.load_study(tmp_path / "second_round.yaml").selections


@pytest.mark.parametrize("value", [0, 1.5, float("nan")])
def test_a_threshold_is_a_share(tmp_path, value):
    with pytest.raises(InputError, match="min_selection must be"):
        rf.merge([], tmp_path, min_selection=value)
