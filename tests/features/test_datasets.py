"""Which columns a member's rows become."""

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import DatabaseError, RarefeatWarning
from tests.support.extractions import ancestors_of, code_sets, extract_tiny, mci_members

DRUGS, PROCEDURES = {"table": "drug_exposure"}, {"table": "procedure_occurrence"}


def history(cdm, folder, *statements, codes="source", vocabularies=("ICD9CM", "ICD10CM"), **settings):
    overrides = {f"datasets.history.{key}": value for key, value in settings.items()}
    overrides |= {"codes": codes, "source_vocabularies": vocabularies}
    return extract_tiny(cdm, folder, overrides, *statements)["history"]


def test_the_window_is_days_365_to_1_before_and_a_member_without_codes_is_zeros(tmp_path):
    cdm = mci_members(1, 2)
    for day, code in {-366: "A00.0", -365: "A00.1", -1: "A00.9", 0: "A01.1"}.items():
        cdm.event(1, day, f"ICD10CM:{code}")
    assert code_sets(history(cdm, tmp_path)) == [{"ICD10CM:A00.1", "ICD10CM:A00.9"}, set()]


def test_a_source_value_stands_in_for_a_source_concept(tmp_path):
    cdm = mci_members(1, 2, 3, 4, 5)
    for person, source in enumerate([None, 0, 999, "ICD9CM:585.9"], 1):
        cdm.event(person, -5, source, value="5859")
    cdm.event(5, -5, value="Dr Who")
    data = history(cdm, tmp_path)
    assert code_sets(data) == [{"ICD9CM:585.9"}] * 4 + [set()]
    assert data.features[["name", "concept_id"]].to_numpy().tolist() == [["Name of 585.9", cdm.concept("ICD9CM:585.9")]]
    assert data.counts == {
        "diagnoses: rows read by their source concept": 6,
        "diagnoses: rows read by their source value": 3,
        "diagnoses: rows lost, for want of a usable code": 1,
        "diagnoses: rows whose source value is ambiguous": 0,
    }
    dropped = history(cdm, tmp_path, "ALTER TABLE condition_occurrence DROP condition_source_concept_id")
    assert code_sets(dropped) == code_sets(data)


def test_a_cdm_may_lack_the_vocabulary_and_most_tables(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, "ICD10CM:E11.9")
    cdm.event(1, -5, "Read:C10", standard=201820)
    cdm.tables = {name: cdm.tables[name] for name in ("person", "observation_period", "condition_occurrence")}
    cdm.tables["condition_occurrence"][-1] = (*cdm.tables["condition_occurrence"][-1][:4], "diabetes", None)
    names = history(cdm, tmp_path).features.name.tolist()
    assert names == ["Type 2 diabetes mellitus without complications", "Concept 201820"]


def test_standard_codes_use_concept_ancestor_and_count_unmapped_rows_as_lost(tmp_path):
    cdm = mci_members(1)
    cdm.concept("SNOMED:failure", parents=[cdm.concept("SNOMED:lung", parents=["SNOMED:disorder"]), "SNOMED:acute"])
    cdm.event(1, -5, "ICD10CM:J96.21", standard="SNOMED:failure")
    cdm.event(1, -5, "ICD9CM:585.9")
    cdm.event(1, -5, standard=cdm.concept("ICD9Proc:37.22", parents=["SNOMED:catheter"]), **PROCEDURES)
    cdm.tables["concept_ancestor"].append((cdm.concept("SNOMED:catheter"), cdm.concept("ICD9Proc:37.22")))
    data = history(cdm, tmp_path, codes="standard", blocks=["diagnoses", "procedures"])
    assert code_sets(data) == [{"SNOMED:failure", "ICD9Proc:37.22"}]
    assert ancestors_of(data, "failure") == {"lung", "disorder", "acute"}
    assert ancestors_of(data, "37.22") == {"catheter"}
    assert data.hierarchy.depth[:2].tolist() == [1, 1]
    assert data.counts["diagnoses: rows lost, for want of a usable code"] == 2


