"""Other people's CDMs, as they are published."""

from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.loading import load
from ohdsi_rarefeat.core.errors import EmptyCohortError
from ohdsi_rarefeat.study.check import check

STUDIES = Path(__file__).parents[1] / "studies"
NO_MCI = 'step 1, "A first record of mild cognitive impairment"'
# The step at which mci_ad ends, and something else that the check must have noticed.
DATA_SETS = {
    "synpuf50": (NO_MCI, "7: Persons without an observation period"),
    "gibleed": (NO_MCI, "2 concepts, about 135 rows"),
    "mimic_iv_demo": ('step 2, "Index date from 2006-01-01 to 2016-12-31"', "concept is missing or empty"),
    "synthea27nj": (NO_MCI, "concept_ancestor is missing or empty"),
    "synthea27nj_parquet": (NO_MCI, "concept_ancestor is missing or empty"),
}


@pytest.fixture(scope="module")
def loaded(third_party_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("public")

    @cache
    def path_of(name):
        load(third_party_data / "omop" / f"{name}.zip", folder / f"{name}.duckdb")
        return folder / f"{name}.duckdb"

    return path_of


@pytest.mark.parametrize("name", DATA_SETS)
def test_each_passes_through_the_check(loaded, name):
    with rf.connect(loaded(name)) as cdm:
        memory, heart = (check(study, cdm) for study in ("mci_ad", "cad_mortality"))
    assert "Data faults" in set(memory.table.item) & set(heart.table.item)
    assert not memory.can_run
    assert all(text in repr(memory) for text in DATA_SETS[name])


@pytest.mark.parametrize("name", ["gibleed", "mimic_iv_demo"])
def test_unchanged_mci_ad_names_the_step_that_emptied_the_cohort(loaded, name, tmp_path):
    with pytest.raises(EmptyCohortError, match=DATA_SETS[name][0]):
        rf.run("mci_ad", loaded(name), out=tmp_path)


@pytest.mark.parametrize("name", ["gibleed", "mimic_iv_demo", "synpuf50"])
def test_an_adapted_study_runs_to_a_report(loaded, name, tmp_path):
    study = STUDIES / f"{name}.yaml"
    with rf.connect(loaded(name)) as cdm:
        assert check(study, cdm).can_run
        rf.run(study, cdm, out=tmp_path, n_jobs=1)
    assert name in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "results" / "selected_groups.csv")) > 0
    assert len(pd.read_csv(tmp_path / "results" / "performance.csv")) > 0
