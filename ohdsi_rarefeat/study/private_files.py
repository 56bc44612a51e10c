"""What a run leaves for the site's own analysts. It has not passed the gate, and only its owner can read it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from ohdsi_rarefeat.core import systems
from ohdsi_rarefeat.core.files import remove, replacing
from ohdsi_rarefeat.core.naming import feature_columns
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.plugin.fits import FittedSplit, SelectionFit
from ohdsi_rarefeat.results.csv_files import to_csv

OWNER_ONLY = 0o600


def write_private(path: Path, content: bytes) -> None:
    with replacing(path, OWNER_ONLY) as file:
        if systems.IS_WINDOWS:  # where the mode means nothing
            systems.make_private(Path(file.name))
        file.write(content)


def write_predictions(folder: Path, fitted: FittedSplit) -> None:
    """Who was held out, and each analysis's risk for them."""
    split = fitted.split
    risks = {f"risk:{name}": np.full(len(split.outcome), np.nan, dtype=np.float32) for name in fitted.analyses}
    for name, scores in fitted.scores.items():
        risks[f"risk:{name}"][split.validation] = expit(scores)
    table = pd.concat([split.dataset.rows.assign(held_out=split.held_out), pd.DataFrame(risks)], axis=1)
    with replacing(folder / f"predictions_{fitted.name}.parquet", OWNER_ONLY) as file:
        table.to_parquet(file)


def write_group_members(folder: Path, fitted: FittedSplit) -> None:
    """Every code of every group, rare ones too, with its exact number of training persons."""
    frames = [
        _members(fitted.split, fit).assign(selection=name)
        for name, fit in fitted.selections.items()
        if fit.chosen and not fit.keeps_every_code
    ]
    path = folder / f"groups_{fitted.name}.csv"
    remove(path)
    if frames:
        table = pd.concat(frames, ignore_index=True)
        write_private(path, to_csv(table[["selection", *table.columns.drop("selection")]]))


def _members(split: Split, fit: SelectionFit) -> pd.DataFrame:
    view = split.view(fit.with_ancestors)
    rows = pd.DataFrame(_member_rows(fit)).astype({"group_id": "Int64"})
    columns = rows.pop("column").to_numpy()
    codes = feature_columns(view).assign(persons=split.count_persons(view.X, ~split.held_out))
    return pd.concat([rows, codes.iloc[columns].reset_index(drop=True)], axis=1)


def _member_rows(fit: SelectionFit) -> Iterator[dict[str, int | None]]:
    shared = {group.position: (number, set(group.columns)) for number, group in enumerate(fit.groups, 1)}
    for position, columns in enumerate(fit.chosen):
        group_id, expressed = shared.get(position, (None, set()))
        chosen = set(columns)
        for column in [*columns, *sorted(expressed - chosen)]:
            yield {
                "selector_group": position + 1,
                "group_id": group_id,
                "chosen": int(column in chosen),
                "in_expression": int(column in expressed),
                "column": column,
            }
