"""A run that would only repeat the last one reads nothing, and any change makes it read the database again."""

import os
import shutil

import duckdb
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.plugin import Selector
from ohdsi_rarefeat.plugin.registry import Entry, installed
from ohdsi_rarefeat.study import runner
from ohdsi_rarefeat.study.finished_run import digest_of_inputs
from tests.support.studies import quick_study

STUDY = quick_study(selections={}, analyses=[{"model": "logistic"}])
LONG_AGO = (1e9, 1e9)


class ReadsAgainError(Exception):
    pass


class Failing(Selector):
    def select(self, data):
        raise ZeroDivisionError


def change(path, statement):
    """The file keeps its time of modification, as with a program that restores it."""
    with duckdb.connect(path) as database:
        database.execute(statement)
    os.utime(path, LONG_AGO)


def forbid_reading(monkeypatch):
    def stop(*_, **__):
        raise ReadsAgainError

    monkeypatch.setattr(runner, "extraction_of", stop)


def inputs(path, study=STUDY):
    study = rf.load_study(study)
    with rf.connect(path) as cdm:
        return digest_of_inputs(study, plan(study), cdm, None)


@pytest.fixture
def cdm(simulated_cdm, tmp_path):
    path = shutil.copy(simulated_cdm, tmp_path / "cdm.duckdb")
    os.utime(path, LONG_AGO)
    return path


def test_results_stand_until_a_setting_or_a_written_file_changes(cdm, tmp_path, monkeypatch):
    out = tmp_path / "out"
    first = rf.run(STUDY, cdm, out, n_jobs=1)
    forbid_reading(monkeypatch)
    for settings in ({"min_cell_count": 11}, {"database_id": "other"}):
        with pytest.raises(ReadsAgainError):
            rf.run(STUDY, cdm, out, **settings)
    with pytest.raises(ReadsAgainError):
        rf.run(rf.load_study(STUDY, {"seed": 1}), cdm, out)
    assert rf.run(STUDY, cdm, out).files == first.files
    (out / "report.html").unlink()
    with pytest.raises(ReadsAgainError):
        rf.run(STUDY, cdm, out)


def test_any_write_to_the_database_is_noticed(cdm):
    before = inputs(cdm)
    assert before is not None
    assert inputs(cdm) == before
    change(cdm, "UPDATE person SET year_of_birth = year_of_birth + 1 WHERE person_id % 100 = 1")
    assert inputs(cdm) not in (before, None)


def test_a_file_that_was_just_written_or_has_a_view_is_always_read(cdm):
    os.utime(cdm)
    assert inputs(cdm) is None
    change(cdm, "CREATE VIEW elsewhere AS SELECT 1")
    assert inputs(cdm) is None


def test_a_file_that_was_replaced_while_it_was_open_is_always_read(cdm, tmp_path):
    with rf.connect(cdm) as database:
        shutil.copy2(cdm, tmp_path / "new.duckdb").replace(cdm)
        assert database.engine.data_state() is None


def test_a_failed_fit_is_tried_again(cdm, tmp_path, monkeypatch):
    monkeypatch.setitem(installed().entries, ("selector", "failing"), Entry("selector", "failing", Failing, "mine 1.0"))
    study = quick_study(selections={"failing": {"selector": "failing"}}, analyses=[])
    assert inputs(cdm, study) is not None
    with pytest.warns(RarefeatWarning, match="ZeroDivisionError"):
        rf.run(study, cdm, tmp_path / "out", n_jobs=1)
    forbid_reading(monkeypatch)
    with pytest.raises(ReadsAgainError):
        rf.run(study, cdm, tmp_path / "out")
