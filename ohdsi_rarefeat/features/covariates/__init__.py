"""Covariates: the few columns that every model gets beside the codes.

| Module | Holds |
|---|---|
| `base` | `Covariate`, and the `Rows` that one is computed for |
| `demographics` | Age, sex, race and ethnicity |
| `scores` | The established scores, and the conditions behind them |
| `catalogue` | The covariate behind each entry of a study file |
| `members` | What the results say about every cohort, whatever its covariates |
"""

from ohdsi_rarefeat.features.covariates.base import Covariate, Rows
from ohdsi_rarefeat.features.covariates.catalogue import conditions_of, covariates_of, require_scaled
from ohdsi_rarefeat.features.covariates.demographics import BLACK, FEMALE, HISPANIC, WHITE, age_band, values_at_age
from ohdsi_rarefeat.features.covariates.members import characteristics
from ohdsi_rarefeat.features.covariates.scores import score_criteria, score_sets

__all__ = [
    "BLACK",
    "FEMALE",
    "HISPANIC",
    "WHITE",
    "Covariate",
    "Rows",
    "age_band",
    "characteristics",
    "conditions_of",
    "covariates_of",
    "require_scaled",
    "score_criteria",
    "score_sets",
    "values_at_age",
]
