"""Which groups are confirmed, also in results that were written without saying so."""

import numpy as np
import pandas as pd

from ohdsi_rarefeat.results.schema import COVARIATES
from ohdsi_rarefeat.stats import RiskRatio
from ohdsi_rarefeat.stats.confirmation import Evidence, confirmed_directions


def with_verdicts(ratios: pd.DataFrame) -> pd.DataFrame:
    """One site's table `relative_risk`. Where `confirmed` is empty, as in format 1, it follows from the p values."""
    ratios = ratios.copy()
    undecided = ratios[ratios.confirmed.isna() & (ratios.selection != COVARIATES)]
    for _, rows in undecided.groupby(["dataset", "selection"]):
        values = rows[["relative_risk", "p_value"]].to_numpy(dtype=np.float64, na_value=np.nan)
        evidence = [Evidence(RiskRatio(ratio, p_value=p_value)) for ratio, p_value in values]
        ratios.loc[rows.index, "confirmed"] = confirmed_directions(evidence)
    return ratios
