"""A kill at any moment of publishing must not leave files of two runs side by side."""

import os
from itertools import count
from pathlib import Path

from ohdsi_rarefeat.results.bundle import MANIFEST
from ohdsi_rarefeat.study.folder import RunFolder


def publish(out, text, site="a"):
    results = {"splits.csv": text, MANIFEST: b'{"files": {"splits.csv": ""}, "run": "%s"}' % text}
    beside = dict.fromkeys(["report.html", f"results_{site}.zip", f"results_{site}_contents.txt"], text)
    with RunFolder.opened(out, "study") as folder:
        folder.publish(results, beside)


def shareable(out):
    paths = (path for path in out.rglob("*") if path.is_file() and "private" not in path.relative_to(out).parts)
    return {path.name: "lax" if b"lax" in path.read_bytes() else "strict" for path in paths}


def publish_until_killed(out, n_steps):
    """Ends a child process without any clean-up, just before its n-th renaming or deletion."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] != 0
    steps = count()

    def deadly(original):
        return lambda *arguments, **options: os._exit(9) if next(steps) == n_steps else original(*arguments, **options)

    try:
        Path.replace = deadly(Path.replace)
        Path.unlink = deadly(Path.unlink)
        publish(out, b"strict")
    finally:
        os._exit(0)


def test_a_kill_leaves_one_runs_files_and_the_next_run_finishes_the_job(tmp_path):
    left = []
    for n_steps in count():
        out = tmp_path / str(n_steps)
        publish(out, b"lax")
        if not publish_until_killed(out, n_steps):
            break
        left.append(set(shareable(out).values()))
        with RunFolder.opened(out, "study"):
            assert len(shareable(out)) == 5
            assert len(set(shareable(out).values())) == 1
    assert {"lax", "strict"} not in left
    assert {"lax"} in left
    assert {"strict"} in left


def test_the_zip_of_another_id_moves_to_the_private_folder_and_a_users_zip_stays(tmp_path):
    publish(tmp_path, b"lax", site="old")
    (tmp_path / "results_mine.zip").write_bytes(b"mine")
    publish(tmp_path, b"strict")
    assert sorted(path.name for path in tmp_path.glob("*.zip")) == ["results_a.zip", "results_mine.zip"]
    assert (tmp_path / "private/earlier_zips/results_old.zip").read_bytes() == b"lax"
