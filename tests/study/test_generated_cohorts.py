import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.study.generated_cohorts import generated_cohorts
from ohdsi_rarefeat.study.outcomes import extract_each
from tests.support.studies import READMISSION
from tests.support.tiny_cdm import INPATIENT, TinyCdm

SEVERAL = {key: value for key, value in READMISSION.items() if key != "outcome"} | {
    "outcomes": {"gout": {"event": "gout", "risk_window_end": 30}, "died": {"event": "death", "risk_window_end": 30}}
}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    """Everyone has a stay on days -3 to 0. Person 1 comes back, 2 has gout, and 3 dies."""
    cdm = TinyCdm()
    for person in (1, 2, 3):
        cdm.person(person, died=[20] if person == 3 else ())
        cdm.event(person, -50, "ICD10CM:I10")
        cdm.visit(person, -3, 0, kind=INPATIENT)
        cdm.cohort(1, person, 0, 2000)
        cdm.cohort(2, person, -3)
    cdm.visit(1, 10, 12, kind=INPATIENT)
    cdm.cohort(1, 1, 12, 2000)
    cdm.cohort(2, 1, 10)
    cdm.cohort(7, 2, 5)
    cdm.cohort(8, 3, 0)
    with rf.connect(cdm.write(tmp_path_factory.mktemp("generated") / "cdm.duckdb")) as database:
        yield database


def test_a_readmission_study_finds_in_the_table_what_its_own_rules_would(cdm):
    study = rf.load_study(READMISSION)
    [cohorts] = generated_cohorts(study, "main.cohort", None).values()
    rows = rf.extract(cohorts.standing_in(study), cdm)["history"].rows
    assert rows.person_id.tolist() == [1, 1, 2, 3]
    assert rows.equals(rf.extract(study, cdm)["history"].rows)


def test_each_outcome_has_its_own_pair_of_ids_and_death_stays_the_death_table(cdm):
    study = rf.load_study(SEVERAL)
    found = dict(extract_each(study, cdm, generated_cohorts(study, "cohort", [1, 7, 8, 99])))
    cases = {name: each["history"].rows[["person_id", "outcome"]].to_numpy().tolist() for name, each in found.items()}
    assert cases == {"gout": [[1, 0], [1, 0], [2, 1], [3, 0]], "died": [[3, 1]]}


def test_a_cohort_that_the_design_takes_from_a_table_keeps_its_id():
    study = rf.load_study(READMISSION | {"cohort": {"entry": {"table": "results.cohort", "id": 77}}})
    assert str(generated_cohorts(study, "work.cohort", None)[""]) == "77 2"


@pytest.mark.parametrize(("table", "ids", "message"), [(None, [1, 2], "need a cohort table"), ("t", [1, 2], "Give 4")])
def test_wrong_ids_are_refused_before_the_database_is_opened(tmp_path, table, ids, message):
    with pytest.raises(InputError, match=message):
        rf.run(SEVERAL, tmp_path / "none.duckdb", tmp_path, cohort_table=table, cohort_ids=ids)
