"""A range in the report holds the truth, and leaves a masked count as open as the gate left it."""

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat.report.figures.flow import persons_left
from ohdsi_rarefeat.report.formats import DASH, rounded_count
from ohdsi_rarefeat.report.run import Row
from ohdsi_rarefeat.results.gate import Gate
from tests.support.reports import Report, edited


def meaning(text):
    ends = text.replace(",", "").replace("<", f"1{DASH}").split(DASH)
    return range(int(ends[0]), int(ends[-1]) + (not text.startswith("<")))


@given(st.lists(st.integers(0, 12), max_size=6), st.integers(0, 12), st.integers(3, 7))
def test_the_flow_holds_every_cohort_that_the_gate_would_release_alike(removed, last, k):
    removed = [0, *removed]
    persons = [last + sum(removed[at + 1 :]) for at in range(len(removed))]
    released = Gate(k).chain(persons, removed)
    shown = persons_left([Row(persons=a, removed=b) for a, b in zip(*released, strict=True)])
    for text, truth, shared in zip(shown, persons, released[0], strict=True):
        assert truth in meaning(text)
        assert len(meaning(text)) >= k - 1 if shared is None or shared < 0 else text == str(truth)


@given(st.integers(0, 3000), st.integers(1, 12))
def test_a_rounded_count_holds_the_truth(n, k):
    gate = Gate(k)
    text = rounded_count(gate.masked(n) if n < k else n // k * k, k)
    assert text.startswith("about") or n in meaning(text)


def test_a_masked_characteristic_has_no_share_and_its_complement_is_a_range(results):
    table = results.cohort_characteristics.query("characteristic == 'Sex'")
    table["persons"] = pd.array(Gate(5).partition([177, 20, 3]), "Int64")
    steps = results.attrition.head(1).assign(persons=200)
    report = Report(edited(results, cohort_characteristics=table, attrition=steps))
    assert report.row("Sex: female")[1:] == [f"176{DASH}179", f"88.0{DASH}89.5"]
    assert report.row("Sex: male")[1:] == ["20", "10.0"]
    assert report.row("Sex: not recorded")[1:] == ["<5", DASH]
