"""What a load leaves on the disk, also when it is cut short."""

import os
import signal
import stat
import subprocess
import sys
import time

import duckdb

from ohdsi_rarefeat.cdm.loading import load
from ohdsi_rarefeat.cdm.loading.destination import new_database

PERSONS = {"person.csv": "person_id\n1\n"}
UNFINISHED = """
import sys
from pathlib import Path
from ohdsi_rarefeat.cdm.loading.destination import new_database

with new_database(Path(sys.argv[1]), overwrite=False, private=True) as (database, _):
    database.execute("CREATE TABLE person AS SELECT 1 AS person_id")
    print("writing", flush=True)
    sys.stdin.read()
"""


def test_the_file_is_private_and_older_releases_of_duckdb_open_it(folder_of, tmp_path):
    path = tmp_path / "cdm.duckdb"
    load(folder_of(PERSONS), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with duckdb.connect(path, read_only=True) as database:
        [(tags,)] = database.sql("SELECT tags FROM duckdb_databases() WHERE database_name = 'cdm'").fetchall()
    assert tags["storage_version"] == "v1.2.0+"


def test_a_killed_job_leaves_nothing(tmp_path):
    command = [sys.executable, "-c", UNFINISHED, tmp_path / "cdm.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as job:
        assert job.stdout.readline() == b"writing\n"
        [folder] = tmp_path.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        os.killpg(job.pid, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())


def test_the_next_load_removes_an_abandoned_draft_and_nothing_else(folder_of, tmp_path):
    out = folder_of({".rarefeat-notes/mine.txt": "keep"})
    with new_database(out / "slow.duckdb", overwrite=False, private=True) as (_, in_use):
        abandoned = out / ".rarefeat-k3x9a0bc"
        abandoned.mkdir()
        (abandoned / "draft.duckdb").write_text("rows")
        load(folder_of(PERSONS), out / "quick.duckdb")
        assert (in_use / "draft.duckdb").exists()
    assert sorted(path.name for path in out.iterdir()) == [".rarefeat-notes", "quick.duckdb", "slow.duckdb"]
