"""Table 1 against plain arithmetic, and as a recipient who wants exact counts would read it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.measured import Measured
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.evaluation.assembly import gathered
from ohdsi_rarefeat.evaluation.characteristics import characteristic_pieces
from ohdsi_rarefeat.features.settings import DatasetSettings
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.gate.means import blurred_summary

N = 400
IS_CASE = np.arange(N) < 100
WEIGHT = {"name": "weight", "measurement": "weight"}


def table_1(entries, columns, k, *, is_case=IS_CASE, **rows):
    data = rf.Dataset.from_long(pd.DataFrame({"id": range(N), "code": "a"}), outcomes=dict(enumerate(is_case * 1.0)))
    measured = {"weight": Measured("kg")} if "weight" in columns else {}
    data = replace(data, rows=data.rows.assign(**rows), covariates=pd.DataFrame(columns) * 1.0, measured=measured)
    split = Split.of(data, np.arange(N) % 2 == 0, min_cell_count=k).with_stand_ins()
    for table, frame in gathered(characteristic_pieces(split, DatasetSettings(covariates=entries))).items():
        return Gate(k).release(table, frame.assign(dataset="history")).set_index("characteristic")
    return None


def test_without_a_threshold_it_is_plain_arithmetic_in_plain_units():
    rng = np.random.default_rng(0)
    age = rng.integers(40, 105, N)
    points = rng.integers(0, 4, N) + IS_CASE
    weight = np.where(rng.random(N) < 0.3, np.nan, rng.normal(70 + 10 * IS_CASE, 9))
    female = rng.random(N) < 0.8 - 0.5 * IS_CASE
    columns = {"female": female, "chads2": points / 6, "weight": weight, "weight_missing": np.isnan(weight)}
    found = table_1(["age", "age_squared", {"age_bands": [65]}, "female", "chads2", WEIGHT], columns, k=1, age=age)
    plain = {"age": np.minimum(age, 90), "age_under_65": age < 65, "age_65_plus": age >= 65}
    plain = pd.DataFrame(plain | columns | {"chads2": points})
    assert found.index.tolist() == plain.columns.tolist()
    assert found.unit.tolist() == ["years", "", "", "", "points", "kg", ""]
    for name, values in plain.items():
        sides = values.groupby(~IS_CASE)
        means = sides.mean().tolist()
        variances = sides.var(ddof=0 if values.dtype == bool else 1)
        expected = [*means, *np.sqrt(variances), (means[0] - means[1]) / np.sqrt(variances.mean())]
        order = ["cases_mean", "non_cases_mean", "cases_sd", "non_cases_sd", "standardised_difference"]
        assert found.loc[name, order].tolist() == pytest.approx(expected, rel=1e-3)


def test_censored_rows_are_described_but_rows_that_were_never_at_risk_are_not():
    outcome = np.where(np.arange(N) < 200, IS_CASE, np.nan)
    time = np.where(np.arange(N) < 300, 10, np.nan)
    found = table_1(["female"], {"female": np.arange(N) >= 200}, k=1, is_case=outcome, time=time)
    assert found.non_cases_mean.tolist() == [0.5]


@pytest.mark.parametrize("few", [1, 4])
def test_a_line_with_a_small_cell_is_withheld_whole(few):
    others = np.arange(N) >= 300
    columns = {"female": (np.arange(N) < few) | others, "white": np.arange(N) >= few, "black": others}
    columns["charlson"] = 2 * columns["female"]
    found = table_1(list(columns), columns, k=5).filter(regex="mean|sd|difference")
    assert found.drop("black").isna().all(axis=None)
    assert found.loc["black"].notna().all()
    assert found.cases_mean["black"] == 0


def test_nothing_is_shown_where_the_number_of_cases_is_withheld():
    assert table_1(["female"], {"female": np.arange(N) % 3 == 0}, k=5, is_case=np.arange(N) < 8) is None


def test_an_outlier_leaves_no_trace():
    def shown(outlier):
        return table_1(["visit_count"], {"visit_count": np.append(outlier, np.arange(1, N) % 10)}, k=5)

    pd.testing.assert_frame_equal(shown(10), shown(5000))


def test_the_noise_hides_one_person_is_unbiased_and_cannot_be_averaged_away():
    def count(n_having, first_id, opposite=False):
        flag = (np.arange(100) < n_having) != opposite
        return 100 * blurred_summary(flag * 1.0, first_id + np.arange(100), 5, is_flag=True).mean

    sites = range(0, 30_000, 100)
    errors = np.array([count(20, site) - 20 for site in sites])
    assert abs(errors.mean()) < 0.4
    assert errors.std() == pytest.approx(2.5, rel=0.15)
    differences = np.array([count(21, site) for site in sites]) - (20 + errors)
    assert np.mean(np.round(differences) == 1) < 0.2
    assert count(20, 0) == pytest.approx(100 - count(20, 0, opposite=True))
    assert min(count(5, site) for site in sites[:20]) > 5
