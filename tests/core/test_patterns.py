"""The codes that users type."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.core.codes.patterns import CodeList, read_pattern
from ohdsi_rarefeat.core.errors import InputError


@pytest.mark.parametrize(
    ("vocabulary", "spellings", "meaning"),
    [
        ("ICD10CM", ["I50", "i50.x", "I50.XX", "I50*", "I50.*", "I50%", "I50.-", "I50."], "ICD10CM I50"),
        ("icd-10", ["G30.1†", "G301+", "G30.1-"], "ICD10 G30.1"),
        ("ICD10CM", ["I2*", "I2x", "I2x.x"], "ICD10CM I2"),
        ("ICD10CM", ["T38.0X5A"], "ICD10CM T38.0X5A"),
        ("ICD9CM", ["428.x", "428.xx", "428*"], "ICD9CM 428"),
        ("ICD9CM", ["410.1 - 410", "4101-410.x"], "ICD9CM 410.1-410"),
        ("ICD9CM", ["V01-V09.1"], "ICD9CM V01-V09.1"),
        ("ICD9Proc", ["37.2x", "372"], "ICD9Proc 37.2"),
        ("ICD10PCS", ["02", "02*"], "ICD10PCS 02"),
        ("ATC", ["a-C"], "ATC A-C"),
        ("ATC", ["n06ax", "N06AX%"], "ATC N06AX"),
        ("loinc", ["2345-7"], "LOINC 2345-7"),
    ],
)
def test_understood(vocabulary, spellings, meaning):
    assert {str(read_pattern(vocabulary, text)) for text in spellings} == {meaning}


@pytest.mark.parametrize(
    ("vocabulary", "text", "advice"),
    [
        ("ICD9CM", "38.9", "038.9 (Unspecified septicemia) or 389"),
        ("ICD9CM", "42", "042 (Human immunodeficiency"),
        ("ICD9CM", "42.80", "428.0"),
        ("ICD9CM", "410.x1", "wildcard can stand only at the end"),
        ("ICD9CM", "I50", "a code of ICD10CM"),
        ("ICD9Proc", "372.2", "37.22"),
        ("ICD10CM", "I5.09", "I50.9"),
        ("ICD10CM", "I5", "whole code"),
        ("ICD10CM", "I50 I11", "one code in each item"),
        ("ICD10CM", "428.0", "a code of ICD9CM"),
        ("ICD10", "IX", "a range such as"),
        ("ICD10GM", "I50.9G", "I50.9"),
        ("ICD10PCS", "O2100Z9", "whole code"),
        ("ATC", "C7AB", "whole code"),
    ],
)
def test_refused_by_name(vocabulary, text, advice):
    with pytest.raises(InputError, match=f"{re.escape(text)} is no {vocabulary} code.*{re.escape(advice)}"):
        read_pattern(vocabulary, text)


@pytest.mark.parametrize("text", ["410.0-6", "410.10-90", "410-", "410.6-410.0", "410-412-414", "1-139"])
def test_a_range_that_would_match_the_wrong_codes_is_refused(text):
    with pytest.raises(InputError, match=f"{text} is no range"):
        read_pattern("ICD9CM", text)


def test_an_icd_name_that_could_be_either_of_two_is_refused():
    with pytest.raises(InputError, match=r"no vocabulary named 'ICD-9'.*ICD9CM.*ICD9Proc"):
        read_pattern("ICD-9", "428")


@pytest.mark.parametrize("vocabulary", ["ICD9CM", "ICD10CM", "ICD10"])
def test_a_node_typed_as_a_code_or_range_matches_just_the_codes_under_it_in_the_tree(vocabulary):
    tree = code_tree(vocabulary)
    listed = sorted(tree.listed())
    lettered = {code[:3]: code for code in listed if code[2].isalpha()}
    above = {}
    for code in [*random.Random(0).sample(listed, 200), *lettered.values()]:
        lineage = [code]
        while parent := tree.parent(lineage[-1]):
            lineage.append(parent)
        above[code] = {node for node in lineage if not node.isalpha()}  # a Roman numeral cannot be typed
    patterns = CodeList(read_pattern(vocabulary, node) for node in set().union(*above.values()))
    for code, nodes in above.items():
        assert {str(each) for each in patterns.matching(vocabulary, code)} == {f"{vocabulary} {n}" for n in nodes}
    for node in random.Random(0).sample(sorted(set().union(*above.values())), 60):
        alone = CodeList([read_pattern(vocabulary, node)])
        assert set(alone.matches(vocabulary, above)) == {code for code, nodes in above.items() if node in nodes}


@given(
    st.sampled_from(["ICD9CM", "ICD10CM", "ICD10GM", "ICD9Proc", "ICD10PCS", "ATC"]),
    st.text("EIVx0125.-* ", max_size=9),
)
def test_any_text_is_refused_or_means_a_pattern_that_matches_its_own_start(vocabulary, text):
    try:
        pattern = read_pattern(vocabulary, text)
    except InputError as error:
        assert text in str(error)
    else:
        assert pattern.code
        assert pattern in CodeList([pattern]).matching(vocabulary, pattern.code)
