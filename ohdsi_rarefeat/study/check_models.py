"""The site check's row for a saved model: how much of it the site's data can express."""

import numpy as np

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.fitting.coverage import Coverage, can_test
from ohdsi_rarefeat.fitting.saved_covariates import obstacle_elsewhere
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.study.check_table import Finding

ENOUGH = 0.8
NAMED_CODES = 5
_REMEDY = (
    "A missing code counts as absent, so the model may do worse here. If the rows have no source codes, the vocabulary "
    "must hold the model's ICD codes and concept_relationship."
)


def model_finding(name: str, model: SavedModel, data: Dataset, min_cell_count: int) -> Finding:
    """It tells of each code only whether `min_cell_count` persons have it."""
    item = f"Saved model {name}"
    if obstacle := obstacle_elsewhere(model.file, data):
        return Finding(item, "warning", obstacle, "The run goes on without this model.")
    if not model.in_use.any():
        return Finding(item, "ok", "It uses no codes")
    everyone = np.ones(len(data.rows), dtype=bool)
    X = model.code_matrix(data)
    coverage = Coverage.of(model, X, Split.of(data, everyone, min_cell_count=min_cell_count), everyone)
    lines = [_shares(coverage), *_missing(coverage, min_cell_count)]
    if not can_test(model, X):
        return Finding(item, "warning", "\n".join([*lines, "That is too little for a run to test it"]), _REMEDY)
    if coverage.weights @ coverage.is_found < ENOUGH:
        return Finding(item, "warning", "\n".join(lines), _REMEDY)
    return Finding(item, "ok", "\n".join(lines))


def _shares(coverage: Coverage) -> str:
    expressed = round(100 * coverage.weights @ coverage.is_found)
    direct = round(100 * coverage.weights @ coverage.is_found_directly)
    return f"The data can express {expressed}% of it: {direct}% directly, and {expressed - direct}% through translation"


def _missing(coverage: Coverage, min_cell_count: int) -> list[str]:
    heaviest_first = np.argsort(-coverage.weights, kind="stable")
    missing = coverage.model.codes.feature_id.iloc[heaviest_first[coverage.is_missing[heaviest_first]]].tolist()
    if not missing:
        return []
    share = f"{len(missing):,} of its {coverage.model.in_use.sum():,} codes"
    return [f"Fewer than {min_cell_count} persons have each of {share}: {first_few(missing, NAMED_CODES)}"]
