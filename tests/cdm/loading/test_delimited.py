import gzip
from datetime import date

import pyarrow as pa
import pytest

from ohdsi_rarefeat.core.errors import RarefeatWarning

CLEAN = "person_id,death_date,cause_source_value\n1,2010-01-02,038.9\n2,2011-11-25,café\n"
ROWS = [(1, date(2010, 1, 2), "038.9"), (2, date(2011, 11, 25), "café")]
SAVED = {
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("\n2", "\n\n  \n,,\n2") + ",,\n\n",
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "titles": CLEAN.replace("person_id,death_date", "Person ID,DEATH_DATE"),
    "all quoted": "".join('"' + line.replace(",", '"\t"') + '"\n' for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_users_save_it_gives_the_clean_rows(loaded, text):
    assert loaded({"death.csv": text}, "SELECT person_id, death_date, cause_source_value FROM death") == ROWS


def test_gzip_is_read_to_its_end_or_refused(loaded, refusal):
    assert loaded({"DEATH.CSV.GZ": gzip.compress(CLEAN.encode())}, "FROM death") == ROWS
    packed = gzip.compress(("person_id\n" + "".join(f"{n}\n" for n in range(50_000))).encode())
    assert "Cannot read" in refusal({"person.csv.gz": packed[: len(packed) // 2]})


def test_a_stray_quote_in_an_athena_file_swallows_nothing(loaded):
    names = ['"edoxaban', "plain", '5" needle', '"quoted"']
    text = "concept_id\tconcept_name\tvalid_end_date\n" + "".join(f"1\t{name}\t20991231\n" for name in names)
    assert loaded({"CONCEPT.csv": text}, "FROM concept") == [(1, name, date(2099, 12, 31)) for name in names]


@pytest.mark.parametrize(
    "text",
    [
        'concept_id,concept_name,concept_code\n1,"edoxaban,a\n2,plain,b\n3,5" needle,c\n',
        'concept_id,concept_name,concept_code\n1,edoxaban,"a\n2,plain,b\n',
        'concept_id,concept_name,concept_code\n1,"edoxaban,a\n2,plain,b\n',
    ],
)
def test_a_stray_quote_in_a_csv_file_is_refused(refusal, text):
    message = refusal({"concept.csv": text})
    assert "data row 1:" in message and "quote" in message and "edoxaban" not in message


def test_quoted_values_keep_their_separators_and_line_breaks(loaded):
    text = 'note_id,note_title,note_text\n1,"a, ""b""\nc","one, two, three\nfour, five"\n'
    assert loaded({"note.csv": text}, "FROM note") == [(1, 'a, "b"\nc', "one, two, three\nfour, five")]


def test_decimal_commas_go_with_semicolons(loaded, refusal):
    assert loaded({"measurement.csv": "person_id;value_as_number\n1;12,5\n"}, "FROM measurement") == [(1, 12.5)]
    assert "thousands or decimals" in refusal({"measurement.csv": "person_id;value_as_number\n1;1.200\n"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "3,2012-01-01\n", "data row 3: found 2 values under 3 column names"),
        (CLEAN + "3,2012-01-01,a,b\n", "data row 3: found 4 values"),
        (CLEAN + "Total,,\n", "data row 3: person_id"),
        ("Export of deaths\n\n" + CLEAN, "does not start with the column names of death"),
        (CLEAN.partition("\n")[2], "does not start with the column names of death"),
        ("person_id,PERSON_ID\n1,2\n", "Columns 1 and 2"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode() + b"1,2010-01-02,a\n" * 5000 + b"2,2011-11-25,caf\xe9\n", "not UTF-8"),
        (CLEAN + "3,2012-01-01," + "x" * 9_000_000 + "\n", "a row over 4 MB"),
        ("person_id" + "," * 3000, "over 2,000 columns"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_refused_with_the_cause(refusal, content, cause):
    assert cause in refusal({"death.csv": content})


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_header_alone_is_an_empty_table(loaded, end):
    assert loaded({"death.csv": "person_id,death_date" + end}, "SELECT count(death_date) FROM death") == [(0,)]


@pytest.mark.parametrize(("name", "content"), [("death.csv", ""), ("death.parquet", pa.table({}))])
def test_a_file_with_nothing_in_it_is_loud(loaded, name, content):
    with pytest.warns(RarefeatWarning, match=f"{name} is empty"):
        assert loaded({name: content}, "SELECT count(death_date) FROM death") == [(0,)]
