import csv
import io
from datetime import date
from pathlib import PurePosixPath
from zipfile import ZipFile

import duckdb
import pyarrow as pa
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.loading import load
from ohdsi_rarefeat.core.errors import InputError

ONE, TWO = "person_id\n1\n", "person_id\n2\n"
TABLES = "SELECT table_name FROM information_schema.tables ORDER BY 1"


def zipped(files):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "name", ["Person.csv", "PERSON.TSV", "person.txt", "cdm.person.csv", "omop_person.csv", "a [1]/it's é/person.csv"]
)
def test_a_table_is_known_by_its_file_name(loaded, name):
    assert loaded({name: ONE}, "FROM person") == [(1,)]


@pytest.mark.parametrize(
    "names",
    [
        ("person_1.csv", "person_2.csv"),
        ("person.csv", "person.part-002.csv"),
        ("person/part-00000-ab12.csv", "person/part-00001-ab12.csv"),
        ("PERSON.csv/000000000000.csv", "PERSON.csv/000000000001.csv"),
    ],
)
def test_the_parts_of_a_table_are_joined(folder_of, tmp_path, names):
    summary = load(folder_of(dict(zip(names, (ONE, TWO), strict=True))), tmp_path / "cdm.duckdb")
    assert summary.to_dict("records") == [{"table": "person", "rows": 2, "files": 2}]


def test_parts_are_matched_by_column_name(loaded, refusal):
    first = {"person_1.csv": "person_id,year_of_birth\n1,1950\n"}
    second = pa.table({"YEAR_OF_BIRTH": [1960], "month_of_birth": [3], "PERSON_ID": [2]})
    assert loaded(first | {"person_2.parquet": second}, "FROM person") == [(1, 1950, None), (2, 1960, 3)]
    assert "differ in the column year_of_birth" in refusal(first | {"person_2.csv": TWO})


def test_a_partition_folder_gives_its_column(loaded):
    files = {
        "person/year_of_birth=1950/part-0.snappy.parquet": pa.table({"person_id": [1]}),
        "person/year_of_birth=__HIVE_DEFAULT_PARTITION__/part-0.snappy.parquet": pa.table({"person_id": [2]}),
        "person/_SUCCESS": "",
    }
    assert loaded(files, "FROM person") == [(1, 1950), (2, None)]


@pytest.mark.parametrize(
    "names",
    [("Person.csv", "PERSON.csv"), ("person.csv", "person.tsv"), ("site_a/person_1.csv", "site_b/person_2.csv")],
)
def test_two_copies_of_a_table_are_refused(refusal, folder_of, names):
    message = refusal(folder_of({"cdm.zip": zipped(dict.fromkeys(names, ONE))}))
    assert all(name in message for name in names) and "both hold the table person" in message


def test_other_tables_load_under_their_own_names(loaded):
    files = {
        "vocabulary/CONCEPT.csv": "concept_id\tconcept_code\n1\ta\n",
        "vocabulary/CONCEPT_CPT4.csv": "concept_id\tconcept_code\n2\tb\n",
        "vocabulary/readme.txt": "Run cpt.sh",
        "2b_concept.csv": "concept_id\n3\n",
        "My Cohorts.csv": "cohort_definition_id,subject_id,cohort_start_date,note\n1,-7,2010-01-02,007\n",
        "._person.csv": b"\x00\x05",
    }
    assert loaded(files, TABLES) == [("2b_concept",), ("concept",), ("concept_cpt4",), ("my_cohorts",)]
    assert loaded(files, "FROM my_cohorts") == [(1, -7, date(2010, 1, 2), "007")]


def test_names_from_files_stay_names(loaded):
    assert loaded({"select.csv": 'order,"a""); DROP TABLE x"\n1,2\n'}, 'SELECT a_drop_table_x FROM "select"') == [
        ("2",)
    ]


def test_a_zip_is_read_wherever_its_members_claim_to_lie(loaded, folder_of, tmp_path):
    folder = folder_of({"cdm.zip": zipped({"../../person.csv": ONE, "a\\death.csv": TWO, "__MACOSX/note.csv": "?"})})
    assert loaded(folder / "cdm.zip", TABLES) == [("death",), ("person",)]
    assert not list(tmp_path.rglob("*.csv"))


