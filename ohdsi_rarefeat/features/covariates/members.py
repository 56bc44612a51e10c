"""The characteristics by which the results describe every cohort."""

import numpy as np
import pandas as pd

from ohdsi_rarefeat.features.covariates.demographics import FEMALE, MALE, age_band
from ohdsi_rarefeat.features.covariates.scores import CHADS2, condition_sets

DESCRIBED_CONDITIONS = CHADS2.needs.conditions
_AGE_BANDS = ["Under 50", "50-59", "60-69", "70-79", "80 or over"]


def characteristics(members: pd.DataFrame) -> pd.DataFrame:
    """A row per member, a column per characteristic at the index date. Each value is a category."""
    described = {"Age": age_categories(members), "Sex": sex_categories(members)}
    for name in DESCRIBED_CONDITIONS:
        label = condition_sets()[name].label or name
        described[label] = pd.Categorical(np.where(members[name] <= 0, "Yes", "No"), ["Yes", "No"])
    return pd.DataFrame(described)


def age_categories(rows: pd.DataFrame) -> pd.Categorical:
    return pd.Categorical.from_codes(age_band(rows.age.to_numpy()), _AGE_BANDS)


def sex_categories(members: pd.DataFrame) -> pd.Categorical:
    sex = members.gender_concept_id.map({FEMALE: "Female", MALE: "Male"}).fillna("Not recorded")
    return pd.Categorical(sex, ["Female", "Male", "Not recorded"])
