import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat import Dataset
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning

CODES = pd.DataFrame({"id": [30, 10, 10, 30], "code": ["I25.1", "i251 ", "E11.9", "I25.1"]})
SPELLINGS = {"I25.1": "I25.1", " i251": "I25.1", "E119": "E11.9", "": None, None: None}


@given(st.lists(st.tuples(st.sampled_from([-5, 0, 2**53, 2**53 + 1]), st.sampled_from(list(SPELLINGS)))))
def test_equals_a_set_of_pairs(pairs):
    data = Dataset.from_long(pd.DataFrame(pairs, columns=["person_id", "code"]), vocabulary="ICD10")
    ids, codes = data.rows.person_id.tolist(), data.features.code.tolist()
    assert ids == sorted({person for person, _ in pairs})
    found = {(ids[row], codes[column]) for row, column in np.argwhere(data.X.toarray() == 1)}
    assert found == {(person, SPELLINGS[code]) for person, code in pairs if SPELLINGS[code]}


def test_outcomes_and_covariates_follow_the_ids_and_keep_people_without_codes():
    people = pd.DataFrame({"id": [20, 30, 10], "died": [True, None, False], "age": [62, 73, 51]})
    data = Dataset.from_long(
        CODES, vocabulary="ICD10", outcomes=people.set_index("id").died, covariates=people[["id", "age"]]
    )
    assert data.X.toarray().tolist() == [[1, 1], [0, 0], [0, 1]]
    np.testing.assert_array_equal(data.y, [0, 1, np.nan])
    assert data.covariates.to_dict("list") == {"age": [51, 62, 73]}
    assert repr(data) == "Dataset(3 rows of 3 persons, 2 codes, 1 covariates, 1 cases)"
    assert "I20-I25" in data.with_ancestors().features.code.tolist()


def test_one_code_in_two_vocabularies_is_two_columns():
    frame = pd.DataFrame({"who": ["b", "a"], "what": "C07", "vocabulary": ["ATC", "ICD10"]}, dtype="category")
    data = Dataset.from_long(frame, id_column="who", code_column="what")
    assert (data.features.vocabulary.tolist(), data.X.toarray().tolist()) == (["ATC", "ICD10"], [[0, 1], [1, 0]])


def test_concept_ids_that_a_gap_made_floats():
    data = Dataset.from_long(pd.DataFrame({"id": [1.0, 2.0], "code": [201826, None]}))
    assert (data.features.code.tolist(), data.X.toarray().tolist()) == (["201826"], [[1], [0]])


def test_an_icd_name_without_a_tree_warns():
    with pytest.warns(RarefeatWarning, match="'ICD9' has no tree"):
        Dataset.from_long(CODES, vocabulary="ICD9")


@pytest.mark.parametrize(
    ("frame", "arguments", "message"),
    [
        ([(1, "a")], {}, "as a DataFrame"),
        (CODES.rename(columns={"code": "codes"}), {}, "Did you mean 'codes'"),
        (CODES.assign(id=[1, 2, 3, None]), {}, "ids are missing"),
        (CODES.assign(id=[1, 2, 3, "3"]), {}, "all integers or all text"),
        (CODES.assign(id=2.0**60), {}, "may have been rounded"),
        (CODES.assign(code=250.1), {}, "dtype=str"),
        (CODES.assign(code=389), {"vocabulary": "ICD9CM"}, "dtype=str"),
        (CODES, {"outcomes": [0, 1]}, "indexed by person id"),
        (CODES, {"outcomes": pd.Series([0] * 40)}, "row numbers"),
        (CODES, {"outcomes": {"10": 1, "30": 0}}, "share no person id"),
        (CODES, {"outcomes": pd.Series([0, 1], index=[10, 10])}, "twice"),
        (CODES, {"outcomes": {10: "yes", 30: "no"}}, "0 and 1"),
        (CODES, {"covariates": pd.DataFrame({"sex": ["F", "M"]}, index=[10, 30])}, "'sex' is not numeric"),
        (CODES, {"covariates": pd.DataFrame({"age": [60]}, index=[10])}, "no finite age"),
    ],
)
def test_bad_input_is_named(frame, arguments, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_long(frame, **arguments)


def test_a_background_gets_the_columns_of_the_data():
    frame = pd.DataFrame({"id": [1, 2], "code": ["I10", "E11.9"]})
    others = pd.DataFrame({"id": [9, 8, 8, 7], "code": ["i10", "E119", "J45.9", "J45.9"]})
    data = Dataset.from_long(frame, vocabulary="ICD10", background=others)
    assert data.background.toarray().tolist() == [[0, 0], [1, 0], [0, 1]]
    assert data.take_rows([0]).background.shape == (3, 2)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        (pd.DataFrame({"id": ["2"], "code": "I10"}), "both in the data and in the background"),
        (pd.DataFrame({"id": [3], "code": "401.9"}), "none of the data's codes"),
        (np.ones((3, 2)), "Give the background as a DataFrame"),
    ],
)
def test_a_background_of_the_same_persons_or_other_codes_is_refused(others, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_long(pd.DataFrame({"id": [1, 2], "code": ["I10", "E11.9"]}), vocabulary="ICD10", background=others)
