import random

import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.core.codes.equivalence import final_codes, meanings
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.core.translation import equivalent_codes, translate


def covered(items, vocabulary, codes):
    resolver = Resolver(rf.Hierarchy.from_codes(codes.split(), vocabulary))
    return " ".join(codes.split()[at] for at in resolver.columns(Expression.parse(items).with_equivalents()))


@pytest.mark.parametrize(
    ("items", "vocabulary", "codes", "expected"),
    [
        (["ICD9CM:428 and below"], "ICD10CM", "I50.9 I50.23 I50.810 I10", "I50.9 I50.23 I50.810"),
        (["ICD9CM:428 and below", "except ICD9CM:428.2 and below"], "ICD10CM", "I50.9 I50.23", "I50.9"),
        (["ICD9CM:428 and below", "except ICD10CM:I50.2 and below"], "ICD10CM", "I50.9 I50.23", "I50.9"),
        (["ICD10CM:I50 and below", "except ICD10CM:I50"], "ICD9CM", "428.0 401.9", "428.0"),
        # I10 took the place of three codes. Few of its persons have malignant hypertension.
        (["ICD9CM:401.9"], "ICD10CM", "I10", "I10"),
        (["ICD9CM:401.0"], "ICD10CM", "I10", ""),
        (["ICD9CM:401 and below", "except ICD9CM:401.9"], "ICD10CM", "I10", ""),
        # Septic shock says two things at once.
        (["ICD9CM:785.52"], "ICD10CM", "R65.21 R65.20", "R65.21"),
        (["ICD9CM:995.92"], "ICD10CM", "R65.21 R65.20", "R65.21 R65.20"),
        # Codes that were cut short, and one that is newer than the GEM.
        (["ICD9CM:820 and below"], "ICD10CM", "S72.0 S82.0", "S72.0"),
        (["ICD10CM:I50.2"], "ICD9CM", "428.22 428.32", "428.22"),
        (["ICD9CM:786.2"], "ICD10CM", "R05.9 R06.02", "R05.9"),
        # The editions of ICD-10. A suspected disease is none.
        (["ICD9CM:331.0"], "ICD10", "G30.1 G31.0", "G30.1"),
        (["ICD10:IX and below"], "ICD9CM", "410.71 486", "410.71"),
        (["ICD10:I50.0"], "ICD10GM", "I50.01 I50.13 I50.01V", "I50.01"),
        (["ICD10GM:I50.01"], "ICD10", "I50.0", ""),
        (["ICD10:E11.6"], "ICD10CM", "E11.65 E11.9", "E11.65"),
        # The letters in these American codes look like the marks that coders add to the WHO's.
        (["ICD10:F32 and below"], "ICD10CM", "F32.A F33.9", "F32.A"),
        (["ICD10:G20"], "ICD10CM", "G20.A1 G20.B2 G21.9", "G20.A1 G20.B2"),
        (["ICD10GM:C91 and below"], "ICD9CM", "204.80 205.80", "204.80"),
        # A group that lists codes of a vocabulary means just those there.
        (["ICD9CM:428 and below", "ICD10CM:I50.9"], "ICD10CM", "I50.9 I50.23", "I50.9"),
        (["ICD9CM:428 and below"], "Local", "I50.9 428.0", ""),
    ],
)
def test_a_group_covers_its_equivalents(items, vocabulary, codes, expected):
    assert covered(items, vocabulary, codes) == expected


def test_an_ancestors_column_is_covered_only_if_all_that_sets_it_is():
    data = rf.Dataset.from_long(_persons("I50.9 I50.23"), vocabulary="ICD10CM").with_ancestors()
    selector = rf.make_selector("fixed", groups={"a": ["ICD9CM:428.0"]}).fit(data.X, hierarchy=data.hierarchy)
    assert data.features.code[selector.groups_[0]].tolist() == ["I50.9"]


def _persons(codes):
    return pd.DataFrame(enumerate(codes.split()), columns=["id", "code"])


def test_the_chances_of_a_meaning_add_up_to_one_over_real_codes():
    rng = random.Random(0)
    for source, target in [("ICD9CM", "ICD10CM"), ("ICD10CM", "ICD9CM"), ("ICD9CM", "ICD10"), ("ICD10", "ICD9CM")]:
        found = [meanings(source, code, target) for code in rng.sample(sorted(code_tree(source).listed()), 100)]
        assert sum(map(bool, found)) >= 85
        for meaning in (meaning for each in found for meaning in each):
            assert sum(meaning.values()) == pytest.approx(1)
            assert all(code_tree(target).read(code) == (code,) for code in meaning)


def test_translate_covers_what_a_site_with_every_code_would():
    expression = Expression.parse(["ICD10CM:G47 (days -30 to -1) and below", "except ICD10CM:G47.3 and below"])
    translation = translate(expression, "ICD9CM")
    codes = [code for category in ("307", "327", "347", "780") for code in final_codes("ICD9CM")[category]]
    resolver = Resolver(rf.Hierarchy.from_codes(codes, "ICD9CM"))
    assert resolver.columns(translation).tolist() == resolver.equivalents(expression).tolist()
    assert {item.window for item in translation.items} == {"days -30 to -1"}
    assert "ICD9CM:347 (days -30 to -1) and below" in map(str, translation.items)
    assert "327.23" not in equivalent_codes(expression, "ICD9CM")


def test_only_icd_is_translated_without_a_database():
    assert translate(Item("SNOMED", "1"), "ICD9CM").items == ()
    with pytest.raises(InputError, match="without a database"):
        translate(Item("ICD9CM", "428.0"), "SNOMED")
