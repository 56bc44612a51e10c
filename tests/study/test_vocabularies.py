"""A model that one hand-written site fitted, at sites that code the same persons in other ways."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.fitting.home import Home, vocabulary_shares
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.study.check import check
from tests.support.tiny_cdm import HISTORY_OF, INPATIENT, TinyCdm

DIAGNOSES = [
    ("ICD9CM:428.0", "ICD10CM:I50.9", "SNOMED:failure"),
    ("ICD9CM:428.22", "ICD10CM:I50.22", "SNOMED:systolic"),
    ("ICD9CM:486", "ICD10CM:J18.9", "SNOMED:pneumonia"),
    ("ICD9CM:401.9", "ICD10CM:I10", "SNOMED:hypertension"),
]
ICD9, ICD10, STANDARD = range(3)
STUDY = {
    "name": "stay",
    "concept_sets": {"stay": {"domain": "visit", "concepts": [INPATIENT]}},
    "cohort": {"entry": "stay"},
    "outcome": {"event": "death", "risk_window_end": 30},
    "selections": {
        "common": {"selector": "prevalence", "n_features": 4},
        "given": {"selector": "fixed", "groups": {"heart": ["ICD10CM:I50 and below", "except ICD10CM:I50.22"]}},
    },
    "analyses": [{"selection": ["common", "given"], "aggregator": "union", "model": "logistic"}],
    "evaluations": ["discrimination"],
}


def with_vocabulary():
    cdm = TinyCdm()
    cdm.concept("SNOMED:heart")
    cdm.concept("SNOMED:failure", parents=["SNOMED:heart"])
    cdm.concept("SNOMED:systolic", parents=["SNOMED:failure"])
    links = [(source, "Maps to", row[STANDARD]) for row in DIAGNOSES for source in row[:STANDARD]]
    return cdm, links


def written(cdm, links, path):
    rows = ", ".join(f"({cdm.concept(a)}, '{how}', {cdm.concept(b)})" for a, how, b in links)
    columns = "concept_id_1, relationship_id, concept_id_2"
    return cdm.write(path, f"CREATE TABLE concept_relationship AS FROM (VALUES {rows}) v({columns})")


def site(path, coding, n_persons=160, without=()):
    cdm, links = with_vocabulary()
    rng = np.random.default_rng(0)
    for person in range(1, n_persons + 1):
        has = rng.random(len(DIAGNOSES)) < 0.4
        cdm.person(person, died=[9] if rng.random() < 0.1 + 0.5 * has[0] + 0.3 * has[2] else [])
        cdm.visit(person, 0, kind=INPATIENT)
        for row in (row for row, own in zip(DIAGNOSES, has, strict=True) if own and row[ICD9] not in without):
            cdm.event(person, -5, 0 if coding == STANDARD else row[coding], standard=row[STANDARD])
    return written(cdm, links, path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabularies")
    rf.run(STUDY, site(folder / "home.duckdb", ICD9), folder / "out", database_id="home", n_jobs=1)
    return folder


@pytest.fixture(scope="module")
def data(folder):
    return [rf.extract(STUDY, site(folder / f"{coding}.duckdb", coding))["history"] for coding in range(3)]


def model_path(folder, selection):
    return folder / f"out/results/models/history.{selection}+union+logistic.json"


@pytest.mark.parametrize("selection", ["common", "given"])
def test_the_same_persons_get_the_same_risks_in_every_vocabulary(folder, data, selection):
    model = rf.load_model(model_path(folder, selection))
    kept = pd.read_parquet(folder / "out/private/predictions_history.parquet")
    validated = kept[f"risk:{selection}+union+logistic"][kept.held_out]
    assert validated.nunique() > 1
    for each in data:
        np.testing.assert_allclose(model.predict(each)[kept.held_out], validated, rtol=1e-5)


def test_a_format_1_model_travels_but_keeps_its_risks_beside_its_own_vocabulary(folder, data, tmp_path):
    content = json.loads(model_path(folder, "common").read_text())
    del content["vocabularies"]
    (tmp_path / "old.json").write_text(json.dumps(content | {"format_version": 1}))
    old = rf.load_model(tmp_path / "old.json")
    np.testing.assert_allclose(old.predict(data[STANDARD]), old.predict(data[ICD9]))
    mixed = long_data("ICD9CM:428.0", "ICD10CM:I50.9")
    assert old.code_matrix(mixed).sum(axis=1).tolist() == [1, 0]
    assert rf.load_model(model_path(folder, "common")).code_matrix(mixed).sum(axis=1).tolist() == [1, 1]


def long_data(*codes):
    rows = [(person, *code.split(":")) for person, code in enumerate(codes)]
    return rf.Dataset.from_long(pd.DataFrame(rows, columns=["id", "vocabulary", "code"]))


def matrix(items, shares, data):
    inputs = ModelInputs.of([Expression.parse([item]) for item in items], None)
    return replace(inputs, home=Home(shares)).code_matrix(data).toarray().tolist()


def test_a_vocabulary_that_the_home_site_had_is_translated_only_where_it_is_far_commoner(data):
    items = ["ICD9CM:428.0", "ICD10CM:J18.9"]
    hierarchy = data[ICD10].hierarchy
    for share, is_translated in [(0.3, False), (0.5, False), (0.9, True)]:
        crosswalk = replace(hierarchy.crosswalk, shares={"diagnoses": {"ICD10CM": share}})
        here = replace(data[ICD10], hierarchy=replace(hierarchy, crosswalk=crosswalk))
        found = matrix(items, {"diagnoses": {"ICD9CM": 0.7, "ICD10CM": 0.3}}, here)
        assert np.any(found, axis=0).tolist() == [is_translated, True]


def test_at_a_mixed_home_nothing_is_translated_and_no_rare_vocabulary_is_named(tmp_path):
    cdm, links = with_vocabulary()
    for person, source in enumerate(["ICD9CM:428.0"] * 7 + ["ICD10CM:I50.9", "HIV clinic:7", 0], 1):
        cdm.person(person, died=[9] * (person % 2))
        cdm.visit(person, 0, kind=INPATIENT)
        cdm.event(person, -5, source, standard="SNOMED:failure")
    home = rf.extract(STUDY, written(cdm, links, tmp_path / "cdm.duckdb"))["history"]
    shares = vocabulary_shares(home.hierarchy, [Expression.parse(["ICD9CM:428.0"])])
    assert shares == {"diagnoses": {"ICD10CM": 0.1, "ICD9CM": 0.7, "other": 0.1}}
    assert matrix(["ICD9CM:428.0"], shares, home) == [[1]] * 7 + [[0]] * 3
    assert matrix(["ICD9CM:428.0"], {"diagnoses": {"ICD9CM": 1}}, home) == [[1]] * 10


def test_a_diagnosis_counts_in_one_vocabulary_unless_the_model_is_of_no_one_site():
    items = ["ICD9CM:428 and below", "ICD10CM:I50.9"]
    who = long_data("ICD10:I50.9")
    assert matrix(items, {"diagnoses": {"ICD9CM": 0.5, "ICD10CM": 0.5}}, who) == [[1, 0]]
    assert matrix(items, {}, who) == [[1, 1]]


def test_a_bare_category_stands_for_its_subcodes_only_if_the_model_has_no_finer_code():
    diabetic = long_data("ICD9CM:250.00")
    assert matrix(["ICD10CM:E11", "ICD10CM:I10"], {}, diabetic) == [[1, 0]]
    assert matrix(["ICD10CM:E11", "ICD10CM:I50.9"], {}, diabetic) == [[0, 0]]


def test_added_ancestors_are_not_translated_as_diagnoses(data):
    counts = np.array(matrix(["ICD9CM:428.0", "ICD9CM:428 and below"], {}, data[ICD10]))
    assert counts.max(axis=0).tolist() == [1, 2]
    assert np.array_equal(matrix(["ICD9CM:428.0", "ICD9CM:428"], {}, data[ICD10].with_ancestors()), counts > 0)


def test_standard_concepts_cover_the_codes_that_map_to_them(data):
    def codes(*items):
        columns = Resolver(data[ICD9].hierarchy).equivalents(Expression.parse(items))
        return data[ICD9].features.code[columns].tolist()

    assert codes("SNOMED:heart and below") == ["428.0", "428.22"]
    assert codes("SNOMED:heart and below", "except SNOMED:systolic") == codes("SNOMED:failure") == ["428.0"]
    assert codes("SNOMED:heart (other) and below") == codes("SNOMED:heart") == []


def test_broad_and_shared_concepts_pull_in_nobody(tmp_path):
    cdm, links = with_vocabulary()
    cdm.concept("SNOMED:history", HISTORY_OF)
    cdm.concept("SNOMED:finer", parents=["SNOMED:systolic"])
    for number in range(101):
        cdm.concept(f"SNOMED:cardiac {number}", parents=["SNOMED:heart"])
    links += [(f"ICD9CM:{code}", "Maps to", "SNOMED:infection") for code in ("001.0", "002.0", "004.0", "020.0")]
    links += [("ICD9CM:429.9", "Maps to", "SNOMED:heart"), ("ICD9CM:V10.3", "Maps to", "SNOMED:history")]
    links += [("ICD9CM:402.91", "Maps to", each) for each in ("SNOMED:failure", "SNOMED:hypertension")]
    links += [("ICD9CM:790.93", "Maps to", "SNOMED:test"), ("ICD9CM:790.93", "Maps to value", "SNOMED:high")]
    links += [("ICD10CM:G30.1", "Maps to", "SNOMED:late onset")]
    cdm.person(1, died=[9])
    cdm.visit(1, 0, kind=INPATIENT)
    for code in ("history", "finer", "cardiac 0", "infection", "failure", "test", "late onset"):
        cdm.event(1, -5, standard=f"SNOMED:{code}")
    data = rf.extract(STUDY, written(cdm, links, tmp_path / "cdm.duckdb"))["history"]
    resolver = Resolver(data.hierarchy)
    expected = {
        "V10.3": [],  # "History of event" alone says nothing
        "790.93": [],  # nor does a test without its result
        "429.9": [],  # the parent of a hundred concepts
        "001.0": [],  # one of four unrelated codes
        "001-139 and below": ["infection"],
        "402.91": [],  # it says more than either of its concepts
        "428.22": ["finer"],
        "331.0": ["late onset"],  # through the ICD-10-CM code
    }
    found = {code: resolver.equivalents(Expression.parse([f"ICD9CM:{code}"])) for code in expected}
    assert {code: data.features.code[columns].tolist() for code, columns in found.items()} == expected


def test_the_check_tells_what_the_run_then_finds(folder):
    model = rf.load_model(model_path(folder, "common"))
    rf.package(STUDY, folder / "package", models=[model_path(folder, "common")], validate_only=True)
    cdm = site(folder / "away.duckdb", STANDARD, n_persons=150, without=["ICD9CM:486"])
    sizes = pd.Series(np.abs(model.estimator.coef_), model.codes.code)
    share = 1 - sizes["486"] / sizes.sum()
    row = check(folder / "package", cdm).table.set_index("item").loc[f"Saved model {model.name}"]
    assert row.status == "warning"
    assert f"express {share:.0%} of it: 0% directly, and {share:.0%} through translation" in row.finding
    assert row.finding.endswith("ICD9CM:486")
    rf.run(folder / "package", cdm, folder / "away", database_id="away", n_jobs=1)
    merged = rf.merge([folder / "away"], folder / "merged")
    assert merged.model_coverage[["share_expressed", "share_direct"]].to_numpy().tolist() == [[round(share, 2), 0]]
