import csv
import io
import re
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.results import bundle
from ohdsi_rarefeat.results.csv_files import from_csv, to_csv
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import built_in_tables


@given(st.lists(st.text("=+-@'\t\r\n \",aé1", max_size=5), min_size=1, max_size=5))
def test_text_stays_text_in_a_spreadsheet_and_reads_back_unchanged(names):
    content = to_csv(pd.DataFrame({"name": pd.array(names, "str"), "n": 2**53 + 1}))
    cells = [row[0] for row in csv.reader(io.StringIO(content.decode(), newline=""))]
    formulas = [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    assert all(re.fullmatch("-1+", cell) for cell in formulas)  # a negative number computes nothing
    back = from_csv(content, {"name": "varchar", "n": "bigint"})
    assert back.name.tolist() == names
    assert back.n.tolist() == [2**53 + 1] * len(names)


def test_infinity_is_written_as_a_number_and_read_back():
    frame = pd.DataFrame({"name": "a", "limit": [float("inf"), -float("inf"), 1e299, None]})
    content = to_csv(frame)
    assert content.split()[1:] == [b"a,1e+300", b"a,-1e+300", b"a,1e+299", b"a,"]
    assert from_csv(content, {"name": "varchar", "limit": "double precision"}).limit.equals(frame.limit)


@pytest.fixture
def zipped(tmp_path):
    study = pd.DataFrame([{"study_name": "NA", "seed": 7, "design_hash": "abc", "study_round": 1}])
    frames = {built_in_tables()["study"]: study}
    path = tmp_path / "results.zip"
    path.write_bytes(bundle.Results.released(frames, {}, "007", Gate(5)).as_zip())
    return path


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, change(name, content))
    return path


def test_a_zip_reads_back_with_every_table(zipped):
    results = rf.load_results(zipped)
    assert list(results) == list(built_in_tables())
    assert (results.database_id, results.study.study_name[0], results["study"].seed[0]) == ("007", "NA", 7)
    with pytest.raises(KeyError, match="Did you mean 'performance'"):
        results["performanse"]


def test_damage_is_named(zipped):
    with pytest.raises(InputError, match=r"study\.csv was changed"):
        rf.load_results(
            rewritten(zipped, lambda name, content: content.replace(b"NA", b"XX") if name == "study.csv" else content)
        )
    zipped.write_bytes(zipped.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"results\.zip is damaged"):
        rf.load_results(zipped)


def test_a_newer_format_is_refused(zipped):
    with pytest.raises(InputError, match="Upgrade"):
        rf.load_results(
            rewritten(zipped, lambda _, content: content.replace(b'"format_version": 2', b'"format_version": 3'))
        )


def test_a_zip_that_unpacks_to_too_much_is_refused_unread(zipped, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over"):
        rf.load_results(zipped)
