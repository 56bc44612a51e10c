"""Groups as expressions of common nodes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ohdsi_rarefeat import Hierarchy
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.core.matrices import from_pairs, presence
from ohdsi_rarefeat.results.gate.groups import Describer

CODES = [f"{category}.{n}" for category in ("G43", "G44", "G47", "I20", "I21", "I25") for n in (0, 1, 2, 8, 9)]


def described(persons_by_code, group):
    """Each code has persons of its own."""
    codes = list(persons_by_code)
    columns = np.repeat(np.arange(len(codes)), list(persons_by_code.values()))
    X = from_pairs(np.arange(len(columns)), columns, (len(columns), len(codes)))
    expression = Describer(Hierarchy.from_codes(codes, "ICD10"), X, 5).express([codes.index(code) for code in group])
    return expression and [str(item).replace("ICD10:", "") for item in expression.items]


@pytest.mark.parametrize(
    ("persons", "group", "expected"),
    [
        ({"G47.0": 9, "G47.3": 9}, ["G47.0"], ["G47.0"]),
        ({"G47.0": 4, "G47.3": 9}, ["G47.0"], None),
        ({"G47.0": 3, "G47.1": 3, "I10": 9}, ["G47.0", "G47.1"], ["G47 and below"]),
        ({"G47.0": 2, "G47.1": 2, "I10": 9}, ["G47.0", "G47.1", "I10"], ["I10"]),
        ({"G47.0": 3, "G47.1": 3, "G47.3": 50}, ["G47.0", "G47.1"], ["G47 and below", "except G47.3"]),
        # All that would be left of G47 is two persons' codes.
        ({"G47.0": 2, "G47.1": 2, "G47.3": 50}, ["G47.0", "G47.1"], None),
        # Most of the node's rare codes are outside the group.
        ({"G47.0": 1, "G47.1": 1, "G47.2": 4, "G47.4": 4}, ["G47.0", "G47.1"], None),
        ({"G43.0": 3, "G44.0": 2, "G47.0": 1, "I10": 9}, ["G43.0", "G44.0"], ["G40-G47 and below"]),
        ({"G47.0": 9, "G47.1": 9, "G47.2": 9}, ["G47.0", "G47.1", "G47.2"], ["G47 and below"]),
    ],
)
def test_a_group_is_put_into_common_nodes(persons, group, expected):
    assert described(persons, group) == expected


def test_one_persons_many_codes_do_not_make_a_node_common():
    hierarchy = Hierarchy.from_codes(CODES[:5], "ICD10")
    assert Describer(hierarchy, presence(np.ones((1, 5))), 5).express(range(5)) is None


def under(hierarchy, node):
    """A plain walk down the graph."""
    children = np.flatnonzero(hierarchy.parents.toarray()[:, node])
    return {node}.union(*(under(hierarchy, child) for child in children))


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 5, 11]), st.booleans())
def test_an_expression_names_only_what_is_common_and_keeps_the_common_codes_as_they_are(seed, k, second_parents):
    rng = np.random.default_rng(seed)
    hierarchy = Hierarchy.from_codes(CODES, "ICD10")
    n_nodes = len(hierarchy.nodes)
    if second_parents:
        more = from_pairs(rng.integers(30, size=6), rng.integers(30, 36, size=6), (n_nodes, n_nodes))
        hierarchy = Hierarchy(hierarchy.nodes, presence(hierarchy.parents + more), len(CODES))
    has = rng.random((60, len(CODES))) < rng.choice([0.01, 0.04, 0.3], len(CODES))
    group = np.flatnonzero(has.any(axis=0) & (rng.random(len(CODES)) < rng.choice([0.2, 0.8])))
    if not len(group):
        return
    describer = Describer(hierarchy, sparse.csr_array(has * 1.0), k)
    expression = describer.express(group.tolist()) or Expression(())
    covered = {True: set(), False: set()}
    for item in expression.items:
        node = hierarchy.nodes.code.tolist().index(item.code)
        columns = {each for each in (under(hierarchy, node) if item.with_descendants else {node}) if each < len(CODES)}
        assert has[:, list(columns)].any(axis=1).sum() >= k
        covered[item.excluded] |= columns
    members = covered[False] - covered[True]
    assert describer.resolver.columns(expression).tolist() == sorted(members)
    common = set(np.flatnonzero(has.sum(axis=0) >= k))
    assert members & common == set(group) & common


@given(
    st.sampled_from(["G47.3", "G40-G47", "1340204 = 4"]),
    st.sampled_from(["", "days -365 to -1"]),
    st.booleans(),
    st.booleans(),
)
def test_an_item_reads_back_from_its_text(code, window, with_descendants, excluded):
    item = Item("OMOP Extension", code, window, with_descendants, excluded)
    assert Item.parse(str(item)) == item


def test_an_item_without_a_vocabulary_is_refused():
    with pytest.raises(InputError, match="Write it as"):
        Item.parse("G47.3")
