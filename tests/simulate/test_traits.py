"""What the simulated database shares with real ones, beyond ICD codes."""

from collections import defaultdict
from datetime import timedelta

import pytest

FEW = "person_id % 11 = 0"  # of both batches


def eras_of(spans):
    """Join spans one at a time. Each era is person, concept, start, end, records and days without cover."""
    by_series = defaultdict(list)
    for person, concept, start, end in sorted(spans):
        eras = by_series[person, concept]
        if eras and start - eras[-1]["end"] <= timedelta(30):
            era = eras[-1]
            era["gap"] += max((start - era["end"]).days, 0)
            era["end"] = max(end, era["end"])
            era["records"] += 1
        else:
            eras.append({"start": start, "end": end, "records": 1, "gap": 0})
    return sorted((*series, *era.values()) for series, eras in by_series.items() for era in eras)


def test_condition_eras_join_occurrences_up_to_30_days_apart(ask):
    spans = ask(f"""
        SELECT person_id, condition_concept_id, condition_start_date, condition_start_date + 1
        FROM condition_occurrence WHERE condition_concept_id > 0 AND {FEW}
    """)
    eras = ask(f"SELECT * EXCLUDE condition_era_id FROM condition_era WHERE {FEW} ORDER BY ALL")
    assert eras == [era[:-1] for era in eras_of(spans)]
    assert 1000 < len(eras) < len(spans)


def test_drug_eras_are_of_ingredients(ask):
    spans = ask(f"""
        SELECT person_id, concept_id, drug_exposure_start_date, drug_exposure_end_date FROM drug_exposure
        JOIN concept_ancestor ON descendant_concept_id = drug_concept_id
        JOIN concept ON concept_id = ancestor_concept_id
        WHERE concept_class_id = 'Ingredient' AND {FEW}
    """)
    eras = ask(f"SELECT * EXCLUDE drug_era_id FROM drug_era WHERE {FEW} ORDER BY ALL")
    assert eras == eras_of(spans)
    assert any(gap_days for *_, gap_days in eras)


def test_every_recorded_condition_lies_under_the_root_of_the_findings(ask):
    [(outside, deep)] = ask("""
        SELECT count(*) - count(ancestor_concept_id), avg((min_levels_of_separation > 2)::INT) FROM condition_era
        LEFT JOIN concept_ancestor ON descendant_concept_id = condition_concept_id AND ancestor_concept_id = 441840
    """)
    assert outside == 0
    assert deep > 0.8  # FeatureExtraction makes its groups of these


@pytest.mark.parametrize(("vocabulary", "kind"), [("MedDRA", "condition"), ("SPL", "drug")])
def test_many_records_have_foreign_ancestors_with_invented_names(ask, vocabulary, kind):
    foreign = f"SELECT concept_id FROM concept WHERE vocabulary_id = '{vocabulary}' AND standard_concept = 'C'"
    [(share,)] = ask(f"""
        SELECT avg(({kind}_concept_id IN (
            SELECT descendant_concept_id FROM concept_ancestor WHERE ancestor_concept_id IN ({foreign})
        ))::INT) FROM {kind}_era
    """)
    assert share > 0.1
    assert ask(f"{foreign} AND concept_name NOT LIKE 'Invented %'") == []


def test_sources_are_not_only_icd(ask):
    sources = ask("""
        SELECT DISTINCT vocabulary_id FROM concept WHERE standard_concept IS NULL AND concept_id IN (
            SELECT condition_source_concept_id FROM condition_occurrence WHERE condition_concept_id > 0
            UNION SELECT drug_source_concept_id FROM drug_exposure
        ) ORDER BY 1
    """)
    assert sources == [("ICD10CM",), ("ICD9CM",), ("NDC",), ("Read",)]


def test_histories_share_a_concept_and_differ_in_their_value(ask):
    found = ask("""
        SELECT DISTINCT observation_source_value, observation_concept_id, concept_name FROM observation
        JOIN concept ON concept_id = value_as_concept_id
        WHERE observation_source_value IN ('V10.46', 'V12.54', 'V17.1') ORDER BY 1
    """)
    assert found == [
        ("V10.46", 1340204, "Malignant neoplasm of prostate"),
        ("V12.54", 1340204, "Unspecified transient cerebral ischemia"),
        ("V17.1", 4167217, "Cerebral artery occlusion, unspecified with cerebral infarction"),
    ]
