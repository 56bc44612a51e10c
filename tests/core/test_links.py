"""A user's own links between codes."""

from functools import cache

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat import Dataset, Hierarchy
from ohdsi_rarefeat.core.errors import InputError


def links(*pairs, vocabulary="Local"):
    return pd.DataFrame(pairs, columns=["code", "parent"]).assign(vocabulary=vocabulary)


def above(hierarchy):
    return [set(hierarchy.nodes.code[row > 0]) for row in hierarchy.membership.toarray()]


@given(st.sets(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef"))))
def test_links_give_the_ancestors_of_plain_recursion_or_are_refused_as_a_cycle(pairs):
    @cache
    def ancestors(code, steps=6):
        parents = {parent for child, parent in pairs if child == code and steps}
        return parents.union(*(ancestors(parent, steps - 1) for parent in parents))

    frame = links(("a", None), *pairs)
    if any(code in ancestors(code) for code in "abcdef"):
        with pytest.raises(InputError, match="cycle in Local"):
            Hierarchy.from_codes(["b", "a"], "Local", parents=frame)
    else:
        hierarchy = Hierarchy.from_codes(["b", "a"], "Local", parents=frame)
        assert above(hierarchy) == [{"b"} | ancestors("b"), {"a"} | ancestors("a")]
        assert set(hierarchy.nodes.code) == set().union(*above(hierarchy))


def test_a_long_table_takes_names_and_numbers_beside_a_bundled_tree():
    frame = pd.DataFrame({"id": [1, 2], "vocabulary": ["Local", "ICD10"], "code": ["11", "I251"]})
    parents = links((11, 1), (1, None)).assign(name=["Chills", "Symptoms"])
    hierarchy = Dataset.from_long(frame, parents=parents).hierarchy
    assert above(hierarchy) == [{"I25.1", "I25", "I20-I25", "IX"}, {"11", "1"}]
    assert hierarchy.nodes.name[hierarchy.nodes.vocabulary == "Local"].tolist() == ["Chills", "Symptoms"]


def test_links_add_to_a_bundled_tree():
    hierarchy = Hierarchy.from_codes(["I25.1"], "ICD10", parents=links(("i25", "I70"), vocabulary="ICD10"))
    assert above(hierarchy) == [{"I25.1", "I25", "I20-I25", "I70", "I70-I79", "IX"}]


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({"a": "b"}, "parents is a dict"),
        (links(("a", "b")).drop(columns="vocabulary"), "no column vocabulary"),
        (links((None, "b")), "have no code"),
        (links(("a", "b"), ("a", "c")).assign(name=["One", "Two"]), "Local a two names"),
        (links(("a", "b"), ("b", "c"), ("c", "a")), "a under b under c under a"),
        (links(("I25", "I25.1"), vocabulary="ICD10"), "cycle in ICD10"),
        (links(("a", "b"), vocabulary="Locale"), "has none of the codes"),
    ],
)
def test_bad_links_are_named(parents, message):
    with pytest.raises(InputError, match=message):
        Hierarchy.from_codes(["a"], "Local", parents=parents)
