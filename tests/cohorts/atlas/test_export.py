import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.study.atlas_export import export_cohorts
from tests.support.atlas import changed, run_as_atlas


@pytest.mark.parametrize("start", [1, 31])
def test_those_who_die_before_the_risk_window_are_left_out_as_in_the_study(simulated_cdm, tmp_path, start):
    path = changed(
        simulated_cdm,
        tmp_path / "cdm.duckdb",
        "DELETE FROM death",
        """INSERT INTO death BY NAME
        SELECT person_id, min(condition_start_date) + (person_id % 40)::INT AS death_date FROM condition_occurrence
        WHERE condition_concept_id IN (4297400, 439795) GROUP BY person_id""",
    )
    overrides = {"outcome.require_time_at_risk": False, "outcome.risk_window_start": start}
    study = rf.load_study("mci_ad", overrides | {"concept_sets.mci.codes": {}, "concept_sets.alzheimers.codes": {}})
    with rf.connect(path) as cdm:
        cohort = rf.extract(study, cdm).cohort
        target, _ = export_cohorts(study, cdm)
    assert cohort.attrition.removed.iloc[-1] > 0
    assert [person for person, _ in run_as_atlas(target.sql, path)] == cohort.members.person_id.tolist()
