import duckdb
import numpy as np
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.loading.tables import cdm_tables, current_tables
from ohdsi_rarefeat.cdm.tables import EVENT_TABLES
from ohdsi_rarefeat.core.codes import Standing, code_tree
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.simulate import simulate
from ohdsi_rarefeat.simulate.classifications import CLINICAL_FINDING
from ohdsi_rarefeat.simulate.other_codes import FAMILY_HISTORY, HISTORY_OF
from ohdsi_rarefeat.simulate.sampling import Lists
from ohdsi_rarefeat.study.extraction import sets_of

SHARED = ("concept", "concept_ancestor", "concept_relationship", "planted_groups")


def test_every_table_of_cdm_5_4_is_there_with_its_required_values(ask, simulation):
    for table in current_tables():
        required = [name for name, column in cdm_tables()[table].items() if column.status == "required"]
        counts = ask(f"SELECT count(*), {', '.join(f'count({name})' for name in required)} FROM {table}")[0]
        assert set(counts) == {simulation[1].rows.get(table, 0)}, table


def test_ids_are_unique_and_every_concept_exists(ask, simulation):
    for table in simulation[1].rows:
        columns = [name for name, column in cdm_tables()[table].items() if column.status != "older"]
        if f"{table}_id" in columns:
            assert ask(f"SELECT count(*) - count(DISTINCT {table}_id) FROM {table}") == [(0,)], table
        for name in (name for name in columns if "concept_id" in name):
            assert ask(f"FROM {table} WHERE {name} NOT IN (SELECT concept_id FROM concept) LIMIT 1") == []
    assert ask("SELECT vocabulary_id, concept_code FROM concept GROUP BY ALL HAVING count(*) > 1") == []


@pytest.mark.parametrize("table", EVENT_TABLES)
def test_events_agree_with_their_visit_vocabulary_and_death(ask, table):
    day, concept, source = (EVENT_TABLES[table][key].name for key in ("event_date", "concept_id", "source_concept_id"))
    faults = ask(f"""
        SELECT count(*) FROM {table} e
        LEFT JOIN visit_occurrence v USING (visit_occurrence_id)
        LEFT JOIN death d ON d.person_id = e.person_id
        LEFT JOIN concept_relationship r
            ON (concept_id_1, concept_id_2, relationship_id) = ({source}, {concept}, 'Maps to')
        JOIN concept c ON c.concept_id = {concept}
        WHERE {day} > death_date
            OR e.visit_occurrence_id IS NOT NULL
                AND (v.person_id, visit_start_date) IS DISTINCT FROM (e.person_id, {day})
            OR {concept} > 0 AND NOT starts_with('{table}', lower(domain_id))
            OR {concept} NOT IN (0, {HISTORY_OF}, {FAMILY_HISTORY}) AND {source} > 0 AND concept_id_1 IS NULL
    """)
    assert faults == [(0,)]


def test_real_icd_codes_switch_in_october_2015(ask):
    used = ask("""
        SELECT vocabulary_id, concept_code, condition_start_date >= '2015-10-01' FROM condition_occurrence
        JOIN concept ON concept_id = condition_source_concept_id WHERE vocabulary_id LIKE 'ICD%' GROUP BY ALL
    """)
    assert {(vocabulary, late) for vocabulary, _, late in used} == {("ICD9CM", False), ("ICD10CM", True)}
    assert {code_tree(vocabulary).standing(code) for vocabulary, code, _ in used} == {Standing.LISTED}


@pytest.mark.parametrize("pair", [("331.83", "G31.84"), ("401.9", "I10"), ("530.81", "K21.9"), ("599.0", "N39.0")])
def test_equivalent_codes_share_a_standard_concept(ask, pair):
    query = "SELECT DISTINCT condition_source_value, condition_concept_id AS id FROM condition_occurrence WHERE id > 0"
    found = [concept for code, concept in ask(query) if code in pair]
    assert len(found) == 2 and found[0] == found[1]


def test_the_only_real_concept_ids_are_those_that_the_studies_name(ask):
    sets = sets_of(rf.load_study("mci_ad")) | sets_of(rf.load_study("cad_mortality"))
    named = {each for s in sets.values() for each in (*s.concepts, *s.exact_concepts, *s.excluded_concepts)}
    query = "SELECT concept_id FROM concept WHERE concept_id < 2000000000 AND domain_id IN ('Condition', 'Drug')"
    assert {concept for (concept,) in ask(query)} - named == {CLINICAL_FINDING}
    assert ask(f"FROM unnest({sorted(named)}) t(id) WHERE id NOT IN (SELECT concept_id FROM concept)") == []


def test_a_seed_fixes_the_rows_and_a_site_changes_all_but_the_truth(tmp_path):
    def checksums(name, seed, site, persons=500):
        simulate(tmp_path / name, persons, seed, site=site)
        with rf.connect(tmp_path / name) as cdm:
            described = cdm.describe()
        assert described["is_simulated"]
        with duckdb.connect(tmp_path / name) as database:
            sums = [database.sql(f"SELECT sum(hash(t)) FROM {t} t").fetchall()[0] for t in (*SHARED, *EVENT_TABLES)]
        return sums[: len(SHARED)], sums[len(SHARED) :], described["database_id"]

    first, again, *others = (
        checksums(*each) for each in (("a", 1, 0), ("b", 1, 0), ("c", 2, 0), ("d", 1, 1), ("e", 1, 0, 400))
    )
    assert first == again
    for shared, events, database_id in others:
        assert shared == first[0] and set(events).isdisjoint(first[1]) and database_id != first[2]


def test_one_person_is_enough_and_a_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "cdm.duckdb"
    path.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        simulate(path, 1, 0)
    assert path.read_text() == "mine"
    assert simulate(path, 1, 0, overwrite=True).rows["person"] == 1


@pytest.mark.parametrize("wrong", [{"persons": 0}, {"persons": 10**9}, {"persons": 2.5}, {"seed": -1}, {"site": -1}])
def test_a_wrong_argument_is_named(tmp_path, wrong):
    with pytest.raises(InputError, match=f"{next(iter(wrong))} must be a whole number"):
        simulate(tmp_path / "cdm.duckdb", **{"persons": 5, "seed": 1} | wrong)


def test_draws_follow_the_weights_of_their_own_list():
    lists = Lists([[0, 1, 2], [3, 4]], np.array([1.0, 2, 7, 30, 10]))
    drawn = lists.draw(np.random.default_rng(0), np.tile([0, 1], 100_000))
    assert np.bincount(drawn) / 100_000 == pytest.approx([0.1, 0.2, 0.7, 0.75, 0.25], abs=0.005)
