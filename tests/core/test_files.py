import os
import stat

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatError
from ohdsi_rarefeat.core.files import replacing, write_text


@pytest.mark.parametrize(("umask", "mode"), [(0o077, 0o600), (0o002, 0o664)])
def test_a_written_file_obeys_the_umask(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        write_text(tmp_path / "a.csv", "a")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "a.csv").stat().st_mode) == mode


def test_a_failed_write_leaves_the_earlier_file_alone(tmp_path):
    write_text(tmp_path / "a.csv", "old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "a.csv") as file:
        file.write(b"new" * (1 // 0))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "old"}


@pytest.mark.parametrize("opens", [rf.load_study, rf.connect, rf.load_results, rf.load_model])
def test_the_home_of_an_unknown_user_is_a_missing_file(opens):
    with pytest.raises(RarefeatError, match="nobody_here"):
        opens("~nobody_here/file")