def test_icd_codes_are_diagnoses_in_any_table_and_other_codes_are_not(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, "ICD9CM:V20.3", **PROCEDURES)
    cdm.event(1, -5, "CPT4:99213", **PROCEDURES)
    cdm.event(1, -5, value="20610", **PROCEDURES)
    cdm.event(1, -5, value="Z951", table="observation")
    cdm.event(1, -5, "ICD10CM:R73.01", table="measurement")
    cdm.event(1, -5, "LOINC:2345-7", standard="LOINC:2345-7", table="measurement")
    cdm.event(1, -5, "NDC:123", standard="RxNorm:1", **DRUGS)
    data = history(cdm, tmp_path, blocks=["diagnoses", "procedures", "drugs"])
    assert data.features.groupby("block").code.apply(set).to_dict() == {
        "diagnoses": {"V20.3", "Z95.1", "R73.01"},
        "procedures": {"99213"},
        "drugs": {"123"},
    }
    assert data.counts["diagnoses: rows whose source value is ambiguous"] == 0


@pytest.mark.parametrize(("block", "column"), [("drugs", "ICD10CM:Z79.82"), ("atc", "ATC:B01AC06")])
def test_a_drug_exposure_that_was_coded_as_a_diagnosis_is_still_a_drug(tmp_path, block, column):
    cdm = mci_members(1)
    cdm.event(1, -5, "ICD10CM:Z79.82", standard=cdm.concept("RxNorm:aspirin", parents=["ATC:B01AC06"]), **DRUGS)
    assert code_sets(history(cdm, tmp_path, blocks=[block])) == [{column}]


def test_an_ambiguous_value_is_counted_and_falls_back_to_its_standard_concept(tmp_path):
    cdm = mci_members(1, 2)
    cdm.event(1, -5, value="E8889")
    cdm.event(2, -5, value="E8889", standard="SNOMED:fall")
    data = history(cdm, tmp_path)
    assert code_sets(data) == [set(), {"SNOMED:fall"}]
    assert data.counts["diagnoses: rows whose source value is ambiguous"] == 2
    assert code_sets(history(cdm, tmp_path, vocabularies=["ICD9CM"])) == [{"ICD9CM:E888.9"}] * 2


def test_icd_codes_hang_in_their_own_trees(tmp_path):
    cdm = mci_members(1)
    for code in ("ICD10:I25.1", "ICD9CM:E849.0"):
        cdm.event(1, -5, code)
    cdm.event(1, -5, value="H4011X0")
    cdm.event(1, -5, value="I25.17")
    data = history(cdm, tmp_path)
    assert ancestors_of(data, "I25.1") == {"I25", "I20-I25", "IX"}
    assert "E849" in ancestors_of(data, "E849.0")
    assert {"H40.11", "H40"} < ancestors_of(data, "H40.11X0")
    assert data.counts["diagnoses: rows read by their source value, as an unlisted subtype of a known code"] == 2


def test_one_string_in_two_vocabularies_is_two_columns(tmp_path):
    cdm = mci_members(1)
    for code in ("ICD10:A81.8", "ICD10CM:A81.8", "ICD10:C07"):
        cdm.event(1, -5, code)
    cdm.event(1, -5, "ATC:C07", **DRUGS)
    expected = {"ICD10:A81.8", "ICD10CM:A81.8", "ICD10:C07", "ATC:C07"}
    assert code_sets(history(cdm, tmp_path, blocks=["diagnoses", "atc"])) == [expected]


def test_a_code_with_two_standard_concepts_or_doubled_rows_counts_once(tmp_path):
    cdm = mci_members(1)
    for standard in ("SNOMED:acute", "SNOMED:chronic"):
        cdm.event(1, -5, "ICD10CM:J96.21", standard=standard)
    for rows in cdm.tables.values():
        rows *= 2
    data = history(cdm, tmp_path)
    assert data.X.toarray().tolist() == [[1]]
    assert data.hierarchy.mappings.name.tolist() == ["Name of acute", "Name of chronic"]
    assert data.counts["diagnoses: rows read by their source concept"] == 6


def test_each_window_has_its_own_columns_names_and_ancestors(tmp_path):
    cdm = mci_members(1, 2)
    cdm.event(1, -10, "ICD10CM:I10")
    cdm.event(2, -31, "ICD10CM:I10")
    data = history(cdm, tmp_path, windows=[[-365, -1], [-30, -1], [-900, -800]])
    assert data.X.toarray().tolist() == [[1, 1], [1, 0]]
    assert data.features.name.tolist() == ["Name of I10 (days -365 to -1)", "Name of I10 (days -30 to -1)"]
    wide = history(cdm, tmp_path, windows=[[-365, -1], [-30, -1]], with_ancestors=True)
    assert wide.X.sum(axis=1).tolist() == [6, 3]
    assert not wide.features.duplicated(["vocabulary", "code", "window"]).any()


