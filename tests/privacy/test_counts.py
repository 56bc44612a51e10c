import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Column, Table, total_of
from ohdsi_rarefeat.results.gate import Gate

COUNTS = Table("counts", (Column("name", "text", key=True), Column("n", "count"), Column("share", "derived")))


def released(k=5, **columns):
    frame = pd.DataFrame({"name": [str(n) for n in range(len(columns["n"]))], SMALLEST_CELL: columns["n"]} | columns)
    return Gate(k).release(COUNTS, frame)


def values(column):
    return [None if pd.isna(value) else value for value in column]


def test_a_small_count_is_minus_the_threshold_and_others_are_rounded_down():
    assert values(released(n=[0, 1, 4, 5, 9, 10, 177]).n) == [0, -5, -5, 5, 5, 10, 175]
    assert values(released(k=11, n=[10, 11, 23]).n) == [-11, 11, 22]


def test_a_count_whose_complement_is_small_is_withheld():
    assert values(released(n=[177, 175, 180, 3], **{total_of("n"): 180}).n) == [None, 175, 180, -5]


def test_what_is_derived_from_a_small_cell_is_withheld_and_the_rest_is_cut_to_four_digits():
    assert values(released(n=[4, 5, 0], share=[1 / 3] * 3).share) == [None, 0.3333, None]


@pytest.mark.parametrize("k", [3, 5])
def test_no_masked_cell_of_a_partition_can_be_recovered_from_the_total_and_the_other_cells(k):
    """Every table of three cells that looks the same from outside is a possible truth."""
    gate, alike = Gate(k), {}
    for cells in itertools.product(range(31), repeat=3):
        if k <= sum(cells) <= 30:
            alike.setdefault((sum(cells), *gate.partition(cells)), []).append(cells)
    n_masked = 0
    for (_, *shown), truths in alike.items():
        for at, cell in enumerate(shown):
            possible = {truth[at] for truth in truths}
            assert len(possible) > 1 or not gate.is_small(min(possible)), (shown, truths)
            n_masked += cell == -k
    assert n_masked > 100


@given(st.lists(st.sampled_from([0, 1, 3, 4, 5, 6, 100]), min_size=2, max_size=8))
def test_an_attrition_table_looks_the_same_whatever_its_small_counts_are(parts):
    def shown(parts):
        *removed, members = parts
        return Gate(5).chain([members + sum(removed[step:]) for step in range(len(parts))], [0, *removed])

    for at in (at for at, n in enumerate(parts) if 0 < n < 5):
        assert all(shown([*parts[:at], other, *parts[at + 1 :]]) == shown(parts) for other in range(1, 5))
    persons, removed = shown(parts)
    assert [n for n in removed[1:] if n >= 0] == [n for n in parts[:-1] if not 0 < n < 5]
    assert persons[-1] == Gate(5).masked(parts[-1])


def test_tables_without_small_counts_pass_exactly():
    assert Gate(5).partition([177, 0, 6]) == [177, 0, 6]
    assert Gate(5).chain([1000, 995, 995], [0, 5, 0]) == ([1000, 995, 995], [0, 5, 0])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"name": ["a"], "n": [7], SMALLEST_CELL: 7, "who": [1]}, "does not declare who"),
        ({"name": ["a"], "n": [7], "share": [0.1]}, "needs the column _smallest_cell"),
        ({"name": ["a", "a"], "n": [7, 8], SMALLEST_CELL: 7}, "have one key"),
        ({"n": [7], SMALLEST_CELL: 7}, "needs its key"),
        ({"name": ["a"], "n": [7.5], SMALLEST_CELL: 7}, "not of the kind count"),
        ({"name": [np.datetime64("2020-01-02")], "n": [7], SMALLEST_CELL: 7}, "holds dates"),
    ],
)
def test_the_gate_refuses_what_it_cannot_protect(frame, message):
    with pytest.raises(InputError, match=message):
        Gate(5).release(COUNTS, pd.DataFrame(frame))


@pytest.mark.parametrize("name", ["person_id", "subject_id", "condition_source_value", "Name", "a;b"])
def test_a_table_cannot_declare_ids_raw_values_or_odd_names(name):
    with pytest.raises(InputError):
        Column(name, "text")
