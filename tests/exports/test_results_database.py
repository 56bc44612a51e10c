import zipfile
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from typer.testing import CliRunner

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.core.errors import DatabaseError, InputError
from ohdsi_rarefeat.core.tables import Column
from ohdsi_rarefeat.results.bundle import MANIFEST, SPECIFICATION, Results
from ohdsi_rarefeat.results.outcomes import joined_files
from ohdsi_rarefeat.results.schema import built_in_specification
from tests.support.uploads import RANKS, awkward_results, described, in_order, rows_in_files, two_sites_two_rounds

FORMAT_1 = Path(__file__).parents[1] / "study/format_1.zip"
NUMBERS = count()


def in_duckdb(path, sql):
    with duckdb.connect(path) as connection:
        return connection.execute(sql).fetchall()


class Database:
    """A new schema, and the way to upload to it."""

    def __init__(self, address, query, folder):
        self.address = address
        self.query = query
        self.folder = folder
        self.schema = f"results_{next(NUMBERS)}"

    def upload(self, *results, **settings):
        return rf.upload([self.zipped(each) for each in results], self.address, schema=self.schema, **settings)

    def zipped(self, results):
        path = self.folder / f"{next(NUMBERS)}.zip"
        path.write_bytes(results.as_zip())
        return path

    def rows(self, table, columns="*"):
        return in_order(self.query(f"SELECT {columns} FROM {self.schema}.{table}"))


@pytest.fixture
def file(tmp_path):
    return Database(tmp_path / "results.duckdb", partial(in_duckdb, tmp_path / "results.duckdb"), tmp_path)


@pytest.fixture(params=["duckdb", "postgres"])
def database(request, file):
    if request.param == "duckdb":
        return file
    postgres = request.getfixturevalue("postgres")
    return Database(postgres.admin_url, postgres.execute, file.folder)


def with_file(results, name, change):
    files = {each: content for each, content in results.files.items() if each != MANIFEST}
    return Results.with_manifest(files | {name: change(files[name])})


def test_two_sites_two_rounds_come_back_as_they_do_from_result_model_manager(database, oracle):
    runs = two_sites_two_rounds()
    database.upload(*runs)
    made = described(database.query, database.schema)
    assert set(made) == set(runs[0])
    for table, theirs in oracle("result_model_manager")["tables"].items():
        assert database.rows(table) == rows_in_files(runs, table)
        assert database.rows(table, ", ".join(name for name, _, _ in theirs["columns"])) == theirs["rows"]
        ours = {name: (kind.removesuffix(" precision"), is_key) for name, kind, is_key in made[table]}
        for name, kind, is_key in theirs["columns"]:
            assert ours[name] in [(kind, is_key), (kind.replace("varchar", "character varying"), is_key)]


def test_the_data_model_has_only_types_that_result_model_manager_leaves_unchanged():
    assert set(built_in_specification().data_type) == {"varchar", "int", "bigint", "double precision"}


def test_a_run_replaces_itself_whole_or_not_at_all_and_leaves_the_sites_other_round(database):
    second = awkward_results("a", 2)
    assert database.upload(awkward_results("a"), second).replaced.tolist() == [False, False]
    again = awkward_results("a", n_rows=2, plugin_table=None)
    assert database.upload(again).replaced.tolist() == [True]
    assert database.rows("relative_risk") == rows_in_files([again, second], "relative_risk")
    assert database.rows("plugin_ranks") == rows_in_files([second], "plugin_ranks")

    too_large = with_file(
        awkward_results("b"), "database_meta_data.csv", lambda text: text.replace(b",,0e12", b",9999999999,0e12")
    )
    with pytest.raises(DatabaseError, match="Nothing was uploaded"):
        database.upload(awkward_results("a"), too_large)
    assert database.rows("relative_risk") == rows_in_files([again, second], "relative_risk")


@pytest.mark.parametrize("several_first", [True, False])
def test_studies_of_one_outcome_and_of_several_share_the_tables(file, several_first):
    parts = {"hf": awkward_results("a", 1, n_rows=1), "death": awkward_results("a", 2, n_rows=1)}
    uploads = [Results.with_manifest(joined_files(parts)), awkward_results("b", n_rows=1)]
    for results in uploads if several_first else uploads[::-1]:
        file.upload(results)
    assert file.rows("plugin_ranks", "database_id, coalesce(outcome, '')") == [["a", "death"], ["a", "hf"], ["b", ""]]


