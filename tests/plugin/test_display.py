import numpy as np
import pandas as pd

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.plugin import Selector


class Fixed(Selector):
    supervised = False

    def select(self, data):
        self.group_stability_ = [0.9, 0.6]
        return [[2, 0, 1], 3]


def test_groups_are_named_from_the_hierarchy():
    hierarchy = rf.Hierarchy.from_codes(["I10", "I25", "I50", "J45"], "ICD10")
    assert Fixed().fit(np.eye(4), hierarchy=hierarchy).groups_table().to_dict("list") == {
        "name": ["Heart failure; Essential (primary) hypertension and 1 more", "Asthma"],
        "n_codes": [3, 1],
        "stability": [0.9, 0.6],
        "codes": ["I50, I10, I25", "J45"],
    }


def test_a_notebook_shows_the_table_with_names_as_text():
    views = Fixed().fit(pd.DataFrame(np.eye(4), columns=["a", "b", "c", "<i>d"]))._repr_mimebundle_()
    assert "Fixed(): 2 groups covering 4 codes" in views["text/plain"]
    assert "<td>&lt;i&gt;d</td>" in views["text/html"]
    assert Fixed()._repr_mimebundle_()["text/plain"] == "Fixed()"
    assert Fixed().fit(np.eye(4)).groups_table().name[1] == "x3"