def test_a_duckdb_file_is_copied_with_its_bare_headers_emptied(loaded, tmp_path):
    with duckdb.connect(tmp_path / "old.duckdb") as database:
        database.execute("CREATE SCHEMA cdm; CREATE VIEW cdm.PERSON AS SELECT 7.0::DOUBLE AS PERSON_ID")
        database.execute("CREATE TABLE cdm.death AS SELECT 'PERSON_ID' AS column0, 'DEATH_DATE' AS column1")
    query = "SELECT person_id, typeof(person_id), (SELECT count(death_date) FROM death) FROM person"
    assert loaded(tmp_path / "old.duckdb", query) == [(7, "BIGINT", 0)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"LICENSE": "MIT"}, "Found no CSV"),
        ({"person.csv": ONE, "death.xlsx": "PK"}, "death.xlsx is in a format that cannot be loaded"),
        ({"person.parquet": ONE}, "not a Parquet file"),
        ({"person.parquet": pa.table({"person_id": pa.array([b"\xe9"]).view(pa.string())})}, "not UTF-8"),
        ({"note.parquet": pa.table({"note_text": pa.array([b"\xe9"]).view(pa.string())})}, "not UTF-8"),
        ({"Drug Era.csv": ONE, "Drug Era 2.csv": TWO}, "Drug Era 2.csv may be a copy or a part of the table drug_era"),
        ({"death (1).csv": ONE}, "may be a copy or a part of the table death"),
        ({"cdm.duckdb": ONE}, "must be a DuckDB file"),
        ({"cdm.zip": zipped({"person.csv": ONE})[:-30]}, "damaged"),
        ({"cdm.zip": zipped({"person.csv": ONE}).replace(b"id\n1", b"id\n7")}, "damaged"),
        ({"cdm.zip": zipped({"inner.zip": zipped({"person.csv": ONE})})}, "holds another zip"),
        ({"person/part-0.csv": ONE, "person/_delta_log/0.json": "{}"}, "Delta table"),
    ],
)
def test_a_source_that_cannot_be_loaded_is_refused_with_the_cause(refusal, files, cause):
    assert cause in refusal(files)


def test_a_missing_source_is_named(refusal, tmp_path):
    assert "There is no folder or file" in refusal(tmp_path / "nowhere")


def test_a_database_is_replaced_only_when_asked_and_only_by_a_whole_one(folder_of):
    folder = folder_of({"person.csv": ONE})
    path = folder / "cdm.duckdb"
    load(folder, path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        load(folder, path)
    for source, destination in ((path, path), (folder, folder / "person.csv"), (folder, folder)):
        with pytest.raises(InputError):
            load(source, destination, overwrite=True)
    with pytest.raises(InputError, match="data row 2"):
        load(folder_of({"death.csv": ONE, "person.csv": ONE + "x\n"}), path, overwrite=True)
    assert path.read_bytes() == before
    (folder / "person.csv").write_text(ONE + "2\n")
    assert load(folder, path, overwrite=True).rows.tolist() == [2]
    assert sorted(file.name for file in folder.iterdir()) == ["cdm.duckdb", "person.csv"]


@pytest.mark.parametrize(
    ("name", "persons"),
    [("gibleed", 2694), ("mimic_iv_demo", 100), ("synpuf50", 50), ("synthea27nj", 28), ("synthea27nj_parquet", 28)],
)
def test_public_data_sets_open_as_they_come(third_party_data, tmp_path, name, persons):
    source = third_party_data / "omop" / f"{name}.zip"
    rows = load(source, tmp_path / "cdm.duckdb").set_index("table").rows
    with rf.connect(tmp_path / "cdm.duckdb") as cdm:
        assert cdm.count("person") == persons
    with ZipFile(source) as archive:
        for member in archive.namelist():
            if member.endswith(".csv") and "._" not in member:
                records = sum(1 for _ in csv.reader(io.TextIOWrapper(archive.open(member), "utf-8", newline="")))
                assert rows[PurePosixPath(member).stem.lower()] == records - 1
