"""How columns and groups are named in the results."""

from collections.abc import Sequence

import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset

LEADING = 3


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


def by_members(members: Sequence[int], code_names: Sequence[str]) -> str:
    """A name for some columns.

    >>> by_members([0, 1, 2, 3], "abcd")
    'a; b; c and 1 more'
    """
    more = len(members) - LEADING
    return "; ".join(code_names[j] for j in members[:LEADING]) + (f" and {more} more" if more > 0 else "")
