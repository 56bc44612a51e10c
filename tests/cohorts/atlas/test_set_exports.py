"""Concept sets that were exported from ATLAS."""

import json

import pytest
from circe.vocabulary import ConceptSetExpression
from circe.vocabulary.concept_set_expression_query_builder import ConceptSetExpressionQueryBuilder
from hypothesis import given, settings
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.atlas.concept_sets import Vocabulary
from ohdsi_rarefeat.cohorts.concept_sets import resolve
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design import atlas_files
from ohdsi_rarefeat.design.files import as_yaml, parse_study
from tests.support.atlas import definition
from tests.support.tiny_cdm import TinyCdm

PARENTS = {1: [], 2: [1], 3: [1], 4: [2], 5: [2, 3], 6: []}


def item(concept, domain="Condition", **flags):
    return {"concept": {"CONCEPT_ID": concept, "CONCEPT_NAME": "Ménière's", "DOMAIN_ID": domain}, **flags}


def study_with(folder, export, encoding="utf-8", cohort="{entry: mine}", more=""):
    (folder / "set.json").write_text(json.dumps(export, ensure_ascii=False), encoding)
    (folder / "study.yaml").write_text(
        f"concept_sets: {{mine: {{atlas: set.json, {more}}}}}\ncohort: {cohort}\n"
        "outcome: {event: death, risk_window_end: 9}"
    )
    return rf.load_study(folder / "study.yaml")


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    cdm = TinyCdm()
    for concept, parents in PARENTS.items():
        cdm.concept(f"SNOMED:{concept}", concept, parents=parents)
    path = cdm.write(tmp_path_factory.mktemp("sets") / "cdm.duckdb", "ALTER TABLE concept ADD invalid_reason TEXT")
    with rf.connect(path) as opened:
        yield Inventory(opened, ["ICD10CM"])


def ids_by_circe(items, cdm):
    sql = ConceptSetExpressionQueryBuilder().build_expression_query(
        ConceptSetExpression.model_validate({"items": items})
    )
    return {int(each) for (each,) in cdm.engine.texts(sql.replace("@vocabulary_database_schema.", ""), 1)}


ITEMS = st.builds(item, st.sampled_from(list(PARENTS)), isExcluded=st.booleans(), includeDescendants=st.booleans())


@settings(max_examples=25)
@given(st.lists(ITEMS, max_size=4))
def test_an_export_has_the_concepts_that_circe_gives_it_and_is_exported_alike(inventory, items):
    items = [item(1, includeDescendants=True), *items]
    sets = {"mine": ConceptSet.model_validate({"atlas": {"items": items}, "domain": "condition"})}
    expected = ids_by_circe(items, inventory.cdm)
    assert resolve(sets, inventory)["mine"].concept_ids == expected
    assert ids_by_circe(Vocabulary(sets, None).standard_items(sets["mine"]), inventory.cdm) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_keeps_only_the_ids_however_the_file_was_saved(tmp_path, encoding):
    items = [item(3, includeDescendants=True, includeMapped=True), item(2, includeDescendants=True), item(6)]
    study = study_with(
        tmp_path, {"name": "Mine", "expression": {"items": items}}, encoding, more="codes: {ICD10: [I50]}"
    )
    assert study.concept_sets["mine"] == ConceptSet(concepts=(2, 3), exact_concepts=(6,), codes={"ICD10": ("I50",)})
    assert parse_study(as_yaml(study).encode(), "The copy").design_hash == study.design_hash


@pytest.mark.parametrize(
    ("domains", "more", "expected"),
    [
        (["Drug", "Drug"], "", "drug"),
        (["Visit"], "", "visit"),
        (["Measurement", "Observation"], "", "diagnosis"),
        (["Drug", "Procedure"], "domain: procedure", "procedure"),
    ],
)
def test_the_domain_follows_the_included_concepts(tmp_path, domains, more, expected):
    items = [item(9, "Device", isExcluded=True), *(item(n, domain) for n, domain in enumerate(domains, 1))]
    assert study_with(tmp_path, {"items": items}, more=more).concept_sets["mine"].domain == expected


@pytest.mark.parametrize(
    ("export", "message"),
    [
        ({"items": [item(1, "Drug"), item(2, "Device")]}, r"\('Device', 'Drug'\) do not say where to look"),
        ({"items": [item(1, isExclude=True)]}, "items.0.isExclude: unknown key. Did you mean 'isExcluded'"),
        ({"items": [item(1, isExcluded=True)]}, "needs concepts or codes"),
        ([1, 2], "give keys and values"),
        (definition(), "is a cohort, not a concept set"),
    ],
)
def test_a_faulty_export_is_refused_with_its_place(tmp_path, export, message):
    with pytest.raises(InputError, match=f"concept_sets.mine: .*{message}"):
        study_with(tmp_path, export)


def test_the_cohort_files_of_a_study_share_one_limit(tmp_path, monkeypatch):
    (tmp_path / "c.json").write_text(json.dumps(definition()))
    monkeypatch.setattr(atlas_files, "MAX_FILE_BYTES", 2 * (tmp_path / "c.json").stat().st_size)
    rules = ", ".join(["{event: {atlas: c.json}}"] * 2)
    study_with(tmp_path, {"items": [item(1)]}, cohort=f"{{entry: mine, require: [{rules}]}}")
    with pytest.raises(InputError, match="bytes together, counting each use"):
        study_with(tmp_path, {"items": [item(1)]}, cohort=f"{{entry: {{atlas: c.json}}, require: [{rules}]}}")


def test_a_long_list_of_bad_codes_is_refused_at_the_first():
    with pytest.raises(InputError, match="has a problem"):
        rf.load_study("mci_ad", {"concept_sets.mci.codes.ICD9CM": ["?"] * 1000})
