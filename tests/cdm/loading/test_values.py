import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat.cdm.loading.values import Converter
from ohdsi_rarefeat.core.errors import InputError

ID, DATE, NUMBER, TIME = pa.int64(), pa.date32(), pa.float64(), pa.timestamp("us")


def convert(values, wanted):
    return Converter("file").typed(pa.table({"x": values}), {"x": wanted})["x"].to_pylist()


@pytest.mark.parametrize("name", ["person.csv", "person.parquet"])
def test_64_bit_ids_stay_exact_beside_a_null(loaded, name):
    ids = [2**53, 2**53 + 1, -5, None, 2**63 - 1]
    text = "person_id,year_of_birth\n" + "".join(f"{'' if each is None else each},1950\n" for each in ids)
    content = text if name.endswith("csv") else pa.table({"person_id": ids})
    assert loaded({name: content}, "SELECT person_id FROM person") == [(each,) for each in ids]


def test_codes_stay_text(loaded):
    codes = ["038.9", "250.00", "00002751001", "1E5", "NA", "None", "NULL", "true"]
    text = "concept_id,concept_code\n" + "".join(f"1,{code}\n" for code in codes)
    assert loaded({"concept.csv": text}, "SELECT concept_code FROM concept") == [(code,) for code in codes]


def test_far_future_dates_survive_text_and_the_timestamps_of_spark(loaded, tmp_path):
    moment = datetime(2600, 1, 2, 23, 30)
    rows = pa.table({"death_date": [moment], "death_datetime": [moment]})
    pq.write_table(rows, tmp_path / "death.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for source in (tmp_path / "death.parquet", {"death.csv": f"death_date,death_datetime\n{moment},{moment}\n"}):
        assert loaded(source, "FROM death") == [(moment.date(), moment)]


@pytest.mark.parametrize(
    ("values", "wanted", "expected"),
    [
        (["12.0", "1e+05", "NA", "NULL", str(2**53 + 1)], ID, [12, 100_000, None, None, 2**53 + 1]),
        ([12.0, float("nan"), None], ID, [12, None, None]),
        ([Decimal(2**53 + 1)], ID, [2**53 + 1]),
        (pa.array(["7", "7"]).dictionary_encode(), ID, [7, 7]),
        (["1.5", "n/a", "2e3"], NUMBER, [1.5, None, 2000]),
        (["20240131", "2024/01/31", "31.01.2024", "2024-01-31T23:59:59-05:00"], DATE, [date(2024, 1, 31)] * 4),
        (pa.array(["2024/01/31"], pa.string_view()), DATE, [date(2024, 1, 31)]),
        ([20240131], DATE, [date(2024, 1, 31)]),
        ([datetime(1950, 1, 31, 23)], DATE, [date(1950, 1, 31)]),
        (pa.array([datetime(2024, 2, 1, 3, tzinfo=UTC)], pa.timestamp("us", "-05:00")), DATE, [date(2024, 1, 31)]),
        (["2024-01-31 10:00:00.0000000", "2024-01-31 10:00:00 UTC"], TIME, [datetime(2024, 1, 31, 10)] * 2),
        (["1941-11-3", "1941/11/3", "3.11.1941", "3. 11. 1941", "19411103T00:00"], DATE, [date(1941, 11, 3)] * 5),
        (["03NOV1941", "3-Nov-1941", "3 November 1941", "Nov 3, 1941"], DATE, [date(1941, 11, 3)] * 4),
        (["3NOV1941:21:05:00", "Nov  3 1941  9:05PM", "1941-11-3T21:05Z"], TIME, [datetime(1941, 11, 3, 21, 5)] * 3),
        (["1941-11-03 0:05:01.5", "1941-11-03 12:05:01.500 AM"], TIME, [datetime(1941, 11, 3, 0, 5, 1, 500_000)] * 2),
        (["1941-11-03 12:05 pm", None, "19411103"], TIME, [datetime(1941, 11, 3, 12, 5), None, datetime(1941, 11, 3)]),
        (["1/2/2024", "1/31/2024"], DATE, [date(2024, 1, 2), date(2024, 1, 31)]),
        (["01-02-2024", "31-01-2024"], DATE, [date(2024, 2, 1), date(2024, 1, 31)]),
        (["02/02/2024"], DATE, [date(2024, 2, 2)]),
        (["0000-00-00", ".", "#N/A", "(null)", "[NULL]", "\\N", " NA "], DATE, [None] * 7),
        (["7", ".", "#N/A", "<null>"], ID, [7, None, None, None]),
        (["1.5", "NaN"], NUMBER, [1.5, None]),
        ([26929004], pa.string(), ["26929004"]),
        ([26929004.0, 16236661000119.0, 1.5], pa.string(), ["26929004", "16236661000119", "1.5"]),
    ],
)
def test_forms_that_exports_use(values, wanted, expected):
    assert convert(values, wanted) == expected


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        ("3.58991E+18", ID),
        ("1.23457E+11", ID),
        ("9007199254740993.0", ID),
        (str(2**63), ID),
        ("1.5", ID),
        (2.0**53, ID),
        (date(2024, 1, 31), ID),
        ("01/02/2024", DATE),
        ("2023-02-30", DATE),
        ("2023-2-30", DATE),
        ("31/13/2024", DATE),
        ("03-NOV-41", DATE),
        ("24-1-3", DATE),
        ("2024131", DATE),
        ("2024-01", DATE),
        ("2024-1-3 24:10", TIME),
        ("2024-1-3 13:10 PM", TIME),
        ("45322", DATE),
        (45322, DATE),
        ("1,234", NUMBER),
    ],
)
def test_a_value_that_is_rounded_or_ambiguous_is_refused(value, wanted):
    with pytest.raises(InputError, match="data row 2: x has a value"):
        convert([None, value, None], wanted)


