import pytest

from ohdsi_rarefeat.stats.sample_size import persons_needed
from ohdsi_rarefeat.study.check_cases import sample_size


def test_the_example_of_pmsampsize():
    """24 parameters, a risk of 17.4% and a Cox-Snell R-squared of 0.288, of 0.60 at most.

    Its source's formulas give 668 persons. They round that 0.60 and the shrinkage, which ours do not.
    """
    assert persons_needed(24, risk=0.174, r_squared=0.288 / 0.6032) == pytest.approx(668, rel=0.015)


def test_a_tiny_model_still_needs_the_overall_risk_to_within_five_points():
    assert persons_needed(1, risk=0.5, r_squared=0.4) == 385


def test_the_check_allows_for_covariates_and_held_out_persons():
    assert sample_size(260, 1300, n_covariates=0, training_share=0.7).status == "ok"
    assert sample_size(260, 1300, n_covariates=1, training_share=0.7).status == "warning"
    assert "needs about 360" in sample_size(260, 1300, n_covariates=0, training_share=0.5).finding
