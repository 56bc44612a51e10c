import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.hierarchy import Hierarchy


def keys(hierarchy):
    return list(zip(hierarchy.nodes.vocabulary, hierarchy.nodes.code, strict=True))


def above(hierarchy):
    """For each column, its own code and its ancestors'."""
    return [set(hierarchy.nodes.code[row > 0]) for row in hierarchy.membership.toarray()]


def test_columns_keep_their_order_and_get_their_dots():
    hierarchy = Hierarchy.from_codes(["i251 ", "E119", "I25"], "ICD10")
    assert list(hierarchy.nodes.code[:3]) == ["I25.1", "E11.9", "I25"]
    assert above(hierarchy)[0] == {"I25.1", "I25", "I20-I25", "IX"}
    assert hierarchy.depth[:3].tolist() == [3, 3, 2]


def test_one_string_in_two_vocabularies_is_two_unrelated_nodes():
    hierarchy = Hierarchy.from_codes(["C07", "C07", "A81.8", "A81.8"], ["ICD10", "ATC", "ICD10", "ICD10CM"])
    assert len(set(keys(hierarchy))) == len(hierarchy.nodes)
    shared = (hierarchy.membership @ hierarchy.membership.T).toarray()
    assert np.count_nonzero(shared) == 4


def test_codes_that_no_list_holds_find_a_parent_or_stand_alone():
    hierarchy = Hierarchy.from_codes(["H4011X0", "E1164", "local"], ["ICD10CM", "ICD10", "Site"])
    glaucoma, diabetes, local = above(hierarchy)
    assert "H40.11" in glaucoma and "E11.6" in diabetes and local == {"local"}


def test_expanding_sets_each_ancestor_once():
    X, wide = Hierarchy.from_codes(["I25.1", "I25.2", "E11.9"], "ICD10").expand(np.array([[1, 3, 0], [0, 0, 0]]))
    assert set(wide.nodes.code[X.toarray()[0] == 1]) == {"I25.1", "I25.2", "I25", "I20-I25", "IX"}
    assert X.sum() == 5 and wide.n_columns == X.shape[1]
    assert (wide.expand(X)[0] != X).nnz == 0


def test_wrong_input_is_explained():
    with pytest.raises(InputError, match=r"Two columns hold ICD10 I25\.1"):
        Hierarchy.from_codes(["I25.1", "I251"], "ICD10")
    with pytest.raises(InputError, match="2 codes but 1 vocabularies"):
        Hierarchy.from_codes(["I25.1", "I25.2"], ["ICD10"])
    with pytest.raises(InputError, match="has 2 columns but the hierarchy describes 1"):
        Hierarchy.from_codes(["I25.1"], "ICD10").expand(np.ones((1, 2)))


def test_side_by_side_puts_all_columns_first():
    parts = [Hierarchy.from_codes(["I25.1"], "ICD10"), Hierarchy.from_codes(["C07AB", "C07"], "ATC")]
    joined = Hierarchy.side_by_side(parts)
    assert list(joined.nodes.code[: joined.n_columns]) == ["I25.1", "C07AB", "C07"]
    assert above(joined) == above(parts[0]) + above(parts[1])


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6))), st.lists(st.integers(0, 3), min_size=1, unique=True))
def test_any_dag_agrees_with_plain_recursion(pairs, taken):
    parents = {child: [parent for each, parent in pairs if each == child < parent] for child in range(7)}

    def ancestors(node):
        return {str(node)}.union(*map(ancestors, parents[node]))

    def depth(node):
        return min((1 + depth(parent) for parent in parents[node]), default=0)

    matrix = sparse.csr_array(np.array([[p in parents[c] for p in range(7)] for c in range(7)], np.float32))
    hierarchy = Hierarchy(pd.DataFrame({"vocabulary": "V", "code": list("0123456"), "name": ""}), matrix, 4)
    assert hierarchy.depth.tolist() == [depth(node) for node in range(7)]
    assert above(hierarchy) == [ancestors(node) for node in range(4)]
    assert above(hierarchy.take(taken)) == [ancestors(node) for node in taken]