def test_a_column_keeps_one_order_of_day_and_month_through_all_batches():
    converter = Converter("file")
    converter.typed(pa.table({"x": ["31/01/2024"]}), {"x": DATE})
    assert converter.typed(pa.table({"x": ["01/02/2024"]}), {"x": DATE})["x"].to_pylist() == [date(2024, 2, 1)]
    with pytest.raises(InputError, match="data row 3: x has"):
        converter.typed(pa.table({"x": ["01/31/2024"]}), {"x": DATE})
    with pytest.raises(InputError, match="y has"):
        converter.typed(pa.table({"y": ["01/02/2024"]}), {"y": DATE})


@pytest.mark.parametrize("word", ["NA", "NULL", "nan", "#N/A", "."])
@pytest.mark.parametrize("name", ["concept.csv", "concept.parquet"])
def test_a_word_for_missing_is_missing_in_flags_and_ids_and_text_in_names_and_codes(loaded, name, word):
    missing = ["concept_id", "domain_id", "vocabulary_id", "standard_concept", "invalid_reason", "valid_end_date"]
    columns = [*missing, "concept_name", "concept_code"]
    text = ",".join(columns) + "\n" + ",".join([word] * len(columns))
    content = text if name.endswith("csv") else pa.table({column: [word] for column in columns})
    assert loaded({name: content}, "FROM concept") == [(None,) * len(missing) + (word, word)]


def test_none_is_a_vocabulary_but_no_flag(loaded):
    text = "concept_id,vocabulary_id,standard_concept,invalid_reason\n0,None,None,D\n"
    assert loaded({"concept.csv": text}, "FROM concept") == [(0, "None", None, "D")]


def test_a_refusal_gives_the_place_and_shape_but_not_the_value(refusal):
    message = refusal({"death.csv": "person_id,death_date\n" + "1,2010-01-01\n" * 400_000 + "77123,03/04/2011\n"})
    assert "death.csv, data row 400,001: death_date has a value of the form '99/99/9999'" in message
    assert "2011" not in message and "77123" not in message


@given(st.lists(st.none() | st.integers(-(2**63), 2**63 - 1), min_size=1), st.sampled_from([None, "NA"]))
def test_any_ids_come_back(ids, missing):
    assert convert([missing if each is None else str(each) for each in ids], ID) == ids


@given(st.lists(st.dates(date(1000, 1, 1)), min_size=1), st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y 23:59"]))
def test_any_dates_come_back(days, form):
    assert convert([day.strftime(form) for day in days], DATE) == days


@given(
    st.lists(st.datetimes(datetime(1000, 1, 1)).map(lambda moment: moment.replace(microsecond=0))),
    st.sampled_from(["%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %X", "%d%b%Y:%X", "%B %d, %Y %X", "%Y-%m-%d %X"]),
    st.booleans(),
)
def test_any_moments_come_back_with_or_without_leading_zeros(moments, form, without_zeros):
    moments = [*moments, datetime(2024, 1, 31)]
    texts = [moment.strftime(form) for moment in moments]
    if without_zeros:
        texts = [re.sub(r"(^|[-/ ])0", r"\1", text) for text in texts]
    assert convert(texts, TIME) == moments
