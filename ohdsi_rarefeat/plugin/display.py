"""A fitted selector's groups as a table."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.plugin.offers import group_statistics, per_group

if TYPE_CHECKING:
    from ohdsi_rarefeat.plugin.base import Selector

SHOWN_GROUPS = 40
NAMED_MEMBERS = 2


def groups_table(selector: "Selector", features: pd.DataFrame | None) -> pd.DataFrame:
    """`features` has a code and a name for each column, where they are known."""
    if features is None:
        numbered = [f"x{column}" for column in range(selector.n_features_in_)]
        codes = names = np.array(getattr(selector, "feature_names_in_", numbered))
    else:
        codes = features["code"].to_numpy()
        names = features["name"].to_numpy()
    groups = selector.groups_
    own_names = per_group(selector, "group_names_")
    columns = {
        "name": [first_few([str(name) for name in names[group]], NAMED_MEMBERS) for group in groups]
        if own_names is None
        else own_names,
        "n_codes": [len(group) for group in groups],
        **group_statistics(selector),
        "codes": [", ".join(map(str, codes[group])) for group in groups],
    }
    return pd.DataFrame(columns).rename_axis("group")


def notebook_views(selector: "Selector") -> dict[str, str]:
    """Text and HTML, by media type."""
    table = selector.groups_table()
    title = f"{selector!r}: {len(table):,} groups covering {selector.get_support().sum():,} codes"
    with pd.option_context("display.max_rows", SHOWN_GROUPS, "display.min_rows", SHOWN_GROUPS):
        return {"text/plain": f"{title}\n{table!r}", "text/html": f"<p>{escape(title)}</p>{table._repr_html_() or ''}"}
