import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, RarefeatError
from ohdsi_rarefeat.design import yaml_text
from ohdsi_rarefeat.design.files import as_yaml, built_in, parse_study
from ohdsi_rarefeat.design.plan import plan

TEXT = built_in()["mci_ad"].read_text()


def loaded(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    return rf.load_study(tmp_path / "study.yaml")


def test_the_first_study_has_the_papers_grid_and_its_baselines():
    names = [analysis.name for analysis in plan(rf.load_study("mci_ad"))["history"].analyses]
    sets = ["all+individual", "lasso+individual", "forest+individual", "tgl+individual", "tgl+sum", "tgl+union"]
    grid = [f"{features}+{model}" for features in sets for model in ("logistic", "grf", "ann")]
    assert names == ["covariates+logistic", "risk_score", *grid, "rollup", "hybrid", "hybrid+union+logistic"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_study(tmp_path, encoding):
    assert loaded(tmp_path, TEXT.replace("\n", "\r\n"), encoding) == rf.load_study("mci_ad")


def test_codes_stay_text_in_files_and_overrides(tmp_path):
    codes = ("250.00", "042", "1E5", "No")
    assert (
        loaded(tmp_path, TEXT.replace("[331.83]", "[250.00, 042, 1E5, No]")).concept_sets["mci"].codes["ICD9CM"]
        == codes
    )
    changed = rf.load_study("mci_ad", ["concept_sets.mci.codes.ICD9CM=[250.00, 042, 1E5, No]"])
    assert changed.concept_sets["mci"].codes["ICD9CM"] == codes


@given(st.sampled_from(list(built_in())), st.text("1e.:#'- \n\x85Trueé", max_size=6))
def test_a_frozen_study_reads_back_equal(name, text):
    study = rf.load_study(name, {"title": text, "selections.x": {"selector": "x", "a": text, "b": [1e-9, None, True]}})
    again = rf.load_study(yaml_text.parse(as_yaml(study), "frozen"))
    assert (again, again.design_hash) == (study, study.design_hash)
    assert rf.load_study(study, {"seed": 1}).design_hash != study.design_hash


@pytest.mark.parametrize(
    "change",
    [
        {"concept_sets.mci.label": None},
        {"concept_sets.mci.label": "null"},
        {"cohort.entry": {"table": "results.cohort", "id": 1}},
        {"title": "one\x85two"},
        {"datasets": {"codes": {}}},
        {"selections.codes": {"selector": "prevalence", "n_features": 20}},
        {"selections.x": {"selector": "x", "label": 3}},
    ],
    ids=str,
)
def test_a_written_study_reads_back_whatever_its_names_and_labels(change):
    study = rf.load_study("mci_ad", change)
    assert parse_study(as_yaml(study).encode(), "frozen") == study


def test_a_title_or_label_that_looks_like_a_number_is_text():
    study = rf.load_study("mci_ad", ["title=2024", "concept_sets.mci.label=331.80"])
    assert (study.title, study.concept_sets["mci"].label) == ("2024", "331.80")


def test_the_order_of_keys_is_no_part_of_the_design():
    orders = (
        "{selector: tgl, n_replicates: 9, min_selection: 1}",
        "{min_selection: 1, n_replicates: 9, selector: tgl}",
    )
    assert len({rf.load_study("mci_ad", [f"selections.tgl={each}"]).design_hash for each in orders}) == 1


def test_numpys_numbers_are_plain_settings():
    plain, other = (rf.load_study("mci_ad", {"selections.tgl.n_replicates": n}) for n in (9, np.int64(9)))
    assert other.design_hash == plain.design_hash


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cohort.min_aeg=5", "cohort.min_aeg: unknown key. Did you mean 'min_age'"),
        ("datasets.history.window=[[-9, -1]]", "Did you mean 'windows'"),
        ("cohort.exclude.0.to=0", "cohort.exclude.0.to: unknown key"),
        ("cohort.exclude.3.to_day=0", "no setting cohort.exclude.3"),
        ("cohort.entry=mcj", "no concept set named 'mcj'. Did you mean 'mci'"),
        ("cohort.index_start=01/02/2006", "YYYY-MM-DD"),
        ("cohort.entry={atlas: {PrimaryCriteria: 3}}", "PrimaryCriteria"),
        ("cohort.entry=MCI", "Did you mean 'mci'"),
        ("cohort.index_start=2006", "YYYY-MM-DD"),
        ("datasets.history.windows=[[-365, 1]]", "give the outcome away"),
        ('concept_sets.mci.codes.ICD9CM=["1\'; DROP"]', "is not allowed"),
        ("format_version=3", "Upgrade"),
        ("seed", "key.path=value"),
        ("selections.tgl.n_replicate=5", "no parameter 'n_replicate'. Did you mean 'n_replicates'"),
        ("selections.tgl.n_replicates=-1", "'n_replicates' parameter"),
        ("selections.tgl.selector=tlg", "No selector named 'tlg'. Installed: .*tgl"),
        ("analyses.0={selection: hybird}", "Did you mean 'hybrid'"),
        ("analyses.0={selection: forest}", "does not predict by itself"),
        ("selections.forest.n_features={same_as: forest}", "circle"),
        ("selections.forest.n_features={same_as: tgl, times: 2}", "'n_features' parameter"),
        ('cohort.entry={atlas: "C:\\0.json"}', "Cannot read the ATLAS definition"),
        ("selections.forest.n_features={same_as: tg}", "Did you mean 'tgl'"),
    ],
)
def test_a_wrong_setting_is_named_before_any_query(setting, message):
    with pytest.raises(RarefeatError, match=message):
        plan(rf.load_study("mci_ad", [setting]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a study file"),
        (TEXT + "seed: 1\n", "'seed' appears twice"),
        (TEXT.replace("  entry", "\tentry"), r"line \d+, is not valid YAML"),
        ("a: &a [*a]", "runaway alias"),
        ("a: &a0 [1, 1]\n" + "".join(f"b{n}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "runaway alias"),
        ("[" * 5000 + "]" * 5000, "nested more than"),
        ("#" * 5_000_001, "over 5,000,000 bytes"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)


@pytest.mark.parametrize("escape", ["\\UFFFFFFFF", "\\U00110000"])
def test_an_escape_that_is_no_character_is_named(escape):
    with pytest.raises(InputError, match="backslash escape"):
        rf.load_study("mci_ad", [f'title="{escape}"'])