def test_a_block_without_columns_is_loud(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, "ICD10CM:I10")
    study = rf.load_study("mci_ad", {"datasets.history.blocks": ["diagnoses", "drugs"]})
    with (
        rf.connect(cdm.write(tmp_path / "cdm.duckdb")) as database,
        pytest.warns(RarefeatWarning, match="has no drugs"),
    ):
        assert rf.extract(study, database)["history"].features.block.tolist() == ["diagnoses"]


def test_visits_can_limit_a_window(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, "ICD10CM:I10", visit=cdm.visit(1, -5, kind=9201))
    cdm.event(1, -5, "ICD10CM:E11.9", visit=cdm.visit(2, -5, kind=9201))  # somebody else's
    assert code_sets(history(cdm, tmp_path, visits=[9201])) == [{"ICD10CM:I10"}]
    with pytest.raises(DatabaseError, match="no visit_occurrence table"):
        history(cdm, tmp_path, "DROP TABLE visit_occurrence", visits=[9201])


def test_a_loop_in_concept_ancestor_does_no_harm(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, standard=cdm.concept("SNOMED:b", 11, parents=[cdm.concept("SNOMED:a", 10)]))
    cdm.tables["concept_ancestor"].append((11, 10))
    assert (history(cdm, tmp_path).hierarchy.depth >= 0).all()


@pytest.fixture
def pharmacy():
    cdm = mci_members(*range(7))
    for code in ("A10BA02", "A10BG03", "A10BD05", "M01AB05", "M02AA15"):
        cdm.concept(f"ATC:{code}", parents=[f"ATC:{code[:5]}"])
    cdm.concept("RxNorm:diclofenac", parents=["ATC:M01AB05", "ATC:M02AA15"], concept_class="Ingredient")
    direct = {"gel": ["RxNorm:diclofenac", "ATC:M02AA15"], "patch": ["RxNorm:diclofenac"], "pair": ["ATC:A10BD05"]}
    for product, parents in direct.items():  # like Athena, which links a product only to the classes of its own route
        cdm.tables["concept_ancestor"] += [(cdm.concept(up), cdm.concept(f"RxNorm:{product}")) for up in parents]
    for person, drug in enumerate(["RxNorm:gel", "RxNorm:pair", "RxNorm:diclofenac", "RxNorm:patch", "CVX:88"]):
        cdm.event(person, -5, standard=drug, **DRUGS)
    cdm.event(5, -5, value="M01AB05", standard="RxNorm:diclofenac", **DRUGS)
    cdm.event(6, -5, value="unknown", **DRUGS)
    return cdm


def test_atc_prefers_the_source_then_the_product_then_the_ingredient(tmp_path, pharmacy):
    data, both = history(pharmacy, tmp_path, blocks=["atc"]), {"ATC:M01AB05", "ATC:M02AA15"}
    assert code_sets(data) == [{"ATC:M02AA15"}, {"ATC:A10BD05"}, both, both, {"CVX:88"}, {"ATC:M01AB05"}, set()]
    assert data.counts == {
        "atc: rows classed by their source code": 1,
        "atc: rows classed by their product": 2,
        "atc: rows classed by their ingredient alone": 2,
        "atc: rows outside ATC, kept as their own concept": 1,
        "atc: rows lost, for want of a usable code": 1,
    }


@pytest.mark.parametrize("with_ancestors", [False, True])
def test_atc_levels_can_be_chosen(tmp_path, pharmacy, with_ancestors):
    data = history(pharmacy, tmp_path, blocks=["atc"], atc_levels=[3, 4], with_ancestors=with_ancestors)
    assert code_sets(data)[0] == {"ATC:M02A", "ATC:M02AA"}
    classes = data.features[data.features.vocabulary == "ATC"]
    assert set(zip(classes.code.str.len(), classes.level, strict=True)) == {(4, 3), (5, 4)}
