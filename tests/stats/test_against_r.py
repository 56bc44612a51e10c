import dataclasses

import numpy as np
import pytest

from ohdsi_rarefeat import stats

pytestmark = pytest.mark.filterwarnings("error")


def assert_close(case, got, expected, atol=1e-10, rtol=0.0):
    expected = [np.nan if value is None else float(value) for value in expected]
    np.testing.assert_allclose(got, expected, atol=atol, rtol=rtol, err_msg=case["name"])


def test_auroc_and_delong_match_proc(oracle):
    for case in oracle("roc")["cases"]:
        rows, expected = case["input"], case["expected"]
        for key in ("score", "score_b"):
            got, want = stats.auroc(rows["y"], rows[key]), expected[key]
            values = [got.value, got.standard_error**2, got.lower, got.upper]
            assert_close(case, values, [want["auc"], want["variance"], *(want["ci95"] or [None, None])])
        got, want = stats.compare_auroc(rows["y"], rows["score"], rows["score_b"]), expected["paired"]
        assert_close(case, [got.statistic, got.p_value], [want["z"], want["p_value"]])
        assert_close(case, [got.difference], [expected["score"]["auc"] - expected["score_b"]["auc"]])


def test_clustered_auroc_matches_obuchowski(oracle):
    for case in oracle("clustered_roc")["cases"]:
        rows, want, paired = case["input"], case["expected"]["score"], case["expected"]["paired"]
        ids = 2**53 + np.array(rows["patient"])
        got = stats.auroc(rows["y"], rows["score"], ids)
        values = [got.value, got.standard_error**2, got.lower, got.upper]
        assert_close(case, values, [want["auc"], want["variance"], *np.clip(want["ci95_unclipped"], 0, 1)])
        got = stats.compare_auroc(rows["y"], rows["score"], rows["score_b"], ids)
        values = [abs(got.difference), got.standard_error**2, got.p_value]
        assert_close(case, values, [paired["absolute_difference"], paired["variance"], paired["p_value"]])


def test_auprc_matches_prroc(oracle):
    for case in oracle("prc")["cases"]:
        got, want = stats.auprc(case["input"]["y"], case["input"]["score"]), case["expected"]
        interval = want["logit_ci95"] or [None, None]
        assert_close(case, [got.value, got.lower, got.upper], [want["auc_integral"], *interval])


def test_mcnemar_matches_r(oracle):
    for case in oracle("mcnemar")["cases"]:
        counts, want = np.ravel(case["input"]["table"]), case["expected"]
        a, b = np.repeat([1, 1, 0, 0], counts), np.repeat([1, 0, 1, 0], counts)
        for method, key in (("asymptotic", "uncorrected"), ("corrected", "corrected")):
            got = stats.mcnemar(a, b, np.arange(len(a)), method=method)
            assert_close(case, [got.statistic, got.p_value], [want[key]["statistic"], want[key]["p_value"]], 0, 1e-9)
        assert_close(case, [stats.mcnemar(a, b, method="exact").p_value], [want["exact_p_value"]], 0, 1e-9)


def test_risk_ratio_matches_ratesci(oracle):
    for case in oracle("relative_risk")["cases"]:
        got, want = stats.risk_ratio_from_counts(**case["input"]), case["expected"]["mh"]
        if want is None:
            assert np.isnan(dataclasses.astuple(got)).all()
            continue
        assert_close(case, [got.value, got.lower, got.upper], [want["estimate"], *want["ci95"]], 0, 1e-6)
        assert_close(case, [got.statistic, got.p_value], [want["z_at_one"], want["p_value"]], 1e-5)


def test_meta_analysis_matches_metafor(oracle):
    for case in oracle("meta_analysis")["cases"]:
        result = stats.meta_analysis(**case["input"])
        got = vars(result) | vars(result.pooled)
        assert_close(case, [got[key] for key in case["expected"]], case["expected"].values(), 1e-7)
