import multiprocessing
import random
import resource
import shutil
import signal
import time

import duckdb
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core import checkpoints
from ohdsi_rarefeat.core.errors import InputError, RarefeatError
from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.fitting import fingerprints
from ohdsi_rarefeat.study.folder import RunFolder
from tests.support.studies import quick_study, without_timings

STUDY = quick_study(selections__tgl__n_replicates=30)


@pytest.fixture(scope="module")
def unbroken(simulated_cdm, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return rf.run(STUDY, simulated_cdm, out, n_jobs=1), out


def kept(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "private" / "checkpoints").iterdir()}


def test_a_run_killed_at_ten_random_moments_resumes_to_the_same_results(unbroken, simulated_cdm, tmp_path):
    def started(out):
        process = multiprocessing.get_context("fork").Process(
            target=rf.run, args=(STUDY, simulated_cdm, out), kwargs={"n_jobs": 1}
        )
        process.start()
        return process

    start = time.perf_counter()
    started(tmp_path / "timed").join()
    duration, rng, n_killed, n_resumed = time.perf_counter() - start, random.Random(0), 0, 0
    while n_killed < 10:
        out = tmp_path / str(rng.random())
        process = started(out)
        process.join(rng.uniform(0, duration))
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        n_killed += process.exitcode != 0
        n_resumed += any(out.rglob("*.npz"))
        assert without_timings(rf.run(STUDY, simulated_cdm, out, n_jobs=1)) == without_timings(unbroken[0])
        assert not list(out.rglob("*.part"))
    assert n_resumed


def test_only_the_tasks_after_an_interruption_are_done_again(tmp_path):
    def square(done, n):
        if n == 57 and done == list(range(57)):
            raise KeyboardInterrupt
        done.append(n)
        return {"square": n * n}

    with checkpoints.kept_in(tmp_path), pytest.raises(KeyboardInterrupt):
        run_tasks(square, [], range(100), n_jobs=1, label="", resumable=True)
    (tmp_path / "0" / "3.npz").write_bytes(b"PK\x03\x04 cut short")
    with checkpoints.kept_in(tmp_path):
        results = run_tasks(square, done := [], range(100), n_jobs=1, label="", resumable=True)
    assert done == [3, *range(57, 100)]
    assert [int(each["square"]) for each in results] == [n * n for n in range(100)]


def test_changing_one_analysis_reruns_only_that_one(unbroken, simulated_cdm, tmp_path):
    out = shutil.copytree(unbroken[1], tmp_path / "out")
    before = kept(out)
    assert rf.run(STUDY, simulated_cdm, out).files == unbroken[0].files
    assert kept(out) == before
    rf.run(rf.load_study(STUDY, {"selections.common.n_features": 5}), simulated_cdm, out)
    assert (len(before), len(kept(out).items() - before.items())) == (5, 2)  # the selection and its model


def test_a_refreshed_cdm_reruns_everything(unbroken, simulated_cdm, tmp_path):
    out, cdm = shutil.copytree(unbroken[1], tmp_path / "out"), shutil.copy(simulated_cdm, tmp_path)
    with duckdb.connect(cdm) as database:
        database.execute(
            "INSERT INTO death (person_id, death_date) SELECT person_id, DATE '2009-01-01' FROM person LIMIT 30"
        )
    rf.run(STUDY, cdm, out)
    assert not kept(out).keys() & kept(unbroken[1]).keys()


def test_editing_a_plugins_source_changes_its_fingerprint(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_plugin.py").write_text("K = 1")
    __import__("edited_plugin")
    first, again = (fingerprints.Software().of_module("edited_plugin") for _ in range(2))
    (tmp_path / "edited_plugin.py").write_text("K = 2")
    assert first == again != fingerprints.Software().of_module("edited_plugin")
    assert fingerprints.Software().of_module("__main__") != fingerprints.Software().of_module("__main__")


def test_two_runs_cannot_share_a_folder(simulated_cdm, tmp_path):
    with RunFolder.opened(tmp_path, "mci_ad"), pytest.raises(InputError, match="Another run is writing"):
        rf.run(STUDY, simulated_cdm, tmp_path)


@pytest.mark.parametrize("room", [300, 20_000])
def test_a_full_disk_is_named_and_leaves_earlier_results_whole(unbroken, simulated_cdm, tmp_path, room):
    """A limit on the size of files makes real writes fail, as a full disk does."""
    out = shutil.copytree(unbroken[1], tmp_path / "out")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(RarefeatError, match=r"Cannot write to .* free some space"):
            rf.run(rf.load_study(STUDY, {"selections.common.n_features": 5}), simulated_cdm, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert rf.load_results(out).files == unbroken[0].files
    assert "failed" in (out / "private" / "status.json").read_text()


def test_the_database_spills_into_the_private_folder_only(simulated_cdm, tmp_path):
    with rf.connect(simulated_cdm) as cdm:
        rf.run(quick_study(selections={}, analyses=[]), cdm, tmp_path)
        folder = cdm.engine.connection.sql("SELECT current_setting('temp_directory')").fetchall()[0][0]
    assert folder == str(tmp_path / "private" / "spill")
    assert "patient-level" in (tmp_path / "private" / "README.txt").read_text()
