"""Codes as countries write them, and text that only resembles a code."""

import random

import pandas as pd
import pytest

from ohdsi_rarefeat import Dataset, Hierarchy
from ohdsi_rarefeat.core.codes import code_tree


@pytest.mark.parametrize(
    ("vocabulary", "spellings", "codes"),
    [
        ("ICD10", ["R55", "R55X", "r55.x", "R55-", "R55.", "R55.-", "\uff32\uff15\uff15", "\xa0R55"], ["R55"]),
        ("ICD10", ["A17.0†", "A17.0+", "+A170", "A170 D", "A170D", "A17,0"], ["A17.0"]),
        ("ICD10", ["G63.2*", "*G632", "G632A"], ["G63.2"]),
        ("ICD10", ["E10.4†G63.2*", "E10.4+ G63.2*", "E104 G632", "E10.4/G63.2", "E104D G632A"], ["E10.4", "G63.2"]),
        ("ICD10GM", ["M17.1G", "M17.1 GR", "M17.1 L G", "M171B"], ["M17.1"]),
        ("ICD10GM", ["U69.00!", "U6900", "U69.00! G"], ["U69.00"]),
        ("ICD10GM", ["J45.9-", "J45.9-G"], ["J45.9"]),
        ("ICD10GM", ["C61V", "C61 V", "C61 VR"], ["C61 V"]),
        ("ICD10GM", ["I21.9A"], ["I21.9 A"]),
        ("ICD10CN", ["E11.501+I79.2*"], ["E11.501", "I79.2"]),
        ("ICD10CM", ["S72.001A", "s72001a"], ["S72.001A"]),
        ("ICD10CM", ["I21.A1"], ["I21.A1"]),
        ("ICD10CM", ["G35A", "G35.A"], ["G35.A"]),
        ("ICD10CM", ["H40.11X"], ["H40.11"]),
        ("ICD9CM", ["008.45", "8.45", "00845"], ["008.45"]),
        ("ICD9CM", ["4019-", "401,9"], ["401.9"]),
        ("ICD9CM", ["250.40+583.81*"], ["250.40", "583.81"]),
        ("ICD9Proc", ["0.66", "0066"], ["00.66"]),
        ("ICD10PCS", ["0dbe8zx"], ["0DBE8ZX"]),
    ],
)
def test_spellings_of_one_code(vocabulary, spellings, codes):
    assert {text: list(code_tree(vocabulary).read(text)) for text in spellings} == dict.fromkeys(spellings, codes)


NOT_DIAGNOSES = [
    "unknown",
    "-9",
    "99213",
    "2345-7",
    "C07AB02",
    "N02BE",
    "N05AX08",
    "B12",
    "A1C",
    "M8140/3",
    "G580.",
    "G65z",
    "H33..",
    "33.183",
]


@pytest.mark.parametrize("vocabulary", ["ICD9CM", "ICD10CM", "ICD10", "ICD10GM"])
def test_what_is_no_diagnosis_gets_no_dot_and_no_parent(vocabulary):
    hierarchy = Hierarchy.from_codes(NOT_DIAGNOSES, vocabulary)
    assert hierarchy.nodes.code.tolist() == hierarchy.nodes.name.tolist() == NOT_DIAGNOSES
    assert hierarchy.parents.nnz == 0


@pytest.mark.parametrize("vocabulary", ["ICD9CM", "ICD10CM", "ICD10", "ICD10GM"])
def test_any_listed_code_survives_any_way_of_writing_it(vocabulary):
    rng = random.Random(0)
    tree = code_tree(vocabulary)

    def written(code):
        text = rng.choice([code, code.replace(".", "")]) + rng.choice(["", "", "X", "-"])
        return rng.choice([text, text.lower()]) + rng.choice(["", "†", "*", "!"])

    codes = rng.sample(sorted(tree.listed()), 600)
    for first, second in zip(codes[::2], codes[1::2], strict=True):
        assert tree.read(f" {written(first)} ") == (first,)
        assert tree.read(written(first) + rng.choice([" ", "+", "; "]) + written(second)) == (first, second)


def test_a_long_table_merges_spellings_and_splits_pairs():
    frame = pd.DataFrame({"id": range(5), "code": ["E10.4+G63.2*", "*G632", "R55X", "R55", "not coded"]})
    data = Dataset.from_long(frame.assign(vocabulary=["ICD10", "ICD-10", "icd10", "ICD10", "ICD10"]))
    held = [data.features.code[row > 0].tolist() for row in data.X.toarray()]
    assert held == [["E10.4", "G63.2"], ["G63.2"], ["R55"], ["R55"], ["not coded"]]
    assert data.X.shape[1] == 4


def test_a_column_that_holds_a_pair_lies_under_both_codes():
    hierarchy = Hierarchy.from_codes(["E10.4† G63.2*"], "ICD10")
    assert hierarchy.nodes.code[hierarchy.parents[[0]].indices].tolist() == ["E10.4", "G63.2"]


def test_a_padded_column_beside_the_plain_one_lies_under_it():
    hierarchy = Hierarchy.from_codes(["R55X", "R55"], "ICD10")
    assert hierarchy.nodes.name[0] == hierarchy.nodes.name[1]
    assert hierarchy.expand([[1, 0]])[0].toarray().all()


def test_a_suspected_disease_is_named_so_and_lies_under_nothing():
    nodes = Hierarchy.from_codes(["C61V"], "ICD10GM").nodes
    assert nodes.name.tolist() == ["Malignant neoplasm of prostate (suspected)"]
