"""Attempts to work small counts out of the risk ratios that a site shares, and out of a merge of them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.evaluation.relative_risk import RELATIVE_RISK, RelativeRisk
from ohdsi_rarefeat.plugin.fits import FittedSplit, Group, SelectionFit
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.stats import risk_ratio_from_counts
from tests.support.sites import write_site
from tests.support.studies import quick_study

N_PERSONS = 400
N_CASES = 80
N_TRIALS = 40


def released(exposures, is_case, k, ages=70):
    """The shared rows for groups that these validation persons have. The training persons are their copies."""
    X = sparse.csr_array(np.tile(np.array(exposures).T, (2, 1)).astype(np.float32))
    codes = [f"I{10 + at}" for at in range(len(exposures))]
    rows = pd.DataFrame({"outcome": is_case.astype(float), "age": ages})
    rows = pd.concat([rows, rows], ignore_index=True).rename_axis("person_id").reset_index()
    data = rf.Dataset(X, rows, pd.DataFrame(index=rows.index), rf.Hierarchy.from_codes(codes, "ICD10"))
    split = Split.of(data, np.arange(len(rows)) < len(is_case), min_cell_count=k)
    fit = SelectionFit(groups=[Group(Expression.parse([f"ICD10:{code}"]), code, [at]) for at, code in enumerate(codes)])
    pieces = RelativeRisk().tabulate(FittedSplit("history", split, {"tgl": fit}), "relative_risk")
    frame = pd.DataFrame([row for _, each in pieces for row in each])
    return Gate(k).release(RELATIVE_RISK, frame.assign(dataset="history"))


def persons(seed):
    """Who is a case, and the positions of the cases and of the others."""
    is_case = np.random.default_rng(seed).permutation(N_PERSONS) < N_CASES
    return is_case, np.flatnonzero(is_case), np.flatnonzero(~is_case)


def mask(*positions):
    return np.isin(np.arange(N_PERSONS), np.concatenate(positions))


def solved_cells(ratio, n_exposed):
    """The exposed cases and non-cases that a ratio stands for, given the published totals."""
    cases = ratio * n_exposed * N_CASES / (N_PERSONS - n_exposed + ratio * n_exposed)
    return np.array([cases, n_exposed - cases])


def share_recovered(attack, k):
    return np.mean([attack(seed, k) for seed in range(N_TRIALS)])


def few_exposed_cases(seed, k):
    is_case, cases, others = persons(seed)
    truth = 1 + seed % 4
    row = released([mask(cases[:truth], others[: 30 - truth])], is_case, k).iloc[0]
    return round(solved_cells(row.relative_risk, 30)[0]) == truth


def difference_of_nested_groups(seed, k):
    is_case, cases, others = persons(seed)
    truth = [(1, 0), (0, 1), (1, 1), (2, 0)][seed % 4]
    rows = released([mask(cases[:12], others[:30]), mask(cases[: 12 + truth[0]], others[: 30 + truth[1]])], is_case, k)
    narrow, wide = (solved_cells(row.relative_risk, row.effective_exposed) for row in rows.itertuples())
    return tuple(np.round(wide - narrow)) == truth


def cells_by_age_band(seed, k):
    """The attacker knows each band's persons and cases, and even the group's totals."""
    is_case, cases, others = persons(seed)
    is_old = mask(cases[:60], others[:60])
    truth = (1 + seed % 4, 1 + seed // 4 % 4)  # the young exposed cases and non-cases
    exposed = mask(cases[-truth[0] :], cases[: 8 - truth[0]], others[-truth[1] :], others[: 8 - truth[1]])
    row = released([exposed], is_case, k, ages=np.where(is_old, 85, 55)).iloc[0]

    def misfit(young):
        events = np.array([young[0], 8 - young[0]])
        totals = np.array([sum(young), 16 - sum(young)])
        ratio = risk_ratio_from_counts(events, totals, [20, 60] - events, [280, 120] - totals)
        return abs(ratio.value - row.relative_risk)

    return min(product(range(1, 5), repeat=2), key=misfit) == truth


@pytest.mark.parametrize("attack", [few_exposed_cases, difference_of_nested_groups, cells_by_age_band])
def test_an_inversion_that_works_without_protection_fails_with_it(attack):
    assert share_recovered(attack, k=1) > 0.9
    assert share_recovered(attack, k=5) < 0.35


def test_the_tables_own_columns_give_no_second_look_at_the_counts():
    for seed in range(10):
        is_case, cases, others = persons(seed)
        row = released([mask(cases[:9], others[:30])], is_case, 5).iloc[0]
        blurred = solved_cells(row.relative_risk, row.effective_exposed)
        n_cases = round(row.effective_exposed * row.mean_risk + row.excess_cases)
        assert (row.exposed_cases or -5) == (n_cases // 5 * 5 or -5)
        assert abs(row.exposed_cases + row.exposed_non_cases - blurred.sum()) < 10


def test_a_group_that_recurs_cannot_be_averaged():
    is_case, cases, others = persons(0)
    rows = released([mask(cases[:2], others[:30])] * 3, is_case, 5)
    assert len(rows.loc[:, "exposed_cases":].drop_duplicates()) == 1


def test_what_is_shown_does_not_depend_on_the_exposed_persons_outcomes():
    is_case, cases, others = persons(0)
    exposures = [mask(cases[:n_cases], others[: size - n_cases]) for size in (4, 5) for n_cases in range(size + 1)]
    rows = released(exposures, is_case, 5)
    assert rows.relative_risk.notna().tolist() == [False] * 5 + [True] * 6
    assert rows.head(5).loc[:, "exposed_cases":].drop(columns="confirmed").isna().all(axis=None)


def test_the_merged_tables_give_no_sites_cells(tmp_path):
    study = quick_study(selections={"tgl": {"selector": "fixed", "groups": {"I10": ["ICD10:I10"]}}}, analyses=[])
    recovered = {}
    for k in (1, 5):
        zips = []
        for seed in range(20):
            is_case, cases, others = persons(seed)
            rows = released([mask(cases[: 1 + seed % 4], others[: 29 - seed % 4])], is_case, k).to_dict("records")
            zips.append(write_site(tmp_path, f"s{seed:02}", study, relative_risk=rows))
        sites = rf.merge(zips, tmp_path / f"merged_{k}").site_relative_risk
        guesses = [round(solved_cells(ratio, 30)[0]) for ratio in sites.estimate]
        recovered[k] = np.mean(guesses == 1 + np.arange(20) % 4)
    assert recovered[1] == 1
    assert recovered[5] <= 0.4
