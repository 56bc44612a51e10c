import pytest

from ohdsi_rarefeat.cdm.source_values import Reading, read_source_values

US = ["ICD9CM", "ICD10CM"]
CONDITIONS = "condition_occurrence"
PROCEDURES = "procedure_occurrence"
AMBIGUOUS = Reading(is_ambiguous=True)


def code(vocabulary, *codes):
    return Reading(tuple((vocabulary, each) for each in codes))


@pytest.mark.parametrize(
    ("value", "table", "vocabularies", "expected"),
    [
        ("33183", CONDITIONS, US, code("ICD9CM", "331.83")),
        ("33.183", CONDITIONS, US, Reading()),
        ("38.9", CONDITIONS, US, code("ICD9CM", "038.9")),
        ("38.9", "observation", US, Reading()),
        ("i251 ", CONDITIONS, US, code("ICD10CM", "I25.1")),
        ("H4011X0", CONDITIONS, US, code("ICD10CM", "H40.11X0")),
        ("E1164", CONDITIONS, ["ICD10"], code("ICD10", "E11.64")),
        ("E10.4+G63.2*", CONDITIONS, ["ICD10GM"], code("ICD10GM", "E10.4", "G63.2")),
        ("I50.9", CONDITIONS, ["ICD10GM", "ICD10"], code("ICD10GM", "I50.9")),
        ("I64", CONDITIONS, ["ICD10CM", "ICD10"], code("ICD10", "I64")),
        ("E8889", CONDITIONS, US, AMBIGUOUS),
        ("E88.89", CONDITIONS, US, code("ICD10CM", "E88.89")),
        ("E888.9", CONDITIONS, US, code("ICD9CM", "E888.9")),
        ("E8889", CONDITIONS, ["ICD9CM"], code("ICD9CM", "E888.9")),
        ("E8889", CONDITIONS, ["ICD10CM"], code("ICD10CM", "E88.89")),
        ("V202", CONDITIONS, US, code("ICD9CM", "V20.2")),
        ("V20.2", CONDITIONS, ["ICD9CM", "ICD10"], AMBIGUOUS),
        ("I10", CONDITIONS, ["ICD9CM"], Reading()),
        ("IX", CONDITIONS, ["ICD10"], Reading()),
        ("0", CONDITIONS, US, Reading()),
        ("Mr Smith", CONDITIONS, US, Reading()),
        ("I10 Mr Smith", CONDITIONS, US, Reading()),
        ("I10'; --", CONDITIONS, US, Reading()),
        (". .", CONDITIONS, US, Reading()),
        ("V20.3", PROCEDURES, ["ICD9CM"], code("ICD9CM", "V20.3")),
        ("3722", PROCEDURES, US, code("ICD9Proc", "37.22")),
        ("37.22", PROCEDURES, US, code("ICD9Proc", "37.22")),
        ("372.2", PROCEDURES, US, code("ICD9CM", "372.2")),
        ("B020ZZZ", PROCEDURES, US, code("ICD10PCS", "B020ZZZ")),
        ("5A1D60Z", PROCEDURES, US, code("ICD10PCS", "5A1D60Z")),  # withdrawn before the bundled release
        ("Z951", "observation", US, code("ICD10CM", "Z95.1")),
        ("79029", "measurement", US, code("ICD9CM", "790.29")),
        ("80053", "measurement", US, Reading()),
        ("120.5", "measurement", US, Reading()),
        ("c07ab02", "drug_exposure", US, code("ATC", "C07AB02")),
        ("C07", "drug_exposure", US, Reading()),
    ],
)
def test_reading(value, table, vocabularies, expected):
    assert read_source_values([value], table, vocabularies)[value] == expected


@pytest.mark.parametrize(
    ("value", "table", "company", "alone"),
    [
        ("20610", PROCEDURES, "99213", "206.10"),
        ("G0439", "observation", "99213", "G04.39"),
        ("250", "observation", "17", "250"),
        ("P24", "measurement", "2345-7", "P24"),
    ],
)
def test_a_look_alike_is_a_diagnosis_only_in_a_table_without_other_codes(value, table, company, alone):
    assert read_source_values([value, "a note"], table, US)[value].codes[0][1] == alone
    assert read_source_values([value, company], table, US)[value] == Reading()
    assert read_source_values([value], table, US, source_codes=[company])[value] == Reading()


def test_a_local_numbering_of_conditions_is_not_taken_for_icd9():
    local = [str(number) for number in range(25000, 25400, 7)]
    assert read_source_values(["25000"], CONDITIONS, US)["25000"] == code("ICD9CM", "250.00")
    assert set(read_source_values(local, CONDITIONS, US).values()) == {Reading()}
