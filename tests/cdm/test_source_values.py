import pytest

from ohdsi_rarefeat.cdm.source_values import Unread, read_source_value

US = ["ICD9CM", "ICD10CM"]
CONDITIONS, PROCEDURES = "condition_occurrence", "procedure_occurrence"


@pytest.mark.parametrize(
    ("value", "table", "vocabularies", "expected"),
    [
        ("33183", CONDITIONS, US, ("ICD9CM", "331.83")),
        ("33.183", CONDITIONS, US, ("ICD9CM", "331.83")),
        ("i251 ", CONDITIONS, US, ("ICD10CM", "I25.1")),
        ("H4011X0", CONDITIONS, US, ("ICD10CM", "H40.11X0")),
        ("E1164", CONDITIONS, ["ICD10"], ("ICD10", "E11.64")),
        ("E8889", CONDITIONS, US, Unread.AMBIGUOUS),
        ("E8801", CONDITIONS, US, Unread.AMBIGUOUS),
        ("E8889", CONDITIONS, ["ICD9CM"], ("ICD9CM", "E888.9")),
        ("E8889", CONDITIONS, ["ICD10CM"], ("ICD10CM", "E88.89")),
        ("V202", CONDITIONS, US, ("ICD9CM", "V20.2")),
        ("I10", CONDITIONS, ["ICD9CM"], Unread.NO_CODE),
        ("0", CONDITIONS, US, Unread.NO_CODE),
        ("Mr Smith", CONDITIONS, US, Unread.NO_CODE),
        ("I10'; --", CONDITIONS, US, Unread.NO_CODE),
        (". .", CONDITIONS, US, Unread.NO_CODE),
        ("V20.3", PROCEDURES, ["ICD9CM"], ("ICD9CM", "V20.3")),
        ("3722", PROCEDURES, US, ("ICD9Proc", "37.22")),
        ("37.22", PROCEDURES, US, ("ICD9Proc", "37.22")),
        ("372.2", PROCEDURES, US, ("ICD9CM", "372.2")),
        ("B020ZZZ", PROCEDURES, US, ("ICD10PCS", "B020ZZZ")),
        ("Z951", "observation", US, ("ICD10CM", "Z95.1")),
        ("79029", "measurement", US, ("ICD9CM", "790.29")),
        ("c07ab02", "drug_exposure", US, ("ATC", "C07AB02")),
        ("C07", "drug_exposure", US, Unread.NO_CODE),
    ],
)
def test_reading(value, table, vocabularies, expected):
    assert read_source_value(value, table, vocabularies) == expected


@pytest.mark.parametrize(
    ("value", "table", "alone"),
    [("80053", "measurement", "800.53"), ("20610", PROCEDURES, "206.10"), ("G0439", "observation", "G04.39")],
)
def test_a_look_alike_is_a_diagnosis_only_in_a_table_without_other_codes(value, table, alone):
    assert read_source_value(value, table, US, among_other_codes=False)[1] == alone
    assert read_source_value(value, table, US, among_other_codes=True) is Unread.AMBIGUOUS
