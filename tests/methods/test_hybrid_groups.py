from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.matrices import group_matrix, presence
from rarefeat_methods.selectors._candidates import find_candidates
from rarefeat_methods.selectors._stable_sets import MIN_CONTRIBUTION, leading_columns, stable_sets

CODES = ["332.0", "332.1", "401.9", "G20", "G21.9", "I10"]


def two_eras(suffix=""):
    """Column j + 3 is the ICD-10-CM equivalent of the ICD-9-CM column j."""
    hierarchy = rf.Hierarchy.from_codes(CODES, ["ICD9CM"] * 3 + ["ICD10CM"] * 3)
    names = [name + suffix for name in ("Parkinson's disease", "Secondary parkinsonism", "Hypertension")]
    mappings = pd.DataFrame({"node": range(6), "concept_id": [11, 12, 13] * 2, "name": names * 2})
    return replace(hierarchy, nodes=hierarchy.nodes.assign(window=suffix), mappings=mappings)


def coded_by_era(rng, has):
    early = rng.random((len(has), 1)) < 0.7
    return np.hstack([has & early, has & ~early])


def sets_of(candidates):
    return {
        frozenset(np.flatnonzero(column).tolist()): name
        for column, name in zip(candidates.members.T.toarray(), candidates.names, strict=True)
    }


def hybrid(X, risk, hierarchy, **settings):
    y = np.random.default_rng(1).random(len(risk)) < risk
    return rf.make_selector("tgl_hybrid", n_replicates=10, **settings).fit(X, y, hierarchy=hierarchy)


@pytest.mark.parametrize(("risky", "expected"), [([2], {2, 5}), ([0, 1], {0, 1, 3, 4})])
def test_equivalent_icd9_and_icd10_codes_share_a_group(risky, expected):
    rng = np.random.default_rng(0)
    has = rng.random((3000, 3)) < 0.05
    selector = hybrid(coded_by_era(rng, has), np.where(has[:, risky].any(axis=1), 0.5, 0.05), two_eras())
    assert set(selector.groups_[0]) == expected
    assert ("Hypertension" if risky == [2] else "Paralysis agitans") in selector.group_names_[0]


def test_a_cluster_spans_both_eras():
    rng = np.random.default_rng(0)
    has = rng.random((500, 3)) < np.where(rng.random((500, 1)) < 0.2, [0.7, 0, 0.7], [0.01, 0.1, 0.01])
    assert {0, 2, 3, 5} in map(set, sets_of(find_candidates(presence(coded_by_era(rng, has)), two_eras(), 50, 5)))


def test_a_concept_stays_within_its_window():
    hierarchy = rf.Hierarchy.side_by_side([two_eras(" (early)"), two_eras(" (late)")])
    X = presence(np.random.default_rng(0).random((500, 12)) < 0.1)
    named = {members: name for members, name in sets_of(find_candidates(X, hierarchy, 50, 5)).items() if name}
    assert named[frozenset({2, 5})] == "Hypertension (early)" and named[frozenset({8, 11})] == "Hypertension (late)"
    assert all(max(members) < 6 or min(members) >= 6 for members in named)


def test_codes_too_rare_to_stand_alone_count_through_their_node():
    codes = [f"C{category}.{digit}" for category in (15, 16, 17, 18) for digit in range(10)] + ["I10"]
    X = np.zeros((2000, 41))
    X[np.arange(120), np.arange(120) % 40], X[::3, 40] = 1, 1
    selector = hybrid(X, np.where(np.arange(2000) < 120, 0.5, 0.05), rf.Hierarchy.from_codes(codes, "ICD10"))
    assert set(selector.groups_[0]) == set(range(40)) and "digestive" in selector.group_names_[0]


def test_max_groups_shortens_the_list_but_not_the_model():
    X = np.random.default_rng(0).random((3000, 6)) < 0.1
    few, many = (hybrid(X, expit(X @ [3, 2, -2, 1.5, 0, 0] - 2), None, max_groups=limit) for limit in (2, 30))
    assert few.group_names_ == many.group_names_[:2] == ["Column 0", "Column 1"] and len(many.groups_) >= 4
    assert "max_groups" in few.notes_[0] and not many.notes_
    np.testing.assert_array_equal(few.decision_function(X), many.decision_function(X))


def test_a_clusters_name_covers_all_its_codes():
    codes = ["J38.6", "H90.0", "H90.3", "H90.5", "H91.1", "H91.9", "E11.9", "I10"]
    rng = np.random.default_rng(0)
    ill = rng.random(3000) < 0.1
    X = rng.random((3000, 8)) < np.where(
        ill[:, None], [0.5, 0.3, 0.3, 0.3, 0.3, 0.3, 0.1, 0.1], [0.002] * 6 + [0.1] * 2
    )
    selector = hybrid(X, np.where(ill, 0.5, 0.05), rf.Hierarchy.from_codes(codes, "ICD10CM"))
    covered = [at for at, group in enumerate(selector.groups_) if {0, 1, 2, 3, 4, 5} <= set(group)]
    name = selector.group_names_[covered[0]]
    assert name.startswith("Codes that occur together, from: ") and "more" not in name
    assert "hearing loss" in name and "Stenosis of larynx" in name


def test_twins_pool_their_votes():
    members = group_matrix([[0, 1, 2], [0, 1, 2, 3], [0], [4]], 5).tocsc()
    coefs = sparse.csr_array([[0, 0, -1, -1, 0], [-1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [1, 1, 1, 1, 1.0]])
    found = stable_sets(members, np.full(5, 10.0), coefs, 0.6)
    assert [(each.leader, each.stability, each.direction) for each in found] == [(3, 1, 1), (0, 0.6, -1)]


@pytest.mark.parametrize("seed", range(5))
def test_leading_columns_are_those_of_forward_least_squares(seed):
    rng = np.random.default_rng(seed)
    X, covariates, costs = rng.random((400, 12)) < 0.2, rng.normal(size=(400, 2)), rng.uniform(1, 3, 12)
    X[:, 1], X[:, 2] = X[:, 0] | X[:, 3], False
    log_odds = X @ rng.normal(0, 0.5, 12) + covariates[:, 0]
    root = np.sqrt(expit(log_odds) * expit(-log_odds))

    def squares(columns):
        design = np.column_stack([np.ones(400), covariates, X[:, columns]]) * root[:, None]
        return ((design @ np.linalg.lstsq(design, root * log_odds)[0] - root * log_odds) ** 2).sum()

    expected = []
    while (gains := [squares(expected) - squares([*expected, j]) for j in range(12)] / costs).max() >= MIN_CONTRIBUTION:
        expected.append(gains.argmax())
    assert 1 < len(expected) < 11
    assert leading_columns(presence(X), covariates, log_odds, costs, 30) == expected
