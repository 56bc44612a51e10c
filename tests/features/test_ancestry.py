"""The hierarchy that real vocabulary tables give."""

import pandas as pd
import pytest

from tests.support.extractions import ancestors_of, code_sets, extract_tiny, mci_members
from tests.support.tiny_cdm import HISTORY_OF

DRUGS = {"table": "drug_exposure"}


def history(cdm, folder, *statements, codes="source", blocks=("diagnoses",)):
    return extract_tiny(cdm, folder, {"codes": codes, "datasets.history.blocks": blocks}, *statements)["history"]


def test_a_source_code_without_a_tree_hangs_under_its_standard_concepts(tmp_path):
    cdm = mci_members(1)
    cdm.concept("SNOMED:left", parents=[cdm.concept("SNOMED:failure", parents=["SNOMED:heart"])])
    for standard in ("SNOMED:left", "SNOMED:heart", "SNOMED:oedema"):
        cdm.event(1, -5, "Read:G581.", standard=standard)
    cdm.event(1, -5, standard="SNOMED:failure")
    cdm.event(1, -5, "Read:G582.", standard=77)
    cdm.event(1, -5, "ICD10CM:I50.1", standard="SNOMED:left")
    cdm.event(1, -5, "NDC:123", standard=cdm.concept("RxNorm:tablet", parents=["ATC:C07AB02"]), **DRUGS)
    data = history(cdm, tmp_path, blocks=["diagnoses", "drugs"])
    assert ancestors_of(data, "G581.") == {"left", "failure", "heart", "oedema"}
    assert data.hierarchy.parents[[data.features.code.tolist().index("G581.")]].nnz == 2
    assert ancestors_of(data, "G582.") == {"77"}
    assert ancestors_of(data, "123") == {"tablet", "C07AB02"}
    assert "left" not in ancestors_of(data, "I50.1")
    assert not data.hierarchy.nodes.duplicated(["vocabulary", "code"]).any()


def test_a_source_concept_above_its_standard_concept_keeps_its_place(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, standard=cdm.concept("SNOMED:narrow", parents=["SNOMED:wide"]))
    cdm.event(1, -5, "SNOMED:wide", standard="SNOMED:narrow")
    data = history(cdm, tmp_path)
    assert ancestors_of(data, "narrow") == {"wide"}
    assert ancestors_of(data, "wide") == set()


@pytest.mark.parametrize("codes", ["source", "standard"])
def test_sites_with_and_without_meddra_and_spl_get_one_tree(tmp_path, codes):
    cdm = mci_members(1)
    cdm.event(1, -5, "Read:G58..", standard=cdm.concept("SNOMED:failure", parents=["SNOMED:heart", "MedDRA:1"]))
    cdm.event(1, -5, standard=cdm.concept("RxNorm:tablet", parents=["ATC:C07", "SPL:1", "NDFRT:1", "CVX:1"]), **DRUGS)
    cdm.event(1, -5, standard=cdm.concept("CVX:2", parents=["CVX:all"]), **DRUGS)
    settings = {"codes": codes, "blocks": ["diagnoses", "drugs"]}
    full = history(cdm, tmp_path, **settings)
    lean = history(cdm, tmp_path, "DELETE FROM concept WHERE concept_code = '1'", **settings)
    pd.testing.assert_frame_equal(full.hierarchy.nodes, lean.hierarchy.nodes)
    assert (full.hierarchy.parents != lean.hierarchy.parents).nnz == 0
    assert ancestors_of(full, "tablet") == {"C07"}
    assert ancestors_of(full, "2") == {"all"}


def test_a_licensed_code_goes_without_its_name(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, cdm.concept("MedDRA:1001", name="Secret", parents=["MedDRA:1000"]), standard="SNOMED:failure")
    cdm.event(1, -5, "Read:79z", standard=cdm.concept("CPT4:93454", name="Secret"), table="procedure_occurrence")
    data = history(cdm, tmp_path, blocks=["diagnoses", "procedures"])
    assert set(data.hierarchy.nodes.name) == {"MedDRA 1001", "Name of failure", "Name of 79z", "CPT4 93454"}
    assert set(data.hierarchy.mappings.name) == {"Name of failure", "CPT4 93454"}


@pytest.fixture
def histories():
    cdm = mci_members(1, 2, 3, 4)
    cdm.concept("OMOP Extension:past", HISTORY_OF)
    cdm.observe(1, -5, HISTORY_OF, cdm.concept("SNOMED:cancer", 11), "ICD10CM:Z85.3")
    cdm.observe(2, -5, HISTORY_OF, 12, "ICD10CM:Z86.73")
    cdm.observe(3, -5, HISTORY_OF, None, "ICD10CM:Z87.891")
    cdm.observe(4, -5, "LOINC:receptor", 13, "ICD10CM:Z17.0", table="measurement")
    return cdm


def test_standard_features_keep_apart_what_differs_only_in_its_value(tmp_path, histories):
    data = history(histories, tmp_path, codes="standard")
    assert [{key.partition(":")[2] for key in row} for row in code_sets(data)] == [
        {"past", "past=11"},
        {"past", "past=12"},
        {"past"},
        {"receptor", "receptor=13"},
    ]
    assert data.features.name.tolist()[-2:] == ["Name of past: Name of cancer", "Name of past: Concept 12"]
    assert data.features.concept_id.tolist()[-3:] == [HISTORY_OF, 0, 0]
    assert ancestors_of(data, "past=11") == {"past"}


def test_codes_that_share_only_a_concept_without_its_value_are_not_equivalent(tmp_path, histories):
    data = history(histories, tmp_path)
    assert data.features.code.tolist() == ["Z17.0", "Z85.3", "Z86.73", "Z87.891"]
    assert data.hierarchy.mappings.empty