def test_results_of_format_1_are_round_1_of_their_design(file):
    ending = CliRunner().invoke(app, ["upload", str(FORMAT_1), "--to", str(file.address), "--prefix", "RF_"])
    assert "added" in ending.output
    with zipfile.ZipFile(FORMAT_1) as archive:
        design = pd.read_csv(archive.open("study.csv")).design_hash[0]
    rows = file.query("SELECT design_hash, study_round, auroc FROM rf_performance ORDER BY auroc")
    assert rows == [(design, 1, 0.502), (design, 1, 0.615)]


def test_a_plugins_table_of_format_1_gains_the_keys(file):
    old = rf.load_results(FORMAT_1)
    column = b"plugin_old,database_id,text,Yes,Yes,No,\r\nplugin_old,p,float,No,No,No,\r\n"
    table = f"database_id,p\r\n{old.database_id},1e-09\r\n".encode()
    files = {name: content for name, content in old.files.items() if name != MANIFEST}
    files = Results.with_manifest(files | {SPECIFICATION: files[SPECIFICATION] + column, "plugin_old.csv": table}).files
    file.upload(Results(files | {MANIFEST: files[MANIFEST].replace(b'"format_version": 2', b'"format_version": 1')}))
    assert file.rows("plugin_old") == [[old.database_id, 1e-09, old.study.design_hash[0], 1]]


def test_text_that_a_spreadsheet_would_run_and_reserved_names_arrive_unchanged(file):
    reserved = replace(RANKS, columns=(*RANKS.columns, Column("group", "text")))
    results = awkward_results("a", n_rows=1, plugin_table=reserved)
    file.upload(with_file(results, "plugin_ranks.csv", lambda text: text.replace(b"250.00,0,", b"'=1+1,0,NA")))
    assert file.rows("plugin_ranks", 'code, "group"') == [["=1+1", "NA"]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("database_id VARCHAR PRIMARY KEY", "is not keyed by database_id, design_hash, study_round"),
        (
            "database_id TEXT NOT NULL, design_hash TEXT NOT NULL, study_round BIGINT NOT NULL, p_value DECIMAL(18, 3)",
            "p_value of comparisons has the type decimal",
        ),
    ],
)
def test_a_table_that_would_lose_values_is_refused(file, columns, message):
    file.query(f"CREATE SCHEMA {file.schema}; CREATE TABLE {file.schema}.comparisons ({columns})")
    with pytest.raises(InputError, match=message):
        file.upload(awkward_results("a"))
    assert list(described(file.query, file.schema)) == ["comparisons"]


def test_wrong_input_is_named_and_makes_no_file(file):
    results = awkward_results("a", n_rows=1)
    with pytest.raises(InputError, match="has the site, design and round of"):
        file.upload(results, results)
    with pytest.raises(InputError, match="common_codes holds another run's rows"):
        file.upload(with_file(results, "common_codes.csv", lambda text: text.replace(b"\na,", b"\nb,")))
    with pytest.raises(InputError, match="cannot be a prefix"):
        file.upload(results, prefix="x; --")
    with pytest.raises(InputError, match="Shorten the prefix"):
        file.upload(results, prefix="x" * 50)
    (file.folder / "sites.csv").touch()
    with pytest.raises(InputError, match="holds pooled results"):
        rf.upload(file.folder, file.address)
    assert not file.address.exists()


def test_a_file_that_is_no_database_stays_as_it_is(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(DatabaseError, match="must be a DuckDB file"):
        rf.upload(FORMAT_1, tmp_path / "notes.csv")
    assert (tmp_path / "notes.csv").read_text() == "a,b\n1,2\n"


def test_no_message_holds_the_password(postgres):
    wrong = postgres.url.replace(postgres.password, f"{postgres.password}x")
    for url, message in [(postgres.url, "must be allowed to create"), (wrong, "Cannot connect")]:
        with pytest.raises(DatabaseError, match=message) as caught:
            rf.upload(FORMAT_1, url)
        assert postgres.password not in str(caught.value)
