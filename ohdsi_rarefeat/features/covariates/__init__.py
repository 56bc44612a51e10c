"""Covariates: the few columns that every model gets beside the codes.

| Module | Holds |
|---|---|
| `base` | `Covariate`, and the `Rows` that one is computed for |
| `demographics` | Age, sex, race and ethnicity |
| `scores` | The established scores, and the conditions behind them |
| `counted`, `measurements` | A study's own events and measured values, and the number of visits |
| `history`, `units` | The queries behind those, and the conversion of units |
| `catalogue` | The covariate behind each entry of a study file |
| `members` | What the results say about every cohort, whatever its covariates |
"""

from ohdsi_rarefeat.features.covariates.base import Characteristic, Covariate
from ohdsi_rarefeat.features.covariates.catalogue import conditions_of, covariate_values, covariates_of, require_scaled
from ohdsi_rarefeat.features.covariates.demographics import (
    BLACK,
    FEMALE,
    HISPANIC,
    OLDEST_AGE,
    WHITE,
    age_band,
    values_at_age,
)
from ohdsi_rarefeat.features.covariates.members import characteristics
from ohdsi_rarefeat.features.covariates.scores import SCORES, score_criteria, score_sets

__all__ = [
    "BLACK",
    "FEMALE",
    "HISPANIC",
    "OLDEST_AGE",
    "SCORES",
    "WHITE",
    "Characteristic",
    "Covariate",
    "age_band",
    "characteristics",
    "conditions_of",
    "covariate_values",
    "covariates_of",
    "require_scaled",
    "score_criteria",
    "score_sets",
    "values_at_age",
]
