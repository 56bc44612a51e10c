"""Performance measures, intervals and tests.

Intervals are at 95% and tests are two-sided. A value that the data cannot give is NaN; malformed input raises
`InputError`.
"""

from ohdsi_rarefeat.stats.censoring import censoring_weights, cumulative_incidence
from ohdsi_rarefeat.stats.classification import accuracy, best_f1_threshold, f1, mcnemar, net_benefit
from ohdsi_rarefeat.stats.discrimination import auprc, auroc, compare_auroc
from ohdsi_rarefeat.stats.estimates import Comparison, Estimate
from ohdsi_rarefeat.stats.means import compare_cross_validated, cross_validated_mean, paired_t_test, welch_t_test
from ohdsi_rarefeat.stats.pooling import MetaAnalysis, meta_analysis
from ohdsi_rarefeat.stats.recalibration import Calibration, calibration
from ohdsi_rarefeat.stats.risk import RiskRatio, risk_ratio, risk_ratio_from_counts

__all__ = [
    "Calibration",
    "Comparison",
    "Estimate",
    "MetaAnalysis",
    "RiskRatio",
    "accuracy",
    "auprc",
    "auroc",
    "best_f1_threshold",
    "calibration",
    "censoring_weights",
    "compare_auroc",
    "compare_cross_validated",
    "cross_validated_mean",
    "cumulative_incidence",
    "f1",
    "mcnemar",
    "meta_analysis",
    "net_benefit",
    "paired_t_test",
    "risk_ratio",
    "risk_ratio_from_counts",
    "welch_t_test",
]
