"""How columns are named in the results."""

import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset


def feature_columns(data: Dataset) -> pd.DataFrame:
    """A row per column of the matrix, with the results' fields for a code."""
    features = data.features
    ids = features.vocabulary + ":" + features.code
    return pd.DataFrame(
        {
            "feature_id": ids + " (" + features.window + ")" if features.window.nunique() > 1 else ids,
            "vocabulary": features.vocabulary,
            "code": features.code,
            "time_window": features.window,
            "code_name": features.name,
            "concept_id": features.concept_id,
            "code_level": features.level,
        }
    )
