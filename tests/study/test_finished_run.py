"""A run that would only repeat the last one reads nothing, and any change makes it read the database again."""

import os
import shutil
import subprocess
import sys

import duckdb
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.study.finished_run import FinishedRun, SiteChoices, has_finished_run
from rarefeat_methods.selectors.prevalence import Prevalence
from tests.support.studies import quick_study

STUDY = quick_study(selections={}, analyses=[{"model": "logistic"}])
LONG_AGO = (1e9, 1e9)


def change(path, statement):
    """The file keeps its time of modification, as with a program that restores it."""
    with duckdb.connect(path) as database:
        database.execute(statement)
    os.utime(path, LONG_AGO)


def last_run(path, out=None, study=STUDY, **choices):
    with rf.connect(path) as cdm:
        return FinishedRun.of(out, rf.load_study(study), cdm, SiteChoices(**choices))


def inputs(path):
    return last_run(path).inputs


@pytest.fixture
def cdm(simulated_cdm, tmp_path):
    path = shutil.copy(simulated_cdm, tmp_path / "cdm.duckdb")
    os.utime(path, LONG_AGO)
    return path


def test_results_stand_until_a_setting_or_a_written_file_changes(cdm, tmp_path):
    out = tmp_path / "out"
    first = rf.run(STUDY, cdm, out, n_jobs=1)
    log = (out / "private" / "run.log").read_text()
    assert rf.run(STUDY, cdm, out).files == first.files
    assert (out / "private" / "run.log").read_text() == log
    assert last_run(cdm, out, min_cell_count=11).results() is None
    assert last_run(cdm, out, database_id="other").results() is None
    assert last_run(cdm, out, rf.load_study(STUDY, {"seed": 1})).results() is None
    assert last_run(cdm, out).results() is not None
    (out / "report.html").unlink()
    assert last_run(cdm, out).results() is None


def test_the_command_looks_for_finished_results_without_loading_scikit_learn():
    imports = "import sys, ohdsi_rarefeat.study.finished_run, ohdsi_rarefeat.core.numbers"
    assert subprocess.run([sys.executable, "-c", f"{imports}; sys.exit('sklearn' in sys.modules)"]).returncode == 0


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
    monkeypatch.setattr(Prevalence, "select", lambda *_: 1 / 0)
    study = quick_study(selections={"common": {"selector": "prevalence"}}, analyses=[])
    with pytest.warns(RarefeatWarning, match="ZeroDivisionError"):
        rf.run(study, cdm, tmp_path / "out", n_jobs=1)
    assert inputs(cdm) is not None
    assert not has_finished_run(tmp_path / "out")
