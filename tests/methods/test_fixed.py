from dataclasses import replace

import numpy as np
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError


def groups_of(selector):
    return dict(zip(selector.group_names_, (group.tolist() for group in selector.groups_), strict=True))


def test_groups_are_found_by_code_and_window_and_an_empty_one_is_left_out():
    codes = rf.Hierarchy.from_codes(["I25.1", "E11.9"], "ICD10")
    windows = [replace(codes, nodes=codes.nodes.assign(window=name)) for name in ("early", "late")]
    groups = {"any": ["ICD10:I25.1"], "late": ["ICD10:E11.9 (late)", "ICD10CM:E11.9"], "none": ["ICD10:I25"]}
    selector = rf.make_selector("fixed", groups=groups).fit(np.eye(4), hierarchy=rf.Hierarchy.side_by_side(windows))
    assert groups_of(selector) == {"any": [0, 2], "late": [3]}
    assert selector.notes_ == ["Groups that too few training persons have are not listed."]


def test_column_numbers_serve_without_a_hierarchy():
    assert groups_of(rf.make_selector("fixed", groups={"a": [2, 0, 2]}).fit(np.eye(3))) == {"a": [0, 2]}


def test_a_group_must_be_a_list():
    with pytest.raises(InputError, match="'a' must be a list"):
        rf.make_selector("fixed", groups={"a": "ICD10:I25.1"})


def test_an_item_may_stand_for_its_descendants_or_be_excluded():
    hierarchy = rf.Hierarchy.from_codes(["G47.0", "G47.3", "G47.8", "I10"], "ICD10")
    selector = rf.make_selector("fixed", groups={"sleep": ["ICD10:G47 and below", "except ICD10:G47.3"]})
    assert groups_of(selector.fit(np.eye(4), hierarchy=hierarchy)) == {"sleep": [0, 2]}
