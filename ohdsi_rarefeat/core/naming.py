"""How codes are named in the results."""

import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.core.tables import Row


def has_several_windows(data: Dataset) -> bool:
    """If so, a code's id includes its window."""
    return bool(data.features.window.nunique() > 1)


def feature_id(item: Item, several_windows: bool) -> str:
    """VOCABULARY:CODE, with the window if there are several."""
    return str(Item(item.vocabulary, item.code, item.window if several_windows else ""))


def item_columns(item: Item, several_windows: bool) -> Row:
    """The results' fields for one item of an expression."""
    return {
        "feature_id": feature_id(item, several_windows),
        "vocabulary": item.vocabulary,
        "code": item.code,
        "time_window": item.window,
        "code_name": item.name,
        "concept_id": item.concept_id,
        "code_level": item.level,
        "with_descendants": item.with_descendants,
    }


def feature_columns(data: Dataset) -> pd.DataFrame:
    """The results' fields for every column of the matrix."""
    features = data.features
    ids = features.vocabulary + ":" + features.code
    return pd.DataFrame(
        {
            "feature_id": ids + " (" + features.window + ")" if has_several_windows(data) else ids,
            "vocabulary": features.vocabulary,
            "code": features.code,
            "time_window": features.window,
            "code_name": features.name,
            "concept_id": features.concept_id,
            "code_level": features.level,
        }
    )
